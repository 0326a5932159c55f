"""Tell a suite's cases from its other files, by names and text alone: nothing is imported."""

import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

KERNEL = "kernel.pto"
SHARED = "common.py"  # the helpers and runner of a suite of case modules
_COMPANIONS = ("golden.py", "compare.py", "main.cpp")

_BINDS_CASES = re.compile(r"^\s*CASES\s*[:+=]|^from .* import .*\bCASES\b", re.MULTILINE)
# Many a script has a list called CASES. A case module also speaks of one of these.
_MAKES_CASES = re.compile(r"\b(golden_output_case|make_case|auto_main|from common import)\b")
_USES_HARNESS = re.compile(r"^\s*((from|import) harness\b|@case\b)", re.MULTILINE)


def is_case_folder(folder: Path) -> bool:
    """One that lacks a file still counts, so that it is reported and not passed over."""
    return (folder / KERNEL).is_file() and sum((folder / n).is_file() for n in _COMPANIONS) > 1


def is_suite_file(path: Path) -> bool:
    """A case folder's kernel, or a module with a `CASES` list."""
    if path.name == KERNEL:
        return is_case_folder(path.parent)
    if path.suffix != ".py" or path.name.startswith("_") or path.name == SHARED or _is_test(path):
        return False
    text = _text(path)
    lists_cases = _BINDS_CASES.search(text) and _MAKES_CASES.search(text)
    return bool(lists_cases) and not _USES_HARNESS.search(text) and not is_case_folder(path.parent)


def is_helper(path: Path, cases: Path) -> bool:
    """Whether a script in a `cases/` folder only serves a suite that lies there."""
    return not _USES_HARNESS.search(_text(path)) and _holds_suite(cases)


def is_driver(path: Path) -> bool:
    """A suite's own pytest file, which would run every case again through the vendor's tools."""
    return _is_test(path) and "discover_cases" in _text(path) and home(path.parent) is not None


def suite_files(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield from filter(is_suite_file, [path])
    for place, folders, names in os.walk(path, followlinks=True):
        hidden = [n for n in folders if n[0] == "." or Path(place, n, "pyvenv.cfg").exists()]
        folders[:] = sorted(set(folders) - set(hidden))
        yield from filter(is_suite_file, (Path(place, name) for name in sorted(names)))


def home(folder: Path) -> Path | None:
    """The nearest folder, from `folder` upwards, with the runner of a suite of case modules."""
    return next((up for up in (folder, *folder.parents) if "CASES" in _text(up / SHARED)), None)


@cache
def _holds_suite(folder: Path) -> bool:
    return any(suite_files(folder))


def _is_test(path: Path) -> bool:
    return path.match("test_*.py") or path.match("*_test.py") or path.name == "conftest.py"


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
