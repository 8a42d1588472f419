#!/usr/bin/python3
"""Tests that a unique key spares a DISTINCT the other columns, and only where it is one."""

import os
import random
import unittest
from collections import Counter

from support import SERIAL, connect, main, nodes_of, value

SEED = int(os.environ.get("HWC_TEST_SEED", "1"))

TABLES = """CREATE EXTENSION hwc;
    CREATE TABLE member AS
        SELECT i AS id, 'm' || i % 50 AS name, nullif(i % 7, 0) AS team FROM generate_series(1, 300) i;
    CREATE TABLE purchase AS
        SELECT i AS id, nullif(i * i % 350, 1) AS member, i % 5 AS kind FROM generate_series(1, 900) i;
    CREATE TABLE line AS SELECT i % 1000 AS purchase, i % 9 AS amount FROM generate_series(1, 1500) i;
    ALTER TABLE member ADD PRIMARY KEY (id);
    ALTER TABLE purchase ADD PRIMARY KEY (id);
    ANALYZE"""
BUYERS = "SELECT DISTINCT m.* FROM member m JOIN purchase p ON p.member = m.id"


def setUpModule():
    with connect("hwc") as connection:
        connection.execute(TABLES)


class Distinct(unittest.TestCase):
    def setUp(self):
        self.connection = connect("hwc")
        self.addCleanup(self.connection.close)
        self.sql = self.connection.execute
        self.sql(f"{SERIAL}; SET hwc.force = on")

    def keys(self, query):
        """Those of each node.  An early grouping only serves a join."""
        plan = value(self.connection, f"EXPLAIN (VERBOSE, FORMAT JSON) {query}")[0]["Plan"]
        nodes = [node for node in nodes_of(plan) if node.get("Partial Mode") != "Early"]
        return [node.get("Group Key", node.get("Sort Key", [])) for node in nodes]

    def compared(self, query):
        """Checks the rows.  Returns on how many columns the plan groups or sorts them."""
        self.sql("SET hwc.enable = off")
        expected = self.sql(query).fetchall()
        self.sql("RESET hwc.enable")
        rows = self.sql(query).fetchall()
        if "ORDER BY" not in query:
            rows, expected = Counter(rows), Counter(expected)
        self.assertEqual(rows, expected, query)
        return max(map(len, self.keys(query)))

    def test_joins_become_semi_joins(self):
        for query in (
            BUYERS,
            f"SELECT count(*) FROM ({BUYERS}) q",
            f"WITH q AS ({BUYERS}) TABLE q",
        ):
            self.assertLessEqual(self.compared(query), 1)
            self.assertNotIn(["m.id"], self.keys(query))

    def test_random_queries(self):
        draw = random.Random(SEED)
        conditions = [
            "p.kind < 3", "m.team > 2", "l.amount = p.kind", "m.team = p.kind", "m.team < l.amount",
            "(m.team = 1 OR p.kind = 1)", "o.id = 3", "EXISTS (SELECT FROM line WHERE purchase = m.id)",
            "p.kind IN (SELECT amount FROM line WHERE purchase = p.id)", "1 = 1", "m.id = 4",
        ]  # fmt: skip
        for _ in range(120):
            joins = [
                draw.choice(("JOIN", "JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"))
                for _ in range(2)
            ]
            also = draw.choice(("", "", ", m.team + 1", ", p.*", ", l.amount", ", 7"))
            query = f"""SELECT DISTINCT m.*{also} FROM member m {joins[0]} purchase p ON p.member = m.id
                {joins[1]} line l ON l.purchase = p.id JOIN purchase o {draw.choice(("ON o.member = m.team", "ON o.id = 3"))}
                WHERE {" AND ".join(draw.sample(conditions, draw.randint(1, 3)))}"""
            ending = draw.choice(("", "count", " ORDER BY m.name DESC, m.id LIMIT 20" * (not also)))
            query = (
                f"SELECT count(*), sum(team) FROM ({query}) q"
                if ending == "count"
                else query + ending
            )
            self.assertLess(self.compared(query), 3 + bool(also), query)

    def test_indexes_that_prove_nothing(self):
        twice = "INSERT INTO t VALUES (1, 'a', 1), (1, 'a', 1), (1, 'a', 2)"
        for setup in (
            "CREATE UNIQUE INDEX ON t (id) WHERE n > 5; " + twice,
            "CREATE INDEX ON t (id); " + twice,
            "CREATE UNIQUE INDEX ON t (id); ALTER TABLE t ALTER id DROP NOT NULL; " + twice.replace("(1", "(NULL"),
            "ALTER TABLE t ADD PRIMARY KEY (id), ADD m serial; CREATE TABLE kid () INHERITS (t); " + twice.replace(" t ", " kid "),
            "ALTER TABLE t ADD m serial, ADD PRIMARY KEY (id, m); " + twice,
            "ALTER TABLE t ADD PRIMARY KEY (id) DEFERRABLE",
        ):  # fmt: skip
            with self.subTest(setup):
                self.sql(
                    "DROP TABLE IF EXISTS t CASCADE; CREATE TABLE t (id int NOT NULL, s text, n int)"
                )
                self.sql(setup)
                self.assertEqual(self.compared("SELECT DISTINCT id, s, n FROM t, line"), 3)

    def test_partitioned_table(self):
        self.sql(
            """CREATE TABLE split (LIKE member INCLUDING ALL) PARTITION BY RANGE (id);
            CREATE TABLE split_0 PARTITION OF split FOR VALUES FROM (0) TO (100);
            CREATE TABLE split_1 PARTITION OF split DEFAULT;
            INSERT INTO split TABLE member"""
        )
        self.assertLessEqual(self.compared(BUYERS.replace("FROM member", "FROM split")), 1)

    def test_prepared_plan_ends_with_its_proof(self):
        for number, change in enumerate(
            (
                "ALTER TABLE {0} DROP CONSTRAINT {0}_id_key; INSERT INTO {0} TABLE {0}",
                "ALTER TABLE {0} ALTER id DROP NOT NULL; UPDATE {0} SET id = NULL",
                "CREATE TABLE {0}_kid () INHERITS ({0}); INSERT INTO {0}_kid TABLE {0}",
            )
        ):
            table = f"changing_{number}"
            self.sql(f"CREATE TABLE {table} (id int NOT NULL UNIQUE, a int, b int)")
            self.sql(f"INSERT INTO {table} VALUES (1, 1, 1), (2, 1, 1)")
            query = f"SELECT DISTINCT t.* FROM {table} t, line"
            self.sql(f"PREPARE {table} AS {query}")
            self.assertEqual(self.compared(f"EXECUTE {table}"), 0)
            self.sql(f"EXECUTE {table}")
            self.sql(change.format(table))
            self.assertEqual(len(self.sql(f"EXECUTE {table}").fetchall()), 1 if number == 1 else 2)

    def test_snapshot_from_before_the_index(self):
        self.sql("CREATE TABLE cleaned AS SELECT 1 AS id, 1 AS a FROM generate_series(1, 2)")
        self.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        with connect() as other:
            other.execute("DELETE FROM cleaned WHERE ctid = '(0,1)'")
            other.execute("ALTER TABLE cleaned ADD PRIMARY KEY (id)")
        self.assertEqual(self.compared("SELECT DISTINCT c.* FROM cleaned c, line"), 2)

    def test_prepared_plan_meets_a_key_twice(self):
        """A transaction still sees a row that another has deleted, beside its own with that key."""
        self.sql("CREATE TABLE again (id int PRIMARY KEY, a int); INSERT INTO again VALUES (1, 1)")
        for name, output in (("harmless", "a"), ("risky", "a, 1 / a")):
            self.sql(f"PREPARE {name} AS SELECT DISTINCT id, {output} FROM again, line LIMIT 9")
            self.assertEqual(self.compared(f"EXECUTE {name}"), 0)
            self.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
            with connect() as other:
                other.execute("DELETE FROM again")
            self.sql("INSERT INTO again VALUES (1, 1)")
            for _ in range(2):
                self.assertEqual(len(self.sql(f"EXECUTE {name}").fetchall()), 1)
            self.sql("COMMIT")

    def test_rights_and_row_security(self):
        self.sql(
            """BEGIN; CREATE ROLE reader; GRANT SELECT ON member, line TO reader;
            GRANT SELECT (member) ON purchase TO reader;
            ALTER TABLE purchase ENABLE ROW LEVEL SECURITY;
            CREATE POLICY few ON purchase
                USING (kind = 1 AND EXISTS (SELECT FROM line WHERE purchase = id AND amount > 4));
            SET ROLE reader"""
        )
        self.assertLess(self.compared(BUYERS), 3)
        with self.assertRaisesRegex(Exception, "permission denied for table purchase"):
            self.sql(f"{BUYERS} WHERE p.kind = 1")

    def test_no_error_or_call_for_other_rows(self):
        """Member 2 has bought nothing, and stock evaluates this only for rows of the subquery."""
        self.compared(f"SELECT * FROM ({BUYERS}) q JOIN line ON line.purchase = 1 / (q.id - 2)")
        self.sql("CREATE TEMP SEQUENCE calls")
        rows = self.sql(f"SELECT FROM ({BUYERS}) q WHERE nextval('calls') + id > 0").fetchall()
        self.assertEqual(value(self.connection, "SELECT currval('calls')"), len(rows))


if __name__ == "__main__":
    main()
