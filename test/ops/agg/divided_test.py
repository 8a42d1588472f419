#!/usr/bin/python3
"""Compares groupings that are divided among workers with serial stock.

HWC_TEST_SEED draws other queries.
"""

import os
import random

from psycopg.errors import InsufficientPrivilege
from support import main, nodes_of, value
from support.workers import Divided

# Core then plans workers too, so that a sum of floats may be divided.
CORE_WORKERS = "SET min_parallel_table_scan_size = 0; SET parallel_tuple_cost = 0"

KEYS = ["few", "k", "id", "word", "flag", "n", "id % 5", "day", "nothing", "upper(word)", "f"]
VALUES = ["few", "k", "big", "n", "odd", "nothing", "k + 1", "n * few"]

# The floats are small multiples of a quarter, which add up exactly in any order.
TOTALS = [
    "count(*)", "count({v})", "sum({v})", "avg({v})", "min({v})", "max({v})", "max(word)",
    "min(day)", "bool_or(flag)", "every(flag)", "sum(f)", "max(f)", "sum(f::real)",
    "count(*) FILTER (WHERE flag)", "avg({v}) FILTER (WHERE few > 2)", "sum(k + (SELECT 1))",
]  # fmt: skip
STATES = ["stddev({v})", "var_pop(few)", "avg(f)", "sum(span)", "avg(span)", "bit_or(k)"]
DISTINCT = [
    "count(DISTINCT {d})", "sum(DISTINCT {d})", "avg(DISTINCT {d})", "max(DISTINCT {d})",
    "count(DISTINCT {d}) FILTER (WHERE flag)",
]  # fmt: skip
WHOLE = [
    "count(DISTINCT word)", "md5(string_agg(word, ',' ORDER BY id))", "array_agg(DISTINCT few)",
    "percentile_disc(0.3) WITHIN GROUP (ORDER BY k)", "mode() WITHIN GROUP (ORDER BY few)",
    "percentile_cont(0.5) WITHIN GROUP (ORDER BY f)", "rank(7) WITHIN GROUP (ORDER BY k)",
]  # fmt: skip
SETTINGS = [
    "SET work_mem = '4MB'", "SET work_mem = '4MB'", "SET work_mem = '64kB'",
    "SET enable_hashagg = off", "SET hwc.enable_agg = off", "SET hwc.force = off",
    "SET max_parallel_workers = 0", "SET parallel_leader_participation = off",
]  # fmt: skip

CUBE = "SELECT few, word, grouping(word), avg(f) FROM t GROUP BY CUBE (1, 2)"


def digest(query, width):
    """Its partial phase runs in workers, so that the grouping below has to be finished there."""
    columns = ", ".join(f"c{c}" for c in range(width))
    return f"SELECT count(*), sum(hashtext(concat({columns}))) FROM ({query} OFFSET 0) s({columns})"


def random_grouping(rng):
    keys = rng.sample(KEYS, rng.choice([0, 1, 1, 1, 2, 3]))
    calls = rng.sample(TOTALS, rng.randint(0 if keys else 1, 3))
    for kind in (STATES, DISTINCT, DISTINCT, WHOLE):
        calls += rng.sample(kind, rng.random() < 0.2)
    distinct = rng.choice(VALUES)
    calls = [call.format(v=rng.choice(VALUES), d=distinct) for call in calls]

    listed = ", ".join(keys)
    group = listed or "()"
    if keys and rng.random() < 0.3:
        calls.append(f"grouping({keys[-1]})")
        group = rng.choice(
            ["ROLLUP ({0})", "CUBE ({0})", "{1}, ROLLUP ({0})", "GROUPING SETS (({0}), {1}, ())"]
        ).format(listed, keys[0])
    where = rng.choice(["true", "true", "true", "id % 50 = 1", "id + 0 < 0"])
    having = rng.choice(["true", "true", "count(*) > 2", "sum(few) > (SELECT min(few) FROM t)"])
    query = (
        f"SELECT {', '.join(keys + calls)} FROM t WHERE {where} GROUP BY {group} HAVING {having}"
    )
    return digest(query, len(keys + calls)) if rng.random() < 0.3 else query


class DividedGroupings(Divided):
    tables = """CREATE TABLE t AS
        SELECT i AS id, (i % 7)::int2 AS few, nullif(i * 7919 % 1501, 5) AS k,
            'w' || nullif(i % 397, 3) AS word, nullif(i % 3, 2) = 1 AS flag,
            (i % 400 / 8.0)::numeric(8, 3) AS n, 9223372036854775807 - i % 900 AS big,
            CASE i WHEN 77 THEN 'NaN' WHEN 5001 THEN 1e50 ELSE i % 11 END::numeric AS odd,
            NULL::int AS nothing, i % 41 / 4::float8 AS f, date '2020-01-01' + i / 100 AS day,
            i % 13 * interval '1 hour' AS span
        FROM generate_series(1, 9000) i;
        ALTER TABLE t ADD PRIMARY KEY (id)"""

    def shape(self, query):
        """The groupings, exchanges and gathers from the top down, once the rows have been compared."""
        self.assertEqual(self.answer(query, "off", False), self.answer(query, "on", False), query)
        plan = value(self.connection, f"EXPLAIN (VERBOSE, FORMAT JSON) {query}")[0]["Plan"]
        names = [n.get("Partial Mode", n.get("Custom Plan Provider")) for n in nodes_of(plan)]
        return " ".join(name for name in names if name not in (None, "HwcScan"))

    def test_random_groupings(self):
        rng = random.Random(os.environ.get("HWC_TEST_SEED", "1"))
        self.set(CORE_WORKERS)
        shapes = []
        for number in range(90):
            # From here on, columns come as dictionaries and scaled integers.
            if number == 30:
                self.set("SELECT hwc_cache('t')")
            query, settings = random_grouping(rng), rng.choice(SETTINGS)
            with self.subTest(settings), self.connection.transaction(force_rollback=True):
                self.set(settings)
                shapes.append(self.shape(query))
        for shape in (
            "Finalize HwcGather Partial",
            "Finalize HwcExchange",
            "Simple HwcExchange",
            "HwcShare",
        ):
            self.assertTrue(any(shape in found for found in shapes), shape)

    def test_each_way(self):
        self.set(CORE_WORKERS)
        for query, shape in (
            ("SELECT count(*), avg(n), stddev(k) FROM t", "Finalize HwcGather Partial"),
            ("SELECT few, avg(n) FROM t GROUP BY 1", "Partial"),
            (digest("SELECT k % 9, avg(n) FROM t GROUP BY 1", 2), "Finalize HwcExchange Partial"),
            (digest("SELECT DISTINCT few, word FROM t", 2), "Finalize HwcExchange Partial"),
            (digest(CUBE, 4), "Finalize HwcExchange Partial"),
            ("SELECT k + 1, mode() WITHIN GROUP (ORDER BY few) FROM t GROUP BY 1", "HwcExchange"),
            ("SELECT count(DISTINCT id / 2), stddev(k) FROM t", "HwcGather Partial HwcExchange"),
        ):
            with self.subTest(query):
                self.assertIn(shape, self.shape(query))
                self.in_all_circumstances(query)

    def test_wide_rows_are_read_by_each_process_rather_than_exchanged(self):
        self.set("SET max_parallel_workers_per_gather = 1; SELECT hwc_cache('t')")
        query = """SELECT k, mode() WITHIN GROUP (ORDER BY word), max(n), min(odd), max(big),
            min(day), max(id), max(few), max(f) FROM t GROUP BY 1"""
        self.assertIn("HwcShare", self.shape(query))
        self.in_all_circumstances(query)

    def test_phases_need_the_rights_of_the_query(self):
        for query in (
            "SELECT count(*), avg(k) FROM t",
            "SELECT few, count(*), avg(k) FROM t GROUP BY 1",
            "SELECT count(*), avg(a.k) FROM t a JOIN t b USING (few) WHERE b.id < 30",
        ):
            expected = self.answer(query, "off", False)
            with self.subTest(query), self.connection.transaction(force_rollback=True):
                self.set(f"SET hwc.enable = on; PREPARE totals AS {query}; EXECUTE totals")
                self.set("""REVOKE EXECUTE ON FUNCTION sum(bigint), numeric_div FROM PUBLIC;
                    SET ROLE pg_read_all_data""")
                self.assertEqual(expected, sorted(map(repr, self.connection.execute(query))))
            with self.subTest(query), self.connection.transaction(force_rollback=True):
                self.set("SET hwc.enable = on; EXECUTE totals")
                self.set("""REVOKE EXECUTE ON FUNCTION avg(integer) FROM PUBLIC;
                    SET ROLE pg_read_all_data""")
                self.assertRaises(InsufficientPrivilege, self.set, "EXECUTE totals")
            self.set("DEALLOCATE totals")

    def test_a_partial_phase_gives_up_only_on_many_groups(self):
        self.set("SET max_parallel_workers = 0")
        for key, choice in ("id % 3", "into 3, and passed 0 on"), ("id + 1", "since it had only"):
            nodes = self.divided(f"SELECT {key}, count(*) FROM t GROUP BY 1", "HwcAgg")
            self.assertIn(choice, nodes[-1]["Run-Time Choice"])

    def test_columns_that_depend_on_the_key_are_carried(self):
        self.divided(
            "SELECT a.id, a.word, sum(b.n) FROM t a JOIN t b ON a.id = b.k GROUP BY 1", "HwcAgg"
        )

    def test_equal_numerics_of_different_scale_count_once(self):
        self.divided("SELECT count(DISTINCT round(few, id % 4)) FROM t", "HwcExchange")

    def test_a_computed_distinct_argument_is_not_sorted(self):
        self.set(f"{CORE_WORKERS}; SET work_mem = '64kB'")
        self.assertNotIn("HwcSort", self.shape("SELECT count(DISTINCT word || id) FROM t"))

    def test_set_operations(self):
        for operation in ("INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"):
            query = f"SELECT k, flag FROM t {operation} SELECT k / 2, flag FROM t WHERE few > 1"
            self.divided(query, "HwcSetOp")
        self.in_all_circumstances(query)
        self.divided("SELECT k FROM t WHERE id + 0 < 0 EXCEPT SELECT k FROM t", "HwcSetOp")

    def test_the_operands_of_cores_set_operation_stay_apart(self):
        self.set("SET hwc.enable_agg = off; SET enable_sort = off")
        for operation in ("INTERSECT", "EXCEPT ALL"):
            query = f"SELECT id FROM t WHERE few > 1 {operation} SELECT id + 9 FROM t"
            self.assertEqual(2, len(self.compare(query, "HwcGather")))

    def test_first_rows_of_sorted_groups(self):
        query = "SELECT sum(id) FROM (SELECT DISTINCT ON (k) id FROM t ORDER BY k, n, id) s"
        self.divided(query, "HwcUnique")

    def test_the_order_of_rows_reaches_an_aggregate(self):
        self.set(CORE_WORKERS)
        for query in (
            "SELECT few, array_agg(id) FROM (SELECT * FROM t ORDER BY id DESC) s GROUP BY 1",
            "SELECT array_agg(k) FROM (SELECT * FROM t ORDER BY n, id) s",
            "SELECT count(DISTINCT k) FROM (SELECT k FROM t GROUP BY k, few) s",
            "SELECT count(DISTINCT id), count(*) FROM t",
        ):
            self.shape(query)

    def test_a_sum_of_floats_stays_repeatable_where_stock_has_no_workers(self):
        query = "SELECT few, sum(sqrt(id)) FROM t GROUP BY 1"
        self.assertNotIn("HwcGather", self.shape(f"SELECT max(s::text) FROM ({query}) s"))


if __name__ == "__main__":
    main()
