#!/usr/bin/python3
"""usage: scripts/with-server test/ops/agg/shared_scan_test.py

Aggregations of the same tables share a scan, with the same answers and no added error.
"""

import random
import unittest

from support import connect, main, nodes_of, value

TABLES = """
    CREATE EXTENSION hwc;
    CREATE TABLE t WITH (autovacuum_enabled = off) AS
        SELECT i AS id, nullif(i % 20, 3) AS k, nullif(i % 97 / 4.0, 0)::numeric(6, 2) AS price,
            'note ' || i % 13 AS note
        FROM generate_series(1, 3000) i;
    CREATE TABLE d (k int, version int, kind int, PRIMARY KEY (k, version)) WITH (autovacuum_enabled = off);
    INSERT INTO d SELECT i / 2, i % 2, nullif(i % 5, 0) FROM generate_series(0, 30) i;
    ANALYZE"""

SETTINGS = """SET hwc.force = on; SET jit = off; SET max_parallel_workers_per_gather = 0;
    SET enable_mergejoin = off"""
PARALLEL = """SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0;
    SET min_parallel_table_scan_size = 0"""

AGGREGATES = [
    "count(*)", "sum(price)", "avg(price)", "avg(id)", "count(note)", "min(price)", "stddev(id)",
    "count(price) FILTER (WHERE id > 900)", "sum(price) + count(*)", "var_pop(price)",
]  # fmt: skip
CONDITIONS = [
    "true",
    "id < 0",
    "id > 500",
    "t.k = 7",
    "price > 9",
    "note LIKE '%1%'",
    "t.k IS NULL",
]
JOINED_CONDITIONS = ["true", "version = 0", "version = 1", "kind > 2"]


def random_query(draw):
    is_joined = draw.random() < 0.4
    parts = []
    for _ in range(draw.randint(2, 5)):
        conditions = " AND ".join(draw.sample(CONDITIONS, 2))
        join = f"JOIN d ON d.k = t.k AND {draw.choice(JOINED_CONDITIONS)}" if is_joined else ""
        parts.append(f"(SELECT {draw.choice(AGGREGATES)} FROM t {join} WHERE {conditions})")
    return draw.choice(
        [
            "SELECT " + ", ".join(parts),
            "SELECT * FROM " + ", ".join(f"{part} p{n}" for n, part in enumerate(parts)),
            " UNION ALL ".join(parts),
            f"SELECT k, CASE WHEN k > 3 THEN {parts[0]} ELSE {parts[1]} END FROM d ORDER BY k, version",
        ]
    )


class SharedScan(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        with connect() as connection:
            connection.execute(TABLES)

    def setUp(self):
        self.connection = self.enterContext(connect("hwc"))
        self.connection.execute(SETTINGS)

    def saved_scans(self, query, table="t"):
        """Also compares the answers."""
        answers, scans = [], []
        for enabled in ("off", "on"):
            self.connection.execute(f"SET hwc.enable = {enabled}")
            answers.append(repr(self.connection.execute(query).fetchall()))
            plan = value(self.connection, f"EXPLAIN (VERBOSE, FORMAT JSON) {query}")[0]["Plan"]
            scans.append(sum(node.get("Relation Name") == table for node in nodes_of(plan)))
        self.assertEqual(*answers, query)
        return scans[0] - scans[1]

    def test_random_queries(self):
        draw = random.Random(1)
        self.assertGreater(sum(self.saved_scans(random_query(draw)) > 0 for _ in range(100)), 40)

    def test_index_scans_are_shared_if_they_search_alike(self):
        self.connection.execute("SET enable_seqscan = off; SET enable_bitmapscan = off")
        part = "(SELECT sum(kind) FROM d WHERE k > {} AND kind > {})"
        for bound, scans in (3, 1), (5, 2):
            query = f"SELECT {part.format(3, 1)}, {part.format(bound, 2)}"
            self.assertEqual(self.saved_scans(query, "d"), 2 - scans)

    def test_workers(self):
        self.connection.execute(PARALLEL)
        query = """SELECT (SELECT count(*) FROM t WHERE k = 1), (SELECT avg(price) FROM t WHERE k > 4),
            (SELECT count(*) FROM t)"""
        self.assertEqual(self.saved_scans(query), 2)

    def test_a_subquery_that_is_not_needed_raises_no_error(self):
        for unneeded in "sum(1 / (id - 9)) FROM t", "count(*) FROM t WHERE 1 / (id - 9) > 0":
            self.saved_scans(
                f"SELECT CASE WHEN (SELECT count(*) FROM t) > 0 THEN 1 ELSE (SELECT {unneeded}) END"
            )

    def test_correlated_subqueries_keep_their_scans(self):
        query = """SELECT (SELECT count(*) FROM t WHERE id < d.k), (SELECT sum(id) FROM t WHERE id > d.k)
            FROM d"""
        self.assertLessEqual(self.saved_scans(query), 0)

    def test_joins_that_multiply_rows_are_not_shared(self):
        self.connection.execute(
            """CREATE TEMP TABLE sale AS SELECT i AS id, i % 5 AS kind FROM generate_series(1, 600000) i;
            CREATE TEMP TABLE rule AS SELECT i AS id, i % 5 AS kind FROM generate_series(1, 100) i;
            ANALYZE sale, rule;
            SET hwc.force = off"""
        )
        part = "(SELECT max(sale.id + rule.id) FROM sale JOIN rule ON sale.kind = rule.{} WHERE {})"
        for key, saved in ("kind", 0), ("id", 1):
            parts = part.format(key, "sale.id < 900"), part.format(key, "sale.id > 599000")
            self.assertEqual(self.saved_scans("SELECT " + ", ".join(parts), "sale"), saved)

    def test_it_is_part_of_replanning(self):
        query = "SELECT (SELECT max(note) FROM t WHERE k = 1), (SELECT sum(id) FROM t)"
        self.assertEqual(self.saved_scans(query), 1)
        self.connection.execute("SET hwc.enable_replan = off")
        self.assertEqual(self.saved_scans(query), 0)


if __name__ == "__main__":
    main()
