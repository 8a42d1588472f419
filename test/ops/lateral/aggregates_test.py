#!/usr/bin/python3
"""Correlated aggregates that become one grouping give stock's rows, in its order."""

import os
import random
import unittest

import psycopg
from support import SERIAL, connect, main, nodes_of, value

TABLES = """
    CREATE TABLE parents WITH (autovacuum_enabled = off) AS
        SELECT nullif(i * 7 % 1200, 14) AS id, i % 9 AS kind, json_build_array(i) AS doc FROM generate_series(1, 1300) i;
    CREATE TABLE children WITH (autovacuum_enabled = off) AS
        SELECT i AS id, abs(hashint4(i)) % (1 + i / 5) AS parent, nullif(i * 7919 % 5003, 5) AS rank,
            nullif(i % 40, 3) AS tag, round(i / 7.0, 2) AS amount, 'Name ' || i % 300 AS name
        FROM generate_series(1, 5000) i;
    CREATE TABLE ranked WITH (autovacuum_enabled = off) AS TABLE children;
    CREATE TABLE tags WITH (autovacuum_enabled = off) AS SELECT i AS id, 'tag ' || i AS label FROM generate_series(1, 30) i;
    CREATE UNIQUE INDEX ON children (id);
    CREATE INDEX ON children (parent);
    CREATE INDEX ON ranked (parent, rank DESC) INCLUDE (id);
    CREATE UNIQUE INDEX ON tags (id)"""

SOURCES = [
    "children c WHERE c.parent = p.id",
    "ranked c WHERE c.parent = p.id AND c.tag > p.kind",
    "children c WHERE c.id BETWEEN p.id AND p.id + p.kind - 2",
    "children c JOIN tags t ON t.id = c.tag WHERE c.parent = p.id",
    "children c LEFT JOIN ranked r ON r.parent = c.id AND r.tag <> c.tag WHERE c.parent = p.id",
    "(SELECT * FROM ranked WHERE parent = p.id ORDER BY rank DESC LIMIT 2) c",
]
AGGREGATES = [
    "count(*)", "sum(c.amount)", "max(c.name)", "count(DISTINCT c.tag)", "count(*) FILTER (WHERE c.tag > 9) + p.kind",
    "sum(100 / coalesce(c.id, 0))", "array_agg(c.tag ORDER BY c.id)", "string_agg(DISTINCT c.name, ',')",
    "coalesce(jsonb_agg(jsonb_build_object('id', c.id, 'kind', p.kind) ORDER BY c.id DESC), '[]')",
    "json_agg(c ORDER BY c.id)::text",
]  # fmt: skip
FORMS = [
    "SELECT p.*, l.* FROM parents p LEFT JOIN LATERAL ({0}) l ON true",
    "SELECT p.id, l.* FROM parents p, LATERAL ({0} HAVING count(*) <> 2) l WHERE l.x::text <> p.kind::text",
    "SELECT l.x, m.y FROM parents p LEFT JOIN LATERAL ({0}) l ON true LEFT JOIN LATERAL ({0}) m ON true",
    "SELECT g, ARRAY(SELECT l.x::text FROM parents p, LATERAL ({0}) l WHERE p.kind = g) FROM generate_series(1, 3) g",
]

# The subquery's order has to reach an aggregate that has none of its own.
IN_ORDER = [
    "SELECT json_build_object('id', id) AS x FROM children WHERE parent = p.id ORDER BY name COLLATE \"C\" DESC, id",
    "SELECT id AS x FROM ranked WHERE parent = p.id ORDER BY rank DESC",
    "SELECT name AS x FROM ranked WHERE parent = p.id ORDER BY rank",
    "SELECT id AS x FROM ranked WHERE parent = p.id ORDER BY tag, id LIMIT 3",
    "SELECT id AS x FROM children WHERE parent = p.id",
    """SELECT jsonb_build_object('id', c.id, 'below', coalesce(b.list, '[]')) AS x FROM children c
       LEFT JOIN LATERAL (SELECT jsonb_agg(id ORDER BY id) AS list FROM ranked WHERE parent = c.id) b ON true
       WHERE c.parent = p.id ORDER BY c.id DESC""",
]


class Aggregates(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        with connect() as connection:
            connection.execute(TABLES)
            connection.execute("VACUUM ANALYZE")

    def setUp(self):
        self.connection = self.enterContext(connect("hwc"))
        self.connection.execute(SERIAL)
        self.connection.execute(
            "SET hwc.force = on; SET enable_memoize = off; SET random_page_cost = 0.1"
        )
        self.connection.execute("SET seq_page_cost = 10; SET enable_mergejoin = off")

    def outcome(self, query, enabled):
        self.connection.execute(f"SET hwc.enable = {enabled}")
        try:
            return self.connection.execute(query).fetchall()
        except psycopg.DataError as error:
            return error.sqlstate

    def compare(self, query):
        """Returns how many groupings of numbered rows hwc's plan has."""
        self.assertTrue(self.outcome(query, "off") == self.outcome(query, "on"), query)
        plan = value(self.connection, f"EXPLAIN (VERBOSE, FORMAT JSON) {query}")[0]["Plan"]
        return sum("row_number" in str(node.get("Group Key")) for node in nodes_of(plan))

    def test_random_subqueries(self):
        draw = random.Random(os.environ.get("HWC_TEST_SEED", "1"))
        grouped = 0
        for case in range(36):
            first, second = draw.sample(AGGREGATES, 2)
            subquery = f"SELECT {first} AS x, {second} AS y FROM {SOURCES[case % len(SOURCES)]}"
            self.connection.execute(f"SET work_mem = '{draw.choice(['64kB', '4MB'])}'")
            self.connection.execute(f"SET enable_indexscan = {draw.random() < 0.8}")
            grouped += self.compare(draw.choice(FORMS).format(subquery)) > 0
        self.assertGreater(grouped, 24)

    def test_the_order_of_a_subquery(self):
        for rows in IN_ORDER:
            subquery = f"(SELECT json_agg(x)::text AS list FROM ({rows}) r)"
            with self.subTest(rows):
                self.assertTrue(
                    self.compare(f"SELECT p.id, list FROM parents p, LATERAL {subquery} l")
                )
                self.assertTrue(
                    self.compare(f"SELECT p.doc, length({subquery}), {subquery} FROM parents p")
                )

    def test_rows_that_stock_does_not_reach(self):
        failing = "(SELECT array_agg(1 / (parent - 70)) AS x FROM children WHERE parent = p.id)"
        lateral = f"SELECT l.x FROM parents p, LATERAL {failing} l"
        self.assertEqual(self.outcome(lateral, "on"), "22012")
        self.assertTrue(self.compare(lateral))
        self.assertFalse(self.compare(f"{lateral} LIMIT 9"))
        self.assertFalse(
            self.compare(f"SELECT CASE WHEN id <> 70 THEN {failing} END FROM parents p")
        )
        self.assertTrue(self.compare(f"SELECT {failing} FROM parents p WHERE id <> 70"))

        # Only a parent without children would make this count zero.
        share = "LATERAL (SELECT 1 / count(*) AS x FROM ranked WHERE parent = c.parent) r"
        nested = f"SELECT array_agg(r.x) FROM children c, {share} WHERE c.id = p.id - 600"
        self.assertTrue(self.compare(f"SELECT l.* FROM parents p, LATERAL ({nested}) l"))

    def test_limit_1_of_a_unique_key_becomes_an_index_join(self):
        row = "SELECT json_build_object('label', label)::text AS x, 1 AS one FROM tags WHERE id = p.kind * 5 {} LIMIT 1"
        for memoize in ("on", "off"):
            self.connection.execute(f"SET enable_memoize = {memoize}")
            for join, condition in (("LEFT JOIN", ""), ("JOIN", "AND label > 'tag 2'")):
                query = f"SELECT p.id, l.* FROM parents p {join} LATERAL ({row.format(condition)}) l ON true"
                self.compare(query)
                self.assertNotIn(
                    "Limit", str(value(self.connection, f"EXPLAIN (FORMAT JSON) {query}"))
                )

    def test_a_left_join_with_a_condition_stays_a_loop(self):
        subquery = "SELECT count(*) AS n FROM children WHERE parent = p.id"
        self.assertFalse(
            self.compare(f"SELECT n FROM parents p LEFT JOIN LATERAL ({subquery}) l ON n > kind")
        )
        self.assertFalse(
            self.compare(
                f"SELECT n FROM parents p LEFT JOIN LATERAL ({subquery} HAVING count(*) > 2) l ON true"
            )
        )


if __name__ == "__main__":
    main()
