#!/usr/bin/python3
"""How a report is laid out, as text and as a page."""

import html
import json
import re
import unittest

from support import SERIAL, connect, main, nodes_of, value
from support.browser import title_after_loading

LONG = "W" * 63
MARKUP = "</script><img src=x>&amp;"
JOIN = "SELECT count(*) FROM t a JOIN t b ON a.id = b.id AND a.k + b.k > 9 WHERE a.k <> 9"
MANY_NODES = " UNION ALL ".join(
    f'SELECT count(*) FROM t "{n}{LONG[3:]}" WHERE id % {n} = 0' for n in range(1, 21)
)
DEEP = "SELECT FROM t t0 " + " ".join(f"LEFT JOIN t t{n} ON t{n}.id = t0.id" for n in range(1, 16))
LONG_FILTER = f"""SELECT id FROM t "{LONG}" WHERE id::text NOT IN ('{MARKUP}', '{"x" * 900}')"""
WORKERS = """SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0;
    SET max_parallel_workers_per_gather = 7; ALTER TABLE t SET (parallel_workers = 7)"""

# Lists, for each frame, every text that leaves its chart or the window, or touches another text.
GEOMETRY = """<script>
function faultsOf(frame) {
  const page = frame.contentDocument;
  const boxes = [];
  const faults = [];
  page.getElementById("formulas").click();
  const walker = page.createTreeWalker(page.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const { data, parentElement } = walker.currentNode;
    const range = page.createRange();
    range.selectNode(walker.currentNode);
    const bounds = (parentElement.closest("svg, td, th") ?? page.documentElement).getBoundingClientRect();
    const scroller = parentElement.closest("pre, .condition")?.getBoundingClientRect();
    for (const box of data.trim() ? range.getClientRects() : []) {
      if (scroller && box.bottom > scroller.bottom) continue;
      if (box.left < bounds.left - 1 || box.right > Math.min(bounds.right, frame.clientWidth) + 1 ||
          box.top < bounds.top - 1 || box.bottom > bounds.bottom + 1) faults.push(`clipped: ${data}`);
      for (const [other, text] of boxes)
        if (box.left < other.right - 1 && other.left < box.right - 1 &&
            box.top < other.bottom - 1 && other.top < box.bottom - 1) faults.push(`${data} on ${text}`);
      boxes.push([box, data]);
    }
  }
  const tops = ["#verdict", "#plan", "#runs"].map(id => page.querySelector(id).offsetTop);
  return { faults, texts: boxes.length, tops, images: page.images.length,
           plan: page.getElementById("plan").textContent };
}
onload = () => document.title = JSON.stringify([...document.querySelectorAll("iframe")].map(faultsOf));
</script>"""


def setUpModule():
    with connect("hwc") as connection:
        connection.execute(
            """CREATE EXTENSION hwc;
            CREATE TABLE t AS SELECT i AS id, i % 10 AS k FROM generate_series(1, 10000) i; ANALYZE t"""
        )


class Case(unittest.TestCase):
    def setUp(self):
        self.db = self.enterContext(connect("hwc"))
        self.db.execute(f"{SERIAL}; SET hwc.force = on")

    def lines(self, query, options="runs => 1"):
        rows = self.db.execute(f"SELECT hwc_explain_perf(%s, {options})", [query])
        return [line for (line,) in rows]


class Text(Case):
    def test_the_default_fits_a_screen_and_starts_with_the_verdict(self):
        for query in (JOIN, MANY_NODES, DEEP, LONG_FILTER):
            for options in ("runs => 0", "runs => 1", "compare => true"):
                lines = self.lines(query, options)
                with self.subTest(report="\n".join(lines)):
                    # Advice is never cut short, nor are the nodes that it names.
                    self.assertLessEqual(len(lines) - max(lines.index("") - 6, 0) * 3, 40)
                    self.assertLessEqual(max(map(len, lines)), 97)
                    self.assertRegex("\n".join(lines), r"(?s)^Verdict:.*Remedy:.*own time.*More:")

    def test_folded_nodes_are_accounted_for(self):
        plan = json.loads(self.lines(MANY_NODES, "0, format => 'json'")[0])[0]["Plan"]
        numbers = [node["Perf Node Id"] for node in nodes_of(plan)]
        for verbose in (False, True):
            text = "\n".join(self.lines(MANY_NODES, f"verbose => {verbose}"))
            rows = re.findall(r"(?m)^(?=[ \d]{2}\d ) *(\d+) |^\.\.\. +nodes (\d+) to (\d+)", text)
            shown = [n for one, a, b in rows for n in range(int(one or a), int(one or b) + 1)]
            self.assertEqual(shown, numbers)
            self.assertEqual(any(first for _, first, _ in rows), not verbose)
            for named in re.findall(r"node\s+(\d+)", text.split("\n\n")[0]):
                self.assertIn((named, "", ""), rows)

    def test_conditions_and_removed_rows(self):
        self.db.execute("SET hwc.enable_replan = off; SET enable_mergejoin = off")
        for setting, join in (("on", "HwcRadixJoin"), ("off", "Hash Join")):
            self.db.execute(f"SET hwc.enable = {setting}")
            text = " ".join(" ".join(self.lines(JOIN)).split())
            self.assertRegex(text, rf"{join} 4000 .* Hash Cond: \([ab].id = [ab].id\)")
            self.assertIn("Join Filter: ((a.k + b.k) > 9) rows removed:", text)
            self.assertIn("5000 by the join filter", text)
            self.assertIn("Filter: (k <> 9) rows removed: 1000 by the filter", text)

    def test_verbose_cuts_no_condition_short(self):
        self.assertIn(" ...\n", "\n".join(self.lines(LONG_FILTER)))
        whole = "".join(map(str.strip, self.lines(LONG_FILTER, "verbose => true")))
        self.assertIn("x" * 900, whole)


class Page(Case):
    def pages(self):
        options = "format => 'html', runs => 2, compare => true"
        pages = [self.lines(query, options)[0] for query in (LONG_FILTER, MANY_NODES, DEEP)]
        call = "SELECT hwc_explain_perf('TABLE t LIMIT length($1)', 0, false, 'html', %s)"
        pages.append(value(self.db, call, [MARKUP]))
        with self.db.transaction(force_rollback=True):
            self.db.execute(f"{WORKERS}; SET LOCAL hwc.enable = off")
            return pages + self.lines(JOIN, "format => 'html'")

    def test_labels_neither_clip_nor_overlap(self):
        frames = [
            f'<iframe width={width} height=900 srcdoc="{html.escape(page)}"></iframe>'
            for page in self.pages()
            for width in (340, 800)
        ]
        results = title_after_loading(f"<title></title>{''.join(frames)}{GEOMETRY}")
        self.assertEqual(len(results), len(frames))
        for result in results:
            self.assertEqual((result["faults"], result["images"]), ([], 0))
            self.assertEqual(result["tops"], sorted(result["tops"]))
            self.assertGreater(result["texts"], 50)
        self.assertIn(MARKUP, results[0]["plan"])
        self.assertIn("Rows removed: 5000 by the join filter", results[-1]["plan"])


if __name__ == "__main__":
    main()
