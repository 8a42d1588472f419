#!/usr/bin/python3
"""Compares long IN lists with stock, as index conditions and as filters."""

import os
import random
import unittest

from support import SERIAL, connect, main, value

SEED = int(os.environ.get("HWC_TEST_SEED", "1"))

TABLE = """CREATE EXTENSION hwc;
    CREATE TABLE t AS
        SELECT nullif(i * 7 % 6000 - 3000, 0) AS a, (i % 3)::int2 AS b,
            CASE WHEN i % 5 = 0 THEN 9 ELSE i END::int8 AS c, 'value ' || i % 4000 AS s
        FROM generate_series(1, 12000) i;
    CREATE INDEX ON t (a);
    CREATE INDEX ON t (b, c);
    DELETE FROM t WHERE c % 7 = 0;
    ANALYZE t"""


class LongLists(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.connection = connect("hwc")
        cls.addClassCleanup(cls.connection.close)
        cls.sql = cls.connection.execute
        cls.sql(f"{TABLE}; {SERIAL}; SET hwc.force = on; SET hwc.enable_replan = off")
        cls.sql("SET enable_seqscan = off; SET enable_bitmapscan = off")

    def compare(self, query, node="HwcIndexScan"):
        self.sql("SET hwc.enable = off")
        expected = self.sql(query).fetchall()
        self.sql("RESET hwc.enable")
        self.assertEqual(self.sql(query).fetchall(), expected, query)
        self.assertIn(node, str(self.sql(f"EXPLAIN {query}").fetchall()))

    def test_random_lists(self):
        draw = random.Random(SEED)
        for size in (63, 64, 1024, 2500):
            values = [draw.randint(-4000, 9000) for _ in range(size - 2)] + [9, "NULL"]
            listed = ", ".join(map(str, values))
            strings = ", ".join(f"'value {v}'" for v in values)
            for order in ("", "DESC"):
                self.compare(f"SELECT a, s FROM t WHERE a IN ({listed}) ORDER BY a {order}")
            self.compare(f"SELECT a FROM t WHERE a IN ({listed}, 4294967303) ORDER BY a")
            self.compare(f"SELECT c, s FROM t WHERE b = 1 AND c IN ({listed}) ORDER BY c")
            self.compare(f"SELECT c FROM t WHERE b IN ({listed}, 1) AND c = 9")
            self.compare(f"SELECT a FROM t WHERE a IN ({listed}) ORDER BY a LIMIT 9 OFFSET 20")
            self.compare(f"SELECT count(*) FROM t WHERE s IN ({strings})", "HwcScan")
            self.compare(f"SELECT count(a + 0 IN ({listed})) FROM t", "HwcAgg")

    def test_list_changes_with_each_rescan(self):
        self.compare(
            """SELECT (SELECT sum(c) FROM t WHERE a = ANY (l.list))
            FROM (SELECT (SELECT array_agg(-i * n) FROM generate_series(1, n) i) AS list
                  FROM unnest('{70, 3, 0, 99, 64}'::int[]) n OFFSET 0) l"""
        )

    def test_each_value_is_looked_up(self):
        query = "SELECT count(s) FROM t WHERE a = ANY (ARRAY(SELECT generate_series(1, 200)))"
        scans = "SELECT pg_stat_get_xact_numscans('t_a_idx'::regclass)"
        with self.connection.transaction():
            before = value(self.connection, scans)
            self.sql(query)
            self.assertEqual(value(self.connection, scans) - before, 200)


if __name__ == "__main__":
    main()
