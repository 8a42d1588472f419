"""Published tables: their answers, their lifetime, who may read them, and their transport."""

import itertools
import os
import random
import re
import resource
import signal
import struct
import unittest
from pathlib import Path

import psycopg
from support import process_status, value
from transports import needs_rdma, output
from two_servers import IN_GUEST, TRANSPORT, Case, Connection, digest, rows

TABLES = ("facts", "dims", "kinds", "wide", "empty", "parts", '"odd ""name"')
PARALLEL = (
    "SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;"
    "SET min_parallel_table_scan_size = 0; SET max_parallel_workers_per_gather = 2"
)
OPEN = "SELECT hwc_remote_image_open(0, 2, %s, %s::text[], 0, false)"
READ = "SELECT hwc_remote_image_read(0, %s, 0)"

only_once = unittest.skipIf(IN_GUEST, "in the guest, what does not depend on the transport")


class Published(Case):
    """While a class runs, the foreign tables of TABLES read images."""

    @classmethod
    def switch(cls, function: str, option: str) -> None:
        with cls.remote.connect() as admin, cls.local.connect() as db:
            for table in TABLES:
                admin.execute(f"SELECT {function}(%s)", [f"data.{table}"])
                db.execute(f"ALTER FOREIGN TABLE far.{table} OPTIONS ({option})")

    @classmethod
    def setUpClass(cls) -> None:
        cls.switch("hwc_publish", "ADD published 'true'")
        cls.addClassCleanup(cls.switch, "hwc_unpublish", "DROP published")

    def add_table(self, name: str, columns: str, remote: str = "", schema: str = "data") -> None:
        super().add_table(name, columns, remote, schema)
        self.db.execute(f"ALTER FOREIGN TABLE other.{name} OPTIONS (ADD published 'true')")

    def add_own_table(self, user: str = "reader", **options: object) -> None:
        """Publishes a remote table "own", to be read as other.own."""
        self.remotely(
            "CREATE TABLE own AS SELECT i AS id, md5(i::text) AS secret FROM generate_series(1, 9000) i",
            "DROP TABLE IF EXISTS own CASCADE",
        )
        self.publish()
        self.add_server(user, **options)
        self.add_table("own", "id int, secret text", schema="public")

    def publish(self) -> None:
        self.admin.execute("SELECT hwc_publish('own')")

    def own_rows(self) -> int:
        return int(value(self.db, "SELECT count(id) FROM other.own"))

    def is_listed(self) -> bool:
        names = "SELECT relation::text FROM hwc_published WHERE relation::text !~ '^data[.]'"
        return self.admin.execute(names).fetchall() != []

    def refuses(self, db: Connection, sqlstate: str, sql: str, *parameters: object) -> str:
        with self.assertRaises(psycopg.Error) as caught, db.transaction():
            db.execute(sql, parameters or None)
        self.assertEqual(caught.exception.sqlstate, sqlstate, str(caught.exception))
        return str(caught.exception)


class Answers(Published):
    def test_every_type(self) -> None:
        self.assertIn("Snapshot Time", self.scan("TABLE kinds"))
        self.db.execute("SET datestyle = 'German'; SET timezone = 'Asia/Tokyo'")
        self.same("SELECT * FROM kinds")
        self.same("SELECT k, tableoid <> 0 FROM kinds k WHERE id % 97 = 0")
        self.same("SELECT id, md5(s), b FROM wide")
        self.same("SELECT count(*), max(id) FROM empty")
        self.same("SELECT count(*) FROM facts")
        self.same("SELECT * FROM parts WHERE id % 9 = 0")
        self.same('SELECT * FROM "odd ""name" WHERE "it\'s" = 1')

    @only_once
    def test_operators_take_batches(self) -> None:
        self.db.execute("SET hwc.force = on")
        for node, query in (
            ("HwcAgg", "SELECT day, sum(amount * (1 - amount)), avg(amount) FROM facts WHERE k > 0 GROUP BY 1"),
            ("HwcAgg", "SELECT c_fixed, count(c_numeric), max(c_text) FROM kinds GROUP BY 1"),
            ("HwcAgg", "SELECT sum(greatest(amount, 7)), min(amount / 7) FROM facts WHERE amount::text ~ '77'"),
            ("HwcSort", "SELECT amount / 3, name FROM facts WHERE dim < 20 ORDER BY 1"),
            ("HwcRadixJoin", "SELECT f.amount, d.name FROM facts f JOIN dims d ON f.amount = d.id WHERE d.id < 90"),
        ):  # fmt: skip
            self.same(query)
            self.assertIn(node, [n.get("Custom Plan Provider") for n in self.plan(query)], query)

    def test_loops_limits_and_late_conditions(self) -> None:
        self.same("SELECT (SELECT name FROM facts WHERE id = 50 * d.id) FROM dims d WHERE id < 40")
        self.same("SELECT id FROM dims d WHERE id < 9 AND EXISTS (SELECT FROM facts WHERE dim > d.id OFFSET 1)")  # fmt: skip
        self.same("SELECT id FROM facts WHERE dim = 3 AND random() < 2 AND amount > 100")
        self.same("SELECT id FROM facts WHERE 1 / (id - 700) < 1 LIMIT 699")
        self.same(digest("SELECT a.id, b.name FROM facts a JOIN facts b USING (k)"))

    def test_beside_tables_that_are_not_published(self) -> None:
        self.add_server()
        self.add_table("image", "id int, amount numeric(12, 2)", "facts")
        Case.add_table(self, "live", "id int, amount numeric(12, 2)", "facts")
        self.db.execute("ANALYZE other.image, other.live; SET hwc.force = on")
        tables = ("{0}", "{1}", "data.facts", "{0}")
        members = " UNION ALL ".join(f"SELECT id, amount FROM {table}" for table in tables)
        for query in (
            f"SELECT id % 7, sum(amount), max(amount::text) FROM ({members}) u GROUP BY 1",
            "SELECT sum(a.amount * b.amount) FROM {0} a JOIN {1} b USING (id)",
            "SELECT sum(a.amount * b.amount) FROM {1} a LEFT JOIN {0} b USING (id)",
            "SELECT amount FROM {0} ORDER BY id DESC LIMIT 5",
        ):
            mixed = query.format("other.image", "other.live")
            expected = rows(self.admin, query.format("data.facts", "data.facts"))
            self.assertEqual(rows(self.db, mixed), expected)
            self.assertTrue(any(node.get("Blocks Read") for node in self.plan(mixed)), mixed)

    @only_once
    def test_read_only(self) -> None:
        self.fails("DELETE FROM facts", "0A000", "read-only")
        self.fails("SELECT FROM facts FOR UPDATE", "0A000", "read-only")
        self.db.execute("CREATE TEMPORARY TABLE mine AS SELECT generate_series(1, 20) AS id")
        update = "UPDATE mine SET id = -1 FROM facts f WHERE f.id = mine.id AND f.dim < 9"
        self.assertEqual(self.db.execute(update).rowcount, 7)

    @only_once
    def test_random_conditions(self) -> None:
        """Constants come from the table, so that they fall on the bounds of blocks and between."""
        chance = random.Random(9)
        self.db.execute("SET timezone = 'Pacific/Kiritimati'")
        casts = {
            "id": ["int", "int8"], "c_int8": ["int8"], "c_int2": ["int2", "int8"], "c_bool": ["bool"],
            "c_float8": ["float8"], "c_float4": ["float4", "float8"], "c_time": ["time"],
            "c_date": ["date", "timestamp"], "c_timestamp": ["timestamp", "date", "timestamptz"],
            "c_timestamptz": ["timestamptz", "date", "timestamp"], "c_fixed": ["numeric"],
            "c_numeric": ["numeric"], "c_uuid": ["uuid"], "c_text": ["text"], "c_bytea": ["bytea"],
            "c_varchar": ["text", "bpchar"], "c_bpchar": ["bpchar", "text"], "c_oid": ["oid"],
        }  # fmt: skip
        texts = ", ".join(f"quote_nullable({column})" for column in casts)
        edges = "id % 1024 IN (0, 1023) OR id % 101 = 0 OR id IN (-1, -2)"
        samples = self.db.execute(f"SELECT {texts} FROM data.kinds WHERE {edges}").fetchall()

        def comparison() -> str:
            position, column = chance.choice(list(enumerate(casts)))
            cast = f"::{casts[column][0]}::{chance.choice(casts[column])}"
            a, b = (sample[position] + cast for sample in chance.sample(samples, 2))
            operator = chance.choice(["<", "<=", "=", ">=", ">", "<>"])
            return chance.choice(
                [f"{column} {operator} {a}", f"{a} {operator} {column}", f"{column} IN ({a}, {b})",
                 f"{column} {operator} ANY (ARRAY[{a}, {b}])", f"{column} BETWEEN {a} AND {b}",
                 f"{column} IS {chance.choice(['', 'NOT'])} NULL"]
            )  # fmt: skip

        for _ in range(10):
            conditions = [
                chance.choice(["{}", "{}", "{} AND {}", "{} OR {}"]).format(
                    comparison(), comparison()
                )
                for _ in range(25)
            ]
            parts = (f"SELECT {n}, count(*), sum(id) FROM kinds WHERE {c}" for n, c in enumerate(conditions))  # fmt: skip
            self.same(" UNION ALL ".join(parts))

    @only_once
    def test_values_that_bounds_confuse(self) -> None:
        """Each block has one value in a column, and is compared with every other's."""
        self.remotely(
            """CREATE TABLE own AS SELECT b, 'abcdefgh' || b AS t, chr(97 + b)::char(3) AS p,
                      1 + b * 1e-17 AS n, date '2020-01-01' + b AS d, m, m::timestamptz AS z
               FROM generate_series(0, 4095) i, div(i, 1024) q, int4(q) b,
                    timestamp_pl_interval('2020-01-01 14:00', b * interval '10 h') m""",
            "DROP TABLE own",
        )
        self.publish()
        self.add_server()
        columns = "b int, t text, p char(3), n numeric, d date, m timestamp, z timestamptz"
        self.add_table("own", columns, schema="public")
        pairs = [("t", "t"), ("p", "rtrim(p)::bpchar"), ("n", "n")]
        query = " UNION ALL ".join(
            f"SELECT '{column} {operator}', $${other}$$, b, (SELECT count(*) FROM {{0}} "
            f"WHERE {column} {operator} v) FROM (SELECT DISTINCT b, {other} v FROM {{0}}) s"
            for column, other in pairs + list(itertools.product("dmz", "dmz"))
            for operator in ("<", "<=", "=", ">=", ">")
        )
        for zone in ("Pacific/Kiritimati", "Pacific/Pago_Pago"):
            for side in (self.db, self.admin):
                side.execute(f"SET timezone = '{zone}'")
            self.assertEqual(rows(self.db, query.format("other.own")), rows(self.admin, query.format("own")))  # fmt: skip

    def test_blocks_are_skipped(self) -> None:
        for condition, blocks in (
            ("id = 1025", 1), ("id < 1025", 1), ("id > 60000", 0), ("id IN (5, 50000, NULL)", 2),
            ("id < 9 OR amount > 599.5", 2), ("id IS NULL", 0), ("id = (SELECT 7)", 1),
            ("name > 'g'", 0), ("day < timestamp '2019-12-31 12:00'", 0), ("day > now() + '900 y'", 0),
            ("id < 9 OR k + 1 = 0", 59),
        ):  # fmt: skip
            scan = self.scan(f"SELECT FROM facts WHERE {condition}")
            self.assertEqual((scan["Blocks Read"], scan["Image Blocks"]), (blocks, 59), condition)

    @only_once
    def test_a_sorts_cutoff_serves_images(self) -> None:
        self.db.execute("SET hwc.force = on")
        for order in ("amount", "k DESC", "name", "day DESC NULLS LAST"):
            query = f"SELECT * FROM facts WHERE dim > 3 ORDER BY {order}, id LIMIT 7"
            self.same(query)
            self.assertTrue(any(n.get("Rows Removed by Cutoff") for n in self.plan(query)), query)

    def test_only_what_is_needed_moves(self) -> None:
        self.remotely(
            "CREATE TABLE own AS SELECT i AS id, hashint4(i) AS k FROM generate_series(1, 200000) i",
            "DROP TABLE own",
        )
        self.publish()
        self.add_server()
        self.add_table("own", "id int, k int", schema="public")
        scan = self.scan("SELECT * FROM other.own WHERE id BETWEEN 70001 AND 72000")
        self.assertEqual((scan["Actual Rows"], scan["Transport"]), (2000, TRANSPORT))
        self.assertLess(scan["Bytes Received"], 0.03 * scan["Image Bytes"])
        self.assertLess(self.scan("SELECT id FROM other.own")["Bytes Received"], 2.15 * 200000)

    @only_once
    def test_other_local_types(self) -> None:
        self.add_server(message_size="4kB", queue_depth=3)
        columns = {
            "id": "int8", "c_int8": "text", "c_int2": "numeric", "c_fixed": "numeric(30, 1)",
            "c_varchar": "text", "c_bpchar": "char(9)", "c_enum": "name", "c_uuid": "text",
            "c_timestamp": "timestamp(2)", "c_domain": "int", "c_float8": "numeric",
        }  # fmt: skip
        self.add_table("kinds", ", ".join(f"{name} {type}" for name, type in columns.items()))
        casts = ", ".join(f"{name}::text::{type}" for name, type in columns.items())
        for condition in ("id >= 0", "c_int8 < '2' AND id > 0", "c_fixed = 0 AND id > 0"):
            self.assertEqual(
                rows(self.db, f"SELECT * FROM other.kinds WHERE {condition}"),
                rows(self.db, f"SELECT * FROM (SELECT {casts} FROM data.kinds WHERE id >= 0) k WHERE {condition}"),
            )  # fmt: skip
        self.add_table("narrow", "c_int8 int2, c_int4 positive, missing int", "kinds")
        self.fails("SELECT c_int8 FROM other.narrow", "22003", 'column "c_int8"')
        self.fails("SELECT c_int4 FROM other.narrow", "23514")
        self.fails("SELECT missing FROM other.narrow", "42703", "HINT")

    @only_once
    def test_other_encoding(self) -> None:
        self.add_server(dbname="latin1")
        self.add_table("sayings", '"wö" text, a text[]', schema="public")
        with self.remote.connect("latin1") as other:
            other.execute("""CREATE TABLE sayings AS SELECT 'Grüße' "wö", '{é}'::text[] a""")
            other.execute("SELECT hwc_publish('sayings')")
            query = """SELECT "wö" || a[1] FROM other.sayings WHERE "wö" = 'Grüße'"""
            self.assertEqual(value(self.db, query), "Grüßeé")
            other.execute("DROP TABLE sayings")

    def test_workers_share_the_blocks(self) -> None:
        self.db.execute(f"{PARALLEL}; SET parallel_leader_participation = off")
        query = "SELECT dim, sum(amount), max(name) FROM facts WHERE id > 5000 GROUP BY 1"
        self.same(query)
        scan = self.scan(query)
        self.assertEqual((scan["Parallel Aware"], scan["Actual Loops"]), (True, 2))
        self.assertEqual(scan["Blocks Read"], 55)
        self.db.execute("RESET parallel_leader_participation")
        with self.db.transaction(force_rollback=True):
            self.db.execute("SET min_parallel_table_scan_size = 1")
            self.assertTrue(self.scan(query)["Parallel Aware"])
            self.assertFalse(self.scan("SELECT * FROM facts WHERE id = 7")["Parallel Aware"])
        self.same(digest("SELECT a.id, b.name FROM facts a JOIN facts b USING (k)"))

    @only_once
    def test_report(self) -> None:
        for runs in (0, 1):
            query = "SELECT k FROM facts WHERE id > 9"
            call = f"SELECT * FROM hwc_explain_perf('{query}', {runs}, verbose => true)"
            report = " ".join(line for (line,) in self.db.execute(call))
            self.assertRegex(report, r"3\d\d kB received / [\d.]+ .B/s")


class Lifetime(Published):
    @only_once
    def test_it_is_a_snapshot(self) -> None:
        before = value(self.admin, "SELECT clock_timestamp()")
        self.add_own_table()
        self.admin.execute("DELETE FROM own WHERE id > 10")
        self.assertEqual(self.own_rows(), 9000)
        listed = "SELECT rows, size, snapshot_time, age > '0' FROM hwc_published WHERE relation = 'own'::regclass"
        ((nrows, size, time, aged),) = self.admin.execute(listed)
        self.assertEqual((nrows, aged, time > before), (9000, True, True))
        plan = value(self.db, "EXPLAIN (FORMAT JSON) TABLE other.own")[0]["Plan"]
        self.assertEqual(value(self.db, "SELECT %s::timestamptz", plan["Snapshot Time"]), time)
        self.assertEqual(plan["Image Bytes"], size)

    @only_once
    def test_takes_effect_at_commit(self) -> None:
        self.add_own_table()
        self.admin.execute("DELETE FROM own WHERE id > 10")
        for change in ("SELECT hwc_publish('own')", "SELECT hwc_unpublish('own')"):
            self.admin.execute(f"BEGIN; {change}")
            self.assertEqual(self.own_rows(), 9000)
            self.admin.execute(f"ROLLBACK; BEGIN; SAVEPOINT s; {change}; ROLLBACK TO s; COMMIT")
            self.assertEqual(self.own_rows(), 9000)
            with self.assertRaisesRegex(psycopg.errors.FeatureNotSupported, "has published"):
                self.admin.execute(f"BEGIN; {change}; PREPARE TRANSACTION 'p'")
        self.admin.execute("BEGIN; DROP TABLE own; TABLE hwc_published; ROLLBACK")
        self.assertEqual(self.own_rows(), 9000)
        self.admin.execute("BEGIN; SAVEPOINT s; SELECT hwc_publish('own'); RELEASE s; COMMIT")
        self.assertEqual(self.own_rows(), 10)
        self.assertEqual([value(self.admin, "SELECT hwc_unpublish('own')") for _ in "12"], [True, False])  # fmt: skip
        self.fails("TABLE other.own", "55000", "not published.*HINT.*hwc_publish")

    def test_a_transaction_keeps_its_image(self) -> None:
        self.add_own_table(message_size="4kB")
        self.db.execute("ANALYZE other.own; BEGIN; DECLARE c CURSOR FOR TABLE other.own; FETCH c")
        self.admin.execute("DELETE FROM own WHERE id > 10")
        self.publish()
        self.assertEqual(self.db.execute("MOVE ALL c").rowcount, 8999)

        # The workers come through connections of their own.
        self.db.execute(f"{PARALLEL}; SET parallel_leader_participation = off")
        self.db.execute("SET cpu_tuple_cost = 1")
        self.assertEqual(self.scan("SELECT count(id) FROM other.own")["Actual Loops"], 2)
        self.assertEqual(self.own_rows(), 9000)
        self.db.execute("COMMIT")
        self.assertEqual(self.own_rows(), 10)

    @only_once
    def test_altered_tables(self) -> None:
        self.add_own_table()
        with self.remote.connect() as without_hwc:
            for change in (
                "ALTER TABLE own ADD extra int",
                "ALTER TABLE own RENAME extra TO more",
                "ALTER TABLE own DROP more",
                "ALTER TABLE own ALTER id TYPE int USING -id",
                "CREATE TABLE heir () INHERITS (own)",
                "TRUNCATE heir",
            ):
                without_hwc.execute(change)
                self.fails("TABLE other.own", "55000", "was altered.*HINT.*hwc_publish")
                self.assertFalse(self.is_listed())
                self.publish()
            without_hwc.execute("CREATE INDEX ON own (id); GRANT SELECT (id) ON own TO PUBLIC")
            without_hwc.execute("VACUUM ANALYZE own")
            self.assertEqual(self.own_rows(), 9000)
            without_hwc.execute("DROP TABLE own CASCADE")
            self.fails("TABLE other.own", "42P01", "HINT.*hwc_publish")
            without_hwc.execute("CREATE TABLE own (id int, secret text)")
            self.fails("TABLE other.own", "55000", "not published")
        self.assertFalse(self.is_listed())

    @only_once
    def test_memory_is_capped_and_given_back(self) -> None:
        self.add_own_table()
        used, size = self.admin.execute(
            "SELECT sum(size), sum(size) FILTER (WHERE relation = 'own'::regclass) FROM hwc_published"
        ).fetchall()[0]
        publish = "SELECT hwc_publish('own')"
        self.admin.execute(f"SET hwc.max_published_memory = '{used + size // 2}B'")
        self.assertIn("hwc.max_published_memory", self.refuses(self.admin, "53400", publish))
        self.assertEqual(self.own_rows(), 9000)

        # There is room for two, so neither a rollback nor a dropped database may keep one.
        self.admin.execute(f"SET hwc.max_published_memory = '{used + size * 3 // 2}B'")
        self.admin.execute("CREATE DATABASE brief")
        with self.remote.connect("brief") as brief:
            brief.execute("CREATE EXTENSION hwc")
            brief.execute("CREATE TABLE t AS SELECT md5(i::text) FROM generate_series(1, 9000) i")
            brief.execute("SELECT hwc_publish('t')")
        self.refuses(self.admin, "53400", publish)
        with self.remote.connect() as without_hwc:
            without_hwc.execute("DROP DATABASE brief WITH (FORCE)")
        self.admin.execute(f"BEGIN; {publish}; ROLLBACK")
        self.eventually(lambda: not self.remote_backends("xact_start IS NOT NULL"))
        with self.db.transaction():
            self.own_rows()
            self.publish()
            self.refuses(self.admin, "53400", publish)
        self.eventually(lambda: not self.remote_backends("xact_start IS NOT NULL"))
        self.publish()


@only_once
class Restart(Case):
    def test_images_do_not_survive(self) -> None:
        self.add_server()
        self.db.execute("ALTER FOREIGN TABLE other.facts OPTIONS (ADD published 'true')")
        self.admin.execute("SELECT hwc_publish('data.facts')")
        self.assertEqual(value(self.db, "SELECT count(id) FROM other.facts"), 60000)
        self.remote.restart()
        self.fails("TABLE other.facts", "55000", "not published.*restarts.*HINT.*hwc_publish")


class Rights(Published):
    @only_once
    def test_who_may_publish_what(self) -> None:
        self.add_own_table()
        publish = "SELECT hwc_publish('own')"
        with self.remote.connect(user="guest") as guest:
            self.assertIn("function hwc_publish", self.refuses(guest, "42501", publish))
            self.remotely("GRANT EXECUTE ON FUNCTION hwc_publish TO guest; GRANT ALL ON own TO guest",
                          "REVOKE ALL ON FUNCTION hwc_publish FROM guest")  # fmt: skip
            self.assertIn("must be owner", self.refuses(guest, "42501", publish))
            self.refuses(guest, "42501", "SELECT hwc_unpublish('own')")
            self.admin.execute("ALTER TABLE own OWNER TO guest")
            guest.execute(publish)
            self.refuses(guest, "42501", "SET hwc.max_published_memory = '9GB'")
        self.admin.execute("CREATE TEMPORARY TABLE fleeting ()")
        for name in ("data.top_facts", "data.facts_id_idx", "fleeting", "pg_class"):
            self.refuses(self.admin, "42809", "SELECT hwc_publish(%s)", name)
        self.refuses(self.admin, "42P01", "SELECT hwc_publish(1)")

    def test_every_scan_checks_privileges(self) -> None:
        self.add_own_table("guest", transport="auto")
        for query in ("SELECT id FROM other.own", "SELECT count(*) FROM other.own"):
            self.fails(query, "42501")
        self.admin.execute("GRANT SELECT (id) ON own TO guest")
        self.fails("SELECT id FROM other.own WHERE secret > 'a'", "42501")
        self.db.execute("BEGIN")
        self.assertEqual(self.own_rows(), 9000)
        self.admin.execute("REVOKE ALL ON own FROM guest")
        self.fails("SELECT id FROM other.own", "42501")

    @only_once
    def test_row_security(self) -> None:
        self.add_own_table()
        self.admin.execute("ALTER TABLE own ENABLE ROW LEVEL SECURITY")
        self.fails("TABLE other.own", "0A000", "row security.*HINT")
        self.refuses(self.admin, "0A000", "SELECT hwc_publish('own')")
        self.assertFalse(self.is_listed())

    @only_once
    def test_requests_stay_within_the_open_columns(self) -> None:
        self.refuses(self.admin, "34000", READ, b"")
        for version in (1, 3):
            other = OPEN.replace("0, 2,", f"0, {version},")
            refusal = self.refuses(self.admin, "HV00N", other, "data.facts", [])
            self.assertIn(f"version 2 on the publishing server, and version {version} on", refusal)
        self.refuses(self.admin, "42703", OPEN, "data.facts", ["ctid"])
        self.refuses(self.admin, "22004", OPEN, "data.facts", [None])
        with self.admin.transaction():
            header = value(self.admin, OPEN, "data.facts", ["id"])
            (size,) = struct.unpack_from("=Q", header, 64)
            self.assertEqual(len(value(self.admin, READ, struct.pack("=IIQ", 0, size, 0))), size)
            for extent in ((1, 1, 0), (0, 1, size), (0, size, 1), (0, 9, 2**64 - 4)):
                self.refuses(self.admin, "22023", READ, struct.pack("=IIQ", *extent))
            self.refuses(self.admin, "22023", READ, b"short")
        self.refuses(self.admin, "34000", READ, b"")

    def intercept_replies(self) -> None:
        """From here on, the table "damage" says which bits of a function's replies to flip."""
        self.remotely(
            "ALTER FUNCTION hwc_remote_image_open RENAME TO real_open;"
            "ALTER FUNCTION hwc_remote_image_read RENAME TO real_read; CREATE TABLE damage (f text, at int, bits int)",
            "DROP FUNCTION IF EXISTS hwc_remote_image_open, hwc_remote_image_read; DROP TABLE damage;"
            "ALTER FUNCTION real_open RENAME TO hwc_remote_image_open;"
            "ALTER FUNCTION real_read RENAME TO hwc_remote_image_read",
        )
        self.fails("TABLE other.own", "HV00N", "cannot publish tables.*HINT")
        for name, types in (("open", "int, int, text, text[], int8, bool"), ("read", "int, bytea, int8")):  # fmt: skip
            arguments = ", ".join(f"${n + 1}" for n in range(types.count(",") + 1))
            self.admin.execute(
                f"CREATE FUNCTION hwc_remote_image_{name}({types}) RETURNS bytea LANGUAGE sql AS $$"
                f"SELECT CASE WHEN f = '{name}' AND at < length(b) "
                "THEN set_byte(b, at, get_byte(b, at) # bits) ELSE b END "
                f"FROM public.real_{name}({arguments}) b, public.damage $$"
            )

    def damage(self, function: str, at: int, bits: int) -> None:
        self.admin.execute(f"DELETE FROM damage; INSERT INTO damage VALUES ('{function}', {at}, {bits})")  # fmt: skip

    @only_once
    def test_damaged_replies(self) -> None:
        """One wrong byte in a header or a directory gives an error or rows, and never a crash."""
        self.add_own_table(transport="tcp")
        self.intercept_replies()
        refused = 0
        for function in ("open", "read"):
            for at in range(0, 114, 3):
                self.damage(function, at, 129)
                try:
                    self.db.execute("SELECT count(id), max(secret) FROM other.own")
                except psycopg.errors.DataCorrupted:
                    refused += 1
        self.assertGreater(refused, 50)
        self.damage("open", 4, 3)
        self.fails("TABLE other.own", "XX001", "has version 1, and this server reads version 2")

    @only_once
    def test_damaged_segments(self) -> None:
        """One wrong byte in a segment gives an error or valid values, in each of its forms."""
        columns = {
            "flag bool": "i % 2 = 0", "day date": "date '5874897-12-31' - i",
            "price numeric": "nullif(i, 2) * 0.25", "mixed numeric": "round(i / 7.0, i)",
            "word text": "(ARRAY['é', 'ab', NULL])[1 + i % 3]", "line text": "repeat('x', 26 * i)",
            "key uuid": "md5((i % 2)::text)::uuid", "span interval": "i % 2 * interval '1 day'",
        }  # fmt: skip
        outputs = ", ".join(f"{sql} AS {column.split()[0]}" for column, sql in columns.items())
        self.remotely(f"CREATE TABLE own AS SELECT {outputs} FROM generate_series(0, 5) i", "DROP TABLE own")  # fmt: skip
        self.publish()
        self.add_server(transport="tcp")
        self.add_table("own", ", ".join(columns), schema="public")
        self.intercept_replies()
        chance = random.Random(18)
        problems = set()
        for name, type in map(str.split, columns):
            # The reply with the directory has 16 bytes, and stays whole.  Bounds are left out.
            for at in (*range(16, 44, 2), *range(68, 116)):
                self.damage("read", at, chance.choice([1, 2, 3, 64, 128, 255]))
                try:
                    texts = self.db.execute(f"SELECT {name}::text FROM other.own").fetchall()
                except (psycopg.errors.DataCorrupted, psycopg.DataError) as error:
                    problems.add(error.diag.message_primary)
                    continue
                for (text,) in set(texts):
                    self.assertEqual(value(self.db, f"SELECT %s::text::{type}::text", text), text)
        for problem in ("header is invalid", "out of range", "suit its codes", "suit its type",
                        "cut short", "numeric is malformed", "invalid byte sequence"):  # fmt: skip
            self.assertIn(problem, " ".join(map(str, problems)))


@needs_rdma
class OneSided(Published):
    def open_cursor(self, columns: str) -> int:
        """Returns the remote backend."""
        self.add_own_table(message_size="4kB", queue_pairs=2)
        Case.add_table(self, "backend", "pid int")
        self.db.execute("BEGIN")
        pid = int(value(self.db, "SELECT pid FROM other.backend"))
        self.db.execute(f"DECLARE c CURSOR FOR SELECT {columns} FROM other.own")
        return pid

    def regions(self, pid: int) -> list[int]:
        listing = output("rdma", "resource", "show", "mr")
        return sorted(map(int, re.findall(rf"mrlen (\d+) .*pid {pid} ", listing)))

    def test_scan_needs_no_remote_backend(self) -> None:
        pid = self.open_cursor("*")
        found = self.db.execute("FETCH c").fetchall()
        os.kill(pid, signal.SIGSTOP)
        try:
            self.eventually(lambda: ") T " in Path(f"/proc/{pid}/stat").read_text())
            found += self.db.execute("FETCH ALL c").fetchall()
        finally:
            os.kill(pid, signal.SIGCONT)
        self.assertEqual(found, self.admin.execute("TABLE own").fetchall())
        scan = self.scan("TABLE other.own")
        self.assertEqual((scan["Transport"], scan["One-Sided"]), ("rdma", True))

    def test_keys_cover_the_columns_until_the_scan_ends(self) -> None:
        pid = self.open_cursor("id")
        buffers = self.regions(pid)
        with self.admin.transaction():
            (size,) = struct.unpack_from("=Q", value(self.admin, OPEN, "own", ["id"]), 64)
        for ending in ("MOVE ALL c", "CLOSE c", "ROLLBACK"):
            self.db.execute("CLOSE ALL; DECLARE c CURSOR FOR SELECT id FROM other.own; FETCH c")
            self.assertEqual(self.regions(pid), sorted([*buffers, size]))
            self.db.execute(ending)
            self.eventually(lambda: self.regions(pid) in (buffers, []))

    def test_remote_backend_dies(self) -> None:
        pid = self.open_cursor("*")
        self.db.execute("FETCH c")
        self.admin.execute("SELECT pg_terminate_backend(%s, 100000)", [pid])
        self.eventually(lambda: not self.regions(pid))
        self.fails("FETCH ALL c", "08006", 'server "other"')

    def test_image_beyond_the_memlock_limit(self) -> None:
        limits = resource.prlimit(self.remote.postmaster, resource.RLIMIT_MEMLOCK)
        self.addCleanup(resource.prlimit, self.remote.postmaster, resource.RLIMIT_MEMLOCK, limits)
        resource.prlimit(self.remote.postmaster, resource.RLIMIT_MEMLOCK, (1 << 20, limits[1]))
        self.add_server()
        self.add_table("wide", "id int, s text")
        self.assertTrue(self.scan("SELECT id FROM other.wide")["One-Sided"])
        scan = self.scan("TABLE other.wide")
        self.assertEqual((scan["Transport"], scan["One-Sided"]), ("rdma", False))
        self.assertRegex(scan["Transport Reason"], "remote server, .*memlock limit of 1024 kB")
        query = digest("SELECT id, s FROM {}.wide")
        self.assertEqual(rows(self.db, query.format("other")), rows(self.db, query.format("data")))

    def test_reader_at_its_memlock_limit(self) -> None:
        self.add_server()
        Case.add_table(self, "dims", "id int")
        self.db.execute("TABLE other.dims")
        pinned = process_status(self.db.info.backend_pid, "VmPin") << 10
        resource.prlimit(self.db.info.backend_pid, resource.RLIMIT_MEMLOCK, (pinned, pinned))
        scan = self.scan("TABLE other.facts")
        self.assertEqual((scan["Actual Rows"], scan["One-Sided"]), (60000, False))
        self.assertRegex(scan["Transport Reason"], "this server, .*memlock")
