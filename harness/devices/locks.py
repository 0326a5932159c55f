"""Locks that keep two runs on one host off the same card. The kernel frees a dead owner's."""

import os
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from harness.devices.spec import DeviceSpec
from harness.errors import BusyError
from harness.paths import write_atomically


def claim(device: DeviceSpec, holder: str) -> FileLock:
    """Take the card for a run, until the lock is released or dropped."""
    lock, note = _lock(device, "run"), _path(device, "holder")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        name = note.read_text(encoding="utf-8") if os.access(note, os.R_OK) else "another run"
        raise BusyError(f"held by {name}") from None
    write_atomically(note, holder.encode())
    return lock


def occupy(device: DeviceSpec) -> FileLock:
    """Wait until no other worker has the card open: one may outlive its run for a moment."""
    lock = _lock(device, "worker")
    lock.acquire()
    return lock


def _lock(device: DeviceSpec, role: str) -> FileLock:
    return FileLock(_path(device, role), mode=0o666, thread_local=False)


def _path(device: DeviceSpec, role: str) -> Path:
    # By physical number, on which containers that share the folder agree.
    return folder() / f"npu-{device.npu.physical if device.npu else device.index}.{role}"


def folder() -> Path:
    # Not $TMPDIR, which differs between users. Not sticky either: Linux would then refuse to
    # open another user's lock file (fs.protected_regular).
    path = Path(os.environ.get("PTO_HARNESS_LOCKS") or "/tmp/pto-harness-locks")
    with suppress(FileExistsError):
        path.mkdir(parents=True)
        path.chmod(0o777)
    return path
