"""DuckDB as a peer: its command-line program, on a copy of the server's tables."""

import subprocess
import time
from pathlib import Path

from psycopg import sql as pgsql

from .common import BUILD_DIR, BenchError, find_program, progress, run_program
from .dataset import Dataset, schema_name, tables_of
from .server import Server

_FLAGS = ["-batch", "-init", "/dev/null", "-csv", "-noheader"]
_NO_DOWNLOADS = "SET autoinstall_known_extensions = false"
_POSTGRES_DIVISION = "SET integer_division = true"
_POSTGRES_CSV = "FORMAT csv, AUTO_DETECT false, ESCAPE '\"', ALLOW_QUOTED_NULLS false"
_END_MARK = "-- end of result --"
_DIALECT = {'collate "en-US-x-icu"': "collate en_us"}


class DuckError(Exception):
    """DuckDB could not run a query, which does not fail the benchmark."""


def version(program: str) -> str:
    return run_program([program, "--version"]).split()[0].lstrip("v")


def provide_copy(program: str, server: Server, dataset: Dataset) -> Path:
    """Returns a DuckDB database with the data set's tables, kept for later runs."""
    name = schema_name(server.database, dataset.schema)
    path = BUILD_DIR / f"{name}-{dataset.fingerprint}-{version(program)}.duckdb"
    if path.exists():
        return path
    progress(f"copying {dataset.schema} to DuckDB")
    BUILD_DIR.mkdir(parents=True, exist_ok=True)
    for stale in BUILD_DIR.glob(f"{name}-*.duckdb*"):
        stale.unlink()
    partial = path.with_suffix(".duckdb-partial")
    for table in tables_of(server, dataset.schema):
        _copy_table(program, partial, server, dataset.schema, table)
    return partial.rename(path)


def _copy_table(program: str, path: Path, server: Server, schema: str, table: str) -> None:
    columns = server.execute(
        "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute "
        "WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum",
        (f"{schema}.{table}",),
    ).fetchall()
    # DuckDB has no blank-padded type; the cast to text drops the padding.
    values = (f"{name}::text" if "character(" in kind else name for name, kind in columns)
    export = pgsql.SQL("COPY (SELECT {} FROM {}) TO STDOUT (FORMAT csv)").format(
        pgsql.SQL(", ".join(values)), pgsql.Identifier(schema, table)
    )
    load = (
        f"{_NO_DOWNLOADS}; CREATE TABLE {table} ({', '.join(map(' '.join, columns))}); "
        f"COPY {table} FROM '/dev/stdin' ({_POSTGRES_CSV})"
    )
    options = "-c hwc.enable=off -c synchronize_seqscans=off -c DateStyle=ISO"
    psql = [find_program("psql", "postgresql-client"), "-X", "-d", server.conninfo(options)]
    with subprocess.Popen(
        [*psql, "-c", export.as_string(server.connection)], stdout=subprocess.PIPE
    ) as source:
        loaded = subprocess.run(
            [program, *_FLAGS, path, "-c", load], stdin=source.stdout, check=False
        )
    if loaded.returncode != 0 or source.returncode != 0:
        raise BenchError(f"could not copy {table} to DuckDB; --no-duckdb leaves it out")


class DuckSession:
    """One long-lived process, so that its buffers stay warm as the server's do."""

    def __init__(self, program: str, database: Path, threads: int) -> None:
        self._process = subprocess.Popen(
            [program, *_FLAGS, "-readonly", database],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        self._exchange(f"{_NO_DOWNLOADS}; {_POSTGRES_DIVISION}; SET threads = {threads}")

    def run(self, sql: str) -> tuple[float, int]:
        """Returns the milliseconds taken and the number of rows."""
        for postgres, duckdb in _DIALECT.items():
            sql = sql.replace(postgres, duckdb)
        start = time.perf_counter()
        lines = self._exchange(sql)
        return (time.perf_counter() - start) * 1000, len(lines)

    def _exchange(self, sql: str) -> list[str]:
        assert self._process.stdin is not None and self._process.stdout is not None
        if self._process.poll() is not None:
            raise DuckError("DuckDB has exited")
        print(f"{sql};\n.print {_END_MARK}", file=self._process.stdin, flush=True)
        lines = []
        while (line := self._process.stdout.readline()) != _END_MARK + "\n":
            if not line:
                self._process.wait()
                raise DuckError("DuckDB has exited")
            lines.append(line)
        if lines and " Error: " in lines[0]:
            raise DuckError(lines[0].strip())
        return lines

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
