#!/usr/bin/python3
"""A spill file must reuse the space of what has been read, however much passes through it."""

import unittest

from support import connect, main, value

SETTINGS = """SET hwc.force = on; SET jit = off; SET max_parallel_workers_per_gather = 0;
    SET work_mem = '64kB'; SET track_io_timing = on"""


def explain(query):
    with connect("hwc") as connection:
        connection.execute(SETTINGS)
        return value(connection, f"EXPLAIN (ANALYZE, BUFFERS, FORMAT json) {query}")[0]["Plan"]


class DiskReuse(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        with connect() as connection:
            connection.execute(
                "CREATE TABLE passing AS SELECT hashint4(i) AS h FROM generate_series(1, 200000) i"
            )

    def check(self, query, node, times_reused):
        plan = explain(query)
        self.assertEqual(plan["Custom Plan Provider"], node)
        self.assertGreater(plan["Temp Written Blocks"] * 8, plan["Disk Usage"] * times_reused)
        self.assertGreater(plan["Temp I/O Write Time"], 0)

    def test_merge_passes(self):
        self.check("SELECT h FROM passing ORDER BY h", "HwcSort", 2.5)

    def test_trailing_cursor(self):
        self.check("SELECT lag(h, 10000) OVER () FROM passing", "HwcWindow", 10)

    def test_rows_that_come_one_by_one_are_stored_together(self):
        # Under a LIMIT, a function that may raise an error is called for one row at a time.
        plan = explain(
            """WITH c AS MATERIALIZED (SELECT h, to_char(h % 10, '9') FROM passing)
            SELECT * FROM c LIMIT 199999"""
        )
        self.assertIn("HwcCteScan", str(plan))
        self.assertLess(plan["Temp Written Blocks"] * 8192, 200000 * 12)


if __name__ == "__main__":
    main()
