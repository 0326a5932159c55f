"""Start a warm parent: a new process, or a copy of the one that a host's devices share."""

import os
import socket
import subprocess
import sys
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from harness.devices import cann
from harness.fleet import warm_copies

_WORKER_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",  # there is a worker for each core already
    "OMP_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",  # the order of a set must not change ids or IR between workers
}


class SharedParent(NamedTuple):
    address: str
    compiler: Path | None  # None for the installed one


@dataclass
class ParentHandle:
    compiler: Path | None
    carrier: socket.socket  # for descriptors and for hanging up
    process: subprocess.Popen[bytes] | None  # a copy is no child of ours
    slow_imports: set[str] = field(default_factory=set)  # that its workers need
    used: bool = False

    def __post_init__(self) -> None:
        self.control = Connection(os.dup(self.carrier.fileno()))

    def stop(self) -> None:
        """It kills all below it when it finds its socket closed."""
        self.control.close()
        self.carrier.close()
        if self.process is not None:
            if not self.used:  # it has nothing to clear up, and may be deep in imports
                self.process.kill()
            self.process.wait()


def start_parent(compiler: Path | None, output: int, shared: SharedParent | None) -> ParentHandle:
    if shared is not None and shared.compiler == compiler:
        copy = warm_copies.connect(shared.address)
        if copy is not None:
            return ParentHandle(compiler, copy, None)
    ours, theirs = socket.socketpair()
    with theirs:
        return ParentHandle(compiler, ours, _start_process("own", theirs, compiler, output))


def start_shared_parent(shared: SharedParent) -> None:
    """Only for a process that kills its descendants."""
    with warm_copies.listen(shared.address) as listener:
        _start_process("shared", listener, shared.compiler, subprocess.DEVNULL)


def _start_process(
    role: str, channel: socket.socket, compiler: Path | None, output: int
) -> subprocess.Popen[bytes]:
    environment = _WORKER_ENVIRONMENT | dict(os.environ) | cann.NO_CARD
    environment.pop("RAY_AUTH_TOKEN", None)
    arguments = [role, str(channel.fileno()), str(compiler or "")]
    return subprocess.Popen(
        [sys.executable, "-P", "-u", "-m", "harness.fleet.parent", *arguments],
        pass_fds=[channel.fileno()],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        env=environment,
        # Ctrl-C is for the front end, which then ends us in order. The Ray head has a session.
        start_new_session=role == "own",
    )
