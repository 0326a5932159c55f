"""ptoas in a warm child process.

A repeated call in one process is ten times faster than a new `ptoas` command, but the compiler
exits its process on an unknown flag and aborts it on a failed assertion.
"""

import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import NoReturn

from ptoas import _cli

from harness.compiler import toolchain

Setting = Callable[[], AbstractContextManager[None]]

_CALLS_PER_PROCESS = 200  # bounds whatever the compiler leaks


class RejectedError(Exception):
    """ptoas made no output. The argument is what it printed."""


class Ptoas:
    def __init__(self, setting: Setting = nullcontext) -> None:
        """The child works inside `setting`."""
        self._setting = setting
        self._child: tuple[int, Connection] | None = None
        self._calls = 0

    def run(self, text: str, flags: Sequence[str]) -> str:
        return self.emit(text, flags).decode()

    def emit(self, text: str, flags: Sequence[str]) -> bytes:
        self._calls += 1
        if self._calls % _CALLS_PER_PROCESS == 0:
            self.stop()
        with tempfile.TemporaryDirectory(prefix="pto-harness-") as name:
            folder = Path(name)
            (folder / "kernel.pto").write_text(text, encoding="utf-8")
            (folder / "log").touch()
            if self._child is None:
                self._child = _fork(self._setting)
            try:
                self._child[1].send((folder, flags))
                code = self._child[1].recv()
            except (EOFError, ConnectionError):
                code = self.stop() or 1
            if code == 0 and (folder / "out").exists():
                return (folder / "out").read_bytes()
            log = (folder / "log").read_text(encoding="utf-8", errors="replace")
        if code < 0:
            log = f"error: ptoas died with {signal.Signals(-code).name}\n{log}"
        raise RejectedError(log or f"ptoas ended with code {code} and no output")

    def stop(self) -> int:
        """End the child, and give its exit code. The next call starts another."""
        if self._child is None:
            return 0
        (pid, channel), self._child = self._child, None
        os.kill(pid, signal.SIGKILL)
        channel.close()
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _fork(setting: Setting) -> tuple[int, Connection]:
    ours, theirs = Pipe()
    sys.stdout.flush()
    sys.stderr.flush()
    if (pid := os.fork()) == 0:
        ours.close()
        _serve(theirs, setting)
    theirs.close()
    return pid, ours


def _serve(channel: Connection, setting: Setting) -> NoReturn:
    try:
        while True:
            folder, flags = channel.recv()
            os.chdir(folder)  # messages then name "kernel.pto", the same in every run
            with Path("log").open("ab") as log:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
            toolchain.load_templates()
            command = [*flags, "kernel.pto", "-o", "out"]
            with setting():
                code = _cli.launch(command, wrapper=Path(sys.executable).with_name("ptoas"))
            sys.stdout.flush()
            channel.send(code)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)
