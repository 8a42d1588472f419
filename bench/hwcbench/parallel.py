"""hwc with workers against hwc without, on the queries of other suites.  Stock does not run.

A machine with few cores cannot time many workers.  But it can count their CPU time, and with a
leader that does not take part, that leader's CPU time is the work that is not divided.
"""

import contextlib
import re
from dataclasses import dataclass, replace

import psycopg

from . import analyst, dataset, duck, operators, tpcds, tpch
from .common import Settings, progress
from .measure import Measurement
from .results import SERIAL, Case, Section, Timing, counted_side, timed_side
from .server import Server
from .session import Session
from .suite import Job, Suite, load_suite, workers_setting

_TIMED_WORKERS = [1, 2]
_COUNTED_WORKERS = [8, 16]

_NAMED_TARGET = 1.7
_NAMED = (
    "join.large", "agg.many", "agg.distinct", "sort.int", "sort.text",
    "analyst.moving", "analyst.running", "analyst.latest", "analyst.top_three",
)  # fmt: skip
_MEAN_TARGETS = {"tpch": 1.6, "tpcds": 1.6}
_DUCKDB_TARGETS = {"tpch": 1.5}

_MS_PER_TICK = 10  # Linux reports times in hundredths of a second on every architecture we run on.


def suites(session: Session) -> list[Suite]:
    """Those with a query that was asked for."""
    builders = [operators.suite, analyst.suite, tpch.suite]
    if session.options.tpcds_dir:
        builders.append(tpcds.suite)
    found = []
    for suite in (build(session) for build in builders):
        if jobs := [job for job in suite.jobs if session.selects(job.query.name)]:
            found.append(replace(suite, jobs=jobs, with_duckdb=suite.name in _DUCKDB_TARGETS))
    return found


def _cpu_ms(server: Server) -> tuple[float, float]:
    """So far: of this backend and the postmaster, and of the postmaster's ended children."""

    def read(path: str) -> list[str]:
        text: str = server.value("SELECT pg_read_file(%s)", (f"/proc/{path}",))
        return text.rpartition(")")[2].split()

    postmaster = read("self/stat")[1]
    own_ns = sum(int(read(f"{process}/schedstat")[0]) for process in ("self", postmaster))
    return own_ns / 1e6, sum(map(int, read(f"{postmaster}/stat")[13:15])) * _MS_PER_TICK


def _countable_workers(session: Session) -> list[int]:
    server = session.server
    try:
        _cpu_ms(server)
    except psycopg.Error:
        session.skip(["CPU times"], "this role cannot read the server's /proc")
        return []
    # The logical replication launcher has one of the slots.
    free = int(server.value("SHOW max_worker_processes")) - 1
    if missing := [f"{workers} workers" for workers in _COUNTED_WORKERS if workers > free]:
        session.skip(missing, f"max_worker_processes leaves room for {free}")
    return sorted({min(workers, free) for workers in _COUNTED_WORKERS} - {0, -1})


@dataclass
class _Comparison(Measurement):
    timed: tuple[int, ...] = ()
    counted: tuple[int, ...] = ()

    baseline = SERIAL

    def __post_init__(self) -> None:
        super().__post_init__()
        self._sides = {SERIAL: workers_setting(0)}
        self._sides |= {timed_side(workers): workers_setting(workers) for workers in self.timed}
        self._sides |= {
            counted_side(workers): workers_setting(workers)
            | {
                "max_parallel_workers": str(workers),
                "parallel_leader_participation": "off",
                "parallel_setup_cost": "0",  # or hwc would plan no more workers than cores
            }
            for workers in self.counted
        }
        self._twins: dict[str, str] = {}

    def _settings_of(self, variant: str) -> Settings:
        return {"hwc.enable": "on"} | self._sides[variant]

    def _plan(self) -> None:
        """The plans depend on what is cached.  Two sides with the same plan are timed as one."""
        for _ in range(self.method.warmup):
            self._run(SERIAL, Timing())
        self.method = replace(self.method, warmup=0, stock_warmup=0)

        sides_by_plan: dict[str, str] = {}
        for side in self._sides:
            plan = self._explain(side)
            shape = re.sub(r"\(cost=.*", "", plan)
            if side in map(timed_side, self.timed):
                self._twins[side] = sides_by_plan.setdefault(shape, side)
            if self._twins.get(side, side) == side:
                self._case.timings[side] = Timing(plan=plan)

    def _plan_again(self) -> None:
        for side, twin in self._twins.items():
            self._case.timings[side] = self._case.timings[twin]

    def _is_noisy(self) -> bool:
        ratio = self._case.speedup(SERIAL, timed_side(self.timed[0]))
        return ratio is not None and ratio.uncertainty > self.method.noise

    def _run(self, variant: str, timing: Timing) -> float | None:
        if not self.counted:
            return super()._run(variant, timing)
        self._switch_to(variant)
        before = _cpu_ms(self.server)
        ms = super()._run(variant, timing)
        if ms is not None:
            leader, workers = (b - a for a, b in zip(before, _cpu_ms(self.server), strict=True))
            timing.leader_cpu_ms.append(leader)
            timing.cpu_ms.append(leader + (workers if variant != SERIAL else 0))
        return ms


def _report_progress(case: Case, side: str) -> None:
    outcome = f"FAILED: {case.failure}" if case.failure else "timed out"
    if ratio := case.speedup(SERIAL, side):
        times = f"serial {case.median(SERIAL):.1f} ms, {side} {case.median(side):.1f} ms"
        outcome = f"{times}, {ratio.value:.2f}x"
    progress(f"  {case.name}: {outcome}")


def run(session: Session, chosen: list[Suite]) -> None:
    has_named = any(job.query.name in _NAMED for suite in chosen for job in suite.jobs)
    counted = _countable_workers(session) if has_named and session.options.counts_cpu else []
    for suite in chosen:
        load_suite(session, suite)
        _run_suite(session, suite, tuple(counted))


def _run_suite(session: Session, suite: Suite, counted: tuple[int, ...]) -> None:
    server, options = session.server, session.options
    timed = tuple([workers for workers in options.workers if workers] or _TIMED_WORKERS)
    method = replace(options.method, stock_warmup=options.method.warmup, predictions=False)
    section = Section(suite.name, suite.title, suite.settings | options.settings, method.describe())
    if timed[0] == 1:
        section.mean_target = _MEAN_TARGETS.get(suite.name)
        section.duckdb_target = _DUCKDB_TARGETS.get(suite.name)
    session.run.parallel.append(section)
    progress(f"With workers: {suite.title}")

    def measure(job: Job, schema: str, peer: duck.DuckSession | None) -> Case:
        is_named = job.query.name in _NAMED
        settings = section.settings | {"search_path": schema}
        case = _Comparison(
            server, method, job.query, settings, peer, job.staging,
            timed=timed, counted=counted if is_named else (),
        ).run()  # fmt: skip
        case.target = _NAMED_TARGET if is_named and timed[0] == 1 else None
        return case

    for data in {job.data.schema: job.data for job in suite.jobs if job.data}.values():
        section.notes += dataset.warm(server, data.schema)
        with contextlib.ExitStack() as peers:
            peer = None
            if suite.with_duckdb and options.duckdb:
                copy = duck.provide_copy(options.duckdb, server, data)
                peer = duck.DuckSession(options.duckdb, copy, threads=timed[0] + 1)
                peers.callback(peer.close)
            for job in suite.jobs:
                if job.data is data:
                    section.cases.append(measure(job, data.schema, peer))
                    _report_progress(section.cases[-1], timed_side(timed[0]))
