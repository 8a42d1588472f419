#!/usr/bin/python3
"""An ordered Index Scan moves to an index that also has the equalities of its filter."""

import unittest

from support import SERIAL, connect, main, nodes_of, value

TENANT = "current_setting('app.tenant')::int"


def setUpModule():
    with connect() as admin:
        admin.execute(
            """CREATE TABLE t WITH (autovacuum_enabled = off) AS
            SELECT i AS id, CASE WHEN i > 1 THEN i END AS moment, i % 5 AS tenant, i % 3 AS kind,
                i % 2 AS odd, (i % 4)::varchar AS word, i % 7 AS rare, repeat('x', 99) AS pad
            FROM generate_series(1, 20000) i;
            CREATE INDEX by_moment ON t (moment);
            CREATE INDEX by_tenant ON t (tenant, moment);
            CREATE INDEX by_both ON t (kind, tenant, moment, id);
            CREATE INDEX by_word ON t (word, moment DESC);
            CREATE INDEX other_nulls ON t (odd, moment NULLS FIRST);
            CREATE INDEX partial ON t (rare, moment) WHERE id > 500;
            ANALYZE t"""
        )


class Narrowing(unittest.TestCase):
    def setUp(self):
        self.connection = self.enterContext(connect("hwc"))
        self.connection.execute(
            f"""{SERIAL}; SET hwc.force = on; SET app.tenant = 1; SET enable_sort = off;
            SET random_page_cost = 40; SET effective_cache_size = 8"""
        )

    def outcome(self, query, enable):
        self.connection.execute(f"SET hwc.enable = {enable}")
        plan = value(self.connection, f"EXPLAIN (VERBOSE, FORMAT JSON) {query}")[0]["Plan"]
        indexes = [node["Index Name"] for node in nodes_of(plan) if "Index Name" in node]
        return indexes, self.connection.execute(query).fetchall()

    def test_the_rows_keep_their_order(self):
        for condition, index in [
            ("tenant = 1", "by_tenant"),
            (f"{TENANT} = tenant AND id % 9 = 1", "by_tenant"),
            ("tenant = (SELECT 1::int8) AND moment BETWEEN 7 AND 19000", "by_tenant"),
            ("tenant = 1 AND kind = 1", "by_both"),
            ("word = '1'", "by_word"),
            ("word = '1' COLLATE \"POSIX\"", "by_moment"),
            ("tenant IN (1, 2)", "by_moment"),
            ("tenant <= 1", "by_moment"),
            ("kind = 1", "by_moment"),
            ("odd = 1", "by_moment"),
            ("rare = 1", "by_moment"),
        ]:
            for order in ["moment", "moment DESC"]:
                query = (
                    f"SELECT id, pad FROM (TABLE t) t WHERE {condition} ORDER BY {order} LIMIT 30"
                )
                with self.subTest(query):
                    planned, rows = self.outcome(query, "off")
                    self.assertEqual(planned, ["by_moment"])
                    self.assertEqual(self.outcome(query, "on"), ([index], rows))

    def test_an_operand_that_no_row_needs_raises_no_error(self):
        query = """SELECT pad FROM t WHERE moment > 0 AND id < 0
            AND tenant = (SELECT 1 / (count(*) - 1)::int FROM (VALUES (1)) v) ORDER BY moment"""
        self.connection.execute("SET enable_bitmapscan = off")
        self.assertEqual(self.outcome(query, "off"), (["by_moment"], []))
        self.assertEqual(self.outcome(query, "on"), (["by_tenant"], []))


if __name__ == "__main__":
    main()
