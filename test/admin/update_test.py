#!/usr/bin/python3
"""A database of version 1.0 under this library, before and after ALTER EXTENSION hwc UPDATE."""

import hashlib
import subprocess
import unittest

import psycopg
from support import ROOT, connect, main, this_server, value

# Everything that belongs to the extension, with its definition, privileges and comment
MEMBERS = """
    SELECT pg_describe_object(classid, objid, 0), pg_get_functiondef(p.oid), pg_get_viewdef(c.oid),
           p.proacl::text, c.relacl::text, obj_description(objid, classid::regclass::text), extversion
    FROM pg_depend JOIN pg_extension e ON e.oid = refobjid AND extname = 'hwc' AND deptype = 'e'
    LEFT JOIN pg_proc p ON p.oid = objid AND classid = 'pg_proc'::regclass
    LEFT JOIN pg_class c ON c.oid = objid AND classid = 'pg_class'::regclass
    ORDER BY 1"""

USER_OBJECTS = f"""
    CREATE ROLE owner; CREATE ROLE visitor; GRANT EXECUTE ON FUNCTION hwc_publish TO owner;
    CREATE TABLE t AS SELECT i, i % 10 AS k FROM generate_series(1, 5000) i;
    ALTER TABLE t OWNER TO owner; SELECT hwc_publish('t'), hwc_enable();
    CREATE SERVER self FOREIGN DATA WRAPPER hwc_fdw
        OPTIONS ({this_server()}, dbname 'old');
    CREATE USER MAPPING FOR PUBLIC SERVER self;
    CREATE FOREIGN TABLE live (i int) SERVER self OPTIONS (table_name 't');
    CREATE FOREIGN TABLE image (i int) SERVER self OPTIONS (table_name 't', published 'true');
    CREATE VIEW images AS TABLE hwc_published; GRANT SELECT ON images TO visitor;
    CREATE VIEW machine AS TABLE hwc_machine;
    CREATE VIEW stats AS SELECT * FROM hwc_stats();
    CREATE VIEW status AS SELECT * FROM hwc_status();
    CREATE VIEW sorted AS SELECT hwc_sort(ARRAY[2, 1]);
    CREATE VIEW report AS SELECT * FROM hwc_explain_perf('TABLE t');
    CREATE VIEW nodes AS SELECT * FROM hwc_perf('TABLE t');
    CREATE VIEW timeline AS SELECT * FROM hwc_perf_timeline('SELECT pg_sleep(0.02)')"""


# Calls of version 1.0.  The last two stand for drivers that send no type, or varchar.
OLD_CALLS = [
    call.replace("QUERY", query)
    for query in ("'SELECT'", "'SELECT'::text", "'SELECT'::name", "%(q)s", "'SELECT'::varchar")
    for call in (
        "hwc_explain_perf(QUERY)",
        "hwc_explain_perf(QUERY, '0')",
        "hwc_explain_perf(QUERY, 0::int2, 'on', 'json')",
        "hwc_explain_perf(QUERY, 0, true, 'json'::varchar)",
        "hwc_explain_perf(QUERY, compare => true)",
        "hwc_explain_perf(format => 'html', query => QUERY)",
        "hwc_perf(QUERY)",
        "hwc_perf(QUERY, '1')",
        "hwc_perf(runs => 0, query => QUERY)",
        "hwc_perf_timeline(QUERY)",
        "hwc_perf_timeline(query => QUERY)",
    )
]


def new_database(name, version=""):
    with connect() as admin:
        admin.execute(f"CREATE DATABASE {name}")
    connection = connect(dbname=name)
    connection.execute(f"CREATE EXTENSION hwc {version}")
    return connection


class Update(unittest.TestCase):
    def assert_works(self):
        with connect(dbname="old") as db:
            db.execute("SET hwc.force = on; SET enable_mergejoin = off")
            self.assertEqual(value(db, "SELECT count(*) FROM t a JOIN t b USING (i)"), 5000)
            self.assertEqual(value(db, "SELECT executions FROM stats WHERE operator = 'join'"), 1)
            for table in ("live", "image"):
                self.assertEqual(value(db, f"SELECT max(i) FROM {table}"), 5000)
            for view in ("machine", "status", "sorted", "report", "nodes", "timeline"):
                self.assertNotEqual(db.execute(f"TABLE {view}").fetchall(), [], view)
            self.assertEqual(value(db, "SELECT rows FROM images"), 5000)
            db.execute("SET ROLE visitor")
            self.assertEqual(value(db, "SELECT count(*) FROM images"), 0)
            db.execute("SET ROLE owner; SELECT hwc_publish('t')")

    def test_before_and_after(self):
        with new_database("old", "VERSION '1.0'") as old, new_database("fresh") as fresh:
            old.execute(USER_OBJECTS)
            self.assert_works()
            old.execute("ALTER EXTENSION hwc UPDATE")
            self.assertEqual(old.execute(MEMBERS).fetchone()[-1], "1.1")
            self.assert_works()
            fresh.execute("GRANT EXECUTE ON FUNCTION hwc_publish TO owner")
            self.assertEqual(old.execute(MEMBERS).fetchall(), fresh.execute(MEMBERS).fetchall())

    def assert_reports_as_in_1_0(self, db, columns):
        for call in OLD_CALLS:
            found = str(db.execute(f"SELECT * FROM {call}", {"q": "SELECT"}).description)
            self.assertEqual(columns.setdefault(call, found), found, call)
        db.execute("SET ROLE analyst; TABLE nodes; SELECT hwc_perf('SELECT'::varchar)")
        db.execute("SET ROLE guest")
        for query in ("'SELECT'", "'SELECT'::varchar"):
            with self.assertRaises(psycopg.errors.InsufficientPrivilege):
                db.execute(f"SELECT hwc_perf({query})")
        db.execute("RESET ROLE")

    def test_reports_keep_their_calls_views_and_grants(self):
        columns = {}
        with new_database("reports", "VERSION '1.0'") as db:
            db.execute("""CREATE ROLE analyst; CREATE ROLE guest;
                REVOKE ALL ON FUNCTION hwc_perf FROM PUBLIC; GRANT ALL ON FUNCTION hwc_perf TO analyst;
                CREATE VIEW nodes AS SELECT * FROM hwc_perf('SELECT'::varchar);
                GRANT SELECT ON nodes TO analyst""")
            self.assert_reports_as_in_1_0(db, columns)
            dumps = [subprocess.check_output(["pg_dump", "-Fc", "reports"])]
            db.execute("ALTER EXTENSION hwc UPDATE")
            self.assert_reports_as_in_1_0(db, columns)
            db.execute("CREATE VIEW bound AS SELECT * FROM hwc_perf('SELECT $1', 1, '{1}')")
            dumps.append(subprocess.check_output(["pg_dump", "-Fc", "reports"]))
            for number, dump in enumerate(dumps):
                db.execute(f"CREATE DATABASE restored{number}")
                restore = ["pg_restore", "--exit-on-error", f"-drestored{number}"]
                subprocess.run(restore, input=dump, check=True)
                with connect(dbname=f"restored{number}") as restored:
                    self.assert_reports_as_in_1_0(restored, columns)
        with connect(dbname="restored1") as restored:
            restored.execute("TABLE bound")

    def test_the_released_script_is_unchanged(self):
        digest = hashlib.sha256((ROOT / "hwc--1.0.sql").read_bytes()).hexdigest()
        self.assertEqual(digest[:16], "59904aad50e5b319")


if __name__ == "__main__":
    main()
