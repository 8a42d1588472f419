#!/usr/bin/python3
"""Tests that a few index look-ups stay with core, that many do not, and how they are priced."""

import unittest

import psycopg
from support import SERIAL, connect, main, nodes_of, value

# Each owner has 40 scattered posts.  Owner 0 gets thousands after ANALYZE.
TABLES = """CREATE EXTENSION hwc;
    CREATE TABLE post WITH (fillfactor = 20, autovacuum_enabled = off) AS
        SELECT i AS id, 1 + i % 1000 AS owner, i * 7919 % 40000 AS topic, i % 7 AS score
        FROM generate_series(0, 39999) i;
    CREATE TABLE topic WITH (fillfactor = 20) AS
        SELECT i AS id, i % 50 AS rank FROM generate_series(0, 39999) i;
    CREATE TABLE split (id int, rank int) PARTITION BY HASH (id);
    DO $$BEGIN FOR p IN 0..31 LOOP
        EXECUTE format('CREATE TABLE split_%s PARTITION OF split
            FOR VALUES WITH (MODULUS 32, REMAINDER %1$s)', p);
    END LOOP; END$$;
    INSERT INTO split SELECT i, i % 50 FROM generate_series(0, 199999) i;
    CREATE UNIQUE INDEX ON post (id);
    CREATE INDEX ON post (owner);
    CREATE UNIQUE INDEX ON topic (id);
    CREATE UNIQUE INDEX ON split (id);
    ANALYZE post, topic, split;
    INSERT INTO post SELECT i, 0, i * 7919 % 40000, 0 FROM generate_series(40000, 47999) i"""
JOIN = "SELECT p.id, t.rank FROM post p JOIN topic t ON t.id = p.topic WHERE"
BY_OWNER = f"{JOIN} p.owner = $1 ORDER BY 2, 1"
MODES = ("plain", "force_custom_plan", "force_generic_plan")


def setUpModule():
    with connect("hwc") as connection:
        connection.execute(TABLES)


class LookUps(unittest.TestCase):
    def setUp(self):
        self.connection = connect("hwc")
        self.addCleanup(self.connection.close)
        self.sql = self.connection.execute
        self.sql(SERIAL)

    def prepare(self, query, mode):
        """In a new connection.  Returns what makes a statement of the query and its parameter."""
        self.setUp()
        if mode == "plain":
            return lambda parameter: query.replace("$1", str(parameter))
        self.sql(f"SET plan_cache_mode = {mode}; PREPARE prepared AS {query}")
        return lambda parameter: f"EXECUTE prepared({parameter})"

    def stock(self, query):
        with connect() as connection:
            connection.execute(SERIAL)
            return connection.execute(query).fetchall()

    def runs_hwc(self, statement, expected_rows=None):
        count = "SELECT sum(executions) FROM hwc_stats()"
        before = value(self.connection, count)
        rows = self.sql(statement).fetchall()
        if expected_rows is not None:
            self.assertEqual(rows, expected_rows)
        return value(self.connection, count) > before

    def test_a_few_stay_with_core(self):
        keys = ", ".join(f"$1 + {997 * k}" for k in range(40))
        for query in (
            BY_OWNER,
            f"{JOIN} p.id IN ({keys}) ORDER BY 2, 1",
            "SELECT sum(rank) FROM post p LEFT JOIN topic t ON t.id = p.topic WHERE owner = $1",
            """SELECT id, (SELECT rank FROM topic WHERE id = topic) FROM post WHERE owner = $1
            ORDER BY 2, 1""",
            """SELECT count(*) FROM post p WHERE owner = $1
            AND EXISTS (SELECT FROM topic t WHERE t.id = p.topic AND rank < 30)""",
        ):
            plain = query.replace("$1", "77")
            plan = self.stock(f"EXPLAIN (FORMAT JSON) {plain}")[0][0][0]["Plan"]
            self.assertGreater(plan["Total Cost"], 200)
            rows = self.stock(plain)
            for mode in MODES:
                with self.subTest(query=query, mode=mode):
                    statement = self.prepare(query, mode)(77)
                    self.assertFalse(any(self.runs_hwc(statement, rows) for _ in range(10)))

    def test_many_get_batches(self):
        query = f"{JOIN} p.owner BETWEEN 1 AND 50 ORDER BY 2, 1"
        self.assertTrue(self.runs_hwc(query, self.stock(query)))

    def test_a_long_run_corrects_the_estimate(self):
        rows = self.stock(BY_OWNER.replace("$1", "(SELECT 0)"))
        for mode in MODES:
            with self.subTest(mode=mode):
                statement = self.prepare(BY_OWNER.replace("$1", "(SELECT $1::int)"), mode)
                self.assertFalse(self.runs_hwc(statement(77)))
                self.assertFalse(self.runs_hwc(statement(0), rows))
                self.assertTrue(all(self.runs_hwc(statement(0), rows) for _ in range(3)))

                # Quick runs pay the debt off, however many of them are held up.
                self.assertFalse(all(self.runs_hwc(statement(-1)) for _ in range(2000)))

    def test_so_does_one_that_fails(self):
        query = f"{JOIN} p.owner = $1 ORDER BY 1 / (p.owner - 5), 2"
        statement = self.prepare(query, "plain")
        self.assertFalse(self.runs_hwc(statement(77)))
        self.assertRaises(psycopg.errors.DivisionByZero, self.sql, statement(5))
        self.assertTrue(self.runs_hwc(statement(77)))

    def test_quick_runs_correct_it_too(self):
        query = f"{JOIN} p.owner BETWEEN (SELECT $1::int) AND (SELECT $1::int) ORDER BY 2, 1"
        rows = self.stock(query.replace("$1", "0"))
        for mode in MODES:
            with self.subTest(mode=mode):
                statement = self.prepare(query, mode)
                self.sql("SET random_page_cost = 1.1")
                self.assertTrue(self.runs_hwc(statement(-1), []))
                self.assertFalse(all(self.runs_hwc(statement(-1), []) for _ in range(2000)))
                self.runs_hwc(statement(0), rows)
                self.assertTrue(self.runs_hwc(statement(0), rows))

    def assert_looks_up(self, query, table):
        plan = value(self.connection, f"EXPLAIN (FORMAT JSON) {query}")[0]["Plan"]
        scans = [n for n in nodes_of(plan) if n.get("Relation Name", "").startswith(table)]
        self.assertTrue(scans and all("Index Name" in scan for scan in scans), plan)
        self.assertEqual(self.sql(query).fetchall(), self.stock(query))

    def test_a_look_up_searches_one_partition(self):
        self.assert_looks_up(
            "SELECT sum(rank) FROM post p JOIN split s ON s.id = p.topic WHERE owner = 77", "split"
        )

    def test_a_semi_join_stops_at_its_first_match(self):
        self.sql("SET enable_bitmapscan = off")
        self.assert_looks_up(
            """SELECT count(*) FROM topic t WHERE t.id < 300
            AND EXISTS (SELECT FROM post p WHERE p.owner = t.id AND p.topic <> t.rank)""",
            "post",
        )


if __name__ == "__main__":
    main()
