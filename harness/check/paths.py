"""The files that the PATH arguments of `check` name."""

import os
from collections.abc import Sequence
from pathlib import Path

from harness.catalog.listing import Selection
from harness.catalog.walking import files_below
from harness.errors import CannotJudgeError, UsageError


def is_script(file: str) -> bool:
    return file.lower().endswith(".py")


def select(paths: Sequence[str]) -> Selection:
    """A script runs only if it is named: a folder may hold any Python code."""
    files: dict[Path, set[str]] = {}
    for text in paths:
        given, _, entry = text.partition("::")
        path = Path(os.path.abspath(given))  # noqa: PTH100 (a link keeps its name)
        if not path.exists():
            raise UsageError(f"no such file or folder: {given}")
        if entry and (path.is_dir() or is_script(given)):
            raise UsageError(f"{text}: only a .pto file has entries")
        for file in _files_in(path, given):
            files.setdefault(file, set()).add(entry)
    root = Path.cwd()
    if not all(file.is_relative_to(root) for file in files):
        root = Path(os.path.commonpath([file.parent for file in files]))
    return Selection(root, {file.relative_to(root).as_posix(): files[file] for file in files})


def _files_in(path: Path, given: str) -> list[Path]:
    if not path.is_dir():
        if not path.is_file() or path.suffix.lower() not in (".pto", ".mlir", ".py"):
            raise UsageError(f"{given} is no .pto file, folder or Python script")
        return [path]
    below = (file for _, files in files_below(path) for file in files)
    found = [file for file in below if file.suffix.lower() == ".pto" and file.name[0] != "."]
    if not found:
        raise CannotJudgeError(
            f"no .pto file in {given}, so nothing was checked. A script runs only if it is named"
        )
    return found
