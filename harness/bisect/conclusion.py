"""From where the search stands to culprits and ranges."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from msgspec.structs import asdict

from harness.bisect.answer import Aside, Culprit, Odds, Range, Suspect
from harness.bisect.followed import FollowedCases
from harness.bisect.identify import read_listing
from harness.bisect.repository import Repository
from harness.bisect.search import Mark
from harness.reports import causes, ir_diff
from harness.reports.parameters import size
from harness.results import Result


class Conclusion:
    """Also of a search that was cut short: its open cases then end in ranges."""

    def __init__(self, followed: FollowedCases, repository: Repository) -> None:
        self._followed, self._repository = followed, repository
        self.culprits: list[Culprit] = []
        self.ranges: list[Range] = []
        self.aside = list(followed.aside)
        groups = defaultdict(list)
        for id, search_state in followed.search_states().items():
            groups[
                search_state.suspects, len(search_state.suspects) == 1 and not search_state.wanted
            ].append(id)
        place = {commit: index for index, commit in enumerate(followed.graph.order)}
        for suspects, sure in sorted(groups, key=lambda key: [place[each] for each in key[0][-1:]]):
            cases = groups[suspects, sure]
            if sure:
                self.culprits.append(self._culprit(suspects[0], cases))
            elif suspects:
                self.ranges.append(self._range(suspects, cases))
            else:
                self.aside.append(self._older(cases))

    def _culprit(self, commit: str, cases: list[str]) -> Culprit:
        result = self._smallest(commit, cases)
        parent = self._parent(result.id, commit)
        confidence, odds = min((self._odds(id, commit) for id in cases), key=lambda each: each[0])
        seen = self._followed.log.identified[result.id]
        old, new = (read_listing(seen[at].listing) if at in seen else [] for at in (parent, commit))
        changes, diff = ir_diff.compare(old, new) if old and new else ([], [])
        by_cause: dict[str, list[str]] = {}
        for each in causes.named(self._failures(commit, cases)):
            by_cause.setdefault(each.cause, []).append(each.id)
        return Culprit(
            **asdict(self._repository.describe([commit])[0]),
            cases=cases,
            parent=parent,
            files=self._repository.changed_files(parent, commit),
            result=result,
            changes=changes,
            ir_diff=diff,
            ir_note="" if diff else _no_diff(old, new),
            confidence=confidence,
            odds=odds,
            causes=by_cause,
        )

    def _parent(self, id: str, commit: str) -> str:
        """The first that is good."""
        marks, parents = self._followed.marks(id), self._followed.graph.parents[commit]
        return min(parents, key=lambda parent: marks.get(parent) is not Mark.GOOD, default="")

    def _odds(self, id: str, commit: str) -> tuple[float, Odds | None]:
        """The commit did fail, so the answer is only wrong if a parent passed by luck. Each bad
        program that was tried had its chance to, and each tells more of the rate."""
        failure, marks = self._followed.failures[id], self._followed.marks(id)
        all_counts = {at: counts for at in marks if (counts := self._followed.counts(id, at))}
        parents = [at for at in self._followed.graph.parents[commit] if marks.get(at) is Mark.GOOD]
        passes = [all_counts[at].passes for at in parents if not all_counts[at].exact]
        if failure.exact or not passes:
            return 1.0, None
        bad = {counts for at, counts in all_counts.items() if marks[at] is Mark.BAD}
        failed, runs = sum(each.failed for each in bad), sum(each.runs for each in bad)
        risk = replace(failure, failed=failed, runs=runs).risk
        odds = Odds(case=id, failed=failed, runs=runs, passes=min(passes))
        return max(0.0, 1 - len(bad) * sum(map(risk, passes))), odds

    def _range(self, suspects: Sequence[str], cases: list[str]) -> Range:
        result = self._smallest(suspects[-1], cases)
        marks = self._followed.marks(result.id)
        skipped = {
            commit: self._followed.why_skipped(result.id, commit)
            for commit in suspects
            if marks.get(commit) is Mark.SKIP
        }
        commits = [
            Suspect(**asdict(each), skipped=skipped.get(each.commit, ""))
            for each in self._repository.describe(suspects)
        ]
        return Range(cases=cases, commits=commits, result=result)

    def _older(self, cases: list[str]) -> Aside:
        message = (
            "These already fail where --bad's branch left that of --good, which was fixed later. "
            "Name a --good that is an ancestor of --bad."
        )
        result = self._smallest(self._followed.bad, cases)
        return Aside(reason="older", message=message, cases=cases, result=result)

    def _smallest(self, commit: str, cases: Sequence[str]) -> Result:
        return min(self._failures(commit, cases), key=lambda result: (size(result), result.id))

    def _failures(self, commit: str, cases: Sequence[str]) -> list[Result]:
        """At a bad commit."""
        results = []
        for id in cases:
            failure, counts = self._followed.failures[id], self._followed.counts(id, commit)
            results.append((counts and failure.match(counts)) or failure.result)
        return results


def _no_diff(old: Sequence[str], new: Sequence[str]) -> str:
    if old and new:
        return "The lowered IR is the same as the parent's: the launch or the binary changed."
    if old or new:
        return f"There is no lowered IR of {'this commit' if old else 'the parent'} to compare."
    return "This case has no lowered IR to compare."
