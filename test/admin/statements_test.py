#!/usr/bin/python3
"""hwc_stat_statements, hwc.sample_stock and hwc.exclude_queries."""

import unittest

import psycopg
from psycopg.rows import namedtuple_row
from support import SERIAL, connect, main, other_cluster, value
from support.container import container, shell
from support.rollout import JOIN, PREPARE, TABLE, status_of, uses_hwc

FORCE = f"LOAD 'hwc'; {SERIAL}; SET hwc.force = on"
twin = other_cluster("copy")


def setUpModule():
    with connect() as db:
        db.execute(f"CREATE EXTENSION hwc; CREATE ROLE app; CREATE ROLE watcher; {TABLE}")
        db.execute("CREATE VIEW v AS TABLE t; GRANT pg_read_all_stats TO watcher")
    twin.copy()


def rows_of(db, pattern="FROM t a JOIN"):
    cursor = db.cursor(row_factory=namedtuple_row)
    return cursor.execute(
        "SELECT * FROM hwc_stat_statements WHERE query ~ %s", [pattern]
    ).fetchall()


class Case(unittest.TestCase):
    def setUp(self):
        self.db = self.enterContext(connect())
        self.db.prepare_threshold = 10**9
        self.sql = self.db.execute
        self.sql(f"{FORCE}; SELECT hwc_stat_reset()")

    def row(self, *pattern):
        (row,) = rows_of(self.db, *pattern)
        return row

    def calls(self, *pattern):
        row = self.row(*pattern)
        return row.hwc_calls, row.accelerated_calls, row.stock_calls


class Counting(Case):
    def test_both_sides_from_all_connections(self):
        self.sql(JOIN)
        self.sql(JOIN.replace("0", "7"))
        self.assertEqual((self.row().gain, self.row().stock_mean_ms), (None, None))
        with connect("hwc") as other:
            other.execute(f"SET hwc.enable = off; {JOIN}")
        row = self.row()
        self.assertEqual(self.calls(), (2, 2, 1))
        self.assertEqual(row.query, JOIN.replace("0", "?"))
        self.assertAlmostEqual(row.gain, row.stock_total_ms / (row.hwc_total_ms / 2))
        self.assertTrue(0 < row.hwc_planning_ms < row.hwc_total_ms)
        self.assertEqual(row.left_to_core, "hwc.enable is off")
        self.sql("SELECT hwc_stat_reset()")
        self.assertEqual(rows_of(self.db), [])

    def test_the_ids_show_nowhere_else(self):
        self.assertNotIn("Identifier", str(self.sql(f"EXPLAIN VERBOSE {JOIN}").fetchall()))
        own = "SELECT query_id FROM pg_stat_activity WHERE pid = pg_backend_pid()"
        self.assertIsNone(value(self.db, own))
        self.sql(f"SET compute_query_id = off; {JOIN}")
        self.assertEqual(rows_of(self.db), [])

    def test_short_statements_are_left_out_until_one_is_not(self):
        self.sql("CREATE TEMP TABLE keyed AS SELECT generate_series(1, 30000) AS id")
        self.sql("RESET hwc.force; CREATE INDEX ON keyed (id); ANALYZE keyed")
        query = "SELECT sum(id) FROM keyed WHERE id < {}"
        for _ in range(20):
            self.sql(query.format(2))
        self.assertEqual(rows_of(self.db, "FROM keyed"), [])
        for _ in range(3):
            self.sql(query.format(99999), prepare=True)
        self.assertGreaterEqual(self.row("FROM keyed").hwc_calls, 2)

    def test_a_cached_plan_is_planned_once(self):
        self.sql(f"SET hwc.enable_cache = off; PREPARE once AS {JOIN}; EXECUTE once")
        planning = self.row().hwc_planning_ms
        self.sql("EXECUTE once; EXECUTE once")
        self.assertEqual((self.row().hwc_calls, self.row().hwc_planning_ms), (3, planning))

    def test_cursors_nesting_and_workers_are_one_call_each(self):
        scan = "SELECT id FROM t WHERE k > 1 ORDER BY k"
        self.sql(f"BEGIN; DECLARE c NO SCROLL CURSOR FOR {scan}; FETCH 2 c; FETCH ALL c; COMMIT")
        self.assertEqual(self.calls("SELECT id FROM t"), (1, 1, 0))
        self.sql(
            f"""CREATE FUNCTION pg_temp.nested(int) RETURNS int8 LANGUAGE plpgsql
            AS $$DECLARE n int8; BEGIN {JOIN} INTO n; RETURN n; END$$;
            SELECT pg_temp.nested(id) FROM t WHERE id < 4"""
        )
        self.assertEqual((self.calls()[0], self.calls(r"nested\(id")[0]), (3, 1))
        self.sql(
            """SELECT hwc_stat_reset(); SET max_parallel_workers_per_gather = 2;
            SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0"""
        )
        self.assertIn("Gather", str(self.sql(f"EXPLAIN {JOIN}").fetchall()))
        self.sql(JOIN)
        self.assertEqual(self.calls(), (1, 1, 0))

    def test_explain_reports_and_errors_are_no_calls(self):
        self.sql(f"SET hwc.sample_stock = 1; DO $$BEGIN EXECUTE 'EXPLAIN ANALYZE {JOIN}'; END$$")
        for query in (f"EXPLAIN ANALYZE {JOIN}", f"SELECT hwc_explain_perf('{JOIN}')"):
            self.assertIn("HwcRadixJoin", str(self.sql(query).fetchall()))
        self.sql(f"SELECT hwc_explain_perf('CREATE TABLE made AS {JOIN}')")
        with self.assertRaises(psycopg.errors.DivisionByZero):
            self.sql(f"{JOIN} AND 1 / a.k > 0")
        self.assertEqual(rows_of(self.db), [])

    def test_cache_spills_and_reasons(self):
        self.sql("SELECT hwc_uncache('t'); SET work_mem = '64kB'")
        for _ in range(3):
            self.sql("SELECT s FROM t WHERE k > 0 ORDER BY s")
        row = self.row("ORDER BY s")
        pages = value(self.db, "SELECT relpages FROM pg_class WHERE relname = 't'")
        self.assertEqual(row.cached_pages + row.heap_pages, 3 * pages)
        self.assertGreater(min(row.cached_pages, row.heap_pages, row.spills), 0)
        self.assertIsNone(row.left_to_core)
        self.sql("SET hwc.enable_sort = off; SELECT s FROM t WHERE k > 0 ORDER BY s")
        self.assertEqual(self.row("ORDER BY s").left_to_core, "Sort: hwc.enable_sort is off")

    def test_the_text_keeps_no_constant(self):
        self.sql(
            r"""SELECT 1; /* a /* b */ c */ SELECT min(s) AS "it's" -- d
            FROM t WHERE s NOT IN ('e''f', E'g\'h'
                'i\'j', $k$l$$m$k$, $$n$$, U&'o') AND k <> 1.5e3 + .5; SELECT 2"""
        )
        expected = (
            """SELECT min(s) AS "it's" FROM t WHERE s NOT IN (?, ?, ?, ?, U&?) AND k <> ? + ?"""
        )
        self.assertEqual(self.row("min.s. AS").query, expected)
        self.sql(f"SELECT max(kk) FROM t {'é' * 200} (id, kk)")
        self.assertEqual(self.row("max.kk").query, f"SELECT max(kk) FROM t {'é' * 116}")

    def test_the_costliest_outlast_a_flood(self):
        self.sql("SELECT pg_sleep(0.2) FROM t LIMIT 1; CREATE TEMP TABLE few (i int)")
        self.sql(
            """DO $$BEGIN FOR n IN 1..2600 LOOP
                EXECUTE format('SELECT %s i FROM few',
                               replace(replace(n::bit(12)::text, '0', '@ '), '1', '~ '));
            END LOOP; END$$"""
        )
        self.assertIn(len(rows_of(self.db, "")), range(1800, 2049))
        self.assertEqual(self.calls("pg_sleep")[0], 1)

    def test_who_sees_what(self):
        self.sql(f"{JOIN}; SET ROLE app; {JOIN}")
        self.assertEqual(self.row().userid, value(self.db, "SELECT 'app'::regrole::oid"))
        self.sql("SET ROLE watcher")
        self.assertEqual(len(rows_of(self.db)), 2)
        with self.assertRaises(psycopg.errors.InsufficientPrivilege):
            self.sql("SELECT hwc_stat_reset()")


class Controls(Case):
    WAYS = ((JOIN, False), (JOIN, True), ("EXECUTE j(0)", False))

    def test_samples(self):
        self.sql(f"{PREPARE}; SET hwc.enable_cache = off")
        for query, prepare in self.WAYS:
            for share, runs in ((1, 7), (0.5, 40), (0, 7)):
                with self.subTest(query, prepare=prepare, share=share):
                    self.sql(f"SET hwc.sample_stock = {share}; SELECT hwc_stat_reset()")
                    with_hwc = sum(uses_hwc(self.db, query, prepare) for _ in range(runs))
                    self.assertEqual(self.calls(), (with_hwc, with_hwc, runs - with_hwc))
                    self.assertLessEqual(
                        abs(with_hwc / runs - (1 - share)), share * (1 - share) * 1.7
                    )

    def test_exclusion_reaches_cached_plans(self):
        self.sql(f"{PREPARE}; SET plan_cache_mode = force_generic_plan")
        for way in self.WAYS:
            with self.subTest(way):
                self.sql("SELECT hwc_stat_reset()")
                self.assertTrue(uses_hwc(self.db, *way))
                self.sql(f"SET hwc.exclude_queries = {2**63 - 1}, {self.row().queryid}, {-(2**63)}")
                self.assertFalse(uses_hwc(self.db, *way))
                self.assertNotIn("Hwc", str(self.sql(f"EXPLAIN {way[0]}").fetchall()))
                self.assertIn("hwc.exclude_queries", self.row().left_to_core)
                self.assertTrue(uses_hwc(self.db, JOIN.replace(">=", "<> -1 -")))
                self.sql("RESET hwc.exclude_queries")
                self.assertTrue(uses_hwc(self.db, *way))

    def test_bad_values(self):
        lists = ("x", "1 2", "1,", "1,,2", "0", "1.5", '""', str(2**63), str(-(2**63) - 1))
        for setting in (*(f"exclude_queries = '{ids}'" for ids in lists), "sample_stock = 1.1"):
            with self.subTest(setting), self.assertRaises(psycopg.errors.InvalidParameterValue):
                self.sql(f"SET hwc.{setting}")

    def test_the_status_names_a_slower_statement(self):
        query = "SELECT pg_sleep({}) FROM t LIMIT 1"
        for calls in range(1, 200):
            self.sql(f"SET hwc.sample_stock = 0; {query.format(0.01)}")
            self.sql(f"SET hwc.sample_stock = 1; {query.format(0.0)}")
            status, detail, remedy = status_of(self.db, "statements")
            if status != "ok":
                break
        self.assertIn(calls, range(10, 199))
        self.assertIn(f"queryid {self.row('pg_sleep').queryid} takes", detail)
        self.sql(remedy.removeprefix("ALTER SYSTEM").split(";")[0])
        self.assertEqual(status_of(self.db, "statements")[0], "ok")


class Servers(unittest.TestCase):
    def test_it_joins_to_pg_stat_statements(self):
        joined = """SELECT calls, hwc_calls, stock_calls FROM pg_stat_statements p
            JOIN hwc_stat_statements USING (userid, dbid, queryid) WHERE p.query ~ 'FROM v a'"""
        query = JOIN.replace("t a", "v a")
        for order in ("hwc,pg_stat_statements", "pg_stat_statements,hwc", "pg_stat_statements"):
            settings = {"shared_preload_libraries": order, "hwc.cache_size": "0"}
            with self.subTest(order), twin.running(settings), twin.connect() as db:
                db.execute(f"CREATE EXTENSION IF NOT EXISTS pg_stat_statements; {FORCE}")
                db.execute("SELECT pg_stat_statements_reset()")
                self.assertTrue(uses_hwc(db, query) and uses_hwc(db, query))
                db.execute("SET hwc.sample_stock = 1")
                self.assertFalse(uses_hwc(db, query))
                queryid = value(db, "SELECT queryid FROM pg_stat_statements WHERE query ~ 'v a'")
                db.execute(f"RESET hwc.sample_stock; SET hwc.exclude_queries = '{queryid}'")
                self.assertFalse(uses_hwc(db, query))
                self.assertEqual(db.execute(joined).fetchall(), [(4, 2, 2)])

    def test_a_full_dev_shm_costs_only_the_statistics(self):
        with twin.running({}, wrapper=container(twin, 32)), twin.connect() as db:
            shell(db, "cat /dev/zero >/dev/shm/other 2>/dev/null")
            db.execute(FORCE)
            self.assertTrue(uses_hwc(db))
            self.assertEqual(rows_of(db), [])
            self.assertEqual(status_of(db, "statements")[0], "warning")
            shell(db, "rm /dev/shm/other")
            self.assertEqual(status_of(db, "statements")[0], "ok")
            self.assertTrue(uses_hwc(db))
            self.assertEqual(len(rows_of(db)), 1)


if __name__ == "__main__":
    main()
