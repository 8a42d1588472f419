"""A table of plain text cells, which every output format shares."""

import math
from dataclasses import dataclass, field


@dataclass
class Table:
    """The first column, "query" and "verdict" hold words, the others numbers."""

    title: str
    rows: list[dict[str, str]]
    notes: list[str] = field(default_factory=list)
    part: str = ""  # of its suite's figures; a Markdown page may give that a place of its own

    @property
    def columns(self) -> list[str]:
        """Those with something in them."""
        return [c for c in (self.rows or [{}])[0] if any(row.get(c) for row in self.rows)]


def number(value: float | None) -> str:
    """With three significant digits, or all those before the point."""
    if value is None:
        return ""
    decimals = 2 - math.floor(math.log10(value)) if value > 0 else 0
    return f"{value:,.{min(3, max(0, decimals))}f}"


def times(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def figure_row(figure: str, value: float, query: str, least: float | None) -> dict[str, str]:
    """A row of a summary.  "least" is the figure's target, if it has one."""
    return {
        "figure": figure,
        "value": times(value),
        "query": query,
        "target": f"{least:.3g}" if least else "",
        "verdict": "below target" if least and value < least else "",
    }


def lowest_row(figure: str, ratios: dict[str, float], least: float | None) -> dict[str, str]:
    name = min(ratios, key=ratios.__getitem__)
    return figure_row(figure, ratios[name], name, least)
