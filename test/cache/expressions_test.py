#!/usr/bin/python3
"""The cache keeps the results of costly expressions, and filling them never shows."""

import itertools
import random
import unittest

import psycopg
from support import SERIAL, connect, main, nodes_of, value

ROWS = 12000
TABLE = f"""
    CREATE TABLE docs (id int, kind text, doc jsonb, raw json, url varchar)
        WITH (autovacuum_enabled = off);
    INSERT INTO docs SELECT i, kind, doc, doc::json,
        CASE WHEN i % 11 > 0 THEN 'https://Host' || i % 7 || '.example/p/' || i END
    FROM generate_series(1, {ROWS}) i,
        LATERAL (SELECT CASE WHEN i % 5 = 0 THEN 'word' ELSE 'number' END AS kind) k,
        LATERAL (SELECT CASE WHEN i % 13 > 0 THEN jsonb_build_object(
            'n', i % 977, 'price', (i % 5000 / 100.0)::numeric(6, 2), 'on', i % 3 = 0,
            'mixed', CASE kind WHEN 'word' THEN 'w' || i ELSE i::text END,
            'geo', jsonb_build_object('city', 'c' || i % 30), 'tags', jsonb_build_array(i % 4, 'x'),
            'rare', CASE WHEN i % 900 = 0 THEN 'yes' END) END AS doc) d"""

# Each with a value to compare it to
EXPRESSIONS = {
    "doc->>'n'": "'5'",
    "doc->>'rare'": "'yes'",
    "doc->>'absent'": "'x'",
    "doc->'geo'": """'{"city": "c3"}'""",
    "doc->'geo'->>'city'": "'c17'",
    "doc#>>'{geo,city}'": "'c2'",
    "doc->'tags'->>0": "'2'",
    "doc['geo']['city']": """'"c2"'""",
    "(doc->>'n')::int": "400",
    "(doc->>'price')::numeric": "12.5",
    "(doc->>'price')::float8": "12.5",
    "(doc->'price')::numeric": "30",
    "(doc->>'on')::boolean": "true",
    "doc ? 'geo'": "true",
    """doc @> '{"on": true}'""": "false",
    "raw->>'n'": "'9'",
    "lower(url)": "'https://host3'",
    "split_part(url, '/', 3)": "'Host2.example'",
    "md5(url)": "'8'",
    "url ~ '[05]$'": "true",
    "substring(url from 't(.)')": "'t'",
}


def setUpModule():
    with connect() as connection:
        connection.execute("CREATE EXTENSION IF NOT EXISTS hwc")
        connection.execute(TABLE)
        connection.execute("VACUUM ANALYZE docs")


class Expressions(unittest.TestCase):
    def setUp(self):
        self.stock = self.enterContext(connect())
        self.stock.execute(f"{SERIAL}; SET hwc.enable = off")
        self.hwc = self.enterContext(connect("hwc"))
        self.hwc.execute(SERIAL)

    def scans(self, query):
        plan = value(self.hwc, f"EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) {query}")[0]["Plan"]
        scans = [n for n in nodes_of(plan) if "Heap Pages" in n]
        self.assertTrue(scans, plan)
        return scans

    def heap_pages(self, query):
        return sum(scan["Heap Pages"] for scan in self.scans(query))

    def compare(self, query):
        self.assertEqual(
            self.hwc.execute(query).fetchall(), self.stock.execute(query).fetchall(), query
        )

    def settle(self, query):
        """Repeats a query, comparing it each time, until it reads no tuple."""
        for _ in range(12):
            self.compare(query)
            if self.heap_pages(query) == 0:
                return self.compare(query)
        return self.fail(f"still reads the heap: {query}")

    def cached_bytes(self, table):
        query = "SELECT sum(bytes) FROM hwc_cached WHERE relation = %s::regclass"
        return value(self.hwc, query, table)

    def test_a_field_is_cached_in_place_of_its_document(self):
        self.stock.execute("CREATE TABLE fresh AS SELECT doc FROM docs; ANALYZE fresh")
        self.settle("SELECT sum((doc->>'n')::int), count(*) FILTER (WHERE doc ? 'n') FROM fresh")
        documents = value(self.stock, "SELECT sum(pg_column_size(doc)) FROM fresh")
        self.assertLess(self.cached_bytes("fresh"), documents / 10)

    def test_random_queries_while_rows_change(self):
        rng = random.Random(1)
        self.hwc.execute("SET hwc.force = on")
        for turn in range(24):
            a, b, c = rng.sample(sorted(EXPRESSIONS), 3)
            where = f"({a}) {rng.choice(['=', '<', '>=', '<>'])} {EXPRESSIONS[a]}"
            where += rng.choice(["", " AND id % 400 = 0", f" OR ({b}) IS NULL"])
            query = rng.choice(
                [
                    f"SELECT id, {b}, CASE WHEN id % 2 = 0 THEN {c} END FROM docs WHERE {where}",
                    (
                        f"SELECT {b}, count({c}), count(doc) FROM docs WHERE {where} "
                        "GROUP BY 1 ORDER BY 1"
                    ),
                    (
                        f"SELECT count(*) FROM docs JOIN (SELECT {b} AS k FROM docs WHERE id = 77) s "
                        f"ON ({b}) = k WHERE {where}"
                    ),
                ]
            )
            if turn % 4 == 0:
                self.stock.execute(
                    f"""UPDATE docs SET doc = doc || '{{"n": {turn}}}', url = url || 'X'
                        WHERE id % 3000 = {turn}"""
                )
            self.settle(query)

    def test_a_cast_that_fails_on_other_rows_adds_no_error(self):
        for force in ("off", "on"):
            self.hwc.execute(f"SET hwc.force = {force}")
            cast = f"(doc->>'mixed')::{'int' if force == 'on' else 'bigint'}"
            self.settle(f"SELECT sum({cast}) FROM docs WHERE kind = 'number'")
            self.settle(
                f"SELECT count(*) FROM docs WHERE CASE kind WHEN 'number' THEN {cast} > 9 END"
            )
            with self.assertRaises(psycopg.errors.InvalidTextRepresentation):
                self.hwc.execute(f"SELECT sum({cast}) FROM docs")

    def test_long_results_are_left_to_their_column(self):
        self.stock.execute(
            """CREATE TABLE long_docs AS
               SELECT i AS id, jsonb_build_object('body', repeat('ab', 30000), 'n', i) AS doc
               FROM generate_series(1, 150) i"""
        )
        self.hwc.execute("SET hwc.force = on")
        self.settle("SELECT sum(length(doc->>'body')), sum((doc->>'n')::int) FROM long_docs")
        self.assertLess(self.cached_bytes("long_docs"), 1 << 20)

    def test_a_slow_expression_is_not_computed_for_rows_that_do_not_need_it(self):
        self.stock.execute(
            """CREATE TABLE slow (id int, body text) WITH (autovacuum_enabled = off);
               INSERT INTO slow SELECT i, rpad(repeat('a', 200), 900, 'c')
               FROM generate_series(1, 30000) i;
               ANALYZE slow"""
        )
        for _ in range(3):
            self.compare(
                """SELECT count(*) FROM slow
                   WHERE id < 50 AND regexp_replace(body, 'a(?=a*9)', 'b', 'g') <> 'b'"""
            )
        cached = "SELECT count(*) FROM hwc_cached WHERE attname = 'body'"
        self.assertEqual(value(self.hwc, cached), 0)

    def test_partitions_and_join_keys(self):
        self.stock.execute(
            """CREATE TABLE parts (id int, doc jsonb) PARTITION BY RANGE (id);
               CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (5000);
               CREATE TABLE high (doc jsonb, id int);
               ALTER TABLE parts ATTACH PARTITION high DEFAULT;
               INSERT INTO parts SELECT id, doc FROM docs; ANALYZE parts"""
        )
        self.hwc.execute("SET hwc.force = on; SET enable_mergejoin = off")
        for query in (
            "SELECT sum((doc->>'price')::numeric), max(doc->'geo'->>'city') FROM parts",
            "SELECT count(*) FROM parts p JOIN docs d ON p.doc->>'mixed' = d.doc->>'mixed'",
        ):
            self.settle(query)
            for scan in self.scans(query):
                self.assertIn("->>", "".join(scan["Output"]))

    def test_members_of_a_union_that_compute_different_things(self):
        self.stock.execute(
            """CREATE TABLE pairs AS
               SELECT 'a' || i % 5 AS a, 'b' || i % 7 AS b FROM generate_series(1, 500) i"""
        )
        self.hwc.execute("SET hwc.force = on")
        members = ("upper(a), a", "b, a", "a, a", "a, b")
        for first, second in itertools.permutations(members, 2):
            union = f"(SELECT {first} FROM pairs UNION ALL SELECT {second} FROM pairs) u (x, y)"
            self.settle(f"SELECT max(upper(y)), min(upper(x)), min(upper(y)), max(x) FROM {union}")


if __name__ == "__main__":
    main()
