"""Loads the official generators' .tbl and .dat files: one row a line, "|" between fields, no quoting."""

import collections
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


def load_tbl(server: Server, table: str, path: Path, *, may_be_latin1: bool = False) -> None:
    columns = server.execute(
        "SELECT atttypid = 'date'::regtype FROM pg_attribute "
        "WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum",
        (table,),
    ).fetchall()
    dates = [i for i, (is_date,) in enumerate(columns) if is_date]
    blank_lines: list[int] = []
    encoding = "latin-1" if may_be_latin1 and not _is_utf8(path) else "utf-8-sig"
    try:
        text = _copy_text(path, encoding, len(columns), dates, blank_lines)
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
    path: Path, encoding: str, ncolumns: int, date_columns: list[int], blank_lines: list[int]
) -> Iterator[bytes]:
    """The file in COPY's text format.  The numbers of the lines left out go to blank_lines."""
    chunk: list[str] = []
    size = rows = 0
    terminated = False
    for number, line in _lines(path, encoding):
        if not line.strip(" \t\x1a"):
            blank_lines.append(number)
            continue
        if rows == 0:
            terminated = line.count("|") == ncolumns
        try:
            chunk.append(_row(line, ncolumns, date_columns, terminated))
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


def _is_utf8(path: Path) -> bool:
    try:
        collections.deque(_lines(path), maxlen=0)
    except BenchError:
        return False
    return True


def _lines(path: Path, encoding: str = "utf-8-sig") -> Iterator[tuple[int, str]]:
    number = 0
    try:
        with path.open(encoding=encoding) as text:
            for number, line in enumerate(iter(lambda: text.readline(_MAX_LINE_LENGTH), ""), 1):
                if len(line) == _MAX_LINE_LENGTH:
                    raise BenchError(f"{path}:{number}: the line is longer than any row can be")
                yield number, line.removesuffix("\n")
    except UnicodeDecodeError as error:
        raise undecodable(path, error, lines_read=number) from None


def _row(line: str, ncolumns: int, date_columns: list[int], terminated: bool) -> str:
    """If the file's rows are terminated by "|", a last one never stands before a null."""
    if "\0" in line:
        raise ValueError("the line holds a zero byte")
    nfields = line.count("|") + 1
    start, bar, last = line.rpartition("|")
    if bar and (terminated and not last or nfields > ncolumns and not last.strip()):
        line, nfields = start, nfields - 1
    if nfields != ncolumns:
        raise ValueError(f'expected {ncolumns} fields separated by "|", found {nfields}')
    fields = line.split("|") if date_columns else []
    for i in date_columns:
        # The server would read 01/02/1995 in whichever way its DateStyle says.
        if fields[i] and not _ISO_DATE.fullmatch(fields[i]):
            raise ValueError(f"expected a date as YYYY-MM-DD, found {fields[i]!r}")
    return line.replace("\\", "\\\\") + "\n"
