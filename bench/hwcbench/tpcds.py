"""The TPC-DS-style suite, on the schema, data and queries that the user has made with the TPC's kit."""

import re
from pathlib import Path

import psycopg

from . import sqlfile
from .common import BenchError, progress
from .dataset import Dataset, file_identity
from .measure import Staging
from .server import Server, message_of
from .session import Session
from .sqlfile import Query
from .suite import Job, Suite, Target
from .tbl import load_tbl

_TEMPLATES = range(1, 100)
_TIMEOUT_SECONDS = 8
_MEAN_TARGET = Target(12)
_DUCKDB_TARGET = 1

_QUERY_FILE = r"(?:query|q)?[-_]?(\d\d?)(?:[-_]?[ab]|[-_][12])?\.sql"
_TEMPLATE_MARK = re.compile(r"^-- *start query .* template \S*?(\d+)[a-z]?\.tpl *$", re.MULTILINE)
_CREATE_TABLE = re.compile(r"create\s+table\s+(?:if\s+not\s+exists\s+)?(\w+)", re.IGNORECASE)
_UNREAD_TABLE = "dbgen_version"

# These use a result column inside an expression of their ORDER BY, which PostgreSQL does not allow.
_ORDERED_BY_ALIAS = (36, 70, 86)


def suite(session: Session) -> Suite:
    directory = session.options.tpcds_dir
    jobs, notes = [], []
    if directory:
        data, found = _dataset(directory), queries(directory)
        jobs = [Job(query, data, Target(), staging=Staging(has_ties=True)) for query in found]
        if len(found) < len(_TEMPLATES):
            notes.append(f"The directory holds {len(found)} of the {len(_TEMPLATES)} queries.")
    else:
        session.skip(["tpcds"], "--tpcds names no directory with the kit's output")
    return Suite(
        "tpcds",
        "TPC-DS-style",
        jobs,
        notes=notes,
        mean_target=_MEAN_TARGET,
        duckdb_target=_DUCKDB_TARGET,
        timeout_seconds=_TIMEOUT_SECONDS,
    )


def _files(directory: Path, pattern: str) -> list[Path]:
    """Those whose names match, in the directory or else in one of its subdirectories."""

    def matching(folder: Path) -> list[Path]:
        return sorted(p for p in folder.iterdir() if re.fullmatch(pattern, p.name, re.IGNORECASE))

    if found := matching(directory):
        return found
    below = [found for p in sorted(directory.iterdir()) if p.is_dir() and (found := matching(p))]
    if len(below) > 1:
        raise BenchError(f"both {below[0][0]} and {below[1][0]} could be meant; remove one")
    return below[0] if below else []


def _dataset(directory: Path) -> Dataset:
    schema_files = _files(directory, r"tpcds\.sql")
    if not schema_files:
        raise BenchError(f"{directory}: missing tpcds.sql, which is in the kit's tools directory")
    definitions = _table_definitions(schema_files[0])
    paths = {table: _data_files(directory, table) for table in definitions}
    if missing := [f"{table}.dat" for table in paths if not paths[table]]:
        raise BenchError(f"{directory}: missing {', '.join(missing)}")

    def fill(server: Server) -> None:
        for table, definition in definitions.items():
            progress(f"  {table}")
            try:
                server.execute(definition)
            except psycopg.ProgrammingError as error:
                raise BenchError(f"{schema_files[0]}: {table}: {message_of(error)}") from None
            for path in paths[table]:
                load_tbl(server, table, path, may_be_latin1=table == "customer")

    identities = [file_identity(path) for files in paths.values() for path in files]
    return Dataset("tpcds", [definitions, identities], fill)


def _table_definitions(path: Path) -> dict[str, str]:
    """Leaves out every other statement, so the tables have no index but their primary keys."""
    statements = sqlfile.split_statements(sqlfile.read_text(path), str(path))
    definitions = {found[1].lower(): s for s in statements if (found := _CREATE_TABLE.match(s))}
    definitions.pop(_UNREAD_TABLE, None)
    if not definitions:
        raise BenchError(f"{path}: the file creates no table")
    return definitions


def _data_files(directory: Path, table: str) -> list[Path]:
    """TABLE.dat, or the TABLE_CHILD_CHILDREN.dat that dsdgen -parallel writes."""
    paths = _files(directory, rf"{table}(_\d+_\d+)?\.dat")
    runs = {re.sub(r"_\d+(_\d+)$", r"\1", path.stem): path for path in paths}
    if len(runs) > 1:
        one, other, *_ = runs.values()
        raise BenchError(f"{one} and {other} come from different runs of dsdgen; remove one")
    return paths


def queries(directory: Path) -> list[Query]:
    """The first statement of each template.  A file of its own comes before one of a stream."""
    files = [_templates_in(path) for path in _files(directory, _QUERY_FILE)]
    if not files:
        raise BenchError(f"{directory}: missing query_0.sql, or query1.sql to query99.sql")
    chosen: dict[int, str] = {}
    for templates in sorted(files, key=lambda templates: len(templates) > 1):
        chosen = templates | chosen
    return [Query(f"ds{n}", _in_common_dialect(n, chosen[n])) for n in sorted(chosen)]


def _templates_in(path: Path) -> dict[int, str]:
    """Goes by the comments that dsqgen writes, or by the file's name if it has none."""
    text = sqlfile.read_text(path)
    whole = sqlfile.parse_queries(text, str(path))  # Its messages have the file's line numbers.
    _, *marked = _TEMPLATE_MARK.split(text)
    if marked:
        parts = list(zip(map(int, marked[::2]), marked[1::2], strict=True))
    else:
        parts = [(int(re.findall(r"\d+", path.name)[0]), text)]
        if parts[0][0] not in _TEMPLATES or len(whole) > 2:
            raise BenchError(
                f'{path}: no comment "-- start query ... using template queryN.tpl" tells the '
                "templates apart; have the dialect's _BEGIN write one, or save each as queryN.sql"
            )

    templates: dict[int, str] = {}
    for number, part in parts:
        statements = sqlfile.split_statements(part, str(path))
        if not statements:
            raise BenchError(f"{path}: query {number} is empty")
        if re.search(r"(?i)\bselect\s+top\s+\d|\brownum\s*<=", statements[0]):
            raise BenchError(f"{path}: query {number} needs LIMIT; run dsqgen -dialect netezza")
        templates.setdefault(number, statements[0])
    return templates


def _in_common_dialect(template: int, sql: str) -> str:
    """Rewrites what PostgreSQL or DuckDB refuses, and leaves alone what the user has rewritten."""
    sql = re.sub(r"(?i)([-+]\s*\d+)\s+days(?=\s*\))", r"\1", sql)
    sql = re.sub(r"(?i)(\)\s*)(at|returns)(?=\s*,)", lambda m: f'{m[1]}"{m[2].lower()}"', sql)
    body, order_by, limit = sqlfile.split_ordering(sql)
    if template in _ORDERED_BY_ALIAS and order_by:
        return f"select * from ({body}) unordered\n{order_by}{limit}"
    return sql
