"""Run jobs in a disposable worker, under deadlines."""

import logging
import os
import select
import signal
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar

from harness.compiler import toolchain
from harness.errors import CannotJudgeError
from harness.execute.task import Deadlines, Phase, Workspace
from harness.fleet import processes
from harness.fleet.jobs import Job
from harness.fleet.messages import Done, Fork, Preload, Raised, Reap, Reaped
from harness.fleet.parent_handle import ParentHandle, SharedParent, start_parent
from harness.fleet.phases import SharedPhase
from harness.results import Finding, Kind

T = TypeVar("T")

_OUTPUT_BYTES = 8192
_SCRIPT_OUTPUT_BYTES = 1 << 20
_STACK_PATIENCE = 0.5
_ALLOWED_GROWTH = {False: 96 << 20, True: 2 << 30}  # a worker on a card is slow to replace
_log = logging.getLogger(__name__)


@dataclass
class JobError(Exception):
    """The job raised, hung or took its worker down. The next job gets a new worker."""

    phase: Phase
    finding: Finding
    killed: bool = False  # by a SIGKILL that we did not send


class ClosedError(Exception):
    """The runner was closed, perhaps by another thread."""


class _Output:
    """The end of what some processes print. A flood costs no memory."""

    def __init__(self) -> None:
        self.source, self.sink = os.pipe()
        self._file = os.fdopen(self.source, "rb", buffering=0)
        os.set_blocking(self.source, False)
        self._tail = b""
        self.limit = _OUTPUT_BYTES

    def read(self) -> bool:
        """Take in what has come, and tell whether anything had."""
        chunk = self._file.read(1 << 20) or b""
        self._tail = (self._tail + chunk)[-self.limit :]
        return bool(chunk)

    def take(self) -> str:
        self.read()
        text, self._tail = self._tail.decode(errors="replace"), b""
        return text

    def close(self) -> None:
        self._file.close()


@dataclass
class _Worker:
    workspace: Workspace
    pid: int
    channel: Connection
    shared_phase: SharedPhase
    baseline: int = 0  # its memory after the first job


class Runner:
    """One job at a time. Only `close` may be called from a second thread."""

    def __init__(self, shared_parent: SharedParent | None = None) -> None:
        self._shared_parent = shared_parent
        self.on_card = False
        self.output = ""  # what the last job printed
        self.launched = False  # the last job got as far as the device
        self.stuck = False  # a worker could not be killed
        self._parent: ParentHandle | None = None
        self._worker: _Worker | None = None
        self._printed: _Output | None = None
        self._busy = threading.Lock()
        self._closed = False

    def warm(self, workspace: Workspace) -> ParentHandle:
        """Start the parent, without waiting for its imports."""
        compiler = toolchain.compiler_in(workspace.toolchain)
        if self._parent is not None and self._parent.compiler != compiler:
            self._stop()
        if self._parent is None:
            self._printed = _Output()
            self._parent = start_parent(compiler, self._printed.sink, self._shared_parent)
        if self._closed:
            raise ClosedError
        return self._parent

    def call(self, workspace: Workspace, job: Job[T], deadlines: Deadlines) -> T:
        """Raises `JobError`, or `CannotJudgeError` if the toolchain does not even import."""
        with self._busy:
            if self._closed:
                raise ClosedError
            self.launched, self.output = False, ""
            parent = self.warm(workspace)
            # An idle worker says nothing, so if its channel is readable it has died.
            idle = self._worker
            if idle is not None and (idle.workspace != workspace or idle.channel.poll()):
                self.replace_worker()
            if self._worker is None:
                self._worker = self._fork(workspace, deadlines.start)
                _log.info("started worker %d in %s", self._worker.pid, workspace.root)
            worker = self._worker
            done = self._watch(worker, job, deadlines)
            self._tidy(self._parent or parent, worker, done)
            value: T = done.value
            return value

    def call_script(self, workspace: Workspace, job: Job[T], deadlines: Deadlines) -> T:
        """As `call`, in a worker that serves nothing else, as a script changes torch for good."""
        with self._busy:
            self.replace_worker()
            self.warm(workspace).slow_imports.add("torch")
            printed = self._printed
        assert printed is not None
        printed.limit = _SCRIPT_OUTPUT_BYTES
        try:
            return self.call(workspace, job, deadlines)
        finally:
            printed.limit = _OUTPUT_BYTES
            with self._busy:
                self.replace_worker()

    def replace_worker(self) -> int | None:
        """Kill the worker and its children, and give its exit code. The next job forks another."""
        if self._worker is None or self._parent is None:
            return None
        worker, self._worker = self._worker, None
        try:
            self._parent.control.send(Reap())
            reaped = self._parent.control.recv()
        except (EOFError, OSError):  # the parent was killed, and took the worker along
            processes.kill_group(worker.pid)
            reaped = Reaped(-signal.SIGKILL, True)
        worker.channel.close()
        self.stuck = not reaped.gone
        _log.info("worker %d %s", worker.pid, _ending(reaped.code))
        code: int | None = reaped.code
        return code

    def close(self) -> None:
        self._closed = True
        if parent := self._parent:
            with suppress(OSError):
                parent.carrier.shutdown(socket.SHUT_RDWR)  # ends a job in progress too
        with self._busy:
            self._stop()

    def _stop(self) -> None:
        parent, self._parent = self._parent, None
        if parent is not None and self._printed is not None:
            parent.stop()
            if self._worker is not None:
                self._worker.channel.close()
            os.close(self._printed.sink)
            self._printed.close()
        self._worker = None

    def _fork(self, workspace: Workspace, patience: float) -> _Worker:
        for _ in range(3):  # a parent that someone killed is no fault of the toolchain's
            parent = self.warm(workspace)
            assert self._printed is not None
            ours, theirs = Pipe()
            shared_phase = SharedPhase()
            with theirs, suppress(EOFError, OSError):
                if self.on_card:  # torch alone: nobody has shown that CANN survives a fork
                    parent.slow_imports.add("torch")
                # Not sooner: a run that needs no other worker would wait for it at its end.
                for module in parent.slow_imports:
                    parent.control.send(Preload(module))
                parent.control.send(Fork(workspace))
                descriptors = [theirs.fileno(), self._printed.sink, shared_phase.descriptor]
                socket.send_fds(parent.carrier, [b"."], descriptors)
                if not self._wait(parent.control, time.monotonic() + patience):
                    raise CannotJudgeError(f"the compiler did not load within {patience:g} s")
                parent.used = True
                return _Worker(workspace, parent.control.recv(), ours, shared_phase)
            if self._closed:
                raise ClosedError
            # A copy had the compiler loaded, so only a kill can have ended it.
            code = parent.process.wait() if parent.process else -signal.SIGKILL
            printed = self._printed.take().strip()
            self._stop()
            if code != -signal.SIGKILL:
                break
        cause = "\n".join(printed.splitlines()[-4:]) or _ending(code)
        raise CannotJudgeError(f"the compiler does not load:\n{cause}")

    def _wait(self, channel: Connection, deadline: float) -> bool:
        """Gather output until `channel` has something, or its other end is gone."""
        assert self._printed is not None
        poller = select.poll()
        poller.register(channel, select.POLLIN)
        poller.register(self._printed.source, select.POLLIN)
        while True:
            left = min(max(deadline - time.monotonic(), 0), 3600)
            ready = dict(poller.poll(left * 1000))
            if channel.fileno() in ready:
                return True
            if not left:
                return False
            self._printed.read()

    def _watch(self, worker: _Worker, job: Job[Any], deadlines: Deadlines) -> Done:
        assert self._printed is not None
        worker.shared_phase.begin()
        try:
            worker.channel.send(job)
            self._keep_deadlines(worker, deadlines)
            message: Done | Raised = worker.channel.recv()
        except (EOFError, OSError):
            raise self._died(worker.shared_phase.phase) from None
        finally:
            self.launched = worker.shared_phase.launched
        self.output = self._printed.take()
        if isinstance(message, Raised):
            self.replace_worker()
            finding = Finding(kind=Kind.CRASH, message=message.message, detail=message.stack)
            raise JobError(worker.shared_phase.phase, finding)
        return message

    def _keep_deadlines(self, worker: _Worker, deadlines: Deadlines) -> None:
        """Until the worker answers or dies."""
        shortest = min(map(deadlines.of, Phase))  # no phase that is yet to begin can end sooner
        while True:
            now = time.monotonic()
            phase, since = worker.shared_phase.read()
            deadline = since + deadlines.of(phase)
            if self._wait(worker.channel, min(deadline, now + shortest)):
                return
            if deadline <= now:
                raise self._hung(worker, phase, deadlines.of(phase))

    def _hung(self, worker: _Worker, phase: Phase, seconds: float) -> JobError:
        assert self._printed is not None
        self.output = self._printed.take()
        with suppress(ProcessLookupError):
            os.kill(worker.pid, signal.SIGUSR1)
            os.kill(worker.pid, signal.SIGCONT)
        stack = _stack_dump(self._printed)
        self.replace_worker()
        self._printed.take()
        message = f"no end after {seconds:g} s in the {phase} phase"
        return JobError(phase, Finding(kind=Kind.TIMEOUT, message=message, detail=stack))

    def _died(self, phase: Phase) -> Exception:
        assert self._printed is not None
        code = self.replace_worker()
        if self._closed:
            return ClosedError()
        self.output = self._printed.take()
        killed = code == -signal.SIGKILL
        finding = Finding(
            kind=Kind.CRASH,
            message=f"the worker {_ending(code)} in the {phase} phase",
            hint="the system sends SIGKILL when memory runs out" if killed else "",
        )
        return JobError(phase, finding, killed)

    def _tidy(self, parent: ParentHandle, worker: _Worker, done: Done) -> None:
        if not parent.slow_imports.issuperset(done.slow_imports):
            parent.slow_imports.update(done.slow_imports)
            worker.baseline = 0
        worker.baseline = worker.baseline or done.resident
        if done.resident - worker.baseline > _ALLOWED_GROWTH[self.on_card]:
            _log.info("worker %d has grown to %d MB", worker.pid, done.resident >> 20)
            self.replace_worker()
        elif done.spent:
            self.replace_worker()


def _stack_dump(printed: _Output) -> str:
    """What faulthandler prints on SIGUSR1, without the worker's own frames."""
    text, end = "", time.monotonic() + _STACK_PATIENCE
    while "_run_module_as_main" not in text and (left := end - time.monotonic()) > 0:
        select.select([printed.source], [], [], left)
        text += printed.take()
    lines = [line for line in text.splitlines() if line.startswith(("  File ", "Thread 0x"))]
    own = ("/harness/fleet/", "/harness/execute/", "<frozen runpy>")
    return "\n".join([line for line in lines if not any(part in line for part in own)][:40])


def _ending(code: int | None) -> str:
    if code is None:
        return "stopped answering"
    if code < 0:
        return f"died of {signal.Signals(-code).name}"
    return f"exited with code {code}"
