"""The TPC-H-style suite."""

import os
import shlex
from collections.abc import Callable
from pathlib import Path

import psycopg

from .common import BENCH_DIR, BUILD_DIR, BenchError, progress, read_sql, run_program
from .dataset import Dataset, copy_in, file_identity, output_of, schema_name
from .server import Server
from .session import Options, Session
from .sqlfile import Query, read_queries
from .suite import Job, Suite, Target
from .tbl import duplicate_key_error, load_tbl

TABLES = ("region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem")

_TARGETS = {"q1": Target(30), "q6": Target(25), "q18": Target(8)}
_LEAST_TARGET = Target(2)
_MEAN_TARGET = Target(13)
_DUCKDB_TARGET = 1.8
_GENERATOR_SOURCES = (BENCH_DIR / "tpch/generate.c", BENCH_DIR / "tpch/words.h")
_DROP_SECONDARY_INDEXES = "DROP INDEX lineitem_part_supplier, orders_customer"


def suite(session: Session) -> Suite:
    options = session.options
    data, size = tables(options)
    title = f"TPC-H-style, {size}"
    jobs = [Job(query, data, _TARGETS.get(query.name, _LEAST_TARGET)) for query in queries()]
    if not options.secondary_indexes:
        title += ", no secondary indexes"
        for job in jobs:
            job.query.setup.append(_DROP_SECONDARY_INDEXES)
    return Suite("tpch", title, jobs, mean_target=_MEAN_TARGET, duckdb_target=_DUCKDB_TARGET)


def queries() -> list[Query]:
    return read_queries(BENCH_DIR / "tpch/queries.sql")


def tables(options: Options) -> tuple[Dataset, str]:
    """The data that the options ask for, and its description for a title."""
    if options.tbl_dir:
        return _from_files(options.tbl_dir), ".tbl files"
    return generated(options.scale, options.seed), f"scale {options.scale:g}"


def build_generator() -> Path:
    program = BUILD_DIR / "tpch-generate"
    newest = max(source.stat().st_mtime for source in _GENERATOR_SOURCES)
    if not program.exists() or program.stat().st_mtime < newest:
        BUILD_DIR.mkdir(parents=True, exist_ok=True)
        compiler = shlex.split(os.environ.get("CC", "cc"))
        run_program([*compiler, "-O2", "-o", program, _GENERATOR_SOURCES[0]])
    return program


def generated(scale: float, seed: int) -> Dataset:
    def load_table(server: Server, table: str) -> None:
        rows = output_of([build_generator(), table, repr(scale), str(seed)])
        copy_in(server, table, "DELIMITER '|'", rows)

    recipe = [_definitions(), scale, seed, *(path.read_bytes() for path in _GENERATOR_SOURCES)]
    return Dataset(
        schema_name("tpch", scale),
        recipe,
        lambda server: _fill(server, lambda table: load_table(server, table)),
    )


def _from_files(directory: Path) -> Dataset:
    paths = {table: directory / f"{table}.tbl" for table in TABLES}
    if missing := [path.name for path in paths.values() if not path.is_file()]:
        raise BenchError(f"{directory}: missing {', '.join(missing)}")

    def fill(server: Server) -> None:
        try:
            _fill(server, lambda table: load_tbl(server, table, paths[table]))
        except psycopg.errors.UniqueViolation as error:
            raise duplicate_key_error(paths[str(error.diag.table_name)], error) from None

    return Dataset("tpch_tbl", [_definitions(), *map(file_identity, paths.values())], fill)


def _definitions() -> list[str]:
    return [read_sql(f"tpch/{name}.sql") for name in ("schema", "keys", "indexes")]


def _fill(server: Server, load_table: Callable[[str], None]) -> None:
    schema, keys, indexes = _definitions()
    server.execute(schema)
    for table in TABLES:
        progress(f"  {table}")
        load_table(table)
    progress("  indexes")
    server.execute(keys + indexes)
