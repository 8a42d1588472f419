#!/usr/bin/python3
"""Tests that the verdict names a query's known cause, and that its remedy helps.

Help is judged by counts and never by the clock.  Each cause takes nearly all of its query's time.
"""

import json
import os
import subprocess
import sys
import threading
import time
import unittest

from support import SERIAL, connect, main, nodes_of, this_server, value

SIDES = ("off", "on")


def setUpModule():
    with connect("hwc") as connection:
        connection.execute(
            """CREATE EXTENSION hwc;
            CREATE UNLOGGED TABLE facts WITH (autovacuum_enabled = off) AS
                SELECT i AS id, (i * 7919::int8 % 100000)::int AS k, i % 100 AS a, i % 100 AS b,
                    md5(i::text) AS word
                FROM generate_series(1, 100000) i;
            CREATE INDEX ON facts (id);
            CREATE TABLE few AS SELECT i AS id, i * 3 AS k FROM generate_series(1, 1000) i"""
        )
        connection.execute("VACUUM ANALYZE")


def total(key):
    """Counts one of EXPLAIN's averages over all nodes and loops."""
    return lambda top: sum(n.get(key, 0) * n["Actual Loops"] for n in nodes_of(top["Plan"]))


def summed(key):
    return lambda top: sum(n.get(key, 0) for n in nodes_of(top["Plan"]))


def buffers(top):
    return top["Plan"]["Shared Hit Blocks"] + top["Plan"]["Shared Read Blocks"]


def temporary(top):
    return top["Plan"]["Temp Written Blocks"]


ROWS = total("Actual Rows")
FILTERED = total("Rows Removed by Filter")
PAIRS = total("Rows Removed by Join Filter")


class Case(unittest.TestCase):
    def setUp(self):
        self.connection = connect("hwc")
        self.addCleanup(self.connection.close)
        self.sql = self.connection.execute
        self.sql(SERIAL)

    def table(self, name, query, *statements):
        create = f"CREATE UNLOGGED TABLE {name} WITH (autovacuum_enabled = off) AS {query}"
        for statement in (create, *statements):
            self.sql(statement)
            self.sql("SELECT pg_stat_force_next_flush()")  # or ANALYZE would not reset the counts

    def report(self, query, runs=1, compare=False):
        call = "SELECT hwc_explain_perf(%s, %s, %s, 'json')"
        return json.loads(value(self.connection, call, query, runs, compare))[0]

    def explain(self, query):
        with self.connection.transaction(force_rollback=True):
            options = "ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON"
            return value(self.connection, f"EXPLAIN ({options}) {query}")[0]

    def verdict(self, cause, query, says="", **options):
        self.sql(f"EXPLAIN {query}")  # Filling the catalog caches would count as planning.
        report = self.report(query, **options)
        words = f"{report['Perf Bottleneck']}. {report['Perf Remedy']}"
        self.assertEqual(report["Perf Cause"], cause, f"{report['Perf Side']}: {words}")
        self.assertIn(says, words)
        return report

    def apply(self, sql):
        for statement in sql.split(";")[:-1]:
            self.sql(statement)

    def check(self, cause, query, count, says="", rewrite=None, sides=SIDES):
        """Applies the remedy's SQL, or else "rewrite", which is the query as the remedy has it."""
        before = {}
        remedies = []
        for side in sides:
            self.sql(f"SET hwc.enable = {side}")
            remedies.append(self.verdict(cause, query, says).get("Perf Remedy Sql"))
            before[side] = count(self.explain(query))
        for at, side in enumerate(sides):
            self.sql(f"SET hwc.enable = {side}")
            if rewrite:
                self.assertCountEqual(self.sql(rewrite).fetchall(), self.sql(query).fetchall())
            elif remedies[at] not in remedies[:at]:
                self.apply(remedies[at])
            self.assertLess(count(self.explain(rewrite or query)), before[side] / 4, side)

    def without_cache(self):
        """Keeps hwc's scans of a small table as slow as the first one."""
        self.sql("SET hwc.enable_cache = off")


class Scans(Case):
    def setUp(self):
        super().setUp()
        self.without_cache()

    def test_missing_index(self):
        self.table(
            "unindexed", "SELECT k, a FROM facts, generate_series(1, 2)", "ANALYZE unindexed"
        )
        query = "SELECT * FROM unindexed WHERE k > 98000 AND a = 5"
        self.check("missing_index", query, FILTERED, "ON public.unindexed (a, k);")

    def test_missing_index_on_partitions(self):
        self.sql('CREATE TABLE "In parts" (k int, "Key" text) PARTITION BY HASH (k)')
        for n in range(8):
            self.sql(
                f'CREATE UNLOGGED TABLE part{n} PARTITION OF "In parts" '
                f"FOR VALUES WITH (MODULUS 8, REMAINDER {n})"
            )
        self.sql('INSERT INTO "In parts" SELECT k, k FROM facts')
        query = """SELECT * FROM "In parts" WHERE "Key" = '5'"""
        self.check("missing_index", query, FILTERED, 'ON public."In parts" ("Key");')

    def test_missing_index_for_an_order(self):
        self.table("paged", "SELECT id, k / 100 AS shop FROM facts", "CREATE INDEX ON paged (id)")
        self.sql("ANALYZE paged")
        query = "SELECT * FROM paged WHERE shop = 5 ORDER BY id LIMIT 30"
        self.sql("SET enable_sort = off")
        self.check("missing_index", query, FILTERED, "(shop, id);")

    def test_hidden_column(self):
        query = "SELECT * FROM facts WHERE id::text = '77'"
        rewrite = "SELECT * FROM facts WHERE id = 77"
        self.check("hidden_column", query, FILTERED, "index on id", rewrite)
        self.addCleanup(self.sql, "DROP INDEX IF EXISTS facts_id_idx1")
        self.check("hidden_column", query, FILTERED)

    def test_heap_fetches(self):
        self.table("unvacuumed", "SELECT k FROM facts", "CREATE INDEX ON unvacuumed (k)")
        self.sql("SET enable_seqscan = off; SET enable_bitmapscan = off")
        query = "SELECT k FROM unvacuumed WHERE k > 5 ORDER BY k"
        self.check("heap_fetches", query, summed("Heap Fetches"), "VACUUM public.unvacuumed;")

    def test_bloat(self):
        self.table(
            "bloated",
            "SELECT id, repeat('x', 1500) FROM facts LIMIT 10000",
            "DELETE FROM bloated WHERE id % 50 > 0",
            "ANALYZE bloated",
        )
        self.check("bloat", "SELECT sum(id) FROM bloated", buffers, "VACUUM FULL")

    def test_lossy_bitmap(self):
        self.table("lossy", "SELECT k, word FROM facts, generate_series(1, 2) g ORDER BY g, id")
        self.sql("CREATE INDEX ON lossy (k); ANALYZE lossy")
        self.sql("SET work_mem = '64kB'; SET enable_seqscan = off; SET enable_indexscan = off")
        query = "SELECT word FROM lossy WHERE k < 1500"
        self.check("lossy_bitmap", query, total("Rows Removed by Index Recheck"), "work_mem")

    def test_uncached_table(self):
        self.table("uncached", "SELECT id, word FROM facts, generate_series(1, 2)")
        self.sql("ALTER TABLE uncached SET LOGGED")
        self.sql("VACUUM ANALYZE uncached")
        query = "SELECT sum(id) FROM uncached"
        self.sql(self.verdict("uncached_table", query)["Perf Remedy Sql"])
        self.sql(self.verdict("uncached_table", query, "ARRAY['id']")["Perf Remedy Sql"])
        self.assertEqual(summed("Heap Pages")(self.explain(query)), 0)

    def test_cold_reads(self):
        self.table("cold", "SELECT id, repeat('x', 1900) FROM facts LIMIT 6000", "ANALYZE cold")
        self.sql("SET hwc.enable = off")
        self.sql("VACUUM (FULL, FREEZE) cold")  # The new copy bypasses shared buffers.
        self.apply(self.verdict("cold_reads", "SELECT FROM cold", "pg_prewarm")["Perf Remedy Sql"])
        self.assertEqual(self.explain("SELECT FROM cold")["Plan"]["Shared Read Blocks"], 0)


class Spills(Case):
    def check_spill(self, query):
        for side in SIDES:
            self.sql("SET work_mem = '64kB'")
            self.check("spill", query, temporary, "SET work_mem", sides=[side])
            self.assertEqual(temporary(self.explain(query)), 0)

    def test_sort(self):
        self.check_spill("SELECT k, word FROM facts ORDER BY k")

    def test_hash_join(self):
        self.sql("SET enable_mergejoin = off; SET enable_nestloop = off")
        self.check_spill("SELECT a.word, b.word FROM facts a JOIN facts b USING (k)")

    def test_grouping(self):
        self.sql("SET enable_sort = off")
        self.check_spill("SELECT word, count(*), sum(k) FROM facts GROUP BY word")


class Expressions(Case):
    def test_function(self):
        self.sql(
            """SET track_functions = 'all';
            CREATE FUNCTION tax(n int) RETURNS int LANGUAGE plpgsql
                AS 'BEGIN FOR i IN 1..30 LOOP n := n + 1; END LOOP; RETURN n; END'"""
        )

        def calls(_):
            return value(self.connection, "SELECT pg_stat_get_xact_function_calls('tax'::regproc)")

        query = "SELECT sum(tax(k)) FROM facts WHERE id < 10000"
        for side in SIDES:
            self.sql(f"SET hwc.enable = {side}")
            self.verdict("function", query, "calls tax(integer)")
        self.sql("CREATE OR REPLACE FUNCTION tax(n int) RETURNS int LANGUAGE sql RETURN n + 30")
        with self.connection.transaction():
            before = calls(None)
            self.sql(query)
            self.assertEqual(calls(None), before)

    def test_function_without_columns(self):
        self.sql(
            """CREATE FUNCTION tenant() RETURNS int LANGUAGE plpgsql
                AS 'BEGIN RETURN (SELECT min(id) FROM facts); END'"""
        )
        query = "SELECT id FROM facts WHERE id < 3000 AND a = tenant()"
        rewrite = query.replace("tenant()", "(SELECT tenant())")
        self.check("function", query, buffers, "(SELECT tenant(", rewrite)

    def test_regex(self):
        self.without_cache()
        self.table("words", "SELECT word FROM facts LIMIT 20000", "ANALYZE words")
        query = r"SELECT * FROM words WHERE word ~ '([a-f]|\d)+abc1.*(\d)\2'"
        self.check("regex", query, FILTERED, "gin_trgm_ops")

    def test_detoasting(self):
        self.without_cache()
        self.table(
            "documents",
            """SELECT id, jsonb_build_object('kind', id % 3,
                'body', (SELECT string_agg(word, ' ') FROM facts WHERE id < 400)) AS body FROM few""",
            "ALTER TABLE documents ADD kind text GENERATED ALWAYS AS (body ->> 'kind') STORED",
            "ANALYZE documents",
        )
        query = "SELECT body ->> 'kind', count(*) FROM documents GROUP BY 1"
        rewrite = query.replace("body ->> 'kind'", "kind")
        self.check("detoasting", query, buffers, "documents.body", rewrite)

    def test_collation(self):
        if not value(self.connection, """SELECT to_regcollation('"en-x-icu"')"""):
            self.skipTest("the server has no ICU")
        self.sql("SET work_mem = '64MB'")
        self.table(
            "names",
            """SELECT ('Élan ' || repeat('é', a % 2) || word) COLLATE "en-x-icu" AS name
                FROM facts LIMIT 30000""",
            "VACUUM ANALYZE names",
        )
        for side in SIDES:
            self.sql(f"SET hwc.enable = {side}")
            self.verdict("collation", "SELECT * FROM names ORDER BY name", "en-x-icu")
            report = self.report('SELECT * FROM names ORDER BY name COLLATE "C"')
            self.assertNotEqual(report["Perf Cause"], "collation")


class Shapes(Case):
    def setUp(self):
        super().setUp()
        self.sql("SET hwc.enable_replan = off")

    def test_join_filter_with_or(self):
        join = "SELECT a.id, b.id FROM few a JOIN few b ON"
        one, other = "a.k = b.id", "a.id = b.k"
        self.sql("SET hwc.enable_join = off")  # hwc's join would not test every pair.
        self.check(
            "join_filter",
            f"{join} {one} OR {other}",
            PAIRS,
            "UNION",
            f"{join} {one} UNION {join} {other}",
        )

    def test_join_filter_without_equality(self):
        query = "SELECT a.id, b.id FROM few a JOIN few b ON a.k / 10 - b.k / 10 = 0"
        rewrite = f"{query} AND a.k / 10 = b.k / 10"
        self.check("join_filter", query, PAIRS, "an equality", rewrite)

    def test_correlated_subquery(self):
        self.table("lines", "SELECT k, a FROM facts LIMIT 20000", "ANALYZE lines")
        query = "SELECT (SELECT sum(a) FROM lines l WHERE l.k = f.k) FROM few f WHERE id <= 40"
        rewrite = """SELECT sum FROM few f LEFT JOIN (SELECT k, sum(a) FROM lines GROUP BY k) l
            USING (k) WHERE id <= 40"""
        self.without_cache()
        self.check("correlated_subquery", query, FILTERED, "LEFT JOIN", rewrite)
        self.check("correlated_subquery", query, FILTERED, "lines (k);")

    def test_no_rewrite_of_a_subquery_that_uses_an_index(self):
        query = """SELECT (SELECT k FROM facts WHERE id > f.k ORDER BY id LIMIT 1)
            FROM few f, generate_series(1, 5)"""
        for side in SIDES:
            self.sql(f"SET hwc.enable = {side}")
            self.assertNotIn("for each row", self.report(query)["Perf Bottleneck"])

    def test_not_in(self):
        self.sql("SET work_mem = '64kB'")
        query = "SELECT id FROM few f WHERE id <= 10 AND -k NOT IN (SELECT k FROM facts)"
        rewrite = """SELECT id FROM few f
            WHERE id <= 10 AND NOT EXISTS (SELECT FROM facts WHERE k = -f.k)"""
        self.check("not_in", query, ROWS, "NOT EXISTS", rewrite)

    def test_offset(self):
        query = "SELECT * FROM facts ORDER BY id LIMIT 10 OFFSET 99000"
        rewrite = "SELECT * FROM facts WHERE id > 99000 ORDER BY id LIMIT 10"
        self.check("offset", query, buffers, "in place of OFFSET", rewrite)


class Estimates(Case):
    def setUp(self):
        super().setUp()
        self.sql("SET hwc.enable_join = off")  # hwc's joins recover from a wrong estimate.

    def test_stale_statistics(self):
        self.table("stale", "SELECT id, id AS day FROM few", "ANALYZE stale")
        self.sql("INSERT INTO stale SELECT id, 5000 FROM few")
        query = "SELECT FROM stale a JOIN stale b USING (id) WHERE a.day = 5000 AND b.day = 5000"
        self.check("stale_statistics", query, PAIRS, "ANALYZE public.stale;")

    def test_correlated_columns(self):
        self.table("places", "SELECT id, a, b, a AS c FROM facts LIMIT 20000", "ANALYZE places")
        query = """SELECT FROM places x JOIN places y USING (id)
            WHERE (x.a, x.b, x.c, y.a, y.b, y.c) = (1, 1, 1, 1, 1, 1)"""
        self.check("correlated_columns", query, PAIRS, "CREATE STATISTICS")

    def test_no_analyze_where_it_changes_nothing(self):
        self.table("unanalyzed", "SELECT 1 AS one, k FROM facts")
        for side in SIDES:
            self.sql(f"SET hwc.enable = {side}")
            for query in (
                "SELECT sum(k) FROM unanalyzed WHERE one = 1",
                "SELECT FROM facts JOIN few USING (k) WHERE a + 0 = b",
            ):
                self.assertNotIn("ANALYZE", self.report(query)["Perf Remedy"])


class Statements(Case):
    def test_jit(self):
        self.sql("SET jit = on")
        if not value(self.connection, "SELECT pg_jit_available()"):
            self.skipTest("the server has no JIT")
        self.sql("SET jit_above_cost = 0; SET jit_optimize_above_cost = 0")
        query = "SELECT k % 7, sum(id + k), avg(k * 2) FROM few WHERE id > 5 GROUP BY 1"
        self.check("jit", query, lambda top: top.get("JIT", {}).get("Functions", 0), "jit = off")

    def test_planning(self):
        self.sql(
            """CREATE TABLE days (day int) PARTITION BY LIST (day);
            DO $$BEGIN FOR d IN 1..150 LOOP
                EXECUTE format('CREATE TABLE day%s PARTITION OF days FOR VALUES IN (%s)', d, d);
            END LOOP; END$$"""
        )
        query = " UNION ALL ".join(["SELECT * FROM days WHERE day + 0 = 7"] * 40)
        rewrite = query.replace(" + 0", "")
        self.check(
            "planning", query, lambda top: len(list(nodes_of(top["Plan"]))), "partitions", rewrite
        )

    def test_unindexed_foreign_key(self):
        self.sql(
            """CREATE TABLE parents AS SELECT id FROM few; ALTER TABLE parents ADD PRIMARY KEY (id);
            CREATE TABLE children AS SELECT a + 1 AS parent FROM facts LIMIT 30000;
            ALTER TABLE children ADD FOREIGN KEY (parent) REFERENCES parents; ANALYZE children"""
        )
        query = "DELETE FROM parents WHERE id > 970"

        def rows_read(_):
            count = "SELECT pg_stat_get_xact_tuples_returned('children'::regclass)"
            with self.connection.transaction(force_rollback=True):
                before = value(self.connection, count)
                self.sql(query)
                return value(self.connection, count) - before

        self.check("unindexed_foreign_key", query, rows_read, "public.children (parent);")

    def test_trigger(self):
        self.sql(
            """CREATE TABLE audited (id int);
            CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN PERFORM sum(k) FROM few; RETURN NEW; END'"""
        )
        query = "INSERT INTO audited SELECT id FROM few WHERE id < 300"
        for side, when in zip(SIDES, ("BEFORE", "AFTER"), strict=True):
            create = f"CREATE OR REPLACE TRIGGER log {when} INSERT ON audited FOR EACH"
            self.sql(f"SET hwc.enable = {side}; {create} ROW EXECUTE FUNCTION audit()")
            self.verdict("trigger", query, "trigger log, which calls audit() 299 times")
            self.sql(f"{create} STATEMENT EXECUTE FUNCTION audit()")
            self.assertEqual(self.explain(query)["Triggers"][0]["Calls"], 1)

    def test_missing_workers(self):
        if value(self.connection, "SELECT value FROM hwc_machine WHERE name = 'cores'") < 2:
            self.skipTest("workers would not help on one core")
        self.sql(
            """SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0;
            SET max_parallel_workers_per_gather = 1"""
        )
        query = "SELECT max(md5(word)) FROM facts"
        for side in SIDES:
            self.sql(f"SET hwc.enable = {side}; SET max_parallel_workers = 0")
            self.apply(self.verdict("missing_workers", query, "0 of its 1")["Perf Remedy Sql"])
            self.assertEqual(summed("Workers Launched")(self.explain(query)), 1)

    def test_hwc_slower(self):
        """Forced onto tiny inputs, hwc's nodes take longer to start than core's do to finish."""
        self.table("tiny", "SELECT 1 AS id", "ANALYZE tiny")
        self.sql("SET hwc.force = on; SET compute_query_id = on; SET hwc.exclude_queries = '1'")
        part = "(SELECT id, count(*) FROM tiny GROUP BY 1 ORDER BY 2)"
        query = " UNION ALL ".join([part] * 400)
        report = self.verdict("hwc_slower", query, "exclude_queries = '1, ", runs=4, compare=True)
        self.assertIn("Hwc", json.dumps(report["Plan"]))
        self.apply(report["Perf Remedy Sql"])
        self.assertNotIn("Hwc", json.dumps(self.explain(query)))
        self.assertNotEqual(self.report(query, compare=True)["Perf Cause"], "hwc_slower")

    def test_nothing_is_wrong(self):
        for side in SIDES:
            self.sql(f"SET hwc.enable = {side}")
            for query in (
                "SELECT * FROM facts WHERE id = 5",
                "SELECT a, count(*) FROM few, facts WHERE few.id = facts.k GROUP BY a",
            ):
                self.assertIn("Nothing is wrong", self.report(query, runs=2)["Perf Remedy"])


class Waits(Case):
    def test_sleep(self):
        for side in SIDES:
            self.sql(f"SET hwc.enable = {side}")
            self.verdict("sleep", "SELECT pg_sleep(0.1)", "Timeout:PgSleep")

    def test_lock_wait(self):
        self.table("locked", "SELECT 1 AS id")
        query = "UPDATE locked SET id = 2"
        blockers = f"SELECT pg_blocking_pids({self.connection.info.backend_pid})"

        def release(holder):
            while not value(holder, blockers):
                time.sleep(0.01)
            holder.execute("SELECT pg_sleep(0.1); COMMIT")

        for side in SIDES:
            with connect() as holder:
                holder.execute(f"BEGIN; {query}")
                thread = threading.Thread(target=release, args=[holder], daemon=True)
                thread.start()
                self.sql(f"SET hwc.enable = {side}")
                report = self.verdict("lock_wait", query, "Lock:transactionid")
                thread.join()
            self.sql(report["Perf Remedy Sql"])
            self.assertNotEqual(self.report(query)["Perf Cause"], "lock_wait")

    def test_remote_server(self):
        self.sql(
            f"""CREATE EXTENSION postgres_fdw;
            CREATE SERVER other FOREIGN DATA WRAPPER postgres_fdw OPTIONS ({this_server()});
            CREATE USER MAPPING FOR PUBLIC SERVER other;
            CREATE FOREIGN TABLE far (id int) SERVER other OPTIONS (table_name 'facts')"""
        )
        query = "SELECT * FROM far WHERE id < 20000 AND concat(id) = '7'"
        rewrite = "SELECT * FROM far WHERE id = 7"
        self.check("remote_server", query, FILTERED, "the other server can test it", rewrite)

    def test_busy_processor(self):
        if not os.path.exists("/proc/self/schedstat"):
            self.skipTest("the kernel keeps no run delay")
        core = min(os.sched_getaffinity(0))
        spin = f"import os; os.sched_setaffinity(0, [{core}]); print(flush=True)\nwhile True: pass"
        try:
            os.sched_setaffinity(self.connection.info.backend_pid, [core])
        except PermissionError:
            self.skipTest("the server belongs to another user")
        for _ in range(2):
            rival = self.enterContext(
                subprocess.Popen([sys.executable, "-c", spin], stdout=subprocess.PIPE)
            )
            self.addCleanup(rival.kill)
            rival.stdout.readline()
        self.verdict("busy_processor", "SELECT max(md5(word)) FROM facts", "free processor")


if __name__ == "__main__":
    main()
