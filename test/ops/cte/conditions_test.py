#!/usr/bin/python3
"""usage: scripts/with-server test/ops/cte/conditions_test.py

What all scans of a WITH query ask of a column is applied to its tables, and changes no answer.
"""

import itertools
import unittest

from support import connect, main, nodes_of, value

TABLES = """
    CREATE EXTENSION hwc;
    CREATE TABLE t WITH (autovacuum_enabled = off) AS
        SELECT i AS id, nullif(i % 9, 4) AS k, round(i % 3, i % 2) AS scaled FROM generate_series(1, 200) i;
    CREATE TABLE u WITH (autovacuum_enabled = off) AS SELECT i * 3 AS id FROM generate_series(1, 90) i;
    ANALYZE"""

# Each has the columns k and v.  May the conditions on k reach t?
QUERIES = [
    ("SELECT k, id FROM t", True),
    ("SELECT k, sum(id) FROM t JOIN u USING (id) GROUP BY k", True),
    ("SELECT k, u.id FROM t LEFT JOIN u USING (id) UNION ALL SELECT 1, id FROM u", True),
    ("SELECT k, id FROM t WHERE NOT EXISTS (SELECT FROM u WHERE u.id = t.id) ORDER BY id", True),
    ("SELECT k, u.id FROM u LEFT JOIN t USING (id)", False),
    ("SELECT k, u.id FROM u FULL JOIN t USING (id)", False),
    ("SELECT k, count(*) FROM t GROUP BY ROLLUP (k)", False),
    ("SELECT k, id FROM t ORDER BY id LIMIT 50", False),
    ("SELECT k, rank() OVER (ORDER BY id) FROM t", False),
    ("SELECT max(k), id FROM t GROUP BY id", False),
    ("SELECT scaled, count(*) FROM t GROUP BY scaled", False),
]

# The conditions of two scans, and whether both have one on k
CONDITIONS = [
    ("k = 1", "k = 2 AND v > 5", True),
    ("k IS NULL", "k > 1 AND k < 7", True),
    ("k = 1", "true", False),
    ("k = 1", "k = 2 OR v > 5", False),
]


class Conditions(unittest.TestCase):
    def test_conditions_reach_the_table_where_that_cannot_show(self):
        connection = self.enterContext(connect("hwc"))
        connection.execute(TABLES)
        connection.execute("SET hwc.force = on")
        for (rows, is_open), (one, other, both) in itertools.product(QUERIES, CONDITIONS):
            query = f"""WITH c (k, v) AS MATERIALIZED ({rows})
                SELECT k::int, v FROM c WHERE {one} UNION ALL SELECT -1, (SELECT sum(v) FROM c WHERE {other})
                ORDER BY 1, 2"""
            with self.subTest(query):
                answers = []
                for enabled in ("off", "on"):
                    connection.execute(f"SET hwc.enable = {enabled}")
                    answers.append(connection.execute(query).fetchall())
                self.assertEqual(*answers)
                plan = value(connection, f"EXPLAIN (FORMAT JSON) {query}")[0]["Plan"]
                (scan,) = (node for node in nodes_of(plan) if node.get("Relation Name") == "t")
                self.assertEqual("Filter" in scan, is_open and both)


if __name__ == "__main__":
    main()
