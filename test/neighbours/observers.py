"""Extensions that watch statements or advise on them."""

import contextlib
import re

import psycopg
from neighbour import DEFAULT, FORCED, STOCK, Neighbour
from support import value

TABLES = """
    CREATE TABLE customer AS SELECT i AS id, i % 7 AS region FROM generate_series(1, 2000) i;
    CREATE TABLE sale AS
        SELECT i AS id, i % 2000 + 1 AS customer, i % 100 AS amount FROM generate_series(1, 60000) i;
    ALTER TABLE customer ADD PRIMARY KEY (id)"""

JOIN = """SELECT region, sum(amount) FROM sale JOIN customer c ON c.id = customer
    WHERE amount < 50 GROUP BY 1 ORDER BY 1"""


class Pgaudit(Neighbour):
    extension = "pgaudit"
    tables = f"""{TABLES};
        CREATE VIEW large_sale AS SELECT * FROM sale WHERE amount > 90;
        CREATE FUNCTION total() RETURNS int8 STABLE LANGUAGE plpgsql
            AS 'BEGIN RETURN (SELECT sum(amount) FROM sale); END';
        CREATE ROLE auditor; GRANT SELECT (amount), UPDATE ON sale TO auditor"""

    def setUp(self):
        super().setUp()
        self.notices = []
        self.connection.add_notice_handler(self.note)
        self.set(
            """SET pgaudit.log = 'read, write, function'; SET pgaudit.role = auditor;
            SET pgaudit.log_relation = on; SET pgaudit.log_catalog = off;
            SET pgaudit.log_parameter = on; SET pgaudit.log_client = on;
            SET pgaudit.log_level = notice"""
        )

    def note(self, notice):
        """Each parallel worker repeats its leader's lines, on stock too."""
        if "parallel worker" not in (notice.context or ""):
            self.notices.append(notice.message_primary)

    def audit_lines(self, query):
        """Without the statement's number, which counts up in the session."""
        self.notices.clear()
        with (
            contextlib.suppress(psycopg.DataError),
            self.connection.transaction(force_rollback=True),
        ):
            self.set(query)
        return [re.sub(r",\d+,", ",", line, count=1) for line in self.notices]

    def test_audit_lines(self):
        self.set(f"PREPARE of_region AS {JOIN.replace('50', '$1')}")
        statements = (
            JOIN,
            "EXECUTE of_region(30)",
            "SELECT count(DISTINCT customer), total() FROM large_sale",
            """SELECT count(*) FROM customer c
            WHERE region * 400 < (SELECT sum(amount) FROM sale WHERE customer = c.id) AND id < 20""",
            "UPDATE sale SET amount = 0 FROM customer c WHERE c.id = customer AND region + amount = 1",
            f"CREATE TABLE totals AS {JOIN}",
            # hwc may start these over, the second after an error.
            JOIN.replace("amount < 50", "1000 / (amount + 1) > region"),
            JOIN.replace("amount < 50", "1000 / amount > region"),
        )
        for logs_rows in ("off", "on"):
            self.set(f"SET pgaudit.log_rows = {logs_rows}")
            for statement in statements:
                if logs_rows == "off" or statement != statements[-1]:
                    self.compare(statement, "HwcScan", observe=self.audit_lines)


class PgauditAfterHwc(Pgaudit):
    loads_hwc_first = True


class Qualstats(Neighbour):
    extension = "pg_qualstats"
    tables = TABLES

    def setUp(self):
        super().setUp()
        self.set("SET pg_qualstats.sample_rate = 1")

    def conditions_seen(self, settings):
        self.set(f"{settings}; SELECT pg_qualstats_reset()")
        self.set(JOIN)
        return value(
            self.connection, "SELECT count(*) FROM pg_qualstats() WHERE lrelid = 'sale'::regclass"
        )

    def test_answers(self):
        self.compare(JOIN, "HwcRadixJoin")

    def test_sees_only_the_conditions_of_cores_nodes(self):
        self.assertGreater(self.conditions_seen(STOCK), 0)
        self.assertEqual(self.conditions_seen(FORCED), 0)


class QualstatsAfterHwc(Qualstats):
    loads_hwc_first = True


class HypoPG(Neighbour):
    extension = "hypopg"
    tables = TABLES

    def test_hypothetical_index(self):
        """Such an index has no file and no catalog entry, so hwc must not open it."""
        index = value(
            self.connection,
            "SELECT indexname FROM hypopg_create_index('CREATE INDEX ON sale (customer)')",
        )
        look_up = "SELECT sum(amount) FROM sale WHERE customer = 7"
        for way in (STOCK, DEFAULT, FORCED):
            with self.subTest(way):
                self.set(way)
                self.assert_planned(look_up, index)
                self.plan(JOIN)
                self.plan(JOIN.replace("amount < 50", "c.id < 9"))
                self.plan("SELECT customer, count(*) FROM sale GROUP BY 1 ORDER BY 1 LIMIT 500")
        self.compare(JOIN, "HwcRadixJoin")
