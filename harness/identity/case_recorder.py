"""In a worker: all that a case depends on, so that `--changed` need not even call its function.

A case that may depend on more than Python shows gets the read `UNKNOWN`, which never holds.
"""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from harness.identity.contents import harness_stamp, stamp_of
from harness.identity.log import UseLog
from harness.identity.reads import UNKNOWN, Read, What, changed, is_volatile, text_digest
from harness.identity.recorder import Caller, is_installed, is_standard, unrecorded
from harness.identity.use_recorder import UseRecorder
from harness.identity.uses import EVERYONE
from harness.paths import cache_dir

# These only compute, or they reach files and variables in ways that are recorded.
_TRANSPARENT_LIBRARIES = frozenset(
    {"harness", "ml_dtypes", "numpy", "ptoas", "ptodsl", "pypto", "SoftOps"}
    | {"__future__", "abc", "array", "ast", "base64", "bisect", "builtins", "cmath", "collections"}
    | {"contextlib", "contextvars", "copy", "csv", "dataclasses", "decimal", "enum", "fractions"}
    | {"functools", "glob", "hashlib", "heapq", "inspect", "io", "itertools", "json", "linecache"}
    | {"logging", "math", "numbers", "operator", "os", "pathlib", "random", "re", "statistics"}
    | {"string", "struct", "textwrap", "tomllib", "types", "typing", "warnings", "zlib"}
)
# The harness, the compilers and Python itself read variables with such names unrecorded.
_VARIABLES = ("ASCEND", "LD_", "LLVM_", "MLIR_", "NPY_", "PTO", "PYPTO", "PYTHON", "TILE")
# The harness may keep any other file in memory, for later cases.
_READ_FOR_EACH_CASE = (".safetensors", ".pto", ".py")
_ONLY_LOGGING = "PTO_HARNESS_LOG_SOCKET"

_active: list["CaseRecorder"] = []


class CaseRecorder(UseRecorder):
    _LOOKING = ("stat", "lstat", "access", "readlink")

    def __init__(
        self, log: UseLog, root: Path, toolchain: Sequence[Read], *, ignored: Sequence[Path]
    ) -> None:
        """`toolchain` tells where it lies. A path outside the project may come from there."""
        super().__init__(lambda read: None, ignored=ignored)
        self._log, self._root, self._toolchain = log, f"{root}/", toolchain
        self._cache = f"{cache_dir('')}/"
        self._search_path, self._process = list(sys.path), os.getpid()
        self._case = EVERYONE
        self._unwritten: dict[str, set[Read]] = defaultdict(set)

    def start(self) -> None:
        _active.append(self)
        super().start()

    def use(self, user: str, *reads: Read) -> None:
        if new := self.uses.add(user, reads):
            self._unwritten[user] |= new
            if self._case == EVERYONE or os.getpid() != self._process:  # a fork may just end
                self._write()

    def adopt(self, read: Read) -> None:
        self.use(self._case, read)

    @contextmanager
    def serving(self, user: str, file: Path) -> Iterator[None]:
        """What the harness reads meanwhile, it reads for this case, or case file."""
        outer, self._case = self._case, user
        self.use(user, Read.now(What.FILE, file) if self._is_followed(str(file)) else UNKNOWN)
        try:
            yield
        finally:
            self._case = outer
            self._write()
            if user != str(file):
                self.uses.forget(user)  # the log has it

    def setting(self) -> str:
        """A digest of what all cases depend on, besides the toolchain."""
        names = sorted(name for name in self._environment if name.startswith(_VARIABLES))
        variables = [(name, self._environment[name]) for name in names if name != _ONLY_LOGGING]
        # To install, upgrade or remove a package changes the time of its parent folder.
        installed = [stamp_of(each) for each in self._search_path if is_installed(f"{each}/")]
        setting = (sys.version, self._search_path, installed, variables, harness_stamp())
        return text_digest(repr(setting))

    def changed(self, reads: Sequence[Read]) -> list[Read]:
        """A case file may have set variables since the process began."""
        if not reads:
            return []
        from unittest.mock import patch  # slow to import

        with patch.dict(os.environ, self._environment, clear=True):
            return changed(reads)

    def _write(self) -> None:
        if self._unwritten:
            # On a full disk all stays unwritten, so no case's result is kept without its reads.
            with unrecorded(), suppress(OSError):
                self._log.add(self._unwritten)
                self._unwritten.clear()

    def _note(self, read: Read) -> None:
        caller = Caller.now()
        if caller.is_identity:
            return
        if read.what is What.WRITTEN or read == UNKNOWN:
            if read.what is What.WRITTEN or self._is_project(caller):
                self._note_unknown(caller)
        elif (user := self._user_of(read, caller)) is not None:
            self.use(user, read)
            if self._is_data_outside(read):
                self.use(user, *self._toolchain)

    def _is_data_outside(self, read: Read) -> bool:
        if read.what not in (What.FILE, What.STATUS, What.LISTING):
            return False
        if read.what is What.STATUS and read.name.endswith(".py"):  # `inspect` looks at them all
            return False
        name = f"{read.name.removesuffix('/')}/"
        return not (name.startswith(self._root) or self._root.startswith(name))

    def _user_of(self, read: Read, caller: Caller) -> str | None:
        if caller.calls("_find_spec"):  # where a module could appear
            return EVERYONE
        user = super()._user_of(read, caller)
        if user == EVERYONE and caller.is_harness and read.name.endswith(_READ_FOR_EACH_CASE):
            return self._case
        return user

    def _importer(self, caller: Caller, *, by_function: bool) -> str:
        if caller.is_harness:
            return self._case
        return super()._importer(caller, by_function=by_function)

    def _is_opaque(self, package: str) -> bool:
        return package not in _TRANSPARENT_LIBRARIES

    def _note_opaque_import(self, caller: Caller) -> None:
        if not caller.between and self._is_project(caller):
            self._note_unknown(caller)

    def _note_unknown(self, caller: Caller) -> None:
        for module in self._modules_calling(caller):
            self.use(module, UNKNOWN)
        if self._case != EVERYONE and self._is_project(caller):
            self.use(self._case, UNKNOWN)

    def _note_variable(self, name: str) -> None:
        if is_volatile(name) and self._is_project(caller := Caller.now()):
            self._note_unknown(caller)
        super()._note_variable(name)

    def _loaded(self, library: Any) -> None:
        if library is not None and not is_installed(os.fsdecode(library)):
            caller = Caller.now()
            if "/" in os.fsdecode(library) or self._is_project(caller):
                self._note_unknown(caller)

    def _looked_for(self, path: Any) -> None:
        self._note_path(What.STATUS, path)

    def _counts(self, path: str) -> bool:
        if f"{path}/".startswith(self._cache) and Caller.now().is_harness:
            return path.endswith(".pto")  # bisect has its checkouts there
        if path.startswith(("/proc/", "/sys/", "/dev/")):
            caller = Caller.now()
            if self._is_project(caller):
                self._note_unknown(caller)
        folder = f"{path}/"
        return not (folder.startswith(self._ignored) or is_installed(folder) or is_standard(folder))

    def _is_project(self, caller: Caller) -> bool:
        """Also if it was made from a text, which has no file."""
        if caller.frame.f_code.co_filename.startswith("<"):
            return "__file__" not in caller.frame.f_globals or bool(self._user_at(caller.frame))
        return bool(self._user_at(caller.frame))


def active() -> CaseRecorder | None:
    return next(iter(_active), None)


def note(*reads: Read) -> None:
    """The harness has read these for an earlier case, and uses them for this one too."""
    for recorder in _active:
        for read in reads:
            recorder.adopt(read)


def toolchain_reads(case: str) -> frozenset[Read] | None:
    """Of the case that is being served. None if it depends on something unknown."""
    recorder = active()
    if recorder is None:
        return None
    reads = recorder.uses.of(case, EVERYONE)
    if UNKNOWN in reads:
        return None
    # A read outside the templates comes with the place of the toolchain.
    return frozenset(read for read in reads if read.what in (What.TEMPLATES, What.MODULE))


@contextmanager
def serving(user: str, file: Path) -> Iterator[None]:
    """See `CaseRecorder.serving`. It does nothing in a process that has no such recorder."""
    if (recorder := active()) is None:
        yield
        return
    with recorder.serving(user, file):
        yield
