#!/usr/bin/python3
"""Statements that write or lock rows must leave and return what they do on stock."""

import os
import random
import re
import subprocess
import unittest
from pathlib import Path

import psycopg
from support import ROOT, connect, main, nodes_of, value

TABLES = """CREATE EXTENSION hwc;
    CREATE TABLE kind (id int PRIMARY KEY, step int);
    CREATE TABLE stock (id int PRIMARY KEY, kind int, amount int) WITH (autovacuum_enabled = off);
    CREATE TABLE delivery (id int, amount int, note text) WITH (autovacuum_enabled = off);
    CREATE TABLE shelf (LIKE stock) PARTITION BY RANGE (id);
    CREATE TABLE shelf_low PARTITION OF shelf FOR VALUES FROM (0) TO (600);
    CREATE TABLE shelf_high (amount int, gone int, kind int, id int NOT NULL);
    ALTER TABLE shelf_high DROP gone;
    ALTER TABLE shelf ATTACH PARTITION shelf_high DEFAULT;
    INSERT INTO kind SELECT k, k + 1 FROM generate_series(0, 6) k;
    CREATE PROCEDURE reset_stock() LANGUAGE sql AS $$
        TRUNCATE stock, delivery, shelf;
        INSERT INTO stock SELECT i, i % 7, nullif(i % 13, 12) FROM generate_series(1, 1200) i;
        INSERT INTO shelf TABLE stock;
        INSERT INTO delivery SELECT i * 7 % 1300, i % 5, 'n' || i FROM generate_series(1, 1500) i $$;
    CALL reset_stock(); ANALYZE"""
CONTENTS = """SELECT count(*), sum(hashtext(s::text)), sum(hashtext(s.tableoid || s::text))
    FROM (SELECT tableoid, * FROM stock UNION ALL SELECT tableoid, * FROM shelf) s"""
TOTALS = "(SELECT id, sum(amount) AS total FROM delivery GROUP BY id) d"

# The planner's methods that are off, so that each of hwc's scans has a turn.
WAYS = ["", "seqscan bitmapscan hashjoin mergejoin", "seqscan indexscan"]


def options_for(enable, way=""):
    settings = ["session_preload_libraries=hwc", "hwc.force=on", f"hwc.enable={enable}", "jit=off"]
    settings += [f"enable_{method}=off" for method in way.split()]
    return " ".join(f"-c {setting}" for setting in settings)


def setUpModule():
    with connect() as connection:
        connection.execute(TABLES)


class Case(unittest.TestCase):
    def setUp(self):
        self.hwc = self.enterContext(connect(options=options_for(True)))
        self.hwc.execute("CALL reset_stock()")

    def operators(self, statement):
        """hwc's nodes in the plan.  EXPLAIN VERBOSE must be able to show it."""
        plan = value(self.hwc, f"EXPLAIN (VERBOSE, FORMAT JSON) {statement}")[0]["Plan"]
        return {node.get("Custom Plan Provider") for node in nodes_of(plan)} - {None}

    def outcome(self, statement, enable, check):
        with self.hwc.transaction(force_rollback=True):
            self.hwc.execute(f"SET LOCAL hwc.enable = {enable}")
            try:
                cursor = self.hwc.execute(statement)
            except psycopg.Error as error:
                return error.diag.message_primary
            rows = sorted(map(repr, cursor.fetchall())) if cursor.description else None
            self.hwc.execute("SET LOCAL hwc.enable = off")
            return cursor.rowcount, rows, self.hwc.execute(check).fetchall()

    def compare(self, statement, *operators, without=(), fails=False, check=CONTENTS):
        with self.subTest(statement):
            found = self.operators(statement)
            self.assertTrue(found >= set(operators) and not found & set(without), found)
            expected = self.outcome(statement, False, check)
            self.assertEqual(isinstance(expected, str), fails, expected)
            self.assertEqual(self.outcome(statement, True, check), expected)


class Columns(Case):
    def test_system_columns_from_each_scan(self):
        self.hwc.execute("UPDATE stock SET amount = 1 WHERE id % 50 = 0")
        query = """SELECT ctid, tableoid, greatest(ctid, '(3,1)'), ROW(tableoid, id)::text
            FROM stock WHERE id BETWEEN 5 AND 1100"""
        scans = ["HwcScan", "HwcIndexScan", "HwcBitmapScan"]
        for way, operator in zip(["indexscan bitmapscan", *WAYS[1:]], scans, strict=True):
            self.hwc = self.enterContext(connect(options=options_for(True, way)))
            for _ in ("pages with updated rows", "all-visible pages"):
                self.compare(query, operator)
                self.compare("SELECT ctid FROM stock WHERE id > 9 AND ctid::text > '(2'", operator)
                self.hwc.execute("VACUUM stock")

    def test_system_columns_beside_cached_ones(self):
        query = "SELECT tableoid::regclass, ctid, id FROM shelf WHERE id = 777 OR id = 3"
        self.compare(query, "HwcScan")
        self.compare(query, "HwcScan")
        plan = value(self.hwc, f"EXPLAIN (ANALYZE, FORMAT JSON) {query}")[0]["Plan"]
        self.assertTrue(
            sum(n.get("Cached Pages", 0) + n.get("Skipped Pages", 0) for n in nodes_of(plan))
        )
        self.compare("SELECT tableoid, count(*) FROM shelf GROUP BY 1", "HwcScan", "HwcAgg")
        self.compare("SELECT xmin, id FROM stock", without=["HwcScan"])

    def test_a_scan_that_needs_most_pages_for_ctid(self):
        self.hwc.execute("""CREATE TABLE roomy (id int, v int, long text) WITH (fillfactor = 10);
            ALTER TABLE roomy ALTER long SET STORAGE EXTERNAL;
            INSERT INTO roomy SELECT i, i % 5, CASE WHEN i % 500 = 1 THEN repeat('x', 9000) END
            FROM generate_series(1, 24000) i; ANALYZE roomy""")
        self.hwc.execute("SELECT hwc_cache('roomy'); SET hwc.force = off")
        self.addCleanup(self.hwc.execute, "DROP TABLE roomy")
        check = "SELECT sum(hashtext(roomy::text)) FROM roomy"
        condition = "v = 1 AND (id < 9000 OR id % 1000 = 1)"
        plan = value(
            self.hwc, f"EXPLAIN (ANALYZE, FORMAT JSON) SELECT ctid FROM roomy WHERE {condition}"
        )
        self.assertTrue(plan[0]["Plan"]["Cached Pages"] and plan[0]["Plan"]["Heap Pages"], plan)
        for statement in (
            f"SELECT ctid, roomy FROM roomy WHERE {condition}",
            f"UPDATE roomy SET v = id, long = long WHERE {condition}",
        ):
            self.compare(statement, "HwcScan", check=check)

    def test_whole_rows(self):
        self.compare("SELECT s, to_json(s), s IS NOT NULL FROM shelf s", "HwcScan")
        self.compare("SELECT s FROM shelf_high s WHERE s::text LIKE '(1,%'", "HwcScan")
        self.compare(
            "SELECT k.id, s FROM kind k LEFT JOIN stock s ON s.id = 300 * k.id", "HwcIndexJoin"
        )
        self.compare(
            """SELECT to_json(d), d FROM stock
            JOIN (SELECT id, count(*) FROM delivery GROUP BY id, amount) d (id, n) USING (id)""",
            "HwcProject",
        )
        self.compare(
            """WITH d (a, b) AS MATERIALIZED (SELECT id, note FROM delivery ORDER BY amount)
            SELECT to_json(d), (x).b FROM d, LATERAL (SELECT d AS x OFFSET 0) y""",
            "HwcCteScan",
        )


class Statements(Case):
    def test_random_statements(self):
        draw = random.Random(int(os.environ.get("HWC_TEST_SEED", "1")))
        for _ in range(60):
            self.hwc.execute(f"SET work_mem = '{draw.choice(['64kB', '4MB'])}'")
            off = draw.choice(WAYS).split()
            for method in WAYS[1].split() + WAYS[2].split():
                self.hwc.execute(f"SET enable_{method} = {method not in off}")
            table = draw.choice(["stock", "shelf"])
            source = draw.choice(
                [
                    TOTALS,
                    "(SELECT id, amount AS total FROM stock) d",
                    """(SELECT DISTINCT id, id % 3 AS total FROM delivery) x JOIN stock d0 USING (id)
                        JOIN LATERAL (SELECT d0.id, x.total) d ON true""",
                    "(SELECT id, rank() OVER (ORDER BY amount) AS total FROM stock) d",
                ]
            )
            condition = draw.choice(
                [
                    f"t.amount < {draw.randrange(13)}",
                    f"t.id BETWEEN {draw.randrange(700)} AND 900",
                    "t.amount NOT IN (SELECT amount FROM delivery)",
                    "EXISTS (SELECT FROM delivery e WHERE e.id = t.id AND e.amount > 2)",
                    "t.kind < (SELECT count(*) FROM delivery e WHERE e.id = t.id)",
                    "t.ctid IN (SELECT min(ctid) FROM stock GROUP BY amount, kind)",
                ]
            )
            joined = f"{source} WHERE d.id = t.id AND {condition}"
            statement = draw.choice(
                [
                    f"UPDATE {table} t SET amount = t.amount + t.kind WHERE {condition} RETURNING *",
                    f"UPDATE {table} t SET amount = d.total FROM {joined} RETURNING t.id, d.total",
                    f"UPDATE shelf t SET id = 1200 - t.id FROM {joined} RETURNING t.tableoid, t",
                    f"DELETE FROM {table} t USING {joined}",
                    f"""MERGE INTO {table} t USING (SELECT d.* FROM {source}) d ON d.id = t.id
                        WHEN MATCHED AND {condition} THEN UPDATE SET amount = d.total
                        WHEN MATCHED AND t.kind = 1 THEN DELETE
                        WHEN NOT MATCHED THEN INSERT VALUES (d.id, 0, d.total)""",
                    f"""WITH gone AS (DELETE FROM {table} t USING {joined} RETURNING t.*)
                        INSERT INTO shelf SELECT id + 1, kind, amount FROM gone""",
                    f"SELECT t.*, d.total FROM {table} t, {joined} FOR UPDATE OF t",
                ]
            )
            self.compare(statement)
        ran = self.hwc.execute("SELECT count(*) FROM hwc_stats() WHERE executions > 10")
        self.assertGreaterEqual(ran.fetchone()[0], 3)

    def test_joins_whose_source_has_one_row_for_each_target(self):
        self.hwc.execute("SET enable_indexscan = off; SET enable_bitmapscan = off")
        for source in (
            TOTALS,
            """(SELECT s.id, sum(e.amount) + s.kind AS total FROM stock s JOIN delivery e USING (id)
                GROUP BY s.id, s.kind) d""",
            "(SELECT DISTINCT ON (id) id, note AS n, 1 AS total FROM delivery ORDER BY id, note) d",
            "(SELECT s.id, step AS total FROM stock s JOIN kind k ON k.id = s.kind OFFSET 0) d",
            """(SELECT id, amount AS total, row_number() OVER (PARTITION BY id ORDER BY note) AS n
                FROM delivery) d JOIN kind k ON k.id = 1 AND d.n = 1""",
        ):
            update = f"UPDATE stock t SET amount = total FROM {source} WHERE d.id = t.id"
            self.compare(update, "HwcRadixJoin")
        self.compare(
            f"""WITH w AS (SELECT * FROM {TOTALS}), u AS (
                UPDATE stock t SET amount = total FROM w WHERE w.id = t.id) SELECT 1""",
            "HwcRadixJoin",
        )
        self.compare(
            "UPDATE stock t SET amount = 0 FROM delivery d WHERE d.id = t.id", "HwcRadixJoin"
        )

    def test_the_same_source_row_wins(self):
        joins = ["HwcRadixJoin", "HwcLoopJoin", "HwcIndexJoin", "HwcAgg"]
        for statement in (
            "UPDATE stock t SET amount = d.id FROM delivery d WHERE d.amount = t.kind AND t.id < 9",
            "DELETE FROM stock t USING delivery d WHERE d.id = t.id RETURNING d.note",
            """UPDATE stock t SET amount = n FROM (SELECT id, length(note) AS n FROM delivery
                GROUP BY 1, 2) d WHERE d.id = t.id""",
        ):
            self.compare(statement, "HwcScan", without=joins)

    def test_a_unique_key_is_shifted_in_the_same_order(self):
        self.compare(
            """UPDATE stock t SET id = t.id - 1 FROM kind k
            WHERE k.id = t.kind AND t.id NOT IN (SELECT -id FROM delivery)""",
            "HwcScan",
            without=["HwcRadixJoin"],
        )
        self.compare("UPDATE stock SET id = id + 1 WHERE kind >= 0", "HwcScan", fails=True)

    def test_a_unique_value_is_deleted_before_it_is_inserted(self):
        self.hwc.execute("""CREATE TEMP TABLE login (id int PRIMARY KEY, name int UNIQUE);
            INSERT INTO login SELECT id, id FROM stock WHERE id <= 600""")
        self.compare(
            """MERGE INTO login USING stock s ON s.id = login.id WHEN MATCHED THEN DELETE
            WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.id - 600)""",
            without=["HwcRadixJoin"],
            check="SELECT sum(id * name) FROM login",
        )

    def test_a_key_that_rows_are_not_matched_by(self):
        merge = """MERGE INTO stock t USING (SELECT id + 600 AS id FROM stock) s ON {}
            WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES ({})"""
        self.compare(merge.format("s.id = t.id", "s.id"), "HwcRadixJoin")
        self.compare(merge.format("s.id = t.id", "s.id - 600"), without=["HwcRadixJoin"])
        self.compare(merge.format("s.id = t.id + 300", "s.id + 999"), without=["HwcRadixJoin"])

    def test_unique_keys_that_the_statement_does_not_name(self):
        self.hwc.execute("""CREATE TEMP TABLE seat (id int, kind int, place int) PARTITION BY LIST (kind);
            CREATE TEMP TABLE seat_any (place int UNIQUE, kind int, id int);
            ALTER TABLE seat ATTACH PARTITION seat_any DEFAULT;
            CREATE TEMP TABLE label (LIKE seat, code int GENERATED ALWAYS AS (-place) STORED UNIQUE);
            INSERT INTO seat SELECT id, kind, id FROM stock; INSERT INTO label TABLE seat;
            ANALYZE seat, label""")
        update = "UPDATE {0} t SET {1} = t.{1} - 1 FROM kind k WHERE k.id = t.kind"
        self.compare(update.format("seat", "id"), "HwcRadixJoin")
        for table, column in (("seat", "place"), ("seat", "kind"), ("label", "place")):
            self.compare(
                update.format(table, column),
                "HwcScan",
                without=["HwcRadixJoin"],
                check=f"SELECT sum(id * place + kind) FROM {table}",
            )

    def test_tiny_partitions_are_not_worth_pricing(self):
        self.hwc.execute("CREATE TEMP TABLE bin (LIKE stock) PARTITION BY HASH (id)")
        for n in range(40):
            self.hwc.execute(f"""CREATE TEMP TABLE bin{n} PARTITION OF bin
                FOR VALUES WITH (MODULUS 40, REMAINDER {n})""")
        fill = "INSERT INTO bin SELECT i, i FROM generate_series(1, {}) i; ANALYZE bin"
        update = "UPDATE bin SET amount = 1 WHERE kind + 0 = 7"
        self.hwc.execute(f"SET hwc.force = off; {fill.format(14000)}")
        self.compare(update, without=["HwcScan"])
        self.hwc.execute(fill.format(60000))
        self.compare(update, "HwcScan")

    def test_errors(self):
        self.compare(
            "MERGE INTO stock t USING delivery d ON d.id = t.id WHEN MATCHED THEN DELETE",
            "HwcRadixJoin",
            fails=True,
        )
        self.compare("UPDATE stock SET amount = 1 / (id - 1111)", "HwcScan", fails=True)
        self.compare("UPDATE stock SET amount = 1 / kind WHERE kind > 0", "HwcScan")

    def test_dropped_and_generated_columns(self):
        self.hwc.execute("""CREATE TEMP TABLE derived (gone int, id int,
            twice int GENERATED ALWAYS AS (2 * id) STORED); ALTER TABLE derived DROP gone;
            INSERT INTO derived SELECT id FROM stock""")
        for statement in (
            "INSERT INTO derived SELECT id FROM stock WHERE kind = 1",
            "INSERT INTO derived SELECT count(*) FROM stock GROUP BY kind",
            "UPDATE derived SET id = -id, twice = DEFAULT WHERE twice < 99",
        ):
            self.compare(f"{statement} RETURNING *", "HwcScan")

    def test_several_columns_from_one_subquery(self):
        self.compare(
            """UPDATE stock t SET (kind, amount) =
                (SELECT count(*), max(amount) FROM delivery d WHERE d.id = t.id) WHERE id % 9 = 0"""
        )

    def test_what_triggers_do_is_seen_row_by_row(self):
        self.hwc.execute("""CREATE FUNCTION count_up() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM set_config('t.n', (current_setting('t.n')::int + 1)::text, true); RETURN NEW;
            END $$; SET t.n = 0""")
        self.addCleanup(self.hwc.execute, "DROP FUNCTION count_up CASCADE")
        update = "UPDATE shelf SET amount = current_setting('t.n')::int WHERE kind > 1"
        trigger = "CREATE OR REPLACE TRIGGER t {} UPDATE ON shelf_high FOR ROW EXECUTE FUNCTION count_up()"
        self.hwc.execute(trigger.format("AFTER"))
        self.compare(update, "HwcScan")
        self.hwc.execute(trigger.format("BEFORE"))
        self.compare(update, without=["HwcScan"])
        self.compare("DELETE FROM shelf WHERE amount = current_setting('t.n')::int", "HwcScan")
        self.compare(f"WITH u AS ({update}) SELECT 1", without=["HwcScan"])
        self.compare(
            f"UPDATE shelf t SET amount = total FROM {TOTALS} WHERE d.id = t.id",
            "HwcAgg",
            "HwcScan",
        )

    def test_row_security(self):
        self.hwc.execute("""CREATE ROLE clerk; GRANT ALL ON stock, shelf, delivery TO clerk;
            ALTER TABLE stock ENABLE ROW LEVEL SECURITY;
            CREATE POLICY some_kinds ON stock USING (kind > 0)
                WITH CHECK (amount IN (SELECT amount FROM delivery)); SET ROLE clerk""")
        self.addCleanup(
            self.hwc.execute,
            """RESET ROLE; DROP POLICY some_kinds ON stock; DROP OWNED BY clerk; DROP ROLE clerk;
            ALTER TABLE stock DISABLE ROW LEVEL SECURITY""",
        )
        self.compare("UPDATE stock SET amount = 1 WHERE 6 / kind > 1", "HwcScan")
        self.compare("UPDATE stock SET amount = kind", "HwcScan", fails=True)

    def test_a_transaction_s_own_changes_and_the_cache(self):
        with self.hwc.transaction(force_rollback=True):
            for step in range(4):
                update = f"UPDATE stock SET amount = amount + 1 WHERE amount = 3 + {step}"
                self.compare(f"{update} RETURNING id", "HwcScan")
                self.hwc.execute(update)
        self.compare("SELECT amount, count(*) FROM stock GROUP BY 1", "HwcScan")


class Locks(Case):
    def test_no_further_row_is_locked(self):
        locked = (
            "SELECT array_agg(id ORDER BY id) FROM stock WHERE xmax = pg_current_xact_id()::xid"
        )
        for statement in (
            "SELECT id FROM stock WHERE kind = 3 LIMIT 5 OFFSET 2 FOR UPDATE",
            "SELECT id FROM stock WHERE kind = 3 ORDER BY -id LIMIT 5 FOR UPDATE SKIP LOCKED",
            """SELECT id + step FROM (SELECT * FROM stock WHERE kind = 3 FOR UPDATE) s,
                (SELECT max(step) AS step FROM kind) k LIMIT 3""",
            """WITH s AS (SELECT * FROM stock WHERE kind > 0 FOR UPDATE)
                SELECT count(*) FROM kind WHERE EXISTS (SELECT FROM s WHERE s.id = kind.step + 9)""",
        ):
            self.compare(statement, "HwcScan", check=locked)

    def test_the_rows_before_an_offset_are_locked(self):
        self.compare(
            """SELECT k.id, s.n FROM kind k LEFT JOIN LATERAL (SELECT count(*) AS n
                FROM (SELECT FROM stock WHERE kind = k.id FOR UPDATE) l) s
                ON s.n = k.id OFFSET 5""",
            "HwcScan",
            check="SELECT count(*) FROM stock WHERE xmax = pg_current_xact_id()::xid",
        )

    def test_where_current_of(self):
        declare = "DECLARE c CURSOR FOR SELECT * FROM stock WHERE kind = 2 FOR UPDATE"
        self.assertIn("HwcScan", self.operators(declare))
        with self.hwc.transaction(force_rollback=True):
            self.hwc.execute(f"{declare}; MOVE 3 IN c")
            self.assertEqual(
                value(self.hwc, "DELETE FROM stock WHERE CURRENT OF c RETURNING id"), 16
            )

    def test_predicate_locks_are_core_s(self):
        locks = """SELECT relation::regclass::text, page, tuple FROM pg_locks
            WHERE mode = 'SIReadLock' AND pid = pg_backend_pid() ORDER BY 1, 2, 3"""
        self.hwc.execute("SET enable_seqscan = off")
        self.hwc.execute("PREPARE u AS UPDATE stock SET amount = 0 WHERE id BETWEEN 5 AND 40")
        self.assertTrue(self.operators("EXECUTE u"))
        self.hwc.execute("SET default_transaction_isolation = serializable")
        ours = self.outcome("EXECUTE u", True, locks)
        self.assertEqual(ours, self.outcome("EXECUTE u", False, locks))

    def test_rechecks(self):
        pgxs = subprocess.check_output([os.environ["PG_CONFIG"], "--pgxs"], text=True)
        tester = Path(pgxs).parents[1] / "test/isolation/isolationtester"
        if not tester.exists():
            self.skipTest("this PostgreSQL has no isolationtester")
        spec = (ROOT / "test/plan/specs/recheck.spec").read_text()
        for statement in re.findall(r"(?s)step \w+ {(.*?)}", spec.split("session ours")[1])[:-2]:
            self.assertTrue(self.operators(statement), statement)

        self.maxDiff = None
        rechecking = [(r"read\\ committed", way) for way in WAYS[:2]]
        for level, way in [*rechecking, (r"repeatable\\ read", WAYS[2]), ("serializable", "")]:
            with self.subTest(level, way=way):
                isolation = f"-c default_transaction_isolation={level}"
                stock, ours = (
                    subprocess.check_output(
                        [tester, f"options='{options_for(enable, way)} {isolation}'"],
                        input=spec,
                        stderr=subprocess.STDOUT,
                        text=True,
                    )
                    for enable in (False, True)
                )

                # The order of a join's rows decides which conflict is reported.
                stock, ours = (
                    t.replace("concurrent delete", "concurrent update") for t in (stock, ours)
                )
                self.assertEqual(ours, stock)
                runs = ours.split("starting permutation: ")[1:]
                unblocked = [run.split()[1] for run in runs if "<waiting ...>" not in run]
                self.assertEqual(unblocked, ["skip_locked"])


if __name__ == "__main__":
    main()
