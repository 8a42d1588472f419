#!/usr/bin/python3
"""usage: test/outside/core_isolation.py DIRECTORY [SPEC]...

Runs PostgreSQL's own isolation suite, or some of its specs, with hwc forced on.  DIRECTORY is
src/test/isolation of a source tree of $PG_CONFIG's version, which need not be built.  Specs that
differ from their expected files run again on stock, and may then differ from that only in their
plans and in the order of rows.  The results stay in build/core-isolation/.
"""

import difflib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from core_regress import FORCED, ROOT

RESULTS = ROOT / "build/core-isolation"


def run_specs(suite, side, specs, settings):
    """Returns those that differ from their expected files."""
    pgxs = subprocess.check_output([os.environ["PG_CONFIG"], "--pgxs"], text=True)
    runner = Path(pgxs).parents[1] / "test/isolation/pg_isolation_regress"
    server = [ROOT / "scripts/with-server", *(a for s in settings for a in ("-c", s))]
    shutil.rmtree(RESULTS / side, ignore_errors=True)
    os.makedirs(RESULTS / side)
    log = subprocess.run(
        [
            *server,
            runner,
            f"--inputdir={suite}",
            f"--outputdir={RESULTS / side}",
            "--bindir=",
            *specs,
        ],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    ).stdout
    if "crashed" in log or not re.search(r"\d+ tests (passed|failed)", log):
        sys.exit(log)
    print(side, "against the suite's expected files:", re.findall(r".*\d+ tests .*", log)[-1])
    return [
        "".join(names) for names in re.findall(r"not ok \d+ +- (\S+)|test (\S+) +\.+ FAILED", log)
    ]


def without_plans(side, spec):
    text = (RESULTS / side / "results" / f"{spec}.out").read_text()
    return re.sub(r"(?s)(QUERY PLAN|explain_filter) *\n.*?\n\(\d+ rows?\)\n", "", text)


def with_sorted_rows(text):
    return re.sub(
        r"(?ms)(?<=-\n)(.*?)(?=^\(\d+ rows?\)$)",
        lambda rows: "".join(sorted(rows[1].splitlines(keepends=True))),
        text,
    )


def compare(spec):
    stock, ours = (with_sorted_rows(without_plans(side, spec)) for side in ("stock", "hwc"))
    print(f"== {spec}:", "only plans or orders differ" if stock == ours else "differs")
    sys.stdout.writelines(difflib.unified_diff(stock.splitlines(True), ours.splitlines(True)))
    return stock == ours


def main(suite, specs):
    specs = specs or re.findall(r"(?m)^test: (\S+)", (suite / "isolation_schedule").read_text())
    differing = run_specs(suite, "hwc", specs, FORCED)
    if differing:
        run_specs(suite, "stock", differing, [])
    return [spec for spec in differing if not compare(spec)] == []


if __name__ == "__main__":
    if len(sys.argv) < 2 or not (Path(sys.argv[1]) / "isolation_schedule").exists():
        sys.exit(__doc__)
    sys.exit(not main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
