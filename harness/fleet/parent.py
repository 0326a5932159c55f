"""The warm parent: imports the toolchain once, then forks a worker whenever one is needed.

When its runner goes away, for whatever reason, it kills everything below it and ends. A shared
parent forks no workers. It forks a warm parent for each runner that connects to it.
"""

import ctypes
import gc
import os
import shutil
import socket
import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path

from harness.compiler import toolchain
from harness.compiler.imports import import_from_source
from harness.execute.task import Workspace
from harness.fleet import processes, warm_copies
from harness.fleet.log_relay import send_records
from harness.fleet.messages import Fork, Preload, Reap, Reaped

_KILL_PATIENCE = 15.0


def _import_compiler_privately() -> None:
    """ptoas makes its library's symbols global, among them the insides of std::regex. PyPTO has
    the older C++ ABI, would bind to those, and aborts. ptoas's own modules link to it by name."""
    usual, ctypes.RTLD_GLOBAL = ctypes.RTLD_GLOBAL, ctypes.RTLD_LOCAL  # type: ignore[misc]
    import_module("ptoas")
    ctypes.RTLD_GLOBAL = usual  # type: ignore[misc]


def _warm_up(compiler: Path | None) -> None:
    gc.disable()
    import_from_source([compiler] if compiler else [])
    toolchain.activate(compiler)
    _import_compiler_privately()
    for module in ("ptodsl.pto", "harness.fleet.worker", "harness.execute.attempt"):
        import_module(module)
    toolchain.digest()
    gc.freeze()  # a collection in a worker would copy every shared page
    gc.set_threshold(50_000)  # PTODSL copies the syntax tree of each kernel and template many times
    gc.enable()


def _enter(workspace: Workspace) -> None:
    """In the worker, so that one parent serves all workspaces that have the same compiler."""
    import_from_source([path for path in (workspace.root, workspace.toolchain) if path])
    if not toolchain.compiler_in(workspace.toolchain):
        toolchain.activate(workspace.toolchain)
    # A copy of TileOps in the project would be compiled with under the installed one's digest.
    for name in toolchain.PACKAGES:
        toolchain.pin(toolchain.package_dir(name).parent, [name])
    if workspace.is_project:
        # With no __init__.py these would lose to an installed package, and PyPI has a `kernels`.
        toolchain.pin(workspace.root, ["cases", "kernels"])
        sys.path.insert(0, str(workspace.root))


def _fork(workspace: Workspace, control: Connection) -> int:
    from harness.fleet.worker import serve

    with socket.socket(fileno=os.dup(control.fileno())) as carrier:
        _, (channel, output, shared_phase), _, _ = socket.recv_fds(carrier, 1, 3)
    parent = os.getpid()
    if (pid := os.fork()) == 0:
        control.close()
        for stream in (1, 2):
            os.dup2(output, stream)
        os.close(output)
        _enter(workspace)
        serve(workspace, Connection(channel), shared_phase, parent)
    for descriptor in (channel, output, shared_phase):
        os.close(descriptor)
    return pid


def _serve_runner(runner: socket.socket) -> None:
    processes.adopt_orphans()
    control = Connection(runner.detach())
    worker = 0
    scratch = None  # for the temporary files of workers, which are killed without warning
    try:
        while True:
            match control.recv():
                case Fork(workspace):
                    scratch = tempfile.tempdir = scratch or tempfile.mkdtemp(prefix="pto-harness-")
                    worker = _fork(workspace, control)
                    control.send(worker)
                case Reap():
                    processes.kill_group(worker)
                    codes, gone = processes.kill_descendants(_KILL_PATIENCE, grace=0.05)
                    control.send(Reaped(codes.get(worker), gone))
                case Preload(module):
                    with suppress(Exception):  # then the workers import it themselves
                        import_module(module)
                        gc.freeze()
    except (EOFError, ConnectionError):
        pass
    finally:
        processes.kill_descendants(_KILL_PATIENCE)
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)  # taking the interpreter apart would only keep the runner waiting


def main(role: str, descriptor: str, compiler: str) -> None:
    channel = socket.socket(fileno=int(descriptor))
    send_records()
    _warm_up(Path(compiler) if compiler else None)
    if role == "shared":
        processes.die_with_parent(os.getpgrp())  # the Ray head leads our group
        warm_copies.serve(channel, _serve_runner)
    _serve_runner(channel)


if __name__ == "__main__":
    main(*sys.argv[1:])
