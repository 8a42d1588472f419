#!/usr/bin/python3
"""Compares pages of results with stock's: HwcLimit, the columns it fetches last, and its joins."""

import os
import random
import unittest

import psycopg
from support import SERIAL, connect, main, nodes_of, value
from support.operators import PARALLEL

SEED = int(os.environ.get("HWC_TEST_SEED", "1"))

# Posts have TOASTed and missing values, a dropped column, dead rows and HOT chains.
TABLES = """CREATE EXTENSION hwc;
    CREATE TABLE author AS
        SELECT i AS id, md5(i::text) AS name, repeat('b', i % 90) AS bio, i % 7 AS team
        FROM generate_series(1, 3000) i;
    CREATE TABLE post WITH (fillfactor = 80, autovacuum_enabled = off) AS
        SELECT i AS id, 0 AS gone, nullif(i * 7919 % 3500, 7) AS author, nullif(i * 31 % 97, 0) AS score,
            i / 5 AS day, (i % 1000 / 10.0)::numeric(6, 2) AS price, md5(i::text) AS title,
            CASE WHEN i % 400 = 0 THEN (SELECT string_agg(md5(j::text), '') FROM generate_series(i, i + 200) j)
                 WHEN i % 3 > 0 THEN repeat('x', i % 50) END AS body, ARRAY[i, -i] AS tags
        FROM generate_series(1, 8000) i;
    ALTER TABLE author ADD PRIMARY KEY (id);
    ALTER TABLE post ADD PRIMARY KEY (id), DROP gone, ADD state text DEFAULT 'draft';
    CREATE INDEX ON post (day);
    UPDATE post SET state = 'live' WHERE id % 11 = 0;
    DELETE FROM post WHERE id % 13 = 0;
    CREATE TABLE split (LIKE post) PARTITION BY RANGE (id);
    CREATE TABLE split_0 PARTITION OF split FOR VALUES FROM (0) TO (4000);
    CREATE TABLE split_1 (state text, tags int[], body text, title text, price numeric(6, 2), day int,
        score int, author int, id int NOT NULL);
    ALTER TABLE split ATTACH PARTITION split_1 DEFAULT;
    INSERT INTO split SELECT * FROM post;
    CREATE INDEX ON split (id);
    ANALYZE"""

WIDE = [
    "SELECT * FROM post p ORDER BY score DESC, id",
    "SELECT * FROM post p ORDER BY id DESC",
    "SELECT * FROM post p WHERE score > 9 ORDER BY day DESC, id",
    "SELECT title, body, tags, title, id + 1, 5 FROM post p ORDER BY price, id",
    "SELECT * FROM split p ORDER BY score, id",
    "SELECT * FROM split p ORDER BY id",
    "SELECT *, count(*) OVER () FROM post p ORDER BY score, id",
    "SELECT *, (SELECT name FROM author a WHERE a.id = p.author) FROM post p ORDER BY score, id",
    "SELECT * FROM post p JOIN author a ON a.id = p.author ORDER BY a.team, p.id",
    "SELECT * FROM post p LEFT JOIN author a ON a.id = p.author AND a.team > 1 ORDER BY p.id",
    "SELECT * FROM post p FULL JOIN author a ON a.id = p.author ORDER BY p.score, p.id, a.id",
    "SELECT * FROM post p WHERE author IN (SELECT id FROM author WHERE team < 5) ORDER BY score, id",
    "SELECT a.*, count(p.id) FROM author a LEFT JOIN post p ON p.author = a.id GROUP BY a.id ORDER BY 5 DESC, 1",
    "SELECT DISTINCT ON (day) * FROM post p ORDER BY day, score, id",
    "SELECT id, title, body FROM post UNION ALL SELECT -id, name, bio FROM author ORDER BY id",
]  # fmt: skip

SETTINGS = [
    "SET hwc.force = on",
    "SET hwc.enable_cache = off",
    "SET hwc.enable_sort = off",
    "SET work_mem = '64kB'",
    "SET enable_hashjoin = off",
    "SET enable_nestloop = off",
    "SET enable_hashagg = off",
    "SET random_page_cost = 0.1",
    PARALLEL,
]


def setUpModule():
    with connect("hwc") as connection:
        connection.execute(TABLES)


class Comparing(unittest.TestCase):
    def setUp(self):
        self.connection = connect("hwc")
        self.addCleanup(self.connection.close)
        self.sql = self.connection.execute
        self.sql(SERIAL)

    def outcome(self, query):
        try:
            return self.sql(query).fetchall()
        except psycopg.DataError as error:
            return error.sqlstate, str(error)

    def nodes(self, query, options=""):
        plan = value(self.connection, f"EXPLAIN ({options} VERBOSE, FORMAT JSON) {query}")
        return list(nodes_of(plan[0]["Plan"]))

    def limits(self, query):
        return [n for n in self.nodes(query) if n.get("Custom Plan Provider") == "HwcLimit"]

    def compare(self, query):
        """Returns the plan's HwcLimit nodes."""
        self.sql("SET hwc.enable = off")
        expected = self.outcome(query)
        self.sql("RESET hwc.enable")
        self.assertEqual(self.outcome(query), expected, query)
        return self.limits(query)


class Counting(Comparing):
    def setUp(self):
        super().setUp()
        self.sql("SET hwc.force = on")

    def test_bounds(self):
        for count in ("0", "1", "1024", "NULL", "-1", "9223372036854775807", "(SELECT 7)"):
            for offset in ("1", "1024", "9000", "(SELECT NULL::int)", "-1"):
                for order in ("id", "-id"):
                    query = (
                        f"SELECT id, price FROM post ORDER BY {order} LIMIT {count} OFFSET {offset}"
                    )
                    self.assertTrue(self.compare(query), query)

    def test_ties(self):
        for keys in ("score", "score NULLS FIRST", "state", "state, price", "id"):
            for count, offset in ((0, 1), (1, 3), (50, 1000), (1023, 1), (9000, 2)):
                self.assertTrue(
                    self.compare(
                        f"""SELECT {keys.split(" NULLS")[0]} FROM post ORDER BY {keys}
                            OFFSET {offset} FETCH FIRST {count} ROWS WITH TIES"""
                    )
                )

    def test_batches_pass_through(self):
        query = "SELECT count(*), sum(price) FROM (SELECT price FROM post ORDER BY score, id LIMIT 3000) q"
        self.assertTrue(self.compare(query))
        methods = [node.get("Sort Method") for node in self.nodes(query, "ANALYZE,")]
        self.assertIn("top-N radix", methods)

    def test_rows_beyond_the_count_raise_no_error(self):
        for settings in ("", "SET hwc.enable_index = off"):
            self.sql(settings)
            for page in (
                "LIMIT 9 OFFSET 1",
                "LIMIT 2 OFFSET 9",
                "LIMIT 3 OFFSET 9",
                "LIMIT 1 OFFSET 20",
            ):
                rows = f"SELECT 1 / (id - 12) AS n FROM post WHERE id < 900 ORDER BY id {page}"
                self.assertTrue(self.compare(rows))
                self.assertTrue(self.compare(f"SELECT sum(n) FROM ({rows}) q"))

    def test_rescans_with_other_bounds(self):
        self.sql("SET hwc.enable_replan = off")
        for sort in ("on", "off"):
            self.sql(f"SET hwc.enable_sort = {sort}")
            self.assertTrue(
                self.compare(
                    """SELECT ARRAY(SELECT id FROM author ORDER BY team, id LIMIT nullif(n, 4) OFFSET 2990 + n)
                        FROM unnest('{3, 9, 0, 4, 1, 1}'::int[]) n"""
                )
            )

    def test_generic_plan(self):
        self.sql(
            """SET plan_cache_mode = force_generic_plan;
            PREPARE page AS SELECT id FROM post ORDER BY score, id LIMIT $1 OFFSET $2"""
        )
        for arguments in ("5, 0", "2000, 17", "NULL, 7000", "1, -1"):
            self.assertTrue(self.compare(f"EXECUTE page({arguments})"))

    def test_cursor_scrolls(self):
        with self.connection.transaction():
            self.sql(f"DECLARE page CURSOR FOR {WIDE[0]} LIMIT 5 OFFSET 2000")
            rows = self.sql("FETCH ALL page").fetchall()
            self.assertEqual(self.sql("FETCH BACKWARD ALL page").fetchall(), rows[::-1])


class FetchingLast(Comparing):
    def fetched(self, query):
        return [name for node in self.compare(query) for name in node.get("Fetched Last", [])]

    def test_each_kind_of_plan(self):
        self.sql("SET hwc.force = on")
        for query in WIDE:
            self.assertTrue(self.fetched(f"{query} LIMIT 20 OFFSET 1200"), query)

    def test_random_pages(self):
        draw = random.Random(SEED)
        late = 0
        for _ in range(60):
            settings = "; ".join(draw.sample(SETTINGS, draw.randint(0, 3)))
            self.sql(f"RESET ALL; {SERIAL}; {settings}")
            page = f"LIMIT {draw.choice((1, 25, 30))} OFFSET {draw.choice((0, 1020, 2500, 7380))}"
            with self.subTest(settings):
                late += bool(self.fetched(f"{draw.choice(WIDE)} {page}"))
        self.assertGreater(late, 30)

    def test_narrow_rows_and_long_pages_are_carried(self):
        self.assertFalse(self.fetched("SELECT id, day FROM post ORDER BY score, id LIMIT 5"))
        self.assertFalse(self.fetched(f"{WIDE[0]} LIMIT 5000"))

    def test_workers_that_stream_send_whole_rows(self):
        self.sql(f"{PARALLEL}; SET min_parallel_index_scan_size = 0; SET enable_sort = off")
        self.sql("SET enable_mergejoin = off; SET hwc.force = on")
        query = f"{WIDE[8].split('ORDER')[0]} AND (a.team + p.score) % 9 = 1 ORDER BY p.id LIMIT 10"
        self.assertFalse(self.fetched(query))
        self.assertIn("Gather Merge", [node["Node Type"] for node in self.nodes(query)])
        self.sql(SERIAL)
        self.assertTrue(self.fetched(query))

    def test_group_of_several_rows(self):
        self.sql("CREATE TABLE note AS SELECT repeat('n', 40) AS s, day FROM post; ANALYZE note")
        self.sql("SET hwc.force = on")
        self.assertTrue(
            self.compare(
                """SELECT s, day, count(*) FROM note WHERE s = repeat('n', 40) GROUP BY 1, 2
                ORDER BY 3, 2 LIMIT 5 OFFSET 700"""
            )
        )

    def test_nearest_neighbours_are_carried(self):
        """The scan has no ctid for a row whose exact distance it had to compute."""
        self.sql(
            """CREATE TABLE shape AS
                SELECT title, polygon(4, circle(point(id, day), 1 + id % 40)) AS area FROM post;
            CREATE INDEX ON shape USING gist (area); ANALYZE shape; SET hwc.force = on"""
        )
        query = "SELECT title FROM shape ORDER BY area <-> point(9, 900) LIMIT 5 OFFSET 2000"
        self.assertFalse(self.fetched(query))
        self.assertIn("Order By", self.nodes(query)[-1])

    def test_report(self):
        report = self.sql("SELECT hwc_explain_perf(%s)", (f"{WIDE[4]} LIMIT 5",)).fetchall()
        self.assertIn("HwcLimit", str(report))

    def test_own_ctid_stays_true(self):
        self.sql("SET hwc.force = on")
        self.assertTrue(
            self.compare("SELECT ctid, * FROM post ORDER BY score, id LIMIT 5 OFFSET 9")
        )

    def test_cached_scan_reads_no_page(self):
        self.sql("VACUUM author")
        self.sql("SELECT hwc_cache('author')")
        query = "SELECT * FROM author ORDER BY team, id LIMIT 5 OFFSET 1000"
        self.assertTrue(self.fetched(query))
        (scan,) = [node for node in self.nodes(query, "ANALYZE,") if "Heap Pages" in node]
        self.assertEqual(scan["Heap Pages"], 0)

    def test_skipped_rows_come_from_the_index_alone(self):
        self.sql("VACUUM author")
        self.sql("SET hwc.force = on; SET enable_sort = off")
        query = "SELECT * FROM author ORDER BY id LIMIT 5 OFFSET 2000"
        self.assertTrue(self.fetched(query))
        self.assertEqual(self.nodes(query, "ANALYZE,")[-1]["Heap Fetches"], 0)

    def test_old_snapshot(self):
        pages = [
            f"SELECT * FROM busy ORDER BY {keys} LIMIT 30 OFFSET 1000"
            for keys in ("score, id", "id")
        ]
        self.sql(
            "CREATE TABLE busy WITH (fillfactor = 70) AS TABLE post; CREATE INDEX ON busy (id); ANALYZE busy"
        )
        self.sql("SET hwc.force = on")
        with connect() as writer:
            writer.execute("DELETE FROM busy WHERE id % 4 = 0")
            self.sql("BEGIN ISOLATION LEVEL REPEATABLE READ")
            for change in ("UPDATE busy SET title = 'new' WHERE id % 3 = 0", "VACUUM busy", ""):
                self.assertTrue(all(map(self.fetched, pages)))
                writer.execute(change)
            self.sql("UPDATE busy SET title = 'mine' WHERE id % 3 = 1")
            self.assertTrue(all(map(self.fetched, pages)))

    def test_wide_page_comes_in_several_batches(self):
        self.sql(
            """CREATE TABLE essay (id int, body text);
            ALTER TABLE essay ALTER body SET STORAGE PLAIN;
            INSERT INTO essay SELECT i, repeat(md5(i::text), 150) FROM generate_series(1, 3200) i;
            ANALYZE essay"""
        )
        self.assertEqual(
            self.fetched("SELECT * FROM essay ORDER BY -id LIMIT 190"), ["essay.id", "essay.body"]
        )


class WithoutKernels(Comparing):
    NAME = "(SELECT name FROM author a WHERE a.id = p.author)"

    def test_skipped_rows_have_no_outputs(self):
        for source in ("post p", "post p JOIN post q USING (id)"):
            for force in ("off", "on"):
                self.sql(f"SET hwc.force = {force}")
                query = f"""SELECT p.*, {self.NAME}, sqrt(id) + (SELECT 1), p, p.ctid, NULL
                    FROM {source} ORDER BY id LIMIT (SELECT 10) OFFSET 5000"""
                self.compare(query)
                plan = self.nodes(query, "ANALYZE,")
                self.assertEqual(plan[0]["Node Type"], "Result")
                self.assertLessEqual(
                    sum(n["Actual Loops"] for n in plan if n.get("Relation Name") == "author"), 11
                )

    def test_postponed_outputs_in_other_places(self):
        page = (
            f"SELECT id, title, {self.NAME}, sqrt(day) FROM post p ORDER BY id LIMIT 9 OFFSET 3000"
        )
        self.sql("SET hwc.force = on")
        for query in (
            f"SELECT count(*), max(name) FROM ({page}) q",
            f"SELECT * FROM ({page}) q JOIN post USING (id) ORDER BY id",
            f"WITH q AS ({page}) SELECT * FROM q, q r ORDER BY 1, 5",
            f"SELECT n, ARRAY(SELECT sqrt + n FROM ({page}) q) FROM generate_series(1, 3) n",
            f"({page}) UNION ALL ({page}) ORDER BY 1",
            "SELECT sqrt((SELECT 4)) FROM post LIMIT 3 OFFSET 3000",
        ):
            self.assertTrue(self.compare(query), query)
        self.compare(
            """SELECT p, to_jsonb(a), (SELECT count(*) FROM author b WHERE b.id = p.day)
            FROM post p LEFT JOIN author a ON a.id = p.author ORDER BY p.id LIMIT 1 OFFSET 2500"""
        )
        rows = self.sql(page).fetchall()
        with self.connection.transaction():
            self.sql(f"DECLARE page SCROLL CURSOR FOR {page}; MOVE ALL page")
            self.assertEqual(self.sql("FETCH BACKWARD ALL page").fetchall(), rows[::-1])

    def test_no_node_takes_one_row_at_a_time(self):
        self.sql("SET enable_sort = off; SET enable_nestloop = off; SET enable_hashagg = off")
        for query in (
            "SELECT * FROM post WHERE sqrt(day) > 3",
            "SELECT * FROM split WHERE sqrt(day) > 3 ORDER BY id",
            "SELECT day, count(*) FROM post WHERE sqrt(id) > 3 GROUP BY day ORDER BY day",
            "SELECT p.id FROM post p JOIN post q USING (id) WHERE sqrt(q.day) > 3 ORDER BY id",
        ):
            query += " LIMIT 10 OFFSET 1200"
            self.compare(query)
            providers = {node.get("Custom Plan Provider") for node in self.nodes(query)}
            self.assertLessEqual(providers, {None, "HwcLimit"}, query)


class BelowJoins(Comparing):
    JOIN = "SELECT p.id, a.name FROM post p LEFT JOIN author a ON a.id = p.author"

    def setUp(self):
        super().setUp()
        self.sql("SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_memoize = off")

    def look_ups(self, query):
        self.compare(query)
        return max(n["Actual Loops"] for n in self.nodes(query, "ANALYZE,"))

    def test_skipped_rows_are_not_looked_up(self):
        second = "LEFT JOIN post q ON q.id = a.team"
        for query in (
            f"{self.JOIN} ORDER BY p.id LIMIT 10 OFFSET 5000",
            f"{self.JOIN} AND a.team = 1 ORDER BY p.id LIMIT (SELECT 10) OFFSET 5000",
            f"{self.JOIN.replace('a.name', 'q.day')} {second} ORDER BY p.id LIMIT 10 OFFSET 5000",
        ):
            self.assertLessEqual(self.look_ups(query), 10, query)

    def test_joins_that_change_the_count(self):
        for query in (
            self.JOIN.replace("LEFT", ""),
            f"{self.JOIN} WHERE a.team IS DISTINCT FROM 1",
            "SELECT p.id, q.day FROM post p LEFT JOIN post q ON q.day = p.id",
        ):
            self.assertGreater(self.look_ups(f"{query} ORDER BY p.id LIMIT 10 OFFSET 5000"), 900)

    def test_volatile_calls_are_made_for_skipped_rows(self):
        self.sql("CREATE TEMP SEQUENCE calls")
        query = f"{self.JOIN.replace('p.id,', '''nextval('calls'),''')} LIMIT 1 OFFSET 5000"
        self.assertEqual(value(self.connection, query), 5001)


if __name__ == "__main__":
    main()
