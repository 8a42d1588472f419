#!/usr/bin/python3
"""How many workers a query gets.  The machine's figures are made up, so any machine will do."""

import os
import re
import socket
import unittest
from pathlib import Path

from support import connect, main, nodes_of, value

TABLES = """CREATE EXTENSION IF NOT EXISTS hwc;
    CREATE TABLE t WITH (autovacuum_enabled = off) AS
        SELECT i AS id, i % 1000 AS k, (i % 100 = 0)::int AS rare FROM generate_series(1, 100000) i;
    CREATE FUNCTION costly(i int) RETURNS int LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE COST 1000
        AS 'BEGIN RETURN i; END'"""

SETTINGS = """SET jit = off; SET max_parallel_workers_per_gather = 64; SET max_parallel_workers = 64;
    SET min_parallel_table_scan_size = '1MB'; SET work_mem = '64MB'"""

SUM = "SELECT sum(id + k) FROM t"
WINDOW = "SELECT max(n) FROM (SELECT rank() OVER (PARTITION BY {} ORDER BY -id) AS n FROM t) s"


def setUpModule():
    with connect() as connection:
        connection.execute(TABLES)
        connection.execute("VACUUM ANALYZE t")


def processor():
    """As the file of figures names it."""
    first = re.split(r"(?m)^flags|^$", Path("/proc/cpuinfo").read_text())[0]
    fields = re.findall(r"(?m)^(?:model|cpu family|CPU implementer|CPU part).*?:(.*)", first)
    return " / ".join([f"{len(os.sched_getaffinity(0))} cores", *map(str.strip, fields)])


class Workers(unittest.TestCase):
    def machine(self, **figures):
        """Connects to a server that believes these figures."""
        with connect() as connection:
            path = Path(value(connection, "SHOW data_directory"), "hwc_machine.conf")
        lines = ["version = 1", f"processor = {processor()}", f"host = {socket.gethostname()}"]
        lines += [f"{name} = {figure} measured" for name, figure in figures.items()]
        path.write_text("\n".join([*lines, "end\n"]))
        self.addCleanup(path.unlink, missing_ok=True)

        self.db = self.enterContext(connect("hwc"))
        self.db.execute(f"{SETTINGS}; SELECT hwc_uncache('t')")
        if value(self.db, "SELECT value FROM hwc_machine WHERE name = 'cores'") < figures["cores"]:
            self.skipTest("a quota limits the cores")

    def machine_for_sum(self, ms, cores=64):
        """One on which the sum should take about so long."""
        self.machine(cores=cores, batch_operator=ms * 5, operator=ms * 20)

    def workers(self, query=SUM):
        (explained,) = value(self.db, f"EXPLAIN (FORMAT JSON) {query}")
        return sum(node.get("Workers Planned", 0) for node in nodes_of(explained["Plan"]))

    def test_more_work_gets_more_workers(self):
        counts = []
        for ms in (15, 100, 1000):
            self.machine_for_sum(ms)
            counts.append(self.workers())
        self.assertTrue(0 == counts[0] < counts[1] < counts[2] < 63, counts)

    def test_the_run_that_fills_the_cache_gets_workers(self):
        self.machine(cores=8, cache_fill=1000, operator=5000)
        self.assertEqual(self.workers(), 0)
        self.db.execute(SUM)
        self.assertGreater(self.workers(), 0)
        self.db.execute("SELECT hwc_cache('t')")
        self.assertEqual(self.workers(), 0)

    def test_cores_and_settings_limit_them(self):
        self.machine_for_sum(1000, cores=1)
        self.assertEqual(self.workers(), 0)
        self.machine_for_sum(1000, cores=8)
        for statement, expected in (
            ("SELECT", 7),
            ("SET parallel_leader_participation = off", 8),
            ("SET max_parallel_workers_per_gather = 3", 3),
            ("SET max_parallel_workers = 0", 0),
            ("SET min_parallel_table_scan_size = '1GB'", 0),
            ("SET parallel_setup_cost = 1e6", 0),
            ("ALTER TABLE t SET (parallel_workers = 0)", 0),
            ("ALTER TABLE t SET (parallel_workers = 4)", 4),
            (
                "SET min_parallel_table_scan_size = '1GB'; ALTER TABLE t SET (parallel_workers = 4)",
                4,
            ),
        ):
            with self.subTest(statement), self.db.transaction(force_rollback=True):
                self.db.execute(statement)
                self.assertEqual(self.workers(), expected)

    def test_a_key_that_most_rows_share_divides_nothing(self):
        self.machine(cores=8, batch_sort_row=2000, comparison=1000)
        for key, is_divided in (("k", True), ("rare", False)):
            plan = str(self.db.execute(f"EXPLAIN {WINDOW.format(key)}").fetchall())
            self.assertEqual(
                bool(re.search(r"HwcExchange[^K]*Partition Key", plan)), is_divided, plan
            )

    def test_work_that_hwc_cannot_speed_up_keeps_its_workers(self):
        self.machine(cores=4)
        for query in (
            "SELECT count(*) FROM t WHERE costly(id) > 0",
            "SELECT id FROM t WHERE costly(id) = 0 LIMIT 50",
            "SELECT sum(costly(id)::float8) FROM t",
            "SELECT costly(k), count(*) FROM t GROUP BY 1 ORDER BY 2 LIMIT 3",
        ):
            with self.subTest(query):
                self.db.execute("SET hwc.enable = off")
                self.assertGreater(self.workers(query), 0)
                self.db.execute("SET hwc.enable = on")
                self.assertGreater(self.workers(query), 0)

    def test_allowing_workers_does_not_change_the_joins(self):
        query = """SELECT a.k, count(*) FROM t a JOIN t b USING (id) JOIN t c ON c.id = b.k
                   WHERE a.rare = 1 GROUP BY 1 ORDER BY 1 LIMIT 10"""
        self.machine(cores=4)
        for setting in ("on", "off"):
            self.db.execute(f"SET hwc.enable_parallel = {setting}")
            report = " ".join(
                line.strip()
                for (line,) in self.db.execute(
                    "SELECT hwc_explain_perf(%s, 0, verbose => true)", [query]
                )
            )
            self.assertIn("hwc chose the order", report)

    def test_workers_go_once_a_query_proves_short(self):
        self.machine_for_sum(100, cores=2)
        self.assertEqual(self.workers(), 1)
        for _ in range(200):
            self.db.execute(SUM)
            if self.workers() == 0:
                return
        self.fail("the query still has workers")


if __name__ == "__main__":
    main()
