"""Digests of files and folders. A file is read again only after it has been touched."""

import hashlib
import os
import stat
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from harness.paths import cache_dir, files_below, write_atomically

ABSENT = "absent"
NO_FILE = "no file"
_LARGE_BYTES = 16 << 20


def stamp_of(path: str) -> str:
    """The size and time of the last write."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return ABSENT
    return f"{status.st_size} {status.st_mtime_ns}"


def file_digest(path: str, *, however_large: bool = False) -> str:
    """A large file is known by its stamp, as a case may read only a small part of it."""
    try:
        status = os.stat(path)  # noqa: PTH116
        if not stat.S_ISREG(status.st_mode):  # reading a pipe would take its data
            return NO_FILE
        # No write can leave the ctime as it was. But a new hard link changes it too.
        version = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        if status.st_size <= _LARGE_BYTES:
            return _digest(path, version)
        if however_large:
            return _stored_digest(path, version)
    except OSError:
        return ABSENT
    return f"{status.st_ino} {stamp_of(path)}"


def tree_digest(folder: str | Path) -> str:
    """The same wherever the folder lies."""
    digest = hashlib.sha256()
    for path in files_below(folder):
        contents = file_digest(path, however_large=True)
        if contents != ABSENT:  # a dangling link, such as an editor's lock
            digest.update(os.fsencode(f"{path.removeprefix(str(folder))}\0{contents}"))
    return digest.hexdigest()


def harness_stamp() -> str:
    """Of the harness's own code. Its simulator and its checks decide verdicts too."""
    stamps = hashlib.sha256()
    for folder, below, files in os.walk(Path(__file__).parents[1]):
        below[:] = sorted(set(below) - {"__pycache__", "shipped"})  # a wheel has the catalog there
        for path in (f"{folder}/{name}" for name in sorted(files) if name.endswith(".py")):
            stamps.update(os.fsencode(f"{path} {stamp_of(path)}"))
    return stamps.hexdigest()


@lru_cache(maxsize=4096)
def _digest(path: str, version: str) -> str:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return hashlib.sha256(file.readall()).hexdigest()


def _stored_digest(path: str, version: str) -> str:
    """The compiler's library is 100 MB."""
    name = hashlib.sha256(os.fsencode(f"hex {path} {version}")).hexdigest()
    with suppress(OSError):
        return (cache_dir("files") / name).read_text()
    with Path(path).open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    with suppress(OSError):
        write_atomically(cache_dir("files") / name, digest.encode())
    return digest
