"""All that the gate was given, case by case. Each rule reads it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.gate.case_results import CaseResults, Key
from harness.gate.changes import Changes, not_run_before
from harness.gate.policy import Policy
from harness.reports.verdict import (
    JudgedCase,
    ResultsFile,
)
from harness.results import Run, Status


@dataclass(frozen=True)
class Submission:
    sources: Sequence[ResultsFile]
    baseline: Sequence[ResultsFile]
    now: Mapping[Key, CaseResults]
    before: Mapping[Key, CaseResults]
    entries: Sequence[JudgedCase]
    changes: Changes
    policy: Policy
    allow_sim: bool

    @cached_property
    def archs(self) -> set[str]:
        return {entry.arch for entry in self.entries}

    @cached_property
    def proven(self) -> dict[Key, CaseResults]:
        """The cases that passed on devices that count. A known failure proves nothing."""
        return {
            key: found
            for key, found in self.now.items()
            if found.worst.status is Status.PASSED and (found.hardware or self.allow_sim)
        }

    def name(self, key: Key, remark: str = "") -> str:
        arch = f" on {key[1]}" if len(self.archs) > 1 else ""
        return f"{key[0]}{arch}{remark and ' — '}{remark}"

    def files(self, test: Callable[[Run], object]) -> list[str]:
        return [source.name for source in self.sources if test(source.run)]

    def pairs(self) -> Iterator[tuple[Key, CaseResults, CaseResults]]:
        for key, found in self.now.items():
            if found.ran and (old := self.before.get(key)) and old.ran:
                yield key, found, old

    def not_run_before(self, test: Callable[[Run], bool]) -> Iterator[tuple[Key, str]]:
        """By the runs that pass `test`: no others can give a cost, or a time."""
        if self.baseline:
            new, old = ([s for s in side if test(s.run)] for side in (self.sources, self.baseline))
            yield from not_run_before(new, old, self.now, self.before)
