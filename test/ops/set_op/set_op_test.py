#!/usr/bin/python3
"""usage: scripts/with-server test/ops/set_op/set_op_test.py

INTERSECT and EXCEPT give stock's rows, in the order that its plan promises, and add no error.
"""

import random

from support import main
from support.comparison import Comparison

OPERATIONS = ["INTERSECT", "EXCEPT", "INTERSECT ALL", "EXCEPT ALL"]
COLUMNS = [
    "id", "k", "few", "wide", "name", "name::varchar(9)", "name::char(12)", "price", "real", "uid",
    "ARRAY[few]", "few % 2 = 0", "NULL::int", "length(long)",
]  # fmt: skip
FILTERS = ["true", "id % 3 = 0", "id > 2500", "few < 4", "k IS NULL", "id < 0", "name > 'name 5'"]
TOO_LARGE_TO_HASH = "SELECT name, uid, id FROM t EXCEPT SELECT name, uid, id FROM t WHERE few = 1"


class SetOperations(Comparison):
    tables = """CREATE TABLE t WITH (autovacuum_enabled = off) AS
        SELECT i AS id, nullif(i * 7919 % 1700, 5) AS k, nullif(i % 13, 3) AS few,
            i / 2 * 1000000007::int8 AS wide, nullif('name ' || i % 900, 'name 7') AS name,
            (i % 700 / 4.0)::numeric(9, 2) AS price, md5((i % 2100)::text)::uuid AS uid,
            CASE WHEN i % 50 = 0 THEN 'NaN' ELSE i % 300 / 2::float8 END AS real,
            CASE WHEN i % 400 = 0 THEN repeat(md5((i % 1200)::text), 4000) END AS long
        FROM generate_series(1, 4000) i;
        CREATE INDEX ON t (id)"""

    def nodes(self, query, ordered=False):
        return self.compare(query, "HwcSetOp", ordered)

    def prefer_sorting(self):
        self.set("SET work_mem = '64kB'; SET hash_mem_multiplier = 1")

    def test_random_queries(self):
        draw = random.Random(1)
        nodes = []
        for _ in range(70):
            self.set(f"SET work_mem = '{draw.choice(['64kB', '4MB'])}'")
            self.set(f"SET hwc.enable_cache = {draw.random() < 0.6}")
            columns = draw.sample(COLUMNS, draw.randint(1, 3))
            first, *others = (
                f"SELECT {', '.join(columns)} FROM t WHERE {draw.choice(FILTERS)}"
                for _ in range(draw.choice([2, 2, 3]))
            )
            query = first + "".join(f" {draw.choice(OPERATIONS)} {other}" for other in others)
            order = ", ".join(str(c + 1) for c in range(len(columns)))
            shape = draw.choice(["{}", "SELECT count(*) FROM ({}) s", f"{{}} ORDER BY {order}"])
            nodes += self.nodes(shape.format(query), ordered="ORDER" in shape)
        self.assertGreater(len(nodes), 70)
        self.assertGreater(sum(node.get("Spills", 0) > 0 for node in nodes), 7)

    def test_more_copies_than_a_batch_holds(self):
        for operation in "INTERSECT ALL", "EXCEPT ALL":
            query = f"SELECT id / 3000 FROM t {operation} SELECT id / 3500 FROM t WHERE id > 1800"
            self.assertTrue(self.nodes(query))

    def test_toasted_and_equal_but_different_values(self):
        self.set(
            """CREATE COLLATION pg_temp.no_case
                (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"""
        )
        for operation in OPERATIONS:
            for left, right in (
                ("long", "long || ''"),
                ("round(few, 1)", "round(few, 3)"),
                ("name COLLATE pg_temp.no_case", "upper(name)"),
            ):
                query = f"SELECT {left} FROM t {operation} SELECT {right} FROM t WHERE id < 500"
                self.assertTrue(self.nodes(f"SELECT count(*) FROM ({query}) s"))

    def test_the_inner_operand_takes_no_memory(self):
        self.set("SET work_mem = '64kB'")
        (node,) = self.nodes("SELECT name FROM t WHERE id < 70 EXCEPT SELECT uid::text FROM t")
        self.assertEqual(node["Spills"], 0)

    def test_a_sorted_plan_keeps_its_order(self):
        self.prefer_sorting()
        for ending in "", "LIMIT 7":
            self.assertTrue(self.nodes(f"{TOO_LARGE_TO_HASH} {ending}", ordered=True))

    def test_rows_that_core_does_not_reach_raise_no_error(self):
        failing = "SELECT id FROM t WHERE 1 / (id - 3000) < 1"
        self.set("SET enable_seqscan = off; SET enable_sort = off")
        for operation in OPERATIONS:
            for bound in 0, 100:
                query = f"SELECT id FROM t WHERE id < {bound} {operation} {failing}"
                if self.answer(query, "off", False) != "22012":
                    self.nodes(query)

    def test_indexes_stay_only_where_a_merge_stops_early(self):
        self.set(
            """CREATE TABLE large WITH (autovacuum_enabled = off, fillfactor = 90) AS
                SELECT i * 7919 % 60000 AS k, i AS id FROM generate_series(1, 60000) i;
            CREATE INDEX ON large (k)"""
        )
        self.set("VACUUM ANALYZE large")

        # No page is all-visible any more, which the catalog does not know.
        self.set("UPDATE large SET id = 0 WHERE id % 100 = 0")
        self.set("SET hwc.force = off; SET hwc.enable_cache = off; SET enable_bitmapscan = off")
        self.set("SET random_page_cost = 0; SET seq_page_cost = 10")
        query = "SELECT k FROM large WHERE {} EXCEPT SELECT k FROM large {}"
        self.assertEqual(len(self.compare(query.format("true", ""), "HwcScan")), 2)
        if self.connection.info.server_version >= 180000:
            for parts in ("k < 5000", ""), ("true", "ORDER BY 1 LIMIT 5"):
                self.assertFalse(self.compare(query.format(*parts), "HwcScan"), parts)

    def test_what_would_not_gain_stays_with_core(self):
        self.prefer_sorting()
        self.set("SET hwc.force = off")
        wide = "SELECT id, k, few, wide, name, price, uid, real, long FROM t"
        self.assertTrue(self.nodes(TOO_LARGE_TO_HASH))
        self.assertFalse(self.nodes(f"{wide} EXCEPT {wide} WHERE few = 1"))
        self.assertFalse(
            self.nodes(
                """SELECT ARRAY(SELECT k FROM t WHERE id = o.k EXCEPT SELECT k FROM t WHERE id = o.id)
                FROM t o"""
            )
        )

    def test_rescans(self):
        for memory in "64kB", "4MB":
            self.set(f"SET work_mem = '{memory}'")
            for left, right in ("n", "0"), ("0", "n"), ("0", "0"):
                query = f"""SELECT n, (SELECT sum(wide) + n FROM (
                        SELECT wide FROM t WHERE few > {left} * 5
                        EXCEPT ALL SELECT wide FROM t WHERE id % 4 > {right} OFFSET n - n) s)
                    FROM generate_series(0, 3) n"""
                self.assertTrue(self.nodes(query))

    def test_a_cursor_scrolls_as_in_core(self):
        self.prefer_sorting()
        query = f"{TOO_LARGE_TO_HASH} ORDER BY 1, 2, 3"
        answers = []
        for enabled in "off", "on":
            with self.connection.transaction():
                self.set(f"SET hwc.enable = {enabled}; DECLARE c SCROLL CURSOR FOR {query}")
                self.set("MOVE 1500 c")
                answers.append(self.connection.execute("FETCH BACKWARD 5 c").fetchall())
        self.assertEqual(*answers)


if __name__ == "__main__":
    main()
