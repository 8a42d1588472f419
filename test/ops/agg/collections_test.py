#!/usr/bin/python3
"""usage: scripts/with-server test/ops/agg/collections_test.py

The functions that build json and jsonb, the aggregates that collect their values, and mode() give
stock's bytes and errors.
"""

import os
import random
import unittest

import psycopg
from support import connect, main, nodes_of, value

# Each column's values take turns.  The first ones are usual.
COLUMNS = {
    "bool": ["true", "false"],
    "int2": ["7", "-32768", "0"],
    "int4": ["10000", "-2147483648", "99990000"],
    "int8": ["1", "-9223372036854775808", "9223372036854775807", "100000000"],
    "numeric(12, 2)": ["0", "-0.05", "1234567890.10", "10000"],
    "numeric": ["1.50", "-0.000000000000000000001", "1e30", "7"],
    "numeric(400, 70)": ["NaN", "1e300", "0.5"],
    "float4": ["0.1", "-0", "NaN", "1e20"],
    "float8": ["0.1", "-Infinity", "5e-324", "1e15"],
    "text": ["", "plain, but over eight bytes", 'a "b"\\ c/\n\t\b\f\r\x01\x1f\x7f', "12345678\\", "é日本😀"],
    "varchar(20)": ["web", "ios"],
    "char(5)": ["a", '"'],
    "name": ["a\\b", ""],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "00000000-0000-0000-0000-0000000000ff"],
    "mood": ["sad", 'so "so"'],
    "cast_mood": ["up"],
    "positive": ["5"],
    "date": ["2024-02-29", "0002-01-01", "0001-01-01 BC", "infinity", "12345-01-01"],
    "timestamp": ["2024-03-10 02:30", "1999-12-31 23:59:59.999999", "1970-01-01 00:00:00.01", "-infinity"],
    "timestamptz": ["2024-11-03 06:00:00.5+0", "1880-01-01 00:00+0", "2024-07-01 00:00+0", "9999-12-31 23:00+0"],
    "interval": ["1 mon 2 days 03:04:05.6"],
    "timetz": ["01:02:03+04:30"],
    "inet": ["10.0.0.1", "::1/64"],
    "bytea": ["\\x00ff", ""],
    "json": ['{"b": 1,  "a":[ ], "b": 2}', '"s"', "null"],
    "jsonb": ['{"k": [1.10, {"z": null}], "": "\\n"}', "1e5", '"odd"', "null", "true", "[]", '""'],
    "text[]": ['{a,NULL,"b\\"c"}', "{}", "{{a},{b}}", "[3:3]={x}"],
    "int2[]": ["{-1,2,3}"],
    "timestamptz[]": ['{"2024-01-01 00:00+0",infinity}'],
    "pair": ["(-1,x,1.0)", "(,,)", '(2,"q""",)'],
    "pair[]": ['{"(1,a,2)",NULL}'],
    "point": ["(1,2)"],
}  # fmt: skip
NAMES = {kind: f"c{number}" for number, kind in enumerate(COLUMNS)}
UNORDERED = {"json", "point"}

SCHEMA = """
    CREATE EXTENSION hwc;
    CREATE TYPE mood AS ENUM ('sad', 'so "so"');
    CREATE TYPE cast_mood AS ENUM ('up');
    CREATE FUNCTION mood_json(cast_mood) RETURNS json RETURN '{"cast": true}'::json;
    CREATE CAST (cast_mood AS json) WITH FUNCTION mood_json;
    CREATE DOMAIN positive AS int CHECK (VALUE > 0);
    CREATE TYPE pair AS (n int2, gone int, "the ""text"" " text, amount numeric);
    ALTER TYPE pair DROP ATTRIBUTE gone;
    CREATE FUNCTION bytes_of(anyelement) RETURNS bytea LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE
        AS 'byteasend';
    CREATE FUNCTION own_final(internal, anynonarray) RETURNS anyarray LANGUAGE internal IMMUTABLE
        AS 'array_agg_finalfn';
    CREATE AGGREGATE own_array(anynonarray) (sfunc = array_agg_transfn, stype = internal, finalfunc = own_final,
                                             finalfunc_extra);
    CREATE TABLE long_values AS
    SELECT id, id % 3 AS g, repeat(E'x\\n', size) AS s, to_jsonb(array_fill(id, ARRAY[size])) AS doc
    FROM generate_series(1, 400) id, LATERAL (SELECT CASE id % 50 WHEN 0 THEN 9000 ELSE id END) s(size)"""

KEYS = [
    "'b'",
    "'aa'",
    "'a'",
    "''",
    "'é'",
    "'q\"\\'",
    "'a'::text",
    "'a long key with blanks'::varchar",
]
ZONES = ["UTC", "America/New_York", "Asia/Kathmandu", "Europe/Amsterdam", "<+101>-101"]


def quoted(text):
    return "'" + text.replace("'", "''") + "'"


class Collections(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        columns = ", ".join(
            f"(ARRAY[{', '.join(map(quoted, values))}])[1 + abs(hashint4(id + {number})) % {len(values) + 1}]"
            f"::{kind} AS c{number}"
            for number, (kind, values) in enumerate(COLUMNS.items())
        )
        with connect() as connection:
            connection.execute(SCHEMA)
            connection.execute(
                f"CREATE TABLE t AS SELECT id, nullif(abs(hashint4(id)) % (1 + id / 4), 3) AS g, {columns} "
                "FROM generate_series(1, 1300) id"
            )
            connection.execute("VACUUM ANALYZE")

    def setUp(self):
        self.random = random.Random(os.environ.get("HWC_TEST_SEED", "1"))
        self.connection = self.enterContext(connect("hwc"))
        self.connection.execute(
            "SET hwc.force = on; SET jit = off; SET max_parallel_workers_per_gather = 0"
        )

    def outcome(self, query, enabled):
        self.connection.execute(f"SET hwc.enable = {enabled}")
        try:
            return {row[0]: row for row in self.connection.execute(query)}
        except psycopg.DataError as error:
            return error.sqlstate, error.diag.message_primary

    def compare(self, query, node, fails=False):
        with self.subTest(query):
            expected = self.outcome(query, "off")
            self.assertEqual(isinstance(expected, tuple), fails)
            self.assertTrue(self.outcome(query, "on") == expected)
            plan = value(self.connection, f"EXPLAIN (FORMAT JSON) {query}")[0]["Plan"]
            self.assertIn(node, [each.get("Custom Plan Provider") for each in nodes_of(plan)])

    def compare_rows(self, *expressions, table="t", **options):
        outputs = ", ".join(f"bytes_of({expression})" for expression in expressions)
        self.compare(f"SELECT id, {outputs} FROM {table} WHERE id > 0", "HwcScan", **options)

    def compare_groups(self, *aggregates, table="t", **options):
        outputs = ", ".join(["min(id)", *(f"bytes_of({aggregate})" for aggregate in aggregates)])
        grouping = self.random.choice(["", "GROUP BY g", "GROUP BY id % 2"])
        self.connection.execute(f"SET work_mem = '{self.random.choice(['64kB', '4MB'])}'")
        self.compare(f"SELECT {outputs} FROM {table} {grouping}", "HwcAgg", **options)

    def draw_container(self, kind, depth=0):
        members = [
            self.draw_container(self.random.choice([kind, "jsonb"]), depth + 1)
            if depth < 2 and self.random.random() < 0.1
            else self.random.choice(
                [*NAMES.values(), "'literal'", "NULL", "id / 7.0", "ROW(id, c9)"]
            )
            for _ in range(self.random.choice([1, 2, 3, 5]))
        ]
        if self.random.random() < 0.3:
            return f"{kind}_build_array({', '.join(members)})"
        return (
            f"{kind}_build_object({', '.join(f'{self.random.choice(KEYS)}, {m}' for m in members)})"
        )

    def test_each_type_as_a_value(self):
        for name in NAMES.values():
            self.compare_rows(
                f"to_json({name})", f"to_jsonb({name})", f"jsonb_build_array('x', {name})"
            )

    def test_casts_to_text(self):
        deep = "('[' || repeat('[', id % 40) || id || 'e' || id % 60 - 30 || repeat(']', id % 40) || ']')::jsonb"
        self.compare_rows("c24::text", "c25::text", f"{deep}::text", f"json_build_array({deep})")
        self.compare_rows("doc::text", "doc::json::text", table="long_values")
        for _ in range(5):
            self.compare_rows(f"{self.draw_container('jsonb')}::text")

    def test_zones_and_styles(self):
        self.connection.execute("SET datestyle = 'SQL, DMY'; SET extra_float_digits = 0")
        moment = "timestamptz '1900-01-01' + id * interval '50 days 1.001 s'"
        for zone in ZONES:
            self.connection.execute(f"SET timezone = '{zone}'")
            self.compare_rows(
                f"json_build_array({moment}, ({moment})::date, c8, {NAMES['timestamptz']})"
            )

    def test_random_containers(self):
        for _ in range(25):
            self.compare_rows(self.draw_container("json"), self.draw_container("jsonb"))

    def test_objects_with_offsets_among_their_entries(self):
        members = ", ".join(f"'k{k * 7 % 43}', c{k % 15}" for k in range(50))
        self.compare_rows(f"jsonb_build_object({members})", f"json_build_object({members})")

    def test_calls_that_are_left_to_core(self):
        self.compare_rows("json_build_object(id, c9)", "jsonb_build_array(VARIADIC ARRAY[id, g])")
        for kind in ("json", "jsonb"):
            for arguments in ("NULL, id", "g, id", "'a', id, 'b'", "ARRAY[1], id"):
                self.compare_rows(f"{kind}_build_object({arguments})", fails=True)
            self.compare_groups(f"{kind}_object_agg(g, id)", fails=True)

    def test_records_of_several_types(self):
        either = "CASE WHEN id % 3 = 0 THEN ROW(id, c9) ELSE ROW(c4, ROW(), c31) END"
        self.compare_rows(
            f"row_to_json({either})", "to_jsonb(ROW(id, c4, c19))", "array_to_json(c26)"
        )
        self.compare_groups(f"json_agg({either} ORDER BY id)", f"jsonb_agg({either} ORDER BY id)")

    def test_each_type_in_aggregates(self):
        for kind, name in NAMES.items():
            clause = self.random.choice(["", "FILTER (WHERE id % 3 = 0)", "FILTER (WHERE g = 1)"])
            calls = [f"json_agg({name}", f"jsonb_agg({name}", f"jsonb_object_agg(id % 40, {name}"]
            calls += [] if kind.endswith("]") else [f"array_agg({name}"]
            self.compare_groups(*(f"{call} ORDER BY id DESC) {clause}" for call in calls))
            if kind not in UNORDERED:
                self.compare_groups(
                    f"json_agg(DISTINCT {name}) {clause}",
                    f"to_json(mode() WITHIN GROUP (ORDER BY {name}) {clause})",
                    f"to_json(mode() WITHIN GROUP (ORDER BY {name} DESC))",
                    f"to_json(percentile_disc(0.5) WITHIN GROUP (ORDER BY {name} DESC))",
                )

    def test_each_type_as_a_key(self):
        for kind in (
            "int8",
            "text",
            "mood",
            "uuid",
            "date",
            "timestamptz",
            "inet",
            "bool",
            "numeric",
        ):
            call = f"_object_agg({NAMES[kind]}, c9 ORDER BY id) FILTER (WHERE {NAMES[kind]} IS NOT NULL)"
            self.compare_groups(f"json{call}", f"jsonb{call}")

    def test_rows_in_the_order_of_their_scan(self):
        self.connection.execute("SET enable_sort = off")
        for clause in ("", "FILTER (WHERE id % 3 = 0)", "FILTER (WHERE id < 0)") * 2:
            calls = [
                "string_agg(c9, c10)",
                "string_agg(c23, '-')",
                "array_agg(c4)",
                "own_array(c4)",
                "json_agg(c4)",
            ]
            calls += [f"jsonb_agg({self.draw_container('jsonb')})", "json_object_agg(id, c29)"]
            self.compare_groups(*(f"{call} {clause}" for call in calls))

    def test_partial_stages(self):
        if self.connection.info.server_version < 160000:
            self.skipTest("PostgreSQL 15 has no partial string_agg() or array_agg()")

        # With one worker and an idle leader, the rows still come in their order.
        self.connection.execute("""
            SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
            SET max_parallel_workers_per_gather = 2; SET max_parallel_workers = 1; SET cpu_operator_cost = 1;
            SET hwc.enable_parallel = off;
            SET parallel_leader_participation = off; SET enable_sort = off; SET hwc.enable_replan = off""")
        calls = ["string_agg(c9, c10)", "string_agg(c23, '--') FILTER (WHERE g = 2)"]
        calls += [
            f"array_agg({NAMES[kind]})"
            for kind in ("bool", "int2", "float4", "mood", "int8", "text")
        ]
        for grouping in ("", "GROUP BY c14"):
            query = f"SELECT min(id), {', '.join(f'bytes_of({call})' for call in calls)} FROM t {grouping}"
            self.compare(query, "HwcAgg")
            plan = value(self.connection, f"EXPLAIN (FORMAT JSON) {query}")[0]["Plan"]
            modes = [
                node["Partial Mode"]
                for node in nodes_of(plan)
                if node.get("Custom Plan Provider") == "HwcAgg"
            ]
            self.assertIn("Partial", modes)

    def test_distinct_codes_of_several_dictionaries(self):
        self.connection.execute("""
            CREATE TABLE coded AS SELECT id, id % 50 AS g, nullif('v' || hashint4(id) % (3 + id / 3000), 'v1') AS v,
                repeat('p', 200) AS padding FROM generate_series(1, 30000) id""")
        self.connection.execute("VACUUM ANALYZE coded")
        self.connection.execute("SELECT hwc_cache('coded')")
        for _ in range(4):
            self.compare_groups(
                "string_agg(DISTINCT v, ',')", "array_agg(DISTINCT v)", table="coded"
            )

    def test_long_and_toasted_values(self):
        wide = "repeat(left(s, 900), 4)"
        for kind in ("json", "jsonb"):
            builders = [
                f"{kind}_build_object('s', s, 'doc', doc)",
                f"{kind}_build_array({wide}, {wide})",
            ]
            self.compare_rows(*builders, table="long_values")
            calls = [
                f"{kind}_agg(s",
                f"{kind}_agg(doc",
                f"{kind}_object_agg(s, ROW(s)",
                "array_agg(s",
                "string_agg(s, s",
            ]
            self.compare_groups(*(f"{call} ORDER BY id)" for call in calls), table="long_values")

    def test_a_group_takes_little_more_than_its_result(self):
        self.connection.execute("SET enable_sort = off; SET work_mem = '64MB'")
        for call in ("json_agg(g)", "jsonb_agg(g)", "array_agg(g)", "string_agg(c10, ',')"):
            query = f"EXPLAIN (ANALYZE, FORMAT JSON) SELECT {call} FROM t GROUP BY id"
            self.assertLess(
                value(self.connection, query)[0]["Plan"]["Peak Memory Usage"], 600, call
            )


if __name__ == "__main__":
    main()
