"""The files of a report folder. A command removes its earlier ones before it does anything else.

The folder may hold other files too, even under these names, so ours are known by their contents.
"""

import argparse
import itertools
import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from harness.errors import UsageError


class ReportFile(NamedTuple):
    name: str
    marks: tuple[str, ...]  # patterns that are all found in a file that pto-harness wrote

    def is_ours(self, path: Path) -> bool:
        if not path.is_file():
            return False
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        return not text or all(re.search(mark, text) for mark in self.marks)


def _json(name: str, *keys: str) -> ReportFile:
    return ReportFile(name, (r"\A\s*\{", *(rf'"{key}"\s*:' for key in keys)))


_SUMMARY_START = r"\A## [✅⚠❌].*\n\n\*\*.*\*\*\n"  # the headline, then what it ran on
_SUMMARY_END = r"\bpto-harness\b.{0,300}\s*\Z"  # the version comes last

RESULTS = _json("results.json", "format", "simulated", "provenance", "harness")
GATE = _json("gate.json", "go", "allow_sim", "reasons")
COMPARISON = _json("compare.json", "format", "exit_code", "gaps", "sections")
PROGRAMS = ReportFile("programs.json.xz", (r"\A.7zXZ",))
PAGE = ReportFile("report.html", (" · pto-harness</title>",))
JUNIT = ReportFile("junit.xml", ('<testsuites name="pto-harness"',))
SUMMARY = ReportFile("summary.md", (_SUMMARY_START, _SUMMARY_END))
MUTANTS = _json("mutants.json", "format", "mutants", "unreached")
VIEWS = (PAGE, JUNIT, SUMMARY)
OF_RUN = (RESULTS, PROGRAMS, *VIEWS)
OF_GATE = (GATE, *VIEWS)
OF_COMPARE = (COMPARISON, PAGE, SUMMARY)
OF_BISECT = (
    _json("bisect.json", "format", "culprits", "good", "bad"),
    ReportFile("bisect.md", (r"\A## Bisect: ",)),
)


def discard(folder: Path, files: Iterable[ReportFile], inputs: Sequence[str] = ()) -> None:
    """Remove earlier reports, so that none can pass for this command's, however it ends."""
    earlier = set(files)
    if not earlier.isdisjoint(VIEWS):
        earlier |= {GATE, COMPARISON}  # a verdict must not stand beside the views of another
    for file in earlier:
        path = folder / file.name
        if file.is_ours(path) and not _is_among(path, inputs):
            path.unlink(missing_ok=True)


def make_room(folder: Path, files: Iterable[ReportFile], inputs: Sequence[str] = ()) -> None:
    """A file that is not ours gets another name. In the current folder, it is refused."""
    for file in files:
        path = folder / file.name
        if _is_among(path, inputs):
            raise UsageError(f"{path} is an input of this command: name another report folder")
        if not path.exists() or file.is_ours(path):
            continue
        foreign = f"{path} is not a report of pto-harness"
        if folder.samefile("."):
            raise UsageError(f"{foreign}, and would be lost: move it, or name another folder")
        names = (path.with_name(f"{file.name}.{number}.bak") for number in itertools.count(1))
        kept = path.rename(next(name for name in names if not name.exists()))
        print(f"{foreign}; it is now {kept.name}", file=sys.stderr)


def named_in(words: Sequence[str]) -> str:
    """The value of `--report` in a command line that is wrong in some other way, or ""."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--report", nargs="?")
    return parser.parse_known_args(words)[0].report or ""


def _is_among(path: Path, inputs: Sequence[str]) -> bool:
    return path.exists() and any(
        os.path.realpath(each) == os.path.realpath(path) for each in inputs
    )
