"""The compile cache. Any number of processes may use it at once.

The key covers what is known before a compile. What else the compiler then read is stored with the
entry: the templates of the kernel's ops, and anything outside the toolchain that a template used.
The entry holds only while all that is the same.
"""

import fcntl
import hashlib
import json
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TextIO

from harness.compiler import process, toolchain
from harness.compiler.source import Source
from harness.identity.log import reads_from
from harness.identity.reads import Read, What, all_templates, changed
from harness.paths import cache_dir, write_atomically

_RECIPE = 4  # raise it when this package turns the same source into another program
_TURN_SECONDS = 3.0
_log = logging.getLogger(__name__)


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def cache_key(source: Source, *more: object) -> str:
    # ptoas lowers for the CANN version that it finds, and a flag may name a file.
    cann = os.environ.get("ASCEND_HOME_PATH")
    values = [Path(flag.rpartition("=")[2]) for flag in source.extra_flags]
    files = [value.read_bytes() for value in values if os.path.isfile(value)]  # noqa: PTH113
    compiler = toolchain.digest_without_templates()
    setting = (_RECIPE, compiler, cann and Path(cann).resolve(), source.flags, files)
    variables = [(name, os.environ[name]) for name in toolchain.variables()]
    return digest_of(repr((setting, variables, more)) + source.text)


def cached(key: str, make: Callable[[], str]) -> str:
    """An entry that is damaged, or no longer holds, is made again."""
    if (text := stored(key)) is not None:
        return text
    with _turn_at(_path_of(key)):
        if (text := stored(key)) is None:
            with process.templates_used() as templates:
                text = make()
            store(key, text, templates)
    return text


def stored(key: str) -> str | None:
    _, entry = _look_up(key)
    if entry is None:
        return None
    if stale := changed(entry.reads):
        _log.info("cache entry %.12s no longer holds: %s has changed", key, stale[0])
        return None
    _log.info("cache entry %.12s is used", key)
    process.note_reads(entry.reads)
    if entry.templates.name:
        process.note_templates(entry.templates)
    return entry.text


def store(key: str, text: str, templates: Iterable[Read] = ()) -> None:
    if toolchain.edited():
        return
    entry = f"{json.dumps([all_templates(templates), *process.reads_so_far()])}\n{text}"
    with suppress(OSError):  # a full disk is no fault of the kernel's
        write_atomically(_look_up(key)[0], f"{digest_of(entry)}\n{entry}".encode())


class _Entry(NamedTuple):
    templates: Read
    reads: list[Read]
    text: str


def _look_up(key: str) -> tuple[Path, _Entry | None]:
    """The place of the entry for today's templates. That for other templates leads to the next.

    So each version stays, for a run that goes back to it or uses it at the same time.
    """
    while (entry := _read(_path_of(key))) is not None:
        today = Read.now(What.TEMPLATES, entry.templates.name)
        if today == entry.templates:
            break
        key = digest_of(f"{key} {today.value}")
    return _path_of(key), entry


def _read(path: Path) -> _Entry | None:
    try:
        check, _, entry = path.read_bytes().partition(b"\n")
    except FileNotFoundError:
        return None
    if hashlib.sha256(entry).hexdigest().encode() != check:
        return None
    listed, _, text = entry.decode().partition("\n")
    templates, *reads = reads_from(json.loads(listed))
    return _Entry(templates, reads, text)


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
