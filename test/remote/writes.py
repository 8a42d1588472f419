"""Writing through hwc_fdw, compared with the same statements on local tables.

Schema "twin" has the local tables, and "other" the foreign ones, whose rows are in the remote
schema "written".
"""

import random
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psycopg
from support import value
from two_servers import TRANSPORT, Case, rows

COLUMNS = "id int, n bigint, price numeric(9,2), name varchar(12), at timestamptz, tags text[]"
ROW = (
    "g, g % 7, g / 8.0, nullif('it''s \\é' || g % 5, 'it''s \\é0'),"
    " timestamptz '2024-03-01' + g * interval '1 hour', ARRAY['a b', NULL, g::text]"
)

# What "t" is on the server
SHAPES = {
    "plain": f"CREATE TABLE t ({COLUMNS}); CREATE INDEX ON t (id)",
    "partitioned": f"""CREATE TABLE t ({COLUMNS}) PARTITION BY HASH (id);
        CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)""",
    "other types": """CREATE DOMAIN word AS text; CREATE TABLE t (extra int DEFAULT 5, tags text[],
        id bigint, n text, price numeric, name word, at timestamptz)""",
}


def statement(draw: random.Random, step: int) -> str:
    """No statement gives one row two different new values, so the result is certain."""
    first, k = 10000 * step, draw.randrange(7)
    series = f"generate_series({first}, {first + draw.choice((0, 3, 40, 1100))}) g"
    where = draw.choice(
        (
            f"t.n = {k}",
            f"t.id % 11 = {k}",
            f"t.name = 'it''s \\é{k}'",
            f"stays_here(t.id) % 9 = {k}",
            f"t.id IN (SELECT id FROM u WHERE n = {k})",
            f"NOT EXISTS (SELECT FROM u WHERE u.n = t.n) AND t.id % 3 = {k % 3}",
            f"t.n = (SELECT min(n) + {k} FROM t)",
        )
    )
    change = draw.choice(
        (
            "n = (t.n + 1) % 7",
            "price = t.price / 3, name = NULL",
            "name = 'é' || stays_here(t.id) % 9, at = t.at + interval '1 day'",
            "tags = '{x,\"\"}', id = t.id + 1",
            "n = (SELECT count(*) % 7 FROM u WHERE u.id < 3)",
        )
    )
    returning = draw.choice(("", "", " RETURNING t.*", " RETURNING 1", " RETURNING t.id + 1, t"))
    few = " AND t.id % 16 = 1" if returning else ""
    return draw.choice(
        (
            f"INSERT INTO t SELECT {ROW} FROM {series}",
            f"INSERT INTO t SELECT {ROW} FROM generate_series({first}, {first + k}) g{returning}",
            f"INSERT INTO t (id, n) VALUES ({first}, {k}){returning}",
            f"INSERT INTO t SELECT * FROM t WHERE {where}{few}{returning}",
            f"INSERT INTO t (id, n) SELECT id + {first}, n FROM u WHERE n = {k}{returning}",
            f"UPDATE t SET {change} WHERE {where}{few}{returning}",
            f"UPDATE t SET {change} WHERE {where}{few}{returning}",
            f"UPDATE t SET price = u.n FROM u WHERE u.id = t.id AND u.n <> {k} RETURNING u.*, t.*",
            f"UPDATE t SET n = (t.n + 1) % 7 FROM generate_series(1, 2) g WHERE {where}",
            f"DELETE FROM t WHERE {where}{few}{returning}",
            f"DELETE FROM t USING u WHERE u.n = t.n AND u.id = {k} AND t.id % 2 = 0",
            f"WITH d AS (DELETE FROM t WHERE id % 29 = {k} RETURNING *) INSERT INTO t TABLE d",
        )
    )


class Writing(Case):
    database = "postgres"
    use_remote_hwc = "on"

    def setUp(self) -> None:
        super().setUp()
        self.there = self.enterContext(self.remote.connect(self.database))
        self.there.execute(
            "CREATE SCHEMA written; SET search_path = written, public;"
            "GRANT USAGE ON SCHEMA written TO reader;"
            "ALTER DEFAULT PRIVILEGES IN SCHEMA written GRANT ALL ON TABLES TO reader;"
            "ALTER DEFAULT PRIVILEGES IN SCHEMA written GRANT ALL ON SEQUENCES TO reader"
        )
        self.addCleanup(self.there.execute, "DROP SCHEMA written CASCADE")
        self.add_server(
            dbname=self.database,
            message_size="16kB",
            use_remote_hwc=self.use_remote_hwc,
            transport=TRANSPORT if self.use_remote_hwc == "on" else "auto",
        )
        self.db.execute(
            "CREATE SCHEMA twin; SET search_path = other, twin, public; SET timezone = 'Asia/Tokyo';"
            "CREATE FUNCTION twin.stays_here(int) RETURNS int STABLE LANGUAGE plpgsql"
            " AS 'BEGIN RETURN $1; END'"
        )
        self.addCleanup(self.db.execute, "DROP SCHEMA twin CASCADE")
        self.addCleanup(self.db.rollback)

    def table(self, name: str, columns: str, remote: str = "") -> None:
        self.there.execute(remote or f"CREATE TABLE {name} ({columns})")
        self.add_table(name, columns, schema="written")
        self.db.execute(f"CREATE TABLE twin.{name} ({columns})")

    def outcome(self, schema: str, sql: str) -> Any:
        self.db.execute(f"SET search_path = {schema}, twin, public")
        result = self.db.execute(sql)
        return result.statusmessage, sorted(map(repr, result)) if result.description else None

    def alike(self, sql: str, table: str = "t") -> None:
        self.assertEqual(self.outcome("twin", sql), self.outcome("other", sql), sql)
        ours, theirs = (rows(self.db, f"SELECT * FROM {s}.{table}") for s in ("other", "twin"))
        self.assertEqual(list(ours - theirs)[:3], list(theirs - ours)[:3], sql)

    def copy(self, table: str, lines: Any) -> int:
        cursor = self.db.cursor()
        with cursor.copy(f"COPY {table} FROM STDIN") as copy:
            copy.write("".join(f"{line}\n" for line in lines))
        return cursor.rowcount

    def histories(self, steps: int) -> None:
        self.table("u", "id int, n bigint")
        self.alike("INSERT INTO u SELECT g, g % 5 FROM generate_series(0, 29) g", "u")
        for seed, (shape, remote) in enumerate(SHAPES.items()):
            with self.subTest(shape):
                self.there.execute("DROP TABLE IF EXISTS t")
                self.db.execute("DROP TABLE IF EXISTS twin.t; DROP FOREIGN TABLE IF EXISTS other.t")
                self.table("t", COLUMNS, remote)
                self.alike(f"INSERT INTO t SELECT {ROW} FROM generate_series(1, 300) g")
                draw = random.Random(f"{type(self).__name__} {seed}")
                for step in range(1, steps):
                    self.db.execute(f"SET hwc.force = {step % 2 == 0}")
                    self.alike(statement(draw, step))
                with self.db.transaction():
                    self.alike("INSERT INTO t (id) SELECT generate_series(1, 3000)")
                    with self.assertRaises(psycopg.errors.DivisionByZero), self.db.transaction():
                        self.db.execute("SELECT id / stays_here(0) FROM other.t")
                    self.alike("TRUNCATE t")


class Histories(Writing):
    def test_histories(self) -> None:
        self.histories(40)


class WithoutHwc(Writing):
    use_remote_hwc = "off"

    def test_histories(self) -> None:
        self.histories(20)

    def test_the_target_is_scanned_again(self) -> None:
        self.table("t", "id int, n int")
        self.alike("INSERT INTO t SELECT g % 500, 0 FROM generate_series(1, 1500) g")
        self.db.execute(
            "SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_material = off"
        )
        self.db.execute(
            "SET hwc.enable = off; CREATE TABLE twin.few AS VALUES (1), (2), (2); ANALYZE few"
        )
        for change in ("UPDATE t SET id = id + 1, n = n + 1 FROM", "DELETE FROM t USING"):
            for returning in ("RETURNING t.*", ""):
                self.alike(f"{change} few WHERE id = column1 {returning}")


class WithoutFrames(Writing):
    """The server has the first version of hwc's functions, and another encoding."""

    database = "first_version"

    @classmethod
    def setUpClass(cls) -> None:
        with cls.remote.connect() as admin:
            admin.execute(f"CREATE DATABASE {cls.database} TEMPLATE template0 ENCODING LATIN1")
        with cls.remote.connect(cls.database) as there:
            there.execute("CREATE EXTENSION hwc VERSION '1.0'")

    def test_histories(self) -> None:
        self.histories(25)

    def test_the_past_is_refused(self) -> None:
        self.table("t", "id int")
        self.alike("INSERT INTO t SELECT generate_series(1, 1500)")
        self.alike("INSERT INTO t SELECT id FROM t UNION ALL SELECT id FROM t")
        with self.assertRaisesRegex(psycopg.errors.FeatureNotSupported, "as it was"):
            self.db.execute("INSERT INTO t VALUES (1) RETURNING (SELECT count(*) FROM t)")


class Commands(Writing):
    def test_a_command_does_not_see_itself(self) -> None:
        self.table("t", "id int, n int")
        self.alike("INSERT INTO t SELECT g, g FROM generate_series(1, 20) g")
        self.db.execute(
            "CREATE FUNCTION twin.before() RETURNS int STABLE LANGUAGE plpgsql"
            " AS 'BEGIN RETURN (SELECT sum(n) FROM t); END'"
        )
        for sql in (
            "INSERT INTO t VALUES (0, 1) RETURNING (SELECT count(*) FROM t), before()",
            "UPDATE t SET n = (SELECT sum(n) FROM t b WHERE b.id <= t.id) RETURNING *",
            "WITH d AS (DELETE FROM t WHERE id < 3 RETURNING id) SELECT id, (SELECT sum(n) FROM t) FROM d",
            "WITH d AS (UPDATE t SET n = 1 WHERE id < 5 RETURNING id) SELECT id, before() FROM d",
            "WITH a AS (INSERT INTO t VALUES (50) RETURNING id) UPDATE t SET n = 2 WHERE id <= (TABLE a)",
            "WITH a AS (UPDATE t SET n = n + 1) UPDATE t SET n = n + 1",
            "INSERT INTO t SELECT * FROM t UNION ALL SELECT * FROM t RETURNING id",
        ):
            self.alike(sql)
        with self.db.transaction():
            self.db.execute("DECLARE c CURSOR FOR SELECT count(*) FROM t; DELETE FROM t")
            self.assertEqual(
                value(self.db, "FETCH c"), value(self.db, "SELECT count(*) FROM twin.t")
            )

    def test_functions_see_earlier_rows(self) -> None:
        self.table("t", "id int, n bigint")
        self.db.execute(
            """CREATE FUNCTION twin.so_far(g int) RETURNS bigint LANGUAGE plpgsql AS $$
            DECLARE n bigint;
            BEGIN
                IF g % 20 = 0 THEN RETURN (SELECT count(*) FROM t); END IF;
                IF g % 7 > 0 THEN RETURN 0; END IF;
                BEGIN
                    n := (SELECT count(*) FROM t);
                    RETURN n / (g % 3);
                EXCEPTION WHEN division_by_zero THEN RETURN -n;
                END;
            END $$"""
        )
        self.alike("INSERT INTO t SELECT g, so_far(g) FROM generate_series(1, 130) g")
        for schema in ("twin", "other"):
            self.db.execute(
                f"SET search_path = {schema}, twin; ALTER TABLE t ALTER n SET DEFAULT so_far(20)"
            )
            self.assertEqual(self.copy("t (id)", range(30)), 30)
        self.alike("DELETE FROM t WHERE id = 1")

    def test_triggers(self) -> None:
        self.table("t", "id int, gone int, n bigint, m int")
        self.db.execute(
            """CREATE TABLE twin.log (line text);
            CREATE FUNCTION twin.edit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                INSERT INTO log SELECT concat_ws(' ', TG_TABLE_SCHEMA, TG_WHEN, TG_OP, count(*), OLD, NEW)
                FROM t;
                IF TG_OP = 'DELETE' THEN RETURN OLD; END IF;
                NEW.m := NEW.id * 2;
                RETURN CASE WHEN NEW.id <> 3 THEN NEW END;
            END $$;
            ALTER TABLE twin.t DROP gone; ALTER TABLE other.t DROP gone"""
        )
        for when, each in (("BEFORE", "ROW"), ("AFTER", "ROW"), ("AFTER", "STATEMENT")):
            for schema in ("twin", "other"):
                self.db.execute(
                    f"CREATE OR REPLACE TRIGGER edit {when} INSERT OR UPDATE OR DELETE ON {schema}.t"
                    f" FOR EACH {each} EXECUTE FUNCTION edit(); SET search_path = {schema}, twin"
                )
                self.copy("t", ("7\t1\t1", "8\t1\t1"))
            self.alike("INSERT INTO t SELECT g, g FROM generate_series(1, 5) g")
            self.alike("UPDATE t SET n = n + 1 WHERE id > 1")
            self.alike("DELETE FROM t")
        log = "SELECT substr(line, strpos(line, ' ')) FROM log WHERE line LIKE '{}%'"
        self.assertEqual(rows(self.db, log.format("other")), rows(self.db, log.format("twin")))

    def test_what_the_server_does(self) -> None:
        self.table(
            "t",
            "id int, name text",
            """CREATE TABLE t (id int PRIMARY KEY CHECK (id < 5000), name varchar(3),
                serial int GENERATED ALWAYS AS IDENTITY, twice int GENERATED ALWAYS AS (id * 2) STORED)""",
        )
        many = "INSERT INTO t SELECT g, 'abc' FROM generate_series({}, {}) g"
        self.assertEqual(self.db.execute(many.format(1, 3000)).rowcount, 3000)
        self.assertEqual(value(self.there, "SELECT count(*) FROM t WHERE serial * 2 = twice"), 3000)
        self.assertEqual(self.plan(many.format(-50, -1))[0]["Rows Sent"], "in frames")
        self.fails(many.format(2990, 4000), "23505")
        self.fails(many.format(3001, 9000), "23514")
        self.fails("INSERT INTO t SELECT g, 'long' FROM generate_series(4000, 4100) g", "22001")
        for first, last, count in ((2001, 3100, 100), (3100, 3101, 1)):
            result = self.db.execute(many.format(first, last) + " ON CONFLICT DO NOTHING")
            self.assertEqual(result.rowcount, count)
        self.assertEqual(self.copy("t", (f"{g}\tx" for g in range(3200, 4900))), 1700)
        with self.assertRaises(psycopg.errors.CheckViolation):
            self.copy("t", (f"{g}\tx" for g in (*range(-3000, -100), 5000)))

        self.there.execute(
            """TRUNCATE t; CREATE TABLE log (id int);
            CREATE FUNCTION odd() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN RETURN CASE WHEN NEW.id % 2 <> 0 THEN NEW END; END';
            CREATE TRIGGER odd BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION odd();
            CREATE RULE log AS ON INSERT TO t DO ALSO INSERT INTO log VALUES (NEW.id);
            ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (id > 0)"""
        )
        self.assertEqual(self.db.execute(many.format(1, 100)).rowcount, 50)
        self.assertEqual(self.copy("t", (f"{g}\tx" for g in range(101, 1301))), 600)
        self.assertEqual(value(self.there, "SELECT count(*) FROM log"), 1300)
        self.fails(many.format(-50, -1), "42501", "row-level security")
        self.there.execute("DROP RULE log ON t; REVOKE INSERT ON t FROM reader")
        self.fails(many.format(2000, 2100), "42501", "permission denied")

    def test_columns(self) -> None:
        self.there.execute(
            """CREATE TYPE mood AS ENUM ('sad', 'ok');
            CREATE TABLE real ("Key" int, feel mood, twice int GENERATED ALWAYS AS ("Key" * 2) STORED);
            CREATE TABLE words (id int, feel text); INSERT INTO words VALUES (99, 'ok')"""
        )
        self.add_table("words", "id int, feel text", schema="written")
        columns = "id int {}, feel text, twice int GENERATED ALWAYS AS (id * 2) STORED"
        self.add_table("t", columns.format("OPTIONS (column_name 'Key')"), "real", "written")
        self.db.execute(f"CREATE TABLE twin.t ({columns.format('')})")
        self.alike("INSERT INTO t SELECT g, 'sad' FROM generate_series(1, 40) g")
        self.alike("UPDATE t SET id = id + 1, feel = 'ok' WHERE id > 5")
        self.alike("UPDATE t SET twice = DEFAULT WHERE id = 1 RETURNING *")
        self.db.execute("ALTER TABLE twin.t DROP twice; ALTER TABLE other.t DROP twice")
        self.alike("UPDATE t SET feel = CASE WHEN id > 9 THEN 'sad' END")
        self.alike("INSERT INTO t SELECT * FROM other.words")
        if self.db.info.server_version >= 180000:
            self.alike("UPDATE t SET id = -id WHERE id < 4 RETURNING old.*, new.id")
            self.alike("DELETE FROM t WHERE id < 4 RETURNING old.id, new.id")

    def test_many_rows_one_by_one(self) -> None:
        self.table("t", COLUMNS, SHAPES["other types"])
        self.there.execute("CREATE VIEW prepared AS SELECT name FROM pg_prepared_statements")
        self.add_table("prepared", "name text", schema="written")
        insert = f"INSERT INTO t SELECT {ROW} FROM generate_series(1, 40) g RETURNING *"
        self.alike(insert)
        seen = "INSERT INTO other.t (id) SELECT generate_series(1, 40) RETURNING count_prepared()"
        self.db.execute(
            "CREATE FUNCTION twin.count_prepared() RETURNS int8 LANGUAGE sql"
            " AS 'SELECT count(*) FROM other.prepared'"
        )
        with self.db.transaction(force_rollback=True):
            self.assertEqual(self.db.execute(seen).fetchall()[-1], (1,))
            self.assertEqual(value(self.db, "SELECT count_prepared()"), 0)
        self.alike("UPDATE t SET n = stays_here(id), name = name || 'x' RETURNING *")
        self.fails("UPDATE t SET n = 1 / stays_here(id - 30) RETURNING id", "22012")
        self.assertEqual(value(self.db, "SELECT count_prepared()"), 0)
        self.alike("DELETE FROM t WHERE stays_here(id) > 3 RETURNING *")

    def test_imported_tables(self) -> None:
        columns = "id int, n int DEFAULT 4 + 1, twice int GENERATED ALWAYS AS (n * 2) STORED"
        self.there.execute(f"CREATE TABLE t ({columns})")
        self.db.execute(f"CREATE TABLE twin.t ({columns})")
        command = "IMPORT FOREIGN SCHEMA written FROM SERVER other INTO other"
        self.db.execute(command)
        self.alike("INSERT INTO t SELECT g, g FROM generate_series(1, 20) g")
        self.alike("UPDATE t SET n = n + 1 RETURNING *")
        self.db.execute(f"DROP FOREIGN TABLE other.t; {command} OPTIONS (import_default 'on')")
        self.alike("INSERT INTO t (id) VALUES (0) RETURNING *")
        self.db.execute(f"DROP FOREIGN TABLE other.t; {command} OPTIONS (import_generated 'off')")
        self.fails("INSERT INTO other.t VALUES (1, 1)", "428C9")

    def test_remote_types_change(self) -> None:
        self.table("t", "id int, x float8")
        self.alike("INSERT INTO t VALUES (1, 0.1), (2, 0.2)")
        update = "UPDATE t SET id = id + 1 WHERE x = 0.1"
        insert = "INSERT INTO t SELECT * FROM t WHERE x = 0.2"
        for sql in (update, update, insert, insert, "DELETE FROM t WHERE id = 9"):
            self.alike(sql)
        self.there.execute("ALTER TABLE t ALTER x TYPE float4")
        self.alike(update)
        self.fails(insert, "55000", "Run the statement again")
        self.alike(insert)

    def test_errors_of_whole_statements(self) -> None:
        self.table("t", "id int, name varchar(3)")
        self.alike("INSERT INTO t VALUES (1, 'abc')")
        self.fails("UPDATE t SET name = name || 'd'", "22001")
        self.fails("UPDATE t SET id = 1 / (id - 1)", "22012")
        self.there.execute("REVOKE SELECT ON t FROM reader")
        self.assertEqual(self.db.execute("UPDATE t SET id = 2").rowcount, 1)
        self.there.execute("DROP TABLE t")
        self.fails("UPDATE t SET id = 2", "42P01")

    def test_rechecks(self) -> None:
        """A local row changes while the statement waits for it."""
        self.table("s", "id int, n int")
        self.db.execute(
            """CREATE TABLE other.t (id int, n int) PARTITION BY RANGE (id);
            CREATE TABLE other.near PARTITION OF t FOR VALUES FROM (0) TO (9);
            ALTER TABLE t ATTACH PARTITION s DEFAULT; INSERT INTO t VALUES (1, 0), (2, 0), (11, 0)"""
        )
        rival = self.enterContext(self.local.connect())
        waits = f"SELECT pg_blocking_pids({self.db.info.backend_pid}) <> '{{}}'"
        for sql, expected in (
            ("UPDATE t SET n = n + 1 RETURNING n", [1, 1, 11]),
            ("UPDATE t SET n = stays_here(n) + 1 RETURNING n", [2, 2, 22]),
            (
                "UPDATE near SET n = near.n + s.n FROM s WHERE s.id = near.id + 10 RETURNING near.n",
                [34],
            ),
            ("SELECT near.n + s.n FROM near JOIN s ON s.id = near.id + 10 FOR UPDATE", [46]),
        ):
            with ThreadPoolExecutor() as pool, rival.transaction():
                rival.execute("UPDATE other.near SET n = n + 10 WHERE id = 1")
                result = pool.submit(self.db.execute, sql)
                self.eventually(lambda: result.done() or value(rival, waits))  # noqa: B023
            self.assertEqual(sorted(row[0] for row in result.result()), expected)

    def test_values(self) -> None:
        """Every kind of column in the fixture, in a statement and in frames."""
        self.db.execute("DROP FOREIGN TABLE other.facts")
        tables = "SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = 'data'"
        for (name,) in self.admin.execute(tables).fetchall():
            with self.subTest(name):
                self.there.execute(f"CREATE TABLE {name} (LIKE data.{name})")
                self.db.execute(
                    f"IMPORT FOREIGN SCHEMA written LIMIT TO ({name}) FROM SERVER other INTO other;"
                    f"CREATE TABLE twin.{name} AS TABLE data.{name} WITH NO DATA"
                )
                for limit in (5, 200):
                    source = f"SELECT * FROM data.{name} ORDER BY ctid LIMIT {limit}"
                    self.alike(f"INSERT INTO {name} {source}", name)

    def test_rows_without_an_identity(self) -> None:
        self.there.execute(
            SHAPES["partitioned"] + "; INSERT INTO t (id) SELECT generate_series(1, 9)"
        )
        self.there.execute(self.server_sql("own"))
        self.addCleanup(self.there.execute, "DROP SERVER own CASCADE; DROP SCHEMA own")
        self.table(
            "u",
            "id int",
            "CREATE FOREIGN TABLE u (id int) SERVER own OPTIONS (schema_name 'written', table_name 't')",
        )
        for returning in ("", "RETURNING id"):
            self.fails(f"DELETE FROM u WHERE stays_here(id) = 1 {returning}", "21000")
        self.assertEqual(value(self.there, "SELECT count(*) FROM t"), 9)

    def test_check_option(self) -> None:
        self.table("t", "id int")
        self.db.execute("CREATE VIEW other.small AS SELECT * FROM t WHERE id < 9 WITH CHECK OPTION")
        self.db.execute("INSERT INTO small VALUES (1), (2)")
        self.fails("INSERT INTO small VALUES (3), (9)", "44000")
        self.fails("UPDATE small SET id = id + 7", "44000")
        self.assertEqual(value(self.there, "SELECT sum(id) FROM t"), 3)

    def test_shards(self) -> None:
        self.db.execute(
            """CREATE TABLE twin.t (id int, n int);
            CREATE TABLE other.t (id int, n int) PARTITION BY RANGE (id);
            CREATE TABLE other.near PARTITION OF other.t DEFAULT"""
        )
        for s in range(2):
            self.there.execute(f"CREATE TABLE s{s} (id int, n int)")
            self.add_table(f"s{s}", "n int, id int", schema="written")
            bounds = f"FROM ({s * 100}) TO ({s * 100 + 100})"
            self.db.execute(f"ALTER TABLE other.t ATTACH PARTITION s{s} FOR VALUES {bounds}")
        for schema in ("twin", "other"):
            self.assertEqual(
                self.copy(f"{schema}.t", (f"{g % 250}\t{g}" for g in range(1200))), 1200
            )
        for sql in (
            "INSERT INTO t SELECT g % 250, g FROM generate_series(1, 500) g",
            "INSERT INTO t VALUES (1, 2), (101, 3), (201, 4) RETURNING *",
            "UPDATE t SET n = n + 1 WHERE id % 50 = 1 RETURNING *",
            "UPDATE t SET n = stays_here(n) + 1 WHERE id % 50 = 2",
            "UPDATE t SET id = id + 1 WHERE id % 50 = 3",
            "UPDATE t SET id = id % 50 WHERE id % 50 = 5 AND (id < 100 OR id >= 200)",
            "DELETE FROM t WHERE id % 50 = 7",
            "SELECT * FROM t WHERE id % 50 = 8 FOR UPDATE",
        ):
            self.alike(sql)
        plan = self.plan("DELETE FROM t WHERE n = 1", "VERBOSE")
        self.assertEqual([n["Operation"] for n in plan if "Remote SQL" in n], ["Delete"] * 2)
        self.fails("UPDATE t SET id = id + 100 WHERE id = 1", "0A000", "cannot move a row")
        self.fails("UPDATE s0 SET id = 100", "0A000", "cannot move a row")
        self.fails("INSERT INTO s0 (id) VALUES (100)", "23514")
        self.fails("INSERT INTO s0 SELECT * FROM s1", "23514")
        self.alike("TRUNCATE t")

    def test_statements_are_sent_whole(self) -> None:
        self.table("t", "id int, name text")
        self.table("u", "id int, name text")
        for sql, sent in (
            (
                "UPDATE t SET name = 'é' WHERE id = 1 RETURNING id",
                r"UPDATE written.t SET .*RETURNING",
            ),
            ("DELETE FROM t WHERE name = 'a'", "DELETE FROM written.t WHERE"),
            ("DELETE FROM t WHERE id IN (SELECT id FROM u)", "DELETE .*written.u"),
            (
                "UPDATE t SET name = u.name FROM u WHERE u.id = t.id RETURNING u.id",
                "UPDATE .*written.u",
            ),
            ("INSERT INTO t SELECT id + 1, name FROM u WHERE id > 3", "INSERT .*written.u"),
        ):
            self.assertRegex(self.scan(sql)["Remote SQL"], sent)
        self.alike("INSERT INTO t VALUES (1, 'a'), (2, 'b')")
        self.db.execute("SET plan_cache_mode = force_generic_plan")
        self.db.execute("PREPARE p (int, text) AS UPDATE t SET name = $2 WHERE id = $1 RETURNING *")
        self.alike("EXECUTE p (2, 'c')")
        self.alike("EXECUTE p (1, NULL)")

    def test_locks(self) -> None:
        self.table("t", "id int")
        self.alike("INSERT INTO t SELECT generate_series(1, 9)")
        self.assertEqual(
            rows(self.db, "SELECT ctid, id FROM t"), rows(self.there, "SELECT ctid, id FROM t")
        )
        self.assertEqual(value(self.db, "INSERT INTO t VALUES (10) RETURNING ctid"), "(0,10)")
        free = "SELECT count(*) FROM (SELECT FROM t FOR {} SKIP LOCKED) s"
        with self.db.transaction():
            self.db.execute("SELECT FROM t WHERE id < 3 FOR SHARE")
            self.assertEqual(value(self.there, free.format("SHARE")), 10)
            self.assertEqual(value(self.there, free.format("UPDATE")), 8)
        with self.there.transaction(), self.db.transaction():
            self.there.execute("SELECT FROM t WHERE id = 1 FOR UPDATE")
            next_job = "SELECT id FROM t ORDER BY id LIMIT 1 FOR UPDATE"
            self.assertEqual(value(self.db, f"{next_job} SKIP LOCKED"), 2)
            self.assertEqual(value(self.there, free.format("UPDATE")), 9)
            self.fails(f"{next_job} NOWAIT", "55P03")

    def test_options(self) -> None:
        self.table("t", "id int")
        self.there.execute(
            """CREATE TABLE log (); CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO written.log DEFAULT VALUES; RETURN NULL; END';
            CREATE TRIGGER note AFTER INSERT ON t EXECUTE FUNCTION note()"""
        )
        self.db.execute("ALTER FOREIGN TABLE t OPTIONS (batch_size '20')")
        self.alike("INSERT INTO t SELECT generate_series(1, 61)")
        self.assertEqual(value(self.there, "SELECT count(*) FROM log"), 4)
        self.db.execute("ALTER SERVER other OPTIONS (updatable 'off', truncatable 'off')")
        for sql in (
            "INSERT INTO t VALUES (1)",
            "UPDATE t SET id = 1",
            "DELETE FROM t",
            "TRUNCATE t",
        ):
            self.fails(sql, "55000", "does not allow")
        self.db.execute("ALTER FOREIGN TABLE t OPTIONS (updatable 'on', published 'on')")
        for sql in ("INSERT INTO t VALUES (1)", "UPDATE t SET id = 1", "TRUNCATE t"):
            self.fails(sql, "0A000", "read-only")

    def test_bad_packets(self) -> None:
        self.there.execute("CREATE TABLE t (id int)")
        call = "SELECT hwc_remote_insert(%s, 0, %s, %s, %s::oidvector, %s, false)"
        for arguments, sqlstate in (
            ((b"", "t", "id", "23", "UTF8"), "08P01"),
            ((b"x" * 99, "t", "id", "23", "UTF8"), "08P01"),
            ((b"", "t", "id", "23 23", "UTF8"), "08P01"),
            ((b"", "t", "id", "2281", "UTF8"), "08P01"),
            ((b"", "t", "id", "23", "none"), "08P01"),
            ((b"", "t", "", "", "UTF8"), "08P01"),
            ((b"", "t", "ctid", "23", "UTF8"), "42703"),
            ((b"", "none", "id", "23", "UTF8"), "42P01"),
        ):
            with self.subTest(arguments), self.assertRaises(psycopg.Error) as caught:
                self.there.execute(call, arguments)
            self.assertEqual(caught.exception.sqlstate, sqlstate)
