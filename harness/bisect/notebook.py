"""All that bisects with one setting have learnt, on disk as it arrives: the way to resume."""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from harness.identity.log import ReadLog
from harness.identity.reads import Read, changed
from harness.paths import cache_dir, write_atomically
from harness.reports.text import to_json
from harness.results import Kind, Result


class Sighting(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    """What a commit makes of a case."""

    commit: str
    case: str
    sample: str  # the same for commits that must end the same: same program, same launch
    exact: bool  # one run settles it
    listing: str = ""  # names its lowered IR
    early: Result | None = None  # the outcome, if it never gets as far as a device


class Ran(msgspec.Struct, frozen=True, tag=True):
    sample: str
    result: Result


class Unfit(msgspec.Struct, frozen=True, tag=True):
    commit: str
    why: str
    log: str = ""


Entry = Sighting | Ran | Unfit


class Notebook:
    """Thread-safe for writing. Entries are only ever added, so reading needs no lock."""

    def __init__(self, setting: object, reads: Sequence[Read], *, fresh: bool) -> None:
        name = hashlib.sha256(ascii(setting).encode()).hexdigest()
        self._path = cache_dir("bisect/notebooks") / f"{name}.jsonl"
        self._lock = threading.Lock()
        self._entries: list[Entry] = []
        self.sightings: dict[str, dict[str, Sighting]] = defaultdict(dict)  # by case and commit
        self.runs: dict[str, list[Result]] = defaultdict(list)  # by sample
        self.unfit: dict[str, Unfit] = {}
        # What the verdicts depend on besides the commits, which are checked out in the cache.
        self.read_log = ReadLog(self._path.with_suffix(".reads.jsonl"))
        earlier = self.read_log.reads()
        if fresh or not earlier or changed(earlier):
            self._path.unlink(missing_ok=True)
            self.read_log.remove()
        self.read_log.add(*reads)
        self._path.touch()
        for line in self._path.read_bytes().splitlines():
            with suppress(msgspec.DecodeError):  # the line being written when a bisect died
                self._learn(msgspec.json.decode(line, type=Entry))

    def add(self, entry: Entry) -> None:
        with self._lock, self._path.open("ab", buffering=0) as file:
            file.write(_line(entry))
            self._learn(entry)

    def conclude(self) -> None:
        """Forget what the machine may have caused. The next bisect tries that again."""
        with self._lock:
            write_atomically(self._path, b"".join(map(_line, filter(_lasts, self._entries))))

    def _learn(self, entry: Entry) -> None:
        self._entries.append(entry)
        match entry:
            case Sighting():
                self.sightings[entry.case][entry.commit] = entry
            case Ran():
                self.runs[entry.sample].append(entry.result)
            case Unfit():
                self.unfit[entry.commit] = entry


def _line(entry: Entry) -> bytes:
    return b"\n" + to_json(entry)  # the newline goes first, to part it from a line cut short


def _lasts(entry: Entry) -> bool:
    if isinstance(entry, Ran):
        return not any(each.kind in (Kind.TIMEOUT, Kind.CRASH) for each in entry.result.findings)
    return isinstance(entry, Sighting) and entry.early is None
