#!/usr/bin/python3
"""Tests WITH queries, subqueries and Appends in workers, and who may have workers at all."""

from support import main, nodes_of, value
from support.workers import Divided

GROUPS = "WITH c AS MATERIALIZED (SELECT k, min(word) AS w, sum(n) AS n FROM t GROUP BY k)"


def gathers_in(plan):
    return [node for node in nodes_of(plan) if node.get("Custom Plan Provider") == "HwcGather"]


class Statements(Divided):
    tables = """CREATE TABLE t AS
            SELECT i AS id, nullif(i * 7919 % 9001, 5) AS k, 'w' || i % 997 AS word,
                (i % 400 / 8.0)::numeric AS n
            FROM generate_series(1, 20000) i;
        CREATE TABLE small AS SELECT i AS id, i % 7 AS k FROM generate_series(1, 50) i;
        CREATE TABLE p (id int, k int) PARTITION BY LIST ((id % 3));
        CREATE TABLE p0 PARTITION OF p FOR VALUES IN (0) WITH (parallel_workers = 0);
        CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
        CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2);
        INSERT INTO p SELECT id, k FROM t WHERE id % 3 > 0 OR id < 99;

        CREATE FUNCTION in_leader(i int) RETURNS int STABLE PARALLEL RESTRICTED LANGUAGE plpgsql
            AS 'BEGIN RETURN i + (pg_backend_pid() <> current_setting(''my.pid'')::int)::int; END';
        CREATE FUNCTION unsafe(i int) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN i; END';
        CREATE DOMAIN checked AS int CHECK (in_leader(VALUE) = VALUE);
        CREATE FUNCTION takes_xid(i int) RETURNS bool STABLE LANGUAGE sql
            AS 'SELECT pg_current_xact_id() IS NOT NULL';
        CREATE DOMAIN stamped AS int CHECK (takes_xid(VALUE));
        CREATE DOMAIN derived AS stamped;
        CREATE TYPE pair AS (a int, b derived);

        CREATE ROLE reader;
        CREATE TABLE secret AS SELECT id, (ARRAY['reader', user])[id % 2 + 1] AS who FROM t;
        ALTER TABLE secret ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON secret USING (who = user);
        GRANT SELECT ON secret TO reader;
        CREATE FUNCTION count_all() RETURNS int8 SECURITY DEFINER LANGUAGE sql
            AS 'SELECT count(*) FROM t WHERE user <> ''reader'' OR id < 0'"""

    def setUp(self):
        super().setUp()
        self.set("SELECT set_config('my.pid', pg_backend_pid()::text, false)")

    def launches(self):
        return value(
            self.connection, "SELECT executions FROM hwc_stats() WHERE operator = 'exchange'"
        )

    def gathered_subplans(self, query):
        self.compare(query, "HwcGather")
        plan = value(self.connection, f"EXPLAIN (FORMAT JSON) {query}")[0]["Plan"]
        return [n["Subplan Name"] for n in nodes_of(plan) if "Subplan Name" in n and gathers_in(n)]

    def test_with_query_and_its_scans_have_workers(self):
        query = f"{GROUPS} SELECT a.k, a.w, b.n FROM c a JOIN c b ON b.k = a.k + 1"
        self.assertEqual(["CTE c"], self.gathered_subplans(query))
        self.assertEqual(2, len(self.divided(query, "HwcCteScan")))
        self.in_all_circumstances(query)

    def test_with_query_is_read_by_leader_and_workers(self):
        self.divided(
            f"""{GROUPS} SELECT id FROM t WHERE n * 2 > (SELECT avg(n) FROM c)
                AND k NOT IN (SELECT k FROM c WHERE n > 99 AND k > 0)""",
            "HwcCteScan",
        )

    def test_with_query_streams_from_workers_if_all_its_rows_are_read(self):
        rows = "WITH c AS MATERIALIZED (SELECT id, 1 / (id - 15000) FROM t WHERE n > {})"
        counts = "SELECT max(id) FROM c UNION ALL SELECT count(*) FROM c"
        self.assertEqual(["CTE c"], self.gathered_subplans(f"{rows.format(30)} {counts}"))
        self.compare(f"{rows.format(1)} SELECT count(*) FROM (TABLE c LIMIT 9) l", "HwcGather")

    def test_with_query_keeps_its_order_if_a_scan_needs_that(self):
        ranks = """WITH c AS MATERIALIZED
            (SELECT k, id, rank() OVER (PARTITION BY k ORDER BY id) FROM t ORDER BY k, id)"""
        self.divided(f"{ranks} SELECT * FROM c a JOIN c b ON b.id = a.k + 1", "HwcWindow")
        self.compare(
            f"{ranks} SELECT * FROM c WHERE id IN (SELECT k FROM c) OR k > 0 ORDER BY k, id",
            "HwcGather",
            ordered=True,
        )

    def test_what_shows_an_order_keeps_that_of_serial_stock(self):
        for query in (
            "WITH c AS MATERIALIZED (SELECT id FROM t) SELECT array_agg(id) FROM c",
            "SELECT ARRAY(SELECT id FROM t WHERE n > 1)",
        ):
            self.assertEqual([], self.compare(query, "HwcGather"), query)

    def test_with_query_that_stock_never_runs_raises_no_error(self):
        self.compare(
            """WITH c AS MATERIALIZED (SELECT k, sum(1 / (id - 9)) FROM t GROUP BY k)
            SELECT id FROM t WHERE id > 0 OR k IN (SELECT k FROM c)""",
            "HwcGather",
        )

    def test_initplan_in_a_repeated_side(self):
        query = """SELECT t.id, s.id FROM t JOIN
            (SELECT * FROM small WHERE k < (SELECT max(k) FROM small) OFFSET 0) s ON s.id = t.k"""
        (join,) = self.divided(query, "HwcRadixJoin")
        self.assertNotIn("InitPlan", [n.get("Parent Relationship") for n in nodes_of(join)])

    def test_a_long_initplan_runs_only_if_needed(self):
        query = """SELECT count(*) FROM t WHERE CASE WHEN id > 0 THEN k > 9
            ELSE k < (SELECT sum(a.k + b.k) FROM t a, t b WHERE a.k + b.k > 0) END"""
        self.compare(query, "HwcGather")
        plan = value(self.connection, f"EXPLAIN (ANALYZE, FORMAT JSON) {query}")[0]["Plan"]
        (initplan,) = [n for n in nodes_of(plan) if n.get("Parent Relationship") == "InitPlan"]
        self.assertEqual(initplan["Actual Loops"], 0)

    def test_aggregates_that_share_a_scan_reach_workers(self):
        self.set("SET parallel_leader_participation = off")
        self.divided(
            """SELECT id, a, b FROM t, (SELECT sum(k) FROM small WHERE id > 9) p (a),
                (SELECT avg(k) FROM small WHERE id < 30) q (b) WHERE id % 99 = 0""",
            "Result",
        )

    def test_subplans_run_in_workers(self):
        for condition in (
            "k NOT IN (SELECT id FROM small)",
            "n > (SELECT avg(id) FROM small s WHERE s.k = t.id % 9)",
            "id < 9 OR EXISTS (SELECT FROM small s WHERE s.id = t.k AND s.k < t.n)",
        ):
            scans = self.divided(f"SELECT id FROM t WHERE {condition}", "HwcScan")
            self.assertIn("small", [scan["Relation Name"] for scan in scans])

    def test_pass_has_workers_if_the_leader_calls_it(self):
        for output in ("id IN (SELECT k FROM t)", "(SELECT sum(n) FROM t WHERE t.k = s.id)"):
            query = f"SELECT in_leader(id), {output} FROM small s"
            self.assertTrue(self.gathered_subplans(query), query)

    def test_append_gives_small_members_to_one_process(self):
        query = """SELECT DISTINCT id FROM
            (SELECT id FROM t WHERE n > 40 UNION ALL SELECT -g FROM generate_series(1, 9) g) u"""
        self.divided(query, "Append")
        self.in_all_circumstances(query)

    def test_partitions_are_pruned_in_workers(self):
        for remainder in ("(SELECT min(k) FROM small)", "(SELECT 2)", "length(user) % 3"):
            self.compare(f"SELECT * FROM p WHERE id % 3 = {remainder}", "HwcGather")
        self.divided("SELECT * FROM p WHERE id % 3 = (SELECT 1)", "Append")

    def test_what_only_the_leader_may_do(self):
        self.set("CREATE TEMP TABLE mine AS SELECT * FROM small; ANALYZE mine")
        for query in (
            "SELECT id FROM t WHERE in_leader(id) % 2 = 0",
            "SELECT id::checked FROM t",
            "SELECT id FROM t WHERE k NOT IN (SELECT in_leader(id) FROM small)",
            "SELECT id FROM t WHERE k NOT IN (SELECT id FROM mine)",
            "SELECT t.id FROM t JOIN mine m ON m.id = t.k",
            "SELECT k % 5, sum(in_leader(id)) FROM t GROUP BY 1",
        ):
            self.compare(query, "HwcGather")
        for query in ("SELECT unsafe(max(id)) FROM t", "SELECT id FROM t WHERE k = 1 FOR SHARE"):
            self.assertEqual([], self.compare(query, "HwcGather"))

    def test_domain_with_an_unsafe_constraint_is_checked_outside_parallel_mode(self):
        for output in (
            "max(id)::stamped",
            "max(id)::derived",
            "ARRAY[max(id)]::stamped[]",
            "ARRAY[max(id)]::text::checked[]",
            "jsonb_populate_record(NULL::pair, jsonb_build_object('b', max(id)))",
            "(SELECT b FROM json_to_record(json_build_object('b', max(id))) AS r (b stamped))",
        ):
            self.assertEqual([], self.compare(f"SELECT {output} FROM t", "HwcGather"))
        self.assertTrue(self.compare("SELECT max(id)::checked FROM t", "HwcGather"))

    def test_workers_have_the_rights_of_the_leader(self):
        self.set("SET ROLE reader")
        self.divided("SELECT * FROM secret", "HwcScan")
        self.assertEqual(20000, value(self.connection, "SELECT count_all()"))

    def test_readers_that_stop(self):
        query = f"{GROUPS} SELECT a.k FROM c a JOIN c b USING (k)"
        self.set(
            f"""DO $$DECLARE r record; seen int := 0; BEGIN
                {query} INTO r;
                FOR r IN {query} LOOP seen := seen + 1; END LOOP;
                ASSERT seen = 9000;
                SELECT count(*) INTO seen FROM ({query}) q;
                ASSERT seen = 9000;
            END$$"""
        )
        with self.connection.transaction():
            self.set(f"DECLARE u CURSOR FOR {query}; MOVE 10 IN u")
            self.assertEqual(8990, self.connection.execute("MOVE ALL IN u").rowcount)

    def test_new_tables_are_filled_by_workers(self):
        query = f"{GROUPS} SELECT * FROM c"
        expected = self.answer(query, "off", ordered=False)
        self.set("SET hwc.enable = on")
        with self.connection.transaction(force_rollback=True):
            self.set("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")
            for statement, table in (
                (f"CREATE TABLE made AS {query}", "made"),
                (f"CREATE MATERIALIZED VIEW v AS {query}", "v"),
                ("REFRESH MATERIALIZED VIEW v", "v"),
            ):
                before = self.launches()
                self.set(statement)
                self.assertGreater(self.launches(), before, statement)
                self.assertEqual(expected, self.answer(f"TABLE {table}", "on", ordered=False))


if __name__ == "__main__":
    main()
