#!/usr/bin/python3
"""usage: scripts/with-server test/vector/forms_test.py

Columns of every form must give stock's answers, and must keep their form through the operators.
encoding_scan.c makes HwcScan return them.  HWC_TEST_SEED draws other queries.
"""

import os
import random
import unittest

from support import SERIAL, build_library, connect, main, value

SEED = int(os.environ.get("HWC_TEST_SEED", "1"))
QUERIES = 120

TABLES = """
    CREATE EXTENSION hwc;
    CREATE TABLE t AS SELECT i AS id, hashint4(i) & 1023 AS k,
        CASE WHEN i % 7 > 0 THEN 'colour ' || hashint4(i) % 9 END AS few,
        CASE WHEN i % 997 = 0 THEN repeat(md5(i::text), 300) WHEN i % 11 > 0
            THEN repeat(md5((i / 2)::text), 1 + i % 10) END AS many,
        CASE WHEN i % 5 > 0 THEN (hashint4(i) / 100.0)::numeric(12, 2) END AS price,
        CASE WHEN i = 4321 THEN 'NaN' WHEN i % 3 = 0 THEN round(i / 7.0, i % 5)
            ELSE hashint8(i)::numeric * hashint8(-i) * i / 1000 END AS odd,
        md5((i % 13)::text)::uuid AS tag, (i % 3)::int2 AS small
        FROM generate_series(1, 6000) i;
    CREATE TABLE u AS SELECT * FROM t WHERE id <= 1500;
    CREATE UNIQUE INDEX ON u (id);
    ANALYZE;
    CREATE FUNCTION forms_seen() RETURNS text LANGUAGE c AS '{library}'"""

# Each step takes rows with the columns of t from {a} and {b}, and returns such rows, with unique ids.
STEPS = [
    "SELECT * FROM {a} a WHERE k % 3 > 0 AND (few <> 'colour 1' OR price > 0)",
    "SELECT id, k, few, many, price * 3 - 0.5, odd + price, tag, small FROM {a} a",
    "SELECT id, k, 'constant'::text, NULL::text, 1.50, price / 7, tag, 2::int2 FROM {a} a",
    """SELECT id, k, coalesce(few, many), many, CASE WHEN k > 500 THEN price * 2 ELSE 0 END,
        CASE small WHEN 0 THEN price + 1 WHEN 1 THEN odd WHEN 2 THEN coalesce(price * price, odd)
        END, tag, small FROM {a} a""",
    """SELECT a.id, a.k, b.few, a.many, b.price, a.odd, b.tag, a.small
        FROM {a} a JOIN {b} b ON b.id = a.k""",
    """SELECT a.id, a.k, a.few, b.many, a.price, b.odd, a.tag, b.small
        FROM {a} a LEFT JOIN {b} b ON a.id = b.id AND a.few = b.few AND a.price <= b.price""",
    """SELECT coalesce(a.id, b.id), b.k, a.few, b.many, b.price, a.odd, b.tag, a.small
        FROM {a} a FULL JOIN {b} b ON a.id = b.id""",
    "SELECT * FROM {a} a WHERE price IN (SELECT price FROM {b} b)",
    """SELECT a.id, a.k, a.few, u.many, a.price, u.odd, a.tag, u.small
        FROM {a} a LEFT JOIN u ON u.id = a.k""",
    "SELECT * FROM {a} a ORDER BY k, id",
    "SELECT * FROM {a} a ORDER BY price DESC, few, id LIMIT 1500",
    "SELECT DISTINCT ON (k) * FROM {a} a ORDER BY k, id",
    """SELECT min(id), k, min(few), max(many), sum(price), avg(odd), tag, max(small)
        FROM {a} a GROUP BY k, tag""",
    """SELECT min(id), count(DISTINCT price)::int, few, min(many), avg(price), sum(odd * 2), tag, small
        FROM {a} a GROUP BY few, tag, small HAVING sum(price) IS NOT NULL""",
    """SELECT id, (rank() OVER w)::int, few, lag(many) OVER w, price, sum(price) OVER w, tag, small
        FROM {a} a WINDOW w AS (PARTITION BY small ORDER BY id)""",
    """WITH c AS MATERIALIZED (SELECT * FROM {a} a)
        SELECT x.id, y.k, x.few, y.many, y.price, x.odd, x.tag, y.small
        FROM c x JOIN c y USING (id)""",
    "SELECT * FROM {a} a WHERE id % 2 = 0 UNION ALL SELECT * FROM {b} b WHERE id % 2 = 1",
]

SETTINGS = {
    "work_mem": ["64kB", "400kB", "64MB"],
    "max_parallel_workers_per_gather": [0, 0, 0, 2],
    "enable_mergejoin": ["off", "off", "on"],
    "hwc.join_strategy": ["auto", "radix"],
    "encoding_scan.flat_percent": [0, 20, 70],
}

JOIN = "SELECT b.few, b.price FROM t a JOIN t b ON a.id = b.id + 1"

# The node that must return both forms, the settings, and the query
KEPT = [
    ("HwcRadixJoin", "", JOIN),
    ("HwcRadixJoin", "", JOIN.replace("b.few, b.price", "a.few, a.price")),
    ("HwcRadixJoin", "SET hwc.join_strategy = radix", JOIN),
    ("HwcIndexJoin", "SET enable_hashjoin = off", "SELECT t.few, t.price, u.k FROM t JOIN u ON u.id = t.k"),
    ("HwcSort", "", "SELECT few, price FROM t ORDER BY k"),
    ("HwcSort", "", "SELECT * FROM (SELECT 'a'::text, price * 2, k FROM t UNION ALL SELECT 'b', price, k FROM u OFFSET 0) s ORDER BY k"),
    ("HwcWindow", "", "SELECT few, price, count(*) OVER () FROM t"),
    ("HwcCteScan", "", "WITH c AS MATERIALIZED (SELECT few, price FROM t) SELECT * FROM c"),
]  # fmt: skip

TOTALS = "SELECT total FROM t JOIN (SELECT {0}, sum(k::int8) total FROM u GROUP BY 1) s USING ({0})"
BRANCHES = "SELECT CASE WHEN id % 10 = 0 THEN price * 2 ELSE {} END, k FROM t ORDER BY k"

# The node, the query, and whether the node must return scaled numerics or must not
CONVERTED = [
    ("HwcRadixJoin", TOTALS.format("id"), True),
    ("HwcRadixJoin", TOTALS.format("small"), False),
    ("HwcSort", BRANCHES.format("0"), True),
    ("HwcSort", BRANCHES.format("price"), False),
]


def draw_query(draw, depth):
    if depth == 0:
        return draw.choice(["t", "t", "u"])
    step = draw.choice(STEPS).format(a=draw_query(draw, depth - 1), b=draw_query(draw, depth // 2))
    columns = "id, k, few, many, price, odd, tag, small"
    return f"(SELECT * FROM ({step}) s ({columns}))"


class Forms(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.library = build_library("vector/encoding_scan")
        with connect() as connection:
            connection.execute(TABLES.format(library=cls.library))

    def setUp(self):
        self.connection = self.enterContext(connect("hwc", self.library))
        self.connection.execute(f"{SERIAL}; SET hwc.force = on; SET enable_mergejoin = off")

    def assert_same_answer(self, query):
        answers = []
        for enabled in ("off", "on"):
            self.connection.execute(f"SET hwc.enable = {enabled}")
            answers.append(sorted(self.connection.execute(f"SELECT md5(q::text) FROM {query} q")))
        self.assertTrue(answers[0] == answers[1], "the answers differ")

    def test_random_pipelines(self):
        draw = random.Random(SEED)
        self.connection.execute(
            "SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;"
            "SET min_parallel_table_scan_size = 0; SET enable_nestloop = off"
        )
        for _ in range(QUERIES):
            settings = {name: draw.choice(values) for name, values in SETTINGS.items()}
            query = draw_query(draw, draw.randint(1, 3))
            with self.subTest(settings=settings, query=query):
                for name, setting in settings.items():
                    self.connection.execute(f"SET {name} = '{setting}'")
                self.assert_same_answer(query)
        seen = value(self.connection, "SELECT forms_seen()")
        for node in ("HwcScan", "HwcRadixJoin", "HwcSort"):
            self.assertIn(f"{node} codes", seen)
        self.assertIn("HwcAgg scaled", seen)

    def test_forms_are_kept_in_memory_and_on_disk(self):
        self.connection.execute("SET encoding_scan.flat_percent = 0")
        for node, settings, query in KEPT:
            for memory in ("64kB", "64MB"):
                with (
                    self.subTest(query, memory=memory),
                    self.connection.transaction(force_rollback=True),
                ):
                    self.connection.execute(f"SET work_mem = '{memory}'; {settings}")
                    value(self.connection, "SELECT forms_seen()")
                    self.assert_same_answer(f"({query})")
                    seen = value(self.connection, "SELECT forms_seen()")
                    self.assertIn(f"{node} codes", seen)
                    self.assertIn(f"{node} scaled", seen)

    def test_numerics_are_not_converted_back_and_forth(self):
        self.connection.execute("SET encoding_scan.flat_percent = 100; SET hwc.enable_cache = off")
        for node, query, stays_scaled in CONVERTED:
            with self.subTest(query):
                value(self.connection, "SELECT forms_seen()")
                self.assert_same_answer(f"({query})")
                seen = value(self.connection, "SELECT forms_seen()")
                self.assertEqual(f"{node} scaled" in seen, stays_scaled)


if __name__ == "__main__":
    main()
