"""hwc-bench remote, with the data on one server and the reader on the other."""

import os
import subprocess
from pathlib import Path

from clusters import ADDRESS, PASSWORD, TRANSPORT, Case, value

BENCH = Path(__file__).resolve().parents[2] / "bench" / "hwc-bench"


class Benchmark(Case):
    def test_two_servers(self) -> None:
        self.remotely(
            f"CREATE ROLE owner SUPERUSER LOGIN PASSWORD '{PASSWORD}';"
            "ALTER ROLE owner SET hwc.allow_rdma = on",
            "DROP ROLE owner",
        )
        self.addCleanup(self.admin.execute, "DROP DATABASE IF EXISTS hwc_bench WITH (FORCE)")
        serving = {"PGHOST": ADDRESS, "PGPORT": str(self.remote.port), "PGUSER": "owner"}
        options = ["--scale=0.001", "--queries=t,people", "--repetitions=1", "--queue-depths=1,4"]
        done = subprocess.run(
            [BENCH, "remote", f"--reader={self.local.conninfo()}", *options],
            env=os.environ | serving | {"PGPASSWORD": PASSWORD},
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertRegex(done.stdout, r"\npeople +2,000 ")
        self.assertRegex(done.stdout, rf"people over {TRANSPORT}\nmessage size +depth 1 +depth 4\n")
        left = "SELECT count(*) FROM pg_foreign_server WHERE srvname ~ 'hwc_bench'"
        self.assertEqual(value(self.db, left), 0)
