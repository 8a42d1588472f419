"""Clients that take turns on one server connection, through PgBouncer in transaction mode."""

import contextlib
import os
import re
import shutil
import subprocess
import unittest
from pathlib import Path

import psycopg
from observers import JOIN, TABLES
from support import ROOT, connect, value, wait_until

PROGRAM = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
PORT = 6432  # only names the socket
QUERY = JOIN.replace("50", "%s")


def pooler_version():
    banner = subprocess.check_output([PROGRAM, "--version"], text=True)
    return tuple(map(int, re.findall(r"\d+", banner)[:3]))


def keeps_prepared_statements():
    return pooler_version() >= (1, 21)


@contextlib.contextmanager
def pooler():
    directory = Path(os.environ["PGHOST"])
    pid_file = directory / "pgbouncer.pid"
    settings = f"""
        [databases]
        pooled = host={directory} port={os.environ["PGPORT"]} user=postgres
        [pgbouncer]
        listen_addr =
        listen_port = {PORT}
        unix_socket_dir = {directory}
        pidfile = {pid_file}
        logfile = {directory}/pgbouncer.log
        auth_type = any
        pool_mode = transaction
        default_pool_size = 1
        {"max_prepared_statements = 10" if keeps_prepared_statements() else ""}"""
    file = directory / "pgbouncer.ini"
    file.write_text("".join(f"{line.strip()}\n" for line in settings.splitlines()))
    file.chmod(0o644)
    with subprocess.Popen([ROOT / "scripts/cluster", "run", PROGRAM, "-q", file]) as process:
        wait_until(lambda: process.poll() is not None or pid_file.exists())
        try:
            wait_until(lambda: process.poll() is not None or any(directory.glob(f".s.*.{PORT}")))
            yield
        finally:
            os.kill(int(pid_file.read_text()), 15)


@unittest.skipUnless(PROGRAM, "PgBouncer is not installed")
class PgBouncer(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        with connect() as connection:
            connection.execute("CREATE DATABASE pooled")
        cls.direct = cls.enterClassContext(connect(dbname="pooled"))
        cls.direct.execute(
            f"""CREATE EXTENSION hwc; SELECT hwc_enable(); {TABLES}; ANALYZE;
            CREATE FUNCTION total(bound int) RETURNS int8 LANGUAGE plpgsql
                AS 'BEGIN RETURN (SELECT sum(amount) FROM sale WHERE amount < bound); END';
            SET hwc.enable = off"""
        )
        cls.enterClassContext(pooler())

    def setUp(self):
        self.clients = [self.enterContext(connect(dbname="pooled", port=PORT)) for _ in range(3)]

    def take_turns(self, ask):
        """Clients that want hwc and clients that do not alternate, while the table changes."""
        executions = "SELECT sum(executions) FROM hwc_stats()"
        for turn in range(24):
            client, with_hwc = self.clients[turn % 3], turn % 2 == 0
            self.direct.execute(f"UPDATE sale SET amount = amount + 1 WHERE id = {turn * 999}")
            with client.transaction():
                client.execute("SET LOCAL hwc.enable = off")
                before = value(client, executions)
                client.execute(f"SET LOCAL hwc.enable = {with_hwc}; SET LOCAL hwc.force = on")
                self.assertEqual(ask(client, 20 + turn), ask(self.direct, 20 + turn))
                client.execute("SET LOCAL hwc.enable = off")
                self.assertEqual(value(client, executions) > before, with_hwc)

    def test_parameters(self):
        self.take_turns(lambda client, bound: client.execute(QUERY, [bound]).fetchall())

    def test_plans_that_a_function_keeps(self):
        self.take_turns(lambda client, bound: value(client, f"SELECT total({bound})"))

    def test_statement_that_another_client_prepared(self):
        for connection in (self.direct, self.clients[0]):
            connection.execute(f"PREPARE shared AS {JOIN.replace('50', '$1')}")
        self.take_turns(lambda client, n: client.execute(f"EXECUTE shared({n})").fetchall())

    def test_statements_that_the_driver_prepares(self):
        if not keeps_prepared_statements():
            self.skipTest("PgBouncer before 1.21 does not keep a driver's prepared statements")
        for client in self.clients:
            client.prepare_threshold = 0
        self.take_turns(lambda client, bound: client.execute(QUERY, [bound]).fetchall())

    def test_error_leaves_the_connection_usable(self):
        with self.assertRaises(psycopg.errors.DivisionByZero), self.clients[0].transaction():
            self.clients[0].execute("SET LOCAL hwc.force = on")
            self.clients[0].execute(JOIN.replace("amount < 50", "1 / (amount - 60) > region"))
        self.test_parameters()
