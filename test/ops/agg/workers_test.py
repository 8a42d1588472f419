#!/usr/bin/python3
"""usage: scripts/with-server test/ops/agg/workers_test.py

Where core has workers sort all rows for a grouping in the leader, hwc groups in the workers or
gathers the rows unsorted, if that cannot show.
"""

import unittest

from support import connect, main, nodes_of, value

TABLES = """
    CREATE EXTENSION hwc;
    CREATE TABLE t WITH (autovacuum_enabled = off) AS SELECT i AS id, i % 50 AS k, nullif(i % 977, 5) / 4.0 AS price,
        jsonb_build_object('device', i % 3, 'value', i / 8.0) AS doc
        FROM generate_series(1, 30000) i;
    CREATE TABLE u WITH (autovacuum_enabled = off) AS SELECT k, 'name ' || k % 7 AS name FROM generate_series(0, 49) k;
    CREATE FUNCTION in_leader(i int) RETURNS int LANGUAGE plpgsql IMMUTABLE PARALLEL RESTRICTED
        AS 'BEGIN RETURN i; END';
    ANALYZE"""

SETTINGS = """
    SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0.001; SET min_parallel_table_scan_size = 0;
    SET max_parallel_workers_per_gather = 2; SET work_mem = '64kB'; SET jit = off; SET hwc.force = on;
    SET hwc.enable_parallel = off;
    SET enable_material = off; SET hwc.enable_replan = off"""

GROUPED = "SELECT (t.id + length(name)) / 500, {} FROM t JOIN u USING (k) GROUP BY 1 {}"

# Their sums have all kinds of serialised states, which the leader combines.
TERMS = [
    "id::int8 * -100000000", "round(price - 122, id / 3000)", "price * 1e33", "price * 1e-37", "0.000",
    "CASE WHEN id > 9000 THEN 1e8 END", "CASE id WHEN 77 THEN 'NaN' WHEN 7777 THEN 'Infinity' ELSE 0.5 END",
]  # fmt: skip

# The query, and whether the workers must aggregate
QUERIES = [
    (GROUPED.format("count(*), sum(price), avg(id), max(name)", "ORDER BY 1"), True),
    (GROUPED.format("min(price) FILTER (WHERE k > 5)", "HAVING sum(k) > 9 ORDER BY 1 DESC LIMIT 7"), True),
    (GROUPED.format("sum((doc->>'value')::numeric)", "ORDER BY 1"), True),
    *((GROUPED.format(f"sum({term}), avg({term})", "ORDER BY 1"), True) for term in TERMS),
    (GROUPED.format("avg(price::float8), sum(id * interval '1 h')", "ORDER BY 1"), True),
    (GROUPED.format("sum(100 / (29000 - id))", "ORDER BY 1 LIMIT 3"), False),
    (GROUPED.format("sum(in_leader(id))", "ORDER BY 1"), False),
    (GROUPED.format("max((SELECT 1))", "ORDER BY 1"), False),
    (GROUPED.format("count(DISTINCT name)", "ORDER BY 1"), False),
    (f"SELECT * FROM (VALUES (1), (2)) v LEFT JOIN ({GROUPED.format('count(*)', 'ORDER BY 1')}) g ON true", True),
]  # fmt: skip


class Workers(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        with connect() as connection:
            connection.execute(TABLES)

    def setUp(self):
        self.connection = self.enterContext(connect("hwc"))
        self.connection.execute(SETTINGS)

    def compare(self, query, gather="Gather Merge"):
        """Returns the nodes of hwc's plan, in place of one of stock's with a Gather Merge."""
        answers, plans = [], []
        for enabled in ("off", "on"):
            self.connection.execute(f"SET hwc.enable = {enabled}")
            answers.append(self.connection.execute(query).fetchall())
            plan = value(self.connection, f"EXPLAIN (FORMAT JSON) {query}")[0]["Plan"]
            plans.append(list(nodes_of(plan)))
        self.assertEqual(repr(answers[0]), repr(answers[1]))
        self.assertIn(gather, [node["Node Type"] for node in plans[0]])
        self.assertNotIn("Partial", [node.get("Partial Mode") for node in plans[0]])
        return plans[1]

    def test_groups_are_formed_in_the_workers(self):
        for query, is_split in QUERIES:
            with self.subTest(query):
                modes = [node.get("Partial Mode") for node in self.compare(query)]
                self.assertEqual("Partial" in modes, is_split)

    def test_a_group_beyond_the_limit_raises_no_error(self):
        self.connection.execute("SET hwc.enable_replan = on; SET enable_hashjoin = off")
        query = GROUPED.format("sum(100 / (29000 - id))", "ORDER BY 1 LIMIT 3")
        plan = value(self.connection, f"EXPLAIN (FORMAT JSON) {query}")[0]["Plan"]
        self.assertIn("Partial", [node.get("Partial Mode") for node in nodes_of(plan)])
        self.compare(query)

    def test_distinct_values_are_gathered_unsorted(self):
        for keys in ("", "GROUP BY name ORDER BY name"):
            query = f"SELECT count(DISTINCT price), sum(id) FROM t JOIN u USING (k) {keys}"
            with self.subTest(query):
                # Before 16, core does not sort its input for an aggregate's DISTINCT.
                sorts = keys or self.connection.info.server_version >= 160000
                nodes = self.compare(query, "Gather Merge" if sorts else "Gather")
                self.assertIn("Gather", [node["Node Type"] for node in nodes])
                self.assertIn("HwcAgg", [node.get("Custom Plan Provider") for node in nodes])

    def test_stages_become_one_without_workers(self):
        self.connection.execute(
            "SET hwc.force = off; SET hwc.enable_replan = on; SET work_mem = '4MB'"
        )
        self.connection.execute("SET parallel_setup_cost = 1")
        for query in (
            "SELECT count(*), avg(price), max(id) + 1 FROM t",
            "SELECT k, sum(price), count(*) FILTER (WHERE id > 9) FROM t GROUP BY k HAVING avg(id) > 15000 ORDER BY k",
            "SELECT sum(id) FROM t GROUP BY k ORDER BY k DESC LIMIT 20",
            "SELECT sum(n * m) FROM (SELECT count(*) AS n, min(id) AS m FROM t GROUP BY k) s",
        ):
            self.connection.execute("SET hwc.enable = off")
            expected = self.connection.execute(query).fetchall()
            self.assertIn("Finalize", str(value(self.connection, f"EXPLAIN (FORMAT JSON) {query}")))
            self.connection.execute("SET hwc.enable = on")
            self.assertEqual(repr(self.connection.execute(query).fetchall()), repr(expected))
            plan = value(self.connection, f"EXPLAIN (VERBOSE, FORMAT JSON) {query}")
            self.assertNotIn("Finalize", str(plan), query)


if __name__ == "__main__":
    main()
