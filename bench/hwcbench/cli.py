"""The commands of hwc-bench.

The exit status is 0 if every answer was stock's, 1 if a run failed, and 2 if it could not start.
A missed speed target is reported but does not fail a run.
"""

import collections
import dataclasses
import datetime
import io
import shutil
import signal
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psycopg

from . import (
    analyst,
    arguments,
    duck,
    edges,
    lookups,
    operators,
    overhead,
    page,
    parallel,
    published,
    remote,
    render,
    results,
    shards,
    shop,
    sweeps,
    tpcc_shards,
    tpcds,
    tpch,
    writes,
)
from .cache import CacheSuite
from .common import BUILD_DIR, WORKERS_SETTING, BenchError, progress
from .measure import Method
from .results import Run
from .server import Server, drop_own_database, message_of, open_own_database
from .session import Options, Session
from .sqlfile import read_queries
from .suite import (
    DEFAULT_WORKERS,
    POSTGRESQL_DEFAULTS,
    Job,
    Suite,
    at_defaults,
    load_suite,
    run_suite,
)
from .tables import comparison_tables
from .tpcc import Tpcc, analytic_queries

Step = Callable[[], None]


def main() -> int:
    args = arguments.parse(sys.argv[1:])
    commands = {
        "run": _run,
        "load": _run,
        "sql": _sql,
        "report": _report,
        "compare": _compare,
        "remote": _remote,
        "lookups": _remote,
        "published": _remote,
        "shards": _remote,
        "writes": _remote,
        "transactions": _remote,
        "drop": _drop,
    }
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal has every character
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return commands[args.command](args)
    except (BenchError, OSError, psycopg.Error) as error:
        print(f"hwc-bench: {_describe(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return message_of(error) if isinstance(error, psycopg.Error) else str(error)


def _wants_duckdb(args: Namespace) -> bool:
    return not (args.no_duckdb or args.predictions_only or args.command == "sql")


def _options(args: Namespace) -> Options:
    settings = (POSTGRESQL_DEFAULTS if args.defaults else {}) | dict(args.set)
    if WORKERS_SETTING in settings:
        raise BenchError(f"use --workers instead of setting {WORKERS_SETTING}")
    stock_warmup = 0 if args.predictions_only else args.warmup
    return Options(
        scale=args.scale,
        seed=args.seed,
        patterns=args.queries,
        workers=args.workers or ([DEFAULT_WORKERS] if args.defaults else []),
        settings=settings,
        method=Method(
            warmup=args.warmup,
            stock_warmup=stock_warmup if args.stock_warmup is None else args.stock_warmup,
            repetitions=args.repetitions,
            extra_repetitions=args.extra_repetitions,
            noise=args.noise / 100,
            timeout_seconds=args.timeout or arguments.TIMEOUT_SECONDS,
            jit=args.jit,
            strategies=args.strategies,
            predictions=args.predictions or args.predictions_only,
            only_reports=args.predictions_only,
            once_over_seconds=args.once_over,
        ),
        has_timeout=args.timeout is not None,
        reload=args.reload,
        secondary_indexes=not args.no_secondary_indexes,
        counts_cpu=not args.no_cpu_times,
        tbl_dir=args.tbl,
        tpcds_dir=args.tpcds,
        libc_locale=args.libc_locale,
        flights_dir=args.flights,
        duckdb=shutil.which("duckdb") if _wants_duckdb(args) else None,
        warehouses=args.warehouses,
        clients=sorted(args.clients),
        seconds=args.seconds,
        latency_limit=args.latency_limit,
    )


def _open_session(server: Server, options: Options, args: Namespace) -> Session:
    server.load_hwc()
    if args.calibrate or options.method.predictions:
        server.find_functions(may_create=args.command != "sql")
    if args.calibrate:
        server.execute(f"SELECT {server.function('hwc_calibrate')}()", ())
    with server.connection.transaction(force_rollback=True):
        server.set_local(options.settings)  # refuses a bad one before anything is loaded
    started = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
    run = Run(started, sys.argv[1:], server.environment(), server.recorded_settings())
    if options.duckdb:
        run.environment["DuckDB"] = duck.version(options.duckdb)
    session = Session(server, options, run)
    with server.connection.transaction():
        server.set_local({"jit": "on"})
        has_jit = server.value("SELECT pg_jit_available()")
        if args.defaults and not has_jit:
            run.environment["JIT"] = "not in this server, so jit = on does nothing"
        if options.method.jit and not has_jit:
            session.skip(["stock with JIT"], "the server has no JIT provider")
            method = dataclasses.replace(options.method, jit=False)
            session.options = dataclasses.replace(options, method=method)
    return session


def _run(args: Namespace) -> int:
    options = _options(args)
    if "tpcds" in args.suites and not args.tpcds:
        raise BenchError("tpcds needs --tpcds DIR, with the kit's tpcds.sql, data and queries")
    session = _open_session(open_own_database(args.database), options, args)
    only_load = args.command == "load"
    builders = {
        "tpch": tpch.suite,
        "tpcds": tpcds.suite,
        "operators": operators.suite,
        "sweeps": sweeps.suite,
        "analyst": analyst.suite,
        "shop": shop.suite,
        "edges": edges.suite,
    }
    steps: list[Step] = []
    for name in dict.fromkeys(args.suites or arguments.SUITES):
        if name in builders:
            suite = builders[name](session)
            if args.defaults:
                suite = at_defaults(suite)
            suite.jobs = [job for job in suite.jobs if session.selects(job.query.name)]
            if suite.jobs:
                steps.append(partial(load_suite if only_load else run_suite, session, suite))
        elif name == "parallel":
            chosen = parallel.suites(session)
            if only_load:
                steps += [partial(load_suite, session, each) for each in chosen]
            elif chosen:
                steps.append(partial(parallel.run, session, chosen))
        elif name == "cache":
            if (cache := CacheSuite(session)).is_selected:
                steps.append(cache.load if only_load else cache.run)
        elif name == "mixed":
            if queries := [query for query in analytic_queries() if session.selects(query.name)]:
                mixed: Step = partial(Tpcc(session).run_mixed, queries)
                steps.append(Tpcc(session).load if only_load else mixed)
        elif name == "tpcc":
            if session.selects("tpcc"):
                steps.append(Tpcc(session).load if only_load else Tpcc(session).sweep_clients)
        elif (names := list(filter(session.selects, overhead.STATEMENTS))) and not only_load:
            steps.append(partial(overhead.run, session, names))
    session.check_patterns()

    if only_load:
        for step in steps:
            step()
        return 0
    if not options.duckdb and _wants_duckdb(args):
        session.skip(["DuckDB"], "duckdb is not on PATH")
    return _measure(session, steps, args.output)


def _sql(args: Namespace) -> int:
    queries = [query for path in args.files for query in read_queries(path)]
    seen: collections.Counter[str] = collections.Counter()
    for query in queries:
        seen[query.name] += 1
        if seen[query.name] > 1:
            query.name += f" ({seen[query.name]})"

    session = _open_session(Server(), _options(args), args)
    jobs = [Job(query) for query in queries if session.selects(query.name)]
    session.check_patterns()
    title = f"Queries in {session.server.database}"
    suite = Suite("sql", title, jobs, settings={}, default_workers=None)
    return _measure(session, [partial(run_suite, session, suite)], args.output)


def _measure(session: Session, steps: list[Step], output: Path | None) -> int:
    """Takes the steps, and reports whatever was measured, however they end."""
    run = session.run
    output = output or BUILD_DIR / f"{datetime.datetime.fromisoformat(run.started):%Y%m%d-%H%M%S}"
    stem = str(output).removesuffix(".json").removesuffix(".html")
    json_path, html_path = Path(f"{stem}.json"), Path(f"{stem}.html")
    json_path.parent.mkdir(parents=True, exist_ok=True)
    if json_path.exists():
        results.load(json_path)  # replace only an earlier run
    results.save(run, json_path)
    try:
        for step in steps:
            step()
            results.save(run, json_path)
    except (BenchError, OSError, psycopg.Error) as error:
        run.errors.append(_describe(error))
    except KeyboardInterrupt:
        run.errors.append("interrupted")

    results.save(run, json_path)
    html_path.write_text(page.html([run]), encoding="utf-8")
    print(render.terminal(run), flush=True)
    progress(f"wrote {json_path} and {html_path}")
    return 1 if run.failures else 0


def _remote(args: Namespace) -> int:
    session = _open_session(open_own_database(args.database), _options(args), args)
    runners = {
        "remote": remote.run,
        "lookups": lookups.run,
        "published": published.run,
        "shards": shards.run,
        "writes": writes.run,
        "transactions": tpcc_shards.run,
    }
    return runners[args.command](session, args)


def _report(args: Namespace) -> int:
    runs = [results.load(path) for path in args.runs]
    if args.html:
        args.html.write_text(page.html(runs), encoding="utf-8")
    if args.chart:
        sections = [
            s
            for run in runs
            for s in run.sections
            if s.cases and s.suite not in ("cache", "sweeps", "edges")
        ]
        if not sections:
            raise BenchError("these runs hold no speed-ups to chart")
        if not (charts := page.load_charts()):
            raise BenchError(page.NO_CHARTS)
        args.chart.write_text(charts.speedups(sections), encoding="utf-8")
    if args.markdown:
        render.write_markdown(runs, args.markdown, args.chart)
    if not (args.markdown or args.html or args.chart):
        print("\n".join(map(render.terminal, runs)))
    return 0


def _compare(args: Namespace) -> int:
    tables = comparison_tables(results.load(args.old), results.load(args.new))
    print("\n".join(map(render.terminal_table, tables)))
    return 0


def _drop(args: Namespace) -> int:
    drop_own_database(args.database)
    return 0
