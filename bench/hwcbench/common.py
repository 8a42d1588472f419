"""What every module needs: where files are, the error type, and progress messages."""

import re
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

BENCH_DIR = Path(__file__).resolve().parent.parent
BUILD_DIR = BENCH_DIR.parent / "build" / "bench"

WORKERS_SETTING = "max_parallel_workers_per_gather"

Settings = dict[str, str]

_started = time.monotonic()


class BenchError(Exception):
    """A problem that the user can fix; shown without a traceback."""


def progress(message: str) -> None:
    minutes, seconds = divmod(int(time.monotonic() - _started), 60)
    print(f"[{minutes:2}:{seconds:02}] {printable(message)}", file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """One line that cannot drive a terminal."""
    return "".join(c if c.isprintable() else " " for c in text)


def read_sql(name: str) -> str:
    return (BENCH_DIR / name).read_text(encoding="utf-8")


def undecodable(path: Path, error: UnicodeDecodeError, lines_read: int = 0) -> BenchError:
    """Names the line.  lines_read counts those before the bytes that were being decoded."""
    before = error.object[: error.start].decode(error.encoding)
    line = lines_read + len(re.split(r"\r\n?|\n", before))
    return BenchError(f"{path}:{line}: not valid {error.encoding.upper()}; save the file as UTF-8")


def find_program(name: str, package: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise BenchError(f"{name} is not on PATH; it comes with {package}")
    return path


def run_program(command: Sequence[str | Path], stdin: str = "") -> str:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise BenchError(f"{Path(command[0]).name} failed: {done.stderr.strip()}")
    return done.stdout
