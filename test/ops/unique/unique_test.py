#!/usr/bin/python3
"""usage: scripts/with-server test/ops/unique/unique_test.py

HwcUnique gives the rows of core's Unique and Group, in their order.
"""

import random

from support import main
from support.comparison import Comparison

KEYS = ["k", "few", "name", "price", "real", "ARRAY[few]", "NULL::int + few", "id::bit(6)", "long"]


class Unique(Comparison):
    tables = """CREATE TABLE t WITH (autovacuum_enabled = off) AS
        SELECT i AS id, nullif(i * 7919 % 1700, 5) AS k, nullif(i % 3, 1) AS few,
            nullif('name ' || i % 900, 'name 7') AS name, (i % 70 / 4.0)::numeric(9, 2) AS price,
            CASE WHEN i % 50 = 0 THEN 'NaN' ELSE i % 300 / 2::float8 END AS real,
            CASE WHEN i % 400 = 0 THEN repeat(md5((i % 1200)::text), 400) END AS long
        FROM generate_series(1, 4000) i;
        CREATE INDEX ON t (k)"""

    def setUp(self):
        super().setUp()
        self.set("SET enable_hashagg = off")

    def nodes(self, query):
        return self.compare(query, "HwcUnique", ordered=True)

    def test_random_queries(self):
        draw = random.Random(1)
        taken = 0
        for _ in range(40):
            self.set(f"SET work_mem = '{draw.choice(['64kB', '4MB'])}'")
            keys = draw.sample(KEYS, draw.randint(1, 3))
            listed = ", ".join(keys)
            order = ", ".join(f"{key} {draw.choice(['', 'DESC'])}" for key in keys)
            query = draw.choice(
                [
                    f"SELECT DISTINCT {listed} FROM t ORDER BY {order}",
                    f"SELECT DISTINCT ON ({listed}) id, name, price FROM t ORDER BY {order}, id",
                    f"SELECT {listed}, {keys[0]} IS NULL FROM t GROUP BY {listed} ORDER BY {order}",
                ]
            )
            taken += len(self.nodes(query + draw.choice(["", "", " LIMIT 1100"])))
        self.assertGreater(taken, 28)

    def test_rows_that_core_does_not_reach_raise_no_error(self):
        self.set("SET enable_seqscan = off")
        query = "SELECT DISTINCT k FROM t WHERE 1 / (k - 900) < 1 ORDER BY k LIMIT 800"
        self.assertTrue(self.nodes(query))

    def test_rescans_and_key_filters(self):
        latest = "SELECT DISTINCT ON (k) k, id FROM t WHERE id > n ORDER BY k, id DESC"
        self.assertTrue(
            self.nodes(
                f"SELECT (SELECT sum(id) FROM ({latest}) s) FROM unnest('{{3998, 3999, 3999, 9}}'::int[]) n"
            )
        )
        self.set("SET enable_mergejoin = off; SET enable_nestloop = off")
        for column in "k", "id":
            query = f"""SELECT s.* FROM ({latest.replace("> n", "> 0")}) s
                JOIN t ON t.id = s.{column} WHERE t.name = 'name 99' ORDER BY 1"""
            self.assertTrue(self.nodes(query))


if __name__ == "__main__":
    main()
