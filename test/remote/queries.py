"""Queries on foreign tables against the same on local ones, and what is sent for them."""

import random

from support import value
from two_servers import Case, digest, rows


class Pushdown(Case):
    def test_columns_and_conditions(self) -> None:
        query = "SELECT name FROM facts WHERE id < 9 AND name LIKE 'c%' AND day < now()"
        self.same(query)
        self.assertEqual(
            self.scan(query)["Remote SQL"],
            "SELECT name, day FROM data.facts WHERE (id < 9) AND (name ~~ 'c%'::text)",
        )
        rows_only = "SELECT count(*) FROM (SELECT FROM facts OFFSET 0) f"
        self.assertEqual(self.scan(rows_only)["Remote SQL"], "SELECT FROM data.facts")
        self.same(rows_only)

    def test_what_stays_local(self) -> None:
        for condition in (
            "c_enum = 'fine'",
            "c_domain::int > random() * 0",
            "c_regclass = 'pg_type'::regclass",
            "c_money > '5'",
            "c_timestamptz::date > '2001-01-01'",
            "c_text > '1' COLLATE \"POSIX\"",
            "c_int2 IN (SELECT id FROM data.dims) OR id = 1",
        ):
            query = f"SELECT id FROM kinds WHERE {condition}"
            self.same(query)
            self.assertNotIn("WHERE", self.scan(query)["Remote SQL"])

    def test_local_condition_guards_a_later_one(self) -> None:
        query = "SELECT id FROM kinds WHERE c_enum = 'fine' AND 10 / (c_int8 & 1) > 1 AND id + 0 > 0 AND id < 900"
        self.same(query)
        self.assertRegex(self.scan(query)["Remote SQL"], r"WHERE \(id < 900\)$")

    def test_remote_column_has_another_collation(self) -> None:
        if not value(self.admin, "SELECT to_regcollation('\"und-x-icu\"') IS NOT NULL"):
            self.skipTest("the server has no ICU collations")
        self.remotely(
            "CREATE TABLE data.letters AS SELECT unnest('{a,B,c,D}'::text[]) COLLATE \"und-x-icu\" l",
            "DROP TABLE data.letters",
        )
        self.add_server()
        self.add_table("letters", "l text")
        query = "SELECT string_agg(l, '') FROM other.letters WHERE l < 'a'"
        self.assertEqual(value(self.db, query), "BD")
        self.assertIn("COLLATE", self.scan(query)["Remote SQL"])

    def test_a_parameter_keeps_its_guard(self) -> None:
        self.same(
            "SELECT (SELECT count(*) FROM kinds WHERE CASE WHEN id > 99999999 THEN 10 / z ELSE 1 END = 1)"
            " FROM generate_series(0, 1) z"
        )

    def test_a_parameter_keeps_its_collation(self) -> None:
        self.add_icu_server("CREATE TABLE t AS SELECT generate_series(1, 5) a")
        self.add_table("t", "a int", schema="public")
        count = "SELECT count(*) FROM other.t WHERE a = 1 OR x < ('a' COLLATE \"C\")"
        self.assertEqual(value(self.db, f"SELECT ({count}) FROM unnest('{{B}}'::text[]) x"), 5)

    def test_null_elements_without_array_nulls(self) -> None:
        self.remotely("CREATE VIEW data.holes AS SELECT ARRAY['a', NULL] a", "DROP VIEW data.holes")
        self.add_server()
        self.add_table("holes", "a text[]")
        with self.db.transaction():
            self.db.execute("SET LOCAL array_nulls = off")
            self.assertTrue(value(self.db, "SELECT a[2] IS NULL FROM other.holes"))

    def test_random_conditions(self) -> None:
        generator = random.Random(8)
        terms = [
            "c_int4 % 3 = 0", "c_int8 > c_int2", "c_bool", "c_bool IS NOT TRUE", "c_date IS NULL",
            "c_fixed BETWEEN -1.5 AND 1e6", "c_float4 < -0.1", "c_text < '-3'", "c_bpchar = '1'",
            "upper(c_varchar) ~ '[12]$'", "c_varchar LIKE '_-%'", "c_int2 IN (0, -1, NULL, 3)",
            "extract(year FROM c_date) > 2000", "coalesce(c_oid, 0) <> 0", "c_texts[2] IS NULL",
            "c_jsonb ->> 'ñ' = '0'", "c_integers @> ARRAY[0::int8]", "c_uuid IS DISTINCT FROM NULL",
            "CASE WHEN c_int4 <> 0 THEN 9 / c_int4 > 0 END", "nullif(id % 4, 1) > 1",
            "substring(c_text FROM 2 FOR 1) = ANY ('{1,2}')", "c_name COLLATE \"C\" > c_text",
            "trim(LEADING '-' FROM c_text) > '5'", "c_int2::numeric(6, 1) > 0", "c_range @> 3::int8",
        ]  # fmt: skip
        for _ in range(30):
            a, b, c = generator.sample(terms, 3)
            both, either = generator.choices(["AND", "OR", "AND NOT"], k=2)
            self.same(
                digest(f"SELECT id, c_text FROM kinds WHERE ({a}) {both} (({b}) {either} ({c}))")
            )

    def test_limit(self) -> None:
        for query, sent in (
            ("SELECT id FROM facts WHERE dim = 3 LIMIT 5 OFFSET 2", "LIMIT 7"),
            ("SELECT id FROM facts LIMIT 2500", "LIMIT 2500"),
            ("SELECT id FROM facts ORDER BY k LIMIT 5", "ORDER BY r1.k LIMIT 5"),
            ("SELECT string_agg(name, name) FROM facts LIMIT 5", "facts"),
            ("SELECT id FROM facts WHERE dim = 3 + random()::int * 0 LIMIT 5", "facts"),
            ("SELECT id FROM facts LIMIT length(current_user)", "facts"),
        ):
            self.same(query)
            self.assertRegex(self.scan(query)["Remote SQL"], f"{sent}$")

    def test_parameters(self) -> None:
        self.same(
            "SELECT (SELECT sum(amount) FROM facts WHERE id = n) FROM generate_series(-2, 40) n"
        )
        self.same("SELECT * FROM facts WHERE name = (SELECT max(name) FROM dims)")
        self.same("SELECT * FROM dims d, LATERAL (SELECT d.id, k FROM facts WHERE id = d.id LIMIT 1) f WHERE d.id < 9")  # fmt: skip
        self.db.execute(
            "SET plan_cache_mode = force_generic_plan;"
            "PREPARE q(int, text) AS SELECT id FROM facts WHERE id < $1 AND name IS DISTINCT FROM $2"
        )
        self.same("EXECUTE q(30, 'c')")
        self.same("EXECUTE q(30, NULL)")
        self.assertIn("$1", self.scan("EXECUTE q(1, '')")["Remote SQL"])

    def test_join_filter(self) -> None:
        self.db.execute("SET enable_nestloop = off; SET enable_mergejoin = off")
        for keys, build, kind in (
            ("f.dim = d.id", "d.id < 10", "range"),
            ("f.dim = d.id::int8", "d.id % 100 = 0", "bloom"),
            ("f.name = d.name", "d.id IN (44, 67, 90)", "bloom"),
            ("f.dim = d.id AND f.amount = d.id / 100.0", "d.id % 2 = 0", "bloom"),
        ):
            query = f"SELECT f.* FROM facts f JOIN data.dims d ON {keys} WHERE {build}"
            self.same(query)
            scan = self.scan(query)
            self.assertEqual(scan.get("Remote Key Filter"), kind, query)
            self.assertLess(scan["Actual Rows"], 30000)

        self.db.execute("SET hwc.force = on")
        self.same("SELECT f.* FROM top_facts f JOIN data.dims d ON f.dim = d.id WHERE d.id < 5")
        self.same(
            "SELECT f.* FROM (TABLE facts LIMIT 30000) f JOIN data.dims d ON dim = d.id AND d.id < 5"
        )
        self.same(
            digest(
                "SELECT f.id, d.id d FROM facts f LEFT JOIN data.dims d ON dim = d.id AND d.id < 5"
            )
        )
        self.same(
            "SELECT (SELECT count(*) FROM facts f JOIN data.dims d ON f.dim = d.id "
            "WHERE d.id BETWEEN n AND n + 5) FROM generate_series(1, 300, 100) n"
        )

    def test_server_encodes_from_hwc_scan(self) -> None:
        self.remotely(
            "CREATE VIEW data.stats AS SELECT * FROM hwc_stats() WHERE operator = 'scan'",
            "DROP VIEW data.stats",
        )
        self.add_server()
        self.add_table("stats", "rows int8")
        self.assertEqual(value(self.db, "SELECT count(name) FROM other.facts"), 60000)
        self.assertEqual(value(self.db, "SELECT rows FROM other.stats"), 60000)


class Scans(Case):
    def test_operators_read_batches(self) -> None:
        self.db.execute("SET hwc.force = on")
        query = "SELECT dim, sum(amount * 2), max(name) FROM facts WHERE day < now() GROUP BY 1"
        self.same(query)
        self.assertEqual(self.plan(query)[0]["Custom Plan Provider"], "HwcAgg")
        self.assertEqual(self.scan(query)["Actual Rows"], 60000)
        self.same("SELECT md5(string_agg(name, '')) FROM (SELECT name FROM facts ORDER BY k, id) s")
        self.same("SELECT count(*), count(DISTINCT v) FROM parts")

    def test_several_scans_share_a_connection(self) -> None:
        query = "SELECT count(*), sum(a.k + b.amount) FROM facts a JOIN facts b ON a.id = b.dim"
        self.same(query)
        self.db.execute("SET enable_hashjoin = off")
        self.same(query)
        self.db.execute("SET enable_mergejoin = off; SET enable_material = off")
        self.same(
            "SELECT * FROM dims a JOIN dims b ON a.id = b.id * 2 WHERE a.id < 40 AND b.id < 30"
        )
        self.same("SELECT count(*) FROM dims a JOIN parts b ON a.id < b.id WHERE a.id < 4")
        self.eventually(lambda: self.remote_backends() == 1)

    def test_cursors_take_turns(self) -> None:
        self.db.execute("BEGIN")
        for name in "abc":
            self.db.execute(f"DECLARE {name} CURSOR FOR SELECT id FROM facts")
        for start in range(1, 30000, 3000):
            for name in "abc":
                self.assertEqual(value(self.db, f"FETCH {name}"), start)
                self.db.execute(f"MOVE 2999 IN {name}")
        self.db.execute("DECLARE held SCROLL CURSOR WITH HOLD FOR SELECT id FROM dims; FETCH held")
        self.db.execute("COMMIT")
        self.assertEqual(value(self.db, "FETCH LAST FROM held"), 1000)

    def test_no_error_from_a_row_that_is_not_reached(self) -> None:
        self.db.execute("BEGIN; DECLARE c CURSOR FOR SELECT * FROM fails_late")
        self.assertEqual(self.db.execute("FETCH 699 FROM c").rowcount, 699)
        self.same("SELECT * FROM dims")
        self.fails("FETCH c", "22012", "remote SQL")
        self.db.rollback()
        self.same("SELECT EXISTS (SELECT FROM facts WHERE 1 / (id - 5) < 1)")

    def test_one_snapshot_per_transaction(self) -> None:
        self.remotely("INSERT INTO data.empty VALUES (1)", "TRUNCATE data.empty")
        self.db.execute("BEGIN; SAVEPOINT s")
        self.assertEqual(value(self.db, "SELECT count(*) FROM empty"), 1)
        self.admin.execute("INSERT INTO data.empty VALUES (2)")
        self.fails("SELECT * FROM fails_late", "22012")
        self.db.execute("ROLLBACK TO s")
        self.assertEqual(value(self.db, "SELECT count(*) FROM empty"), 1)
        self.db.execute("COMMIT; BEGIN ISOLATION LEVEL SERIALIZABLE")
        self.assertEqual(value(self.db, "SELECT count(*) FROM empty"), 2)
        self.db.execute("COMMIT")

    def test_row_is_rechecked_after_a_concurrent_update(self) -> None:
        self.add_server()
        self.db.execute("CREATE TABLE other.near AS SELECT 3 AS id, '' AS name")
        self.db.execute("CREATE TABLE other.parent (id int, name text)")
        self.db.execute("ALTER FOREIGN TABLE other.facts INHERIT other.parent")
        update = "UPDATE other.near n SET name = n.name || f.name FROM other.parent f WHERE f.id = n.id AND f.id < 5"
        with self.local.connect() as first:
            first.execute("BEGIN; UPDATE other.near SET name = 'x'")
            self.db.pgconn.send_query(update.encode())
            self.eventually(lambda: value(first, "SELECT count(*) FROM pg_locks WHERE NOT granted"))
        while self.db.pgconn.get_result():
            pass
        self.assertEqual(value(self.db, "SELECT name FROM other.near"), "xecc")


class Definitions(Case):
    def test_import(self) -> None:
        columns = (
            "SELECT relname, attname, atttypid, atttypmod, attcollation, attnotnull "
            "FROM pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE attnum > 0 AND relkind <> 'i' "
            "AND NOT attisdropped AND NOT relispartition AND relnamespace = '{}'::regnamespace"
        )
        self.assertEqual(
            rows(self.db, columns.format("far")), rows(self.db, columns.format("data"))
        )
        self.add_server()
        command = "IMPORT FOREIGN SCHEMA {} FROM SERVER other INTO other"
        self.db.execute(command.format("data LIMIT TO (parts_low)"))
        self.assertEqual(value(self.db, "SELECT count(*) FROM other.parts_low"), 2000)
        self.fails(command.format('"it\'s"'), "HV00Q")
        self.fails(command.format("data") + " OPTIONS (what 'x')", "HV00D")

    def test_column_names(self) -> None:
        self.add_server()
        self.add_table(
            "twice", "a int OPTIONS (column_name 'id'), b int OPTIONS (column_name 'id')", "dims"
        )
        self.assertEqual(
            value(self.db, "SELECT sum(a + b) FROM other.twice WHERE a > 1 AND b < 4"), 10
        )

    def test_analyze(self) -> None:
        self.db.execute(
            "ANALYZE kinds, empty; SET default_statistics_target = 10; ANALYZE top_facts"
        )
        tuples = "SELECT reltuples FROM pg_class WHERE oid = %s::regclass"
        for table, count in (("facts", 60000), ("kinds", 3844), ("empty", 0), ("top_facts", 30000)):
            self.assertEqual(value(self.db, tuples, table), count)
        self.db.execute("ANALYZE facts")  # now the server samples; its error is about 1%
        self.assertAlmostEqual(value(self.db, tuples, "facts"), 60000, delta=6000)
        highest = "SELECT (histogram_bounds::text::int[])[11] FROM pg_stats WHERE (schemaname, tablename, attname) = ('far', 'top_facts', 'id')"
        self.assertGreater(value(self.db, highest), 29000)

    def test_system_columns(self) -> None:
        self.fails("SELECT xmin FROM dims", "0A000", "only tableoid and ctid")

    def test_options(self) -> None:
        for option in (
            "transport 'udp'",
            "message_size '1GB'",
            "queue_pairs '0'",
            "fdw_tuple_cost 'inf'",
        ):
            self.fails(f"ALTER SERVER far OPTIONS ({'SET ' * ('udp' in option)}{option})", "22023")
        for option in ("password 'x'", "\"host hostaddr\" 'x'", "replication 'on'"):
            self.fails(f"ALTER SERVER far OPTIONS ({option})", "HV00D", "Valid options.*transport")

    def test_idle_options(self) -> None:
        notices = []
        self.db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        self.add_server(use_remote_estimate="on")
        self.assertIn('option "use_remote_estimate" has no effect in hwc_fdw', notices)

    def test_connections_are_cached(self) -> None:
        self.add_server()
        self.add_table("backend", "pid int")
        query = "SELECT pid FROM other.backend"
        first = value(self.db, query)
        self.assertEqual(value(self.db, query), first)
        self.db.execute("ALTER SERVER other OPTIONS (keep_connections 'off')")
        self.assertEqual(len({first, value(self.db, query), value(self.db, query)}), 3)
        self.eventually(lambda: self.remote_backends() == 0)
