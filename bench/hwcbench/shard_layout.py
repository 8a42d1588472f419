"""Starts servers on this machine, and spreads tables over them by a hash of one column.

The session's server is the coordinator.  What is made there for the partitions is rolled back.
"""

import contextlib
import secrets
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

from . import dataset
from .cluster import Cluster
from .common import BenchError, find_program, progress
from .server import Server
from .suite import STANDARD_SETTINGS, workers_setting

# Each with its further options.  hwc_fdw has the defaults, and its tables are never analysed.
WRAPPERS = {
    "postgres_fdw": ", fetch_size '10000', async_capable 'true', use_remote_estimate 'true'",
    "hwc_fdw": "",
}
SETTINGS = STANDARD_SETTINGS | workers_setting(0)
_ADDRESS = "127.0.0.1"
_PASSWORD = secrets.token_hex(16)


@dataclass
class Keys:
    shard: str
    primary: str = ""


def _server_name(wrapper: str, n: int) -> str:
    return f"hwc_bench_{wrapper}_{n}"


def server_sql(name: str, wrapper: str, server: Cluster, more_options: str) -> str:
    """Defines one of shard_servers() as a foreign server."""
    return (
        f"CREATE SERVER {name} FOREIGN DATA WRAPPER {wrapper} OPTIONS (host '{_ADDRESS}', "
        f"port '{server.port}', dbname 'postgres'{more_options});"
        f"CREATE USER MAPPING FOR CURRENT_USER SERVER {name} "
        f"OPTIONS (user 'postgres', password '{_PASSWORD}')"
    )


def _cpu_ms_of_children(parent: int) -> dict[int, float]:
    times = {}
    for child in Path(f"/proc/{parent}/task/{parent}/children").read_text().split():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            times[int(child)] = int(Path(f"/proc/{child}/schedstat").read_text().split()[0]) / 1e6
    return times


@dataclass
class Layout:
    coordinator: Server
    data: dataset.Dataset
    tables: dict[str, Keys]
    servers: list[Cluster]

    @property
    def schema(self) -> str:
        """On each server."""
        return f"{self.data.schema}_of_{len(self.servers)}"

    def _create_parents(self, schema: str) -> None:
        self.coordinator.execute(f"CREATE SCHEMA {schema}")
        for table, keys in self.tables.items():
            self.coordinator.execute(
                f"CREATE TABLE {schema}.{table} (LIKE {self.data.schema}.{table}) "
                f"PARTITION BY HASH ({keys.shard})"
            )

    def _copy(self, table: str, n: int) -> None:
        """The hash depends only on the key's type, so any table with such a key can tell it."""
        source = f"{self.data.schema}.{table}"
        belongs = f"satisfies_hash_partition('hashed'::regclass, {len(self.servers)}, {n}, {self.tables[table].shard})"
        psql = [find_program("psql", "PostgreSQL's client"), "-Xq", "-vON_ERROR_STOP=1"]
        commands = [
            f"-cCREATE TEMP TABLE hashed (LIKE {source}) PARTITION BY HASH ({self.tables[table].shard})",
            f"-cCOPY (SELECT * FROM {source} WHERE {belongs}) TO STDOUT (FORMAT binary)",
        ]
        load = f"-cCOPY {self.schema}.{table} FROM STDIN (FORMAT binary)"
        reading = [*psql, *commands, self.coordinator.conninfo()]
        with subprocess.Popen(reading, stdout=subprocess.PIPE) as rows:
            done = subprocess.run(
                [*psql, load, self.servers[n].conninfo()], stdin=rows.stdout, check=False
            )
        if rows.returncode != 0 or done.returncode != 0:
            raise BenchError(f"could not copy {table} to server {n}")

    def _load(self, shard: psycopg.Connection[Any], n: int) -> None:
        progress(f"  loading server {n}")
        shard.execute(f"DROP SCHEMA IF EXISTS {self.schema} CASCADE; CREATE SCHEMA {self.schema}")
        for table, keys in self.tables.items():
            columns = self.coordinator.value(
                "SELECT string_agg(format('%%I %%s NOT NULL', attname, format_type(atttypid, atttypmod)), "
                "', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0",
                (f"{self.data.schema}.{table}",),
            )
            shard.execute(f"CREATE TABLE {self.schema}.{table} ({columns})")
            self._copy(table, n)
            if keys.primary:
                shard.execute(f"ALTER TABLE {self.schema}.{table} ADD PRIMARY KEY ({keys.primary})")
            shard.execute(f"VACUUM (FREEZE, ANALYZE) {self.schema}.{table}")
        shard.execute(f"COMMENT ON SCHEMA {self.schema} IS '{self.data.fingerprint}'")
        shard.execute("CHECKPOINT")

    def provide(self) -> None:
        """Loads the shards unless they are there, and reads them into shared buffers."""
        for n, server in enumerate(self.servers):
            with server.connect() as shard:
                comment = "SELECT obj_description(to_regnamespace(%s), 'pg_namespace')"
                if shard.execute(comment, (self.schema,)).fetchone() != (self.data.fingerprint,):
                    self._load(shard, n)
                shard.execute("CREATE EXTENSION IF NOT EXISTS pg_prewarm")
                shard.execute(
                    "SELECT pg_prewarm(oid) FROM pg_class WHERE relnamespace = %s::regnamespace",
                    (self.schema,),
                )

    def _attach(self, wrapper: str, n: int) -> None:
        name = _server_name(wrapper, n)
        self.coordinator.execute(server_sql(name, wrapper, self.servers[n], WRAPPERS[wrapper]))
        for table in self.tables:
            self.coordinator.execute(
                f"CREATE FOREIGN TABLE {wrapper}.{table}_{n} PARTITION OF {wrapper}.{table} "
                f"FOR VALUES WITH (MODULUS {len(self.servers)}, REMAINDER {n}) SERVER {name} "
                f"OPTIONS (schema_name '{self.schema}', table_name '{table}')"
            )

    @contextlib.contextmanager
    def attached(self) -> Iterator[None]:
        """Makes a schema of partitioned tables for each wrapper, named after it."""
        with self.coordinator.connection.transaction(force_rollback=True):
            self.coordinator.set_local(SETTINGS)
            self.coordinator.execute("CREATE EXTENSION IF NOT EXISTS postgres_fdw")
            for wrapper in WRAPPERS:
                self._create_parents(wrapper)
                for n in range(len(self.servers)):
                    self._attach(wrapper, n)
            for table in self.tables:
                self.coordinator.execute(f"ANALYZE postgres_fdw.{table}")
            yield

    def use(self, wrapper: str | None) -> None:
        """postgres_fdw runs on stock PostgreSQL, and so do the local tables, for None."""
        path = ", ".join(filter(None, [wrapper, self.data.schema]))
        self.coordinator.set_local({"search_path": path, "hwc.enable": str(wrapper == "hwc_fdw")})
        for name in ("enable_partitionwise_join", "enable_partitionwise_aggregate"):
            choice = "on" if wrapper == "postgres_fdw" else "DEFAULT"
            self.coordinator.execute(f"SET LOCAL {name} TO {choice}")

    def cpu_ms(self) -> list[dict[int, float]]:
        """For each server, the processor time so far of each of its processes."""
        return [_cpu_ms_of_children(server.postmaster) for server in self.servers]


@contextlib.contextmanager
def shard_servers(
    count: int, directory: Path | None, settings: dict[str, str]
) -> Iterator[list[Cluster]]:
    """They know each other.  Their data stays in the directory, if there is one."""
    bindir = Path(find_program("initdb", "the PostgreSQL server")).parent
    with contextlib.ExitStack() as stack:
        if directory is None:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hwc-shards.")))
            directory.chmod(0o711)
        directory.mkdir(parents=True, exist_ok=True)
        servers = [Cluster(directory.resolve() / f"shard{n}", bindir) for n in range(count)]
        for server in servers:
            if not server.data.exists():
                server.create()
            stack.enter_context(server.running(settings, address=_ADDRESS))
            with server.connect() as connection:
                connection.execute(f"ALTER ROLE postgres PASSWORD '{_PASSWORD}'")
                connection.execute("CREATE EXTENSION IF NOT EXISTS hwc")
        for server in servers:
            with server.connect() as connection:
                for n, other in enumerate(servers):
                    name = _server_name("hwc_fdw", n)
                    connection.execute(f"DROP SERVER IF EXISTS {name} CASCADE")
                    connection.execute(server_sql(name, "hwc_fdw", other, ""))
        yield servers
