"""Loads the official generator's .tbl files: one row a line, "|" between fields, no quoting."""

import re
from collections.abc import Iterator
from pathlib import Path

import psycopg

from .common import BenchError, undecodable
from .dataset import CHUNK_BYTES, copy_in
from .server import Server, message_of

_MAX_LINE_LENGTH = 4096
_KEY_POSITIONS = {"ps_suppkey": 1, "l_linenumber": 3}  # other key columns come first
_ISO_DATE = re.compile(r"\s*\d{4}-\d\d-\d\d\s*")


def load_tbl(server: Server, table: str, path: Path) -> None:
    columns = server.execute(
        "SELECT atttypid = 'date'::regtype FROM pg_attribute "
        "WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum",
        (table,),
    ).fetchall()
    dates = [i for i, (is_date,) in enumerate(columns) if is_date]
    blank_lines: list[int] = []
    try:
        text = _copy_text(path, len(columns), dates, blank_lines)
        copy_in(server, table, "DELIMITER '|', NULL ''", text)
    except (psycopg.DataError, psycopg.IntegrityError) as error:
        # The context reads "COPY table, line N..." in English, and has N first in any language.
        row = re.search(r"\d+", error.diag.context or "")
        if row is None:
            raise
        line = int(row[0])
        for blank in blank_lines:
            line += blank <= line
        raise BenchError(f"{path}:{line}: {message_of(error)}") from None


def duplicate_key_error(path: Path, error: psycopg.Error) -> BenchError:
    """Finds the line that repeats the key which stopped an index build."""
    found = re.search(r"\((.*)\)=\((.*)\)", error.diag.message_detail or "")
    if found:
        columns = [_KEY_POSITIONS.get(name, 0) for name in found[1].split(", ")]
        key = [int(value) for value in found[2].split(", ")]
        rows = ((number, line.split("|")) for number, line in _lines(path) if "|" in line)
        lines = [n for n, fields in rows if [float(fields[i]) for i in columns] == key]
        if len(lines) > 1:
            return BenchError(f"{path}:{lines[1]}: repeats the key of line {lines[0]}")
    return BenchError(f"{path}: {message_of(error)}")


def _copy_text(
    path: Path, ncolumns: int, date_columns: list[int], blank_lines: list[int]
) -> Iterator[bytes]:
    """The file in COPY's text format.  The numbers of the lines left out go to blank_lines."""
    chunk: list[str] = []
    size = rows = 0
    for number, line in _lines(path):
        if not line.strip(" \t\x1a"):
            blank_lines.append(number)
            continue
        try:
            chunk.append(_row(line, ncolumns, date_columns))
        except ValueError as problem:
            raise BenchError(f"{path}:{number}: {problem}") from None
        rows += 1
        size += len(line)
        if size >= CHUNK_BYTES:
            yield "".join(chunk).encode()
            chunk, size = [], 0
    if rows == 0:
        raise BenchError(f"{path}:1: the file holds no rows")
    yield "".join(chunk).encode()


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    number = 0
    try:
        with path.open(encoding="utf-8-sig") as text:
            for number, line in enumerate(iter(lambda: text.readline(_MAX_LINE_LENGTH), ""), 1):
                if len(line) == _MAX_LINE_LENGTH:
                    raise BenchError(f"{path}:{number}: the line is longer than any row can be")
                yield number, line.removesuffix("\n")
    except UnicodeDecodeError as error:
        raise undecodable(path, error, lines_read=number) from None


def _row(line: str, ncolumns: int, date_columns: list[int]) -> str:
    if "\0" in line:
        raise ValueError("the line holds a zero byte")
    fields = line.split("|")
    # Every table ends with a comment, which is never empty: this is the trailing separator.
    if len(fields) > 1 and (not fields[-1] or len(fields) > ncolumns and fields[-1].isspace()):
        fields.pop()
    if len(fields) != ncolumns:
        raise ValueError(f'expected {ncolumns} fields separated by "|", found {len(fields)}')
    for i in date_columns:
        # The server would read 01/02/1995 in whichever way its DateStyle says.
        if not _ISO_DATE.fullmatch(fields[i]):
            raise ValueError(f"expected a date as YYYY-MM-DD, found {fields[i]!r}")
    return "|".join(fields).replace("\\", "\\\\") + "\n"
