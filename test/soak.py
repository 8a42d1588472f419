#!/usr/bin/python3
"""usage: scripts/with-server test/soak.py [MINUTES]

Sixteen clients query and change the analyst suite's tables, each on one connection throughout.
Every query must give stock's rows in the same snapshot, and no backend's memory or number of open
files may grow from the second quarter of the run to the last.
"""

import collections
import os
import random
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
from support import ROOT, connect, process_status

SUITE = ROOT / "bench/analyst"
SIZES = {"flights": 30_000, "bookings": 12_000, "customers": 600}
CLIENTS = 16

# malloc keeps some of what has been freed.
ALLOWED_GROWTH_KB = 2048

CHANGES = (
    "UPDATE flights SET delay = delay + 1 WHERE id % 997 = {n}",
    "UPDATE bookings SET customer_id = 1 + (customer_id + id) % 600 WHERE id % 997 = {n}",
    "WITH gone AS (DELETE FROM bookings WHERE id % 997 = {n} RETURNING *) INSERT INTO bookings TABLE gone",
    "VACUUM (SKIP_LOCKED) flights, bookings",
)


def read(name):
    return re.sub(
        f"(?<!:):({'|'.join(SIZES)})", lambda m: str(SIZES[m[1]]), (SUITE / name).read_text()
    )


def usage_of(pid):
    return process_status(pid, "RssAnon"), len(os.listdir(f"/proc/{pid}/fd"))


def differs(connection, query, draw):
    connection.execute(f"SET work_mem = '{draw.choice(['64kB', '1MB', '32MB'])}'")
    connection.execute(f"SET hwc.force = {draw.random() < 0.5}")
    connection.execute(f"SET max_parallel_workers_per_gather = {draw.choice([0, 0, 0, 2])}")
    answers = []
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        for enabled in (True, False):
            connection.execute(f"SET hwc.enable = {enabled}")
            answers.append(repr(connection.execute(query).fetchall()))
    return answers[0] != answers[1]


def run_client(number, seconds, queries):
    draw = random.Random(number)
    counts = collections.Counter()
    usage = [[], [], [], []]
    start = time.monotonic()
    with connect() as connection:
        connection.execute("LOAD 'hwc'; SET jit = off; SET client_min_messages = error")
        connection.execute("SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0")
        while (quarter := int(4 * (time.monotonic() - start) / seconds)) < 4:
            query = draw.choice(queries)
            if differs(connection, query, draw):
                print("differs:", query, flush=True)
                counts["differences"] += 1
            try:
                connection.execute(draw.choice(CHANGES).format(n=draw.randrange(997)))
            except psycopg.errors.DeadlockDetected:
                counts["deadlocks"] += 1
            counts["queries"] += 1
            usage[quarter].append(usage_of(connection.info.backend_pid))
        counts["nodes"] = connection.execute("SELECT sum(executions) FROM hwc_stats()").fetchone()[
            0
        ]

    # A leak raises the least that a backend holds between statements.
    early, late = ([min(figures) for figures in zip(*usage[q], strict=True)] for q in (1, 3))
    return counts, early[0], late[0] - early[0], late[1] - early[1]


def main(minutes=20.0):
    queries = re.findall(r"(?ms)^-- analyst\.\w+\n(.*?);$", read("queries.sql"))
    with connect() as connection:
        connection.execute(f"CREATE EXTENSION hwc; {read('load.sql')}; ANALYZE")
    with ThreadPoolExecutor(CLIENTS) as pool:
        results = list(pool.map(lambda n: run_client(n, 60 * minutes, queries), range(CLIENTS)))

    counts = sum((result[0] for result in results), collections.Counter())
    held, growth, files = (max(result[i] for result in results) for i in (1, 2, 3))
    print(
        f"{counts['queries']} queries ran {counts['nodes']} hwc nodes; {counts['differences']} differ"
    )
    print(f"a backend held up to {held} kB, and grew by up to {growth} kB and {files} files")
    return (
        counts["nodes"] > 0 == counts["differences"] and growth <= ALLOWED_GROWTH_KB and files <= 2
    )


if __name__ == "__main__":
    if len(sys.argv) > 2 or not all(re.fullmatch(r"[\d.]+", a) for a in sys.argv[1:]):
        sys.exit(__doc__)
    sys.exit(not main(*map(float, sys.argv[1:])))
