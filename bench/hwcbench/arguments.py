"""The command line."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

SUITES = (
    "tpch",
    "tpcds",
    "operators",
    "analyst",
    "shop",
    "parallel",
    "cache",
    "sweeps",
    "edges",
    "mixed",
    "tpcc",
    "overhead",
)
TIMEOUT_SECONDS = 300


def _bounded(kind: Callable[[str], float], low: float, high: float) -> Callable[[str], Any]:
    def parse(text: str) -> float:
        try:
            if low <= kind(text) <= high:
                return kind(text)
        except ValueError:
            pass
        what = "a whole number" if kind is int else "a number"
        raise argparse.ArgumentTypeError(f"{text!r} is not {what} from {low} to {high}")

    return parse


def _list_of(parse: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    return lambda text: list(dict.fromkeys(parse(item.strip()) for item in text.split(",")))


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    name = name.strip().lower()
    if not equals or not re.fullmatch(r"[\w.]+", name):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    if name in ("hwc.enable", "statement_timeout"):
        raise argparse.ArgumentTypeError(f"hwc-bench sets {name} itself")
    return name, value.strip()


def _suite(text: str) -> str:
    if text not in SUITES:
        raise argparse.ArgumentTypeError(f"no suite {text!r}; choose from {', '.join(SUITES)}")
    return text


# flag: (type or action, default, metavar, help)
_DATABASE = {"--database": (str, "hwc_bench", "NAME", "the benchmark's own database")}
_SELECTION: dict[str, Any] = {
    "--queries": (_list_of(str), [], "NAMES", "only these, such as q1,q6 or 'join.*'"),
}
_DATA = {
    "--scale": (_bounded(float, 0.001, 10000), 1.0, "N", "size; the targets are for 1"),
    "--seed": (_bounded(int, 0, 2**31 - 1), 1, "N", "of the TPC-H-style and TPC-C-style data"),
    "--tbl": (Path, None, "DIR", "tpch: load the official generator's .tbl files instead"),
    "--libc-locale": (str, None, "NAME", "shop: collate by this C library locale, not by ICU"),
    "--tpcds": (Path, None, "DIR", "tpcds: where the kit's tpcds.sql, data and queries are"),
    "--flights": (Path, None, "DIR", "operators: where flights.csv[.xz] and airports.csv are"),
    "--warehouses": (_bounded(int, 1, 10000), 4, "N", "tpcc and mixed: how many"),
    "--reload": ("store_true", False, None, "load the data even if it is there"),
    "--no-duckdb": ("store_true", False, None, "leave DuckDB out even if it is on PATH"),
}
_METHOD: dict[str, Any] = {
    "--repetitions": (_bounded(int, 1, 1000), 5, "N", "measured runs of each side"),
    "--warmup": (_bounded(int, 0, 1000), 2, "N", "unmeasured runs before those"),
    "--stock-warmup": (_bounded(int, 0, 1000), None, "N", "those of the sides without the cache"),
    "--once-over": (
        _bounded(float, 0, 86400),
        None,
        "SECONDS",
        "a side without the cache that takes longer is measured only once",
    ),
    "--extra-repetitions": (_bounded(int, 0, 1000), 5, "N", "further runs of a noisy query"),
    "--noise": (_bounded(float, 0, 1000), 10, "PERCENT", "a ratio less certain than this is noisy"),
    "--timeout": (
        _bounded(float, 0.001, 86400),
        None,
        "SECONDS",
        f"for one run of a query (default: {TIMEOUT_SECONDS}, but 8 for tpcds)",
    ),
    "--workers": (_list_of(_bounded(int, 0, 1024)), [], "LIST", "parallel workers, such as 0,2"),
    "--jit": ("store_true", False, None, "also time stock with jit = on"),
    "--strategies": ("store_true", False, None, "also time hwc.join_strategy = radix and single"),
    "--predictions": ("store_true", False, None, "also hold hwc_explain_perf() to the times"),
    "--predictions-only": ("store_true", False, None, "only run that, and use the times it gives"),
    "--calibrate": ("store_true", False, None, "call hwc_calibrate() first; the server keeps that"),
    "--output": (Path, None, "NAME", "write NAME.json and NAME.html (default: in build/bench/)"),
}
_WORKLOAD = {
    "--defaults": ("store_true", False, None, "PostgreSQL's default settings, not the suites' own"),
    "--no-secondary-indexes": ("store_true", False, None, "tpch: primary keys only"),
    "--no-cpu-times": ("store_true", False, None, "parallel: no runs with 8 and 16 workers"),
    "--clients": (_list_of(_bounded(int, 1, 10000)), [1, 2, 4, 8, 16], "LIST", "tpcc: the sweep"),
    "--seconds": (_bounded(int, 1, 86400), 10, "N", "tpcc: the length of one run"),
    "--latency-limit": (_bounded(float, 0.001, 10**6), 20, "MS", "tpcc: on the 95th percentile"),
}
_REMOTE = {
    flag: (_DATA | _METHOD)[flag] for flag in ("--scale", "--seed", "--flights", "--repetitions")
} | {
    "--reader": (str, None, "CONNINFO", "the server that reads (default: the same one)"),
    "--address": (str, None, "HOST", "where it finds the other (default: where it listens)"),
    "--message-sizes": (_list_of(str), ["64kB", "256kB", "1MB"], "LIST", "the sweep's rows"),
    "--queue-depths": (_list_of(_bounded(int, 1, 64)), [1, 2, 8], "LIST", "and its columns"),
    "--queue-pairs": (_bounded(int, 1, 8), 1, "N", "for RDMA"),
}
_WRITES = {flag: _REMOTE[flag] for flag in ("--scale", "--repetitions", "--reader", "--address")}
_READER = {
    flag: _REMOTE[flag] for flag in ("--scale", "--seed", "--repetitions", "--reader", "--address")
}
_PUBLISHED = _READER | {"--workers": _METHOD["--workers"]}
_SHARDS = {
    flag: (_DATA | _METHOD)[flag] for flag in ("--scale", "--seed", "--repetitions", "--calibrate")
} | {
    "--servers": (_list_of(_bounded(int, 1, 64)), [1, 2, 4], "LIST", "the numbers of shards"),
    "--directory": (Path, None, "DIR", "keep the shards' data here, for later runs"),
}
_TRANSACTIONS = {
    flag: (_DATA | _METHOD | _WORKLOAD)[flag]
    for flag in ("--scale", "--seed", "--warehouses", "--repetitions", "--seconds")
} | {"--crossing": (_list_of(_bounded(int, 0, 100)), [0, 10, 100], "LIST", "percent of writers")}
_REPORT = {
    "--html": (Path, None, "FILE", "write the page"),
    "--markdown": (Path, None, "FILE", "write the tables, or update those in the file"),
    "--chart": (Path, None, "FILE", "write the chart of speed-ups, as SVG"),
}


def _add_options(parser: argparse.ArgumentParser, options: dict[str, Any]) -> None:
    for flag, (kind, default, metavar, text) in options.items():
        if kind == "store_true":
            parser.add_argument(flag, action=kind, help=text)
            continue
        if default:
            shown = ",".join(map(str, default)) if isinstance(default, list) else default
            text += f" (default: {shown})"
        parser.add_argument(flag, type=kind, default=default, metavar=metavar, help=text)


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="hwc-bench",
        description="Compares hwc with PostgreSQL's built-in operators, on the server that PGHOST, "
        "PGPORT and PGUSER name.  scripts/with-server provides a throw-away one.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    every_option = _DATABASE | _SELECTION | _DATA | _METHOD | _WORKLOAD

    def command(name: str, text: str, options: dict[str, Any]) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        subparser.set_defaults(
            **{flag[2:].replace("-", "_"): spec[1] for flag, spec in every_option.items()}, set=[]
        )
        _add_options(subparser, options)
        return subparser

    run = command("run", "time suites, loading their data if it is not there", every_option)
    load = command("load", "only load the data of suites", _DATABASE | _SELECTION | _DATA)
    sql = command("sql", "time your own queries, read-only, in PGDATABASE", _SELECTION | _METHOD)
    report = command("report", "show saved runs again, in any format", _REPORT)
    compare = command("compare", "show what changed between two saved runs", {})
    command("remote", "time hwc_fdw against postgres_fdw", _DATABASE | _SELECTION | _REMOTE)
    command("lookups", "time look-ups in a remote index", _DATABASE | _SELECTION | _READER)
    command("published", "time a published table against the heap", _DATABASE | _PUBLISHED)
    command("shards", "time queries over several servers", _DATABASE | _SELECTION | _SHARDS)
    command("transactions", "time the TPC-C-style mix over two shards", _DATABASE | _TRANSACTIONS)
    command("writes", "time writes through hwc_fdw against postgres_fdw", _DATABASE | _WRITES)
    command("drop", "remove the benchmark's database", _DATABASE)

    for subparser in (run, load):
        text = f"{', '.join(SUITES)} (default: all)"
        subparser.add_argument("suites", nargs="*", type=_suite, metavar="SUITE", help=text)
    for subparser in (run, sql):
        text = "a setting for both sides; may be repeated"
        subparser.add_argument(
            "--set", type=_setting, action="append", metavar="NAME=VALUE", help=text
        )
    sql.add_argument("files", nargs="+", type=Path, metavar="FILE")
    report.add_argument("runs", nargs="+", type=Path, metavar="RUN.json")
    compare.add_argument("old", type=Path, metavar="OLD.json")
    compare.add_argument("new", type=Path, metavar="NEW.json")
    return parser.parse_args(argv)
