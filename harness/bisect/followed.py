"""The cases that a bisect follows, and what the verdicts so far say of each commit."""

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

from harness.bisect.answer import Aside, Reason
from harness.bisect.evidence import Failure, RunCounts
from harness.bisect.search import CommitGraph, Mark, SearchState
from harness.bisect.verdict_log import VerdictLog
from harness.failures import cause_key
from harness.reports import causes
from harness.results import Result

_FEW_CASES = 20  # to follow them all at every commit costs less than one more round


class FollowedCases:
    """Other threads add to the log and to `failures` at any time, so loops take copies."""

    def __init__(self, graph: CommitGraph, good: str, log: VerdictLog) -> None:
        self.graph, self.good, self.log = graph, good, log
        self.failures: dict[str, Failure] = {}  # by case: how it fails at the bad end
        self.aside: list[Aside] = []
        self._doubted: dict[str, set[str]] = defaultdict(set)  # by case: parents of its culprit
        self._leaders: dict[str, str] = {}  # by case: the one whose search it waits for
        # Many cases have the same marks.
        self._search_state = lru_cache(256)(lambda marks: graph.search_state(dict(marks)))

    @property
    def bad(self) -> str:
        return self.graph.tip

    def search_states(self) -> dict[str, SearchState]:
        return {
            id: self._search_state(frozenset(self.marks(id).items())) for id in list(self.failures)
        }

    def choose_leaders(self) -> None:
        """Cases with one cause mostly have one culprit. One searches, and the others check it."""
        if len(self.failures) <= _FEW_CASES:
            return
        by_cause = defaultdict(list)
        for id, failure in self.failures.items():
            if failure.exact:
                by_cause[cause_key(failure.result)].append(id)
        for cases in by_cause.values():
            leader = min(cases, key=lambda id: self.failures[id].result.seconds)
            self._leaders.update((id, leader) for id in cases if id != leader)

    def searching(self) -> dict[str, SearchState]:
        """Of the cases that neither wait for a leader nor have its answer to check."""
        states = self.search_states()
        return {id: state for id, state in states.items() if self._to_check(id, states) is None}

    def commits_to_check(self) -> list[str]:
        """Where leaders have ended."""
        states = self.search_states()
        return sorted({commit for id in states for commit in self._to_check(id, states) or ()})

    def _to_check(self, id: str, states: Mapping[str, SearchState]) -> set[str] | None:
        """Empty while its leader searches. None once the case is on its own."""
        leader = states.get(self._leaders.get(id, ""))
        if leader is None:
            return None
        if leader.wanted:
            return set()
        if len(leader.suspects) != 1:
            return None
        [culprit] = leader.suspects
        return {culprit, *self.graph.parents[culprit]} & states[id].wanted or None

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
        states = self.search_states()
        for id, state in states.items():
            failure, commits = self.failures.get(id), self._to_check(id, states)
            if commits is None:
                matters = commit in state.wanted or commit in state.borders
            else:
                matters = commit in commits
            matters = matters or commit == self.good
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
