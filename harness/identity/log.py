"""A file to which all processes of a run add what they read, so that it outlives any of them."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from harness.identity.reads import Read, What

_WHAT = {what.value: what for what in What}


class ReadLog:
    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, *reads: Read) -> None:
        # One write, so that lines do not mix. The newline goes first, after a line cut short.
        line = f"\n{json.dumps(reads)}"
        file = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            os.write(file, line.encode())
        finally:
            os.close(file)

    def reads(self) -> list[Read]:
        found = []
        with suppress(FileNotFoundError):
            for line in dict.fromkeys(self.path.read_bytes().splitlines()):
                with suppress(
                    ValueError, KeyError, TypeError
                ):  # the line being written when a process died
                    found += [Read(_WHAT[what], *rest) for what, *rest in json.loads(line)]
        return found

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)


def files_in(reads: Iterable[Read]) -> set[str]:
    """Those that existed and were read, but for those that the run made itself."""
    reads = list(reads)
    written = {read.name for read in reads if read.what is What.WRITTEN}
    return {read.name for read in reads if read.what is What.FILE and read.exists} - written
