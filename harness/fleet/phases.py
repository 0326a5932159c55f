"""Which phase a job is in, and since when, in memory that a worker shares with its runner.

A message for each phase would wake the runner six times a case, while the device waits.
"""

import mmap
import os
import tempfile
import time
import weakref

from harness.execute.task import Phase

_PHASES = list(Phase)
_NUMBERS = {phase: number for number, phase in enumerate(_PHASES)}
_BYTES = 16


def _nameless_file() -> int:
    # Not os.memfd_create: conda's Python is built without it.
    with tempfile.TemporaryFile() as file:
        os.write(file.fileno(), bytes(_BYTES))
        return os.dup(file.fileno())


class SharedPhase:
    def __init__(self, descriptor: int | None = None) -> None:
        """The worker's is made from the descriptor of the runner's."""
        self.descriptor = _nameless_file() if descriptor is None else descriptor
        weakref.finalize(self, os.close, self.descriptor)
        self._words = memoryview(mmap.mmap(self.descriptor, _BYTES)).cast("Q")

    def begin(self) -> None:
        self._words[1] = False
        self.enter(Phase.START)

    def enter(self, phase: Phase) -> None:
        # In one word, so that no phase is ever read with the time of another.
        self._words[0] = time.monotonic_ns() // 1000 * len(_PHASES) + _NUMBERS[phase]
        if phase is Phase.RUN:
            self._words[1] = True

    def read(self) -> tuple[Phase, float]:
        """With the `time.monotonic` of its start."""
        microseconds, number = divmod(self._words[0], len(_PHASES))
        return _PHASES[number], microseconds / 1e6

    @property
    def phase(self) -> Phase:
        return self.read()[0]

    @property
    def launched(self) -> bool:
        return bool(self._words[1])
