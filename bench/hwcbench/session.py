"""What the user asked for, and the state that the suites of one run share."""

import fnmatch
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from . import dataset
from .common import BenchError, Settings, progress
from .measure import Method
from .results import Run
from .server import Server, open_collated_database


@dataclass(frozen=True)
class Options:
    scale: float
    seed: int
    patterns: list[str]  # of query names; empty for all
    workers: list[int]  # empty for each suite's default
    settings: Settings
    method: Method
    has_timeout: bool  # The user has chosen the method's, so no suite's own applies.
    reload: bool
    secondary_indexes: bool
    counts_cpu: bool
    tbl_dir: Path | None
    tpcds_dir: Path | None
    flights_dir: Path | None
    libc_locale: str | None
    duckdb: str | None  # the program
    warehouses: int
    clients: list[int]
    seconds: int
    latency_limit: float


@dataclass
class Session:
    server: Server
    options: Options
    run: Run
    _provided: set[str] = field(default_factory=set)
    _matched: set[str] = field(default_factory=set)

    @cached_property
    def in_collated_database(self) -> "Session":
        """The same run, in the companion database whose default collation is a language's."""
        server = open_collated_database(self.server.database, self.options.libc_locale)
        server.load_hwc()
        if self.options.method.predictions:
            server.find_functions(may_create=True)
        return replace(self, server=server)

    def selects(self, name: str) -> bool:
        matching = {
            pattern
            for pattern in self.options.patterns
            if name == pattern or fnmatch.fnmatchcase(name.lower(), pattern.lower())
        }
        self._matched |= matching
        return bool(matching) or not self.options.patterns

    def check_patterns(self) -> None:
        """Once every name has been offered to selects(), refuses patterns that matched none."""
        if unmatched := [p for p in self.options.patterns if p not in self._matched]:
            raise BenchError(f"no query is named {', '.join(map(repr, unmatched))}")

    def provide(self, data: dataset.Dataset) -> None:
        if data.schema not in self._provided:
            dataset.provide(self.server, data, self.options.reload)
            self._provided.add(data.schema)

    def skip(self, names: list[str], reason: str) -> None:
        if names:
            self.run.skipped.append(f"{', '.join(names)}: {reason}")
            progress(f"skipping {self.run.skipped[-1]}")
