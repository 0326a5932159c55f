"""ptoas in a warm process of its own.

A repeated call in one process is ten times faster than a new `ptoas` command, but the compiler
exits its process on an unknown flag and aborts it on a failed assertion.
"""

import logging
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

from harness.compiler import internals, ptodsl_reuse, toolchain
from harness.compiler.fork_server import fork_server
from harness.compiler.imports import import_from_source
from harness.compiler.template_recorder import TemplateRecorder
from harness.identity import recorder
from harness.identity.reads import UNKNOWN, Read, What, changed

Setting = Callable[[], AbstractContextManager[None]]

_CALLS_PER_PROCESS = 200  # bounds whatever the compiler leaks
_log = logging.getLogger(__name__)
_reads: dict[tuple[What, str], Read] = {}
_listeners: list[list[Read]] = []  # of templates


class RejectedError(Exception):
    """ptoas made no output. The message is what it printed."""

    def __init__(self, log: str, given: str = "") -> None:
        super().__init__(log)
        self.given = given  # the text that it got


def reads_so_far() -> list[Read]:
    """All that compiles for this process have read, besides the toolchain and the kernel.

    Templates stay loaded, so what one compile read can decide the output of the next.
    """
    return _with_their_places(list(_reads.values()))


def note_reads(reads: Sequence[Read]) -> None:
    _reads.update(((read.what, read.name), read) for read in reads)
    for read in _with_their_places(reads):
        recorder.report(read)


def _with_their_places(reads: Sequence[Read]) -> list[Read]:
    """A path comes from these. A copy of the toolchain or of the project would read another."""
    if not any(read.name.startswith("/") for read in reads):
        return list(reads)
    others = [Read.now(What.WORKING_FOLDER), Read.now(What.VARIABLE, "PYTHONPATH")]
    return [*reads, *toolchain.places(), *others]


@contextmanager
def templates_used() -> Iterator[list[Read]]:
    """By the compiles inside it, and by those that the cache has spared."""
    _listeners.append([])
    try:
        yield _listeners[-1]
    finally:
        _listeners.pop()


def note_templates(read: Read) -> None:
    recorder.report(read)
    for listener in _listeners:
        listener.append(read)


@dataclass
class _Child:
    pid: int
    channel: Connection
    environment: dict[bytes, bytes]  # no recorder watches `environb`
    reads: list[Read] = field(default_factory=list)
    calls: int = 0
    spoilt: bool = False  # a template has changed what those of other ops use

    @property
    def outdated(self) -> bool:
        if self.spoilt or self.calls == _CALLS_PER_PROCESS:
            return True
        if self.environment != dict(os.environb):
            return True
        return bool(changed(self.reads))


class Ptoas:
    def __init__(self, setting: Setting = nullcontext) -> None:
        """The compiler works inside `setting`, which is pickled."""
        self._setting = setting
        self._child: _Child | None = None

    def run(self, text: str, flags: Sequence[str]) -> str:
        return self.emit(text, flags).decode()

    def emit(self, text: str, flags: Sequence[str]) -> bytes:
        began = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="pto-harness-") as name:
            folder = Path(name)
            (folder / "kernel.pto").write_text(text, encoding="utf-8")
            (folder / "log").touch()
            code = self._call(folder, flags)
            seconds = time.monotonic() - began
            _log.info("ptoas %s: exit code %d after %.2f s", " ".join(flags), code, seconds)
            if code == 0 and (folder / "out").exists():
                return (folder / "out").read_bytes()
            log = (folder / "log").read_text(encoding="utf-8", errors="replace")
        if code < 0:
            log = f"error: ptoas died with {signal.Signals(-code).name}\n{log}"
        raise RejectedError(log or f"ptoas ended with code {code} and no output", text)

    def stop(self) -> int:
        """End the process, and give its exit code. The next call starts another."""
        child, self._child = self._child, None
        if child is None:
            return 0
        code = fork_server().end(child.pid)
        child.channel.close()
        return code

    def _call(self, folder: Path, flags: Sequence[str]) -> int:
        if self._child is not None and self._child.outdated:
            self.stop()
        child = self._child = self._child or self._start()
        child.calls += 1
        try:
            child.channel.send((folder, flags))
            answer: tuple[int, list[Read], Read, bool] = child.channel.recv()
        except (EOFError, ConnectionError):
            recorder.report(UNKNOWN)
            return self.stop() or 1
        code, new_reads, templates, child.spoilt = answer
        note_templates(templates)
        child.reads += new_reads
        note_reads(child.reads)
        return code

    def _start(self) -> _Child:
        child = _Child(*fork_server().start(_serve), dict(os.environb))
        child.channel.send((self._setting, child.environment))
        return child


def _serve(channel: Connection) -> None:
    setting, environment = channel.recv()
    os.environ.clear()
    os.environb.update(environment)
    import_from_source([Path("/")])
    internals.compile_on_one_thread()
    ptodsl_reuse.reuse_template_rewrites()
    reads: list[Read] = []

    def note(read: Read) -> None:
        if not Path(read.name).is_relative_to(Path.cwd()):  # the files of this one call
            reads.append(read)

    packages = [toolchain.package_dir(name) for name in toolchain.PACKAGES]
    ignored = [*packages, *(package.resolve() for package in packages)]
    template_recorder = TemplateRecorder(note, ignored=ignored)
    template_recorder.start()
    while True:
        folder, flags = channel.recv()
        os.chdir(folder)  # messages then name "kernel.pto", the same in every run
        with Path("log").open("ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        toolchain.load_templates()
        template_recorder.follow_ops()
        with setting():
            code = internals.run_ptoas([*flags, "kernel.pto", "-o", "out"])
        sys.stdout.flush()
        channel.send((code, reads, *template_recorder.end_compile()))
        reads.clear()
