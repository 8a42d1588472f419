#!/usr/bin/python3
"""Tests hwc-bench: its parts, and every suite at a tiny size.  Nothing here asserts on time."""

import collections
import datetime
import json
import os
import random
import re
import shutil
import subprocess
import tempfile
import time
import unittest
from decimal import Decimal
from pathlib import Path
from typing import ClassVar
from unittest import mock
from xml.etree import ElementTree

from hwcbench import answers, eviction, scaling, sqlfile, stats, tbl, tpcds, tpch
from hwcbench.common import BenchError
from hwcbench.server import Server
from support import ROOT, main

BENCH = ROOT / "bench"
QUICK = ["--repetitions=1", "--warmup=0", "--extra-repetitions=0"]


def generate(table, scale, seed=1):
    command = [tpch.build_generator(), table, str(scale), str(seed)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def rows(table, scale, seed=1):
    return [line.split("|") for line in generate(table, scale, seed).splitlines()]


class Statistics(unittest.TestCase):
    def test_interval_of_a_case_worked_by_hand(self):
        # In powers of two, both sides have variance 1: 2^(3 ± 2.776 * sqrt(2/3)).
        ratio = stats.ratio([8, 16, 32], [1, 2, 4])
        self.assertEqual(ratio.value, 8)
        self.assertAlmostEqual(ratio.interval[0], 1.6626, places=3)
        self.assertAlmostEqual(ratio.interval[1], 38.495, places=2)
        self.assertFalse(ratio.within_noise)

    def test_interval_holds_the_true_ratio_95_times_in_100(self):
        generator = random.Random(1)
        hits = 0
        for _ in range(2000):
            slow = [3 * generator.lognormvariate(0, 0.2) for _ in range(5)]
            fast = [generator.lognormvariate(0, 0.05) for _ in range(5)]
            low, high = stats.ratio(slow, fast).interval
            hits += low <= 3 <= high
        self.assertTrue(0.935 <= hits / 2000 <= 0.98, hits)

    def test_few_or_equal_samples(self):
        self.assertIsNone(stats.ratio([2], [1, 1]).interval)
        self.assertEqual(stats.ratio([2, 2], [1, 1]).interval, (2, 2))
        self.assertTrue(stats.ratio([9, 10, 11], [9, 10.5, 12]).within_noise)

    def test_modelled_speedup(self):
        def speedup(cores, *measured):
            return scaling.modelled_speedup([scaling.CpuTimes(*each) for each in measured], cores)

        self.assertAlmostEqual(speedup(64, (8, 1, 0), (16, 1, 0)), 64)
        self.assertAlmostEqual(speedup(16, (8, 1.1, 0.04), (16, 1.34, 0.06)), 1 / 0.14)
        # Each worker costs the leader 1%, so ten of them are best.
        self.assertAlmostEqual(speedup(64, (8, 1.08, 0.08), (16, 1.16, 0.16)), 5)

    def test_percentile_and_knee(self):
        self.assertEqual([stats.percentile(range(1, 201), p) for p in (95, 100)], [190, 200])
        self.assertEqual(stats.percentile([7], 99), 7)
        self.assertEqual(stats.knee({1: 50, 2: 89, 4: 95, 8: 100, 16: 80}), 4)


class Answers(unittest.TestCase):
    def differs(self, stock, other, sql="select", types=(23, 23)):
        def answer(text):
            values = [
                [None if v == "-" else v.encode() for v in r.split(",")] for r in text.split()
            ]
            return answers.Answer(["a", "b"], list(types), list(map(tuple, values)))

        return answers.difference(answer(stock), answer(other), sql) is not None

    def test_values(self):
        self.assertTrue(self.differs("1,1.0", "1,1.00", types=(23, 1700)))
        self.assertTrue(self.differs("1,-", "1,"))
        self.assertTrue(self.differs("1,1 1,1 2,2", "1,1 2,2 2,2"))
        self.assertTrue(self.differs("1,1", "1,1 1,1"))
        self.assertTrue(self.differs("1,0.3", "1,0.3001", types=(23, 701)))
        self.assertFalse(
            self.differs("1,NaN 1,0.3", "1,0.30000000000000004 1,NaN", types=(23, 701))
        )

    def test_order_counts_only_as_far_as_order_by_goes(self):
        tied = "1,1 1,2 2,0", "1,2 1,1 2,0"
        self.assertFalse(self.differs(*tied, "select * from (select order by b) x"))
        self.assertFalse(self.differs(*tied, "select ORDER BY t.a DESC NULLS LAST LIMIT 3"))
        for keys in ("a, b", "1, 2", "b", "a + b", "f(a)", "hidden"):
            self.assertTrue(self.differs(*tied, f"select order by {keys}"), keys)

    def test_ties_that_a_limit_cuts(self):
        def answer(text):
            return answers.Answer(["a"], [25], [(value.encode(),) for value in text])

        # The runs of ties are ab, c, dd and efg.
        both = answer("abcddefg"), answer("bacddgfe")
        for rows in ("", "b", "bac", "abcddg", "bacddfge"):
            self.assertTrue(answers.differs_only_in_ties(answer(rows), *both), rows)
        for rows in ("c", "aa", "acb", "abcde", "abcddgg", "abcddefgg"):
            self.assertFalse(answers.differs_only_in_ties(answer(rows), *both), rows)


class SqlFiles(unittest.TestCase):
    def test_semicolons_that_end_nothing(self):
        first = """select ';', E'\\';', "a;", $x$;$$;$x$, a$b$ /* ; /* ; */ ; */ -- ;\n1"""
        text = f"\\timing on\n-- one work_mem=1MB\n{first}; -- two\nset a = 1;;\n(select 2)"
        self.assertEqual(
            sqlfile.parse_queries(text, "f.sql"),
            [
                sqlfile.Query("one", first, {"work_mem": "1MB"}),
                sqlfile.Query("f.sql:6", "(select 2)", {}, ["set a = 1"]),
            ],
        )

    def test_parameters_that_do_not_fit(self):
        for comment, cause in (
            ("", r"\$1 has no value"),
            ("-- parameters: $1 = '1', $2 = '2'", r"no \$2"),
            ("-- parameters: $1 = 1 OR true", "like this"),
        ):
            with self.assertRaisesRegex(BenchError, f"f.sql:2: .*{cause}"):
                sqlfile.parse_queries(f"{comment}\nselect $1, '$3', $$ $4 $$", "f.sql")

    def read(self, content):
        path = Path(self.enterContext(tempfile.TemporaryDirectory()), "f.sql")
        path.write_bytes(content)
        return sqlfile.read_queries(path)

    def test_encodings(self):
        text = "-- one\r\nselect 'é\r\n表';\r\n"
        marked = [f"\ufeff{text}".encode(name) for name in ("utf-8", "utf-16-le", "utf-16-be")]
        for content in (text.encode(), *marked):
            self.assertEqual(self.read(content), [sqlfile.Query("one", "select 'é\n表'")])

    def test_unreadable_files_name_the_cause(self):
        text = "select 1;\nselect 'é';"
        for content, cause in (
            (text.encode("latin-1"), ":2: not valid UTF-8"),
            (text.encode("utf-16")[:-1], ":2: not valid UTF-16"),
            ("select 1".encode("utf-16-le"), ": holds zero bytes"),
            (text.encode("utf-32"), ": holds zero bytes"),
        ):
            with self.assertRaisesRegex(BenchError, rf"f\.sql{cause}.*; save the file as UTF-8"):
                self.read(content)

    def test_refusals_name_the_line(self):
        for bad in (
            "commit",
            "delete from t",
            "select 'a",
            "select $$",
            "/* /* */",
            "\\i x",
        ):
            with self.assertRaisesRegex(BenchError, r"^f\.sql:2: "):
                sqlfile.parse_queries(f"select 1;\n{bad}", "f.sql")


class Generator(unittest.TestCase):
    def test_cardinalities(self):
        counts = [len(rows(table, 0.01)) for table in tpch.TABLES]
        self.assertEqual(counts[:-1], [5, 25, 100, 1500, 2000, 8000, 15000])
        self.assertAlmostEqual(counts[-1], 60000, delta=1000)

    def test_seed_decides_the_data(self):
        self.assertEqual(generate("orders", 0.001, 7), generate("orders", 0.001, 7))
        self.assertNotEqual(generate("orders", 0.001, 7), generate("orders", 0.001, 8))

    def test_each_part_has_four_suppliers_at_small_scales(self):
        for scale in (0.001, 0.0012, 0.003, 0.02):
            pairs = [tuple(row[:2]) for row in rows("partsupp", scale)]
            self.assertEqual(len(set(pairs)), len(pairs), scale)

    def test_lines_agree_with_their_orders_and_parts(self):
        offers = {tuple(row[:2]) for row in rows("partsupp", 0.003)}
        prices = {row[0]: Decimal(row[7]) for row in rows("part", 0.003)}
        lines = collections.defaultdict(list)
        for line in rows("lineitem", 0.003):
            lines[line[0]].append(line)
        date = datetime.date.fromisoformat
        for key, customer, status, total, ordered, *_ in rows("orders", 0.003):
            self.assertTrue(int(key) % 32 < 8 and int(customer) % 3 and int(customer) <= 450)
            self.assertTrue("1992-01-01" <= ordered <= "1998-08-02")
            statuses, charged = set(), 0
            for line in lines.pop(key):
                quantity, price, discount, tax = map(Decimal, line[4:8])
                ship, commit, receipt = ((date(d) - date(ordered)).days for d in line[10:13])
                self.assertIn(tuple(line[1:3]), offers)
                self.assertEqual(price, quantity * prices[line[1]])
                self.assertTrue(
                    1 <= ship <= 121 and 30 <= commit <= 90 and 0 < receipt - ship <= 30
                )
                self.assertIn(line[8], "RA" if line[12] <= "1995-06-17" else "N")
                self.assertEqual(line[9], "O" if line[10] > "1995-06-17" else "F")
                statuses.add(line[9])
                charged += price * (1 - discount) * (1 + tax)
            self.assertEqual(status, statuses.pop() if len(statuses) == 1 else "P")
            self.assertAlmostEqual(Decimal(total), charged, delta=Decimal("0.15"))
        self.assertFalse(lines)

    def test_comments_match_the_queries_patterns(self):
        self.assertEqual(len(re.findall("Customer.*Complaints", generate("supplier", 1))), 5)
        special = len(re.findall("special.*requests", generate("orders", 0.02)))
        self.assertTrue(0.007 < special / 30000 < 0.016, special)

    def test_bad_arguments(self):
        for arguments in (
            ("x", 1),
            ("part", 0),
            ("part", "nan"),
            ("part", 1e9),
            ("part", 1, "x"),
        ):
            with self.assertRaises(subprocess.CalledProcessError):
                generate(*arguments)


class InDirectory(unittest.TestCase):
    def setUp(self):
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.server = Server()
        self.addCleanup(self.server.connection.close)

    def bench(self, *arguments, status=0):
        done = subprocess.run(
            [BENCH / "hwc-bench", *arguments],
            cwd=self.directory,
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        self.assertNotIn("Traceback", done.stderr)
        return done.stdout + done.stderr

    def measure(self, *arguments, status=0):
        """Returns what was printed and what was saved."""
        text = self.bench(*arguments[:1], *QUICK, *arguments[1:], "--output=run", status=status)
        return text, json.loads(self.read("run.json"))

    def read(self, name):
        return (self.directory / name).read_text()


class TblFiles(InDirectory):
    def load(self, content):
        path = self.directory / "t.tbl"
        path.write_bytes(content)
        with self.server.connection.transaction(force_rollback=True):
            self.server.execute("CREATE TABLE t (k int NOT NULL, d date, c varchar(5) NOT NULL)")
            tbl.load_tbl(self.server, "t", path)
            return self.server.execute("SELECT k, c FROM t").fetchall()

    def test_forms_of_the_same_rows(self):
        plain = b'1|1995-01-02|\\N\n2|1995-01-03|"\xc3\xa9 \n'
        for content in (
            plain,
            plain.replace(b"\n", b"|\n"),
            plain.replace(b"\n", b"|\r\n"),
            b"\xef\xbb\xbf" + plain[:-1],
            plain.replace(b"\n", b"\n \n"),
        ):
            self.assertEqual(self.load(content), [(1, "\\N"), (2, '"é ')], content)

    def test_bad_lines_are_named(self):
        good = b"1|1995-01-02|a|\n"
        for bad in (
            *(
                b"2|1995-01-02|",
                b"2|1995-01-02|a|b|",
                b"x|1995-01-02|a|",
                b"|1995-01-02|a|",
            ),
            *(b"2|1995-02-30|a|", b"2|01/02/1995|a|", b"2|1995-01-02|too long|"),
            *(b"2|1995-01-02|\xe9|", b"2|1995-01-02|\0|", b"\\.", b"9" * 10000),
        ):
            with self.assertRaisesRegex(BenchError, r"t\.tbl:3: ", msg=bad[:40]):
                self.load(good + b"\n" + bad + b"\n\n" + good)
        with self.assertRaisesRegex(BenchError, r"t\.tbl:1: .* no rows"):
            self.load(b"")

    def test_other_encodings_are_named(self):
        good = "1|1995-01-02|a|\r\n"
        for content, line in (
            (good.encode("utf-16"), 1),
            ((good * 2000 + "2|1995-01-02|é|\n" + good).encode("latin-1"), 2001),
        ):
            with self.assertRaisesRegex(BenchError, rf"t\.tbl:{line}: not valid UTF-8; save"):
                self.load(content)

    def test_whole_directory(self):
        command = ["load", "tpch", "--tbl=.", "--no-duckdb"]
        self.assertIn("missing region.tbl", self.bench(*command, status=2))
        for table in tpch.TABLES:
            text = generate(table, 0.001).replace("\n", "|\n")
            (self.directory / f"{table}.tbl").write_text(text)
        _, run = self.measure("run", *command[1:], "--queries=q1")
        self.assertEqual(run["sections"][0]["cases"][0]["rows"], 4)

        with (self.directory / "partsupp.tbl").open("a") as file:
            file.write(self.read("partsupp.tbl").splitlines()[5])
        self.assertIn(
            "partsupp.tbl:801: repeats the key of line 6",
            self.bench(*command, status=2),
        )


class TpcdsFiles(InDirectory):
    """The files are made up, and only have the form of the kit's."""

    RUN = ("run", "tpcds", "--tpcds=.", "--database=kit")
    QUERIES: ClassVar = {
        1: "select count(*) \"30 days\" from sale where day < (cast('2000-01-01' as date) + 14 days);"
        "\nselect 1 / 0;",
        36: "select name, grouping(name) as level from customer group by rollup (name)\n"
        "order by case when level = 0 then name end limit 100;",
        77: "select sum(id) returns, 1 from (select id from sale) at, (select 1) b -- one\n;",
    }

    def write(self, name, text, encoding="utf-8"):
        (self.directory / name).parent.mkdir(exist_ok=True)
        (self.directory / name).write_bytes(text.encode(encoding))

    def write_tables(self):
        self.write(
            "tpcds.sql",
            "-- a notice; of two lines\ncreate table dbgen_version (v text);\n"
            "create table customer (id int not null, name char(5), primary key (id));\n"
            "create table sale (id int, day date);\ncreate index on sale (day);",
        )
        self.write("customer.dat", "1|CÔTE|\n2||\n", "latin-1")
        self.write("data/sale_1_2.dat", "1|2000-01-14|\n2||\n")
        self.write("data/sale_2_2.dat", "3|\n4|2000-01-15\n")

    def stream(self):
        return "".join(
            f"-- start query {i} in stream 0 using template query{n}.tpl\n{sql}\n-- end query {i}\n"
            for i, (n, sql) in enumerate(reversed(self.QUERIES.items()), 1)
        )

    def test_whole_directory(self):
        self.write_tables()
        self.write("query_0.sql", self.stream())
        text, run = self.measure(*self.RUN)
        cases = run["sections"][0]["cases"]
        self.assertEqual(
            [(case["name"], case["rows"], case["remarks"]) for case in cases],
            [("ds1", 1, []), ("ds36", 3, []), ("ds77", 1, [])],
        )
        self.assertIn("holds 3 of the 99", text)
        with Server("kit").connection as own:
            indexes = own.execute("SELECT indexname FROM pg_indexes WHERE schemaname = 'tpcds'")
            self.assertEqual(indexes.fetchall(), [("customer_pkey",)])
            sales = own.execute("SELECT count(*), count(day) FROM tpcds.sale")
            self.assertEqual(sales.fetchone(), (4, 2))

        for case, (stock, hwc, duckdb) in zip(
            cases, ((8000, 8000, 100), (800, 50, 0.5), (50, 100, 800)), strict=True
        ):
            sides = {"stock": stock, "hwc": hwc, "duckdb": duckdb}
            case["timings"] = {s: {"ms": [ms], "timed_out": ms == 8000} for s, ms in sides.items()}
        self.write("run.json", json.dumps(run))
        self.write("page.md", "<!-- figures: tpcds, summary -->\n<!-- end of figures -->\n")
        self.bench("report", "run.json", "--markdown=page.md")
        summary = self.read("page.md").partition("end of figures")[0]
        for row in (
            "stock/hwc, geometric mean | 2.00 | 3 of 3 | 12 | below target",
            "stock/hwc, lowest | 0.50 | ds77 | 0.95 | below target",
            "DuckDB/hwc, geometric mean | 0.10 | 3 of 3 | 1 | below target",
            "DuckDB/hwc, lowest | 0.01 | ds36",
            "100 ms or more | 0.01 | ds1 | 0.25 | below target",
        ):
            self.assertIn(row, summary)

        # A page that describes the machine once gets a row for each run, and no single queries.
        marks = ("machine", "tpcds", "tpch")
        page = "".join(f"<!-- figures: {m} -->\nold {m}.\n<!-- end of figures -->\n" for m in marks)
        self.write("page.md", page)
        self.bench("report", "run.json", "run.json", "--markdown=page.md")
        page = self.read("page.md")
        row = "serial | 2.00 | 12 | 0.50 (ds77) | 0.10 (target 1) | 1 of 3 |"
        self.assertEqual([page.count(part) for part in (row, "Machine:", "ds36")], [2, 1, 0])
        self.assertRegex(page, r"Timed\sout\son\sstock[^:]*:\sds1\.")
        self.assertEqual(re.findall(r"old (.*)\.", page), ["tpch"])

        run["environment"]["Machine"] = "another"
        self.write("other.json", json.dumps(run))
        refusal = self.bench("report", "run.json", "other.json", "--markdown=page.md", status=2)
        self.assertIn("different machines", refusal)

    def test_only_ties_may_differ(self):
        self.write_tables()
        first = "CASE current_setting('hwc.enable') WHEN 'on' THEN -id ELSE id END"
        rows = f"select id from (select id from sale order by {first} offset 0) s order by"
        self.write("query1.sql", f"{rows} id > 9 limit 2")
        self.write("query2.sql", f"{rows} {first} limit 2")
        _, run = self.measure(*self.RUN, "--no-duckdb", status=1)
        tied, wrong = run["sections"][0]["cases"]
        self.assertEqual((tied["failure"], tied["remarks"]), ("", []))
        self.assertIn("hwc gave another answer", wrong["failure"])

    def test_forms_of_the_same_rows(self):
        plain = "1|CÔTE|\n2||\n"
        for text, encoding in (
            (plain, "latin-1"),
            (plain, "utf-8"),
            (plain.replace("|\n", "\r\n"), "utf-8-sig"),
            (plain.replace("|\n", "\r\n"), "latin-1"),
        ):
            self.write("t.dat", text, encoding)
            with self.server.connection.transaction(force_rollback=True):
                self.server.execute("CREATE TABLE t (k int, c text)")
                tbl.load_tbl(self.server, "t", self.directory / "t.dat", may_be_latin1=True)
                found = self.server.execute("TABLE t").fetchall()
            self.assertEqual(found, [(1, "CÔTE"), (2, None)], (text, encoding))

    def test_forms_of_the_same_queries(self):
        self.write("stream/query_0.sql", self.stream().replace("\n", "\r\n"), "utf-8-sig")
        expected = tpcds.queries(self.directory / "stream")
        self.assertIn('"30 days"', expected[0].sql)
        for i, form in enumerate(
            ("query{}.sql", "query_{}.sql", "Q{:02}.SQL", "{}.sql", "q{}a.sql")
        ):
            for number, sql in self.QUERIES.items():
                self.write(f"{i}/{form.format(number)}", sql)
            self.assertEqual(tpcds.queries(self.directory / str(i)), expected, form)

    def test_refusals_name_the_cause(self):
        self.assertIn("needs --tpcds DIR", self.bench("run", "tpcds", status=2))
        self.assertIn("missing tpcds.sql", self.bench(*self.RUN, status=2))
        for name, text, cause in (
            ("query_0.sql", "select 1; select 2;", "tells the templates apart"),
            ("query_0.sql", self.stream().replace("select name", "select top 9 name"), "netezza"),
            ("query2.sql", "-- nothing", "query 2 is empty"),
        ):
            self.write(name, text)
            with self.assertRaisesRegex(BenchError, cause):
                tpcds.queries(self.directory)
            (self.directory / name).unlink()

        self.write_tables()
        self.write("query1.sql", "select 1")
        for text, cause in (("1|a|\n2|\n", "expected 2 fields"), ("1|a|\n1|b|\n", "duplicate key")):
            self.write("customer.dat", text)
            message = self.bench("load", *self.RUN[1:], status=2)
            self.assertIn(f"customer.dat:2: {cause}", message)
        self.write("data/sale.dat", "")
        self.assertIn("different runs of dsdgen", self.bench(*self.RUN, status=2))


class Suites(InDirectory):
    def assert_measured(self, section, count, forced=True):
        self.assertEqual(len(section["cases"]), count)
        for case in section["cases"]:
            self.assertEqual((case["failure"], case["remarks"]), ("", []), case["name"])
            for side in case["timings"].keys() - {"duckdb"} | {"stock", "hwc"}:
                self.assertTrue(case["timings"][side]["ms"] and case["timings"][side]["plan"])
            self.assertNotIn("Hwc", case["timings"]["stock"]["plan"])
            if forced:
                self.assertIn("Hwc", case["timings"]["hwc"]["plan"], case["name"])

    def test_tpch(self):
        _, run = self.measure("run", "tpch", "--scale=0.01", "--workers=0,2")
        for section in run["sections"]:
            self.assert_measured(section, 22, forced=False)
        cases = run["sections"][0]["cases"]
        self.assertIn("lineitem_part_supplier", cases[19]["timings"]["stock"]["plan"])
        if shutil.which("duckdb"):
            self.assertTrue(all(case["timings"]["duckdb"]["ms"] for case in cases))
        else:
            print("skip DuckDB: not installed")

        options = ["--scale=0.01", "--no-secondary-indexes", "--jit", "--timeout=0.3"]
        text, run = self.measure("run", "tpch", "--queries=q20", *options)
        self.assertIn("reusing", text)
        timings = run["sections"][0]["cases"][0]["timings"]
        self.assertNotIn("lineitem_part_supplier", timings["stock"]["plan"])
        self.assertTrue("jit" in timings or "no JIT provider" in text)

    def test_operators(self):
        options = ["--scale=0.001", "--strategies", "--set=hwc.force=on"]
        text, run = self.measure("run", "operators", *options)
        self.assertIn("Skipped flights.join", text)
        self.assert_measured(run["sections"][0], 20 - ("no ICU" in text))
        self.assertRegex(text, r"(?s)single/radix.*\njoin\.large( +[\d.,]+){5}")

        airports = 'iata,name,city,state,country,lat,lon\nA,a,a,X,US,1,2\nB,"b""",,Y,US,3,4\n'
        (self.directory / "airports.csv").write_text(airports)
        flights = "date,delay,distance,from,to\n2001-01-01 08:00,5,90,A,B\n"
        (self.directory / "flights.csv").write_text(flights)
        _, run = self.measure("run", "operators", "--flights=.", "--queries=flights.*", *options)
        self.assert_measured(run["sections"][0], 4)

    def test_predictions(self):
        options = ["--scale=0.001", "--predictions", "--queries=agg.few,sort.int"]
        text, run = self.measure("run", "operators", *options)
        accuracy = r"operators +stock +2 +0 +\d+% +\d .*\noperators +hwc +2 +0 +\d+% +\d "
        self.assertRegex(text, accuracy)
        self.assertRegex(
            self.measure("run", "operators", *options, "--predictions-only")[0], accuracy
        )
        (self.directory / "page.md").write_text("<!-- figures: machine --><!-- end of figures -->")
        self.bench("report", "run.json", "--markdown=page.md")
        marks = re.findall(r"figures: (\w+)", self.read("page.md"))
        self.assertEqual(marks, ["machine", "predictions"])
        self.assertIn("default figures", run["environment"]["Calibration"])
        costs = ("parallel_setup_cost", "parallel_tuple_cost", "min_parallel_table_scan_size")
        free = [f"--set={name}=0" for name in costs]
        text, _ = self.measure("run", "operators", *options, *free, "--workers=0,1", "--scale=0.01")
        self.assertRegex(text, r"(?s)Parallel efficiency.*\nagg\.few( +[\d.]+){2}( +\d+%){2}")

    def test_parallel(self):
        options = ["--scale=0.01", "--queries=join.large,q6", "--set=parallel_setup_cost=0"]
        text, run = self.measure("run", "parallel", *options, "--set=hwc.force=on")
        self.assertEqual([section["suite"] for section in run["parallel"]], ["operators", "tpch"])
        timings = run["parallel"][0]["cases"][0]["timings"]
        self.assertNotIn("stock", timings)
        self.assertNotIn("Gather", timings["serial"]["plan"])
        self.assertIn("Workers Planned: 2", timings["2 workers"]["plan"])
        self.assertRegex(text, r"(?s)modelled, 64 cores.*\njoin\.large( +[\d.]+ +[\d.]+%)+")
        self.bench("report", "run.json", "--markdown=run.md")
        self.assertIn("<!-- figures: parallel -->", self.read("run.md"))

    def test_defaults(self):
        options = ["--scale=0.01", "--queries=sort.wide", "--defaults", "--set=jit=off"]
        _, run = self.measure("run", "operators", *options, "--repetitions=2", "--once-over=0")
        (section,) = run["sections"]
        self.assertEqual(
            section["settings"],
            {
                "work_mem": "4MB",
                "random_page_cost": "4",
                "jit": "off",
                "max_parallel_workers_per_gather": "2",
            },
        )
        (case,) = section["cases"]
        self.assertEqual((case["settings"], case["target"]), ({}, 0.95))
        self.assertEqual([len(case["timings"][side]["ms"]) for side in ("stock", "hwc")], [1, 2])

    def test_analyst(self):
        _, run = self.measure("run", "analyst", "--scale=0.003", "--set=hwc.force=on")
        self.assertEqual([case["failure"] for case in run["sections"][0]["cases"]], [""] * 18)

    def test_shop(self):
        def catalogs():
            shared = ("pg_roles", "pg_database", "pg_db_role_setting")
            return [self.server.value(f"SELECT count(*) FROM {name}") for name in shared]

        before = catalogs()
        options = ["--scale=0.002", "--database=shop", "--set=hwc.force=on"]
        text, run = self.measure("run", "shop", *options)
        if "no ICU" in text:
            print("skip the shop suite: the server has no ICU")
            return
        (section,) = run["sections"]
        self.assert_measured(section, 57, forced=False)
        self.assertEqual(section["settings"]["max_parallel_workers_per_gather"], "2")

        with Server("shop_icu").connection as shop:
            shop.execute("SET search_path = shop_0_002")
            for fact in (
                "SELECT 'a' < 'B'",
                "SELECT array_agg(DISTINCT tenant_id) = '{1}' FROM my_orders",
                "SELECT count(*) = 200 FROM subscriptions",  # write.delete was rolled back
            ):
                self.assertTrue(shop.execute(fact).fetchone()[0], fact)
        libc = ["run", "shop", *options, "--queries=orm.count_all", "--libc-locale=C.UTF-8"]
        self.assertIn("the C library's collation C.UTF-8", self.measure(*libc)[0])
        with Server("shop_libc").connection as shop:
            self.assertTrue(shop.execute("SELECT 'a' > 'B' AND upper('é') = 'É'").fetchone()[0])
        self.bench("drop", "--database=shop")
        self.assertEqual(catalogs(), before)

    def test_cache(self):
        options = ["--scale=0.003", "--repetitions=2", "--set=hwc.force=on"]
        text, run = self.measure("run", "cache", *options)
        (section,) = run["sections"]
        self.assert_measured(section, 6 * 3)
        for case in section["cases"]:
            samples = {side: len(timing["ms"]) for side, timing in case["timings"].items()}
            self.assertEqual(samples, {"stock": 2, "hwc": 2, "no cache": 2}, case["name"])
            self.assertRegex(case["timings"]["hwc"]["plan"], "Cached Pages: [1-9]", case["name"])

        lineitem = run["footprints"][-1]
        self.assertEqual((lineitem["columns"], lineitem["cached_share"]), (14, 1))
        self.assertTrue(0 < lineitem["cached_bytes"] < lineitem["heap_bytes"])
        self.assertRegex(text, r"(?s)cache/heap.*\nall( +[\d.]+){3} +[\d.]+%")

        with Server("hwc_bench").connection as own:
            source, copy = "tpch_0_003.lineitem", "cache_tpch_0_003.lineitem"
            changed = f"SELECT count(*) FROM (TABLE {copy} EXCEPT TABLE {source}) rows"
            self.assertTrue(500 < own.execute(changed).fetchone()[0] < 1500)  # six times 1%
            cached = "SELECT count(*) FROM hwc_cached WHERE relation = %s::regclass"
            self.assertEqual(own.execute(cached, (source,)).fetchone(), (0,))

    def test_edges(self):
        _, run = self.measure("run", "edges", "--scale=0.002", "--set=hwc.force=on")
        cases = run["sections"][0]["cases"]
        cold_skipped = any(line.startswith("cold.scan") for line in run["skipped"])
        self.assertEqual([case["failure"] for case in cases], [""] * (62 if cold_skipped else 67))

    def growth_during(self, counter, table, *arguments):
        """How far a counter of this table grows, by schema, in a run of the edges suite."""

        def counts():
            with Server("hwc_bench").connection as connection:
                others = "FROM pg_stat_activity WHERE datname = 'hwc_bench' AND leader_pid IS NULL"
                while connection.execute(f"SELECT count(*) > 1 {others}").fetchone()[0]:
                    time.sleep(0.02)  # A backend reports its counts as it exits.
                query = f"SELECT schemaname, {counter}(relid) FROM pg_stat_user_tables"
                return dict(connection.execute(f"{query} WHERE relname = %s", (table,)).fetchall())

        self.bench("load", "edges", "--scale=0.02", arguments[0])
        before = counts()
        self.measure("run", "edges", "--scale=0.02", *arguments)
        return {name: n - before[name] for name, n in counts().items() if n > before[name]}

    def test_edges_give_each_side_its_own_twin(self):
        options = ["--queries=dead.index", "--repetitions=3", "--set=enable_indexscan=off"]
        options += ["--set=enable_bitmapscan=off", "--set=hwc.enable_cache=off"]
        scans = self.growth_during("pg_stat_get_numscans", "queue", *options)
        self.assertEqual(scans, {"edges_twin_stock_0_02": 3, "edges_twin_hwc_0_02": 3})

    def test_edges_evict_before_every_cold_run(self):
        server = Server()
        self.addCleanup(server.connection.close)
        if reason := eviction.obstacle(server):
            print(f"skip: cold runs, since {reason}")
            return
        misses = "-pg_stat_get_blocks_hit(relid) + pg_stat_get_blocks_fetched"
        options = ["--queries=cold.scan", "--repetitions=3"]
        reads = self.growth_during(misses, "history", *options)
        least_pages = 20000 * 140 // 8192
        self.assertGreater(reads["edges_cold_0_02"], 6 * least_pages)

    def test_sweeps(self):
        text, run = self.measure("run", "sweeps", "--scale=0.001", "--set=hwc.force=on")
        self.assert_measured(run["sections"][0], 29 if "Skipped bits" in text else 35)
        self.assertIn("size.join: at ten times the size", text)

    def test_tpcc_and_mixed(self):
        options = ["--scale=0.001", "--warehouses=2", "--seconds=1", "--clients=2,3"]
        text, run = self.measure("run", "mixed", "tpcc", *options, "--set=hwc.force=on")
        self.assert_measured(run["sections"][0], 5)
        self.assertIn("nothing", run["mixed_loads"][0]["beside"])
        self.assertRegex(text, r"(?s)stock/no cache.*\ngeometric mean( +[\d.]+){2}")
        self.assertIn("knee", text)
        self.assertIn("not comparable to", " ".join(text.split()))

        own = Server("hwc_bench")
        with own.connection:
            own.execute("SET search_path = tpcc_2_at_0_01")
            self.assertTrue(own.value("SELECT sum(c_delivery_cnt) FROM customer"))
            own.execute("UPDATE warehouse SET w_ytd = w_ytd + 1 WHERE w_id = 2")
        text, _ = self.measure("run", "tpcc", *options, status=1)
        self.assertIn("conditions 1, 8 do not hold", text)

    def test_overhead(self):
        text, run = self.measure("run", "overhead", "--queries=short.constant")
        if not shutil.which("valgrind"):
            self.assertIn("Skipped overhead", text)
            print("skip the overhead suite: valgrind is not installed")
            return
        (cost,) = run["statement_costs"]
        self.assertTrue(all(1e3 < count < 1e6 for count in cost["instructions"].values()), cost)

    def test_leaves_other_databases_alone(self):
        for command in (["run", "tpch"], ["drop"]):
            text = self.bench(*command, f"--database={self.server.database}", status=2)
            self.assertIn("was not made by hwc-bench", text)

    def test_bad_options(self):
        for option in (
            "--scale=0",
            "--scale=nan",
            "--queries=q23",
            "--set=work_mem=x",
            "nosuch",
        ):
            self.bench("run", "tpch", option, status=2)


class UserQueries(InDirectory):
    def run_sql(self, text, *options, status=0, encoding="utf-8"):
        (self.directory / "mine.sql").write_text(text, encoding=encoding)
        _, run = self.measure("sql", "mine.sql", *options, status=status)
        return run["sections"][0]["cases"]

    def test_another_answer_fails_the_run(self):
        (case,) = self.run_sql("select current_setting('hwc.enable')", status=1)
        self.assertIn("(on), where stock has (off)", case["failure"])

    def test_parameters_and_no_matplotlib(self):
        (self.directory / "matplotlib.py").write_text("raise ModuleNotFoundError('matplotlib')")
        self.enterContext(mock.patch.dict(os.environ, PYTHONPATH=str(self.directory)))
        cases = self.run_sql(
            r"""-- days
            -- parameters: $1 = '3', $2 = '\'', -- $1'
            -- parameters: $1 = '5', $2 = NULL
            select generate_series(1, extract(day from interval $1 day) + coalesce(length($2), 0))"""
        )
        self.assertEqual([(c["name"], c["rows"]) for c in cases], [("days", 12), ("days (2)", 5)])
        self.assertIn("Charts need matplotlib", self.read("run.html"))
        self.assertIn("matplotlib", self.bench("report", "run.json", "--chart=c.svg", status=2))

    def test_what_cannot_be_checked_is_said(self):
        text = "select random(); select pg_sleep(60)"
        cases = self.run_sql(text, "--repetitions=2", "--timeout=0.5")
        self.assertIn("varies", cases[0]["remarks"][0])
        self.assertIn("timed out", cases[1]["remarks"][0])

    def test_nothing_is_written(self):
        self.server.execute("CREATE TABLE kept AS SELECT 1 AS a")
        self.addCleanup(self.server.execute, "DROP TABLE kept")
        text = "with d as (delete from kept returning a) table d; table kept"
        cases = self.run_sql(text, status=1, encoding="utf-16")
        self.assertIn("read-only", cases[0]["failure"])
        self.assertEqual(cases[1]["rows"], 1)

    def test_noisy_cases_are_repeated(self):
        for noise, samples in (("0", 5), ("1000", 3)):
            options = ["--repetitions=3", "--extra-repetitions=2", f"--noise={noise}"]
            (case,) = self.run_sql("select pg_sleep(0.02)", "--warmup=1", *options)
            self.assertEqual(len(case["timings"]["hwc"]["ms"]), samples)

    def test_warm_up_runs_are_checked_before_stock_has_run(self):
        # The lock outlives the run that takes it, so only the very first run returns false.
        held = (
            "exists (select from pg_locks where locktype = 'advisory' and pid = pg_backend_pid())"
        )
        text = f"select {held}, pg_try_advisory_lock(1)"
        (case,) = self.run_sql(text, "--warmup=1", "--stock-warmup=0", status=1)
        self.assertIn("hwc gave another answer: (f, t), where stock has (t, t)", case["failure"])

    def test_markdown_keeps_the_figures_that_were_not_measured(self):
        marks = ("sql", "sql, parallel", "tpch")
        blocks = (f"<!-- figures: {m} -->\nold {m}.\n<!-- end of figures -->\n" for m in marks)
        page = "".join(blocks)
        for workers, replaced in (("0", "sql"), ("2", "sql, parallel")):
            self.run_sql("select 1", f"--workers={workers}")
            run = json.loads(self.read("run.json"))
            run["sections"].append(run["sections"][0] | {"suite": "tpch", "cases": []})
            (self.directory / "run.json").write_text(json.dumps(run))
            (self.directory / "page.md").write_text(page)
            self.bench("report", "run.json", "--markdown=page.md")
            kept = re.findall(r"old (.*)\.", self.read("page.md"))
            self.assertEqual(kept, [mark for mark in marks if mark != replaced])

    def test_reports_keep_markup_as_text(self):
        self.run_sql("-- <script>$\\x$|\nselect '</pre><script>', 100 % 7", "--repetitions=2")
        marks = "<!-- figures: sql -->\nold\n<!-- end of figures -->"
        (self.directory / "page.md").write_text(f"before\n{marks}\nafter\n")
        self.bench("report", "run.json", "--markdown=page.md", "--chart=chart.svg")
        self.assertNotIn("<script>", self.read("run.html"))
        self.assertIn("&lt;/pre&gt;&lt;script&gt;", self.read("run.html"))
        self.assertIn("<script>$\\x$|", ElementTree.fromstring(self.read("chart.svg")).itertext())
        self.assertRegex(
            self.read("page.md"), r"(?s)^before\n.*\| \\<script\\>.*\nafter\n.*\(chart\.svg\)"
        )
        self.assertNotIn("old", self.read("page.md"))
        self.assertRegex(self.bench("compare", "run.json", "run.json"), r" 1\.00 .* within noise")

        # Release 1.0 saved neither of these, under the same version.
        run = json.loads(self.read("run.json"))
        del run["footprints"], run["sections"][0]["mean_target"]
        del run["sections"][0]["cases"][0]["timings"]["no cache"]
        (self.directory / "old.json").write_text(json.dumps(run))
        self.assertIn("not measured in the old run", self.bench("compare", "old.json", "run.json"))

        for damage, message in (
            ({"version": 2}, "version 2"),
            ({"sections": [1]}, "expected"),
        ):
            (self.directory / "run.json").write_text(json.dumps(run | damage))
            self.assertIn(message, self.bench("report", "run.json", status=2))


if __name__ == "__main__":
    main()
