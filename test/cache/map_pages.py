#!/usr/bin/python3
"""A table that needs two pages of the visibility map, each of which has an LSN of its own."""

from support import main
from support.cache import CacheCase, in_order, server

# Each row has a page to itself, and with this one the second map page begins.
BOUNDARY = 32672


class MapPages(CacheCase):
    @classmethod
    def setUpClass(cls):
        cls.enterClassContext(server(checksums=False))

    def test_changes_on_both_sides(self):
        query = in_order("SELECT id FROM t")
        self.write(
            "CREATE TABLE t (id int, pad char(500)) WITH (fillfactor = 10)",
            f"INSERT INTO t SELECT g, '' FROM generate_series(0, {BOUNDARY + 300}) g",
            "VACUUM t",
        )
        for id_ in (BOUNDARY, BOUNDARY - 1, BOUNDARY + 95, BOUNDARY + 256, 0):
            self.assert_cached(query)
            self.write(f"DELETE FROM t WHERE ctid = '({id_},1)'", "VACUUM t")
        self.assert_cached(query)


if __name__ == "__main__":
    main()
