"""Runs a suite of queries: serial and parallel, beside DuckDB, against their targets."""

import contextlib
from dataclasses import dataclass, field, replace

from . import dataset, duck
from .common import WORKERS_SETTING, Settings, progress
from .dataset import Dataset
from .measure import Measurement, Method, Staging
from .results import HWC, SERIAL, STOCK, UNCACHED, Case, Section, SweepPoint, timed_side
from .session import Session
from .sqlfile import Query

# The conditions under which the targets are defined.
STANDARD_SETTINGS = {"work_mem": "256MB", "random_page_cost": "1.1", "jit": "off"}
POSTGRESQL_DEFAULTS = {"work_mem": "4MB", "random_page_cost": "4", "jit": "on"}
DEFAULT_WORKERS = 2
DEFAULT_SETTINGS = POSTGRESQL_DEFAULTS | {"jit": "off"}
NOT_SLOWER = 0.95


@dataclass(frozen=True)
class Target:
    """The least speed-up expected of a query at scale 1."""

    serial: float = NOT_SLOWER
    parallel_share: float = 2 / 3

    def with_workers(self, workers: int) -> float:
        return max(NOT_SLOWER, self.serial * self.parallel_share) if workers else self.serial


@dataclass
class Job:
    query: Query
    data: Dataset | None = None  # None in the user's own database
    target: Target | None = None
    point: SweepPoint | None = None
    staging: Staging = field(default_factory=Staging)


@dataclass
class Suite:
    name: str
    title: str
    jobs: list[Job]
    settings: Settings = field(default_factory=lambda: dict(STANDARD_SETTINGS))
    with_duckdb: bool = True
    notes: list[str] = field(default_factory=list)
    default_workers: int | None = 0  # None leaves the number to the server
    in_collated_database: bool = False
    mean_target: Target | None = None  # of the geometric mean over all its queries
    duckdb_target: float | None = None  # likewise, of DuckDB's time over hwc's
    weak_share_target: float | None = None  # the most of its long queries that may gain little
    timeout_seconds: float | None = None  # its own default


def at_defaults(suite: Suite) -> Suite:
    """For a run at PostgreSQL's defaults.  Targets that assume more memory become "no slower"."""
    for job in suite.jobs:
        job.query.settings.pop("work_mem", None)
    suite = replace(suite, title=f"{suite.title}, at the defaults")
    if suite.settings["work_mem"] == POSTGRESQL_DEFAULTS["work_mem"]:
        return suite
    jobs = [replace(job, target=job.target and Target()) for job in suite.jobs]
    return replace(suite, jobs=jobs, mean_target=None, duckdb_target=None)


def workers_setting(workers: int) -> Settings:
    return {WORKERS_SETTING: str(workers)}


def describe_workers(workers: int) -> str:
    return timed_side(workers) if workers else SERIAL


def load_suite(session: Session, suite: Suite) -> None:
    if suite.in_collated_database:
        session = session.in_collated_database
    for job in suite.jobs:
        if job.staging.stock_twin:
            session.provide(job.staging.stock_twin)
        if job.data:
            session.provide(job.data)
            if suite.with_duckdb and session.options.duckdb:
                duck.provide_copy(session.options.duckdb, session.server, job.data)


def run_suite(session: Session, suite: Suite) -> None:
    load_suite(session, suite)
    if suite.in_collated_database:
        session = session.in_collated_database
    options = session.options
    method = options.method
    if method.only_reports:
        suite = replace(suite, jobs=[job for job in suite.jobs if job.staging.is_predicted])
    if suite.timeout_seconds and not options.has_timeout:
        method = replace(method, timeout_seconds=suite.timeout_seconds)
    worker_counts: list[int | None] = [*options.workers] or [suite.default_workers]
    for workers in worker_counts:
        settings = suite.settings | options.settings
        title = suite.title
        if workers is not None:
            settings |= workers_setting(workers)
            title += f", {describe_workers(workers)}"
        section = Section(suite.name, title, settings, method.describe())
        section.notes += suite.notes
        if suite.mean_target and not options.patterns:
            section.mean_target = suite.mean_target.with_workers(workers or 0)
            section.duckdb_target = suite.duckdb_target
            section.weak_share_target = suite.weak_share_target
        session.run.sections.append(section)
        progress(title)
        _run_section(session, suite, section, method)


def _run_section(session: Session, suite: Suite, section: Section, method: Method) -> None:
    server, options, workers = session.server, session.options, section.workers
    current: Dataset | None = None
    peer = None
    with contextlib.ExitStack() as peers:
        for number, job in enumerate(suite.jobs, 1):
            if job.data and (current is None or job.data.schema != current.schema):
                current = job.data
                caveats = dataset.warm(server, current.schema)
                if job.staging.stock_twin:
                    caveats = dataset.warm(server, job.staging.stock_twin.schema) or caveats
                section.notes += [note for note in caveats if note not in section.notes]
                if suite.with_duckdb and options.duckdb:
                    peers.close()
                    copy = duck.provide_copy(options.duckdb, server, current)
                    peer = duck.DuckSession(options.duckdb, copy, threads=workers + 1)
                    peers.callback(peer.close)

            settings = section.settings | ({"search_path": current.schema} if current else {})
            case = Measurement(server, method, job.query, settings, peer, job.staging).run()
            case.point = job.point
            case.target = job.target.with_workers(workers) if job.target else None
            section.cases.append(case)
            report_progress(case, number, len(suite.jobs))


def report_progress(case: Case, number: int, total: int) -> None:
    outcome = f"FAILED: {case.failure}" if case.failure else "timed out"
    if speedup := case.speedup():
        times = f"stock {case.median(STOCK):.1f} ms, hwc {case.median(HWC):.1f} ms"
        outcome = f"{times}, {speedup.value:.2f}x"
    if uncached := case.speedup(side=UNCACHED):
        outcome += f" ({uncached.value:.2f}x without the cache)"
    progress(f"  {number}/{total} {case.name}: {outcome}")
