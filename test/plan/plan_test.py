#!/usr/bin/python3
"""Tests the choice of plans, and index look-ups while other connections change the index."""

import random
import threading
import unittest

from support import SERIAL, build_library, connect, main, other_cluster

# With these costs core looks every fact's parent up, where hashing would be far faster.
TABLES = """CREATE EXTENSION hwc;
    CREATE TABLE fact AS SELECT i AS id, i * 7919::int8 % 300000 AS parent, i % 100 AS v
        FROM generate_series(1, 900000) i;
    CREATE TABLE parent AS SELECT i::int8 AS id, i % 50 AS region FROM generate_series(0, 299999) i;
    CREATE UNIQUE INDEX ON parent (id);
    ANALYZE"""
SETTINGS = """SET max_parallel_workers_per_gather = 0; SET jit = off; SET work_mem = '64MB';
    SET enable_memoize = off; SET enable_mergejoin = off; SET hwc.enable_index = off;
    SET random_page_cost = 0; SET cpu_operator_cost = 0.00001; SET cpu_tuple_cost = 0.03"""
JOIN = "SELECT sum(region + v + 4242) FROM fact f JOIN parent p ON p.id = f.parent WHERE v < 10"


def setUpModule():
    with connect("hwc") as connection:
        connection.execute(TABLES)


class Choice(unittest.TestCase):
    def setUp(self, *libraries):
        self.connection = connect(*libraries or ["hwc"])
        self.addCleanup(self.connection.close)
        self.sql = self.connection.execute
        self.sql(SETTINGS)

    def plan(self, query):
        return "\n".join(line for (line,) in self.sql(f"EXPLAIN {query}"))

    def answer(self, query, enable):
        with self.connection.transaction(force_rollback=True):
            self.sql(f"SET LOCAL hwc.enable = {enable}")
            return self.sql(query).fetchall()

    def assert_replanned(self, query, expected=True):
        with self.connection.transaction(force_rollback=True):
            self.sql("SET LOCAL hwc.enable = off")
            self.assertIn("Nested Loop", self.plan(query))
        self.assertEqual("HwcRadixJoin" in self.plan(query), expected, self.plan(query))
        if query.startswith("SELECT"):
            self.assertEqual(self.answer(query, "on"), self.answer(query, "off"))

    def test_the_cheaper_plan_is_kept(self):
        costs = "SELECT array_agg(setting) FROM pg_settings WHERE name LIKE '%cost'"
        before = self.sql(costs).fetchone()
        self.assert_replanned(JOIN)
        self.assertEqual(self.sql(costs).fetchone(), before)
        report = self.sql("SELECT hwc_explain_perf(%s, 0, format => 'json')::json", (JOIN,))
        self.assertIn("hwc chose the order", report.fetchone()[0][0]["Perf Plan Choice"])

    def test_settings_are_respected(self):
        for setting in ("enable_hashjoin", "hwc.enable_replan"):
            self.sql(f"SET {setting} = off")
            self.assert_replanned(JOIN, False)
            self.sql(f"RESET {setting}")

    def test_a_reader_that_may_stop(self):
        rows = JOIN.replace("sum(region + v + 4242)", "region")
        self.assert_replanned(f"DECLARE c CURSOR FOR {JOIN}", False)
        self.assert_replanned(f"SELECT count(*) FROM ({rows} LIMIT 80000) t", False)
        self.assert_replanned(f"{rows} ORDER BY f.id LIMIT 5")

    def test_a_merge_join_that_reads_the_start_of_a_subquery(self):
        self.sql("RESET ALL; SET max_parallel_workers_per_gather = 0")
        query = """SELECT sum(region) FROM (SELECT * FROM parent ORDER BY id OFFSET 0) p
            JOIN (SELECT id FROM parent WHERE id < 50 ORDER BY id) q USING (id)"""
        self.assertIn("Merge Cond", self.plan(query))
        self.assertEqual(self.answer(query, "on"), self.answer(query, "off"))

    def test_what_could_raise_is_no_obstacle(self):
        self.sql(
            """CREATE FUNCTION pg_temp.half(x int) RETURNS int IMMUTABLE LANGUAGE plpgsql
            COST 1 AS 'BEGIN RETURN x / 2; END'"""
        )
        for condition in ("9 / (p.id + 1) < 9", "v::text::int2 > 1", "pg_temp.half(region) > 3"):
            self.assert_replanned(f"{JOIN} AND {condition}")
        self.assert_replanned(JOIN.replace("v + 4242", "100 / (v + 1)"))

    def test_what_cannot_start_over_keeps_its_plan(self):
        self.sql("CREATE TEMP TABLE sums (total int8)")
        self.assert_replanned(f"INSERT INTO sums {JOIN}")
        self.assert_replanned(f"INSERT INTO sums {JOIN} AND 9 / (p.id + 1) < 9", False)
        self.assert_replanned(f"{JOIN} AND region + random() >= 0", False)

    def test_a_hook_that_rewrites_queries(self):
        unchanged = self.answer(JOIN, "on")
        hook = build_library("plan/rewriting_hook")

        # No fact with v < 10 has parent 12, so only a scan of all parents divides by zero.
        self.assertFalse(self.sql("SELECT FROM fact WHERE v < 10 AND parent = 12").fetchall())
        for order in ((hook, "hwc"), ("hwc", hook)):
            self.setUp(*order)
            for query in (JOIN, f"{JOIN} AND 1 / (p.id - 12) < 9"):
                self.assert_replanned(query)
                self.assertNotEqual(self.answer(query, "on"), unchanged)

    def test_another_join_search_wins(self):
        hook = build_library("plan/searching_hook")
        for order in ((hook, "hwc"), ("hwc", hook)):
            self.setUp(*order)
            self.assert_replanned(JOIN, False)

    def test_hints_win(self):
        self.setUp(build_library("plan/searching_hook"), "hwc")
        self.sql("SET pg_hint_plan.enable_hint_table = off")
        self.assert_replanned(JOIN)
        self.assert_replanned(JOIN.replace("SELECT", "SELECT /*+ NestLoop(f p) */"), False)
        self.sql("SET pg_hint_plan.enable_hint_table = on")
        self.assert_replanned(JOIN, False)

    def test_an_aggregate_that_another_extension_wants(self):
        hook = build_library("plan/scanning_hook")
        for order in ((hook, "hwc"), ("hwc", hook)):
            self.setUp(*order)
            notices = []
            self.connection.add_notice_handler(lambda n, to=notices: to.append(n.message_primary))
            self.assertIn(
                "HwcSort", self.plan("SELECT id, count(*) FROM fact GROUP BY 1 ORDER BY 2")
            )
            self.assertEqual(notices, ["found an Agg over our scan"])

    def test_random_numbers_keep_batches(self):
        self.assertIn("HwcAgg", self.plan("SELECT sum(v) FROM fact WHERE random() < 0.5"))
        after_grouping = "SELECT v, set_config('a.b', count(*)::text, true) FROM fact"
        self.assertIn("HwcScan", self.plan(f"{after_grouping} WHERE v < 9 GROUP BY v"))

    def test_hooks_like_those_of_citus(self) -> None:
        self.setUp(build_library("plan/distributing_hook"), "hwc")
        notices = []
        self.connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        self.assert_replanned(JOIN, False)
        self.assertRegex(self.plan(JOIN), r"^Custom Scan \(HwcAgg\)")
        self.assertIn("executor started", notices)

    def test_beside_pg_stat_statements(self):
        twin = other_cluster("twin")
        twin.copy()
        for order in ("pg_stat_statements,hwc", "hwc,pg_stat_statements"):
            with twin.running({"shared_preload_libraries": order}), twin.connect() as connection:
                connection.execute(SETTINGS)
                connection.execute("LOAD 'pg_trgm'")
                plan = str(connection.execute(f"EXPLAIN {JOIN} AND p.id / 2 > 0").fetchall())
                self.assertIn("HwcRadixJoin", plan)


class WorkThatCoreAvoids(unittest.TestCase):
    """Each node is taken for the first query of a pair, and left to core for the second."""

    @classmethod
    def setUpClass(cls):
        cls.connection = connect("hwc")
        cls.addClassCleanup(cls.connection.close)
        columns = ", ".join(f"i + {c} AS c{c}" for c in range(200))
        cls.connection.execute(
            f"""CREATE TABLE wide AS SELECT i AS id, {columns} FROM generate_series(1, 5000) i;
            CREATE TABLE slim AS SELECT i AS id, i % 100 AS g, i::text AS t
                FROM generate_series(1, 20000) i;
            CREATE INDEX ON slim (id);
            ANALYZE wide, slim;
            SET max_parallel_workers_per_gather = 0; SET jit = off; SET enable_mergejoin = off;
            SET hwc.enable_replan = off"""
        )

    def assert_pair(self, node, taken, left):
        for query in (taken, left):
            plan = str(self.connection.execute(f"EXPLAIN {query}").fetchall())
            self.assertEqual(node in plan, query == taken, plan)

    def test_whole_tuples_that_a_parent_only_copies(self):
        for query in ("SELECT * FROM wide WHERE {}", "SELECT * FROM wide WHERE {} ORDER BY c1"):
            self.assert_pair("HwcScan", query.format("c0 = 7"), query.format("c0 > 7"))
        query = "WITH c AS MATERIALIZED (SELECT * FROM wide WHERE {}) TABLE c"
        self.assert_pair("HwcScan", query.format("c0 = 7"), query.format("c0 > 7"))
        query = "SELECT * FROM wide WHERE {} ORDER BY c1"
        self.assert_pair("HwcScan", query.format("c0 = 7"), query.format("c0 - id = 0"))

    def test_wide_rows_that_a_join_drops(self):
        for query in (
            "SELECT w.{} FROM wide w WHERE NOT EXISTS (SELECT FROM slim WHERE g = w.id)",
            "SELECT w.{} FROM wide w JOIN slim s ON s.id = w.id AND s.g > w.c1 WHERE s.g < 9",
            "SELECT w.{} FROM slim s LEFT JOIN wide w ON w.id = s.id + 9000",
        ):
            self.assert_pair("HwcRadixJoin", query.format("c2"), query.format("*"))

    def test_a_join_that_returns_hundreds_of_columns(self):
        query = "SELECT w.*{} FROM wide w LEFT JOIN slim s ON s.id = w.id AND s.g < 9"
        more = "".join(f", w.c{c} + s.g" for c in range(99))
        self.assert_pair("HwcRadixJoin", query.format(""), query.format(more))

    def test_loops_that_may_have_few_rows(self):
        query = "SELECT (SELECT sum(g) FROM slim WHERE {} > w.id + 19990) FROM wide w"
        self.assert_pair("HwcAgg", query.format("g"), query.format("id"))
        query = "SELECT (SELECT sum(i) FROM generate_series(1, g % 3) i) FROM slim"
        self.assert_pair("HwcAgg", "SELECT sum(i) FROM generate_series(1, 90000) i", query)

    def test_a_filter_that_passes_most_rows_to_a_limit(self):
        query = "SELECT t FROM slim WHERE t {} '7' OFFSET 1 LIMIT 19000"
        self.assert_pair("HwcScan", query.format("="), query.format("<>"))

    def test_a_window_argument_that_may_be_long(self):
        query = "SELECT max({}) OVER (PARTITION BY g) FROM slim"
        self.assert_pair("HwcWindow", query.format("t"), query.format("repeat(t, 9000)"))


class BriefExecutions(unittest.TestCase):
    """hwc's nodes are not set up again and again for a few rows."""

    def setUp(self):
        self.connection = connect("hwc")
        self.addCleanup(self.connection.close)
        self.sql = self.connection.execute
        self.sql(SERIAL)

    def nodes_run(self, statement, times):
        count = "SELECT sum(executions) FROM hwc_stats()"
        before = self.sql(count).fetchone()[0]
        self.sql(f"DO $$DECLARE x int; BEGIN FOR i IN 1..{times} LOOP {statement}; END LOOP; END$$")
        return self.sql(count).fetchone()[0] - before

    def test_a_new_table_counts_as_small_as_it_is(self):
        self.sql("CREATE TEMP TABLE tiny AS SELECT i AS id, i AS g FROM generate_series(1, 5) i")
        query = "PERFORM a.g, count(*) FROM tiny a JOIN tiny b USING (id) GROUP BY 1 ORDER BY 2"
        self.assertEqual(self.nodes_run(query, 1), 0)
        self.sql("INSERT INTO tiny SELECT i, i % 9 FROM generate_series(6, 20000) i")
        self.assertGreater(self.nodes_run(query, 1), 0)

    def test_a_join_that_the_statistics_show_to_be_empty(self):
        self.sql(
            "CREATE TEMP TABLE shop AS SELECT i AS id, i % 2 AS zone FROM generate_series(1, 12) i"
        )
        self.sql("ANALYZE shop; SET enable_nestloop = off")
        query = "PERFORM sum(parent) FROM fact JOIN shop ON shop.id = v WHERE zone = "
        self.assertEqual(self.nodes_run(query + "7", 1), 0)
        self.assertGreater(self.nodes_run(query + "1", 1), 0)

    def test_a_reader_that_stops_at_its_first_row(self):
        for condition in ("v = 3", "v = i % 5"):
            runs = self.nodes_run(f"SELECT id INTO x FROM fact WHERE {condition}", 2000)
            self.assertTrue(0 < runs < 500, runs)

    def test_long_executions_get_batches_back(self):
        for mode in ("force_generic_plan", "force_custom_plan"):
            self.sql(
                f"""CREATE FUNCTION pg_temp.{mode}(wanted int) RETURNS int LANGUAGE plpgsql
                SET plan_cache_mode = {mode} AS $$
                DECLARE x int;
                BEGIN SELECT id AS {mode} INTO x FROM fact WHERE v + 0 = wanted; RETURN x; END$$"""
            )
            self.assertLess(self.nodes_run(f"ASSERT pg_temp.{mode}(7) = 7", 2000), 500)
            self.assertIn(self.nodes_run(f"ASSERT pg_temp.{mode}(-1) IS NULL", 3), (2, 3))


class ChangingIndex(unittest.TestCase):
    """Pages split, empty and are deleted under a look-up that keeps copies of inner pages."""

    def churn(self, stop, seed):
        generator = random.Random(seed)
        with connect("hwc") as writer:
            while not stop.is_set():
                low = generator.randrange(20000)
                writer.execute(
                    "INSERT INTO live SELECT i, 1 FROM generate_series(%s::int, %s::int) i,"
                    " generate_series(1, 8)",
                    (low, low + 150),
                )
                low = generator.randrange(20000)
                writer.execute("UPDATE live SET v = v + 1 WHERE k = %s", (low,))
                writer.execute("DELETE FROM live WHERE k BETWEEN %s AND %s", (low, low + 900))
                writer.execute("VACUUM (INDEX_CLEANUP on) live")

    def test_one_snapshot_gives_one_answer(self):
        with connect("hwc") as reader:
            reader.execute(
                """CREATE TABLE live (k int, v int, padding text DEFAULT repeat('x', 100));
                INSERT INTO live SELECT i / 2, i FROM generate_series(1, 40000) i;
                CREATE INDEX ON live (k) INCLUDE (padding);
                CREATE TABLE wanted AS SELECT i * 7919 % 20000 AS o FROM generate_series(1, 30000) i;
                ANALYZE;
                SET hwc.force = on; SET enable_hashjoin = off; SET enable_mergejoin = off;
                SET enable_bitmapscan = off; SET enable_memoize = off; SET jit = off;
                SET max_parallel_workers_per_gather = 0"""
            )
            stop = threading.Event()
            writer = threading.Thread(target=self.churn, args=(stop, 1))
            writer.start()
            try:
                for number in range(12):
                    column = ("v", "k")[number % 2]
                    self.compare(reader, f"SELECT o, {column} FROM wanted JOIN live ON k = o")
                self.assertTrue(writer.is_alive())
            finally:
                stop.set()
                writer.join()

    def compare(self, reader, join):
        with reader.transaction():
            reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            self.assertIn("HwcIndexJoin", str(reader.execute(f"EXPLAIN {join}").fetchall()))
            reader.execute(f"DECLARE slow NO SCROLL CURSOR FOR {join}")
            rows = []
            while part := reader.execute("FETCH 3000 FROM slow; SELECT pg_sleep(0.01)").fetchall():
                rows += part
            reader.execute("SET LOCAL hwc.enable = off")
            self.assertEqual(sorted(rows), sorted(reader.execute(join).fetchall()))


if __name__ == "__main__":
    main()
