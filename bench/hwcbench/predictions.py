"""The tables that hold the model of hwc_explain_perf() to the measured times."""

import statistics
from collections.abc import Iterator

from .cells import Table, number, times
from .results import HWC, STOCK, Run, Section, Timing

_LONG_QUERY_MS = 1000


def prediction_tables(run: Run) -> Iterator[tuple[str, Table]]:
    """Each with the name of its figures in the manual."""
    tables = [("predictions", _accuracy(run))]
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


def _accuracy(run: Run) -> Table:
    table = Table("Predictions from actual rows, against times without any measuring", [])
    errors, slowdowns = [], []
    for section in run.sections:
        workers = section.workers
        for case in section.cases:
            row = {"query": case.name + (f", {workers} workers" if workers else "")}
            for side in (STOCK, HWC):
                timing = case.timings.get(side, Timing())
                ratio = None
                if timing.median and timing.predicted_ms and timing.observed_ms:
                    ratio = timing.predicted_ms / timing.median
                    errors.append(max(ratio, 1 / ratio))
                    if timing.median >= _LONG_QUERY_MS:
                        slowdowns.append(statistics.median(timing.observed_ms) / timing.median)
                row[f"{side} ms"] = number(timing.median if ratio else None)
                row[f"{side} predicted"] = number(timing.predicted_ms)
                row[f"{side} ratio"] = times(ratio)
            if row["stock ratio"] or row["hwc ratio"]:
                table.rows.append(row)
    if errors:
        close = sum(error <= 2 for error in errors)
        table.notes.append(
            f"{close} of {len(errors)} predictions ({close / len(errors):.0%}) are within a factor "
            f"of 2 (target 80%). The worst is off by a factor of {max(errors):.1f} (target 10)."
        )
    if slowdowns:
        table.notes.append(
            f"Measuring changed the time of the {len(slowdowns)} that take a second or more by "
            f"{statistics.geometric_mean(slowdowns) - 1:+.1%} in the geometric mean (target 5%)."
        )
    return table
