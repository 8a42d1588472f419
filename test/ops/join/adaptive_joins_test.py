#!/usr/bin/python3
"""Key filters that travel down a plan, and joins that swap their sides."""

import os
import random
import unittest

import psycopg
from support import SERIAL, connect, main, nodes_of, value

SEED = int(os.environ.get("HWC_TEST_SEED", "1"))
ROUNDS = int(os.environ.get("HWC_TEST_ROUNDS", "100"))

# Each is made from the row's number i, and from a random number h below 1000.
COLUMNS = {
    "id": "i",
    "k": "nullif(h, 5)",
    "wide": "nullif(hashint4(h)::int8 * 9, 0)",
    "word": "nullif('word ' || h, 'word 7')",
    "padded": "(h || repeat(' ', i % 3))::bpchar",
    "amount": "round(h / 10.0, 1 + i % 3)",
    "real": "CASE WHEN i % 2 = 0 THEN h::float8 ELSE -h::float8 END",
    "list": "ARRAY[h % 40, h / 40]",
}
SIZES = {"tiny": 40, "mid": 1500, "big": 6000, "huge": 40000}

# Each has the columns "key" and "v".  {0} and {1} are such relations, and {c} is a column.
SOURCES = [
    "SELECT {c} AS key, id AS v FROM mid",
    "SELECT {c} AS key, id AS v FROM big WHERE id % 4 = 0",
    "SELECT {c} AS key, id AS v FROM big WHERE id < 700",
    "SELECT {c} AS key, id AS v FROM mid WHERE id > 300",
]
LAYERS = [
    "SELECT key, count(*)::int AS v FROM ({0}) a GROUP BY key",
    "SELECT key, max(v) AS v FROM ({0}) a GROUP BY GROUPING SETS ((key), (key, v > 500))",
    "SELECT key, min(v) AS v FROM ({0}) a GROUP BY ROLLUP (key, v > 500)",
    "SELECT DISTINCT ON (key) key, v FROM ({0}) a ORDER BY key, v",
    "SELECT key, v FROM ({0}) a ORDER BY v OFFSET 0",
    "SELECT key, v FROM ({0}) a ORDER BY v, key::text LIMIT 300",
    "SELECT key, (rank() OVER (PARTITION BY key ORDER BY v))::int AS v FROM ({0}) a",
    "SELECT key, (count(*) OVER (PARTITION BY v > 500))::int AS v FROM ({0}) a",
    "SELECT * FROM ({0}) a UNION ALL SELECT * FROM ({1}) b",
    "SELECT * FROM ({0}) a UNION SELECT * FROM ({1}) b",
    "WITH w AS MATERIALIZED ({0}) SELECT * FROM w",
    "WITH w AS ({0}) SELECT * FROM w UNION ALL SELECT key, (SELECT max(v) FROM w) FROM w",
    "SELECT a.key, b.v FROM ({0}) a JOIN ({1}) b ON a.key = b.key",
    "SELECT b.key, a.v FROM ({0}) a LEFT JOIN ({1}) b ON a.v = b.v AND b.v < 900",
    "SELECT a.key, b.v FROM ({0}) a LEFT JOIN ({1}) b ON a.key = b.key AND a.v <> b.v",
    "SELECT a.key, b.v FROM ({0}) a FULL JOIN ({1}) b ON a.key = b.key",
    "SELECT a.* FROM ({0}) a WHERE EXISTS (SELECT FROM ({1}) b WHERE a.key = b.key)",
    "SELECT a.* FROM ({0}) a WHERE NOT EXISTS (SELECT FROM ({1}) b WHERE a.key = b.key)",
    "SELECT key, 1000 / (v % 7) AS v FROM ({0}) a WHERE v % 7 > 0 OFFSET 0",
    "SELECT a.key, 9 / coalesce(b.v, 0) AS v FROM ({0}) a LEFT JOIN ({0}) b ON a.key = b.key OFFSET 0",
]

# Grouping by "padded" or "amount" returns any one of the values that are equal.
CANONICAL = {"padded": "rtrim(s.key)", "amount": "trim_scale(s.key)", "real": "s.key + 0"}
COMPUTED = {
    "k": ["s.key + 1 = d.k", "coalesce(s.key, 3) = d.id", "s.key = d.k AND s.v % 2 = d.id % 2"],
    "word": ["substr(s.key, 1, 7) = d.word", "coalesce(s.key, 'word 1') = 'word ' || d.id"],
}
TOPS = [
    "SELECT {key}, s.v, d.id FROM ({s}) s JOIN tiny d ON {on}",
    "SELECT {key}, s.v, d.id FROM ({s}) s RIGHT JOIN tiny d ON {on}",
    "SELECT {key}, s.v FROM ({s}) s WHERE EXISTS (SELECT FROM tiny d WHERE {on})",
    "SELECT n, (SELECT sum(s.v) FROM ({s}) s JOIN tiny d ON {on} AND d.id % 3 = n) FROM turns",
]

SWAPPED_FORMS = [
    "SELECT s.id, s.word, l.id, l.amount FROM {small} JOIN {large} ON {on}",
    "SELECT s.id, s.amount, l.id, l.word FROM {small} LEFT JOIN {large} ON {on}",
    "SELECT s.id, l.id FROM {small} RIGHT JOIN {large} ON {on}",
    "SELECT s.id, l.id, l.padded FROM {small} FULL JOIN {large} ON {on}",
    "SELECT s.id, s.word FROM {small} WHERE EXISTS (SELECT FROM {large} WHERE {on})",
    "SELECT s.id, s.list FROM {small} WHERE NOT EXISTS (SELECT FROM {large} WHERE {on})",
    "SELECT l.id FROM {large} WHERE EXISTS (SELECT FROM {small} WHERE {on})",
    "SELECT l.id FROM {large} WHERE NOT EXISTS (SELECT FROM {small} WHERE {on})",
    "SELECT n, (SELECT sum(l.id) FROM {small} JOIN {large} ON {on} AND s.id > n) FROM turns",
    "SELECT n, (SELECT sum(s.id) FROM {small} JOIN {large} ON {on} AND l.id > n) FROM turns",
]
SETTINGS = {
    "work_mem": ["64kB", "1MB", "16MB"],
    "hwc.enable_replan": ["on", "off"],
    "enable_hashagg": ["on", "on", "off"],
    "hwc.enable_cache": ["on", "on", "off"],
    "hwc.join_strategy": ["auto", "auto", "auto", "radix"],
    "max_parallel_workers_per_gather": ["0"] * 9 + ["2"],
}


def setUpModule():
    columns = ", ".join(f"{recipe} AS {name}" for name, recipe in COLUMNS.items())
    with connect() as admin:
        admin.execute("CREATE EXTENSION hwc")
        admin.execute("CREATE VIEW turns AS SELECT generate_series(0, 2) AS n")
        for table, rows in SIZES.items():
            admin.execute(
                f"""CREATE TABLE {table} WITH (autovacuum_enabled = off) AS SELECT {columns}
                FROM generate_series(1, {rows}) i, abs(hashint4(i + {rows}) % 1000) h"""
            )
            admin.execute(f"VACUUM ANALYZE {table}")
        admin.execute("CREATE INDEX ON big (id)")


def random_relation(draw, column, depth):
    if depth == 0:
        return draw.choice(SOURCES).format(c=column)
    return draw.choice(LAYERS).format(
        random_relation(draw, column, depth - 1),
        random_relation(draw, column, draw.randrange(depth)),
    )


class JoinTest(unittest.TestCase):
    def setUp(self):
        self.db = connect("hwc")
        self.addCleanup(self.db.close)
        self.db.execute(
            f"""{SERIAL}; SET hwc.force = on; SET hwc.enable_replan = off; SET enable_nestloop = off;
            SET enable_mergejoin = off; SET join_collapse_limit = 1; SET parallel_setup_cost = 0;
            SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0"""
        )
        self.claim_rows(**SIZES)

    def claim_rows(self, **tables):
        for table, rows in tables.items():
            self.db.execute(f"UPDATE pg_class SET reltuples = {rows} WHERE relname = '{table}'")

    def random_settings(self, draw):
        settings = "".join(f"SET {name} = '{draw.choice(v)}'; " for name, v in SETTINGS.items())
        self.db.execute(settings)
        return settings

    def checksum(self, query, enable):
        self.db.execute(f"SET hwc.enable = {enable}")
        return self.db.execute(
            f"SELECT count(*), sum(hashtextextended(q::text, 0)) FROM ({query} OFFSET 0) q"
        ).fetchone()

    def compare(self, query, note=""):
        """Returns the nodes of hwc's plan, or none if stock raises an error."""
        try:
            expected = self.checksum(query, "off")
        except psycopg.DataError:
            return []
        self.assertEqual(expected, self.checksum(query, "on"), note + query)
        plan = value(self.db, f"EXPLAIN (ANALYZE, TIMING off, FORMAT JSON) {query}")
        nodes = list(nodes_of(plan[0]["Plan"]))
        self.assertIn("HwcRadixJoin", [node.get("Custom Plan Provider") for node in nodes], query)
        return nodes

    def rows_from(self, table, query):
        nodes = self.compare(query)
        return sum(node["Actual Rows"] for node in nodes if node.get("Relation Name") == table)


class TravellingFilters(JoinTest):
    def test_random_plans(self):
        draw = random.Random(SEED)
        for _ in range(ROUNDS):
            column = draw.choice(["k", "k", "word", *COLUMNS])
            on = draw.choice([f"s.key = d.{column}", *COMPUTED.get(column, [])])
            self.claim_rows(mid=draw.choice([10, 1500, 1e6]), big=draw.choice([10, 6000, 1e6]))
            query = draw.choice(TOPS).format(
                s=random_relation(draw, column, draw.randint(1, 2)),
                key=CANONICAL.get(column, "s.key"),
                on=on,
            )
            self.compare(query, self.random_settings(draw))

    def test_filters_reach_the_scan(self):
        for relation in [
            "SELECT k FROM big",
            "SELECT k, count(*) FROM big GROUP BY k",
            "SELECT k, count(*) FROM big GROUP BY k, CUBE (word)",
            "SELECT DISTINCT ON (k) k, id FROM big ORDER BY k, id",
            "SELECT k, rank() OVER (PARTITION BY k ORDER BY id) FROM big",
            "SELECT k, id FROM big WHERE id > 9 UNION ALL SELECT k, max(id) FROM mid GROUP BY k",
            "SELECT big.k FROM huge JOIN big ON huge.id = big.id",
            "SELECT huge.k FROM huge LEFT JOIN big ON huge.k = big.k AND huge.id < big.id",
            "SELECT big.k FROM mid FULL JOIN big ON mid.id = big.id",
        ]:
            with self.subTest(relation):
                query = f"SELECT * FROM ({relation} OFFSET 0) s JOIN tiny d ON s.k = d.k"
                self.assertLess(self.rows_from("big", query), 400)

    def test_a_filter_passes_an_index_join(self):
        self.db.execute("SET enable_nestloop = on; SET random_page_cost = 0.01")
        pairs = "SELECT mid.k AS a, big.k AS b FROM mid JOIN big ON big.id >= mid.id AND big.id <= mid.id"
        for key, table in [("a", "mid"), ("b", "big")]:
            with self.subTest(table):
                nodes = self.compare(
                    f"SELECT * FROM ({pairs} OFFSET 0) s JOIN tiny d ON {key} = d.k"
                )
                self.assertIn("HwcIndexJoin", [node.get("Custom Plan Provider") for node in nodes])
                [scan] = [n for n in nodes if n.get("Relation Name") == table and n["Actual Loops"]]
                self.assertLess(scan["Actual Rows"] * scan["Actual Loops"], 500)

    def test_computed_keys(self):
        for on in ["s.k + 1 = d.k", "substr(s.word, 6) = d.k::text"]:
            with self.subTest(on):
                query = f"SELECT s.id FROM big s JOIN tiny d ON {on}"
                self.assertLess(self.rows_from("big", query), 400)

    def test_fallible_work_is_skipped_if_the_statement_can_start_over(self):
        for relation in [
            "SELECT k, sum(9 / id) FROM big WHERE id / 1 > 0 GROUP BY k",
            "WITH w AS MATERIALIZED (SELECT k FROM big) SELECT * FROM w",
        ]:
            with self.subTest(relation):
                query = f"SELECT * FROM ({relation}) s JOIN tiny d ON s.k = d.k"
                self.db.execute("SET hwc.enable_replan = on")
                self.assertLess(self.rows_from("big", query), 400)
                self.db.execute("SET hwc.enable_replan = off")
                self.assertEqual(self.rows_from("big", query), SIZES["big"])

    def test_no_error_is_added(self):
        """Each would fail on rows that only a filter brings about, or that core never reads."""
        for query in [
            """SELECT s.k FROM (SELECT a.k, 1 / coalesce(b.id, 0) AS v FROM big a
            LEFT JOIN big b ON a.k = b.k WHERE a.k > 0 OFFSET 0) s JOIN tiny d ON s.k = d.k AND s.v < 2""",
            """SELECT s.id FROM (SELECT * FROM big WHERE id > id) s
            JOIN (SELECT 1 / (id - id) AS k FROM tiny OFFSET 0) d ON s.k = d.k""",
        ]:
            for replan in ["on", "off"]:
                with self.subTest(query, replan=replan):
                    self.db.execute(f"SET hwc.enable_replan = {replan}")
                    self.assertNotEqual(self.compare(query), [])

    def test_filters_stop(self):
        for relation in [
            "SELECT k, count(*) FROM big GROUP BY ROLLUP (k)",
            "SELECT k, rank() OVER (ORDER BY id) FROM big",
            "SELECT k FROM big LIMIT 6000",
            "SELECT k, max(random()) < 2 FROM big GROUP BY k",
        ]:
            with self.subTest(relation):
                query = f"SELECT * FROM ({relation}) s JOIN tiny d ON s.k = d.k"
                self.assertEqual(self.rows_from("big", query), SIZES["big"])

    def test_groups_of_another_equality_stay_whole(self):
        self.compare(
            """SELECT s.n FROM (SELECT amount, count(*) AS n FROM huge GROUP BY amount) s
            JOIN (SELECT 1 + id % 3 AS digits FROM tiny) d ON scale(s.amount) = d.digits"""
        )

    def test_several_filters_reach_one_scan(self):
        query = """SELECT huge.id FROM huge JOIN mid ON huge.word = mid.word AND mid.k < 300
            JOIN tiny ON huge.k = tiny.k"""
        self.assertLess(self.rows_from("huge", query), 900)


class SwappedSides(JoinTest):
    def choices(self, query, note=""):
        joins = [n for n in self.compare(query, note) if "Join Strategy" in n]
        return [join for join in joins if "Run-Time Choice" in join]

    def test_random_joins(self):
        draw = random.Random(SEED)
        swapped = set()
        for _ in range(ROUNDS // 2):
            table = draw.choice(["tiny", "tiny", "mid", "big"])
            columns = draw.sample(list(COLUMNS), draw.choice([1, 1, 2]))
            on = " AND ".join(f"s.{column} = l.{column}" for column in columns)
            if table != "tiny":
                on += " AND s.id = l.id"
            self.claim_rows(**{table: draw.choice([40, 1e5, 1e7]), "huge": draw.choice([10, 4e4])})
            query = draw.choice(SWAPPED_FORMS).format(
                small=draw.choice([table] * 5 + [f"(SELECT * FROM {table} WHERE id < k)"]) + " s",
                large=draw.choice(["huge"] * 3 + ["(SELECT * FROM huge ORDER BY k OFFSET 0)"])
                + " l",
                on=on + draw.choice(["", "", " AND s.id <> l.k", " AND 9 / l.id < s.k"]),
            )
            swapped |= {n["Join Type"] for n in self.choices(query, self.random_settings(draw))}
        self.assertGreater(len(swapped), 2)

    def test_each_type_swaps(self):
        self.claim_rows(tiny=1e6, huge=100)
        major = self.db.info.server_version // 10000
        right_semi, right_anti = SWAPPED_FORMS[6:8]
        for form in SWAPPED_FORMS[:6] + [right_semi] * (major >= 18) + [right_anti] * (major >= 16):
            with self.subTest(form):
                query = form.format(small="tiny s", large="huge l", on="s.k = l.k")
                [join] = self.choices(query)
                self.assertRegex(
                    join["Run-Time Choice"], r"outer side, which ended after \d\d rows"
                )

    def test_the_rest_of_the_large_side_is_filtered(self):
        self.claim_rows(tiny=1e6, huge=100)
        query = "SELECT s.id, l.id FROM tiny s JOIN huge l ON s.k = l.k"
        self.assertLess(self.rows_from("huge", query), SIZES["huge"] / 2)

    def test_a_small_outer_side_filters_a_grouping(self):
        grouping = "(SELECT k, count(*) FROM huge GROUP BY k OFFSET 0) l"
        self.claim_rows(tiny=1100)
        for join in ["JOIN", "LEFT JOIN"]:
            with self.subTest(join):
                query = f"SELECT s.id, l.* FROM tiny s {join} {grouping} ON s.k = l.k"
                [join] = self.choices(query)
                self.assertIn("before the inner side had started", join["Run-Time Choice"])
                self.assertLess(self.rows_from("huge", query), 2500)

    def test_no_swap_if_the_estimates_are_right(self):
        self.assertEqual(self.choices("SELECT a.k, b.k FROM huge a JOIN huge b USING (id)"), [])

    def test_no_swap_for_a_semi_join_with_a_frequent_key(self):
        self.claim_rows(mid=1e7, huge=100)
        query = """SELECT s.id FROM mid s
            WHERE EXISTS (SELECT FROM huge l WHERE (s.id > 9) = (l.id > 9) AND s.id <> l.id)"""
        self.assertEqual(self.choices(query), [])


if __name__ == "__main__":
    main()
