"""What having hwc loaded costs short statements, in instructions counted by callgrind.

A difference of 2% is lost in the noise of any clock, but instruction counts repeat to about 200
a statement.  They cover all that a backend does, the protocol included.  The backend belongs to a
scratch cluster made with the programs of the server in use, which has to be on this machine.
"""

import itertools
import shutil
import tempfile
from pathlib import Path

import psycopg

from .cluster import Cluster
from .common import progress
from .results import HWC, STOCK, StatementCost
from .session import Session

_LOOKUP = "SELECT balance FROM account WHERE id = 4711"
_JOIN = "SELECT balance, name FROM account JOIN branch USING (branch_id) WHERE id = 4711"
_PAGE = """SELECT a.id, b.balance FROM ledger a JOIN ledger b ON b.id = a.parent
    WHERE a.owner = 77 ORDER BY a.id"""
STATEMENTS = {
    "short.constant": "SELECT 1",
    "short.lookup": _LOOKUP,
    "short.lookup_prepared": _LOOKUP,
    "short.join": _JOIN,
    "short.join_prepared": _JOIN,
    "short.page": _PAGE,
    "short.page_prepared": _PAGE,
    "short.scan": "SELECT name FROM branch WHERE name LIKE '%7'",
    "short.sort": "SELECT id FROM account WHERE id BETWEEN 100 AND 120 ORDER BY balance LIMIT 5",
    "short.aggregate": "SELECT branch_id, sum(balance) FROM account WHERE id < 20 GROUP BY 1",
    "short.insert": "INSERT INTO event VALUES (4711, 1)",
    "short.update": "UPDATE account SET balance = balance + 1 WHERE id = 42",
    "short.upsert": "INSERT INTO account VALUES (43, 3) ON CONFLICT (id) DO UPDATE SET balance = 0",
    "short.update_returning": """WITH changed AS (
        UPDATE ledger SET balance = 0 WHERE id = 9 RETURNING id) SELECT * FROM changed""",
}
_TABLES = """
    CREATE TABLE branch (branch_id integer PRIMARY KEY, name text);
    CREATE TABLE account (id integer PRIMARY KEY, branch_id integer, balance integer);
    CREATE TABLE event (id integer, amount integer);
    INSERT INTO branch SELECT i, 'b' || i FROM generate_series(0, 9) i;
    INSERT INTO account SELECT i, i % 10, hashint4(i) % 1000 FROM generate_series(1, 10000) i;
    CREATE TABLE ledger WITH (fillfactor = 10) AS SELECT i AS id, i % 500 AS owner,
        i * 7919 % 20000 AS parent, i % 1000 AS balance FROM generate_series(1, 20000) i;
    CREATE UNIQUE INDEX ON ledger (id);
    CREATE INDEX ON ledger (owner);
    ANALYZE branch, account, ledger"""
_WARM_UP_RUNS, _COUNTED_RUNS = 10, 200
# callgrind writes out its counts, and starts again from zero, on entering this function.
_MARKER = "pg_backend_pid"


def run(session: Session, names: list[str]) -> None:
    bindir = _server_programs(session)
    if bindir is None or not shutil.which("valgrind"):
        session.skip(["overhead"], "it needs valgrind, and a superuser on a server on this machine")
        return

    progress("counting the instructions of short statements")
    library_path = session.server.value("SHOW dynamic_library_path")
    with tempfile.TemporaryDirectory(prefix="hwc-bench-", dir="/tmp") as scratch:
        Path(scratch).chmod(0o711)
        cluster = Cluster(Path(scratch, "cluster"), bindir)
        cluster.create()
        settings = {"autovacuum": "off", "dynamic_library_path": library_path}
        callgrind = ["valgrind", "--quiet", "--tool=callgrind", f"--dump-before={_MARKER}"]
        callgrind.append(f"--callgrind-out-file={cluster.directory}/counts.%p")
        with cluster.running(settings, wrapper=callgrind):
            counts = {side: _count(cluster, side, names) for side in (STOCK, HWC)}
    for name in names:
        instructions = {side: counts[side][name] for side in counts}
        session.run.statement_costs.append(StatementCost(name, STATEMENTS[name], instructions))


def _server_programs(session: Session) -> Path | None:
    if session.server.value("SHOW is_superuser") != "on" or not session.server.is_local:
        return None
    bindir = Path(session.server.value("SELECT setting FROM pg_config WHERE name = 'BINDIR'"))
    return bindir if (bindir / "initdb").exists() else None


def _count(cluster: Cluster, side: str, names: list[str]) -> dict[str, float]:
    # The empty options keep PGOPTIONS from loading hwc on stock's side.
    with psycopg.connect(cluster.conninfo(), options="", autocommit=True) as connection:
        pid = connection.info.backend_pid
        dumps = itertools.count(1)

        def instructions_since_last_call() -> int:
            connection.execute(f"SELECT {_MARKER}()", prepare=False)
            dump = (cluster.directory / f"counts.{pid}.{next(dumps)}").read_bytes()
            return int(dump.rpartition(b"\ntotals:")[2])

        def repeat(name: str, times: int) -> int:
            for _ in range(times):
                connection.execute(STATEMENTS[name], prepare=name.endswith("_prepared"))
            return instructions_since_last_call()

        connection.execute(f"CREATE SCHEMA {side}; SET search_path = {side}; {_TABLES}")
        connection.execute("VACUUM FREEZE branch, account, ledger")
        if side == HWC:
            connection.execute("LOAD 'hwc'")
        counts = {}
        for name in names:
            repeat(name, _WARM_UP_RUNS)
            marker_alone = repeat(name, 0)
            counts[name] = (repeat(name, _COUNTED_RUNS) - marker_alone) / _COUNTED_RUNS
        return counts
