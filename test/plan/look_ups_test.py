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
    CREATE TABLE reading (at int, level int) PARTITION BY RANGE (at);
    CREATE TABLE reading_0 PARTITION OF reading FOR VALUES FROM (0) TO (100000);
    CREATE TABLE reading_1 PARTITION OF reading FOR VALUES FROM (100000) TO (200000);
    INSERT INTO reading SELECT i, i % 100 FROM generate_series(0, 199999) i;
    CREATE INDEX ON reading (at);
    CREATE TABLE vote AS SELECT i AS id, i % 200 AS rank FROM generate_series(0, 199999) i;
    CREATE UNIQUE INDEX ON vote (id);
    CREATE INDEX ON vote (rank);
    CREATE UNIQUE INDEX ON post (id);
    CREATE INDEX ON post (owner);
    CREATE UNIQUE INDEX ON topic (id);
    CREATE UNIQUE INDEX ON split (id);
    ANALYZE post, topic, split, reading, vote;
    INSERT INTO post SELECT i, 0, i * 7919 % 40000, 0 FROM generate_series(40000, 47999) i"""
JOIN = "SELECT p.id, t.rank FROM post p JOIN topic t ON t.id = p.topic WHERE"
BY_OWNER = f"{JOIN} p.owner = $1 ORDER BY 2, 1"
MODES = ("plain", "force_custom_plan", "force_generic_plan")


def setUpModule():
    with connect("hwc") as connection:
        connection.execute(TABLES)
        connection.execute("VACUUM vote")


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
            """SELECT sum(o.rank + t.rank) FROM topic o JOIN post p ON p.owner = o.id
            JOIN topic t ON t.id = p.topic WHERE o.id = $1""",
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

    def test_so_do_those_that_a_limit_leaves(self):
        query = """SELECT id, (SELECT rank FROM topic WHERE id = topic) FROM post
            WHERE owner BETWEEN 71 AND 80 ORDER BY score, id LIMIT 20"""
        self.assertFalse(self.runs_hwc(query, self.stock(query)))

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
        """In the plan for a first run, and in those that count on the cache."""
        rows = self.stock(query)
        for _ in range(3):
            plan = value(self.connection, f"EXPLAIN (FORMAT JSON) {query}")[0]["Plan"]
            scans = [n for n in nodes_of(plan) if n.get("Relation Name", "").startswith(table)]
            self.assertTrue(scans, plan)
            for scan in scans:
                is_joined = "Index Name" in scan and scan["Parent Relationship"] == "Inner"
                self.assertTrue(is_joined or {"Index Cond", "Recheck Cond"} & scan.keys(), query)
            self.assertEqual(self.sql(query).fetchall(), rows)

    def test_partitions_and_unions(self):
        posts = "SELECT count(*) FROM post p JOIN {} WHERE owner BETWEEN 71 AND {}"
        self.assert_looks_up(posts.format("split s ON s.id = p.topic", 80), "split")
        self.assert_looks_up(
            posts.format(
                "topic t ON t.id = p.topic JOIN reading ON at BETWEEN t.id AND t.id + 2", 80
            ),
            "reading",
        )
        both = "(SELECT id FROM vote UNION ALL SELECT id FROM vote) v ON v.id = p.topic"
        self.assert_looks_up(posts.format(both, 72), "vote")

    def test_ranges_and_ors(self):
        for condition in ("v.id BETWEEN t.id AND t.id + 2", "v.id = t.id OR v.id = p.id"):
            self.assert_looks_up(
                f"""SELECT count(*) FROM post p JOIN topic t ON t.id = p.topic
                JOIN vote v ON {condition} WHERE owner BETWEEN 71 AND 75""",
                "vote",
            )

    def test_a_semi_join_does_not_visit_every_match(self):
        query = """SELECT count(*) FROM topic t WHERE t.id < 10000
            AND EXISTS (SELECT FROM vote v WHERE v.rank = t.rank AND v.id <> t.id)"""
        self.assertNotIn("Right Semi", str(self.sql(f"EXPLAIN {query}").fetchall()))
        self.assertTrue(self.runs_hwc(query, self.stock(query)))

    def test_a_join_on_the_right_of_a_special_join(self):
        self.sql("SET random_page_cost = 1.1")
        right = "vote v JOIN topic r ON r.id = v.id"
        for rest in (
            f"WHERE EXISTS (SELECT FROM {right} WHERE v.rank = t.rank AND r.rank < 40) AND",
            f"WHERE NOT EXISTS (SELECT FROM {right} WHERE v.rank = t.rank AND r.rank < 40) AND",
            "LEFT JOIN (vote v JOIN vote r ON r.id = v.rank) ON v.id = t.id WHERE",
        ):
            self.assert_looks_up(f"SELECT count(*) FROM topic t {rest} t.id < 80", "vote")


if __name__ == "__main__":
    main()
