#!/usr/bin/python3
"""Counts the buffers and reads of hwc's index and bitmap scans against stock's.

Each side has its own copy of the tables, since a scan marks dead entries for whoever comes next.
"""

import itertools
import unittest

from support import connect, main, value

SETTINGS = """SET hwc.force = on; SET hwc.enable_replan = off; SET jit = off;
    SET max_parallel_workers_per_gather = 0; SET synchronous_commit = on;
    SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_material = off;
    SET enable_memoize = off; SET enable_hashagg = off; SET enable_sort = off;
    SET enable_seqscan = off; SET enable_bitmapscan = off"""
BITMAPS = "SET enable_bitmapscan = on; SET enable_indexscan = off"
NO_VACUUM = "WITH (autovacuum_enabled = off)"


def buffers(plan):
    return sum(
        plan[f"{kind} {how} Blocks"] for kind in ("Shared", "Local") for how in ("Hit", "Read")
    )


class Twins(unittest.TestCase):
    def setUp(self):
        self.warnings = []
        self.addCleanup(self.assertEqual, self.warnings, [])
        self.stock, self.ours = (self.enterContext(connect("hwc")) for _ in range(2))
        for side, schema, enable in ((self.stock, "stock", "off"), (self.ours, "ours", "on")):
            side.execute(f"CREATE SCHEMA {schema}; SET search_path = {schema}; {SETTINGS}")
            side.execute(f"SET hwc.enable = {enable}")
            self.addCleanup(side.execute, f"DROP SCHEMA {schema} CASCADE")
            side.add_notice_handler(self.note)
        self.both(
            "CREATE TABLE probe AS SELECT i, i % 20 AS k, (i % 20)::text AS t "
            "FROM generate_series(1, 300) i",
            "ANALYZE probe",
        )

    def note(self, notice):
        """A leaked pin is a warning."""
        if notice.severity == "WARNING":
            self.warnings.append(notice.message_primary)

    def both(self, *statements):
        for statement, side in itertools.product(statements, (self.stock, self.ours)):
            side.execute(statement)

    def assert_no_more_buffers(self, query, node):
        stock, ours = (
            value(side, f"EXPLAIN (ANALYZE, BUFFERS, TIMING off, FORMAT JSON) {query}")[0]["Plan"]
            for side in (self.stock, self.ours)
        )
        self.assertIn(node, str(ours), query)

        # A semi or anti join tries several keys in turns, and so pins some pages again.
        factor = 1.5 if "EXISTS" in query else 1.1
        self.assertLessEqual(buffers(ours), factor * buffers(stock) + 25, query)

    def assert_same_rows(self, query):
        self.assertEqual(self.ours.execute(query).fetchall(), self.stock.execute(query).fetchall())

    def check(self, query, node):
        self.assert_same_rows(query)
        self.assert_no_more_buffers(query, node)


class DeadEntries(Twins):
    def test_every_path_marks_them(self):
        queries = (
            "SELECT count(pad) FROM queue WHERE id < 5500",
            "SELECT count(*) FROM queue WHERE k = 3",
            "SELECT count(*) FROM (SELECT k FROM queue WHERE k IN (4, 5) ORDER BY k DESC OFFSET 0) s",
            "SELECT count(pad) FROM probe LEFT JOIN queue ON queue.k = probe.k WHERE i IN (6, 7)",
            "SELECT count(pad) FROM probe LEFT JOIN queue ON id = i",
            "SELECT count(*) FROM probe WHERE NOT EXISTS (SELECT FROM queue WHERE k = probe.k)",
            "SELECT count(*) FROM probe WHERE NOT EXISTS (SELECT FROM queue WHERE t = probe.t)",
        )
        for persistence in ("", "UNLOGGED", "TEMP"):
            self.both(
                f"""CREATE {persistence} TABLE queue {NO_VACUUM} AS
                    SELECT id, id % 20 AS k, (id % 20)::text AS t, repeat('x', 50) AS pad
                    FROM generate_series(1, 6000) id ORDER BY hashint4(id)""",
                "CREATE UNIQUE INDEX ON queue (id)",
                "CREATE INDEX ON queue (k); CREATE INDEX ON queue (t)",
                "VACUUM ANALYZE queue",
                "DELETE FROM queue WHERE id % 1000 > 3 OR id % 20 > 1",
            )
            for query in queries:
                with self.subTest(query, persistence=persistence):
                    self.check(query, "HwcIndexScan")
            self.both("DROP TABLE queue")

    def test_live_members_of_a_posting_list_stay(self):
        self.both(
            f"CREATE TABLE queue {NO_VACUUM} AS SELECT id, id % 20 AS k FROM generate_series(1, 6000) id",
            "CREATE INDEX ON queue (k)",
            "VACUUM ANALYZE queue",
            "DELETE FROM queue WHERE id / 20 <> 15 * k",
        )
        for query in 2 * (
            "SELECT count(*) FROM probe WHERE NOT EXISTS (SELECT FROM queue WHERE k = probe.k AND id < i)",
            "SELECT sum(id) FROM (SELECT id FROM queue WHERE k >= 0 LIMIT 15) s",
            "SELECT sum(id) FROM queue WHERE k >= 0",
        ):
            self.assert_same_rows(query)


class Searches(Twins):
    def test_an_index_that_grows_is_not_walked(self):
        for rows in (10, 5000):
            self.both(
                "CREATE TABLE seen (id int PRIMARY KEY WITH (fillfactor = 10))",
                f"INSERT INTO seen SELECT generate_series(-{rows}, 0)",
            )
            self.assert_no_more_buffers(
                """INSERT INTO seen SELECT g FROM generate_series(1, 15000) g
                    WHERE NOT EXISTS (SELECT FROM seen WHERE id = g)""",
                "HwcIndexJoin",
            )
            self.both("DROP TABLE seen")

    def test_a_join_stops_at_the_first_match(self):
        self.both(
            """CREATE TABLE many AS SELECT id, id % 20 AS k, (id % 20)::text AS t, id % 7 AS seventh
                FROM generate_series(1, 30000) id ORDER BY hashint4(id)""",
            "CREATE INDEX ON many (k); CREATE INDEX ON many (t)",
            "VACUUM ANALYZE many",
        )
        for key, condition in itertools.product(
            ("k = probe.k", "t = probe.t", "k > probe.k"),
            ("id <> i", "seventh = 3", "id < i AND i < 25"),
        ):
            with self.subTest(key, condition=condition):
                self.check(
                    f"""SELECT sum(i) FROM probe
                        WHERE NOT EXISTS (SELECT FROM many WHERE {key} AND {condition})""",
                    "HwcIndexJoin",
                )

    def test_a_next_match_is_not_sought_in_vain(self):
        """All matches are at the start of an index that cannot tell that no more follow."""
        self.both(
            """CREATE TABLE far AS SELECT id, CASE WHEN id <= 40 THEN id % 20 ELSE -id END AS k
                FROM generate_series(1, 30000) id""",
            "CREATE INDEX ON far (id, k)",
            "VACUUM ANALYZE far",
        )
        self.check(
            """SELECT count(*) FROM probe
                WHERE NOT EXISTS (SELECT FROM far WHERE id > 0 AND k = probe.k)""",
            "HwcIndexJoin",
        )
        self.check(
            """SELECT i, id FROM far LEFT JOIN LATERAL (SELECT id AS i FROM far f WHERE f.id = far.id) f
                ON true WHERE id > 0 AND k > 0 LIMIT 38""",
            "HwcIndexJoin",
        )

    def test_neighbouring_rows_share_a_pin(self):
        self.both(
            "CREATE TABLE ordered AS SELECT id, id AS v FROM generate_series(1, 20000) id",
            "CREATE INDEX ON ordered (id)",
        )
        self.check("SELECT sum(v) FROM ordered WHERE id > 0", "HwcIndexScan")


class Bitmaps(Twins):
    def test_exact_pages_are_not_rechecked(self):
        self.both(
            BITMAPS,
            "CREATE TABLE doc (id int, body jsonb); ALTER TABLE doc ALTER body SET STORAGE external",
            """INSERT INTO doc SELECT i, jsonb_build_object('tag', t, 'pad', repeat('x', 3000))
                FROM probe""",
            "CREATE INDEX ON doc ((body ->> 'tag'))",
        )
        self.check("SELECT max(id) FROM doc WHERE body ->> 'tag' IN ('1', '2')", "HwcBitmapScan")

    def test_exact_and_lossy_pages_mix(self):
        self.both(
            BITMAPS,
            "SET work_mem = '64kB'",
            """CREATE TABLE wide WITH (fillfactor = 10) AS
                SELECT id, nullif(id % 3, 0) AS n, id::text AS t, hashint4(id) & 7 AS k,
                       repeat('x', 340) AS pad
                FROM generate_series(1, 5000) id""",
            "CREATE INDEX ON wide (k)",
        )
        for columns in ("count(*)", "sum(id)", "sum(n), max(t)", "max(pad)"):
            self.check(f"SELECT {columns} FROM wide WHERE k < 5", "HwcBitmapScan")
        plan = self.stock.execute("EXPLAIN ANALYZE SELECT sum(id) FROM wide WHERE k < 5")
        self.assertRegex(str(plan.fetchall()), r"exact=\d+ lossy=\d+")

    def test_cold_pages_are_read_once_and_together(self):
        """The table is larger than the local buffers, so each scan finds most of it missing."""
        self.both(
            BITMAPS,
            "SET temp_buffers = 400",
            """CREATE TEMP TABLE cold WITH (fillfactor = 10) AS
                SELECT id, id % 100 AS k FROM generate_series(1, 25000) id""",
            "CREATE INDEX ON cold (id); CREATE INDEX ON cold USING brin (k)",
        )
        for condition in ("id > 100", "k < 50"):
            self.check(f"SELECT sum(id + k) FROM cold WHERE {condition}", "HwcBitmapScan")
        self.check(
            "SELECT k, row_number() OVER () FROM cold WHERE id > 100 LIMIT 9000", "HwcBitmapScan"
        )
        if self.ours.info.server_version < 180000:
            return

        reads = "SELECT sum(reads) FROM pg_stat_get_backend_io(pg_backend_pid())"
        counts = []
        for side in (self.stock, self.ours):
            side.execute("SELECT pg_stat_force_next_flush()")
            before = value(side, reads)
            side.execute("SELECT sum(k) FROM cold WHERE id > 100")
            side.execute("SELECT pg_stat_force_next_flush()")
            counts.append(value(side, reads) - before)
        self.assertLess(counts[1], 2 * counts[0])


if __name__ == "__main__":
    main()
