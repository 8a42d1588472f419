"""Times look-ups in an indexed remote table against postgres_fdw, and a published table's plans.

Each statement is a transaction of its own.  They are run by a loop on the server, since the client
would take as long as a look-up does.  No foreign table is analysed for hwc_fdw.
"""

import contextlib
import statistics
import time
from argparse import Namespace
from collections.abc import Iterator

from psycopg import sql as pgsql

from . import remote, stats
from .cells import Table
from .common import progress
from .session import Session
from .suite import STANDARD_SETTINGS, workers_setting

_SCHEMA = "hwc_bench_lookups"
_ROWS = 2_000_000
_SAMPLE_SECONDS = 0.1

_LOAD = """
    CREATE SCHEMA {schema};
    CREATE TABLE {schema}.items AS
    SELECT i AS id, (i * 7919::int8 % ({rows} / 10))::int AS owner, i % 1000 AS price,
           md5(i::text) AS name
    FROM generate_series(1, {rows}) i;
    CREATE UNIQUE INDEX ON {schema}.items (id);
    CREATE INDEX ON {schema}.items (owner);
    ANALYZE {schema}.items"""
_KEYS = """
    CREATE TEMP TABLE {table} AS
    SELECT (i * 104729::int8 % ({rows} / 10))::int AS k FROM generate_series(1, {count}) i;
    ANALYZE {table}"""

_JOIN = "SELECT k, name FROM keys_{} JOIN items ON id = k"
_FIRST = "SELECT price FROM items WHERE owner = k ORDER BY id DESC LIMIT 1"
_QUERIES = {  # with their targets; $1 is a key
    "point": ("SELECT name FROM items WHERE id = $1", "0.95"),
    "join.1": (_JOIN.format(1), "0.95"),
    "join.20": (_JOIN.format(20), ""),
    "join.1000": (_JOIN.format(1000), "5"),
    "anti.1000": ("SELECT k FROM keys_1000 WHERE NOT EXISTS (SELECT FROM items WHERE id = k)", ""),
    "lateral.20": (f"SELECT k, price FROM keys_20, LATERAL ({_FIRST}) s", ""),
    "lateral.1000": (f"SELECT k, price FROM keys_1000, LATERAL ({_FIRST}) s", ""),
    "subquery.20": (f"SELECT k, ({_FIRST}) FROM keys_20", "0.95"),
}

_BEST = {"fetch_size": 10000, "async_capable": "true"}
_OURS = "tcp"
_SERVERS: dict[str, dict[str, object]] = {
    "postgres_fdw": _BEST | {"use_remote_estimate": "true"},
    "postgres_fdw_analysed": dict(_BEST),
    _OURS: {"transport": "tcp"},
}


@contextlib.contextmanager
def _committed_servers(reader: remote.Reader) -> Iterator[None]:
    try:
        for name, options in _SERVERS.items():
            reader.create_server(name, options)
        reader.connection.execute("ANALYZE hwc_bench_postgres_fdw_analysed.items")
        yield
    finally:
        for name in _SERVERS:
            drop = "DROP SERVER IF EXISTS {0} CASCADE; DROP SCHEMA IF EXISTS {0} CASCADE"
            reader.connection.execute(pgsql.SQL(drop).format(pgsql.Identifier(f"hwc_bench_{name}")))


def _use(reader: remote.Reader, server: str) -> None:
    reader.connection.execute(
        "SELECT set_config('search_path', %s, false)", [f"hwc_bench_{server}"]
    )


def _microseconds(reader: remote.Reader, server: str, statement: str, count: int) -> float:
    _use(reader, server)
    loop = f"DO $do$ BEGIN FOR i IN 1..{count} LOOP {statement}; COMMIT; END LOOP; END $do$"
    start = time.perf_counter()
    reader.connection.execute(loop, prepare=False)
    return (time.perf_counter() - start) * 1e6 / count


def _measure(reader: remote.Reader, statement: str) -> dict[str, str]:
    """Without remote estimates postgres_fdw may read the whole table, and is then left out."""
    first = {name: _microseconds(reader, name, statement, 1) for name in _SERVERS}
    warm = {
        name: _microseconds(reader, name, statement, 2)
        for name in _SERVERS
        if name != "postgres_fdw_analysed" or first[name] < 3 * first["postgres_fdw"] + 20000
    }
    samples: dict[str, list[float]] = {name: [] for name in warm}
    for number in range(reader.repetitions):
        for name in samples if number % 2 else reversed(samples):
            count = max(1, int(_SAMPLE_SECONDS * 1e6 / warm[name]))
            samples[name].append(_microseconds(reader, name, statement, count))
    ours = samples.pop(_OURS)
    best = min(samples.values(), key=statistics.median)
    return {
        "postgres_fdw µs": f"{statistics.median(best):,.0f}",
        "hwc_fdw µs": f"{statistics.median(ours):,.0f}",
        "gain": f"{stats.ratio(best, ours).value:.2f}",
    }


def _compare(session: Session, reader: remote.Reader) -> Table:
    result = Table("Look-ups in a remote index", [])
    for name, (sql, target) in _QUERIES.items():
        if not session.selects(name):
            continue
        progress(f"  {name}")
        answers = []
        for server in ("postgres_fdw", _OURS):
            _use(reader, server)
            answers.append(sorted(reader.connection.execute(sql.replace("$1", "7"), prepare=False)))
        if answers[0] != answers[1]:
            session.run.errors.append(f"{name} has another answer")
        for plan, statement in {
            "each time": f"EXECUTE $q${sql}$q$ USING i",
            "prepared": sql.replace("SELECT", "PERFORM", 1).replace("$1", "i"),
        }.items():
            row = {"query": name, "planned": plan}
            result.rows.append(row | _measure(reader, statement) | {"target": target})
    result.notes.append(
        f"Medians of {reader.repetitions} interleaved runs. postgres_fdw has use_remote_estimate "
        "or local statistics, whichever is faster."
    )
    return result


def _published(session: Session, reader: remote.Reader) -> Table:
    result = Table("A published table", [])
    query = "SELECT price, count(*), max(owner) FROM items GROUP BY 1"
    session.server.execute("SELECT public.hwc_publish(%s)", [f"{_SCHEMA}.items"])
    _use(reader, _OURS)
    reader.connection.execute("ALTER FOREIGN TABLE items OPTIONS (ADD published 'true')")
    for analysed in ("no", "yes"):
        plan = reader.connection.execute("EXPLAIN (FORMAT JSON) TABLE items").fetchall()[0][0]
        runs = [
            _microseconds(reader, _OURS, f"EXECUTE '{query}'", 1)
            for _ in range(reader.repetitions + 1)
        ]
        result.rows.append(
            {
                "analysed": analysed,
                "estimated rows": f"{plan[0]['Plan']['Plan Rows']:,}",
                "grouping ms": f"{statistics.median(runs[1:]) / 1000:.0f}",
            }
        )
        reader.connection.execute("ANALYZE items")
    return result


def run(session: Session, args: Namespace) -> int:
    schema = pgsql.Identifier(_SCHEMA)
    rows = max(int(_ROWS * session.options.scale), 10)
    drop = pgsql.SQL("DROP SCHEMA IF EXISTS {} CASCADE").format(schema)
    session.server.execute(drop)
    session.server.execute(pgsql.SQL(_LOAD).format(schema=schema, rows=rows))
    try:
        with remote.open_reader(session, args, {"items": _SCHEMA}) as reader:
            for setting in (STANDARD_SETTINGS | workers_setting(0)).items():
                reader.connection.execute("SELECT set_config(%s, %s, false)", setting)
            for count in (1, 20, 1000):
                table = pgsql.Identifier(f"keys_{count}")
                reader.connection.execute(
                    pgsql.SQL(_KEYS).format(table=table, rows=rows, count=count)
                )
            with _committed_servers(reader):
                tables = [_compare(session, reader)]
                if session.selects("published"):
                    tables.append(_published(session, reader))
    finally:
        session.server.execute(drop)
    session.check_patterns()
    return remote.report(session, tables)
