"""A short table for each suite, without the single queries.  The manual shows these."""

import statistics
from collections.abc import Iterator

from .cells import Table, times
from .predictions import prediction_tables
from .results import DUCKDB, HWC, STOCK, UNCACHED, Case, Run, Section
from .scaling import overview_tables
from .tables import (
    OVERHEAD_LIMIT_PERCENT,
    client_table,
    flatness,
    footprint_table,
    geometric_mean,
    mixed_table,
    ratios_by_query,
)

_SHOWN_SETTINGS = ("work_mem", "random_page_cost", "jit")


def _figures(cases: list[Case], section: Section) -> dict[str, str]:
    ratios = ratios_by_query(cases, STOCK)
    lowest = min(ratios, key=ratios.__getitem__, default=None)
    missed = sum(ratios[c.name] < c.target for c in cases if c.target and c.name in ratios)
    has_targets = any(case.target for case in cases)
    against_duckdb = times(geometric_mean(cases, DUCKDB))
    if against_duckdb and section.duckdb_target:
        against_duckdb += f" (target {section.duckdb_target:.3g})"
    return {
        "mean": times(geometric_mean(cases, STOCK)),
        "target": f"{section.mean_target:.3g}" if section.mean_target else "",
        "lowest": f"{times(ratios[lowest])} ({lowest})" if lowest else "",
        "no cache": times(geometric_mean(cases, STOCK, UNCACHED)),
        "against DuckDB": against_duckdb,
        "queries below target": f"{missed} of {len(cases)}" if has_targets else "",
    }


def _rows(section: Section) -> Iterator[dict[str, str]]:
    if section.suite != "cache":
        yield {"run": section.title} | _figures(section.cases, section)
        return
    # The cache suite names a case EVENT.QUERY.RUN, and only the same runs have a useful mean.
    stages: dict[str, list[Case]] = {}
    for case in section.cases:
        words = case.name.split(".")
        stages.setdefault(f"{words[0]}, {words[-1]} run", []).append(case)
    for stage, cases in stages.items():
        workers = f", {section.workers} workers" if section.workers else ""
        yield {"run": stage + workers} | _figures(cases, section)


def _caveats(section: Section) -> Iterator[str]:
    """What a reader of the means alone must still be told."""
    yield from (f"{case.name} FAILED: {case.failure}" for case in section.cases if case.failure)
    for side in (STOCK, HWC):
        if late := [
            c.name for c in section.cases if side in c.timings and c.timings[side].timed_out
        ]:
            yield f"Timed out on {side}, counted as the limit and not checked: {', '.join(late)}."
    yield from flatness(section)


def _speed_table(measured: list[tuple[Run, Section]]) -> Table:
    table = Table("", [row for _, section in measured for row in _rows(section)])
    for run, section in measured:
        settings = [f"{n} = {v}" for n, v in section.settings.items() if n in _SHOWN_SETTINGS]
        opening = f"{section.title}: " if len(measured) > 1 or section.suite == "cache" else ""
        sentences = [f"{opening}{_origin(run)}, {', '.join(settings) or 'no settings'}."]
        sentences += [f"Medians of {section.method}.", *_caveats(section)]
        table.notes.append(" ".join(sentences))
    return table


def _origin(run: Run) -> str:
    versions = (f"{name} {run.environment.get(name, '?')}" for name in ("hwc", "PostgreSQL"))
    return f"{' on '.join(versions)}, {run.started[:10]}"


def _overhead_table(run: Run) -> Table:
    added = {
        cost.name: 100 * (cost.instructions[HWC] / cost.instructions[STOCK] - 1)
        for cost in run.statement_costs
    }
    highest = max(added, key=added.__getitem__)
    row = {
        "run": f"{len(added)} short statements",
        "mean": f"{statistics.fmean(added.values()):+.2f}%",
        "highest": f"{added[highest]:+.2f}% ({highest})",
        "target": f"at most {OVERHEAD_LIMIT_PERCENT}% each",
    }
    return Table("", [row], [f"{_origin(run)}."])


def _footprint_table(run: Run) -> Table:
    table = footprint_table(run.footprints)
    return Table(table.title, table.rows[-1:], table.notes)


def summary_tables(runs: list[Run]) -> Iterator[tuple[str, Table]]:
    """Each with the name of its suite.  A suite's sections share a table, across all runs."""
    by_suite: dict[str, list[tuple[Run, Section]]] = {}
    # Times that were taken under a report tell nothing about speed.
    for run in (run for run in runs if "--predictions-only" not in run.arguments):
        for section in run.sections:
            if section.cases:
                by_suite.setdefault(section.suite, []).append((run, section))
    yield from ((suite, _speed_table(measured)) for suite, measured in by_suite.items())
    for run in runs:
        yield from (("parallel", table) for table in overview_tables(run))
        if run.footprints:
            yield "cache, size", _footprint_table(run)
        yield from (("mixed", mixed_table(mixed)) for mixed in run.mixed_loads)
        yield from (("tpcc", client_table(sweep)) for sweep in run.client_sweeps if sweep.steps)
        yield from (named for named in prediction_tables(run) if named[0] == "predictions")
        if run.statement_costs:
            yield "overhead", _overhead_table(run)
