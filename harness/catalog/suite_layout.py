"""Tell a suite's cases from its other files, by names and text alone: nothing is imported."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from harness.catalog.script_imports import imports_of, text_of
from harness.catalog.walking import files_below, is_absent

KERNEL = "kernel.pto"
SHARED = "common.py"  # the helpers and runner of a suite of case modules
_COMPANIONS = ("golden.py", "compare.py", "main.cpp", "launch.cpp")

_BINDS_CASES = re.compile(
    r"(^|[:=])\s*(\w+ *, *)*CASES\s*(,|:|\+?=(?!=))|^\s*from .* import (.*|\([^)]*)\bCASES\b",
    re.MULTILINE,
)
# Many a script has a list called CASES. A case module also speaks of one of these.
_MAKES_CASES = re.compile(r"\b(golden_output_case|make_case|auto_main|from common import)\b")
_USES_HARNESS = re.compile(r"^\s*((from|import) harness\b|@case\b)", re.MULTILINE)
_HAS_TESTS = re.compile(r"^(def test|class Test)", re.MULTILINE)


def is_case_folder(folder: Path) -> bool:
    """One that lacks a file still counts, so that it is reported and not passed over."""
    companions = {name for name in _COMPANIONS if (folder / name).is_file()}
    if (folder / KERNEL).is_file():
        return len(companions) >= 2
    # Other formats have a main.cpp and a compare.py too, and a kernel.py is a case module.
    has_module = is_suite_module(folder / "kernel.py") if companions else False
    if has_module or len(companions) < 2:
        return False
    if len(companions) >= 3 and "golden.py" in companions:
        return True
    return _holds_whole_folder(folder.parent)


@cache
def _holds_whole_folder(parent: Path) -> bool:
    names = (KERNEL, *_COMPANIONS)
    return any(all((each / name).is_file() for name in names) for each in parent.iterdir())


def is_suite_file(path: Path) -> bool:
    """A case folder's kernel, even if it is missing, or a module with a `CASES` list."""
    if path.name == KERNEL:
        return is_case_folder(path.parent)
    return is_suite_module(path) and not is_case_folder(path.parent)


def is_suite_module(path: Path) -> bool:
    if not is_script(path) or path.name in (SHARED, "conftest.py") or not path.is_file():
        return False
    text = text_of(path)
    if _is_test(path) and (_HAS_TESTS.search(text) or is_driver(path)):
        return False
    # A suite's own runner takes these, whatever they say.
    suite = home(path.parent)
    by_place = suite is not None and (path.parent == suite or path.name == "case.py")
    if _USES_HARNESS.search(text) and ("cases" in path.parts or not by_place):
        return False
    if by_place and path.name == "case.py":
        return True
    texts, complete = _with_star_imports(path)
    if not (by_place or any(map(_MAKES_CASES.search, texts))):
        return False
    if "cases" in path.parts and any(map(_USES_HARNESS.search, texts)):
        return False
    return any(map(_BINDS_CASES.search, texts)) or (by_place and not complete)


def is_script(path: Path) -> bool:
    return path.suffix.lower() == ".py" and not path.name.startswith(("_", "."))


def is_helper(path: Path, cases: Path) -> bool:
    """Whether a script in a `cases/` folder only serves a suite that lies there."""
    if not path.is_file() or _USES_HARNESS.search(text_of(path)) or not _holds_suite(cases):
        return False
    if path.name in _COMPANIONS and is_case_folder(path.parent):
        return True
    return not _may_reach_harness(path, set())


def is_driver(path: Path) -> bool:
    """A suite's own pytest file, which would run every case again through the vendor's tools."""
    return _is_test(path) and "discover_cases" in text_of(path) and home(path.parent) is not None


def is_lost(path: Path) -> bool:
    """Whether it is a broken link or an empty submodule, in a place where a suite has its cases."""
    if not is_absent(path):
        return False
    in_suite = "cases" in path.parent.parts or home(path.parent) is not None
    return in_suite or any(map(is_case_folder, path.parent.iterdir()))


def suite_files(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield from filter(is_suite_file, [path])
        return
    for folder, files in files_below(path):
        if is_case_folder(folder):
            yield folder / KERNEL
        else:
            yield from filter(is_suite_module, files)


def home(folder: Path) -> Path | None:
    """The nearest folder, from `folder` upwards, with the runner of a suite of case modules."""
    return next((up for up in (folder, *folder.parents) if "CASES" in text_of(up / SHARED)), None)


def _with_star_imports(path: Path) -> tuple[list[str], bool]:
    """The texts that bind a module's names, and whether all of them were found."""
    files, texts, complete = [path], [], True
    for file in files:  # it grows
        texts.append(text_of(file))
        for star, sources in imports_of(file) if re.search(r"import\s*\*", texts[-1]) else ():
            if star:
                complete = complete and bool(sources)
                files += [s for s in sources if s not in files and s.name != SHARED]
    return texts, complete


def _may_reach_harness(path: Path, seen: set[Path]) -> bool:
    """A case file can get its cases from a factory, without naming `harness` itself."""
    if path in seen:
        return False
    seen.add(path)
    if _USES_HARNESS.search(text_of(path)):
        return True
    return any(
        not sources or any(_may_reach_harness(source, seen) for source in sources)
        for _, sources in imports_of(path)
    )


@cache
def _holds_suite(folder: Path) -> bool:
    return any(suite_files(folder))


def _is_test(path: Path) -> bool:
    return path.match("test_*.py") or path.match("*_test.py") or path.name == "conftest.py"
