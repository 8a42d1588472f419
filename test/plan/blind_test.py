#!/usr/bin/python3
"""A prepared statement that hwc plans again does not fail on a value that it has no need of."""

import unittest

import psycopg
from support import SERIAL, connect, main, value

TENANT = "current_setting('app.tenant')::int"
WANTED = "current_setting('app.wanted')::bool"
TOTAL = "SELECT sum(k) FROM t WHERE"


def setUpModule():
    with connect() as admin:
        admin.execute(
            f"""CREATE EXTENSION hwc;
            CREATE TABLE t AS SELECT i AS id, i % 3 AS tenant, i % 100 AS k
                FROM generate_series(1, 60000) i;
            CREATE INDEX ON t (tenant);
            CREATE FUNCTION is_mine(tenant int) RETURNS bool LANGUAGE sql STABLE
                RETURN tenant = {TENANT};
            CREATE ROLE blind; GRANT SELECT ON t TO blind;
            ALTER TABLE t ENABLE ROW LEVEL SECURITY;
            CREATE POLICY own ON t USING (is_mine(tenant));
            CREATE VIEW mine AS TABLE t; ALTER VIEW mine OWNER TO blind"""
        )
        admin.execute("VACUUM ANALYZE t")


class Replanning(unittest.TestCase):
    def outcomes(self, connection, query):
        """Of runs in which the setting is needed, is invalid but not needed, and is needed again."""
        found = []
        connection.execute(f"{SERIAL}; DEALLOCATE ALL; PREPARE p AS {query}")
        for wanted, tenant in [(True, 1), (False, ""), (False, ""), (True, ""), (True, 2)]:
            connection.execute(f"SET app.wanted = {wanted}; SET app.tenant = '{tenant}'")
            try:
                found.append(connection.execute("EXECUTE p").fetchall())
            except psycopg.DataError as error:
                found.append(str(error))
        return found

    def test_a_value_is_asked_for_only_where_stock_needs_it(self):
        stock = self.enterContext(connect())
        db = self.enterContext(connect("hwc"))
        for query in [
            f"{TOTAL} {WANTED} AND tenant = {TENANT}",
            f"SELECT CASE WHEN {WANTED} THEN ({TOTAL} tenant = ANY (ARRAY[{TENANT}])) END",
            f"SELECT sum(k) FROM mine WHERE {WANTED}",
            f"SELECT count(*) FROM t JOIN generate_series(1, {TENANT}) n ON n = k WHERE {WANTED}",
            f"SELECT k FROM t WHERE {WANTED} GROUP BY k HAVING min(id) < {TENANT} + 1 ORDER BY k",
            f"""SELECT CASE WHEN {WANTED} THEN ARRAY(SELECT k FROM t ORDER BY k LIMIT {TENANT}) END,
            sum(k) FROM t""",
        ]:
            with self.subTest(query):
                # The first run of a query ends its plan.
                db.execute("SELECT hwc_uncache('t')")
                self.assertEqual(self.outcomes(db, query), self.outcomes(stock, query))
                self.assertIn("Hwc", str(value(db, f"EXPLAIN (FORMAT JSON) {query}")))


if __name__ == "__main__":
    main()
