#!/usr/bin/python3
"""usage: scripts/with-server test/outside/smith.py [STATEMENTS [SEED]]

Runs SQLsmith's statements with hwc forced on, and fails on a crash or on an internal error that
stock does not have.  Deterministic ones must also give stock's rows.  Most of SQLsmith's end in a
LIMIT without an order, so two statements in three have theirs removed.
"""

import collections
import os
import re
import subprocess
import sys
from pathlib import Path

import psycopg

SETTINGS = """LOAD 'hwc'; SET hwc.force = on; SET jit = off; SET statement_timeout = '200ms';
    SET max_parallel_workers_per_gather = 0; SET client_min_messages = error; SET ROLE smith"""

# Their results depend on the moment, or on the order of the rows that they aggregate.
UNSTEADY = """SELECT DISTINCT proname::text FROM pg_proc
    WHERE provolatile = 'v' OR proname ~ '^pg_|^hwc|^txid_'
       OR (prokind = 'a' AND proname !~ '^(count|min|max|sum|avg|bool_|every|bit_|var|stddev)')"""
ARBITRARY = r"tablesample|limit \d+(?!\d| offset)|\bcurrent_|nextval"
TIMED_OUT = "57014"


def statements(count, seed):
    target = "--target=" + " ".join(f"{k}={os.environ['PG' + k.upper()]}" for k in ("host", "user"))
    options = ["--dry-run", "--exclude-catalog", f"--max-queries={count}", f"--seed={seed}"]
    with subprocess.Popen(
        ["sqlsmith", target, *options], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as smith:
        lines = []
        for line in smith.stdout:
            lines.append(line)
            if line.endswith(";\n"):
                yield "".join(lines)
                lines = []


def outcome(connection, statement, with_hwc):
    """The sorted rows, or an error's SQLSTATE."""
    connection.execute(f"SET hwc.enable = {with_hwc}")
    try:
        with connection.transaction(force_rollback=True):
            result = connection.execute(statement).pgresult
            columns = range(result.nfields)
            return sorted(
                repr([result.get_value(r, c) for c in columns]) for r in range(result.ntuples)
            )
    except psycopg.Error as error:
        if connection.broken:
            sys.exit(f"the server crashed on:\n{statement}")
        return error.sqlstate


def executions(connection):
    return connection.execute("SELECT sum(executions) FROM hwc_stats()").fetchone()[0]


def judge(connection, statement, unsteady):
    before = executions(connection)
    ours = outcome(connection, statement, True)
    connection.execute("SET hwc.enable = off")
    is_internal = isinstance(ours, str) and ours.startswith("XX")
    if ours == TIMED_OUT:
        return "timed out"
    if isinstance(ours, str) and ours.startswith("42"):
        return "invalid"
    if isinstance(ours, list) and executions(connection) == before:
        return "left to core"
    if not is_internal and (
        re.search(ARBITRARY, statement) or unsteady & set(re.findall(r"(\w+)\(", statement))
    ):
        return "not deterministic"

    stock = outcome(connection, statement, False)
    if stock == TIMED_OUT and not is_internal:
        return "timed out"
    if isinstance(stock, str) and isinstance(ours, str) and (ours == stock or not is_internal):
        return "fail in both"
    if stock == ours:
        return "same"
    print(f"-- stock: {str(stock)[:300]}\n-- hwc: {str(ours)[:300]}\n{statement}", flush=True)
    return "DIFFERENT"


def main(count=100_000, seed=1):
    with psycopg.connect(autocommit=True, prepare_threshold=None) as connection:
        connection.execute(Path(__file__).with_suffix(".sql").read_text())
        unsteady = {name for (name,) in connection.execute(UNSTEADY)}
        connection.execute(f"{SETTINGS}; SET hwc.enable = off")
        counts = collections.Counter()
        for number, statement in enumerate(statements(count, seed), 1):
            if number % 3:
                statement = re.sub(r"limit \d+(?!\d| offset)", "", statement)
            counts[judge(connection, statement, unsteady)] += 1
            if number % 10_000 == 0 or number == count:
                print(
                    f"-- {number}:",
                    ", ".join(f"{n} {k}" for k, n in counts.most_common()),
                    flush=True,
                )
    return counts.total() == count and counts["same"] > 0 and counts["DIFFERENT"] == 0


if __name__ == "__main__":
    if not all(argument.isdigit() for argument in sys.argv[1:]) or len(sys.argv) > 3:
        sys.exit(__doc__)
    sys.exit(not main(*map(int, sys.argv[1:])))
