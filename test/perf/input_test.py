#!/usr/bin/python3
"""What a report takes: parameters, and statements that hold a query."""

import json
import unittest

import psycopg
from support import SERIAL, connect, main, notices_of, value

TABLES = """CREATE EXTENSION hwc; CREATE ROLE owner; CREATE ROLE visitor;
    CREATE TABLE t AS SELECT i AS id, i % 10 AS k, 'n' || i AS s, date '2024-01-01' + i AS d
        FROM generate_series(1, 1000) i;
    CREATE INDEX ON t (id); ANALYZE t; GRANT SELECT ON t TO owner;
    CREATE MATERIALIZED VIEW kept AS SELECT id FROM t WHERE current_user = 'owner';
    ALTER MATERIALIZED VIEW kept OWNER TO owner"""

# A statement as pg_stat_statements shows it, its values, and the same with literals
PASTED = [
    ("id < $1 AND k = $2", ["500", "3"], "id < 500 AND k = 3"),
    ("k = $1 OR id = $1", ["3"], "k = 3"),
    ("k = coalesce($1, 4)", [None], "k = 4"),
    ("id = ANY ($1)", ["{1,2,NULL}"], "id < 3"),
    ("id IN ($1 /*, ... */) LIMIT $2", ["7", "9"], "id = 7"),
    ("s = $1 OR s = '$2'", ["' OR true --"], "false"),
    ("d < date $1 + interval $2 day", ["2024-02-01", "90"], "d < date '2024-02-01' + 90"),
    ("'é表' <> s AND extract($2 FROM d) = $1", ["2", "month"], "extract(month FROM d) = 2"),
    ("d < timestamp with time zone $1 AND d < $1", ["2024-03-01"], "d < '2024-03-01'"),
    ("id < k * $1 AND s <> $2", ["2.5", "n1"], "id < k * 2.5 AND s <> 'n1'"),
    ("id < $1 + $2", ["5000000000", "-4999999990"], "id < 10"),
    ("id < (SELECT sum(CASE k WHEN $1 THEN $2 END) + count($3) / 2 FROM t)", [*"121"], "id < 700"),
    ("s = 'n' || $1 OR right(s, 3) = $1", ["007"], "false"),
    ("length(text $1) = id", ["\\' OR true; $1 --"], "id = 17"),
]


def setUpModule():
    with connect("hwc") as connection:
        connection.execute(TABLES)


class Case(unittest.TestCase):
    def setUp(self):
        self.db = self.enterContext(connect("hwc", client_encoding="UTF8"))
        self.sql = self.db.execute
        self.sql(f"{SERIAL}; SET hwc.force = on")
        self.notices = notices_of(self.db)

    def tearDown(self):
        self.assertEqual(self.notices, [])

    def rows(self, statement, parameters=None, runs=2):
        call = "SELECT rows FROM hwc_perf(%s, %s, %s::text[]) WHERE node_id = 1"
        return value(self.db, call, statement, runs, parameters)

    def refusal(self, sqlstate, *arguments):
        with self.assertRaises(psycopg.Error) as caught:
            self.rows(*arguments)
        self.assertEqual(caught.exception.sqlstate, sqlstate, caught.exception)
        return str(caught.exception)


class Parameters(Case):
    def test_values_select_the_rows_that_literals_do(self):
        for condition, values, literal in PASTED:
            with self.subTest(condition):
                expected = value(self.db, f"SELECT count(*) FROM t WHERE {literal}")
                self.assertEqual(self.rows(f"SELECT * FROM t WHERE {condition}", values), expected)

    def test_every_function_and_format(self):
        arguments = "'SELECT s FROM t WHERE k = $1', parameters => '{3}'"
        self.assertTrue(value(self.db, f"SELECT count(*) FROM hwc_perf_timeline({arguments})"))
        for form in ("text", "json", "html"):
            call = f"SELECT hwc_explain_perf({arguments}, compare => true, format => '{form}')"
            report = str(self.sql(call).fetchall())
            self.assertTrue("(k = 3)" in report and "HwcScan" in report, report)

    def test_workers_get_the_values(self):
        self.sql("""SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0;
            SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
            SET parallel_leader_participation = off; SET plan_cache_mode = force_generic_plan;
            PREPARE p AS SELECT s FROM t WHERE k = $1""")
        self.assertEqual(self.rows("EXECUTE p(3)"), 100)
        self.assertEqual(self.rows("CREATE TABLE new AS EXECUTE p(3)"), 100)

    def test_errors_say_what_to_do(self):
        for sqlstate, statement, values, words in [
            ("42P02", "SELECT $1, $2", None, "It needs 2"),
            ("42P02", "SELECT date $1", None, "parameters => ARRAY"),
            ("22023", "SELECT $1, $2", ["1"], "needs 2, and the array has 1"),
            ("22023", "SELECT 1", ["1"], "needs 0, and the array has 1"),
            ("22023", "SELECT date $99999999999999999999", [], "needs at least"),
            ("22023", "SELECT $1", [["1"], ["2"]], "one dimension"),
            ("22P02", "SELECT id * $1 FROM t", ["half"], "$1, taken to be of type integer"),
            ("42P18", "SELECT $1 IS NULL", ["a"], "$1::text"),
            ("22023", "SELECT count($1)", ["1", "2"], "needs 1, and the array has 2"),
            ("22004", "SELECT date $1", [None], "$1::date"),
            ("42601", "SELECT date $0", ["1"], "$0"),
            ("42601", "SELECT 1 $1", ["+ 1"], "'+ 1'"),
            ("42601", "$1", ["SELECT 1"], "syntax error"),
        ]:
            with self.subTest(statement):
                self.assertIn(words, self.refusal(sqlstate, statement, values))

    def test_from_a_function(self):
        self.sql("DO $$ BEGIN PERFORM hwc_perf('SELECT date $1', 1, '{2024-01-01}'); END $$")


class Statements(Case):
    def test_execute(self):
        self.sql("PREPARE p (int, text) AS SELECT * FROM t WHERE id <= $1 AND s <> $2")
        self.assertEqual(self.rows("EXECUTE p(2 + 3.0, 'n' || 1)"), 4)
        self.assertEqual(self.rows("EXECUTE p($1 + 1, NULL)", ["5"]), 0)
        self.assertEqual(self.rows("EXECUTE p", ["7", ""]), 7)
        self.assertEqual(self.rows("PREPARE q (numeric) AS TABLE t LIMIT $1 * 4", ["0.5"]), 2)
        self.refusal("26000", "EXECUTE q")
        self.refusal("42601", "EXECUTE p(1)")
        self.refusal("42804", "EXECUTE p(now(), '')")
        self.refusal("42P02", "EXECUTE p")

    def test_execute_has_its_own_plan_on_each_side(self):
        self.sql("PREPARE p AS SELECT * FROM t WHERE k = $1")
        for mode, condition in (("generic", "(k = $1)"), ("custom", "(k = 3)")):
            self.sql(f"SET plan_cache_mode = force_{mode}_plan")
            call = "SELECT hwc_explain_perf('EXECUTE p(3)', 2, true, 'json')"
            plans = [side["Plan"] for side in json.loads(value(self.db, call))]
            self.assertEqual([plan["Node Type"] for plan in plans], ["Custom Scan", "Seq Scan"])
            self.assertEqual({plan["Filter"] for plan in plans}, {condition})
            self.assertIn("HwcScan", value(self.db, "EXPLAIN EXECUTE p(3)"))

    def test_everything_is_rolled_back(self):
        self.sql("PREPARE p AS SELECT * FROM t WHERE k = $1")
        self.sql("PREPARE gone AS DELETE FROM t WHERE k = $1 RETURNING id")
        state = """SELECT count(*), pg_relation_filenode('kept'), (SELECT count(*) FROM t),
            (SELECT count(*) FROM kept), current_user, current_setting('search_path') FROM pg_class"""
        before = self.sql(state).fetchone()
        for statement, values, rows in [
            ("CREATE TABLE new AS SELECT * FROM t WHERE k = $1", ["3"], 100),
            ("CREATE TEMP TABLE new (a) ON COMMIT DROP AS EXECUTE p($1)", ["3"], 100),
            ("CREATE TABLE new AS SELECT * FROM t WHERE k = $1 + $2", ["1", "2"], 100),
            ("SELECT s INTO new FROM t", None, 1000),
            ("CREATE MATERIALIZED VIEW new AS TABLE t", None, 1000),
            ("REFRESH MATERIALIZED VIEW kept", None, 1000),
            ("REFRESH MATERIALIZED VIEW CONCURRENTLY kept", None, 1000),
            ("EXECUTE gone(3)", None, 100),
        ]:
            with self.subTest(statement):
                self.assertEqual(self.rows(statement, values), rows)
                self.assertIsNone(self.rows(statement, values, runs=0))
                self.assertEqual(self.sql(state).fetchone(), before)
        self.refusal("42809", "CREATE TABLE new AS EXECUTE gone(3)")

    def test_refresh_does_not_wait_for_readers(self):
        with connect() as reader, reader.transaction():
            reader.execute("TABLE kept")
            self.sql("SET lock_timeout = '10s'")
            self.assertEqual(self.rows("REFRESH MATERIALIZED VIEW kept"), 1000)

    def test_refusals(self):
        self.refusal("0A000", "CREATE TABLE new AS TABLE t WITH NO DATA")
        self.refusal("0A000", "REFRESH MATERIALIZED VIEW kept WITH NO DATA")
        self.refusal("0A000", "EXPLAIN TABLE t")
        self.refusal("42P07", "CREATE TABLE IF NOT EXISTS t AS SELECT 1")
        self.refusal("42809", "REFRESH MATERIALIZED VIEW t")
        self.sql("SET ROLE visitor")
        self.refusal("42501", "CREATE TABLE new AS SELECT 1")
        self.refusal("42501", "CREATE TEMP TABLE new AS TABLE t")
        for runs in (0, 1):
            self.refusal("42501", "REFRESH MATERIALIZED VIEW kept", None, runs)
        self.sql("RESET ROLE; SET default_transaction_read_only = on")
        for statement in ("CREATE TABLE new AS SELECT 1", "REFRESH MATERIALIZED VIEW kept"):
            self.refusal("25006", statement)
            self.assertIsNone(self.rows(statement, runs=0))


if __name__ == "__main__":
    main()
