#!/usr/bin/python3
"""usage: scripts/with-server test/economy_test.py [--cpu] [--only NUMBER] [QUERIES]

Draws queries over awkward data, and runs each with default settings on twin databases: one that
only stock reads, and one that only hwc reads.  A query fails if hwc gives another answer, adds an
error, or uses clearly more than stock of something that can be counted.  HWC_TEST_SEED draws other
queries.
"""

import argparse
import contextlib
import os
import re
import resource
import sys

import psycopg
from economy.grammar import draw
from economy.meter import HWC, STOCK, Meter, can_count_reads, twins
from support import connect

# "Clearly more" is above stock's figure times the ratio, plus the allowance.
BUFFERS_RATIO, BUFFERS_ALLOWANCE = 1.5, 100
READS_RATIO, READS_ALLOWANCE = 2, 30
FAULTS_RATIO, FAULTS_ALLOWANCE = 2, 1000
MEMORY_RATIO, MEMORY_ALLOWANCE_KB = 1.25, 4096
CPU_RATIO, CPU_ALLOWANCE_MS = 1.25, 0.5

# Besides, each of these nodes may fill work_mem, and a hash table twice that.
WORK_MEM_KB = 4096
WORK_MEM_NODES = r"Sort\)?  \(|Window|Materialize|CTE t|Bitmap Index|HwcIndexJoin|Function Scan"
HASH_MEM_NODES = (
    r"HwcRadixJoin|HwcIndexJoin|HwcAgg|HwcSubquery|Hash  \(|HashAggregate|MixedAggregate|Memoize"
    r"|hashed SubPlan"
)

# Wrong estimates can make stock take quadratic time.  Such a query is left out.
STOCK_SECONDS, HWC_SECONDS = 10, 200

CPU_RUNS = 12
LEAST_SHARE_WITH_HWC = 0.5
LEAST_SHARE_COMPARED = 0.9


def granted_kb(plan):
    shares = len(re.findall(WORK_MEM_NODES, plan)) + 2 * len(re.findall(HASH_MEM_NODES, plan))
    return shares * WORK_MEM_KB


def answer(statement, usage):
    if statement.any_rows:
        return len(usage.rows)
    return usage.rows if statement.ordered else sorted(usage.rows, key=repr)


def excesses(stock, hwc):
    # Memory that hwc holds is judged as memory.  It may be faulted in twice, as it grows by copying.
    held_pages = 2 * hwc.peak_kb * 1024 // resource.getpagesize()
    granted = granted_kb(hwc.plan)
    for name, theirs, ours, ratio, allowance in [
        ("buffers", stock.buffers, hwc.buffers, BUFFERS_RATIO, BUFFERS_ALLOWANCE),
        ("cold reads", stock.reads, hwc.reads, READS_RATIO, READS_ALLOWANCE),
        ("page faults", stock.faults, hwc.faults, FAULTS_RATIO, FAULTS_ALLOWANCE + held_pages),
        ("peak kB", stock.peak_kb, hwc.peak_kb, MEMORY_RATIO, MEMORY_ALLOWANCE_KB + granted),
    ]:
        limit = theirs * ratio + allowance
        if ours > limit:
            yield f"{name}: stock {theirs}, hwc {ours}, limit {limit:.0f}"


def cpu_excess(meters, stock, hwc):
    """Compares the least times, and runs again for as long as hwc's looks too long."""
    # Cores differ in speed, with what their neighbours do.
    for meter in meters:
        os.sched_setaffinity(meter.connection.info.backend_pid, [max(os.sched_getaffinity(0))])
    least = [stock.cpu_ms, hwc.cpu_ms]
    for _ in range(CPU_RUNS):
        if least[1] <= least[0] * CPU_RATIO + CPU_ALLOWANCE_MS:
            return []
        least = [min(ms, meter.run().cpu_ms) for ms, meter in zip(least, meters)]
    limit = least[0] * CPU_RATIO + CPU_ALLOWANCE_MS
    complaint = f"CPU ms: stock {least[0]:.1f}, hwc {least[1]:.1f}, limit {limit:.1f}"
    return [complaint] if least[1] > limit else []


def compare(statement, with_cpu):
    """Returns hwc's usage and the complaints, or None and why stock has no answer."""
    with (
        contextlib.closing(Meter(STOCK, statement, STOCK_SECONDS)) as stock_meter,
        contextlib.closing(Meter(HWC, statement, HWC_SECONDS)) as hwc_meter,
    ):
        stock = stock_meter.measure()
        if isinstance(stock.error, psycopg.errors.QueryCanceled | psycopg.DataError):
            return None, [str(stock.error)]
        assert not stock.error, f"{stock.error}\n{statement}"
        hwc = hwc_meter.measure()
        if hwc.error:
            return hwc, [f"only hwc fails: {hwc.error}"]
        complaints = list(excesses(stock, hwc))
        if answer(statement, stock) != answer(statement, hwc):
            complaints.append(f"answer: stock {stock.rows!r:.300}, hwc {hwc.rows!r:.300}")
        if with_cpu:
            complaints += cpu_excess([stock_meter, hwc_meter], stock, hwc)
        return hwc, complaints


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n\n")[2])
    parser.add_argument("queries", type=int, nargs="?", default=180, help="how many to draw")
    parser.add_argument("--only", type=int, action="append", help="run just this query")
    parser.add_argument("--cpu", action="store_true", help="also compare processor time")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    seed = os.environ.get("HWC_TEST_SEED", "1")
    numbers = arguments.only or range(1, arguments.queries + 1)
    compared = with_hwc = failed = 0
    with connect() as connection:
        if not can_count_reads(connection):
            print("skip: reads of cold tables, which need PostgreSQL 18 and pg_buffercache")

    with twins():
        for number in numbers:
            statement = draw(seed, number)
            hwc, complaints = compare(statement, arguments.cpu)
            if hwc is None:
                print(f"left out query {number}, which fails on stock: {complaints[0]}", flush=True)
                continue
            compared += 1
            with_hwc += hwc.used_hwc
            if complaints:
                failed += 1
                script = "".join(f"{sql};\n" for sql in (statement.setup, statement.sql) if sql)
                print(f"FAILED: HWC_TEST_SEED={seed}, query {number}: {'; '.join(complaints)}")
                print(f"{script}{hwc.plan}\n", flush=True)

    print(f"seed {seed}: {compared} queries compared, hwc ran in {with_hwc}, {failed} failed")
    if not arguments.only:
        assert compared >= len(numbers) * LEAST_SHARE_COMPARED, "stock fails too often"
        assert with_hwc >= compared * LEAST_SHARE_WITH_HWC, "hwc ran too rarely"
    return failed > 0


if __name__ == "__main__":
    sys.exit(main())
