#!/usr/bin/python3
"""usage: scripts/with-server test/outside/smith.py [STATEMENTS [SEED]]

Runs SQLsmith's statements with hwc forced on, and fails on a crash or on an internal error that
stock does not have.  Deterministic ones must also give stock's rows.  Most of SQLsmith's end in a
LIMIT without an order, so four statements in five have theirs removed, and their samples too.
"""

import collections
import itertools
import re
import subprocess
import sys
from pathlib import Path

import psycopg
from support import connect

SETTINGS = """LOAD 'hwc'; SET hwc.force = on; SET jit = off; SET statement_timeout = '200ms';
    SET max_parallel_workers_per_gather = 0; SET client_min_messages = error;
    SET extra_float_digits = -3; SET ROLE smith"""

# Their results depend on the moment, on the order of rows, or on the size of memcmp()'s result.
UNSTEADY = """provolatile = 'v' OR proname ~ '^pg_|^hwc|^txid_|^now$|_timestamp$|cmp$'
    OR (prokind = 'a' AND proname !~ '^(count|min|max|sum|avg|bool_|every|bit_|var|stddev)')"""
ARBITRARY = r"tablesample \w+ \([\d.]+\)|limit \d+(?!\d| offset)"

# Half of what SQLsmith makes from the whole catalog is invalid.  So most statements come from a
# copy of the database that shows only steady functions on the tables' types; it skips "ri_fkey_".
NARROW_CATALOG = f"""CREATE TEMP TABLE used AS SELECT array_agg(DISTINCT atttypid) AS types
        FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
        WHERE relnamespace = 'public'::regnamespace AND attnum > 0;
    UPDATE pg_proc SET proname = 'ri_fkey_' || oid FROM used
        WHERE ({UNSTEADY} OR NOT proargtypes::oid[] || prorettype <@ types)
          AND proname NOT IN ('format', 'unnest');
    UPDATE pg_operator SET oprresult = 0 FROM used
        WHERE NOT ARRAY[oprleft, oprright] <@ (types || '{{oid, name, 18}}'::regtype[]::oid[])"""
WHOLE_CATALOG_SHARE = 0.1
TIMED_OUT = "57014"


def statements(database, count, seed):
    target = f"--target=dbname={database}"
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
    return connection.execute(
        "SELECT sum(executions) FROM information_schema.hwc_stats()"
    ).fetchone()[0]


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
    functions = set(re.findall(r"(\w+)\(", statement))
    if not is_internal and (re.search(ARBITRARY, statement) or unsteady & functions):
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
    with connect() as connection:
        connection.execute(Path(__file__).with_suffix(".sql").read_text())
        connection.execute("CREATE DATABASE narrow TEMPLATE postgres")
        with psycopg.connect(dbname="narrow") as narrow:
            narrow.execute(NARROW_CATALOG)
        names = connection.execute(f"SELECT proname::text FROM pg_proc WHERE {UNSTEADY}")
        unsteady = {name for (name,) in names}
        whole = round(count * WHOLE_CATALOG_SHARE)
        both = statements("narrow", count - whole, seed), statements("postgres", whole, seed)
        connection.execute(f"{SETTINGS}; SET hwc.enable = off")
        counts = collections.Counter()
        for number, statement in enumerate(itertools.chain(*both), 1):
            if number % 5:
                statement = re.sub(ARBITRARY, "", statement)
            statement = statement.replace("limit 1 offset", "order by 1 limit 1 offset")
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
