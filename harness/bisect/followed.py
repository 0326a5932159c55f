"""The cases that a bisect follows, and what the verdicts so far say of each commit."""

from collections import defaultdict
from functools import lru_cache

from harness.bisect.answer import Aside, Reason
from harness.bisect.evidence import Failure, RunCounts
from harness.bisect.search import CommitGraph, Mark, SearchState
from harness.bisect.verdict_log import VerdictLog
from harness.reports import causes
from harness.results import Result


class FollowedCases:
    """Other threads add to the log and to `failures` at any time, so loops take copies."""

    def __init__(self, graph: CommitGraph, good: str, log: VerdictLog) -> None:
        self.graph, self.good, self.log = graph, good, log
        self.failures: dict[str, Failure] = {}  # by case: how it fails at the bad end
        self.aside: list[Aside] = []
        self._doubted: dict[str, set[str]] = defaultdict(set)  # by case: parents of its culprit
        # Many cases have the same marks.
        self._search_state = lru_cache(256)(lambda marks: graph.search_state(dict(marks)))

    @property
    def bad(self) -> str:
        return self.graph.tip

    def search_states(self) -> dict[str, SearchState]:
        return {
            id: self._search_state(frozenset(self.marks(id).items())) for id in list(self.failures)
        }

    def marks(self, id: str) -> dict[str, Mark]:
        marks = dict.fromkeys(list(self.log.skipped), Mark.SKIP)
        failure = self.failures.get(id)
        if failure is not None:
            for commit, found in list(self.log.identified[id].items()):
                mark = failure.mark(self.log.counts(found), self.passes_needed(id, commit))
                if mark is not None:
                    marks[commit] = mark
        return marks | {self.bad: Mark.BAD}

    def counts(self, id: str, commit: str) -> RunCounts | None:
        found = self.log.identified[id].get(commit)
        return self.log.counts(found) if found else None

    def open_at(self, commit: str) -> dict[str, Failure]:
        """The cases for which this commit still matters."""
        cases = {}
        for id, state in self.search_states().items():
            failure = self.failures.get(id)
            matters = commit == self.good or commit in state.wanted or commit in state.borders
            if failure is not None and matters and commit not in self.marks(id):
                cases[id] = failure
        return cases

    def why_skipped(self, id: str, commit: str) -> str:
        counts = self.counts(id, commit)
        if counts is not None and counts.failures:
            result = counts.failures[0]
            return f"{causes.label(result)}: {causes.message(result)}"
        skipped = self.log.skipped.get(commit)
        return skipped.why if skipped else ""

    def passes_needed(self, id: str, commit: str) -> int:
        failure = self.failures.get(id)
        if failure is None:
            return 0
        if commit in self._doubted[id]:
            return 2 * failure.passes_needed
        return failure.passes_needed

    def doubt_parents_of_culprits(self) -> None:
        """If any bad commit passed by luck, the search ends just after it. So look twice there."""
        for id, state in self.search_states().items():
            if self.failures[id].flaky and state.suspects and not state.wanted:
                self._doubted[id].update(self.graph.parents[state.suspects[0]])

    def set_aside(self, reason: Reason, message: str, id: str, result: Result | None) -> None:
        self.failures.pop(id, None)
        for aside in self.aside:
            if aside.message == message:
                aside.cases.append(id)
                return
        self.aside.append(Aside(reason=reason, message=message, cases=[id], result=result))
