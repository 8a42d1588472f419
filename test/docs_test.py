#!/usr/bin/python3
"""Checks the manual against itself and against the extension."""

import collections
import re
import unittest

from support import ROOT, connect, main

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


def prose_of(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def links_of(page):
    """Those within the project, each as its file and its anchor."""
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose_of(page))):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors_of(page):
    """As GitHub derives them from the headings."""
    seen = collections.Counter()
    for heading in re.findall(r"(?m)^#+ (.*)", prose_of(page)):
        anchor = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


class Manual(unittest.TestCase):
    maxDiff = None

    def test_links_resolve(self):
        broken = [
            f"{page.name}: {target.name}#{anchor}"
            for page in PAGES
            for target, anchor in links_of(page)
            if not target.exists() or (anchor and anchor not in anchors_of(target))
        ]
        self.assertEqual(broken, [])

    def test_every_page_is_linked_from_another(self):
        linked = {target for page in PAGES for target, _ in links_of(page) if target != page}
        self.assertEqual([p.name for p in PAGES if p not in linked and p.name != "README.md"], [])

    def test_every_name_is_documented(self):
        with connect() as connection:
            connection.execute("CREATE EXTENSION IF NOT EXISTS hwc")
            settings = connection.execute("SELECT name FROM pg_settings WHERE name LIKE 'hwc.%'")
            names = [name for (name,) in settings]
        self.assertIn("hwc.enable", names)
        makefile = (ROOT / "Makefile").read_text()
        for goals in re.findall(r"(?m)^SCRIPT_GOALS \+?= (.*)", makefile):
            names += [f"make {goal}" for goal in goals.split()]
        manual = "".join(p.read_text(encoding="utf-8") for p in PAGES if p.name != "CHANGELOG.md")
        self.assertEqual([n for n in names if not re.search(rf"{re.escape(n)}\b", manual)], [])


if __name__ == "__main__":
    main()
