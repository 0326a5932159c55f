"""Start processes from a copy of this one that was made before any case file was imported.

A case can patch PTODSL, or import a helper that a template imports too. A compiler forked from
the worker would inherit that, and its output would depend on the cases that came before.
"""

import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from functools import cache
from multiprocessing.connection import Connection, Pipe
from typing import NoReturn

Main = Callable[[Connection], None]


class ForkServer:
    def __init__(self) -> None:
        self._control, theirs = Pipe()
        sys.stdout.flush()
        sys.stderr.flush()
        if os.fork() == 0:
            self._control.close()
            _run(_serve, theirs)
        theirs.close()

    def start(self, main: Main) -> tuple[int, Connection]:
        """Run `main`, which is pickled, in a new process. Gives its pid and a channel to it."""
        ours, theirs = Pipe()
        with theirs, _socket_of(self._control) as carrier:
            self._control.send(main)
            socket.send_fds(carrier, [b"."], [theirs.fileno()])
        return self._control.recv(), ours

    def end(self, pid: int) -> int:
        """Kill that process, and give its exit code."""
        self._control.send(pid)
        code: int = self._control.recv()
        return code


@cache
def fork_server() -> ForkServer:
    """A worker calls this before it imports anything of the project."""
    return ForkServer()


def _serve(control: Connection) -> None:
    while True:
        request: Main | int = control.recv()
        if isinstance(request, int):
            os.kill(request, signal.SIGKILL)
            control.send(os.waitstatus_to_exitcode(os.waitpid(request, 0)[1]))
            continue
        with _socket_of(control) as carrier:
            _, [descriptor], _, _ = socket.recv_fds(carrier, 1, 1)
        with Connection(descriptor) as channel:
            if (pid := os.fork()) == 0:
                control.close()
                _run(request, channel)
        control.send(pid)


def _run(main: Main, channel: Connection) -> NoReturn:
    try:
        main(channel)
    except (EOFError, ConnectionError):
        pass  # the worker has ended
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


def _socket_of(connection: Connection) -> socket.socket:
    return socket.socket(fileno=os.dup(connection.fileno()))
