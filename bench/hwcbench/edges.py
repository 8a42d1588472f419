"""Edges: queries in which batches have little or nothing to gain, and must not lose."""

from .common import read_sql
from .dataset import schema_name, sql_dataset
from .session import Session
from .sqlfile import fill_in, parse_queries
from .suite import Job, Suite, Target

_ROWS_AT_SCALE_1 = 2_000_000
_PARTITIONS_AT_SCALE_1 = 1000


def suite(session: Session) -> Suite:
    scale = session.options.scale
    sizes: dict[str, float] = {
        "rows": max(1000, round(_ROWS_AT_SCALE_1 * scale)),
        "partitions": max(2, round(_PARTITIONS_AT_SCALE_1 * min(scale, 1))),
    }
    data = sql_dataset(schema_name("edges", scale), "edges/load.sql", sizes)
    queries = parse_queries(fill_in(read_sql("edges/queries.sql"), sizes), "queries.sql")
    jobs = [Job(query, data, Target()) for query in queries]
    return Suite("edges", f"Edges, scale {scale:g}", jobs, with_duckdb=False)
