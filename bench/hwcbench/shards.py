"""Times TPC-H-style queries over shards, through hwc_fdw and through postgres_fdw.

orders and lineitem are hash-partitioned by order key over servers on this machine.  The session's
server has the other tables, and what is made there for the partitions is rolled back.
"""

import contextlib
import secrets
import statistics
import subprocess
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psycopg

from . import dataset, render, stats, tpch
from .cells import Table, number
from .cluster import Cluster
from .common import BENCH_DIR, BenchError, find_program, progress
from .server import Server
from .session import Session
from .sqlfile import Query, read_queries
from .suite import STANDARD_SETTINGS, workers_setting

_KEYS = {"orders": ["o_orderkey"], "lineitem": ["l_orderkey", "l_linenumber"]}
_USUAL_QUERIES = ("filtered", "q1", "q3", "q6", "q12")
_TARGETS = {"filtered": 8}
_WRAPPERS = {"postgres_fdw": ", fetch_size '10000', async_capable 'true'", "hwc_fdw": ""}
_SETTINGS = STANDARD_SETTINGS | workers_setting(0)
_PARTITIONWISE = {"enable_partitionwise_join": "on", "enable_partitionwise_aggregate": "on"}
_ADDRESS = "127.0.0.1"
_PASSWORD = secrets.token_hex(16)
_LOOPBACK_BYTES = Path("/sys/class/net/lo/statistics/rx_bytes")

# The modelled clusters: a machine for each shard, and 10 Gbit/s into the coordinator.
_LARGER_CLUSTERS = (8, 16, 64)
_NETWORK_BYTES_PER_MS = 1.25e6
_START_MS_PER_SERVER = 0.2


def server_sql(name: str, wrapper: str, server: Cluster, more_options: str) -> str:
    """Defines one of shard_servers() as a foreign server."""
    return (
        f"CREATE SERVER {name} FOREIGN DATA WRAPPER {wrapper} OPTIONS (host '{_ADDRESS}', "
        f"port '{server.port}', dbname 'postgres'{more_options});"
        f"CREATE USER MAPPING FOR CURRENT_USER SERVER {name} "
        f"OPTIONS (user 'postgres', password '{_PASSWORD}')"
    )


@dataclass
class _Layout:
    coordinator: Server
    data: dataset.Dataset
    servers: list[Cluster]

    @property
    def schema(self) -> str:
        """On each server."""
        return f"{self.data.schema}_of_{len(self.servers)}"

    def _create_parents(self, schema: str) -> None:
        self.coordinator.execute(f"CREATE SCHEMA {schema}")
        for table, keys in _KEYS.items():
            self.coordinator.execute(
                f"CREATE TABLE {schema}.{table} (LIKE {self.data.schema}.{table}) "
                f"PARTITION BY HASH ({keys[0]})"
            )

    def _copy(self, table: str, n: int) -> None:
        """The hash depends only on the key's type, so any table with such a key can tell it."""
        source = f"{self.data.schema}.{table}"
        belongs = f"satisfies_hash_partition('hashed'::regclass, {len(self.servers)}, {n}, {_KEYS[table][0]})"
        psql = [find_program("psql", "PostgreSQL's client"), "-Xq", "-vON_ERROR_STOP=1"]
        commands = [
            f"-cCREATE TEMP TABLE hashed (LIKE {source}) PARTITION BY HASH ({_KEYS[table][0]})",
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
        for table, keys in _KEYS.items():
            columns = self.coordinator.value(
                "SELECT string_agg(format('%%I %%s NOT NULL', attname, format_type(atttypid, atttypmod)), "
                "', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0",
                (f"{self.data.schema}.{table}",),
            )
            shard.execute(f"CREATE TABLE {self.schema}.{table} ({columns})")
            self._copy(table, n)
            shard.execute(f"ALTER TABLE {self.schema}.{table} ADD PRIMARY KEY ({', '.join(keys)})")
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
        server, name = self.servers[n], f"hwc_bench_{wrapper}_{n}"
        self.coordinator.execute(server_sql(name, wrapper, server, _WRAPPERS[wrapper]))
        for table in _KEYS:
            self.coordinator.execute(
                f"CREATE FOREIGN TABLE {wrapper}.{table}_{n} PARTITION OF {wrapper}.{table} "
                f"FOR VALUES WITH (MODULUS {len(self.servers)}, REMAINDER {n}) SERVER {name} "
                f"OPTIONS (schema_name '{self.schema}', table_name '{table}')"
            )

    @contextlib.contextmanager
    def attached(self) -> Iterator[None]:
        """Makes a schema of partitioned tables for each wrapper, named after it."""
        with self.coordinator.connection.transaction(force_rollback=True):
            self.coordinator.set_local(_SETTINGS | _PARTITIONWISE)
            self.coordinator.execute("CREATE EXTENSION IF NOT EXISTS postgres_fdw")
            for wrapper in _WRAPPERS:
                self._create_parents(wrapper)
                for n in range(len(self.servers)):
                    self._attach(wrapper, n)
                self.coordinator.execute(f"ANALYZE {wrapper}.orders, {wrapper}.lineitem")
            yield

    def use(self, wrapper: str | None) -> None:
        """postgres_fdw runs on stock PostgreSQL, and so do the local tables, for None."""
        path = ", ".join(filter(None, [wrapper, self.data.schema]))
        self.coordinator.set_local({"search_path": path, "hwc.enable": str(wrapper == "hwc_fdw")})


@dataclass
class _Runs:
    milliseconds: list[float] = field(default_factory=list)
    bytes: int = 0
    rows: list[Any] = field(default_factory=list)


def _time(layout: _Layout, query: Query, repetitions: int) -> dict[str, _Runs]:
    """Interleaved runs, after one to warm up."""
    runs = {wrapper: _Runs() for wrapper in _WRAPPERS}
    for repetition in range(repetitions + 1):
        for wrapper, run in runs.items():
            layout.use(wrapper)
            before = int(_LOOPBACK_BYTES.read_text())
            start = time.perf_counter()
            run.rows = layout.coordinator.execute(query.sql).fetchall()
            if repetition > 0:
                run.milliseconds.append((time.perf_counter() - start) * 1000)
            run.bytes = int(_LOOPBACK_BYTES.read_text()) - before
    return runs


def _remote_queries(node: dict[str, Any]) -> Iterator[str]:
    if "Remote SQL" in node:
        yield node["Remote SQL"]
    for child in node.get("Plans", []):
        yield from _remote_queries(child)


def _predict(layout: _Layout, query: Query, moved: int) -> dict[str, str]:
    """The shards are alike, so the first one's model prices the queries of all."""
    coordinator = layout.coordinator
    layout.use("hwc_fdw")
    local, total = coordinator.execute(
        "SELECT sum(predicted_ms) FILTER (WHERE node_type !~ 'Foreign'), sum(predicted_ms) "
        f"FROM {coordinator.function('hwc_perf')}(%s)",
        (query.sql,),
    ).fetchall()[0]
    plan = coordinator.value(f"EXPLAIN (VERBOSE, FORMAT JSON) {query.sql}")[0]["Plan"]
    remote = 0.0
    with layout.servers[0].connect() as shard:
        for sql in _remote_queries(plan):
            try:
                priced = shard.execute("SELECT sum(predicted_ms) FROM hwc_perf(%s, 0)", (sql,))
            except psycopg.errors.UndefinedParameter:
                return {"query": query.name}
            remote += priced.fetchall()[0][0]

    row = {"query": query.name, f"{len(layout.servers)} here": number(total)}
    row |= {"coordinator": number(local or 0), "all shards": number(remote)}
    for count in _LARGER_CLUSTERS:
        shared = max(remote / count, moved / _NETWORK_BYTES_PER_MS)
        row[f"{count} machines"] = number((local or 0) + shared + count * _START_MS_PER_SERVER)
    return row


def _queries(session: Session) -> list[Query]:
    queries = [
        q for f in ("filtered", "queries") for q in read_queries(BENCH_DIR / f"tpch/{f}.sql")
    ]
    chosen = [q for q in queries if session.selects(q.name)]
    session.check_patterns()
    return [q for q in chosen if session.options.patterns or q.name in _USUAL_QUERIES]


def _compare(name: str, count: int, runs: dict[str, _Runs]) -> dict[str, str]:
    row = {"query": name, "servers": str(count)}
    row |= {f"{w} ms": number(statistics.median(run.milliseconds)) for w, run in runs.items()}
    gain = stats.ratio(runs["postgres_fdw"].milliseconds, runs["hwc_fdw"].milliseconds)
    row |= {"gain": f"{gain.value:.1f}", "target": str(_TARGETS.get(name, ""))}
    return row | {f"{w} MB": number(run.bytes / 1e6) for w, run in runs.items()}


@contextlib.contextmanager
def shard_servers(
    count: int, directory: Path | None, settings: dict[str, str]
) -> Iterator[list[Cluster]]:
    """Their data stays in the directory for the next run.  Without one, it is removed."""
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
        yield servers


def run(session: Session, args: Namespace) -> int:
    server, options = session.server, session.options
    if not server.is_local:
        raise BenchError("the shards run on this machine, so the server must too")
    server.find_functions(may_create=True)
    queries = _queries(session)
    data = tpch.generated(options.scale, options.seed)
    session.provide(data)

    measured = Table("Over shards on this machine (measured)", [])
    modelled = Table("hwc_fdw in ms (modelled, not measured)", [])
    expected: dict[str, list[Any]] = {}
    buffers = f"{max(32, round(1500 * options.scale))}MB"
    settings = _SETTINGS | {"shared_buffers": buffers, "max_wal_size": "4GB"}
    with shard_servers(max(args.servers), args.directory, settings) as servers:
        for count in sorted(args.servers):
            progress(f"over {count} of the servers")
            layout = _Layout(server, data, servers[:count])
            layout.provide()
            with layout.attached():
                for query in queries:
                    progress(f"  {query.name}")
                    if query.name not in expected:
                        layout.use(None)
                        expected[query.name] = server.execute(query.sql).fetchall()
                    runs = _time(layout, query, args.repetitions)
                    if repr(runs["hwc_fdw"].rows) != repr(expected[query.name]):
                        session.run.errors.append(f"{query.name} differs over {count} servers")
                    measured.rows.append(_compare(query.name, count, runs))
                    if count == len(servers):
                        modelled.rows.append(_predict(layout, query, runs["hwc_fdw"].bytes))

    measured.rows.sort(key=lambda row: list(expected).index(row["query"]))
    measured.notes.append(
        f"Medians of {args.repetitions} interleaved runs. MB is all that crossed the loopback "
        "interface during the last. The servers share this machine's cores."
    )
    modelled.notes.append(
        "A cluster takes the coordinator's time, plus the longer of the shards' time divided by "
        f"the machines and the bytes at 10 Gbit/s, plus {_START_MS_PER_SERVER} ms for each machine."
    )
    print(
        render.conditions(session.run), *map(render.terminal_table, (measured, modelled)), sep="\n"
    )
    print(*render.closing_notes(session.run), *session.run.errors, sep="\n")
    return 1 if session.run.errors else 0
