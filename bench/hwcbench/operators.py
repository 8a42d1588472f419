"""The operator suite: named joins, sorts and aggregates on generated tables and real flights."""

import lzma
from collections.abc import Iterator
from pathlib import Path

import psycopg

from .common import BenchError, read_sql
from .dataset import CHUNK_BYTES, Dataset, copy_in, file_identity, schema_name, sql_dataset
from .server import Server, message_of
from .session import Session
from .sqlfile import fill_in, parse_queries
from .suite import Job, Suite, Target

ROWS_AT_SCALE_1 = {
    "r_rows": 4_000_000,
    "s_rows": 16_000_000,
    "dim_rows": 100_000,
    "skewed_rows": 8_000_000,
    "t_rows": 10_000_000,
    "people_rows": 2_000_000,
    "visits_rows": 6_000_000,
}

_JOIN_AND_AGGREGATE_TARGETS = {
    "join.large": 15, "join.spill": 6, "join.skew": 8, "join.selective": 6, "join.text": 6,
    "join.anti": 8, "join.small": 5, "join.rows": 4, "flights.join": 4, "flights.self": 6,
    "agg.few": 4, "agg.many": 10, "agg.distinct": 6, "flights.routes": 6,
}  # fmt: skip
_SORT_TARGETS = {
    "sort.int": 10, "sort.spill": 5, "sort.multi": 8, "sort.numeric": 7, "sort.text": 6,
    "sort.collated": 2, "sort.wide": 3, "sort.top": 4, "sort.presorted": 4, "flights.sort": 12,
}  # fmt: skip
# With workers, a sort has only to be no slower.
_TARGETS = {name: Target(ratio) for name, ratio in _JOIN_AND_AGGREGATE_TARGETS.items()} | {
    name: Target(ratio, parallel_share=0) for name, ratio in _SORT_TARGETS.items()
}


def row_counts(scale: float) -> dict[str, float]:
    return {name: max(1, round(rows * scale)) for name, rows in ROWS_AT_SCALE_1.items()}


def generated_tables(scale: float) -> Dataset:
    return sql_dataset(schema_name("operators", scale), "operators/load.sql", row_counts(scale))


def suite(session: Session) -> Suite:
    options = session.options
    rows = row_counts(options.scale)
    tables = generated_tables(options.scale)
    flights = real_flights(options.flights_dir) if options.flights_dir else None
    has_icu = session.server.has_icu()

    jobs = []
    skipped: dict[str, list[str]] = {}
    for query in parse_queries(fill_in(read_sql("operators/queries.sql"), rows), "queries.sql"):
        data = flights if query.name.startswith("flights.") else tables
        if data is None:
            skipped.setdefault("they need --flights DIRECTORY", []).append(query.name)
        elif "-x-icu" in query.sql and not has_icu:
            skipped.setdefault("the server has no ICU collations", []).append(query.name)
        else:
            jobs.append(Job(query, data, _TARGETS[query.name]))
    for reason, names in skipped.items():
        session.skip([name for name in names if session.selects(name)], reason)
    return Suite("operators", f"Operators, scale {options.scale:g}", jobs, mean_target=Target(11))


def real_flights(directory: Path) -> Dataset:
    paths = {table: _find_csv(directory, table) for table in ("flights", "airports")}
    definitions = read_sql("operators/flights.sql")

    def fill(server: Server) -> None:
        server.execute(definitions)
        for table, path in paths.items():
            try:
                copy_in(server, table, "FORMAT csv, HEADER", _chunks(path))
            except (psycopg.DataError, psycopg.IntegrityError) as error:
                raise BenchError(f"{path}: {message_of(error)} ({error.diag.context})") from None

    return Dataset("flights", [definitions, *map(file_identity, paths.values())], fill)


def _find_csv(directory: Path, table: str) -> Path:
    for path in (directory / f"{table}.csv", directory / f"{table}.csv.xz"):
        if path.is_file():
            return path
    raise BenchError(f"{directory}: missing {table}.csv or {table}.csv.xz")


def _chunks(path: Path) -> Iterator[bytes]:
    try:
        with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk
    except (lzma.LZMAError, EOFError) as error:
        raise BenchError(f"{path}: {error}") from None
