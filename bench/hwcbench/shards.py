"""Times queries over shards on this machine, through hwc_fdw and through postgres_fdw.

TPC-H's orders and lineitem are sharded by order key, so that they join in place.  The operators'
tables are sharded by another column than they are joined and grouped by, so their rows must move.
"""

import collections
import statistics
import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psycopg

from . import dataset, operators, render, stats, tpch
from .cells import Table, number
from .common import BENCH_DIR, BenchError, Settings, progress, read_sql
from .session import Session
from .shard_layout import SETTINGS, Keys, Layout, shard_servers
from .sqlfile import Query, fill_in, parse_queries, read_queries

# join.large also runs in the ways that the model may not choose.
_AS_CHOSEN = {"hwc.join_strategy": "auto", "hwc.enable_shuffle": "on"}
_OTHER_WAYS = {
    "join.large": {
        "join.large, exchanged": _AS_CHOSEN | {"hwc.join_strategy": "radix"},
        "join.large, pulled": _AS_CHOSEN | {"hwc.enable_shuffle": "off"},
    }
}
_USUAL_QUERIES = ("filtered", "q1", "q3", "q6", "q12", "join.large", "agg.many")
_EXCHANGING_QUERIES = ("join.large", "join.skew", "join.selective", "agg.many")
_TARGETS = {"filtered": 8, "join.large": 15, "join.large, exchanged": 15}
_LOOPBACK_BYTES = Path("/sys/class/net/lo/statistics/rx_bytes")

# The modelled clusters have a machine for each shard.
_MACHINES = (8, 16, 32, 64)
_GIGABITS = (10, 100)
_BYTES_PER_MS_AND_GIGABIT = 125_000
_ROUND_TRIP_MS = 0.1
_START_MS_PER_SERVER = 0.2


@dataclass
class _Workload:
    data: dataset.Dataset
    tables: dict[str, Keys]
    queries: list[Query]


@dataclass
class _Runs:
    milliseconds: list[float] = field(default_factory=list)
    busiest_cpu_ms: list[float] = field(default_factory=list)
    bytes: int = 0
    rows: list[Any] = field(default_factory=list)


def _busiest(before: list[dict[int, float]], after: list[dict[int, float]]) -> float:
    return max(
        sum(ms - earlier.get(process, 0) for process, ms in later.items())
        for earlier, later in zip(before, after, strict=True)
    )


def _ways(query: Query) -> dict[str, Settings]:
    return {query.name: _AS_CHOSEN} | _OTHER_WAYS.get(query.name, {})


def _time(layout: Layout, query: Query, repetitions: int) -> dict[str, _Runs]:
    """Interleaved runs of postgres_fdw and of each way, after one to warm up.

    hwc_fdw gets another before that, since only a second scan fills the shards' caches.
    """
    ways = _ways(query)
    runs = {name: _Runs() for name in ("postgres_fdw", *ways)}
    layout.use("hwc_fdw")
    layout.coordinator.execute(query.sql)
    for repetition in range(repetitions + 1):
        # Memory that has lain idle during postgres_fdw's long run is slower to touch again.
        order = collections.deque(ways)
        order.rotate(repetition)
        for name in ("postgres_fdw", *order):
            run = runs[name]
            layout.use("hwc_fdw" if name in ways else "postgres_fdw")
            layout.coordinator.set_local(ways.get(name, _AS_CHOSEN))
            cpu = layout.cpu_ms()
            before = int(_LOOPBACK_BYTES.read_text())
            start = time.perf_counter()
            run.rows = layout.coordinator.execute(query.sql).fetchall()
            if repetition > 0:
                run.milliseconds.append((time.perf_counter() - start) * 1000)
                run.busiest_cpu_ms.append(_busiest(cpu, layout.cpu_ms()))
            run.bytes = int(_LOOPBACK_BYTES.read_text()) - before
    return runs


def _values(plan: Any, key: str) -> Iterator[Any]:
    """From anywhere in EXPLAIN's JSON."""
    if isinstance(plan, dict):
        if key in plan:
            yield plan[key]
        plan = list(plan.values())
    for part in plan if isinstance(plan, list) else []:
        yield from _values(part, key)


def _explain(layout: Layout, query: Query) -> Any:
    layout.use("hwc_fdw")
    return layout.coordinator.value(f"EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) {query.sql}")


def _coordinator_bytes(plan: Any) -> int:
    return sum([*_values(plan, "Bytes Received"), *_values(plan, "Bytes Through Coordinator")])


def _predicted_ms(layout: Layout, query: Query, condition: str = "true") -> float:
    function = layout.coordinator.function("hwc_perf")
    total = f"SELECT sum(predicted_ms) FILTER (WHERE {condition}) FROM {function}(%s)"
    return float(layout.coordinator.value(total, (query.sql,)) or 0)


def _shards_ms(layout: Layout, query: Query, plan: Any) -> float | None:
    """What the model gives all shards together for their scans, joins and groupings."""
    if any(_values(plan, "Shuffle Model")):
        # Such queries cannot run by themselves.  They do what one does on the whole tables.
        layout.coordinator.set_local({"search_path": layout.data.schema})
        return _predicted_ms(layout, query)

    # The shards are alike, so the first one's model prices the queries of all.
    with layout.servers[0].connect() as shard:
        priced = "SELECT sum(predicted_ms) FROM hwc_perf(%s, 0)"
        try:
            queries = _values(plan, "Remote SQL")
            return sum(float(shard.execute(priced, (sql,)).fetchall()[0][0]) for sql in queries)
        except psycopg.errors.UndefinedParameter:
            return None


def _shuffle_ms(terms: dict[str, float], machines: int, bandwidth: float) -> float:
    """The formula of src/cost/network.h."""
    pushed = terms["Coordinator Bytes"]
    among_shards = terms["Exchanged Bytes"] / machines + terms["Broadcast Bytes"] - pushed
    return (
        terms["Fixed Time"]
        + terms["Round Trips"] * _ROUND_TRIP_MS
        + terms["Time Per Machine"] * machines
        + terms["Divided Time"] / machines
        + (among_shards * (machines - 1) / machines + pushed * machines) / bandwidth
    )


def _predict(layout: Layout, query: Query, plan: Any) -> Iterator[dict[str, str]]:
    local = _predicted_ms(layout, query, "node_type !~ 'Foreign'")
    here = _predicted_ms(layout, query)
    if (remote := _shards_ms(layout, query, plan)) is None:
        return
    received = sum(_values(plan, "Bytes Received"))
    for gigabits in _GIGABITS:
        bandwidth = gigabits * _BYTES_PER_MS_AND_GIGABIT
        row = {"query": query.name, f"{len(layout.servers)} here": number(here)}
        row |= {"coordinator": number(local), "all shards": number(remote), "Gbit/s": str(gigabits)}
        for n in _MACHINES:
            shuffles = sum(_shuffle_ms(t, n, bandwidth) for t in _values(plan, "Shuffle Model"))
            shared = max(remote / n, received / bandwidth)
            row[f"{n} machines"] = number(local + shuffles + shared + n * _START_MS_PER_SERVER)
        yield row


def _workloads(session: Session) -> list[_Workload]:
    options = session.options
    text = fill_in(read_sql("operators/queries.sql"), operators.row_counts(options.scale))
    moving = {q.name: q for q in parse_queries(text, "queries.sql")}
    workloads = [
        _Workload(
            tpch.generated(options.scale, options.seed),
            {
                "orders": Keys("o_orderkey", "o_orderkey"),
                "lineitem": Keys("l_orderkey", "l_orderkey, l_linenumber"),
            },
            [q for f in ("filtered", "queries") for q in read_queries(BENCH_DIR / f"tpch/{f}.sql")],
        ),
        _Workload(
            operators.generated_tables(options.scale),
            {table: Keys("v") for table in ("r", "s", "skewed")},
            [moving[name] for name in _EXCHANGING_QUERIES],
        ),
    ]
    for workload in workloads:
        chosen = [q for q in workload.queries if session.selects(q.name)]
        workload.queries = [q for q in chosen if options.patterns or q.name in _USUAL_QUERIES]
    session.check_patterns()
    return [workload for workload in workloads if workload.queries]


def _compare(name: str, count: int, theirs: _Runs, ours: _Runs, plan: Any) -> dict[str, str]:
    runs = {"postgres_fdw": theirs, "hwc_fdw": ours}
    row = {"query": name, "servers": str(count)}
    row |= {f"{w} ms": number(statistics.median(run.milliseconds)) for w, run in runs.items()}
    gain = stats.ratio(theirs.milliseconds, ours.milliseconds)
    row |= {"gain": f"{gain.value:.1f}", "target": str(_TARGETS.get(name, ""))}
    row |= {f"{w} MB": number(run.bytes / 1e6) for w, run in runs.items()}
    return row | {
        "coordinator's MB": number(_coordinator_bytes(plan) / 1e6),
        "busiest shard's CPU ms": number(statistics.median(ours.busiest_cpu_ms)),
    }


def run(session: Session, args: Namespace) -> int:
    server = session.server
    if not server.is_local:
        raise BenchError("the shards run on this machine, so the server must too")
    server.find_functions(may_create=True)
    workloads = _workloads(session)
    for workload in workloads:
        session.provide(workload.data)

    measured = Table("Over shards on this machine (measured)", [])
    modelled = Table("hwc_fdw in ms (modelled, not measured)", [])
    expected: dict[str, list[Any]] = {}

    def time_query(layout: Layout, query: Query) -> None:
        progress(f"  {query.name}")
        count = len(layout.servers)
        if query.name not in expected:
            layout.use(None)
            expected[query.name] = server.execute(query.sql).fetchall()
        runs = _time(layout, query, args.repetitions)
        for name, way in _ways(query).items():
            if repr(runs[name].rows) != repr(expected[query.name]):
                session.run.errors.append(f"{name} differs over {count} servers")
            server.set_local(way)
            plan = _explain(layout, query)
            measured.rows.append(_compare(name, count, runs["postgres_fdw"], runs[name], plan))
            if count == max(args.servers) and way["hwc.enable_shuffle"] == "on":
                modelled.rows.extend(_predict(layout, Query(name, query.sql), plan))
        server.set_local(_AS_CHOSEN)

    buffers = f"{max(32, round(1500 * session.options.scale))}MB"
    settings = SETTINGS | {"shared_buffers": buffers, "max_wal_size": "4GB"}
    with shard_servers(max(args.servers), args.directory, settings) as servers:
        for workload in workloads:
            for count in sorted(args.servers):
                progress(f"{workload.data.schema} over {count} of the servers")
                layout = Layout(server, workload.data, workload.tables, servers[:count])
                layout.provide()
                with layout.attached():
                    for query in workload.queries:
                        time_query(layout, query)

    names = [row["query"] for row in measured.rows]
    measured.rows.sort(key=lambda row: names.index(row["query"]))
    measured.notes.append(
        f"Medians of {args.repetitions} interleaved runs. MB is all that crossed the loopback "
        "interface during the last. The servers share this machine's cores."
    )
    modelled.notes.append(
        "A cluster takes the coordinator's time, the shuffles, the longer of the shards' time "
        "divided by the machines and the result's time on the wire, and "
        f"{_START_MS_PER_SERVER} ms for each machine. A round trip takes {_ROUND_TRIP_MS} ms."
    )
    print(
        render.conditions(session.run), *map(render.terminal_table, (measured, modelled)), sep="\n"
    )
    print(*render.closing_notes(session.run), *session.run.errors, sep="\n")
    return 1 if session.run.errors else 0
