"""Bring the log records of actors and workers to the front end's `logging`.

What they print is kept for the report of a case, so records go over a socket of their own.
"""

import atexit
import logging
import os
import pickle
import shutil
import socket
import tempfile
import threading

_ADDRESS = "PTO_HARNESS_LOG_SOCKET"
_LENGTH_BYTES = 4  # with which `DatagramHandler` starts a record


def receive_records() -> None:
    """In the front end, before it starts any process."""
    folder = tempfile.mkdtemp(prefix="pto-harness-")  # only this user can enter it
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    server = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    server.bind(f"{folder}/log")
    os.environ[_ADDRESS] = server.getsockname()

    def relay() -> None:
        while True:
            record = logging.makeLogRecord(pickle.loads(server.recv(1 << 18)[_LENGTH_BYTES:]))
            logging.getLogger(record.name).handle(record)

    threading.Thread(target=relay, daemon=True).start()


def send_records() -> None:
    """In any other process. It does nothing unless the front end receives them."""
    logger = logging.getLogger("harness")
    logger.propagate = False  # a case may set up logging for itself
    if address := os.environ.get(_ADDRESS):
        from logging.handlers import DatagramHandler

        handler = DatagramHandler(address, None)
        handler.closeOnError = True  # say nothing once the front end has gone
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
