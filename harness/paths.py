"""Where the harness keeps its own files, and how it writes them."""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.errors import CannotJudgeError


def cache_dir(section: str) -> Path:
    """A folder of the cache. Everything in it may be deleted at any time between runs."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = Path(os.environ.get("PTO_HARNESS_CACHE") or home / "pto-harness").absolute() / section
    path.mkdir(parents=True, exist_ok=True)
    return path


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
