"""Joins and groupings for which shards move rows, against the same rows in local tables.

Schema "apart" has tables that are sharded by other keys than they are joined on, and "together" the
local ones.  The three foreign servers are connections to one database, which defines them too.
"""

import os
import random
from typing import Any

from support import value
from two_servers import Case, rows

SERVERS = ("ring0", "ring1", "ring2")

# Each table's rows, its shard key, and the servers of its partitions
TABLES = {
    "a": (
        """SELECT i AS id, nullif(i * 7 % 900, 5) AS k, (i % 11)::int2 AS small,
                  (ARRAY['x', 'X', 'é', '', NULL])[1 + i % 5] || i % 40 AS name,
                  round(i / -7.0, 2) AS amount, date '2020-01-01' + i % 30 AS day
           FROM generate_series(1, 1500) i""",
        "id",
        (0, 1, 2),
    ),
    "b": (
        """SELECT i AS id, CASE WHEN i % 3 = 0 THEN 7 ELSE nullif(i % 1100, 9) END::int8 AS k,
                  i % 11 AS small, ((ARRAY['x', 'é'])[1 + i % 2] || i % 50)::varchar(9) AS name,
                  (i * 1.37)::numeric(12, 2) AS amount, (i % 64 / 8.0)::float8 AS weight
           FROM generate_series(1, 2000) i""",
        "id",
        (2, 1, 0, 2),
    ),
    "c": (
        "SELECT i AS id, i * 3 % 1300 AS k, i % 11 AS small FROM generate_series(1, 1200) i",
        "id",
        (0, 1),
    ),
    "twin": ("SELECT i AS id, i % 800 AS k FROM generate_series(1, 1400) i", "id", (0, 1, 2)),
    "few": ("SELECT i AS id, i * 7 AS k, i % 11 AS small FROM generate_series(1, 20) i", "id", (1, 2)),
}  # fmt: skip
LOCAL = """
    CREATE TABLE together.near AS
    SELECT nullif(i * 7, 21) AS k, i % 11 AS small, nullif('n' || i % 4, 'n0') AS label
    FROM generate_series(1, 30) i"""
AGGREGATE = "count(*), sum(a.amount), avg(b.amount), min(a.name)"


class Spread(Case):
    @classmethod
    def setUpClass(cls) -> None:
        with cls.remote.connect() as admin, cls.local.connect() as db:
            if value(db, "SELECT to_regnamespace('apart')"):
                return
            for connection in (admin, db):
                connection.execute("CREATE SCHEMA together; CREATE SCHEMA apart")
                for server in SERVERS:
                    connection.execute(cls.server_sql(server, application_name=server))
                for table, (query, key, places) in TABLES.items():
                    connection.execute(
                        f"CREATE TABLE together.{table} AS {query};"
                        f"CREATE TABLE apart.{table} (LIKE together.{table}) PARTITION BY HASH ({key})"
                    )
                    for n, place in enumerate(places):
                        bound = (
                            f"TABLE apart.{table}_{n} PARTITION OF apart.{table} "
                            f"FOR VALUES WITH (MODULUS {len(places)}, REMAINDER {n})"
                        )
                        foreign = f"CREATE FOREIGN {bound} SERVER {SERVERS[place]}"
                        connection.execute(foreign if connection is db else f"CREATE {bound}")
                    if connection is admin:
                        admin.execute(f"INSERT INTO apart.{table} TABLE together.{table}")
                    connection.execute(f"ANALYZE apart.{table}, together.{table}")
            admin.execute(f"GRANT USAGE ON FOREIGN SERVER {', '.join(SERVERS)} TO reader")
            db.execute(f"{LOCAL}; ANALYZE together.near")

    def setUp(self) -> None:
        super().setUp()
        self.db.execute("SET hwc.force = on; SET search_path = apart, together, public")

    def shuffles(self, sql: str, options: str = "VERBOSE") -> list[dict[str, Any]]:
        return [each for node in self.plan(sql, options) for each in node.get("Shuffles", [])]

    def strategy(self, sql: str) -> str:
        return " ".join(shuffle["Shuffle"] for shuffle in self.shuffles(sql))

    def sent(self, sql: str) -> str:
        return "\n".join(node.get("Remote SQL", "") for node in self.plan(sql, "VERBOSE"))

    def runs(self, sql: str, strategy: str) -> None:
        """Checks the answer, in order if it has one, and the kinds of its shuffles."""
        read = (lambda db, q: repr(list(db.execute(q)))) if "/* in order */" in sql else rows
        with self.subTest(sql):
            self.db.execute("SET search_path = together, public; SET hwc.enable = off")
            expected = read(self.db, sql)
            self.db.execute("SET search_path = apart, together, public; SET hwc.enable = on")
            self.assertRegex(self.strategy(sql), f"^({strategy})$")
            self.assertEqual(read(self.db, sql), expected)


class Joins(Spread):
    def test_random_joins(self) -> None:
        choose = random.Random(22)
        keys = ("a.k = r.k", "a.k = r.k AND a.small = r.small", "a.id = r.k")
        for _ in range(int(os.environ.get("HWC_TEST_ROUNDS", "60"))):
            right = choose.choice(("b", "c", "few", "near"))
            setting, strategy = choose.choice((("radix", "exchange"), ("single", "broadcast")))
            self.db.execute(f"SET hwc.join_strategy = {setting}")
            on = choose.choice(keys)
            on += choose.choice(("", "", " AND a.id > r.small", " AND (a.small < 5 OR r.k < 99)"))
            where = choose.choice(("true", "a.id > 40", "a.name LIKE '%1%'", "a.k IS NULL"))
            kind = choose.choice(("INNER", "LEFT", "RIGHT", "FULL", "EXISTS", "NOT EXISTS"))
            if "EXISTS" in kind:
                source = f"a WHERE {kind} (SELECT FROM {right} r WHERE {on}) AND {where}"
                column = "a.small"
            else:
                source = f"(SELECT * FROM a WHERE {where}) a {kind} JOIN {right} r ON {on}"
                column = "r.small"
            if right == "near":
                strategy = "" if kind in ("RIGHT", "FULL") else "broadcast"
            elif kind == "FULL":
                strategy = "exchange"
            sql = choose.choice(
                (
                    f"SELECT a.id, a.name, {column} FROM {source}",
                    f"SELECT count(*), sum(a.amount), avg({column}), max(a.name) FROM {source}",
                    f"SELECT a.day, count({column}) FROM {source} GROUP BY 1 HAVING count(*) > 1",
                    f"/* in order */ SELECT a.id, {column} FROM {source} ORDER BY 1 DESC, 2 LIMIT 9",
                )
            )
            self.runs(sql, f"({strategy})( exchange)?" if "GROUP" in sql and strategy else strategy)

    def test_only_results_arrive(self) -> None:
        sql = f"SELECT {AGGREGATE} FROM a JOIN b ON a.k = b.k"
        self.runs(sql, "exchange")
        scans = [node for node in self.plan(sql) if node["Node Type"] == "Foreign Scan"]
        self.assertEqual([scan["Actual Rows"] for scan in scans], [1, 1, 1])
        self.assertRegex(self.sent("SELECT a.id FROM a JOIN b USING (k) ORDER BY 1 LIMIT 3"), "ORDER BY .* LIMIT 3")  # fmt: skip
        self.assertNotRegex(str(self.plan(sql, "VERBOSE")), "password|127.0.0.1")

    def test_keys_of_other_types(self) -> None:
        self.runs(f"SELECT {AGGREGATE} FROM a JOIN b ON a.name = b.name", "exchange")
        self.runs("SELECT count(*), max(x.name) FROM b FULL JOIN b x USING (name)", "exchange")
        self.runs(f"SELECT {AGGREGATE} FROM a JOIN b ON a.small = b.k", "exchange")
        self.runs("SELECT coalesce(b.k, 7), a.id FROM a LEFT JOIN b ON a.id = coalesce(b.k, 7)", "exchange")  # fmt: skip

    def test_more_than_two_tables(self) -> None:
        chain = "a JOIN b ON a.k = b.k FULL JOIN c ON c.k = b.id"
        self.runs(f"SELECT {AGGREGATE} FROM {chain}", "exchange exchange")
        self.runs(f"SELECT {AGGREGATE} FROM a JOIN twin USING (id) JOIN b ON b.k = twin.k", "exchange")  # fmt: skip
        self.runs("SELECT a.id, n.label, m.label FROM a JOIN near n ON a.k = n.k LEFT JOIN near m ON a.id = m.k", "broadcast broadcast")  # fmt: skip
        self.runs("SELECT label, count(*) FROM a FULL JOIN c USING (k) LEFT JOIN near ON near.k = a.id GROUP BY 1", "exchange broadcast")  # fmt: skip

    def test_single_foreign_table(self) -> None:
        self.db.execute("BEGIN")
        self.addCleanup(self.db.execute, "ROLLBACK")
        self.db.execute(
            "CREATE FOREIGN TABLE apart.whole_c (id int8, k numeric, small int) SERVER ring1 "
            "OPTIONS (schema_name 'together', table_name 'c'); ANALYZE apart.whole_c;"
            "CREATE VIEW together.whole_c AS SELECT id::int8, k::numeric, small FROM together.c"
        )
        self.runs("SELECT a.name, max(w.k), sum(w.id * 3000000) FROM a FULL JOIN whole_c w ON w.id = a.k GROUP BY 1", "exchange( exchange)?")  # fmt: skip

    def test_columns_are_as_declared(self) -> None:
        """The shards' columns need not have the declared types and collations."""
        self.remotely(
            "ALTER TABLE apart.c_0 RENAME TO c_typed; CREATE VIEW apart.c_0 AS "
            'SELECT id::int2, k::text COLLATE "C" AS k, small::numeric FROM apart.c_typed',
            "DROP VIEW apart.c_0; ALTER TABLE apart.c_typed RENAME TO c_0",
        )
        for setting, strategy in (("radix", "exchange"), ("single", "broadcast")):
            self.db.execute(f"SET hwc.join_strategy = {setting}")
            self.runs("SELECT sum(c.id * c.id), max(c.k), min(c.small) FROM c LEFT JOIN a USING (k)", strategy)  # fmt: skip

    def test_collation_that_takes_another_question(self) -> None:
        self.remotely(
            'ALTER TABLE apart.a ALTER name TYPE text COLLATE "POSIX"',
            'ALTER TABLE apart.a ALTER name TYPE text COLLATE "default"; ANALYZE apart.a',
        )
        self.runs("SELECT name, count(DISTINCT day), sum(k) FROM a GROUP BY 1", "exchange")

    def test_report(self) -> None:
        sql = "SELECT count(*) FROM a FULL JOIN b USING (k) JOIN near ON near.k = a.id"
        report = " ".join(" ".join(row[0] for row in self.db.execute("SELECT hwc_explain_perf(%s, verbose => true)", (sql,))).split())  # fmt: skip
        self.assertRegex(report, "histograms .* network partitioning .* local partitioning .* build and probe")  # fmt: skip
        self.assertRegex(report, "from ring0 to ring1")
        self.assertRegex(report, r"\d shuffles x")
        first = next(node for node in self.plan(sql) if "Shuffles" in node)
        self.assertGreater(first["Shuffle Model"]["Exchanged Bytes"], 0)
        self.assertGreater(sum(each["Bytes Between Servers"] for each in first["Shuffles"]), 0)

    def test_rescans(self) -> None:
        count = "SELECT count(*) FROM a JOIN {} WHERE {}"
        for side, where, strategy in (
            ("b USING (k)", "b.small < n", "exchange|broadcast"),
            ("near USING (k)", "near.small < n", "broadcast"),
            ("b USING (k)", "a.small < n OR b.small > n", "exchange"),
        ):
            self.runs(f"SELECT n, ({count.format(side, where)}) FROM (VALUES (3), (0), (8)) v (n)", strategy)  # fmt: skip

    def test_hashed_subquery_that_changes_with_each_rescan(self) -> None:
        absent = "NOT IN (SELECT small FROM together.few WHERE small < n)"
        for inner in (
            f"SELECT sum(id) FROM a WHERE small {absent}",
            f"SELECT sum(x::int) FROM (SELECT small {absent} AS x FROM a OFFSET 0) s",
            f"SELECT sum(id) FROM (SELECT id FROM a WHERE small {absent} ORDER BY id LIMIT 99) s",
            f"SELECT count(*) FROM (SELECT k FROM a GROUP BY k HAVING max(small) {absent}) s",
        ):
            self.runs(f"SELECT n, ({inner}) FROM (VALUES (3), (9), (0)) v (n)", "")
        self.db.execute(
            "SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_material = off"
        )
        join = f"SELECT sum(id) FROM near LEFT JOIN few ON few.k = near.k AND few.small {absent}"
        self.runs(f"SELECT n, ({join}) FROM (VALUES (3), (9), (0)) v (n)", "")

    def test_rescan_while_a_partition_waits_for_its_connection(self) -> None:
        """The first and the last partition of b are on one server."""
        self.db.execute("SET statement_timeout = '60s'")
        for off in ("hashjoin", "mergejoin", "hashagg", "sort", "material", "memoize"):
            self.db.execute(f"SET enable_{off} = off")
        self.db.execute("SET hwc.enable_shuffle = off")
        for on in ("b.small = near.small", "b.small >= near.small"):
            sql = f"SELECT k FROM near WHERE EXISTS (SELECT FROM b WHERE {on})"
            self.assertTrue(any(node["Async Capable"] for node in self.plan(sql, "VERBOSE")), sql)
            self.runs(sql, "")

    def test_cursor_that_stops_early(self) -> None:
        with self.db.transaction():
            self.db.execute("DECLARE pairs CURSOR FOR SELECT a.id FROM a JOIN b USING (k)")
            self.assertEqual(len(self.db.execute("FETCH 3 pairs").fetchall()), 3)
            self.runs("SELECT count(*) FROM a JOIN c USING (k)", "exchange")
            self.assertEqual(len(self.db.execute("FETCH 3000 pairs").fetchall()), 3000)
        self.runs("SELECT EXISTS (SELECT FROM a JOIN b USING (k))", "exchange")


class OwnWrites(Spread):
    """A shuffle sees the writes of its transaction's earlier commands, and no others."""

    def agrees(self, *statements: str) -> None:
        """Compares what the last statement returns."""
        self.remotely("GRANT ALL ON ALL TABLES IN SCHEMA apart TO reader", "REVOKE ALL ON ALL TABLES IN SCHEMA apart FROM reader")  # fmt: skip
        results = []
        for path in ("together", "apart, together"):
            with self.db.transaction(force_rollback=True):
                self.db.execute(f"SET LOCAL search_path = {path}")
                results.append([self.db.execute(sql) for sql in statements][-1].fetchall())
        self.assertEqual(*results)

    def test_cursor_that_is_older_than_a_write(self) -> None:
        for sql in ("SELECT count(*) FROM a JOIN b USING (k)", "SELECT count(DISTINCT k) FROM b"):
            self.assertNotEqual(self.strategy(sql), "")
            self.agrees(f"DECLARE old CURSOR FOR {sql}", "DELETE FROM b WHERE k < 99", "FETCH old")

    def test_rescan_after_the_statements_own_write(self) -> None:
        count = "SELECT count(DISTINCT k) FROM c WHERE small < n"
        sql = f"INSERT INTO c SELECT -n, -n, ({count}) % 11 FROM generate_series(21, 24) n RETURNING *"
        self.assertNotEqual(self.strategy(sql), "")
        self.agrees(sql)

    def test_rows_that_an_earlier_command_holds_back(self) -> None:
        count = "SELECT count(DISTINCT k) FROM c"
        self.agrees(
            f"CREATE FUNCTION pg_temp.keys() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN ({count}); END'",
            "INSERT INTO c SELECT -n, -n, pg_temp.keys() FROM generate_series(1, 4) n",
            "SELECT * FROM c WHERE id < 0 ORDER BY id",
        )  # fmt: skip


class Groupings(Spread):
    def test_random_groupings(self) -> None:
        choose = random.Random(7)
        plain = ("count(*)", "sum(small)", "avg(amount)", "avg(k)", "min(name)", "sum(weight)",
                 "count(k) FILTER (WHERE small > 3)", "stddev(small)")  # fmt: skip
        distinct = ("count(DISTINCT {})", "max(DISTINCT {})", "count(DISTINCT {}) FILTER (WHERE id > 99)")  # fmt: skip
        for _ in range(int(os.environ.get("HWC_TEST_ROUNDS", "40"))):
            argument = choose.choice(("k", "name", "small", "id % 300"))
            key = choose.choice(("", "", "small", "name", "id > 9", "k, small"))
            aggregates = [choose.choice(distinct).format(argument)]
            aggregates += choose.sample(plain if "k" in key else plain[:-1], choose.randrange(3))
            where = choose.choice(("", "", "WHERE small < 4", "WHERE small > 99"))
            rest = choose.choice(("", "HAVING count(*) > 2"))
            select = ", ".join([key, *aggregates] if key else aggregates)
            grouped = f"GROUP BY {key}" if key else ""
            self.runs(
                f"SELECT {select} FROM b {where} {grouped} {rest}",
                "exchange( exchange)?" if key else "exchange broadcast",
            )

    def test_many_groups(self) -> None:
        top = "/* in order */ SELECT k, sum(amount) FROM a GROUP BY k HAVING count(*) > 1 ORDER BY 2, 1 LIMIT 5"  # fmt: skip
        self.runs(top, "exchange")
        self.assertRegex(self.sent(top), "HAVING .* LIMIT 5")
        self.runs("SELECT small, count(DISTINCT k), count(DISTINCT name) FROM b GROUP BY 1", "exchange")  # fmt: skip
        self.runs("SELECT avg(DISTINCT b.small), sum(DISTINCT b.small) FROM a FULL JOIN b USING (k)", "exchange exchange broadcast")  # fmt: skip

    def test_shard_key_outlasts_a_broadcast(self) -> None:
        top = "/* in order */ SELECT {}, count(DISTINCT label), sum(a.k) FROM a JOIN twin USING (id) JOIN near USING (small) GROUP BY 1 ORDER BY 3, 1 LIMIT 5"  # fmt: skip
        self.runs(top.format("twin.id"), "broadcast")
        self.assertRegex(self.sent(top.format("twin.id")), "GROUP BY .* LIMIT 5")
        self.runs(top.format("twin.k"), "broadcast exchange")

    def test_partial_groups_are_sent_if_fewer(self) -> None:
        for argument, is_grouped in (("small", True), ("amount", False)):
            first = self.shuffles(f"SELECT count(DISTINCT {argument}), avg(k) FROM b")[0]
            self.assertEqual("GROUP BY" in first["Inputs"][0]["Source SQL"][0], is_grouped)


class Choice(Spread):
    JOIN = "SELECT count(*) FROM a JOIN b USING (k)"
    WITH_LOCAL = "SELECT count(*) FROM a JOIN near USING (small)"
    DISTINCT = "SELECT count(DISTINCT k) FROM b"

    def test_what_runs_as_before(self) -> None:
        for sql in (
            "SELECT count(*) FROM a JOIN twin USING (id)",
            "SELECT id, count(DISTINCT k) FROM a GROUP BY id",
            "SELECT small, count(*) FROM a GROUP BY small",
            "SELECT count(DISTINCT k), count(DISTINCT name) FROM a",
            "SELECT count(DISTINCT 10 / small) FILTER (WHERE small <> 0) FROM a",
            "SELECT count(*) FROM few JOIN near ON few.k < near.k",
            f"{self.JOIN} WHERE 5000 / a.id > 3",
            f"{self.JOIN} WHERE a.id = (SELECT 1)",
            "SELECT count(*) FROM a JOIN near USING (k) WHERE 5000 / near.k > 30",
            "SELECT count(*) FROM a JOIN near USING (k) WHERE near.small < random() + 99",
            "SELECT a, c.id FROM a JOIN c USING (k)",
        ):
            self.runs(sql, "")
        for setting in ("enable_shuffle", "enable_pushdown"):
            self.db.execute(f"SET hwc.{setting} = off")
            self.runs(self.JOIN, "")
            self.db.execute(f"RESET hwc.{setting}")

    def test_pruning_at_run_time(self) -> None:
        self.db.execute("SET plan_cache_mode = force_generic_plan")
        self.db.execute(f"PREPARE pruned AS {self.JOIN} WHERE a.id = $1")
        self.db.execute(f"PREPARE whole AS {self.JOIN} WHERE a.id > 0 AND a.small < $1")
        self.assertEqual(self.strategy("EXECUTE pruned(3)"), "")
        self.assertRegex(self.strategy("EXECUTE whole(3)"), "exchange|broadcast")
        for n in (3, 9):
            expected = value(self.db, f"SELECT count(*) FROM together.a JOIN together.b USING (k) WHERE a.small < {n}")  # fmt: skip
            self.assertEqual(value(self.db, f"EXECUTE whole({n})"), expected)

    def test_row_security(self) -> None:
        with self.db.transaction(force_rollback=True):
            self.db.execute(
                "GRANT USAGE ON SCHEMA apart TO guest; GRANT SELECT ON a, b TO guest;"
                "ALTER TABLE a ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON a USING (id < 0);"
                "SET LOCAL ROLE guest"
            )
            self.assertEqual(self.strategy(self.JOIN), "")
            self.assertEqual(value(self.db, self.JOIN), 0)

    def test_mapping_of_a_views_owner(self) -> None:
        with self.db.transaction(force_rollback=True):
            self.db.execute(
                f"CREATE VIEW apart.pairs WITH (security_barrier) AS {self.JOIN};"
                "GRANT USAGE ON SCHEMA apart TO guest; GRANT SELECT ON pairs TO guest;"
                "CREATE USER MAPPING FOR guest SERVER ring1 OPTIONS (user 'nobody', password 'x')"
            )
            expected = value(self.db, "TABLE pairs")
            self.db.execute("SET LOCAL ROLE guest")
            self.assertRegex(self.strategy("TABLE pairs"), "exchange|broadcast")
            self.assertEqual(value(self.db, "TABLE pairs"), expected)

    def test_cursor_keeps_the_mapping_of_who_opened_it(self) -> None:
        expected = value(self.db, self.JOIN)
        for shuffles in ("on", "off"):
            with self.subTest(shuffles), self.db.transaction(force_rollback=True):
                self.db.execute(
                    "CREATE USER MAPPING FOR guest SERVER ring1 OPTIONS (user 'nobody', password 'x');"
                    f"SET LOCAL hwc.enable_shuffle = {shuffles}; DECLARE mine CURSOR FOR {self.JOIN};"
                    "SET LOCAL ROLE guest"
                )
                self.assertEqual(value(self.db, "FETCH mine"), expected)

    def test_mesh_is_dropped_under_a_prepared_statement(self) -> None:
        self.db.execute(f"PREPARE kept AS {self.JOIN}")
        expected = value(self.db, "EXECUTE kept")
        self.remotely("ALTER SERVER ring1 RENAME TO lost", "ALTER SERVER lost RENAME TO ring1")
        self.assertEqual(value(self.db, "EXECUTE kept"), expected)
        self.assertIn("Relay Reason", self.shuffles("EXECUTE kept", "ANALYZE")[0])

    def test_without_a_mesh(self) -> None:
        self.remotely("ALTER SERVER ring1 RENAME TO lost", "ALTER SERVER lost RENAME TO ring1")
        self.runs(self.JOIN, "")
        self.runs("SELECT count(*) FROM a JOIN near USING (k)", "broadcast")

    def test_small_tables_are_pulled(self) -> None:
        self.db.execute("SET hwc.force = off")
        for sql in (self.JOIN, self.WITH_LOCAL, self.DISTINCT):
            self.runs(sql, "")

    def test_large_tables_are_not(self) -> None:
        scale = (
            "UPDATE pg_class SET reltuples = reltuples {} 16384 "
            "WHERE relnamespace = 'apart'::regnamespace AND relname ~ '^[ab]_'"
        )
        self.remotely(scale.format("*"), scale.format("/"))
        self.addCleanup(self.db.execute, scale.format("/"))
        self.db.execute(f"SET hwc.force = off; {scale.format('*')}")
        for sql, strategy in (
            ("SELECT sum(a.amount + b.amount) FROM a JOIN b ON a.id = b.small", "exchange"),
            (self.WITH_LOCAL, "broadcast"),
            ("SELECT count(*) FROM a JOIN few USING (small)", "broadcast"),
            (self.DISTINCT, "exchange broadcast"),
            ("SELECT small, count(*) FROM a GROUP BY 1", ""),
            ("SELECT a.name, b.name FROM a JOIN b USING (small)", ""),
        ):
            self.assertEqual(self.strategy(sql), strategy, sql)
