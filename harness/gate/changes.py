"""Each case's result beside its earlier one, where their programs and costs can be compared."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from harness.gate.case_results import CaseResults, Key, arch_of
from harness.gate.costs import changed_counts
from harness.reports import causes, wording
from harness.reports.verdict import ProgramCount, ResultsFile
from harness.results import Cost, Result, Status


class Pair(NamedTuple):
    """Both come from cards, or both from one level of the simulator."""

    old: Result
    new: Result

    @property
    def has_programs(self) -> bool:
        return bool(self.old.program and self.new.program)

    @property
    def program_changed(self) -> bool:
        return self.has_programs and self.old.program != self.new.program

    @property
    def work_changed(self) -> bool:
        """The same program does other work with another grid or other arguments."""
        return self.program_changed or bool(self.costs and changed_counts(*self.costs))

    @property
    def same_kernel(self) -> bool:
        """Both had one program and wrote the same, as far as they got."""
        return (self.old.program, self.old.outputs) == (self.new.program, self.new.outputs)

    @property
    def outputs_moved(self) -> bool:
        """Both passed against one golden, with different values."""
        old, new = self
        alike = old.status is new.status is Status.PASSED and old.golden == new.golden
        return alike and bool(old.outputs and new.outputs) and old.outputs != new.outputs

    @property
    def costs(self) -> tuple[Cost, Cost] | None:
        """A kernel that was wrong may have left out work, so a fix is never costlier."""
        if self.old.cost and self.new.cost and self.old.status is self.new.status:
            return self.old.cost, self.new.cost
        return None


class Changes:
    def __init__(
        self,
        sources: Sequence[ResultsFile],
        baseline: Sequence[ResultsFile],
        now: Mapping[Key, CaseResults],
        before: Mapping[Key, CaseResults],
    ) -> None:
        self.pairs = {
            key: pair
            for key, found in now.items()
            if key in before and (pair := _pair(before[key], found))
        }
        versions = {
            (each.run.provenance.harness, each.run.provenance.simulator)
            for each in (*sources, *baseline)
            if any(case.cost for case in each.run.cases)
        }
        self.same_harness = len(versions) < 2
        self.same_cost_model = self.same_harness or self._unchanged_cases_cost_the_same()

    def programs(self) -> ProgramCount:
        pairs = [pair for pair in self.pairs.values() if pair.has_programs]
        return ProgramCount(sum(pair.program_changed for pair in pairs), len(pairs))

    def _unchanged_cases_cost_the_same(self) -> bool:
        """Most releases leave the cost model alone. The cases that did not change show it."""
        agree = [
            pair.costs[0].cycles == pair.costs[1].cycles
            for pair in self.pairs.values()
            if pair.costs and not pair.program_changed and pair.old.golden == pair.new.golden
        ]
        return bool(agree) and all(agree)


def not_run_before(
    sources: Sequence[ResultsFile],
    baseline: Sequence[ResultsFile],
    now: Mapping[Key, CaseResults],
    before: Mapping[Key, CaseResults],
) -> Iterator[tuple[Key, str]]:
    """Sound cases that the baseline did not run, and why. Those that are surely new are not."""
    gaps = {arch: _selection_gap(sources, baseline, arch) for arch in {arch for _, arch in now}}
    for (case_id, arch), found in now.items():
        if not found.acceptable:
            continue
        old = before.get((case_id, arch))
        if old:
            if not (old.ran or old.skipped):
                yield (case_id, arch), causes.message(old.worst)
        elif (case_id.partition("::")[0], arch) in before:
            yield (case_id, arch), "its file did not load"
        elif gaps[arch]:
            yield (case_id, arch), gaps[arch]


def _selection_gap(
    sources: Sequence[ResultsFile], baseline: Sequence[ResultsFile], arch: str
) -> str:
    new, old = (
        {wording.filters(each.run.provenance) for each in files if arch_of(each.run) == arch}
        for files in (sources, baseline)
    )
    if not old:
        return f"no run for {arch}"
    return "" if "" in old or new <= old else "not selected"


def _pair(old: CaseResults, now: CaseResults) -> Pair | None:
    """The simulator's come first, as they have a cost."""
    for olds, news in ((old.simulated, now.simulated), (old.hardware, now.hardware)):
        for was in olds:
            for result in news:
                if was.level == result.level or not (was.level and result.level):
                    return Pair(was, result)
    return None
