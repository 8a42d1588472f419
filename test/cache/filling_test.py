#!/usr/bin/python3
"""Filling among many clients, and with faults at many points of it: see faults/injector.c."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import psycopg
from support import build_library, connect, main, notices_of, value, wait_until
from support.cache_memory import CacheCase, cached, create_table, pages_of, scan

QUERY = "SELECT sum(a), sum(small) FROM t"
PARALLEL = """SET max_parallel_workers_per_gather = 2; SET max_parallel_workers = 1;
    SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0;
    SET parallel_leader_participation = off"""

SQLSTATES = {"memory": "53200", "disk": "53100", "cancel": "57014", "terminate": "57P01"}
POINTS_TRIED = 12


def setUpModule():
    with connect() as db:
        create_table(db, "t")


class Clients(CacheCase):
    @staticmethod
    def written(connection):
        """Pieces get into the cache by write(), and these backends write little else."""
        text = value(connection, "SELECT pg_read_file('/proc/self/io', 0, 1000, true)")
        return text and int(text.split("wchar:")[1].split()[0])

    def test_thirty_fill_a_table_once(self):
        clients = [self.connect("hwc") for _ in range(30)]
        if self.written(self.db) is None:
            self.skipTest("the kernel does not count what a process writes")
        expected = self.connect().execute(QUERY).fetchall()
        before = sum(map(self.written, clients))
        barrier = Barrier(len(clients))

        def run(client):
            barrier.wait()
            return [client.execute(QUERY).fetchall() for _ in range(3)]

        with ThreadPoolExecutor(len(clients)) as pool:
            self.assertEqual(list(pool.map(run, clients)), [[expected] * 3] * len(clients))
        clients[0].execute(QUERY)
        pages = pages_of(self.db, "t")
        self.assertEqual(cached(self.db), {"t.a": pages, "t.small": pages})

        # Each client may make an entry or a proof of its own, but not the columns.
        self.assertLess(sum(map(self.written, clients)) - before, 3 * self.used())


class Faults(CacheCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.injector = build_library("faults/injector")

    def suffer(self, statement, fault, point, in_worker):
        """Returns the number of points if none is chosen, and otherwise whether it failed."""
        with connect("hwc", self.injector) as victim:
            notices = notices_of(victim)
            pid = victim.info.backend_pid
            victim.execute("SET hwc.force = on; SET max_parallel_workers_per_gather = 0")
            victim.execute(PARALLEL if in_worker else "")
            victim.execute(statement)
            victim.execute("SELECT hwc_uncache('t')")
            victim.execute(
                f"""SET injector.fault = {fault}; SET injector.point = {point};
                SET injector.in_worker = {in_worker}"""
            )
            try:
                victim.execute(statement)
                outcome = int(notices[-1][1].split()[0]) if notices else False
            except psycopg.Error as error:
                self.assertTrue(victim.closed or error.sqlstate == SQLSTATES[fault], error)
                outcome = True
            if point > 0 and outcome and fault == "terminate" and not in_worker:
                wait_until(
                    lambda: (
                        not value(
                            self.db, f"SELECT count(*) FROM pg_stat_activity WHERE pid = {pid}"
                        )
                    )
                )

            # A claim that is left would keep a range out, and a pin its memory in.
            self.sql("SELECT hwc_cache('t', '{a, small}')")
            self.assertEqual(scan(self.db, "t", "sum(a), sum(small)"), pages_of(self.db, "t"))
            self.sql("SELECT hwc_uncache('t')")
            self.assertEqual(self.used(), 0, (fault, point))
        return outcome

    def sweep(self, statement, fault, in_worker=False):
        # A query may get no worker.
        points = next(
            filter(None, (self.suffer(statement, fault, 0, in_worker) for _ in range(20)))
        )
        tried = range(points, 0, -max(1, points // POINTS_TRIED))
        return [self.suffer(statement, fault, point, in_worker) for point in tried]

    def test_in_a_scan(self):
        for fault in ("memory", "cancel", "terminate"):
            self.assertIn(True, self.sweep(QUERY, fault))

    def test_in_a_worker(self):
        self.assertIn(True, self.sweep(QUERY, "terminate", in_worker=True))

    def test_in_hwc_cache(self):
        self.assertIn(True, self.sweep("SELECT hwc_cache('t', '{a, small}')", "cancel"))

    def test_a_full_file_system_is_no_error(self):
        self.assertNotIn(True, self.sweep(QUERY, "disk"))


if __name__ == "__main__":
    main()
