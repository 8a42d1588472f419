#!/usr/bin/python3
"""What the cache takes in, and what it keeps under pressure, when nothing but queries fill it."""

import random
import subprocess

from support import connect, main
from support.cache_memory import (
    KB,
    CacheCase,
    cached,
    create_table,
    pages_of,
    scan,
    set_cache_size,
    status,
)

# Two columns of 8 bytes take about 700 kB of these tables, and 2.8 MB of "large".
TABLES = ("x", "y", "z")
TWO = "sum(a), sum(b)"
ROOM_FOR_ONE_TABLE = 800


def setUpModule():
    with connect() as db:
        for name in TABLES:
            create_table(db, name)
        create_table(db, "large", 160_000)


class Policy(CacheCase):
    def limit_to(self, kilobytes):
        set_cache_size(self.db, f"{kilobytes}kB")
        self.limit = kilobytes * KB

    def share(self, table, outputs=TWO):
        """Scans a table, and returns the share of it that came from the cache."""
        pages = scan(self.db, table, outputs)
        self.assertLessEqual(self.used(), self.limit)
        return pages / pages_of(self.db, table)

    def shares(self, times, *arguments):
        return [self.share(*arguments) for _ in range(times)]

    def test_the_second_scan_fills_the_columns_that_it_reads(self):
        self.assertEqual((scan(self.db, "x", TWO), self.used()), (0, 0))
        self.assertEqual(scan(self.db, "x", TWO), 0)
        pages = pages_of(self.db, "x")
        self.assertEqual(cached(self.db), {"x.a": pages, "x.b": pages})
        self.assertEqual(scan(self.db, "x", TWO), pages)

        scan(self.db, "x", "sum(c)")
        self.assertNotIn("x.c", cached(self.db))
        scan(self.db, "x", "sum(c)")
        self.assertIn("x.c", cached(self.db))

    def test_long_strings_wait_until_earlier_scans_have_paid_for_them(self):
        for table, analyze in (("analysed", "ANALYZE"), ("fresh", "")):
            with self.subTest(table):
                self.sql(
                    f"""CREATE TABLE {table} WITH (autovacuum_enabled = off) AS
                    SELECT repeat(md5(i::text), 3) AS t FROM generate_series(1, 14000) i"""
                )
                self.sql(f"VACUUM {analyze} {table}")
                for _ in range(6):
                    scan(self.db, table, "count(t)")
                self.assertNotIn(f"{table}.t", cached(self.db))
                pages = [scan(self.db, table, "count(t)") for _ in range(60)]
                self.assertEqual(pages[-1], pages_of(self.db, table))

    def test_no_expression_is_filled_for_long_strings_that_the_query_skips(self):
        self.sql(
            """CREATE TABLE letter WITH (autovacuum_enabled = off) AS
            SELECT i % 10 AS k, repeat(md5(i::text), 50) AS t FROM generate_series(1, 4000) i"""
        )
        self.sql("VACUUM ANALYZE letter")
        for _ in range(5):
            self.sql("SELECT count(*) FROM letter WHERE k = 0 AND upper(t) LIKE 'A%'")
        self.assertNotIn("letter.t", cached(self.db))

    def test_small_partitions_pool_their_gains(self):
        self.sql("CREATE TABLE parted (t text) PARTITION BY HASH (t)")
        for i in range(12):
            bounds = f"FOR VALUES WITH (MODULUS 12, REMAINDER {i})"
            self.sql(f"CREATE TABLE part{i} PARTITION OF parted {bounds}")
        self.sql("INSERT INTO parted SELECT md5(i::text) FROM generate_series(1, 60000) i")
        self.sql("VACUUM ANALYZE parted")
        for _ in range(2):
            self.sql("SELECT count(t) FROM parted")
        self.assertIn(len(cached(self.db)), range(1, 12))

    def test_a_single_query_and_a_dump_evict_nothing(self):
        self.limit_to(ROOM_FOR_ONE_TABLE)
        self.shares(2, "x")
        before = cached(self.db)
        for table in ("y", "z", "large"):
            self.share(table, "sum(a), sum(b), sum(c), sum(small)")
        dump = ["pg_dump", "--table=y", "--dbname=options='-c session_preload_libraries=hwc'"]
        for options in ([], [], ["--rows-per-insert=1000"]):
            subprocess.run(dump + options, stdout=subprocess.DEVNULL, check=True)
        self.assertEqual(cached(self.db), before)
        self.assertEqual(self.share("x"), 1)

    def test_the_column_that_is_scanned_more_stays(self):
        self.limit_to(ROOM_FOR_ONE_TABLE)
        self.shares(2, "y")
        for _ in range(4):
            often = self.shares(6, "x")
            self.share("y")
        self.assertEqual(often, [1] * 6)

    def test_the_column_that_saves_more_for_its_bytes_stays(self):
        self.limit_to(ROOM_FOR_ONE_TABLE)
        self.shares(3, "x")
        for _ in range(6):
            self.share("x")
            narrow = self.share("large", "sum(small)")
        self.assertEqual(narrow, 1)

    def test_a_new_workload_displaces_an_old_one(self):
        self.limit_to(ROOM_FOR_ONE_TABLE)
        self.assertEqual(self.shares(40, "x")[-1], 1)
        self.assertEqual(self.shares(10, "y")[-1], 1)

    def test_equals_do_not_take_turns(self):
        self.limit_to(ROOM_FOR_ONE_TABLE)
        rounds = [(self.share("x"), self.share("y"), self.share("z")) for _ in range(12)]
        self.assertEqual(set(rounds[3:]), {rounds[3]})
        self.assertGreaterEqual(sum(rounds[3]), 1)

    def test_a_table_that_is_larger_than_the_cache(self):
        self.limit_to(1500)
        shares = self.shares(8, "large")
        self.assertEqual(set(shares[2:]), {shares[2]})
        self.assertGreater(shares[2], 0.4)
        self.assertRegex(status(self.db)[1], "^too small")

    def test_random_work_stays_within_the_limit(self):
        draw = random.Random(1)
        stock = self.connect()
        self.limit_to(1100)
        for _ in range(60):
            table = draw.choice(TABLES)
            outputs = ", ".join(f"sum({c})" for c in draw.sample(["a", "b", "c", "small"], 2))
            query = f"SELECT {outputs} FROM {table}"
            if draw.random() < 0.1:
                self.limit_to(draw.randrange(1, 100) * 20 + 1)
            self.share(table, outputs)
            self.assertEqual(self.sql(query).fetchall(), stock.execute(query).fetchall())


if __name__ == "__main__":
    main()
