#!/usr/bin/python3
"""hwc_cache(), hwc_uncache(), hwc_cached and the cache's status; and memory going back after DDL."""

import itertools
import re
import threading

import psycopg
from support import connect, main, notices_of, other_cluster, value, wait_until
from support.cache_memory import (
    KB,
    CacheCase,
    cached,
    create_table,
    pages_of,
    scan,
    set_cache_size,
    status,
)


def setUpModule():
    with connect() as db:
        db.execute("CREATE ROLE owner; CREATE ROLE visitor")
        create_table(db, "t")


class Case(CacheCase):
    def table(self, name, rows=5000):
        create_table(self.db, name, rows)
        self.addCleanup(self.sql, f"DROP TABLE IF EXISTS {name} CASCADE")

    def role(self, name):
        """A connection that fails rather than wait for a lock for ever."""
        connection = self.connect()
        connection.execute(f"SET ROLE {name}; SET lock_timeout = '20s'")
        return connection

    def assert_fails(self, db, call, sqlstate, message=""):
        with self.subTest(call):
            with self.assertRaisesRegex(psycopg.Error, message) as caught:
                db.execute(f"SELECT {call}")
            self.assertEqual(caught.exception.sqlstate, sqlstate)


class Functions(Case):
    def test_fill_and_drop(self):
        pages = pages_of(self.db, "t")
        self.sql("SELECT hwc_cache('t', columns => '{b, a, b}')")
        self.assertEqual(cached(self.db), {"t.a": pages, "t.b": pages})
        self.assertEqual(scan(self.db, "t", "sum(a)"), pages)
        hits = self.sql("SELECT attname, hits FROM hwc_cached").fetchall()
        self.assertEqual(hits, [("a", pages), ("b", 0)])

        self.sql("SELECT hwc_cache('t')")
        self.assertEqual(len(cached(self.db)), 4)
        listed = value(self.db, "SELECT sum(bytes)::float8 FROM hwc_cached")
        self.assertTrue(0.9 * self.used() < listed <= self.used())

        self.sql("SELECT hwc_uncache('t')")
        self.assertEqual(self.used(), 0)
        self.assertEqual(scan(self.db, "t"), 0)
        self.assertEqual(cached(self.db), {})

    def test_changed_pages_are_filled_again(self):
        self.table("changed", 20_000)
        self.sql("SELECT hwc_cache('changed')")
        self.connect().execute("UPDATE changed SET a = 0 WHERE small = 1")
        self.sql("SELECT hwc_cache('changed')")
        self.assertEqual(scan(self.db, "changed"), pages_of(self.db, "changed"))

    def test_members(self):
        self.addCleanup(self.sql, "DROP TABLE whole, parent CASCADE")
        self.sql(
            """CREATE TABLE whole (k int, v text) PARTITION BY LIST (k);
            CREATE TABLE middle PARTITION OF whole FOR VALUES IN (1, 2) PARTITION BY LIST (k);
            CREATE TABLE one (gone int, v text, k int); ALTER TABLE one DROP gone;
            ALTER TABLE middle ATTACH PARTITION one FOR VALUES IN (1);
            CREATE TABLE empty PARTITION OF middle FOR VALUES IN (2);
            CREATE UNLOGGED TABLE other PARTITION OF whole DEFAULT;
            INSERT INTO whole VALUES (1, 'a'), (3, 'c'); ALTER TABLE whole OWNER TO owner;
            CREATE TABLE parent AS SELECT 1 x; CREATE TABLE child (y int) INHERITS (parent);
            INSERT INTO child VALUES (2, 3); CREATE MATERIALIZED VIEW made AS TABLE parent"""
        )
        owner = self.role("owner")
        notices = notices_of(owner)
        owner.execute("SELECT hwc_cache('whole', '{v}')")
        self.assertEqual(
            [n[1] for n in notices], ['skipping "other", because it is temporary or unlogged']
        )
        self.assertEqual(set(cached(self.db)), {"one.v"})
        owner.execute("SELECT hwc_uncache('whole')")
        self.sql("SELECT hwc_cache('parent'), hwc_cache('made')")
        self.assertEqual(set(cached(self.db)), {"parent.x", "child.x", "child.y", "made.x"})

    def test_errors(self):
        db = self.connect()
        db.execute(
            """CREATE VIEW v AS SELECT 1; CREATE TEMP TABLE brief (); CREATE UNLOGGED TABLE u ();
            CREATE SERVER s FOREIGN DATA WRAPPER hwc_fdw; CREATE FOREIGN TABLE f () SERVER s"""
        )
        for relation in ("v", "f", "brief", "u", "pg_class", "pg_class_oid_index"):
            self.assert_fails(db, f"hwc_cache('{relation}')", "42809", relation)
        self.assert_fails(db, "hwc_uncache('v')", "42809")
        self.assert_fails(db, "hwc_cache(0)", "42P01")
        self.assert_fails(db, "hwc_uncache(0)", "42P01")
        self.assert_fails(db, "hwc_cache(NULL)", "22004")
        self.assert_fails(db, "hwc_cache('t', '{a, NULL}')", "22004")
        self.assert_fails(db, "hwc_cache('t', '{a, nothing}')", "42703", "nothing")
        self.assert_fails(db, "hwc_cache('t', '{ctid}')", "0A000", "system column")
        if db.info.server_version >= 180000:
            db.execute("CREATE TABLE virtual (a int, b int GENERATED ALWAYS AS (a))")
            self.assert_fails(db, "hwc_cache('virtual', '{b}')", "0A000", "virtual")
        db.execute("BEGIN; TRUNCATE t")
        self.assert_fails(db, "hwc_cache('t')", "55000", "this transaction")
        db.execute("ROLLBACK")
        self.assertEqual(self.used(), 0)

        set_cache_size(self.db, "0")
        self.assert_fails(self.db, "hwc_cache('t')", "55000", "hwc.cache_size is 0")
        self.sql("SELECT hwc_uncache('t')")

    def test_others_are_refused_before_they_queue(self):
        self.connect().execute("BEGIN; LOCK t")
        self.assert_fails(self.role("visitor"), "hwc_cache('t')", "42501")
        self.assert_fails(self.role("visitor"), "hwc_uncache('t')", "42501")

    def test_a_table_that_is_dropped_during_the_wait(self):
        self.table("doomed")
        dropper, db = self.connect(), self.connect()
        dropper.execute("BEGIN; DROP TABLE doomed")

        def commit():
            wait_until(lambda: value(self.db, "SELECT count(*) FROM pg_locks WHERE NOT granted"))
            dropper.execute("COMMIT")

        committer = threading.Thread(target=commit)
        committer.start()
        self.assert_fails(db, "hwc_cache('doomed')", "42P01")
        committer.join()

    def test_on_a_standby(self):
        standby = other_cluster("standby")
        standby.copy("--write-recovery-conf")
        with standby.running({}), standby.connect() as db:
            db.execute("SELECT hwc_cache('t', '{a}')")
            self.assertEqual(scan(db, "t"), pages_of(db, "t"))
            db.execute("SELECT hwc_uncache('t')")
            self.assertEqual(cached(db), {})


class View(Case):
    def test_rights(self):
        self.table("secret")
        self.sql("ALTER TABLE secret OWNER TO owner; SELECT hwc_cache('secret', '{a, b}')")
        visitor, owner = self.role("visitor"), self.role("owner")
        both = {"secret.a", "secret.b"}
        for change, for_visitor, for_owner in (
            ("SELECT", set(), both),
            ("GRANT SELECT (b, c) ON secret TO visitor", {"secret.b"}, both),
            ("GRANT SELECT ON secret TO visitor", both, both),
            ("ALTER TABLE secret ENABLE ROW LEVEL SECURITY", set(), both),
            ("ALTER TABLE secret FORCE ROW LEVEL SECURITY", set(), set()),
        ):
            self.sql(change)
            self.assertEqual(set(cached(visitor)), for_visitor, change)
            self.assertEqual(set(cached(owner)), for_owner, change)
        self.assertEqual(set(cached(self.db)), both)

    def test_a_schema_without_usage(self):
        self.addCleanup(self.sql, "DROP SCHEMA closed CASCADE")
        self.sql("CREATE SCHEMA closed; CREATE TABLE closed.x AS SELECT 1 a")
        self.sql("GRANT SELECT ON closed.x TO visitor; SELECT hwc_cache('closed.x')")
        self.assertEqual(cached(self.role("visitor")), {})

    def test_it_waits_for_no_lock_and_takes_none(self):
        self.sql("SELECT hwc_cache('t', '{a}')")
        db, writer = self.role("postgres"), self.connect()
        db.execute("BEGIN")
        self.assertEqual(set(cached(db)), {"t.a"})
        writer.execute("BEGIN; LOCK t NOWAIT; TRUNCATE t")
        self.assertEqual(set(cached(db)), {"t.a"})
        self.assertEqual(status(db)[0], "ok")
        db.execute("SELECT hwc_uncache('t')")

    def test_a_column_that_returns_with_another_default(self):
        self.table("altered")
        db = self.connect()
        for kind, first, second in (("int", "1", "2"), ("text", "'one'", "'one more'")):
            db.execute(f"BEGIN; ALTER TABLE altered ADD x {kind} DEFAULT {first}")
            db.execute("SELECT hwc_cache('altered', '{x}')")
            self.assertEqual(set(cached(db)), {"altered.x"})
            db.execute("ROLLBACK")
            db.execute(f"ALTER TABLE altered ADD x {kind} DEFAULT {second}")
            self.assertEqual(cached(db), {})
            db.execute("ALTER TABLE altered DROP x")


class Status(Case):
    def test_a_cache_that_is_too_small(self):
        set_cache_size(self.db, "512kB")
        db = self.connect()
        notices = notices_of(db)
        self.assertEqual(status(db), ("ok", "0 bytes used of 512 kB", None))
        db.execute("SELECT hwc_cache('t')")
        self.assertEqual(notices[0][:2], ("WARNING", 'not all of "t" fits in the column cache'))

        state, detail, remedy = status(db)
        self.assertEqual(state, "warning")
        self.assertRegex(detail, "^too small: .* used of 512 kB")
        set_cache_size(db, re.search(r"SET hwc.cache_size = '(\w+)'", remedy)[1])
        db.execute("SELECT hwc_cache('t')")
        self.assertEqual((len(notices), status(db)[0]), (1, "ok"))

    def test_a_cache_that_is_off(self):
        db = self.connect("hwc")
        db.execute("SET hwc.enable_cache = off")
        self.assertEqual(status(db)[::2], ("warning", "SET hwc.enable_cache = on;"))
        set_cache_size(db, "0")
        self.assertEqual(status(db), ("unused", "off, since hwc.cache_size is 0", None))


class MemoryGoesBack(Case):
    OUTDATING = (
        "DROP TABLE x",
        "TRUNCATE x",
        "VACUUM FULL x",
        "ALTER TABLE x ALTER a TYPE numeric",
        "ALTER TABLE x SET UNLOGGED",
    )

    def fill(self):
        self.sql("DROP TABLE IF EXISTS x")
        self.table("x", 2000)
        self.sql("SELECT hwc_cache('x')")
        self.assertGreater(self.used(), 0)

    def test_at_the_next_statement_after_the_size_is_lowered(self):
        self.sql("SELECT hwc_cache('t')")
        self.assertGreater(self.used(), 900 * KB)
        set_cache_size(self.db, "600kB")
        self.sql("SELECT 1")
        self.assertTrue(300 * KB < self.used() <= 600 * KB, self.used())
        set_cache_size(self.db, "0")
        self.sql("SELECT 1")
        self.assertEqual(self.used(), 0)

    def test_at_once_with_hwc(self):
        for statement in self.OUTDATING:
            self.fill()
            self.sql(statement)
            self.assertEqual(self.used(), 0, statement)
        self.fill()
        before = self.used()
        self.sql("ALTER TABLE x DROP a")
        self.assertLess(self.used(), before)
        self.assertEqual(set(cached(self.db)), {"x.b", "x.c", "x.small"})

    def test_at_the_next_look_without_hwc(self):
        plain = self.connect()
        for statement in self.OUTDATING:
            self.fill()
            plain.execute(statement)
            self.assertEqual((cached(self.db), self.used()), ({}, 0), statement)

    def test_not_for_what_is_rolled_back_or_harmless(self):
        self.fill()
        before = self.used()
        self.sql("BEGIN; DROP TABLE x")
        self.assertEqual(cached(self.db), {})
        self.sql("ROLLBACK")
        self.sql("BEGIN; SAVEPOINT s; TRUNCATE x; ROLLBACK TO s; COMMIT")
        self.sql("ALTER TABLE x RENAME a TO z; ALTER TABLE x ADD y int; CREATE INDEX ON x (b)")
        self.assertEqual(self.used(), before)
        self.assertIn("x.z", cached(self.db))

    def test_a_loop_of_tables_leaves_no_garbage(self):
        plain = self.connect()
        sizes = []
        for _ in range(4):
            create_table(plain, "x", 30_000)
            for _ in range(2):
                scan(self.db, "x")
            plain.execute("DROP TABLE x")
            sizes.append(self.used())
        self.assertGreater(sizes[0], 0)
        self.assertEqual(set(sizes), {sizes[0]})

    def test_a_dropped_database_or_extension(self):
        for way in ("with hwc", "without hwc", "extension"):
            self.sql("CREATE DATABASE other")
            with connect(dbname="other") as other:
                other.execute("CREATE EXTENSION hwc; CREATE TABLE x AS SELECT 1")
                other.execute("SELECT hwc_cache('x')")
                self.assertEqual(cached(self.db), {})
                self.assertGreater(self.used(), 0)
                if way == "extension":
                    other.execute("DROP EXTENSION hwc")
            (self.db if way == "with hwc" else self.connect()).execute(
                "DROP DATABASE other (FORCE)"
            )
            if way == "without hwc":
                status(self.db)
            self.assertEqual(self.used(), 0, way)

    def test_a_reader_keeps_only_its_range_and_delays_nobody(self):
        self.sql("SELECT hwc_cache('t')")
        before = self.used()
        reader = self.connect("hwc")
        reader.execute("SET hwc.force = on")

        # The rows are too long for the socket to take many.
        stream = reader.cursor().stream("SELECT a, repeat('x', 500) FROM t WHERE a <> 0")
        values = [row[0] for row in itertools.islice(stream, 5000)]
        self.sql("SELECT hwc_uncache('t')")
        self.assertTrue(0 < self.used() < before / 2, (self.used(), before))
        values += [row[0] for row in stream]
        self.assertEqual(values, value(self.connect(), "SELECT array_agg(a) FROM t"))
        reader.execute("SELECT hwc_uncache('t')")
        self.assertEqual(self.used(), 0)


if __name__ == "__main__":
    main()
