#!/usr/bin/python3
"""usage: scripts/with-server test/plan/whole_queries_test.py [--only NUMBER] [--scale N] [QUERIES]

Draws queries with many joins and subqueries, over tables whose statistics are wrong, and runs each
under drawn settings.  Wherever stock succeeds, hwc must give the same rows and no error.
HWC_TEST_SEED draws other queries.  --only prints one as a script for psql, and runs it.
"""

import argparse
import collections
import os
import random
import sys
from typing import NamedTuple

import psycopg
from support import connect, value
from whole_queries.grammar import FUNCTIONS, Grammar, Query
from whole_queries.tables import draw_tables

QUERIES_PER_DATABASE = 25

# Wrong estimates can make stock take very long.  Such a query is left out.
STOCK_SECONDS, HWC_SECONDS = 3, 200

LEAST_SHARE_COMPARED = 0.6
LEAST_SHARE_WITH_HWC = 0.6

WORKERS = {
    "max_parallel_workers_per_gather": 2,
    "parallel_setup_cost": 0,
    "parallel_tuple_cost": 0,
    "min_parallel_table_scan_size": 0,
    "min_parallel_index_scan_size": 0,
}

# Each setting has this value in one case out of so many.
ODD_SETTINGS = (
    ("hwc.force", "off", 3),
    ("hwc.enable_replan", "off", 4),
    ("hwc.simd", "portable", 8),
    ("work_mem", "64kB", 3),
    ("work_mem", "256MB", 4),
    ("random_page_cost", 1.1, 2),
    ("seq_page_cost", 300, 3),  # Stock then prefers indexes, and so reaches fewer rows.
    ("enable_hashjoin", "off", 10),
    ("enable_mergejoin", "off", 10),
    ("enable_nestloop", "off", 10),
    ("enable_material", "off", 20),
    ("enable_hashagg", "off", 20),
    ("enable_partitionwise_join", "on", 4),
    ("join_collapse_limit", 1, 12),
)

# The statements of each way to run a query.  The last one returns the rows.
WAYS = (
    *[["{}"]] * 7,
    ["EXPLAIN (ANALYZE, VERBOSE) {0}", "{0}"],
    ["SELECT hwc_explain_perf($${0}$$)", "{0}"],
    ["DECLARE c NO SCROLL CURSOR FOR {}", "FETCH ALL c"],
    ["CREATE TABLE kept AS SELECT q::text FROM ({}) q", "TABLE kept"],
    ["PREPARE p AS {}", "EXECUTE p", "EXECUTE p"],
)


class Case(NamedTuple):
    settings: dict
    query: Query
    way: list

    @property
    def setup(self):
        return "; ".join(f"SET LOCAL {name} = '{v}'" for name, v in self.settings.items())

    @property
    def statements(self):
        return [form.format(self.query.sql) for form in self.way]


def draw_case(rng, tables, scale):
    def chance(one_in):
        return rng.randrange(one_in) == one_in - 1

    has_workers = chance(10)
    settings = {"hwc.force": "on", "jit": "off", "max_parallel_workers_per_gather": 0}
    settings |= WORKERS if has_workers else {}
    settings |= {name: odd for name, odd, one_in in ODD_SETTINGS if chance(one_in)}
    way = WAYS[rng.randrange(len(WAYS))]
    return Case(settings, Grammar(rng, tables, scale, has_workers=has_workers).query(), way)


def answer(connection, case, *, with_hwc):
    """The rows as the server prints them."""
    seconds = HWC_SECONDS if with_hwc else STOCK_SECONDS
    connection.execute("DEALLOCATE ALL")
    with connection.transaction(force_rollback=True):
        connection.execute(f"{case.setup}; SET LOCAL hwc.enable = {with_hwc}")
        connection.execute(f"SET LOCAL statement_timeout = '{seconds}s'")
        for statement in case.statements:
            result = connection.execute(statement).pgresult
    columns = range(result.nfields)
    rows = [tuple(result.get_value(r, c) for c in columns) for r in range(result.ntuples)]
    return rows if case.query.is_ordered else sorted(rows, key=repr)


def executions(connection):
    return value(connection, "SELECT sum(executions) FROM hwc_stats()")


def problem_with(connection, case, counts):
    try:
        expected = answer(connection, case, with_hwc=False)
    except (psycopg.DataError, psycopg.errors.CardinalityViolation, psycopg.errors.QueryCanceled):
        return None
    before = executions(connection)
    try:
        found = answer(connection, case, with_hwc=True)
    except psycopg.Error as error:
        return f"an added error: {error}"
    counts.update(compared=1, with_rows=bool(expected), with_hwc=executions(connection) > before)
    if found == expected:
        return None
    ours, theirs = collections.Counter(found), collections.Counter(expected)
    return (
        f"{len(found)} rows, where stock has {len(expected)}; "
        f"only ours: {list(ours - theirs)[:3]}; only stock's: {list(theirs - ours)[:3]}"
    )


def make_tables(connection, seed, number, scale):
    """Returns the tables for this query, and the statements that have made them."""
    rng = random.Random(f"tables {seed} {number // QUERIES_PER_DATABASE}")
    tables, statements = draw_tables(rng, scale)
    opening = [
        "SET client_min_messages = warning",
        "CREATE EXTENSION IF NOT EXISTS hwc",
        "DROP SCHEMA IF EXISTS drawn CASCADE",
        "CREATE SCHEMA drawn",
        "SET search_path = drawn, public",
        "SET hwc.enable = off",
        FUNCTIONS,
    ]
    for statement in opening + statements:
        connection.execute(statement)
    return tables, opening + statements


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("queries", nargs="?", type=int, default=150)
    parser.add_argument("--only", type=int)
    parser.add_argument("--scale", type=int, default=1)
    options = parser.parse_args()
    seed = os.environ.get("HWC_TEST_SEED", "1")
    numbers = range(options.queries) if options.only is None else [options.only]
    counts = collections.Counter()

    connection = connect("hwc")
    for number in numbers:
        if number == numbers[0] or number % QUERIES_PER_DATABASE == 0:
            tables, statements = make_tables(connection, seed, number, options.scale)
        case = draw_case(random.Random(f"query {seed} {number}"), tables, options.scale)
        if options.only is not None:
            script = ["LOAD 'hwc'", *statements, "RESET hwc.enable", "BEGIN", case.setup]
            print(*script, *case.statements, sep=";\n", end=";\n")
        if problem := problem_with(connection, case, counts):
            counts.update(failed=1)
            print(f"seed {seed}, query {number}: {problem}\n{case.setup};\n{case.query.sql}\n")
        if connection.broken:
            break

    print(f"-- {len(numbers)} queries: {dict(counts)}")
    is_telling = (
        counts["compared"] >= LEAST_SHARE_COMPARED * len(numbers)
        and counts["with_hwc"] >= LEAST_SHARE_WITH_HWC * counts["compared"]
    )
    sys.exit(counts["failed"] > 0 or not (is_telling or options.only is not None))


if __name__ == "__main__":
    main()
