#!/usr/bin/python3
"""HwcScan below a hash join, which looks the join's keys up in an index where they prove few."""

import os
import random
import unittest

import psycopg
from support import SERIAL, connect, main, nodes_of, value

SEED = int(os.environ.get("HWC_TEST_SEED", "1"))
ROWS = 40000
LOOKS_UP = "look-ups in place of a pass"
GIVES_UP = "a pass in place of look-ups"

# Each is made from the row's number i, and from a random number h below 8000.
COLUMNS = {
    "id": "i",
    "run": "(i / 4)::int8",
    "wide": "h * 4294967296 + h % 2",
    "small": "nullif(h - 4000, 7)::int2",
    "skewed": "CASE WHEN i IN (1, 3, 5) OR i % 20 = 1 THEN h ELSE 0 END",
    "kind": "i % 3",
    "day": "date '1999-01-01' + h",
    "unsigned": "(2147480000 + h::int8)::oid",
    "word": "nullif('word ' || h, 'word 3')",
    "letters": "h::text::char(6)",
    "token": "md5(h::text)::uuid",
    "amount": "round(h / 4, i % 3)",
    "pad": "repeat('x', 150)",
}
INDEXES = [
    "id", "run DESC", "wide", "small, day", "skewed", "kind, day", "unsigned", "word", "letters",
    "token", "amount",
]  # fmt: skip
KEYS = [
    *(f"f.{c} = d.{c}" for c in COLUMNS if c not in ("kind", "pad")),
    "f.small = d.small AND f.day = d.day",
    "f.day = d.day AND f.kind = d.kind",
    "f.day = d.day AND f.kind = 1",
    "f.small = d.wide",
    "f.id = d.run",
    "f.word::char(9) = d.word::char(9)",
    "f.letters = d.small::text",
]
RESTRICTIONS = ["d.id = 77", "d.id < 12", "d.id % 1999 = 0", "d.id % 499 = 1", "d.id % 41 = 1"]
CONDITIONS = ["true", "true", "f.small > 500", "f.word LIKE '%1%'", "9 / f.id < 1"]
FORMS = [
    "SELECT f.id, f.word, f.amount, d.id FROM {f} JOIN {d} ON {on}",
    "SELECT count(*) FROM {f} JOIN {d} ON {on}",
    "SELECT f.id, d.id FROM {f} RIGHT JOIN {d} ON {on}",
    "SELECT f.id, d.id FROM {f} LEFT JOIN {d} ON {on} AND d.id = 77",
    "SELECT f.id, f.token FROM {f} WHERE EXISTS (SELECT FROM {d} WHERE {on})",
    "SELECT d.id FROM {d} WHERE NOT EXISTS (SELECT FROM {f} WHERE {on})",
    "SELECT f.id, d.id, e.word FROM {f} JOIN dim e ON f.run = e.id JOIN {d} ON {on}",
    "SELECT count(*) FROM (SELECT f.id FROM {f} JOIN {d} ON {on} LIMIT 7) l",
    "SELECT n, (SELECT sum(f.id) FROM {f} JOIN {d} ON {on} AND d.id % 3 = n) FROM turns",
    "SELECT n, (SELECT sum(f.id + d.id) FROM {f} JOIN {d} ON {on} AND f.kind <> n) FROM turns",
]
SETTINGS = {
    "work_mem": ["64kB", "4MB", "4MB"],
    "hwc.enable_cache": ["on", "off", "off"],
    "max_parallel_workers_per_gather": ["0"] * 7 + ["2"],
}
FEW_KEYS = "SELECT f.id, f.word FROM {} f JOIN dim d USING (small) WHERE d.id < 4"


def setUpModule():
    columns = ", ".join(f"{recipe} AS {name}" for name, recipe in COLUMNS.items())
    with connect() as admin:
        admin.execute("CREATE EXTENSION hwc")
        admin.execute("CREATE VIEW turns AS SELECT generate_series(0, 2) AS n")
        for table, rows in [("fact", ROWS), ("dim", 4000)]:
            admin.execute(
                f"""CREATE TABLE {table} WITH (autovacuum_enabled = off, fillfactor = 90) AS
                SELECT {columns} FROM generate_series(1, {rows}) i, abs(hashint4(i) % 8000) h"""
            )
        for columns in INDEXES:
            admin.execute(f"CREATE INDEX ON fact ({columns})")
        admin.execute("VACUUM ANALYZE fact, dim")
        admin.execute("UPDATE fact SET pad = 'y' WHERE id % 17 = 0 AND id < 9000")
        admin.execute("UPDATE fact SET small = small + 1 WHERE id % 19 = 0 AND id < 9000")
        admin.execute("DELETE FROM fact WHERE id % 23 = 0 AND id < 9000")


class LookUps(unittest.TestCase):
    def setUp(self):
        self.connection = self.enterContext(connect("hwc"))
        self.connection.execute(
            f"""{SERIAL}; SET hwc.force = on; SET hwc.enable_replan = off; SET enable_nestloop = off;
            SET enable_mergejoin = off; SET join_collapse_limit = 1; SET parallel_setup_cost = 0;
            SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
            SET hwc.enable_cache = off; SET cpu_index_tuple_cost = 10"""
        )

    def checksum(self, query, enable):
        self.connection.execute(f"SET hwc.enable = {enable}")
        return self.connection.execute(
            f"SELECT count(*), sum(hash_record_extended(q, 0)) FROM ({query} OFFSET 0) q"
        ).fetchone()

    def scans(self, query):
        plan = value(self.connection, f"EXPLAIN (ANALYZE, TIMING off, FORMAT JSON) {query}")
        return [n for n in nodes_of(plan[0]["Plan"]) if n.get("Alias", "").startswith("f")]

    def choices(self, query, note=""):
        """Compares the rows with stock's, and returns what the scans of "f" have chosen."""
        self.assertEqual(self.checksum(query, "off"), self.checksum(query, "on"), note + query)
        return [scan.get("Run-Time Choice", "").split(",")[0] for scan in self.scans(query)]

    def copy_of_fact(self, index=None):
        self.connection.execute(
            """CREATE TABLE copy WITH (autovacuum_enabled = off, fillfactor = 90) AS
                SELECT id, small, word, pad FROM fact WHERE id < 20000;
            ANALYZE copy"""
        )
        self.addCleanup(self.connection.execute, "DROP TABLE copy")
        if index:
            self.connection.execute(f"CREATE INDEX copy_index ON copy {index}")
        return FEW_KEYS.format("copy")

    def test_random_joins(self):
        draw = random.Random(SEED)
        seen = set()
        self.addCleanup(self.connection.execute, "ANALYZE fact")
        for turn in range(int(os.environ.get("HWC_TEST_ROUNDS", "60"))):
            settings = "".join(f"SET {name} = '{draw.choice(v)}'; " for name, v in SETTINGS.items())
            if turn % 10 == 0:
                settings += f"""UPDATE pg_statistic SET stadistinct = {draw.choice([-1, 0, 3, 8000])}
                    WHERE starelid = 'fact'::regclass; """
            self.connection.execute(settings)
            query = draw.choice(FORMS).format(
                f=f"(SELECT * FROM fact f WHERE {draw.choice(CONDITIONS)}) f",
                d=f"(SELECT * FROM dim d WHERE {draw.choice(RESTRICTIONS)}) d",
                on=draw.choice(KEYS[:4] + KEYS[5:]),
            )
            seen.update(self.choices(query, settings))
        self.assertLessEqual({"", LOOKS_UP}, seen)

    def test_every_kind_of_key(self):
        for on in KEYS[:4] + KEYS[5:-2]:
            if on != "f.day = d.day":
                with self.subTest(on):
                    query = f"SELECT f.id FROM fact f JOIN dim d ON {on} WHERE d.id < 4"
                    self.assertEqual(self.choices(query), [LOOKS_UP])

    def test_rows_keep_the_order_of_a_pass(self):
        query = "SELECT f.id FROM fact f JOIN dim d USING (small) WHERE d.id < 30 AND f.id > 9000"
        self.assertEqual(self.choices(query), [LOOKS_UP])
        looked_up = self.connection.execute(query).fetchall()
        self.connection.execute("SET hwc.enable_index = off")
        self.assertEqual(self.choices(query), [""])
        self.assertEqual(self.connection.execute(query).fetchall(), looked_up)

    def test_a_common_key_sends_the_scan_back_to_its_pass(self):
        query = "SELECT f.id FROM fact f JOIN dim d USING (skewed) WHERE d.id IN ({})"
        self.assertEqual(self.choices(query.format("1, 3, 5")), [LOOKS_UP])
        self.assertEqual(self.choices(query.format("1, 2, 5")), [GIVES_UP])

    def test_the_best_of_several_filters_is_taken(self):
        query = """SELECT f.id FROM fact f JOIN dim d ON f.small = d.small AND d.id < 100
            JOIN dim e ON f.token = e.token AND e.id = 3"""
        self.assertEqual(self.choices(query), [LOOKS_UP])

    def test_workers_return_each_row_once(self):
        self.connection.execute("SET max_parallel_workers_per_gather = 2")
        for cache, shared_build in [("off", "on"), ("off", "off"), ("on", "on"), ("on", "off")]:
            self.connection.execute(
                f"""SET hwc.enable_cache = {cache}; SET enable_parallel_hash = {shared_build};
                SET parallel_leader_participation = {shared_build}"""
            )
            self.choices(FEW_KEYS.format("fact"))
            self.assertTrue(self.scans(FEW_KEYS.format("fact"))[0]["Parallel Aware"])

    def test_a_parallel_scan_without_workers(self):
        self.connection.execute("SET max_parallel_workers_per_gather = 1")
        self.connection.execute("SET max_parallel_workers = 0")
        for cache in ["off", "on"]:
            self.connection.execute(f"SET hwc.enable_cache = {cache}; SELECT hwc_cache('fact')")
            query = "SELECT f.id FROM fact f JOIN dim d USING (id) WHERE d.id IN (5, 3999)"
            self.assertEqual(self.choices(query), [LOOKS_UP])
            self.assertTrue(self.scans(query)[0]["Parallel Aware"])

    def test_a_cached_table(self):
        self.connection.execute("SET hwc.enable_cache = on; SELECT hwc_cache('fact')")
        query = "SELECT f.id FROM fact f JOIN dim d USING (small) WHERE d.id < {}"
        self.assertEqual(self.choices(query.format(3)), [LOOKS_UP])
        self.assertEqual(self.choices(query.format(200)), [""])
        self.connection.execute("SET hwc.enable_cache = off")
        self.assertEqual(self.choices(query.format(100)), [LOOKS_UP])

    def test_settings_keep_the_pass(self):
        for setting in [
            "SET LOCAL enable_indexscan = off",
            "SET LOCAL enable_bitmapscan = off",
            "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE",
        ]:
            with self.subTest(setting), self.connection.transaction():
                self.connection.execute(setting)
                self.assertEqual(self.choices(FEW_KEYS.format("fact")), [""])

    def test_indexes_that_lack_rows_are_not_used(self):
        query = self.copy_of_fact("(small) WHERE id > 100")
        self.connection.execute("CREATE INDEX ON copy USING hash (small)")
        self.connection.execute("CREATE INDEX ON copy ((small + 0), small)")
        with self.assertRaises(psycopg.errors.UniqueViolation):
            self.connection.execute("CREATE UNIQUE INDEX CONCURRENTLY ON copy (small)")
        self.assertEqual(self.choices(query), [""])

    def test_an_index_that_is_newer_than_the_snapshot(self):
        query = self.copy_of_fact()
        with connect() as other, self.connection.transaction():
            self.connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
            other.execute("UPDATE copy SET small = small + 1 WHERE id < 3")
            other.execute("CREATE INDEX ON copy (small)")
            self.assertEqual(self.choices(query), [""])

    def test_a_prepared_plan_depends_on_no_index(self):
        self.connection.execute(f"PREPARE few AS {self.copy_of_fact('(small)')}")
        self.assertIn("Run-Time Choice", self.scans("EXECUTE few")[0])
        rows = self.connection.execute("EXECUTE few").fetchall()
        self.connection.execute("DROP INDEX copy_index")
        self.assertEqual(self.connection.execute("EXECUTE few").fetchall(), rows)

    def test_row_security(self):
        query = self.copy_of_fact("(small)")
        with self.connection.transaction(force_rollback=True):
            self.connection.execute(
                """CREATE ROLE reader; GRANT SELECT ON copy, dim TO reader;
                ALTER TABLE copy ENABLE ROW LEVEL SECURITY;
                CREATE POLICY early ON copy USING (id < 9000); SET LOCAL ROLE reader"""
            )
            self.assertEqual(self.choices(query), [LOOKS_UP])

    def test_each_partition_chooses_for_itself(self):
        self.connection.execute(
            """CREATE TABLE parts (id int, small int2, word text, pad text) PARTITION BY RANGE (id);
            CREATE TABLE low (pad text, word text, small int2, id int);
            ALTER TABLE parts ATTACH PARTITION low FOR VALUES FROM (0) TO (20000);
            CREATE TABLE high PARTITION OF parts DEFAULT;
            INSERT INTO parts SELECT id, small, word, pad FROM fact;
            CREATE INDEX ON low (small); ANALYZE parts"""
        )
        self.addCleanup(self.connection.execute, "DROP TABLE parts")
        self.assertEqual(self.choices(FEW_KEYS.format("parts")), [LOOKS_UP, ""])


if __name__ == "__main__":
    main()
