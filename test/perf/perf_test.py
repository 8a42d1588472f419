#!/usr/bin/python3
"""Tests the performance reports.  A time is compared only with another of the same run."""

import ctypes
import json
import platform
import re
import struct
import subprocess
import unittest
from pathlib import Path

import psycopg
from psycopg.rows import namedtuple_row
from support import ROOT, SERIAL, connect, main, nodes_of, value
from support.browser import title_after_loading

JOIN = "SELECT count(*), sum(b.v) FROM big a JOIN big b ON a.id = b.k"
MARKUP = """</script><img src=x onerror="window.hacked=1"><!-- &amp;'"""
CAUSES = ["executing", "misprediction", "l2", "llc", "memory", "tlb", "page_fault", "io", "waiting"]
PARALLEL = (
    "SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;"
    "SET min_parallel_table_scan_size = 0; SET max_parallel_workers_per_gather = 2"
)

# One for each kind of node, and for each way in which nodes hang together.
SHAPES = [
    "SELECT 1",
    "SELECT * FROM big WHERE false",
    "SELECT * FROM big WHERE id < 50 OR id > 299990",
    "SELECT max(id), (SELECT min(id) FROM big) FROM big",
    "SELECT (SELECT v FROM big b WHERE b.id = s.id) FROM small s WHERE id NOT IN (SELECT 3)",
    "SELECT * FROM small a JOIN big b ON b.id = (SELECT max(c.id) FROM small c WHERE c.id < a.id)",
    "WITH t AS MATERIALIZED (SELECT * FROM small) SELECT * FROM t a JOIN t b USING (id)",
    "WITH RECURSIVE t(n) AS (VALUES (1), (2) UNION SELECT n + 2 FROM t WHERE n < 99) TABLE t",
    "SELECT id FROM small INTERSECT SELECT k FROM big UNION ALL SELECT generate_series(1, 3)",
    "SELECT v, rank() OVER (ORDER BY count(*)) FROM big GROUP BY ROLLUP (v) LIMIT 3",
    "SELECT DISTINCT ON (v) * FROM big TABLESAMPLE SYSTEM (5) REPEATABLE (1) ORDER BY v, k",
    "SELECT * FROM small a FULL JOIN small b USING (id), LATERAL generate_series(1, a.id % 3)",
    "SELECT * FROM parted WHERE id = (SELECT 7) OR id = length(current_user)",
    "SELECT * FROM parted WHERE id = length(current_user) ORDER BY id",
    "SELECT * FROM small WHERE ctid < '(0,9)' FOR UPDATE",
    "WITH gone AS (DELETE FROM small RETURNING *) INSERT INTO parted SELECT id FROM gone",
    "MERGE INTO small s USING big b ON s.id = b.k WHEN MATCHED THEN UPDATE SET id = b.id",
    JOIN,
]


def setUpModule():
    with connect("hwc") as connection:
        connection.execute(
            """CREATE EXTENSION hwc;
            CREATE TABLE big AS SELECT i AS id, i * 7919::int8 % 300000 AS k, i % 100 AS v
                FROM generate_series(1, 300000) i;
            CREATE TABLE small AS SELECT generate_series(1, 100) AS id;
            CREATE TABLE parted (id int) PARTITION BY RANGE (id);
            CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (50);
            CREATE TABLE high PARTITION OF parted DEFAULT;
            CREATE INDEX ON big (id);
            CREATE ROLE visitor;
            ANALYZE"""
        )


class Case(unittest.TestCase):
    def setUp(self):
        self.connection = connect("hwc", row_factory=namedtuple_row, client_encoding="UTF8")
        self.addCleanup(self.connection.close)
        self.sql = self.connection.execute
        self.sql(SERIAL)

    def value(self, statement, *parameters):
        return value(self.connection, statement, *parameters)

    def nodes(self, query, runs=1):
        return self.sql("SELECT * FROM hwc_perf(%s, %s)", (query, runs)).fetchall()

    def report(self, query, runs=1, compare=False, form="text"):
        call = "SELECT hwc_explain_perf(%s, %s, %s, %s, verbose => true)"
        rows = self.sql(call, (query, runs, compare, form))
        return "\n".join(line for (line,) in rows)

    def prose(self, query, **options):
        return re.sub(r"\s+", " ", self.report(query, **options))

    def assert_error(self, sqlstate, statement, *parameters):
        with self.assertRaises(psycopg.Error) as caught:
            self.sql(statement, parameters or None)
        self.assertEqual(caught.exception.sqlstate, sqlstate, caught.exception)


class Measuring(Case):
    def test_every_shape_agrees_with_explain_analyze(self):
        for settings in ("SET hwc.enable = off", "RESET hwc.enable; SET hwc.force = on"):
            self.sql(settings)
            for query in SHAPES:
                with self.subTest(settings=settings, query=query):
                    self.check_shape(query)

    def check_shape(self, query):
        with self.connection.transaction(force_rollback=True):
            explained = self.value(f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {query}")
        expected = list(nodes_of(explained[0]["Plan"]))
        ours = list(nodes_of(json.loads(self.report(query, form="json"))[0]["Plan"]))
        rows = self.nodes(query)
        self.assertEqual(len(self.nodes(query, runs=0)), len(expected))
        for theirs, node, row in zip(expected, ours, rows, strict=True):
            for key in ("Node Type", "Actual Rows", "Actual Loops"):
                self.assertEqual(node[key], theirs[key])
            extra = [item for key, item in node.items() if key.startswith("Perf ")]
            self.assertFalse([item for item in extra if isinstance(item, list | dict)])
            self.assertEqual(
                (node["Perf Node Id"], row.loops), (row.node_id, theirs["Actual Loops"])
            )
            self.assertGreater(row.predicted_ms, 0)
            self.assertEqual(row.self_ms == 0, row.loops == 0, row)
            self.assertEqual(row.left_to_core is None, row.node_type.startswith("Hwc"))
        self.assertLessEqual(max(map(len, self.report(query, 2, True).splitlines())), 97)

    def test_the_parts_add_up(self):
        (report,) = json.loads(self.report(JOIN, form="json"))
        own = sum(node["Perf Self ms"] for node in nodes_of(report["Plan"]))
        self.assertAlmostEqual(own, report["Plan"]["Actual Total Time"], delta=0.01)
        for node in self.nodes(JOIN):
            causes = sum(getattr(node, f"{cause}_ms") for cause in CAUSES)
            self.assertAlmostEqual(causes, node.self_ms, delta=0.001)

    def test_a_wait_goes_to_the_node_that_waits(self):
        query = "SELECT count(s) FROM (SELECT pg_sleep(0.003) FROM small OFFSET 0) t (s)"
        top, scan = self.nodes(query)
        self.assertGreater(scan.waiting_ms, 10 * top.self_ms)
        self.assertGreater(scan.waiting_ms, scan.cpu_ms)
        self.assertGreaterEqual(scan.waits, 90)

    def test_phases(self):
        self.sql("SET hwc.join_strategy = radix")
        (join,) = (node for node in self.nodes(JOIN) if node.node_type == "HwcRadixJoin")
        self.assertEqual(set(join.phases), {"histogram", "partition", "build", "probe"})
        self.sql("SET work_mem = '256kB'")
        sort, _ = self.nodes("SELECT * FROM big ORDER BY k")
        self.assertTrue(sort.spilled)
        self.assertIn("merge", sort.phases)

    def test_workers_are_measured_on_both_sides(self):
        self.sql(f"{PARALLEL}; SET parallel_leader_participation = off")
        for setting in ("enable = on", "enable_parallel = off", "enable = off"):
            self.sql(f"SET hwc.{setting}")
            nodes = self.nodes(JOIN)
            self.assertEqual(set(nodes[1].processes), {"leader"})
            below = [node for node in nodes if node.depth > 1]
            self.assertTrue("Gather" in nodes[1].node_type and len(below) >= 4)
            for node in below:
                self.assertTrue(node.processes and "leader" not in node.processes, node)
            self.assertEqual(set(below[0].processes), {"worker 0", "worker 1"})

    def test_a_divided_plan(self):
        query = "SELECT max(n) FROM (SELECT rank() OVER (PARTITION BY -k ORDER BY v) n FROM big) s"
        totals = "SELECT executions FROM hwc_stats() WHERE operator = 'exchange'"
        self.sql(f"{PARALLEL}; SET hwc.force = on; SET parallel_leader_participation = off")
        nodes = {node.node_type: node for node in self.nodes(query)}
        self.assertEqual(self.value(totals), 2)
        self.assertEqual(nodes["HwcExchange"].rows, nodes["HwcScan"].rows)
        self.assertEqual(set(nodes["HwcGather"].processes), {"leader"})
        self.assertGreater(nodes["HwcGather"].waiting_ms, 0)
        for name in ("HwcWindow", "HwcSort", "HwcExchange", "HwcScan"):
            self.assertNotIn("leader", nodes[name].processes)
            self.assertGreater(nodes[name].predicted_ms, 0)

        # The model's own figure does not depend on the clock.
        fraction = re.search(r"serial fraction ([\d.]+)%;", self.prose(query, runs=0))
        self.assertLess(float(fraction[1]), 50)

    def test_the_leader_in_a_parallel_hash_join(self):
        self.sql(f"{PARALLEL}; SET hwc.enable = off; SET max_parallel_workers = 0")
        nodes = {node.node: node for node in self.nodes(JOIN)}
        self.assertEqual(nodes["Parallel Hash Join"].rows, 299999)
        self.assertGreater(nodes["Parallel Hash Join"].samples, nodes["Gather"].samples)
        self.assertGreater(nodes["Parallel Hash"].samples, nodes["Gather"].samples)

    def test_timeline(self):
        rows = self.sql("SELECT * FROM hwc_perf_timeline(%s)", (JOIN,)).fetchall()
        keys = [(row.slice, row.process, row.node_id, row.phase, row.measure) for row in rows]
        self.assertEqual(len(keys), len(set(keys)))
        self.assertLessEqual(len({row.slice for row in rows}), 64)
        spent = sum(row.value for row in rows if row.measure == "self_ms")
        self.assertLessEqual(spent, max(row.end_ms for row in rows))
        self.assertEqual({row.source for row in rows if row.measure == "cpu_ms"}, {"measured"})

    def test_changes_are_rolled_back(self):
        self.sql("CREATE TEMP SEQUENCE calls")
        query = "DELETE FROM small WHERE (SELECT nextval('calls')) > 0 RETURNING id"
        self.assertEqual(self.nodes(query, runs=3)[0].rows, 100)
        self.nodes(query, runs=0)
        self.report("SELECT set_config('work_mem', '77MB', false)", compare=True)
        state = "SELECT count(*), currval('calls'), current_setting('hwc.enable') FROM small"
        self.assertEqual(tuple(self.sql(state).fetchone()), (100, 3, "on"))
        self.assertNotEqual(self.value("SHOW work_mem"), "77MB")

    def test_nothing_is_left_behind(self):
        process = Path(f"/proc/{self.connection.info.backend_pid}")

        def resources():
            # Tables' files come and go, and the pipe may close its other end while it is listed.
            listing = f"ls -l {process}/fd | grep -e ''->''"
            self.sql(f"TRUNCATE files; COPY files FROM PROGRAM '{listing}'")
            held = self.value(
                "SELECT count(*) FROM files WHERE line !~ '/(base|global|pg_wal)/|pipe:'"
            )
            maps, timers = (
                self.value("SELECT pg_read_file(%s, 0, 1000000, true)", str(process / name)) or ""
                for name in ("maps", "timers")
            )
            return held, maps.count("/PostgreSQL."), timers.count("ID:")

        self.sql(PARALLEL)
        self.sql("CREATE TEMP TABLE files (line text)")
        endless = "hwc_perf('SELECT count(*) FROM big, big b')"
        before = None
        for _ in range(3):
            self.assert_error("22012", "SELECT hwc_perf('SELECT 1 / (k - 9) FROM big ORDER BY 1')")
            self.assert_error("57014", f"SET LOCAL statement_timeout = 200; SELECT {endless}")
            self.assert_error("0A000", "SELECT hwc_perf($$SELECT hwc_perf('SELECT 1')$$)")
            self.assertEqual(before := before or resources(), resources())
        self.assertGreater(before[0], 0)
        self.assertEqual(before[2], 0)
        self.assertEqual(len(self.nodes("SELECT 1")), 1)


class Counters(Case):
    def skip_without_software_events(self):
        if "perf_event_open counted" not in self.prose("SELECT 1"):
            self.skipTest("perf_event_open is not allowed here")

    def test_what_is_not_measured_is_null(self):
        self.sql("SET hwc.perf_events = off")
        for node in self.nodes(JOIN):
            self.assertEqual(
                (node.cycles, node.llc_misses, node.breakdown), (None, None, "modelled")
            )
        self.assertIn("unavailable: hwc.perf_events is off. As a superuser", self.prose(JOIN))
        self.assertNotIn("Cycles", self.report(JOIN, form="json"))
        for node in self.nodes(JOIN, runs=0):
            self.assertEqual((node.self_ms, node.rows, node.page_faults), (None, None, None))

    def test_page_faults_go_to_the_node_that_allocates(self):
        self.skip_without_software_events()
        self.sql("SET hwc.enable = off; SET work_mem = '200MB'")
        query = "SELECT repeat('x', 300 + v) FROM big ORDER BY k"
        sort, scan = self.nodes(query, runs=2)
        self.assertGreater(sort.page_faults, 5 * scan.page_faults)

    def test_software_events_in_place_of_the_hardware(self):
        self.skip_without_software_events()
        try:
            self.sql("SET hwc.perf_events = 'cycles=task-clock, instructions=task-clock'")
        except psycopg.errors.InvalidParameterValue:
            self.skipTest("hwc was built without libpfm4")
        self.sql(PARALLEL)
        nodes = self.nodes(JOIN)
        nanoseconds = sum(node.cycles for node in nodes)
        self.assertGreater(nanoseconds, 0.5e6 * sum(node.cpu_ms for node in nodes))
        self.assertLess(nanoseconds, 1.5e6 * sum(node.self_ms for node in nodes))
        self.assertEqual({node.breakdown for node in nodes}, {"measured"})
        self.assertIn("counted cycles, instructions", self.prose(JOIN))

    def test_a_filter_that_kills_on_perf_event_open(self):
        number = {"x86_64": 298, "aarch64": 241}[platform.machine()]
        program = [(0x20, 0, 0, 0), (0x15, 0, 1, number), (6, 0, 0, 1 << 31), (6, 0, 0, 0x7FFF0000)]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in program))

        def install_filter():
            libc = ctypes.CDLL(None)
            libc.prctl(38, 1, 0, 0, 0)  # PR_SET_NO_NEW_PRIVS, then PR_SET_SECCOMP
            libc.prctl(22, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0)

        report = "SELECT hwc_explain_perf('SELECT 1', verbose => true)"
        statements = ["-cCREATE EXTENSION hwc", f"-c{report}"]
        command = [ROOT / "scripts/with-server", "psql", "-XAt", *statements]
        done = subprocess.run(command, preexec_fn=install_filter, capture_output=True, check=True)
        self.assertIn(b"a system call filter forbids", b" ".join(done.stdout.split()))


class Text(Case):
    def test_remedies(self):
        self.assertIn("CREATE INDEX ON public.big (k);", self.prose("SELECT FROM big WHERE k = 5"))
        self.sql("CREATE TEMP TABLE stale AS SELECT 1 AS x FROM small; ANALYZE stale")
        self.sql("INSERT INTO stale SELECT 2 FROM big")
        self.sql("SET hwc.enable_join = off")
        misled = "SELECT FROM stale JOIN small ON x + 200 = id WHERE x > 1 AND id < 4"
        self.assertIn("ANALYZE pg_temp.stale;", self.prose(misled))
        self.sql("RESET hwc.enable_join")
        self.sql("SET work_mem = '64kB'")
        for setting in ("on", "off"):
            self.sql(f"SET hwc.enable = {setting}")
            self.assertRegex(self.prose(JOIN), r"Verdict: .* Remedy: .* SET work_mem = '\d+MB'")

    def test_rewrites_for_slow_subqueries(self):
        outer = "(SELECT k FROM big LIMIT 30) o"
        inner = "FROM big b WHERE b.k / 2 = o.k"
        self.sql("SET work_mem = '64kB'")
        self.assertNotIn(
            "for each row", self.prose(f"SELECT (SELECT count(*) {inner}) FROM {outer}")
        )
        self.sql("SET hwc.enable_replan = off")
        for query, advice in (
            (f"SELECT (SELECT count(*) {inner}) FROM {outer}", "LEFT JOIN that"),
            (f"SELECT FROM {outer}, LATERAL (SELECT {inner} ORDER BY k LIMIT 2) l", "row_number"),
            (f"SELECT FROM {outer} WHERE -1 - k NOT IN (SELECT k / 2 FROM big)", "NOT EXISTS"),
        ):
            self.assertIn(advice, self.prose(query))
        self.assertNotIn("for each row", self.prose(JOIN))

    def test_reasons_for_leaving_nodes_to_core(self):
        self.assertIn("too cheap", self.nodes("SELECT * FROM small")[0].left_to_core)
        self.assertIn("locks rows", self.nodes("SELECT * FROM big FOR UPDATE", 0)[0].left_to_core)
        self.sql("SET hwc.enable_join = off")
        self.assertIn("left to core: hwc.enable_join is off", self.prose(JOIN, runs=0))

    def test_run_time_choice(self):
        query = "SELECT sum(v) FROM big JOIN small USING (id) WHERE small.id < 3"
        self.sql("SET hwc.force = on; SET hwc.enable_replan = off")
        self.sql("SET enable_nestloop = off; SET enable_mergejoin = off")
        plan = json.loads(self.report(query, form="json"))[0]["Plan"]
        (choice,) = (n["Run-Time Choice"] for n in nodes_of(plan) if "Run-Time Choice" in n)
        self.assertIn(f"run-time choice: {choice}", self.prose(query))
        self.assertIn(f'"run_time_choice": "{choice}"', self.report(query, form="html"))
        self.assertNotIn("run-time choice", self.prose(query, runs=0))
        self.assertEqual(self.nodes(query)[0].rows, 1)

    def test_runs_and_comparison(self):
        text = self.prose(JOIN, runs=4, compare=True)
        self.assertEqual(len(re.findall(r"first run .*? a median of \S+ \S+ over 3", text)), 2)
        self.assertRegex(text, "With hwc.* HwcRadixJoin .*Stock PostgreSQL.* Hash Join .*Side by")
        sides = json.loads(self.report(JOIN, 0, True, "json"))
        self.assertEqual([side["Perf Side"] for side in sides], ["hwc", "stock"])

    def test_scaling(self):
        def serial_fraction(query):
            return json.loads(self.report(query, 0, form="json"))[0]["Perf Serial Fraction"]

        self.assertLess(serial_fraction(JOIN), 0.1)
        self.assertEqual(serial_fraction("UPDATE big SET v = 0"), 1)
        self.assertGreater(serial_fraction("SELECT sum(k) OVER (ROWS 9 PRECEDING) FROM big"), 0.5)
        self.assertLess(serial_fraction("SELECT sum(k) OVER (PARTITION BY v) FROM big"), 0.5)

    def test_wide_and_odd_names(self):
        name = "表\n\x1b[2J" + "表" * 17
        self.sql(f'CREATE TEMP TABLE "{name}" (x int)')
        for line in self.report(f'SELECT * FROM "{name}" "{name[:9]}" ORDER BY 1').split("\n"):
            self.assertTrue(line.isprintable() and len(line) + line.count("表") <= 97, line)

    def test_explain_option(self):
        if self.connection.info.server_version < 180000:
            self.skipTest("EXPLAIN (PERF) needs PostgreSQL 18")
        self.sql(f"{PARALLEL}; PREPARE prepared AS {JOIN}")
        for statement in (JOIN, "EXECUTE prepared", f"CREATE TEMP TABLE copy AS {JOIN}"):
            text = "\n".join(r[0] for r in self.sql(f"EXPLAIN (ANALYZE, PERF) {statement}"))
            self.assertRegex(text, r"(?s)Perf Own Time.*Perf Processes: .*worker.*Perf Remedy")
        (report,) = self.value(f"EXPLAIN (PERF, FORMAT JSON) {JOIN}")
        self.assertTrue("Perf Formula" in report["Plan"] and "Perf Self ms" not in report["Plan"])
        nested = f"INSERT INTO copy SELECT count(*) FROM hwc_perf($${JOIN}$$)"
        plain = "INSERT INTO copy SELECT count(*) FROM big"
        self.sql(
            f"EXPLAIN (ANALYZE, PERF) WITH a AS ({plain}), b AS ({nested}), c AS ({plain}) SELECT"
        )
        self.assertEqual(self.value("SELECT count(*) FROM copy"), 4)
        self.assert_error("22012", "EXPLAIN (ANALYZE, PERF) SELECT 1 / (k - 9) FROM big")
        self.assertNotIn("Perf", str(self.sql(f"EXPLAIN (ANALYZE, PERF off) {JOIN}").fetchall()))


class BadInput(Case):
    def test_arguments(self):
        call = "SELECT hwc_explain_perf(%s, %s, %s, %s)"
        for sqlstate, *arguments in [
            ("22004", None, 1, False, "text"),
            ("22004", "SELECT 1", None, False, "text"),
            ("22004", "SELECT 1", 1, None, "text"),
            ("22023", "SELECT 1", 1, False, "xml"),
            ("22023", "SELECT 1", -1, False, "text"),
            ("22023", "SELECT 1", 101, False, "text"),
            ("22023", " -- nothing", 1, False, "text"),
            ("22023", "SELECT 1; DROP TABLE big", 1, False, "text"),
            ("0A000", "DROP TABLE big", 1, False, "text"),
            ("0A000", "COMMIT", 0, False, "text"),
            ("42601", "SELEC 1", 1, False, "text"),
            ("42P02", "SELECT $1", 1, False, "text"),
        ]:
            with self.subTest(arguments):
                self.assert_error(sqlstate, call, *arguments)
        self.assert_error("22004", "SELECT hwc_perf_timeline(NULL)")
        self.assert_error("22023", "SET hwc.perf_events = 'cycles=no-such-event'")

    def test_rights(self):
        self.sql(f"{PARALLEL}; GRANT SELECT ON small TO visitor; SET ROLE visitor")
        for runs in (0, 1):
            self.assert_error("42501", "SELECT hwc_perf('TABLE big', %s)", runs)
        self.assert_error("42501", "SELECT hwc_calibrate()")
        self.assert_error("42501", "SET hwc.perf_segment = 1")
        self.assertEqual(self.nodes("SELECT count(*) FROM small")[-1].rows, 100)
        self.assertTrue(self.value("SELECT count(*) FROM hwc_machine"))
        self.sql("RESET ROLE; SET default_transaction_read_only = on")
        self.assert_error("25006", "SELECT hwc_perf('DELETE FROM small')")


class Calibration(Case):
    def origins(self):
        return dict(self.sql("SELECT name, origin FROM hwc_machine").fetchall())

    def test_figures_are_kept_and_checked(self):
        path = Path(self.value("SHOW data_directory")) / "hwc_machine.conf"
        status = "SELECT detail FROM hwc_status() WHERE name = 'calibration'"
        self.addCleanup(path.unlink, missing_ok=True)
        self.assertNotIn("measured", self.origins().values())
        self.assertIn("with default figures", self.prose(JOIN, runs=0))

        # A figure whose measurement drowns in another process's noise is scaled instead.
        for _ in range(4):
            self.sql("SELECT hwc_calibrate()")
            self.setUp()
            origins = self.origins()
            if list(origins.values()).count("measured") > 25:
                break
        for name in (
            "memory_latency",
            "sequential_bandwidth_all",
            "temp_file_write",
            "buffer_access",
        ):
            self.assertEqual(origins[name], "measured", name)
        self.assertGreater(list(origins.values()).count("measured"), 25)
        self.assertIn("with calibrated figures", self.prose(JOIN, runs=0))
        self.assertIsNone(self.value("SELECT to_regclass('hwc_ints')"))

        # With these figures the planner could prefer an index to the scan.
        self.sql("SET enable_indexscan = off; SET enable_bitmapscan = off")
        good = path.read_text()
        path.write_text(re.sub(r"batch_scan_row = \S+", "batch_scan_row = 900", good))
        self.assertIn("3e5 tuples x 900 ns", self.nodes(JOIN, runs=0)[-1].formula)

        # Release 1.0 wrote the same format, without the figures that have been added since.
        old = (ROOT / "test/perf/hwc_machine-1.0.conf").read_text()
        for identity in re.findall(r"(?m)^(?:processor|host) = .*", good):
            old = re.sub(rf"(?m)^{identity.split()[0]} = .*", identity, old)
        path.write_text(old)
        figures = {row.name: row for row in self.sql("SELECT * FROM hwc_machine")}
        for name, number, origin in re.findall(r"(?m)^(\w+) = ([\d.]+) (measured|scaled)$", old):
            self.assertEqual((figures[name].value, figures[name].origin), (float(number), origin))
        self.assertEqual(figures["disk_read"].origin, "default")
        self.assertEqual(figures["page_mapping"].origin, "scaled")
        self.assertAlmostEqual(figures["page_mapping"].value, 150 * 3 / figures["clock"].value)

        for damaged, problem in [
            (good.replace("version = 1", "version = 2"), "another version"),
            (good.replace("processor = ", "processor = 9"), "another processor"),
            (good.replace("host = ", "host = x"), "another host"),
            (re.sub(r"clock = \S+", "clock = nan", good), "impossible value"),
            (good.removesuffix("end\n"), "cut short"),
            ("", "cut short"),
            ("\x01" * 5000, "damaged"),
        ]:
            path.write_text(damaged)
            self.assertNotIn("measured", self.origins().values())
            self.assertIn(problem, self.value(status))

    def test_read_only_transaction(self):
        self.addCleanup((Path(self.value("SHOW data_directory")) / "hwc_machine.conf").unlink)
        self.sql("SET default_transaction_read_only = on")
        self.sql("SELECT hwc_calibrate()")
        self.assertEqual(
            [self.origins()[name] for name in ("clock", "row")], ["measured", "scaled"]
        )


BROWSER_CHECKS = """<script>
const number = selector => document.querySelectorAll(selector).length;
const click = value => document.querySelector(`input[value="${value}"]`).click();
const look = () => ({
  executing: number("[data-cause=executing]"), leader: number("[data-process=leader]"),
  workers: number("[data-process^=worker]"), phases: number("[data-phase]"),
  points: number("#roofline circle"), bars: number("#runs [data-cause=executing]"), images: number("img"),
  broken: /NaN|undefined|Infinity|object /.test([...document.querySelectorAll("div")].map(d => d.innerHTML)),
  plan: document.getElementById("plan").textContent, query: document.getElementById("query").textContent,
});
const seen = [look()];
for (const value of ["executing", "leader", "stock"]) {
  if (document.querySelector(`input[value="${value}"]`)) click(value);
  seen.push(look());
}
document.title = JSON.stringify({ seen, hacked: "hacked" in window });
</script>"""


class Page(Case):
    def open_in_browser(self, page):
        return title_after_loading(page + BROWSER_CHECKS)

    def test_page_with_markup_in_names(self):
        table = '"' + MARKUP.replace('"', '""') + '"'
        self.sql(f"CREATE TABLE {table} AS TABLE big; ANALYZE {table}; {PARALLEL}")
        query = f"SELECT count(*) FROM big a JOIN {table} b ON a.id = b.k /* REPORT_DATA */"
        page = self.report(query, 2, True, "html")
        self.assertNotRegex(page, r"https?:|<img|\bsrc=[\"']")

        result = self.open_in_browser(page)
        first, without_cause, without_leader, stock = result["seen"]
        self.assertFalse(result["hacked"] or first["images"] or first["broken"] or stock["broken"])
        self.assertEqual((first["query"], first["bars"], first["leader"]), (query, 4, 2))
        self.assertIn(table, first["plan"])
        self.assertTrue(first["executing"] and first["phases"] and first["points"])
        self.assertEqual((without_cause["executing"], without_leader["leader"]), (0, 0))
        self.assertTrue(without_leader["workers"] == first["workers"] > 0)
        self.assertTrue("HwcRadixJoin" in first["plan"] and "Hash Join" in stock["plan"])

    def test_page_without_a_run(self):
        first, *_ = self.open_in_browser(self.report(JOIN, 0, form="html"))["seen"]
        self.assertTrue(first["executing"] and not first["broken"])


if __name__ == "__main__":
    main()
