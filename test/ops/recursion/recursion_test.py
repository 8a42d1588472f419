#!/usr/bin/python3
"""usage: scripts/with-server test/ops/recursion/recursion_test.py

Recursive WITH queries give stock's rows, stay as lazy as core's, and keep their joins' tables.
"""

import random

from support import main, value
from support.comparison import Comparison

STARTS = ["parent IS NULL", "id = 1", "id < 0", "id % 7 = 0", "id BETWEEN 100 AND 140"]

# The columns that are carried along: in the first rows, and in later ones.
CARRIED = [
    ("id", "r.carried"), ("name", "t.name"), ("name", "left(r.carried || t.name, 90)"),
    ("price::numeric", "r.carried + t.price"), ("ARRAY[id]", "r.carried || t.id"),
    ("NULL::int", "nullif(t.id % 3, 0)"), ("long", "coalesce(t.long, r.carried)"),
]  # fmt: skip
STEPS = [
    "r JOIN t ON t.parent = r.id WHERE true",
    "r JOIN t ON t.id = r.id / 2 WHERE true",
    "r LEFT JOIN t ON t.parent = r.id WHERE r.id % 5 > 0",
    "t, r WHERE t.parent = r.id AND t.id NOT IN (SELECT id FROM t WHERE price = 2)",
    "r JOIN t m ON m.parent = r.id JOIN t ON t.parent = m.id WHERE true",
    "r JOIN t ON t.id BETWEEN r.id * 9 AND r.id * 9 + 1 AND t.id < 300 WHERE r.id < 40",
]
ENDLESS = "WITH RECURSIVE r (n) AS (SELECT id FROM t UNION ALL SELECT {} FROM r)"
CHAIN = """WITH RECURSIVE r (id) AS (
    SELECT 1 UNION ALL SELECT t.id FROM t JOIN r ON t.id - 1 = r.id WHERE r.id < 200)
    SELECT sum(id) FROM r"""


class Recursion(Comparison):
    tables = """CREATE TABLE t WITH (autovacuum_enabled = off) AS
        SELECT i AS id, CASE WHEN i % 4 > 0 AND i > 1 THEN i / 3 + 1 - (i = 2)::int END AS parent,
            nullif('name ' || i % 90, 'name 7') AS name, (i % 70 / 4.0)::numeric(9, 2) AS price,
            CASE WHEN i % 900 = 0 THEN repeat(md5(i::text), 400) END AS long
        FROM generate_series(1, 3000) i;
        CREATE INDEX ON t (id)"""

    def nodes(self, query, ordered=False):
        return self.compare(query, "HwcRecursiveUnion", ordered)

    def test_random_queries(self):
        draw = random.Random(1)
        nodes = []
        for _ in range(70):
            self.set(f"SET work_mem = '{draw.choice(['64kB', '4MB'])}'")
            for method in "hashjoin", "mergejoin", "indexscan":
                self.set(f"SET enable_{method} = {draw.random() < 0.8}")
            first, later = draw.choice(CARRIED)
            result = draw.choice(["* FROM r", "depth, count(*) FROM r GROUP BY 1"])
            nodes += self.nodes(
                f"""WITH RECURSIVE r (id, depth, carried) AS (
                    SELECT id, 0, {first} FROM t WHERE {draw.choice(STARTS)}
                    {draw.choice(["UNION", "UNION ALL"])}
                    SELECT t.id, r.depth + 1, {later} FROM {draw.choice(STEPS)} AND r.depth < 7)
                SELECT {result}"""
            )
        self.assertEqual(len(nodes), 70)

    def test_union_ends_a_cycle(self):
        query = """WITH RECURSIVE r (n) AS (
            SELECT nullif(id % 500, 9) FROM t UNION SELECT (n * 7 + 1) % 4001 FROM r) SELECT n FROM r"""
        self.assertTrue(self.nodes(query, ordered=True))

    def test_dwindling_iterations_keep_their_order_on_disk(self):
        self.set("SET work_mem = '64kB'")
        (node,) = self.nodes(
            """WITH RECURSIVE r (n, s) AS (SELECT id, repeat(md5(id::text), 3) FROM t
                UNION ALL SELECT n / 2, s FROM r WHERE n % 2 = 0 OR n % 1024 > 500) SELECT * FROM r""",
            ordered=True,
        )
        self.assertGreater(node["Spills"], 0)

    def test_the_step_runs_even_without_a_first_row(self):
        self.assertTrue(
            self.nodes(
                """WITH RECURSIVE r (n) AS (SELECT id FROM t WHERE id < 0
                    UNION (SELECT n / 2 FROM r UNION ALL SELECT 100)) SELECT n FROM r"""
            )
        )

    def test_a_reader_that_stops_ends_an_endless_recursion(self):
        failing = ENDLESS.format("n + 3000 + 0 / (n - 3500)")
        for reader in (
            "SELECT n FROM r LIMIT 6499",
            "SELECT EXISTS (SELECT FROM r WHERE n = 6499)",
            "SELECT * FROM (SELECT n, row_number() OVER () AS i FROM r) s WHERE i < 6400",
            "SELECT count(*) FROM r JOIN t ON t.id = r.n WHERE t.price < 0",
        ):
            self.set("SET enable_mergejoin = off; SET enable_nestloop = off")
            self.nodes(f"{failing} {reader}")

    def test_errors_are_stocks(self):
        for result in "count(*)", "n":
            query = f"{ENDLESS.format('n * 1000')} SELECT {result} FROM r"
            self.assertEqual(self.answer(query, "on", False), "22003")

    def test_rows_for_the_client_are_not_held_back(self):
        query = """WITH RECURSIVE r (n) AS (SELECT id FROM t UNION ALL SELECT n + 3000 FROM r
            WHERE n < 9000) SELECT n FROM r"""
        self.assertTrue(self.nodes(query, ordered=True))
        report = value(self.connection, "SELECT hwc_explain_perf(%s, format => 'json')", query)
        self.assertNotIn("start over", report)

    def test_rescans_and_several_readers(self):
        self.assertTrue(
            self.nodes(
                """SELECT m, (WITH RECURSIVE r (id) AS (SELECT id FROM t WHERE id = m + 1
                        UNION SELECT t.id FROM t JOIN r ON t.parent = r.id WHERE t.id % 9 <> m)
                    SELECT sum(id) + (SELECT count(*) FROM r) FROM r) FROM generate_series(0, 4) m"""
            )
        )

    def test_a_join_keeps_the_side_that_does_not_change(self):
        self.set(
            "SET enable_mergejoin = off; SET enable_nestloop = off; SET enable_indexscan = off"
        )
        (scan,) = self.compare(CHAIN, "HwcScan")
        self.assertLess(scan["Actual Loops"], 5)

        # These rows do not fit, so they are read again and again.
        self.set("SET work_mem = '64kB'; SET hash_mem_multiplier = 1")
        wide = """WITH RECURSIVE r (id, s) AS (SELECT 1, '' UNION ALL
            SELECT t.id, t.name || t.price FROM t JOIN r ON t.id - 1 = r.id AND r.id < 20) SELECT * FROM r"""
        (join,) = self.compare(wide, "HwcRadixJoin")
        self.assertNotIn("Run-Time Choice", join)

    def test_kept_rows_of_every_kind_of_join(self):
        self.set(
            "SET enable_mergejoin = off; SET enable_nestloop = off; SET enable_indexscan = off"
        )
        few = "(SELECT id FROM t WHERE id BETWEEN n * 10 AND n * 10 + 30 OFFSET 0)"
        for source in (
            *(
                f"t a {kind} JOIN {few} b ON a.parent = b.id"
                for kind in ("", "LEFT", "RIGHT", "FULL")
            ),
            f"t a WHERE a.parent IN {few}",
            f"t a WHERE NOT EXISTS (SELECT FROM {few} b WHERE b.id = a.parent)",
            f"t a JOIN {few} b ON a.parent = b.id JOIN {few} c ON c.id * 3 = a.id",
            f"(SELECT * FROM t WHERE id > m * 40 OFFSET 0) a JOIN {few} b ON a.parent = b.id",
        ):
            query = f"""SELECT ARRAY(SELECT (SELECT count(*) + sum(a.id) FROM {source})
                FROM generate_series(m - m, 7) n) FROM generate_series(0, 1) m"""
            joins = self.compare(query, "HwcRadixJoin")
            self.assertTrue(any("Run-Time Choice" in join for join in joins), source)

    def test_narrow_iterations_run_row_by_row(self):
        self.set("SET enable_mergejoin = off; SET random_page_cost = 0.1; SET work_mem = '64kB'")

        # The chain fans out at every hundredth row, and all but one of the branches end at once.
        fan = "generate_series(0, CASE WHEN r.id % 100 = 0 THEN 2000 ELSE 0 END) g"
        for union in "UNION", "UNION ALL":
            for step in (
                f"r.id + 1 + g * 1000, r.s || g % 2 FROM r, {fan} WHERE true",
                "r.id + 1, coalesce(nullif(r.s, 'a'), repeat('long', 20000)) FROM r WHERE r.id > 260",
                "t.id, t.name FROM r JOIN t ON t.id = r.id + 1 WHERE t.id <> m",
                "few.id, few.name FROM r JOIN few ON few.id = r.id + 1 WHERE few.id <> m",
                "r.id + 1, (SELECT name FROM t WHERE id = r.id + m) FROM r WHERE true",
                "r.id + 1, (SELECT max(name) FROM t WHERE id < 9) FROM r WHERE r.id < m",
                "r.id + 1, NULL FROM r WHERE r.id NOT IN (SELECT id FROM t WHERE id = 320)",
            ):
                query = f"""WITH few AS MATERIALIZED (SELECT id, name FROM t WHERE id BETWEEN 250 AND 350)
                    SELECT (WITH RECURSIVE r (id, s) AS (
                            SELECT id, 'a' FROM t WHERE id = 261 OR id BETWEEN 1000 AND 1100
                            {union} SELECT {step} AND r.id < 330)
                        SELECT ARRAY[count(*), sum(id), sum(hashtext(s))] FROM r)
                    FROM generate_series(310, 312) m"""
                (node,) = self.nodes(query)
                self.assertGreater(node.get("Row-by-Row Iterations", 0), 0, step)

    def test_batches_wait_until_they_repay_a_second_hash_table(self):
        self.set(
            """SET hwc.force = off; SET enable_mergejoin = off;
            CREATE TEMP TABLE edges AS SELECT i AS id, i - 3000 AS parent, i % 9 || 'x' AS name
                FROM generate_series(1, 40000) i; ANALYZE edges"""
        )
        (node,) = self.nodes(
            """WITH RECURSIVE r (id, s) AS (SELECT id, name FROM t UNION ALL
                SELECT e.id, r.s || e.name FROM r JOIN edges e ON e.parent = r.id WHERE e.id + 0 > 0)
            SELECT s, count(*) FROM r GROUP BY 1"""
        )
        self.assertIn(node["Row-by-Row Iterations"], range(1, node["Iterations"]))

    def test_narrow_iterations_with_workers(self):
        # Only core plans workers for a recursion's step.
        self.set("SET hwc.enable_parallel = off")
        self.set(
            """SET enable_mergejoin = off; SET enable_nestloop = off; SET enable_indexscan = off;
            SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0;
            SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0"""
        )
        (node,) = self.nodes(
            """WITH RECURSIVE r (id) AS (SELECT -id FROM t UNION SELECT t.id FROM r
                JOIN t ON t.id = r.id + 2 WHERE t.id % 1000 < 600) SELECT sum(id) FROM r"""
        )
        self.assertIn("Gather", str(node["Plans"][1]))
        self.assertIn("Row-by-Row Iterations", node)

    def test_narrow_recursions_stay_with_core(self):
        self.set("SET hwc.force = off")
        for start, batched in ("id > 0", True), ("id = 1", False), ("id % 3000 < 2", False):
            query = f"""WITH RECURSIVE r (n) AS (SELECT id FROM t, generate_series(1, 3) WHERE {start}
                UNION ALL SELECT n + 500 FROM r WHERE n < 3000) SELECT count(*) FROM r"""
            self.assertEqual(bool(self.nodes(query)), batched, start)


if __name__ == "__main__":
    main()
