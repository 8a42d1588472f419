#!/usr/bin/python3
"""HwcLoopJoin against stock: random conditions, join types, limits and wrong statistics."""

import os
import random
import unittest

import psycopg
from support import SERIAL, connect, main, nodes_of, value

SEED = int(os.environ.get("HWC_TEST_SEED", "1"))
ROUNDS = int(os.environ.get("HWC_TEST_ROUNDS", "1"))

# The rows that each table has, and those that its statistics claim.
TABLES = {"none": (0, 500), "one": (1, 300), "few": (7, 1), "tens": (60, 60), "many": (1300, 2)}
LONG = {"long": (9000, 9000), "longer": (12000, 40)}

# Each is made from the row's number i, and from two random numbers h and r below 400.
COLUMNS = {
    "id": "i",
    "kind": "nullif(h % 5, 4)::int2",
    "n": "nullif(h, 3)",
    "hi": "CASE WHEN r % 9 > 0 THEN h + r % 7 * (1 + 50 * (r % 31 = 0)::int) END::int8",
    "big": "CASE r % 40 WHEN 0 THEN 9223372036854775807 WHEN 1 THEN -9223372036854775808 ELSE h END",
    "day": """CASE r % 50 WHEN 0 THEN 'infinity' WHEN 1 THEN '-infinity' WHEN 2 THEN '300000-01-01'
        WHEN 3 THEN NULL ELSE date '2024-03-01' + h / 8 END""",
    "stamp": "CASE r % 50 WHEN 4 THEN 'infinity' ELSE timestamp '2024-03-01' + h * interval '3h' END",
    "instant": "timestamptz '2024-03-01 00:00-05' + nullif(h + r % 5, 9) * interval '3h'",
    "real": "CASE r % 30 WHEN 0 THEN 'NaN' WHEN 1 THEN '-0' ELSE h / 4.0::float4 END::float4",
    "amount": "CASE r % 60 WHEN 0 THEN 'NaN' ELSE round(h / 4.0, r % 3) + r % 2 * 1e-20 END",
    "word": """CASE r % 70 WHEN 0 THEN repeat('long', 3000) || h % 2 WHEN 1 THEN NULL
        ELSE left('one word ', h % 2 * 9) || h END""",
    "other": "(left('one word ', r % 2 * 9) || r)::varchar",
    "letters": "h::text::char(5)",
    "token": "md5(h::text)::uuid",
    "unsigned": "(2147483500 + h::int8)::oid",
    "span": "h * interval '1 day'",
    "range": "CASE WHEN r % 25 > 0 THEN int4range(nullif(h, 5), nullif(h + r % 9, 77)) END",
}
EQUALITIES = [
    *(f"a.{c} = b.{c}" for c in COLUMNS),
    "a.n = b.hi", "b.n = a.id", "a.word = b.other", "a.day = b.stamp", "a.real = b.n::float8",
]  # fmt: skip
SEARCHED = [
    *(f"a.{c} {{op}} b.{c}" for c in COLUMNS),
    *(f"{x} {{op}} {y}" for x in ("a.day", "a.stamp", "a.instant") for y in ("b.day", "b.instant")),
    "b.stamp {op} a.instant",
    "a.n BETWEEN b.n AND b.hi",
    "b.n BETWEEN a.n AND a.hi",
    "a.n <= b.hi AND b.n < a.hi",
    "a.n BETWEEN b.n - 2 AND b.n + 1",
    "b.n <= a.n AND (b.hi IS NULL OR b.hi > a.n)",
    "a.n <= b.n AND (a.hi > b.n OR a.hi IS NULL)",
    "(a.n IS NULL OR b.big {op} a.n) AND (a.hi IS NULL OR b.big {op} a.hi)",
    "(a.day IS NULL OR b.day IS NULL OR a.day {op} b.day)",
    "b.day <= a.instant AND a.instant < b.stamp",
    "a.n < coalesce(b.hi, 9) AND a.n >= b.n",
    "a.n IS NOT DISTINCT FROM b.hi",
    "a.word IS NOT DISTINCT FROM b.word",
    "(a.hi = b.hi OR a.hi IS NULL AND b.hi IS NULL)",
    "(a.n = b.n OR a.n IS NULL OR b.id = 3)",
    "a.n IN (b.n, b.hi, b.id)",
    "lower(a.word) = b.other",
    "same(a.n) = same(b.id)",
    "b.range @> a.n",
    "b.n <@ a.range",
    "a.range && b.range",
    "(a.range <@ b.range OR a.range @> b.range)",
    "tsrange(b.stamp, b.stamp + interval '2 days', '(]') @> a.stamp",
    "a.n <> b.n",
    "(a.id + b.id) % 7 = 0",
]

# These raise an error on a few rows or pairs, which stock may or may not reach.
FALLIBLE = [
    "100 / (b.id - 50) <> 7",
    "100 / (a.id + b.id - 900) <> 7",
    "a.n = b.n + 0 / (b.id - 55)",
    "a.n + 0 / (a.id - 6) > b.n",
    "same(a.id - b.id + 1000) > 0",
    "same(a.id + 950) = b.id + 950",
]
SOURCES = [
    *["{}"] * 5,
    "(SELECT * FROM {} WHERE 9 / (id - 58) < 99 OFFSET 0)",
    "(SELECT * FROM {} ORDER BY n DESC, id OFFSET 0)",
]
PAIRS = "SELECT a.id, a.other, b.id AS b, b.amount, b.letters"
FORMS = [
    f"{PAIRS} FROM {{a}} JOIN {{b}} ON {{on}}",
    f"{PAIRS} FROM {{a}} LEFT JOIN {{b}} ON {{on}}",
    f"{PAIRS} FROM {{a}} LEFT JOIN {{b}} ON {{on}} WHERE b.kind IS DISTINCT FROM 1",
    "SELECT a.id, a.amount FROM {a} WHERE EXISTS (SELECT FROM {b} WHERE {on})",
    "SELECT a.id, a.token FROM {a} WHERE NOT EXISTS (SELECT FROM {b} WHERE {on})",
    "SELECT a.id, b.hi FROM {a} LEFT JOIN {b} ON a.n = b.id AND {on}",
    "SELECT a.id, b.day FROM {a} JOIN {b} ON a.hi = b.id AND {on}",
    "SELECT 1 FROM {a} JOIN {b} ON {on}",
]
FULL_FORMS = [f"{PAIRS} FROM {{a}} {kind} JOIN {{b}} ON {{on}}" for kind in ("RIGHT", "FULL")]

# Digests of a query's rows.  The first two leave the join free to reorder them.
UNORDERED = "SELECT count(*), sum(hash_record_extended(q, 0)) FROM ({} OFFSET 0) q"
ORDERED = "SELECT md5(string_agg(hash_record(q)::text, '')) FROM ({} OFFSET 0) q"
LIMITED = "SELECT md5(string_agg(q::text, '')) FROM ({} LIMIT {limit}) q"

LOOPS = "SET enable_nestloop = on; SET enable_hashjoin = off; SET enable_mergejoin = off"
MERGES = "SET enable_nestloop = off; SET enable_hashjoin = off; SET enable_mergejoin = on"
HASHES = "SET enable_nestloop = off; SET enable_hashjoin = on; SET enable_mergejoin = off"


def setUpModule():
    columns = ", ".join(f"{recipe} AS {name}" for name, recipe in COLUMNS.items())
    with connect() as admin:
        admin.execute(
            """CREATE EXTENSION hwc;
            CREATE FUNCTION same(n int) RETURNS int IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql
                COST 1 AS 'BEGIN RETURN n + 0 / (n - 1005); END'"""
        )
        for salt, (table, (rows, claimed)) in enumerate({**TABLES, **LONG}.items()):
            admin.execute(
                f"""CREATE TABLE {table} WITH (autovacuum_enabled = off) AS SELECT {columns}
                FROM generate_series(1, {rows}) i, abs(hashint4(i * 8 + {salt}) % 400) h,
                    abs(hashint4(-i * 8 - {salt}) % 400) r;
                CREATE UNIQUE INDEX ON {table} (id);
                CREATE INDEX ON {table} (n DESC, kind);
                ANALYZE {table};
                UPDATE pg_class SET reltuples = {claimed} WHERE oid = '{table}'::regclass"""
            )


class LoopJoins(unittest.TestCase):
    def setUp(self):
        self.random = random.Random(SEED)
        self.connection = self.enterContext(connect("hwc"))
        self.connection.execute(
            f"""{SERIAL}; {LOOPS}; SET hwc.force = on; SET hwc.enable_replan = off;
            SET enable_indexscan = off; SET enable_bitmapscan = off; SET enable_memoize = off;
            SET enable_hashagg = off; SET hash_mem_multiplier = 1;
            SET timezone = 'America/New_York'"""
        )

    def rows(self, query, enable):
        """A cursor's statement takes no risk, so it shows what the node itself avoids."""
        self.connection.execute(f"SET hwc.enable = {enable}")
        if not query.startswith("DECLARE"):
            return self.connection.execute(query).fetchall()
        with self.connection.transaction():
            self.connection.execute(query)
            return self.connection.execute("FETCH ALL c").fetchall()

    def joins(self, query):
        plan = value(self.connection, f"EXPLAIN (ANALYZE, TIMING off, FORMAT JSON) {query}")
        return [
            n for n in nodes_of(plan[0]["Plan"]) if n.get("Custom Plan Provider") == "HwcLoopJoin"
        ]

    def compare(self, query):
        """Returns whether stock has an answer, which hwc then has too, from the node."""
        try:
            expected = self.rows(query, "off")
        except psycopg.errors.DataError:
            return False
        settings = self.connection.execute(
            "SELECT name, setting FROM pg_settings WHERE name ~ 'enable_|work_mem' AND source = 'session'"
        ).fetchall()
        with self.subTest(seed=SEED, query=query, settings=settings):
            self.assertEqual(expected, self.rows(query, "on"))
        return "HwcLoopJoin" in str(self.connection.execute(f"EXPLAIN {query}").fetchall())

    def only_join(self, query):
        self.assertTrue(self.compare(query), query)
        (join,) = self.joins(query)
        return join

    def condition(self, depth=0):
        pick = self.random.choice
        kind = self.random.random() * (1 if depth < 2 else 0.6)
        if kind < 0.15:
            return pick(EQUALITIES)
        if kind < 0.6:
            return pick(SEARCHED).replace("{op}", "{}").format(*self.random.choices(["<", "<=", ">", ">="], k=2))  # fmt: skip
        return f"({self.condition(depth + 1)} {pick(['AND', 'OR'])} {self.condition(depth + 1)})"

    def join(self, forms, tables, on):
        pick = self.random.choice
        self.connection.execute(
            f"SET work_mem = '{pick(['64kB', '4MB'])}'; SET enable_material = {pick(['on', 'off'])}"
        )
        a, b = (pick(SOURCES).format(table) for table in tables)
        return pick(forms).format(a=f"{a} a", b=f"{b} b", on=on)

    def as_statement(self, query):
        return self.random.choice(["{}", "DECLARE c CURSOR FOR {}"]).format(query)

    def small_tables(self):
        tables = [self.random.choice(list(TABLES)), self.random.choice(["few", "tens", "tens"])]
        return self.random.sample(tables, 2)

    def test_nested_loops(self):
        compared = 0
        for _ in range(160 * ROUNDS):
            on = [self.condition(), *self.random.sample(FALLIBLE, self.random.choice([0, 0, 1]))]
            self.random.shuffle(on)
            query = self.join(FORMS, self.small_tables(), " AND ".join(on))
            digest = self.random.choice([UNORDERED, ORDERED, LIMITED])
            limit = self.random.choice([1, 3, 40, 900])

            # That lets the node take risks, but also lets the planner reorder the rows.
            replans = digest == UNORDERED and self.random.random() < 0.6
            self.connection.execute(f"SET hwc.enable_replan = {replans}")
            compared += self.compare(self.as_statement(digest.format(query, limit=limit)))
        self.assertGreater(compared, 60 * ROUNDS)

    def test_a_null_that_passes_also_matches_a_null(self):
        for op in ["<", ">="]:
            for null in ["a.kind IS NULL", "b.hi IS NULL", "a.kind IS NULL AND b.hi IS NULL"]:
                for a, b in [("tens", "many"), ("many", "tens")]:
                    on = f"a.kind {op} b.hi OR {null}"
                    join = self.only_join(f"SELECT count(b.id) FROM {a} a LEFT JOIN {b} b ON {on}")
                    self.assertIn("an index of", join["Run-Time Choice"])

    def test_ranges_that_cannot_be_hashed(self):
        self.connection.execute("CREATE TYPE pg_temp.prices AS RANGE (subtype = money)")
        side = "(SELECT id, pg_temp.prices(n::money, NULL) AS r FROM tens OFFSET 0)"
        self.only_join(f"SELECT count(b.id) FROM {side} a LEFT JOIN {side} b USING (r)")
        self.connection.execute(MERGES)
        query = f"SELECT count(b.id) FROM {side} a JOIN {side} b USING (r) GROUP BY r ORDER BY r"
        self.assertEqual(self.rows(query, "off"), self.rows(query, "on"))

    def test_sides_that_do_not_fit(self):
        for _ in range(8 * ROUNDS):
            on = "a.id <= 300 AND " + self.random.choice(["a.n = b.id", "a.n BETWEEN b.n AND b.hi"])
            query = self.join(FORMS, ["many", "many"], on)
            self.connection.execute("SET work_mem = '64kB'")
            self.compare(self.random.choice([UNORDERED, ORDERED]).format(query))

        query = "SELECT a.id, b.other FROM many a LEFT JOIN long b ON a.n = b.n AND a.id < 200"
        join = self.only_join(ORDERED.format(query))
        self.assertIn("do not fit in memory", join["Run-Time Choice"])
        self.assertGreater(join["Spills"], 0)

    def test_merge_joins(self):
        self.connection.execute(MERGES)
        compared = 0
        for _ in range(50 * ROUNDS):
            pick = self.random.choice
            self.connection.execute(
                f"""SET enable_indexscan = {pick(["on", "off"])}; SET enable_sort = {pick(["on", "off"])};
                SET enable_hashjoin = {pick(["on", "off"])}; SET hwc.enable_replan = {pick(["on", "off"])}"""
            )
            tables = self.random.choices([*TABLES, "many", "many"], k=2)
            on = [pick([*EQUALITIES, *["a.n = b.n", "a.n = b.n AND a.kind = b.kind"] * 5])]
            if self.random.random() < 0.3:
                tables, on = self.random.sample(["many", *LONG], 2), ["a.id = b.id", "a.n = b.id"]
                on = [pick(on)]
            on += pick([[], [], [self.condition()], [pick(FALLIBLE)]])
            query = self.join(FORMS + FULL_FORMS, tables, " AND ".join(on))
            compared += self.compare(self.as_statement(UNORDERED.format(query)))
        self.assertGreater(compared, 5 * ROUNDS)

    def test_merge_join_keeps_the_outer_order(self):
        self.connection.execute(f"{MERGES}; SET enable_indexscan = on; SET enable_sort = off")
        for kind in ["JOIN", "LEFT JOIN"]:
            for memory, digest in [("64kB", ORDERED), ("4MB", ORDERED), ("4MB", LIMITED)]:
                self.connection.execute(f"SET work_mem = '{memory}'")
                query = f"""SELECT a.n, a.kind, a.id, b.letters
                    FROM long a {kind} (SELECT * FROM many WHERE id < 400 ORDER BY n DESC) b USING (n)
                    ORDER BY a.n DESC, a.kind"""
                self.assertIn("Merge Cond", self.only_join(digest.format(query, limit=2500)))

    def test_merge_join_stops_early(self):
        self.connection.execute(f"{MERGES}; SET enable_indexscan = on; SET enable_sort = off")
        for sides in ["tens a JOIN long b", "long a JOIN tens b", "tens a LEFT JOIN long b"]:
            join = self.only_join(f"SELECT count(a.n), count(b.n) FROM {sides} USING (id)")
            self.assertLess(max(child["Actual Rows"] for child in join["Plans"]), 2100)

    def test_sorts_give_way_to_hashing(self):
        self.connection.execute(f"{MERGES}; SET enable_hashjoin = on")
        for kind in ["JOIN", "LEFT JOIN", "FULL JOIN"]:
            query = f"""SELECT count(*), sum(a.id), sum(b.id)
                FROM (SELECT id, n % 50 AS n FROM many OFFSET 0) a {kind} (SELECT id, hi FROM many OFFSET 0) b ON a.n = b.hi"""
            self.connection.execute("UPDATE pg_class SET reltuples = 1e6 WHERE relname = 'many'")
            self.addCleanup(self.connection.execute, "UPDATE pg_class SET reltuples = 2 WHERE relname = 'many'")  # fmt: skip
            self.connection.execute("SET hwc.enable = off")
            self.assertIn("Merge", str(self.connection.execute(f"EXPLAIN {query}").fetchall()))
            self.compare(query)
            plan = str(self.connection.execute(f"EXPLAIN VERBOSE {query}").fetchall())
            self.assertIn("HwcRadixJoin", plan)
            self.assertNotIn("Sort", plan)

    def test_intervals_within_a_hash_key(self):
        self.connection.execute(
            f"{HASHES}; SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0"
        )
        on = "a.kind = b.kind AND a.n >= b.n AND a.n < b.hi"
        for kind, workers, memory in [
            ("JOIN", 0, "4MB"), ("JOIN", 2, "4MB"), ("LEFT JOIN", 0, "128kB"), ("FULL JOIN", 0, "4MB"),
        ]:  # fmt: skip
            self.connection.execute(
                f"SET max_parallel_workers_per_gather = {workers}; SET work_mem = '{memory}'"
            )
            a, b = (f"(SELECT * FROM long WHERE id {each})" for each in ("< 3000", "> 7500"))
            self.only_join(f"SELECT count(*), sum(a.id), sum(b.id) FROM {a} a {kind} {b} b ON {on}")

    def test_rescans(self):
        for on in [
            "a.n = b.n + t AND a.id > t",
            "a.n BETWEEN b.n AND b.hi AND a.id < t * 9",
            "a.n = b.n AND b.id > t * 9",
            "(a.n = b.n OR a.id = b.id - t)",
        ]:
            for settings in [LOOPS, MERGES]:
                self.connection.execute(settings)
                for form in FORMS[1], FORMS[4]:
                    query = form.format(a="tens a", b="many b", on=on)
                    for digest in UNORDERED.replace("count(*), ", ""), LIMITED:
                        if digest == LIMITED and settings == MERGES:
                            continue
                        each = digest.format(query, limit=20)
                        self.compare(f"SELECT t, ({each}) FROM generate_series(0, 3) t")

    def test_inner_side_waits_for_an_outer_row(self):
        query = "SELECT count(b.n) FROM none a LEFT JOIN (SELECT 1 / (id - 1) AS n FROM tens OFFSET 0) b ON a.n < b.n"
        self.assertEqual(self.only_join(query)["Plans"][1]["Actual Loops"], 0)

    def test_choices(self):
        query = "SELECT count(b.id) FROM {} a LEFT JOIN {} b ON {}"
        for outer, inner, on, choice in [
            ("many", "tens", "a.n = b.n OR a.id = b.hi", "an index of 60 inner rows"),
            ("tens", "many", "a.n < b.n", "an index of 60 outer rows"),
            ("tens", "many", "b.range @> a.n", "an index of 60 outer rows"),
            ("one", "many", "a.n = b.n", "comparing them costs less"),
            ("tens", "tens", "a.n <> b.n", "no condition can be searched for"),
        ]:
            self.assertIn(choice, self.only_join(query.format(outer, inner, on))["Run-Time Choice"])

    def test_estimates_of_one_row_are_not_believed(self):
        self.connection.execute("RESET ALL; SET hwc.enable_replan = off")
        query = """WITH c AS MATERIALIZED (SELECT id, n, kind FROM long WHERE id < 1500)
            SELECT count(*) FROM c a JOIN c b ON a.id = b.id + 1
            WHERE a.n / 1000 = 0 AND a.kind / 9 = 0 AND b.n / 1000 = 0 AND b.kind / 9 = 0"""
        join = self.only_join(query)
        self.assertLess(join["Rows Removed by Join Filter"], 100)


if __name__ == "__main__":
    main()
