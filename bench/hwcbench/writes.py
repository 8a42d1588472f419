"""Times writes through postgres_fdw and through hwc_fdw.

The session's server has the table.  Unlike a scan, a short write is mostly its commit, so the
reader's foreign servers are committed too, and are dropped at the end.
"""

import contextlib
import statistics
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from . import remote, stats
from .cells import Table
from .common import progress
from .session import Session

_SERVERS: dict[str, dict[str, object]] = {
    "postgres_fdw": {"batch_size": 1000, "fetch_size": 10000},
    "tcp": {"transport": "tcp"},
}
_COLUMNS = "id int, customer bigint, day date, total numeric(12,2), note text"
_ROWS = (
    "SELECT g, g * 7919::bigint % 100000, date '2020-01-01' + g % 1500,"
    " (g % 99991 / 100.0)::numeric(12,2), 'order ' || g FROM generate_series(1, {}) g"
)
_STORED = "hwc_bench_writes.written"
_CHECKSUM = f"SELECT count(*), sum(hashtext(r::text)) FROM {_STORED} r"


@dataclass
class _Work:
    name: str
    rows: int
    target: str
    run: Callable[[str], object]  # takes the foreign table's name
    keyed: bool = False  # the table starts with that many rows, and has a primary key


def _works(reader: remote.Reader, scale: float) -> list[_Work]:
    connection = reader.connection
    many, some, few = (max(int(n * scale), 20) for n in (500_000, 10_000, 1000))
    connection.execute(f"CREATE TEMP TABLE source ({_COLUMNS})")
    connection.execute(f"INSERT INTO source {_ROWS.format(many)}; ANALYZE source")
    with connection.cursor().copy("COPY source TO STDOUT") as out:
        lines = b"".join(map(bytes, out))

    def copy(table: str) -> None:
        with connection.cursor().copy(f"COPY {table} FROM STDIN") as into:
            into.write(lines)

    def once(sql: str) -> Callable[[str], object]:
        return lambda table: connection.execute(sql.format(table))

    def each(sql: str) -> Callable[[str], object]:
        return once(f"DO $$ BEGIN FOR i IN 1..{few} LOOP {sql}; COMMIT; END LOOP; END $$")

    insert = "INSERT INTO {} VALUES (-i, i, '2024-01-01', 9.5, 'one')"
    join = (
        f"UPDATE {{}} t SET total = s.total + 1 FROM source s WHERE s.id = t.id AND s.id <= {some}"
    )
    return [
        _Work("INSERT ... SELECT", many, "3", once("INSERT INTO {} SELECT * FROM source")),
        _Work("COPY", many, "3", copy),
        _Work("UPDATE from a local table", some, "", once(join), True),
        _Work("one-row INSERT", few, "1", each(insert), True),
        _Work(
            "one-row UPDATE", few, "1", each("UPDATE {} SET total = total + 1 WHERE id = i"), True
        ),
        _Work("one-row DELETE", few, "1", each("DELETE FROM {} WHERE id = i"), True),
    ]


@contextlib.contextmanager
def _tables(session: Session, reader: remote.Reader) -> Iterator[None]:
    session.server.execute("DROP SCHEMA IF EXISTS hwc_bench_writes CASCADE")
    session.server.execute(f"CREATE SCHEMA hwc_bench_writes; CREATE TABLE {_STORED} ({_COLUMNS})")
    try:
        for name, options in _SERVERS.items():
            reader.create_server(name, options)
        yield
    finally:
        for name in _SERVERS:
            reader.connection.execute(f"DROP SERVER IF EXISTS hwc_bench_{name} CASCADE")
            reader.connection.execute(f"DROP SCHEMA IF EXISTS hwc_bench_{name}")
        session.server.execute("DROP SCHEMA hwc_bench_writes CASCADE")


def _reset(session: Session, work: _Work) -> None:
    session.server.execute(f"DROP TABLE {_STORED}; CREATE TABLE {_STORED} ({_COLUMNS})")
    if work.keyed:
        session.server.execute(f"INSERT INTO {_STORED} {_ROWS.format(work.rows)}")
        session.server.execute(f"ALTER TABLE {_STORED} ADD PRIMARY KEY (id)")


def _measure(session: Session, reader: remote.Reader, work: _Work) -> dict[str, str]:
    progress(f"  {work.name}")
    samples: dict[str, list[float]] = {name: [] for name in _SERVERS}
    checksums = set()
    for number in range(reader.repetitions + 1):
        for name in _SERVERS if number % 2 else reversed(_SERVERS):
            _reset(session, work)
            start = time.perf_counter()
            work.run(f"hwc_bench_{name}.written")
            if number > 0:
                samples[name].append((time.perf_counter() - start) * 1000)
            else:
                checksums.add(session.server.execute(_CHECKSUM).fetchone())
    if len(checksums) > 1:
        session.run.errors.append(f"{work.name} leaves other rows than through postgres_fdw")
    return {
        "work": work.name,
        "rows": f"{work.rows:,}",
        "postgres_fdw ms": f"{statistics.median(samples['postgres_fdw']):.0f}",
        "hwc_fdw ms": f"{statistics.median(samples['tcp']):.0f}",
        "gain": f"{stats.ratio(samples['postgres_fdw'], samples['tcp']).value:.2f}",
        "target": work.target,
    }


def run(session: Session, args: Namespace) -> int:
    table = Table("Writes to a foreign table", [])
    with (
        remote.open_reader(session, args, {"written": "hwc_bench_writes"}) as reader,
        _tables(session, reader),
    ):
        table.rows += [_measure(session, reader, work) for work in _works(reader, args.scale)]
    table.notes.append(
        f"Medians of {args.repetitions} interleaved runs, against batch_size 1000. "
        "Each one-row statement is a transaction."
    )
    return remote.report(session, [table])
