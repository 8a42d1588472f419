#!/usr/bin/python3
"""The first rows for each outer row are stock's, in its order, whichever way they are found."""

import random
import unittest
from collections import Counter

import psycopg
from support import SERIAL, connect, main, nodes_of, value

TABLES = """
    SELECT setseed(0.19);
    CREATE TABLE plain WITH (autovacuum_enabled = off) AS
        SELECT i AS id, nullif((random() * 60)::int, 7) AS k,
            nullif(timestamp '2024-01-01' + i * 7919 % 2003 * interval '1 hour', '2024-01-02') AS t,
            nullif((random() * 30)::int8, 5) AS v, round(random()::numeric * 9, i % 2) AS n,
            repeat('s', i % 2 * 9) || i % 17 AS s, (i % 5)::text::char(3) AS c, repeat('p', 30) || i AS pad
        FROM generate_series(1, 2000) i;
    CREATE TABLE keyed WITH (autovacuum_enabled = off) AS TABLE plain;
    CREATE INDEX ON keyed (k);
    CREATE INDEX ON keyed (s) WHERE v > 9;
    CREATE TABLE ordered WITH (autovacuum_enabled = off) AS TABLE plain;
    CREATE INDEX ON ordered (k, t) INCLUDE (id);
    CREATE INDEX ON ordered (c, v DESC NULLS LAST, id) WHERE v > 9;
    CREATE INDEX ON ordered (t);
    CREATE TABLE nothing (LIKE plain);
    CREATE TABLE a AS SELECT * FROM plain WHERE id % 19 = 0;
    INSERT INTO a (id, k, t, v) VALUES (0, 99, 'infinity', 0), (-1, 3, '-infinity', NULL), (-2, 3, NULL, 1);
    ANALYZE"""

KEYS = ["b.k = a.k", "b.k = a.k", "b.k = a.k", "a.v = b.k", "b.s = a.s", "b.c = a.c", "b.n = a.n", "b.k = a.k + 1",
        "b.k = a.k AND b.s = a.s", "b.t < a.t"]  # fmt: skip
OTHERS = ["true", "true", "true", "b.v > 9", "b.t <= a.t", "a.t < b.t", "b.t BETWEEN a.t - interval '9 days' AND a.t",
          "b.v >= a.v", "b.id <> a.id", "b.t < a.t::date", "b.v > (SELECT 3)", "b.k / (b.k - 60) < 1"]  # fmt: skip
ORDERS = ["b.t", "b.t DESC", "b.v DESC NULLS LAST, b.id", "b.n, b.id DESC", "b.s DESC, b.t", "b.v % 7, b.id"]  # fmt: skip
OUTPUTS = ["b.id", "b.pad", "b.n", "b.id + a.id", "100 / (b.id - 700)", "coalesce(b.v, 0)"]
FORMS = [
    "SELECT a.id, ({} LIMIT 1) FROM a",
    "SELECT a.id FROM a WHERE a.v < 9 OR ({} LIMIT 1)::text > '4'",
    "SELECT ({0} LIMIT 1), ({0}, b.id LIMIT 1), a.s FROM a WHERE a.v > 3 AND ({0} LIMIT 1)::text > '2'",
    "SELECT count(*), ({} LIMIT 1) FROM a GROUP BY id, k, t, v, n, s, c ORDER BY id",
    "SELECT ARRAY({} LIMIT 3) FROM a",
    "SELECT a.s, l.x FROM a, LATERAL ({} LIMIT 1) l",
    "SELECT a.s, l.x FROM a, LATERAL ({} LIMIT 40) l WHERE l.x::text > a.c",
    "SELECT a.s, l.x FROM a LEFT JOIN LATERAL ({} LIMIT 2) l ON true",
    "SELECT a.s, l.x FROM a LEFT JOIN LATERAL ({} LIMIT 2) l ON l.x::text > '3' LIMIT 70",
    "SELECT g, ARRAY(SELECT l.x FROM a, LATERAL ({} LIMIT 2) l WHERE a.v > g) FROM generate_series(20, 22) g",
]
PLANS = ["", "SET enable_seqscan = off", "SET enable_seqscan = off; SET enable_bitmapscan = off",
         "SET random_page_cost = 0.1; SET enable_memoize = off"]  # fmt: skip


class Lateral(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.connection = connect("hwc")
        cls.addClassCleanup(cls.connection.close)
        cls.connection.execute(TABLES)
        cls.connection.execute("VACUUM")

    def setUp(self):
        self.connection.execute(f"RESET ALL; {SERIAL}; SET hwc.force = on")

    def outcome(self, query, enable):
        self.connection.execute(f"SET hwc.enable = {enable}")
        try:
            return str(self.connection.execute(query).fetchall())
        except psycopg.DataError as error:
            return error

    def pickers(self, query):
        plan = value(self.connection, f"EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) {query}")[0]["Plan"]
        return [node for node in nodes_of(plan) if "Rows per Search" in node]

    def check(self, query):
        """Returns the nodes that have picked rows.  Where stock fails, hwc may do either."""
        stock, ours = self.outcome(query, "off"), self.outcome(query, "on")
        if isinstance(stock, Exception):
            return []
        self.assertEqual(ours, stock, query)
        return self.pickers(query)

    def test_random_subqueries(self):
        draw = random.Random(1)
        seen = Counter()
        for _ in range(150):
            table = draw.choice(("plain", "nothing", *("keyed", "ordered") * 4))
            subquery = f"""SELECT {draw.choice(OUTPUTS)} AS x FROM {table} b
                WHERE {draw.choice(KEYS)} AND {draw.choice(OTHERS)} AND {draw.choice(OTHERS)}
                ORDER BY {draw.choice(ORDERS)}"""
            self.connection.execute(
                f"""RESET ALL; {SERIAL}; SET hwc.force = {draw.random() < 0.8}; {draw.choice(PLANS)};
                SET work_mem = {draw.choice((64, 4096))}; SET hash_mem_multiplier = 1;
                UPDATE pg_class SET reltuples = {draw.choice((1, 2000, 2000, 1e7))} WHERE oid = '{table}'::regclass"""
            )
            for node in self.check(draw.choice(FORMS).format(subquery)):
                seen[node["Custom Plan Provider"]] += 1
                seen["kept"] += "searches" in node.get("Run-Time Choice", "")
                seen["passes"] += "passes" in node.get("Run-Time Choice", "")
                seen["spilled"] += node.get("Spills", 0) > 0
        self.assertEqual(len(seen), 5)
        self.assertGreater(min(seen.values()), 3, seen)

    def test_few_rows_leave_the_table_unread(self):
        self.connection.execute("SET enable_seqscan = off")
        (node,) = self.check(
            """SELECT l.* FROM a, LATERAL (SELECT id FROM keyed b WHERE b.k = a.k ORDER BY t LIMIT 2) l
            WHERE a.id % 200 = 19"""
        )
        self.assertEqual(node["Plans"][1]["Actual Loops"], 0)

    def test_more_outer_rows_than_one_pass_serves(self):
        self.connection.execute("SET hwc.force = off; SET work_mem = 64")
        for table in ("plain", "keyed"):
            (node,) = self.check(
                f"""SELECT sum(hashtext(a.pad || l.pad)) FROM plain a, generate_series(28, 29) g,
                LATERAL (SELECT pad FROM {table} b WHERE b.k = a.k AND b.v > g ORDER BY t LIMIT 2) l"""
            )
            self.assertEqual(node["Custom Plan Provider"], "HwcLateralJoin")

    def test_other_parameters_drop_the_rows(self):
        self.connection.execute("SET enable_seqscan = off")
        for table in ("plain", "keyed", "ordered"):
            latest = f"SELECT id FROM {table} b WHERE b.k = a.k AND b.v > {{}} ORDER BY t LIMIT 1"
            for least in ("g", "(SELECT g)"):
                self.check(
                    f"""SELECT ARRAY(SELECT l.id FROM a, LATERAL ({latest.format(least)}) l)
                    FROM generate_series(0, 30, 10) g"""
                )

    def test_workers(self):
        self.connection.execute(
            """SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0;
            SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0"""
        )
        self.assertTrue(
            self.check(
                """SELECT sum(l.id) FROM plain a, LATERAL (SELECT id FROM keyed b WHERE b.k = a.k
                    ORDER BY t LIMIT 2) l"""
            )
        )

    def test_it_needs_replanning(self):
        self.connection.execute("SET hwc.enable_replan = off")
        self.assertFalse(
            self.pickers(
                "SELECT (SELECT id FROM keyed b WHERE b.k = a.k ORDER BY t LIMIT 1) FROM a"
            )
        )


if __name__ == "__main__":
    main()
