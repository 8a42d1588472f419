"""What the tests of the column cache's contents and memory share."""

import re
import unittest
from pathlib import Path

from . import SERIAL, connect, nodes_of, value, wait_until

KB = 1024
MB = 1024 * KB


def create_table(db, name, rows=40_000):
    """No encoding shrinks a, b and c, which take 8 bytes for each row; "small" takes one."""
    db.execute(
        f"""CREATE TABLE {name} WITH (autovacuum_enabled = off) AS
        SELECT hashint8extended(i, 1) / 2 a, hashint8extended(i, 2) / 2 b,
               hashint8extended(i, 3) / 2 c, (hashint8(i) & 127) small
        FROM generate_series(1, {rows}::int8) i"""
    )
    db.execute(f"VACUUM ANALYZE {name}")


def pages_of(db, table):
    return value(db, f"SELECT pg_relation_size('{table}') / current_setting('block_size')::int")


def scan(db, table, outputs="max(a)"):
    """Runs a query, and returns how many pages came from the cache."""
    plan = value(db, f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) SELECT {outputs} FROM {table}")
    (node,) = [n for n in nodes_of(plan[0]["Plan"]) if n.get("Custom Plan Provider") == "HwcScan"]
    return node["Cached Pages"] + node["Skipped Pages"]


def cached(db):
    """The pages of each cached column, by "table.column"."""
    return dict(db.execute("SELECT relation || '.' || attname, pages FROM hwc_cached").fetchall())


def status(db):
    query = "SELECT status, detail, remedy FROM hwc_status() WHERE name = 'column cache'"
    return db.execute(query).fetchone()


def set_cache_size(db, size):
    """Runs no query, so that the connection does not act on the new size yet."""
    db.execute(f"ALTER SYSTEM SET hwc.cache_size = '{size}'")
    with connect(host=db.info.host, port=db.info.port) as plain:
        plain.execute("SELECT pg_reload_conf()")
    wait_until(lambda: value(db, "SHOW hwc.cache_size") == size)


def arena_path(db):
    """Of the files that the backend has mapped, only the cache's is far longer than its contents."""
    status(db)
    maps = value(db, "SELECT pg_read_file('/proc/self/maps')")
    found = re.findall(r"(?m)^(\w+)-(\w+) .* (/dev/shm/PostgreSQL\.\d+)$", maps)
    return Path(max(found, key=lambda mapping: int(mapping[1], 16) - int(mapping[0], 16))[2])


class CacheCase(unittest.TestCase):
    """Each test starts with an empty cache of the default size."""

    @classmethod
    def setUpClass(cls):
        cls.db = cls.enterClassContext(connect())
        cls.db.execute(f"CREATE EXTENSION IF NOT EXISTS hwc; LOAD 'hwc'; {SERIAL}")
        cls.sql = cls.db.execute
        cls.arena = arena_path(cls.db)

        # The arena keeps the first page of its bitmap.
        cls.sql("CREATE TABLE first AS SELECT 1")
        cls.sql("SELECT hwc_cache('first')")
        cls.sql("DROP TABLE first")

    def setUp(self):
        set_cache_size(self.db, "-1")
        self.sql("SELECT hwc_uncache(oid) FROM pg_class WHERE relkind = 'r' AND oid >= 16384")
        self.assertRegex(status(self.db)[1], "^0 bytes used")
        self.empty_blocks = self.arena.stat().st_blocks

    def used(self):
        """What the cache has taken of /dev/shm, as the kernel sees it.  Asking frees nothing."""
        return (self.arena.stat().st_blocks - self.empty_blocks) * 512

    def connect(self, *libraries, **options):
        connection = self.enterContext(connect(*libraries, **options))
        connection.execute(SERIAL)
        return connection
