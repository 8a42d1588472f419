#!/usr/bin/python3
"""usage: scripts/with-server test/fault_test.py [STRIDE [OPERATOR...]]

Makes each fault happen at every STRIDE-th point of each operator's query: see faults/injector.c.
The statement must end in core's error or give stock's answer, and must leave nothing behind.
"""

import collections
import contextlib
import os
import re
import sys
from pathlib import Path

import psycopg
from support import build_library, connect, notices_of, status_kb, value
from support.operators import OPERATORS, create_tables

DEFAULT_STRIDE = 48

ERRORS = {
    "memory": r"53200 (out of memory|could not map shared memory segment .*)",
    "disk": r"53100 could not (write to file|resize shared memory segment) .*: No space left on device",
    "read": r"58030 could not read .*: Input/output error",
    "cancel": r"57014 canceling statement due to user request",
    "timeout": r"57014 canceling statement due to statement timeout",
    "terminate": r"57P01 terminating .* due to administrator command",
    "limit": r"53400 temporary file size exceeds \"?temp_file_limit\"? .*",
}

# Core keeps some freed contexts for reuse.  A mapping of hwc's has 2 MB at least.
ALLOWED_GROWTH_KB = 256


class Victim:
    """A connection that runs one operator's query, again and again."""

    def __init__(self, operator, injector):
        self.connection = connect("hwc", injector)
        self.sql = self.connection.execute
        self.operator = operator
        self.errors = collections.Counter()
        self.data = Path(value(self.connection, "SHOW data_directory"))
        self.notices = notices_of(self.connection)
        operator.set_up(self.connection, "64kB", "64MB")
        operator.check_plan(self.connection)
        self.answer = operator.stock_answer(self.connection)

    def run(self, fault="none", settings=""):
        with self.connection.transaction(force_rollback=True):
            self.sql(settings)
            try:
                assert value(self.connection, self.operator.query) == self.answer, settings
            except psycopg.Error as error:
                message = f"{error.sqlstate} {error.diag.message_primary}"
                assert fault in ERRORS and re.fullmatch(ERRORS[fault], message), (settings, error)
                self.errors[fault] += 1

    def inject(self, fault, point, in_worker):
        # A leader that takes part could leave the worker nothing to do.
        self.run(
            fault,
            f"SET injector.fault = {fault}; SET injector.point = {point};"
            f"SET injector.in_worker = {in_worker};"
            f"SET parallel_leader_participation = {not in_worker}",
        )

    def sweep(self, fault, stride, in_worker=False):
        before = len(self.notices)
        self.inject(fault, 0, in_worker)
        points = int(self.notices.pop()[1].split()[0]) if len(self.notices) > before else 0
        for point in range(1 + points // 2 % stride, points + 1, stride):
            self.inject(fault, point, in_worker)

    def suffer_all(self, stride):
        # There are far fewer points that use files.
        file_stride = max(1, stride // 8)
        for in_worker in (False, True)[: 1 + self.operator.parallel]:
            self.sweep("memory", stride, in_worker)
            self.sweep("terminate" if in_worker else "cancel", stride, in_worker)
            if self.operator.spills or self.operator.parallel:
                self.sweep("disk", file_stride, in_worker)
            if self.operator.spills:
                self.sweep("read", file_stride, in_worker)
        self.sweep("timeout", 4 * stride)
        for kilobytes in (
            [0, *(2**n for n in range(5, 14))][::file_stride] if self.operator.spills else []
        ):
            self.run("limit", f"SET temp_file_limit = {kilobytes}")

    def memory_kb(self):
        """What is allocated, and what is mapped apart from malloc's memory."""
        used, taken = self.sql("SELECT malloc_usage(false), malloc_usage(true)").fetchone()
        return used // 1024, status_kb(self.connection, "VmData") - taken // 1024

    def files(self):
        process = Path(f"/proc/{self.connection.info.backend_pid}")
        descriptors = [os.readlink(link) for link in process.glob("fd/*")]
        return sorted(
            [name for name in descriptors if not re.search(r"/(base/\d+|global|pg_wal)/", name)]
            + re.findall(r"/dev/shm/.*", (process / "maps").read_text())
            + [str(file) for file in self.data.glob("base/pgsql_tmp/*")]
        )

    def test(self, stride, nested):
        """If nested, each run is a subtransaction, which is cleaned up in another way."""
        # The first runs fill caches.
        self.inject("cancel", 1, False)
        self.errors.clear()
        self.memory_kb()
        memory, files = self.memory_kb(), self.files()

        expected = {"memory", "cancel", "timeout"}
        expected |= {"disk", "read", "limit"} if self.operator.spills else set()
        expected |= {"terminate"} if self.operator.parallel else set()

        # A process of a parallel plan may get no rows, and so miss its fault: then try again.
        for _ in range(30):
            with self.connection.transaction() if nested else contextlib.nullcontext():
                self.suffer_all(stride)
                self.run()
                assert self.files() == files, (self.files(), files)
                growth = [now - then for now, then in zip(self.memory_kb(), memory, strict=True)]
                assert max(growth) <= ALLOWED_GROWTH_KB, f"grew by {growth} kB"
            if expected <= set(self.errors):
                break
        assert expected <= set(self.errors), self.errors
        assert not self.notices, self.notices


def main(stride=DEFAULT_STRIDE, *names):
    injector = build_library("faults/injector")
    with connect() as connection:
        create_tables(connection, 6000, 400)
        connection.execute(
            f"CREATE FUNCTION malloc_usage(bool) RETURNS int8 AS '{injector}' LANGUAGE C"
        )
    failed = False
    for number, operator in enumerate(OPERATORS):
        if names and operator.name not in names:
            continue
        try:
            victim = Victim(operator, injector)
            with victim.connection:
                victim.test(int(stride), nested=number % 2 == 1)
            print(f"ok: {operator.name}: {victim.errors.total()} errors", flush=True)
        except AssertionError as error:
            print(f"FAILED: {operator.name}: {error}", flush=True)
            failed = True
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
