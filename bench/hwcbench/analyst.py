"""Analysts' queries, on a database as most are: default memory, ICU, and recent updates."""

from .common import read_sql
from .dataset import schema_name, sql_dataset
from .session import Session
from .sqlfile import fill_in, parse_queries
from .suite import DEFAULT_SETTINGS, Job, Suite, Target

_ROWS_AT_SCALE_1 = {"flights": 3_000_000, "bookings": 1_000_000, "customers": 200_000}
_LEAST_GAIN = 1.5

# It takes under a millisecond, and stays with core.
_FAST_QUERY = "analyst.keyset"


def suite(session: Session) -> Suite:
    scale = session.options.scale
    sizes: dict[str, float] = {
        table: max(200, round(rows * scale)) for table, rows in _ROWS_AT_SCALE_1.items()
    }
    schema = schema_name("analyst", scale)
    data = sql_dataset(schema, "analyst/load.sql", sizes, "analyst/changes.sql")
    queries = parse_queries(fill_in(read_sql("analyst/queries.sql"), sizes), "queries.sql")
    jobs = [
        Job(query, data, None if query.name == _FAST_QUERY else Target(_LEAST_GAIN))
        for query in queries
    ]
    title = f"Analysts' queries, scale {scale:g}"
    return Suite("analyst", title, jobs, DEFAULT_SETTINGS, with_duckdb=False)
