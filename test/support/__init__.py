"""What the Python tests share.  scripts/with-server puts this package on their path."""

import os
import re
import subprocess
import sys
import time
import unittest
from pathlib import Path

import psycopg
from hwcbench.cluster import Cluster

ROOT = Path(__file__).resolve().parents[2]

SERIAL = "SET max_parallel_workers_per_gather = 0; SET jit = off"


def main(**options):
    """Runs the calling program's tests, and prints those that were skipped for scripts/run-tests."""
    outcome = unittest.main(exit=False, **options).result
    for reason in sorted({reason for _, reason in outcome.skipped}):
        print(f"skip: {reason}")
    sys.exit(not outcome.wasSuccessful())


def this_server():
    """The options of a foreign server that leads back to the throw-away one."""
    return f"host '{os.environ['PGHOST']}', port '{os.environ['PGPORT']}'"


def connect(*libraries, **options):
    connection = psycopg.connect(autocommit=True, prepare_threshold=None, **options)
    for library in libraries:
        connection.execute(f"LOAD '{library}'")
    return connection


def value(connection, query, *parameters):
    return connection.execute(query, parameters or None).fetchone()[0]


def nodes_of(plan):
    """Yields each node of a plan that EXPLAIN has given as JSON."""
    yield plan
    for child in plan.get("Plans", []):
        yield from nodes_of(child)


def notices_of(connection):
    """A list that grows by (severity, message, detail) with each notice."""
    notices = []
    connection.add_notice_handler(
        lambda n: notices.append((n.severity, n.message_primary, n.message_detail))
    )
    return notices


def process_status(pid, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def status_kb(connection, field):
    return process_status(connection.info.backend_pid, field)


def build_library(name):
    """Compiles test/NAME.c into the throw-away server's folder, and returns the library's path."""
    library = f"{os.environ['PGHOST']}/{Path(name).name}.so"
    headers = subprocess.check_output(
        [os.environ["PG_CONFIG"], "--includedir-server", "--includedir"], text=True
    )
    includes = [f"-I{path}" for path in (ROOT / "src", *headers.splitlines())]
    flags = ["-shared", "-fPIC", "-O1", "-D_GNU_SOURCE", *includes]
    subprocess.run(["gcc", *flags, "-o", library, ROOT / f"test/{name}.c"], check=True)
    os.chmod(library, 0o755)
    return library


def wait_until(condition):
    while not condition():
        time.sleep(0.01)


def other_cluster(name):
    """A cluster that is yet to be made, and that goes away with the throw-away server."""
    return Cluster(Path(os.environ["PGHOST"], name))
