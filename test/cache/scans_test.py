#!/usr/bin/python3
"""Cached scans of partitions and materialized views, under row security, and from mid-table."""

import unittest

from support import main, notices_of, value
from support.cache import CacheCase, in_any_order, in_order, server

ROWS = in_order("SELECT id, v FROM t")


def setUpModule():
    """Core synchronizes the scans of a table that is larger than a quarter of the buffers."""
    unittest.enterModuleContext(server({"shared_buffers": "8MB"}))


class Relations(CacheCase):
    def test_partitions(self):
        self.write(
            "CREATE TABLE t (id int, v int) PARTITION BY RANGE (id)",
            "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (1000)",
            "CREATE TABLE high (gone text, v int, id int)",
            "ALTER TABLE high DROP gone",
            "ALTER TABLE t ATTACH PARTITION high DEFAULT",
            "INSERT INTO t SELECT g, -g FROM generate_series(0, 1999) g",
        )
        for change in (
            "VACUUM t",
            "UPDATE t SET id = id + 1000 WHERE id % 100 = 0",
            "ALTER TABLE t DETACH PARTITION low; UPDATE low SET v = 0 WHERE id = 7",
            "ALTER TABLE t ATTACH PARTITION low FOR VALUES FROM (0) TO (1000)",
            "TRUNCATE high; INSERT INTO t SELECT id + 1000, 1 FROM low",
        ):
            self.assert_cached(ROWS)
            self.write(change)
        self.assert_cached(ROWS)
        self.assert_cached("SELECT sum(v) FROM t WHERE id < (SELECT 500)")

        self.write("ALTER TABLE high SET UNLOGGED")
        pages = self.reader.compare(ROWS)
        self.assertTrue(pages.cached and pages.heap)

    def test_inheritance(self):
        self.write(
            "CREATE TABLE t AS SELECT g AS id, -g AS v FROM generate_series(1, 1000) g",
            "CREATE TABLE child AS SELECT 'own' AS own, v * 2 AS v, id FROM t",
            "ALTER TABLE child INHERIT t",
        )
        self.assert_cached(ROWS)
        self.assert_cached(in_order("SELECT id, v FROM ONLY t"))

    def test_a_materialized_view(self):
        self.write(
            "CREATE TABLE base AS SELECT g AS id, -g AS v FROM generate_series(1, 2000) g",
            "CREATE MATERIALIZED VIEW t AS SELECT * FROM base ORDER BY id",
            "CREATE UNIQUE INDEX ON t (id)",
        )
        for how in ("", "CONCURRENTLY", ""):
            refresh = f"""UPDATE base SET v = v + 1 WHERE id % 300 = 0;
                REFRESH MATERIALIZED VIEW {how} t"""
            self.write("VACUUM t")
            self.assert_cached(ROWS)
            self.write(refresh)
            self.assert_cached(ROWS)
            self.reader.execute("BEGIN")
            for _ in range(2):
                self.reader.execute(refresh)
                self.reader.compare(ROWS)
            self.reader.execute("ROLLBACK")
            self.assert_cached(ROWS)

    def test_a_concurrent_refresh_under_an_old_snapshot(self):
        self.write(
            "CREATE MATERIALIZED VIEW t AS SELECT g AS id, txid_current() * (g / 1900) AS v "
            "FROM generate_series(1, 2000) g",
            "CREATE UNIQUE INDEX ON t (id)",
        )
        self.reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        self.assert_cached(ROWS)
        self.write("REFRESH MATERIALIZED VIEW CONCURRENTLY t", "VACUUM t")
        self.assertTrue(self.reader.compare(ROWS).cached)
        self.reader.execute("COMMIT")
        self.assert_cached(ROWS)


class HiddenValues(CacheCase):
    """The cache holds values that a query must not see.  Most functions would fail on them."""

    QUERIES = (
        "SELECT count(*) FROM {} WHERE word::int > 2",
        "SELECT count(*) FROM {} WHERE 100 / divisor > 2",
        "SELECT count(*) FROM {} WHERE 100 / amount > 2",
        "SELECT count(*) FROM {} WHERE 'a' ~ word",
        "SELECT count(*) FROM {} WHERE 'secret\\x' LIKE word",
        "SELECT sum((doc->>'n')::int) FROM {} WHERE (doc->>'n')::int > 2",
        "SELECT count(*) FROM {} WHERE jsonb_array_length(doc->'list') > 0",
        "SELECT word::int, count(*) FROM {} GROUP BY 1 ORDER BY 1",
        "SELECT id FROM {} ORDER BY word::int, id LIMIT 3",
        "SELECT count(*) FROM {} WHERE leak(word)",
        "SELECT leak(word), count(*) FROM {} GROUP BY 1",
    )

    def setUp(self):
        super().setUp()
        self.write(
            "CREATE TABLE t (id int, shown bool, divisor int, amount numeric, word text, doc jsonb)",
            """INSERT INTO t SELECT g, shown, n, n, CASE WHEN shown THEN n::text ELSE 'secret\\' END,
                    CASE WHEN shown THEN jsonb_build_object('n', n, 'list', ARRAY[n])
                         ELSE '{"n": "secret", "list": 1}' END
                FROM generate_series(1, 1000) g, LATERAL (SELECT g % 2 = 0 OR g > 500) s (shown),
                    LATERAL (SELECT shown::int * (1 + g % 9)) n (n)""",
            """CREATE FUNCTION leak(word text) RETURNS bool IMMUTABLE STRICT PARALLEL SAFE COST 0.001
                LANGUAGE plpgsql AS $$ BEGIN RAISE WARNING '%', word; RETURN true; END $$""",
            "VACUUM t",
        )
        self.notices = notices_of(self.reader.connection)

    def assert_nothing_leaked(self):
        words = {message for severity, message, _ in self.notices if severity == "WARNING"}
        self.assertEqual(words, set("123456789"))

    def assert_hidden(self, source):
        for query in self.QUERIES:
            self.assert_cached(query.format(source))
        self.assert_nothing_leaked()

    def test_row_security(self):
        self.assert_cached(in_order("TABLE t"))
        self.write(
            "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
            "CREATE POLICY p ON t USING (shown)",
        )
        self.reader.execute("SET search_path = postgres", "SET ROLE pg_read_all_data")
        self.assert_hidden("t")

    def test_a_security_barrier(self):
        self.write("CREATE VIEW v WITH (security_barrier) AS SELECT * FROM t WHERE shown")
        self.assert_hidden("v")

    def test_rows_that_a_filter_rejects(self):
        self.assert_hidden("(SELECT * FROM t WHERE shown OFFSET 0) q")
        self.assert_cached("SELECT count(*) FROM t WHERE shown AND word::int > 100 / divisor")

    def test_deleted_rows(self):
        """The first scan after a change still uses the dictionary from before it."""
        cached = 0
        for query in self.QUERIES:
            self.assert_cached(in_order("TABLE t"))
            self.reader.execute("BEGIN", "DELETE FROM t WHERE NOT shown")
            cached += self.reader.compare(query.format("t")).cached
            self.reader.execute("ROLLBACK")
        self.assertTrue(cached)
        self.assert_nothing_leaked()


class Toast(CacheCase):
    def setUp(self):
        super().setUp()
        self.write(
            "CREATE TABLE t (id int, v text, packed text, n numeric)",
            "ALTER TABLE t ALTER v SET STORAGE external, ALTER n SET STORAGE external",
            """INSERT INTO t SELECT g, repeat(g % 3 || 'v', size), repeat(g % 3 || 'p', size),
                    repeat(g % 3 || '7', 2 * size)::numeric
                FROM generate_series(1, 1500) g, greatest(1, 1500 * (g % 50 = 0)::int) size""",
            "VACUUM t",
        )

    def test_values_that_have_gone(self):
        """The cached column still points to them."""
        for number, query in enumerate(
            (
                in_order("TABLE t"),
                "SELECT count(*) FROM t WHERE v LIKE '%1v1%' OR packed LIKE '%2p2%'",
                "SELECT count(*) FROM t WHERE v > '1' AND n > 20",
                in_any_order("SELECT v, n, count(*) FROM t GROUP BY 1, 2"),
                "SELECT id FROM t ORDER BY v DESC, id LIMIT 5",
                "SELECT count(*) FROM t JOIN (VALUES ('1v'), (repeat('2v', 1500))) w (v) USING (v)",
            )
        ):
            self.assert_cached(query)
            self.write(f"DELETE FROM t WHERE id = {50 + 50 * number}", "VACUUM t")
            self.assertTrue(self.reader.compare(query).cached, query)

    def test_values_that_move(self):
        toast = value(
            self.writer, "SELECT reltoastrelid::regclass FROM pg_class WHERE relname = 't'"
        )
        for change in (
            "UPDATE t SET id = -id WHERE id % 100 = 0",
            "UPDATE t SET v = v || 'x' WHERE id = 50",
            "VACUUM t",
            f"VACUUM FULL {toast}",
            "VACUUM FULL t",
        ):
            self.assert_cached(in_order("TABLE t"))
            self.write(change)
        self.assert_cached(in_order("TABLE t"))


class LargeTable(CacheCase):
    """It has three ranges of pages."""

    def setUp(self):
        super().setUp()
        self.write(
            "CREATE TABLE t (id int, v int, f float8, word text) WITH (fillfactor = 10)",
            """INSERT INTO t SELECT g, g % 1000, 1e9 / (hashint4(g) | 1), md5(g::text)
                FROM generate_series(1, 6000) g""",
            "VACUUM ANALYZE t",
        )

    def test_scans_that_start_midway_and_wrap(self):
        self.reader.execute("SET synchronize_seqscans = on")
        starts = set()
        for step in range(6):
            self.write("SET synchronize_seqscans = on", "SELECT FROM t OFFSET 1300 LIMIT 1")
            self.write(f"UPDATE t SET v = -1 WHERE ctid IN ('({step * 97},1)', '(0,{step + 2})')")
            if step % 2:
                self.reader.execute("SELECT hwc_uncache('t')")
            self.reader.execute(f"SET hwc.force = {step < 4}")
            for query in (
                "SELECT float8send(sum(f)) FROM t WHERE v < 900",
                in_order("SELECT id, v FROM t WHERE v < 100 LIMIT 99999"),
                in_order("SELECT id, word FROM t WHERE v = 7"),
            ):
                pages = [self.reader.compare(query) for _ in range(3)]
                self.assertTrue(pages[-1].cached or step >= 4, self.reader.plan)
            starts.add(value(self.writer, "SELECT (array_agg(id))[1] FROM t"))
        self.assertGreater(len(starts), 3)

        self.reader.execute("SET hwc.force = on; SET max_parallel_workers_per_gather = 2")
        self.assert_cached(in_any_order("SELECT id, v FROM t"))
        self.assertIn("Parallel", self.reader.plan)

    def test_a_few_rows_need_a_column_that_is_not_cached(self):
        self.reader.execute("SET hwc.force = off")
        for change in ("SELECT", "DELETE FROM t WHERE id % 1000 IN (6, 8)", "VACUUM t"):
            self.write(change)
            self.reader.execute("SELECT hwc_uncache('t')", "SELECT hwc_cache('t', '{v}')")
            pages = self.reader.compare("SELECT max(word), sum(id) FROM t WHERE v = 7")
            self.assertTrue(pages.cached > pages.heap > 0, self.reader.plan)

    def test_a_scan_that_is_repeated_and_stopped(self):
        self.assert_cached(ROWS)
        query = """SELECT (SELECT sum(id) FROM (SELECT id FROM t WHERE v = g LIMIT g) q)
            FROM generate_series(1, 8) g"""
        self.assertTrue(self.reader.compare(query).cached)


if __name__ == "__main__":
    main()
