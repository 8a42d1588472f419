"""Runs the TPC-C-style mix over two shards, through hwc_fdw and through postgres_fdw.

Each shard has half of the warehouses.  The session's server has the items and runs the
transactions, in a schema for each wrapper that is dropped afterwards.  Both write to the same rows.
"""

import contextlib
import statistics
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass

from . import render, shard_layout, stats, tpcc
from .cells import Table, number
from .cluster import Cluster
from .common import BenchError, progress, read_sql
from .pgbench import Pgbench, summarize
from .results import Load
from .server import Server
from .session import Session
from .sqlfile import fill_in

_WAREHOUSE_COLUMNS = {
    "warehouse": "w_id",
    "district": "d_w_id",
    "customer": "c_w_id",
    "history": "h_w_id",
    "orders": "o_w_id",
    "new_order": "no_w_id",
    "order_line": "ol_w_id",
    "stock": "s_w_id",
}

# Without remote estimates postgres_fdw looks no key up, and takes seconds for a stock level.
# Generic plans spare it asking for them in each statement.
_WRAPPERS = {
    "postgres_fdw": ", use_remote_estimate 'true', fetch_size '10000', parallel_commit 'true'",
    "hwc_fdw": "",
}
_OPTIONS = {
    "postgres_fdw": "-c plan_cache_mode=force_generic_plan",
    "hwc_fdw": "-c session_preload_libraries=hwc",
}
_RAMP_UP_SECONDS = 0.5

# Both wrappers use REPEATABLE READ on the shards, so two writers of one row conflict.
_TRIES = 1000


def _schema(wrapper: str) -> str:
    return f"tpcc_by_{wrapper}"


@dataclass
class _Layout:
    coordinator: Server
    servers: list[Cluster]
    variables: dict[str, float]

    def _script(self, *names: str) -> str:
        return fill_in("".join(read_sql(f"tpcc/{name}.sql") for name in names), self.variables)

    def _warehouses(self, n: int) -> range:
        half = int(self.variables["warehouses"]) // 2
        return range(n * half + 1, (n + 1) * half + 1)

    def load(self) -> None:
        for n, server in enumerate(self.servers):
            progress(f"loading server {n}")
            own = self._warehouses(n)
            with server.connect() as shard:
                shard.execute(self._script("load"))
                for table, column in _WAREHOUSE_COLUMNS.items():
                    shard.execute(
                        f"DELETE FROM {table} WHERE {column} NOT BETWEEN {own[0]} AND {own[-1]}"
                    )
                shard.execute("VACUUM (FULL, ANALYZE)")

    def _attach(self, wrapper: str) -> None:
        """The definitions come from loading no warehouse at all."""
        run, schema = self.coordinator.execute, _schema(wrapper)
        run(f"CREATE SCHEMA {schema}")
        self.coordinator.set_local({"search_path": schema})
        run(fill_in(read_sql("tpcc/load.sql"), self.variables | {"warehouses": 0}))
        for n, server in enumerate(self.servers):
            run(shard_layout.server_sql(f"{schema}_{n}", wrapper, server, _WRAPPERS[wrapper]))
        for table, column in _WAREHOUSE_COLUMNS.items():
            run(
                f"ALTER TABLE {table} RENAME TO model;"
                f"CREATE TABLE {table} (LIKE model) PARTITION BY RANGE ({column}); DROP TABLE model"
            )
            for n in range(len(self.servers)):
                own = self._warehouses(n)
                run(
                    f"CREATE FOREIGN TABLE {table}_{n} PARTITION OF {table} "
                    f"FOR VALUES FROM ({own.start}) TO ({own.stop}) SERVER {schema}_{n} "
                    f"OPTIONS (schema_name 'public', table_name '{table}')"
                )
        run(f"ANALYZE item, {', '.join(_WAREHOUSE_COLUMNS)}")
        run(self._script("transactions", "shards"))

    def _detach(self) -> None:
        for schema in map(_schema, _WRAPPERS):
            self.coordinator.execute(
                f"DROP SCHEMA IF EXISTS {schema} CASCADE;"
                f"DROP SERVER IF EXISTS {schema}_0, {schema}_1 CASCADE"
            )

    @contextlib.contextmanager
    def attached(self) -> Iterator[None]:
        self._detach()
        self.coordinator.execute("CREATE EXTENSION IF NOT EXISTS postgres_fdw")
        try:
            for wrapper in _WRAPPERS:
                with self.coordinator.connection.transaction():
                    self._attach(wrapper)
            yield
        finally:
            self.coordinator.execute(f"SELECT {self.coordinator.function('hwc_resolve')}()")
            self._detach()

    def run(self, wrapper: str, percent: int, seconds: int, seed: int) -> Load:
        """With a client for each warehouse."""
        options = f"-c search_path={_schema(wrapper)} -c tpcc.crossing={percent / 100} -c jit=off"
        warehouses = int(self.variables["warehouses"])
        conninfo = self.coordinator.conninfo(f"{options} {_OPTIONS[wrapper]}")
        log = Pgbench(conninfo, warehouses, warehouses, seed, _TRIES).run(seconds)
        ends = [transaction.end for transaction in log]
        load = summarize(log, [(min(ends) + _RAMP_UP_SECONDS, max(ends))]) if ends else None
        if load is None:
            raise BenchError("too few transactions finished; raise --seconds")
        return load

    def check(self, after: str) -> None:
        tpcc.check_consistency(self.coordinator, _schema("postgres_fdw"), self.variables, after)
        for server in self.servers:
            with server.connect() as shard:
                if shard.execute("SELECT FROM pg_prepared_xacts").rowcount:
                    raise BenchError(f"a transaction is still prepared after {after}")


def _measure(layout: _Layout, percent: int, args: Namespace) -> dict[str, str]:
    runs: dict[str, list[Load]] = {wrapper: [] for wrapper in _WRAPPERS}
    for repetition in range(args.repetitions):
        for wrapper in sorted(runs, reverse=repetition % 2 == 0):
            load = layout.run(wrapper, percent, args.seconds, args.seed + repetition)
            runs[wrapper].append(load)
            progress(f"  {percent}% crossing, {wrapper}: {load.per_second:.0f} a second")
    layout.check(f"the runs with {percent}% crossing")

    rates = {wrapper: [load.per_second for load in loads] for wrapper, loads in runs.items()}
    row = {"crossing": f"{percent}%"}
    row |= {f"{wrapper} per s": number(statistics.median(rates[wrapper])) for wrapper in runs}
    row |= {"ratio": f"{stats.ratio(rates['hwc_fdw'], rates['postgres_fdw']).value:.2f}"}
    return row | {
        f"{wrapper} p95 ms": number(statistics.median(load.p95 for load in loads))
        for wrapper, loads in runs.items()
    }


def run(session: Session, args: Namespace) -> int:
    server = session.server
    if not server.is_local:
        raise BenchError("the shards run on this machine, so the server must too")
    if args.warehouses % 2:
        raise BenchError("two shards need an even number of warehouses")
    server.find_functions(may_create=True)
    fsync = server.value("SHOW fsync")
    settings = {
        "fsync": fsync,
        "jit": "off",
        "shared_buffers": "256MB",
        "max_prepared_transactions": str(2 * args.warehouses),
    }
    table = Table(f"TPC-C-style over 2 shards, {args.warehouses} warehouses (measured)", [])
    with shard_layout.shard_servers(2, None, settings) as servers:
        layout = _Layout(server, servers, tpcc.variables(session.options))
        layout.load()
        with layout.attached():
            table.rows += [_measure(layout, percent, args) for percent in args.crossing]
    table.notes.append(
        f"Medians of {args.repetitions} interleaved runs of {args.seconds} s, with a client for each "
        f"warehouse and fsync = {fsync}. The share is of new orders and payments. hwc_fdw commits "
        "them on both shards or neither, and postgres_fdw on each by itself. postgres_fdw has "
        "remote estimates and generic plans. All consistency conditions hold."
    )
    print(render.conditions(session.run), render.terminal_table(table), sep="\n")
    return 0
