"""Decides whether two query results are the same answer.

Values are compared as the server prints them, so 1.0 differs from 1.00.  Only what SQL leaves open
may differ: the order of rows that ORDER BY does not tell apart, and the last digits of floats,
which depend on the order of summing.
"""

import collections
import math
from dataclasses import dataclass

from .sqlfile import order_by_keys

Row = tuple[bytes | None, ...]

_FLOAT4, _FLOAT8 = 700, 701
_TOLERANCE_BY_TYPE = {_FLOAT4: 1e-4, _FLOAT8: 1e-9}


@dataclass(frozen=True)
class Answer:
    names: list[str]
    types: list[int]
    rows: list[Row]


def difference(stock: Answer, other: Answer, sql: str) -> str | None:
    """Describes the first difference that SQL does not allow."""
    if (stock.names, stock.types) != (other.names, other.types):
        return "the columns differ"
    if len(stock.rows) != len(other.rows):
        return f"{len(other.rows)} rows, where stock has {len(stock.rows)}"
    if stock.rows == other.rows:
        return None

    every_column = list(range(len(stock.types)))
    in_order = _first_mismatch(stock.rows, other.rows, stock.types, every_column)
    if in_order is None:
        return None
    if mismatch := _first_mismatch(_sorted(stock), _sorted(other), stock.types, every_column):
        return mismatch
    keys = _sort_columns(sql, stock.names)
    if keys is None:
        return f"same rows in another order (if these tie, extend the ORDER BY): {in_order}"
    if mismatch := _first_mismatch(stock.rows, other.rows, stock.types, keys):
        return f"same rows in a wrong order: {mismatch}"
    return None


def differs_only_in_ties(other: Answer, ascending: Answer, descending: Answer) -> bool:
    """Whether ORDER BY allows these rows, in this order, at the start of the result.

    The last two answers are stock's, without a LIMIT, and with the ties ordered by all columns in
    either direction.  So a run of tied rows ends where both have returned the same rows.
    """
    unmatched: collections.Counter[Row] = collections.Counter()
    start = 0
    for end, (up, down) in enumerate(zip(ascending.rows, descending.rows, strict=False), 1):
        for row, step in ((up, 1), (down, -1)):
            unmatched[row] += step
            if not unmatched[row]:
                del unmatched[row]
        if not unmatched:
            found, tied = (collections.Counter(a.rows[start:end]) for a in (other, ascending))
            if found - tied:
                return False
            start = end
    return start >= len(other.rows)


def _sort_columns(sql: str, names: list[str]) -> list[int] | None:
    """The result columns that the query orders by; None if it orders by something else too."""
    columns = []
    for key in order_by_keys(sql):
        name = key.rpartition(".")[2].strip('"')
        if key.isdecimal():
            columns.append(int(key) - 1)
        elif names.count(name) == 1:
            columns.append(names.index(name))
        else:
            return None
    return columns


def _sorted(answer: Answer) -> list[Row]:
    """Floats come last in the key, so that their last digits do not decide the order."""
    floats = [i for i, oid in enumerate(answer.types) if oid in _TOLERANCE_BY_TYPE]
    exact = [i for i in range(len(answer.types)) if i not in floats]

    def number(value: bytes | None) -> tuple[bytes, float]:
        return (value or b"NULL", 0) if value in (None, b"NaN") else (b"", float(value or 0))

    return sorted(
        answer.rows,
        key=lambda row: ([repr(row[i]) for i in exact], [number(row[i]) for i in floats]),
    )


def _first_mismatch(
    stock: list[Row], other: list[Row], types: list[int], columns: list[int]
) -> str | None:
    for expected, found in zip(stock, other, strict=True):
        if not all(_same_value(expected[i], found[i], types[i]) for i in columns):
            return f"{_show(found)}, where stock has {_show(expected)}"
    return None


def _same_value(a: bytes | None, b: bytes | None, oid: int) -> bool:
    if a == b or a is None or b is None or oid not in _TOLERANCE_BY_TYPE:
        return a == b
    return math.isclose(float(a), float(b), rel_tol=_TOLERANCE_BY_TYPE[oid])


def _show(row: Row) -> str:
    values = ("NULL" if v is None else v[:60].decode(errors="replace") for v in row)
    return f"({', '.join(values)})"
