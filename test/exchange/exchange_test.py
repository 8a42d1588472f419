#!/usr/bin/python3
"""Tests that rows reach the right process, and the leader, whoever takes part."""

from support import main
from support.workers import Divided

# Only an exchange can divide this: mode() has no partial phase, and the key has no statistics.
GROUPS = """SELECT CASE WHEN id > 0 THEN {0} END, mode() WITHIN GROUP (ORDER BY id % 7), min(word)
    FROM t GROUP BY 1"""


class Exchange(Divided):
    tables = """CREATE TABLE t AS
        SELECT i AS id, nullif(i * 7919 % 3001, 5) AS k, 'w' || i % 997 AS word,
            (i % 400 / 8.0)::numeric AS n, repeat(md5(i::text), (i % 1000 = 0)::int * 500) AS long
        FROM generate_series(1, 40000) i"""

    def test_equal_keys_meet(self):
        for key in ("k", "word", "trim_scale(n)", "k::float8", "long"):
            self.divided(GROUPS.format(key), "HwcExchange")

    def test_any_number_of_workers_may_start(self):
        self.in_all_circumstances(GROUPS.format("k"))

    def test_partitions_spill(self):
        self.set("SET work_mem = '64kB'")
        (exchange,) = self.divided(GROUPS.format("word"), "HwcExchange")
        self.assertGreater(exchange["Spills"], 0)

    def test_batches_keep_their_values(self):
        query = "SELECT id, k, word, n * 3, long, 'x' FROM t WHERE id % 3 > 0"
        self.divided(query, "HwcScan")
        self.in_all_circumstances(query)

    def test_initplans_are_sent(self):
        self.divided("SELECT id FROM t WHERE k > (SELECT max(k) - 9 FROM t)", "HwcScan")


if __name__ == "__main__":
    main()
