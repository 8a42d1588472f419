#!/usr/bin/python3
"""Random joins of every type, divided among workers, against serial stock."""

import itertools
import os
import random

from support import main, nodes_of, value
from support.workers import CIRCUMSTANCES, Divided

SEED = int(os.environ.get("HWC_TEST_SEED", "1"))
ROUNDS = int(os.environ.get("HWC_TEST_ROUNDS", "48"))

JOINS = [
    "SELECT a.*, b.id AS other, b.word AS said FROM {a} a JOIN {b} b ON {on}",
    "SELECT a.*, b.id AS other FROM {a} a LEFT JOIN {b} b ON {on}",
    "SELECT b.*, a.id AS other FROM {a} a RIGHT JOIN {b} b ON {on}",
    "SELECT a.*, b.n AS other FROM {a} a FULL JOIN {b} b ON {on}",
    "SELECT a.* FROM {a} a WHERE EXISTS (SELECT FROM {b} b WHERE {on})",
    "SELECT a.* FROM {a} a WHERE NOT EXISTS (SELECT FROM {b} b WHERE {on})",
]
KEYS = [
    "a.id = b.id",
    "a.k = b.id",
    "a.k = b.k",
    "a.wide = b.k",
    "a.k + 1 = b.id - 1",
    "a.word = b.word",
    "a.n = b.n",
    "a.k = b.k AND a.word = b.word",
    "a.k = b.k AND a.id < b.id",
]
TABLES = ["big", "big", "small", "small", "alike"]
SIDES = [
    "{}",
    "{}",
    "(SELECT * FROM {} WHERE id % 10 = 3)",
    "(SELECT * FROM {} WHERE id BETWEEN 500 AND 2500)",
    "(SELECT * FROM {} WHERE id % 2 = 2)",
    "(SELECT * FROM {} ORDER BY wide, id LIMIT 1500)",
    "(SELECT min(id) AS id, k, k::int8 AS wide, min(word) AS word, max(n) AS n FROM {} GROUP BY k)",
]
SETTINGS = [
    *CIRCUMSTANCES,
    "SET work_mem = '256kB'",
    "SET enable_parallel_hash = off",
    "SET hwc.force = off",
    "SET hwc.join_strategy = radix",
    "SET hwc.enable_replan = off",
    "SET hwc.enable_join = off",
    "SET enable_seqscan = off",
]
CHECKSUM = "SELECT count(*), sum(hash_record_extended(q, 0)) FROM ({} OFFSET 0) q"

HASHES = "SET enable_nestloop = off; SET enable_mergejoin = off"
LOOPS = "SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_nestloop = on"
MERGES = "SET enable_hashjoin = off; SET enable_nestloop = off; SET enable_mergejoin = on"


def random_join(draw, template):
    a, b = (draw.choice(SIDES).format(draw.choice(TABLES)) for _ in "ab")
    if draw.random() < 0.4:
        a = f"(SELECT id, k, wide, word, n FROM ({random_join(draw, draw.choice(JOINS))}) j)"
    return template.format(a=a, b=b, on=draw.choice(KEYS))


def is_divided(node):
    return any(each["Parallel Aware"] for each in nodes_of(node))


class DividedJoins(Divided):
    tables = """CREATE TABLE big AS
            SELECT i AS id, nullif(i * 7919 % 5003, 5) AS k, (i * 31 % 9001)::int8 AS wide,
                nullif('word ' || i % 4001, 'word 9') AS word, (i % 6000 / 8.0)::numeric(8, 3) AS n
            FROM generate_series(1, 12000) i;
        CREATE TABLE small AS SELECT * FROM big WHERE id % 4 = 1 OR k IS NULL;
        CREATE TABLE alike AS SELECT id, nullif(id % 4, 0) AS k, wide, word, n FROM big WHERE id < 150;
        CREATE UNIQUE INDEX ON big (id); CREATE INDEX ON big (k); CREATE INDEX ON small (id)"""

    def setUp(self):
        super().setUp()
        self.set(f"SET jit = off; SET join_collapse_limit = 1; {HASHES}")

    def check(self, query, operator):
        return self.divided(CHECKSUM.format(query), operator)

    def test_random_joins(self):
        draw = random.Random(SEED)
        for turn in range(ROUNDS):
            query = CHECKSUM.format(random_join(draw, JOINS[turn % len(JOINS)]))
            settings = "; ".join(draw.sample(SETTINGS, 2))
            with self.subTest(settings), self.connection.transaction(force_rollback=True):
                expected = self.answer(query, "off", False)
                self.set(settings)
                self.assertEqual(expected, self.answer(query, "on", False), query)

    def test_every_type_is_divided(self):
        for template in JOINS:
            for a, b in (("big", "small"), ("small", "big")):
                (join,) = self.check(template.format(a=a, b=b, on="a.k = b.k"), "HwcRadixJoin")
                self.assertTrue(join["Shared Build"])

    def test_a_large_table_is_indexed_by_all(self):
        self.set("SET work_mem = '64MB'")
        rows = "(SELECT id * 8 + i AS id FROM big, generate_series(0, 7) i)"
        many = f"{rows} a FULL JOIN {rows} b"
        self.set("SET enable_nestloop = on")
        for on in ("a.id = b.id + 9", "a.id / 2 = b.id / 2", "a.id * 9973 = b.id * 9973"):
            self.check(f"SELECT a.id, b.id AS other FROM {many} ON {on}", "HwcRadixJoin")

    def test_either_side_is_repeated(self):
        self.set("SET enable_parallel_hash = off")
        for a, b, divided in (("big", "small", [True, False]), ("small", "big", [False, True])):
            (join,) = self.check(JOINS[1].format(a=a, b=b, on="a.k = b.k"), "HwcRadixJoin")
            self.assertEqual(divided, [is_divided(side) for side in join["Plans"]])

    def test_a_shared_table_of_the_outer_side(self):
        # The planner would not hash so many equal keys.
        self.set("SET hwc.enable_replan = off")
        for template, memory in itertools.product(JOINS, ("4MB", "64kB")):
            self.set(f"SET work_mem = '{memory}'; SET hash_mem_multiplier = 1")
            query = template.format(a="alike", b="big", on="a.k = b.k AND a.wide % 5 <> b.wide % 5")
            with self.subTest(memory):
                (join,) = self.check(query, "HwcRadixJoin")
                self.assertEqual("outer", join.get("Build Side"), query)

    def test_a_table_that_proves_too_large_is_exchanged(self):
        self.set("SET work_mem = '128kB'; SET hash_mem_multiplier = 1")
        unforeseen = "(SELECT * FROM big WHERE id - id = 0)"
        for template in JOINS[:4]:
            query = template.format(a="big", b=unforeseen, on="a.word = b.word")
            self.assertIn("Exchanged Partitions", self.check(query, "HwcRadixJoin")[0])
        self.in_all_circumstances(CHECKSUM.format(query))

    def test_every_type_is_exchanged_if_no_table_fits(self):
        self.set("SET work_mem = '64kB'; SET hash_mem_multiplier = 1")
        for template in JOINS:
            query = template.format(a="big", b="big", on="a.word = b.word AND a.k <> b.k")
            (join,) = self.check(query, "HwcRadixJoin")
            self.assertIn("Exchanged Partitions", join, query)

    def test_an_inner_side_that_one_process_runs(self):
        query = JOINS[1].format(a="big", b=SIDES[5].format("small"), on="a.k = b.k")
        (join,) = self.check(query, "HwcRadixJoin")
        self.assertLessEqual(join["Build Rows"], 1500)
        self.in_all_circumstances(CHECKSUM.format(query))

    def test_key_filters_are_kept(self):
        query = JOINS[0].format(a="big", b=SIDES[2].format("small"), on="a.id = b.id")
        (join,) = self.check(query, "HwcRadixJoin")
        self.assertGreater(join["Rows Removed by Key Filter"], 0)

    def test_key_filters_pass_an_exchange_or_a_share(self):
        for key, operator in (("wide + 1", "HwcExchange"), ("wide", "HwcShare")):
            groups = f"(SELECT {key} AS wide, count(DISTINCT k) FROM big GROUP BY 1)"
            query = f"SELECT * FROM {groups} a JOIN small b ON a.wide = b.id WHERE b.k % 100 = 1"
            (scan,) = self.check(query, operator)[0]["Plans"]
            self.assertLess(scan["Actual Rows"] * scan["Actual Loops"], 1000)

    def test_a_repeated_side_keeps_no_rows_that_a_part_has_filtered(self):
        # In the first run, dawdle() lets the workers take rows that the leader gets in later ones.
        joined = """SELECT count(md5(md5(a.word || c.word))) AS n FROM big a JOIN big b ON a.k = b.id
            JOIN small c ON c.id = b.wide WHERE c.id % 200 <> 1 OR dawdle(c.id)"""
        with self.connection.transaction(force_rollback=True):
            self.set(
                """CREATE FUNCTION dawdle(int) RETURNS bool LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
                    AS $$ BEGIN PERFORM pg_sleep_until(statement_timestamp() + '50 ms'); RETURN true; END $$;
                CREATE TEMP TABLE runs AS SELECT generate_series(1, 4) AS x; ANALYZE runs;
                ALTER TABLE big SET (parallel_workers = 0); SET hwc.force = off;
                SET enable_parallel_hash = off; SET hwc.enable_cache = off;
                SET enable_nestloop = on; SET enable_material = off; SET random_page_cost = 100"""
            )
            count = value(self.connection, joined)
            query = f"""SELECT x FROM runs WHERE NOT EXISTS
                (SELECT FROM ({joined}) q WHERE to_hex(n + x) <> to_hex({count} + x))"""
            (gather,) = self.compare(query, "HwcGather")
            self.assertEqual(4, gather["Actual Loops"])
            join = next(node for node in nodes_of(gather) if "Hash Cond" in node)
            self.assertEqual([False, True], [is_divided(side) for side in join["Plans"]])

    def test_no_error_from_rows_that_stock_leaves_unread(self):
        self.set("SET hwc.enable_replan = off")
        query = """SELECT a.id FROM big a JOIN small b ON a.k = b.k
            WHERE 1 / (a.id = 1)::int = 1 AND b.id % 2 = 2"""
        self.in_all_circumstances(query)

    def test_loops(self):
        self.set(LOOPS)
        for template in (JOINS[0], JOINS[1], JOINS[4], JOINS[5]):
            self.check(template.format(a="small", b="big", on="a.k = b.id"), "HwcIndexJoin")
        few = "(SELECT * FROM small WHERE k < 40)"
        self.check(JOINS[1].format(a="big", b=few, on="a.wide < b.wide"), "HwcLoopJoin")
        self.check("SELECT id, x FROM small, generate_series(1, k % 3) x", "HwcFunctionJoin")
        self.check("SELECT id, generate_series(1, k % 3) FROM small", "HwcProjectSet")
        first = "SELECT id FROM big b WHERE b.k = a.k ORDER BY wide, id LIMIT 2"
        lateral = f"SELECT a.k, l.id FROM small a, LATERAL ({first}) l"
        self.check(lateral, "HwcLateralJoin")
        self.set("SET hwc.enable_join = off")
        self.check(lateral, "Nested Loop")

    def test_merges(self):
        self.set(f"{MERGES}; SET enable_sort = off")
        query = JOINS[0].format(a="big", b="big", on="a.id = b.k")
        self.check(query, "HwcLoopJoin")
        self.set("SET hwc.enable_join = off")
        self.check(query, "Merge Join")

    def test_index_scans(self):
        self.set("SET enable_seqscan = off; SET hwc.enable_replan = off")
        for others, condition, scans in (
            ("bitmapscan", "id > 900", ("HwcIndexScan", "Index Scan")),
            ("indexscan", "id < 900 OR k > 2000", ("HwcBitmapScan", "Bitmap Heap Scan")),
        ):
            for enabled, scan in zip(("on", "off"), scans):
                with self.connection.transaction(force_rollback=True):
                    self.set(f"SET enable_{others} = off; SET hwc.enable_index = {enabled}")
                    (found,) = self.check(f"SELECT * FROM big WHERE {condition}", scan)
                    self.assertTrue(is_divided(found))


if __name__ == "__main__":
    main()
