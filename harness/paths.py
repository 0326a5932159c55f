"""Where the harness keeps its own files, and how it writes them."""

import os
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from harness.errors import CannotJudgeError

_DAY = 24 * 3600
_VARIABLES = b"PTO_HARNESS_CACHE", b"XDG_CACHE_HOME", b"HOME"


def cache_dir(section: str) -> Path:
    """A folder of the cache. Everything in it may be deleted at any time between runs."""
    return _made(section, *map(os.environb.get, _VARIABLES))  # `environ` is watched, and slower


@cache
def _made(section: str, given: bytes | None, caches: bytes | None, _home: bytes | None) -> Path:
    usual = Path(os.fsdecode(caches or b"") or Path.home() / ".cache") / "pto-harness"
    path = Path(os.fsdecode(given or b"") or usual).absolute() / section
    path.mkdir(parents=True, exist_ok=True)
    return path


def files_below(folder: str | Path) -> Iterator[str]:
    """All but hidden files, bytecode and virtual environments, in a fixed order."""
    for place, folders, files in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if is_searched(Path(place, name)))
        yield from (f"{place}/{name}" for name in sorted(files) if name[0] != ".")


def is_searched(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name == "__pycache__":
        return False
    return not (folder / "pyvenv.cfg").exists() and not _leads_back(folder)


def _leads_back(folder: Path) -> bool:
    """Whether it is a link to a folder above it, which would give each file without end."""
    if not folder.is_symlink():
        return False
    target = folder.resolve()
    return any(above.resolve().is_relative_to(target) for above in folder.parents)


def prune_cache() -> None:
    """Once a day, drop the compiled kernels and records that no run has read for a month."""
    stamp, now = cache_dir("") / "pruned", time.time()
    if stamp.exists() and now - stamp.stat().st_mtime < _DAY:
        return
    write_atomically(stamp, b"")
    ours = f"??/{'[0-9a-f]' * 64}*"
    kernels = (*cache_dir("lowered").glob(ours), *cache_dir("native").glob(ours))
    journals = cache_dir("journals").glob(f"{'[0-9a-f]' * 32}*.jsonl")
    for path in (*kernels, *journals, *cache_dir("unchanged").glob("[0-9a-f]" * 64)):
        with suppress(OSError):  # another run may be at it too
            if now - path.stat().st_atime > 30 * _DAY:
                path.unlink()


@contextmanager
def needing_cache() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CannotJudgeError(
            f"cannot write the cache: {error}; name another folder in PTO_HARNESS_CACHE"
        ) from None


def try_writing(folder: Path) -> None:
    """Raises `OSError` if the folder is read-only or full."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        file.write(b".")


def write_atomically(path: Path, data: bytes) -> None:
    """Other processes see the old contents or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
