#!/usr/bin/python3
"""Values of every type, and columns of every shape, come out of the cache as they went in."""

import psycopg
from psycopg.sql import Literal
from support import main, value
from support.cache import CacheCase, in_any_order, in_order, server

RANGES = "empty|[1,5)|(,3)"
TIME_RANGES = "empty|[2000-01-01,2000-02-01)|(,infinity)"
TIMES = "2000-01-01 01:02:03.456789|infinity|-infinity|4713-01-01 BC"
WORDS = "|a|a |Größe|a longer text than fits into any word"

# Some values of each type, between bars
SAMPLES = {
    "aclitem": "postgres=r/postgres|=w/postgres",
    "bit": "0|1",
    "bool": "t|f",
    "box": "(1,2),(3,4)|(0,0),(0,0)",
    "bpchar": WORDS,
    "bytea": r"|\x00|\xff00ff00ff00ff00ff",
    "char": r"|a|\377",
    "cid": "0|4294967295",
    "cidr": "10.0.0.0/8|::1/128",
    "circle": "<(1,2),3>|<(0,0),0>",
    "date": "2000-01-01|infinity|-infinity|5874897-12-31",
    "datemultirange": "{}|{[2000-01-01,2000-02-01),[2001-01-01,)}",
    "daterange": TIME_RANGES,
    "float4": "0|-0|NaN|-Infinity|1e-45|3.4e38",
    "float8": "0|-0|NaN|Infinity|5e-324|-1.7e308",
    "inet": "10.1.2.3|::1|10.1.2.3/8",
    "int2": "0|-32768|32767",
    "int2vector": "1|1 2 3",
    "int4": "0|-2147483648|2147483647",
    "int4multirange": "{}|{[1,2),[5,7)}",
    "int4range": RANGES,
    "int8": "0|-9223372036854775808|9223372036854775807",
    "int8multirange": "{}|{[1,2),[5,7)}",
    "int8range": RANGES,
    "interval": "0|1 mon|30 days|720 hours|-178000000 years",
    "json": '{"a": 1,  "a": 2}|null',
    "jsonb": '{"a": [1.0, null]}|null|1.00',
    "jsonpath": "$.a|$[*] ? (@ > 1)",
    "line": "{1,2,3}|{0,1,0}",
    "lseg": "(1,2),(3,4)|(0,0),(0,0)",
    "macaddr": "00:00:00:00:00:01|ff:ff:ff:ff:ff:ff",
    "macaddr8": "00:00:00:00:00:00:00:01|ff:ff:ff:ff:ff:ff:ff:ff",
    "money": "0|-92233720368547758.08|92233720368547758.07",
    "name": WORDS,
    "numeric": "0|1.0|1.00|NaN|-Infinity|1e300|1e-300",
    "nummultirange": "{}|{[1.0,2),[5,7.50)}",
    "numrange": RANGES,
    "oid": "0|2147483648|4294967295",
    "oidvector": "1|1 2 4294967295",
    "path": "((1,2),(3,4))|[(0,0),(1,1),(2,0)]",
    "pg_lsn": "0/0|FFFFFFFF/FFFFFFFF|80000000/0",
    "pg_snapshot": "10:20:10,14|3:3:",
    "point": "(1,2)|(NaN,-0)",
    "polygon": "((1,2),(3,4),(0,9))|((0,0))",
    "refcursor": WORDS,
    "text": WORDS,
    "tid": "(0,1)|(4294967295,65535)",
    "time": "00:00|24:00|01:02:03.456789",
    "timestamp": TIMES,
    "timestamptz": TIMES,
    "timetz": "00:00+15|12:00+0|13:00+1",
    "tsmultirange": "{}|{[2000-01-01,2000-02-01)}",
    "tsquery": "a & b|!c",
    "tsrange": TIME_RANGES,
    "tstzmultirange": "{}|{[2000-01-01,2000-02-01)}",
    "tstzrange": TIME_RANGES,
    "tsvector": "|a:1 b:2A",
    "txid_snapshot": "10:20:10,14|3:3:",
    "uuid": "00000000-0000-0000-0000-000000000001|ffffffff-ffff-ffff-ffff-ffffffffffff",
    "varbit": "|0|101010101",
    "varchar": WORDS,
    "xid": "0|4294967295",
    "xid8": "0|18446744073709551615",
    "xml": "<a/>|text",
    "mood": "low|high|middling",
    "price": "0|-1.5|NaN",
    "cheap": "1|2.25",
    "code": "a|abc",
    "list": "{}|{1,NULL}|[2:2][1:2]={{1,2}}",
    "pair": '(1,a)|(,)|(2,"")',
}
OBJECTS = "class collation config dictionary namespace oper operator proc procedure role type"
SAMPLES |= {f"reg{name}": "0|4294967295" for name in OBJECTS.split()}

OWN_TYPES = """CREATE TYPE mood AS ENUM ('low', 'high');
    ALTER TYPE mood ADD VALUE 'middling' BEFORE 'high';
    CREATE DOMAIN price AS numeric(9, 2); CREATE DOMAIN cheap AS price CHECK (VALUE < 5);
    CREATE DOMAIN code AS char(3); CREATE DOMAIN list AS int[]; CREATE TYPE pair AS (a int, b text)"""

# All but those that have no array type, and gtsvector: no literal makes their values.
ALL_TYPES = """SELECT typname FROM pg_type
    WHERE typnamespace = 'pg_catalog'::regnamespace AND typtype IN ('b', 'r', 'm')
        AND typarray <> 0 AND typname <> 'gtsvector'"""

# Columns, as expressions of the row's number g and of a random int4 h.
SHAPES = [
    "7",
    "g",
    "-g::int8 << 40",
    *(f"(g % 2 * {2**bits + step})::int8 - 5" for bits in (8, 16, 32) for step in (-1, 0)),
    "9223372036854775807 - g % 200",
    "(-9223372036854775807 - 1) + g % 200",
    "CASE g % 2 WHEN 0 THEN 9223372036854775807 ELSE -9223372036854775807 - 1 END",
    "CASE g WHEN 2500 THEN 9223372036854775807 ELSE -1 END",
    "(h % 32768)::int2",
    "h::oid",
    "(g - 1500)::oid",
    "h > 0",
    "1e9::float8 / (h | 1)",
    "(ARRAY['NaN', '-0', 0, 'Infinity', -1.5]::float4[])[1 + g / 700]",
    "date '2000-01-01' + g / 100",
    "NULL::int",
    "NULL::numeric",
    "NULL::text",
    "NULL::uuid",
    "CASE WHEN g > 2500 THEN h END",
    "CASE WHEN g > 2500 THEN h / 100.0 END::numeric(12, 2)",
    "CASE WHEN g = 1500 THEN 'only' END",
    "CASE WHEN h % 3 <> 0 THEN g % 5 END",
    "(h / 100.0)::numeric(12, 2)",
    "(h % 99)::numeric(12, -1)",
    "round(h % 50 / 4.0, g % 4)",
    "round(g / 7.0, g / 1400)",
    "CASE WHEN h % 3 <> 0 THEN round(g % 9 / 7.0, g / 2999) END",
    "CASE g WHEN 2500 THEN 'NaN' ELSE g % 50 * 0.25 END",
    "CASE g WHEN 1 THEN 'Infinity' ELSE g * 0.25 END",
    "CASE g WHEN 2500 THEN 1e40 ELSE g END",
    "999999999999999999.0 * sign(h::numeric)",
    "(9223372036854775807::numeric - 1500 + g) * (1 - g % 2 * 2)",
    "999999999999999999::numeric * (1 - g % 2 * 2)",
    "g * 1e-40",
    "round(0, 300)",
    "''::text",
    "'word ' || h % 5",
    "'word ' || g % 300",
    "md5(g::text)",
    "CASE WHEN g > 1200 THEN md5(g::text) WHEN g % 9 > 0 THEN 'word ' || g % 3 END",
    "CASE WHEN g < 1200 THEN md5(g::text) ELSE 'word' END",
    "'word ' || g / 2",
    "'a shared prefix, longer than a key: ' || h % 40",
    "repeat('x', 120 + g % 16)",
    "repeat(g::text, g % 100 / 99 * 2000)",
    "(h % 9 || repeat(' ', g % 4))::bpchar",
    "CASE WHEN g > 1200 THEN md5(g::text) ELSE md5('') END::uuid",
    "make_interval(months => g % 2, days => g % 3 * 30)",
    "array_fill(g::float8, ARRAY[g % 20])",
    "to_jsonb(round(h % 3, g % 2))",
]


class Values(CacheCase):
    @classmethod
    def setUpClass(cls):
        cls.enterClassContext(server())

    def assert_usable(self, table, column):
        """Filters, groupings and sorts may all work on the column's encoded form."""
        kind = value(self.writer, f"SELECT pg_typeof({column})::text FROM {table} LIMIT 1")
        try:
            ordered = self.writer.execute(
                f"""SELECT (array_agg({column}::text ORDER BY {column}))[1 + share * (count(*) - 1)]
                    FROM {table}, unnest('{{0, 0.4, 1}}'::float8[]) share
                    WHERE {column} IS NOT NULL AND ({column} < {column}) IS NOT NULL GROUP BY share"""
            ).fetchall()
        except psycopg.errors.UndefinedFunction:
            return
        cast = {"character": "bpchar", "bit": "varbit"}.get(kind, kind)
        constants = [f"{Literal(text).as_string(self.writer)}::{cast}" for (text,) in ordered]
        conditions = [f"{column} {op} {c}" for c in constants for op in ("=", "<", ">=", "<>")]
        counts = (
            f"(SELECT sum(g) FROM {table} WHERE {condition})"
            for condition in (*conditions, f"{column} IS NULL", f"{column} IS NOT NULL")
        )
        for query in (
            f"SELECT {', '.join(counts)}",
            in_any_order(f"SELECT count(*), sum(g) FROM {table} GROUP BY {column}"),
            f"SELECT g FROM {table} ORDER BY {column} DESC NULLS LAST, g LIMIT 5",
        ):
            self.assertTrue(self.reader.compare(query).cached, query)

    def test_every_type(self):
        self.write(OWN_TYPES)
        samples = dict(SAMPLES)
        self.assertLessEqual({name for (name,) in self.writer.execute(ALL_TYPES)}, set(samples))
        try:
            self.write("SELECT ''::xml")
        except psycopg.errors.FeatureNotSupported:
            del samples["xml"]

        columns, arrays = [], []
        for name, texts in samples.items():
            choices = [
                f'{Literal(text).as_string(self.writer)}::"{name}"' for text in texts.split("|")
            ]
            cases = " ".join(f"WHEN {i} THEN {choice}" for i, choice in enumerate(choices))
            columns.append(f"CASE g % {len(choices) + 1} {cases} END AS a_{name}")
            arrays.append(f"ARRAY[a_{name}, a_{name}] AS a_{name}")
        self.write(
            f"CREATE TABLE t AS SELECT g, {', '.join(columns)} FROM generate_series(1, 200) g",
            f"CREATE TABLE arrays AS SELECT {', '.join(arrays)} FROM t WHERE g < 30",
        )
        self.assert_cached(in_order("TABLE t"))
        self.assert_cached(in_order("TABLE arrays"))
        for name in samples:
            with self.subTest(name):
                self.assert_usable("t", f"a_{name}")

    def test_every_shape(self):
        for shape in SHAPES:
            with self.subTest(shape):
                self.write(
                    "DROP TABLE IF EXISTS t",
                    f"""CREATE TABLE t AS
                        SELECT g, {shape} AS c FROM generate_series(1, 3000) g, hashint4(g) h""",
                )
                self.assert_cached(in_order("TABLE t"))
                self.assert_usable("t", "c")
                if value(
                    self.writer,
                    "SELECT pg_typeof(c)::text ~ '(int|integer|numeric|precision)$' FROM t",
                ):
                    self.assert_cached("SELECT sum(c)::text, avg(c)::text FROM t")

    def test_the_most_columns(self):
        columns = ", ".join(f"nullif(g * {i} % 7, 0)::int2 AS c{i}" for i in range(1600))
        self.write(f"CREATE TABLE t AS SELECT {columns} FROM generate_series(1, 20) g")
        for count in (32, 33, 64, 1600):
            names = ", ".join(f"c{i}" for i in range(1600 - count, 1600))
            self.assert_cached(in_order(f"SELECT {names} FROM t"))

    def test_no_columns(self):
        self.write("CREATE TABLE t AS SELECT FROM generate_series(1, 3000)")
        self.assert_cached("SELECT count(*) FROM t")

    def test_values_that_fill_their_pages(self):
        self.write(
            "CREATE TABLE t (c text)",
            "ALTER TABLE t ALTER c SET STORAGE plain",
            "INSERT INTO t SELECT repeat(md5(g::text), 250) FROM generate_series(1, 300) g",
        )
        self.assert_cached(in_order("TABLE t"))

    def test_a_huge_default(self):
        """Among distinct values, each row would get a copy of it, and those take gigabytes."""
        self.write(
            "CREATE TABLE t AS SELECT g FROM generate_series(1, 20000) g",
            "DELETE FROM t WHERE g <= 3000 OR g % 2 = 0",
            "VACUUM t",
            "ALTER TABLE t ADD c text DEFAULT repeat('x', 300000)",
            "INSERT INTO t SELECT g, g FROM generate_series(1, 9000) g",
        )
        self.assert_uncached("SELECT sum(octet_length(c)) FROM t")


if __name__ == "__main__":
    main()
