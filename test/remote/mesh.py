"""Setting up a mesh, and the guards on the way from one shard into another's inbox.

The shards are databases of the remote server.  To stop between the steps of an exchange, the tests
play the coordinator of a broadcast themselves.
"""

import re
import resource
import struct
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import psycopg
from faults import LOGIN_MS, frozen
from hwcbench.cluster import Cluster
from psycopg import sql as pgsql
from shuffle_messages import setup_message, strings
from support import process_status, value
from support.container import container, shell
from transports import needs_rdma, output
from two_servers import ADDRESS, PASSWORD, RDMA_ADDRESS, TRANSPORT, Case, Connection, quick_verifier

ODD = "b \"'\\,{é"
DATABASES = {"a": "mesh_a", ODD: "mesh_b"}
ROWS = "SELECT i, repeat(md5(i::text), 30) || i FROM generate_series(1, {}) i"
DIGEST = "SELECT count(*), sum(hashtext(c1 || c2)) FROM {} t({})"
TCP, RDMA, COORDINATOR = 1, 2, 3
DIRECT = RDMA if RDMA_ADDRESS else TCP
DELIVERING = "application_name = 'neighbour' AND datname = 'mesh_b'"


class Participant:
    """One shard's part in a broadcast of participant 0's rows."""

    def __init__(self, db: Connection, place: int, places: int = 2, query: str = "") -> None:
        self.db, self.place = db, place
        setup = setup_message([query] if query else [], place=place, places=places)
        if db.info.transaction_status == psycopg.pq.TransactionStatus.IDLE:
            db.execute("BEGIN")
        answer = value(db, "SELECT hwc_remote_shuffle_begin(%s, %s)", place, setup)
        self.ticket = answer[8:-1].decode()

    def send(self, addresses: Sequence[tuple[str, str]]) -> tuple[list[int], str]:
        """Takes a server and a ticket for each.  Returns the others' carriers, and any obstacle."""
        orders = b"".join(strings(*address) for address in addresses)
        receipt = value(self.db, "SELECT hwc_remote_shuffle_send(%s, %s)", self.place, orders)
        end = 20 * len(addresses)
        carriers = [carrier for _, _, carrier in struct.iter_unpack("!qqi", receipt[:end])]
        return carriers[1:], receipt[end + 8 : -1].decode()

    def received(self, places: int = 2) -> Any:
        self.send([("", "")] * places)
        share = f"hwc_remote_share({self.place}, 0, 1, 1)"
        return self.db.execute(DIGEST.format(share, "c1 int, c2 text")).fetchone()


class Shards(Case):
    @classmethod
    def setUpClass(cls) -> None:
        with cls.remote.connect() as admin, cls.local.connect() as db:
            if value(admin, "SELECT to_regrole('meshed')"):
                return
            admin.execute(f"CREATE ROLE meshed LOGIN PASSWORD '{quick_verifier()}'")
            admin.execute("ALTER ROLE meshed SET hwc.allow_rdma = on")
            db.execute("CREATE ROLE mesher; CREATE TABLE meshed (k int) PARTITION BY LIST (k)")
            for k, (server, database) in enumerate(DATABASES.items()):
                admin.execute(f"CREATE DATABASE {database} STRATEGY file_copy")
                with cls.remote.connect(database) as shard:
                    shard.execute("CREATE EXTENSION hwc")
                db.execute(cls.server_sql(server, "meshed", dbname=database, application_name="neighbour"))  # fmt: skip
                table = "CREATE FOREIGN TABLE meshed_{0} PARTITION OF meshed FOR VALUES IN ({0}) SERVER {1}"
                db.execute(pgsql.SQL(table).format(pgsql.SQL(str(k)), pgsql.Identifier(server)))

    def setUp(self) -> None:
        super().setUp()
        self.a, self.b = (self.enterContext(self.remote.connect(d)) for d in DATABASES.values())
        for shard in (self.a, self.b):
            shard.execute("GRANT USAGE ON FOREIGN DATA WRAPPER hwc_fdw TO meshed")
            self.addCleanup(self.drop_servers, shard)

    @staticmethod
    def drop_servers(shard: Connection) -> None:
        for (name,) in shard.execute(
            "SELECT quote_ident(srvname) FROM pg_foreign_server"
        ).fetchall():
            shard.execute(f"DROP SERVER {name} CASCADE; DROP SCHEMA IF EXISTS {name}")

    def define(self, name: str = "b", user: str = "meshed", **options: object) -> None:
        """By hand, on shard a."""
        options = {"dbname": "mesh_b", "application_name": "neighbour"} | options
        self.a.execute(self.server_sql(name, user, **options))
        self.a.execute(pgsql.SQL("GRANT USAGE ON FOREIGN SERVER {} TO meshed").format(pgsql.Identifier(name)))  # fmt: skip


class SetUp(Shards):
    def outcomes(self, call: str = "hwc_mesh('meshed')") -> dict[str, str]:
        pairs = self.db.execute(f"SELECT * FROM {call}").fetchall()
        self.assertEqual([pair[:2] for pair in pairs], [("a", ODD), (ODD, "a")])
        self.assertNotIn(PASSWORD, repr(pairs))
        return {shard: f"{'ok' if ok else 'failed'}, {detail}" for shard, _, ok, detail in pairs}

    def neighbours(self) -> Any:
        with self.remote.connect("mesh_a", "meshed") as session:
            return value(session, "SELECT hwc_remote_neighbours()")

    def test_making_changing_and_removing(self) -> None:
        self.a.execute("CREATE FOREIGN DATA WRAPPER bare; CREATE SERVER bare FOREIGN DATA WRAPPER bare")  # fmt: skip
        self.assertEqual(self.neighbours(), [])
        for _ in range(2):
            for outcome in self.outcomes().values():
                self.assertRegex(outcome, f"^ok, {TRANSPORT}: [^(]*$")
        self.assertEqual(self.neighbours(), [ODD])

        self.db.execute("BEGIN; ALTER SERVER a OPTIONS (ADD queue_depth '3')")
        self.outcomes()
        self.db.rollback()
        self.assertIn("queue_depth=3", value(self.b, "SELECT srvoptions FROM pg_foreign_server"))
        self.b.execute("CREATE FOREIGN TABLE used () SERVER a")
        outcomes = self.outcomes("hwc_unmesh('meshed')")
        self.assertEqual(outcomes["a"], "ok, removed")
        self.assertRegex(outcomes[ODD], "failed, foreign tables use")
        self.assertEqual(self.neighbours(), [])
        self.eventually(lambda: not value(self.admin, f"SELECT count(*) FROM pg_stat_activity WHERE {DELIVERING}"))  # fmt: skip

    def test_a_definition_by_hand_is_only_checked(self) -> None:
        self.define(ODD, dbname="mesh_a")
        self.assertRegex(self.outcomes()["a"], "failed, it leads to another .*left alone")
        self.assertRegex(self.outcomes("hwc_unmesh('meshed')")["a"], "failed, .*did not make")
        self.assertEqual(value(self.a, "SELECT array_agg(usename::text) FROM pg_user_mappings"), ["public"])  # fmt: skip

    def test_lacking_rights_on_a_shard(self) -> None:
        self.a.execute("REVOKE USAGE ON FOREIGN DATA WRAPPER hwc_fdw FROM meshed")
        self.assertRegex(self.outcomes()["a"], "failed, .*not defined.*needs USAGE on the wrapper")
        self.assertNotIn(PASSWORD, self.remote.log.read_text(errors="replace"))

    def test_lacking_rights_on_the_coordinator(self) -> None:
        self.db.execute("BEGIN; SET LOCAL ROLE mesher; SAVEPOINT s")
        self.fails("SELECT hwc_mesh('meshed')", "42501", "foreign server a")
        self.db.execute("ROLLBACK TO s")
        self.fails("SELECT hwc_mesh('meshed', for_role => 'postgres')", "42501", "superuser")
        self.db.execute("ROLLBACK TO s; RESET ROLE")
        self.db.execute(pgsql.SQL("GRANT USAGE ON FOREIGN SERVER a, {} TO mesher; SET LOCAL ROLE mesher").format(pgsql.Identifier(ODD)))  # fmt: skip
        self.assertRegex(self.outcomes()["a"], "failed, .*may copy its user mapping")
        self.db.execute("RESET ROLE")
        self.assertRegex(self.outcomes()["a"], "failed, .*could read the peer's password")
        self.assertEqual(value(self.a, "SELECT count(*) FROM pg_user_mapping"), 0)
        self.db.rollback()

    def test_a_superuser_does_it_for_another_role(self) -> None:
        self.db.execute("BEGIN")
        for server, shard in zip(DATABASES, (self.a, self.b), strict=True):
            shard.execute("REVOKE USAGE ON FOREIGN DATA WRAPPER hwc_fdw FROM meshed")
            mapping = (
                "CREATE USER MAPPING FOR postgres SERVER {} OPTIONS (user 'postgres', password {})"
            )
            self.db.execute(pgsql.SQL(mapping).format(pgsql.Identifier(server), PASSWORD))
        self.admin.execute(f"ALTER ROLE postgres PASSWORD '{quick_verifier()}'; ALTER ROLE postgres SET hwc.allow_rdma = on")  # fmt: skip
        self.addCleanup(self.admin.execute, "ALTER ROLE postgres PASSWORD NULL; ALTER ROLE postgres RESET hwc.allow_rdma")  # fmt: skip
        self.assertRegex(self.outcomes("hwc_mesh('meshed', for_role => 'mesher')")["a"], "^ok")
        self.db.rollback()
        self.assertEqual(self.neighbours(), [ODD])

    def test_a_shard_that_is_down(self) -> None:
        """Asking whether there is a mesh must not fail a query that does not read that shard."""
        self.db.execute("BEGIN; ALTER SERVER a OPTIONS (SET dbname 'none')")
        self.assertRegex(self.outcomes()[ODD], 'failed, could not connect to server "a"')
        self.db.execute("SET LOCAL hwc.force = on")
        join = "SELECT count(*) FROM meshed x JOIN meshed y ON x.k = y.k + 1"
        self.assertEqual(value(self.db, f"{join} WHERE (SELECT false)"), 0)
        self.db.rollback()

    def test_bad_arguments(self) -> None:
        self.fails("SELECT hwc_mesh()", "22023", "at least two")
        self.fails("SELECT hwc_mesh(servers => '{a,a,NULL}')", "22023", "at least two")
        self.fails("SELECT hwc_unmesh(servers => '{a,none}')", "42704")
        self.fails("SELECT hwc_remote_define('x', 'postgres', '{host}', '{}')", "22023")
        self.fails("SELECT hwc_remote_define('x', 'postgres', '{}', '{NULL}')", "22004")
        self.fails("SELECT hwc_remote_deliver('', 1, '', 0)", "08006", "no RDMA link")
        self.fails("BEGIN READ ONLY; SELECT hwc_mesh('meshed')", "25006")
        self.db.rollback()


class Delivery(Shards):
    def setUp(self) -> None:
        super().setUp()
        self.sender, self.owner = (self.session(database) for database in DATABASES.values())

    def session(self, database: str, user: str = "meshed") -> Connection:
        session = self.remote.connect(database, user)
        self.addCleanup(session.close)
        return session

    def expected(self, rows: int) -> Any:
        return self.a.execute(DIGEST.format(f"({ROWS.format(rows)})", "c1, c2")).fetchone()

    def send(self, ticket: str, rows: int = 1, server: str = "b") -> tuple[list[int], str]:
        self.sender.rollback()
        return Participant(self.sender, 0, query=ROWS.format(rows)).send(
            [("", ""), (server, ticket)]
        )

    def delivering_backend(self) -> int:
        """Connects, since the connection is kept."""
        self.sender.execute("SELECT hwc_remote_reach('b')")
        latest = "ORDER BY backend_start DESC LIMIT 1"
        return int(
            value(self.admin, f"SELECT pid FROM pg_stat_activity WHERE {DELIVERING} {latest}")
        )

    def temporary_files(self) -> list[str]:
        return [path.name for path in self.remote.data.glob("base/pgsql_tmp/*.fileset/*")]

    def test_rows_arrive_over_a_connection_that_is_kept(self) -> None:
        self.define()
        pid = self.delivering_backend()
        for rows in (0, 3000):
            inbox = Participant(self.owner, 1)
            self.assertEqual(self.send(inbox.ticket, rows), ([DIRECT], ""))
            self.assertEqual(inbox.received(), self.expected(rows))
        self.assertEqual(self.temporary_files(), [])
        activity = "SELECT state, backend_xmin, query FROM pg_stat_activity WHERE pid = %s"
        state, snapshot, query = self.admin.execute(activity, (pid,)).fetchall()[0]
        self.assertEqual((state, snapshot), ("idle", None))
        self.assertRegex(query, r"hwc_remote_deliver\(\$1, \$2, \$3, \$4\)")

        self.admin.execute("SELECT pg_terminate_backend(%s, 60000)", (pid,))
        self.assertEqual(self.send(Participant(self.owner, 1).ticket), ([DIRECT], ""))

    def test_tickets(self) -> None:
        ticket = Participant(self.owner, 1).ticket
        has = "SELECT hwc_remote_has_inbox(%s)"
        deliver = "SELECT hwc_remote_deliver('x', 0, %s, %s)"
        own = self.session("mesh_b")
        self.assertTrue(value(own, has, ticket))

        wrong = [
            ticket[:i] + ("1" if ticket[i] == "0" else "0") + ticket[i + 1 :] for i in (0, 8, 39)
        ]
        tries = [(own, bad) for bad in (*wrong, "", ticket[:-1], ticket + "0", "z" * 40)]
        others = (self.b, self.session("mesh_b", "guest"), self.sender)
        for session, text in tries + [(other, ticket) for other in others]:
            self.assertFalse(value(session, has, text))
            self.assertRaises(psycopg.errors.UndefinedObject, session.execute, deliver, (text, 0))
        for sender in (-1, 3):
            self.assertRaises(psycopg.errors.InvalidParameterValue, own.execute, deliver, (ticket, sender))  # fmt: skip
        self.assertFalse(value(self.owner, has, ticket))
        self.owner.rollback()
        self.assertFalse(value(own, has, ticket))

    def test_only_a_usable_definition_is_taken(self) -> None:
        ticket = Participant(self.owner, 1).ticket
        for name in ("unusable", "unmapped"):
            self.define(name)
        self.a.execute("REVOKE USAGE ON FOREIGN SERVER unusable FROM meshed")
        self.a.execute("DROP USER MAPPING FOR PUBLIC SERVER unmapped")
        self.define("trusting", "trusted")
        self.define("other_role", "reader")
        self.define("nowhere", dbname="none")
        for server, reason in (
            ("undefined", "is not defined"),
            ("unusable", "lacks USAGE"),
            ("unmapped", "no user mapping"),
            ("trusting", "password is required"),
            ("other_role", "another database or role"),
            ("nowhere", 'could not connect to server "nowhere"'),
        ):
            carriers, obstacle = self.send(ticket, server=server)
            self.assertEqual(carriers, [COORDINATOR], server)
            self.assertIn(reason, obstacle)

    def test_spilling(self) -> None:
        self.define(message_size="32kB")
        self.owner.execute("SET work_mem = '128kB'")
        inbox = Participant(self.owner, 1)
        self.send(inbox.ticket, 1000)
        self.sender.rollback()
        self.assertEqual(self.temporary_files(), ["0"])
        self.assertEqual(inbox.received(), self.expected(1000))
        self.admin.execute("SELECT pg_terminate_backend(%s, 60000)", (self.owner.info.backend_pid,))
        self.assertEqual(self.temporary_files(), [])

        self.b.execute("GRANT SET ON PARAMETER temp_file_limit TO meshed")
        owner = self.session("mesh_b")
        owner.execute("SET work_mem = '128kB'; SET temp_file_limit = '200kB'")
        with self.assertRaisesRegex(psycopg.errors.ConfigurationLimitExceeded, 'server "b"'):
            self.send(Participant(owner, 1).ticket, 1000)
        owner.rollback()
        self.sender.rollback()
        self.eventually(lambda: not self.temporary_files())

    @contextmanager
    def sending(self, ticket: str, rows: int) -> Iterator[Future[Any]]:
        """The outbox is open, but the rows wait for the test to release an advisory lock."""
        query = f"{ROWS.format(rows)} WHERE pg_advisory_xact_lock_shared(1) IS NOT NULL"
        source = Participant(self.sender, 0, query=query)
        self.a.execute("SELECT pg_advisory_lock(1)")
        with ThreadPoolExecutor() as thread:
            try:
                result = thread.submit(source.send, [("", ""), ("b", ticket)])
                self.eventually(lambda: result.done() or self.sender_waits_for() == "advisory")
                yield result
            finally:
                self.release()

    def release(self) -> None:
        self.a.execute("SELECT pg_advisory_unlock_all()")

    def sender_waits_for(self) -> Any:
        event = "SELECT wait_event FROM pg_stat_activity WHERE pid = %s"
        return value(self.admin, event, self.sender.info.backend_pid)

    def test_a_slow_receiver_slows_its_sender(self) -> None:
        """The owner takes no part in delivery, so it may stay stopped throughout."""
        self.define(probe_timeout=0, message_size="16kB")
        pid, inbox = self.delivering_backend(), Participant(self.owner, 1)
        with frozen(self.owner.info.backend_pid), self.sending(inbox.ticket, 2000) as result:
            with frozen(pid):
                self.release()
                self.eventually(lambda: self.sender_waits_for() == "Extension")
                self.assertFalse(result.done())
            self.assertEqual(result.result(), ([DIRECT], ""))
        self.assertEqual(inbox.received(), self.expected(2000))

    def test_a_stopped_receiver(self) -> None:
        self.define(probe_timeout=LOGIN_MS // 2, connect_timeout=60)
        pid, inbox = self.delivering_backend(), Participant(self.owner, 1)
        with self.sending(inbox.ticket, 2000) as result, frozen(pid):
            self.release()
            self.assertRegex(str(result.exception()), 'lost the connection to server "b"')
        self.assertEqual(self.send(Participant(self.owner, 1).ticket), ([DIRECT], ""))

    def test_a_receiver_that_ends(self) -> None:
        self.define()
        for pid, error in (
            (self.delivering_backend(), 'lost the connection to server "b"'),
            (self.owner.info.backend_pid, '(?s)no exchange with that ticket.*server "b"'),
        ):
            with self.sending(Participant(self.owner, 1).ticket, 2000) as result:
                self.admin.execute("SELECT pg_terminate_backend(%s, 60000)", (pid,))
            self.assertRegex(str(result.exception()), error)
            self.sender.rollback()
        self.assertEqual(self.send(Participant(self.session("mesh_b"), 1).ticket), ([DIRECT], ""))

    @needs_rdma
    def test_many_peers_share_one_pool(self) -> None:
        names = [f"b{i}" for i in range(10)]
        for name in names:
            self.define(name)
        places = len(names) + 1
        inboxes = [Participant(self.owner, place, places) for place in range(1, places)]
        addresses = [(name, inbox.ticket) for name, inbox in zip(names, inboxes, strict=True)]
        source = Participant(self.sender, 0, places, ROWS.format(600))
        self.assertEqual(source.send([("", ""), *addresses]), ([RDMA] * len(names), ""))
        self.assertEqual({inbox.received(places) for inbox in inboxes}, {self.expected(600)})
        self.assertLess(process_status(self.sender.info.backend_pid, "VmPin"), 5 << 10)
        self.assertLess(bytes_sent_over_tcp(self.remote.port), 600 * 960 / 2)


class FullSharedMemory(Case):
    def test_the_inbox_spills(self) -> None:
        cluster = Cluster(self.remote.directory.with_name("cramped"))
        wrapper = container(cluster, 16)
        cluster.create()
        with cluster.running({"hwc.cache_size": "0"}, wrapper=wrapper), cluster.connect() as db:
            db.execute("CREATE EXTENSION hwc")
            expected = db.execute(DIGEST.format(f"({ROWS.format(6000)})", "c1, c2")).fetchone()
            for command in ("true", "cat /dev/zero >/dev/shm/ballast || true"):
                shell(db, command)
                db.execute("BEGIN; SET LOCAL work_mem = '1GB'")
                alone = Participant(db, 0, 1, ROWS.format(6000))
                self.assertEqual(alone.received(1), expected)
                self.assertTrue(list(cluster.data.glob("base/pgsql_tmp/*.fileset/*")))
                db.rollback()
                self.assertFalse(list(cluster.data.glob("base/pgsql_tmp/*")))


class Packets(Shards):
    """INSERT sends packets inside a transaction, where their requests can fail."""

    def setUp(self) -> None:
        super().setUp()
        self.a.execute("CREATE TABLE sink (c1 int, c2 text); GRANT ALL ON sink TO meshed")
        self.addCleanup(self.a.execute, "DROP TABLE sink")

    def use_server(self, **options: object) -> None:
        self.add_server("meshed", dbname="mesh_a", **options)
        self.add_table("sink", "c1 int, c2 text", schema="public")

    def inserts(self, query: str) -> None:
        self.a.execute("TRUNCATE sink")
        self.db.execute(f"INSERT INTO other.sink {query}")
        self.assertEqual(
            self.a.execute(DIGEST.format("sink", "c1, c2")).fetchone(),
            self.db.execute(DIGEST.format(f"({query})", "c1, c2")).fetchone(),
        )

    def test_packets_of_all_sizes(self) -> None:
        """With 4 kB, the ring has 64 kB: packets wrap around it, fill it, and exceed it."""
        self.use_server(message_size="4kB", queue_depth=64)
        self.inserts("SELECT i, repeat(md5(i::text), i * i % 3001) FROM generate_series(1, 90) i")

    @needs_rdma
    def test_they_go_over_verbs_even_after_many_failures(self) -> None:
        self.use_server(message_size="4kB", queue_depth=64)
        self.a.execute("ALTER TABLE sink ADD CONSTRAINT low CHECK (c1 < 2)")
        wide = "SELECT i, repeat(md5(i::text), 150) FROM generate_series(1, 99) i"
        self.fails(f"INSERT INTO other.sink {wide}", "23514")
        for _ in range(40):
            self.fails(f"INSERT INTO other.sink {wide} LIMIT 2", "23514")
        self.a.execute("ALTER TABLE sink DROP CONSTRAINT low")
        self.inserts(wide)
        self.use_server()
        self.inserts(ROWS.format(5000))
        self.assertLess(bytes_sent_over_tcp(self.remote.port), 5000 * 960 / 20)

    @needs_rdma
    def test_falling_back_follows_the_option(self) -> None:
        """Reading has taken all the memory that the backend may lock."""
        pid = self.db.info.backend_pid
        limits = resource.prlimit(pid, resource.RLIMIT_MEMLOCK)
        for transport in ("auto", "rdma"):
            resource.prlimit(pid, resource.RLIMIT_MEMLOCK, limits)
            self.use_server(transport=transport)
            self.assertEqual(self.scan("TABLE other.sink")["Transport"], "rdma")
            resource.prlimit(pid, resource.RLIMIT_MEMLOCK, (32 << 10, limits[1]))
            if transport == "auto":
                self.inserts(ROWS.format(100))
        self.fails(f"INSERT INTO other.sink {ROWS.format(100)}", "HV00N", "this server, .*memlock")


def bytes_sent_over_tcp(port: int) -> int:
    """By the kernel's own figures for the connections that are open."""
    sockets = output("ss", "-Htin", "state", "established", "dst", f"{ADDRESS}:{port}")
    return sum(map(int, re.findall(r"bytes_sent:(\d+)", sockets)))
