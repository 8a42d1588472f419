#!/usr/bin/python3
"""HwcIndexJoin with far more outer rows than estimated, for which it goes over to a pass."""

import os
import random
import unittest

import psycopg
from support import SERIAL, connect, main, nodes_of, value

SEED = int(os.environ.get("HWC_TEST_SEED", "1"))

# Each is made from the row's number i, and from a random number h below 6000.
COLUMNS = {
    "id": "i",
    "run": "(i / 3)::int8",
    "small": "nullif(h - 3000, 7)::int2",
    "sparse": "hashint4(h)::int8 * 1000",
    "skewed": "CASE WHEN i % 40 = 0 THEN 0 ELSE h END",
    "kind": "i % 3",
    "few": "h % 7",
    "word": "nullif('word ' || h, 'word 3')",
    "token": "md5(h::text)::uuid",
    "amount": "round(h / 2, i % 3)",
    "list": "ARRAY[h]",
    "pad": "repeat('x', 60)",
}
INDEXES = [
    "(run, kind)", "(small)", "(sparse) INCLUDE (id)", "(skewed, id)", "(word)", "(amount DESC)",
    "(list)", "(token) WHERE kind <> 1",
]  # fmt: skip
TWO = "current_setting('hash_mem_multiplier')::int"
KEYS = [
    *(
        f"a.{c} = b.{c}"
        for c in ["id", "run", "small", "sparse", "skewed", "word", "amount", "list"]
    ),
    "a.token = b.token AND b.kind <> 1",
    "a.run = b.run AND a.kind = b.kind",
    "a.run = b.run AND b.kind = 2",
    "a.skewed = b.skewed AND b.id > a.id",
    f"a.run = b.run AND b.kind = {TWO}",
    f"(a.amount = b.amount OR a.sparse = b.run) AND b.few > {TWO}",
    "a.id = b.small",
    "a.few = b.run",
    "b.id = a.id + 1",
    "b.word = 'word ' || a.run AND b.id > a.id * 2",
    "(b.id = a.id * 3 OR b.small = 6000 / (a.id - 2000))",
    "(a.id = b.id OR a.word = b.word)",
    "(a.run = b.run AND b.kind = 1 OR a.small = b.small OR a.id = b.id)",
    "(a.token = b.token AND b.kind <> 1 OR a.id = b.run)",
    "(a.skewed = b.skewed OR b.id = 5)",
    "b.id BETWEEN a.run AND a.id AND a.id < 300",
]
CONDITIONS = [
    *[""] * 4,
    " AND a.few = b.few",
    " AND a.id <> b.id",
    " AND b.word LIKE '%1%'",
    " AND b.amount > a.amount",
    " AND b.id > (SELECT 500)",
    " AND 1 / (b.id - 19990) = 0 AND b.few < 5",
    " AND 1 / (b.id + a.id - 9001) = 0",
]
FORMS = [
    "SELECT a.id, a.word, b.id AS b, b.word AS w, b.amount FROM {a} JOIN b ON {on}",
    "SELECT a.id FROM {a} JOIN b ON {on}",
    "SELECT a.id, a.amount, b.id AS b, b.token, b.list FROM {a} LEFT JOIN b ON {on}",
    "SELECT a.id, b.few FROM {a} LEFT JOIN b ON {on} WHERE coalesce(b.few, 0) < 3",
    "SELECT a.id, a.token FROM {a} WHERE EXISTS (SELECT FROM b WHERE {on})",
    "SELECT a.id FROM {a} WHERE NOT EXISTS (SELECT FROM b WHERE {on})",
    "SELECT count(*) AS id FROM (SELECT FROM {a} JOIN b ON {on} LIMIT 2500) l",
    """SELECT (SELECT count(b.id) FROM {a} JOIN b ON {on} AND a.id % 4 = n) AS id
        FROM generate_series(0, 3) n""",
]
SETTINGS = {
    "work_mem": ["64kB", "512kB", "4MB", "4MB"],
    "hwc.enable_cache": ["on", "off"],
    "hwc.enable_replan": ["on", "off"],
    "enable_memoize": ["on", "off"],
    "enable_indexscan": ["on"] * 4 + ["off"],
    "max_parallel_workers_per_gather": ["0"] * 7 + ["2"],
}

# The planner expects one row to pass this, and all do.
UNFORESEEN = "a.id - a.id = 0 AND a.run - a.run = 0"
WHOLE = "one pass"
FOR_KEYS = "for the keys of"
SWEEP = "past the outer rows"


def outer(rows):
    return f"(SELECT * FROM a WHERE {UNFORESEEN} AND a.id <= {rows}) a"


def setUpModule():
    columns = ", ".join(f"{recipe} AS {name}" for name, recipe in COLUMNS.items())
    with connect() as admin:
        admin.execute("CREATE EXTENSION hwc")
        for table, rows in [("a", 6000), ("b", 20000)]:
            admin.execute(
                f"""CREATE TABLE {table} WITH (autovacuum_enabled = off) AS SELECT {columns}
                FROM generate_series(1, {rows}) i, abs(hashint4(i + {rows}) % 6000) h"""
            )
        admin.execute("CREATE UNIQUE INDEX ON b (id)")
        for index in INDEXES:
            admin.execute(f"CREATE INDEX ON b {index}")
        admin.execute("VACUUM ANALYZE a, b")
        admin.execute("UPDATE b SET small = small + 1 WHERE id % 19 = 0 AND id < 3000")
        admin.execute("DELETE FROM b WHERE id % 23 = 0 AND id < 3000")


class Passes(unittest.TestCase):
    def setUp(self):
        self.connection = self.enterContext(connect("hwc"))
        self.connection.execute(
            f"""{SERIAL}; SET hwc.force = on; SET hwc.enable_replan = off; SET enable_mergejoin = off;
            SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET random_page_cost = 1;
            SET min_parallel_table_scan_size = 0"""
        )

    def outcome(self, query, enable, ordered):
        """The rows in any order, and if so asked the order of their outer rows; or the error."""
        self.connection.execute(f"SET hwc.enable = {enable}")
        order = "md5(string_agg(q.id::text, ','))" if ordered else "''"
        try:
            return self.connection.execute(
                f"SELECT count(*), sum(hash_record_extended(q, 0)), {order} FROM ({query} OFFSET 0) q"
            ).fetchone()
        except psycopg.errors.DivisionByZero:
            return None

    def nodes(self, query, options=""):
        plan = value(self.connection, f"EXPLAIN ({options} FORMAT JSON) {query}")
        return list(nodes_of(plan[0]["Plan"]))

    def join(self, query, note=""):
        """Compares the rows with stock's, and returns the HwcIndexJoin if there is one."""
        self.connection.execute("SET hwc.enable = off")
        kinds = {node["Node Type"] for node in self.nodes(query)}
        ordered = not kinds & {"Gather", "Hash Join", "Aggregate"}
        ordered &= value(self.connection, "SHOW hwc.enable_replan") == "off"
        expected = self.outcome(query, "off", ordered)
        if expected is None:
            return {}
        self.assertEqual(self.outcome(query, "on", ordered), expected, note + query)
        nodes = self.nodes(query, "ANALYZE, TIMING off,")
        return next((n for n in nodes if n.get("Custom Plan Provider") == "HwcIndexJoin"), {})

    def choice(self, query):
        join = self.join(query)
        self.assertTrue(join, query)
        return join.get("Run-Time Choice", "")

    def test_random_joins(self):
        draw = random.Random(SEED)
        choices = ""
        for _ in range(int(os.environ.get("HWC_TEST_ROUNDS", "60"))):
            settings = "".join(f"SET {name} = '{draw.choice(v)}'; " for name, v in SETTINGS.items())
            self.connection.execute(settings)
            query = draw.choice(FORMS).format(
                a=outer(draw.choice([40, 1500, 3000, 6000])),
                on=draw.choice(KEYS) + draw.choice(CONDITIONS),
            )
            choices += self.join(query, settings).get("Run-Time Choice", "")
        self.assertIn(WHOLE, choices)
        self.assertIn(FOR_KEYS, choices)

    def test_few_rows_are_looked_up(self):
        self.assertEqual(self.choice(f"SELECT b.id FROM {outer(50)} JOIN b USING (small)"), "")

    def test_a_reader_of_all_rows_has_them_counted(self):
        choice = self.choice(f"SELECT a.id, b.word FROM {outer(3000)} JOIN b USING (word)")
        self.assertRegex(choice, r"1 scan for the keys of 2\d\d\d outer rows")

    def test_a_reader_that_may_stop_pays_for_the_pass_first(self):
        query = f"SELECT count(*) AS id FROM (SELECT FROM {outer(6000)} JOIN b USING (word) LIMIT {{}}) l"
        self.assertEqual(self.choice(query.format(100)), "")
        self.assertIn(WHOLE, self.choice(query.format(15000)))

    def test_long_ranges_are_swept(self):
        self.connection.execute("SET work_mem = 64")
        query = "SELECT a.id, count(b.word), sum(b.amount), max(a.word) FROM {} GROUP BY 1"
        for join in [
            f"{outer(40)} JOIN b ON b.run BETWEEN a.id AND a.skewed",
            f"{outer(1500)} LEFT JOIN b ON b.small > a.small AND b.small < a.small + 90::int2 AND b.few <> a.few",
            f"{outer(60)} LEFT JOIN b ON b.id > a.skewed * 4 AND b.kind = a.kind AND b.few < 5",
        ]:
            self.assertIn(SWEEP, self.choice(query.format(join)), join)
        in_order = (
            f"SELECT a.id, b.id AS b FROM {outer(40)} JOIN b ON b.run BETWEEN a.id AND a.skewed"
        )
        self.assertNotIn(SWEEP, self.choice(in_order))

    def test_kept_rows_outlast_rescans(self):
        choice = self.choice(
            f"""SELECT (SELECT count(*) FROM {outer(6000)} JOIN b ON a.word = b.word
                WHERE a.id % 100 = n) AS id FROM generate_series(0, 99) n"""
        )
        self.assertIn(WHOLE, choice)

    def test_inner_columns_follow_an_enclosing_row(self):
        self.connection.execute("SET hwc.enable_replan = on")
        for column in ["coalesce(n, few)", "coalesce((SELECT n WHERE few > 2), 0)"]:
            self.choice(
                f"""SELECT (SELECT sum(c) FROM {outer(6000)}
                    LEFT JOIN (SELECT id, {column} AS c FROM b) b USING (id)) AS id
                FROM generate_series(1, 4) n"""
            )

    def test_memory_is_bounded(self):
        self.connection.execute("SET work_mem = '256kB'; SET hash_mem_multiplier = 2")
        for columns in ["a.id", "a.id, b.pad, b.word, b.list"]:
            join = self.join(f"SELECT {columns} FROM {outer(6000)} JOIN b USING (word)")
            self.assertLess(join["Peak Memory Usage"], 512)

    def test_no_error_comes_from_a_row_that_no_look_up_finds(self):
        query = f"SELECT a.id FROM {outer(6000)} JOIN b USING (run) WHERE 1 / (b.run - 2001) = 0"
        self.assertNotEqual(self.choice(query), "")

    def test_a_computed_key_is_evaluated_only_for_rows_that_stock_reaches(self):
        query = f"SELECT a.id FROM {outer(6000)} JOIN b ON b.id = a.id + 1 / (a.id - {{}})"
        self.assertNotEqual(self.choice(query.format(9000)), "")
        self.choice(query.format(3000) + " LIMIT 2800")

    def test_settings_keep_the_look_ups(self):
        for setting in [
            "SET LOCAL enable_seqscan = off",
            "SET LOCAL enable_hashjoin = off",
            "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE",
        ]:
            with self.subTest(setting), self.connection.transaction():
                self.connection.execute(setting)
                self.assertEqual(
                    self.choice(f"SELECT a.id FROM {outer(3000)} JOIN b USING (word)"), ""
                )

    def test_it_stands_in_for_memoize(self):
        query = "SELECT a.id, b.word FROM a JOIN b ON b.run = a.few WHERE b.word <> 'x'"
        self.connection.execute("SET hwc.enable = off")
        self.assertIn("Memoize", [node["Node Type"] for node in self.nodes(query)])
        self.assertIn(FOR_KEYS, self.choice(query))

    def test_it_stands_in_for_an_or_of_bitmaps(self):
        query = "SELECT a.id, b.id AS b FROM {} JOIN b ON a.id = b.id OR a.word = b.word"
        self.assertEqual(self.choice(query.format(outer(50))), "")
        may_stop = f"SELECT count(*) AS id FROM ({query.format(outer(6000))} LIMIT 99999) l"
        self.assertIn(WHOLE, self.choice(may_stop))

    def test_an_or_keeps_only_the_rows_of_its_keys(self):
        self.connection.execute("SET work_mem = '512kB'")
        for on in ["a.id = b.id OR a.word = b.word", "a.small = b.id OR a.amount = b.amount"]:
            for form in [FORMS[2], FORMS[5]]:
                self.assertIn(FOR_KEYS, self.choice(form.format(a=outer(6000), on=on)), on)

    def test_an_index_key_may_be_a_stable_expression(self):
        query = f"SELECT a.id, b.word FROM {outer(6000)} JOIN b ON b.run = a.id AND b.kind = {TWO}"
        self.assertNotEqual(self.choice(query), "")

    def test_it_stands_in_for_an_and_of_bitmaps(self):
        query = (
            f"SELECT a.id, b.pad FROM {outer(900)} JOIN b ON b.skewed = a.id WHERE b.small < -2900"
        )
        self.connection.execute(
            """SET hwc.enable = off; SET enable_indexscan = off; SET enable_seqscan = off;
            SET cpu_tuple_cost = 10"""
        )
        for each in [query, query.replace("-2900", f"-2902 + {TWO}")]:
            self.connection.execute("SET hwc.enable = off")
            self.assertIn("BitmapAnd", [node["Node Type"] for node in self.nodes(each)])
            self.choice(each)

    def test_a_bitmap_beyond_work_mem_has_each_row_once(self):
        query = f"SELECT a.id, b.id FROM {outer(3)} JOIN b ON b.run > a.run OR b.id > a.id"
        self.connection.execute("SET work_mem = '64kB'; SET enable_seqscan = off")
        rows = self.connection.execute(query).fetchall()
        self.assertEqual(self.nodes(query)[0]["Custom Plan Provider"], "HwcIndexJoin")
        self.connection.execute("SET hwc.enable = off")
        self.assertEqual(sorted(rows), sorted(self.connection.execute(query).fetchall()))


if __name__ == "__main__":
    main()
