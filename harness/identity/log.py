"""A file to which all processes of a run add what they read, so that it outlives any of them."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from harness.identity.reads import Read, What


class ReadLog:
    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, *reads: Read) -> None:
        # One write, so that lines do not mix. The newline goes first, after a line cut short.
        lines = "".join(f"\n{json.dumps(read)}" for read in reads)
        file = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            os.write(file, lines.encode())
        finally:
            os.close(file)

    def reads(self) -> list[Read]:
        found = []
        with suppress(FileNotFoundError):
            for line in dict.fromkeys(self.path.read_bytes().splitlines()):
                with suppress(ValueError):  # the line being written when a process died
                    what, name, value = json.loads(line)
                    found.append(Read(What(what), name, value))
        return found

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)


def files_in(reads: Iterable[Read]) -> set[str]:
    """Those that existed and were read, but for those that the run made itself."""
    reads = list(reads)
    written = {read.name for read in reads if read.what is What.WRITTEN}
    return {read.name for read in reads if read.what is What.FILE and read.exists} - written
