#!/usr/bin/python3
"""hwc among other libraries, in a dump, after DROP EXTENSION, and in an ordinary role's hands."""

import subprocess
import unittest

import psycopg
from support import connect, main, notices_of, other_cluster, value
from support.operators import OPERATORS, SETTINGS, create_tables

JOIN = "SELECT count(*) FROM t a JOIN t b USING (k)"


def setUpModule():
    with connect() as connection:
        connection.execute("CREATE EXTENSION hwc")
        create_tables(connection, 6000, 100)


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


class Libraries(unittest.TestCase):
    def test_statement_statistics_and_logged_plans(self):
        twin = other_cluster("copy")
        twin.copy()
        for order in ("hwc,pg_stat_statements,auto_explain", "auto_explain,pg_stat_statements,hwc"):
            with twin.running({"shared_preload_libraries": order}), twin.connect() as connection:
                connection.execute("CREATE EXTENSION IF NOT EXISTS pg_stat_statements")
                notices = notices_of(connection)
                for operator in OPERATORS:
                    with self.subTest(operator.name, order=order):
                        self.check(connection, notices, operator)

    def check(self, connection, notices, operator):
        operator.set_up(connection, "64kB", "64MB")
        connection.execute(
            """SELECT pg_stat_statements_reset(); SET pg_stat_statements.track_planning = on;
            SET auto_explain.log_analyze = on; SET auto_explain.log_verbose = on;
            SET auto_explain.log_level = notice; SET auto_explain.log_min_duration = 0"""
        )
        answer = operator.stock_answer(connection)
        notices.clear()
        self.assertEqual(value(connection, operator.query), answer)
        self.assertIn("Custom Scan (Hwc", notices[-1][1])

        # With hwc or without, it is one statement.
        counts = "SELECT plans, calls, rows FROM pg_stat_statements WHERE query ~ '^SELECT sum'"
        self.assertEqual(connection.execute(counts).fetchall(), [(2, 2, 2)])


class Dump(unittest.TestCase):
    def assert_works(self, with_hwc):
        with connect(dbname="original") as connection:
            connection.execute(SETTINGS)
            plan = str(connection.execute(f"EXPLAIN {JOIN}").fetchall())
            self.assertEqual("HwcRadixJoin" in plan, with_hwc)
            self.assertEqual(value(connection, JOIN), 6000)
            if with_hwc:
                self.assertEqual(value(connection, "TABLE sorted"), [1, 2])
                self.assertEqual(value(connection, "SELECT count(*) FROM pg_foreign_table"), 1)

    def test_restore_and_drop(self):
        run("createdb", "original")
        with connect(dbname="original") as connection:
            create_tables(connection, 6000, 0)
            connection.execute(
                """CREATE EXTENSION hwc; SELECT hwc_enable(); SELECT hwc_publish('t');
                CREATE MATERIALIZED VIEW sorted AS SELECT hwc_sort(ARRAY[2, 1]);
                CREATE SERVER far FOREIGN DATA WRAPPER hwc_fdw OPTIONS (transport 'tcp');
                CREATE FOREIGN TABLE far (id int) SERVER far OPTIONS (published 'true')"""
            )
        dump = run("pg_dump", "-Fc", "original")
        run("dropdb", "--force", "original")
        run("pg_restore", "--create", "--exit-on-error", "-dpostgres", input=dump)
        self.assert_works(with_hwc=True)

        with connect(dbname="original") as connection:
            connection.execute(SETTINGS)
            connection.execute(f"PREPARE old AS {JOIN}; EXECUTE old; DROP EXTENSION hwc CASCADE")
            self.assertEqual(value(connection, "EXECUTE old"), 6000)
        self.assert_works(with_hwc=False)
        self.assertNotIn(b"hwc", run("pg_dump", "--create", "--schema-only", "original"))


class Rights(unittest.TestCase):
    """Every function that anyone may call is here, or this fails."""

    REFUSED = (
        "hwc_enable()",
        "hwc_disable()",
        "hwc_enable('visitor')",
        "hwc_disable('visitor')",
        "hwc_stat_reset()",
        "hwc_calibrate()",
        "hwc_before_drop()",
        "hwc_resolve()",
        "hwc_publish('own')",
        "hwc_unpublish('t')",
        "hwc_explain_perf('TABLE t', 0)",
        "hwc_explain_perf('SELECT secret FROM guarded', 1, true)",
        "hwc_perf('DELETE FROM guarded')",
        "hwc_perf('SELECT pg_read_file(''PG_VERSION'')')",
        "hwc_perf_timeline('TABLE t')",
        r"hwc_remote_open(1, 'SELECT id FROM t', '\x00000017ffffffff')",
        "hwc_remote_image_open(1, 2, 't', '{id}', 0, false)",
        "hwc_remote_listen(65536)",
        "hwc_remote_define('mine', 'visitor', '{}', '{}')",
        "hwc_mesh(servers => '{one,two}')",
        "hwc_unmesh(servers => '{one,two}')",
        "hwc_cache('t')",
        "hwc_uncache('t')",
    )

    # These use only what the functions above have opened, or the caller's own values.
    HARMLESS = """hwc_sort hwc_stats hwc_status hwc_machine_figures hwc_published_images
        hwc_fdw_handler hwc_fdw_validator hwc_remote_version hwc_remote_locale hwc_remote_is_stopped
        hwc_remote_accept hwc_remote_filter hwc_remote_fetch hwc_remote_close hwc_remote_image_read
        hwc_remote_image_close hwc_cached_columns hwc_remote_shape hwc_remote_command
        hwc_remote_accept_packets hwc_remote_share hwc_remote_share_support
        hwc_statement_statistics"""

    # These give such a role an answer that says no.
    DECLINED = (
        "hwc_remote_image_rows('t') IS NULL",
        "hwc_remote_neighbours() = '{}'",
        "hwc_remote_reach('one')::text ~ 'lacks USAGE'",
        "hwc_remote_undefine('one') ~ 'stays'",
        "hwc_remote_listen_for_packets(65536)::text ~ 'allow_rdma is off'",
    )

    # These take messages, and their rights are tested in remote/.
    WITH_MESSAGES = """hwc_remote_insert hwc_remote_has_inbox hwc_remote_deliver
        hwc_remote_shuffle_begin hwc_remote_shuffle_keys hwc_remote_shuffle_send
        hwc_remote_shuffle_fetch hwc_remote_shuffle_deliver hwc_remote_shuffle_end
        hwc_remote_shuffle_usage"""

    @classmethod
    def setUpClass(cls):
        cls.admin = cls.enterClassContext(connect())
        cls.admin.execute(
            """CREATE ROLE visitor LOGIN; CREATE TABLE own (); ALTER TABLE own OWNER TO visitor;
            CREATE TABLE guarded AS SELECT id, s AS secret FROM t;
            ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
            CREATE POLICY few ON guarded USING (id <= 3); GRANT SELECT (id) ON guarded TO visitor;
            CREATE SERVER one FOREIGN DATA WRAPPER hwc_fdw;
            CREATE SERVER two FOREIGN DATA WRAPPER hwc_fdw; SELECT hwc_publish('t')"""
        )
        cls.visitor = cls.enterClassContext(connect(user="visitor"))

    def test_every_function_is_listed(self):
        found = value(self.admin, "SELECT array_agg(proname) FROM pg_proc WHERE proname ~ '^hwc_'")
        listed = [call.split("(")[0] for call in self.REFUSED + self.DECLINED]
        self.assertEqual(set(found), {*listed, *self.HARMLESS.split(), *self.WITH_MESSAGES.split()})

    def test_answers_that_say_no(self):
        for condition in self.DECLINED:
            self.assertTrue(value(self.visitor, f"SELECT {condition}"), condition)

    def test_refusals(self):
        for call in self.REFUSED:
            with self.subTest(call), self.assertRaises(psycopg.errors.InsufficientPrivilege):
                self.visitor.execute(f"SELECT {call}")

    def test_row_security(self):
        query = "SELECT rows FROM hwc_perf('SELECT id FROM guarded')"
        self.assertEqual(value(self.visitor, query), 3)

    def test_backends_of_others(self):
        query = f"SELECT hwc_remote_is_stopped({self.admin.info.backend_pid})"
        self.assertIsNone(value(self.visitor, query))


if __name__ == "__main__":
    main()
