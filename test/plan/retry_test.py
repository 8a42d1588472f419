#!/usr/bin/python3
"""A plan of hwc's that raises an error starts over with core's, and nobody notices."""

import unittest
from concurrent.futures import ThreadPoolExecutor

import psycopg
from support import SERIAL, connect, main, notices_of, other_cluster, value, wait_until

# Core looks up the parents of the facts, and so never sees parent 12.  hwc scans all of them.
TABLES = """CREATE EXTENSION hwc;
    CREATE TABLE fact AS SELECT i AS id, 13 + i * 7919::int8 % 20000 AS parent, i % 100 AS v
        FROM generate_series(1, 60000) i;
    CREATE TABLE parent AS SELECT i::int8 AS id, i % 50 AS region FROM generate_series(0, 20099) i;
    CREATE UNIQUE INDEX ON parent (id);
    CREATE FUNCTION checked(id int8) RETURNS bool STABLE PARALLEL SAFE LANGUAGE plpgsql COST 1
        SECURITY DEFINER SET work_mem = '99kB' AS $$
        BEGIN PERFORM FROM parent LIMIT 1; ASSERT id <> 12; RETURN true; END $$;
    ANALYZE"""
SETTINGS = f"""{SERIAL}; SET enable_memoize = off; SET enable_mergejoin = off;
    SET random_page_cost = 0; SET cpu_operator_cost = 0.00001; SET cpu_tuple_cost = 0.03;
    SET cpu_index_tuple_cost = 0; SET client_min_messages = debug1"""
JOINED = "FROM fact f JOIN parent p ON p.id = f.parent WHERE v < 30"
FAILING = f"SELECT region, count(*) {JOINED} AND 1 / (p.id - 12) < 9 GROUP BY 1 ORDER BY 2, 1"
WORKING = FAILING.replace("- 12", "+ 12")


def setUpModule():
    with connect("hwc") as connection:
        connection.execute(TABLES)


class Retry(unittest.TestCase):
    def setUp(self):
        self.db = self.enterContext(connect("hwc"))
        self.sql = self.db.execute
        self.sql(SETTINGS)
        self.notices = notices_of(self.db)

    def tearDown(self):
        self.sql("SELECT")
        self.assertEqual([notice for notice in self.notices if notice[0] == "WARNING"], [])

    def retries(self):
        return sum("starts the statement over" in message for _, message, _ in self.notices)

    def stock(self, query):
        self.sql("SET hwc.enable = off")
        rows = self.sql(query).fetchall()
        self.sql("RESET hwc.enable")
        return rows

    def test_a_form_of_query_starts_over_once(self):
        expected = self.stock(FAILING)
        for _ in range(3):
            self.assertEqual(self.sql(FAILING).fetchall(), expected)
        self.assertEqual(self.retries(), 1)

    def test_both_attempts_are_one_call(self):
        self.sql("SELECT hwc_stat_reset()")
        self.sql(FAILING)
        calls = "SELECT sum(hwc_calls) FROM hwc_stat_statements WHERE query ~ '^SELECT region'"
        self.assertEqual((value(self.db, calls), self.retries()), (1, 1))

    def test_a_prepared_statement_starts_over_once(self):
        expected = self.stock(FAILING)
        self.sql(f"PREPARE p AS {FAILING.replace('- 12', '- $1::int')}")
        self.sql("SET plan_cache_mode = force_generic_plan")
        for _ in range(3):
            self.assertEqual(self.sql("EXECUTE p(12)").fetchall(), expected)
        self.assertEqual(self.retries(), 1)

    def test_an_error_that_stock_raises_too(self):
        self.sql("BEGIN; SAVEPOINT s")
        with self.assertRaises(psycopg.errors.DivisionByZero):
            self.sql(FAILING.replace("12", "13 + 0 * region").replace("v < 30", "v < 100"))
        self.sql("ROLLBACK TO s; COMMIT")
        self.assertEqual(self.retries(), 1)

    def test_a_function_that_changes_the_role_and_settings(self):
        query = f"SELECT count(*) {JOINED} AND checked(p.id)"
        self.assertEqual(self.stock(query), self.sql(query).fetchall())
        self.assertEqual((self.retries(), value(self.db, "SHOW work_mem")), (1, "4MB"))

    def test_the_transaction_goes_on(self):
        expected = self.stock(FAILING)
        with self.db.transaction():
            self.sql("CREATE TEMP TABLE before AS SELECT 1")
            self.assertEqual(self.sql(f"CREATE TEMP TABLE t AS {FAILING}").rowcount, len(expected))
            self.assertEqual(self.sql(f"CREATE TEMP TABLE u AS {WORKING}").rowcount, len(expected))
        for table in "tu":
            self.assertEqual(self.sql(f"TABLE {table} ORDER BY 2, 1").fetchall(), expected)
        self.assertEqual((value(self.db, "TABLE before"), self.retries()), (1, 1))

    def test_functions_read_some_rows_or_all(self):
        expected = self.stock(FAILING)
        for query in (WORKING, FAILING):
            self.sql(
                f"""CREATE OR REPLACE FUNCTION pg_temp.head(OUT r int, OUT n int8) LANGUAGE plpgsql
                    AS 'BEGIN {query} INTO r, n; END';
                CREATE OR REPLACE FUNCTION pg_temp.each() RETURNS TABLE (r int, n int8) STABLE
                    LANGUAGE sql SET search_path = public AS '{query}'"""
            )
            self.assertEqual(self.sql("SELECT * FROM pg_temp.head()").fetchall(), expected[:1])
            self.assertEqual(self.sql("SELECT * FROM pg_temp.each()").fetchall(), expected)
            self.assertEqual(self.retries(), query == FAILING)

    def test_a_function_that_keeps_its_plan_starts_over_once(self):
        query = f"SELECT count(*) {JOINED} AND 1 / (p.id - $1) < 9"
        self.sql(f"CREATE FUNCTION pg_temp.total(int) RETURNS int8 LANGUAGE sql AS '{query}'")
        calls = "SELECT pg_temp.total(12 + 0 * n) FROM generate_series(1, 3) n"
        self.assertEqual((self.sql(calls).fetchall(), self.retries()), (self.stock(calls), 1))

    def test_attempts_leave_no_memory_behind(self):
        self.sql(
            """CREATE TEMP TABLE few AS SELECT generate_series(1, 5) AS n; ANALYZE few;
            SET hwc.force = on"""
        )
        query = "SELECT count(*) FROM few a JOIN few b USING (n) WHERE a.n / b.n = 1"
        self.assertIn("start over", self.choice(query, 0))
        self.sql(f"CREATE FUNCTION pg_temp.pairs() RETURNS int8 LANGUAGE sql AS '{query}'")
        before, after = self.sql(
            """SELECT (SELECT sum(used_bytes) FROM (SELECT (pg_get_backend_memory_contexts()).*
                WHERE n > 0) c)
            FROM generate_series(1, 2000) n WHERE pg_temp.pairs() + n IN (105, 2005)"""
        ).fetchall()
        self.assertLess(after[0] - before[0], 100_000)

    def test_held_rows_spill(self):
        query = f"SELECT f.id, region {JOINED} AND 1 / (p.id + 12) < 9"
        self.sql("SET work_mem = '64kB'")
        self.assertIn("start over", self.choice(query, 0))
        self.assertEqual(sorted(self.sql(query).fetchall()), sorted(self.stock(query)))

    def test_an_error_in_a_worker(self):
        expected = self.stock(FAILING)
        self.sql(
            """SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0;
            SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
            SET parallel_leader_participation = off"""
        )
        self.assertIn("Gather", str(self.sql(f"EXPLAIN {FAILING}").fetchall()))
        self.assertEqual((self.sql(FAILING).fetchall(), self.retries()), (expected, 1))

    def test_a_cancel_is_not_retried(self):
        self.sql(
            """CREATE FUNCTION pg_temp.slow(int8) RETURNS bool STABLE LANGUAGE plpgsql COST 1
                AS 'BEGIN PERFORM pg_cancel_backend(pg_backend_pid()), pg_sleep(60); END'"""
        )
        query = f"SELECT count(*) {JOINED} AND pg_temp.slow(p.id)"
        self.assertIn("start over", self.choice(query, 0))
        with self.assertRaises(psycopg.errors.QueryCanceled):
            self.sql(query)
        self.assertEqual(self.retries(), 0)

    def test_a_conflict_with_recovery_leaves_the_connection(self):
        self.sql(
            """CREATE FUNCTION waits(int8) RETURNS bool STABLE LANGUAGE plpgsql COST 1
                AS 'BEGIN PERFORM pg_sleep(60); END'"""
        )
        query = f"SELECT count(*) {JOINED} AND waits(p.id)"
        self.assertIn("start over", self.choice(query, 0))
        standby = other_cluster("standby")
        standby.copy("--write-recovery-conf")
        self.enterContext(standby.running({"max_standby_streaming_delay": "0"}))
        reader, watcher = (self.enterContext(connect("hwc", host=standby.directory)) for _ in "rw")
        reader.execute(SETTINGS)

        outcome = self.enterContext(ThreadPoolExecutor()).submit(reader.execute, query)
        sleepers = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        wait_until(lambda: outcome.done() or value(watcher, sleepers))
        self.sql("BEGIN; LOCK fact; SELECT pg_switch_wal(); COMMIT")
        self.assertRegex(str(outcome.exception()), "canceling statement due to conflict")
        self.assertEqual(value(reader, "SELECT 1"), 1)

    def choice(self, query, runs):
        report = "SELECT hwc_explain_perf(%s, %s, format => 'json')::json"
        return value(self.db, report, query, runs)[0]["Perf Plan Choice"]

    def test_a_report_that_fills_a_table_starts_over(self):
        failing = FAILING.replace("count(*)", "count(*) AS n")
        self.sql(f"CREATE MATERIALIZED VIEW stale AS {failing.replace('30', '29')} WITH NO DATA")
        self.assertIn("started over", self.choice(f"CREATE TABLE new AS {failing}", 1))
        self.assertIn("started over", self.choice("REFRESH MATERIALIZED VIEW stale", 1))
        self.assertIn("would start over", self.choice(f"CREATE TABLE new AS {WORKING}", 1))

    def test_explanations_show_the_plan_that_ran(self):
        self.assertIn("would start over", self.choice(WORKING, 1))
        self.assertIn("started over", self.choice(FAILING, 1))
        self.assertIn("HwcRadixJoin", str(self.sql(f"EXPLAIN {FAILING}").fetchall()))
        self.assertIn("Index", str(self.sql(f"EXPLAIN ANALYZE {FAILING}").fetchall()))
        self.assertEqual(self.retries(), 2)


if __name__ == "__main__":
    main()
