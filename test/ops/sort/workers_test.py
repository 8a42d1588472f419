#!/usr/bin/python3
"""Tests sorts and windows that are divided among workers against serial stock."""

import random

from support import main
from support.workers import CIRCUMSTANCES, Divided

SEED = 21
ROUNDS = 30

MERGE = "SET enable_gathermerge = on"
RANGES = "SET enable_gathermerge = off"
CORE_WORKERS = """SET parallel_setup_cost = 0.001; SET parallel_tuple_cost = 0;
    SET min_parallel_table_scan_size = 0"""

# Values that are equal in one of these are also displayed alike.
KEYS = (
    "k",
    "id",
    "-id",
    "few",
    "same",
    "skewed",
    "edge",
    "price",
    "odd",
    "ratio",
    "word",
    'word COLLATE "C"',
    'prefixed COLLATE "C"',
    'long COLLATE "C"',
    "word::char(6)",
    "mood",
    "token",
)

# Hashing an array could raise an error, so no window is divided by one.
SORT_KEYS = (*KEYS, "ARRAY[few, skewed]")
DIRECTIONS = ("", "DESC", "NULLS FIRST", "DESC NULLS LAST")
CALLS = ("rank()", "row_number()", "sum(price)", "lag(word)", "count(*)", "min(k)")


class DividedSorts(Divided):
    tables = """CREATE TYPE mood AS ENUM ('low', 'high'); COMMIT;
        ALTER TYPE mood ADD VALUE 'fair' BEFORE 'high'; COMMIT;
        CREATE TABLE t AS
        SELECT i AS id, nullif(hashint4(i) % 5000, 7) AS k, nullif(i % 7, 3) AS few, 1 AS same,
            CASE WHEN i % 10 > 0 THEN 42 ELSE i END AS skewed,
            (ARRAY[-9223372036854775807 - 1, 9223372036854775807, NULL, 0, i])[i % 5 + 1] AS edge,
            (hashint4(i) % 90000 / 100.0)::numeric(8, 2) AS price,
            CASE i % 2500 WHEN 0 THEN 'NaN' WHEN 1 THEN 1e30 ELSE trim_scale(i % 400 / 8.0) END AS odd,
            CASE WHEN i % 99 = 0 THEN 'NaN' ELSE hashint4(i) / 7.0::float8 END AS ratio,
            nullif(left(md5((i % 997)::text), i % 997 % 9), 'a') AS word,
            'a common prefix ' || i % 3000 AS prefixed,
            repeat(md5(i::text), 1 + (i % 1500 = 0)::int * 500) AS long,
            (CASE WHEN i % 3000 = 0 THEN 'fair' WHEN i % 3 = 0 THEN 'low' ELSE 'high' END)::mood,
            md5((i % 4000)::text)::uuid AS token
        FROM generate_series(1, 12000) i;
        CREATE INDEX ON t (few)"""

    def setUp(self):
        super().setUp()
        self.set("SET enable_indexscan = off")

    def order(self, chance):
        keys = chance.sample(SORT_KEYS, chance.randint(1, 3))
        return keys, ", ".join(f"{key} {chance.choice(DIRECTIONS)}" for key in keys)

    def check(self, query, settings, node, detail, ordered=True):
        with self.subTest(f"{settings}: {query}"), self.connection.transaction(force_rollback=True):
            self.set(settings)
            self.assertRegex(self.plan_of(query, node), detail)
            expected = self.answer(query, "off", ordered)
            self.assertTrue(expected == self.answer(query, "on", ordered))

    def plan_of(self, query, node):
        self.set("SET hwc.enable = on")
        plan = "\n".join(line for (line,) in self.connection.execute(f"EXPLAIN {query}"))
        self.assertRegex(plan, f"(?s)HwcGather.*{node}")
        return plan

    def circumstance(self, chance):
        workers = f"SET max_parallel_workers_per_gather = {chance.choice((1, 1, 2, 3))}"
        return f"{workers}; {chance.choice((*CIRCUMSTANCES, '', '', ''))}"

    def test_random_orders(self):
        chance = random.Random(SEED)
        for _ in range(ROUNDS):
            keys, order = self.order(chance)
            query = f"SELECT {', '.join(keys)} FROM t ORDER BY {order}"
            if chance.random() < 0.5:
                query = f"SELECT id, price, word, NULL::int FROM t ORDER BY {order}, id + 0"
            way, detail = chance.choice(((MERGE, "Merge Key"), (RANGES, "Range Key")))
            self.check(query, f"{way}; {self.circumstance(chance)}", "HwcSort", detail)

    def test_random_pages(self):
        chance = random.Random(SEED)
        for _ in range(ROUNDS // 3):
            page = f"LIMIT {chance.choice((1, 10, 3000))} OFFSET {chance.choice((0, 5, 2000))}"
            query = f"SELECT * FROM t ORDER BY {self.order(chance)[1]}, id + 0 {page}"
            self.check(query, self.circumstance(chance), "HwcSort", "Merge Key")

    def test_random_windows(self):
        chance = random.Random(SEED)
        for _ in range(ROUNDS // 3):
            keys = chance.sample(KEYS, 2)
            calls = ", ".join(
                f"{chance.choice(CALLS)} OVER (PARTITION BY {', '.join(keys[:count])}"
                f" ORDER BY {self.order(chance)[1]}, id + 0) AS w{count}"
                for count in range(1, chance.randint(2, 3))
            )
            query = f"SELECT * FROM (SELECT id, {calls} FROM t) s ORDER BY id + 1"
            self.check(query, self.circumstance(chance), "HwcWindow", "HwcExchange|HwcShare")

    def test_presorted_input(self):
        self.set("SET enable_indexscan = on; SET enable_seqscan = off; SET enable_sort = off")
        self.in_all_circumstances("SELECT few, k, id FROM t ORDER BY few, k, id", ordered=True)

    def test_first_rows_of_each_group(self):
        query = """SELECT * FROM (SELECT id, rank() OVER (PARTITION BY word ORDER BY few) FROM t) s
            WHERE rank <= 2 ORDER BY id"""
        self.check(query, MERGE, "HwcWindow", "Rows per Group")

    def test_a_window_without_keys_sees_a_table_in_its_order(self):
        self.set("SET parallel_leader_participation = off")
        for call in ("row_number() OVER ()", "lag(k) OVER ()", "sum(k) OVER (ROWS 1 PRECEDING)"):
            self.assertEqual([], self.compare(f"SELECT id, {call} FROM t", "HwcGather"))
        self.divided("SELECT id, sum(k) OVER () FROM t", "HwcScan")
        self.divided("SELECT row_number() OVER () FROM t GROUP BY k", "HwcAgg")

    def test_ties_and_empty_input(self):
        self.check("SELECT few FROM t ORDER BY few FETCH FIRST 2000 ROWS WITH TIES", RANGES,
                   "HwcSort", "Range Key")  # fmt: skip
        self.check("SELECT k FROM t WHERE id + few < 0 ORDER BY k", RANGES, "HwcSort", "Range Key")

    def test_ranges_are_even(self):
        self.set(f"{RANGES}; SET work_mem = '256kB'")
        for key in ("id", "same", "skewed"):
            query = f"SELECT {key} FROM t ORDER BY 1"
            (sort,) = self.divided(query, "HwcSort", ordered=True)
            self.assertEqual(sort["Sort Method"], "radix", key)

    def test_bound_from_an_initplan(self):
        query = "SELECT id FROM t ORDER BY k, id LIMIT (SELECT count(*) FROM pg_am)"
        (sort,) = self.divided(query, "HwcSort", ordered=True)
        self.assertEqual(sort["Sort Method"], "top-N radix")

    def test_bound_reaches_the_sort_of_core(self):
        self.set("SET hwc.enable_sort = off; SET parallel_leader_participation = off")
        (sort,) = self.divided("SELECT id FROM t ORDER BY k, id LIMIT 5", "Sort", ordered=True)
        self.assertIn("top-N heapsort", [worker["Sort Method"] for worker in sort["Workers"]])

    def test_columns_are_fetched_last(self):
        self.check("SELECT * FROM t ORDER BY k, id LIMIT 5", MERGE, "HwcSort", "Fetched Last")

    def test_gather_merge_is_replaced(self):
        query = "SELECT word, id FROM t ORDER BY word, id"
        self.check(query, CORE_WORKERS, "HwcSort", "Merge Key")
        self.check(f"{query} LIMIT 7", CORE_WORKERS, "HwcSort", "Merge Key")

    def test_merge_is_rescanned(self):
        query = """SELECT * FROM (VALUES (1), (2), (3)) v
            LEFT JOIN (SELECT k, id FROM t ORDER BY k, id OFFSET 11990) s ON true"""
        self.check(
            query, f"{CORE_WORKERS}; SET enable_material = off", "HwcSort", "Merge Key", False
        )


if __name__ == "__main__":
    main()
