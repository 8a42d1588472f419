#!/usr/bin/python3
"""Tests that JIT compilation follows the work that hwc leaves to core."""

import unittest

from support import connect, main, nodes_of, value

ROWS = 30000
SUM = "SELECT sum(greatest(a, b, 1, a, b) * (SELECT 2)) FROM t WHERE a > length(current_user)"
TOP = "SELECT a FROM t ORDER BY b, a LIMIT (SELECT 3)"

# No operator takes a sample scan.  The rest of the plan has a hundred times as many rows.
SAMPLE = "SELECT count(*) FROM t JOIN (SELECT b FROM t TABLESAMPLE SYSTEM (100) WHERE a + b > 0) s USING (b)"
LEFT_ALONE = "SELECT a + b FROM t TABLESAMPLE SYSTEM (100) WHERE a + b > 0"


def setUpModule():
    with connect() as connection:
        connection.execute(
            f"""CREATE TABLE t AS SELECT a, a % 300 AS b FROM generate_series(1, {ROWS}) a;
            ANALYZE t"""
        )


class Jit(unittest.TestCase):
    def setUp(self):
        self.connection = self.enterContext(connect("hwc"))
        self.sql = self.connection.execute
        self.sql("SET jit = on; SET max_parallel_workers_per_gather = 0; SET hwc.force = on")
        if not value(self.connection, "SELECT pg_jit_available()"):
            self.skipTest("JIT compilation, which this server lacks")

    def explain(self, query, *, with_hwc=True):
        self.sql(f"SET hwc.enable = {with_hwc}")
        return value(self.connection, f"EXPLAIN (FORMAT JSON) {query}")[0]

    def efforts(self, query, **options):
        """None if nothing is compiled, and otherwise what is done beyond that."""
        jit = self.explain(query, **options).get("JIT")
        return jit and {name for name in ("Inlining", "Optimization") if jit["Options"][name]}

    def set_costs(self, compiling, inlining, optimizing):
        self.sql(f"SET jit_above_cost = {compiling}; SET jit_inline_above_cost = {inlining}")
        self.sql(f"SET jit_optimize_above_cost = {optimizing}")

    def stock_cost(self, query):
        return self.explain(query, with_hwc=False)["Plan"]["Total Cost"]

    def test_a_plan_that_hwc_runs_is_not_compiled(self):
        for query in (SUM, TOP):
            self.set_costs(*[self.stock_cost(query) / 10] * 3)
            self.assertEqual(self.efforts(query, with_hwc=False), {"Inlining", "Optimization"})
            self.assertIsNone(self.efforts(query))

    def test_each_setting_is_held_against_what_is_left(self):
        low, high = 1, self.stock_cost(SAMPLE) / 4
        for costs, expected in (
            ((low, low, low), {"Inlining", "Optimization"}),
            ((low, high, low), {"Optimization"}),
            ((low, low, high), {"Inlining"}),
            ((low, -1, -1), set()),
            ((high, low, low), None),
            ((-1, low, low), None),
        ):
            self.set_costs(*costs)
            self.assertEqual(self.efforts(SAMPLE), expected, costs)

    def test_a_plan_without_hwc_nodes_stays_as_it_is(self):
        self.set_costs(*[self.stock_cost(LEFT_ALONE) * 0.99] * 3)
        self.assertEqual(self.explain(LEFT_ALONE), self.explain(LEFT_ALONE, with_hwc=False))
        self.assertEqual(self.efforts(LEFT_ALONE), {"Inlining", "Optimization"})

    def test_only_core_nodes_are_compiled(self):
        """greatest() of five has no kernel, so hwc's node hands it to core's evaluator."""
        self.set_costs(0, -1, -1)
        plain, odd = (
            SAMPLE.replace("count(*)", f"sum({x})")
            for x in ("a", "greatest(a, a + 1, a * 2, a - 1, 0)")
        )
        explained = self.explain(odd)
        self.assertIn(
            "HwcAgg", [n.get("Custom Plan Provider") for n in nodes_of(explained["Plan"])]
        )
        self.assertEqual(explained["JIT"]["Functions"], self.explain(plain)["JIT"]["Functions"])

        small = odd.replace("> 0", "< 50")
        ours = value(self.connection, small)
        self.sql("SET hwc.enable = off")
        self.assertEqual(ours, value(self.connection, small))


if __name__ == "__main__":
    main()
