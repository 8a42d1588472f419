#!/usr/bin/python3
"""Plans follow the column cache, and a query that recurs comes to fill it."""

import random
import unittest

from support import SERIAL, connect, main, nodes_of, value
from support.cache import Reader
from support.cache_memory import cached, set_cache_size

ROWS = 400_000

# "day" follows the table's order, and "k" is scattered over it.  The statistics targets make ANALYZE
# read every row, so that the estimates are always the same.
TABLES = f"""CREATE EXTENSION IF NOT EXISTS hwc;
    CREATE TABLE sale WITH (autovacuum_enabled = off) AS
        SELECT i AS id, i / 400 AS day, (i * 7919::int8 % 40000)::int AS k, i % 7 AS kind,
            (i % 9000 / 100.0)::numeric(8, 2) AS price, i::float8 / 3 AS weight
        FROM generate_series(1, {ROWS}) i;
    ALTER TABLE sale ALTER weight SET STATISTICS 1400;
    CREATE INDEX ON sale (k);
    CREATE INDEX ON sale (day);
    CREATE TABLE item WITH (autovacuum_enabled = off) AS
        SELECT i AS k, i % 23 AS brand FROM generate_series(0, 39999) i;
    ALTER TABLE item ALTER brand SET STATISTICS 140;
    CREATE UNIQUE INDEX ON item (k)"""

# With these costs core uses an index for a tenth of a table.
LIKES_INDEXES = "SET random_page_cost = 0.2; SET cpu_index_tuple_cost = 0.001"

RANGE = "SELECT sum(price) FROM sale WHERE k < 4000"
JOIN = "SELECT sum(price) FROM item JOIN sale USING (k) WHERE brand < 1"


def setUpModule():
    with connect() as connection:
        connection.execute(TABLES)
        connection.execute("VACUUM ANALYZE")


class Case(unittest.TestCase):
    def setUp(self):
        self.reader = self.enterContext(Reader())
        self.db = self.reader.connection
        self.sql = self.db.execute
        self.sql(f"RESET hwc.force; RESET parallel_setup_cost; {SERIAL}; {LIKES_INDEXES}")
        self.sql("RESET parallel_tuple_cost; RESET min_parallel_table_scan_size")
        self.sql("SELECT hwc_uncache(oid) FROM pg_class WHERE relkind = 'r' AND oid >= 16384")

    def fill(self, table="sale"):
        self.sql("SELECT hwc_cache(%s)", (table,))

    def explain(self, query):
        return "\n".join(line for (line,) in self.sql(f"EXPLAIN {query}"))

    def run_kind(self, query):
        """Runs a query, and tells how it read its tables."""
        self.sql(query)
        pages = self.reader.pages()
        if "Index" in self.reader.plan and "a pass, after" not in self.reader.plan:
            return "index"
        return "cache" if pages.cached > 10 * pages.heap else "heap"

    def runs(self, query, count):
        return [self.run_kind(query) for _ in range(count)]


class Choice(Case):
    def assert_keeps_index(self, query):
        self.assertIn("Index", self.explain(query))

    def test_a_cached_scan_replaces_an_index(self):
        queries = (RANGE, JOIN, f"{RANGE} AND 9 / (k + 1) < 9")
        for query in queries:
            self.assert_keeps_index(query)
        self.fill()
        self.fill("item")
        for query in (*queries, "SELECT count(*) FROM sale WHERE k < 30000"):
            self.assertEqual(self.run_kind(query), "cache", self.reader.plan)
            self.reader.compare(query)

    def test_the_large_table_is_probed_through_a_key_filter(self):
        self.fill()
        plan = value(self.db, f"EXPLAIN (ANALYZE, FORMAT JSON) {JOIN}")[0]["Plan"]
        (join,) = [node for node in nodes_of(plan) if "Key Filter" in node]
        self.assertEqual(join["Plans"][0]["Relation Name"], "sale")

    def test_only_the_cached_columns_count(self):
        self.sql("SELECT hwc_cache('sale', '{k, kind}')")
        self.assertNotIn("Index", self.explain(RANGE.replace("price", "kind")))
        self.assert_keeps_index(RANGE.replace("4000", "600"))

    def test_an_index_stays_where_it_may_be_better(self):
        self.fill()
        for query in (
            "SELECT sum(price) FROM sale WHERE k = 7",
            "SELECT price FROM sale WHERE k < 4000 ORDER BY k LIMIT 9000",
            "SELECT count(*) FROM (SELECT price FROM sale WHERE k < 4000 LIMIT 50000) s",
            f"DECLARE c CURSOR FOR {RANGE}",
        ):
            with self.subTest(query):
                self.assert_keeps_index(query)

    def test_a_limit_on_groups_that_are_large(self):
        self.sql("""CREATE TABLE visit AS SELECT i % 90 AS n,
                CASE WHEN i % 4 > 0 THEN i % 3 ELSE 3 + i * 7919::int8 % 1999 END AS tenant
            FROM generate_series(1, 200000) i; CREATE INDEX ON visit (tenant)""")
        self.addCleanup(self.sql, "DROP TABLE visit")
        self.sql("VACUUM ANALYZE visit")
        self.fill("visit")
        query = "SELECT tenant, sum({}) FROM visit {} GROUP BY 1 ORDER BY 1 {} LIMIT 5".format
        self.assertEqual(self.run_kind(query("n", "", "")), "cache", self.reader.plan)
        self.assert_keeps_index(query("n", "", "DESC"))
        self.assert_keeps_index(query("n", "WHERE tenant > 2", ""))

        # Stock does not reach the tenant that fails.
        failing = query("n / (tenant - 1000)", "", "")
        self.assertNotIn("Index", self.explain(failing))
        rows = self.sql(failing).fetchall()
        self.sql("SET hwc.enable = off")
        self.assertEqual(rows, self.sql(failing).fetchall())

    def test_settings_are_respected(self):
        self.fill()
        for setting in (
            "enable_seqscan",
            "hwc.enable_cache",
            "hwc.enable_scan",
            "hwc.enable_replan",
        ):
            self.sql(f"SET {setting} = off")
            self.assert_keeps_index(RANGE)
            self.sql(f"RESET {setting}")
        self.sql("SET default_transaction_isolation = serializable")
        self.assert_keeps_index(RANGE)

    def test_a_scan_that_gains_only_through_the_cache(self):
        query = "SELECT weight FROM sale"
        self.assertIn("Seq Scan", self.explain(query))
        self.fill()
        self.assertIn("HwcScan", self.explain(query))
        self.assertIn("Seq Scan", self.explain("SELECT * FROM sale"))

    def test_the_size_of_a_stored_numeric(self):
        self.fill()
        self.sql(
            """SET hwc.force = on; SET plan_cache_mode = force_generic_plan;
            CREATE FUNCTION size_of(numeric) RETURNS int LANGUAGE plpgsql IMMUTABLE
                AS 'BEGIN RETURN PG_COLUMN_SIZE($1); END';
            CREATE FUNCTION parsed_size_of(numeric) RETURNS int SECURITY DEFINER STABLE
                RETURN pg_column_size($1)"""
        )
        for query in (
            "SELECT sum(pg_column_size(price)) FROM sale",
            "SELECT sum(size_of(price)) FROM sale",
            "SELECT sum(parsed_size_of(price)) FROM sale",
            "SELECT (SELECT max(pg_column_size(p)) FROM (SELECT price p FROM sale OFFSET 0) s)",
        ):
            pages = self.reader.compare(query)
            self.assertTrue(pages.cached == 0 and pages.heap > 0, self.reader.plan)

    def test_a_join_on_a_key_of_two_columns(self):
        self.sql(
            """CREATE TABLE offer AS SELECT DISTINCT k, day % 100 + k AS maker FROM sale;
            CREATE UNIQUE INDEX ON offer (k, maker);
            CREATE TABLE line AS SELECT id, k, day % 100 + k AS maker FROM sale;
            ANALYZE offer, line"""
        )
        query = """SELECT count(*), sum(brand) FROM line JOIN offer USING (k, maker)
            JOIN item ON item.k = line.id"""
        self.sql("SET work_mem = '64MB'")
        self.sql("SET hwc.enable = off")
        self.assertIn("Index", self.explain(query))
        self.sql("RESET hwc.enable")
        for table in ("line", "offer", "item"):
            self.fill(table)
        self.assertEqual(self.run_kind(query), "cache", self.reader.plan)
        self.reader.compare(query)

    def test_random_queries(self):
        generator = random.Random(18)
        self.fill()
        self.fill("item")
        served = 0
        for _ in range(12):
            low = generator.randrange(40000)
            conditions = (
                f"k BETWEEN {low} AND {low + generator.choice((3, 900, 9000))}",
                f"day BETWEEN {low // 40} AND {low // 40 + generator.choice((0, 50, 300))}",
                f"kind <> {low % 7}",
            )
            where = " AND ".join(generator.sample(conditions, generator.randint(1, 2)))
            source = generator.choice(("sale", "sale JOIN item USING (k)"))
            query = f"SELECT kind, count(*), sum(price) FROM {source} WHERE {where}"
            served += self.reader.compare(f"{query} GROUP BY 1 ORDER BY 1").cached > 0
        self.assertGreater(served, 5)


class Workers(Case):
    def setUp(self):
        super().setUp()
        self.sql("SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 1")
        self.sql("SET min_parallel_table_scan_size = 0; SET enable_indexscan = off")
        self.sql("SET enable_bitmapscan = off; SET enable_indexonlyscan = off")

    def test_workers_go_once_they_do_not_pay(self):
        self.fill()
        self.fill("item")

        for query in (
            "SELECT sum(kind) FROM sale WHERE day < 900",
            "SELECT sum(kind) FROM sale WHERE 100 / (kind + 1) > 20",
            "SELECT kind, max(day) FROM sale WHERE day < 99 AND id / 2 > 9 GROUP BY 1 ORDER BY 1",
            "SELECT id AS named, -day FROM sale WHERE k / 2 = 9 ORDER BY id",
            "SELECT count(*) FROM sale JOIN item USING (k) WHERE brand / 2 = 1 AND day < 99",
            "SELECT (SELECT min(id) FROM sale WHERE k / 2 = 9), max(day) FROM sale WHERE k = 4",
        ):
            with self.subTest(query):
                self.sql("SET hwc.enable = off")
                self.assertIn("Gather", self.explain(query))
                names = [column.name for column in self.sql(query).description]
                self.assertGreater(self.reader.compare(query).cached, 0)
                self.assertNotRegex(self.reader.plan, "Gather|Parallel")
                self.assertEqual([column.name for column in self.sql(query).description], names)

    def test_other_nodes_that_share_their_work(self):
        self.fill()
        part = "SELECT day, kind FROM sale WHERE {}"
        both = " UNION ALL ".join(part.format(f"day / 2 = {day}") for day in (3, 4))
        for setting, node, rows in (
            ("enable_seqscan = on", "Parallel Append", both),
            ("enable_bitmapscan = on", "Parallel Bitmap", part.format("day < 30 OR day > 980")),
            ("enable_indexscan = on", "Parallel Index", part.format("day < 30")),
        ):
            with self.subTest(node), self.db.transaction():
                query = f"SELECT sum(day) FROM ({rows}) s WHERE kind / 2 > 0"
                self.sql(f"SET LOCAL {setting}; SET LOCAL min_parallel_index_scan_size = 0")
                self.sql("SET hwc.enable = off")
                self.assertIn(node, self.explain(query))
                self.reader.compare(query)
                self.assertNotRegex(self.reader.plan, "Gather|Parallel")

    def test_free_workers_stay(self):
        self.fill()
        self.sql("SET parallel_setup_cost = 0")
        self.assertIn("Gather", self.explain("SELECT sum(kind) FROM sale WHERE day < 900"))


class Filling(Case):
    def test_the_second_run_fills(self):
        for query in (RANGE, JOIN):
            self.sql("SELECT hwc_uncache('sale')")
            self.assertEqual(self.runs(query, 4), ["index", "heap", "cache", "cache"])

    def test_one_run_fills_nothing(self):
        for _ in range(3):
            self.explain(RANGE)
        self.assertEqual(self.run_kind(RANGE), "index")
        self.assertEqual(self.run_kind(JOIN), "index")
        self.assertEqual(cached(self.db), {})

    def test_filling_is_not_slower_than_stock(self):
        self.assertEqual(self.runs(RANGE.replace("4000", "400"), 3), ["index"] * 3)

    def test_a_cache_that_is_too_small(self):
        self.addCleanup(set_cache_size, self.db, "-1")
        set_cache_size(self.db, "256kB")
        self.assertEqual(self.runs(RANGE, 3), ["index"] * 3)

    def test_a_table_that_keeps_changing(self):
        self.sql("CREATE TABLE hot WITH (autovacuum_enabled = off, fillfactor = 90) AS TABLE sale")
        self.sql("CREATE INDEX ON hot (k)")
        self.sql("VACUUM ANALYZE hot")
        query = RANGE.replace("sale", "hot")
        self.fill("hot")
        self.assertEqual(self.run_kind(query), "cache")
        kinds = []
        for turn in range(4):
            self.sql(f"UPDATE hot SET price = 1 WHERE id % 50 = {turn}")
            kinds.append(self.run_kind(query))
        # One scan learns that the table is busy.  Which one depends on how long the last run took.
        self.assertGreaterEqual(kinds.count("index"), 3, kinds)

    def test_a_prepared_statement_follows_the_cache(self):
        self.sql(f"PREPARE ranged AS {RANGE}")
        self.assertEqual(self.runs("EXECUTE ranged", 3), ["index", "heap", "cache"])

        self.sql("SET hwc.enable_cache = off")
        self.assertEqual(self.run_kind("EXECUTE ranged"), "index")
        self.sql("RESET hwc.enable_cache")
        self.assertEqual(self.run_kind("EXECUTE ranged"), "cache")

        # The run that finds the cache gone is long enough to end the plan.
        with connect("hwc") as other:
            other.execute("SELECT hwc_uncache('sale')")
        self.assertEqual(self.runs("EXECUTE ranged", 5)[-1], "cache")

        self.addCleanup(set_cache_size, self.db, "-1")
        set_cache_size(self.db, "0")
        self.assertEqual(self.run_kind("EXECUTE ranged"), "index")


class Reports(Case):
    def scan_in_report(self, query):
        report = value(self.db, "SELECT hwc_explain_perf(%s, format => 'json')::json", query)[0]
        (scan,) = [node for node in nodes_of(report["Plan"]) if "Heap Pages" in node]
        return report, scan

    def test_a_report_tells_where_the_pages_came_from(self):
        query = "SELECT sum(weight) FROM sale WHERE kind > 0"
        _, heap = self.scan_in_report(query)
        self.assertRegex(heap["Perf Column Cache"], "^0 pages read from it, .* not cached yet")
        self.fill()
        _, scan = self.scan_in_report(query)
        self.assertRegex(scan["Perf Column Cache"], r"^[1-9]\d+ pages .* 0 from the heap$")
        self.assertIn("cached values", scan["Perf Formula"])
        for figure in ("Perf Predicted ms", "Perf Estimated ms"):
            self.assertLess(scan[figure], heap[figure] / 3)
        report, _ = self.scan_in_report(RANGE)
        self.assertIn("in place of an index", report["Perf Plan Choice"])

    def test_a_report_tells_why_the_cache_is_not_used(self):
        self.sql("CREATE TEMP TABLE passing AS SELECT id FROM sale WHERE day < 99")
        lines = self.sql("SELECT hwc_explain_perf('SELECT sum(id) FROM passing')").fetchall()
        text = " ".join(" ".join(line for (line,) in lines).split())
        self.assertIn("column cache: not used for this table, since it is temporary", text)


if __name__ == "__main__":
    main()
