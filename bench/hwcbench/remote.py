"""Times SELECT * through postgres_fdw, and through hwc_fdw over each transport that works.

The session's server has the data.  The reader may be another one; all that is made there is
rolled back.  Rows are counted and dropped by EXPLAIN ANALYZE, so the client is not measured.
"""

import contextlib
import statistics
import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import psycopg
from psycopg import sql as pgsql

from . import dataset, operators, render, stats, tpch
from .cells import Table
from .common import BenchError, progress
from .server import message_of
from .session import Session
from .suite import STANDARD_SETTINGS, workers_setting

_TARGETS = {"t": 10, "flights": 10, "people": 6, "lineitem": 8}
_SWEPT = "people"
_BASELINE = "postgres_fdw"
_PLAIN = "plain"
_PLAIN_TARGET = 3

# hwc's operators are off there too, in case that server loads them into each session.
_PLAIN_OPTIONS = {"use_remote_hwc": "off", "options": "-c hwc.enable=off"}
_CHECKSUM = "SELECT count(*), sum(hashtext(r::text)) FROM {} r"


@dataclass
class Reader:
    connection: psycopg.Connection[Any]
    serving: psycopg.ConnectionInfo
    address: str
    repetitions: int
    schemas: dict[str, str] = field(default_factory=dict)  # of each table

    @contextlib.contextmanager
    def servers(self, options_by_name: dict[str, dict[str, object]]) -> Iterator[None]:
        """Makes a foreign server of each name, and a schema "hwc_bench_NAME" with the tables."""
        with self.connection.transaction(force_rollback=True):
            for setting in (STANDARD_SETTINGS | workers_setting(0)).items():
                self.connection.execute("SELECT set_config(%s, %s, true)", setting)
            for name, options in options_by_name.items():
                self.create_server(name, options)
            yield

    def create_server(self, name: str, options: dict[str, object]) -> None:
        def listed(pairs: dict[str, object]) -> pgsql.Composable:
            return pgsql.SQL(", ").join(
                pgsql.SQL("{} {}").format(pgsql.Identifier(key), pgsql.Literal(str(value)))
                for key, value in pairs.items()
            )

        place = {"host": self.address, "port": self.serving.port, "dbname": self.serving.dbname}
        names = {
            "extension": pgsql.Identifier(_BASELINE if name.startswith(_BASELINE) else "hwc"),
            "wrapper": pgsql.Identifier(_BASELINE if name.startswith(_BASELINE) else "hwc_fdw"),
            "server": pgsql.Identifier(f"hwc_bench_{name}"),
            "options": listed(place | options),
            "login": listed({"user": self.serving.user, "password": self.serving.password}),
        }
        create = (
            "CREATE EXTENSION IF NOT EXISTS {extension}; CREATE SCHEMA {server};"
            "CREATE SERVER {server} FOREIGN DATA WRAPPER {wrapper} OPTIONS ({options});"
            "CREATE USER MAPPING FOR CURRENT_USER SERVER {server} OPTIONS ({login})"
        )
        self.connection.execute(pgsql.SQL(create).format(**names))
        for table, schema in self.schemas.items():
            self.connection.execute(
                pgsql.SQL("IMPORT FOREIGN SCHEMA {} LIMIT TO ({}) FROM SERVER {s} INTO {s}").format(
                    pgsql.Identifier(schema), pgsql.Identifier(table), s=names["server"]
                )
            )

    def ask(self, query: str, server: str, table: str) -> Any:
        name = pgsql.Identifier(f"hwc_bench_{server}", table)
        return self.connection.execute(pgsql.SQL(query).format(name)).fetchone()

    def time(self, servers: list[str], table: str) -> tuple[dict[str, list[float]], int]:
        """Milliseconds of interleaved runs after one to warm up, and hwc_fdw's bytes."""
        samples: dict[str, list[float]] = {server: [] for server in servers}
        size = 0
        for number in range(self.repetitions + 1):
            for server in servers if number % 2 else reversed(servers):
                start = time.perf_counter()
                query = "EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) SELECT * FROM {}"
                plan = self.ask(query, server, table)[0][0]["Plan"]
                if server != _PLAIN:
                    size = plan.get("Bytes Received", size)
                if number > 0:
                    samples[server].append((time.perf_counter() - start) * 1000)
        return samples, size


def _provide_tables(session: Session) -> dict[str, str]:
    """Loads the selected tables, and returns their schemas."""
    options = session.options
    generated = operators.generated_tables(options.scale)
    sources = {
        "t": generated,
        "flights": operators.real_flights(options.flights_dir) if options.flights_dir else None,
        "people": generated,
        "lineitem": tpch.generated(options.scale, options.seed),
    }
    selected = {table: data for table, data in sources.items() if session.selects(table)}
    session.check_patterns()
    schemas = {}
    for table, data in selected.items():
        if data is None:
            session.skip([table], "it needs --flights DIRECTORY")
        else:
            session.provide(data)
            schemas[table] = data.schema
    return schemas


def usable_transports(session: Session, reader: Reader, pairs: int) -> dict[str, Any]:
    transports: dict[str, Any] = {"tcp": {"transport": "tcp"}}
    rdma = {"transport": "rdma", "queue_pairs": pairs}
    try:
        with reader.servers({"rdma": rdma}):
            transports["rdma"] = rdma
    except psycopg.errors.FdwUnableToEstablishConnection as error:
        reason = error.diag.message_detail or message_of(error)
        session.skip(["RDMA"], reason.removeprefix("The reason is that ").rstrip("."))
    return transports


def _compare(session: Session, reader: Reader, transports: dict[str, Any]) -> Table:
    result = Table("SELECT * through a foreign table", [])
    servers: dict[str, Any] = {_BASELINE: {"fetch_size": 10000}, _PLAIN: _PLAIN_OPTIONS}
    servers |= transports
    for table, schema in reader.schemas.items():
        progress(f"  {table}")
        result.notes += dataset.warm(session.server, schema)
        checksum = pgsql.SQL(_CHECKSUM).format(pgsql.Identifier(schema, table))
        expected = session.server.execute(checksum).fetchall()[0]
        with reader.servers(servers):
            ours = [_PLAIN, *transports]
            if wrong := [t for t in ours if reader.ask(_CHECKSUM, t, table) != expected]:
                session.run.errors.append(f"{table} has other rows over {' and '.join(wrong)}")
            samples, size = reader.time(list(servers), table)

        row = {"table": table, "rows": f"{expected[0]:,}", "MB sent": f"{size / 1e6:.0f}"}
        row |= {f"{name} ms": f"{statistics.median(ms):.0f}" for name, ms in samples.items()}
        gain = stats.ratio(samples[_BASELINE], samples["tcp"]).value
        row |= {"format's gain": f"{gain:.1f}", "target": str(_TARGETS[table])}
        gain = stats.ratio(samples[_BASELINE], samples[_PLAIN]).value
        row |= {"plain's gain": f"{gain:.1f}", "its target": str(_PLAIN_TARGET)}
        if "rdma" in samples:
            row["RDMA's gain"] = f"{stats.ratio(samples['tcp'], samples['rdma']).value:.2f}"
        result.rows.append(row)
    result.notes.append(
        f"Medians of {reader.repetitions} interleaved runs. The format's gain is postgres_fdw with "
        "fetch_size 10000 over tcp, and RDMA's is tcp over rdma. Plain reads the server as if it "
        "had no hwc. Targets are for scale 1 on loopback."
    )
    return result


def _sweep(reader: Reader, name: str, options: dict[str, object], args: Namespace) -> Table:
    table = _SWEPT if _SWEPT in reader.schemas else next(iter(reader.schemas))
    result = Table(f"MB/s of {table} over {name}", [])
    progress(f"  sweep over {name}")
    for message_size in args.message_sizes:
        row = {"message size": message_size}
        for depth in args.queue_depths:
            point = options | {"message_size": message_size, "queue_depth": depth}
            with reader.servers({name: point}):
                samples, size = reader.time([name], table)
            row[f"depth {depth}"] = f"{size / 1000 / statistics.median(samples[name]):.0f}"
        result.rows.append(row)
    return result


def _tcp_address(connection: psycopg.Connection[Any]) -> str:
    """Where the server listens.  At any other address, its port may be another server's."""
    if not connection.info.host.startswith(("/", "@")):
        return connection.info.host
    (setting,) = connection.execute("SHOW listen_addresses").fetchone() or ("",)
    first: str = setting.split(",")[0].strip(' "')
    if not first:
        raise BenchError("the server does not listen on TCP: set listen_addresses, or --address")
    return {"*": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(first, first)


@contextlib.contextmanager
def open_reader(session: Session, args: Namespace, schemas: dict[str, str]) -> Iterator[Reader]:
    server = session.server
    server.execute("CREATE EXTENSION IF NOT EXISTS hwc SCHEMA public")
    info = server.connection.info
    address = args.address or _tcp_address(server.connection)
    with psycopg.connect(args.reader or server.conninfo(), autocommit=True) as connection:
        # The checksums are of text.
        for side in (connection, server.connection):
            side.execute("SET datestyle = ISO")
        yield Reader(connection, info, address, args.repetitions, schemas)


def report(session: Session, tables: list[Table]) -> int:
    """Prints the tables, and returns the exit status."""
    print(render.conditions(session.run), *map(render.terminal_table, tables), sep="\n")
    print(*render.closing_notes(session.run), *session.run.errors, sep="\n")
    return 1 if session.run.errors else 0


def run(session: Session, args: Namespace) -> int:
    tables = []
    with open_reader(session, args, _provide_tables(session)) as reader:
        if reader.schemas:
            transports = usable_transports(session, reader, args.queue_pairs)
            tables.append(_compare(session, reader, transports))
            tables += [_sweep(reader, name, options, args) for name, options in transports.items()]
    return report(session, tables)
