"""The report as one HTML page that needs no other file and runs no script."""

import base64
from collections.abc import Iterator
from html import escape
from types import ModuleType

from . import tables
from .cells import Table, number
from .render import closing_notes, conditions
from .results import Case, Run
from .scaling import scaling_tables

_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>hwc against stock PostgreSQL</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #111827; background: white;
       max-width: 76rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.5rem; font-size: 1.2rem; }
p, summary, h2 { overflow-wrap: anywhere; }
img { max-width: 100%; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .55rem; text-align: right; border-bottom: 1px solid #e5e7eb; }
td { white-space: nowrap; }
th { vertical-align: bottom; border-color: #6b7280; }
tr > :first-child, .verdict { text-align: left; }
.note { color: #4b5563; font-size: 13px; margin: .4rem 0; }
.failure { background: #fee2e2; border-left: 4px solid #b91c1c; padding: .5rem .8rem; }
summary { cursor: pointer; }
details details { margin-left: 1.2rem; }
pre { background: #f3f4f6; padding: .6rem; overflow-x: auto; font-size: 12px; }
</style>
<h1>hwc against stock PostgreSQL</h1>"""

NO_CHARTS = "Charts need matplotlib: install python3-matplotlib."


def load_charts() -> ModuleType | None:
    """The module that draws them, if it can be had.  Everything else works without it."""
    try:
        from . import charts
    except ImportError:
        return None
    return charts


def html(runs: list[Run]) -> str:
    return "\n".join([_HEAD, *(part for run in runs for part in _run(run)), "</html>\n"])


def _run(run: Run) -> Iterator[str]:
    charts = load_charts()
    if not charts:
        yield f'<p class="note">{NO_CHARTS}</p>'
    for failure in run.failures:
        yield f'<p class="failure">Failed: {escape(failure)}</p>'
    for note in [conditions(run), *closing_notes(run)]:
        yield f"<p>{escape(note)}</p>"

    for section in run.sections:
        if not section.cases:
            continue
        speedups, *others = tables.section_tables(section)
        is_sweep = any(case.point for case in section.cases)
        chart = ""
        if charts:
            chart = charts.sweeps(section) if is_sweep else charts.speedups([section])
        yield _table(speedups, chart)
        yield "<details><summary>Queries, plans and samples</summary>"
        yield from map(_case, section.cases)
        yield "</details>"
        yield from map(_table, others)
    yield from map(_table, scaling_tables(run))
    if run.parallel:
        yield "<details><summary>Queries, plans and samples</summary>"
        yield from (_case(case) for section in run.parallel for case in section.cases)
        yield "</details>"
    if run.footprints:
        yield _table(tables.footprint_table(run.footprints))
    for mixed in run.mixed_loads:
        yield _table(tables.mixed_table(mixed))
    for sweep in run.client_sweeps:
        if sweep.steps:
            yield _table(tables.client_table(sweep), charts.clients(sweep) if charts else "")
    if run.statement_costs:
        yield _table(tables.overhead_table(run.statement_costs))


def _table(table: Table, chart: str = "") -> str:
    columns = table.columns

    def row(tag: str, cells: dict[str, str]) -> str:
        kinds = {"verdict": ' class="verdict"'}
        parts = (f"<{tag}{kinds.get(c, '')}>{escape(cells.get(c, ''))}</{tag}>" for c in columns)
        return f"<tr>{''.join(parts)}</tr>"

    parts = [f"<h2>{escape(table.title)}</h2>"]
    if chart:
        source = f"data:image/svg+xml;base64,{base64.b64encode(chart.encode()).decode()}"
        parts.append(f'<img alt="Chart of the table below" src="{source}">')
    parts += ['<div class="scroll"><table>', row("th", {c: c for c in columns})]
    parts += [*(row("td", cells) for cells in table.rows), "</table></div>"]
    parts += [f'<p class="note">{escape(note)}</p>' for note in table.notes]
    return "\n".join(parts)


def _case(case: Case) -> str:
    settings = "".join(f"SET {name} = '{value}';\n" for name, value in case.settings.items())
    parts = [f"<summary>{escape(case.name)}</summary><pre>{escape(settings + case.sql)}</pre>"]
    for variant, timing in case.timings.items():
        samples = "; ".join(map(number, timing.ms))
        parts.append(f"<p><b>{escape(variant)}</b>, ms: {escape(timing.error or samples)}</p>")
        if timing.plan:
            parts.append(f"<pre>{escape(timing.plan)}</pre>")
    return f"<details>{''.join(parts)}</details>"
