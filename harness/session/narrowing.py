"""Whether the PATH arguments of a run left cases out."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from harness.catalog.listing import select
from harness.errors import HarnessError


def narrowing_paths(paths: Sequence[str], root: Path) -> list[str]:
    """All of `paths`, or none if together they name the whole project."""
    whole = {Path(os.path.abspath(text)) for text in paths if "::" not in text}  # noqa: PTH100

    def is_named(path: Path) -> bool:
        return not whole.isdisjoint((path, *path.parents))

    if not paths or is_named(root):
        return []
    files = case_files(root)
    if files and all(is_named(root / file) for file in files):
        return []
    return [shlex.quote(text) for text in paths]


def case_files(root: Path) -> set[str]:
    """Those of the whole project. Empty for an existing suite, whose extent nothing states."""
    if not (root / "cases").is_dir():
        return set()
    try:
        return set(select([str(root)]).files)
    except (HarnessError, OSError):  # a part that this run did not ask for is broken
        return set()
