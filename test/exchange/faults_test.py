#!/usr/bin/python3
"""Whatever happens to a process of a divided plan, the others neither hang nor leave anything behind.

fault_test.py makes calls fail at every point of each operator.  These are the faults that it
cannot cause: those that need other processes to be waiting, or a server in a certain state.
"""

import contextlib
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
from support import main, nodes_of, other_cluster, value, wait_until
from support.container import container, shell
from support.workers import DIVIDED

cluster = other_cluster("other")

# stall() holds up the leader or the workers, after a head start in which they can take some rows.
# It is declared immutable, since a volatile function would keep the plan serial.
TABLES = """CREATE EXTENSION hwc;
    CREATE TABLE t AS SELECT i AS id, i * 7919 % 50021 AS k, md5(i::text) AS s
        FROM generate_series(1, 100000) i;
    CREATE FUNCTION stall(x int8, in_leader bool) RETURNS int8 LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
    BEGIN
        IF (pg_backend_pid() = current_setting('test.leader')::int) = in_leader THEN
            PERFORM pg_sleep(600);
        END IF;
        PERFORM pg_sleep_until(statement_timestamp() + current_setting('test.head_start')::interval);
        RETURN x;
    END $$;
    ANALYZE"""
SETTINGS = f"""{DIVIDED}; SET hwc.force = on; SET hwc.enable_cache = off; SET jit = off;
    SET statement_timeout = '60s'; SELECT set_config('test.leader', pg_backend_pid()::text, false)"""

WINDOW = "SELECT k, s, {} AS r FROM {} WINDOW w AS (PARTITION BY k ORDER BY id)"
RANKS = WINDOW.format("rank() OVER w", "t")
SUMMED = "SELECT sum(hash_record(q)) FROM ({}) q"
TOTAL = SUMMED.format(RANKS)

# The leader's segments and descriptors, while the query that computes the argument still runs.
HELD = r"""CREATE FUNCTION held(int8) RETURNS int8[] LANGUAGE sql STABLE PARALLEL RESTRICTED AS $$
    SELECT ARRAY[count(DISTINCT name), (SELECT count(*) FROM pg_ls_dir('/proc/self/fd'))]
    FROM regexp_matches(pg_read_file('/proc/self/maps'), '/dev/shm/\S+', 'g') name $$"""

# For each phase, a query in which a process stalls there, and what another then waits for.
PHASES = {
    "sending": (
        WINDOW.format("rank() OVER w", "t WHERE id % 50 > 0 OR stall(id, {0}) > 0"),
        "HashBuildHashOuter",
    ),
    "reading": (WINDOW.format("stall(rank() OVER w, {0})", "t WHERE id % 10 = 0"), "PgSleep"),
}


def setUpModule():
    cluster.create()
    with server() as db:
        db.execute(TABLES)


@contextlib.contextmanager
def server(wrapper=()):
    settings = {"session_preload_libraries": "hwc", "autovacuum": "off"}
    with cluster.running(settings, wrapper=wrapper), cluster.connect() as db:
        db.cursor_factory = psycopg.ClientCursor
        db.execute(SETTINGS)
        yield db


def stock_answer(db, query):
    with db.transaction(force_rollback=True):
        db.execute("SET hwc.enable = off; SET max_parallel_workers_per_gather = 0")
        return db.execute(query).fetchall()


def nodes(db, query, name):
    plan = value(db, f"EXPLAIN (ANALYZE, TIMING off, FORMAT JSON) {query}")[0]["Plan"]
    return [node for node in nodes_of(plan) if node.get("Custom Plan Provider") == name]


class Faults(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.db = cls.enterClassContext(server())
        cls.watcher = cls.enterClassContext(cluster.connect())
        cls.data = Path(value(cls.db, "SHOW data_directory"))
        cls.process = Path(f"/proc/{cls.db.info.backend_pid}")
        cls.total = stock_answer(cls.db, TOTAL)
        cls.db.execute(TOTAL)
        cls.held = cls.resources()

    @classmethod
    def resources(cls):
        """The leader's shared memory, and all temporary files."""
        maps = (cls.process / "maps").read_text().split()
        files = [str(link.resolve()) for link in cls.process.glob("fd/*")]
        shared = [name for name in maps + files if name.startswith("/dev/shm/")]
        return sorted(shared + [str(file) for file in cls.data.glob("base/pgsql_tmp/*")])

    def processes(self, condition="true"):
        query = f"""SELECT pid FROM pg_stat_activity
            WHERE %s IN (pid, leader_pid) AND state = 'active' AND {condition}"""
        return [pid for (pid,) in self.watcher.execute(query, (self.db.info.backend_pid,))]

    def assert_recovered(self):
        wait_until(lambda: not self.processes())
        self.assertEqual(self.resources(), self.held)
        self.assertEqual(self.db.execute(TOTAL).fetchall(), self.total)

    def interrupt(self, query, wait, function, victim, message):
        """On a busy machine the others may do all the work.  The head start then grows."""
        for milliseconds in (100, 400, 1600, 6400):
            self.db.execute(f"SET test.head_start = '{milliseconds} ms'")
            late = f"clock_timestamp() > query_start + interval '{milliseconds} ms'"
            with ThreadPoolExecutor() as pool:
                running = pool.submit(self.db.execute, query)
                while not running.done() and not self.processes(
                    f"wait_event = '{wait}' AND {late}"
                ):
                    time.sleep(0.01)
                for pid in self.processes(victim)[:1]:
                    self.watcher.execute(f"SELECT {function}({pid})")
            if running.exception():
                break
        self.assertIn(message, str(running.exception()))
        self.assert_recovered()

    def test_a_signal_in_each_phase(self):
        for phase, (query, wait) in PHASES.items():
            for memory, in_leader in (("64kB", True), ("64MB", False)):
                self.db.execute(f"SET work_mem = '{memory}'")
                stalled = SUMMED.format(query.format(in_leader))
                with self.subTest(phase, in_leader=in_leader):
                    self.interrupt(
                        stalled, wait, "pg_cancel_backend", "leader_pid IS NULL", "user request"
                    )
                    if phase == "sending" or not in_leader:
                        self.interrupt(
                            stalled,
                            wait,
                            "pg_terminate_backend",
                            "leader_pid IS NOT NULL",
                            "administrator command",
                        )

    def test_a_worker_that_cannot_be_forked(self):
        prlimit = ["prlimit", "--pid", (self.data / "postmaster.pid").read_text().split()[0]]
        limit = cluster.run(*prlimit, "--nproc", "--noheadings", "--output=SOFT").strip()
        cluster.run(*prlimit, "--nproc=1:")
        try:
            with self.assertRaisesRegex(psycopg.Error, "parallel worker failed to initialize"):
                self.db.execute(TOTAL)
        finally:
            cluster.run(*prlimit, f"--nproc={limit}:")
        self.assert_recovered()

    def test_a_limit_leaves_workers_with_full_queues(self):
        query = "SELECT count(*) FROM (SELECT s, min(id) FROM t GROUP BY s LIMIT 5) q"
        self.assertTrue(nodes(self.db, query, "HwcGather"))
        self.assertEqual(value(self.db, query), 5)
        self.assert_recovered()

    def test_many_pools_take_one_segment_and_no_descriptor(self):
        join = "SELECT a.id FROM t a FULL JOIN t b ON a.k = b.id + {} WHERE a.k IS NULL OR b.id < 9"
        joins = " UNION ALL ".join(join.format(n) for n in range(12))
        query = f"SELECT held(sum(id)) FROM ({joins}) q"
        with self.db.transaction(force_rollback=True):
            self.db.execute(HELD)
            self.assertEqual(len(nodes(self.db, query, "HwcGather")), 1)
            shared = [n["Shared Build"] for n in nodes(self.db, query, "HwcRadixJoin")]
            self.assertEqual(shared, [True] * 12)
            before = value(self.db, "SELECT held(0)")
            for then, now in zip(before, value(self.db, query), strict=True):
                self.assertLess(now - then, 8)
        self.assert_recovered()

    def test_a_rescan(self):
        query = f"""SELECT n, sum(hash_record(q)) FROM small LEFT JOIN ({RANKS}) q ON q.k % 3 < n
            GROUP BY n ORDER BY n"""
        for memory in ("64kB", "64MB"):
            with self.db.transaction(force_rollback=True):
                self.db.execute(
                    f"""CREATE TEMP TABLE small AS SELECT generate_series(1, 3) AS n;
                    SET work_mem = '{memory}'; SET enable_material = off; SET hwc.enable_join = off"""
                )
                (gather,) = nodes(self.db, query, "HwcGather")
                self.assertEqual(gather["Actual Loops"], 3)
                self.assertTrue(nodes(self.db, query, "HwcExchange"))
                self.assertEqual(self.db.execute(query).fetchall(), stock_answer(self.db, query))
            self.assert_recovered()

    def test_a_rescan_of_an_exchange_that_starts_with_a_partition(self):
        # The second operand is not read until the first has rows.
        rest = "SELECT count(*) FROM (SELECT id FROM t EXCEPT ALL SELECT id + 5 FROM t) r"
        query = f"SELECT n, count FROM small LEFT JOIN ({rest}) q ON count > n"
        with self.db.transaction(force_rollback=True):
            self.db.execute(
                """CREATE TEMP TABLE small AS SELECT generate_series(1, 3) AS n; ANALYZE small;
                SET enable_material = off; SET hwc.enable_join = off; SET work_mem = '64MB'"""
            )
            self.assertEqual(nodes(self.db, query, "HwcGather")[0]["Actual Loops"], 3)
            self.assertEqual(len(nodes(self.db, query, "HwcExchange")), 2)
            self.assertEqual(self.db.execute(query).fetchall(), stock_answer(self.db, query))


class FullSharedMemory(unittest.TestCase):
    def test_the_exchange_spills_and_then_no_worker_starts(self):
        with server(container(cluster, 64)) as db:
            db.execute("SET work_mem = '64MB'")
            total = stock_answer(db, TOTAL)
            self.assertEqual(nodes(db, TOTAL, "HwcExchange")[0]["Spills"], 0)
            files = shell(db, "ls /dev/shm | wc -l")

            for megabytes, has_workers in ((9, True), (0, False)):
                free = int(shell(db, "df --output=avail -B 1 /dev/shm"))
                shell(db, f"head -c {free - (megabytes << 20)} /dev/zero >>/dev/shm/filler")
                self.assertEqual(nodes(db, TOTAL, "HwcExchange")[0]["Spills"] > 0, has_workers)
                self.assertEqual(
                    nodes(db, TOTAL, "HwcGather")[0]["Workers Launched"] > 0, has_workers
                )
                self.assertEqual(db.execute(TOTAL).fetchall(), total)
            self.assertEqual(shell(db, "rm /dev/shm/filler; ls /dev/shm | wc -l"), files)


if __name__ == "__main__":
    main()
