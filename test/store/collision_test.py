#!/usr/bin/python3
"""Keys that all have one hash value under seed 0 must be as good as any others.

Time cannot be asserted, but no spill could tell such keys apart, and EXPLAIN shows that.
"""

import re
import unittest

from support import connect, main
from support.collisions import create_colliding_table
from support.operators import SETTINGS

ROWS = 20_000


class Collisions(unittest.TestCase):
    def test_one_spill_is_enough(self):
        with connect("hwc") as connection:
            create_colliding_table(connection, ROWS)
            connection.execute(f"{SETTINGS}; SET work_mem = '512kB'; SET enable_sort = off")
            for key in ("wide", "bytes", "id"):
                for node, query in (
                    ("HwcRadixJoin", f"SELECT FROM colliding a JOIN colliding b USING ({key})"),
                    ("HwcAgg", f"SELECT count(*), sum(narrow) FROM colliding GROUP BY {key}"),
                ):
                    with self.subTest(query):
                        plan = str(connection.execute(f"EXPLAIN ANALYZE {query}").fetchall())
                        self.assertRegex(plan, rf"^[^,]*{node}[^,]*rows={ROWS}[. ]")
                        self.assertEqual(re.search(r"Spills: (\d+)", plan)[1], "1", plan)


if __name__ == "__main__":
    main()
