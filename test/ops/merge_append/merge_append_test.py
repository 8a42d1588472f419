#!/usr/bin/python3
"""HwcMergeAppend gives stock's rows in stock's order, and reads no further than stock."""

import os
import random
import unittest

from support import SERIAL, connect, main, nodes_of, value

TABLES = """
    CREATE TABLE m (id int, part int, at timestamptz, few int8, word text, amount numeric) PARTITION BY LIST (part);
    CREATE TABLE m0 PARTITION OF m FOR VALUES IN (0);
    CREATE TABLE m1 PARTITION OF m FOR VALUES IN (1);
    CREATE TABLE m2 PARTITION OF m FOR VALUES IN (2);
    CREATE TABLE m3 PARTITION OF m FOR VALUES IN (3);
    CREATE TABLE empty PARTITION OF m DEFAULT;
    INSERT INTO m
        SELECT i, CASE WHEN i < 3000 THEN 0 ELSE h % 4 END, timestamptz '2025-01-01' + nullif(h % 900, 5) * interval '1 h',
            (ARRAY[-9223372036854775808, -1, NULL, 9223372036854775807])[1 + h / 4 % 4],
            nullif('w' || h % 300, 'w7'), round(h % 50, i % 2)
        FROM generate_series(1, 8000) i, abs(hashint4(i) % 9999) h;
    CREATE INDEX ON m (id);
    CREATE INDEX ON m (at, id);
    CREATE INDEX ON m (few NULLS FIRST, id);
    CREATE INDEX ON m (word, id);
    CREATE INDEX ON m0 (amount, id);
    ANALYZE m"""

ORDERS = ["id", "id DESC", "at, id", "at DESC, id DESC", "few NULLS FIRST, id", "few DESC NULLS LAST, id DESC",
          "word, id", "word DESC, id DESC"]  # fmt: skip
FORMS = [
    "SELECT * FROM m ORDER BY {}",
    "SELECT word, 'k' FROM m WHERE id % 3 > 0 ORDER BY {} OFFSET 2500 LIMIT 1500",
    "SELECT id FROM m WHERE part IN ((SELECT 1), (SELECT 3)) ORDER BY {}",
    "SELECT id FROM m WHERE part < current_setting('geqo_effort')::int - 2 ORDER BY {} LIMIT 9",
    "SELECT id FROM m WHERE part = nullif(current_setting('geqo_effort')::int, 5) ORDER BY {}",
    "SELECT ARRAY(SELECT id FROM m WHERE part <= g ORDER BY {} LIMIT 700) FROM generate_series(-1, 4) g",
    "SELECT id, rank() OVER (ORDER BY {}) FROM m",
]


class MergeAppend(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.connection = connect("hwc")
        cls.addClassCleanup(cls.connection.close)
        cls.connection.execute(TABLES)
        cls.connection.execute(
            f"{SERIAL}; SET hwc.force = on; SET random_page_cost = 0; SET enable_seqscan = off;"
            " SET enable_bitmapscan = off; SET enable_sort = off; SET enable_incremental_sort = off"
        )

    def check(self, query):
        """Returns the node as EXPLAIN ANALYZE shows it."""
        rows = []
        for enable in ["off", "on"]:
            self.connection.execute(f"SET hwc.enable = {enable}")
            rows.append(str(self.connection.execute(query).fetchall()))
        self.assertTrue(rows[0] == rows[1], query)
        plan = value(self.connection, f"EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) {query}")[0]["Plan"]
        nodes = [n for n in nodes_of(plan) if n.get("Custom Plan Provider") == "HwcMergeAppend"]
        self.assertTrue(nodes, query)
        return nodes[0]

    def test_orders(self):
        draw = random.Random(int(os.environ.get("HWC_TEST_SEED", "20")))
        for form in FORMS:
            for order in draw.sample(ORDERS, 4):
                with self.subTest(form=form, order=order):
                    self.check(form.format(order))

    def test_members_that_sort(self):
        self.connection.execute("RESET enable_sort")
        self.addCleanup(self.connection.execute, "SET enable_sort = off")
        members = (f"(SELECT id, amount FROM m{part} ORDER BY amount, id)" for part in range(4))
        self.check(f"{' UNION ALL '.join(members)} ORDER BY amount, id")

    def test_pruned_members_are_not_read(self):
        node = self.check("SELECT id FROM m WHERE part IN ((SELECT 1), (SELECT 3)) ORDER BY id")
        (append,) = (child for child in node["Plans"] if child["Node Type"] == "Append")
        self.assertEqual([member["Actual Loops"] for member in append["Plans"]], [0, 1, 0, 1, 0])

    def test_no_error_comes_from_a_row_beyond_the_limit(self):
        self.check("SELECT id FROM m WHERE 1 / (id - 5000) < 2 ORDER BY id LIMIT 4900")

    def test_key_filter(self):
        self.connection.execute("SET enable_mergejoin = off; SET enable_nestloop = off")
        self.addCleanup(self.connection.execute, "RESET enable_mergejoin; RESET enable_nestloop")
        self.check(
            "SELECT count(word), sum(id) FROM (SELECT * FROM m ORDER BY at, id) m"
            " JOIN generate_series(1, 8000, 90) id USING (id)"
        )


if __name__ == "__main__":
    main()
