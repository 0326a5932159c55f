"""One thing that was read, what it held, and whether it still does."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from harness.errors import CannotJudgeError
from harness.git import git
from harness.identity import templates
from harness.identity.contents import (
    ABSENT,
    NO_FILE,
    file_digest,
    harness_stamp,
    stamp_of,
    tree_digest,
)
from harness.paths import files_below

# Libraries read some of these without Python, so nothing records it.
_CODE_AND_DATA = (".py", ".pto", ".safetensors", ".npy", ".bin", ".h5", ".cpp", ".h", ".flags")
_VOLATILE_VARIABLES = (
    # The harness, Ray and ptoas set these for each process.
    *("ASCEND_RT_VISIBLE_DEVICES", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PTOAS_BIN"),
    *("PTO_HARNESS_*", "PYTHONHASHSEED", "RAY_*", "TORCH_DEVICE_BACKEND_AUTOLOAD"),
    # These differ between two logins.
    *("_", "COLUMNS", "DISPLAY", "LINES", "OLDPWD", "PWD", "SHLVL", "SSH_*", "STY", "TERM"),
    *("TMUX*", "WINDOW*", "XDG_SESSION_*"),
)


class What(StrEnum):
    FILE = "file"  # its contents
    INSTALLED = "installed"  # the stamp of a file of an installed package
    GENERATED = "generated"  # a file that another program wrote for a case, perhaps many times
    WRITTEN = "written"  # the run made this file itself, so its changes do not count
    PRESENCE = "presence"  # whether a path exists
    STATUS = "status"  # what `stat` and `readlink` tell of a path
    TEMPLATES = "templates"  # the contents of some files of TileOps, one name a line
    LISTING = "listing"  # the names in a folder
    TREE = "tree"  # the contents of every file below a folder
    HARNESS = "harness"  # its own code
    MODULE = "module"  # where a package is imported from
    WORKING_FOLDER = "working folder"
    VARIABLE = "variable"  # of the environment
    ENVIRONMENT = "environment"  # the names of all variables
    # These three cover reads that nothing records.
    PROJECT = "project"  # this folder has no other code or data than the files listed as nearby
    NEARBY = "nearby"  # the stamp of a file that may have been read
    COMMITTED = "committed"  # what git's HEAD holds in a folder


class Read(NamedTuple):
    what: What
    name: str
    value: str

    @classmethod
    def now(cls, what: What, name: str | Path = "") -> "Read":
        return cls(what, str(name), _VALUE_OF[what](str(name)))

    @property
    def exists(self) -> bool:
        return self.value not in (ABSENT, NO_FILE)

    def __str__(self) -> str:
        if self.what is What.VARIABLE:
            return f"${self.name}"
        if self.what in (What.TREE, What.LISTING, What.COMMITTED):
            return f"a file in {self.name}"
        return self.name or f"the {self.what}"


UNKNOWN = Read(What.PRESENCE, "what another program read", "unknown")  # it never holds


def all_templates(reads: Iterable[Read]) -> Read:
    """One read of templates that stands for all these."""
    files: set[tuple[str, str]] = set()
    for read in reads:
        files.update(zip(read.name.splitlines(), read.value.splitlines(), strict=True))
    names, values = (templates.joined(each[part] for each in sorted(files)) for part in (0, 1))
    return Read(What.TEMPLATES, names, values)


def project_reads(root: Path) -> list[Read]:
    nearby = (Read.now(What.NEARBY, file) for file in _code_and_data(str(root)))
    return [Read.now(What.PROJECT, root), *nearby]


def changed(reads: Iterable[Read]) -> list[Read]:
    """Those that would give something else now."""
    distinct = dict.fromkeys(reads)
    names = {read.name for read in distinct}
    own = {read.name for read in distinct if read.what is What.WRITTEN}
    own_folders = {name.rpartition("/")[0] for name in own}
    for read in distinct:
        if read.what is What.GENERATED and Read.now(read.what, read.name) in distinct:
            own.add(read.name)
    stale = []
    for read in distinct:
        if read.what is What.PROJECT:
            added = (file for file in _code_and_data(read.name) if file not in names)
            stale += [Read(What.NEARBY, file, ABSENT) for file in added]
        elif read.name in own or (read.what is What.LISTING and read.name in own_folders):
            continue
        elif read != Read.now(read.what, read.name):
            stale.append(read)
    return stale


@cache
def is_volatile(variable: str) -> bool:
    return any(fnmatchcase(variable, pattern) for pattern in _VOLATILE_VARIABLES)


def text_digest(text: str | None) -> str:
    if text is None:
        return ABSENT
    return hashlib.sha256(os.fsencode(text)).hexdigest()


def _code_and_data(root: str) -> Iterator[str]:
    return (file for file in files_below(root) if file.endswith(_CODE_AND_DATA))


def _listing(folder: str) -> str:
    try:
        names = {path.name for path in Path(folder).iterdir()} - {"__pycache__"}
    except OSError:
        return ABSENT
    return text_digest("/".join(sorted(names)))


def _status(path: str) -> str:
    """`inspect` looks at the file of every loaded module, and has no use for its time."""
    file = Path(path)
    link = file.readlink() if os.path.islink(path) else ""  # noqa: PTH114 (these never raise)
    if os.path.isfile(path) and not path.endswith(".py"):  # noqa: PTH113
        return f"{stamp_of(path)} {link}"
    return f"{os.path.exists(path)} {link}"  # noqa: PTH110


def _module(name: str) -> str:
    spec = find_spec(name)
    return str(spec and spec.origin)


def _environment(_: str) -> str:
    return text_digest("=".join(sorted(name for name in os.environ if not is_volatile(name))))


def _committed(folder: str) -> str:
    try:
        return git(Path(folder), "rev-parse", "--verify", "HEAD:./")
    except CannotJudgeError:
        return ABSENT


_VALUE_OF: dict[What, Callable[[str], str]] = {
    What.FILE: file_digest,
    What.INSTALLED: stamp_of,
    What.GENERATED: file_digest,
    What.WRITTEN: lambda path: "",
    What.PRESENCE: lambda path: str(os.path.exists(path)),  # noqa: PTH110 (it never raises)
    What.STATUS: _status,
    What.TEMPLATES: templates.digests,
    What.LISTING: _listing,
    What.TREE: tree_digest,
    What.HARNESS: lambda _: harness_stamp(),
    What.MODULE: _module,
    What.WORKING_FOLDER: lambda _: str(Path.cwd()),
    What.VARIABLE: lambda name: text_digest(os.environ.get(name)),  # a value may be a secret
    What.ENVIRONMENT: _environment,
    What.PROJECT: lambda root: "",
    What.NEARBY: stamp_of,
    What.COMMITTED: _committed,
}
