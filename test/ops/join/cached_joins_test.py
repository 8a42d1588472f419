#!/usr/bin/python3
"""Joins of cached tables: their key filters, and keys that arrive in dictionaries."""

import os
import random
import unittest

from support import SERIAL, connect, main, nodes_of, value

SEED = int(os.environ.get("HWC_TEST_SEED", "1"))

# Each is made from the row's number i, and from a random number h below 3000.
COLUMNS = {
    "id": "i",
    "run": "(i / 4)::int8",
    "dense": "h",
    "small": "nullif(h % 200 - 100, 7)::int2",
    "sparse": "hashint4(h)",
    "extreme": "CASE WHEN h % 2 = 0 THEN 9223372036854775807 - h ELSE h - 9223372036854775807 END",
    "unsigned": "(2147483000 + i::int8 / 3)::oid",
    "day": "CASE WHEN i NOT BETWEEN 5000 AND 8000 THEN date '1999-01-01' + i / 20 END",
    "word": "nullif('a word that is number ' || (h + i / 50) % 400, 'a word that is number 3')",
    "letters": "(h % 90)::text::char(4)",
    "unique_text": "md5(i::text)",
    "token": "md5((h % 300)::text)::uuid",
    "amount": "(h / 4.0)::numeric(10, 2)",
    "price": "(nullif(67108860 + h % 8, 67108861) * (1 - h % 3) / 100.0)::numeric(12, 2)",
    "list": "ARRAY[h % 40, h % 7]",
}
SELECTIVE = ["id", "run", "dense", "sparse", "extreme", "unsigned", "unique_text", "amount"]
SAME_VALUES = [("dense", "run"), ("run", "id"), ("small", "dense"), ("id", "dense")]

RESTRICTIONS = [
    "{0}.id % 97 = 0",
    "{0}.id BETWEEN 700 AND 760",
    "{0}.id IN (1, 1500, 2999)",
    "{0}.dense < 60",
    "{0}.id % 31 = 0 AND {0}.id > 2000",
]
CONDITIONS = ["true", "true", "f.dense > 500", "f.id < 9000", "f.word LIKE '%1%'", "9 / f.id < 1"]
FORMS = [
    "SELECT f.id, f.word, d.id, d.word, d.amount, d.price, d.unique_text FROM {f} JOIN {d} ON {on}",
    "SELECT f.letters, d.token, count(*) FROM {f} JOIN {d} ON {on} GROUP BY 1, 2",
    "SELECT f.id, f.list, d.id FROM {f} LEFT JOIN {d} ON {on}",
    "SELECT f.id, f.amount, f.price, d.id, d.letters FROM {f} RIGHT JOIN {d} ON {on}",
    "SELECT f.id, d.id FROM {f} FULL JOIN {d} ON {on}",
    "SELECT f.id, f.token FROM {f} WHERE EXISTS (SELECT FROM {d} WHERE {on})",
    "SELECT f.id FROM {f} WHERE NOT EXISTS (SELECT FROM {d} WHERE {on})",
    "SELECT d.id, d.word FROM {d} WHERE EXISTS (SELECT FROM {f} WHERE {on})",
    "SELECT d.id FROM {d} WHERE NOT EXISTS (SELECT FROM {f} WHERE {on})",
    "SELECT f.id, d.id, e.word FROM {f} JOIN dim e ON f.dense = e.id JOIN {d} ON {on}",
    "SELECT f.id, d.id, e.id FROM {f} LEFT JOIN dim e ON f.run = e.id JOIN {d} ON {on}",
    "SELECT f.id, d.id, e.id FROM {f} FULL JOIN dim e ON f.run = e.id JOIN {d} ON {on}",
    "SELECT n, (SELECT sum(f.id) FROM {f} JOIN {d} ON {on} AND d.id % 3 = n) FROM turns",
    "SELECT n, (SELECT sum(f.id + d.id) FROM {f} JOIN {d} ON {on} AND f.id % 3 = n) FROM turns",
]
SETTINGS = {
    "work_mem": ["64kB", "4MB", "4MB"],
    "hwc.simd": ["portable", "auto", "auto"],
    "hwc.join_strategy": ["auto", "auto", "auto", "radix", "single"],
    "max_parallel_workers_per_gather": ["0"] * 7 + ["2"],
}

# An equality whose hash function counts its calls, and fails for one value.
FUSSY_OPERATOR = """
CREATE SEQUENCE hashed;
CREATE FUNCTION fussy_equal(text, text) RETURNS bool
    LANGUAGE internal IMMUTABLE STRICT AS 'texteq';
CREATE FUNCTION fussy_hash(word text) RETURNS int LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    PERFORM nextval('hashed');
    ASSERT word <> 'a word that is number 5';
    RETURN hashtext(word COLLATE "C") % 50;
END $$;
CREATE OPERATOR === (FUNCTION = fussy_equal, LEFTARG = text, RIGHTARG = text, COMMUTATOR = ===,
                     HASHES);
CREATE OPERATOR CLASS fussy FOR TYPE text USING hash AS OPERATOR 1 ===, FUNCTION 1 fussy_hash
"""


def setUpModule():
    columns = ", ".join(f"{recipe} AS {name}" for name, recipe in COLUMNS.items())
    with connect() as admin:
        admin.execute("CREATE EXTENSION hwc")
        admin.execute(FUSSY_OPERATOR)
        admin.execute("CREATE VIEW turns AS SELECT generate_series(0, 2) AS n")
        for table, rows in [("fact", 20000), ("dim", 3000)]:
            admin.execute(
                f"""CREATE TABLE {table} WITH (autovacuum_enabled = off) AS SELECT {columns}
                FROM generate_series(1, {rows}) i, abs(hashint4(i + {rows}) % 3000) h"""
            )
        admin.execute("VACUUM ANALYZE fact, dim")
        admin.execute("SELECT hwc_cache('fact'), hwc_cache('dim')")


def random_query(draw):
    keys = [(name, name) for name in draw.sample(list(COLUMNS), draw.choice([1, 1, 1, 2, 3]))]
    if draw.random() < 0.2:
        keys[0] = draw.choice(SAME_VALUES)
    restrictions = RESTRICTIONS + (["true"] * 2 if keys[0][1] in SELECTIVE else [])
    on = " AND ".join(f"f.{outer} = d.{inner}" for outer, inner in keys)
    return draw.choice(FORMS).format(
        f=f"(SELECT * FROM fact f WHERE {draw.choice(CONDITIONS)}) f",
        d=f"(SELECT * FROM dim d WHERE {draw.choice(restrictions).format('d')}) d",
        on=on + draw.choice(["", "", "", " AND f.id % 5 <> d.id % 5"]),
    )


class CachedJoins(unittest.TestCase):
    def setUp(self):
        self.connection = connect("hwc")
        self.addCleanup(self.connection.close)
        self.connection.execute(
            f"""{SERIAL}; SET hwc.force = on; SET enable_nestloop = off; SET enable_mergejoin = off;
            SET join_collapse_limit = 1; SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
            SET min_parallel_table_scan_size = 0"""
        )

    def checksum(self, query, enable):
        self.connection.execute(f"SET hwc.enable = {enable}")
        return self.connection.execute(
            f"SELECT count(*), sum(hash_record_extended(q, 0)) FROM ({query} OFFSET 0) q"
        ).fetchone()

    def compare(self, query, note=""):
        """Returns hwc's joins, from the top down, and its first scan of the fact table."""
        self.assertEqual(self.checksum(query, "off"), self.checksum(query, "on"), note + query)
        plan = value(
            self.connection, f"EXPLAIN (ANALYZE, VERBOSE, TIMING off, FORMAT JSON) {query}"
        )
        nodes = list(nodes_of(plan[0]["Plan"]))
        joins = [node for node in nodes if node.get("Custom Plan Provider") == "HwcRadixJoin"]
        scans = [node for node in nodes if node.get("Relation Name") == "fact"]
        self.assertTrue(joins, note + query)
        for scan in scans:
            if scan["Actual Loops"] > 0:
                self.assertGreater(scan["Cached Pages"] + scan["Skipped Pages"], 0, note + query)
        return joins, scans[0]

    def test_random_joins(self):
        draw = random.Random(SEED)
        kinds = set()
        for _ in range(int(os.environ.get("HWC_TEST_ROUNDS", "150"))):
            settings = "".join(f"SET {name} = '{draw.choice(v)}'; " for name, v in SETTINGS.items())
            self.connection.execute(settings)
            joins, _ = self.compare(random_query(draw), settings)
            kinds |= {join.get("Key Filter") for join in joins}
        self.assertLessEqual({"none", "bitmap", "bloom"}, kinds)

    def test_bounds_skip_pages(self):
        for on, restriction, kind in [
            ("f.id = d.id", "d.id BETWEEN 2500 AND 2600", "range"),
            ("f.id = d.id * 6", "d.id IN (1, 1500, 3000)", "bitmap"),
            ("f.run = d.id AND f.word = d.word", "d.id % 1000 = 0", "bloom"),
        ]:
            with self.subTest(on):
                [join], scan = self.compare(
                    f"SELECT f.token FROM fact f JOIN dim d ON {on} WHERE {restriction}"
                )
                self.assertIn(join["Key Filter"], [kind, "bitmap"])
                self.assertGreater(scan["Skipped Pages"], scan["Cached Pages"])

    def test_a_condition_that_could_fail_is_skipped_only_if_the_statement_can_start_over(self):
        query = "SELECT f.id FROM fact f JOIN dim d USING (id) WHERE d.id < 9 AND 9 / f.id < 10"
        self.assertGreater(self.compare(query)[1]["Skipped Pages"], 0)
        self.connection.execute("SET hwc.enable_replan = off")
        self.assertEqual(self.compare(query)[1]["Skipped Pages"], 0)

    def test_filter_passes_through_a_join(self):
        _, scan = self.compare(
            """SELECT f.id, e.word FROM fact f LEFT JOIN dim e ON f.sparse = e.id
            JOIN dim d ON f.dense = d.id AND coalesce(e.id, 0) <> d.id WHERE d.id % 100 = 0"""
        )
        self.assertLess(scan["Actual Rows"], 5000)

    def test_only_entries_of_rows_are_hashed_and_only_once(self):
        query = """SELECT f.id, d.id FROM fact f JOIN dim d ON f.word === d.word
            WHERE f.word NOT LIKE '% 5' AND d.word NOT LIKE '% 5' AND d.id < 200"""
        self.compare(query)
        before = value(self.connection, "SELECT nextval('hashed')")
        self.checksum(query, "on")
        self.assertLess(value(self.connection, "SELECT nextval('hashed')") - before, 4000)


if __name__ == "__main__":
    main()
