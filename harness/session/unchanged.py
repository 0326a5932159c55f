"""Results that still hold, as nothing that their cases used has changed since.

For these `--changed` needs no device. All others go to one, which may still find them unchanged.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from harness.catalog.listing import CaseInfo
from harness.devices.spec import DeviceSpec
from harness.execute.verdict import as_unchanged
from harness.fleet.jobs import Rechecked
from harness.identity.reads import UNKNOWN, Read
from harness.identity.uses import EVERYONE, Uses
from harness.paths import cache_dir, write_atomically
from harness.results import Result, Status
from harness.session.history import RunHistory
from harness.session.options import Options

Recheck = Callable[[Sequence[Read]], Rechecked]


class _Kept(msgspec.Struct, array_like=True):
    result: Result  # as `--changed` reports it
    reads: frozenset[Read]  # besides those of its batch


class _KeptTogether(msgspec.Struct, array_like=True):
    """The cases of one file that were judged in one run."""

    setting: str
    reads: frozenset[Read]
    cases: dict[str, _Kept]


class KeptResults:
    def __init__(self, root: Path, options: Options, device: DeviceSpec) -> None:
        self._root = root
        self._options = device.kind, device.arch, options.include_sim_only

    def holding(
        self, cases: Iterable[CaseInfo], history: RunHistory, recheck: Recheck
    ) -> dict[str, Result]:
        """By id. A case that has since failed, with any options, runs again."""
        wanted = {case.id: case.file for case in cases}
        batches = [batch for file in set(wanted.values()) for batch in self._read(file)]
        reads: set[Read] = set()
        for batch in batches:
            batch.cases = {id: kept for id, kept in batch.cases.items() if id in wanted}
            if batch.cases:
                reads.update(batch.reads, *(kept.reads for kept in batch.cases.values()))
        if not reads:
            return {}
        setting, stale = recheck(list(reads))
        return {
            id: kept.result
            for batch in batches
            if batch.setting == setting and stale.isdisjoint(batch.reads)
            for id, kept in batch.cases.items()
            if stale.isdisjoint(kept.reads) and history.has_held(kept.result)
        }

    def keep(self, judged: Iterable[tuple[CaseInfo, Result]], uses: Uses, setting: str) -> None:
        by_file = defaultdict(list)
        for case, result in judged:
            by_file[case.file].append((case, result))
        for file, of_file in by_file.items():
            shared = uses.of(EVERYONE, str(self._root / file))
            new = _KeptTogether(setting, frozenset(shared), {})
            for case, result in of_file:
                own = uses.of(case.id, without=shared)
                recorded = uses.has(case.id) and UNKNOWN not in own and UNKNOWN not in shared
                if recorded and _would_repeat(case, result):
                    new.cases[case.id] = _Kept(_to_report(result), frozenset(own))
            batches = self._read(file)
            for batch in batches:
                for case, _ in of_file:
                    batch.cases.pop(case.id, None)
            batches = [batch for batch in (*batches, new) if batch.cases]
            with suppress(OSError, UnicodeEncodeError):  # it only saves time
                write_atomically(self._path(file), msgspec.msgpack.encode(batches))

    def _read(self, file: str) -> list[_KeptTogether]:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.msgpack.decode(self._path(file).read_bytes(), type=list[_KeptTogether])
        return []

    def _path(self, file: str) -> Path:
        name = os.fsencode(f"{self._root} {self._options} {file}")
        return cache_dir("unchanged") / hashlib.sha256(name).hexdigest()


def may_keep_results(options: Options) -> bool:
    """A stored golden shows that a case's inputs were the same twice. Other hosts keep no log."""
    return not (options.live or options.param or options.compile_only or options.ray_address)


def _would_repeat(case: CaseInfo, result: Result) -> bool:
    """Only a case that has a fingerprint is sure to run the same way again."""
    if case.suite or not case.name or not result.status.acceptable:
        return False
    return bool(result.fingerprint) or result.status is Status.SKIPPED


def _to_report(result: Result) -> Result:
    if result.status is Status.SKIPPED:
        return replace(result, device="", seconds=0.0, attempts=())
    return as_unchanged(result)
