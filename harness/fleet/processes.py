"""Linux's means to make sure that no process outlives the one that started it."""

import ctypes
import os
import signal
import time
from contextlib import suppress

import psutil

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl


def die_with_parent(parent: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)


def adopt_orphans() -> None:
    """Descendants stay ours even if they detach themselves, so `kill_descendants` finds them."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def kill_descendants(patience: float, grace: float = 0.0) -> tuple[dict[int, int], bool]:
    """Gives the children's exit codes, and whether all are gone.

    Finding descendants reads all of /proc, so those already dying get `grace` seconds first.
    """
    codes: dict[int, int] = {}
    start = time.monotonic()
    while (waited := time.monotonic() - start) < patience:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return codes, True
        if pid:
            codes[pid] = os.waitstatus_to_exitcode(status)
            continue
        if waited >= grace:
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    process.kill()
        time.sleep(0.001 + waited / 10)
    return codes, False
