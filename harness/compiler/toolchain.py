"""Which ptoas, ptodsl and TileOps this process uses, and a digest of their contents."""

import hashlib
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module, metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from harness.errors import UsageError
from harness.paths import cache_dir, write_atomically

PACKAGES = ("ptoas", "ptodsl", "TileOps", "SoftOps")
_LARGE_FILE = 1 << 20


def packages_in(folder: Path) -> list[str]:
    """The packages that a `--toolchain` folder replaces."""
    found = [name for name in PACKAGES if (folder / name / "__init__.py").is_file()]
    if not found:
        inside = "; name the folder above it" if folder.name in PACKAGES else ""
        raise UsageError(
            f"toolchain {folder} holds none of the packages {', '.join(PACKAGES)}{inside}"
        )
    return found


def compiler_in(folder: Path | None) -> Path | None:
    """The folder, unless it replaces only templates, which are not loaded until they are used."""
    holds = folder and any((folder / name / "__init__.py").is_file() for name in PACKAGES[:2])
    return folder if holds else None


class _Pinned:
    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        self._folder = folder
        self._names = names

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(self._folder)]) if name in self._names else None


def pin(folder: Path, names: Sequence[str]) -> None:
    """Serve these packages from the folder if it has them, whatever `sys.path` holds."""
    sys.meta_path.insert(0, _Pinned(folder, names))


def activate(folder: Path | None) -> None:
    """Choose the toolchain, once per process and before anything imports what it replaces."""
    if folder is not None:
        pin(folder, packages_in(folder))
        digest.cache_clear()


def load_templates() -> None:
    # ptoas puts a private copy of these first on sys.path, unless they are imported already.
    import_module("TileOps")
    import_module("SoftOps")


def package_dir(name: str) -> Path:
    spec = find_spec(name)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"the package {name} is missing: install ptoas 0.80 or newer")
    return Path(spec.origin).parent


def version() -> str:
    home = package_dir("ptoas").parent
    found = metadata.distributions(name="ptoas", path=[str(home)])
    return next((distribution.version for distribution in found), "unversioned")


@cache
def digest() -> str:
    """Changes when any file of the active toolchain does, wherever that toolchain lies."""
    contents = (_package_contents(package_dir(name)) for name in PACKAGES)
    return hashlib.sha256(b"".join(contents)).hexdigest()


def edited() -> bool:
    """Since `digest` was taken. Templates are loaded as they are needed, so it no longer holds."""
    roots = map(package_dir, PACKAGES[1:])
    return any(_stamps(root) != _first_stamps(root) for root in roots)


def _stamps(root: Path) -> dict[str, tuple[int, int]]:
    """The size and time of each file. An editor's hidden files and lock links do not count."""
    stamps = {}
    for folder, folders, files in os.walk(root, followlinks=True):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        for path in (f"{folder}/{file}" for file in sorted(files) if file[0] != "."):
            with suppress(FileNotFoundError):
                status = os.stat(path)  # noqa: PTH116
                stamps[path] = status.st_size, status.st_mtime_ns
    return stamps


_first_stamps = cache(_stamps)


@cache
def _package_contents(root: Path) -> bytes:
    return b"".join(
        os.fsencode(path.removeprefix(f"{root.parent}/")) + b"\0" + _file_digest(Path(path))
        for path in _first_stamps(root)
    )


def _file_digest(path: Path) -> bytes:
    status = path.stat()
    if status.st_size < _LARGE_FILE:
        return hashlib.sha256(path.read_bytes()).digest()
    # The compiler's library is 100 MB. No write to it can leave its ctime as it was.
    stamp = f"{path} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    memo = cache_dir("files") / hashlib.sha256(os.fsencode(stamp)).hexdigest()
    if not memo.exists():
        with path.open("rb") as file:
            write_atomically(memo, hashlib.file_digest(file, "sha256").digest())
    return memo.read_bytes()
