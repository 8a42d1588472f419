#!/usr/bin/python3
"""usage: scripts/with-server test/expr/stored_test.py

Expressions on cached columns must give stock's answers and errors, and must skip the pages that
their bounds rule out.  HWC_TEST_SEED draws other conditions.
"""

import os
import random
import unittest

import psycopg
from support import SERIAL, connect, main, nodes_of, notices_of, value

SEED = int(os.environ.get("HWC_TEST_SEED", "1"))
QUERIES = 700
ROWS = 5000
EXPLAIN = "EXPLAIN (FORMAT JSON)"

# The columns of a family can be compared with each other, and with the family's constants.
FAMILIES = {
    "integer": {
        "id": "i",
        "same": "7::int2",
        "byte": "(h % 200 - 100)::int2",
        "word": "CASE WHEN i % 9 > 0 THEN h % 60000 - 100 END",
        "wide": "CASE WHEN i / 1500 <> 1 THEN hashint4(i) END",
        "huge": "CASE i % 400 WHEN 0 THEN 9223372036854775807 WHEN 1 THEN -9223372036854775808 ELSE h END",
        "top": "9223372036854775807 - h % 50",
        "checked": "(i / 100)::positive",
    },
    "numeric": {
        "price": "CASE WHEN i % 5 > 0 THEN ((h % 20000 - 5000) / 100.0)::numeric(12, 2) END",
        "rate": "(h % 11 / 100.0)::numeric(12, 2)",
        "rising": "(i * 1000003.0 / 7)::numeric(18, 4)",
        "uneven": "CASE WHEN i = 4321 THEN 'NaN' ELSE round(i / 700.0, i % 3) END",
    },
    "float": {
        "real8": "CASE i % 900 WHEN 0 THEN 'NaN' WHEN 1 THEN '-0' ELSE (i - 2000) / 8::float8 END",
        "real4": "(i / 10.0 - 100)::float4",
    },
    "moment": {
        "day": "date '2020-01-01' + i / 10",
        "due": "CASE WHEN i % 13 > 0 THEN date '2020-01-01' + h % 500 END",
        "until": "CASE WHEN i % 700 = 0 THEN 'infinity' ELSE date '2020-01-01' + h % 9 END",
        "local": "timestamp '2020-01-01' + i * interval '2 hours'",
        "instant": "timestamptz '2020-01-01 00:00+00' + i * interval '150 minutes'",
    },
    "text": {
        "few": "CASE WHEN i % 7 > 0 THEN 'colour ' || h % 9 END",
        "some": "(CASE WHEN h % 3 = 0 THEN 'Äb' ELSE 'ab' END || h % 300)::varchar",
        "many": "(h % 1200)::text",
        "sorted": "lpad((i / 50)::text, 3, '0') || ' and more'",
        "unique": "lpad(i::text, 6, '0') || CASE WHEN i = 3000 THEN repeat('long', 3000) ELSE '' END",
        "padded": "(chr(97 + i / 500) || CASE WHEN h % 2 = 0 THEN ' x' ELSE '' END)::char(5)",
    },
    "boolean": {"flag": "CASE WHEN i % 6 > 0 THEN h % 2 = 0 END", "late": "i > 3300"},
    "mood": {"feeling": "CASE WHEN i % 8 > 0 THEN (enum_range(NULL::mood))[1 + h % 3] END"},
    "oid": {"object": "(4294967290 - h % 20 * (i / 2500) * 200000000::int8)::oid"},
    "money": {"cash": "(h % 90 - 20)::money"},
    "uuid": {"tag": "(lpad((i / 300)::text, 8, '0') || left(md5((h % 2)::text), 24))::uuid"},
}
EXTREMES = {
    "integer": [
        "0",
        "-32768",
        "2147483647",
        "9223372036854775807",
        "'-9223372036854775808'::int8",
        "2.5",
    ],
    "numeric": ["'NaN'", "'Infinity'", "0.055", "-0.001", "1e30", "-1e17", "1e-45", "3", "0.0500"],
    "float": ["'NaN'::float8", "'-0'::float8", "'-Infinity'::float4", "0.1::float4", "0.1"],
    "moment": [
        "date 'infinity'",
        "timestamp '-infinity'",
        "date '3000000-01-01'",
        "timestamp '1999-12-31 23:00'",
        "timestamp '2020-03-08 02:30'",
        "timestamptz '2020-11-01 05:30+00'",
    ],
    "text": ["''", "'colour'", "'COLOUR 1'", "'b   '", "'zz'", "'050 and moreover'"],
}
TEXT_FUNCTIONS = [
    "lower({})",
    "substring({}, 2, 2)",
    "coalesce({}, 'none')",
    "nullif({}, 'colour 3') || '!'",
    "CASE WHEN {0} LIKE '%1%' THEN upper({0}) WHEN {0} < 'c' THEN NULL ELSE 'other' END",
    "regexp_replace({}, '[0-4]', '#')",
    "repeat({}, 300)",
]
NUMBERS = [
    "price * (1 - rate) * (1.000 + rate)",
    "rising * rising - 0.5",
    "3 * price + 1e17",
    "CASE WHEN few LIKE '%2' THEN price * 2 ELSE 0 END",
    "CASE WHEN flag THEN word ELSE 1 END",
    "rate - coalesce(price, 0) + coalesce(price, -1.25)",
    "rising + CASE WHEN flag THEN rate ELSE 2.5 END * 3",
    "wide::int8 * word",
    'length("some") * 1.5',
    "extract(year FROM day)",
    "length(feeling::text || byte)",
    "length(due::text)",
]
PATTERNS = ["%b%1%", "%12%", "0%00%3", "%9%", "%and m%", "%g%lon%"]
OPERATORS = ["=", "<>", "<", "<=", ">", ">="]


class Conditions:
    def __init__(self, connection):
        self.random = random.Random(SEED)
        self.samples = {
            name: value(
                connection,
                f"""SELECT array_agg(format('%L::%s', "{name}", pg_typeof("{name}")) ORDER BY id)
                    FROM t WHERE id % 97 = 1 OR id = {ROWS}""",
            )
            for columns in FAMILIES.values()
            for name in columns
        }

    def constant(self, family, name):
        pick = self.random.choice
        if family in EXTREMES and self.random.random() < 0.2:
            return pick(EXTREMES[family])
        return pick(self.samples[pick([name, pick(list(FAMILIES[family]))])])

    def simple(self):
        pick = self.random.choice
        family = pick([family for family, columns in FAMILIES.items() for _ in columns])
        name = pick(list(FAMILIES[family]))
        column = f'"{name}"'
        if family == "text":
            column = pick([column, column, pick(TEXT_FUNCTIONS).format(column)])
            column = f"({column})" + pick(
                ["", "", ' COLLATE "C"', ' COLLATE "POSIX"', " COLLATE no_case"]
            )
        a, b = self.constant(family, name), self.constant(family, name)
        values = ", ".join(self.constant(family, name) for _ in range(pick([2, 3, 40])))
        shapes = [
            f"{column} {pick(OPERATORS)} {a}",
            f"{a} {pick(OPERATORS)} {column}",
            f"{column} {pick(OPERATORS)} (SELECT {pick(self.samples[name])})",
            f"{column} BETWEEN {a} AND {b}",
            f"{column} {pick(['IN', 'NOT IN'])} ({values}{pick(['', '', ', NULL'])})",
            f"{column} IS {pick(['', 'NOT'])} NULL",
            f'{column} {pick(OPERATORS)} "{pick(list(FAMILIES[family]))}"',
        ]
        if family == "boolean":
            shapes += [column, f"NOT {column}"] * 3
        if family == "text" and "no_case" not in column:
            shapes += [f"{column} {pick(['LIKE', 'NOT LIKE', 'ILIKE'])} '{pick(PATTERNS)}'"] * 2
        return pick(shapes)

    def any(self, depth=2):
        if depth == 0 or self.random.random() < 0.4:
            return self.simple()
        parts = [self.any(depth - 1) for _ in range(self.random.choice([2, 2, 3]))]
        return "(" + self.random.choice([" AND ", " OR "]).join(parts) + ")"

    def output(self):
        text = self.random.choice(TEXT_FUNCTIONS).format(
            f'"{self.random.choice(list(FAMILIES["text"]))}"'
        )
        return self.random.choice(["0", f"hashtext({text})", self.random.choice(NUMBERS)])


class StoredTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.stock = connect()
        has_icu = value(cls.stock, "SELECT count(*) > 0 FROM pg_collation WHERE collprovider = 'i'")
        no_case = "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        columns = ", ".join(
            f'{sql} AS "{name}"' for f in FAMILIES.values() for name, sql in f.items()
        )
        cls.stock.execute(f"""
            CREATE COLLATION no_case {no_case if has_icu else 'FROM "C"'};
            CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN positive AS int CHECK (VALUE >= 0)""")
        cls.stock.execute("ALTER TYPE mood ADD VALUE 'calm' BEFORE 'glad'")
        cls.stock.execute(f"""
            CREATE TABLE t WITH (autovacuum_enabled = off) AS SELECT {columns}
                FROM generate_series(1, {ROWS}) i, LATERAL (SELECT hashint4(i) & 1048575 AS h) h;
            CREATE FUNCTION shown(text) RETURNS bool IMMUTABLE LANGUAGE plpgsql
                AS $$ BEGIN RAISE NOTICE '%', $1; RETURN true; END $$""")
        cls.stock.execute("VACUUM ANALYZE t")
        cls.hwc = connect("hwc")
        cls.hwc.execute("SET hwc.force = on")
        for connection in cls.stock, cls.hwc:
            connection.execute(f"{SERIAL}; SET timezone = 'America/New_York'")
        cls.hwc.execute("SELECT * FROM t")

    def scan(self, query):
        plan = value(self.hwc, f"EXPLAIN (ANALYZE, FORMAT JSON) {query}")[0]["Plan"]
        return [node for node in nodes_of(plan) if "Cached Pages" in node][-1]

    def check(self, query):
        outcomes = []
        for connection in self.stock, self.hwc:
            try:
                outcomes.append(str(connection.execute(query).fetchall()))
            except psycopg.DataError as error:
                outcomes.append(error.sqlstate)
        self.assertEqual(*outcomes, f"{query} (HWC_TEST_SEED={SEED})")
        return outcomes[0].startswith("[")

    def test_random_conditions(self):
        conditions = Conditions(self.stock)
        cached = skipped = 0
        for number in range(QUERIES):
            where = " AND ".join(conditions.any() for _ in range(1 + number % 2))
            query = f"SELECT count(*), sum(hashint4(id)), sum({conditions.output()}) FROM t WHERE {where}"
            succeeded = self.check(query)
            if (
                succeeded
                and number % 10 == 0
                and "HwcScan" in str(value(self.hwc, f"{EXPLAIN} {query}"))
            ):
                scan = self.scan(query)
                cached += scan["Cached Pages"] > 0
                skipped += scan["Skipped Pages"] > 0
        self.assertGreater(cached, QUERIES / 30)
        self.assertGreater(skipped, QUERIES / 200)

    def test_skipping(self):
        for where in [
            "id BETWEEN 100 AND 200",
            "id IN (5, 50) OR checked = 3",
            "id < (SELECT 100)",
            "wide IS NULL",
            "NOT late AND flag",
            "same <> 7",
            "rising < 1e8",
            "rate > 0.105",
            "real4 < -90",
            "day < timestamp '2020-01-05 12:00'",
            "day < timestamptz '2020-01-05 12:00+00'",
            "instant < date '2020-01-05'",
            "sorted = '003 and more'",
            "sorted COLLATE \"C\" < '01'",
            "few LIKE 'no such%'",
            "tag < '00000002-0000-0000-0000-000000000000'",
        ]:
            with self.subTest(where):
                query = f"SELECT id FROM t WHERE {where}"
                self.check(query)
                scan = self.scan(query)
                self.assertGreater(scan["Skipped Pages"], 0)
                self.assertEqual(scan["Heap Pages"], 0)
                self.assertEqual(scan["Actual Rows"] + scan["Rows Removed by Filter"], ROWS)

    def test_errors_come_from_the_rows_that_reach_them(self):
        for where in [
            "id < 0 AND word > 1 / (SELECT 0)",
            "id > 0 OR word > 1 / (SELECT 0)",
            "id > 4900 AND word > 1 / (SELECT 0)",
            "1 / (id - 4000) > 0 AND id + 0 < 10 AND same::int8::int2 = 8",
            "(1 / (id - 4000) > 0 AND id < 10) OR id < 5",
            "CASE WHEN many <> '7' THEN 1 / (many::int - 7) END > 0",
            "CASE WHEN id % 2 = 0 AND many <> '7' THEN 1 / (many::int - 7) END > 0",
            "CASE WHEN byte <> 0 THEN 1000 / byte::text::int END > 100",
            "1 / (many::int - 7) > 0",
        ]:
            self.check(f"SELECT count(*) FROM t WHERE {where}")

    def test_volatile_calls_are_all_made(self):
        self.hwc.execute("CREATE SEQUENCE calls")
        self.hwc.execute("SELECT count(*) FROM t WHERE nextval('calls') > 0 AND id + 0 + 0 < 0")
        self.assertEqual(value(self.hwc, "SELECT currval('calls')"), ROWS)

    def test_parameters_of_each_rescan(self):
        self.check("""SELECT n, (SELECT count(*) FROM t WHERE id < n * 900 AND few LIKE '%' || n
                AND byte = ANY (ARRAY[n, -n]) OR replace(many, n::text, '') = '1')
            FROM generate_series(0, 5) n""")
        self.check("""SELECT a, (SELECT count(*) FROM t WHERE id <> ALL (a)),
                (SELECT count(*) FROM t WHERE word <> ALL (a)), (SELECT count(*) FROM t WHERE word = ANY (a))
            FROM (VALUES ('{1, 2}'::int[]), (NULL), ('{}'), ('{NULL}'), ('{3}')) v (a)""")

    def test_grouping_by_computed_entries(self):
        for name in FAMILIES["text"]:
            for function in TEXT_FUNCTIONS:
                key = function.format(f'"{name}"')
                self.check(f"""SELECT count(*), sum(hashtext(k) * n)
                    FROM (SELECT {key} AS k, count(*) AS n FROM t WHERE byte > -90 GROUP BY 1) g""")

    def test_hidden_rows_stay_hidden(self):
        self.stock.execute("""CREATE ROLE stored_reader; GRANT SELECT ON t TO stored_reader;
            ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY odd ON t USING (few <> 'colour 4')""")
        self.addCleanup(self.stock.execute, "DROP OWNED BY stored_reader; DROP ROLE stored_reader")
        self.addCleanup(self.stock.execute, "ALTER TABLE t DISABLE ROW LEVEL SECURITY")
        self.addCleanup(self.hwc.execute, "RESET ROLE")
        self.hwc.execute("SET ROLE stored_reader")
        notices = notices_of(self.hwc)
        self.assertGreater(self.scan("SELECT count(*) FROM t WHERE shown(few)")["Cached Pages"], 0)
        self.assertEqual({n[1] for n in notices}, {f"colour {c}" for c in range(9) if c != 4})
        for pattern in "%4", "%no such":
            self.assertEqual(
                self.scan(f"SELECT id FROM t WHERE few LIKE '{pattern}'")["Skipped Pages"], 0
            )


if __name__ == "__main__":
    main()
