"""Files to which all processes of a run add what they read, so that it outlives any of them."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from harness.identity.reads import Read, What
from harness.identity.uses import Uses

_WHAT = {what.value: what for what in What}


class _Log:
    def __init__(self, path: Path) -> None:
        self.path = path

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def _append(self, record: object) -> None:
        # One write, so that lines do not mix. The newline goes first, after a line cut short.
        line = f"\n{json.dumps(record)}"
        with open(self.path, "ab", opener=partial(os.open, mode=0o600)) as file:
            file.write(line.encode())

    def _records(self) -> Iterator[Any]:
        with suppress(FileNotFoundError):
            for line in dict.fromkeys(self.path.read_bytes().splitlines()):
                with suppress(ValueError):  # the line being written when a process died
                    yield json.loads(line)


class ReadLog(_Log):
    def add(self, *reads: Read) -> None:
        self._append(reads)

    def reads(self) -> list[Read]:
        return [read for record in self._records() for read in reads_from(record)]


class UseLog(_Log):
    def add(self, uses: Mapping[str, Iterable[Read]]) -> None:
        self._append({user: list(reads) for user, reads in uses.items()})

    def uses(self) -> Uses:
        uses = Uses()
        for record in self._records():
            for user, reads in record.items():
                uses.add(user, reads_from(reads))
        return uses


def reads_from(record: Iterable[list[str]]) -> list[Read]:
    """From their JSON."""
    return [Read(_WHAT[what], name, value) for what, name, value in record]


def files_in(reads: Iterable[Read]) -> set[str]:
    """Those that existed and were read, but for those that the run made itself."""
    reads = list(reads)
    written = {read.name for read in reads if read.what is What.WRITTEN}
    return {read.name for read in reads if read.what is What.FILE and read.exists} - written
