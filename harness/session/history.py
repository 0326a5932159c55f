"""What earlier runs of a project tell this one: how long cases took, and how they last passed."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from harness.devices.spec import DeviceSpec
from harness.paths import cache_dir, write_atomically
from harness.results import Result


class _Entry(NamedTuple):
    seconds: float
    passed: str  # the fingerprint, if the last run did not fail


class RunHistory:
    def __init__(self, root: Path, device: DeviceSpec) -> None:
        name = hashlib.sha256(os.fsencode(f"{root} {device.kind} {device.arch}")).hexdigest()
        self._path = cache_dir("history") / name
        self._entries = self._read()

    def seconds(self, case_id: str, unknown: float = 0.0) -> float:
        entry = self._entries.get(case_id)
        return entry.seconds if entry else unknown

    def passed(self, case_id: str) -> str:
        entry = self._entries.get(case_id)
        return entry.passed if entry else ""

    def has_held(self, result: Result) -> bool:
        """Whether no later run has failed the case, or passed it with another fingerprint."""
        return not result.fingerprint or result.fingerprint == self.passed(result.id)

    def record(self, results: Iterable[Result]) -> None:
        entries = self._read()  # another run may have ended meanwhile
        for result in results:
            if result.attempts and not result.unchanged:
                passed = result.fingerprint if result.status.acceptable else ""
                entries[result.id] = _Entry(result.seconds, passed)
        with suppress(OSError, UnicodeEncodeError):  # it only saves time, and must cost no report
            write_atomically(self._path, msgspec.msgpack.encode(entries))

    def _read(self) -> dict[str, _Entry]:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.msgpack.decode(self._path.read_bytes(), type=dict[str, _Entry])
        return {}
