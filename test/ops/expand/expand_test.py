#!/usr/bin/python3
"""Set-returning functions and VALUES give stock's rows, in its order, and its errors."""

import os
import random
import unittest

import psycopg
from support import SERIAL, connect, main, nodes_of, value

TABLES = """
    SELECT setseed(0.2);
    CREATE TYPE pair AS (a int, b text);
    CREATE TABLE t WITH (autovacuum_enabled = off) AS
        SELECT i AS id, nullif((random() * 6)::int - 1, 3) AS n, (i % 7)::int2 AS step,
            nullif((ARRAY['a', 'bb', repeat('c', 200), 'd', 'e'])[i % 4:i % 7], '{d}') AS tags,
            CASE WHEN i % 11 > 0 THEN ARRAY['x' || i, NULL, 'y'] END AS names,
            CASE WHEN i = 9 THEN array_fill(-7::int2, '{60, 50}') ELSE ARRAY[-i, nullif(i % 3, 0)]::int2[] END AS small,
            ARRAY[i / 4.0, i % 3] AS numbers, ARRAY[md5((i % 9)::text)::uuid] AS ids,
            ARRAY[(i % 2, 'p')::pair, NULL] AS pairs,
            CASE WHEN i % 400 = 0 THEN ARRAY(SELECT md5((i * g)::text) FROM generate_series(1, 1500) g) END AS toasted,
            timestamptz '2024-01-31' + i % 300 * interval '1 day 1 min' AS at,
            nullif(jsonb_build_object('k' || i % 3, i % 5 / 2.0, 'list', jsonb_build_array(i % 2 = 0, NULL, 's',
                '{"in": [1]}'::jsonb) - i % 4), '{"k0": 0.0, "list": [null, "s", {"in": [1]}]}') AS doc,
            repeat('w' || i % 5 || ' ', i % 4) AS words
        FROM generate_series(1, 1300) i;
    CREATE FUNCTION steps(n int, OUT a int, OUT b text) RETURNS SETOF record STABLE LANGUAGE plpgsql AS
        $$ BEGIN FOR i IN 1..coalesce(n, 1) LOOP a = i; b = nullif(i, 2); RETURN NEXT; END LOOP; END $$;
    CREATE FUNCTION shares(n int) RETURNS SETOF int STABLE STRICT LANGUAGE sql SET work_mem = 64 AS
        $$ SELECT 12 / (n - g) FROM generate_series(1, 3) g $$;
    ANALYZE t"""

CALLS = [
    "unnest(tags)", "unnest(tags)", "unnest(names)", "unnest(small)", "unnest(numbers)", "unnest(ids)",
    "unnest(toasted)", "unnest(string_to_array(words, ' '))", "unnest(ARRAY[id, 100 / (id - 900)])",
    "generate_series(1, n)", "generate_series(n, -3, -step - 1)", "generate_series(0, 9, (id - 800) % 1000)",
    "generate_series(2147483645 + n / 2, 2147483647, 2)", "generate_series(id::int8, 3000 / id)",
    "generate_series(-9223372036854775808, 9223372036854775807, 9223372036854775807 - id)",
    "generate_series(at, at + '3 days', '1 day')", "generate_series(at, at - interval '4 mon', n * interval '-1 mon' - '2 mon 1 h')",
    "generate_series(at::timestamp, at::timestamp + '3 days', '1 day 2 h')", "generate_series(at, at + '1 h', '25 min')",
    "generate_series(at, at + '9 days', '1 mon -27 days')", "generate_series(at, at, n * interval '1 day')",
    "generate_series(timestamp '294276-12-20' + id / 120 * interval '1 day', '294276-12-30', '3 days')",
    "generate_series(1.0, n, 1.5)", "generate_subscripts(tags, 1)", "regexp_split_to_table(words, ' ')",
    "jsonb_array_elements(doc->'list')", "jsonb_array_elements_text(doc->'list')", "jsonb_object_keys(doc)",
    "jsonb_each(doc)", "jsonb_each_text(doc)", "jsonb_array_elements(CASE WHEN id < 999 THEN doc->'list' ELSE doc END)",
    "json_each(doc::json)", "jsonb_path_query(doc, '$.list[*]')", "steps(n)", "shares(n + 5)", "shares(1200 - id)",
]  # fmt: skip
FORMS = [
    "SELECT id, x FROM t, {0} f(x)",
    "SELECT f.*, tags FROM t, {0} WITH ORDINALITY f(x) WHERE x::text > 'b' OR id % 3 = 0",
    "SELECT id, f.* FROM t LEFT JOIN {0} WITH ORDINALITY f(x) ON true",
    "SELECT id, x, words FROM t LEFT JOIN {0} f(x) ON length(x::text) > n WHERE x IS NULL OR id < 500",
    "SELECT id, x FROM t LEFT JOIN {0} f(x) ON 1 / (id - 1100) = 0 AND x::text < 'c'",
    "SELECT id, f.* FROM t, ROWS FROM ({0}, {1}) WITH ORDINALITY f",
    "SELECT x::text, count(*), sum(id) FROM t, {0} f(x) GROUP BY 1 ORDER BY 1",
    "SELECT count(*) FROM t, {0} f, {1} g WHERE id % 400 > 9",
    "SELECT id, x FROM t, LATERAL (SELECT {0} AS x) l",
    "SELECT id, {0}",
    "SELECT 100 / (id - 1000), {0}, {1}, 'k'",
    "SELECT length({0}::text), n",
    "SELECT g, (SELECT count(x) FROM (SELECT 1 FROM t, {0} f(x) WHERE id > g LIMIT 9) s(x)) FROM generate_series(1, 3) g",
    "SELECT id, ARRAY(SELECT f::text FROM (SELECT {0} LIMIT 2) s(f)), (SELECT count(x) FROM {1} f(x)) FROM t WHERE id < 60",
]
LIMITS = ["", "", "", "LIMIT 3", "LIMIT 700", "LIMIT 1500"]
SETTINGS = ["", "SET enable_memoize = off", "SET work_mem = 64", "SET hwc.enable_cache = off",
            "SET hwc.enable_replan = off"]  # fmt: skip
NODES = {"HwcFunctionScan", "HwcValuesScan", "HwcFunctionJoin", "HwcProjectSet"}


class Expansion(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.connection = connect("hwc")
        cls.addClassCleanup(cls.connection.close)
        cls.connection.execute("CREATE EXTENSION IF NOT EXISTS hwc")
        cls.connection.execute(TABLES)
        cls.connection.execute("SET hwc.force = on; SELECT hwc_cache('t')")

    def setUp(self):
        self.connection.execute(
            f"RESET ALL; {SERIAL}; SET hwc.force = on; SET timezone = 'Europe/Berlin'"
        )

    def outcome(self, query, enable):
        self.connection.execute(f"SET hwc.enable = {enable}")
        try:
            result = self.connection.execute(query).pgresult
        except psycopg.DataError as error:
            return error.diag.message_primary
        return [
            [result.get_value(row, column) for column in range(result.nfields)]
            for row in range(result.ntuples)
        ]

    def nodes(self, query, options="VERBOSE"):
        plan = value(self.connection, f"EXPLAIN ({options}, FORMAT JSON) {query}")[0]["Plan"]
        return [node for node in nodes_of(plan) if node.get("Custom Plan Provider") in NODES]

    def check(self, query, node):
        stock = self.outcome(query, "off")
        self.assertTrue(self.outcome(query, "on") == stock, query)
        self.assertIn(node, [each["Custom Plan Provider"] for each in self.nodes(query)], query)
        return stock

    def test_random_calls(self):
        draw = random.Random(int(os.environ.get("HWC_TEST_SEED", "20")))
        for number in range(5 * len(CALLS)):
            self.setUp()
            setting = draw.choice(SETTINGS)
            self.connection.execute(setting)
            form = FORMS[number % len(FORMS) if number % 2 else draw.randrange(len(FORMS))]
            query = form.format(CALLS[number % len(CALLS)], draw.choice(CALLS))
            query = f"{query} {'' if 'FROM t' in form else 'FROM t'} {draw.choice(LIMITS)}"
            with self.subTest(query=query, setting=setting):
                stock, ours = self.outcome(query, "off"), self.outcome(query, "on")
                # Of two failing rows, either may be reported.
                self.assertTrue(ours == stock or type(ours) is type(stock) is str)
                self.assertTrue(self.nodes(query))

    def test_scans(self):
        for query in [
            "SELECT i, i % 7 FROM generate_series(5000, -3, -2) i WHERE i % 3 = 0",
            "SELECT * FROM generate_series(1, NULL)",
            "SELECT * FROM generate_series(1, 9, 0)",
            "SELECT 1 / (i - 9) FROM generate_series(1, 5000) i LIMIT 8",
            "SELECT * FROM generate_series(timestamptz '2024-03-01', '2024-12-01', '1 day') WITH ORDINALITY",
            "SELECT * FROM generate_series(timestamp '294276-12-01', 'infinity', '1 day') LIMIT 1",
            "SELECT * FROM unnest((SELECT toasted FROM t WHERE id = 400), '{1, NULL}'::int[])",
            "SELECT i, (SELECT max(id) FROM t WHERE id < i) FROM generate_series(1, 5) i",
        ]:
            self.check(query, "HwcFunctionScan")

    def test_values(self):
        rows = ", ".join(f"({i}, {'NULL' if i % 9 == 0 else -i / 4}, 'v{i}')" for i in range(2500))
        self.check(
            f"SELECT v.*, n FROM (VALUES {rows}, (7, 1, current_user::text)) v(k, x, s)"
            " JOIN t ON id = k ORDER BY k, s",
            "HwcValuesScan",
        )
        unpivot = "FROM t, LATERAL (VALUES ('n', n / 2.0), ('share', 1.0 / (id - 3))) v(k, x)"
        for query in [
            f"SELECT id, v.* {unpivot}",
            f"SELECT k, sum(x) {unpivot} WHERE id > 3 GROUP BY 1 ORDER BY 1",
            "SELECT id, w FROM t, upper(words) w",
        ]:
            self.check(query, "HwcFunctionJoin")
        self.assertEqual(len(self.outcome(f"SELECT id, v.* {unpivot} LIMIT 5", "on")), 5)

    def test_rows_as_values(self):
        self.check("SELECT unnest(pairs), (jsonb_each(doc)).key FROM t", "HwcProjectSet")
        self.check(
            "SELECT id, r.* FROM t, jsonb_to_record(doc) r(k1 numeric, list jsonb)",
            "HwcFunctionJoin",
        )

    def test_endless_series_under_limit(self):
        for arguments in ["1, 9000000000000000000", "1.0, 1e30", "at, 'infinity', '1 s'"]:
            query = f"SELECT id, generate_series({arguments}) FROM t LIMIT 3000"
            self.assertEqual(len(self.check(query, "HwcProjectSet")), 3000)

    def test_each_distinct_set_is_computed_once(self):
        for call, column in [("unnest(tags)", "tags"), ("steps(n)", "n")]:
            (node,) = self.nodes(f"SELECT count(*) FROM t, {call}", "ANALYZE")
            distinct = value(self.connection, f"SELECT count(DISTINCT {column}) + 1 FROM t")
            self.assertLessEqual(node["Computed Sets"], distinct)

    def test_cache_keeps_to_its_memory(self):
        self.connection.execute("SET work_mem = 64; SET hash_mem_multiplier = 1")
        query = "SELECT max(x) FROM t, regexp_split_to_table(repeat(id / 9 || ' ', 200), ' ') x"
        self.check(query, "HwcFunctionJoin")
        self.assertLessEqual(self.nodes(query, "ANALYZE")[0]["Peak Memory Usage"], 64 + 8)

    def test_cursors_scroll(self):
        with self.connection.transaction():
            self.connection.execute("DECLARE c CURSOR FOR SELECT * FROM generate_series(1, 9000)")
            self.connection.execute("MOVE 2000 FROM c")
            self.assertEqual(value(self.connection, "FETCH PRIOR FROM c"), 1999)

    def test_volatile_calls_keep_their_order(self):
        for query in [
            "SELECT random(), unnest(tags) FROM t",
            "SELECT x FROM t, generate_series(1, (random() * n)::int) x",
            "SELECT random() FROM generate_series(1, 3000) LIMIT 2000",
        ]:
            outcomes = []
            for enable in ["off", "on"]:
                self.connection.execute("SELECT setseed(0.5)")
                rows = self.outcome(query, enable)
                outcomes.append((rows, value(self.connection, "SELECT random()")))
            self.assertTrue(outcomes[0] == outcomes[1], query)

    def test_workers(self):
        self.connection.execute(
            """SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0;
            SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0"""
        )
        query = """SELECT x, key, count(*) FROM t, unnest(tags) x, jsonb_each(doc)
                   GROUP BY 1, 2 ORDER BY 1, 2"""
        self.check(query, "HwcFunctionJoin")
        self.assertIn("Gather", str(self.connection.execute(f"EXPLAIN {query}").fetchall()))

    def test_right_to_call(self):
        with self.connection.transaction(force_rollback=True):
            self.connection.execute(
                "REVOKE ALL ON FUNCTION generate_series(int, int) FROM PUBLIC; SET ROLE pg_monitor"
            )
            with self.assertRaises(psycopg.errors.InsufficientPrivilege):
                self.connection.execute("SELECT count(*) FROM generate_series(1, 9)")


if __name__ == "__main__":
    main()
