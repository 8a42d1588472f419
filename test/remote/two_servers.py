"""Two throw-away servers, and what hwc_fdw's tests share.

HWC_TEST_RDMA_ADDRESS    an address of this machine on an RDMA device: test over RDMA
HWC_TEST_ADDRESS         the remote server's address for TCP, in place of the loopback
HWC_TEST_LOCAL_NAMESPACE the file of a network namespace for the local server
HWC_TEST_CLUSTERS        a directory that remote_test.py --prepare has filled
HWC_TEST_REMOTE_BINDIR   the programs of the serving side, for another version of PostgreSQL
"""

import base64
import collections
import hashlib
import hmac
import os
import re
import secrets
import shutil
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
from hwcbench.cluster import Cluster
from psycopg import sql as pgsql
from support import nodes_of, value

RDMA_ADDRESS = os.environ.get("HWC_TEST_RDMA_ADDRESS")
ADDRESS = RDMA_ADDRESS or os.environ.get("HWC_TEST_ADDRESS", "127.0.0.1")
LOCAL_NAMESPACE = os.environ.get("HWC_TEST_LOCAL_NAMESPACE")
CLIENTS = f"{ADDRESS}/{24 if LOCAL_NAMESPACE else 32}"
TRANSPORT = "rdma" if RDMA_ADDRESS else "tcp"
IN_GUEST = "HWC_TEST_CLUSTERS" in os.environ
PASSWORD = secrets.token_hex(16)
ENCODINGS = ("LATIN1", "SQL_ASCII")

Connection = psycopg.Connection[Any]

SETTINGS = {"autovacuum": "off", "jit": "off", "shared_buffers": "32MB"}
if shutil.which("openssl"):
    SETTINGS["ssl"] = "on"


def create(cluster: Cluster) -> None:
    cluster.create()
    if "ssl" in SETTINGS:
        key, certificate = cluster.data / "server.key", cluster.data / "server.crt"
        cluster.run("openssl", "ecparam", "-genkey", "-name", "prime256v1", "-out", key)
        cluster.run("openssl", "req", "-x509", "-subj", "/CN=x", "-key", key, "-out", certificate)
    with running(cluster), cluster.connect() as admin:
        fixture = Path(__file__).with_name("fixture.sql")
        psql = ["psql", "-Xq", "-vON_ERROR_STOP=1", "-f", fixture, cluster.conninfo()]
        subprocess.run(psql, check=True, stdout=subprocess.DEVNULL)
        admin.execute("CREATE ROLE reader LOGIN IN ROLE pg_read_all_data")
        admin.execute("CREATE ROLE trusted LOGIN; CREATE ROLE guest LOGIN")
        for encoding in ENCODINGS:
            admin.execute(f"CREATE DATABASE {encoding} TEMPLATE template0 ENCODING {encoding}")
            with cluster.connect(encoding.lower()) as other:
                other.execute("CREATE EXTENSION hwc")


@contextmanager
def running(cluster: Cluster, address: str = "") -> Iterator[None]:
    """Fails afterwards if the log shows a crash, a leak or a sanitizer's report."""
    (cluster.data / "pg_hba.conf").write_text(
        f"local all,replication all trust\nhost all trusted {CLIENTS} trust\n"
        f"host all all {CLIENTS} scram-sha-256\n"
    )
    try:
        # A server without an address refuses to prepare transactions, as by default.
        prepared = {"max_prepared_transactions": "20" if address else "0"}
        with cluster.running(SETTINGS | prepared, address=address):
            yield
    finally:
        log = cluster.log.read_text(errors="replace")
        if found := re.search(r"terminated by signal.*|WARNING: .*leak.*|Sanitizer.*", log):
            raise AssertionError(log[max(0, found.start() - 3000) : found.end() + 2000])


def clusters_in(directory: Path) -> tuple[Cluster, Cluster]:
    bindir = os.environ.get("HWC_TEST_REMOTE_BINDIR")
    local = Cluster(directory / "local", namespace=LOCAL_NAMESPACE)
    return local, Cluster(directory / "remote", bindir and Path(bindir))


def prepare(directory: Path) -> None:
    directory.chmod(0o711)
    for cluster in clusters_in(directory):
        create(cluster)


def rows(connection: Connection, sql: str) -> collections.Counter[bytes]:
    """As the server prints them, in any order.  COPY spares Python a call for each field."""
    if sql.startswith("EXECUTE"):
        return collections.Counter(repr(row).encode() for row in connection.execute(sql))
    with connection.cursor().copy(f"COPY ({sql}) TO STDOUT") as copy:
        return collections.Counter(map(bytes, copy))


def digest(sql: str) -> str:
    """For results that would take Python long to compare."""
    return f"SELECT count(*), sum(hashtext(q::text)) FROM ({sql}) q"


def quick_verifier() -> str:
    """PASSWORD for SCRAM with one iteration.  The usual 4096 are slow in an emulated guest."""
    salt = secrets.token_bytes(16)
    key = hashlib.pbkdf2_hmac("sha256", PASSWORD.encode(), salt, 1)
    stored = hashlib.sha256(hmac.digest(key, b"Client Key", "sha256")).digest()
    parts = (salt, stored, hmac.digest(key, b"Server Key", "sha256"))
    return "SCRAM-SHA-256$1:{}${}:{}".format(*(base64.b64encode(part).decode() for part in parts))


class Case(unittest.TestCase):
    """Each test has a new connection to each server.  Schema "far" mirrors the remote "data"."""

    local: Cluster
    remote: Cluster

    def setUp(self) -> None:
        self.db = self.enterContext(self.local.connect())
        self.admin = self.enterContext(self.remote.connect())
        self.db.execute("LOAD 'hwc'; SET search_path = far, public")

    @classmethod
    def server_sql(cls, name: str, user: str = "reader", **options: object) -> pgsql.Composed:
        defaults = {"host": ADDRESS, "port": cls.remote.port, "dbname": "postgres"}
        options = defaults | {"transport": TRANSPORT, "sslmode": "disable"} | options
        items = [pgsql.SQL("{} {}").format(pgsql.Identifier(k), str(v)) for k, v in options.items()]
        return pgsql.SQL(
            "CREATE SERVER {0} FOREIGN DATA WRAPPER hwc_fdw OPTIONS ({1});"
            "CREATE USER MAPPING FOR PUBLIC SERVER {0} OPTIONS (user {2}, password {3});"
            "CREATE SCHEMA {0}"
        ).format(pgsql.Identifier(name), pgsql.SQL(", ").join(items), user, PASSWORD)

    def add_server(self, user: str = "reader", **options: object) -> None:
        """Makes server and schema "other", with a table "facts", until the test ends."""
        self.drop_server()
        self.addCleanup(self.drop_server)
        self.db.execute(self.server_sql("other", user, **options))
        self.add_table("facts", "id int, name text")

    def add_table(self, name: str, columns: str, remote: str = "", schema: str = "data") -> None:
        self.db.execute(
            f"CREATE FOREIGN TABLE other.{name} ({columns}) SERVER other "
            f"OPTIONS (schema_name '{schema}', table_name '{remote or name}')"
        )

    def drop_server(self) -> None:
        self.db.rollback()
        self.db.execute("RESET ROLE; RESET statement_timeout")
        self.db.execute("DROP SERVER IF EXISTS other CASCADE; DROP SCHEMA IF EXISTS other CASCADE")

    def remotely(self, sql: str, undo: str) -> None:
        self.addCleanup(self.admin.execute, undo)
        self.addCleanup(self.db.rollback)
        self.admin.execute(sql)

    def add_icu_server(self, tables: str) -> None:
        """Server "other" is then a database with ICU's root locale, and these tables."""
        if not value(self.admin, "SELECT to_regcollation('\"und-x-icu\"') IS NOT NULL"):
            self.skipTest("the server has no ICU collations")
        self.remotely(
            "CREATE DATABASE icu TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'und'",
            "DROP DATABASE icu (FORCE)",
        )
        with self.remote.connect("icu") as other:
            other.execute(f"CREATE EXTENSION hwc; {tables}")
        self.add_server(dbname="icu")

    def remote_scans(self) -> int:
        return int(value(self.db, "SELECT executions FROM hwc_stats() WHERE operator = 'remote'"))

    def same(self, sql: str) -> None:
        """The foreign tables must give what stock PostgreSQL gives for the local ones."""
        with self.subTest(sql):
            self.db.execute("SET search_path = data, public; SET hwc.enable = off")
            expected = rows(self.db, sql)
            self.db.execute("SET search_path = far, public; SET hwc.enable = on")
            before = self.remote_scans()
            found = rows(self.db, sql)
            self.assertEqual(list(found - expected)[:3], list(expected - found)[:3])
            self.assertGreater(self.remote_scans(), before)

    def plan(self, sql: str, options: str = "ANALYZE") -> list[dict[str, Any]]:
        return list(nodes_of(value(self.db, f"EXPLAIN ({options}, FORMAT JSON) {sql}")[0]["Plan"]))

    def scan(self, sql: str) -> dict[str, Any]:
        return next(node for node in self.plan(sql) if node["Node Type"] == "Foreign Scan")

    def fails(self, sql: str, sqlstate: str, pattern: str = "") -> None:
        with self.assertRaises(psycopg.Error) as caught:
            self.db.execute(sql)
        self.assertEqual(caught.exception.sqlstate, sqlstate, str(caught.exception))
        self.assertRegex(str(caught.exception), f"(?s){pattern}")

    def eventually(self, condition: Callable[[], object]) -> None:
        """The limit only keeps a failure from hanging."""
        deadline = time.monotonic() + 120
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.02)

    def remote_backends(self, condition: str = "true") -> int:
        query = f"SELECT count(*) FROM pg_stat_activity WHERE application_name = 'hwc_fdw' AND {condition}"
        return int(value(self.admin, query))


@contextmanager
def running_clusters() -> Iterator[None]:
    prepared = os.environ.get("HWC_TEST_CLUSTERS")
    with tempfile.TemporaryDirectory(dir=Path(os.environ["HWC_SERVER_LOG"]).parent.parent) as own:
        if not prepared:
            prepare(Path(own))
        Case.local, Case.remote = clusters_in(Path(prepared or own))
        with running(Case.local), running(Case.remote, ADDRESS):
            with Case.remote.connect() as admin, Case.local.connect() as db:
                for role in ("reader", "guest"):
                    admin.execute(f"ALTER ROLE {role} PASSWORD '{quick_verifier()}'")
                admin.execute("ALTER ROLE reader SET hwc.allow_rdma = on")
                admin.execute("ALTER ROLE trusted SET hwc.allow_rdma = on")
                db.execute(Case.server_sql("far"))
                db.execute("IMPORT FOREIGN SCHEMA data FROM SERVER far INTO far")
                db.execute("ANALYZE far.facts, far.dims")
            yield
