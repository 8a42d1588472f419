"""Remote transactions that write: savepoints, commits on one server and on several, and locks."""

import random
from concurrent.futures import ThreadPoolExecutor

from hwcbench.cluster import Cluster
from support import value
from two_servers import IN_GUEST, Case, Connection, quick_verifier

TABLES = """
    CREATE SCHEMA ledger;
    CREATE TABLE ledger.a (id int UNIQUE DEFERRABLE INITIALLY DEFERRED, n int);
    CREATE TABLE ledger.b (LIKE ledger.a INCLUDING ALL);
    CREATE FUNCTION ledger.sneak() RETURNS int LANGUAGE sql
        AS 'INSERT INTO ledger.a VALUES (666) RETURNING id';
    CREATE VIEW ledger.sneaky AS SELECT ledger.sneak() id;
    CREATE VIEW ledger.failing AS SELECT 1 / (i - 3) id FROM generate_series(1, 5) i;
    CREATE VIEW ledger.slow AS SELECT 1 id FROM pg_sleep(600);
    CREATE VIEW ledger.series AS SELECT generate_series(1, 1000000) id;
    CREATE ROLE clerk LOGIN PASSWORD '{}' IN ROLE pg_read_all_data, pg_write_all_data;
    ALTER ROLE clerk SET hwc.allow_rdma = on"""


def create_ledger(cluster: Cluster) -> None:
    with cluster.connect() as admin:
        admin.execute(TABLES.format(quick_verifier()))


def drop_ledger(cluster: Cluster) -> None:
    with cluster.connect() as admin:
        admin.execute("DROP SCHEMA ledger CASCADE; DROP ROLE clerk")


def ids(connection: Connection, table: str) -> list[int]:
    return [row[0] for row in connection.execute(f"SELECT id FROM {table} ORDER BY 1")]


class Ledger(Case):
    """Servers "one" and "two" have the tables one.a and two.b.  The local table is ledger.a."""

    @classmethod
    def setUpClass(cls) -> None:
        for cluster in cls.local, cls.remote:
            create_ledger(cluster)
            cls.addClassCleanup(drop_ledger, cluster)

    def setUp(self) -> None:
        super().setUp()
        self.addCleanup(self.detach)
        self.attach("one", "a")
        self.attach("two", "b")
        for connection in self.db, self.admin:
            connection.execute("DELETE FROM ledger.a; DELETE FROM ledger.b")

    def attach(self, server: str, table: str, **options: object) -> None:
        self.db.execute(f"DROP SERVER IF EXISTS {server} CASCADE; DROP SCHEMA IF EXISTS {server}")
        self.db.execute(self.server_sql(server, "clerk", **options))
        for name in table, "sneaky", "failing", "slow", "series":
            self.db.execute(
                f"CREATE FOREIGN TABLE {server}.{name} (id int{', n int' * (name == table)}) "
                f"SERVER {server} OPTIONS (schema_name 'ledger')"
            )

    def attach_unprepared(self, server: str, **options: object) -> None:
        """The local cluster allows no prepared transactions.  Its table is ledger.b."""
        address = {"host": self.local.directory, "port": self.local.port, "transport": "tcp"}
        self.attach(server, "b", **address, **options)

    def detach(self) -> None:
        self.db.rollback()
        self.db.execute("RESET ALL; RESET ROLE")
        self.eventually(self.is_resolved)
        self.db.execute("DROP SERVER one, two CASCADE; DROP SCHEMA one, two")
        self.assertEqual(value(self.admin, "SELECT count(*) FROM pg_prepared_xacts"), 0)

    def is_resolved(self) -> bool:
        self.db.execute("SELECT hwc_resolve()")
        return not value(self.db, "SELECT count(*) FROM hwc_commit_log")

    def stored(self) -> tuple[list[int], list[int], list[int]]:
        """Locally, on server "one", and on server "two"."""
        return ids(self.db, "ledger.a"), ids(self.admin, "ledger.a"), ids(self.admin, "ledger.b")


class Savepoints(Ledger):
    def test_random_histories(self) -> None:
        """The local table gets the same statements, and a cursor stays open throughout."""
        generator = random.Random(22)
        for _ in range(1 if IN_GUEST else 6):
            self.db.execute("BEGIN; DECLARE c CURSOR FOR TABLE one.series; MOVE 1 IN c")
            depth, position = 0, 1
            for _ in range(50):
                key = generator.randrange(10**9)
                action = generator.choice("sssiiiurrRRefcx")
                if action == "s":
                    depth += 1
                    self.db.execute(f"SAVEPOINT s{depth}")
                elif action == "i":
                    for table in "ledger.a", generator.choice(["one.a", "two.b"]):
                        self.db.execute(f"INSERT INTO {table} VALUES ({key}, 0)")
                elif action == "u":
                    for table in "ledger.a", "one.a", "two.b":
                        self.db.execute(f"DELETE FROM {table} WHERE id % 4 = {key % 4}")
                elif action in "rR" and depth:
                    depth = generator.randint(1, depth)
                    self.db.execute(f"{'ROLLBACK TO' if action == 'r' else 'RELEASE'} s{depth}")
                    depth -= action == "R"
                elif action in "ex":
                    failing = (
                        "PERFORM * FROM one.failing"
                        if action == "e"
                        else "UPDATE one.a SET n = 1 / n"
                    )
                    self.db.execute(
                        f"DO $$BEGIN INSERT INTO one.a VALUES ({key}, 0); {failing}; RAISE 'no error';"
                        "EXCEPTION WHEN division_by_zero THEN END$$"
                    )
                elif action == "f":
                    position += key % 500 + 2
                    self.db.execute(f"MOVE {key % 500 + 1} IN c")
                    self.assertEqual(value(self.db, "FETCH c"), position)
                elif action == "c":
                    both = "(TABLE one.a UNION ALL TABLE two.b) q"
                    self.assertEqual(ids(self.db, both), ids(self.db, "ledger.a"))
            self.db.execute("COMMIT")
            here, one, two = self.stored()
            self.assertEqual(sorted(one + two), here)

    def test_failed_and_cancelled_reads_undo_no_write(self) -> None:
        self.db.execute("BEGIN; INSERT INTO one.a VALUES (1); SAVEPOINT s")
        self.fails("TABLE one.failing", "22012")
        self.db.execute("ROLLBACK TO s; INSERT INTO one.a VALUES (2); SAVEPOINT t")
        self.db.execute("SET statement_timeout = 50")
        self.fails("TABLE one.slow", "57014")
        self.db.execute("ROLLBACK TO t; SELECT FROM one.failing LIMIT (SELECT 1); COMMIT")
        self.assertEqual(self.stored(), ([], [1, 2], []))

    def test_rollback_while_the_server_is_busy(self) -> None:
        """The server hears of the rollback only with the commit, whether or not more was written."""
        self.admin.execute("INSERT INTO ledger.a VALUES (1)")
        for earlier in "SELECT", "INSERT INTO one.a VALUES (3)":
            self.admin.execute("BEGIN; SELECT FROM ledger.a FOR UPDATE")
            self.db.execute(f"BEGIN; {earlier}; SAVEPOINT s; INSERT INTO one.a VALUES (2)")
            self.db.execute("SET statement_timeout = 50")
            self.fails("DELETE FROM one.a", "57014")
            self.db.execute("ROLLBACK TO s")
            self.admin.execute("COMMIT")
            self.db.execute("COMMIT")
        self.assertEqual(self.stored(), ([], [1, 3], []))

    def test_cursor_that_starts_after_an_undone_write(self) -> None:
        """It is lost, and must not seem to have ended."""
        self.db.execute("BEGIN; DECLARE c CURSOR FOR TABLE one.series; SAVEPOINT s")
        self.db.execute("INSERT INTO one.a VALUES (1); FETCH c; ROLLBACK TO s")
        self.fails("MOVE ALL IN c", "24000")

    def test_a_read_cannot_write(self) -> None:
        for level in "READ COMMITTED", "SERIALIZABLE":
            for earlier in "SELECT", "INSERT INTO one.a VALUES (1)":
                self.db.execute(f"BEGIN ISOLATION LEVEL {level}; {earlier}; SAVEPOINT s")
                for _ in range(2):
                    self.fails("TABLE one.sneaky", "25006")
                    self.db.execute("ROLLBACK TO s")
                self.db.rollback()

    def test_read_only_transaction(self) -> None:
        self.fails("BEGIN READ ONLY; INSERT INTO one.a VALUES (1)", "25006")
        self.db.rollback()
        self.db.execute("BEGIN READ ONLY, ISOLATION LEVEL SERIALIZABLE; TABLE one.a; COMMIT")


class Commits(Ledger):
    def test_only_several_writers_prepare(self) -> None:
        """The lock keeps the resolver from emptying the log."""
        with self.local.connect() as resolver:
            resolver.execute("BEGIN; SELECT hwc_resolve()")
            for others, entries in ("TABLE two.b", 0), ("DELETE FROM two.b", 2):
                self.db.execute(f"{others}; INSERT INTO one.a VALUES ({entries})")
                self.assertEqual(value(self.db, "SELECT count(*) FROM hwc_commit_log"), entries)
        self.assertEqual(self.stored(), ([], [0, 2], []))

    def test_a_terminated_resolver_leaves_no_lock(self) -> None:
        lock = "FROM pg_locks WHERE objid = 'hwc_commit_log'::regclass AND mode = 'ExclusiveLock'"

        def terminate() -> object:
            self.db.execute("DELETE FROM one.a; DELETE FROM two.b")
            return value(self.db, f"SELECT count(pg_terminate_backend(pid, 60000)) {lock}")

        self.eventually(terminate)
        self.assertEqual(value(self.db, f"SELECT count(*) {lock} AND coalesce(pid, 0) = 0"), 0)

    def test_deferred_constraint(self) -> None:
        for others in [], ["one.a"], ["ledger.a"], ["one.a", "ledger.a"]:
            self.db.execute("BEGIN; INSERT INTO two.b VALUES (1), (1); TABLE two.b")
            for table in others:
                self.db.execute(f"INSERT INTO {table} VALUES (1)")
            self.fails("COMMIT", "23505", 'server "two"')
        self.db.execute("BEGIN; INSERT INTO two.b VALUES (1); INSERT INTO ledger.a VALUES (1), (1)")
        self.fails("COMMIT", "23505")
        self.assertEqual(self.stored(), ([], [], []))

    def test_serialization_failure(self) -> None:
        """Each side reads what the other writes, remotely and then locally."""
        for table, other in (
            ("one.a", self.admin),
            ("ledger.a", self.enterContext(self.local.connect())),
        ):
            for connection, name in (self.db, table), (other, "ledger.a"):
                connection.execute(f"BEGIN ISOLATION LEVEL SERIALIZABLE; TABLE {name}")
            self.db.execute(f"INSERT INTO {table} VALUES (1); INSERT INTO two.b VALUES (1)")
            other.execute("INSERT INTO ledger.a VALUES (2); COMMIT")
            self.fails("COMMIT", "40001")
        self.assertEqual(self.stored(), ([2], [2], []))

    def test_lost_connection(self) -> None:
        self.admin.execute("INSERT INTO ledger.a VALUES (1)")
        for sql in (
            "INSERT INTO one.a VALUES (2)",
            "INSERT INTO one.a VALUES (2); INSERT INTO ledger.a VALUES (2)",
            "SELECT FROM one.a FOR UPDATE; INSERT INTO ledger.a VALUES (2)",
        ):
            self.db.execute(f"BEGIN; {sql}")
            self.admin.execute(
                "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity "
                "WHERE usename = 'clerk' AND backend_xid IS NOT NULL"
            )
            self.fails("COMMIT", "08006")
        self.assertEqual(self.stored(), ([], [1], []))

    def test_local_prepare(self) -> None:
        self.fails(
            "BEGIN; INSERT INTO one.a VALUES (1); PREPARE TRANSACTION 'x'", "0A000", "foreign"
        )
        self.assertEqual(self.stored(), ([], [], []))

    def test_server_that_cannot_prepare(self) -> None:
        self.attach_unprepared("two")
        refusal = "55000", "max_prepared_transactions.*two_phase_commit"
        for first, second in ("one.a", "two.b"), ("two.b", "one.a"), ("ledger.a", "two.b"):
            self.db.execute(f"BEGIN; INSERT INTO {first} VALUES (1); SAVEPOINT s")
            self.fails(f"INSERT INTO {second} VALUES (2)", *refusal)
            self.db.execute("ROLLBACK TO s; COMMIT")
        self.db.execute("BEGIN; INSERT INTO two.b VALUES (2); INSERT INTO ledger.a VALUES (2)")
        self.fails("COMMIT", *refusal)
        self.assertEqual((self.stored(), ids(self.db, "ledger.b")), (([1], [1], []), [1]))

        self.db.execute("CREATE TEMP TABLE scratch (id int)")
        for no_write in (
            "SELECT FROM ledger.a FOR UPDATE",
            "SELECT FROM one.a FOR UPDATE",
            "INSERT INTO scratch VALUES (1)",
            "SAVEPOINT s; DELETE FROM ledger.a; DELETE FROM one.a; ROLLBACK TO s",
        ):
            self.db.execute(f"BEGIN; {no_write}; UPDATE two.b SET id = id + 1; COMMIT")
        self.assertEqual((self.stored(), ids(self.db, "ledger.b")), (([1], [1], []), [5]))

        self.attach_unprepared("two", two_phase_commit="off")
        self.db.execute("DELETE FROM ledger.a; DELETE FROM one.a; DELETE FROM two.b")
        self.assertEqual((self.stored(), ids(self.db, "ledger.b")), (([], [], []), []))

    def test_pruned_shard_is_no_writer(self) -> None:
        self.attach_unprepared("one")
        self.attach_unprepared("two")
        self.db.execute(
            """CREATE TABLE ledger.shards (id int, n int) PARTITION BY LIST (id);
               ALTER TABLE ledger.shards ATTACH PARTITION one.b FOR VALUES IN (1);
               ALTER TABLE ledger.shards ATTACH PARTITION two.b DEFAULT;
               SET plan_cache_mode = force_generic_plan;
               PREPARE whole AS UPDATE ledger.shards SET n = n + 1 WHERE id = $1;
               PREPARE by_row AS UPDATE ledger.shards SET n = n + 1 + 0 * random() WHERE id = $1"""
        )
        self.db.execute(
            "INSERT INTO ledger.shards VALUES (1, 0); EXECUTE whole(1); EXECUTE by_row(1)"
        )
        self.assertEqual(value(self.db, "SELECT n FROM ledger.b"), 2)

    def test_generic_plan_sends_an_element_of_a_parameter(self) -> None:
        self.db.execute(
            """INSERT INTO one.a VALUES (1, 0), (2, 0); SET plan_cache_mode = force_generic_plan;
               PREPARE bump (int[], int) AS UPDATE one.a SET n = n + 1 WHERE id = $1[$2]"""
        )
        for arguments in "'[5:6]={1,2}', 6", "'{1}', 9", "NULL, 1", "'{1}', NULL":
            self.assertIn(
                "Foreign Update",
                str(self.db.execute(f"EXPLAIN ANALYZE EXECUTE bump({arguments})").fetchall()),
            )
        self.assertEqual(ids(self.db, "one.a WHERE n > 0"), [2])

    def test_deadlock_across_servers(self) -> None:
        self.db.execute("INSERT INTO one.a VALUES (1, 0); INSERT INTO two.b VALUES (1, 0)")
        self.db.execute("ALTER SERVER two OPTIONS (distributed_lock_timeout '100ms')")
        with self.local.connect() as other, ThreadPoolExecutor() as pool:
            self.db.execute("BEGIN; UPDATE one.a SET n = 1")
            other.execute("BEGIN; UPDATE two.b SET n = 2")
            waiting = pool.submit(other.execute, "UPDATE one.a SET n = 2")
            self.fails("UPDATE two.b SET n = 1", "55P03")
            waiting.result()
            self.db.rollback()
            self.fails("SET lock_timeout = 20; UPDATE one.a SET n = 1", "55P03")
            other.execute("COMMIT")
        self.assertEqual(value(self.db, "SELECT a.n + b.n FROM one.a, two.b"), 4)

    def test_resolving_is_for_superusers(self) -> None:
        self.db.execute("SET ROLE guest")
        self.fails("SELECT hwc_resolve()", "42501")
        self.fails("DELETE FROM hwc_commit_log", "42501")
