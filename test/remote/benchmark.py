"""hwc-bench remote and published, with the data on one server and the reader on the other."""

import os
import subprocess

from support import ROOT, value
from two_servers import ADDRESS, PASSWORD, TRANSPORT, Case

BENCH = ROOT / "bench/hwc-bench"


class Benchmark(Case):
    def test_shards(self) -> None:
        done = subprocess.run(
            [
                BENCH,
                "shards",
                "--scale=0.001",
                "--servers=2",
                "--queries=filtered,q4,join.large",
                "--repetitions=1",
            ],
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertRegex(done.stdout, r"(?s)\nfiltered +2 .*64 machines.*\njoin.large +\d")

    def bench(self, command: str, *options: str) -> str:
        self.remotely(
            f"CREATE ROLE owner SUPERUSER LOGIN PASSWORD '{PASSWORD}';"
            "ALTER ROLE owner SET hwc.allow_rdma = on",
            "DROP ROLE owner",
        )
        self.addCleanup(self.admin.execute, "DROP DATABASE IF EXISTS hwc_bench WITH (FORCE)")
        serving = {"PGHOST": ADDRESS, "PGPORT": str(self.remote.port), "PGUSER": "owner"}
        done = subprocess.run(
            [BENCH, command, f"--reader={self.local.conninfo()}", "--repetitions=1", *options],
            env=os.environ | serving | {"PGPASSWORD": PASSWORD},
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        left = "SELECT count(*) FROM pg_foreign_server WHERE srvname ~ 'hwc_bench'"
        self.assertEqual(value(self.db, left), 0)
        return done.stdout

    def test_two_servers(self) -> None:
        output = self.bench("remote", "--scale=0.001", "--queries=t,people", "--queue-depths=1,4")
        self.assertRegex(output, r"\npeople +2,000 ")
        self.assertRegex(output, rf"people over {TRANSPORT}\nmessage size +depth 1 +depth 4\n")

    def test_writes(self) -> None:
        self.assertRegex(self.bench("writes", "--scale=0.001"), r"\nCOPY +500 ")

    def test_lookups(self) -> None:
        output = self.bench("lookups", "--scale=0.002", "--queries=join.20,published")
        self.assertRegex(output, r"(?s)\njoin.20 +prepared +\d.*\nno +4,000 ")

    def test_published(self) -> None:
        output = self.bench("published", "--scale=0.002")
        for query in ("q6", "q1", "range"):
            self.assertRegex(output, rf"\n{query} +0 +{TRANSPORT} +\d")
