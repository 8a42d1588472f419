"""A test case that compares serial stock with plans that hwc has divided among workers."""

from support import SERIAL, nodes_of, notices_of, value
from support.comparison import Comparison

# With hwc.force, this puts a gather as high in the plan as one can stand.
DIVIDED = "SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0"

# Each changes who runs a divided plan, or where its rows are kept.
CIRCUMSTANCES = (
    "SET max_parallel_workers = 0",
    "SET max_parallel_workers = 1",
    "SET parallel_leader_participation = off",
    "SET work_mem = '64kB'",
)


class Divided(Comparison):
    def setUp(self):
        super().setUp()
        self.set(DIVIDED)
        notices = notices_of(self.connection)
        self.addCleanup(lambda: self.assertEqual([], [n for n in notices if n[0] == "WARNING"]))

    def answer(self, query, enabled, ordered):
        if enabled == "on":
            return super().answer(query, enabled, ordered)
        workers = value(self.connection, "SHOW max_parallel_workers_per_gather")
        self.set(SERIAL)
        try:
            return super().answer(query, enabled, ordered)
        finally:
            self.set(f"SET max_parallel_workers_per_gather = {workers}")

    def divided(self, query, operator, ordered=False):
        """Compares the rows, and returns the operator's nodes below a gather.  There must be one."""
        gathers = self.compare(query, "HwcGather", ordered)
        below = [node for gather in gathers for node in nodes_of(gather)]
        found = [n for n in below if operator in (n.get("Custom Plan Provider"), n["Node Type"])]
        self.assertTrue(found, f"no {operator} in workers: {query}")
        return found

    def in_all_circumstances(self, query, ordered=False):
        expected = self.answer(query, "off", ordered)
        for settings in CIRCUMSTANCES:
            with self.subTest(settings), self.connection.transaction(force_rollback=True):
                self.set(settings)
                self.assertEqual(expected, self.answer(query, "on", ordered), query)
