"""How shards exchange rows: what arrives, how evenly, and what happens when something goes wrong.

Schema "dealt" has tables whose column "place" names a row's server, and "undealt" the same rows
in local tables.  The servers are connections to one database, which defines them too.
"""

import contextlib
import random
import struct
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import psycopg
from faults import LOGIN_MS, frozen
from shuffle_messages import setup_message
from support import value
from two_servers import TRANSPORT, Case, digest, rows

SERVERS = ("deal0", "deal1", "deal2")

# Equal keys are spelled in several ways, which depend on the row's number "i".
KEYS = {
    "int2": "(k - 50)::int2",
    "int8": "k::int8 << 40",
    "date": "CASE k WHEN 1 THEN 'infinity' ELSE date '2000-01-01' + k END",
    "time": "time '00:00' + k * interval '1 min'",
    "timestamptz": "to_timestamp(k)",
    "float4": "CASE k WHEN 1 THEN 'NaN' ELSE (k * (1 - i % 2 * 2)::float4 / 4)::float4 END",
    "float8": "CASE k WHEN 1 THEN 'NaN' ELSE k * (1 - i % 2 * 2)::float8 END",
    "numeric": "CASE k WHEN 1 THEN 'NaN' ELSE round(k * 10.0 ^ (k % 5 * 9), i % 3) END",
    "scaled": "(k / -4.0)::numeric(9, 2)",
    "long": "round(k / -4.0, 50)",
    "uuid": "md5(k::text)::uuid",
    "bytea": "repeat(k::text, k % 9)::bytea",
    "text": "repeat('é' || k, CASE k WHEN 2 THEN 9000 ELSE k % 7 END)",
    "bpchar": "(k || repeat(' ', i % 12))::bpchar",
    "bool": "k % 2 = 0",
}
CARGO = (
    "ARRAY[i, NULL] AS list, jsonb_build_object('i', i) AS document, i * interval '1 day' AS span, "
    "round(i / 7.0, i / 100) AS scaled"
)
TYPED = ", ".join(f'{expression} AS "{name}_key"' for name, expression in KEYS.items())
TABLES = {
    "typed": f"SELECT i % 3 AS place, i, {TYPED}, {CARGO} "
    "FROM generate_series(1, 300) i, nullif(i % 100, 7) k",
    "mate": f"SELECT i / 7 % 3 AS place, i, {TYPED} "
    "FROM generate_series(1, 200) i, nullif(i % 130, 9) k",
    "one": "SELECT i % 3 AS place, i, i AS k, md5(i::text) AS pad FROM generate_series(1, 9000) i",
    "many": "SELECT i / 5 % 3 AS place, i, i % 9000 AS k FROM generate_series(1, 30000) i",
    "skewed": "SELECT i / 5 % 3 AS place, i, CASE WHEN i % 2 = 0 THEN 7 ELSE i % 9000 END AS k "
    "FROM generate_series(1, 30000) i",
    "lopsided": "SELECT CASE WHEN i % 4 > 0 THEN 0 ELSE i % 3 END AS place, i, "
    "CASE WHEN i % 4 > 0 THEN 7 WHEN i % 40 > 0 THEN i % 9000 END AS k "
    "FROM generate_series(1, 30000) i",
}
JOIN = "SELECT count(*), sum(one.i::int8 * m.i), max(pad) FROM one JOIN {} m USING (k)"
GATED = JOIN.format("gated")
GATE = 22


class Dealt(Case):
    @classmethod
    def setUpClass(cls) -> None:
        with cls.remote.connect() as admin, cls.local.connect() as db:
            if value(db, "SELECT to_regnamespace('dealt')"):
                return
            for connection in (admin, db):
                connection.execute("CREATE SCHEMA dealt; CREATE SCHEMA undealt")
                for table, query in TABLES.items():
                    connection.execute(f"CREATE TABLE undealt.{table} AS {query}")
            db.execute("CREATE VIEW undealt.gated AS TABLE undealt.many")
            for place, server in enumerate(SERVERS):
                db.execute(cls.server_sql(server, application_name=server, probe_timeout=LOGIN_MS))
                admin.execute(cls.server_sql(server, application_name=f"to {server}"))
                admin.execute(f"GRANT USAGE ON FOREIGN SERVER {server} TO reader")
                for table in TABLES:
                    admin.execute(
                        f"CREATE TABLE dealt.{table}_{place} AS SELECT * FROM undealt.{table} "
                        f"WHERE place = {place}; ANALYZE dealt.{table}_{place}"
                    )

                # Whoever holds the advisory lock keeps the shards busy.
                admin.execute(
                    f"CREATE VIEW dealt.gated_{place} AS SELECT m.* FROM dealt.many_{place} m, "
                    f"pg_advisory_xact_lock_shared({GATE})"
                )
            for table in (*TABLES, "gated"):
                db.execute(
                    f"CREATE TABLE dealt.{table} (LIKE undealt.{table}) PARTITION BY LIST (place)"
                )
                for place, server in enumerate(SERVERS):
                    db.execute(
                        f"CREATE FOREIGN TABLE dealt.{table}_{place} PARTITION OF dealt.{table} "
                        f"FOR VALUES IN ({place}) SERVER {server}"
                    )
                db.execute(f"ANALYZE dealt.{table}")

    def setUp(self) -> None:
        super().setUp()
        self.db.execute("SET hwc.force = on; SET search_path = dealt, public")

    def compare(self, sql: str) -> None:
        self.db.execute("SET search_path = undealt, public; SET hwc.enable = off")
        expected = rows(self.db, digest(f"{sql} OFFSET 0"))
        self.db.execute("SET search_path = dealt, public; SET hwc.enable = on")
        self.assertEqual(rows(self.db, digest(f"{sql} OFFSET 0")), expected, sql)

    def exchange(self, sql: str) -> dict[str, Any]:
        """Checks the answer, and returns what EXPLAIN says about the first shuffle."""
        self.compare(sql)
        shuffles = [each for node in self.plan(sql) for each in node.get("Shuffles", [])]
        self.assertEqual([each["Shuffle"] for each in shuffles[:1]], ["exchange"], sql)
        return shuffles[0]

    def on_shards(self, setting: str, to: str) -> None:
        """For the connections that the test opens from now on."""
        self.remotely(
            f"ALTER ROLE reader SET {setting} = '{to}'", f"ALTER ROLE reader RESET {setting}"
        )

    def holders(self) -> int:
        """How many inboxes there are.  Each has an advisory lock of a kind that SQL cannot take."""
        sql = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objsubid > 2"
        return int(value(self.admin, sql))

    def assert_nothing_is_left(self) -> None:
        temporary = self.remote.data / "base" / "pgsql_tmp"
        self.eventually(lambda: self.holders() == 0 and not any(temporary.glob("*")))


class Rows(Dealt):
    def test_keys_of_each_type(self) -> None:
        for name in KEYS:
            with self.subTest(name):
                self.exchange(f"SELECT a.i, b.i FROM typed a FULL JOIN mate b USING ({name}_key)")

    def test_numerics_in_different_forms(self) -> None:
        for key in ("long_key", "numeric_key", "scaled_key * 1.000"):
            self.exchange(f"SELECT a.i, b.i FROM typed a FULL JOIN mate b ON a.scaled_key = b.{key}")  # fmt: skip

    def test_a_shard_with_another_encoding(self) -> None:
        with self.remote.connect("latin1") as latin:
            for table in ("typed", "mate"):
                latin.execute(
                    f"CREATE SCHEMA IF NOT EXISTS dealt; CREATE TABLE dealt.{table}_2 AS "
                    f"SELECT * FROM ({TABLES[table]}) t WHERE place = 2"
                )
            for server in SERVERS:
                latin.execute(self.server_sql(server, dbname="latin1" if server == "deal2" else "postgres"))  # fmt: skip
                latin.execute(f"GRANT USAGE ON FOREIGN SERVER {server} TO reader")
        for connection in (self.db, self.admin):
            move = "ALTER SERVER deal2 OPTIONS (SET dbname '{}')"
            connection.execute(move.format("latin1"))
            self.addCleanup(connection.execute, move.format("postgres"))
        sql = "SELECT a.i, b.i FROM typed a FULL JOIN mate b USING ({}_key)"
        self.exchange(sql.format("bytea"))
        self.compare(sql.format("text"))

    def test_null_keys(self) -> None:
        for kind in ("INNER", "LEFT", "FULL"):
            self.exchange(f"SELECT a.i, b.i FROM typed a {kind} JOIN mate b USING (text_key, int8_key)")  # fmt: skip
        self.exchange("SELECT k, count(DISTINCT i % 5) FROM lopsided GROUP BY k")
        self.exchange("SELECT i FROM lopsided l WHERE NOT EXISTS (SELECT FROM many WHERE k = l.k)")

    def test_other_columns_keep_their_values(self) -> None:
        self.exchange("SELECT a.*, b.numeric_key FROM typed a FULL JOIN mate b USING (int2_key)")

    def test_heavy_keys_leave_the_load_even(self) -> None:
        for table in ("many", "skewed", "lopsided"):
            for sql in (
                JOIN.format(table),
                f"SELECT count(*), count(pad) FROM {table} LEFT JOIN one USING (k)",
                f"SELECT sum(i) FROM {table} m WHERE EXISTS (SELECT FROM many WHERE k = m.k AND i <> m.i)",
            ):
                shuffle = self.exchange(sql)
                loads = [share["Rows"] for share in shuffle["Shares"]]
                self.assertLess(max(loads), 1.2 * sum(loads) / len(loads), sql)
                self.assertEqual(shuffle["Heavy Partitions"] > 0, table != "many", sql)

    def test_unmatched_rows_are_not_copied(self) -> None:
        shuffle = self.exchange("SELECT count(*), sum(m.i) FROM one FULL JOIN skewed m USING (k)")
        self.assertEqual(shuffle["Heavy Partitions"], 0)

    def test_key_filters(self) -> None:
        few = "(SELECT * FROM many WHERE k % 10 = 0) m"
        sql = f"SELECT count(*), max(pad), sum(m.i) FROM {few} LEFT JOIN one USING (k)"
        self.assertEqual(self.exchange(sql.replace("LEFT", "FULL"))["Rows Removed Before Exchange"], 0)  # fmt: skip
        self.assertGreater(self.exchange(sql)["Rows Removed Before Exchange"], 7000)

    def test_spills(self) -> None:
        self.on_shards("work_mem", "64kB")
        self.db.execute("BEGIN")
        shuffle = self.exchange(GATED)
        self.assertTrue(all(share["Disk Usage"] and share["Spills"] for share in shuffle["Shares"]))
        self.assert_nothing_is_left()

    def test_shards_with_hwc_disabled(self) -> None:
        self.on_shards("hwc.enable", "off")
        self.exchange(JOIN.format("skewed"))
        self.exchange("SELECT a.*, b.i FROM typed a FULL JOIN mate b USING (numeric_key)")

    def test_explain(self) -> None:
        shuffle = self.exchange(JOIN.format("many"))
        self.assertEqual(shuffle["Exchange Transport"], TRANSPORT)
        for phase in ("Histogram", "Network Partitioning", "Local Partitioning", "Build and Probe"):
            self.assertGreater(shuffle[f"{phase} Time"], 0)
        links = [link["Bytes"] for share in shuffle["Shares"] for link in share["Sent"]]
        self.assertEqual((len(links), sum(links)), (6, shuffle["Bytes Between Servers"]))
        self.assertEqual(sum(share["Rows"] for share in shuffle["Shares"]), 39000)
        for form, pattern in (
            ("TEXT", r"Share of deal0: rows=\d+  sent: deal1=\d+kB deal2=\d+kB"),
            ("XML", "<Link>"),
            ("YAML", "Sent:"),
        ):
            plan = self.db.execute(f"EXPLAIN (ANALYZE, FORMAT {form}) {JOIN.format('many')}")
            self.assertRegex(str(plan.fetchall()), pattern)

    def test_the_coordinator_relays(self) -> None:
        sql = JOIN.format("skewed")
        expected = self.db.execute(sql).fetchall()
        self.db.execute(f"PREPARE joined AS {sql}; EXECUTE joined")
        self.remotely("ALTER SERVER deal1 RENAME TO gone", "ALTER SERVER gone RENAME TO deal1")
        self.assertEqual(self.db.execute("EXECUTE joined").fetchall(), expected)
        (shuffle,) = (s for node in self.plan("EXECUTE joined") for s in node.get("Shuffles", []))
        self.assertEqual(shuffle["Exchange Transport"], f"{TRANSPORT}, coordinator")
        self.assertRegex(shuffle["Relay Reason"], '"deal1" is not defined')

    def test_a_share_outlasts_another_readers_error(self) -> None:
        sql = "SELECT one.i, m.i FROM one JOIN many m USING (k)"
        self.db.execute(f"BEGIN; DECLARE c CURSOR FOR {sql}; MOVE 1 IN c; SAVEPOINT s")
        self.assertGreater(self.holders(), 0)
        for place in range(len(SERVERS)):
            self.fails(f"SELECT i FROM one_{place} WHERE 1 / (i - i) = 1", "22012")
            self.db.execute("ROLLBACK TO s")
        self.assertEqual(self.db.execute("MOVE ALL IN c").rowcount, 29996)
        self.db.execute("CLOSE c")
        self.assert_nothing_is_left()


class Faults(Dealt):
    def setUp(self) -> None:
        super().setUp()
        self.expected = self.db.execute(GATED).fetchall()

    def tearDown(self) -> None:
        self.assert_nothing_is_left()
        self.admin.execute("SELECT pg_advisory_unlock_all()")
        self.assertEqual(self.db.execute(GATED).fetchall(), self.expected)

    def backend(self, name: str) -> int:
        sql = (
            f"SELECT pid FROM pg_stat_activity WHERE application_name = '{name}' "
            "ORDER BY query_start DESC LIMIT 1"
        )
        return int(value(self.admin, sql))

    def start_blocked_query(self, sql: str = GATED, busy: int = len(SERVERS)) -> Future[Any]:
        """Returns once so many shards are busy.  They stay so until the test has ended."""
        self.admin.execute(f"SELECT pg_advisory_lock({GATE})")
        query = self.enterContext(ThreadPoolExecutor(1)).submit(self.db.execute, sql)
        self.addCleanup(self.db.cancel)
        waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
        self.eventually(lambda: value(self.admin, waiting) == busy)
        return query

    def test_a_shard_dies_while_the_others_are_busy(self) -> None:
        query = self.start_blocked_query()
        self.admin.execute("SELECT pg_terminate_backend(%s)", (self.backend("deal2"),))
        self.assertRegex(str(query.exception(120)), 'server "deal2"')

    def test_a_shard_dies_after_it_has_answered(self) -> None:
        sql = "SELECT count(*) FROM one FULL JOIN (SELECT * FROM gated WHERE place = 0) m USING (k)"
        query = self.start_blocked_query(sql, busy=1)
        self.eventually(lambda: value(self.admin, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'deal2' AND query LIKE '%shuffle_begin%' AND state <> 'active'"))  # fmt: skip
        self.admin.execute("SELECT pg_terminate_backend(%s)", (self.backend("deal2"),))
        self.assertRegex(str(query.exception(120)), 'server "deal2"')

    def test_a_shard_freezes_while_the_others_are_busy(self) -> None:
        query = self.start_blocked_query()
        with frozen(self.backend("deal1")):
            self.assertRegex(str(query.exception(120)), 'lost the connection to server "deal1"')

    def test_cancel(self) -> None:
        query = self.start_blocked_query()
        self.db.cancel()
        self.assertIsInstance(query.exception(120), psycopg.errors.QueryCanceled)

    def test_an_error_in_a_source(self) -> None:
        self.db.execute("BEGIN; SAVEPOINT s")
        self.fails(f"{JOIN.format('many')} WHERE 1 / (m.i - 29000) < 9", "22012")
        self.db.execute("ROLLBACK TO s")
        self.assertEqual(self.db.execute(GATED).fetchall(), self.expected)
        self.db.execute("COMMIT")


def setup(sql: str = "SELECT i, i::text FROM generate_series(1, 3000) i", key: int = 0) -> bytes:
    """For one participant, two partitions, and one input of an integer and a text."""
    return setup_message([sql], [key])


ORDERS = b"self\0ticket\0" + struct.pack("!HHi", 0, 0, 0)
SHARE = "hwc_remote_share(0, 0, 3000, 3000) {} (c1 int, c2 text)"


class Functions(Case):
    """Calls a shard's functions directly, as any user may."""

    def setUp(self) -> None:
        super().setUp()
        self.user = self.enterContext(self.remote.connect(user="guest"))
        self.user.execute("BEGIN; SAVEPOINT s")

    def call(self, name: str, *arguments: object) -> Any:
        marks = ", ".join(["%s"] * len(arguments))
        return self.user.execute(f"SELECT hwc_remote_shuffle_{name}({marks})", arguments).fetchone()

    def fill(self) -> None:
        self.call("begin", 0, setup())
        self.call("send", 0, ORDERS)

    def refuses(self, sqlstate: str, name: str, *arguments: object) -> None:
        with self.assertRaises(psycopg.Error) as caught:
            self.call(name, *arguments) if arguments else self.user.execute(name)
        self.assertEqual(caught.exception.sqlstate, sqlstate, str(caught.exception))
        self.user.execute("ROLLBACK TO s")

    def test_a_share_is_read_in_batches_and_as_often_as_wanted(self) -> None:
        self.fill()
        join = f"SELECT count(*) FROM {SHARE.format('a')} JOIN {SHARE.format('b')} USING (c1)"
        self.user.execute("SET hwc.force = on")
        plan = str(self.user.execute(f"EXPLAIN {join}").fetchall())
        self.assertRegex(plan, r"HwcRadixJoin[^']*rows=3000 .*HwcInboxScan[^']*rows=3000 ")
        again = f"SELECT sum((SELECT count(*) FROM {SHARE.format('a')} WHERE c1 > n)) FROM generate_series(1, 3) n"  # fmt: skip
        within = f"SELECT count(*) FROM {SHARE.format('a')} WHERE c1 % 1000 = 0 AND (SELECT max(b.c1) FROM {SHARE.format('b')} WHERE b.c1 < a.c1) = c1 - 1"  # fmt: skip
        for enable in ("on", "off"):
            self.user.execute(f"SET hwc.enable = {enable}")
            self.assertEqual([value(self.user, q) for q in (join, again, within)], [3000, 8994, 3])

    def test_a_share_belongs_to_its_role_and_transaction(self) -> None:
        self.fill()
        with self.assertRaises(psycopg.errors.UndefinedObject):
            self.admin.execute(f"SELECT FROM {SHARE.format('a')}")
        self.user.execute("COMMIT; BEGIN; SAVEPOINT s")
        self.refuses("42704", f"SELECT FROM {SHARE.format('a')}")

        self.user = self.admin
        self.user.execute("BEGIN")
        self.fill()
        self.user.execute("SET ROLE guest; SAVEPOINT s")
        self.refuses("42704", f"SELECT FROM {SHARE.format('a')}")

    def test_steps_out_of_order(self) -> None:
        self.refuses("42704", "send", 0, ORDERS)
        self.call("begin", 0, setup())
        self.refuses("55000", f"SELECT FROM {SHARE.format('a')}")
        self.refuses("22023", "keys", 0, 1, 8)
        self.refuses("08P01", "keys", 0, 0, -1)
        self.call("send", 0, ORDERS)
        self.refuses("55000", "send", 0, ORDERS)
        self.refuses("08P01", "fetch", 0, 0, 0)
        self.refuses("08P01", "deliver", 0, 0, 2, b"x", 0)
        self.refuses("42804", "SELECT FROM hwc_remote_share(0, 0, 1, 1) a (c1 text, c2 text)")
        self.user.execute(f"DECLARE c NO SCROLL CURSOR FOR SELECT FROM {SHARE.format('a')}")
        self.call("end", 0)
        self.refuses("42704", "FETCH c")

    def test_bad_sources(self) -> None:
        self.refuses("42501", "begin", 0, setup("SELECT 1, rolpassword FROM pg_authid"))
        self.refuses("42601", "begin", 0, setup("DELETE FROM t RETURNING *"))
        self.refuses("42P11", "begin", 0, setup("SELECT 1"))
        self.refuses("22P02", "begin", 0, setup("SELECT 'one'::text, ''"))
        self.refuses("55006", "begin", 0, setup("SELECT 1, hwc_remote_shuffle_end(0)::text"))
        self.refuses("42704", "send", 0, ORDERS)
        self.refuses("08P01", "begin", 0, setup(key=2))

    def test_damaged_messages(self) -> None:
        choose = random.Random(22)
        for _ in range(150):
            messages = [bytearray(setup("SELECT 1, 'a'")), bytearray(ORDERS)]
            damaged = choose.choice(messages)
            damaged[choose.randrange(len(damaged))] = choose.choice((0, 1, 4, 127, 255))
            with contextlib.suppress(psycopg.DataError, psycopg.ProgrammingError, psycopg.errors.ProtocolViolation):  # fmt: skip
                self.call("begin", 0, messages[0])
                self.call("send", 0, messages[1])
                self.user.execute(f"SELECT * FROM {SHARE.format('a')}")
            self.user.execute("ROLLBACK TO s")
        self.user.execute("COMMIT")
