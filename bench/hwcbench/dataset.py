"""Sets of tables that are loaded once and reused by later runs.

Each is a schema of the benchmark's own database.  The schema's comment, written last, holds a
fingerprint of everything that decides the content, so stale or half-loaded data is never reused.
"""

import hashlib
import re
import select
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psycopg
from psycopg import sql as pgsql

from .common import BenchError, progress, read_sql
from .server import Server
from .sqlfile import fill_in

CHUNK_BYTES = 1 << 18
_COMMENT_FORMAT = "hwc-bench data set, version 1: {}"


@dataclass(frozen=True)
class Dataset:
    schema: str
    recipe: Sequence[object]  # everything that decides the content
    fill: Callable[[Server], None]  # creates the tables, inside a transaction
    changes: str = ""  # SQL to run after the vacuum

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256((repr(self.recipe) + self.changes).encode()).hexdigest()[:16]


def schema_name(*parts: object) -> str:
    return re.sub(r"\W", "_", "_".join(f"{p:.10g}" if type(p) is float else str(p) for p in parts))


def sql_dataset(
    schema: str, file: str, variables: Mapping[str, float | str], changes_file: str = ""
) -> Dataset:
    script = fill_in(read_sql(file), variables)

    def fill(server: Server) -> None:
        server.execute(script)

    changes = fill_in(read_sql(changes_file), variables) if changes_file else ""
    return Dataset(schema, [script], fill, changes)


def file_identity(path: Path) -> tuple[str, int, int]:
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns


def provide(server: Server, dataset: Dataset, reload: bool) -> None:
    """Makes the data set exist, loading it if need be."""
    comment = _COMMENT_FORMAT.format(dataset.fingerprint)
    found = server.value(
        "SELECT obj_description(to_regnamespace(%s), 'pg_namespace')", (dataset.schema,)
    )
    if found == comment and not reload:
        progress(f"reusing {dataset.schema}")
        return

    progress(f"loading {dataset.schema}")
    schema = pgsql.Identifier(dataset.schema)
    with server.connection.transaction():
        server.execute(pgsql.SQL("DROP SCHEMA IF EXISTS {} CASCADE").format(schema))
        server.execute(pgsql.SQL("CREATE SCHEMA {}").format(schema))
        server.set_local(
            {"search_path": dataset.schema, "hwc.enable": "off", "maintenance_work_mem": "512MB"}
        )
        dataset.fill(server)
    progress(f"vacuuming {dataset.schema}")
    for table in tables_of(server, dataset.schema):
        name = pgsql.Identifier(dataset.schema, table)
        server.execute(pgsql.SQL("VACUUM (FREEZE, ANALYZE) {}").format(name))
    if dataset.changes:
        with server.connection.transaction():
            server.set_local({"search_path": dataset.schema})
            server.execute(dataset.changes)
    server.execute(pgsql.SQL("COMMENT ON SCHEMA {} IS {}").format(schema, comment))
    _try(server, "CHECKPOINT")  # or the load's writes would compete with the first queries


def tables_of(server: Server, schema: str) -> list[str]:
    query = "SELECT tablename FROM pg_tables WHERE schemaname = %s ORDER BY 1"
    return [name for (name,) in server.execute(query, (schema,))]


def warm(server: Server, schema: str) -> list[str]:
    """Reads tables and indexes into shared buffers, which a large scan does not; returns caveats."""
    relations = "FROM pg_class WHERE relnamespace = %s::regnamespace AND relkind IN ('r', 'i')"
    if not _try(server, "CREATE EXTENSION IF NOT EXISTS pg_prewarm SCHEMA public"):
        return ["pg_prewarm is not available, so only the warm-up runs warmed the buffers."]
    server.execute(f"SELECT public.pg_prewarm(oid) {relations}", (schema,))
    too_large = server.value(
        f"SELECT sum(pg_relation_size(oid)) > pg_size_bytes(current_setting('shared_buffers')) "
        f"{relations}",
        (schema,),
    )
    return [f"{schema} is larger than shared_buffers."] if too_large else []


def _try(server: Server, statement: str) -> bool:
    """For what helps but needs rights or packages that the user may lack."""
    try:
        server.execute(statement)
    except (
        psycopg.errors.InsufficientPrivilege,
        psycopg.errors.FeatureNotSupported,
        psycopg.errors.UndefinedFile,
    ):
        return False
    return True


def copy_in(server: Server, table: str, options: str, chunks: Iterable[bytes]) -> None:
    template = pgsql.SQL("COPY {} FROM STDIN (FREEZE, {})")
    statement = template.format(pgsql.Identifier(table), pgsql.SQL(options))
    try:
        with server.connection.cursor().copy(statement) as copy:
            for chunk in chunks:
                copy.write(chunk)
                _drain(server)
    except psycopg.errors.QueryCanceled as cancelled:
        # psycopg 3.1 hides an error of our own behind the cancellation that it causes.
        raise cancelled.__context__ or cancelled from None


def _drain(server: Server) -> None:
    """Waits for the server, or libpq would buffer a whole table."""
    pgconn = server.connection.pgconn
    while pgconn.flush():
        readable, _, _ = select.select([pgconn.socket], [pgconn.socket], [])
        if readable:
            pgconn.consume_input()


def output_of(command: Sequence[str | Path]) -> Iterator[bytes]:
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        while chunk := process.stdout.read(CHUNK_BYTES):
            yield chunk
    if process.returncode != 0:
        raise BenchError(f"{Path(command[0]).name} failed with status {process.returncode}")
