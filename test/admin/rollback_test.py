#!/usr/bin/python3
"""Rolling hwc out to one role, and back in connections that are open."""

import time
import unittest

import psycopg
from support import SERIAL, connect, main, value
from support.rollout import JOIN, PREPARE, TABLE, joins_of, status_of, uses_hwc

STORED = "SELECT count(*) FROM pg_db_role_setting"

# Unlike the extension's own, this one outlives DROP EXTENSION.
PROBE = """CREATE SCHEMA probe; GRANT USAGE ON SCHEMA probe TO PUBLIC;
    CREATE FUNCTION probe.hwc_stats(OUT text, OUT int8, OUT int8, OUT int8) RETURNS SETOF record
    AS 'hwc' LANGUAGE C"""


def setUpModule():
    with connect() as db:
        db.execute(f"CREATE ROLE app LOGIN; CREATE ROLE other LOGIN; {TABLE}; {PROBE}")


class Rollback(unittest.TestCase):
    def setUp(self):
        self.admin = self.enterContext(connect())
        self.sql = self.admin.execute
        self.sql("CREATE EXTENSION hwc")
        self.addCleanup(self.sql, "DROP EXTENSION IF EXISTS hwc; ALTER ROLE app RESET ALL")

    def session(self, *libraries, **options):
        """It has run the join in every way, so the plans are cached."""
        db = self.enterContext(connect(*libraries, **options))
        self.assertEqual(value(db, "SELECT count(*) FROM pg_settings WHERE name = 'hwc.force'"), 1)
        db.prepare_threshold = 10**9
        db.execute(
            f"""{SERIAL}; SET search_path = probe, public; SET hwc.force = on; {PREPARE};
            SET hwc.enable_cache = off; SET plan_cache_mode = force_generic_plan"""
        )
        self.assert_use(True, db)
        return db

    def assert_use(self, expected, *sessions):
        for db in sessions:
            used = [uses_hwc(db, JOIN, True), uses_hwc(db, "EXECUTE j(0)"), uses_hwc(db)]
            self.assertEqual(used, [expected] * 3)

    def is_active_for_new(self, role):
        with connect(user=role) as db:
            query = "SELECT setting FROM pg_settings WHERE name = 'hwc.enable'"
            return db.execute(query).fetchall() == [("on",)]

    def test_disabling_and_enabling(self):
        loaded = self.session("hwc")
        self.sql("SELECT hwc_enable()")
        preloaded = self.session(user="app")
        self.sql("BEGIN; SELECT hwc_disable(); ROLLBACK")
        self.sql("BEGIN; SAVEPOINT s; SELECT hwc_disable(); ROLLBACK TO s; COMMIT")
        with self.admin.transaction():
            self.sql("SELECT hwc_disable()")
            self.assert_use(True, loaded, preloaded)
        self.assert_use(False, loaded, preloaded)
        status, _, remedy = status_of(loaded, "this connection")
        self.assertEqual(status, "warning")
        self.session("hwc")
        self.sql(remedy)
        self.assert_use(True, loaded, preloaded)

    def test_an_open_transaction(self):
        db = self.session("hwc")
        with db.transaction():
            self.assert_use(True, db)
            before = joins_of(db)
            self.sql("SELECT hwc_disable()")
            db.execute(JOIN, prepare=True)
            self.assertEqual(joins_of(db), before)

    def test_dropping_and_creating(self):
        loaded = self.session("hwc")
        self.sql("CREATE DATABASE elsewhere")
        with connect(dbname="elsewhere") as elsewhere:
            elsewhere.execute("CREATE EXTENSION hwc; SELECT hwc_disable(); DROP EXTENSION hwc")
        self.assert_use(True, loaded)
        self.sql("DROP EXTENSION hwc")
        self.assert_use(False, loaded)
        later = self.session("hwc")
        self.sql("CREATE EXTENSION hwc VERSION '1.0'")
        self.assert_use(True, loaded, later)
        self.sql("SELECT hwc_disable()")
        self.sql("ALTER EXTENSION hwc UPDATE")
        self.assert_use(False, loaded, later)

    def test_one_role_first(self):
        self.sql("SELECT hwc_enable('app'), hwc_enable('app')")
        app = self.session(user="app")
        self.assertFalse(self.is_active_for_new("other"))
        status = status_of(self.admin, "loaded for new connections")
        self.assertEqual(status, ("ok", "only for role app", None))
        self.sql("SELECT hwc_disable('app')")
        self.assert_use(False, app)
        self.assertEqual(value(self.admin, STORED), 0)
        self.sql("SELECT hwc_enable('app')")
        self.assert_use(True, app)

    def test_all_but_one_role(self):
        self.sql("SELECT hwc_enable()")
        app, other = self.session(user="app"), self.session(user="other")
        self.sql("SELECT hwc_disable('app')")
        self.assert_use(False, app)
        self.assert_use(True, other)
        self.assertFalse(self.is_active_for_new("app"))
        self.sql("SELECT hwc_enable('app')")
        self.assert_use(True, app)
        self.assertEqual(value(self.admin, STORED), 1)

    def test_alter_role(self):
        preload = "ALTER ROLE app SET session_preload_libraries = hwc"
        self.sql(preload)
        app = self.session(user="app")
        self.assertEqual(status_of(app, "loaded for new connections")[1], "only for role app")
        for change, undo in (
            ("ALTER ROLE app RESET session_preload_libraries", preload),
            ("ALTER ROLE app SET hwc.enable = off", "ALTER ROLE app RESET hwc.enable"),
            ("DROP EXTENSION hwc", "CREATE EXTENSION hwc"),
        ):
            for has_hwc in (True, False):
                with self.subTest(change, has_hwc=has_hwc), connect() as plain:
                    (self.admin if has_hwc else plain).execute(change)

                    # Unless hwc announces a change, connections look for one each millisecond.
                    time.sleep(0 if has_hwc else 0.002)
                    self.assert_use(False, app)
                    self.sql(undo)
                    self.assert_use(True, app)

    def test_bad_roles(self):
        for function in ("hwc_enable", "hwc_disable"):
            with self.assertRaises(psycopg.errors.NullValueNotAllowed):
                self.sql(f"SELECT {function}(NULL)")
            for role in ("'nobody'", "0", "4000000000"):
                with self.assertRaises(psycopg.errors.UndefinedObject):
                    self.sql(f"SELECT {function}({role}::regrole)")


if __name__ == "__main__":
    main()
