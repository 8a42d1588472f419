"""The tables that hold the model of hwc_explain_perf() to the measured times."""

import statistics
from collections.abc import Iterator

from .cells import Table, number, times
from .results import HWC, STOCK, Run, Section, Timing

_LONG_QUERY_MS = 1000
_CLOSE = 2  # the factor that most predictions should be within
_CLOSE_SHARE = 0.85
_WORST = 5


def prediction_tables(run: Run) -> Iterator[tuple[str, Table]]:
    """Each with the name of its figures in the manual."""
    tables = [("predicted_queries", _by_query(run)), ("predictions", _accuracy(run))]
    serial = {section.suite: section for section in run.sections if not section.workers}
    for section in run.sections:
        if section.workers and section.suite in serial:
            tables.append(("efficiency", _efficiency(serial[section.suite], section)))
    return ((name, table) for name, table in tables if table.rows)


def _efficiency(serial: Section, parallel: Section) -> Table:
    processes = parallel.workers + 1
    table = Table(f"Parallel efficiency with hwc: {parallel.title}", [])
    table.notes.append(
        f"Efficiency is the speed-up over the serial run, divided by {processes} processes. The "
        "predictions allow for the machine's cores. Plans without workers are left out."
    )
    alone = {case.name: case.timings.get(HWC, Timing()) for case in serial.cases}
    for case in parallel.cases:
        one, many = alone.get(case.name, Timing()), case.timings.get(HWC, Timing())
        if one.median and many.median and one.predicted_ms and many.predicted_ms:
            measured, predicted = one.median / many.median, one.predicted_ms / many.predicted_ms
            if "Gather" in many.plan:
                table.rows.append(
                    {
                        "query": case.name,
                        "speed-up": times(measured),
                        "predicted speed-up": times(predicted),
                        "efficiency": f"{measured / processes:.0%}",
                        "predicted efficiency": f"{predicted / processes:.0%}",
                    }
                )
    return table


def _ratio(timing: Timing) -> float | None:
    """Predicted over measured"""
    if timing.median and timing.predicted_ms and timing.observed_ms and not timing.timed_out:
        return timing.predicted_ms / timing.median
    return None


def _by_query(run: Run) -> Table:
    table = Table("Predictions from actual rows, by query", [])
    for section in run.sections:
        workers = section.workers
        for case in section.cases:
            row = {"query": case.name + (f", {workers} workers" if workers else "")}
            for side in (STOCK, HWC):
                timing = case.timings.get(side, Timing())
                ratio = _ratio(timing)
                row[f"{side} ms"] = number(timing.median if ratio else None)
                row[f"{side} predicted"] = number(timing.predicted_ms if ratio else None)
                row[f"{side} ratio"] = times(ratio)
            if row["stock ratio"] or row["hwc ratio"]:
                table.rows.append(row)
    return table


def _accuracy(run: Run) -> Table:
    table = Table("Accuracy of the predictions from actual rows", [])
    slowdowns = []
    for section in run.sections:
        for side in (STOCK, HWC):
            timings = {case.name: case.timings.get(side, Timing()) for case in section.cases}
            errors = {}
            for name, timing in timings.items():
                if (ratio := _ratio(timing)) and timing.median:
                    errors[name] = max(ratio, 1 / ratio)
                    if timing.median >= _LONG_QUERY_MS and timing.observed_ms != timing.ms:
                        slowdowns.append(statistics.median(timing.observed_ms) / timing.median)
            if errors:
                timed_out = sum(timing.timed_out for timing in timings.values())
                table.rows.append(_accuracy_row(section, side, errors, timed_out))
    table.notes.append(
        f"The target is {_CLOSE_SHARE:.0%} within a factor of {_CLOSE}, and none beyond {_WORST}. "
        "A prediction includes the time of planning, which the report measures."
    )
    if slowdowns:
        table.notes.append(
            f"Measuring changed the time of the {len(slowdowns)} that take a second or more by "
            f"{statistics.geometric_mean(slowdowns) - 1:+.1%} in the geometric mean (target 5%)."
        )
    return table


def _accuracy_row(
    section: Section, side: str, errors: dict[str, float], timed_out: int
) -> dict[str, str]:
    close = sum(error <= _CLOSE for error in errors.values()) / len(errors)
    worst = max(errors, key=errors.__getitem__)
    return {
        "suite": section.suite + (f", {section.workers} workers" if section.workers else ""),
        "side": side,
        "queries": str(len(errors)),
        "timed out": str(timed_out),
        f"within {_CLOSE}": f"{close:.0%}",
        f"beyond {_WORST}": str(sum(error > _WORST for error in errors.values())),
        "worst": f"{times(errors[worst])} ({worst})",
        "target": "met" if close >= _CLOSE_SHARE and errors[worst] <= _WORST else "missed",
    }
