"""Partitioned tables over several servers, against the same rows in local tables.

Schema "spread" has the partitioned tables, and "whole" the local ones.  The three foreign servers
are connections to one cluster, and the last partition of each table is local.
"""

import random
from typing import Any

from support import value
from two_servers import Case, Connection, digest, rows

SERVERS = ("shard0", "shard1", "shard2")
PARTITIONS = (*SERVERS, "shard0", None)
TABLES = {
    "orders": """
        SELECT i AS id, nullif(i % 97, 5) AS customer, (i % 7)::int2 AS priority,
               (ARRAY['open', 'Open', 'shut', 'é', NULL])[1 + i % 5] AS status,
               timestamptz '2020-01-01 UTC' + i * interval '5 hours' AS placed,
               CASE i WHEN 3 THEN 'NaN' WHEN 11 THEN 'Infinity' WHEN 12 THEN '-Infinity'
                      ELSE round(i / -7.0, i % 4) END AS rate
        FROM generate_series(1, 3000) i""",
    "items": """
        SELECT i * 7 % 3300 AS id, i AS line, nullif(i % 50, 9) AS quantity, i % 400 AS part,
               (i * 1.37)::numeric(12, 2) AS price, hashint8extended(i, 0) AS big,
               (i % 64 / 8.0)::float4 AS weight, i % 3 = 0 AS flag, left(md5(i::text), 2)::varchar(2) AS tag
        FROM generate_series(1, 12000) i""",
}
PARTITIONWISE = "SET enable_partitionwise_join TO {0}; SET enable_partitionwise_aggregate TO {0}"


def load(connection: Connection, schema: str) -> None:
    """The tables, whole and hash-partitioned by id."""
    connection.execute(f"CREATE SCHEMA whole; CREATE SCHEMA {schema}")
    for table, query in TABLES.items():
        connection.execute(f"CREATE TABLE whole.{table} AS {query}; ANALYZE whole.{table}")
        connection.execute(
            f"CREATE TABLE {schema}.{table} (LIKE whole.{table}) PARTITION BY HASH (id)"
        )
        for n in range(len(PARTITIONS)):
            connection.execute(f"CREATE TABLE {schema}.{table}_{n} {bound(schema, table, n)}")
        connection.execute(f"INSERT INTO {schema}.{table} TABLE whole.{table}")
        connection.execute(f"ANALYZE {schema}.{table}")


def bound(schema: str, table: str, n: int) -> str:
    return (
        f"PARTITION OF {schema}.{table} FOR VALUES WITH (MODULUS {len(PARTITIONS)}, REMAINDER {n})"
    )


class Sharded(Case):
    @classmethod
    def setUpClass(cls) -> None:
        with cls.remote.connect() as admin, cls.local.connect() as db:
            if value(db, "SELECT to_regnamespace('spread')"):
                return
            load(admin, "spread")
            load(db, "spread")
            db.execute("CREATE TABLE whole.parts AS SELECT i AS part, i % 40 AS size FROM generate_series(0, 399) i")  # fmt: skip
            for server in SERVERS:
                db.execute(
                    cls.server_sql(
                        server, application_name=server, fdw_startup_cost=1, fdw_tuple_cost=0.1
                    )
                )
            for table in TABLES:
                for n, place in enumerate(PARTITIONS[:-1]):
                    db.execute(
                        f"DROP TABLE spread.{table}_{n}; CREATE FOREIGN TABLE spread.{table}_{n} "
                        f"{bound('spread', table, n)} SERVER {place}"
                    )
            db.execute("ANALYZE whole.parts, spread.orders, spread.items")
            db.execute("CREATE SCHEMA single")
            db.execute("IMPORT FOREIGN SCHEMA whole FROM SERVER shard0 INTO single")
            db.execute("ANALYZE single.orders, single.items")

    def setUp(self) -> None:
        super().setUp()
        self.db.execute("SET hwc.force = on")
        self.use("spread")

    def use(self, schema: str) -> None:
        self.schema = schema
        self.db.execute(f"SET search_path = {schema}, whole, public")

    def answers(self, sql: str) -> str:
        """Checks the answer, in order if it has one, and returns the SQL that was sent."""
        read = (
            (lambda db, q: repr(list(db.execute(q)))) if sql.startswith("/* in order */") else rows
        )
        self.db.execute("SET search_path = whole, public; SET hwc.enable = off")
        expected = read(self.db, sql)
        self.db.execute("SET hwc.enable = on")
        self.use(self.schema)
        self.assertEqual(read(self.db, sql), expected, sql)
        return "\n".join(scan["Remote SQL"] for scan in self.scans(sql, "VERBOSE"))

    def sends(self, sql: str, pattern: str) -> None:
        self.assertRegex(self.answers(sql), pattern, sql)

    def keeps(self, sql: str, pattern: str) -> None:
        self.assertNotRegex(self.answers(sql), pattern, sql)

    def scans(self, sql: str, options: str = "ANALYZE") -> list[dict[str, Any]]:
        return [node for node in self.plan(sql, options) if node["Node Type"] == "Foreign Scan"]


class Aggregates(Sharded):
    def test_partial_states(self) -> None:
        columns = {
            "orders": ("priority", "rate"),
            "items": ("quantity", "price", "big", "weight", "weight::float8"),
        }
        for table, names in columns.items():
            for x in names:
                select = f"SELECT count(*), count({x}), sum({x}), avg({x}), min({x}), max({x}) FROM {table}"
                for rest in ("", "WHERE id + 0 < 0", "WHERE id % 9 = 2", "WHERE id > 12", "GROUP BY id % 31"):  # fmt: skip
                    self.sends(f"{select} {rest}", r"sum\(")
        self.sends("SELECT tag, avg(price) FILTER (WHERE flag), bool_or(flag), max(tag) FROM items GROUP BY 1", "FILTER")  # fmt: skip
        self.sends("SELECT (part + line) * 2, count(*) FROM items GROUP BY part + line", "GROUP BY")
        self.sends(
            "SELECT priority, count(*) FROM orders WHERE priority = 2 GROUP BY 1", "GROUP BY"
        )
        self.db.execute("SET hwc.enable_agg = off; SET enable_hashagg = off")
        few = "SELECT tag, count(*) FROM items WHERE line % 9 = 1 GROUP BY 1 ORDER BY 1"
        for scan in self.scans(few):
            self.assertTrue(scan["Async Capable"] or "GROUP BY" in scan["Remote SQL"])
        self.sends("SELECT status, avg(rate), sum(rate) FROM orders GROUP BY 1", "GROUP BY")

    def test_variances(self) -> None:
        functions = ("avg", "stddev", "stddev_pop", "var_samp", "var_pop")
        for table, x in (("orders", "priority"), ("orders", "rate"), ("items", "quantity"), ("items", "big"), ("items", "price")):  # fmt: skip
            select = f"SELECT {', '.join(f'{f}({x})' for f in functions)} FROM {table}"
            for rest in ("", "WHERE id + 0 < 0", "WHERE id + 0 = 3", "WHERE id > 12", "GROUP BY id % 31"):  # fmt: skip
                self.sends(f"{select} {rest}", r"sum\(.*\*")
        for x in ("weight", "weight * 3::float8"):
            rounded = ", ".join(f"{f}({x})::numeric(20, 6)" for f in functions)
            self.sends(f"SELECT {rounded} FROM items GROUP BY part % 7", "var_pop")
        self.sends("SELECT stddev(rate) FILTER (WHERE id IN (3, 11, 12)) FROM orders", "FILTER")

    def test_the_right_to_call_an_aggregate(self) -> None:
        with self.db.transaction(force_rollback=True):
            self.db.execute("REVOKE EXECUTE ON FUNCTION avg(int4) FROM PUBLIC; SET ROLE reader")
            self.fails("SELECT avg(part) FROM items", "42501", "avg")

    def test_settings_for_partitions_are_put_back(self) -> None:
        shown = "SELECT array_agg(setting) FROM pg_settings WHERE name ~ '^enable_partitionwise'"
        self.sends("SELECT count(*) FROM items JOIN orders USING (id)", r"count.*JOIN")
        self.assertEqual(value(self.db, shown), ["off", "off"])
        self.fails("SELECT count(*) FROM items, (SELECT 1 / 0 OFFSET 0) q(x) WHERE x = id", "22012")
        self.assertEqual(value(self.db, shown), ["off", "off"])
        self.db.execute(PARTITIONWISE.format("off"))
        self.keeps("SELECT count(*) FROM items", "count")

    def test_shards_that_cannot_help_are_read_together(self) -> None:
        self.db.execute("RESET hwc.force")
        for sql in (
            "SELECT id, corr(price, part) > 0 FROM items GROUP BY 1",
            "SELECT count(*) FROM items JOIN orders USING (id) WHERE part::text > status",
            """SELECT count(*) FROM orders, (SELECT max(part) FROM items JOIN orders USING (id)
               WHERE part::text > status) q WHERE id < q.max""",
        ):
            self.answers(sql)
            self.assertTrue(all(scan["Async Capable"] for scan in self.scans(sql)), sql)

    def test_average_of_floats_overflows_as_in_core(self) -> None:
        """All rows of one id are on one shard, so merging the shards would not notice."""
        for table in ("whole.items", "items"):
            for key in range(7, 12):
                average = f"avg(line * 1e200::float8) FILTER (WHERE id = {key})"
                self.fails(f"SELECT {average} FROM {table}", "22003")
        self.sends("SELECT avg(2 ^ 900 + 0 * weight) FROM items", r"sum\(")

    def test_subquery_in_a_condition(self) -> None:
        for order in ("", "ORDER BY line"):
            self.answers(f"SELECT line FROM items WHERE part < 0 AND line = (SELECT id FROM orders) {order}")  # fmt: skip
            self.sends(
                f"SELECT line FROM items WHERE id < 30 AND part > (SELECT 9) {order}", "part >"
            )

    def test_what_cannot_be_merged(self) -> None:
        for select in ("count(DISTINCT part)", "sum(price), corr(price, part) > 0", "count(*), length(string_agg(tag, ''))"):  # fmt: skip
            self.keeps(f"SELECT {select} FROM items", r"count\(|sum\(")
        self.keeps("SELECT count(*) FROM items WHERE line < 0 GROUP BY 1::int + 0", r"count\(")
        self.keeps("SELECT flag, count(*) FROM items GROUP BY ROLLUP (flag)", r"count\(")

    def test_whole_groups(self) -> None:
        self.sends(
            "SELECT id, count(DISTINCT part), stddev(price) FROM items GROUP BY id HAVING sum(quantity) > 120",
            r"DISTINCT.*GROUP BY 1 HAVING",
        )
        self.use("single")
        self.sends("SELECT count(tag) FROM items", r"^SELECT count\(tag\) FROM whole.items$")
        self.sends("SELECT FROM items GROUP BY part HAVING count(*) > 1", "HAVING")
        self.keeps("SELECT part FROM items GROUP BY 1 HAVING sum(line)::text LIKE '1%'", "HAVING")
        self.answers("SELECT FROM items HAVING count(*) > 1")
        self.keeps("SELECT generate_series(1, part % 3), count(*) FROM items GROUP BY 1", "GROUP")
        self.answers("SELECT flag AND line > 5 AND part > 2 FROM items GROUP BY flag AND line > 5, flag, line, part")  # fmt: skip
        self.sends(
            "SELECT (SELECT sum(price * n) FROM items WHERE part = n) FROM generate_series(1, 3) n",
            r"sum\(.*\$",
        )
        self.answers(
            "SELECT (SELECT count(*) + n FROM items WHERE part < 9 GROUP BY n) FROM generate_series(1, 3) n"
        )


class Joins(Sharded):
    def test_kinds(self) -> None:
        for schema in ("spread", "single"):
            self.use(schema)
            for source, sent in (
                ("orders o JOIN items i USING (id) WHERE i.quantity > o.customer", r"r\d JOIN"),
                ("orders o LEFT JOIN items i ON i.id = o.id AND i.part < 9 AND o.priority > 2 WHERE coalesce(i.line, 0) < 999", "LEFT JOIN"),
                ("orders o FULL JOIN items i ON i.id = o.id AND i.flag", "FULL JOIN"),
                ("orders o WHERE EXISTS (SELECT FROM items i WHERE i.id = o.id AND i.quantity > o.customer)", "E EXISTS"),
                ("orders o WHERE NOT EXISTS (SELECT FROM items i WHERE i.id = o.id AND i.part < 99)", "NOT EXISTS"),
            ):  # fmt: skip
                self.sends(f"SELECT count(*), sum(o.id), max(o.placed) FROM {source}", sent)
        self.keeps("SELECT count(*) FROM orders o JOIN items i ON i.id = o.id AND 9 / (i.line + o.id) = 0", "JOIN")  # fmt: skip
        self.keeps("SELECT o FROM orders o JOIN items i USING (id) WHERE i.part = 3", "JOIN")
        self.answers("SELECT o.id, i.line FROM orders o LEFT JOIN items i ON i.id = o.id AND i.flag WHERE i.id IS NULL")  # fmt: skip

    def test_outer_join_fills_a_domain_with_null(self) -> None:
        self.add_server()
        self.db.execute("CREATE DOMAIN other.present AS text NOT NULL")
        self.add_table("dims", "id int, name other.present")
        query = (
            "SELECT d.name FROM other.facts f LEFT JOIN other.dims d USING (id) WHERE f.id > 59998"
        )
        self.assertEqual(self.db.execute(query).fetchall(), [(None,), (None,)])

    def test_shards_run_radix_joins(self) -> None:
        self.remotely(
            "CREATE VIEW spread.stats AS SELECT * FROM hwc_stats(); ALTER ROLE reader SET hwc.force = on",
            "DROP VIEW spread.stats; ALTER ROLE reader RESET hwc.force",
        )
        self.db.execute("BEGIN")
        self.db.execute("CREATE FOREIGN TABLE stats (operator text, rows int8) SERVER shard1")
        query = "SELECT sum(price) FROM orders JOIN items USING (id) WHERE priority < 5"
        self.db.execute(f"EXPLAIN {query}")  # The questions about statistics have joins too.
        before = value(self.db, "SELECT rows FROM stats WHERE operator = 'join'")
        self.db.execute(query)
        joined = value(self.db, "SELECT rows FROM stats WHERE operator = 'join'") - before

        # The shard also makes a join of one row for each of three tables, to tell its types.
        query = "SELECT count(*) FROM orders_1 JOIN items_1 USING (id) WHERE priority < 5"
        self.assertEqual(joined, value(self.db, query) + 3)

    def test_local_table_filters_the_shards(self) -> None:
        query = "SELECT line, price, size FROM items JOIN parts USING (part) WHERE size = 3"
        self.answers(query)
        plan = self.plan(query)
        self.assertEqual(plan[0]["Custom Plan Provider"], "HwcRadixJoin")
        self.assertEqual({scan.get("Remote Key Filter") for scan in self.scans(query)}, {"bloom"})
        members = [
            node["Actual Rows"] for node in plan if node.get("Parent Relationship") == "Member"
        ]
        self.assertEqual(plan[1]["Actual Rows"], sum(members))
        self.assertLess(sum(members), 9000)

    def test_row_security_and_row_locks(self) -> None:
        query = "SELECT count(*) FROM orders JOIN items USING (id)"
        self.addCleanup(self.db.rollback)
        self.db.execute(
            "BEGIN; GRANT USAGE ON SCHEMA spread TO guest; GRANT SELECT ON orders, items TO guest;"
            "ALTER TABLE orders ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON orders USING (priority = 1)"
        )
        expected = value(self.db, query.replace("orders", "whole.orders") + " WHERE priority = 1")
        self.db.execute("SET LOCAL ROLE guest")
        self.assertEqual(value(self.db, query), expected)
        self.db.execute("RESET ROLE")
        for sql in (
            f"UPDATE parts SET size = ({query})",
            "SELECT 1 FROM parts, single.orders JOIN single.items USING (id) FOR UPDATE OF parts",
        ):
            self.assertNotIn("JOIN", str(self.scans(sql, "VERBOSE")))


class Order(Sharded):
    def test_order_and_limit(self) -> None:
        for schema in ("spread", "single"):
            self.use(schema)
            for query, sent in (
                ("SELECT line FROM items ORDER BY quantity DESC NULLS LAST, line LIMIT 9 OFFSET 3", "DESC NULLS LAST.*LIMIT 12"),
                ("SELECT id FROM orders WHERE status LIKE '%n' ORDER BY status, -id LIMIT 7", r"COLLATE.*LIMIT 7"),
                ("SELECT line FROM orders JOIN items USING (id) ORDER BY placed, line LIMIT 5", "JOIN.*LIMIT 5"),
                ("SELECT id, sum(price) FROM items GROUP BY id ORDER BY id DESC LIMIT 5", "GROUP BY.*LIMIT 5"),
                ("SELECT big FROM items ORDER BY 1", "ORDER BY"),
            ):  # fmt: skip
                self.sends(f"/* in order */ {query}", sent)
            for query in (
                "SELECT part FROM items ORDER BY part FETCH FIRST 2 ROWS WITH TIES",
                "SELECT DISTINCT part FROM items ORDER BY part LIMIT 3",
                "SELECT line, count(*) OVER () FROM items ORDER BY line LIMIT 3",
                "SELECT line FROM items WHERE line::text LIKE '%7' ORDER BY line LIMIT 3",
                "SELECT line FROM items JOIN parts USING (part) WHERE size = 7 ORDER BY line LIMIT 3",
            ):
                self.keeps(f"/* in order */ {query}", "LIMIT")
        self.use("spread")
        self.keeps("/* in order */ SELECT part, sum(price) FROM items GROUP BY 1 ORDER BY 2 DESC LIMIT 3", "LIMIT")  # fmt: skip

    def test_a_constant_key_is_no_position(self) -> None:
        self.use("single")
        for constant in ("1", "7", "(SELECT 1)"):
            members = f"SELECT {constant} k, part, line FROM items UNION ALL SELECT id + 9, id, id FROM orders"
            self.sends(f"/* in order */ SELECT * FROM ({members}) s ORDER BY k, -line LIMIT 3", "items.*LIMIT")  # fmt: skip


class Together(Sharded):
    def test_all_servers_work_at_once(self) -> None:
        """Every shard waits for a lock, so all must have been asked before any has answered."""
        waiting = "SELECT count(DISTINCT application_name) FROM pg_stat_activity WHERE wait_event = 'relation'"
        self.db.execute("SELECT count(*) FROM items")
        for query in (
            "SELECT * FROM items",
            "SELECT avg(price) FROM items",
            "SELECT line FROM items ORDER BY big LIMIT 3",
        ):
            with self.remote.connect() as locker, locker.transaction():
                locker.execute("LOCK spread.items")
                self.db.pgconn.send_query(query.encode())
                self.eventually(lambda: value(self.admin, waiting) == len(SERVERS))
            while result := self.db.pgconn.get_result():
                self.assertGreater(result.ntuples, 0)

    def test_a_slow_shard_holds_up_no_other(self) -> None:
        self.addCleanup(self.db.rollback)
        self.db.execute("SET statement_timeout = '120s'")  # only so that a failure does not hang
        with self.remote.connect() as locker, locker.transaction():
            locker.execute("LOCK spread.items_1")
            used = ["Transport" in scan for scan in self.scans("SELECT * FROM items LIMIT 5")]
            self.assertEqual(used, [True, False, False, False])
            self.db.execute("BEGIN; DECLARE c CURSOR FOR SELECT * FROM items")
            self.assertEqual(self.db.execute("FETCH 3500 FROM c").rowcount, 3500)
        self.assertEqual(self.db.execute("FETCH ALL FROM c").rowcount, 8500)

    def test_pruning(self) -> None:
        self.assertEqual(len(self.scans("SELECT * FROM items WHERE id = 14")), 1)
        scans = self.scans("SELECT * FROM items WHERE id = (SELECT 14)")
        self.assertEqual(sum("Transport" in scan for scan in scans), 1)
        for select in ("sum(price) FROM items WHERE id IN (n, n + 1)", "line FROM items WHERE id IN (n, n + 1) ORDER BY big LIMIT 1"):  # fmt: skip
            self.answers(f"SELECT (SELECT {select}) FROM generate_series(1, 12) n")
        self.db.execute("SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_material = off")  # fmt: skip
        self.answers("SELECT count(*) FROM parts p LEFT JOIN items i ON i.line < p.part AND i.line < 50 WHERE p.size = 1")  # fmt: skip

    def test_a_rescan_while_a_shard_waits_for_its_connection(self) -> None:
        self.db.execute("SET statement_timeout = '60s'")
        sql = "SELECT n < ANY (SELECT n + line FROM items) FROM generate_series(1, 3) n"
        self.assertTrue(all(scan["Async Capable"] for scan in self.scans(sql, "VERBOSE")))
        self.answers(sql)

    def test_a_dead_shard_fails_the_query(self) -> None:
        kill = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = 'shard1'"
        self.db.execute("BEGIN; DECLARE c CURSOR FOR SELECT * FROM items; FETCH c")
        self.admin.execute(kill)
        with self.assertRaisesRegex(Exception, 'server "shard1"'):
            self.db.execute("FETCH ALL FROM c")
        self.db.rollback()
        self.answers("SELECT count(*) FROM items")

        self.addCleanup(self.db.rollback)
        self.db.execute("BEGIN; ALTER SERVER shard2 OPTIONS (SET dbname 'missing'); SAVEPOINT s")
        for query in ("count(*) FROM items", "* FROM items ORDER BY line LIMIT 1", "max(tag) FROM items"):  # fmt: skip
            self.fails(f"SELECT {query}", "08001", 'server "shard2"')
            self.db.execute("ROLLBACK TO s")
        self.answers("SELECT * FROM items WHERE id = 14")

    def test_report(self) -> None:
        query = "SELECT tag, sum(price) FROM orders JOIN items USING (id) GROUP BY 1"
        report = "SELECT formula, left_to_core FROM hwc_perf(%s) WHERE node_type ~ 'Foreign'"
        scans = self.db.execute(report, [query]).fetchall()
        self.assertEqual(len(scans), 4)
        for formula, refusal in scans:
            self.assertRegex(formula, "round trips")
            self.assertIsNone(refusal)

    def test_random_queries(self) -> None:
        generator = random.Random(9)
        for _ in range(120):
            self.use(generator.choice(["spread", "spread", "single"]))
            self.db.execute(PARTITIONWISE.format(generator.choice(["DEFAULT", "on", "off"])))
            self.db.execute(f"SET hwc.force = {generator.choice(['on', 'off'])}")
            self.db.execute(f"SET enable_async_append = {generator.choice(['on', 'on', 'off'])}")
            self.answers(random_query(generator))


def random_query(generator: random.Random) -> str:
    def some(items: list[str], most: int, least: int = 0) -> list[str]:
        return generator.sample(items, generator.randint(least, most))

    def both(conditions: list[str]) -> str:
        return " AND ".join(conditions) or "true"

    of_orders = ["o.priority < 4", "o.status <> 'open'", "o.status < 'p'", "o.customer IS NULL", "o.id % 3 = 0", "o.rate::text <> '0'"]  # fmt: skip
    of_items = ["i.flag", "i.quantity > 30", "i.tag LIKE 'a%'", "i.line IS NULL", "coalesce(i.part, 0) < 200", "i.price > 900.5"]  # fmt: skip
    mixed = [*of_orders, *of_items, "i.quantity > o.customer", "(i.flag OR o.priority = 2)"]
    kind = generator.choice(["", "", "LEFT", "RIGHT", "FULL"])
    items = generator.choice(["items", "items", "(SELECT * FROM items WHERE part > 99)"])
    source = f"orders o {kind} JOIN {items} i ON i.id = o.id AND {both(some(mixed, 1))}"
    source += generator.choice(
        ["", "", " JOIN parts p ON p.part = i.part AND p.size < 9",
         " LEFT JOIN items j ON j.id = i.id AND j.quantity < 4", " LEFT JOIN orders q ON q.id = o.id AND q.priority = 1"]
    )  # fmt: skip
    exists = f"EXISTS (SELECT FROM items e WHERE e.id = o.id AND e.part < {generator.choice(['50', 'i.part'])})"
    source += f" WHERE {both(some([*mixed, exists, exists, f'NOT {exists}'], 2))}"

    keys = some(["o.id", "o.status", "i.tag", "i.flag", "o.priority + 1", "i.quantity"], 2)
    totals = ["count(*)", "sum(i.price * i.quantity)", "avg(i.quantity)", "avg(o.rate)", "min(i.tag)", "max(o.placed)", "sum(i.big)", "count(DISTINCT i.part)", "avg(i.weight)", "sum(o.id) FILTER (WHERE i.flag)"]  # fmt: skip
    if generator.random() < 0.7:
        select = keys + some(totals, 3, 1)
        source += f" GROUP BY {', '.join(keys) or '()'} HAVING {both(some(['count(*) > 2', 'min(o.id) < 900'], 1))}"
    else:
        select = [*keys, "i.line", "o.customer"]
    query = f"SELECT {', '.join(f'{item} AS c{n}' for n, item in enumerate(select))} FROM {source}"
    if generator.random() < 0.5:
        return digest(query)
    directions = ["", "DESC", "NULLS FIRST", "DESC NULLS LAST"]
    order = [f"{n + 1} {generator.choice(directions)}" for n in range(len(select))]
    return f"/* in order */ {query} ORDER BY {', '.join(order)} LIMIT {generator.choice([3, 200])}"


class Meaning(Sharded):
    def test_time_zone(self) -> None:
        self.db.execute("SET timezone = 'Asia/Kolkata'; SET timezone_abbreviations = 'India'")
        self.db.execute("SET datestyle = 'SQL, DMY'")
        for key in (
            "placed::date",
            "date_trunc('month', placed)",
            "extract(hour FROM placed AT TIME ZONE 'IST')",
            "age(placed, '2019-12-31 23:00 UTC')::text",
            "extract(day FROM age(placed, '2019-12-31 23:00 UTC'))",
        ):
            self.keeps(f"SELECT {key}, count(*) FROM orders GROUP BY 1", "GROUP BY")
        since = "date_trunc('day', now()) - interval '9 years' + interval '0 s'"
        for time in ("'02/03/2020'", "date '2020-03-02'::timestamptz", since):
            self.sends(f"SELECT count(*) FROM orders WHERE placed > {time}", "count.*WHERE")

    def test_a_subquery_runs_under_the_local_settings(self) -> None:
        self.db.execute("SET datestyle = 'German'")
        for subquery in ("left(max(placed)::text, 2)::int FROM whole.orders", "cardinality(current_schemas(false)) / 2"):  # fmt: skip
            self.sends(f"SELECT count(*) FROM items WHERE line < (SELECT {subquery})", "WHERE")

    def test_other_locale_and_collations(self) -> None:
        self.add_icu_server(
            "CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false);"
            "CREATE TABLE t AS SELECT l, l COLLATE blind b, l COLLATE \"en-x-icu\" e FROM unnest('{a,B,A,c}'::text[]) l"
        )
        self.add_table("t", "l text, b text, e text", schema="public")
        for query, expected, sent in (
            ("SELECT l FROM other.t ORDER BY l OFFSET 1 LIMIT 1", "B", "t$"),
            ('SELECT l FROM other.t ORDER BY l COLLATE "C" OFFSET 1 LIMIT 1', "B", "LIMIT 2"),
            ("SELECT min(l) FROM other.t", "A", "^SELECT l FROM"),
            ("SELECT count(*) FROM other.t WHERE l < 'a'", 2, "^SELECT l FROM"),
            ("SELECT count(*) FROM other.t WHERE b = 'a'", 1, "count"),
            ("SELECT count(*) FROM other.t WHERE e = 'a'", 1, "FROM public.t WHERE"),
            ("SELECT count(DISTINCT b) FROM other.t", 4, "DISTINCT"),
            ("SELECT count(*) FROM other.t x JOIN other.t y USING (b)", 4, "JOIN"),
            ("SELECT count(*) FROM other.t WHERE b = e", 4, "count"),
        ):
            self.assertEqual(value(self.db, query), expected, query)
            self.assertRegex(self.scan(query)["Remote SQL"], sent)

    def test_a_server_changes_its_encoding(self) -> None:
        create = "CREATE DATABASE moved TEMPLATE template0 ENCODING {}"
        self.addCleanup(self.admin.execute, "DROP DATABASE moved (FORCE)")
        self.add_server(dbname="moved")
        self.add_table("t", "l text", schema="public")
        self.db.execute("PREPARE least AS SELECT min(l) FROM other.t")
        for encoding in ("UTF8", "WIN1252"):
            self.admin.execute("DROP DATABASE IF EXISTS moved (FORCE)")
            self.admin.execute(create.format(encoding))
            with self.remote.connect("moved") as other:
                other.execute(
                    "CREATE EXTENSION hwc; CREATE TABLE t AS SELECT unnest('{é,€}'::text[]) l"
                )
            if encoding != "UTF8":
                self.fails("EXECUTE least", "55000", 'server "other" has changed')
            self.assertEqual(value(self.db, "EXECUTE least"), "é")

    def test_columns_that_are_declared_otherwise(self) -> None:
        self.remotely(
            "CREATE TABLE data.loose AS SELECT 0.1::float4 f, 1.26 n, 2000000000 i, 'sad'::mood m,"
            "  timestamp '2020-01-01' t, date '2020-01-01' d, ARRAY['abcd'] a",
            "DROP TABLE data.loose",
        )
        self.add_server()
        self.add_table("loose", "f float8, n numeric(4, 1), i int8, m text, t timestamptz, d timestamp, a varchar(3)[]")  # fmt: skip
        count = "SELECT count(*) FROM other.loose WHERE "
        for condition in ("f = 0.1", "n = 1.3", "i + i > 0", "i <@ '{[0,)}'::int8multirange", "m = 'sad'", "d + '1 h' > '2020-01-01'"):  # fmt: skip
            self.assertEqual(value(self.db, count + condition), 1, condition)
            self.assertIn("concat", self.scan(count + condition)["Remote SQL"])
        self.assertNotIn("concat", self.scan(count + "i > 5")["Remote SQL"])
        self.assertEqual(str(value(self.db, "SELECT sum(n) FROM other.loose")), "1.3")

        self.db.execute("SET timezone = 'Asia/Tokyo'")
        self.fails(count + "t = '2020-01-01'", "HV004", '"t" .* another type.*enable_pushdown')
        self.fails(count + "cardinality(a) = 1", "HV004")
        self.db.execute("SET hwc.enable_pushdown = off")
        self.assertEqual(value(self.db, count + "t = '2020-01-01'"), 1)

    def test_a_string_that_is_too_long_is_not_cut(self) -> None:
        self.add_server()
        for n, type in enumerate(("varchar({})", "char({})")):
            self.add_table(f"short{n}", f"name {type.format(3)}", "dims")
            self.fails(f"SELECT name, count(*) FROM other.short{n} GROUP BY 1", "22001")
            self.add_table(f"long{n}", f"name {type.format(30)}", "dims")
            count = f"SELECT count(*) FROM other.long{n} WHERE name = 'c'"
            self.assertEqual(value(self.db, count), value(self.db, count.replace(f"other.long{n}", "data.dims")))  # fmt: skip
