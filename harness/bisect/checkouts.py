"""Folders in the cache that hold one commit each. Those that were built stay, up to a limit."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from harness.paths import cache_dir, write_atomically

_KEPT_BYTES = 20 << 30


class CheckoutCache:
    """Other bisects share it: a folder is only touched under its lock."""

    def __init__(self) -> None:
        self._home = cache_dir("bisect/checkouts").resolve()
        self._kept = cache_dir("bisect/built")  # for each finished build, a file with its size
        self._locks = cache_dir("bisect/locks")

    @contextmanager
    def hold(self, name: str, waiting: Callable[[], None] = lambda: None) -> Iterator[Path]:
        """The folder exists only if it was kept. It is removed afterwards unless it is kept."""
        lock = FileLock(self._locks / name)
        while not _acquired(lock, 0.1):
            waiting()
        folder = self._home / name
        try:
            if self.has(name):
                (self._kept / name).touch()
            else:
                self.discard(folder)
            yield folder
        finally:
            if not self.has(name):
                self.discard(folder)
            lock.release()

    def has(self, name: str) -> bool:
        return (self._kept / name).exists() and (self._home / name).exists()

    def keep(self, folder: Path) -> None:
        # What stays is a build, not a way into the user's repository or its submodules.
        for own in [folder / ".git", *(link.parent for link in folder.rglob(".git/commondir"))]:
            remove(own)
        files = (Path(place, name) for place, _, names in os.walk(folder) for name in names)
        size = sum(file.lstat().st_size for file in files)
        write_atomically(self._kept / folder.name, str(size).encode())

    def discard(self, folder: Path) -> None:
        (self._kept / folder.name).unlink(missing_ok=True)
        remove(folder)

    def sweep(self) -> None:
        """Remove what a killed bisect left, and the builds longest unused beyond the limit."""
        builds = []
        for note in self._kept.iterdir():
            with suppress(FileNotFoundError, ValueError):
                builds.append((note.stat().st_mtime, int(note.read_bytes()), note.name))
        room, spared = _KEPT_BYTES, set()
        for _, size, name in sorted(builds, reverse=True):
            if (room := room - size) >= 0:
                spared.add(name)
        known = {name for _, _, name in builds}
        for folder in self._home.iterdir():
            lock = FileLock(self._locks / folder.name)
            if folder.name not in spared and _acquired(lock, 0):
                if folder.name in known or not self.has(folder.name):  # or it was just finished
                    self.discard(folder)
                lock.release()


def remove(path: Path) -> None:
    """Follows no link."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    for place, folders, _ in os.walk(path):  # builds leave read-only folders
        for folder in (Path(place, name) for name in (".", *folders)):
            if not folder.is_symlink():
                folder.chmod(0o700)
    shutil.rmtree(path)


def _acquired(lock: FileLock, patience: float) -> bool:
    with suppress(Timeout):
        lock.acquire(timeout=patience)
        return True
    return False
