"""The tables of a report."""

import statistics
from collections.abc import Iterator
from dataclasses import astuple

from . import stats
from .cells import Table, figure_row, lowest_row, number, times
from .predictions import prediction_tables
from .results import (
    DUCKDB,
    HWC,
    RADIX,
    SINGLE,
    STOCK,
    STOCK_JIT,
    UNCACHED,
    Case,
    ClientSweep,
    Footprint,
    Load,
    MixedLoad,
    Run,
    Section,
    StatementCost,
    Timing,
)
from .scaling import scaling_tables

DISCLAIMER = (
    "The TPC-H-style, TPC-DS-style and TPC-C-style workloads are derived from the TPC's "
    "specifications but do not comply with them. Their results are not comparable to published "
    "TPC results."
)
_FLAT_LIMIT = 1.5  # cost per row at ten times the size, over that at the usual size
_AUTO_LIMIT = 1.1  # hwc.join_strategy = auto, over the better of the other two
_RADIX_GAIN = {"join.large": 2.0}  # single, over radix
OVERHEAD_LIMIT_PERCENT = 2
_FOOTPRINT_LIMIT = 0.4  # of the heap's size
_DUCKDB_LIMIT = 4  # hwc's time for any one query, over DuckDB's
_DUCKDB_LIMIT_FROM_MS = 100  # A query that takes hwc less need not keep to that.
_LONG_QUERY_MS = 50
_WEAK_GAIN = 2
_LOAD_COLUMNS = ("per second", "new orders/min", "mean ms", "median", "p95", "p99", "max")


def _interval(ratio: stats.Ratio | None) -> str:
    return "{:.2f}-{:.2f}".format(*ratio.interval) if ratio and ratio.interval else ""


def _median(case: Case, variant: str) -> str:
    timing = case.timings.get(variant, Timing())
    return ">" * timing.timed_out + number(timing.median)


def _mean(case: Case, variant: str) -> str:
    samples = case.timings.get(variant, Timing()).ms
    deviation = stats.deviation(samples)
    return "" if deviation is None else f"{number(statistics.fmean(samples))} ± {number(deviation)}"


def _speedup(case: Case, baseline: str = STOCK, side: str = HWC) -> str:
    ratio = case.speedup(baseline, side)
    if ratio is None:
        return ""
    bound = ">" * case.timings[baseline].timed_out + "<" * case.timings[side].timed_out
    return bound + times(ratio.value)


def _verdict(case: Case) -> str:
    if case.failure:
        return "FAILED"
    ratio = case.speedup()
    if ratio is None:
        return "timed out"
    words = []
    if case.target and ratio.value < case.target:
        words.append("below target")
    if ratio.within_noise:
        words.append("within noise")
    elif ratio.value < 1:
        words.append("slower")
    if "Hwc" not in case.timings[HWC].plan:
        words.append("left to core")
    return ", ".join(words)


def _ns_per_row(case: Case, variant: str) -> float | None:
    median = case.median(variant)
    return median * 1e6 / case.point.input_rows if case.point and median else None


def ratios_by_query(cases: list[Case], baseline: str, side: str = HWC) -> dict[str, float]:
    """By query.  A run that timed out counts as the limit, even if both sides did."""
    return {
        case.name: base / own
        for case in cases
        if not case.failure and (base := case.median(baseline)) and (own := case.median(side))
    }


def geometric_mean(cases: list[Case], baseline: str, side: str = HWC) -> float | None:
    ratios = ratios_by_query(cases, baseline, side)
    return statistics.geometric_mean(ratios.values()) if ratios else None


def _mean_row(section: Section, measured: int) -> dict[str, str]:
    cases, target = section.cases, section.mean_target
    mean = geometric_mean(cases, STOCK)
    words = ["below target"] if mean and target and mean < target else []
    if measured < len(cases):
        words.append(f"of {measured} queries")
    return {
        "query": "geometric mean",
        "stock/hwc": times(mean),
        "target": f"{target:.3g}" if target else "",
        "stock/no cache": times(geometric_mean(cases, STOCK, UNCACHED)),
        "JIT/hwc": times(geometric_mean(cases, STOCK_JIT)),
        "DuckDB/hwc": times(geometric_mean(cases, DUCKDB)),
        "verdict": ", ".join(words),
    }


def section_tables(section: Section) -> Iterator[Table]:
    yield _speedup_table(section)
    if (section.duckdb_target or section.weak_share_target) and (
        rows := list(_summary_rows(section))
    ):
        part = "parallel" if section.workers else "summary"
        yield Table(f"Summary: {section.title}", rows, part=part)
    if rows := [_strategy_row(case) for case in section.cases if RADIX in case.timings]:
        goals = ", ".join(f"single/radix at least {n:g} on {q}" for q, n in _RADIX_GAIN.items())
        note = f"Targets: auto/best at most {_AUTO_LIMIT}; {goals}."
        yield Table(f"hwc.join_strategy: {section.title}", rows, [note], part="strategies")


def _summary_rows(section: Section) -> Iterator[dict[str, str]]:
    cases = section.cases

    def mean_row(figure: str, ratios: dict[str, float], least: float | None) -> dict[str, str]:
        mean = statistics.geometric_mean(ratios.values())
        return figure_row(
            f"{figure}, geometric mean", mean, f"{len(ratios)} of {len(cases)}", least
        )

    if ratios := ratios_by_query(cases, STOCK):
        yield mean_row("stock/hwc", ratios, section.mean_target)
        least = min((case.target for case in cases if case.target), default=None)
        yield lowest_row("stock/hwc, lowest", ratios, least)
    slow = [case for case in cases if (case.median(STOCK) or 0) > _LONG_QUERY_MS]
    if section.weak_share_target and (ratios := ratios_by_query(slow, STOCK)):
        weak = sum(ratio < _WEAK_GAIN for ratio in ratios.values())
        yield {
            "figure": f"share of those over {_LONG_QUERY_MS} ms that gain less than {_WEAK_GAIN}",
            "value": f"{weak / len(ratios):.2f}",
            "query": f"{weak} of {len(ratios)}",
            "target": f"{section.weak_share_target:.3g}",
            "verdict": "above target" if weak > section.weak_share_target * len(ratios) else "",
        }
    if ratios := ratios_by_query(cases, STOCK, UNCACHED):
        yield mean_row("stock/no cache", ratios, None)
    if ratios := ratios_by_query(cases, STOCK, DUCKDB):
        yield mean_row("stock/DuckDB", ratios, None)
    if ratios := ratios_by_query(cases, DUCKDB):
        yield mean_row("DuckDB/hwc", ratios, section.duckdb_target)
        yield lowest_row("DuckDB/hwc, lowest", ratios, None)
    long = [case for case in cases if (case.median(HWC) or 0) >= _DUCKDB_LIMIT_FROM_MS]
    if ratios := ratios_by_query(long, DUCKDB):
        figure = f"DuckDB/hwc, lowest where hwc takes {_DUCKDB_LIMIT_FROM_MS} ms or more"
        yield lowest_row(figure, ratios, 1 / _DUCKDB_LIMIT)


def _speedup_table(section: Section) -> Table:
    rows = [
        {
            "query": case.name,
            "stock ms": _median(case, STOCK),
            "stock mean ± sd": _mean(case, STOCK),
            "hwc ms": _median(case, HWC),
            "hwc mean ± sd": _mean(case, HWC),
            "stock/hwc": _speedup(case),
            "95% CI": _interval(case.speedup()),
            "target": f"{case.target:.3g}" if case.target else "",
            "no cache ms": _median(case, UNCACHED),
            "stock/no cache": _speedup(case, STOCK, UNCACHED),
            "JIT ms": _median(case, STOCK_JIT),
            "JIT/hwc": _speedup(case, STOCK_JIT),
            "DuckDB ms": _median(case, DUCKDB),
            "DuckDB/hwc": _speedup(case, DUCKDB),
            "stock ns/row": number(_ns_per_row(case, STOCK)),
            "hwc ns/row": number(_ns_per_row(case, HWC)),
            "verdict": _verdict(case),
        }
        for case in section.cases
    ]
    measured = len(ratios_by_query(section.cases, STOCK))
    # The cache suite's rows are stages of one query, whose mean would tell nothing.
    if measured > 1 and section.suite != "cache":
        rows.append(_mean_row(section, measured))

    settings = ", ".join(f"{name} = {value}" for name, value in section.settings.items())
    notes = [f"Medians of {section.method}. {settings}".strip()]
    notes += section.notes + list(flatness(section))
    for case in section.cases:
        notes += [f"{case.name}: {remark}" for remark in [case.failure, *case.remarks] if remark]
    return Table(section.title, rows, notes, part="parallel" if section.workers else "")


def flatness(section: Section) -> Iterator[str]:
    costs = {case.name: _ns_per_row(case, HWC) for case in section.cases}
    for series in ("size.join", "size.sort"):
        usual, tenfold = costs.get(f"{series}.1"), costs.get(f"{series}.10")
        if usual and tenfold:
            verdict = "flat" if tenfold / usual <= _FLAT_LIMIT else "NOT flat"
            yield (
                f"{series}: at ten times the size, a row costs hwc {tenfold / usual:.2f} times as "
                f"much: {verdict} (target: at most {_FLAT_LIMIT})."
            )


def _strategy_row(case: Case) -> dict[str, str]:
    row = {
        "query": case.name,
        "auto ms": _median(case, HWC),
        "radix ms": _median(case, RADIX),
        "single ms": _median(case, SINGLE),
    }
    auto, radix, single = (case.timings.get(way, Timing()).ms for way in (HWC, RADIX, SINGLE))
    if case.failure or not (auto and radix and single):
        return row | {"single/radix": "", "auto/best": "", "95% CI": "", "verdict": _verdict(case)}
    gain = stats.ratio(single, radix)
    regret = stats.ratio(auto, min(radix, single, key=statistics.median))
    words = []
    if regret.value > _AUTO_LIMIT:
        words.append("auto is slower" + " (within noise)" * regret.within_noise)
    if gain.value < _RADIX_GAIN.get(case.name, 0):
        words.append("radix below target")
    return row | {
        "single/radix": times(gain.value),
        "auto/best": times(regret.value),
        "95% CI": _interval(regret),
        "verdict": ", ".join(words),
    }


def typical(runs: list[Load]) -> Load:
    """The median of each figure over the runs, but the longest latency of all."""
    load = Load(*(statistics.median(values) for values in zip(*map(astuple, runs), strict=True)))
    load.maximum = max(run.maximum for run in runs)
    return load


def knee_and_capacity(sweep: ClientSweep, side: str) -> tuple[int, int | None]:
    """The numbers of clients at the knee, and at the highest throughput within the limit."""
    loads = {step.clients: typical(step.runs[side]) for step in sweep.steps}
    usable = [clients for clients, load in loads.items() if load.p95 <= sweep.latency_limit]
    return (
        stats.knee({clients: load.per_second for clients, load in loads.items()}),
        max(usable, key=lambda clients: loads[clients].per_second) if usable else None,
    )


def _load_cells(load: Load) -> dict[str, str]:
    return dict(zip(_LOAD_COLUMNS, map(number, astuple(load)), strict=True))


def client_table(sweep: ClientSweep) -> Table:
    rows = []
    notes = [f"{sweep.method}. The consistency conditions held after every run."]
    if len(sweep.steps) > 1:
        notes.append(
            "Knee: the fewest clients that reach 90% of the peak. Capacity: the highest "
            f"throughput with p95 latency within {sweep.latency_limit:g} ms."
        )
    for step in sweep.steps:
        for side in (STOCK, HWC):
            knee, capacity = knee_and_capacity(sweep, side)
            marks = {"knee": knee, "capacity": capacity} if len(sweep.steps) > 1 else {}
            words = [mark for mark, clients in marks.items() if clients == step.clients]
            ratio = None
            if side == HWC:
                ratio = stats.ratio(*([r.per_second for r in step.runs[s]] for s in (HWC, STOCK)))
                words += ["within noise"] * ratio.within_noise
            rows.append(
                {"side": side, "clients": str(step.clients)}
                | _load_cells(typical(step.runs[side]))
                | {"hwc/stock": times(ratio.value if ratio else None), "95% CI": _interval(ratio)}
                | {"verdict": ", ".join(words)}
            )
            if capacity is None and step is sweep.steps[0]:
                notes.append(f"No number of clients kept {side} within the latency limit.")
    return Table(sweep.title, rows, notes)


def mixed_table(mixed: MixedLoad) -> Table:
    rows = [{"beside": what} | _load_cells(load) for what, load in mixed.beside.items()]
    note = "The transactions that ended while no query was running, or one of that side."
    return Table(mixed.title, rows, [note])


def overhead_table(costs: list[StatementCost]) -> Table:
    rows = []
    for cost in costs:
        stock, hwc = cost.instructions[STOCK], cost.instructions[HWC]
        percent = 100 * (hwc / stock - 1)
        rows.append(
            {
                "statement": cost.name,
                "not loaded": number(stock),
                "hwc loaded": number(hwc),
                "change": f"{percent:+.2f}%",
                "verdict": "above target" if percent > OVERHEAD_LIMIT_PERCENT else "",
            }
        )
    note = f"Counted by callgrind. Target: at most {OVERHEAD_LIMIT_PERCENT}% more."
    return Table("Instructions per short statement", rows, [note])


def footprint_table(footprints: list[Footprint]) -> Table:
    total = Footprint(
        table="all",
        columns=sum(footprint.columns for footprint in footprints),
        heap_bytes=sum(footprint.heap_bytes for footprint in footprints),
        cached_bytes=sum(footprint.cached_bytes for footprint in footprints),
        cached_share=1,
    )
    rows = [
        {
            "table": each.table,
            "columns": str(each.columns),
            "heap MiB": number(each.heap_bytes / 2**20),
            "cache MiB": number(each.cached_bytes / 2**20),
            "cache/heap": f"{each.cached_bytes / max(1, each.heap_bytes):.1%}",
            "verdict": f"only {each.cached_share:.1%} is cached" if each.cached_share < 1 else "",
        }
        for each in [*footprints, total]
    ]
    if total.cached_bytes > _FOOTPRINT_LIMIT * total.heap_bytes:
        rows[-1]["verdict"] = "above target"
    note = f"Filled by hwc_cache(). Target: at most {_FOOTPRINT_LIMIT:.0%} in all."
    return Table("The columns that the TPC-H-style queries name", rows, [note], part="size")


def tables_by_suite(run: Run) -> Iterator[tuple[str, Table]]:
    """Only what was measured: a run that broke off may hold a section without cases."""
    for section in run.sections:
        if section.cases:
            yield from ((section.suite, table) for table in section_tables(section))
    yield from (("parallel", table) for table in scaling_tables(run))
    if run.footprints:
        yield "cache", footprint_table(run.footprints)
    for mixed in run.mixed_loads:
        yield "mixed", mixed_table(mixed)
    for sweep in run.client_sweeps:
        if sweep.steps:
            yield "tpcc", client_table(sweep)
    if run.statement_costs:
        yield "overhead", overhead_table(run.statement_costs)
    yield from prediction_tables(run)


def comparison_tables(old: Run, new: Run) -> Iterator[Table]:
    """What changed between two runs, for everything that either measured."""
    before, after = (run.environment | run.server_settings for run in (old, new))
    changed = [
        {"condition": name, "old": before.get(name, "-"), "new": after.get(name, "-")}
        for name in before | after
        if before.get(name) != after.get(name)
    ]
    if changed:
        yield Table("The conditions differ", changed)

    figures = (_times_of, _throughputs_of, _instructions_of)
    for old_groups, new_groups in ((of(old), of(new)) for of in figures):
        for title in old_groups | new_groups:
            olds, news = old_groups.get(title, {}), new_groups.get(title, {})
            yield Table(title, [_change(n, olds.get(n), news.get(n)) for n in olds | news])


_Samples = dict[str, dict[str, list[float]]]  # by table, then by row


def _times_of(run: Run) -> _Samples:
    return {
        f"{section.title}: {side}, ms": {
            case.name: case.timings[side].ms
            for case in section.cases
            if side in case.timings and not case.failure and not case.timings[side].timed_out
        }
        for section in run.sections
        for side in (HWC, UNCACHED, STOCK)
        if any(side in case.timings for case in section.cases)
    }


def _throughputs_of(run: Run) -> _Samples:
    return {
        f"{sweep.title}: {side}, transactions per second": {
            f"{step.clients} clients": [load.per_second for load in step.runs[side]]
            for step in sweep.steps
        }
        for sweep in run.client_sweeps
        for side in (HWC, STOCK)
    }


def _instructions_of(run: Run) -> _Samples:
    costs = {cost.name: [cost.instructions[HWC]] for cost in run.statement_costs}
    return {"Instructions per short statement with hwc loaded": costs} if costs else {}


def _change(name: str, old: list[float] | None, new: list[float] | None) -> dict[str, str]:
    ratio = stats.ratio(new, old) if old and new else None
    if ratio is None:
        verdict = f"not measured in the {'new' if old else 'old'} run"
    elif ratio.interval is None:
        verdict = ""
    else:
        verdict = "within noise" if ratio.within_noise else "higher" if ratio.value > 1 else "lower"
    return {
        "name": name,
        "old": number(statistics.median(old)) if old else "",
        "new": number(statistics.median(new)) if new else "",
        "new/old": times(ratio.value if ratio else None),
        "95% CI": _interval(ratio),
        "verdict": verdict,
    }
