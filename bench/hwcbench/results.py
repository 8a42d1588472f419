"""What a run measured, and its JSON form.  Only samples are stored; reports derive the rest."""

import dataclasses
import json
import math
import statistics
import types
import typing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import stats
from .common import WORKERS_SETTING, BenchError, Settings

FORMAT = "hwc-bench"
FORMAT_VERSION = 1

# The ways to run a query.
STOCK, HWC, STOCK_JIT, RADIX, SINGLE, DUCKDB = "stock", "hwc", "jit", "radix", "single", "duckdb"
UNCACHED = "no cache"  # hwc with hwc.enable_cache = off
SERIAL = "serial"  # In the parallel suite every side is hwc's, and this one has no workers.


def timed_side(workers: int) -> str:
    return f"{workers} worker{'s' * (workers > 1)}"


def counted_side(workers: int) -> str:
    """Only its CPU time counts, since the machine may have fewer cores."""
    return f"{timed_side(workers)} without the leader"


@dataclass
class Timing:
    """One query, run in one way."""

    ms: list[float] = field(default_factory=list)
    plan: str = ""
    timed_out: bool = False  # then ms holds only the limit
    error: str = ""

    # With --predictions: what hwc_explain_perf() measured, and predicted from actual rows
    observed_ms: list[float] = field(default_factory=list)
    predicted_ms: float | None = None

    # In the parallel suite: the CPU time of all processes, and of the leader and the postmaster
    cpu_ms: list[float] = field(default_factory=list)
    leader_cpu_ms: list[float] = field(default_factory=list)

    @property
    def median(self) -> float | None:
        return statistics.median(self.ms) if self.ms else None


@dataclass
class SweepPoint:
    series: str
    axis: str
    x: float
    input_rows: int


@dataclass
class Case:
    name: str
    sql: str
    settings: Settings = field(default_factory=dict)
    timings: dict[str, Timing] = field(default_factory=dict)
    rows: int | None = None
    target: float | None = None
    point: SweepPoint | None = None
    failure: str = ""  # fails the run
    remarks: list[str] = field(default_factory=list)

    def median(self, variant: str) -> float | None:
        return self.timings.get(variant, Timing()).median

    def speedup(self, baseline: str = STOCK, side: str = HWC) -> stats.Ratio | None:
        base, hwc = (self.timings.get(variant, Timing()) for variant in (baseline, side))
        if self.failure or not base.ms or not hwc.ms or (base.timed_out and hwc.timed_out):
            return None
        return stats.ratio(base.ms, hwc.ms)


@dataclass
class Section:
    """Queries timed under the same conditions."""

    suite: str
    title: str
    settings: Settings
    method: str
    cases: list[Case] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    mean_target: float | None = None
    duckdb_target: float | None = None  # of the geometric mean of DuckDB's time over hwc's
    weak_share_target: float | None = None  # the most of its long queries that may gain little

    @property
    def workers(self) -> int:
        return int(self.settings.get(WORKERS_SETTING, "0"))


@dataclass
class Footprint:
    """The room that some columns of a table take in the column cache."""

    table: str
    columns: int
    heap_bytes: int
    cached_bytes: int
    cached_share: float  # of those columns' pages; below 1 if they did not fit


@dataclass
class Load:
    """The transactions of one period; latencies are in ms."""

    per_second: float
    new_orders_per_minute: float
    mean: float
    median: float
    p95: float
    p99: float
    maximum: float


@dataclass
class ClientStep:
    clients: int
    runs: dict[str, list[Load]]


@dataclass
class ClientSweep:
    title: str
    method: str
    latency_limit: float
    steps: list[ClientStep] = field(default_factory=list)


@dataclass
class MixedLoad:
    title: str
    beside: dict[str, Load]  # by what ran beside the transactions


@dataclass
class StatementCost:
    name: str
    sql: str
    instructions: dict[str, float]


@dataclass
class Run:
    started: str
    arguments: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    server_settings: Settings = field(default_factory=dict)
    sections: list[Section] = field(default_factory=list)
    parallel: list[Section] = field(default_factory=list)
    client_sweeps: list[ClientSweep] = field(default_factory=list)
    mixed_loads: list[MixedLoad] = field(default_factory=list)
    statement_costs: list[StatementCost] = field(default_factory=list)
    footprints: list[Footprint] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @property
    def failures(self) -> list[str]:
        return self.errors + [
            f"{case.name} ({section.title}): {case.failure}"
            for section in self.sections + self.parallel
            for case in section.cases
            if case.failure
        ]


def save(run: Run, path: Path) -> None:
    document = {"format": FORMAT, "version": FORMAT_VERSION, **dataclasses.asdict(run)}
    path.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")


def load(path: Path) -> Run:
    try:
        document = json.loads(path.read_bytes())
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise BenchError(f"{path}: not a run saved by hwc-bench")
        if document.get("version") != FORMAT_VERSION:
            raise BenchError(
                f"{path}: format version {document.get('version')}, "
                f"but this hwc-bench reads version {FORMAT_VERSION}"
            )
        run: Run = _build(Run, document)
        sections = run.sections + run.parallel
        timings = (t for s in sections for case in s.cases for t in case.timings.values())
        if any(ms <= 0 for t in timings for ms in [*t.ms, *t.observed_ms, t.predicted_ms or 1]):
            raise ValueError("a time is not positive")
    except (ValueError, TypeError) as error:
        raise BenchError(f"{path}: not a run saved by hwc-bench: {error}") from None
    return run


def _build(kind: Any, value: Any) -> Any:
    """Turns parsed JSON into the annotated type, checking it on the way."""
    origin, parameters = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return None if value is None else _build(parameters[0], value)
    if origin is list and isinstance(value, list):
        return [_build(parameters[0], item) for item in value]
    if origin is dict and isinstance(value, dict):
        return {key: _build(parameters[1], item) for key, item in value.items()}
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        present = (f for f in dataclasses.fields(kind) if f.name in value)
        return kind(**{f.name: _build(f.type, value[f.name]) for f in present})
    if kind is float and isinstance(value, int | float) and math.isfinite(value):
        return value
    if kind in (str, int, bool) and isinstance(value, kind):
        return value
    raise TypeError(f"expected {kind.__name__}, found {value!r:.40}")
