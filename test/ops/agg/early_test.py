#!/usr/bin/python3
"""usage: scripts/with-server test/ops/agg/early_test.py

An early grouping below joins and sorts changes no answer, adds no error, and gives up where it
merges too little.
"""

import random
import unittest

import psycopg
from support import connect, main, nodes_of, value

# The statistics of f are wrong both ways: "spread" has far more values than they say, and "run" fewer.
TABLES = """
    CREATE EXTENSION hwc;
    CREATE TABLE f WITH (autovacuum_enabled = off) AS
        SELECT i AS id, nullif(i / 12, 7) AS run, i * 7919 % 8000 AS spread, nullif(i % 23, 3) AS few,
            nullif(i % 11, 0)::int2 AS small, CASE WHEN i / 12 % 5 > 0 THEN i % 1000 END AS qty,
            i * 1000000000000 AS big, nullif(i % 977 / 4.0, 0)::numeric(9, 2) AS price,
            CASE i WHEN 5000 THEN 'NaN' WHEN 6000 THEN 1e50 ELSE round(i / 7.0, i % 4) END AS loose,
            round(i % 3, i % 2) AS scaled, i % 5 / 2::float8 AS real, 'note ' || i % 13 AS note
        FROM generate_series(1, 8000) i;
    CREATE TABLE d WITH (autovacuum_enabled = off) AS
        SELECT i % 600 AS k, ('name ' || i % 90)::char(12) AS name, nullif(i % 4, 0) AS kind
        FROM generate_series(1, 800) i WHERE i % 600 % 9 > 0;
    CREATE TABLE e WITH (autovacuum_enabled = off) AS
        SELECT i AS k, 'label ' || i % 6 AS label FROM generate_series(2, 30) i;
    ALTER TABLE f ALTER spread SET (n_distinct = 5), ALTER run SET (n_distinct = -0.9);
    ANALYZE"""

SETTINGS = """SET hwc.force = on; SET jit = off; SET max_parallel_workers_per_gather = 0;
    SET enable_nestloop = off; SET enable_mergejoin = off"""
PARALLEL = """SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0;
    SET parallel_tuple_cost = 0.1; SET min_parallel_table_scan_size = 0"""

AGGREGATES = [
    "count(*)", "count(qty)", "count(note)", "sum(qty)", "sum(small)", "sum(big)", "sum(price)",
    "avg(qty)", "avg(small)", "avg(big)", "avg(price)", "sum(price * small)", "sum(1)",
    "min(price)", "max(note)", "bool_or(qty > 990)", "min(name)", "max(qty + kind::int8)",
    "count(DISTINCT small)", "count(DISTINCT name)", "count(*) FILTER (WHERE kind = 1)",
    "avg(price) FILTER (WHERE small > 5)", "max(qty) FILTER (WHERE kind > 1)", "sum(kind)",
    "sum(CASE WHEN kind = 2 THEN price END)", "sum(CASE kind WHEN 1 THEN qty WHEN 3 THEN 1 ELSE 0 END)",
    "avg(CASE WHEN kind > small THEN price ELSE 0.125 END)", "count(coalesce(qty, 1))",
]  # fmt: skip
KEYS = ["name", "kind", "label", "small", "note", "d.k", "left(label, 6)"]
JOINS = ["JOIN"] * 5 + ["LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]
FILTERS = [
    "true", "true", "small IS DISTINCT FROM kind", "kind = 2", "id > 7000", "kind > 9",
    "small IN (SELECT k FROM e)", "NOT EXISTS (SELECT FROM e WHERE e.k = small * 5::int8)",
]  # fmt: skip
JOINED = "FROM f JOIN d ON d.k = run"


def random_query(draw):
    keys = ", ".join(draw.sample(KEYS, draw.randint(1, 3)))
    aggregates = draw.sample(AGGREGATES, draw.randint(1, 3))
    source = f"""FROM f {draw.choice(JOINS)} d ON d.k = {draw.choice(["run", "run", "spread", "few"])}
        {draw.choice(JOINS)} e ON e.k = {draw.choice(["few", "kind"])} WHERE {draw.choice(FILTERS)}"""
    listed = ", ".join(aggregates)
    return draw.choice(
        [
            f"SELECT {keys}, {listed} {source} GROUP BY {keys}",
            f"SELECT {keys}, {listed} {source} GROUP BY {keys} HAVING count(*) > 20 ORDER BY {keys}",
            f"SELECT {keys}, grouping({keys}), {listed} {source} GROUP BY ROLLUP ({keys})",
            f"SELECT {listed} {source}",
            f"SELECT DISTINCT {keys} {source}",
        ]
    )


class Early(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        with connect() as connection:
            connection.execute(TABLES)

    def setUp(self):
        self.connection = self.enterContext(connect("hwc"))
        self.connection.execute(SETTINGS)

    def answer(self, query, enabled):
        self.connection.execute(f"SET hwc.enable = {enabled}")
        try:
            return sorted(map(repr, self.connection.execute(query)))
        except psycopg.DataError as error:
            return error.sqlstate

    def compare(self, query):
        """Returns the early groupings of hwc's plan."""
        self.assertEqual(self.answer(query, "off"), self.answer(query, "on"), query)
        plan = value(
            self.connection, f"EXPLAIN (ANALYZE, VERBOSE, TIMING off, FORMAT JSON) {query}"
        )
        early = [node for node in nodes_of(plan[0]["Plan"]) if node.get("Partial Mode") == "Early"]
        self.assertFalse(any(node.get("Spills") for node in early))
        return early

    def test_random_queries(self):
        draw = random.Random(1)
        early = 0
        for _ in range(80):
            memory = draw.choice(["64kB", "4MB"])
            self.connection.execute(
                f"SET work_mem = '{memory}'; SET enable_sort = {draw.random() < 0.7}"
            )
            early += len(self.compare(random_query(draw)))
        self.assertGreater(early, 30)

    def test_it_merges_only_what_repeats(self):
        for key, choice in ("run", "^merged"), ("spread", "^passed .* only merged"):
            (node,) = self.compare(
                f"SELECT name, avg(price) FROM f LEFT JOIN d ON d.k = {key} GROUP BY 1"
            )
            self.assertRegex(node["Run-Time Choice"], choice)

    def test_a_join_does_not_start_it_before_its_filter_is_ready(self):
        self.connection.execute("""
            CREATE TEMP TABLE lines AS SELECT i / 4 AS k, i AS n FROM generate_series(1, 400000) i;
            CREATE TEMP TABLE heads AS SELECT i AS k FROM generate_series(1, 400000) i;
            ANALYZE lines, heads; SET work_mem = '64MB'""")
        (node,) = self.compare(
            "SELECT k, sum(n) FROM lines JOIN heads USING (k) WHERE heads.k & 7 = 0 GROUP BY k"
        )
        self.assertLess(node["Plans"][0]["Actual Rows"], 100000)

    def test_unusual_numerics_keep_their_digits(self):
        query = f"SELECT name, sum(loose), avg(loose), max(loose) {JOINED} GROUP BY 1"
        self.compare(query)

    def test_what_would_show_is_not_merged(self):
        for query in (
            f"SELECT name, sum(real) {JOINED} GROUP BY 1",
            f"SELECT name, count(*) {JOINED} WHERE length(scaled::text) > kind GROUP BY 1",
            f"SELECT name, length(string_agg(note, '')) {JOINED} GROUP BY 1",
        ):
            for node in self.compare(query):
                self.assertNotRegex(str(node["Group Key"]), r"\bf\.")

    def test_rows_that_the_join_drops_raise_no_error(self):
        self.compare(f"SELECT name, sum(100 / (run % 9)) {JOINED} GROUP BY 1")
        self.compare(f"SELECT sum(CASE WHEN kind > 9 THEN 100 / (id - 5000) END) {JOINED}")

    def test_set_operations(self):
        # Earlier versions have an Append between the SetOp and the joins.
        has_two_children = self.connection.info.server_version >= 180000
        for operation in ("INTERSECT", "EXCEPT", "INTERSECT ALL", "EXCEPT ALL"):
            for hashes in ("on", "off"):
                self.connection.execute(f"SET enable_sort = {hashes}")
                early = self.compare(
                    f"SELECT name, small {JOINED} {operation} SELECT name, few {JOINED} WHERE id > 900"
                )
                self.assertEqual(bool(early), "ALL" not in operation and has_two_children)

    def test_rescans(self):
        query = f"""SELECT k, (SELECT sum(qty) + count(*) {JOINED} WHERE small < e.k AND kind <> e.k)
            FROM e WHERE k < 6"""
        self.assertTrue(self.compare(query))

    def test_workers(self):
        self.connection.execute(PARALLEL)
        query = f"""SELECT kind, count(*), count(qty) FILTER (WHERE kind > 1), sum(price), max(note),
            avg(price), sum(qty) + kind, avg(big) {JOINED} GROUP BY 1 HAVING count(*) > 0"""
        for divides in ("on", "off"):
            self.connection.execute(f"SET hwc.enable_parallel = {divides}")
            self.assertTrue(self.compare(query))
            draw = random.Random(2)
            for _ in range(12):
                self.compare(random_query(draw))
        plan = value(self.connection, f"EXPLAIN (FORMAT JSON) {query}")[0]["Plan"]
        self.assertIn("Partial", [node.get("Partial Mode") for node in nodes_of(plan)])

    def test_it_is_part_of_replanning(self):
        self.connection.execute("SET hwc.enable_replan = off")
        self.assertFalse(self.compare(f"SELECT name, sum(price) {JOINED} GROUP BY 1"))


if __name__ == "__main__":
    main()
