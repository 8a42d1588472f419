#!/usr/bin/python3
"""Each way in which a cached page could be taken for current although it is not.

mutants.py shows which of these tests guards which check.
"""

import itertools
import re
import unittest

import psycopg
from support import connect, main, other_cluster, value
from support.cache import (
    MINIMAL_WAL,
    CacheCase,
    Reader,
    await_replay,
    copy_frozen,
    in_order,
    promote,
    server,
    standby_of,
)

ROWS = in_order("SELECT id, v FROM t")
SNAPSHOT = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1"
PARALLEL = "SET max_parallel_workers_per_gather = 2; SET parallel_leader_participation = off"


def rows(factor=1, first=1, last=2000):
    return f"SELECT g, g * {factor} FROM generate_series({first}, {last}) g"


class Case(CacheCase):
    """The tests of a class share a server, and each has a table t that is not yet all-visible."""

    settings = None
    checksums = True

    @classmethod
    def setUpClass(cls):
        cls.cluster = cls.enterClassContext(server(cls.settings, checksums=cls.checksums))

    def setUp(self):
        super().setUp()
        self.write("CREATE TABLE t (id int, v int)", f"INSERT INTO t {rows()}")

    def old_reader(self, **options):
        reader = self.enterContext(Reader(**options))
        reader.execute(SNAPSHOT)
        return reader

    def take_turns(self, old):
        """What an old snapshot sees need not be cached."""
        for _ in range(2):
            self.assert_cached(ROWS)
            self.assertTrue(old.compare(ROWS).cached + old.compare(ROWS).cached)

    def table_pages(self):
        return value(self.writer, "SELECT pg_relation_size('t') / 8192")

    def buffers_used(self):
        """By a scan that has nothing left to find out."""
        self.assert_cached(ROWS)
        self.reader.compare(ROWS)
        return int(
            re.search(r"HwcScan.*?Buffers: shared hit=(\d+)", self.reader.plan, re.DOTALL)[1]
        )

    def need_extension(self, name):
        if not value(self.writer, f"SELECT '{name}' IN (SELECT name FROM pg_available_extensions)"):
            self.skipTest(f"this PostgreSQL has no {name}")
        self.write(f"CREATE EXTENSION {name}")


class Checks(Case):
    def test_the_map_spares_the_heap(self):
        self.assertGreaterEqual(self.buffers_used(), self.table_pages())
        self.write("VACUUM t")
        self.assertLess(self.buffers_used(), self.table_pages())

    def test_a_cleared_bit(self):
        for change in (
            "DELETE FROM t WHERE id = 7",
            "UPDATE t SET v = -1 WHERE id = 700",
            "INSERT INTO t VALUES (0, 0)",
        ):
            self.write("VACUUM (INDEX_CLEANUP on) t")
            self.assert_cached(ROWS)
            self.write(change)
            self.reader.compare(ROWS)

    def test_a_bit_that_was_set_again(self):
        self.write("VACUUM t")
        self.assert_cached(ROWS)
        self.write("DELETE FROM t WHERE id = 7", "VACUUM t")
        self.assert_cached(ROWS)
        self.assertLess(self.buffers_used(), self.table_pages())

    def test_a_bit_that_changes_under_a_cursor(self):
        self.write("VACUUM t")
        self.assert_cached(ROWS)
        self.reader.execute("BEGIN")
        self.reader.declare("c", "SELECT id, v FROM t")
        self.reader.fetch("c", 5)
        self.write("DELETE FROM t WHERE id % 100 = 0", "VACUUM t")
        self.reader.fetch("c", "ALL")
        self.assertTrue(self.reader.close("c").cached)
        self.assert_cached(ROWS)

    def test_a_changed_page(self):
        self.assert_cached(ROWS)
        self.write("DELETE FROM t WHERE id = 7")
        self.assertTrue(self.reader.compare(ROWS).cached)
        self.assert_cached(ROWS)

    def test_a_column_that_missed_a_change(self):
        """Another column's scans have brought the proofs up to date."""
        self.reader.execute("SET hwc.force = off")
        self.write(f"INSERT INTO t {rows(first=2001, last=20000)}", "VACUUM ANALYZE t")
        self.reader.execute("SELECT hwc_cache('t')")
        self.write("DELETE FROM t WHERE id % 3000 = 7", "VACUUM t")
        self.reader.execute("SELECT hwc_cache('t', '{id}')")

        # A scan that may stop does not fill the column again.
        query = in_order("SELECT v FROM t WHERE v < 15000 AND v % 10 = 7 LIMIT 99999")
        pages = self.reader.compare(query)
        self.assertTrue(pages.cached and pages.heap, self.reader.plan)

    def test_a_commit_or_an_abort_moves_no_lsn(self):
        changes = (
            "INSERT INTO t VALUES (0, 0)",
            "DELETE FROM t WHERE id = (SELECT min(id) FROM t)",
        )
        for change, end in itertools.product(changes, ("COMMIT", "ROLLBACK")):
            for steps in (
                ("BEGIN", change),
                ("BEGIN", "SAVEPOINT s", change, "RELEASE s"),
                ("BEGIN", change, "PREPARE TRANSACTION 'p'"),
            ):
                self.write(*steps)
                try:
                    self.assert_cached(ROWS)
                finally:
                    self.write(f"{end} PREPARED 'p'" if "PREPARE" in steps[-1] else end)
                self.assert_cached(ROWS)

    def test_an_updater_within_a_multixact(self):
        """The new version goes to another page, so nothing else in this one names the updater."""
        self.old_reader()  # Pruning would move the LSN.
        locker = self.enterContext(connect())
        locker.execute("BEGIN; SELECT FROM t WHERE id = 7 FOR KEY SHARE")
        self.write("BEGIN", "UPDATE t SET v = -1 WHERE id = 7")
        locker.execute("COMMIT")
        self.assert_cached(ROWS)
        self.write("COMMIT")
        self.assert_cached(ROWS)

    def test_an_old_snapshot_and_a_new_one_take_turns(self):
        for change in ("INSERT INTO t VALUES (0, 0)", "DELETE FROM t WHERE id = 7"):
            old = self.old_reader()
            self.write(change)
            self.take_turns(old)
            old.execute("COMMIT")

    def test_an_imported_snapshot(self):
        exported = value(self.old_reader().connection, "SELECT pg_export_snapshot()")
        self.write("UPDATE t SET v = -1 WHERE id % 500 = 0")
        importer = self.enterContext(Reader())
        importer.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        importer.execute(f"SET TRANSACTION SNAPSHOT '{exported}'")
        self.take_turns(importer)

    def test_a_new_tuple_in_an_old_one_s_place(self):
        self.assert_cached(ROWS)
        self.write("DELETE FROM t", "VACUUM (TRUNCATE off) t", f"INSERT INTO t {rows(-1)}")
        self.assert_cached(ROWS)

    def test_as_many_tuples_of_one_inserter(self):
        self.reader.execute("BEGIN", "DELETE FROM t WHERE id = 7")
        self.assert_cached(ROWS)
        self.reader.execute("ROLLBACK", "DELETE FROM t WHERE id = 8")
        self.assert_cached(ROWS)

    def test_uncommitted_rows_are_not_cached(self):
        self.assert_cached(ROWS)
        self.reader.execute("BEGIN", "INSERT INTO t VALUES (0, 0)")
        for _ in range(2):
            self.assertEqual(self.reader.compare(ROWS).heap, 1)
        self.assert_cached(ROWS, self.enterContext(Reader()))

    def test_a_statement_that_changes_what_it_scans(self):
        self.write("VACUUM t")
        self.assert_cached(ROWS)
        self.reader.execute("INSERT INTO t SELECT id, v FROM t")
        self.assertTrue(self.reader.pages().cached)
        self.assertEqual(value(self.writer, "SELECT count(*) FROM t"), 4000)

    def test_what_moves_only_the_lsn_costs_no_page(self):
        self.write("DELETE FROM t WHERE id % 3 = 0")
        self.assert_cached(ROWS)
        for statement in (
            "SELECT FROM t FOR UPDATE",
            "CHECKPOINT; SELECT FROM t FOR SHARE",
            "BEGIN; DELETE FROM t; ROLLBACK",
            "VACUUM t",
            "VACUUM FREEZE t",
        ):
            self.write(statement)
            self.assertEqual(self.reader.compare(ROWS).heap, 0, statement)

    def test_truncation_by_vacuum_and_regrowth(self):
        self.write("VACUUM t")
        for factor, vacuum in ((2, "SELECT"), (3, "VACUUM t")):
            self.assert_cached(ROWS)
            self.write("DELETE FROM t WHERE id > 300", "VACUUM t")
            self.assertEqual(self.table_pages(), 2)
            self.write(f"INSERT INTO t {rows(factor, first=301)}", vacuum)
        self.assert_cached(ROWS)

    def test_a_truncated_map(self):
        self.need_extension("pg_visibility")
        self.write("VACUUM t")
        for id_, vacuum in ((7, "SELECT"), (8, "VACUUM t")):
            self.assert_cached(ROWS)
            self.write("SELECT pg_truncate_visibility_map('t')")
            self.write(f"DELETE FROM t WHERE id = {id_}", vacuum)
        self.assert_cached(ROWS)

    def test_a_map_that_is_wrong(self):
        """Stock's sequential scan does not depend on the map."""
        self.write("VACUUM t", "CHECKPOINT")
        path = self.cluster.data / value(self.writer, "SELECT pg_relation_filepath('t') || '_vm'")
        all_visible = path.read_bytes()
        self.write("DELETE FROM t WHERE id = 7", "CHECKPOINT")
        path.write_bytes(all_visible)
        self.cluster.restart()
        with Reader() as reader, connect() as writer:
            self.assert_cached(ROWS, reader)
            writer.execute("DELETE FROM t WHERE id = 8")
            reader.compare(ROWS)

    def test_surgery(self):
        self.need_extension("pg_surgery")
        freeze = "SELECT heap_force_freeze('t', ARRAY(SELECT ctid FROM t))"
        self.write("VACUUM t", freeze)
        self.assert_cached(ROWS)

        # A new tuple in each place, and all with the same xmin as before
        self.write("DELETE FROM t", "VACUUM t", f"INSERT INTO t {rows(-1)}", freeze, "VACUUM t")
        self.assert_cached(ROWS)
        self.write("SELECT heap_force_kill('t', '{\"(0,7)\"}')", "DELETE FROM t WHERE id = 8")
        self.assert_cached(ROWS)
        self.write("SELECT heap_force_freeze('t', '{\"(0,8)\"}')")
        self.assert_cached(ROWS)


class ChecksWithoutChecksums(Checks):
    checksums = False

    def test_bits_that_truncation_has_cleared(self):
        """In recent minor releases, nothing else clears a bit without moving the map's LSN."""
        self.write("DELETE FROM t WHERE ctid > '(2,0)'", "VACUUM (FREEZE, TRUNCATE off) t")
        self.assert_cached(ROWS)
        self.write("VACUUM t", f"INSERT INTO t {rows(2, first=301)}")
        self.reader.compare(ROWS)


class Serializable(Case):
    def test_every_page_is_locked(self):
        self.write("VACUUM t")
        self.assert_cached(ROWS)
        self.reader.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
        self.assertGreaterEqual(self.buffers_used(), self.table_pages())

    def outcomes(self, schedule, write, query, enable):
        """Two transactions each read, write and commit.  Gives each step's result and locks."""
        locks = """SELECT locktype FROM pg_locks
            WHERE mode = 'SIReadLock' AND pid = pg_backend_pid() AND relation = 't'::regclass"""
        self.write("TRUNCATE t", f"INSERT INTO t {rows(last=700)}", "VACUUM t")
        self.assert_cached(ROWS)
        steps = [iter((query, write.format(id_), "COMMIT")) for id_ in (7, 600)]
        outcomes = []
        for reader in self.pair:
            reader.execute(f"SET hwc.enable = {enable}", "BEGIN ISOLATION LEVEL SERIALIZABLE")
        for turn in schedule:
            reader, step = self.pair[turn], next(steps[turn])
            try:
                cursor = reader.execute(step)
                if step == query:
                    self.assertEqual(reader.pages().cached > 0, enable, reader.plan)
                    outcomes += cursor.fetchall() + reader.execute(locks).fetchall()
                outcomes.append(cursor.statusmessage)
            except psycopg.Error as error:
                outcomes.append(error.sqlstate)
        return outcomes

    def test_conflicts_are_stock_s(self):
        self.pair = [self.enterContext(Reader()) for _ in range(2)]
        schedules = [(0, *rest) for rest in sorted(set(itertools.permutations((0, 0, 1, 1, 1))))]
        failures = 0
        for write, query in (
            ("UPDATE t SET v = 0 WHERE id = {}", "SELECT sum(v) FROM t"),
            ("DELETE FROM t WHERE id = {}", "SELECT count(*) FROM t"),
            ("INSERT INTO t VALUES ({}, -1)", "SELECT count(*) FROM t WHERE v < 0"),
        ):
            for schedule in schedules:
                stock, ours = (self.outcomes(schedule, write, query, on) for on in (False, True))
                self.assertEqual(ours, stock, (write, schedule))
                failures += "40001" in stock
        self.assertEqual(failures, 27)


class Refusals(Case):
    def test_unlogged_and_temporary_tables(self):
        self.assert_cached(ROWS)
        self.write("ALTER TABLE t SET UNLOGGED", "VACUUM t")
        self.assert_uncached(ROWS)
        self.write("DELETE FROM t WHERE id = 7", "ALTER TABLE t SET LOGGED")
        self.assert_cached(ROWS)
        self.reader.execute(f"CREATE TEMP TABLE t (id, v) AS {rows()}")
        self.assert_uncached(ROWS)

    def test_a_catalog_is_updated_in_place(self):
        query = "SELECT sum(reltuples), sum(relpages) FROM pg_class"
        self.write("VACUUM pg_class")
        self.reader.compare(query)
        self.write("ANALYZE t")
        self.assert_uncached(query)

    def test_a_heap_under_another_name(self):
        self.write("CREATE ACCESS METHOD other TYPE TABLE HANDLER heap_tableam_handler")
        self.addCleanup(self.write, "DROP ACCESS METHOD other CASCADE")
        self.assert_cached(ROWS)
        self.write("DELETE FROM t WHERE id = 7", "ALTER TABLE t SET ACCESS METHOD other")
        self.assert_cached(ROWS)

    def test_a_file_that_is_new(self):
        """The second COPY appends to an all-visible page, and TRUNCATE then keeps the file."""
        for start in ("TRUNCATE t", "DROP TABLE t; CREATE TABLE t (id int, v int)"):
            self.reader.execute("BEGIN", start)
            for before, factor in (("SELECT", 1), ("SELECT", 2), ("TRUNCATE t", 3)):
                self.reader.execute(before)
                copy_frozen(self.reader.connection, "t", rows(factor))
                self.assert_uncached(ROWS)
            self.reader.execute("COMMIT")
            self.assert_cached(ROWS)

    def load_in_parallel(self, query, scan):
        self.reader.execute(PARALLEL, "BEGIN")
        for factor in (1, 2):
            self.reader.execute("TRUNCATE t")
            copy_frozen(self.reader.connection, "t", rows(factor))
            self.reader.execute("ANALYZE t")
            self.reader.compare(query)
            self.assertRegex(self.reader.plan, rf"(?s)Gather.*->  {scan} \(HwcScan\) on t")

    def test_a_new_file_in_a_parallel_scan(self):
        self.load_in_parallel("SELECT sum(v) FROM t", "Parallel Custom Scan")

    def test_a_new_file_that_a_worker_scans_alone(self):
        self.write(f"CREATE TABLE shared (id, w) AS {rows(last=20000)}", "ANALYZE shared")
        self.write("ALTER TABLE t SET (parallel_workers = 0)")
        self.load_in_parallel("SELECT sum(v) FROM shared LEFT JOIN t USING (id)", "Custom Scan")

    def test_a_new_file_that_is_rolled_back(self):
        self.assert_cached(ROWS)
        self.reader.execute("BEGIN", "SAVEPOINT s", "TRUNCATE t", f"INSERT INTO t {rows(2)}")
        self.assert_uncached(ROWS)
        self.reader.execute("ROLLBACK TO s")
        self.assert_cached(ROWS)


class ExpiringSnapshots(unittest.TestCase):
    def test_old_snapshot_threshold(self):
        with server(), connect() as connection:
            if connection.info.server_version >= 170000:
                return
            connection.execute(f"CREATE TABLE public.expiring (id, v) AS {rows()}")
        with server({"old_snapshot_threshold": "60"}), Reader() as reader:
            pages = [reader.compare("SELECT sum(v) FROM expiring") for _ in range(2)]
            reader.execute("DROP TABLE expiring")
        self.assertTrue(pages[1].heap and not pages[1].cached)


class MinimalWal(Case):
    settings = MINIMAL_WAL

    def load(self, factor):
        self.write("BEGIN", "TRUNCATE t")
        copy_frozen(self.writer, "t", rows(factor, last=20000))
        self.write("COMMIT")

    def test_pages_without_an_lsn(self):
        for factor, vacuum in ((1, "SELECT"), (2, "VACUUM t")):
            self.load(factor)
            self.assert_cached(ROWS)
            self.write("DELETE FROM t WHERE id = 7", vacuum)
            self.assert_cached(ROWS)

    def test_a_zeroed_page_has_none_either(self):
        """From version 16 on, COPY extends a table by more pages than it fills."""
        self.load(1)
        self.assert_cached(ROWS)
        self.write("DELETE FROM t", "VACUUM t")
        self.write(f"COPY ({rows(last=5000)}) TO '{self.cluster.directory}/rows'")
        self.write(f"COPY t FROM '{self.cluster.directory}/rows'")
        self.assert_cached(ROWS)

    test_a_file_that_is_new = Refusals.test_a_file_that_is_new


class Keys(Case):
    def test_a_column_s_number_returns_after_a_rollback(self):
        self.write("VACUUM t")
        for definition in (
            "int DEFAULT 1",
            "int DEFAULT 2",
            "int",
            "int DEFAULT 0",
            "text DEFAULT 'a'",
            "text DEFAULT 'b'",
            "text DEFAULT ''",
            "text",
            "numeric DEFAULT 1.0",
            "numeric DEFAULT 1.00",
        ):
            self.reader.execute("BEGIN", f"ALTER TABLE t ADD c {definition}")
            self.assert_cached(in_order("SELECT id, c FROM t"))
            self.reader.execute("ROLLBACK")

    def test_defaults_of_two_types_that_have_the_same_bits(self):
        for definition, number in (("int8", -4616189618054758400), ("float8", -1)):
            self.reader.execute("BEGIN", f"ALTER TABLE t ADD c {definition} DEFAULT {number}")
            self.assert_cached(f"SELECT count(*) FROM t WHERE c = '{number}'")
            self.reader.execute("ROLLBACK")

    def test_a_default_that_changes_later(self):
        self.write("ALTER TABLE t ADD c int DEFAULT 1", "ALTER TABLE t ALTER c SET DEFAULT 2")
        self.write(f"INSERT INTO t {rows()}")
        self.assert_cached(in_order("TABLE t"))
        self.write("ALTER TABLE t DROP c", "ALTER TABLE t ADD c int DEFAULT 3")
        self.assert_cached(in_order("TABLE t"))

    def test_a_type_that_changes_without_a_rewrite(self):
        """As an oid, a negative integer is large."""
        self.write("UPDATE t SET v = -v")
        self.assert_cached("SELECT count(*), max(v) FROM t WHERE v < 0")
        self.write("ALTER TABLE t ALTER v TYPE oid")
        self.assert_cached("SELECT count(*), max(v) FROM t WHERE v > 5")

    def test_a_collation_that_changes(self):
        other = value(self.writer, "SELECT max(collname) FROM pg_collation WHERE collname ~ '^und'")
        self.write("CREATE TABLE w AS SELECT chr(65 + id % 26 + id / 1000 * 32) AS c FROM t")
        for collation in ("C", other or "POSIX"):
            self.write(f'ALTER TABLE w ALTER c TYPE text COLLATE "{collation}"')
            self.assert_cached("SELECT count(*), min(c), max(c) FROM w WHERE c < 'b'")

    def test_a_renamed_enum_value(self):
        self.write("CREATE TYPE mood AS ENUM ('low', 'high')")
        self.write("CREATE TABLE e AS SELECT (enum_range(NULL::mood))[1 + id % 2] AS m FROM t")
        self.assert_cached(in_order("TABLE e"))
        self.write("ALTER TYPE mood RENAME VALUE 'low' TO 'calm'")
        self.write("ALTER TYPE mood ADD VALUE 'gloomy' BEFORE 'calm'")
        self.assertEqual(self.reader.compare(in_order("TABLE e")).heap, 0)
        self.assert_cached("SELECT count(*) FROM e WHERE m > 'gloomy'")

    def test_a_rewrite_that_keeps_every_xmin(self):
        self.write("CREATE INDEX backwards ON t (id DESC)")
        self.reader.execute("SET enable_indexscan = off")
        for rewrite in (
            "CLUSTER t USING backwards",
            "VACUUM FULL t",
            "ALTER TABLE t ALTER v TYPE int USING -v",
        ):
            self.assert_cached(ROWS)
            self.write(rewrite)
        self.assert_cached(ROWS)

    def test_tables_of_one_inserter(self):
        self.write(f"CREATE TABLE a (id, v) AS {rows(2)}; CREATE TABLE b (id, v) AS {rows(3)}")
        for query in ("SELECT id FROM a", "SELECT v FROM a", "SELECT v FROM b"):
            self.assert_cached(in_order(query))

    def test_a_database_that_returns_with_the_same_oids(self):
        self.write("CREATE DATABASE original")
        self.addCleanup(self.write, "DROP DATABASE original")
        with connect(dbname="original") as original:
            original.execute(f"CREATE EXTENSION hwc; CREATE TABLE t (id, v) AS {rows()}")
            original.execute("VACUUM t")
        for id_ in (7, 8):
            self.write("CREATE DATABASE copy TEMPLATE original OID 99999 STRATEGY file_copy")
            with Reader(dbname="copy") as reader:
                reader.execute(f"DELETE FROM t WHERE id = {id_}", "VACUUM t")
                self.assert_cached(ROWS, reader)
            self.write("DROP DATABASE copy")


class Standby(Case):
    def setUp(self):
        super().setUp()
        self.write("VACUUM t")
        self.standby = self.enterContext(standby_of(self.cluster))
        self.replayer = self.enterContext(self.standby.connect())
        self.reader = self.enterContext(Reader(host=self.standby.directory))

    def replay(self, *statements):
        self.write(*statements)
        await_replay(self.writer, self.replayer)

    def test_replay_and_promotion(self):
        self.assertLess(self.buffers_used(), self.table_pages())

        # A snapshot on the primary keeps VACUUM from ending the standby's old one.
        holder = self.old_reader()
        old = self.old_reader(host=self.standby.directory)
        self.replay("INSERT INTO t VALUES (0, 0)", "VACUUM t")
        self.take_turns(old)

        # This VACUUM removes nothing.  It only sets the bit, which the old snapshot must not see.
        holder.execute("COMMIT")
        self.replay("VACUUM t")
        self.assert_cached(ROWS)
        with self.assertRaises(psycopg.OperationalError):
            old.compare(ROWS)

        self.replay("DELETE FROM t WHERE id = 7", "VACUUM t")
        self.assertLess(self.buffers_used(), self.table_pages())
        self.replay("BEGIN; DELETE FROM t WHERE id = 8; PREPARE TRANSACTION 'p'")
        holder.execute("BEGIN", "DELETE FROM t WHERE id = 900")
        old = self.old_reader(host=self.standby.directory)
        self.replay()
        self.assert_cached(ROWS)

        promote(self.replayer)
        self.assertEqual(self.reader.compare(ROWS).heap, 0)
        self.replayer.execute("COMMIT PREPARED 'p'")
        self.replayer.execute("UPDATE t SET v = -1 WHERE id = 900")
        self.replayer.execute("VACUUM t")
        self.take_turns(old)


class Wraparound(Case):
    @classmethod
    def setUpClass(cls):
        """Makes a cluster whose transaction ids are about to wrap around."""
        cls.cluster = other_cluster("wrapping")
        cls.cluster.create()
        cls.addClassCleanup(cls.cluster.run, "rm", "-rf", cls.cluster.directory)
        with server(checksums=False, cluster=cls.cluster), cls.cluster.connect() as connection:
            connection.execute("VACUUM FREEZE")
        first = str(2**32 - 20)
        cls.cluster.run("pg_resetwal", "-x", first, "-u", first, cls.cluster.data)
        cls.cluster.run("truncate", "-s", "256K", cls.cluster.data / "pg_xact/0FFF")
        cls.enterClassContext(server(checksums=False, cluster=cls.cluster))

    def setUp(self):
        self.writer = self.enterContext(self.cluster.connect())
        self.reader = self.enterContext(Reader(host=self.cluster.directory))
        self.write(f"CREATE TABLE t (id, v) AS {rows()}")

    def test_snapshots_on_both_sides(self):
        old = []
        for step in range(5):
            old.append(self.old_reader(host=self.cluster.directory))
            for id_ in range(step * 400, step * 400 + 8):
                self.write(f"UPDATE t SET v = -v WHERE id = {id_ + 1}")
            self.assert_cached(ROWS)
            for reader in old:
                reader.compare(ROWS)
        self.assertGreater(value(self.writer, "SELECT txid_current()"), 2**32)


if __name__ == "__main__":
    main()
