"""A test case that runs beside an extension, and is skipped where that is not installed."""

import contextlib
import unittest

from support import connect, nodes_of, other_cluster, value

STOCK = "SET hwc.enable = off"
DEFAULT = "SET hwc.enable = on; SET hwc.force = off"
FORCED = "SET hwc.enable = on; SET hwc.force = on"

IN_PARALLEL = """SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0;
    SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0"""
IN_ONE_PROCESS = "SET max_parallel_workers_per_gather = 0"

# Forced twice, so that the second run reads the column cache.
WAYS = (
    f"{DEFAULT}; {IN_ONE_PROCESS}; RESET work_mem",
    FORCED,
    FORCED,
    f"{FORCED}; SET work_mem = '64kB'",
    f"{FORCED}; {IN_PARALLEL}",
    f"{FORCED}; {IN_ONE_PROCESS}; RESET work_mem",
)

# Each extension's library
LIBRARIES = {
    "vector": "vector",
    "postgis": "postgis-3",
    "timescaledb": "timescaledb",
    "pg_hint_plan": "pg_hint_plan",
    "pgaudit": "pgaudit",
    "pg_qualstats": "pg_qualstats",
    "hypopg": "hypopg",
}

# TimescaleDB would otherwise report to its makers.
SETTINGS = {"jit": "off", "timescaledb.telemetry_level": "off"}


def installed_versions():
    with connect() as connection:
        query = "SELECT name, default_version FROM pg_available_extensions WHERE name = ANY (%s)"
        return dict(connection.execute(query, [list(LIBRARIES)]).fetchall())


@contextlib.contextmanager
def server_with(name, libraries):
    cluster = other_cluster(name)
    cluster.create()
    with cluster.running(SETTINGS | {"shared_preload_libraries": ",".join(libraries)}):
        yield cluster


class Neighbour(unittest.TestCase):
    extension = ""
    tables = ""  # the script that makes them
    loads_hwc_first = False

    @classmethod
    def setUpClass(cls):
        if cls.extension not in installed_versions():
            raise unittest.SkipTest(f"{cls.extension} is not installed for this server")
        libraries = [LIBRARIES[cls.extension], "hwc"]
        if cls.loads_hwc_first:
            libraries.reverse()
        cls.cluster = cls.enterClassContext(server_with(cls.__name__, libraries))
        with cls.cluster.connect() as connection:
            connection.execute(f"CREATE EXTENSION hwc; CREATE EXTENSION {cls.extension}")
            connection.execute(f"SELECT setseed(0.5); {cls.tables}")
            connection.execute("VACUUM ANALYZE")

    def setUp(self):
        self.connection = self.enterContext(self.cluster.connect())
        self.set(f"{IN_ONE_PROCESS}; SET statement_timeout = '60s'")

    def set(self, settings):
        self.connection.execute(settings)

    def rows(self, query):
        return self.connection.execute(query).fetchall()

    def plan(self, query):
        plan = value(self.connection, f"EXPLAIN (FORMAT JSON) {query}")
        return list(nodes_of(plan[0]["Plan"]))

    def assert_planned(self, query, *names):
        """Each name is that of a node of hwc's, or of an index."""
        keys = ("Custom Plan Provider", "Index Name")
        found = {node[key] for node in self.plan(query) for key in keys if key in node}
        self.assertLessEqual(set(names), found, query)

    def compare(self, query, *names, observe=None):
        """The query's rows, or whatever is observed, are stock's in each way of running it."""
        observe = observe or self.rows
        with self.subTest(query):
            for way in WAYS:
                # Free workers may lead stock, too, away from an approximate index.
                self.set(f"{way}; {STOCK}")
                expected = observe(query)
                self.assertTrue(expected)
                self.set(way)
                self.assertEqual(observe(query), expected, way)
            self.assert_planned(query, *names)
