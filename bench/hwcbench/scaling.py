"""The tables of the parallel suite: what workers gain here, and what more cores should gain."""

import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from .cells import Table, figure_row, lowest_row, number, times
from .results import DUCKDB, SERIAL, Case, Run, Section, counted_side, timed_side

_NOT_SLOWER = 0.95
_LONG_QUERY_MS = 200
_SERIAL_SHARE_LIMIT = 0.03
_TOTAL_CPU_LIMIT = 1.3
_MODELLED_CORES = (16, 64)


@dataclass(frozen=True)
class CpuTimes:
    """Of one query with so many workers, as multiples of its serial run's."""

    workers: int
    total: float
    leader: float


def modelled_speedup(measured: list[CpuTimes], cores: int) -> float:
    """The leader's time, and then the rest divided evenly among the best number of workers.

    Beyond the most workers that were measured, both times keep rising as they did from the fewest.
    """
    few, many = measured[0], measured[-1]

    def at(workers: int, first: float, last: float) -> float:
        slope = max(0, last - first) / max(1, many.workers - few.workers)
        return last + slope * (workers - many.workers)

    def speedup(workers: int) -> float:
        leader = at(workers, few.leader, many.leader)
        return 1 / (leader + max(0, at(workers, few.total, many.total) - leader) / workers)

    return max(map(speedup, range(min(few.workers, cores), cores + 1)))


def _workers_in(section: Section, counted: bool) -> list[int]:
    sides = dict.fromkeys(side for case in section.cases for side in case.timings)
    counts = [(int(found[0]), side) for side in sides if (found := re.match(r"\d+", side))]
    return [n for n, side in counts if side == (counted_side if counted else timed_side)(n)]


def _gain(case: Case, side: str, baseline: str = SERIAL) -> float | None:
    ratio = case.speedup(baseline, side)
    return ratio.value if ratio else None


def _verdict(case: Case, sides: list[str]) -> str:
    if case.failure:
        return "FAILED"
    words = []
    if case.target and (_gain(case, sides[0]) or 0) < case.target:
        words.append("below target")
    ratios = [case.speedup(SERIAL, side) for side in sides]
    if slower := [ratio for ratio in ratios if ratio and ratio.value < _NOT_SLOWER]:
        words.append("slower" + " (within noise)" * all(ratio.within_noise for ratio in slower))
    if all("Gather" not in timing.plan for timing in case.timings.values()):
        words.append("no workers")
    return ", ".join(words)


def _query_table(section: Section, sides: list[str]) -> Table:
    rows = []
    for case in section.cases:
        row = {"query": case.name, "serial ms": number(case.median(SERIAL))}
        for side in sides:
            row |= {f"{side} ms": number(case.median(side))}
            row |= {f"serial/{side}": times(_gain(case, side))}
        rows.append(
            row
            | {
                "target": f"{case.target:.3g}" if case.target else "",
                "DuckDB ms": number(case.median(DUCKDB)),
                f"DuckDB/{sides[0]}": times(_gain(case, sides[0], DUCKDB)),
                "verdict": _verdict(case, sides),
            }
        )
    settings = ", ".join(f"{name} = {value}" for name, value in section.settings.items())
    notes = [f"Medians of {section.method}. {settings}", *section.notes]
    for case in section.cases:
        notes += [f"{case.name}: {remark}" for remark in [case.failure, *case.remarks] if remark]
    return Table(f"With workers: {section.title}", rows, notes)


def _summary_rows(section: Section, sides: list[str]) -> Iterator[dict[str, str]]:
    def gains(cases: list[Case], side: str, baseline: str = SERIAL) -> dict[str, float]:
        return {case.name: gain for case in cases if (gain := _gain(case, side, baseline))}

    def mean_row(figure: str, ratios: dict[str, float], least: float | None) -> dict[str, str]:
        mean = statistics.geometric_mean(ratios.values())
        return figure_row(
            f"{section.suite}: {figure}", mean, f"{len(ratios)} of {len(section.cases)}", least
        )

    long = [case for case in section.cases if (case.median(SERIAL) or 0) > _LONG_QUERY_MS]
    if ratios := gains(long, sides[0]):
        figure = f"serial/{sides[0]}, geometric mean of those over {_LONG_QUERY_MS} ms"
        yield mean_row(figure, ratios, section.mean_target)
    if ratios := gains(section.cases, sides[0], DUCKDB):
        yield mean_row(f"DuckDB/{sides[0]}, geometric mean", ratios, section.duckdb_target)
    if ratios := gains(section.cases, sides[-1]):
        yield lowest_row(f"{section.suite}: serial/{sides[-1]}, lowest", ratios, _NOT_SLOWER)


def _cpu_times(case: Case, counts: list[int]) -> list[CpuTimes]:
    timings = [case.timings.get(side) for side in (SERIAL, *map(counted_side, counts))]
    medians = [
        (statistics.median(timing.cpu_ms), statistics.median(timing.leader_cpu_ms))
        for timing in timings
        if timing and timing.cpu_ms and timing.leader_cpu_ms
    ]
    if case.failure or len(medians) < len(timings) or not all(own > 0 for _, own in medians):
        return []
    (serial, _), *others = medians
    return [
        CpuTimes(workers, total / serial, leader / serial)
        for workers, (total, leader) in zip(counts, others, strict=True)
    ]


def _cpu_row(name: str, measured: list[CpuTimes]) -> dict[str, str]:
    row = {"query": name}
    for each in measured:
        row[f"total, {each.workers} workers"] = times(each.total)
        row[f"leader, {each.workers} workers"] = f"{each.leader:.1%}"
    for cores in _MODELLED_CORES:
        row[f"modelled, {cores} cores"] = f"{modelled_speedup(measured, cores):.1f}"
    words = ["total"] * any(each.total > _TOTAL_CPU_LIMIT for each in measured)
    words += ["leader"] * any(each.leader > _SERIAL_SHARE_LIMIT for each in measured)
    return row | {"verdict": f"{' and '.join(words)} above target" if words else ""}


def _timed_sides(section: Section) -> list[str]:
    return [timed_side(workers) for workers in _workers_in(section, counted=False)]


def overview_tables(run: Run) -> Iterator[Table]:
    summary: list[dict[str, str]] = []
    cpu = []
    for section in run.parallel:
        if sides := _timed_sides(section):
            summary += _summary_rows(section, sides)
        for case in section.cases:
            if measured := _cpu_times(case, _workers_in(section, counted=True)):
                cpu.append(_cpu_row(case.name, measured))
    if summary:
        note = "A number of workers is what max_parallel_workers_per_gather allows."
        yield Table("With workers, against hwc's serial time", summary, [note])
    if cpu:
        note = (
            "Measured: the CPU time of all processes, and of a leader that does not take part, "
            f"over the serial run's. Targets: at most {_TOTAL_CPU_LIMIT} and "
            f"{_SERIAL_SHARE_LIMIT:.0%}. "
            "Modelled, not measured: the speed-up if all but the leader's time divides evenly, "
            "and memory keeps up. Both times are extended in a straight line to more workers."
        )
        yield Table("CPU time with many workers", cpu, [note])


def scaling_tables(run: Run) -> Iterator[Table]:
    yield from overview_tables(run)
    for section in run.parallel:
        if sides := _timed_sides(section):
            yield _query_table(section, sides)
