#!/usr/bin/python3
"""usage: scripts/with-server test/ops/sort/cached_sorts_test.py

Random sorts of cached columns, which come as dictionaries and narrow or scaled integers, must give
stock's answers.  HWC_TEST_SEED draws other queries.
"""

import os
import random
import unittest

from support import SERIAL, connect, main, nodes_of, notices_of, value

SEED = int(os.environ.get("HWC_TEST_SEED", "1"))

# The padding spreads the rows over several segments, each of which has dictionaries of its own.
TABLES = """
    CREATE EXTENSION hwc;
    DO $$ BEGIN
        CREATE COLLATION natural_order (provider = icu, locale = 'en-US');
        CREATE COLLATION no_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    EXCEPTION WHEN feature_not_supported THEN
        CREATE COLLATION natural_order (provider = libc, locale = 'C.utf8');
        CREATE COLLATION no_case FROM natural_order;
    END $$;
    CREATE TABLE t WITH (autovacuum_enabled = off) AS SELECT i AS id, h,
        CASE WHEN i % 7 > 0 THEN (ARRAY['b', 'B', 'a', '-a'])[1 + h % 4] || h % 5 + i / 4000 END AS few,
        ((ARRAY['b', 'B', 'a', 'A'])[1 + h % 4] || h % 3) COLLATE no_case AS caseless,
        (CASE WHEN i < 9000 THEN 'Word ' || h % 30 ELSE md5(h::text) END) COLLATE natural_order AS growing,
        CASE WHEN i > 9000 THEN 'late ' || h % 2 END COLLATE natural_order AS late,
        CASE WHEN i % 999 = 0 THEN repeat('long', 900) ELSE 'm' || h % 9 END AS toasted,
        ('x' || repeat(' ', h % 3) || repeat('y', h % 2))::bpchar AS padded,
        'key ' || lpad(i::text, 4, '0') AS label, md5((i / 5)::text)::uuid AS visit,
        h % 5 - 2 AS small, nullif(h % 3000, 17) AS dense, i / 4 AS rising, (20000 - i) / 9 AS falling,
        CASE WHEN i > 5000 THEN h % 1000 END AS gap, i::int8 * i * i * (1 - i % 3) AS spreading,
        CASE WHEN h % 2 = 0 THEN 9223372036854775807 - h % 3
            WHEN i > 7000 THEN -9223372036854775808 + h % 3 END AS extreme,
        (h * 2::int8)::oid AS unsigned, h::money AS cash, h % 2 = 0 AS flag,
        timestamp '2020-01-01' + i / 300 * interval '1 hour' AS hour,
        (ARRAY[0, '-0', 'NaN', 1.5, NULL, h]::float8[])[1 + h % 6] AS zeros, (h / 7.0)::real AS fraction,
        CASE WHEN i % 5 > 0 THEN ((h % 40000 - 20000) / 100.0)::numeric(12, 2) END AS price,
        (i / 8.0)::numeric(9, 3) AS total, round(h % 40 / 7.0, i / 4000) AS scales,
        CASE WHEN i = 8321 THEN 'NaN' ELSE round(h % 300, 1) END AS odd, repeat('-', 500) AS padding
        FROM generate_series(1, 12000) i, LATERAL (SELECT hashint4(i) & 2147483647 AS h) r;
    CREATE TABLE u AS SELECT i AS dense FROM generate_series(1, 3000, 3) i;
    CREATE FUNCTION noisy(id int) RETURNS bool LANGUAGE plpgsql AS
        $$BEGIN IF id % 1000 = 0 THEN RAISE NOTICE '%', id; END IF; RETURN true; END$$;
    ANALYZE t, u"""

KEYS = [
    "few", "few COLLATE natural_order", "caseless", "growing", 'growing COLLATE "C"', "late", "toasted",
    "padded", "few::bpchar", "label", "visit", "small", "t.dense", "rising", "falling", "gap", "spreading",
    "extreme", "unsigned", "unsigned::int4", "cash", "flag", "hour", "zeros", "fraction", "price", "price",
    "total", "scales", "odd", "h",
]  # fmt: skip
NARROW_KEYS = ["small", "t.dense", "rising", "falling", "gap", "spreading", "extreme", "flag", "hour",
               "price", "total", "scales", "odd", "h"]  # fmt: skip

# Equal values of these columns can look different.
TIES_SHOW = ("caseless", "padded", "zeros", "scales")

DIRECTIONS = ["", "DESC", "NULLS FIRST", "DESC NULLS LAST"]
SOURCES = [
    "t", "t", "t WHERE h % 3 > 0", "t WHERE 9 / (small + 3) > 1", "t WHERE few <> 'b3' AND id < 9000",
    "t JOIN u ON u.dense = t.dense", "t LEFT JOIN u ON u.dense = t.dense WHERE u.dense IS NULL",
    "(TABLE t UNION ALL TABLE t) t",
]  # fmt: skip


def draw_sort(draw, pool, sources=SOURCES):
    """All outputs are keys, or follow from the last key, so the result has only one valid order."""
    keys = draw.choices(pool, k=draw.choice([1, 1, 2, 2, 3]))
    order = [f"{key} {draw.choice(DIRECTIONS)}" for key in keys]
    if draw.random() < 0.4 or any(key in TIES_SHOW for key in keys):
        order.append("id")
        keys += ["id", *draw.choices(pool, k=draw.randint(0, 2))]
    outputs = ", ".join(f"{key} AS c{n}" for n, key in enumerate(keys))
    return f"SELECT {outputs} FROM {draw.choice(sources)} ORDER BY {', '.join(order)}"


class CachedSorts(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        with connect("hwc") as connection:
            connection.execute(TABLES)
            connection.execute(f"{SERIAL}; SET hwc.force = on")
            connection.execute("EXPLAIN ANALYZE SELECT * FROM t")

    def setUp(self):
        self.connection = self.enterContext(connect("hwc"))
        self.connection.execute(f"{SERIAL}; SET hwc.force = on; SET enable_mergejoin = off")

    def nodes(self, query):
        """The last of hwc's nodes of each kind."""
        plan = value(self.connection, f"EXPLAIN (ANALYZE, FORMAT JSON) {query}")[0]["Plan"]
        return {node.get("Custom Plan Provider"): node for node in nodes_of(plan)}

    def compare(self, query, memory="64MB"):
        digest = f"SELECT md5(string_agg(q::text, '')) FROM ({query} OFFSET 0) q"
        self.connection.execute("SET hwc.enable = off; SET work_mem = '64MB'")
        expected = value(self.connection, digest)
        self.connection.execute(f"SET hwc.enable = on; SET work_mem = '{memory}'")
        self.assertEqual(value(self.connection, digest), expected)
        nodes = self.nodes(query)
        self.assertIn("HwcSort", nodes)
        return nodes

    def test_random_sorts(self):
        draw = random.Random(SEED)
        for pool in 30 * [KEYS, NARROW_KEYS]:
            query = draw_sort(draw, pool)
            memory = draw.choice(["64kB", "300kB", "1MB", "64MB"])
            with self.subTest(query, memory=memory):
                self.compare(query, memory)

    def test_random_limits(self):
        draw = random.Random(SEED)
        cut_off = 0
        for _ in range(150):
            query = f"{draw_sort(draw, KEYS)} LIMIT {draw.choice([1, 2, 10, 10, 100, 700])}"
            with self.subTest(query):
                nodes = self.compare(query, draw.choice(["64kB", "64MB"]))
                cut_off += nodes["HwcSort"]["Rows Removed by Cutoff"] > 0
        self.assertGreater(cut_off, 75)

    def test_changed_pages_come_between_cached_ones(self):
        draw = random.Random(SEED)
        with self.connection.transaction(force_rollback=True):
            self.connection.execute("UPDATE t SET few = 'new', price = 0.5 WHERE id % 2500 = 0")
            for _ in range(12):
                query = draw_sort(draw, ["few COLLATE natural_order", "price", "late"], ["t"])
                with self.subTest(query):
                    scan = self.compare(query + draw.choice(["", " LIMIT 5"]))["HwcScan"]
                    self.assertTrue(scan["Cached Pages"] and scan["Heap Pages"])

    def test_the_cutoff_reaches_the_scan(self):
        for order in ("rising DESC", "h", "price", "label", "few", "growing", "fraction"):
            with self.subTest(order):
                sort = self.compare(f"SELECT * FROM t ORDER BY {order}, id LIMIT 10")["HwcSort"]
                self.assertGreater(sort["Rows Removed by Cutoff"], 8000)

    def test_bounds_rule_out_pages(self):
        for order in ("id", "falling DESC", "total", "label NULLS FIRST", "hour"):
            with self.subTest(order):
                scan = self.compare(f"SELECT id FROM t ORDER BY {order}, id LIMIT 10")["HwcScan"]
                self.assertGreater(scan["Skipped Pages"], scan["Cached Pages"])

    def test_a_rescan_forgets_the_cutoff(self):
        inner = "SELECT h FROM t WHERE h > low ORDER BY h LIMIT n"
        rounds = "(VALUES (0, 3), (2000000000, 5), (9, 2000), (9, NULL), (7, 1)) v(low, n)"
        self.compare(f"SELECT h FROM {rounds}, LATERAL ({inner}) i")

    def test_no_effect_is_skipped(self):
        notices = notices_of(self.connection)
        for query in ("SELECT id FROM t WHERE noisy(id)", "SELECT id FROM t, noisy(id) n WHERE n"):
            notices.clear()
            self.connection.execute(f"{query} ORDER BY id LIMIT 3")
            self.assertEqual(len(notices), 12, query)

    def test_each_entry_is_ranked_once(self):
        query = "SELECT few, id FROM t WHERE h % 4 = 0 ORDER BY few COLLATE natural_order, id"
        values = value(self.connection, "SELECT count(DISTINCT few) FROM t WHERE h % 4 = 0")
        self.assertEqual(self.compare(query)["HwcSort"]["Ranked Values"], values)
        query = "SELECT late, id, h FROM t WHERE id > 9000 ORDER BY late, id"
        sort = self.compare(query, "100kB")["HwcSort"]
        self.assertEqual((sort["Sort Method"], sort["Ranked Values"]), ("external merge", 2))

    def test_compact_rows_outgrow_the_memory(self):
        """The ranges widen from run to run, and at the end may no longer fit a word."""
        parts = [f"SELECT small, gap * {n}, price, rising::int8 * {n} FROM t" for n in range(1, 13)]
        for last in ("rising::int8", "extreme"):
            union = " UNION ALL ".join([*parts, f"SELECT small, gap, price, {last} FROM t"])
            sort = self.compare(f"{union} ORDER BY 1 DESC, 2 NULLS FIRST, 3, 4", "1MB")["HwcSort"]
            self.assertEqual(sort["Sort Method"], "external merge")
            self.assertEqual(sort["Disk Usage"] * 1024 < 9 * 13 * 12000, last != "extreme")


if __name__ == "__main__":
    main()
