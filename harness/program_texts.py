"""The text of compiled programs, on its way from a worker to a report folder, through the cache."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from harness.paths import cache_dir, write_atomically


class ProgramText(msgspec.Struct, frozen=True):
    """What a compiler made of one kernel."""

    language: Literal["mlir", "c++"]
    text: str


def keep(digest: str, texts: Sequence[ProgramText]) -> None:
    """`digest` is a case's `Result.program`, and `texts` are those of all its launches."""
    with suppress(OSError):  # a full disk is no fault of the kernel's
        path = _path_of(digest)
        if texts and not path.exists():
            write_atomically(path, msgspec.json.encode(texts))


def kept(digest: str) -> list[ProgramText]:
    """Empty if no worker on this host has kept them."""
    try:
        return msgspec.json.decode(_path_of(digest).read_bytes(), type=list[ProgramText])
    except (OSError, msgspec.DecodeError):
        return []


def _path_of(digest: str) -> Path:
    return cache_dir("lowered") / digest[:2] / f"{digest}.texts"  # there, old ones are pruned
