#!/usr/bin/python3
"""usage: scripts/with-server test/load.py [TEST...]

The slow tests of `make test-load`: peak memory, the time to cancel, and very large inputs.
HWC_TEST_ROWS replaces the two million rows, and HWC_TEST_OPERATORS is a pattern for their names.
"""

import os
import re
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

import psycopg
from support import build_library, connect, main, notices_of, status_kb, value
from support.collisions import create_colliding_table
from support.operators import OPERATORS, SETTINGS, create_tables

ROWS = int(os.environ.get("HWC_TEST_ROWS", "2000000"))
CHOSEN = [
    each for each in OPERATORS if re.search(os.environ.get("HWC_TEST_OPERATORS", ""), each.name)
]

LITTLE_MB, AMPLE_MB = 16, 2048
ALLOWED_STALL_MS = 100

# For the batches in flight, the last huge page of each buffer, and core's own needs
ALLOWED_EXTRA_MB = 6


def mapped_kb(connection):
    return status_kb(connection, "RssFile") + status_kb(connection, "RssShmem")


class Operators(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.meter = build_library("faults/stall_meter")
        with connect() as connection:
            if value(connection, "SELECT to_regclass('t')") is None:
                create_tables(connection, ROWS, 0)

    def test_memory_and_time_to_cancel(self):
        print(f"\n{'':28}peak MB  limit MB  longest stall ms  cancel ms")
        for operator in CHOSEN:
            with self.subTest(operator.name), connect("hwc", self.meter) as connection:
                notices = notices_of(connection)
                operator.set_up(connection, f"{LITTLE_MB}MB", f"{AMPLE_MB}MB")
                peak, limit, seconds = self.measure_memory(connection, operator)
                stall, stack = max((int(text.split()[0]), stack) for _, text, stack in notices)
                cancel = self.measure_cancel(connection, operator, seconds / 2)
                print(f"{operator.name:28}{peak:7}{limit:10}{stall:18}{cancel:11}", flush=True)
                self.assertLessEqual(peak, limit + ALLOWED_EXTRA_MB)
                self.assertLessEqual(stall, ALLOWED_STALL_MS, stack)

    def test_costly_functions_do_not_stall(self):
        digits = "SELECT i, (i || repeat('7', 20000))::numeric AS n FROM generate_series(1, 2000) i"
        with connect("hwc", self.meter) as connection:
            connection.execute(f"CREATE TEMP TABLE digits AS {digits}")
            connection.execute("SET hwc.force = on")
            notices = notices_of(connection)
            plan = connection.execute("EXPLAIN ANALYZE SELECT var_pop(n) FROM digits").fetchall()
            self.assertIn("HwcAgg", str(plan))
            stall, stack = max((int(text.split()[0]), stack) for _, text, stack in notices)
            self.assertLessEqual(stall, ALLOWED_STALL_MS, stack)

    def measure_memory(self, connection, operator):
        connection.execute(f"EXPLAIN {operator.rows}")
        before, start = status_kb(connection, "RssAnon"), time.monotonic()
        plan = str(connection.execute(f"EXPLAIN (ANALYZE, TIMING off) {operator.rows}").fetchall())
        seconds = time.monotonic() - start
        self.assertIn("Hwc", plan)

        # Shared buffers and files stay mapped, unlike a shared join's table.
        peak = status_kb(connection, "VmHWM") - mapped_kb(connection) - before
        shares = len(re.findall("Peak Memory Usage|Rows per Group|CTE c|Bitmap Index", plan))
        shares *= 3 if "Shared Build" in plan else 1
        return max(peak, 0) // 1024, shares * (LITTLE_MB if operator.spills else AMPLE_MB), seconds

    def measure_cancel(self, connection, operator, delay):
        """From the request to the error, by the clock: this includes freeing memory and files."""
        with ThreadPoolExecutor() as pool:
            running = pool.submit(connection.execute, f"EXPLAIN ANALYZE {operator.rows}")
            time.sleep(delay)
            start = time.monotonic()
            connection.cancel()
            if not isinstance(running.exception(), psycopg.errors.QueryCanceled):
                return "too late".rjust(11)
            self.assertEqual(value(connection, "SELECT 1"), 1)
            return round(1000 * (time.monotonic() - start))


class Sizes(unittest.TestCase):
    def setUp(self):
        self.connection = self.enterContext(connect("hwc"))
        self.connection.execute(f"CREATE EXTENSION IF NOT EXISTS hwc; {SETTINGS}")

    def totals(self, operator):
        query = f"SELECT rows, spills FROM hwc_stats() WHERE operator = '{operator}'"
        return self.connection.execute(query).fetchone()

    def test_inputs_over_1_gb(self):
        n = 800_000
        self.connection.execute(
            f"""CREATE VIEW wide AS SELECT i * 7919::int8 % {n} AS k,
                    lpad((i * 7919::int8 % {n})::text, 7, '0') || repeat('x', 1500) AS s
                FROM generate_series(1, {n}) i OFFSET 0"""
        )
        in_place = "left(s, 7)::int = k"
        queries = {
            "join": "SELECT count(*) FILTER (WHERE a.s = b.s) FROM wide a JOIN wide b USING (k)",
            "agg": "SELECT count(*) FROM (SELECT s FROM wide GROUP BY s HAVING left(s, 7)::int = min(k)) q",
            "sort": f"SELECT count(*) FROM (SELECT k, s, row_number() OVER (ORDER BY s) FROM wide) q WHERE {in_place} AND k + 1 = row_number",
            "window": f"SELECT count(*) FROM (SELECT k, s, count(*) OVER () FROM wide) q WHERE {in_place} AND count - k = {n} - k",
        }  # fmt: skip
        for memory, spills in (("3GB", False), ("64MB", True)):
            for operator, query in queries.items():
                with self.subTest(operator, memory=memory):
                    self.connection.execute(f"SET work_mem = '{memory}'")
                    rows_before, spills_before = self.totals(operator)
                    self.assertEqual(value(self.connection, query), n)
                    rows_after, spills_after = self.totals(operator)
                    self.assertGreaterEqual(rows_after - rows_before, n)
                    self.assertEqual(spills_after > spills_before, spills)

    def test_over_2_to_the_32_rows(self):
        n = 66_000
        self.connection.execute(
            f"CREATE TABLE same AS SELECT i, 1 AS k FROM generate_series(1, {n}) i; ANALYZE same"
        )
        query = "SELECT count(*), sum(a.i) FROM same a JOIN same b USING (k) GROUP BY a.k"
        self.assertEqual(self.connection.execute(query).fetchall(), [(n * n, n * n * (n + 1) // 2)])
        self.assertEqual(self.totals("join")[0], n * n)

    def test_keys_made_to_collide(self):
        n = 500_000
        create_colliding_table(self.connection, n)

        # Comparing all pairs would take many minutes.
        self.connection.execute("SET work_mem = '256MB'; SET statement_timeout = '1min'")
        for key in ("narrow", "wide", "bytes", "id"):
            for query in (
                f"SELECT count(*) FROM colliding a JOIN colliding b USING ({key})",
                f"SELECT count(DISTINCT {key}) FROM colliding",
            ):
                start = time.monotonic()
                self.assertEqual(value(self.connection, query), n)
                print(f"{1000 * (time.monotonic() - start):6.0f} ms  {query}")
        self.assertEqual(self.totals("join")[0], 4 * n)


if __name__ == "__main__":
    main()
