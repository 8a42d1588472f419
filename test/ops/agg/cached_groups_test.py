#!/usr/bin/python3
"""usage: scripts/with-server test/ops/agg/cached_groups_test.py

Random groupings of cached columns, which come as dictionaries and scaled integers, must give stock's
answers.  HWC_TEST_SEED draws other queries.
"""

import os
import random
import re
import unittest

from support import SERIAL, connect, main, nodes_of, value

SEED = int(os.environ.get("HWC_TEST_SEED", "1"))
QUERIES = 70

# The padding spreads the rows over several segments, each of which has dictionaries of its own.  The
# updated rows leave entries that no row refers to.
TABLES = """
    CREATE EXTENSION hwc;
    CREATE TABLE t WITH (autovacuum_enabled = off) AS SELECT i AS id, h,
        (ARRAY['a', 'b', 'a longer string'])[1 + h % 3] AS flag,
        CASE WHEN i % 7 > 0 THEN 'colour ' || h % 9 + i / 5000 END AS few,
        'name ' || (h % 700) AS many,
        CASE WHEN i > 9000 THEN 'late ' || h % 2 END AS late,
        ('x' || repeat(' ', h % 3) || repeat('y', h % 2))::bpchar AS padded,
        md5((i / 5)::text)::uuid AS visit,
        h % 5 - 2 AS small, nullif(h % 3000, 17) AS dense, i / 4 AS rising, (20000 - i) / 9 AS falling,
        CASE WHEN i % 4000 = 0 THEN h ELSE h % 50 END AS outliers,
        CASE WHEN h % 2 = 0 THEN 9223372036854775807 - h % 3
            WHEN i > 7000 THEN -9223372036854775808 + h % 3 END AS extreme,
        timestamp '2020-01-01' + i / 300 * interval '1 hour' AS hour,
        (ARRAY[0, '-0', 'NaN', 1.5, NULL]::float8[])[1 + h % 5] AS zeros,
        CASE WHEN i % 5 > 0 THEN ((h % 400 - 200) / 100.0)::numeric(12, 2) END AS price,
        round(h % 4, i / 6000) AS scales,
        CASE WHEN i = 4321 THEN 'NaN' ELSE round(h % 3, h % 2) END AS odd,
        h::int8 * h * (1 - i % 3) AS big, h / 7::float8 AS fraction, repeat('-', 500) AS padding
        FROM generate_series(1, 15000) i, LATERAL (SELECT hashint4(i) & 2147483647 AS h) r;
    UPDATE t SET few = 'changed' WHERE id BETWEEN 6000 AND 6100;
    ANALYZE t"""

KEYS = [
    "flag", "flag", "few", "few", "many", "late", "padded", "visit", "small", "small", "dense",
    "rising", "falling", "outliers", "extreme", "hour", "zeros", "price", "scales", "odd", "h",
    "price * 100000", "id % 2 = 0",
]  # fmt: skip

AGGREGATES = [
    "count(*)", "count(few)", "count(price)", "sum(small)", "avg(dense)", "sum(price)", "avg(price)",
    "sum(price * (1 - scales))", "sum(scales)", "sum(odd)", "sum(big)", "sum(big * 1e19)", "avg(h::int8)",
    "sum(extreme)", "var_pop(price)", "sum(fraction)", "avg(fraction)", "min(few)", "max(many)",
    "max(padded)", "min(late)", "min(price)", "max(scales)", "min(scales)", "max(odd)", "min(odd)",
    "max(big * 1e19)", "min(zeros)", "max(zeros)", "max(fraction::real)", "max(hour)", "min(extreme)",
    "max('constant'::text)", "sum(2)", "count(DISTINCT few)", "count(DISTINCT visit)",
    "count(DISTINCT dense)", "sum(DISTINCT price)", "max(DISTINCT many)", "count(DISTINCT odd)",
]  # fmt: skip

# Stock may sort for grouping sets and DISTINCT, and with these columns the rows' order shows.
ORDER_SHOWS = "fraction|zeros|padded|(min|max).(scales|odd)"

FILTERS = ["", "", "", "FILTER (WHERE small > 0)", "FILTER (WHERE flag = 'a')"]
CONDITIONS = ["true", "true", "h % 50 > 0", "few <> 'colour 3'", "h % 40 = 0"]
GROUPINGS = ["{}", "{}", "{}", "{}", "ROLLUP ({})", "GROUPING SETS ({})"]


def draw_query(draw):
    keys = ", ".join(dict.fromkeys(draw.choices(KEYS, k=draw.choice([0, 1, 1, 1, 2, 2, 3]))))
    grouping = draw.choice(GROUPINGS).format(keys)
    calls = [
        f"{call} {draw.choice(FILTERS)}" for call in draw.sample(AGGREGATES, draw.randint(0, 4))
    ]
    if grouping != keys or "DISTINCT" in str(calls):
        calls = [call for call in calls if not re.search(ORDER_SHOWS, call)]
    outputs = ", ".join(["min(id)", *calls])
    where = draw.choice(CONDITIONS)
    return f"SELECT {outputs} FROM t WHERE {where} {f'GROUP BY {grouping}' if keys else ''}"


class CachedGroups(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        with connect("hwc") as connection:
            connection.execute(TABLES)
            connection.execute(f"{SERIAL}; SET hwc.force = on")
            connection.execute("EXPLAIN ANALYZE SELECT * FROM t")

    def setUp(self):
        self.connection = self.enterContext(connect("hwc"))
        self.connection.execute(f"{SERIAL}; SET hwc.force = on; SET enable_sort = off")

    def rows_of(self, query):
        return sorted(self.connection.execute(f"SELECT q::text FROM ({query}) q"))

    def compare(self, query, memory="64MB"):
        """Returns whether an HwcAgg read the cache."""
        self.connection.execute("SET hwc.enable = off; SET work_mem = '64MB'")
        expected = self.rows_of(query)
        self.connection.execute(f"SET hwc.enable = on; SET work_mem = '{memory}'")
        plan = value(self.connection, f"EXPLAIN (ANALYZE, FORMAT JSON) {query}")[0]["Plan"]
        self.assertTrue(self.rows_of(query) == expected, "the answers differ")
        nodes = list(nodes_of(plan))
        return any(node.get("Custom Plan Provider") == "HwcAgg" for node in nodes) and any(
            node.get("Cached Pages") for node in nodes
        )

    def test_random_groupings(self):
        draw = random.Random(SEED)
        taken = 0
        for _ in range(QUERIES):
            query = draw_query(draw)
            memory = draw.choice(["64kB", "500kB", "64MB", "64MB"])
            with self.subTest(query, memory=memory):
                taken += self.compare(query, memory)
        self.assertGreater(taken, QUERIES / 2)

    def test_a_group_has_its_first_rows_key(self):
        for key in ("few", "padded", "scales", "odd", "zeros", "padded, scales, late"):
            with self.subTest(key):
                self.compare(f"SELECT {key}, count(*) FROM t GROUP BY {key}")
                self.assertTrue(self.compare(f"SELECT DISTINCT {key} FROM t WHERE h % 11 = 0"))

    def test_hidden_entries_make_no_groups(self):
        with self.connection.transaction(force_rollback=True):
            self.compare("SELECT few, flag FROM t GROUP BY 1, 2")
            self.connection.execute(
                """CREATE ROLE reader; GRANT SELECT ON t TO reader; ALTER TABLE t ENABLE ROW LEVEL SECURITY;
                CREATE POLICY some_rows ON t USING (few < 'colour 4' AND flag <> 'b'); SET ROLE reader"""
            )
            self.assertTrue(self.compare("SELECT few, max(flag), count(*) FROM t GROUP BY 1"))
            self.assertTrue(self.compare("SELECT count(DISTINCT flag), max(few) FROM t"))


if __name__ == "__main__":
    main()
