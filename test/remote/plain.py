"""A server without hwc.  plain_suite.py repeats the other modules' tests against one."""

from psycopg import sql as pgsql
from support import value
from two_servers import TRANSPORT, Case, digest


class WithoutHwc(Case):
    """Servers "far" and "other" do not use the remote hwc."""

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.alter_far("use_remote_hwc 'off', SET transport 'auto'")
        cls.addClassCleanup(cls.alter_far, f"DROP use_remote_hwc, SET transport '{TRANSPORT}'")

    @classmethod
    def alter_far(cls, options: str) -> None:
        with cls.local.connect() as db:
            db.execute(f"ALTER SERVER far OPTIONS ({options})")

    @classmethod
    def server_sql(cls, name: str, user: str = "reader", **options: object) -> pgsql.Composed:
        return super().server_sql(
            name, user, **{"use_remote_hwc": "off", "transport": "auto"} | options
        )

    def accesses(self, sql: str) -> list[str]:
        return [node["Remote Access"] for node in self.plan(sql) if "Remote Access" in node]


class Reasons(Case):
    def test_extension_is_missing(self) -> None:
        self.add_server(dbname="template1", transport="auto", keep_connections="off")
        self.add_table("pg_am", "amname name", schema="pg_catalog")
        query = "SELECT amname FROM other.pg_am WHERE amname LIKE 'he%'"
        self.assertEqual(value(self.db, query), "heap")
        self.assertIn("not installed", self.scan(query)["Remote Access Reason"])
        self.db.execute("ALTER FOREIGN TABLE other.pg_am OPTIONS (published 'on')")
        self.fails(query, "0A000", "published table needs hwc.*not installed")

    def test_functions_may_not_be_called(self) -> None:
        for function in "hwc_remote_version", "hwc_remote_fetch":
            self.remotely(
                f"REVOKE ALL ON FUNCTION {function} FROM PUBLIC",
                f"GRANT ALL ON FUNCTION {function} TO PUBLIC",
            )
            self.add_server(transport="auto")
            scan = self.scan("SELECT * FROM other.facts WHERE name < '1'")
            self.assertIn("may not call", scan["Remote Access Reason"])
            self.assertIn("WHERE", scan["Remote SQL"])  # the locales are known to be the same
            self.doCleanups()
            self.setUp()


class Reading(WithoutHwc):
    def test_every_type_in_each_way(self) -> None:
        for limit, access in (
            ("", "COPY"),
            ("LIMIT (SELECT 9999)", "cursor"),
            ("LIMIT 600", "SELECT"),
        ):
            self.db.execute(f"SET hwc.force = {access != 'SELECT'}")
            self.same(f"SELECT * FROM kinds {limit}")
            self.same(f"SELECT id, md5(s), b FROM wide {limit}")
            self.same(f"SELECT * FROM empty {limit}")
            self.assertEqual(self.accesses(f"SELECT * FROM kinds {limit}"), [f"binary {access}"])

    def test_copy_is_for_results_that_are_read_whole(self) -> None:
        for query, access in (
            ("SELECT * FROM facts", "binary COPY"),
            ("SELECT string_agg(name, '') FROM facts", "binary COPY"),
            ("SELECT dim, sum(amount) FROM facts GROUP BY 1", "binary COPY"),
            ("SELECT * FROM facts WHERE id = 5", "binary SELECT"),
            ("SELECT id FROM kinds WHERE id + 0 = id", "binary COPY"),  # it was thought short
            ("SELECT id FROM kinds WHERE id + 0 = id LIMIT (SELECT 2000)", "binary cursor"),
            ("SELECT * FROM facts LIMIT length(current_user)", "binary cursor"),
            ("SELECT EXISTS (SELECT FROM facts WHERE k > random())", "binary cursor"),
        ):
            self.same(digest(query))
            self.assertEqual(self.accesses(query), [access], query)

    def test_copy_is_set_aside_for_another_reader(self) -> None:
        self.db.execute(
            "SET work_mem = '64kB'; CREATE FUNCTION pg_temp.look(n int) RETURNS text "
            "LANGUAGE plpgsql AS $$ BEGIN PERFORM * FROM fails_late; RETURN 'no error'; "
            "EXCEPTION WHEN division_by_zero THEN RETURN name FROM dims WHERE id = n / 100; END $$"
        )
        query = "SELECT *, CASE WHEN id % 20000 = 100 THEN pg_temp.look(id) END FROM facts"
        self.same(query)
        self.assertEqual(self.accesses(query), ["binary COPY"])
        self.db.execute("SET temp_file_limit = '100kB'")
        self.fails(query, "53400")

    def test_abandoned_copy_is_cancelled_and_keeps_the_snapshot(self) -> None:
        self.remotely("INSERT INTO data.empty VALUES (1)", "TRUNCATE data.empty")
        self.db.execute("BEGIN; SET hwc.force = on; TABLE empty; SAVEPOINT s")
        self.admin.execute("INSERT INTO data.empty VALUES (2)")
        self.fails("SELECT sum(1 / (id - 3000 + 0 * random())), max(pad) FROM endless", "22012")
        self.db.execute("ROLLBACK TO s")
        self.assertEqual(value(self.db, "SELECT count(*) FROM empty"), 1)

    def test_no_error_from_a_row_that_is_not_reached(self) -> None:
        self.db.execute("BEGIN; DECLARE c CURSOR FOR SELECT * FROM fails_late")
        found = [id for id, _ in self.db.execute("FETCH 699 FROM c")]
        self.assertEqual(found, list(range(1, 700)))
        self.same("SELECT * FROM dims")
        self.fails("FETCH c", "22012", "remote SQL")

    def test_replay_with_other_rows_does_not_count(self) -> None:
        self.remotely(
            "CREATE VIEW data.restless AS SELECT random() r, * FROM data.fails_late",
            "DROP VIEW data.restless",
        )
        self.add_server()
        self.add_table("restless", "r float8, ratio int")
        self.fails("SELECT * FROM other.restless LIMIT (SELECT 600)", "22012")

    def test_remote_types_that_differ(self) -> None:
        self.remotely(
            "CREATE VIEW data.unlike AS SELECT 1::int2 a, 2.5::float4 b, '=r/reader'::aclitem c",
            "DROP VIEW data.unlike",
        )
        self.add_server()
        self.add_table("unlike", "a int8, b numeric, c text")
        for force, limit in ("off", "LIMIT 5"), ("on", ""), ("on", "LIMIT (SELECT 5)"):
            self.db.execute(f"SET hwc.force = {force}")
            found = self.db.execute(f"SELECT a, b FROM other.unlike {limit}").fetchall()
            self.assertEqual(found, [(1, 2.5)])
            self.assertEqual(value(self.db, f"SELECT c FROM other.unlike {limit}"), "=r/reader")

    def test_join_sends_the_range_of_its_keys(self) -> None:
        self.db.execute("SET enable_nestloop = off; SET enable_mergejoin = off")
        self.db.execute("SET datestyle = German")
        for keys, build in (
            ("f.dim = d.id", "d.id < 10"),
            ("f.dim = d.id::int8 - 5", "d.id IN (1, 7, 90)"),
            ("f.day = date '2020-01-01' + d.id", "d.id < 10"),
            ("f.dim = d.id AND f.amount = d.id / 100.0", "d.id < 90"),
        ):
            query = f"SELECT f.* FROM facts f JOIN data.dims d ON {keys} WHERE {build}"
            self.same(query)
            scan = self.scan(query)
            self.assertEqual(scan.get("Remote Key Filter"), "range", query)
            self.assertLess(scan["Actual Rows"], 6000)

        self.db.execute("SET hwc.force = on")
        for table in "top_facts", "(TABLE facts LIMIT 30000)":
            self.same(f"SELECT f.* FROM {table} f JOIN data.dims d ON dim = d.id AND d.id < 5")
        self.same(
            "SELECT (SELECT count(*) FROM facts f JOIN data.dims d ON f.dim = d.id "
            "WHERE d.id BETWEEN n AND n + 5) FROM generate_series(1, 300, 100) n"
        )
