#!/usr/bin/python3
"""Index, index-only and bitmap scans whose work is divided among parallel workers."""

import itertools
import unittest

from support import connect, main, nodes_of, value

PARALLEL = """SET hwc.force = on; SET hwc.enable_replan = off; SET jit = off;
    SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
    SET min_parallel_index_scan_size = 0; SET enable_seqscan = off; SET cpu_tuple_cost = 1;
    SET test.low = 100"""
BY_INDEX = "SET enable_indexscan = on; SET enable_bitmapscan = off"
BY_BITMAP = "SET enable_indexscan = off; SET enable_bitmapscan = on"
RANGES = [
    "k > current_setting('test.low')::int",
    "k BETWEEN (SELECT 50) AND 4000 AND id % 3 > 0",
    "k = ANY (ARRAY(SELECT generate_series(1, 5000, 2)))",
    "k > (SELECT 9999)",
]


def setUpModule():
    with connect() as admin:
        admin.execute(
            """CREATE TABLE t WITH (autovacuum_enabled = off, parallel_workers = 2) AS
            SELECT i AS id, abs(hashint4(i) % 5000) AS k, repeat(md5(i::text), 8) AS s
            FROM generate_series(1, 40000) i;
            CREATE INDEX ON t (k) INCLUDE (id); CREATE INDEX ON t (id)"""
        )
        admin.execute("VACUUM ANALYZE t")
        admin.execute("UPDATE t SET k = k + 1 WHERE id % 97 = 0; DELETE FROM t WHERE id % 89 = 0")


class ParallelScans(unittest.TestCase):
    def setUp(self):
        self.connection = self.enterContext(connect("hwc"))
        self.connection.execute(PARALLEL)

    def check(self, query, provider):
        """Compares the rows with stock's, and returns the parallel scan."""
        self.connection.execute("SET hwc.enable = off")
        expected = self.connection.execute(query).fetchall()
        self.connection.execute("SET hwc.enable = on")
        self.assertEqual(self.connection.execute(query).fetchall(), expected, query)
        plan = value(self.connection, f"EXPLAIN (ANALYZE, TIMING off, FORMAT JSON) {query}")[0]
        scans = [n for n in nodes_of(plan["Plan"]) if n.get("Custom Plan Provider") == provider]
        self.assertEqual([scan["Parallel Aware"] for scan in scans], [True], plan)
        return scans[0]

    def test_index_scans(self):
        self.connection.execute(BY_INDEX)
        for condition, column in itertools.product(RANGES, ["id", "hashtext(s)"]):
            query = f"SELECT count(*), sum({column}) FROM t WHERE {condition}"
            self.assertEqual(self.check(query, "HwcIndexScan")["Index Only"], column == "id")

    def test_each_process_keeps_the_order(self):
        self.connection.execute(f"{BY_INDEX}; SET enable_sort = off")
        for order in ("id", "id DESC"):
            self.check(f"SELECT id, k FROM t WHERE k % 9 = 0 ORDER BY {order}", "HwcIndexScan")

    def test_bitmap_scans(self):
        self.connection.execute(BY_BITMAP)
        for condition in [*RANGES, f"{RANGES[0]} OR id < 900"]:
            self.check(f"SELECT count(*), sum(id) FROM t WHERE {condition}", "HwcBitmapScan")

    def test_a_lossy_bitmap(self):
        self.connection.execute(f"{BY_BITMAP}; SET work_mem = '64kB'")
        scan = self.check(f"SELECT sum(id) FROM t WHERE {RANGES[0]}", "HwcBitmapScan")
        self.assertGreater(scan["Rows Removed by Index Recheck"], 0)

    def test_rescans_and_missing_processes(self):
        query = f"""SELECT n, c FROM generate_series(1, 3) n
            LEFT JOIN (SELECT count(s) AS c FROM t WHERE {RANGES[0]}) q ON true"""
        for (way, provider), setting in itertools.product(
            [(BY_INDEX, "HwcIndexScan"), (BY_BITMAP, "HwcBitmapScan")],
            ["work_mem = '4MB'", "max_parallel_workers = 0", "parallel_leader_participation = off"],
        ):
            self.connection.execute(
                f"RESET ALL; {PARALLEL}; {way}; SET {setting}; SET enable_material = off; SET hwc.enable_join = off"
            )
            self.assertGreaterEqual(self.check(query, provider)["Actual Loops"], 3)


if __name__ == "__main__":
    main()
