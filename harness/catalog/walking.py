"""Walk the folders that may hold cases. Both front ends follow these rules."""

import re
from collections.abc import Iterator
from pathlib import Path

from harness.errors import CannotJudgeError
from harness.git import SUBMODULE_MODE, git
from harness.paths import is_searched


def files_below(folder: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder with its files, broken links and empty submodules.

    A folder that cannot be read raises: passing over it would shrink the run in silence.
    """
    entries = sorted(folder.iterdir())
    files = [entry for entry in entries if not entry.is_dir() or is_empty_submodule(entry)]
    yield folder, files
    for entry in entries:
        if entry.is_dir() and is_searched(entry):
            yield from files_below(entry)


def is_empty_submodule(path: Path) -> bool:
    """As a plain `git clone` leaves one."""
    if not (path.is_dir() and is_searched(path)) or any(path.iterdir()):
        return False
    try:
        return git(path.parent, "ls-files", "--stage", "--", path.name).startswith(SUBMODULE_MODE)
    except CannotJudgeError:
        return False


def is_absent(path: Path) -> bool:
    """Whether it stands for cases that are not there."""
    return _is_broken_link(path) or is_empty_submodule(path)


def _is_broken_link(path: Path) -> bool:
    """Whether it leads nowhere, and has the name of a case file or of a folder."""
    if not path.is_symlink() or path.exists() or path.name.startswith("."):
        return False
    if path.suffix.lower() == ".py":
        return not path.name.startswith("_")
    return not re.fullmatch(r"\.[A-Za-z]\w*", path.suffix)  # x.bin is data; v1.2 may be a folder
