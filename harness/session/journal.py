"""Results on disk as they arrive, so that `--resume` can finish a run that was killed."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from harness.errors import UsageError
from harness.fleet.shipping import project_files
from harness.paths import cache_dir, write_atomically
from harness.reports.text import to_json
from harness.results import DeviceInfo, Result, Status


class _Head(msgspec.Struct, tag=True):
    setting: str  # whatever must not change before the run is resumed


class _Line(msgspec.Struct, tag=True):
    result: Result
    device: DeviceInfo | None = None  # with the first result from it


class Journal:
    """One JSON record a line, in a file named after the command."""

    def __init__(self, command: object, setting: str, *, resume: bool) -> None:
        name = hashlib.sha256(repr(command).encode()).hexdigest()
        self._path = cache_dir("journals") / f"{name}.jsonl"
        lines = self._read(setting) if resume else []
        self.earlier = {line.result.id: line.result for line in lines}
        self.devices = {line.device.name: line.device for line in lines if line.device}
        write_atomically(self._path, _encoded([_Head(setting), *lines]))
        self._file = self._path.open("ab", buffering=0)

    def add(self, result: Result, device: DeviceInfo | None) -> None:
        if result.status is not Status.NOT_RUN:
            new = device if device and device.name not in self.devices else None
            self.devices.update({new.name: new} if new else {})
            with suppress(OSError):  # on a full disk the run goes on; --resume would redo the case
                self._file.write(_encoded([_Line(result, new)]))

    def close(self, *, finished: bool) -> None:
        self._file.close()
        if finished:
            self._path.unlink(missing_ok=True)

    def _read(self, setting: str) -> list[_Line]:
        if not self._path.exists():
            raise UsageError(
                "--resume: no unfinished run has these cases and options; run without --resume"
            )
        head, *texts = self._path.read_bytes().splitlines() or [b""]
        if head != to_json(_Head(setting)):
            raise UsageError(
                "--resume: the project or the toolchain has changed since that run began, so its "
                "results no longer hold; run without --resume"
            )
        lines = []
        for text in texts:
            with suppress(msgspec.DecodeError):  # the line being written when the run died
                lines.append(msgspec.json.decode(text, type=_Line))
        return lines


def project_state(root: Path) -> str:
    """Changes with any edit to the project's code, kernels, data or goldens."""
    digest = hashlib.sha256()
    for file in project_files(root):
        if file.suffix in (".py", ".pto", ".safetensors", ".npy", ".bin", ".cpp", ".h", ".flags"):
            status = os.stat(file)  # noqa: PTH116
            digest.update(os.fsencode(f"{file} {status.st_size} {status.st_mtime_ns}\n"))
    return digest.hexdigest()


def _encoded(records: Iterable[_Head | _Line]) -> bytes:
    return b"".join(to_json(record) + b"\n" for record in records)
