"""What stock would not evaluate raises no error, and strings work whatever the server's are like."""

from published import Published
from support import value
from two_servers import Case, rows

GENERIC = "SET plan_cache_mode = force_generic_plan"

# Each has an error where {raises} is, which no row reaches.
UNREACHED = (
    "SELECT count(*) FROM dims WHERE name = 'none' AND id + 0 = {raises}",
    "SELECT count(*) FROM dims WHERE id % 2 = 5 AND id + 0 + 0 = {raises}",
    "SELECT count(*) FROM dims WHERE id = 0 AND length(name) = {raises}",
    "SELECT count(*) FROM facts WHERE name = '1' AND dim = 7 AND k = {raises}",
    "SELECT count(*) FROM dims WHERE id > 0 OR id = {raises}",
    "SELECT id FROM dims WHERE id = 1 OR id = {raises} LIMIT 1",
    "SELECT count(*) FROM dims WHERE CASE WHEN id < 0 THEN id = {raises} END",
    "SELECT count(*) FROM empty WHERE id = {raises}",
    "SELECT sum(coalesce(id, {raises})) FROM dims",
    "SELECT name FROM dims GROUP BY 1 HAVING count(*) > 0 OR max(id) = {raises}",
    "SELECT id FROM dims ORDER BY coalesce(id, {raises}) LIMIT 3",
    "SELECT count(*) FROM dims a JOIN dims b ON a.id = b.id AND (a.name = b.name OR a.id - b.id = {raises})",
    "SELECT count(*) FROM dims a JOIN dims b ON a.id = b.id AND (a.name = b.name OR a.id = {raises})",
    "SELECT count(*) FROM (SELECT id FROM dims WHERE id < 0 GROUP BY id) s WHERE id = {raises}",
)
RAISING = ("(SELECT id FROM data.dims)", "(SELECT 1 / (min(id) - 1) FROM data.dims)", "100 / $1")


class Unreached:
    def prepared(self, sql: str, types: str, arguments: str) -> str:
        self.db.execute(f"DEALLOCATE ALL; {GENERIC}; PREPARE q({types}) AS {sql}")
        return f"EXECUTE q({arguments})"

    def test_operands(self) -> None:
        for query in UNREACHED:
            for raises in RAISING:
                with self.subTest(query, raises=raises):
                    self.same(self.prepared(query.format(raises=raises), "int", "0"))

    def test_a_row_that_is_reached_raises(self) -> None:
        for condition in ("id = {}", "id = 900 AND id + 0 = {}", "id < 999 OR id = {}"):
            query = f"SELECT count(*) FROM dims WHERE {condition}"
            self.fails(query.format(RAISING[0]), "21000")
            self.fails(self.prepared(query.format("100 / $1"), "int", "0"), "22012")

    def test_a_subquery_has_its_effect_once_or_never(self) -> None:
        self.db.execute("CREATE TEMPORARY SEQUENCE calls")
        for guard in ("id < 0", "id > 500"):
            self.db.execute(
                f"SELECT FROM dims WHERE {guard} AND id + 0 > (SELECT nextval('calls'))"
            )
        self.assertEqual(value(self.db, "SELECT nextval('calls')"), 2)

    def test_parameters_that_a_planner_would_try(self) -> None:
        for condition, types, arguments in (
            ("id < 0 AND 10 / coalesce($1, id) > 1", "int", "0"),
            ("id < 0 AND name ~ $1", "text", "'('"),
            ("id < 0 AND name LIKE $1", "text", r"'%\'"),
        ):
            self.same(self.prepared(f"SELECT id FROM dims WHERE {condition}", types, arguments))
        grouped = (
            "SELECT id / $1, count(*) FROM dims GROUP BY 1 HAVING id / $1 < count(*) ORDER BY 1"
        )
        self.same(self.prepared(grouped, "int", "9"))

    def test_times_out_of_range(self) -> None:
        late = "CASE WHEN id < 0 THEN day < current_date + 2000000000 + 2000000000 END"
        self.same(f"SELECT count(*) FROM facts WHERE {late}")
        self.same(f"SELECT count(*) FILTER (WHERE {late}) FROM facts")

    def test_rescans(self) -> None:
        self.same(
            "SELECT (SELECT count(*) FROM facts WHERE id > n * 20000 AND id < (SELECT 90000 / (3 - n)))"
            " FROM unnest('{0,3,1,3,2,2}'::int[]) n WHERE n <> 3 OR random() > 1"
        )
        self.same(
            "SELECT (SELECT count(*) FROM dims WHERE id > n * 400 AND id + 0 < (SELECT 1500 / (3 - n)))"
            " FROM unnest('{0,3,1,3,3,2}'::int[]) n"
        )


class Queries(Unreached, Case):
    def test_a_condition_is_sent_once_its_subquery_has_run(self) -> None:
        query = (
            "SELECT name FROM facts WHERE dim > 3 AND id = (SELECT id FROM data.dims WHERE id = 77)"
        )
        self.same(query)
        scan = self.scan(query)
        self.assertIn("id = $", scan["Remote SQL"])
        self.assertLess(scan["Bytes Received"], 5000)

    def test_the_server_keeps_a_guard_in_front(self) -> None:
        odd = "'{" + ",".join(map(str, range(1, 200, 2))) + "}'"
        query = "SELECT id FROM dims WHERE id > ALL ($1) AND 9 / (id - 8 + 0 + 0 + 0 + 0) < 1"
        self.same(self.prepared(query, "int[]", odd))

        self.add_server()
        self.add_table("facts_", "id int, dim numeric", "facts")
        guarded = "SELECT count(*) FROM other.facts_ WHERE dim <> 8 AND 9 / (id - 8) > 1"
        self.assertEqual(value(self.db, guarded), 4)

    def test_a_string_parameter_needs_no_connection_to_plan(self) -> None:
        self.add_server(dbname="missing")
        query = "SELECT id FROM other.facts WHERE name = $1 ORDER BY id LIMIT 3"
        (*_, scan) = self.plan(self.prepared(query, "text", "'c'"), "VERBOSE")
        self.assertRegex(scan["Remote SQL"], "LIMIT 3$")


class Images(Unreached, Published):
    def test_blocks_are_skipped_once_a_row_has_reached_the_operand(self) -> None:
        for condition, most in (
            ("id = 100 / $1", 1),
            ("dim > 3 AND id = 100000 / $1", 5),
            ("dim > 3 AND id = (SELECT 50000)", 5),
            ("id = 10 / $1 OR id = 100000 / $1", 5),
        ):
            query = self.prepared(f"SELECT k FROM facts WHERE {condition}", "int", "2")
            self.same(query)
            self.assertLessEqual(self.scan(query)["Blocks Read"], most, condition)


class Strings(Case):
    def compare(self, queries: tuple[str, ...]) -> None:
        """Each reads other.t, and the local twin other.near."""
        for query in queries:
            with self.subTest(query):
                expected = rows(self.db, query.replace("@", "other.near"))
                self.assertEqual(rows(self.db, query.replace("@", "other.t")), expected)

    def test_columns_whose_remote_collations_conflict(self) -> None:
        source = "SELECT i % 7 || '' a, i % 5 || '' b FROM generate_series(1, 99) i"
        self.remotely(
            f'CREATE TABLE t (a text COLLATE "C", b text COLLATE "POSIX"); INSERT INTO t {source}',
            "DROP TABLE t",
        )
        self.add_server()
        self.add_table("t", "a text, b text", schema="public")
        self.db.execute(f"CREATE TABLE other.near AS {source}; ANALYZE other.t")
        self.compare(
            (
                "SELECT * FROM @ WHERE a = b",
                "SELECT * FROM @ WHERE a LIKE b OR starts_with(b, a)",
                "SELECT * FROM @ WHERE a IN (b, '1') AND b <> '2'::name",
                "SELECT * FROM @ WHERE b = '2'::name",
                "SELECT nullif(a, b), count(*) FROM @ GROUP BY 1",
                "SELECT CASE WHEN a = '1' THEN a ELSE b END, count(*) FROM @ GROUP BY 1",
                "SELECT count(DISTINCT a || b), count(DISTINCT ARRAY[a, b]) FROM @",
                "SELECT count(*) FROM @ x JOIN @ y ON x.a = y.b",
                "SELECT count(*) FROM @ x WHERE NOT EXISTS (SELECT FROM @ y WHERE x.a = y.b)",
                "SELECT a FROM @ GROUP BY a HAVING a = max(b)",
            )
        )
        apart = "SELECT FROM other.t WHERE a = '1' OR b = '2'"
        self.assertNotIn("concat", self.scan(apart)["Remote SQL"])

        # A conflict that is declared here is an error here.
        self.add_table("both_", 'a text COLLATE "C", b text COLLATE "POSIX"', "t", "public")
        self.fails("SELECT FROM other.both_ WHERE a = b", "42P22")

    def test_characters_that_the_server_lacks(self) -> None:
        source = "SELECT unnest(ARRAY['é', 'a', NULL]) s, '{\"é\": 1}'::jsonb j"
        with self.remote.connect("latin1") as other:
            other.execute(f"DROP TABLE IF EXISTS t; CREATE TABLE t AS {source}")
        self.add_server(dbname="latin1")
        self.add_table("t", "s text, j jsonb", schema="public")
        self.db.execute(f"CREATE TABLE other.near AS {source}")
        self.compare(
            (
                "SELECT s FROM @ WHERE s <> '€' LIMIT 5",
                "SELECT s FROM @ WHERE s IN ('€', 'a') LIMIT 1",
                "SELECT s FROM @ WHERE s IN ('€', 'é')",
                "SELECT s FROM @ WHERE j ? '€' OR jsonb_contains(j, '{\"€\": 1}') OR s = 'a'",
                "SELECT s FROM @ WHERE s = (SELECT '€')",
                "SELECT (SELECT count(*) FROM @ WHERE s = x) FROM unnest('{é,€,a,€}'::text[]) x",
                "SELECT coalesce(s, '€'), count(*) FROM @ GROUP BY 1",
                "SELECT count(*) FILTER (WHERE s <> '€') FROM @",
                "SELECT s FROM @ GROUP BY s HAVING s = '€' OR count(*) = 1",
                "SELECT s FROM @ ORDER BY s = '€', s IS NULL DESC LIMIT 1",
                "SELECT count(*) FROM @ x LEFT JOIN @ y ON x.s = coalesce(y.s, '€')",
            )
        )
        self.assertIn("'é'", self.scan("SELECT FROM other.t WHERE s = 'é'")["Remote SQL"])
