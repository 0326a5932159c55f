"""Results on disk as they arrive, so that `--resume` can finish a run that was killed."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from harness.errors import UsageError
from harness.identity.log import ReadLog
from harness.identity.reads import changed
from harness.paths import cache_dir, write_atomically
from harness.reports.text import to_json
from harness.results import DeviceInfo, Result, Status
from harness.session.provenance import GitState


class _Head(msgspec.Struct, tag=True):
    read_log: str  # the name of the file, beside the journal, that lists what the run has read
    git: GitState  # when the run first began


class _Line(msgspec.Struct, tag=True):
    result: Result
    device: DeviceInfo | None = None  # with the first result from it


class Journal:
    """One JSON record a line, in a file named after the command."""

    def __init__(self, command: object, read_log: ReadLog, git: GitState, *, resume: bool) -> None:
        name = hashlib.sha256(repr(command).encode()).hexdigest()
        self._path = cache_dir("journals") / f"{name}.jsonl"
        self._read_log = read_log
        self.git, lines = git, list[_Line]()
        head, texts = self._read()
        if resume:
            lines = self._take_over(head, texts, read_log)
        self.earlier = {line.result.id: line.result for line in lines}
        self.devices = {line.device.name: line.device for line in lines if line.device}
        write_atomically(self._path, _encoded([_Head(read_log.path.name, self.git), *lines]))
        if resume and head is not None:  # otherwise its run may still be going
            ReadLog(self._path.with_name(head.read_log)).remove()
        self._file = self._path.open("ab", buffering=0)

    def add(self, result: Result, device: DeviceInfo | None) -> None:
        """`device` is given with the first result from it."""
        if result.status is Status.NOT_RUN:
            return
        if device is not None:
            self.devices[device.name] = device
        with suppress(OSError):  # on a full disk the run goes on; --resume would redo the case
            self._file.write(_encoded([_Line(result, device)]))

    def close(self, *, finished: bool) -> None:
        self._file.close()
        if finished:
            self._path.unlink(missing_ok=True)
            self._read_log.remove()

    def _read(self) -> tuple[_Head | None, list[bytes]]:
        try:
            head, _, rest = self._path.read_bytes().partition(b"\n")
            return msgspec.json.decode(head, type=_Head), rest.splitlines()
        except (FileNotFoundError, msgspec.DecodeError):
            return None, []

    def _take_over(self, head: _Head | None, texts: list[bytes], read_log: ReadLog) -> list[_Line]:
        reads = ReadLog(self._path.with_name(head.read_log)).reads() if head else []
        if head is None or not reads:
            raise UsageError(
                "--resume: no unfinished run has these cases and options; run without --resume"
            )
        if stale := changed(reads):
            raise UsageError(
                f"--resume: {stale[0]} has changed since that run began, so its results no longer "
                "hold; run without --resume"
            )
        read_log.add(*reads)
        self.git = head.git.followed_by(self.git)
        lines = []
        for text in texts:
            with suppress(msgspec.DecodeError):  # the line being written when the run died
                lines.append(msgspec.json.decode(text, type=_Line))
        return lines


def _encoded(records: Iterable[_Head | _Line]) -> bytes:
    return b"".join(to_json(record) + b"\n" for record in records)
