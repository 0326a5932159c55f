"""What a commit makes of a case, where another commit with the same templates has shown it.

In a history of templates, most commits change nothing that a given case uses.
"""

import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from harness.bisect.verdict_log import CaseAtCommit
from harness.catalog.listing import CaseInfo
from harness.identity.reads import Read
from harness.session.unchanged import Recheck


class _Known(NamedTuple):
    setting: str
    reads: frozenset[Read]
    found: CaseAtCommit


class KnownPrograms:
    """Thread-safe. It is for one project, which must not change meanwhile."""

    def __init__(self) -> None:
        self._known: dict[str, list[_Known]] = defaultdict(list)  # by case
        self._lock = threading.Lock()

    def add(self, found: CaseAtCommit, setting: str, reads: frozenset[Read]) -> None:
        with self._lock:
            self._known[found.case].append(_Known(setting, reads, found))

    def at(self, commit: str, cases: Sequence[CaseInfo], recheck: Recheck) -> list[CaseAtCommit]:
        with self._lock:
            candidates = [known for case in cases for known in self._known[case.id]]
        if not candidates:
            return []
        setting, stale = recheck(list({read for known in candidates for read in known.reads}))
        holding = {
            known.found.case: known.found
            for known in candidates
            if known.setting == setting and stale.isdisjoint(known.reads)
        }
        return [replace(found, commit=commit) for found in holding.values()]
