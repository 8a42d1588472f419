#!/usr/bin/python3
"""The cache under each setting of dynamic shared memory, after a crash, and in a small container."""

import contextlib
import os
import re
import signal
import unittest

import psycopg
from support import SERIAL, main, nodes_of, other_cluster, value, wait_until
from support.cache_memory import (
    MB,
    arena_path,
    cached,
    create_table,
    pages_of,
    scan,
    set_cache_size,
    status,
)
from support.container import container, shell

cluster = other_cluster("other")

# The planner expects few rows to pass the condition.
JOIN = "SELECT count(*), sum(x.b), sum(y.c) FROM t x JOIN t y USING (a) WHERE y.small + 0 = y.small"
PARALLEL = """SET max_parallel_workers_per_gather = 1; SET parallel_setup_cost = 0;
    SET min_parallel_table_scan_size = 0; SET work_mem = '2MB'; SET enable_mergejoin = off"""


def setUpModule():
    cluster.create()
    with server() as db:
        db.execute("CREATE EXTENSION hwc")
        create_table(db, "t", 100_000)


@contextlib.contextmanager
def server(wrapper=(), **settings):
    settings |= {"session_preload_libraries": "hwc", "autovacuum": "off"}
    with cluster.running(settings, wrapper=wrapper), cluster.connect() as db:
        db.execute(SERIAL)
        yield db


def limit_of(db):
    return value(db, "SELECT pg_size_bytes(%s)", re.search(r"of (\d+ \w+)", status(db)[1])[1])


class Case(unittest.TestCase):
    def assert_caches(self, db):
        self.assertEqual([scan(db, "t") for _ in range(3)], [0, 0, pages_of(db, "t")])


class Settings(Case):
    def test_other_types_have_no_cache(self):
        for kind in ("sysv", "mmap"):
            with server(dynamic_shared_memory_type=kind) as db:
                self.assertEqual([scan(db, "t") for _ in range(3)], [0, 0, 0])
                self.assertEqual(cached(db), {})
                self.assertRegex(" ".join(status(db)), "^warning .* is not posix .* = posix")
                with self.assertRaises(psycopg.errors.ObjectNotInPrerequisiteState):
                    db.execute("SELECT hwc_cache('t')")
                db.execute(f"{PARALLEL}; {JOIN}")

    def test_nothing_is_left_after_a_crash_or_a_stop(self):
        def reconnect():
            with contextlib.suppress(psycopg.OperationalError), cluster.connect() as db:
                return arena_path(db) != first

        with server(shared_preload_libraries="hwc") as db:
            self.assert_caches(db)
            first = arena_path(db)
            os.kill(db.info.backend_pid, signal.SIGKILL)
            wait_until(lambda: not first.exists())
            wait_until(reconnect)

            # The launcher takes a crash in the log for a failure.
            cluster.log.write_text("")
            with cluster.connect() as again:
                again.execute(SERIAL)
                self.assert_caches(again)
                second = arena_path(again)
        self.assertFalse(second.exists())


class Container(Case):
    def container(self, megabytes, **settings):
        return self.enterContext(server(container(cluster, megabytes), **settings))

    def free(self, db):
        return int(shell(db, "df --output=avail -B 1 /dev/shm"))

    def test_the_default_size(self):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
        db = self.container(memory // MB)
        self.assertAlmostEqual(limit_of(db) / memory, 0.1, delta=0.01)

        shell(db, "echo max >/sys/fs/cgroup/memory.high")
        groups = value(db, "SELECT pg_read_file('/proc/self/cgroup')")
        files = ["memory.max", "memory.high"] if re.search("(?m)^0::", groups) else []
        files += ["memory/memory.limit_in_bytes"] if ":memory:" in groups else []
        for tens, name in zip((50, 40, 30), files, strict=False):
            shell(db, f"echo {10 * tens * MB} >/sys/fs/cgroup/{name}")
            with cluster.connect() as fresh:
                self.assertEqual(limit_of(fresh), tens * MB)

    def test_a_quota_limits_the_cores(self):
        db = self.container(64)
        cores = "SELECT value FROM hwc_machine WHERE name = 'cores'"
        groups = value(db, "SELECT pg_read_file('/proc/self/cgroup')")
        commands = ["echo {} 100000 >cpu.max"] if re.search("(?m)^0::", groups) else []
        if re.search("[:,]cpu[:,]", groups):
            commands.append("echo 100000 >cpu/cpu.cfs_period_us; echo {} >cpu/cpu.cfs_quota_us")
        available = len(os.sched_getaffinity(0))
        for command in commands:
            for quota, expected in ((150000, min(1.5, available)), (5000, 1), (-1, available)):
                shell(db, f"cd /sys/fs/cgroup; mkdir -p cpu; {command.format(quota)}")
                self.assertEqual(value(db, cores), expected)

    def test_it_takes_half_of_the_room_at_most(self):
        db = self.container(6)
        self.addCleanup(db.execute, "ALTER SYSTEM RESET ALL")
        for size in ("-1", "1GB"):
            set_cache_size(db, size)
            db.execute("SELECT hwc_cache('t')")
            self.assertTrue(cached(db))
            self.assertGreaterEqual(self.free(db), limit_of(db))
            self.assertRegex(" ".join(status(db)), "^warning too small.* Enlarge /dev/shm")

    def test_a_full_one_costs_only_speed(self):
        db = self.container(8)
        db.execute("SET hwc.force = on")
        stock = value(
            db, "SELECT sum(hashint8extended(i, 1) / 2) FROM generate_series(1, 100000::int8) i"
        )

        # Before there is a cache, and then under one
        for _ in range(2):
            shell(db, "cat /dev/zero >/dev/shm/other 2>/dev/null")
            self.assertEqual(self.free(db), 0)
            for _ in range(3):
                self.assertEqual(value(db, "SELECT sum(a) FROM t WHERE b <> c"), stock)
            self.assertEqual(status(db)[0], "warning")
            shell(db, "rm /dev/shm/other")
            scan(db, "t")
            self.assertEqual(scan(db, "t"), pages_of(db, "t"))

    def test_a_parallel_join_gets_its_room(self):
        db = self.container(24)
        db.execute(
            "CREATE TABLE ballast AS SELECT repeat(md5(i::text), 30) FROM generate_series(1, 9000) i"
        )
        expected = db.execute(JOIN).fetchall()
        db.execute(PARALLEL)
        for kind, setting in (("Hash", "hwc.enable = off"), ("HwcRadixJoin", "hwc.force = on")):
            db.execute(f"RESET hwc.enable; SET {setting}")
            nodes = nodes_of(value(db, f"EXPLAIN (FORMAT JSON) {JOIN}")[0]["Plan"])
            shared = [
                n.get("Custom Plan Provider", n["Node Type"]) for n in nodes if n["Parallel Aware"]
            ]
            self.assertIn(kind, shared)

            # Something else takes all the room that the cache has left.
            db.execute("SELECT hwc_cache('t'), hwc_cache('ballast')")
            shell(db, "cat /dev/zero >/dev/shm/other 2>/dev/null")
            self.assertEqual(db.execute(JOIN).fetchall(), expected)
            shell(db, "rm /dev/shm/other")

        # No reservation outlasts its query, however that ends.
        with self.assertRaises(psycopg.errors.DivisionByZero):
            db.execute(f"{JOIN} AND x.a / (x.small - x.small) > 0")
        db.execute("SELECT hwc_uncache('t'), hwc_uncache('ballast'), hwc_cache('ballast')")
        self.assertEqual(cached(db), {"ballast.repeat": pages_of(db, "ballast")})

    def test_with_more_min_dynamic_shared_memory_than_fits_it(self):
        self.assert_caches(self.container(16, min_dynamic_shared_memory="64MB"))


if __name__ == "__main__":
    main()
