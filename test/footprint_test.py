#!/usr/bin/python3
"""usage: scripts/with-server test/footprint_test.py

Aggregates, sorts and joins of large, toasted or very many values must not take clearly more memory,
buffers or temporary file than stock does.
"""

import unittest
from dataclasses import dataclass

from support import connect, main, status_kb, value

TABLES = """
    CREATE TABLE events AS SELECT i AS id, hashint4(i) & 511 AS g, repeat(md5(i::text), 30) AS t
        FROM generate_series(1, 16000) i;
    CREATE TABLE packed AS SELECT i AS id, md5(i::text) || repeat('x', 20000) AS t
        FROM generate_series(1, 1500) i;
    CREATE TABLE outside (id int, g int, t text);
    ALTER TABLE outside ALTER t SET STORAGE external;
    INSERT INTO outside SELECT id, id % 20, left(t, 2500 + id) FROM packed;
    CREATE TABLE small AS SELECT i AS id, i / 8.0 AS n FROM generate_series(1, 2000) i;
    CREATE FUNCTION large_state(text, int) RETURNS text LANGUAGE sql IMMUTABLE
        AS $$SELECT coalesce($1, repeat('x', 50000))$$;
    CREATE AGGREGATE large(int) (sfunc = large_state, stype = text);
    ANALYZE"""

# The tables are too small for hwc to take every node by its own choice.
FORCED = "SET hwc.force = on"
HASHED = f"{FORCED}; SET enable_sort = off"
SORTED = f"{FORCED}; SET enable_hashagg = off"
SUMS = ", ".join(f"sum(n * {factor})" for factor in range(500))
WIDENING = """SELECT repeat('x', CASE WHEN id BETWEEN 4097 AND 5120 THEN 40000 ELSE 1 END) AS t
    FROM generate_series(1, 6000) id"""

# The node that must run, the settings, and the query
CASES = [
    ("HwcAgg", HASHED, "SELECT g, array_agg(t) FROM events GROUP BY g"),
    ("HwcAgg", HASHED, "SELECT g, string_agg(t, ',') FROM events GROUP BY g"),
    ("HwcAgg", HASHED, "SELECT g, jsonb_agg(t) FROM events GROUP BY g"),
    ("HwcAgg", "", "SELECT count(*), array_agg(t) FROM events"),
    ("HwcAgg", HASHED, "SELECT id, count(*), large(id) FROM small GROUP BY id"),
    ("HwcAgg", HASHED, "SELECT id, max(t || '') FROM packed GROUP BY id"),
    ("HwcAgg", HASHED, f"SELECT id, {SUMS} FROM small GROUP BY id"),
    ("HwcAgg", SORTED, "SELECT id, count(*), string_agg(t, ',') FROM packed GROUP BY id"),
    ("HwcAgg", SORTED, "SELECT id, t, count(*) FROM outside GROUP BY id, t"),
    ("HwcSort", "", "SELECT g, string_agg(t, ',' ORDER BY id) FROM events GROUP BY g"),
    ("HwcSort", FORCED, "SELECT DISTINCT ON (id, t) g FROM outside ORDER BY id, t, g"),
    ("HwcSort", FORCED, "SELECT id FROM outside ORDER BY g, t LIMIT 5"),
    ("HwcSort", FORCED, "SELECT id, t || t FROM packed WHERE id <= 500 ORDER BY 2"),
    ("HwcWindow", FORCED, f"SELECT lead(t, 2048) OVER () FROM ({WIDENING} OFFSET 0) w"),
    ("HwcRadixJoin", f"{FORCED}; SET enable_mergejoin = off", "SELECT a.id FROM outside a JOIN outside b ON a.id = b.g AND a.t = b.t"),
]  # fmt: skip

RATIO = 1.25
ALLOWED_MEMORY_KB = 6144
ALLOWED_BLOCKS = 100


@dataclass
class Usage:
    plan: dict
    memory_kb: int
    buffers: int
    written_blocks: int


def measure(enabled, settings, query):
    with connect("hwc") as connection:
        connection.execute(
            f"SET hwc.enable = {enabled}; SET jit = off; SET max_parallel_workers_per_gather = 0;"
            f"SET work_mem = '4MB'; {settings}"
        )
        connection.execute(f"EXPLAIN {query}")
        before = status_kb(connection, "RssAnon")
        explained = value(
            connection, f"EXPLAIN (ANALYZE, BUFFERS, TIMING off, FORMAT json) {query}"
        )
        mapped = status_kb(connection, "RssFile") + status_kb(connection, "RssShmem")
        plan = explained[0]["Plan"]
        return Usage(
            plan,
            status_kb(connection, "VmHWM") - mapped - before,
            plan["Shared Hit Blocks"] + plan["Shared Read Blocks"],
            plan["Temp Written Blocks"],
        )


class Footprint(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        with connect() as connection:
            connection.execute(TABLES)

    def test_no_more_than_stock(self):
        for node, settings, query in CASES:
            with self.subTest(query[:80]):
                stock, hwc = (measure(enabled, settings, query) for enabled in (False, True))
                self.assertIn(node, str(hwc.plan))
                self.assertLess(hwc.memory_kb, stock.memory_kb * RATIO + ALLOWED_MEMORY_KB)
                self.assertLess(hwc.buffers, stock.buffers * RATIO + ALLOWED_BLOCKS)
                self.assertLess(hwc.written_blocks, stock.written_blocks * RATIO + ALLOWED_BLOCKS)

    def test_explain_reports_states_and_results(self):
        for _, settings, query in CASES[:4]:
            with self.subTest(query):
                hwc = measure(True, settings, query)
                self.assertAlmostEqual(hwc.plan["Peak Memory Usage"] / hwc.memory_kb, 1, delta=0.4)


if __name__ == "__main__":
    main()
