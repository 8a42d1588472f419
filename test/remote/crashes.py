"""A commit on three databases meets each fault at each step: all or none, and nothing stays prepared.

Quick is a selection for `make test`.  Matrix, which `make test-load` runs, has them all, leaves the
resolving to the background worker, and also covers standbys and copies.
"""

import os
import shutil
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple
from unittest import mock

import psycopg
from hwcbench.cluster import Cluster
from relay import Relay
from support import value
from transactions import Ledger, create_ledger, ids
from two_servers import ADDRESS, SETTINGS, Connection

PREPARED = "SELECT count(*) FROM pg_prepared_xacts"
WORKERS = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'hwc resolver'"


class Step(NamedTuple):
    """The relay holds this statement back, or its answer."""

    statement: str
    delivered: bool
    on_both: bool = False

    @property
    def is_decided(self) -> bool:
        return self.statement == "COMMIT PREPARED"


NOT_ASKED = Step("txid_current", delivered=False)
PREPARE_ON_ITS_WAY = Step("PREPARE TRANSACTION", delivered=False)
ONE_UNHEARD = Step("PREPARE TRANSACTION", delivered=True)
NONE_COMMITTED = Step("COMMIT PREPARED", delivered=False, on_both=True)
ONE_COMMITTED = Step("COMMIT PREPARED", delivered=False)
ALL_COMMITTED = Step("COMMIT PREPARED", delivered=True)
STEPS = NOT_ASKED, PREPARE_ON_ITS_WAY, ONE_UNHEARD, NONE_COMMITTED, ONE_COMMITTED, ALL_COMMITTED


class Crashes(Ledger):
    """Server "one", which meets the faults, is the remote cluster.  Server "two" is `second`."""

    second: Cluster
    key = 0

    def setUp(self) -> None:
        self.later_connections = self.enterContext(ExitStack())  # the clean-ups use them
        super().setUp()
        self.pool = self.enterContext(ThreadPoolExecutor())
        self.relays = [
            self.enterContext(Relay(ADDRESS, c.port)) for c in (self.remote, self.second)
        ]
        for server, table, relay in zip(("one", "two"), "ab", self.relays, strict=True):
            self.attach(server, table, host="127.0.0.1", port=relay.port, transport="tcp")
        self.addCleanup(lambda: self.eventually(self.is_resolved))

    def connect(self, cluster: Cluster) -> Connection:
        """Waits for the end of its recovery."""
        connections: list[Connection] = []

        def is_up() -> bool:
            with suppress(psycopg.OperationalError):
                connections.append(self.later_connections.enter_context(cluster.connect()))
            return bool(connections)

        self.eventually(is_up)
        return connections[0]

    def start_commit(self, step: Step) -> "Future[Any]":
        Crashes.key += 1
        self.writer = self.connect(self.local)
        self.writer.execute("SET synchronous_commit = off; BEGIN")
        for table in "ledger.a", "one.a", "two.b":
            self.writer.execute(f"INSERT INTO {table} VALUES ({self.key})")
        self.writer_pid = self.writer.info.backend_pid
        self.shard_pid = value(
            self.admin, "SELECT pid FROM pg_locks WHERE relation = 'ledger.a'::regclass"
        )
        relays = self.relays[: 1 + step.on_both]
        for relay in relays:
            relay.hold(step.statement, delivers=step.delivered)
        commit = self.pool.submit(self.writer.execute, "COMMIT")
        for relay in relays:
            self.assertTrue(relay.reached.wait(120))
        return commit

    def release(self) -> None:
        for relay in self.relays:
            relay.release()

    def on_shards(self, question: Callable[[Connection, str], Any]) -> list[Any]:
        with self.second.connect() as second:
            return [question(self.admin, "ledger.a"), question(second, "ledger.b")]

    def prepared(self) -> int:
        return sum(self.on_shards(lambda shard, _: value(shard, PREPARED)))

    def check_outcome(self, committed: bool, coordinator: Connection) -> None:
        found = [ids(coordinator, "ledger.a"), *self.on_shards(ids)]
        self.assertEqual([self.key in each for each in found], [committed] * 3)
        self.assertEqual(self.prepared(), 0)

    def check(self, step: Step, fault: Callable[[], None], resolved: Callable[[], bool]) -> None:
        """What is held back arrives only after the resolver has had its say."""
        with self.subTest(step=step, fault=fault.__name__):
            try:
                commit = self.start_commit(step)
                fault()
                for relay in self.relays[1:]:
                    if fault not in (self.kill_backend, self.crash_coordinator):
                        relay.release()
                error = commit.exception(120)
                self.eventually(resolved)
            finally:
                self.release()
            self.eventually(lambda: not self.is_in_transaction(self.shard_pid))
            self.check_outcome(step.is_decided, self.db)
            if not self.writer.broken:
                self.assertEqual(error is None, step.is_decided, error)
            self.writer.close()

    def is_in_transaction(self, pid: int) -> bool:
        sql = f"SELECT count(backend_xid) FROM pg_stat_activity WHERE pid = {pid}"
        return bool(value(self.admin, sql))

    def cut(self) -> None:
        self.relays[0].cut()

    def cancel(self) -> None:
        self.writer.cancel()

    def end_backend(self) -> None:
        self.db.execute(f"SELECT pg_terminate_backend({self.writer_pid})")

    def kill_backend(self) -> None:
        os.kill(self.writer_pid, signal.SIGKILL)
        self.eventually(lambda: b"reinitializing" in self.local.log.read_bytes())
        self.db = self.connect(self.local)

        # The log is searched for crashes in the end.
        log = self.local.log.read_bytes().replace(b"terminated by signal 9", b"killed by the test")
        for words in b"terminating any other", b"reinitializing":
            log = log.replace(words, b"...", 1)
        self.local.log.write_bytes(log)

    def crash_coordinator(self) -> None:
        self.local.restart("-m", "immediate")
        self.db = self.connect(self.local)
        self.db.execute("LOAD 'hwc'" if self.key % 2 else "TABLE two.b")

    def end_shard_backend(self) -> None:
        self.admin.execute(f"SELECT pg_terminate_backend({self.shard_pid}, 60000)")
        self.cut()

    def crash_shard(self) -> None:
        self.remote.restart("-m", "immediate")
        self.admin = self.connect(self.remote)
        self.cut()

    def silence(self) -> None:
        """After the decision, the commit returns although the server never answers."""


class Quick(Crashes):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.second = cls.remote

    def test_selection(self) -> None:
        for step, fault in (
            (PREPARE_ON_ITS_WAY, self.end_backend),
            (ONE_UNHEARD, self.cancel),
            (ONE_COMMITTED, self.end_shard_backend),
        ):
            self.check(step, fault, self.is_resolved)

    def test_in_doubt_is_shown_and_then_resolved_by_the_worker(self) -> None:
        self.addCleanup(self.admin.execute, "ALTER ROLE clerk LOGIN")
        with self.local.connect() as dba:
            # The worker waits for the end of this transaction.
            dba.execute("BEGIN; SELECT hwc_resolve()")
            commit = self.start_commit(ONE_COMMITTED)
            self.assertEqual(dba.execute("SELECT * FROM hwc_resolve()").fetchall(), [])
            self.admin.execute("ALTER ROLE clerk NOLOGIN")
            self.end_shard_backend()
            commit.result()
            shown = "SELECT gid, decision, resolved, problem ~ 'log in' FROM hwc_resolve() WHERE server = 'one'"
            gid = value(self.admin, "SELECT gid FROM pg_prepared_xacts")
            self.assertEqual(dba.execute(shown).fetchall(), [(gid, "commit", False, True)])
            self.admin.execute("ALTER ROLE clerk LOGIN")
        self.eventually(lambda: self.prepared() == 0)
        self.check_outcome(True, self.db)


class Matrix(Crashes):
    """The second server has no hwc."""

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.second = Cluster(cls.local.directory.with_name("second"))
        cls.second.create()
        cls.enterClassContext(
            cls.second.running({"max_prepared_transactions": "20"}, address=ADDRESS)
        )
        create_ledger(cls.second)

    def has_resolved_itself(self) -> bool:
        return not value(self.db, "SELECT count(*) FROM hwc_commit_log")

    def test_each_fault_at_each_step(self) -> None:
        self.db.execute("ALTER SERVER one OPTIONS (probe_timeout '2s')")
        for step in STEPS:
            for fault in (
                self.cut,
                self.cancel,
                self.end_backend,
                self.kill_backend,
                self.crash_coordinator,
                self.end_shard_backend,
                self.crash_shard,
                *[self.silence] * step.is_decided,
            ):
                self.check(step, fault, self.has_resolved_itself)
        self.eventually(lambda: not value(self.db, WORKERS))

    def test_death_while_a_deferred_trigger_runs(self) -> None:
        """The shard does not notice that its client has gone, and would go on to prepare."""
        self.admin.execute(
            """CREATE FUNCTION ledger.linger() RETURNS trigger LANGUAGE plpgsql
                   AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
               CREATE CONSTRAINT TRIGGER linger AFTER INSERT ON ledger.a INITIALLY DEFERRED
                   FOR EACH ROW EXECUTE FUNCTION ledger.linger();
               SELECT pg_advisory_lock(1)"""
        )
        self.addCleanup(self.admin.execute, "DROP FUNCTION ledger.linger CASCADE")
        self.writer = self.connect(self.local)
        self.writer_pid = self.writer.info.backend_pid
        Crashes.key += 1
        writes = (f"INSERT INTO {t} VALUES ({self.key})" for t in ("ledger.a", "one.a", "two.b"))
        self.pool.submit(self.writer.execute, ";".join(writes))
        self.eventually(lambda: self.remote_backends("wait_event = 'advisory'"))
        self.kill_backend()
        self.eventually(self.has_resolved_itself)
        self.admin.execute("SELECT pg_advisory_unlock(1)")
        self.eventually(lambda: not self.remote_backends("backend_xid IS NOT NULL"))
        self.check_outcome(False, self.db)

    @contextmanager
    def copy_of(self, source: Cluster, *options: str, address: str = "") -> Iterator[Cluster]:
        copy = Cluster(source.directory.with_name("copy"))
        variables = {"PGHOST": str(source.directory), "PGPORT": str(source.port)}
        with mock.patch.dict(os.environ, variables):
            copy.copy(*options)
        try:
            with copy.running(SETTINGS | {"max_prepared_transactions": "20"}, address=address):
                yield copy
        finally:
            shutil.rmtree(copy.directory)

    def test_fail_over(self) -> None:
        for step in ONE_UNHEARD, NONE_COMMITTED, ONE_COMMITTED:
            with self.subTest(step), ExitStack() as stack:
                standby = stack.enter_context(self.copy_of(self.local, "--write-recovery-conf"))
                self.db.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
                self.db.execute("SELECT pg_reload_conf()")
                self.eventually(
                    lambda: value(
                        self.db, "SELECT bool_or(sync_state = 'sync') FROM pg_stat_replication"
                    )
                )
                heir = self.connect(standby)
                heir.execute("TABLE one.a")
                with self.assertRaises(psycopg.errors.ReadOnlySqlTransaction):
                    heir.execute("INSERT INTO one.a VALUES (0)")

                self.start_commit(step)
                self.db.execute("ALTER SYSTEM RESET synchronous_standby_names")
                self.local.restart("-m", "immediate")
                heir.execute("SELECT pg_promote()")
                self.connect(standby).execute("TABLE two.b")
                self.eventually(lambda: self.prepared() == 0)
                self.check_outcome(step.is_decided, heir)
                self.release()
                self.db = self.connect(self.local)
                self.eventually(self.is_resolved)

    def test_a_restored_copy_leaves_the_original_alone(self) -> None:
        with self.copy_of(self.local) as copy, copy.connect() as twin:
            for step in ONE_UNHEARD, NONE_COMMITTED:
                commit = self.start_commit(step)
                twin.execute("INSERT INTO ledger.a VALUES (-1); DELETE FROM two.b WHERE id = -1")
                twin.execute("DELETE FROM ledger.a")
                self.assertEqual(twin.execute("SELECT * FROM hwc_resolve()").fetchall(), [])
                self.release()
                commit.result()
                self.check_outcome(True, self.db)

    def test_remote_standby(self) -> None:
        with self.copy_of(self.remote, "--write-recovery-conf", address=ADDRESS) as standby:
            self.attach("two", "b", port=standby.port)
            self.db.execute("TABLE two.b; INSERT INTO one.a VALUES (0); TABLE two.b")
            self.fails("INSERT INTO two.b VALUES (0)", "25006")
