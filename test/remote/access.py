"""Who may read what, and what the serving functions do with arguments of any kind."""

import random
import struct

import psycopg
from support import value
from two_servers import Case


class Rights(Case):
    def as_guest(self) -> None:
        self.db.execute(
            "GRANT USAGE ON SCHEMA other TO guest; GRANT SELECT ON other.facts TO guest;"
            "SET ROLE guest"
        )

    def test_ordinary_user_must_authenticate(self) -> None:
        query = "SELECT count(*) FROM other.facts"
        self.add_server()
        self.as_guest()
        self.assertEqual(value(self.db, query), 60000)

        self.remotely("GRANT pg_read_all_data TO trusted", "REVOKE pg_read_all_data FROM trusted")
        self.add_server(user="trusted")
        self.assertEqual(value(self.db, query), 60000)
        self.as_guest()
        self.fails(query, "2F003", "asks for no password")  # on the superuser's connection
        mapping = (
            "RESET ROLE; ALTER USER MAPPING FOR PUBLIC SERVER other OPTIONS ({}); SET ROLE guest"
        )
        self.db.execute(mapping.format("DROP password"))
        self.fails(query, "2F003", "must give a password")
        self.db.execute(mapping.format("password_required 'false'"))
        self.assertEqual(value(self.db, query), 60000)

    def test_options_for_superusers(self) -> None:
        self.add_server()
        self.db.execute("GRANT USAGE ON FOREIGN SERVER other TO guest; SET ROLE guest")
        for option in ("password_required 'false'", "sslkey 'key'", "sslcert 'cert'"):
            self.fails(f"CREATE USER MAPPING FOR guest SERVER other OPTIONS ({option})", "42501")
        self.fails("SET hwc.allow_rdma = on", "42501")

    def test_view_uses_its_owners_mapping(self) -> None:
        self.add_server()
        self.db.execute(
            "CREATE USER MAPPING FOR guest SERVER other OPTIONS (user 'guest', password 'wrong');"
            "CREATE VIEW other.v AS SELECT * FROM other.facts; GRANT SELECT ON other.v TO guest"
        )
        self.as_guest()
        self.assertEqual(value(self.db, "SELECT count(*) FROM other.v"), 60000)
        self.fails("SELECT count(*) FROM other.facts", "08001", "authentication failed")

    def test_remote_privileges_and_row_security(self) -> None:
        self.remotely(
            "CREATE TABLE public.mine AS SELECT i AS id, i AS secret FROM generate_series(1, 5000) i;"
            "ALTER TABLE mine ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON mine USING (id % 2 = 0);"
            "GRANT SELECT (id) ON mine TO reader; REVOKE pg_read_all_data FROM reader",
            "DROP TABLE mine; GRANT pg_read_all_data TO reader",
        )
        self.add_server()
        self.add_table("mine", "id int, secret int", schema="public")
        self.assertEqual(
            value(self.db, "SELECT count(*) FROM other.mine WHERE 1 / (id - 1) < 9"), 2500
        )
        self.fails("SELECT secret FROM other.mine", "42501")


class ServingFunctions(Case):
    def test_bad_arguments(self) -> None:
        for query in ("DELETE FROM data.dims", "SELECT; SELECT", "", "SELECT INTO x",
                      "WITH d AS (DELETE FROM data.empty) SELECT"):  # fmt: skip
            self.fails(f"SELECT hwc_remote_open(1, '{query}', '')", "42P11")
        self.fails("SELECT hwc_remote_open(1, 'SELECT 1', '')", "08P01")
        opened = "SELECT hwc_remote_open(1, 'SELECT FROM data.facts', '');"
        self.fails(opened + "FETCH hwc_remote_1", "24000")
        self.fails(opened + "SELECT hwc_remote_filter(1, '\\x0001000005')", "08P01")
        for call in ("fetch(1, 1, 1, 0)", "close(1)"):
            self.fails(
                f"SELECT hwc_remote_open(1, 'SELECT WHERE public.hwc_remote_{call} IS NULL', '');"
                "SELECT hwc_remote_fetch(1, -1, -1, 5), hwc_remote_fetch(1, 1, 1, 0)",
                "24000",
            )
        self.fails("SELECT hwc_remote_accept(1)", "55000")
        self.fails("SELECT hwc_remote_accept(99)", "22023")
        self.fails("SELECT hwc_remote_listen(0)", "42501")
        self.assertIsNone(value(self.db, "SELECT hwc_remote_fetch(1, 1, 1, 0)"))

    def test_random_filters(self) -> None:
        generator = random.Random(8)
        query = "SELECT id, c_text, c_fixed, c_uuid, c_float4, c_enum FROM data.kinds"
        types = b"".join(struct.pack("!ii", type, -1) for type in (23, 25, 1700, 2950, 700, 0))
        outcomes = set()
        for _ in range(150):
            keys = generator.choice([0, 1, 1, 1, 2])
            message = struct.pack("!hb", keys, generator.randrange(2))
            for _ in range(keys):
                message += struct.pack("!hb", generator.randrange(7), generator.randrange(8))
            message += generator.randbytes(generator.choice([3, 16, 16, 24, 80]))
            try:
                with self.db.transaction():
                    self.db.execute("SELECT hwc_remote_open(1, %s, %s)", (query, types))
                    self.db.execute("SELECT hwc_remote_filter(1, %s)", (message,))
                    self.db.execute("SELECT hwc_remote_fetch(1, 300, 99999, 0)")
                outcomes.add("ran")
            except psycopg.errors.ProtocolViolation:
                outcomes.add("refused")
        self.assertEqual(outcomes, {"ran", "refused"})
