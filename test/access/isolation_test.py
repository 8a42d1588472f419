#!/usr/bin/python3
"""Reads a table in each of hwc's ways while others change it, on a primary and on a standby.

A spec in specs/ must print the same with hwc as without, and that must match the pattern on
its "expect" line.
"""

import itertools
import os
import re
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
from support import ROOT, connect, main, other_cluster, value, wait_until

TABLES = """CREATE EXTENSION hwc;
    CREATE TABLE account (id int, balance int, note int)
        WITH (autovacuum_enabled = off, vacuum_truncate = off);
    CREATE INDEX ON account (id) INCLUDE (balance);
    CREATE TABLE wanted AS SELECT generate_series(1, 3000) AS w;
    CREATE SCHEMA scanned CREATE VIEW seen AS SELECT id, balance FROM public.account WHERE id > 0;
    CREATE SCHEMA joined CREATE VIEW seen AS
        SELECT w AS id, balance FROM public.wanted JOIN public.account ON id = w;
    CREATE PROCEDURE reset_accounts() LANGUAGE sql AS $$
        TRUNCATE account; INSERT INTO account SELECT w, 10 FROM wanted $$;
    CREATE PROCEDURE check_that_hwc_ran() LANGUAGE plpgsql AS $$ BEGIN
        ASSERT current_setting('hwc.enable')::bool = (SELECT sum(executions) > 0 FROM hwc_stats());
    END $$;
    CALL reset_accounts(); ANALYZE"""
TOTAL = "SELECT count(*), sum(balance) FROM seen"

# A pattern for the plan, the view's schema, and the planner's methods that are off.
WAYS = [
    (r"HwcScan\) on account", "scanned", "indexscan bitmapscan"),
    (r"HwcIndexScan(?!.*Only)", "scanned", "seqscan bitmapscan indexonlyscan"),
    (r"HwcIndexScan.*Only", "scanned", "seqscan bitmapscan"),
    (r"HwcBitmapScan", "scanned", "seqscan indexscan"),
    (r"HwcIndexJoin(?!.*Only)", "joined", "hashjoin mergejoin material memoize bitmapscan indexonlyscan"),
    (r"HwcIndexJoin.*Only", "joined", "hashjoin mergejoin material memoize bitmapscan"),
]  # fmt: skip
INDEX_WAYS = [way for way in WAYS if way[0].startswith("HwcHashIndex")]


def options_for(way, enable=True):
    _, schema, methods = way
    settings = ["session_preload_libraries=hwc", "hwc.force=on", f"hwc.enable={enable}", "jit=off"]
    settings += [f"search_path={schema},public", "hwc.enable_replan=off"]
    settings += [f"enable_{method}=off" for method in methods.split()]
    return " ".join(f"-c {setting}" for setting in settings)


def setUpModule():
    with connect() as connection:
        connection.execute(TABLES)


class Case(unittest.TestCase):
    def setUp(self):
        self.writer = self.enterContext(connect())

    def write(self, *statements):
        for statement in statements:
            self.writer.execute(statement)

    def reader(self, way, **options):
        reader = self.enterContext(connect(options=options_for(way), **options))
        self.assertRegex(str(reader.execute(f"EXPLAIN {TOTAL}").fetchall()), way[0])
        return reader

    def declare(self, reader, query, enable=True):
        """A set-returning function on top, since hwc leaves an updatable cursor's scan to core."""
        cursor = f"DECLARE c NO SCROLL CURSOR FOR SELECT *, generate_series(1, 1) FROM ({query}) q"
        plan = str(reader.execute(f"EXPLAIN {cursor}").fetchall())
        self.assertEqual(bool(re.search(r"Scan\) on account", plan)), enable, plan)
        reader.execute(cursor)


class Primary(Case):
    def test_specs(self):
        pgxs = subprocess.check_output([os.environ["PG_CONFIG"], "--pgxs"], text=True)
        tester = Path(pgxs).parents[1] / "test/isolation/isolationtester"
        if not tester.exists():
            print("skip: this PostgreSQL has no isolationtester")
            return
        self.maxDiff = None
        for way in WAYS:
            self.write("CALL reset_accounts()", "VACUUM account")
            self.reader(way)
            for spec in sorted(ROOT.glob("test/access/specs/*.spec")):
                with self.subTest(spec.name, way=way[0]):
                    stock, ours = (
                        subprocess.check_output(
                            [tester, f"options='{options_for(way, enable)}'"],
                            input=spec.read_text(),
                            stderr=subprocess.STDOUT,
                            text=True,
                        )
                        for enable in (False, True)
                    )
                    self.assertEqual(ours, stock)
                    self.assertRegex(ours, re.search("# expect: (.*)", spec.read_text())[1])
                    self.assertNotIn("teardown", ours)

    def test_vacuum_under_a_cursor(self):
        """isolationtester does not notice a wait for a pin, so this cannot be a spec."""
        watcher = self.enterContext(connect())
        waits = f"""SELECT wait_event = 'BufferPin' FROM pg_stat_activity
            WHERE pid = {self.writer.info.backend_pid}"""
        for way in WAYS:
            self.write("CALL reset_accounts()", "VACUUM account")
            self.write("DELETE FROM account WHERE id % 3 = 0")
            reader = self.reader(way)
            with self.subTest(way[0]), ThreadPoolExecutor() as pool, reader.transaction():
                self.declare(reader, "TABLE seen")
                rows = reader.execute("FETCH 5 FROM c").fetchall()
                vacuum = pool.submit(self.write, "VACUUM (INDEX_CLEANUP on) account")
                wait_until(lambda vacuum=vacuum: vacuum.done() or value(watcher, waits))

                # These take the places of the deleted rows.
                watcher.execute("INSERT INTO account SELECT w, 99 FROM wanted")
                rows += reader.execute("FETCH ALL FROM c").fetchall()
                self.assertEqual(sorted(rows), [(i, 10, 1) for i in range(3000) if i % 3])

    def test_a_row_that_takes_a_dead_row_s_place_is_not_marked(self):
        """The cursor has found rows dead, and marks their entries only after VACUUM."""
        watcher = self.enterContext(connect())
        waits = f"""SELECT wait_event = 'BufferPin' FROM pg_stat_activity
            WHERE pid = {self.writer.info.backend_pid}"""
        self.addCleanup(self.write, "ALTER TABLE account SET LOGGED")
        for persistence, way in itertools.product(("LOGGED", "UNLOGGED"), INDEX_WAYS):
            self.write(f"ALTER TABLE account SET {persistence}")
            self.write("CALL reset_accounts()", "VACUUM account")
            self.write("DELETE FROM account WHERE id % 3 = 0")
            reader = self.reader(way)
            with self.subTest(way[0], persistence=persistence):
                with ThreadPoolExecutor() as pool, reader.transaction():
                    self.declare(reader, "TABLE seen")
                    reader.execute("FETCH 1000 FROM c")
                    vacuum = pool.submit(self.write, "VACUUM (INDEX_CLEANUP on) account")
                    wait_until(lambda vacuum=vacuum: vacuum.done() or value(watcher, waits))
                    with connect() as inserter:
                        inserter.execute(
                            "INSERT INTO account SELECT w, 10 FROM wanted WHERE w % 3 = 0"
                        )
                    reader.execute("FETCH ALL FROM c")
                self.assertEqual(reader.execute(TOTAL).fetchone(), (3000, 30000))

    def test_an_old_snapshot_keeps_entries_unmarked(self):
        for way in INDEX_WAYS:
            self.write("CALL reset_accounts()", "VACUUM account")
            old, new = self.reader(way), self.reader(way)
            with self.subTest(way[0]), old.transaction():
                old.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
                self.write("DELETE FROM account WHERE id % 3 = 0")
                self.assertEqual(new.execute(TOTAL).fetchone(), (2000, 20000))
                self.assertEqual(old.execute(TOTAL).fetchone(), (3000, 30000))

    def test_predicate_locks_are_core_s(self):
        self.write("CALL reset_accounts()", "VACUUM account")
        locks = """SELECT relation::regclass::text, page, tuple FROM pg_locks
            WHERE mode = 'SIReadLock' AND pid = pg_backend_pid() ORDER BY 1, 2, 3"""

        # A page holds 185 accounts, so the entries after each match point to the next page.
        for query, way in itertools.product(
            (
                "SELECT * FROM seen WHERE id > 180",
                "SELECT sum(balance) FROM seen WHERE id BETWEEN 180 AND 190",
                """SELECT count(*) FROM wanted
                    WHERE w = 184 + 0 * w AND EXISTS (SELECT FROM account WHERE id > w)""",
            ),
            INDEX_WAYS,
        ):
            taken = []
            for enable in (False, True):
                with connect(options=options_for(way, enable)) as reader:
                    reader.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
                    self.declare(reader, query, enable)
                    reader.execute("FETCH 5 FROM c")
                    taken.append(reader.execute(locks).fetchall())
                    reader.execute("ROLLBACK")
            self.assertEqual(taken[1], taken[0], (way[0], query))

    def test_a_unique_key_that_a_snapshot_sees_twice_is_joined_once(self):
        self.write("CREATE TABLE code AS SELECT w AS id, 1 AS version FROM wanted")
        self.write("CREATE UNIQUE INDEX ON code (id)", "ANALYZE code")
        self.addCleanup(self.write, "DROP TABLE code")
        reader = self.reader(WAYS[4])
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        self.write("DELETE FROM code WHERE id = 7")
        reader.execute("INSERT INTO code VALUES (7, 2)")
        for condition in ("true", "version > 0", "version > 1"):
            query = (
                f"SELECT version FROM wanted LEFT JOIN code ON id = w AND {condition} WHERE w < 9"
            )
            reader.execute("SET hwc.enable = off")
            expected = reader.execute(query).fetchall()
            reader.execute("SET hwc.enable = on")
            self.assertIn("HwcIndexJoin", str(reader.execute(f"EXPLAIN {query}").fetchall()))
            self.assertEqual(reader.execute(query).fetchall(), expected)
        reader.execute("ROLLBACK")


class Standby(Case):
    def replay(self, *statements):
        # A commit makes sure that the log is sent.
        self.write(*statements, "CREATE TABLE mark (); DROP TABLE mark")
        position = value(self.writer, "SELECT pg_current_wal_flush_lsn()")
        wait_until(lambda: value(self.watcher, f"SELECT pg_last_wal_replay_lsn() >= '{position}'"))

    def test_reads_during_replay(self):
        standby = other_cluster("standby")
        self.write("CALL reset_accounts()", "VACUUM account")
        standby.copy("--write-recovery-conf")
        self.enterContext(standby.running({"max_standby_streaming_delay": "0"}))
        self.watcher = self.enterContext(connect(host=standby.directory))
        readers = [self.reader(way, host=standby.directory) for way in WAYS]

        def assert_totals(*expected):
            for reader in readers:
                self.assertEqual(reader.execute(TOTAL).fetchone(), expected)

        for reader in readers:
            reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        assert_totals(3000, 30000)
        with connect() as holder:
            # This snapshot keeps the primary from removing what the standby's still see.
            holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
            self.replay(
                "UPDATE account SET balance = 11 WHERE id % 3 = 1",
                "DELETE FROM account WHERE id % 3 = 0",
                "VACUUM account",
            )
            assert_totals(3000, 30000)

        self.replay("VACUUM (INDEX_CLEANUP on) account")
        for reader in readers:
            with self.assertRaisesRegex(psycopg.Error, "conflict with recovery"):
                reader.execute(TOTAL)
        readers = [self.reader(way, host=standby.directory) for way in WAYS]
        assert_totals(2000, 21000)

        spilling = "SELECT count(DISTINCT md5(id::text) || repeat(balance::text, 50)) FROM seen"
        readers[0].execute("SET work_mem = '64kB'")
        self.assertEqual(value(readers[0], spilling), 2000)
        self.assertTrue(value(readers[0], "SELECT sum(spills) FROM hwc_stats()"))
        self.assertEqual(value(readers[0], f"SELECT rows FROM hwc_perf('{TOTAL}')"), 1)


if __name__ == "__main__":
    main()
