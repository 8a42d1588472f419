"""Values arrive as they are, or as their text would, whatever the two ends are."""

from support import value
from two_servers import Case, rows


class Values(Case):
    def test_every_type(self) -> None:
        self.same("SELECT * FROM kinds")
        self.same("SELECT k, tableoid <> 0 FROM kinds k WHERE id % 97 = 0")
        self.same("SELECT DISTINCT c_int2, c_bool, c_oid, c_uuid, c_fixed, c_enum FROM kinds")
        self.same("SELECT id, md5(s), b FROM wide")
        self.same("SELECT * FROM empty")
        self.same('SELECT * FROM "odd ""name" WHERE "it\'s" = 1 AND "select" = \'it\'\'s a \\\'')

    def test_settings_do_not_matter(self) -> None:
        self.remotely(
            "ALTER ROLE reader SET datestyle = 'SQL, DMY'; ALTER ROLE reader SET hwc.enable = off;"
            "ALTER ROLE reader SET standard_conforming_strings = off",
            "ALTER ROLE reader RESET datestyle; ALTER ROLE reader RESET hwc.enable;"
            "ALTER ROLE reader RESET standard_conforming_strings",
        )
        self.db.execute(
            "SET datestyle = 'German'; SET extra_float_digits = -5; SET timezone = 'Asia/Tokyo';"
            "SET intervalstyle = sql_standard; SET client_encoding = LATIN1"
        )
        self.same("SELECT * FROM kinds WHERE id % 5 = 0")
        self.same(
            "SELECT id FROM kinds WHERE c_date > '2000-02-01' OR c_float8 = 1 / 7::float8 OR "
            "c_interval < '-1 day +2 hours' AND c_timestamptz > '1999-03-04' OR c_text = '\\'"
        )

    def test_other_local_types(self) -> None:
        self.add_server()
        columns = {
            "id": "int8", "c_int8": "text", "c_int2": "numeric", "c_fixed": "numeric(30, 1)",
            "c_numeric": "float8", "c_varchar": "text", "c_bpchar": "char(9)", "c_enum": "name",
            "c_timestamp": "timestamp(2)", "c_domain": "int", "c_integers": "numeric[]",
        }  # fmt: skip
        self.add_table("kinds", ", ".join(f"{name} {type}" for name, type in columns.items()))
        casts = ", ".join(f"{name}::text::{type}" for name, type in columns.items())
        self.assertEqual(
            rows(self.db, "SELECT * FROM other.kinds WHERE id >= 0"),
            rows(self.db, f"SELECT {casts} FROM data.kinds WHERE id >= 0"),
        )
        self.add_table("narrow", "c_int8 int2, c_text varchar(3), c_int4 positive", "kinds")
        self.fails("SELECT c_int8 FROM other.narrow", "22003", 'column "c_int8"')
        self.fails("SELECT c_text FROM other.narrow", "22001")
        self.fails("SELECT c_int4 FROM other.narrow", "23514")

    def test_remote_encodings(self) -> None:
        for database in ("latin1", "sql_ascii"):
            self.add_server(dbname=database)
            self.add_table("words", "w text, a text[], raw text", schema="public")
            with self.remote.connect(database) as other:
                other.execute(
                    "DROP TABLE IF EXISTS words; CREATE TABLE words AS "
                    "SELECT 'Grüße' w, '{é}'::text[] a, convert_from('\\xe9', 'SQL_ASCII') raw"
                )
            query = "SELECT w || a[1] FROM other.words WHERE w = 'Grüße' AND length(w) = 5"
            self.assertEqual(value(self.db, query), "Grüßeé")
            self.assertNotIn("length", self.scan(query)["Remote SQL"])
        self.fails("SELECT raw FROM other.words", "22021")

    def test_join_on_strings_of_another_encoding(self) -> None:
        self.add_server(dbname="latin1")
        self.add_table("keys", "k text", schema="public")
        with self.remote.connect("latin1") as other:
            other.execute("DROP TABLE IF EXISTS keys")
            other.execute("CREATE TABLE keys AS SELECT 'é' || i k FROM generate_series(1, 20000) i")
        self.db.execute(
            "ANALYZE other.keys; SET hwc.force = on; SET enable_mergejoin = off; SET enable_nestloop = off"
        )
        query = "SELECT count(*) FROM other.keys JOIN data.dims ON k = 'é' || id * 100 WHERE id = ANY (ARRAY[1, 90, 150, 199])"
        self.assertEqual(value(self.db, query), 4)
        self.assertIn("bloom", [node.get("Key Filter") for node in self.plan(query)])

    def test_local_encoding(self) -> None:
        self.remotely("CREATE TABLE words AS SELECT 'Grüße' w, '€' e", "DROP TABLE words")
        self.db = self.enterContext(self.local.connect("latin1"))
        self.add_server()
        self.add_table("words", "w text, e text", schema="public")
        self.assertEqual(value(self.db, "SELECT w FROM other.words WHERE w = 'Grüße'"), "Grüße")
        self.fails("SELECT e FROM other.words", "22P05")

    def test_value_that_only_a_newer_server_has(self) -> None:
        if self.admin.info.server_version < 170000:
            self.skipTest("infinite intervals need a remote PostgreSQL 17")
        self.remotely(
            "CREATE VIEW data.never AS SELECT interval 'infinity' i", "DROP VIEW data.never"
        )
        self.add_server()
        self.add_table("never", "i interval")
        if self.db.info.server_version < 170000:
            self.fails("SELECT * FROM other.never", "22007")
        else:
            self.assertEqual(value(self.db, "SELECT i::text FROM other.never"), "infinity")
