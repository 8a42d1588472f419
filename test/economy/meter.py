"""Makes the twin databases, and measures what a statement costs on one of them."""

import contextlib
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import psycopg
from support import connect, status_kb, value

STOCK, HWC = "economy_stock", "economy_hwc"

# The meters see one process, and loading the JIT compiler would drown them.
_OPTIONS = "-c max_parallel_workers_per_gather=0 -c jit=off -c synchronize_seqscans=off"

# The tables of tables.sql, with their indexes and TOAST tables
_RELATIONS = "FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'i', 't')"


@dataclass
class Usage:
    error: psycopg.Error | None = None
    rows: list | None = None
    plan: str = ""
    used_hwc: bool = False
    buffers: int = 0
    faults: int = 0
    peak_kb: int = 0
    reads: int = 0  # requests for evicted pages; 0 if not measured
    cpu_ms: float = 0


@contextlib.contextmanager
def twins():
    """Two databases with the same pages and statistics, which autovacuum leaves alone."""
    with connect() as admin:
        try:
            admin.execute("ALTER SYSTEM SET autovacuum = off")
            admin.execute("SELECT pg_reload_conf()")
            admin.execute(f"CREATE DATABASE {STOCK}")
            script = Path(__file__).with_name("tables.sql")
            subprocess.run(["psql", "-Xq", "-vON_ERROR_STOP=1", "-f", script, STOCK], check=True)
            with connect(dbname=STOCK) as connection:
                connection.execute("CREATE EXTENSION hwc")
                if can_count_reads(connection):
                    connection.execute("CREATE EXTENSION pg_buffercache")
            admin.execute(f"CREATE DATABASE {HWC} TEMPLATE {STOCK}")
            yield
        finally:
            for database in STOCK, HWC:
                admin.execute(f"DROP DATABASE IF EXISTS {database} WITH (FORCE)")
            admin.execute("ALTER SYSTEM RESET autovacuum")
            admin.execute("SELECT pg_reload_conf()")


def can_count_reads(connection):
    available = "SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_buffercache'"
    return connection.info.server_version >= 180000 and value(connection, available) > 0


class Meter:
    """A new backend for one statement, so that no memory is left over from another."""

    def __init__(self, database, statement, timeout_seconds):
        self.database, self.statement = database, statement
        self.connection = connect("hwc", dbname=database, options=_OPTIONS)
        self.connection.execute(f"SET hwc.enable = {database == HWC}")
        self.connection.execute(f"SET statement_timeout = '{timeout_seconds}s'")
        self.process = Path(f"/proc/{self.connection.info.backend_pid}")

    def close(self):
        self.connection.close()

    def measure(self):
        """Counts the second run.  The first maps the shared buffers and the code that it needs,
        and leaves the hints about dead rows that later runs profit from."""
        private_kb = status_kb(self.connection, "RssAnon")
        try:
            self.run()
            usage = self.run()
        except psycopg.Error as error:
            if self.connection.broken:
                return Usage(error)
            usage = Usage(error)
        mapped_kb = sum(status_kb(self.connection, field) for field in ("RssFile", "RssShmem"))
        usage.peak_kb = max(0, status_kb(self.connection, "VmHWM") - mapped_kb - private_kb)
        with contextlib.suppress(psycopg.Error):
            plan = self.connection.execute(f"EXPLAIN {self.statement.explainable}")
            usage.plan = "\n".join(line for (line,) in plan)
        if self.statement.cold and not usage.error and can_count_reads(self.connection):
            usage.reads = self.count_cold_reads()
        return usage

    def run(self):
        if self.statement.setup:
            with connect(dbname=self.database) as other:
                other.execute(self.statement.setup)
        with self.connection.transaction(force_rollback=True):
            buffers, nodes = self.buffers(), self.hwc_nodes()
            faults, cpu_ms = self.faults(), self.cpu_ms()
            cursor = self.connection.execute(self.statement.sql)
            usage = Usage(cpu_ms=self.cpu_ms() - cpu_ms, faults=self.faults() - faults)
            usage.used_hwc = self.hwc_nodes() > nodes
            usage.buffers = self.buffers() - buffers
        while cursor.nextset():
            pass
        result = cursor.pgresult
        usage.rows = [
            tuple(result.get_value(row, column) for column in range(result.nfields))
            for row in range(result.ntuples)
        ]
        return usage

    def count_cold_reads(self):
        def reads():
            self.connection.execute("SELECT pg_stat_force_next_flush()")
            own = "pg_stat_get_backend_io(pg_backend_pid()) WHERE object = 'relation'"
            return int(value(self.connection, f"SELECT sum(reads) FROM {own}"))

        # TOAST is read a page at a time on both sides, and is already counted as buffers.
        self.connection.execute(
            f"SELECT pg_buffercache_evict_relation(oid) {_RELATIONS} AND relkind = 'r'"
            " AND %s ~ ('FROM ' || relname)",
            (self.statement.sql,),
        )
        before = reads()
        self.run()
        return reads() - before

    def buffers(self):
        fetched = f"SELECT pg_stat_get_xact_blocks_fetched(oid) {_RELATIONS}"
        return int(value(self.connection, f"SELECT sum(n) FROM unnest(ARRAY({fetched})) n"))

    def hwc_nodes(self):
        return value(self.connection, "SELECT sum(executions) FROM hwc_stats()")

    def faults(self):
        return int((self.process / "stat").read_text().rpartition(")")[2].split()[7])

    def cpu_ms(self):
        # This is the kernel's number for the clock of another process's processor time.
        return time.clock_gettime(~self.connection.info.backend_pid << 3 | 2) * 1000
