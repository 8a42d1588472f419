"""The charts of a report, as SVG."""

# Debian's matplotlib has no type annotations.
# mypy: disable-error-code="import"

import io
import warnings

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from .common import printable
from .results import DUCKDB, HWC, STOCK, UNCACHED, Case, ClientSweep, Section
from .tables import knee_and_capacity, typical

_COLOURS = {STOCK: "#6b7280", HWC: "#0072b2", UNCACHED: "#56b4e9", DUCKDB: "#e69f00"}
_LOSS_COLOUR = "#d55e00"
_MAX_LABEL_LENGTH = 28

# Names are never formulas, text stays text, and the same figures give the same file.
matplotlib.rcParams.update(
    {
        "text.parse_math": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "hwc",
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "grid.color": "#e5e7eb",
        "legend.frameon": False,
    }
)


def speedups(sections: list[Section]) -> str:
    """A panel of bars for each section."""
    columns = min(2, len(sections))
    grid = [sections[i : i + columns] for i in range(0, len(sections), columns)]
    heights = [1 + 0.22 * max(len(section.cases) for section in row) for row in grid]
    figure = Figure(figsize=(10, sum(heights) + 0.3), layout="constrained")
    cells = figure.add_gridspec(len(grid), columns, height_ratios=heights)
    legend: dict[str, object] = {}
    for i, section in enumerate(sections):
        axes = figure.add_subplot(cells[i // columns, i % columns])
        _draw_speedups(axes, section)
        handles, labels = axes.get_legend_handles_labels()
        legend |= dict(zip(labels, handles, strict=True))
    figure.get_layout_engine().set(rect=(0, 0, 1, 1 - 0.3 / figure.get_figheight()))
    figure.legend(legend.values(), legend.keys(), loc="upper center", ncols=len(legend) or 1)
    return _svg(figure)


def _draw_speedups(axes: Axes, section: Section) -> None:
    shown = [0.8, 2.0]
    for y, case in enumerate(section.cases):
        if (ratio := case.speedup()) is None:
            axes.text(1.02, y, "failed" if case.failure else "timed out", va="center")
            continue
        loss = ratio.value < 1
        colour, label = (_LOSS_COLOUR, "hwc, slower") if loss else (_COLOURS[HWC], "hwc")
        axes.barh(y, ratio.value - 1, left=1, height=0.7, color=colour, label=label)
        shown.append(ratio.value)
        if ratio.interval:
            axes.plot(ratio.interval, [y, y], color="black", linewidth=0.8, label="95% interval")
        if case.target and case.target > 1:
            axes.plot(case.target, y, "|", color="#009e73", ms=12, mew=2.5, label="target")
            shown.append(case.target)
        if uncached := case.speedup(side=UNCACHED):
            style = {"color": _COLOURS[UNCACHED], "ms": 4, "label": "hwc without the cache"}
            axes.plot(uncached.value, y, "o", **style)
            shown.append(uncached.value)
        stock, duckdb = case.median(STOCK), case.median(DUCKDB)
        if stock and duckdb:
            axes.plot(stock / duckdb, y, "D", color=_COLOURS[DUCKDB], ms=4, label="DuckDB")
            shown.append(stock / duckdb)

    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xlim(min(shown) / 1.2, max(shown) * 1.2)
    _plain_log_ticks(axes.xaxis)
    axes.set_yticks(range(len(section.cases)), [_label(case.name) for case in section.cases])
    axes.set_ylim(len(section.cases) - 0.4, -0.6)
    axes.set(title=printable(section.title), xlabel="times as fast as stock")
    axes.grid(axis="x")


def sweeps(section: Section) -> str:
    """A panel of the cost per row for each series."""
    series: dict[str, list[Case]] = {}
    for case in section.cases:
        if case.point:
            series.setdefault(case.point.series, []).append(case)
    rows = -(-len(series) // 4)
    figure = Figure(figsize=(10, 2.6 * rows), layout="constrained")
    for i, (name, cases) in enumerate(series.items()):
        axes = figure.add_subplot(rows, min(4, len(series)), i + 1)
        points = [(case, case.point) for case in cases if case.point]
        for side in (STOCK, HWC):
            costs = [(c.median(side) or float("nan")) * 1e6 / p.input_rows for c, p in points]
            axes.plot(costs, "o-", color=_COLOURS[side], ms=4, label=side)
        axes.set_xticks(range(len(points)), [f"{point.x:g}" for _, point in points])
        axes.set(title=_label(name), xlabel=_label(points[0][1].axis), ylabel="ns per input row")
        axes.set_ylim(bottom=0)
        axes.grid(axis="y")
    figure.axes[0].legend()
    return _svg(figure)


def clients(sweep: ClientSweep) -> str:
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    throughput, latency = figure.subplots(1, 2)
    counts = [step.clients for step in sweep.steps]
    for side in (STOCK, HWC):
        loads = [typical(step.runs[side]) for step in sweep.steps]
        colour = _COLOURS[side]
        throughput.plot([load.per_second for load in loads], ".-", color=colour, label=side)
        for count, marker, what in zip(
            knee_and_capacity(sweep, side), "ox", ("knee", "capacity"), strict=True
        ):
            if count is not None:
                x = counts.index(count)
                style = {"color": colour, "ms": 11, "mfc": "none", "label": f"{side} {what}"}
                throughput.plot(x, loads[x].per_second, marker, **style)
        for name, line in (("median", "-"), ("p95", "--"), ("p99", ":")):
            values = [getattr(load, name) for load in loads]
            latency.plot(values, line, marker=".", color=colour, label=f"{side} {name}")

    latency.axhline(sweep.latency_limit, color=_LOSS_COLOUR, linewidth=1, label="limit on p95")
    latency.set(yscale="log", ylabel="latency, ms")
    _plain_log_ticks(latency.yaxis)
    throughput.set(ylabel="transactions per second", ylim=(0, throughput.get_ylim()[1] * 1.1))
    for axes in (throughput, latency):
        axes.set_xticks(range(len(counts)), map(str, counts))
        axes.set_xlabel("clients")
        axes.grid(axis="y")
        axes.legend(fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5))
    return _svg(figure)


def _plain_log_ticks(axis: matplotlib.axis.Axis) -> None:
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def _label(text: str) -> str:
    text = printable(text)
    return text if len(text) <= _MAX_LABEL_LENGTH else text[: _MAX_LABEL_LENGTH - 1] + "…"


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the viewer's fonts draw the text, not ours
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()
