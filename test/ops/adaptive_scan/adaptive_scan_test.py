#!/usr/bin/python3
"""Scans whose index conditions have values that the planner does not know, or that change."""

import os
import random
import unittest

import psycopg
from support import SERIAL, connect, main, nodes_of, notices_of, value

SEED = int(os.environ.get("HWC_TEST_SEED", "1"))

# Tenant 1 has three rows in ten, and each of those from 2 to 301 about 140.
LARGE, SMALL = 1, 7
TENANT = "current_setting('app.tenant')::int"
UNKNOWN = f"(SELECT {TENANT})"
TOTALS = "SELECT count(*), sum(k) FROM {}"
PASS, INDEX = "a pass", "the index"
WORKERS = """SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0;
    SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
    SET min_parallel_index_scan_size = 0; SET cpu_tuple_cost = 0.2"""


def setUpModule():
    with connect() as admin:
        admin.execute(
            f"""CREATE EXTENSION hwc;
            CREATE TABLE t WITH (autovacuum_enabled = off) AS
            SELECT i AS id, CASE WHEN i % 10 < 3 THEN 1 ELSE nullif(2 + i / 10 % 301, 302) END AS tenant,
                date '2020-01-01' + i / 50 AS day, abs(hashint4(i) % 100) AS k,
                ('word ' || i % 3)::varchar AS word, jsonb_build_object('a', i % 5) AS doc
            FROM generate_series(1, 60000) i;
            CREATE INDEX ON t (tenant, day); CREATE INDEX ON t (k); CREATE INDEX ON t (word, id);
            CREATE TABLE empty (LIKE t INCLUDING INDEXES);
            CREATE ROLE tenant; GRANT SELECT ON t, empty TO tenant;
            ALTER TABLE t ENABLE ROW LEVEL SECURITY;
            CREATE POLICY own ON t USING (tenant = {UNKNOWN});
            CREATE FUNCTION stable_tenant() RETURNS int LANGUAGE plpgsql STABLE PARALLEL SAFE
                AS $$ BEGIN RETURN {TENANT}; END $$;
            CREATE FUNCTION spy(tenant int) RETURNS bool LANGUAGE plpgsql IMMUTABLE COST 0.001
                AS $$ BEGIN RAISE NOTICE '%', tenant; RETURN true; END $$"""
        )
        admin.execute("VACUUM ANALYZE t")
        admin.execute("UPDATE t SET k = k + 1 WHERE id % 19 = 0 AND id < 3000")
        admin.execute("DELETE FROM t WHERE id % 23 = 0 AND id < 3000")


class Case(unittest.TestCase):
    def setUp(self):
        self.stock = self.enterContext(connect())
        self.db = self.enterContext(connect("hwc"))
        self.both(f"{SERIAL}; SET app.tenant = {LARGE}")
        self.db.execute("SET hwc.force = on; SELECT hwc_cache('t')")

    def both(self, statement):
        self.stock.execute(statement)
        self.db.execute(statement)

    def nodes(self, statement):
        plan = value(self.db, f"EXPLAIN (ANALYZE, VERBOSE, TIMING off, FORMAT JSON) {statement}")
        return list(nodes_of(plan[0]["Plan"]))

    def ways(self, statement):
        return [
            node.get("Run-Time Choice", "").split(",")[0]
            for node in self.nodes(statement)
            if node.get("Custom Plan Provider") == "HwcAdaptiveScan"
        ]

    def check(self, query):
        """Compares the rows with stock's, and returns the way of each HwcAdaptiveScan."""
        expected = self.stock.execute(query).fetchall()
        self.assertEqual(self.db.execute(query).fetchall(), expected, query)
        return self.ways(query)

    def check_tenants(self, query):
        for tenant, way in [(LARGE, PASS), (SMALL, INDEX), (999, INDEX), (LARGE, PASS)]:
            self.both(f"SET app.tenant = {tenant}")
            self.assertEqual(self.check(query), [way], query)


class Choice(Case):
    def test_each_kind_of_scan(self):
        for rows in [
            f"t WHERE tenant = {UNKNOWN}",
            f"t WHERE tenant = {UNKNOWN} OR k = (SELECT 500)",
            f"t WHERE tenant = {UNKNOWN} AND day > '2020-02-01' AND doc->>'a' <> '3'",
            f"t WHERE tenant = ANY (ARRAY[{UNKNOWN}, 8])",
        ]:
            self.check_tenants(TOTALS.format(rows))
        self.both("SET enable_bitmapscan = off")
        self.check_tenants(f"SELECT sum(k) FROM t WHERE tenant = {UNKNOWN}")
        self.check_tenants(f"SELECT max(day), count(*) FROM t WHERE tenant = {UNKNOWN}")

    def test_a_generic_plan(self):
        self.both("SET plan_cache_mode = force_generic_plan")
        self.both(f"PREPARE p (int) AS {TOTALS.format('t WHERE tenant = $1')}")
        for tenant, way in [(LARGE, PASS), (SMALL, INDEX), ("NULL", INDEX)]:
            self.assertEqual(self.check(f"EXECUTE p ({tenant})"), [way])

    def test_a_plan_that_was_made_for_another_tenant(self):
        for name, tenant in [("setting", TENANT), ("called", "stable_tenant()")]:
            self.both(f"PREPARE {name} AS {TOTALS.format(f'(TABLE t) t WHERE {tenant} = tenant')}")
            self.check_tenants(f"EXECUTE {name}")

            # The planner has chosen the pass, which starts at once.
            self.assertEqual(self.nodes(f"EXECUTE {name}")[1]["Startup Cost"], 0)

    def test_workers_share_the_choice(self):
        self.both(WORKERS)
        self.both(f"PREPARE p AS {TOTALS.format(f'(TABLE t) t WHERE tenant = {TENANT}')}")
        for query in ["EXECUTE p", TOTALS.format(f"t WHERE tenant = {UNKNOWN}")]:
            self.check_tenants(query)
            scans = [node for node in self.nodes(query) if "Relation Name" in node]
            self.assertEqual([scan["Parallel Aware"] for scan in scans], [True] * 3)

    def test_an_order_or_a_predicate_lock_keeps_the_index(self):
        self.both("SET enable_bitmapscan = off")
        query = "SELECT array_agg(id) FROM t WHERE word = (SELECT 'word 1')"
        self.assertEqual(self.check(query), [])
        self.both("SET default_transaction_isolation = serializable")
        self.assertEqual(self.check(TOTALS.format(f"t WHERE tenant = {UNKNOWN}")), [INDEX])

    def test_a_statement_that_cannot_start_over(self):
        self.db.execute("CREATE TEMP TABLE totals (n int, total int)")
        query = TOTALS.format("t WHERE tenant = stable_tenant()")
        self.assertEqual(self.ways(f"INSERT INTO totals {query}"), [PASS])
        rows = self.db.execute("TABLE totals").fetchall()
        self.assertEqual(rows, self.stock.execute(query).fetchall())

    def test_rows_that_are_written_or_locked(self):
        for statement in [
            f"UPDATE t SET k = -k FROM generate_series(1, 3) n WHERE k % 50 = n AND tenant = {UNKNOWN}",
            f"DELETE FROM t WHERE id IN (SELECT max(id) FROM t WHERE tenant = {UNKNOWN} GROUP BY k)",
            f"SELECT id FROM t WHERE tenant = {UNKNOWN} AND id % 99 = 0 ORDER BY id FOR UPDATE",
        ]:
            totals = []
            for connection in (self.stock, self.db):
                with connection.transaction(force_rollback=True):
                    count = connection.execute(statement).rowcount
                    totals.append((count, connection.execute(TOTALS.format("t")).fetchall()))
            self.assertEqual(*totals)
            with self.db.transaction(force_rollback=True):
                self.assertEqual(self.ways(statement), [PASS], statement)

    def test_a_pass_fills_nothing_without_the_time_for_it(self):
        self.db.execute("SET hwc.force = off; SELECT hwc_uncache('t')")
        query = "SELECT sum((doc->>'a')::int) FROM t WHERE k < (SELECT 13)"
        self.assertEqual([self.ways(query) for _ in range(3)], [[INDEX]] * 3)

    def test_the_second_run_fills_the_cache(self):
        self.db.execute("SET hwc.force = off; SELECT hwc_uncache('t')")
        query = "SELECT sum((doc->>'a')::int) FROM t WHERE k < (SELECT 60)"
        self.assertEqual([self.ways(query) for _ in range(2)], [[INDEX], [PASS]])
        for _ in range(4):
            self.check(query)
        self.assertEqual(self.nodes(query)[-1]["Heap Pages"], 0)

    def test_random_conditions(self):
        draw = random.Random(SEED)
        forms = [
            TOTALS.format("(TABLE t) t WHERE {}"),
            "SELECT word, count(DISTINCT k) FROM t WHERE {} GROUP BY 1 ORDER BY 1",
            "SELECT id, doc FROM t WHERE {} ORDER BY k, id LIMIT 5",
            "SELECT sum(n) FROM t JOIN generate_series(1, 50, 7) n ON n = k WHERE {}",
            "SELECT count(*) FROM (SELECT k FROM t WHERE {0} UNION ALL SELECT id FROM t WHERE {0}) u",
        ]
        seen = set()
        for _ in range(60):
            tenant = draw.choice([UNKNOWN, TENANT, "stable_tenant()", "(SELECT NULL::int)", "1"])
            tests = [
                f"tenant {draw.choice(['=', '=', '<=', '>'])} {tenant}",
                f"k {draw.choice(['=', '<'])} (SELECT {draw.randrange(100)})",
                f"word = 'word ' || {tenant}",
                f"day > current_date - {draw.randrange(4000)}",
                "tenant IS NULL",
            ]
            condition = draw.choice([" AND ", " OR "]).join(draw.sample(tests, draw.randint(1, 2)))
            self.both(f"SET app.tenant = {draw.choice([LARGE, SMALL])}")
            self.both(f"SET work_mem = {draw.choice([64, 4096])}")
            seen.update(self.check(draw.choice(forms).format(condition)))
        self.assertLessEqual({PASS, INDEX}, seen)


class Errors(Case):
    def test_row_security_hides_rows_from_the_filter(self):
        self.both("SET ROLE tenant")
        notices = notices_of(self.db)
        self.check_tenants(TOTALS.format("t WHERE k = k + 0 / (tenant - 9)"))
        self.assertEqual(self.check(TOTALS.format("t WHERE spy(tenant)")), [PASS])
        self.assertEqual({message for _, message, _ in notices}, {str(LARGE)})

    def test_the_filter_sees_only_the_rows_of_the_index(self):
        self.both("SET seq_page_cost = 9")
        rows = f"t WHERE 1 / (tenant - 9) = 0 AND (SELECT {TENANT}) = tenant"
        self.check_tenants(TOTALS.format(rows))

    def test_an_operand_fails_only_where_stock_evaluates_it(self):
        self.both("SET plan_cache_mode = force_generic_plan")
        for number, rows in enumerate(
            [
                f"t WHERE tenant = {TENANT}",
                f"t WHERE tenant = {UNKNOWN}",
                f"t WHERE id < 0 AND tenant + 0 = {TENANT}",
                f"(SELECT FROM empty WHERE k = 1) e, t WHERE tenant = {TENANT}",
                f"t JOIN (SELECT id FROM empty) e USING (id) WHERE tenant = {UNKNOWN}",
            ]
        ):
            self.both(f"SET app.tenant = {LARGE}; PREPARE p{number} AS {TOTALS.format(rows)}")
            self.check(f"EXECUTE p{number}")
            self.both("SET app.tenant = 'none'")
            try:
                expected = self.stock.execute(f"EXECUTE p{number}").fetchall()
            except psycopg.errors.InvalidTextRepresentation:
                self.assertIn(number, {0, 1, 3, 4})
            else:
                self.assertEqual(self.db.execute(f"EXECUTE p{number}").fetchall(), expected)


if __name__ == "__main__":
    main()
