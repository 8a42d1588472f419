"""Estimates without ANALYZE, and look-ups by batches of keys."""

import socket
from typing import Any

from support import value
from two_servers import ADDRESS, Case

# Both servers get these, so that each foreign table has a local twin in the same schema.
TABLES = """
CREATE SCHEMA big;
SET search_path = big;
CREATE TABLE items AS
SELECT i AS id, i % 5000 AS owner, i / 5000 AS place, 'é' || i AS name, (i % 97)::numeric AS price,
       CASE WHEN i % 10 > 0 THEN 'usual' WHEN i % 20 > 0 THEN 'rare' END AS kind,
       repeat('x', 200) AS pad
FROM generate_series(1, 40000) i;
CREATE UNIQUE INDEX ON items (id);
CREATE INDEX ON items (owner, place);
CREATE INDEX ON items (name);
CREATE VIEW seen AS SELECT * FROM items WHERE id > 10000;
CREATE TABLE spread (id int, owner int, price numeric) PARTITION BY HASH (id);
CREATE TABLE spread_0 PARTITION OF spread FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE spread_1 PARTITION OF spread FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO spread SELECT id, owner, price FROM items;
CREATE INDEX ON spread (id);
CREATE INDEX ON spread (owner);
ANALYZE items, spread_0, spread_1;
"""
FOREIGN = """
IMPORT FOREIGN SCHEMA big LIMIT TO (items, seen) FROM SERVER away INTO away;
CREATE TABLE away.spread (id int, owner int, price numeric) PARTITION BY HASH (id);
CREATE FOREIGN TABLE away.spread_0 PARTITION OF away.spread FOR VALUES WITH (MODULUS 2, REMAINDER 0)
    SERVER away OPTIONS (schema_name 'big');
CREATE FOREIGN TABLE away.spread_1 PARTITION OF away.spread FOR VALUES WITH (MODULUS 2, REMAINDER 1)
    SERVER far OPTIONS (schema_name 'big');
CREATE TABLE public.keys AS
SELECT n, nullif(n % 25 * 1999, 1999) AS k, n % 25 * 1999::int8 * n * n * n * n AS wide,
       ('é' || n * 1500)::varchar AS word, n % 3 AS place
FROM generate_series(1, 30) n;
ANALYZE public.keys;
"""


class Big(Case):
    @classmethod
    def setUpClass(cls) -> None:
        with cls.remote.connect() as admin, cls.local.connect() as db:
            if value(db, "SELECT to_regnamespace('big') IS NULL"):
                admin.execute(TABLES)
                db.execute(TABLES)
                db.execute(cls.server_sql("away"))
                db.execute(FOREIGN)

    def setUp(self) -> None:
        super().setUp()
        self.db.execute("SET search_path = away, public")

    def reconnect(self) -> None:
        self.addCleanup(setattr, self, "db", self.db)
        self.db = self.enterContext(self.local.connect())


class Estimates(Big):
    def about(self, sql: str, rows: int, factor: float = 1.3) -> None:
        with self.subTest(sql):
            estimate = self.plan(sql, "COSTS")[0]["Plan Rows"]
            self.assertTrue(rows / factor <= estimate <= rows * factor, estimate)

    def test_columns(self) -> None:
        self.about("TABLE items", 40000)
        self.about("SELECT FROM items WHERE id = 5", 1)
        self.about("SELECT FROM items WHERE id < 4000", 4000)
        self.about("SELECT FROM items WHERE kind = 'usual'", 36000)
        self.about("SELECT FROM items WHERE kind IS NULL", 2000)
        self.about("SELECT DISTINCT owner FROM items", 5000)
        self.assertEqual(self.plan("SELECT pad FROM items", "COSTS")[0]["Plan Width"], 204)
        self.assertLess(self.plan("SELECT FROM items WHERE id = 5", "COSTS")[0]["Total Cost"], 120)

    def test_tables_without_statistics(self) -> None:
        self.remotely("CREATE TABLE big.new AS SELECT id FROM big.items", "DROP TABLE big.new")
        self.add_server()
        self.add_table("new", "id int", schema="big")
        self.add_table("spread", "id int", schema="big")
        self.about("TABLE other.new", 40000)
        self.about("TABLE other.spread", 40000)
        self.about("TABLE seen", 30000)
        self.about("SELECT FROM seen WHERE id = 20000", 1)

    def test_parent_of_shards(self) -> None:
        self.db.execute("SET enable_partitionwise_aggregate = off")
        self.about("SELECT DISTINCT id FROM spread", 40000)
        self.about("SELECT DISTINCT owner FROM spread", 5000)
        self.about("SELECT DISTINCT price FROM spread", 97)
        self.about("SELECT FROM spread a JOIN spread b ON a.owner = b.owner", 320000)

    def test_published_table(self) -> None:
        self.remotely("CREATE TABLE big.own AS SELECT id FROM big.items", "DROP TABLE big.own")
        self.admin.execute("SELECT hwc_publish('big.own'); INSERT INTO big.own TABLE big.own")
        self.add_server()
        self.add_table("own", "id int", schema="big")
        self.db.execute("ALTER FOREIGN TABLE other.own OPTIONS (ADD published 'true')")
        self.about("TABLE other.own", 40000, 1)
        plan = self.plan("SELECT sum(id) FROM other.own", "COSTS")
        self.assertEqual(plan[0].get("Custom Plan Provider"), "HwcAgg")

    def test_analyze_counts_until_it_is_out_of_date(self) -> None:
        self.remotely(
            "CREATE TABLE big.grows AS SELECT id FROM big.items WHERE id <= 4000;"
            "CREATE VIEW big.even AS SELECT id FROM big.grows WHERE id % 2 = 0",
            "DROP TABLE big.grows CASCADE",
        )
        self.add_server()
        self.add_table("even", "id int", schema="big")
        self.db.execute("ANALYZE other.even")
        self.about("TABLE other.even", 2000, 1)
        self.about("SELECT FROM other.even WHERE id > 3800", 100)
        self.admin.execute(
            "TRUNCATE big.grows; INSERT INTO big.grows SELECT generate_series(1, 1e5)"
        )
        self.admin.execute("CREATE OR REPLACE VIEW big.even AS TABLE big.grows")
        self.reconnect()
        self.about("TABLE other.even", 100000)
        self.about("SELECT FROM other.even WHERE id > 3800", 96200, 3)

    def test_answers_are_remembered(self) -> None:
        self.add_server(application_name="asked_once")
        asked = "SELECT query_start FROM pg_stat_activity WHERE application_name = 'asked_once'"
        self.db.execute("EXPLAIN SELECT name FROM other.facts WHERE id = 1")
        before = value(self.admin, asked)
        self.db.execute("EXPLAIN SELECT name FROM other.facts WHERE id = 2")
        self.assertEqual(value(self.admin, asked), before)

    def test_values_of_another_type(self) -> None:
        self.add_server()
        self.add_table("items", "kind int", schema="big")
        self.db.execute("BEGIN")
        for _ in range(2):
            self.about("SELECT FROM other.items WHERE kind IS NULL", 2000)
            self.db.execute("SELECT FROM other.facts LIMIT 1")
            self.db.execute("ALTER FOREIGN TABLE other.items ALTER kind TYPE date")

    def test_values_do_not_leak(self) -> None:
        self.db.execute(
            "BEGIN; GRANT USAGE ON SCHEMA away TO guest;"
            "GRANT SELECT (id) ON items, spread TO guest;"
            "CREATE FUNCTION public.spy(numeric, numeric) RETURNS bool STRICT IMMUTABLE"
            "    LANGUAGE plpgsql AS 'BEGIN RAISE EXCEPTION ''saw %'', $1; END';"
            "CREATE OPERATOR public.=== (FUNCTION = spy, LEFTARG = numeric,"
            "    RIGHTARG = numeric, RESTRICT = eqsel, JOIN = eqjoinsel); SAVEPOINT s"
        )
        self.addCleanup(self.db.rollback)
        queries = ["items WHERE price === 1.0", "spread WHERE price === 1.0"]
        for query in [*queries, "spread a, spread b WHERE a.price === b.price"]:
            self.fails(f"EXPLAIN SELECT FROM {query}", "P0001", "saw")
            self.db.execute("ROLLBACK TO s; SET ROLE guest")
            self.fails(f"EXPLAIN SELECT FROM {query}", "42501")
            self.db.execute("ROLLBACK TO s")

    def test_remote_rights(self) -> None:
        self.add_server(user="guest")
        self.add_table("items", "id int", schema="big")
        self.assertLess(self.plan("TABLE other.items", "COSTS")[0]["Plan Rows"], 5000)

    def test_servers_that_do_not_answer(self) -> None:
        with socket.create_server((ADDRESS, 0)) as silent:
            port = silent.getsockname()[1]
            self.add_server(port=port, probe_timeout="100ms")
            self.db.execute("EXPLAIN SELECT name FROM other.facts WHERE id = 1")
        self.add_server(port=port)
        self.db.execute("BEGIN; EXPLAIN SELECT name FROM other.facts WHERE id = 1")
        self.db.execute("EXPLAIN SELECT name FROM other.facts ORDER BY name")
        self.db.execute("SELECT FROM other.facts WHERE (SELECT false); COMMIT")
        self.db.execute("ALTER FOREIGN TABLE other.facts OPTIONS (ADD published 'true')")
        self.db.execute("EXPLAIN TABLE other.facts")
        self.fails("TABLE other.facts", "08001")


class LookUps(Big):
    def compare(self, sql: str) -> None:
        self.db.execute("SET search_path = big, public; SET hwc.enable = off")
        expected = sorted(map(repr, self.db.execute(sql)))
        self.db.execute("SET search_path = away, public; SET hwc.enable = on")
        self.assertEqual(sorted(map(repr, self.db.execute(sql))), expected)

    def look_up(self, sql: str, batches: int | None = 1) -> dict[str, Any]:
        """The rows must be those of the local twins, and come in so many requests for each scan."""
        with self.subTest(sql):
            self.compare(sql)
            scans = [node for node in self.plan(sql) if node["Node Type"] == "Foreign Scan"]
            for scan in scans:
                self.assertRegex(scan["Remote SQL"], r"WHERE .*\$\d")
                if batches is not None:
                    self.assertEqual(scan.get("Key Batches", 0), batches)
            return scans[0]
        return {}

    def test_kinds_of_join(self) -> None:
        scan = self.look_up("SELECT n, i.name, price FROM keys JOIN items i ON id = k")
        self.assertEqual(scan["Keys Sent"], 25)
        self.look_up("SELECT n, kind FROM keys LEFT JOIN items ON id = k AND price > n")
        self.look_up("SELECT n FROM keys WHERE EXISTS (SELECT FROM items WHERE owner = k)")
        self.look_up("SELECT n FROM keys WHERE NOT EXISTS (SELECT FROM items WHERE id = k)")
        self.look_up("SELECT n FROM keys WHERE k IN (SELECT id FROM items)")
        self.look_up("SELECT id FROM items WHERE id IN (SELECT k FROM keys)")
        self.look_up("SELECT n, name FROM keys JOIN seen ON id = k")
        self.look_up("SELECT b.id FROM keys, items a, items b WHERE a.id = k AND b.name = word")

    def test_kinds_of_key(self) -> None:
        self.look_up("SELECT n, id FROM keys JOIN items i ON owner = n AND i.place = keys.place")
        self.look_up("SELECT n, id FROM keys JOIN items ON name = word")
        self.look_up("SELECT n, id FROM keys JOIN items ON id = wide")
        self.look_up("SELECT n, id FROM keys JOIN items ON id = k + 1")
        self.look_up("SELECT n, id FROM keys JOIN items ON name = 'é' || n")
        self.look_up("SELECT n, id FROM unnest(ARRAY[4, NULL, 4, 9]) n JOIN items ON id = n")
        self.look_up("SELECT id FROM keys JOIN items ON id = k WHERE n = 2", batches=0)

    def test_shards(self) -> None:
        self.look_up("SELECT n, price FROM keys JOIN spread ON id = k")
        self.look_up("SELECT n, id FROM keys LEFT JOIN spread ON owner = n")
        self.look_up(
            "SELECT * FROM keys, LATERAL (SELECT avg(price), count(*) FROM spread WHERE owner = n) s"
        )
        self.look_up(
            "SELECT * FROM keys, LATERAL (SELECT id FROM spread WHERE owner = n ORDER BY id LIMIT 2) s"
        )

    def test_subqueries(self) -> None:
        latest = "SELECT id FROM items WHERE owner = n ORDER BY price DESC, id LIMIT"
        self.look_up(f"SELECT n, id FROM keys, LATERAL ({latest} 3) s")
        self.look_up(f"SELECT * FROM keys, LATERAL (SELECT array_agg(id) FROM ({latest} 5) s) a")
        self.look_up("SELECT * FROM keys, LATERAL (SELECT sum(price) FROM items WHERE owner = k) s")
        self.look_up(f"SELECT n, ({latest} 1) FROM keys", batches=0)
        self.look_up("SELECT (SELECT max(price) FROM items WHERE owner = n + 1) FROM keys", 0)
        self.look_up(
            "SELECT * FROM keys, LATERAL (SELECT sum(id + n) FROM items WHERE owner = n) s", 0
        )

    def test_unusual_plans(self) -> None:
        self.db.execute(
            "CREATE TEMP TABLE split (k int, d positive, c char(8)) PARTITION BY HASH (k);"
            "CREATE TEMP TABLE s0 PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 0);"
            "CREATE TEMP TABLE s1 PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 1);"
            "INSERT INTO split SELECT n, n, word FROM keys WHERE n < 9; ANALYZE split"
        )
        filled = "keys a LEFT JOIN (SELECT n, coalesce(k, 5) AS k FROM keys) b ON a.n = b.n + 20"
        queries = [
            "SELECT k, price FROM split JOIN spread ON id = k",
            "SELECT k, price FROM split JOIN items ON id = d",
            "SELECT k, price FROM split LEFT JOIN items ON name = c",
            f"SELECT a.n, id FROM {filled} LEFT JOIN items ON id = b.k",
            "SELECT n, i FROM keys JOIN items i ON id = k",
            "SELECT n, s.tableoid::regclass::text FROM keys JOIN spread s ON id = n",
            "SELECT n, id FROM keys JOIN items ON id BETWEEN k AND k + 2",
            "SELECT n, id FROM keys JOIN items ON id = n AND price > (SELECT min(n) + 9 FROM keys)",
            "SELECT n, id FROM keys JOIN items ON owner = n AND id / n > 900 AND upper(name) > 'É'",
            "SELECT n, b.name FROM keys JOIN items a ON a.id = k LEFT JOIN items b ON b.id = a.owner",
            "SELECT * FROM keys, LATERAL (SELECT kind, count(*) FROM items WHERE owner = n GROUP BY 1) s",
            "SELECT * FROM keys, LATERAL (SELECT n + id FROM items WHERE id = k OFFSET 0) s",
            "SELECT * FROM keys, LATERAL (SELECT stddev(price) FROM spread WHERE owner = n) s",
            "SELECT n, id FROM keys JOIN items ON id = n FOR UPDATE OF keys",
            (
                "WITH RECURSIVE r (k) AS (VALUES (39001), (7), (5003) UNION "
                "SELECT owner FROM r JOIN items ON id = k) TABLE r"
            ),
        ]
        for settings in (
            "RESET hwc.force",
            "SET hwc.force = on; SET enable_partitionwise_join = on",
        ):
            self.db.execute(settings)
            for sql in queries:
                with self.subTest(sql):
                    self.compare(sql)
        self.db.execute(f"SELECT * FROM hwc_explain_perf('{queries[0]}')")

    def test_other_encoding(self) -> None:
        with self.remote.connect("latin1") as other:
            other.execute(
                "CREATE TABLE names AS SELECT 'w' || i AS word FROM generate_series(1, 20000) i;"
                "CREATE INDEX ON names (word); ANALYZE names"
            )
        self.add_server(dbname="latin1")
        self.add_table("names", "word text", schema="public")
        for odd in "é€":
            query = f"SELECT word FROM unnest(ARRAY['w1', '{odd}', 'w2', 'w3']) k JOIN other.names ON word = k"
            self.assertEqual(self.db.execute(query).fetchall(), [("w1",), ("w2",), ("w3",)])
            self.assertEqual("Key Batches" in self.scan(query), odd == "é")

    def test_rescans(self) -> None:
        for limit in ("", "LIMIT 3"):
            inner = f"SELECT id FROM keys JOIN items ON id = n WHERE n > g AND price > g {limit}"
            self.look_up(f"SELECT g, ARRAY({inner}) FROM generate_series(1, 4) g", None)

    def test_wrong_estimates(self) -> None:
        many = "(SELECT n FROM generate_series(1, 3000) n WHERE n + 0 = n) s"
        self.look_up(f"SELECT count(*), sum(price) FROM {many} JOIN items ON id = n", batches=2)
        self.db.execute("SET work_mem = '64kB'")
        self.look_up(
            f"SELECT sum(hashtext(pad) + id::int8) FROM {many} JOIN items ON owner = n", None
        )

    def test_batches_recover_from_a_common_key(self) -> None:
        self.remotely(
            "CREATE TABLE big.skewed AS SELECT id FROM big.items;"
            "CREATE INDEX ON big.skewed (id); ANALYZE big.skewed;"
            "INSERT INTO big.skewed SELECT 9 FROM generate_series(1, 9000)",
            "DROP TABLE big.skewed",
        )
        self.add_server()
        self.add_table("skewed", "id int", schema="big")
        self.db.execute("SET work_mem = '64kB'")
        query = "SELECT count(*) FROM generate_series(1, 1500) n JOIN other.skewed ON id = n AND n + 0 = n"
        self.assertEqual(value(self.db, query), 10500)
        scan = self.scan(query)
        self.assertLess(scan["Key Batches"], 400)
        # The requests that fail have at most 1024 + 128 + 16 + 2 keys.
        self.assertGreater(scan["Keys Sent"], 1170 + 1000)

    def test_rows_that_are_never_reached(self) -> None:
        for join, ids in (
            ("id = n WHERE 5 / (5 - n) > 0", [(1,), (2,), (3,)]),
            ("id = 50 / (5 - n)", [(12,), (16,), (25,)]),
        ):
            query = f"SELECT id FROM keys JOIN items ON {join}"
            self.assertEqual(self.db.execute(f"{query} LIMIT 3").fetchall(), ids)
            with self.db.transaction():
                self.db.execute(f"DECLARE c CURSOR FOR {query}")
                self.assertEqual(self.db.execute("FETCH 3 FROM c").fetchall(), ids)
            self.fails(query, "22012")

    def test_remote_errors_for_keys_that_are_never_reached(self) -> None:
        self.remotely(
            "CREATE VIEW big.shares AS SELECT id, 6 / (7 - id) AS share FROM big.items",
            "DROP VIEW big.shares",
        )
        query = "SELECT share FROM unnest(ARRAY[4, 5, 6, 7, 8]) n JOIN other.shares ON id = n"
        for hwc in ("on", "off"):
            self.add_server(use_remote_hwc=hwc, transport="auto")
            self.add_table("shares", "id int, share int", schema="big")
            with self.db.transaction():
                self.db.execute("DECLARE c CURSOR FOR SELECT id FROM other.facts; MOVE c")
                self.assertEqual(self.db.execute(f"{query} LIMIT 3").fetchall(), [(2,), (3,), (6,)])
                self.assertEqual(self.db.execute("MOVE 5000 c").rowcount, 5000)
            self.fails(query, "22012")

    def test_short_searches(self) -> None:
        self.remotely(
            "CREATE TABLE big.odd AS SELECT id, id::text AS word FROM big.items;"
            "CREATE INDEX ON big.odd (id); ANALYZE big.odd;"
            "INSERT INTO big.odd SELECT 7, '7' FROM generate_series(1, 3000);"
            "CREATE VIEW big.ratios AS SELECT id, 1 / (id - 12) AS ratio FROM big.items",
            "DROP TABLE big.odd; DROP VIEW big.ratios",
        )
        self.add_server()
        self.add_table("odd", "id int, word int", schema="big")
        self.add_table("ratios", "id int, ratio int", schema="big")
        for _ in range(2):
            for key, count in ((6, 1), (7, 3001), (-1, 0)):
                rows = self.db.execute(f"SELECT word FROM other.odd WHERE id = {key}").fetchall()
                self.assertEqual(rows, [(key,)] * count)
            self.admin.execute("ALTER TABLE big.odd ALTER id TYPE text")

        query = "SELECT ratio FROM other.ratios WHERE id IN (11, 12)"
        with self.db.transaction():
            self.db.execute(f"DECLARE c CURSOR FOR {query}")
            self.assertEqual(self.db.execute("FETCH 1 FROM c").fetchall(), [(-1,)])
        self.fails(query, "22012")

    def test_first_statement_of_a_session(self) -> None:
        self.reconnect()
        self.assertEqual(self.scan("SELECT FROM keys JOIN away.items ON id = k")["Key Batches"], 1)

    def test_local_update(self) -> None:
        self.db.execute("BEGIN")
        self.addCleanup(self.db.rollback)
        scan = self.scan("UPDATE keys SET word = name FROM items WHERE id = n")
        self.assertEqual(scan["Key Batches"], 1)
        self.assertEqual(value(self.db, "SELECT count(*) FROM keys WHERE word = 'é' || n"), 30)

    def test_remote_writes(self) -> None:
        self.remotely(
            "GRANT ALL ON big.items, big.spread_0 TO reader",
            "REVOKE ALL ON big.items, big.spread_0 FROM reader",
        )
        for sql in (
            "UPDATE items SET price = price + 1 FROM keys WHERE id = k AND n IN (2, 3, 27)",
            "DELETE FROM items USING keys WHERE owner = k AND n IN (2, 3, 27)",
            (
                "INSERT INTO spread_0 SELECT s.* FROM generate_series(1, 1500) n "
                "JOIN spread_0 s ON id = n % 50 AND n + 0 = n"
            ),
        ):
            table = "spread_0" if "spread_0" in sql else "items"
            outcomes = []
            for schema in ("big", "away"):
                self.db.execute(f"BEGIN; SET LOCAL search_path = {schema}, public")
                plan = self.plan(sql, "VERBOSE")
                count = self.db.execute(sql).rowcount
                outcomes.append((count, value(self.db, f"SELECT sum(price + id) FROM {table}")))
                self.db.rollback()
            self.assertEqual(outcomes[0], outcomes[1], sql)
            self.assertTrue(any("$" in node.get("Remote SQL", "") for node in plan[1:]), sql)

    def test_server_without_hwc(self) -> None:
        self.remotely("CREATE DATABASE bare", "DROP DATABASE bare (FORCE)")
        with self.remote.connect("bare") as bare:
            bare.execute(
                "CREATE TABLE t AS SELECT generate_series(1, 40000) id; CREATE INDEX ON t (id); ANALYZE t"
            )
        self.add_server(dbname="bare", transport="auto")
        self.add_table("t", "id int", schema="public")
        query = "SELECT sum(id) FROM keys JOIN other.t ON id = n"
        self.assertEqual(value(self.db, query), 465)
        self.assertEqual(self.scan(query)["Key Batches"], 1)

    def add_items_without_hwc(self) -> None:
        self.add_server(use_remote_hwc="off", transport="auto")
        self.add_table("items", "id int, owner int, price numeric", schema="big")

    def test_key_filter_of_one_outer_row(self) -> None:
        self.add_items_without_hwc()
        self.db.execute("SET hwc.force = on; SET enable_nestloop = off; SET enable_mergejoin = off")
        query = (
            "SELECT sum(id) FROM keys, LATERAL (SELECT id FROM other.items JOIN "
            "(SELECT generate_series(n, n + 1) g LIMIT 2) s ON g = id WHERE owner = n OFFSET 0) s"
        )
        self.assertEqual(value(self.db, query), 465)
        self.assertIn("Key Batches", self.scan(query))

    def test_writes_between_rows_without_hwc(self) -> None:
        self.remotely("GRANT ALL ON big.items TO reader", "REVOKE ALL ON big.items FROM reader")
        self.add_items_without_hwc()
        join = "FROM generate_series(1, 80) n JOIN other.items ON id = n AND n + 0 = n"
        write = "UPDATE other.items SET price = -1 WHERE id = 80"
        self.db.execute(
            "CREATE TEMP TABLE seen_prices (price numeric);"
            f"CREATE FUNCTION pg_temp.write() RETURNS int LANGUAGE sql AS '{write} RETURNING 0';"
            "CREATE FUNCTION pg_temp.before() RETURNS trigger LANGUAGE plpgsql"
            f"    AS 'BEGIN {write}; RETURN NEW; END'"
        )
        loop = f"FOR p IN SELECT price {join} LOOP {write}; INSERT INTO seen_prices VALUES (p); END LOOP"
        for sql in (
            f"DO 'DECLARE p numeric; BEGIN {loop}; END'",
            f"INSERT INTO seen_prices SELECT price + pg_temp.write() {join}",
            (
                "CREATE TRIGGER t BEFORE INSERT ON seen_prices FOR EACH ROW EXECUTE FUNCTION "
                f"pg_temp.before(); INSERT INTO seen_prices SELECT price {join} LIMIT 99"
            ),
        ):
            with self.subTest(sql), self.db.transaction(force_rollback=True):
                self.db.execute(sql)
                self.assertEqual(value(self.db, "SELECT sum(price) FROM seen_prices"), 3240)
        with self.db.transaction(force_rollback=True):
            self.db.execute(f"DECLARE c CURSOR FOR SELECT price {join}; MOVE c; {write}")
            self.assertIn((80,), self.db.execute("FETCH ALL c").fetchall())
