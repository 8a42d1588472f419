"""The column cache's costs: the scans that fill it, those after an update, and its size.

The scans read a copy of lineitem without indexes, so the TPC-H-style tables are never changed.
"""

import itertools
import re
from dataclasses import replace

from psycopg import sql as pgsql

from . import dataset, tpch
from .common import BENCH_DIR, progress
from .dataset import Dataset
from .measure import CACHING_VARIANTS
from .results import Footprint, Section
from .series import Series
from .server import Server
from .session import Session
from .sqlfile import read_queries
from .suite import STANDARD_SETTINGS, Target, describe_workers, report_progress, workers_setting

_UPDATED = "updated.q6"
_SIZE = "size"
_TARGETS = {f"{_UPDATED}.third": Target(10)}
_RUNS_THAT_FILL = 2

# The fillfactor is set once the pages are full.  It keeps updated rows out of the gaps that earlier
# updates left in other pages, so that every update changes as many pages as the first.
_COPY = """
    CREATE TABLE lineitem WITH (autovacuum_enabled = off) AS TABLE {}.lineitem;
    ALTER TABLE lineitem SET (fillfactor = 90)"""

# q6 does not read l_tax, so every series has the same answer.
_UPDATE = """
    UPDATE lineitem SET l_tax = 0.08 - l_tax
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM lineitem TABLESAMPLE BERNOULLI (1) REPEATABLE (%s)))"""

_NOTE = (
    "fill: the cache is emptied before each series, and the second run fills it; the other sides "
    "run once in a series. updated: before each series of each side, the table is vacuumed and "
    "cached, and then 1% of its rows are updated at random."
)


class CacheSuite:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._server = session.server
        self._tables, self._size = tpch.tables(session.options)
        self._copy = Dataset(
            f"cache_{self._tables.schema}", [_COPY, self._tables.fingerprint], self._make_copy
        )
        self._seeds = itertools.count(session.options.seed)

        self._tpch_queries = {query.name: query for query in tpch.queries()}
        scans = [self._tpch_queries["q6"], self._tpch_queries["q1"]]
        scans += read_queries(BENCH_DIR / "cache/queries.sql")
        queries = [replace(query, name=f"fill.{query.name}") for query in scans]
        queries.append(replace(self._tpch_queries["q6"], name=_UPDATED))
        self._queries = [query for query in queries if session.selects(query.name)]
        self._with_size = session.selects(_SIZE)

    @property
    def is_selected(self) -> bool:
        return bool(self._queries) or self._with_size

    def load(self) -> None:
        self._session.provide(self._tables)
        if self._queries:
            self._session.provide(self._copy)

    def run(self) -> None:
        self.load()
        self._server.find_functions(may_create=True)
        if self._queries:
            for workers in self._session.options.workers or [0]:
                self._time_scans(workers)
        if self._with_size:
            progress("caching the columns that the TPC-H-style queries name")
            self._session.run.footprints += map(self._footprint, tpch.TABLES)

    def _make_copy(self, server: Server) -> None:
        server.execute(pgsql.SQL(_COPY).format(pgsql.Identifier(self._tables.schema)))

    def _time_scans(self, workers: int) -> None:
        options = self._session.options
        section = Section(
            "cache",
            f"Filling the column cache, {self._size}, {describe_workers(workers)}",
            STANDARD_SETTINGS | options.settings | workers_setting(workers),
            f"{options.method.repetitions} interleaved series",
            notes=[_NOTE, *dataset.warm(self._server, self._copy.schema)],
        )
        self._session.run.sections.append(section)
        progress(section.title)
        settings = section.settings | {"search_path": self._copy.schema}

        def empty(_: str) -> None:
            self._server.execute(f"VACUUM (FREEZE) {self._copy.schema}.lineitem")
            self._uncache(f"{self._copy.schema}.lineitem")

        def update(variant: str) -> None:
            empty(variant)
            with self._server.connection.transaction():
                self._server.set_local(settings | {"hwc.enable": "on"})
                for _ in range(_RUNS_THAT_FILL if variant in CACHING_VARIANTS else 0):
                    self._server.execute(self._tpch_queries["q6"].sql)
                self._server.set_local({"hwc.enable": "off"})
                self._server.execute(_UPDATE, (next(self._seeds),))

        for number, query in enumerate(self._queries, 1):
            is_update = query.name == _UPDATED
            series = Series(
                self._server,
                options.method,
                query,
                settings,
                event=update if is_update else empty,
                changes_heap=is_update,
            )
            for case in series.cases():
                case.target = _TARGETS.get(case.name, Target()).with_workers(workers)
                section.cases.append(case)
                report_progress(case, number, len(self._queries))

    def _footprint(self, table: str) -> Footprint:
        server, relation = self._server, f"{self._tables.schema}.{table}"
        words = set(re.findall(r"\w+", " ".join(q.sql for q in self._tpch_queries.values())))
        names = server.execute(
            "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0",
            (relation,),
        )
        columns = [name for (name,) in names if name in words]

        self._uncache(relation)
        server.execute(f"SELECT {server.function('hwc_cache')}(%s, %s)", (relation, columns))
        [(heap_bytes, cached_bytes, cached_share)] = server.execute(
            "SELECT pg_relation_size(%(table)s), coalesce(sum(bytes), 0)::int8, "
            "coalesce(sum(pages), 0)::float8 * current_setting('block_size')::int "
            "/ pg_relation_size(%(table)s) / %(columns)s "
            f"FROM {server.function('hwc_cached')} WHERE relation = %(table)s::regclass",
            {"table": relation, "columns": len(columns)},
        )
        self._uncache(relation)  # Only a query's own earlier runs may help it.
        return Footprint(table, len(columns), heap_bytes, cached_bytes, cached_share)

    def _uncache(self, relation: str) -> None:
        self._server.execute(f"SELECT {self._server.function('hwc_uncache')}(%s)", (relation,))
