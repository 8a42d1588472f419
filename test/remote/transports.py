"""Which transport is chosen and why, and that the data really takes it."""

import re
import resource
import subprocess
import unittest

from support import process_status, value
from two_servers import ADDRESS, RDMA_ADDRESS, TRANSPORT, Case, digest, rows

QUERY = "SELECT * FROM other.facts"
needs_rdma = unittest.skipUnless(RDMA_ADDRESS, "the tests that need RDMA; see make test-rdma")


def output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def domains_of_queue_pairs(pid: int) -> list[str]:
    listing = output("rdma", "resource", "show", "qp")
    return re.findall(rf"type RC state RTS .*pdn (\d+) pid {pid} ", listing)


class Transports(Case):
    def falls_back(self, reason: str, **options: object) -> None:
        self.add_server("reader", transport="auto", **options)
        scan = self.scan(QUERY)
        self.assertEqual((scan["Transport"], scan["Actual Rows"]), ("tcp", 60000))
        self.assertRegex(scan["Transport Reason"], reason)
        self.add_server("reader", transport="rdma", **options)
        self.fails(QUERY, "HV00N", f"could not use RDMA.*{reason}.*HINT")

    def test_explain(self) -> None:
        scan = self.scan("SELECT name FROM facts")
        self.assertEqual(scan["Transport"], TRANSPORT)
        self.assertEqual(scan["Transport Reason"], f'the option "transport" is {TRANSPORT}')
        text = value(self.db, "SELECT sum(length(name)) FROM data.facts")
        self.assertTrue(text < scan["Bytes Received"] < text + 2 * 60000)
        self.assertIn("Wait Time", scan)

    def test_report_measures_the_link(self) -> None:
        for runs in (0, 1):
            call = f"SELECT * FROM hwc_explain_perf('TABLE facts', runs => {runs}, verbose => true)"
            report = " ".join(line for (line,) in self.db.execute(call))
            self.assertRegex(report, r"B received / [\d.]+ .B/s")

    def test_message_sizes_and_depths(self) -> None:
        query = digest("SELECT id, s FROM {}.wide UNION ALL SELECT id, name FROM {}.facts")
        expected = rows(self.db, query.format("data", "data"))
        for size, depth, pairs in (
            ("4kB", 1, 1),
            ("5000", 64, 3),
            ("100001", 3, 2),
            ("16MB", 2, 8),
        ):
            self.add_server(message_size=size, queue_depth=depth, queue_pairs=pairs)
            self.add_table("wide", "id int, s text")
            self.assertEqual(rows(self.db, query.format("other", "other")), expected)

    def test_unix_socket(self) -> None:
        self.falls_back("Unix socket|without rdma-core", host=self.remote.directory)

    def test_tls(self) -> None:
        if value(self.admin, "SHOW ssl") != "on":
            self.skipTest("TLS, for want of openssl")
        self.add_server(transport="auto", sslmode="require")
        self.add_table("wide", "s text")
        scan = self.scan("SELECT * FROM other.wide")
        self.assertEqual((scan["Transport"], scan["Actual Rows"]), ("tcp", 143))
        self.assertIn("encrypted", scan["Transport Reason"])

    def test_server_does_not_allow_rdma(self) -> None:
        self.remotely(
            "ALTER ROLE reader RESET hwc.allow_rdma", "ALTER ROLE reader SET hwc.allow_rdma = on"
        )
        self.falls_back(
            "remote server, hwc.allow_rdma is off" if RDMA_ADDRESS else "on this server"
        )


@needs_rdma
class Rdma(Case):
    falls_back = Transports.falls_back

    def test_data_goes_over_verbs(self) -> None:
        self.add_server(transport="auto", queue_pairs=2)
        self.add_table("backend", "pid int")
        scan = self.scan(QUERY)
        self.assertEqual(scan["Transport"], "rdma")

        # The kernel's own figures: the TCP connection has carried next to nothing.
        sockets = output(
            "ss", "-Htin", "state", "established", "dst", f"{ADDRESS}:{self.remote.port}"
        )
        over_tcp = sum(map(int, re.findall(r"bytes_received:(\d+)", sockets)))
        self.assertTrue(0 < over_tcp < scan["Bytes Received"] / 50, sockets)
        for pid in (self.db.info.backend_pid, value(self.db, "SELECT pid FROM other.backend")):
            self.assertNotEqual(process_status(pid, "Uid"), 0)
            self.assertEqual(len(domains_of_queue_pairs(pid)), 2)
            self.assertNotRegex(output("rdma", "resource", "show", "cm_id"), f"LISTEN .*pid {pid} ")

        self.same("SELECT * FROM dims")
        self.assertEqual(len(set(domains_of_queue_pairs(self.db.info.backend_pid))), 2)

    def test_status(self) -> None:
        status = "SELECT status FROM hwc_status() WHERE name = %s"
        self.assertEqual(value(self.db, status, "RDMA"), "ok")
        resource.prlimit(self.db.info.backend_pid, resource.RLIMIT_MEMLOCK, (65536, 65536))
        self.assertEqual(value(self.db, status, "memlock"), "warning")

    def test_memlock_limit(self) -> None:
        limits = resource.prlimit(self.remote.postmaster, resource.RLIMIT_MEMLOCK)
        self.addCleanup(resource.prlimit, self.remote.postmaster, resource.RLIMIT_MEMLOCK, limits)
        resource.prlimit(self.remote.postmaster, resource.RLIMIT_MEMLOCK, (1 << 20, limits[1]))
        self.add_server()
        self.assertEqual(self.scan(QUERY)["Transport"], "rdma")
        resource.prlimit(self.remote.postmaster, resource.RLIMIT_MEMLOCK, (32 << 10, limits[1]))
        self.falls_back("remote server, .*memlock")
        resource.prlimit(self.db.info.backend_pid, resource.RLIMIT_MEMLOCK, (32 << 10, limits[1]))
        self.falls_back("this server, .*memlock")
        self.assertEqual(process_status(self.db.info.backend_pid, "VmPin"), 0)

    def test_rdma_is_turned_off(self) -> None:
        def allow(setting: str) -> None:
            self.admin.execute(f"ALTER SYSTEM SET hwc.allow_rdma = {setting}")
            self.admin.execute("SELECT pg_reload_conf()")
            self.eventually(lambda: value(self.admin, "SHOW hwc.allow_rdma") == setting)

        self.remotely("LOAD 'hwc'; ALTER ROLE reader RESET hwc.allow_rdma", "ALTER ROLE reader SET hwc.allow_rdma = on")  # fmt: skip
        allow("on")
        self.add_server(transport="auto")
        self.assertEqual(self.scan(QUERY)["Transport"], "rdma")
        allow("off")
        self.eventually(lambda: self.scan(QUERY)["Transport"] == "tcp")
        self.assertIn("hwc.allow_rdma is off", self.scan(QUERY)["Transport Reason"])

    def test_both_ends_must_know_the_secrets(self) -> None:
        """The invitation starts with the reader's secret, and the sender's follows."""
        self.remotely(
            "ALTER FUNCTION hwc_remote_listen RENAME TO original",
            "DROP FUNCTION hwc_remote_listen; ALTER FUNCTION original RENAME TO hwc_remote_listen",
        )
        for byte, reason in ((0, "REJECTED"), (16, "not the server that was logged in to")):
            self.admin.execute(
                "CREATE OR REPLACE FUNCTION hwc_remote_listen(size int) RETURNS bytea LANGUAGE sql AS "
                f"'SELECT set_byte(i, {byte}, get_byte(i, {byte}) # 1) FROM public.original(size) i'"
            )
            self.add_server()
            self.fails(QUERY, "HV00N", reason)
