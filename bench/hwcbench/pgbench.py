"""Drives the TPC-C-style mix with pgbench and reads its log of every transaction."""

import contextlib
import signal
import statistics
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from . import stats
from .common import BENCH_DIR, BenchError, find_program
from .results import Load

_MIX = {"new_order": 45, "payment": 43, "order_status": 4, "delivery": 4, "stock_level": 4}
_UNTIL_STOPPED_SECONDS = 24 * 60 * 60


class Transaction(NamedTuple):
    end: float  # seconds of the wall clock
    ms: float
    is_new_order: bool


@dataclass(frozen=True)
class Pgbench:
    conninfo: str
    warehouses: int
    clients: int
    seed: int
    tries: int = 1  # of a transaction that ends in a serialization failure or a deadlock

    def run(self, seconds: int) -> list[Transaction]:
        with self._running(seconds) as (_, log):
            pass
        return log

    @contextlib.contextmanager
    def in_background(self) -> Iterator[list[Transaction]]:
        """Runs as long as the block does.  The list is filled afterwards."""
        with self._running(_UNTIL_STOPPED_SECONDS) as (process, log):
            yield log
            process.send_signal(signal.SIGALRM)  # how pgbench learns that its time is up

    @contextlib.contextmanager
    def _running(self, seconds: int) -> Iterator[tuple[subprocess.Popen[str], list[Transaction]]]:
        command = [
            find_program("pgbench", "the PostgreSQL server package"),
            *("--no-vacuum", "--protocol=prepared", "--log", f"--time={seconds}"),
            *(f"--client={self.clients}", f"--jobs={-(-self.clients // 16)}"),
            *(f"--define=warehouses={self.warehouses}", f"--random-seed={self.seed}"),
            f"--max-tries={self.tries}",
            *(f"--file={BENCH_DIR}/tpcc/pgbench/{name}.sql@{n}" for name, n in _MIX.items()),
            self.conninfo,
        ]
        log: list[Transaction] = []
        with (
            tempfile.TemporaryDirectory(prefix="hwc-bench-") as directory,
            subprocess.Popen(
                command, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
            ) as process,
        ):
            try:
                yield process, log
                errors = process.communicate()[1]
            finally:
                process.kill()
            if process.returncode != 0:
                raise BenchError(f"pgbench failed: {errors.strip()}")
            for path in Path(directory).iterdir():
                log += _read_log(path, self.tries > 1)


def _read_log(path: Path, retries: bool) -> Iterator[Transaction]:
    with path.open() as lines:
        for line in lines:
            _, _, latency, script, seconds, microseconds = line.split()[:6]
            if not latency.isdecimal() and retries:
                continue  # a transaction is not tried again once the time is up
            if not latency.isdecimal():
                raise BenchError("a transaction ended in a deadlock or a serialization failure")
            end = int(seconds) + int(microseconds) / 1e6
            yield Transaction(end, int(latency) / 1000, script == "0")


def summarize(log: Sequence[Transaction], periods: Sequence[tuple[float, float]]) -> Load | None:
    """Of the transactions that ended within the periods; None if there were none."""
    inside = [t for t in log if any(start <= t.end <= end for start, end in periods)]
    if not inside:
        return None
    seconds = sum(end - start for start, end in periods)
    latencies = sorted(t.ms for t in inside)
    return Load(
        per_second=len(inside) / seconds,
        new_orders_per_minute=60 * sum(t.is_new_order for t in inside) / seconds,
        mean=statistics.fmean(latencies),
        median=statistics.median(latencies),
        p95=stats.percentile(latencies, 95),
        p99=stats.percentile(latencies, 99),
        maximum=latencies[-1],
    )
