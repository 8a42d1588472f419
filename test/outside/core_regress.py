#!/usr/bin/python3
"""usage: test/outside/core_regress.py DIRECTORY [NAME=VALUE]...

Runs PostgreSQL's own regression suite on stock and with hwc forced on, each on a throw-away server
with the given settings, and compares the two.  DIRECTORY is src/test/regress of a built source tree
of $PG_CONFIG's version.  Plans and the order of unordered rows may differ.  Anything else has to be
explained in core_regress.txt.  The results stay in build/core-regress/.
"""

import collections
import difflib
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
RESULTS = ROOT / "build/core-regress"
FORCED = ["shared_preload_libraries=hwc", "hwc.force=on"]


def run_suite(suite, side, settings):
    # The server reads and writes in this directory too, as another user.
    with tempfile.TemporaryDirectory(prefix="hwc-regress") as output:
        os.makedirs(f"{output}/results")
        for directory in (output, f"{output}/results"):
            os.chmod(directory, 0o777)
        options = [f"--{name}={suite}" for name in ("inputdir", "dlpath")]
        options += [f"--outputdir={output}", f"--schedule={suite}/parallel_schedule", "--bindir="]
        server = [ROOT / "scripts/with-server", *(a for s in settings for a in ("-c", s))]
        log = subprocess.run(
            [*server, suite / "pg_regress", *options, "--max-connections=4"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        ).stdout
        if "crashed" in log or not re.search(r"\d+ tests (passed|failed)", log):
            sys.exit(log)
        shutil.rmtree(RESULTS / side, ignore_errors=True)
        shutil.copytree(f"{output}/results", RESULTS / side)
        print(side, "against the suite's expected files:", re.findall(r".*\d+ tests .*", log)[-1])


def answers(path):
    """Cuts psql's output after each table and each error."""
    text = re.sub(r"\S*/hwc-regress\w+", "OUTPUT", path.read_text(errors="replace"))
    return re.findall(r"(?s).*?(?:\n\(\d+ rows?\)\n|\nERROR: [^\n]*\n|\Z)", text)


def last_statement(answer):
    before_table = re.split(r"\n[^\n]*\n-[-+]*\n(?!.*;\n)", answer, flags=re.DOTALL)[0]
    return re.split(r";\n(?=.)", before_table.strip(), flags=re.DOTALL)[-1]


def is_ordered(statement):
    while (outer := re.sub(r"\([^()]*\)", "", statement)) != statement:
        statement = outer
    return re.search(r"(?i)order\s+by", re.sub(r"--.*", "", statement)) is not None


def classify(stock, ours):
    statement = last_statement(stock)
    if re.search(r"(?i)explain", statement) and "\nERROR: " not in ours:
        return "plan"
    if sorted(stock.split("\n")) == sorted(ours.split("\n")) and not is_ordered(statement):
        return "order"
    return "other"


def differences(test):
    stock, ours = (answers(RESULTS / side / test) for side in ("stock", "hwc"))
    matcher = difflib.SequenceMatcher(None, stock, ours, autojunk=False)
    for change, a, a_end, b, b_end in matcher.get_opcodes():
        if change != "equal" and a_end - a == b_end - b:
            yield from zip(stock[a:a_end], ours[b:b_end], strict=True)
        elif change != "equal":
            yield "".join(stock[a:a_end]), "".join(ours[b:b_end])


def read_explanations():
    """Paragraphs of a reason, and then indented names of the statements that it explains."""
    lines = (HERE / "core_regress.txt").read_text().splitlines()
    return {name for line in lines if line.startswith(" ") for name in line.split()}


def compare():
    explained = read_explanations()
    counts = collections.Counter()
    for path in sorted((RESULTS / "stock").glob("*.out")):
        for stock, ours in differences(path.name):
            kind = classify(stock, ours)
            name = f"{path.stem}:{hashlib.sha1(last_statement(stock).encode()).hexdigest()[:6]}"
            if kind == "other":
                kind = "explained" if name in explained else "unexplained"
            if kind == "unexplained":
                print(f"== {name}\n{last_statement(stock)}")
                lines = difflib.unified_diff(stock.split("\n"), ours.split("\n"), n=0, lineterm="")
                print(*list(lines)[2:], sep="\n")
            counts[kind] += 1
    print(", ".join(f"{counts[k]} {k}" for k in ("plan", "order", "explained", "unexplained")))

    # Without any other plan, hwc did not run.
    return counts["plan"] > 0 and counts["unexplained"] == 0


if __name__ == "__main__":
    if len(sys.argv) < 2 or not (Path(sys.argv[1]) / "pg_regress").exists():
        sys.exit(__doc__)
    run_suite(Path(sys.argv[1]).resolve(), "stock", sys.argv[2:])
    run_suite(Path(sys.argv[1]).resolve(), "hwc", sys.argv[2:] + FORCED)
    sys.exit(not compare())
