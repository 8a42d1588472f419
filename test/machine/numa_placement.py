#!/usr/bin/python3
"""Reads the kernel's account of where joins and the cache have their memory.

scripts/test-numa runs this.
"""

import os
import re
import subprocess
import sys
import unittest
from contextlib import contextmanager
from pathlib import Path

from hwcbench.cluster import Cluster
from support import main, value

CLUSTER = Cluster(Path(sys.argv[-1]))
SETTINGS = {"session_preload_libraries": "hwc", "autovacuum": "off", "jit": "off"}

# A row that the join returns shows the mappings of the process that holds the table.  Those list
# only the pages that it has touched so far, so max() takes the sample with the most shared ones.
JOIN = """SELECT count(*), max(CASE WHEN a.id % 50000 = 0 THEN mappings(b.id) END)
          FROM t a JOIN t b ON a.k = b.k"""
PARALLEL = """SET max_parallel_workers_per_gather = 1; SET parallel_setup_cost = 0;
              SET hwc.join_strategy = radix"""


@contextmanager
def server(*wrapper):
    with CLUSTER.running(SETTINGS, wrapper=wrapper), CLUSTER.connect() as connection:
        connection.execute("SET work_mem = '64MB'; SET max_parallel_workers_per_gather = 0")
        yield connection


def prepare():
    CLUSTER.create()
    with server() as connection:
        connection.execute(
            r"""CREATE EXTENSION hwc;
            CREATE TABLE t AS SELECT i AS id, hashint4extended(i, 1) AS k
                FROM generate_series(1, 600000) i;
            CREATE FUNCTION mappings(int) RETURNS text LANGUAGE plpgsql STABLE PARALLEL SAFE AS
                $$ DECLARE maps text := pg_read_file('/proc/self/numa_maps', 0, 1000000);
                BEGIN RETURN (SELECT to_char(coalesce(max(pages[1]::int), 0), '000000')
                    FROM regexp_matches(maps, '/PostgreSQL\.[^\n]* dirty=(\d+)', 'g') pages)
                    || E'\n' || maps;
                END $$"""
        )
        connection.execute("VACUUM ANALYZE")


def pages_by_node(line):
    return {int(node): int(pages) for node, pages in re.findall(r" N(\d+)=(\d+)", line)}


class Placement(unittest.TestCase):
    def mappings(self, connection):
        rows, mappings = connection.execute(JOIN).fetchone()
        self.assertEqual(rows, 600000)
        return mappings.splitlines()[1:]

    def status(self, connection):
        return value(connection, "SELECT detail FROM hwc_status() WHERE name = 'NUMA'")

    def test_a_table_is_on_its_process_s_node(self):
        with server() as connection:
            self.assertIn("placed on 2 nodes", self.status(connection))
            for node in (0, 1):
                os.sched_setaffinity(connection.info.backend_pid, {node})
                placed = [line for line in self.mappings(connection) if " prefer:" in line]
                self.assertGreater(sum(sum(pages_by_node(line).values()) for line in placed), 2000)
                for line in placed:
                    self.assertIn(f" prefer:{node}", line)
                    self.assertLessEqual(set(pages_by_node(line)), {node})

    def test_a_shared_table_is_on_both_nodes(self):
        with server("taskset", "-c", "1") as connection:
            os.sched_setaffinity(connection.info.backend_pid, {0})
            connection.execute(PARALLEL)
            connection.execute("SET hwc.enable_parallel = off")

            # Each node gets half of the rows, wherever the processes run.
            for workers in (0, 8):
                connection.execute(f"SET max_parallel_workers = {workers}")
                shared = [line for line in self.mappings(connection) if "/PostgreSQL." in line]
                table = max(map(pages_by_node, shared), key=lambda pages: sum(pages.values()))
                self.assertTrue(0.3 < table[0] / (table[0] + table[1]) < 0.7, table)

            plan = "\n".join(line for (line,) in connection.execute(f"EXPLAIN ANALYZE {JOIN}"))
            self.assertRegex(plan, r"Local Partitions: [1-9]")
            self.assertIn(" default ", self.mappings(connection)[0])

    def test_the_cache_is_on_both_nodes(self):
        scan = "SELECT count(*), sum(id), sum(k) FROM t WHERE id + k % 2 > 0"
        with server("taskset", "-c", "1") as connection:
            expected = connection.execute(scan).fetchone()
            connection.execute("SELECT hwc_cache('t')")
            self.assertEqual(connection.execute(scan).fetchone(), expected)
            maps = value(connection, "SELECT pg_read_file('/proc/self/numa_maps', 0, 1000000)")
            shared = [line for line in maps.splitlines() if "/PostgreSQL." in line]
            cache = max(map(pages_by_node, shared), key=lambda pages: sum(pages.values()))
            self.assertTrue(0.3 < cache.get(0, 0) / sum(cache.values()) < 0.7, cache)

            # Each range is read once, whether or not both nodes have a process.
            connection.execute(PARALLEL)
            for node in (0, 1):
                os.sched_setaffinity(connection.info.backend_pid, {node})
                self.assertIn("Gather", str(connection.execute(f"EXPLAIN {scan}").fetchall()))
                self.assertEqual(connection.execute(scan).fetchone(), expected)

    def test_an_existing_policy_is_respected(self):
        with server("numactl", "--membind=1") as connection:
            self.assertIn("a memory policy of its own", self.status(connection))
            connection.execute(PARALLEL)
            self.assertEqual({line.split()[1] for line in self.mappings(connection)}, {"bind:1"})

    def test_a_cpuset_is_respected(self):
        groups = Path("/sys/fs/cgroup")
        subprocess.run(["mount", "-t", "cgroup2", "none", groups], check=True)
        (groups / "cgroup.subtree_control").write_text("+cpuset")
        (groups / "one").mkdir()
        (groups / "one/cpuset.mems").write_text("1")
        with server() as connection:
            (groups / "one/cgroup.procs").write_text(str(connection.info.backend_pid))
            self.assertIn("cpuset has only one node", self.status(connection))
            self.assertNotIn(" prefer:", "".join(self.mappings(connection)))


if __name__ == "__main__":
    if sys.argv[1] == "--prepare":
        prepare()
    else:
        # The guest's kernel would move pages towards their readers, the more the slower it runs.
        Path("/proc/sys/kernel/numa_balancing").write_text("0")
        main(argv=sys.argv[:1])
