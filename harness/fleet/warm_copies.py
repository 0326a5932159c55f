"""A process that has done its imports, and forks a copy of itself for each client.

It only saves time. A client that gets no copy starts a process of its own, and a copy does not
need the original to live.
"""

import gc
import os
import signal
import socket
import traceback
from collections.abc import Callable
from typing import NoReturn

_PATIENCE = 10.0
_GREETING = b"."


def listen(address: str) -> socket.socket:
    """A client can run any code, so `address` must be in a folder that only this user can enter.

    Listen before the imports: clients then wait for them.
    """
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address)
    listener.listen(1024)
    return listener


def serve(listener: socket.socket, main: Callable[[socket.socket], None]) -> NoReturn:
    """Each copy runs `main` with the connection to its client."""
    gc.freeze()  # a collection in a copy would copy every shared page
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for a copy
    while True:
        connection, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            _run(main, connection)
        connection.close()


def connect(address: str) -> socket.socket | None:
    """To a new copy. None if the original has died or is stuck."""
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(_PATIENCE)
    try:
        connection.connect(address)
        greeted = connection.recv(1) == _GREETING
    except OSError:
        greeted = False
    if not greeted:
        connection.close()
        return None
    connection.settimeout(None)
    return connection


def _run(main: Callable[[socket.socket], None], connection: socket.socket) -> NoReturn:
    try:
        os.setsid()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        connection.sendall(_GREETING)  # fails if the client has stopped waiting
        main(connection)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)
