#!/usr/bin/python3
"""Tests when a subquery is computed for all keys, and that this gives stock's answers."""

import re
import unittest

from support import connect, main

SETTINGS = "RESET ALL; SET max_parallel_workers_per_gather = 0; SET jit = off"


def plan_of(connection, query):
    connection.execute("SET hwc.enable = on")
    explained = connection.execute(f"EXPLAIN (ANALYZE, VERBOSE, TIMING OFF) {query}")
    return "\n".join(line for (line,) in explained)


def buffers_of(connection, query, enable):
    connection.execute(f"SET hwc.enable = {enable}")
    explained = connection.execute(f"EXPLAIN (ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON) {query}")
    top = explained.fetchone()[0][0]["Plan"]
    return top["Shared Hit Blocks"] + top["Shared Read Blocks"]


class FewRows(unittest.TestCase):
    """Far fewer rows reach a subquery than the planner expects."""

    TOTAL = "(SELECT sum(cost) FROM step WHERE job_id = job.id)"

    @classmethod
    def setUpClass(cls):
        cls.connection = connect("hwc")
        cls.addClassCleanup(cls.connection.close)
        cls.connection.execute(
            """CREATE TABLE job AS SELECT i AS id, i AS began, i % 2 AS odd, 1 - i % 2 AS even,
                    CASE WHEN i % 5000 = 0 THEN 0 ELSE i END AS ended FROM generate_series(1, 15000) i;
            CREATE TABLE step AS SELECT i AS id, 1 + i * 7919::int8 % 15000 AS job_id, i % 100 AS cost
                FROM generate_series(1, 300000) i;
            CREATE INDEX ON step (job_id);
            ANALYZE job, step;
            SET max_parallel_workers_per_gather = 0; SET jit = off; SET work_mem = '64MB'"""
        )

    def keeps_to_calls(self, query):
        return "one pass for all keys" not in plan_of(self.connection, query)

    def test_the_inner_table_is_not_read_whole(self):
        latest = "SELECT cost FROM step WHERE job_id = job.id ORDER BY id DESC LIMIT 1"
        for query in (
            f"SELECT {self.TOTAL} FROM job WHERE ended < began",
            f"SELECT {self.TOTAL} FROM job WHERE odd = 1 AND even = 1",
            f"SELECT {self.TOTAL} FROM job WHERE nullif(ended, 0) IS NOT NULL AND ended < began",
            f"SELECT ({latest}) FROM job WHERE ended < began",
            f"SELECT sum(l.cost) FROM job, LATERAL ({latest}) l WHERE ended < began",
            f"SELECT sum(CASE WHEN id < 9 THEN {self.TOTAL} END) FROM job",
            f"SELECT sum(CASE WHEN id < 9 THEN n END) FROM (SELECT id, {self.TOTAL} n FROM job) v",
            f"SELECT sum(coalesce(id, {self.TOTAL})) FROM job",
            f"SELECT sum({self.TOTAL}) FILTER (WHERE id < 9) FROM job",
            f"SELECT count(*) FROM job WHERE id > 9 OR {self.TOTAL} > 0",
            f"SELECT count(*) FROM job WHERE ended < began AND {self.TOTAL} > 0",
            f"SELECT {self.TOTAL} FROM job ORDER BY ended LIMIT 9",
        ):
            with self.subTest(query):
                stock = buffers_of(self.connection, query, "off")
                self.assertLess(buffers_of(self.connection, query, "on"), 1.2 * stock + 20)

    def test_outer_rows_with_only_the_rare_keys(self):
        self.connection.execute(
            """CREATE TABLE skewed AS SELECT CASE WHEN i > 15000 THEN -(i % 20) ELSE i END AS job_id,
                    i % 1000 AS cost FROM generate_series(1, 300000) i;
            CREATE INDEX ON skewed (job_id);
            ANALYZE skewed"""
        )
        total = self.TOTAL.replace("step", "skewed")
        self.assertTrue(self.keeps_to_calls(f"SELECT sum({total}) FROM job WHERE id < 600"))

    def test_a_join_is_not_made_for_a_common_key_that_nobody_asks_for(self):
        self.connection.execute(
            """CREATE TABLE tag AS SELECT i AS id, CASE WHEN i % 5 > 0 THEN i ELSE 0 END AS job_id
                FROM generate_series(1, 20000) i;
            CREATE INDEX ON tag (job_id);
            ANALYZE tag"""
        )
        pairs = "tag a, tag b WHERE a.job_id = job.id AND b.{} = job.id AND a.id <= b.id"
        query = f"SELECT sum((SELECT count(*) FROM {pairs})) FROM job"
        self.assertTrue(self.keeps_to_calls(query.format("job_id")))
        self.assertFalse(self.keeps_to_calls(query.format("id")))

    def test_select_into_reads_one_row(self):
        query = f"SELECT {self.TOTAL} FROM job"
        self.assertFalse(self.keeps_to_calls(query))
        self.connection.execute(
            f"""CREATE FUNCTION pg_temp.first_total(OUT x int8) LANGUAGE plpgsql AS $$
            BEGIN {query} INTO x; END $$"""
        )
        self.assertLess(buffers_of(self.connection, "SELECT pg_temp.first_total()", "on"), 500)

    def test_a_pass_that_pays_is_taken(self):
        self.assertFalse(self.keeps_to_calls(f"SELECT sum({self.TOTAL}) FROM job"))
        self.assertFalse(self.keeps_to_calls(f"SELECT sum({self.TOTAL}) FROM job WHERE odd = 1"))
        unindexed = self.TOTAL.replace("job_id", "cost")
        self.assertFalse(self.keeps_to_calls(f"SELECT {unindexed} FROM job WHERE ended < began"))


class AllKeys(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.connection = connect("hwc")
        cls.addClassCleanup(cls.connection.close)
        cls.connection.execute(
            """CREATE TABLE owner AS SELECT i AS id, i % 10 AS kind, 'name ' || i AS name
                FROM generate_series(1, 6000) i;
            CREATE TABLE item AS SELECT i AS id, 1 + i * 7919 % 5500 AS owner_id, i % 100 AS cost,
                'name ' || i % 5500 AS name, i::int8 << 32 AS sparse FROM generate_series(1, 20000) i;
            CREATE INDEX ON item (owner_id);
            CREATE INDEX ON item (name);
            CREATE INDEX ON item (sparse);
            CREATE TABLE part (LIKE item) PARTITION BY RANGE (owner_id);
            CREATE TABLE part_low PARTITION OF part FOR VALUES FROM (0) TO (3000);
            CREATE TABLE part_high PARTITION OF part DEFAULT;
            INSERT INTO part TABLE item;
            CREATE INDEX ON part (owner_id);
            ANALYZE owner, item, part"""
        )

    def setUp(self):
        self.sql = self.connection.execute
        self.sql(SETTINGS)

    def rows(self, query, enable):
        self.sql(f"SET hwc.enable = {enable}")
        return sorted(map(repr, self.sql(query)))

    def check(self, query, pattern="one pass for all keys", stock=None):
        """Where stock would take too long, it is given an equivalent query."""
        with self.subTest(query):
            self.assertEqual(self.rows(query, "on"), self.rows(stock or query, "off"))
            self.assertRegex(plan_of(self.connection, query), re.compile(pattern, re.DOTALL))

    def test_calls_give_way_to_a_pass(self):
        for subquery in (
            "(SELECT count(*) FROM item WHERE owner_id = o.id)",
            "(SELECT sum(cost) / count(*) FROM item WHERE owner_id = o.id HAVING count(*) > 0)",
            "(SELECT sum(i.cost) FROM item i JOIN item j USING (sparse) WHERE i.owner_id = o.id)",
            "(SELECT max(cost) FROM part WHERE owner_id = o.id)",
            "(SELECT name FROM item WHERE sparse = o.id::int8 << 32)",
            "kind IN (SELECT nullif(cost, 7) FROM item WHERE owner_id = o.id)",
            "EXISTS (SELECT FROM item WHERE owner_id = o.id AND cost < 50 OFFSET 0)",
        ):
            # The system column leaves the second scan to core.
            for column in ("id", "cmin"):
                self.check(f"SELECT {column}, {subquery} FROM owner o", r"all keys, after \d+ call")

    def test_the_pass_reads_only_keys_that_can_be_asked_for(self):
        self.check(
            """SELECT count(*) FROM owner o JOIN item i ON i.owner_id = o.id
            WHERE kind = 3 AND i.cost < (SELECT avg(cost) FROM item WHERE owner_id + 0 = o.id)""",
            r"HwcSubquery.*Join Type: Semi.*kind = 3",
        )

    def test_an_error_on_a_key_that_is_not_asked_for(self):
        query = """SELECT (SELECT sum(9 / (owner_id - 5000)) FROM item WHERE owner_id = o.id + 0)
            FROM owner o WHERE id <> 5000"""
        self.assertEqual(self.rows(query, "on"), self.rows(query, "off"))
        self.check(
            """SELECT (SELECT cost FROM item WHERE owner_id = o.id AND id <= 5600) FROM owner o
            WHERE id NOT IN (SELECT owner_id FROM item WHERE id <= 100)"""
        )

    def test_results_beyond_the_memory(self):
        self.sql("SET work_mem = '64kB'; SET hash_mem_multiplier = 1; SET hwc.force = on")
        spills = r"one pass for all keys[^>]*Spills: [1-9]"
        for subquery in (
            "(SELECT sum(cost::numeric) FROM item WHERE name = o.name)",
            "(SELECT name FROM item WHERE sparse = o.id::int8 << 33)",
            "kind IN (SELECT nullif(cost, 7) FROM item WHERE name = o.name)",
        ):
            self.check(f"SELECT id, {subquery} FROM owner o", spills)

    def test_a_pass_that_would_spill_waits_longer(self):
        query = """SELECT (SELECT name FROM item WHERE sparse = o.id::int8 << 32)
            FROM owner o WHERE id <= 1000"""
        self.check(query)
        self.sql("SET work_mem = '64kB'; SET hash_mem_multiplier = 1")
        self.check(query, "too few to repay a pass")

    def test_not_in_beyond_work_mem(self):
        self.sql("SET work_mem = '64kB'; SET hash_mem_multiplier = 1")
        for output, outer, inner in (
            ("id", "id", "owner_id"),
            ("cmin", "id", "owner_id"),
            ("id", "name", "name"),
            ("cmin", "name", "name"),
            ("id", "id * 8589934592", "sparse"),
        ):
            start = f"SELECT {output} FROM owner o WHERE"
            stock = f"{start} NOT EXISTS (SELECT FROM item i WHERE i.{inner} = o.{outer})"
            for test in ("NOT IN", "<> ALL"):
                self.check(f"{start} {outer} {test} (SELECT {inner} FROM item)", stock=stock)

    def test_beside_a_volatile_call(self):
        self.check(
            "SELECT random() < 2, (SELECT count(*) FROM item WHERE owner_id = o.id) FROM owner o"
        )

    def test_settings_keep_cores_way(self):
        query = "SELECT (SELECT count(*) FROM item WHERE owner_id = o.id) FROM owner o"
        for setting in ("hwc.enable_replan", "enable_seqscan", "enable_hashagg"):
            self.sql(f"{SETTINGS}; SET {setting} = off")
            self.assertNotIn("HwcSubquery", plan_of(self.connection, query))

    def test_serializable_reads_no_more_than_the_calls(self):
        self.sql("SET default_transaction_isolation = serializable; SET hwc.force = on")
        for subquery in (
            "(SELECT count(*) FROM item WHERE owner_id = k)",
            "(SELECT count(*) FROM owner p JOIN item ON owner_id = p.id WHERE p.id + 0 = k)",
            "EXISTS (SELECT FROM item WHERE cost = k OFFSET 0)",
        ):
            self.check(f"SELECT {subquery} FROM generate_series(1, 9) k", "too few to repay a pass")
        self.check("SELECT (SELECT count(*) FROM item WHERE cost = k) FROM generate_series(1, 9) k")

    def test_having_stops_at_a_null(self):
        self.check(
            """SELECT (SELECT sum(cost) FROM item WHERE owner_id = o.id
            HAVING sum(cost) > 0 AND 9 / count(*) > 1) FROM owner o"""
        )

    def test_an_aggregate_of_a_column_from_further_out(self):
        self.sql("SET hwc.force = on")
        for aggregate in ("sum(cost * z)", "count(*) FILTER (WHERE cost > z)"):
            total = f"sum((SELECT {aggregate} FROM item WHERE owner_id = o.id))"
            self.check(
                f"SELECT z, (SELECT {total} FROM owner o) FROM generate_series(1, 3) z", "3 passes"
            )

    def test_rows_without_an_end(self):
        self.sql("SET hwc.force = on; SET statement_timeout = '20s'")
        numbers = "WITH RECURSIVE r (n) AS (SELECT 0::int8 UNION ALL SELECT n + 1 FROM r {})"
        for test in ("EXISTS (SELECT FROM r WHERE n = kind OFFSET 0)", "kind <> ALL (TABLE r)"):
            query = f"{numbers} SELECT {test} FROM owner"
            self.check(query.format(""), "too few to repay a pass")
            self.check(query.format("WHERE n < 5"))
        self.check(
            "SELECT kind <> ALL (SELECT generate_series(0, 1e15::int8)) FROM owner",
            "too few to repay a pass",
        )


if __name__ == "__main__":
    main()
