#!/usr/bin/python3
"""Tests the terms that a report adds to a prediction.  No time is compared with a clock."""

import os
import unittest
from pathlib import Path

from support import SERIAL, connect, main, value


def setUpModule():
    with connect("hwc") as connection:
        connection.execute(
            """CREATE EXTENSION hwc;
            CREATE TABLE t AS SELECT i AS id, i % 10 AS g, md5(i::text) AS s
                FROM generate_series(1, 20000) i;
            CREATE TABLE wide AS SELECT i AS id, repeat(md5(i::text), 1000) AS body
                FROM generate_series(1, 300) i;
            CREATE SEQUENCE calls;
            CREATE ROLE sampler;
            GRANT ALL ON SEQUENCE calls TO sampler;
            CREATE VIEW first_rows WITH (security_barrier) AS SELECT id FROM t WHERE id <= 10;
            GRANT SELECT ON first_rows TO sampler;
            ANALYZE"""
        )


class Case(unittest.TestCase):
    def setUp(self):
        self.connection = connect("hwc")
        self.addCleanup(self.connection.close)
        self.sql = self.connection.execute
        self.sql(SERIAL)

    def value(self, statement, *parameters):
        return value(self.connection, statement, *parameters)

    def formulas(self, query, runs=1):
        listed = "SELECT string_agg(node_type || ': ' || formula, E'\\n') FROM hwc_perf(%s, %s)"
        return self.value(listed, query, runs)

    def define(self, body, volatility="IMMUTABLE"):
        self.sql(
            f"CREATE OR REPLACE FUNCTION f(n int) RETURNS int LANGUAGE plpgsql {volatility} "
            f"AS $$ BEGIN {body}; RETURN n; END $$"
        )


class Samples(Case):
    def test_functions_are_timed(self):
        self.define("NULL")
        for enable in ("on", "off"):
            self.sql(f"SET hwc.enable = {enable}")
            for query in (
                "SELECT sum(f(id)) FROM t",
                "SELECT sum(f(a.id + b.g)) FROM t a JOIN t b USING (id)",
                r"SELECT count(*) FROM t WHERE s ~ '(.)\1.*(..)\2'",
            ):
                self.assertIn("20000 timed calls", self.formulas(query), (enable, query))
        self.assertNotIn("timed calls", self.formulas("SELECT sum(f(id)) FROM t", runs=0))

    def test_a_volatile_function_is_not_called_again(self):
        self.define("PERFORM nextval('calls')", "VOLATILE")
        before = self.value("SELECT nextval('calls')")
        self.assertNotIn("timed calls", self.formulas("SELECT sum(f(id)) FROM t WHERE id <= 10"))
        self.assertEqual(self.value("SELECT currval('calls')"), before + 10)

    def test_rows_that_the_query_never_reaches_do_no_harm(self):
        notices = []
        self.connection.add_notice_handler(notices.append)
        before = self.value("SELECT nextval('calls')")
        for harm in ("RAISE 'no'", "RAISE INFO 'no'", "PERFORM nextval('calls')", "LOOP END LOOP"):
            self.define(f"IF n > 10 THEN {harm}; END IF", "STABLE")
            self.formulas("SELECT sum(f(id)) FROM t WHERE id <= 10")
        self.assertEqual(notices, [])
        self.assertEqual(self.value("SELECT currval('calls')"), before)
        self.assertEqual(self.value("SHOW transaction_read_only"), "off")

    def test_only_what_the_user_may_read_is_sampled(self):
        query = "SELECT sum(f(id)) FROM first_rows"

        def is_sampled():
            self.sql("SET ROLE sampler")
            formulas = self.formulas(query)
            self.sql("RESET ROLE")
            return "timed calls" in formulas

        self.define("PERFORM count(*) FROM generate_series(1, 1000)")
        with self.connection.transaction(force_rollback=True):
            self.assertFalse(is_sampled())
            self.sql("GRANT SELECT (id) ON t TO sampler")
            self.assertTrue(is_sampled())
            self.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
            self.assertFalse(is_sampled())

    def test_detoasting(self):
        query = "SELECT count(*) FROM wide WHERE body LIKE 'x%'"
        for enable in ("on", "off"):
            self.sql(f"SET hwc.enable = {enable}")
            self.assertIn("300 values detoasted", self.formulas(query))


class Terms(Case):
    def test_join_filters(self):
        self.sql("SET hwc.force = on")
        query = (
            "SELECT count(*) FROM t a JOIN t b ON a.g = b.g AND a.id + b.id < 0 WHERE a.id <= 500"
        )
        self.assertRegex(self.formulas(query), r"Hwc\w+Join: .*1e6 rejected pairs")
        self.sql("SET hwc.enable = off")
        self.assertRegex(self.formulas(query), r"Join: .*1e6 pairs")

    def test_jit(self):
        self.sql("SET hwc.enable = off; SET jit = on; SET jit_above_cost = 0")
        if not self.value("SELECT pg_jit_available()"):
            self.skipTest("the server has no JIT provider")
        self.assertIn("functions compiled", self.formulas("SELECT sum(g) FROM t", runs=0))
        self.sql("SET jit_optimize_above_cost = 0")
        self.assertIn("functions optimized", self.formulas("SELECT sum(g) FROM t"))

    def test_first_touches(self):
        query = "SELECT count(*) FROM wide"
        self.sql("SET hwc.enable = off")
        self.assertIn("page faults", self.formulas(query))

    def test_filling_the_cache(self):
        self.sql("CREATE TABLE fresh AS SELECT * FROM t")
        self.sql("VACUUM ANALYZE fresh")
        self.sql("SET hwc.force = on")
        query = "SELECT sum(id), max(s) FROM fresh"
        self.assertIn("values filled", self.formulas(query))
        self.assertNotIn("values filled", self.formulas(query))

    def test_cold_reads(self):
        """A rewrite goes past shared buffers, so only the kernel has the new file."""
        self.sql("CREATE TABLE cold AS SELECT * FROM t")
        self.sql("VACUUM FULL cold")
        path = Path(
            self.value("SHOW data_directory"), self.value("SELECT pg_relation_filepath('cold')")
        )
        with path.open("rb", buffering=0) as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            if not is_cold(file):
                self.skipTest("the file system keeps its files in memory")
        self.assertIn("from disk", self.formulas("SELECT count(*) FROM cold"))
        self.assertNotIn("from disk", self.formulas("SELECT count(*) FROM cold"))


def is_cold(file):
    """Asking reads the last page, which is too little to matter."""
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
    try:
        os.preadv(file.fileno(), [bytearray(1)], os.fstat(file.fileno()).st_size - 1, os.RWF_NOWAIT)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return False


if __name__ == "__main__":
    main()
