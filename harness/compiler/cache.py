"""The compile cache. Any number of processes may use it at once.

The key covers what is known before a compile. What else the compiler then read, such as a helper
that a template imports, is stored with the entry. The entry holds only while all that is the same.
"""

import fcntl
import hashlib
import json
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO

from harness.compiler import process, toolchain
from harness.compiler.source import Source
from harness.identity.reads import Read, What, changed
from harness.paths import cache_dir, write_atomically

_RECIPE = 3  # raise it when this package turns the same source into another program
_TURN_SECONDS = 3.0
_log = logging.getLogger(__name__)


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def cache_key(source: Source, *more: object) -> str:
    # ptoas lowers for the CANN version that it finds, and a flag may name a file.
    cann = os.environ.get("ASCEND_HOME_PATH")
    values = [Path(flag.rpartition("=")[2]) for flag in source.extra_flags]
    files = [value.read_bytes() for value in values if os.path.isfile(value)]  # noqa: PTH113
    setting = (_RECIPE, toolchain.digest(), cann and Path(cann).resolve(), source.flags, files)
    variables = [(name, os.environ[name]) for name in toolchain.variables()]
    return digest_of(repr((setting, variables, more)) + source.text)


def cached(key: str, make: Callable[[], str]) -> str:
    """An entry that is damaged, or no longer holds, is made again."""
    if (text := stored(key)) is not None:
        return text
    with _turn_at(_path_of(key)):
        if (text := stored(key)) is None:
            text = make()
            store(key, text)
    return text


def stored(key: str) -> str | None:
    try:
        check, _, entry = _path_of(key).read_bytes().partition(b"\n")
    except FileNotFoundError:
        return None
    if hashlib.sha256(entry).hexdigest().encode() != check:
        return None
    listed, _, text = entry.decode().partition("\n")
    reads = [Read(What(what), name, value) for what, name, value in json.loads(listed)]
    if stale := changed(reads):
        _log.info("cache entry %.12s no longer holds: %s has changed", key, stale[0])
        return None
    _log.info("cache entry %.12s is used", key)
    process.note_reads(reads)
    return text


def store(key: str, text: str) -> None:
    if toolchain.edited():
        return
    entry = f"{json.dumps(process.reads_so_far())}\n{text}"
    with suppress(OSError):  # a full disk is no fault of the kernel's
        write_atomically(_path_of(key), f"{digest_of(entry)}\n{entry}".encode())


def _path_of(key: str) -> Path:
    return cache_dir("lowered") / key[:2] / key


@contextmanager
def _turn_at(path: Path) -> Iterator[None]:
    """Devices start on the same kernel at once, and one compile can serve them all.

    It only saves work, so nobody waits long for a process that may be stuck.
    """
    lock, deadline = path.with_suffix(".lock"), time.monotonic() + _TURN_SECONDS
    with ExitStack() as held:
        with suppress(OSError):
            lock.parent.mkdir(exist_ok=True)
            file = held.enter_context(lock.open("w"))
            while not _locked(file) and time.monotonic() < deadline:
                time.sleep(0.02)
        try:
            yield
        finally:
            with suppress(OSError):
                lock.unlink()


def _locked(file: TextIO) -> bool:
    """Not with `filelock`, which takes longer to import than a small kernel does to compile."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
