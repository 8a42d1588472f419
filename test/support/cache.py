"""What the tests of the column cache share: a reader that compares with stock, and servers."""

import contextlib
import os
import re
import unittest
from dataclasses import dataclass
from pathlib import Path

from hwcbench.cluster import Cluster

from . import connect, value, wait_until

# Nothing but the test changes or pins a page, and all scans start at the first page.
QUIET_SERVER = {
    "autovacuum": "off",
    "bgwriter_lru_maxpages": "0",
    "jit": "off",
    "max_prepared_transactions": "8",
    "max_standby_streaming_delay": "0",
    "shared_buffers": "32MB",
    "synchronize_seqscans": "off",
}
MINIMAL_WAL = {"wal_level": "minimal", "max_wal_senders": "0", "wal_skip_threshold": "0"}

READER_SETTINGS = """SET auto_explain.log_min_duration = 0; SET auto_explain.log_analyze = on;
    SET auto_explain.log_timing = off; SET auto_explain.log_buffers = on;
    SET auto_explain.log_level = notice;
    SET max_parallel_workers_per_gather = 0; SET parallel_setup_cost = 0;
    SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0; SET hwc.force = on"""


@dataclass
class Pages:
    """Where the pages of some scans came from.  Those that were skipped count as cached."""

    cached: int = 0
    heap: int = 0

    def __add__(self, other):
        return Pages(self.cached + other.cached, self.heap + other.heap)


class Reader:
    """A connection that has loaded hwc.  auto_explain tells what each very execution did."""

    def __init__(self, **options):
        self.connection = connect("hwc", "auto_explain", **options)
        self.connection.add_notice_handler(self._note)
        self.plan = ""
        self.execute(READER_SETTINGS)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.connection.close()

    def _note(self, notice):
        self.plan = notice.message_primary

    def execute(self, *statements):
        for statement in statements:
            cursor = self.connection.execute(statement)
        return cursor

    def pages(self):
        """Those of the statement that ended last."""
        cached, skipped, heap = (
            sum(map(int, re.findall(rf"{source} Pages: (\d+)", self.plan)))
            for source in ("Cached", "Skipped", "Heap")
        )
        return Pages(cached + skipped, heap)

    def compare(self, query):
        """Runs a query with hwc and then without, and returns the pages of the first run."""
        ours = self.execute("SET hwc.enable = on", query).fetchall()
        plan = self.plan
        stock = self.execute("SET hwc.enable = off", query).fetchall()
        self.execute("SET hwc.enable = on")
        self.plan = plan
        assert ours == stock, f"hwc gave {str(ours)[:500]}, stock {str(stock)[:500]}\n{plan}"
        return self.pages()

    def declare(self, name, query):
        """Opens twin cursors.  Without the function on top, hwc would leave the scan to core."""
        for twin, enable in (("stock", "off"), ("ours", "on")):
            self.execute(
                f"SET hwc.enable = {enable}",
                f"""DECLARE {name}_{twin} NO SCROLL CURSOR FOR
                    SELECT *, generate_series(1, 1) FROM ({query}) q""",
            )

    def fetch(self, name, count):
        ours, stock = (
            self.execute(f"FETCH {count} FROM {name}_{twin}").fetchall()
            for twin in ("ours", "stock")
        )
        assert ours == stock, f"the cursors differ at {set(ours) ^ set(stock) or 'their order'}"

    def close(self, name):
        self.execute(f"CLOSE {name}_stock", f"CLOSE {name}_ours")
        return self.pages()


def in_order(query):
    """A query for a checksum of another's rows and their order."""
    return f"SELECT count(*), md5(string_agg(q::text, '')) FROM ({query} OFFSET 0) q"


def in_any_order(query):
    return f"SELECT count(*), sum(hashtextextended(q::text, 0)) FROM ({query} OFFSET 0) q"


def copy_frozen(connection, table, query):
    """The table must be new in the connection's transaction."""
    with connection.cursor() as cursor:
        path = f"{connection.info.host}/rows"
        cursor.execute(f"COPY ({query}) TO '{path}'")
        cursor.execute(f"COPY {table} FROM '{path}' (FREEZE)")


@contextlib.contextmanager
def server(settings=None, *, checksums=True, cluster=None):
    """Restarts a cluster, by default the throw-away one, and leaves it stopped."""
    cluster = cluster or Cluster(Path(os.environ["PGHOST"]))
    cluster.stop()
    state = re.search(r"checksum version:\s+(\d)", cluster.run("pg_controldata", cluster.data))[1]
    if (state != "0") != checksums:
        switch = "--enable" if checksums else "--disable"
        cluster.run("pg_checksums", switch, "--no-sync", cluster.data)
    with cluster.running(QUIET_SERVER | (settings or {})):
        with cluster.connect() as connection:
            connection.execute("CREATE EXTENSION IF NOT EXISTS hwc SCHEMA public")

            # An earlier test may have left these, with their locks.
            for (name,) in connection.execute("SELECT gid FROM pg_prepared_xacts").fetchall():
                connection.execute(f"ROLLBACK PREPARED '{name}'")
        yield cluster


@contextlib.contextmanager
def standby_of(primary):
    standby = Cluster(primary.directory / "standby")
    try:
        standby.copy("--write-recovery-conf", f"--host={primary.directory}")
        with standby.running(QUIET_SERVER):
            yield standby
    finally:
        standby.run("rm", "-rf", standby.directory)


def await_replay(on_primary, on_standby):
    """A commit makes sure that the changes of open transactions are sent too."""
    position = value(on_primary, "SELECT pg_logical_emit_message(true, '', '')::text")
    wait_until(lambda: value(on_standby, "SELECT pg_last_wal_replay_lsn() > %s::pg_lsn", position))


def promote(on_standby):
    on_standby.execute("SELECT pg_promote(wait => false)")
    wait_until(lambda: not value(on_standby, "SELECT pg_is_in_recovery()"))


class CacheCase(unittest.TestCase):
    """Each test has an empty schema, a writer without hwc, and a reader."""

    def setUp(self):
        self.writer = self.enterContext(connect())

        # An earlier test's snapshot would hold VACUUM back for as long as its process lives.
        backends = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
        wait_until(lambda: value(self.writer, backends) == 1)
        self.write("DROP SCHEMA IF EXISTS postgres CASCADE", "CREATE SCHEMA postgres")
        self.reader = self.enterContext(Reader())

    def write(self, *statements):
        for statement in statements:
            self.writer.execute(statement)

    def assert_cached(self, query, reader=None):
        """One scan may find changes, and one fill.  The third must read only the cache."""
        reader = reader or self.reader
        for _ in range(3):
            pages = reader.compare(query)
            if pages.cached > 0 and pages.heap == 0:
                return
        self.fail(reader.plan)

    def assert_uncached(self, query, reader=None):
        reader = reader or self.reader
        for _ in range(2):
            pages = reader.compare(query)
            self.assertTrue(pages.cached == 0 and pages.heap > 0, reader.plan)
