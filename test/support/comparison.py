"""A test case that runs queries with hwc off and forced on, and looks at hwc's plan."""

import unittest

import psycopg

from support import SERIAL, connect, nodes_of, value


class Comparison(unittest.TestCase):
    tables = ""  # the script that makes them

    @classmethod
    def setUpClass(cls):
        with connect() as connection:
            connection.execute(f"CREATE EXTENSION hwc; {cls.tables}; ANALYZE")

    def setUp(self):
        self.connection = self.enterContext(connect("hwc"))
        self.set(f"{SERIAL}; SET hwc.force = on; SET statement_timeout = '60s'")

    def set(self, settings):
        self.connection.execute(settings)

    def answer(self, query, enabled, ordered):
        self.set(f"SET hwc.enable = {enabled}")
        try:
            # The simple protocol tells the planner that all rows will be read.
            rows = [repr(row) for row in psycopg.ClientCursor(self.connection).execute(query)]
        except psycopg.DataError as error:
            return error.sqlstate
        return rows if ordered else sorted(rows)

    def compare(self, query, operator, ordered=False):
        """Returns the nodes of hwc's plan that the operator runs; none if the query fails."""
        expected = self.answer(query, "off", ordered)
        self.assertEqual(expected, self.answer(query, "on", ordered), query)
        if isinstance(expected, str):
            return []
        plan = value(
            self.connection, f"EXPLAIN (ANALYZE, VERBOSE, TIMING off, FORMAT JSON) {query}"
        )
        return [n for n in nodes_of(plan[0]["Plan"]) if n.get("Custom Plan Provider") == operator]
