"""What the private Ray cluster runs in place of its `default_worker.py`.

To import Ray takes longer than all else that an actor does to start. So this script only hands its
command line to a copy of a process that has Ray imported.
"""

import json
import os
import socket
import sys
from importlib import import_module
from typing import NoReturn

from harness.fleet import warm_copies

ADDRESS_VARIABLE = "RAY_WARM_WORKERS"


def serve_copies(listener: socket.socket) -> NoReturn:
    for module in ("ray._private.workers.default_worker", "harness.fleet.ray_actors"):
        import_module(module)
    warm_copies.serve(listener, _work_for)


def _work_for(client: socket.socket) -> None:
    with client, client.makefile() as request:
        arguments, environment = json.load(request)
    os.environ.update(environment)
    _work(arguments)


def _work(arguments: list[str]) -> None:
    from ray._private.workers.default_worker import initialize_default_worker

    _, worker = initialize_default_worker(arguments)
    worker.main_loop()


def _main() -> None:
    del sys.path[0]  # this folder
    copy = warm_copies.connect(os.environ[ADDRESS_VARIABLE])
    if copy is None:
        _work(sys.argv[1:])
    else:
        copy.sendall(json.dumps([sys.argv[1:], dict(os.environ)]).encode())


if __name__ == "__main__":
    _main()
