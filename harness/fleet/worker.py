"""The disposable process that imports case files and touches a device."""

import copyreg
import faulthandler
import os
import signal
import sys
import tempfile
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from pkgutil import resolve_name
from typing import NoReturn

import msgspec
import psutil

from harness.compiler import ptodsl_reuse, toolchain
from harness.compiler.fork_server import fork_server
from harness.devices import pypto
from harness.execute.context import WorkerContext
from harness.execute.task import Workspace
from harness.fleet import processes
from harness.fleet.messages import Done, Raised
from harness.fleet.phases import SharedPhase
from harness.identity.case_recorder import CaseRecorder
from harness.identity.log import ReadLog, UseLog
from harness.identity.recorder import Recorder
from harness.paths import cache_dir

# Or pickle would search every loaded module for it, in each result.
copyreg.pickle(msgspec.UnsetType, lambda _: (resolve_name, ("msgspec:UNSET",)))


def serve(workspace: Workspace, channel: Connection, shared_phase: int, parent: int) -> NoReturn:
    try:
        _settle_in(channel, parent)
        fork_server()
        ptodsl_reuse.reuse_contexts()
        pypto.redirect_its_logs()
        if workspace.read_log is not None:
            _record_reads(workspace, ReadLog(workspace.read_log))
        context, process = (
            WorkerContext(workspace, SharedPhase(shared_phase).enter),
            psutil.Process(),
        )
        while True:
            job = channel.recv()
            os.chdir(workspace.root)
            try:
                value = job(context)
                spent = pypto.has_state()
                reply: Done | Raised = Done(
                    value, process.memory_info().rss, _slow_imports(), spent
                )
            except Exception as error:
                reply = Raised(f"{type(error).__name__}: {error}", traceback.format_exc())
            sys.stdout.flush()
            channel.send(reply)
    except EOFError:
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _settle_in(channel: Connection, parent: int) -> None:
    os.setpgid(0, 0)
    processes.die_with_parent(parent)
    # The supervisor sees our death as the end of the channel, so no child may hold it open.
    os.set_inheritable(channel.fileno(), False)
    os.register_at_fork(after_in_child=channel.close)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)  # it needs no GIL
    with suppress(OSError):  # when memory runs out, the kernel should pick us
        Path("/proc/self/oom_score_adj").write_text("1000")


def _record_reads(workspace: Workspace, log: ReadLog) -> None:
    # The front end watches the toolchain as a whole.
    ignored = [Path(tempfile.gettempdir()), *toolchain.folders(workspace.toolchain)]
    Recorder(log.add, ignored=[cache_dir(""), *ignored], thorough=False).start()
    if workspace.use_log is not None:
        uses = UseLog(workspace.use_log)
        CaseRecorder(uses, workspace.root, toolchain.places(), ignored=ignored).start()


def _slow_imports() -> tuple[str, ...]:
    return ("torch",) if "torch" in sys.modules else ()
