"""Notice what the Python code of this process reads: files, and variables of the environment."""

import math
import os
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from harness.identity import templates
from harness.identity.reads import UNKNOWN, Read, What, is_volatile, text_digest

_STANDARD_LIBRARY = (f"{sysconfig.get_path('stdlib')}/", "<frozen ")
_HARNESS = f"{Path(__file__).parents[1]}/"
_SYSTEM = ("/proc/", "/sys/", "/dev/", f"{sysconfig.get_path('scripts')}/")

_IN_BETWEEN = ("recorder.py", "compiler/imports.py")  # they stand in for parts of Python
_IDENTITY = f"{Path(__file__).parent}/"

_recorders: list["Recorder"] = []
_inside = threading.local()


def is_installed(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path


@lru_cache(maxsize=4096)
def is_standard(path: str) -> bool:
    return path.startswith(_STANDARD_LIBRARY) and not is_installed(path)


def report(read: Read) -> None:
    """This was read for this process: by the compiler, or by an earlier compile."""
    for recorder in _recorders:
        with suppress(OSError):
            recorder.adopt(read)


@contextmanager
def unrecorded() -> Iterator[None]:
    outer, _inside.handler = getattr(_inside, "handler", False), True
    try:
        yield
    finally:
        _inside.handler = outer


def _absolute(given: str) -> str:
    """Links stay as they were named. So does a `..` behind a link, which leads elsewhere."""
    path = os.path.abspath(given)  # noqa: PTH100
    if ".." in given and os.path.realpath(given) != os.path.realpath(path):
        return str(Path.cwd() / given)
    return path


class Caller(NamedTuple):
    """The nearest code on the stack that is not Python's own."""

    frame: FrameType
    between: list[FrameType]  # of the standard library, through which it calls

    @classmethod
    def now(cls) -> "Caller":
        frame, between = sys._getframe(1), []
        while frame.f_back is not None:
            file = frame.f_code.co_filename
            if is_standard(file):
                between.append(frame)
            elif not (file.startswith(_HARNESS) and file.endswith(_IN_BETWEEN)):
                break
            frame = frame.f_back
        return cls(frame, between)

    def calls(self, function: str) -> bool:
        return any(frame.f_code.co_name == function for frame in self.between)

    @property
    def is_harness(self) -> bool:
        return self.frame.f_code.co_filename.startswith(_HARNESS)

    @property
    def is_identity(self) -> bool:
        """Then it only checks whether something has changed."""
        return self.frame.f_code.co_filename.startswith(_IDENTITY)


class Recorder:
    """Gives each new read to `sink`. Nothing can stop it, so it is for a process of our own."""

    _LOOKING: tuple[str, ...] = ("stat",)  # the functions of `os` that a thorough one watches

    def __init__(
        self, sink: Callable[[Read], None], *, ignored: Sequence[Path], thorough: bool
    ) -> None:
        """Files in the `ignored` folders do not count.

        A `thorough` one is for the compiler. It also records what was only looked for, what
        installed code asks for, and hidden files in those folders.
        """
        self._sink = sink
        self._ignored = (*_SYSTEM, _HARNESS, *(f"{folder}/" for folder in ignored))
        self._known_modules = {*sys.stdlib_module_names, "harness", *(f.name for f in ignored)}
        self._thorough = thorough
        self._environment = dict(os.environ)  # what the code sets later, it does not depend on
        self._seen: dict[tuple[What, str], str] = {}  # the value that `sink` got last
        self._first_program = float("inf")  # when the project first started another program

    def start(self) -> None:
        _recorders.append(self)
        handlers: dict[str, Callable[..., None]] = {
            "open": self._opened,
            "ctypes.dlopen": self._loaded,
            "os.listdir": self._listed,
            "os.scandir": self._listed,
            "os.remove": self._removed,
            "os.rename": self._renamed,
            "os.system": self._started_program,
            "os.fork": self._started_program,
            "os.posix_spawn": self._started_program,
            "subprocess.Popen": self._started_program,
        }
        if self._thorough:
            self._watch_stat()
            sys.meta_path.insert(0, self)
        self._watch_environment()

        def on_event(event: str, args: tuple[Any, ...]) -> None:
            if event in handlers:
                self._handle(handlers[event], *args)

        sys.addaudithook(on_event)

    def adopt(self, read: Read) -> None:
        if read.what is What.VARIABLE:
            self._note_variable(read.name)
        elif read.name.startswith("/") and not f"{read.name}/".startswith(self._ignored):
            self._note(read)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        """As a finder of modules, it only notes the places where one could appear."""
        if name.partition(".")[0] not in self._known_modules:
            stem = name.rpartition(".")[2]
            for folder in path or sys.path:
                for ending in ("", ".py", "/__init__.py"):
                    self._handle(self._note_path, What.PRESENCE, f"{folder}/{stem}{ending}")

    def _handle(self, handler: Callable[..., None], *args: Any) -> None:
        """A handler reads files too, and must not hear itself."""
        if getattr(_inside, "handler", False):
            return
        _inside.handler = True
        try:
            with suppress(OSError, ValueError):  # a bad path is for the real call to refuse
                handler(*args)
        finally:
            _inside.handler = False

    def _watch_environment(self) -> None:
        def asked(name: str) -> None:
            if self._called_by_project():
                self._note_variable(name)

        def listed() -> None:
            if self._thorough and self._called_by_project():
                self._note(names)

        handle, names = self._handle, Read.now(What.ENVIRONMENT)

        class Environment(type(os.environ)):  # type: ignore[misc]
            def __getitem__(self, name: str) -> str:
                handle(asked, name)
                return str(super().__getitem__(name))

            def __iter__(self) -> Iterator[str]:
                handle(listed)
                yield from super().__iter__()

        os.environ.__class__ = Environment

    def _watch_stat(self) -> None:
        """`exists` and `is_file` raise no audit event."""

        def watched(plain: Callable[..., Any]) -> Callable[..., Any]:
            def call(path: Any, *args: Any, **options: Any) -> Any:
                self._handle(self._looked_for, path)
                return plain(path, *args, **options)

            return call

        for name in self._LOOKING:
            plain = getattr(os, name)
            wrapper = watched(plain)
            wrapper.__module__, wrapper.__qualname__ = "os", name  # for pickle
            for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
                if plain in able:
                    able.add(wrapper)
            setattr(os, name, wrapper)

    def _opened(self, path: Any, mode: str | None, flags: int) -> None:
        # O_RDWR alone is mostly for reading: it is the default of `np.memmap`.
        if flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
            self._note_path(What.WRITTEN, path)
        else:
            self._note_path(What.FILE, path)

    def _loaded(self, library: Any) -> None:
        if library is not None and "/" in os.fsdecode(library):
            self._note_path(What.FILE, library)

    def _removed(self, path: Any, folder_descriptor: int) -> None:
        if folder_descriptor < 0:  # or the path does not start at the working folder
            self._note_path(What.WRITTEN, path)

    def _renamed(self, old: Any, new: Any, old_folder: int, new_folder: int) -> None:
        self._removed(old, old_folder)
        self._removed(new, new_folder)

    def _looked_for(self, path: Any) -> None:
        if self._called_by_project():
            self._note_path(What.PRESENCE, path)

    def _listed(self, path: Any) -> None:
        if self._called_by_project(importing=False):
            self._note_path(What.LISTING, path)

    def _started_program(self, *_: object) -> None:
        if not self._called_by_project():
            return
        if self._thorough:
            self._note(UNKNOWN)
        self._first_program = min(self._first_program, time.time() - 0.02)  # file times lag

    def _note_variable(self, name: str) -> None:
        if not is_volatile(name):
            self._note(Read(What.VARIABLE, name, text_digest(self._environment.get(name))))

    def _note_path(self, what: What, given: Any) -> None:
        if not isinstance(given, str | bytes | os.PathLike):  # a descriptor
            return
        path = _absolute(os.fsdecode(given))
        if "/__pycache__/" in path:
            if what is not What.FILE:
                return
            path = source_from_cache(path)
        if self._thorough and what is What.FILE and (name := templates.name_of(path)):
            self._note(Read.now(What.TEMPLATES, name))
            return
        if not self._counts(path):
            return
        if what is What.FILE and is_installed(path):
            what = What.INSTALLED
        elif what is What.FILE and self._is_generated(path):
            what = What.GENERATED
        self._note(Read.now(what, path))

    def _is_generated(self, path: str) -> bool:
        """Whether a program that a case has started most likely wrote it."""
        if math.isinf(self._first_program):
            return False
        if path.endswith(".py") or (What.FILE, path) in self._seen:
            return False
        file = Path(path)
        return file.exists() and file.stat().st_mtime > self._first_program

    def _note(self, read: Read) -> None:
        if self._seen.get((read.what, read.name)) != read.value:
            self._seen[read.what, read.name] = read.value
            self._sink(read)

    def _counts(self, path: str) -> bool:
        for folder in self._ignored:
            if f"{path}/".startswith(folder):
                return self._thorough and "/." in path[len(folder) - 1 :]
        return not is_standard(path)

    def _called_by_project(self, *, importing: bool = True) -> bool:
        """Whether the nearest caller outside the standard library is code that counts."""
        caller = Caller.now()
        file = caller.frame.f_code.co_filename
        if caller.is_harness or is_standard(file):
            return False
        if not importing and caller.calls("_find_spec"):
            return False
        return self._thorough or not is_installed(file)
