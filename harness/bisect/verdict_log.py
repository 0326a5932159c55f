"""All that bisects with one setting have learnt, on disk as it arrives: the way to resume."""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from harness.bisect.cost_limit import CostLimit
from harness.bisect.evidence import RunCounts
from harness.identity.log import ReadLog
from harness.identity.reads import Read, changed
from harness.paths import cache_dir, write_atomically
from harness.reports.text import to_json
from harness.results import Kind, Result


class CaseAtCommit(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    """What a commit makes of a case."""

    commit: str
    case: str
    sample: str  # its fingerprint, if it has one: commits that share it must end the same
    exact: bool  # one run settles it
    listing: str = ""  # names its lowered IR
    only_ran: bool = False  # it passed at a bad end, so no listing was made
    early: Result | None = None  # the outcome, if it never gets as far as a device


class SampleRun(msgspec.Struct, frozen=True, tag=True):
    sample: str
    result: Result


class SkippedCommit(msgspec.Struct, frozen=True, tag=True):
    commit: str
    why: str
    log: str = ""


Entry = CaseAtCommit | SampleRun | SkippedCommit


class VerdictLog:
    """Thread-safe for writing. Entries are only ever added, so reading needs no lock."""

    def __init__(
        self,
        setting: object,
        reads: Sequence[Read],
        *,
        bad: str,
        fresh: bool,
        on_cards: bool,
        cost_limit: CostLimit | None = None,
    ) -> None:
        name = hashlib.sha256(ascii(setting).encode()).hexdigest()
        self._path = cache_dir("bisect/verdicts") / f"{name}.jsonl"
        self._on_cards = on_cards
        self.cost_limit = cost_limit  # applied on reading, so that the file serves any limit
        self._lock = threading.Lock()
        self._entries: list[Entry] = []
        self._counts: dict[tuple[str, bool, int], RunCounts] = {}
        # By case, then by commit.
        self.identified: dict[str, dict[str, CaseAtCommit]] = defaultdict(dict)
        self.runs: dict[str, list[Result]] = defaultdict(list)  # by sample
        self.skipped: dict[str, SkippedCommit] = {}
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
                entry = msgspec.json.decode(line, type=Entry)
                if isinstance(entry, CaseAtCommit) and entry.only_ran:
                    # A culprit's IR diff may need this commit, unless the case is not followed.
                    needs_listing = entry.commit != bad or cost_limit is not None
                    if needs_listing:
                        continue
                self._learn(entry)

    def add(self, entry: Entry) -> None:
        with self._lock, self._path.open("ab", buffering=0) as file:
            file.write(_line(entry))
            self._learn(entry)

    def counts(self, found: CaseAtCommit) -> RunCounts:
        """Commits that share a sample get the same object, until it has run again."""
        results = [found.early] if found.early else list(self.runs[found.sample])
        key = (found.sample, found.exact, len(results))
        if key not in self._counts:
            if self.cost_limit:
                results = list(map(self.cost_limit.judged, results))
            self._counts[key] = RunCounts(results, exact=found.exact, on_cards=self._on_cards)
        return self._counts[key]

    def conclude(self) -> None:
        """Forget what the machine may have caused. The next bisect tries that again."""
        with self._lock:
            write_atomically(self._path, b"".join(map(_line, filter(_lasts, self._entries))))

    def _learn(self, entry: Entry) -> None:
        self._entries.append(entry)
        match entry:
            case CaseAtCommit():
                self.identified[entry.case][entry.commit] = entry
            case SampleRun():
                self.runs[entry.sample].append(entry.result)
            case SkippedCommit():
                self.skipped[entry.commit] = entry


def _line(entry: Entry) -> bytes:
    return b"\n" + to_json(entry)  # the newline goes first, to part it from a line cut short


def _lasts(entry: Entry) -> bool:
    if isinstance(entry, SampleRun):
        doubtful = (Kind.TIMEOUT, Kind.CRASH, Kind.COMPILE_ERROR)
        return not any(each.kind in doubtful for each in entry.result.findings)
    return isinstance(entry, CaseAtCommit) and entry.early is None
