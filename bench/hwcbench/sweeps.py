"""Sweeps: one join or sort, with one property of its input varied at a time."""

from collections.abc import Iterator

from .dataset import Dataset, schema_name, sql_dataset
from .operators import row_counts
from .results import SweepPoint
from .session import Session
from .sqlfile import Query
from .suite import Job, Suite

SIZE_AXIS = "size, times the usual"
_SIZES = (0.01, 0.1, 1, 10)
_PERCENT_MATCHING = (0.1, 1, 10, 50, 100)
_ZIPF_EXPONENTS = (0, 0.5, 1, 1.5)
_PAYLOAD_BYTES = (8, 32, 128, 512)
_WIDE_ROWS_AT_SCALE_1 = 1_000_000
_RADIX_BITS = (2, 4, 6, 8, 10, 12)

_JOIN = "select sum(r.v::int8 + s.v) from r join s using (k)"
_WIDE_JOIN = "select count(*) from wide a join wide b on a.k = b.k and a.payload <= b.payload"


def suite(session: Session) -> Suite:
    scale = session.options.scale
    jobs = [*_size(scale), *_selectivity(scale), *_skew(scale), *_width(scale)]
    jobs += _radix_bits(scale)
    return Suite("sweeps", f"Sweeps, scale {scale:g}", jobs, with_duckdb=False)


def _job(series: str, axis: str, x: float, rows: float, sql: str, data: Dataset) -> Job:
    return Job(Query(f"{series}.{x:g}", sql), data, point=SweepPoint(series, axis, x, int(rows)))


def _join_tables(scale: float, zipf_exponent: float = 0) -> tuple[Dataset, float]:
    """Returns r and s, and their rows together."""
    rows = row_counts(scale)
    schema = schema_name("join", scale, "zipf", zipf_exponent)
    data = sql_dataset(schema, "operators/sweep_join.sql", rows | {"zipf": zipf_exponent})
    return data, rows["r_rows"] + rows["s_rows"]


def _size(scale: float) -> Iterator[Job]:
    for factor in _SIZES:
        data, rows = _join_tables(scale * factor)
        yield _job("size.join", SIZE_AXIS, factor, rows, _JOIN, data)
    for factor in _SIZES:
        counts = row_counts(scale * factor)
        data = sql_dataset(schema_name("sort", scale * factor), "operators/sweep_sort.sql", counts)
        sql = f"select k from (select * from t order by k offset {counts['t_rows'] - 1}) x"
        yield _job("size.sort", SIZE_AXIS, factor, counts["t_rows"], sql, data)


def _selectivity(scale: float) -> Iterator[Job]:
    data, rows = _join_tables(scale)
    for percent in _PERCENT_MATCHING:
        sql = f"{_JOIN} where r.v <= {round(row_counts(scale)['r_rows'] * percent / 100)}"
        yield _job("selectivity.join", "% of probe rows that match", percent, rows, sql, data)


def _skew(scale: float) -> Iterator[Job]:
    axis = "Zipf exponent of the keys"
    for exponent in _ZIPF_EXPONENTS:
        data, rows = _join_tables(scale, exponent)
        yield _job("skew.join", axis, exponent, rows, _JOIN, data)
    for exponent in _ZIPF_EXPONENTS:
        data, rows = _join_tables(scale, exponent)[0], row_counts(scale)["s_rows"]
        sql = f"select k from (select * from s order by k offset {rows - 1}) x"
        yield _job("skew.sort", axis, exponent, rows, sql, data)


def _width(scale: float) -> Iterator[Job]:
    rows = max(1, round(_WIDE_ROWS_AT_SCALE_1 * scale))
    queries = {
        "width.join": (2 * rows, _WIDE_JOIN),
        "width.sort": (rows, f"select * from wide order by k, v offset {rows - 1}"),
    }
    for series, (input_rows, sql) in queries.items():
        for width in _PAYLOAD_BYTES:
            schema = schema_name("wide", scale, "bytes", width)
            data = sql_dataset(schema, "operators/sweep_wide.sql", {"rows": rows, "bytes": width})
            yield _job(series, "payload bytes", width, input_rows, sql, data)


def _radix_bits(scale: float) -> Iterator[Job]:
    data, rows = _join_tables(scale)
    for bits in _RADIX_BITS:
        job = _job("bits.join", "radix bits", bits, rows, _JOIN, data)
        job.query.settings = {"hwc.join_strategy": "radix", "hwc.join_radix_bits": str(bits)}
        yield job
