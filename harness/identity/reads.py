"""One thing that was read, and what it held."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from harness.paths import files_below

ABSENT = "absent"
_NO_FILE = "no file"
_HASHED_BYTES = 16 << 20  # a larger file is known by its size and times
# Libraries read some of these without Python, so nothing records it.
_CODE_AND_DATA = (".py", ".pto", ".safetensors", ".npy", ".bin", ".h5", ".cpp", ".h", ".flags")


class What(StrEnum):
    FILE = "file"  # its contents
    SHIPPED = "shipped"  # the contents of a file that was copied to another host
    PRESENCE = "presence"  # whether a path exists
    LISTING = "listing"  # the names in a folder
    TREE = "tree"  # the size and times of every file below a folder
    PROJECT = "project"  # the same, for code and data only: logs and reports may change
    MODULE = "module"  # where a name is imported from
    VARIABLE = "variable"  # of the environment
    WRITTEN = "written"  # the run made this file itself, so its changes do not count


class Read(NamedTuple):
    what: What
    name: str
    value: str

    @classmethod
    def now(cls, what: What, name: str | Path) -> "Read":
        return cls(what, str(name), _VALUE_OF[what](str(name)))

    @property
    def exists(self) -> bool:
        return self.value not in (ABSENT, _NO_FILE)

    def __str__(self) -> str:
        if self.what is What.VARIABLE:
            return f"${self.name}"
        if self.what in (What.TREE, What.PROJECT, What.LISTING):
            return f"a file in {self.name}"
        return self.name


def changed(reads: Iterable[Read]) -> list[Read]:
    """Those that would give something else now."""
    distinct = dict.fromkeys(reads)
    written = {read.name for read in distinct if read.what is What.WRITTEN}
    return [
        read
        for read in distinct
        if read.name not in written and read != Read.now(read.what, read.name)
    ]


def stamp_of(status: os.stat_result) -> str:
    """No write can leave a file's ctime as it was."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def text_digest(text: str | None) -> str:
    if text is None:
        return ABSENT
    return hashlib.sha256(os.fsencode(text)).hexdigest()


def _file(path: str) -> str:
    try:
        status = os.stat(path)  # noqa: PTH116
        if not stat.S_ISREG(status.st_mode):  # reading a pipe would take its data
            return _NO_FILE
        if status.st_size > _HASHED_BYTES:
            return stamp_of(status)
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:
        return ABSENT


def _listing(folder: str) -> str:
    try:
        names = {path.name for path in Path(folder).iterdir()} - {"__pycache__"}
    except OSError:
        return ABSENT
    return text_digest("/".join(sorted(names)))


def _stamps(paths: Iterable[str]) -> str:
    lines = []
    for path in paths:
        with suppress(OSError):  # a dangling link, such as an editor's lock
            lines.append(f"{path} {stamp_of(os.stat(path))}")  # noqa: PTH116
    return text_digest("\n".join(lines))


def _module(name: str) -> str:
    try:
        spec = find_spec(name)
    except ValueError:  # someone put it into sys.modules
        return "made in memory"
    if spec is None:
        return ABSENT
    return spec.origin or " ".join(spec.submodule_search_locations or ())


_VALUE_OF: dict[What, Callable[[str], str]] = {
    What.FILE: _file,
    What.SHIPPED: _file,
    What.PRESENCE: lambda path: str(Path(path).exists()),
    What.LISTING: _listing,
    What.TREE: lambda folder: _stamps(files_below(folder)),
    What.PROJECT: lambda root: _stamps(f for f in files_below(root) if f.endswith(_CODE_AND_DATA)),
    What.MODULE: _module,
    What.VARIABLE: lambda name: text_digest(os.environ.get(name)),  # a value may be a secret
    What.WRITTEN: lambda path: "",
}
