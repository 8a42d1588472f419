#!/usr/bin/python3
"""Tests that a statement that writes may read with workers, and writes what stock would."""

import threading
import time

import psycopg
from support import connect, main, nodes_of, value
from support.workers import CIRCUMSTANCES, Divided

SUMS = "SELECT k, sum(n) AS total FROM t GROUP BY k"
UPDATE = f"UPDATE sums SET total = sums.total + s.total FROM ({SUMS}) s WHERE s.k = sums.k"
UPSERT = f"INSERT INTO sums {SUMS} ON CONFLICT (k) DO UPDATE SET total = excluded.total + 1"


class Writes(Divided):
    tables = """CREATE TABLE t AS
            SELECT i AS id, i * 7919 % 301 AS k, i % 400 AS n FROM generate_series(1, 20000) i;
        CREATE TABLE keys (k int PRIMARY KEY);
        INSERT INTO keys SELECT generate_series(0, 999);
        CREATE TABLE sums (k int PRIMARY KEY REFERENCES keys, dropped int, total int8,
            twice int8 GENERATED ALWAYS AS (total * 2) STORED);
        ALTER TABLE sums DROP dropped;
        INSERT INTO sums SELECT k, k FROM keys WHERE k % 2 = 0 AND k < 400;
        CREATE TABLE log (k int, total int8);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO log VALUES (NEW.k, NEW.total); RETURN NEW; END';
        CREATE TRIGGER note AFTER INSERT OR UPDATE ON sums FOR EACH ROW EXECUTE FUNCTION note()"""

    def outcome(self, statement, enabled, first="SELECT"):
        with self.connection.transaction(force_rollback=True):
            self.set(f"{first}; SET LOCAL hwc.enable = {enabled}")
            cursor = self.connection.execute(statement)
            returned = sorted(cursor) if cursor.description else cursor.rowcount
            self.set("SET LOCAL hwc.enable = off")
            return returned, [
                sorted(self.connection.execute(f"TABLE {t}")) for t in ("sums", "log")
            ]

    def workers_of(self, statement, first="SELECT"):
        """Compares what the statement does, and returns how many workers it starts."""
        self.assertEqual(
            self.outcome(statement, "off", first), self.outcome(statement, "on", first), statement
        )
        with self.connection.transaction(force_rollback=True):
            self.set(first)
            plan = value(self.connection, f"EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) {statement}")
        return sum(node.get("Workers Planned", 0) for node in nodes_of(plan[0]["Plan"]))

    def test_each_kind_of_statement(self):
        for statement in (
            "INSERT INTO sums SELECT k + 400, sum(n) FROM t GROUP BY k RETURNING *",
            UPSERT,
            f"{UPDATE} RETURNING sums.*",
            "DELETE FROM sums WHERE total > (SELECT avg(n) FROM t) RETURNING k",
            "DELETE FROM sums WHERE k NOT IN (SELECT max(k) FROM t GROUP BY n)",
            "UPDATE sums SET total = (SELECT sum(n) FROM t WHERE t.k = sums.k) WHERE k < 300",
            f"""MERGE INTO sums USING ({SUMS}) s ON s.k = sums.k
                WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.total)""",
            """UPDATE sums SET total = s.total FROM (SELECT k, sum(n) AS total FROM t
                WHERE id NOT IN (SELECT k FROM keys) GROUP BY k) s WHERE s.k = sums.k""",
        ):
            with self.subTest(statement):
                self.assertGreater(self.workers_of(statement), 0)

    def test_all_circumstances(self):
        statement = "INSERT INTO log SELECT id, sum(n) FROM t GROUP BY id"
        expected = self.outcome(statement, "off")
        for settings in CIRCUMSTANCES:
            self.assertEqual(expected, self.outcome(statement, "on", settings), settings)

    def test_workers_see_earlier_changes_but_not_those_of_the_statement(self):
        first = """INSERT INTO log SELECT k, n FROM t WHERE id < 3000; SAVEPOINT a;
            DELETE FROM log WHERE k < 99; ROLLBACK TO a; UPDATE log SET total = 1 WHERE k > 200"""
        statement = """INSERT INTO log SELECT k, count(*) FROM log GROUP BY k
            UNION ALL SELECT 1, 1 UNION ALL SELECT -k, sum(total) FROM log GROUP BY k"""
        self.assertGreater(self.workers_of(statement, first), 0)

    def test_functions_may_start_commands_in_the_leader(self):
        first = """SET LOCAL max_parallel_workers = 0;
            CREATE FUNCTION helper(i int) RETURNS int VOLATILE PARALLEL SAFE LANGUAGE plpgsql
                AS 'BEGIN RETURN (SELECT i); END';
            CREATE FUNCTION same(i int) RETURNS int STABLE PARALLEL SAFE LANGUAGE plpgsql
                AS 'BEGIN RETURN public.helper(i); END';
            CREATE FUNCTION total() RETURNS int8 STABLE LANGUAGE plpgsql
                AS 'BEGIN RETURN (SELECT sum(same(n)) FROM t WHERE id < 99); END'"""
        query = "SELECT k, sum(same(n)) FROM t WHERE id < 99 GROUP BY k"
        for level in ("READ COMMITTED", "REPEATABLE READ"):
            begin = f"SET TRANSACTION ISOLATION LEVEL {level}; {first}"
            for statement in (
                f"INSERT INTO log {query}",
                f"CREATE TABLE made AS {query}",
                f"CREATE MATERIALIZED VIEW made AS {query}",
            ):
                self.assertGreater(self.workers_of(statement, begin), 0, statement)
            self.workers_of("INSERT INTO log VALUES (1, total())", begin)

    def test_an_error_ends_parallel_mode(self):
        with self.connection.transaction(force_rollback=True):
            for total, error in (
                ("1 / (id - 19000)", psycopg.errors.DivisionByZero),
                ("n", psycopg.errors.ForeignKeyViolation),
            ):
                with self.assertRaises(error), self.connection.transaction():
                    self.set(f"INSERT INTO sums SELECT -k - 1, sum({total}) FROM t GROUP BY k")
            self.assertEqual(301, self.connection.execute(UPSERT).rowcount)

    def test_the_order_of_a_table_is_kept(self):
        for statement in (
            "INSERT INTO sums SELECT k, id FROM t ON CONFLICT DO NOTHING",
            "UPDATE sums SET total = t.id FROM t WHERE t.k = sums.k",
            "DELETE FROM t WHERE n = 1",
        ):
            self.assertEqual(0, self.workers_of(statement), statement)

    def test_the_members_of_a_union_are_written_in_order(self):
        first = "SELECT k, sum(n) FROM t GROUP BY k"
        second = "SELECT k, count(*) FROM t WHERE id < 999 GROUP BY k"
        statement = f"INSERT INTO sums {first} UNION ALL {second} ON CONFLICT DO NOTHING"
        self.assertEqual(4, self.workers_of(statement))

    def test_what_could_notice_stays_serial(self):
        trigger = "CREATE TRIGGER early BEFORE INSERT ON sums FOR EACH ROW EXECUTE FUNCTION note()"
        self.assertEqual(0, self.workers_of(UPSERT, trigger))
        for statement in (
            f"INSERT INTO log SELECT k, total + (random() > 2)::int FROM ({SUMS}) s",
            f"WITH w AS ({UPSERT} RETURNING k) SELECT count(*) FROM w",
        ):
            self.assertEqual(0, self.workers_of(statement), statement)

    def test_a_concurrent_update_is_rechecked(self):
        self.assertGreater(self.workers_of(UPDATE), 0)
        added = value(self.connection, "SELECT sum(n) FROM t WHERE k = 2")
        waits = "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)"
        with connect() as other, self.connection.transaction(force_rollback=True):
            self.addCleanup(self.set, "UPDATE sums SET total = 2 WHERE k = 2; TRUNCATE log")
            with other.transaction():
                other.execute("UPDATE sums SET total = 1000000 WHERE k = 2")
                update = threading.Thread(target=self.set, args=[UPDATE])
                update.start()
                while update.is_alive() and not value(other, waits):
                    time.sleep(0.01)
            update.join()
            total = value(self.connection, "SELECT total FROM sums WHERE k = 2")
        self.assertEqual(1000000 + added, total)


if __name__ == "__main__":
    main()
