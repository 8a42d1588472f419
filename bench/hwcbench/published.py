"""Times queries over a published lineitem against stock PostgreSQL on the heap table itself.

The session's server has the table and runs stock's side.  See remote.py for the reader.
"""

import collections
import statistics
import time
from argparse import Namespace
from typing import Any

import psycopg
from psycopg import sql as pgsql

from . import dataset, remote, stats, tpch
from .cells import Table
from .common import BENCH_DIR, Settings, progress
from .session import Session
from .sqlfile import read_queries
from .suite import STANDARD_SETTINGS, workers_setting

_TARGETS = {"q6": "gain 8", "q1": "gain 15", "range": "moved 3%"}
_SIZE = "SELECT size FROM public.hwc_published WHERE relation = %s::regclass"

# lineitem is stored in the order of its key.
_MIDDLE_PERCENT = """
    SELECT format('SELECT * FROM lineitem WHERE l_orderkey BETWEEN %s AND %s',
                  max(l_orderkey) * 495 / 1000, max(l_orderkey) * 505 / 1000) FROM {}"""


def _run(
    connection: psycopg.Connection[Any], settings: Settings, sql: str
) -> tuple[float, list[Any]]:
    """The milliseconds until the client has the result, and its rows."""
    with connection.transaction(force_rollback=True):
        for setting in settings.items():
            connection.execute("SELECT set_config(%s, %s, true)", setting)
        start = time.perf_counter()
        cursor = connection.execute(sql, prepare=False)
        return (time.perf_counter() - start) * 1000, cursor.fetchall()


def _find_scan(plan: dict[str, Any]) -> dict[str, Any]:
    return plan if plan["Node Type"] == "Foreign Scan" else _find_scan(plan["Plans"][0])


def _measure(
    session: Session, reader: remote.Reader, transport: str, workers: int, name: str, sql: str
) -> dict[str, str]:
    settings = STANDARD_SETTINGS | workers_setting(workers)
    on_heap = settings | {"search_path": reader.schemas["lineitem"], "hwc.enable": "off"}
    on_image = settings | {"search_path": f"hwc_bench_{transport}"}
    sides = {"stock": (session.server.connection, on_heap), "image": (reader.connection, on_image)}

    samples: dict[str, list[float]] = {side: [] for side in sides}
    answers = {}
    for number in range(reader.repetitions + 1):
        for side in sides if number % 2 else reversed(sides):
            milliseconds, rows = _run(*sides[side], sql)
            answers[side] = collections.Counter(map(repr, rows))
            if number > 0:
                samples[side].append(milliseconds)
    if answers["image"] != answers["stock"]:
        session.run.errors.append(f"{name} has another answer over {transport}")

    _, explained = _run(*sides["image"], f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {sql}")
    scan = _find_scan(explained[0][0][0]["Plan"])
    return {
        "query": name,
        "workers": str(workers),
        "transport": transport,
        "stock ms": f"{statistics.median(samples['stock']):.0f}",
        "published ms": f"{statistics.median(samples['image']):.0f}",
        "gain": f"{stats.ratio(samples['stock'], samples['image']).value:.1f}",
        "MB moved": f"{scan['Bytes Received'] / 1e6:.1f}",
        "of the image": f"{scan['Bytes Received'] / scan['Image Bytes']:.1%}",
        "target": _TARGETS[name] if (transport, workers) == ("tcp", 0) else "",
    }


def _compare(session: Session, reader: remote.Reader, queries: dict[str, str]) -> Table:
    result = Table("A published lineitem against stock on the heap", [])
    for transport, options in remote.usable_transports(session, reader, pairs=1).items():
        foreign = pgsql.Identifier(f"hwc_bench_{transport}", "lineitem")
        prepare = "ALTER FOREIGN TABLE {0} OPTIONS (ADD published 'true')"
        with reader.servers({transport: options}):
            reader.connection.execute(pgsql.SQL(prepare).format(foreign))
            for workers in session.options.workers or [0]:
                for name, sql in queries.items():
                    progress(f"  {name} over {transport}")
                    result.rows.append(_measure(session, reader, transport, workers, name, sql))
    result.notes.append(
        f"Medians of {reader.repetitions} interleaved runs. The range is 1% of l_orderkey, with all "
        "columns, and stock has an index for it. Targets are for scale 1 on loopback."
    )
    return result


def run(session: Session, args: Namespace) -> int:
    server = session.server
    data = tpch.generated(session.options.scale, session.options.seed)
    session.provide(data)
    lineitem = pgsql.Identifier(data.schema, "lineitem")
    name = lineitem.as_string(server.connection)
    queries = {query.name: query.sql for query in read_queries(BENCH_DIR / "tpch/queries.sql")}
    queries["range"] = server.value(pgsql.SQL(_MIDDLE_PERCENT).format(lineitem))

    with remote.open_reader(session, args, {"lineitem": data.schema}) as reader:
        notes = dataset.warm(server, data.schema)
        start = time.perf_counter()
        server.execute("SELECT public.hwc_publish(%s)", [name])
        seconds = time.perf_counter() - start
        try:
            size = server.value(_SIZE, [name])
            table = _compare(session, reader, {query: queries[query] for query in _TARGETS})
        finally:
            server.execute("SELECT public.hwc_unpublish(%s)", [name])
    table.notes += [f"The image took {seconds:.1f} s to make, and has {size / 1e6:.0f} MB.", *notes]
    return remote.report(session, [table])
