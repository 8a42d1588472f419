#!/usr/bin/python3
"""Published tables beside extensions that audit or mask, and who sees them in hwc_published."""

import unittest

import psycopg
from support import build_library, connect, main, notices_of, this_server, value

AUDITOR = build_library("remote/auditor")
OPEN = "SELECT hwc_remote_image_open(0, 2, '{}', '{{{}}}', 0, false)"


def setUpModule():
    with connect() as admin:
        admin.execute(
            f"""CREATE EXTENSION hwc; CREATE ROLE staff; CREATE ROLE clerk LOGIN IN ROLE staff;
            CREATE TABLE top (id int, gone int, secret text) PARTITION BY LIST (id);
            CREATE TABLE middle PARTITION OF top DEFAULT PARTITION BY LIST (id);
            CREATE TABLE leaf PARTITION OF middle DEFAULT; ALTER TABLE top DROP gone;
            INSERT INTO top VALUES (1, 'x'); GRANT SELECT ON middle TO clerk;
            CREATE SERVER self FOREIGN DATA WRAPPER hwc_fdw OPTIONS ({this_server()}, dbname 'postgres');
            CREATE USER MAPPING FOR PUBLIC SERVER self OPTIONS (user 'clerk');
            CREATE FOREIGN TABLE far (secret text) SERVER self
                OPTIONS (table_name 'middle', published 'true')"""
        )


class Rights(unittest.TestCase):
    def setUp(self):
        self.admin = self.enterContext(connect(AUDITOR))
        self.clerk = self.enterContext(connect(user="clerk"))
        self.admin.execute("SELECT hwc_publish('middle')")

    def test_the_hook_is_told_the_columns(self):
        notices = notices_of(self.admin)
        for columns, query in (("secret", "secret"), ("secret,id", "*"), ("", "count(*)")):
            self.admin.execute(f"SELECT {query} FROM middle")
            self.admin.execute(OPEN.format("middle", columns))
            self.assertEqual(notices, [notices[0]] * 2)
            notices.clear()

    def test_the_hook_can_refuse(self):
        self.admin.execute("CREATE TABLE forbidden (id int); SELECT hwc_publish('forbidden')")
        self.addCleanup(self.admin.execute, "DROP TABLE forbidden")
        with self.assertRaises(psycopg.errors.InsufficientPrivilege):
            self.admin.execute(OPEN.format("forbidden", "id"))

    def refuses(self, connection, query):
        with self.assertRaisesRegex(psycopg.errors.FeatureNotSupported, "security label"):
            connection.execute(query)

    def test_labels_that_come_after_publishing(self):
        tables = ("TABLE middle", "COLUMN middle.id", "COLUMN top.secret", "COLUMN leaf.secret")
        for target in (*tables, "ROLE clerk", "ROLE staff"):
            with self.subTest(target):
                self.admin.execute("SELECT hwc_publish('middle')")
                self.assertEqual(value(self.admin, "TABLE far"), "x")
                self.admin.execute(f"SECURITY LABEL ON {target} IS 'masked'")
                try:
                    self.refuses(self.admin, "TABLE far")
                    self.refuses(self.clerk, OPEN.format("middle", "secret"))
                    self.assertEqual(self.listed(), [])
                    if target in tables:
                        self.refuses(self.admin, "SELECT hwc_publish('middle')")
                finally:
                    self.admin.execute(f"SECURITY LABEL ON {target} IS NULL")

    def listed(self):
        return [name for (name,) in self.clerk.execute("SELECT relation::text FROM hwc_published")]

    def test_who_sees_an_image(self):
        self.admin.execute("CREATE SCHEMA s; CREATE TABLE s.t (a int); SELECT hwc_publish('s.t')")
        self.addCleanup(self.admin.execute, "DROP SCHEMA s CASCADE")
        for change, seen in (
            ("GRANT SELECT ON s.t TO staff", False),
            ("GRANT USAGE ON SCHEMA s TO staff", True),
            ("REVOKE SELECT ON s.t FROM staff; GRANT INSERT ON s.t TO staff", False),
            ("GRANT SELECT (a) ON s.t TO staff", True),
            ("ALTER TABLE s.t OWNER TO clerk; REVOKE ALL ON s.t FROM clerk, staff", True),
        ):
            self.admin.execute(change)
            self.assertEqual("s.t" in self.listed(), seen, change)


if __name__ == "__main__":
    main()
