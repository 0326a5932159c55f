"""Where the harness keeps its own files, and how it writes them."""

import os
import uuid
from pathlib import Path


def cache_dir(section: str) -> Path:
    """A folder of the cache. Everything in it may be deleted at any time between runs."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = Path(os.environ.get("PTO_HARNESS_CACHE") or home / "pto-harness").absolute() / section
    path.mkdir(parents=True, exist_ok=True)
    return path


def write_atomically(path: Path, data: bytes) -> None:
    """Other processes see the old contents or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
