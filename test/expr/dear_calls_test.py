#!/usr/bin/python3
"""A user's function is called about once for each distinct input, and gives stock's results."""

import unittest

from support import SERIAL, connect, main, value

# The function is declared immutable, but counts its calls.
TABLES = """
    CREATE EXTENSION hwc;
    CREATE SEQUENCE calls;
    CREATE FUNCTION band(x numeric, modulus int) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN PERFORM nextval('calls'); RETURN nullif(x % modulus, 0); END $$;
    CREATE TABLE t AS
        SELECT i AS id, nullif(h * 3 - 9000, 0) AS spread, (h * 0.03)::numeric(8, 2) AS amount,
            round(h % 300, i / 20000) AS rescaled, i / 4 AS rising, hashint8(h)::int8 * 999999 AS sparse
        FROM generate_series(1, 40000) i, abs(hashint4(i) % 10000) h"""


class DearCalls(unittest.TestCase):
    def test_calls(self):
        """The first thousand rows may come before their results are kept."""
        with connect("hwc") as connection:
            connection.execute(f"{TABLES}; {SERIAL}; SET hwc.force = on")
            for column, modulus, most_calls in [
                ("spread", 7, 11000),
                ("amount", 2, 11000),
                ("amount", 9999, 11000),
                ("rescaled", 5, 3000),
                ("rising", 3, 11000),
                ("sparse", 7, 20000),
            ]:
                query = f"SELECT sum(hashtext(id || band({column}, {modulus}))) FROM t"
                connection.execute("SET hwc.enable = off")
                expected = value(connection, query)
                connection.execute("SET hwc.enable = on; SELECT setval('calls', 1, false)")
                self.assertEqual(value(connection, query), expected, query)
                self.assertLessEqual(value(connection, "SELECT lastval()"), most_calls, query)


if __name__ == "__main__":
    main()
