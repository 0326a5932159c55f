"""Notice what the Python code of this process reads: files, and variables of the environment."""

import os
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any

from harness.identity.reads import ABSENT, Read, What, stamp_of, text_digest

_STANDARD_LIBRARY = (f"{sysconfig.get_path('stdlib')}/", "<frozen ")
_HARNESS = f"{Path(__file__).parents[1]}/"
_SYSTEM = ("/proc/", "/sys/", "/dev/", f"{sysconfig.get_path('scripts')}/")
# The harness, Ray and ptoas set these for each process, so they differ within one run.
_OWN_VARIABLES = (
    "ASCEND_RT_VISIBLE_DEVICES",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "PTOAS_BIN",
    "PYTHONHASHSEED",
    "RAY_",
    "TORCH_DEVICE_BACKEND_AUTOLOAD",
)
_WRITING = os.O_WRONLY | os.O_RDWR

_recorders: list["Recorder"] = []


def is_installed(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path


def is_standard(path: str) -> bool:
    return path.startswith(_STANDARD_LIBRARY) and not is_installed(path)


def report(read: Read) -> None:
    """This was read for this process: by the compiler, or by an earlier compile."""
    for recorder in _recorders:
        with suppress(OSError):
            recorder.adopt(read)


class Recorder:
    """Gives each new read to `sink`. Nothing can stop it, so it is for a process of our own."""

    def __init__(
        self, sink: Callable[[Read], None], *, ignored: Sequence[Path], thorough: bool
    ) -> None:
        """Files in the `ignored` folders do not count.

        A `thorough` one also records installed packages, and what was only looked for.
        """
        self._sink = sink
        self._ignored = (*_SYSTEM, _HARNESS, *(f"{folder}/" for folder in ignored))
        self._thorough = thorough
        self._environment = dict(os.environ)  # what the code sets later, it does not depend on
        self._seen: dict[tuple[What, str], str] = {}
        self._inside = threading.local()
        self._first_program = float("inf")  # when the project first started another program

    def start(self) -> None:
        _recorders[:] = [self]
        handlers: dict[str, Callable[..., None]] = {
            "open": self._opened,
            "ctypes.dlopen": self._loaded,
            "os.remove": self._removed,
            "os.rename": self._renamed,
            "os.system": self._started_program,
            "subprocess.Popen": self._started_program,
        }
        if self._thorough:
            handlers |= {"os.listdir": self._listed, "os.scandir": self._listed}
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
        elif read.what is not What.MODULE and self._counts(read.name):
            self._note(read)

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        """As a finder of modules, it only listens."""
        if path is None and name not in sys.stdlib_module_names:
            self._handle(lambda: self._note(Read.now(What.MODULE, name)))

    def _handle(self, handler: Callable[..., None], *args: Any) -> None:
        """A handler reads files too, and must not hear itself."""
        if getattr(self._inside, "handler", False):
            return
        self._inside.handler = True
        try:
            with suppress(OSError, ValueError):  # a bad path is for the real call to refuse
                handler(*args)
        finally:
            self._inside.handler = False

    def _watch_environment(self) -> None:
        def asked(name: str) -> None:
            if self._called_by_project():
                self._note_variable(name)

        handle = self._handle

        class Environment(os._Environ[str]):
            def __getitem__(self, name: str) -> str:
                handle(asked, name)
                return super().__getitem__(name)

        os.environ.__class__ = Environment

    def _watch_stat(self) -> None:
        """`exists` and `is_file` raise no audit event."""
        plain = os.stat

        def stat(path: Any, **options: Any) -> os.stat_result:
            self._handle(self._looked_for, path)
            return plain(path, **options)

        os.stat = stat

    def _opened(self, path: Any, mode: str | None, flags: int) -> None:
        if flags & _WRITING:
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
        if self._thorough:  # what that program reads is not known, so this never holds
            self._note(Read(What.MODULE, "subprocess", ABSENT))
        self._first_program = min(self._first_program, time.time() - 0.02)  # file times lag

    def _note_variable(self, name: str) -> None:
        if not name.startswith(_OWN_VARIABLES):
            self._note(Read(What.VARIABLE, name, text_digest(self._environment.get(name))))

    def _note_path(self, what: What, given: Any) -> None:
        if not isinstance(given, str | bytes | os.PathLike):  # a descriptor
            return
        path = os.path.abspath(os.fsdecode(given))  # noqa: PTH100 (links stay as they were named)
        if not self._counts(path):
            return
        if "/__pycache__/" in path:
            if what is not What.FILE:
                return
            path = source_from_cache(path)
        stamp = ""
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116
            stamp = stamp_of(status) if what is What.FILE else ""
            if status.st_mtime > self._first_program and not path.endswith(".py"):
                what, stamp = What.WRITTEN, ""  # most likely by that program
        if self._seen.get((what, path)) != stamp:
            self._seen[what, path] = stamp
            self._sink(Read.now(what, path))

    def _note(self, read: Read) -> None:
        if self._seen.get((read.what, read.name)) != read.value:
            self._seen[read.what, read.name] = read.value
            self._sink(read)

    def _counts(self, path: str) -> bool:
        if f"{path}/".startswith(self._ignored) or is_standard(path):
            return False
        return self._thorough or not is_installed(path)

    def _called_by_project(self, *, importing: bool = True) -> bool:
        """Whether the nearest caller outside the standard library is code that counts."""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            file = frame.f_code.co_filename
            if not importing and file.startswith("<frozen importlib"):
                return False
            if file != __file__ and not is_standard(file):
                return not file.startswith(_HARNESS) and (self._thorough or not is_installed(file))
            frame = frame.f_back
        return False
