"""Edges: queries in which batches have little or nothing to gain, and must not lose."""

from functools import partial

from . import eviction
from .common import read_sql
from .dataset import Dataset, schema_name, sql_dataset
from .measure import Staging
from .server import Server
from .session import Session
from .sqlfile import Query, fill_in, parse_queries
from .suite import Job, Suite, Target

_ROWS_AT_SCALE_1 = 2_000_000
_PARTITIONS_AT_SCALE_1 = 1000

# Parts of queries that are too long to write out
_LONG_EXPRESSIONS = {
    "recode": " ".join(f"when {i} then {(i + 1) % 50}" for i in range(50)),
    "long_case": " ".join(f"when {i} then {i}" for i in range(10_000)),
    "pivot": ", ".join(f"sum(case when ended = {i} then 1 else 0 end)" for i in range(1500)),
}

Sizes = dict[str, float]


def suite(session: Session) -> Suite:
    scale = session.options.scale
    sizes: Sizes = {
        "rows": max(1000, round(_ROWS_AT_SCALE_1 * scale)),
        "partitions": max(2, round(_PARTITIONS_AT_SCALE_1 * min(scale, 1))),
    }
    data = sql_dataset(schema_name("edges", scale), "edges/load.sql", sizes)
    jobs = [Job(query, data, Target()) for query in _queries("queries", sizes)]
    jobs += _awkward_jobs(scale, sizes) + _twin_jobs(scale, sizes) + _cold_jobs(session, sizes)
    return Suite("edges", f"Edges, scale {scale:g}", jobs, with_duckdb=False)


def _queries(name: str, sizes: Sizes) -> list[Query]:
    text = fill_in(read_sql(f"edges/{name}.sql"), {**sizes, **_LONG_EXPRESSIONS})
    return parse_queries(text, f"{name}.sql")


def _changed_dataset(name: str, schema: str, sizes: Sizes) -> Dataset:
    return sql_dataset(schema, f"edges/{name}_load.sql", sizes, f"edges/{name}_changes.sql")


def _awkward_jobs(scale: float, sizes: Sizes) -> list[Job]:
    data = _changed_dataset("awkward", schema_name("edges_awkward", scale), sizes)
    jobs = [Job(query, data, Target()) for query in _queries("awkward", sizes)]
    for name, function, inner_query in [
        (
            "loop.tiny",
            "join_tiny_tables",
            "select a.kind, count(*) from tiny a join tiny b using (id) group by 1 order by 2",
        ),
        ("loop.first_row", "find_first_steps", "select id from step where state = 1"),
    ]:
        query = Query(name, f"select {function}()")
        jobs.append(Job(query, data, Target(), staging=Staging(explained=inner_query)))
    return [*jobs, _insert_job(data, int(sizes["rows"]))]


def _insert_job(data: Dataset, rows: int) -> Job:
    """Looks up each new key in the index that it is appended to."""

    def refill(server: Server) -> str:
        server.execute(
            f"TRUNCATE ledger; INSERT INTO ledger SELECT generate_series(-{rows // 4}, 0); "
            "ANALYZE ledger"
        )
        return ""

    keys = f"select string_agg(i::text, ',') from generate_series(1, {rows // 20}) i"
    insert = (
        "insert into ledger select id "
        f"from (select x::int as id from string_to_table(({keys}), ',') x offset 0) new "
        "where not exists (select from ledger where id = new.id) returning id"
    )
    staging = Staging(before_each_run=refill, writes=True)
    return Job(Query("insert.missing", insert), data, Target(), staging=staging)


def _twin_jobs(scale: float, sizes: Sizes) -> list[Job]:
    stock, hwc = (
        _changed_dataset("twin", schema_name("edges_twin", side, scale), sizes)
        for side in ("stock", "hwc")
    )
    staging = Staging(stock_twin=stock)
    return [Job(query, hwc, Target(), staging=staging) for query in _queries("twin", sizes)]


def _cold_jobs(session: Session, sizes: Sizes) -> list[Job]:
    queries = [query for query in _queries("cold", sizes) if session.selects(query.name)]
    if reason := eviction.obstacle(session.server):
        session.skip([query.name for query in queries], reason)
        return []
    if queries:
        session.server.execute("CREATE EXTENSION IF NOT EXISTS pg_buffercache SCHEMA public")
    schema = schema_name("edges_cold", session.options.scale)
    data = sql_dataset(schema, "edges/cold_load.sql", sizes)
    for query in queries:
        query.settings["hwc.enable_cache"] = "off"  # or hwc would find the table in memory
    staging = Staging(before_each_run=partial(eviction.evict, schema=schema))
    return [Job(query, data, Target(), staging=staging) for query in queries]
