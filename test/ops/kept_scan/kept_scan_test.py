#!/usr/bin/python3
"""Restarted scans that search kept rows give stock's rows, in its order, and add no error."""

import random
import unittest

import psycopg
from support import SERIAL, connect, main, nodes_of, value

TABLES = """
    SELECT setseed(0.19);
    CREATE TABLE b WITH (autovacuum_enabled = off) AS
        SELECT i AS id, nullif((random() * 40)::int, 7) AS k, (random() * 300)::int8 AS j,
            nullif(round(random()::numeric * 20, i % 3), 3) AS n, (random() * 9)::int::float8 AS f,
            CASE WHEN i % 11 > 0 THEN repeat('s', i % 3 * 6) || i % 23 END AS s,
            (i % 13)::text::char(4) AS c, date '2024-01-01' + (random() * 90)::int AS d,
            repeat('p', 30) || i AS pad
        FROM generate_series(1, 1500) i;
    CREATE TABLE a AS SELECT * FROM b WHERE id % 60 = 0 OR k IS NULL AND id < 100;
    INSERT INTO a (id, k, j) VALUES (0, 99, 999);
    CREATE TABLE nothing (LIKE b);
    CREATE INDEX ON b (id);
    CREATE FUNCTION fussy(int) RETURNS bool STABLE LANGUAGE plpgsql
        AS 'BEGIN IF $1 = 1400 THEN RAISE EXCEPTION ''fussy''; END IF; RETURN $1 % 3 > 0; END';
    ANALYZE"""

SOURCES = [
    "b",
    "b",
    "nothing b",
    "shared b",
    "(SELECT * FROM b ORDER BY id DESC LIMIT 1000) b",
    "(SELECT *, 1 / (id - 1450) FROM b OFFSET 0) b",
    "unnest(ARRAY(SELECT b FROM b)) b",
]
KEYS = [
    "b.k = a.k",
    "a.j = b.k",
    "b.k = a.k AND b.c = a.c",
    "b.s = a.s",
    "b.n = a.n",
    "b.f = a.f",
    "upper(b.s) = upper(a.s)",
    "b.k = 400 / (a.j - 999)",
    "b.k / (b.id - 1490) = a.k",
    "b.j > a.j",
    "b.d <= a.d AND b.j > a.j",
    "b.k = a.k AND b.d < a.d",
    "b.n BETWEEN a.n AND a.f::numeric",
    "(b.k = a.k OR b.s = a.s)",
    "(b.k = a.k AND b.f > 3 OR b.j = a.j OR b.c = a.c AND b.d > a.d)",
    "b.j IN (a.j, a.k)",
]
OTHERS = [
    "true",
    "true",
    "b.f > 4",
    "b.id <> a.id",
    "1000 / (b.id - 1200) < 1",
    "fussy(b.id)",
    "b.j > (SELECT min(j) FROM a)",
    "EXISTS (SELECT FROM a x WHERE x.j = b.j OFFSET 0)",
]
FORMS = [
    "SELECT (SELECT md5(string_agg(b.pad, '')) FROM {}) FROM a",
    "SELECT (SELECT (count(*), sum(b.n + a.n), max(b.s))::text FROM {}) FROM a",
    "SELECT EXISTS (SELECT FROM {} OFFSET 0) FROM a",
    "SELECT CASE WHEN a.id % 7 > 1 THEN (SELECT 9000 / (b.id - 900) FROM {} LIMIT 1) END FROM a",
    "SELECT a.id > 900 OR (a.f, a.c) IN (SELECT b.f, b.c FROM {}) FROM a",
    "SELECT a.id, l.* FROM a LEFT JOIN LATERAL (SELECT b.id, b.n FROM {} LIMIT 20) l ON true",
    "SELECT ARRAY(SELECT b.id FROM {}) FROM a",
]
SHARED = "WITH shared AS MATERIALIZED (SELECT * FROM b)"


class KeptScan(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.connection = connect("hwc")
        cls.addClassCleanup(cls.connection.close)
        cls.connection.execute(TABLES)

    def setUp(self):
        self.connection.execute(f"RESET ALL; {SERIAL}; SET hwc.force = on")

    def outcome(self, query, enable):
        self.connection.execute(f"SET hwc.enable = {enable}")
        try:
            return str(self.connection.execute(query).fetchall())
        except (psycopg.DataError, psycopg.errors.RaiseException) as error:
            return error

    def kept_scans(self, query):
        plan = value(self.connection, f"EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) {query}")[0]["Plan"]
        return [n for n in nodes_of(plan) if n.get("Custom Plan Provider") == "HwcKeptScan"]

    def check(self, query):
        """Returns the nodes that have searched.  Where stock fails, hwc may do either."""
        stock, ours = self.outcome(query, "off"), self.outcome(query, "on")
        if isinstance(stock, Exception):
            return []
        self.assertEqual(ours, stock, query)
        return [n for n in self.kept_scans(query) if "searches" in n.get("Run-Time Choice", "")]

    def test_random_subqueries(self):
        draw = random.Random(1)
        searched = []
        for _ in range(160):
            conditions = [draw.choice(KEYS), draw.choice(OTHERS), draw.choice(OTHERS)]
            draw.shuffle(conditions)
            rows = f"{draw.choice(SOURCES)} WHERE {' AND '.join(conditions)}"
            self.connection.execute(
                f"""SET work_mem = {draw.choice((64, 4096))}; SET hash_mem_multiplier = 1;
                UPDATE pg_class SET reltuples = {draw.choice((1, 1500, 1e7))} WHERE oid = 'b'::regclass"""
            )
            searched += self.check(f"{SHARED} {draw.choice(FORMS).format(rows)}")
        self.assertGreater(len(searched), 40)
        self.assertGreater(sum(node["Spills"] > 0 for node in searched), 3)

    def test_a_having_clause(self):
        totals = "SELECT k, sum(j) AS total FROM b GROUP BY k HAVING count(*) > 30"
        self.assertTrue(
            self.check(f"SELECT (SELECT sum(k) FROM ({totals}) t WHERE total > a.j * 30) FROM a")
        )

    def test_other_parameters_drop_the_rows(self):
        self.assertTrue(
            self.check(
                """SELECT (WITH c AS MATERIALIZED (SELECT k, j FROM b WHERE j + k < g * 50)
                    SELECT sum((SELECT max(j) FROM c WHERE c.k = a.k OFFSET 0)) FROM a)
                FROM generate_series(0, 5) g"""
            )
        )

    def test_an_endless_query_is_not_read_further(self):
        self.check(
            """WITH RECURSIVE r (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM r)
            SELECT (SELECT n FROM r WHERE n > a.j LIMIT 1) FROM a"""
        )

    def test_volatile_calls_keep_their_number(self):
        self.connection.execute("CREATE TEMP SEQUENCE calls")
        for condition, searches in (("nextval('calls') > 0", False), ("true", True)):
            query = f"""SELECT nextval('calls'), ARRAY(SELECT id FROM b WHERE {condition} AND b.k = a.k + 0 + 0)
                FROM a, setval('calls', 1) s"""
            self.assertEqual(bool(self.check(query)), searches)

    def test_it_keeps_rows_only_for_many_restarts(self):
        self.connection.execute("SET hwc.force = off")
        query = "SELECT ARRAY(SELECT id FROM b WHERE b.j = g) FROM generate_series(1, {}) g"
        self.assertFalse(self.check(query.format(2)))
        self.assertTrue(self.check(query.format(1000)))

    def test_it_needs_replanning(self):
        self.connection.execute("SET hwc.enable_replan = off")
        self.assertFalse(self.kept_scans("SELECT ARRAY(SELECT id FROM b WHERE b.j = a.j) FROM a"))


if __name__ == "__main__":
    main()
