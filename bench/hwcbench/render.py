"""Reports as terminal text and as Markdown."""

import os
import re
import textwrap
import urllib.parse
from collections.abc import Iterable
from pathlib import Path

from .cells import Table
from .common import BenchError, printable
from .results import Run
from .summary import summary_tables
from .tables import DISCLAIMER, tables_by_suite

_TEXT_WIDTH = 100
_NOT_IN_MARKDOWN = ("stock mean ± sd", "hwc mean ± sd")
_MACHINE_MARK = "machine"


def _holds_words(table: Table, column: str) -> bool:
    return column in (table.columns[0], "query", "verdict")


def conditions(run: Run) -> str:
    facts = [f"{name}: {value}" for name, value in run.environment.items()]
    settings = (f"{name} = {value}" for name, value in run.server_settings.items() if value)
    defaults = f"Server settings, unless a table says otherwise: {', '.join(settings)}."
    return ". ".join([f"Measured {run.started[:10]}", *facts, defaults])


def closing_notes(run: Run) -> list[str]:
    notes = [f"Skipped {what}." for what in run.skipped]
    suites = {section.suite for section in run.sections + run.parallel}
    if run.client_sweeps or suites & {"tpch", "tpcds", "cache", "mixed"}:
        notes.append(DISCLAIMER)
    return notes


def terminal_table(table: Table) -> str:
    columns = table.columns
    cells = [columns] + [[printable(row.get(c, "")) for c in columns] for row in table.rows]
    widths = [max(len(row[i]) for row in cells) for i in range(len(columns))]
    cells.insert(1, ["-" * width for width in widths])
    justify = [str.ljust if _holds_words(table, c) else str.rjust for c in columns]
    lines = [
        "  ".join(pad(text, n) for pad, text, n in zip(justify, row, widths, strict=True)).rstrip()
        for row in cells
    ]
    return "\n".join([printable(table.title), *lines, *map(_wrap, table.notes)]) + "\n"


def terminal(run: Run) -> str:
    tables = [terminal_table(table) for _, table in tables_by_suite(run)]
    failures = [f"FAILED: {failure}" for failure in run.failures]
    return "\n".join(["", *tables, *map(_wrap, [conditions(run), *closing_notes(run), *failures])])


def _wrap(text: str) -> str:
    return textwrap.fill(
        printable(text), _TEXT_WIDTH, break_on_hyphens=False, break_long_words=False
    )


def _escape(text: str) -> str:
    # An underscore inside a word means nothing to Markdown.
    return re.sub(r"[\\`*\[\]<>|&$~#]|\b_|_\b", r"\\\g<0>", printable(text))


def _markdown_table(table: Table, title_form: str = "### {}") -> str:
    columns = [column for column in table.columns if column not in _NOT_IN_MARKDOWN]
    rules = ["---" if _holds_words(table, column) else "--:" for column in columns]
    cells = [columns, rules] + [[_escape(row.get(c, "")) for c in columns] for row in table.rows]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in cells)
    notes = [_wrap(_escape(note)) for note in table.notes]
    title = [title_form.format(_escape(table.title))] if table.title else []
    return "\n\n".join([*title, lines, *notes])


def _opening(mark: str) -> str:
    return f"<!-- figures: {mark} -->"


def _markdown_by_mark(runs: Iterable[Run], page: str) -> dict[str, str]:
    """A table goes to the mark of its suite, unless the page has one for its part."""
    blocks: dict[str, list[str]] = {}
    last_conditions: dict[str, str] = {}
    for run in runs:
        for suite, table in tables_by_suite(run):
            own_mark = f"{suite}, {table.part}"
            mark = own_mark if _opening(own_mark) in page else suite
            if last_conditions.get(mark) != conditions(run):
                last_conditions[mark] = conditions(run)
                blocks.setdefault(mark, []).append(_wrap(_escape(conditions(run))))
            blocks[mark].append(_markdown_table(table))
    return {mark: "\n\n".join(parts) for mark, parts in blocks.items()}


def _summary_by_mark(runs: list[Run]) -> dict[str, str]:
    """The machine is described once, with the facts that only some runs have, such as DuckDB."""
    machine = Run(max(run.started for run in runs), [])
    for run in runs:
        machine.environment = run.environment | machine.environment
        machine.server_settings = run.server_settings | machine.server_settings
    if len({run.environment.get("Machine") for run in runs}) > 1:
        raise BenchError("these runs come from different machines, but the page describes one")
    blocks = {_MACHINE_MARK: [_wrap(_escape(conditions(machine)))]}
    for mark, table in summary_tables(runs):
        blocks.setdefault(mark, []).append(_markdown_table(table, "**{}**"))
    return {mark: "\n\n".join(parts) for mark, parts in blocks.items()}


def write_markdown(runs: list[Run], path: Path, chart: Path | None) -> None:
    """Replaces the marked figures that the runs hold, and keeps everything else.

    A page with a mark for the machine gets the short tables, and any other gets every query.
    """
    page = path.read_text(encoding="utf-8") if path.exists() else ""
    if page and "<!-- figures: " not in page:
        raise BenchError(f"{path} has no <!-- figures: SUITE --> marks, so it is left alone")
    page = page or f"{_wrap(DISCLAIMER)}\n"
    is_summary = _opening(_MACHINE_MARK) in page
    blocks = _summary_by_mark(runs) if is_summary else _markdown_by_mark(runs, page)
    if chart:
        link = urllib.parse.quote(os.path.relpath(chart, path.parent))
        blocks = {"chart": f"![Speed-up over stock for each query]({link})"} | blocks
    for mark, figures in blocks.items():
        opening, closing = _opening(mark), "<!-- end of figures -->"
        head, found, rest = page.partition(opening)
        _, closed, tail = rest.partition(closing)
        if found and not closed:
            raise BenchError(f"{path}: {opening} has no {closing}")
        if not found:
            head, tail = f"{page}\n", "\n"
        page = f"{head}{opening}\n\n{figures}\n\n{closing}{tail}"
    path.write_text(page, encoding="utf-8")
