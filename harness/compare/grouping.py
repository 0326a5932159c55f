"""Changed cases in groups, so that one change of the compiler reads as one entry."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from harness.compare.diffs import ProgramDiffs
from harness.compare.records import ChangeGroup, Member, ProgramDiff
from harness.gate import costs
from harness.gate.changes import Pair
from harness.reports import causes
from harness.reports.parameters import size
from harness.reports.text import listed, plural
from harness.results import Result

_MOST_EXAMPLES = 30  # in a section, with a diff
_MOST_READ = 200  # pairs of programs in a section, to find the op whose operands changed
_MOST_LINES = 400  # of a diff
_UNSHOWN = "a changed program"


class Grouping:
    def __init__(self, diffs: ProgramDiffs, *, with_cycles: bool) -> None:
        self._diffs, self._with_cycles = diffs, with_cycles

    def by_cause(
        self, failures: Sequence[Result], everything: Sequence[Result], old: dict[str, Result]
    ) -> list[ChangeGroup]:
        """`old` has the results to compare with, by id."""
        groups = []
        for index, cause in enumerate(causes.group(failures, everything)):
            diff = ProgramDiff()
            if cause.lead.id in old:
                diff = self._example_diff(Pair(old[cause.lead.id], cause.lead), index)
            group = ChangeGroup(
                title=cause.label,
                extent=cause.where,
                cases=[Member(case.id, _was(old.get(case.id), case)) for case in cause.cases],
                facts=cause.patterns,
                failure=cause.lead,
                diff=diff,
            )
            groups.append(group)
        return groups

    def by_op(self, pairs: Sequence[Pair]) -> list[ChangeGroup]:
        """The change that most cases share makes the first group, and so on with the rest.

        A group is named after the changes that all its cases have.
        """
        pairs = sorted(pairs, key=_smallness)
        left = list(zip(pairs, self._changes(pairs), strict=True))
        groups: list[ChangeGroup] = []
        while left:
            counts = Counter(change for _, changes in left for change in changes)
            [(widest, _)] = counts.most_common(1)
            members = [(pair, changes) for pair, changes in left if widest in changes]
            left = [(pair, changes) for pair, changes in left if widest not in changes]
            shared = [each for each in members[0][1] if all(each in m[1] for m in members)]
            groups.append(self._group(listed(shared), [m[0] for m in members], len(groups)))
        return groups

    def _changes(self, pairs: Sequence[Pair]) -> Iterator[list[str]]:
        """The counts tell which ops run more or less often. Only the IR tells the rest."""
        read: set[tuple[str, str]] = set()
        for pair in pairs:
            digests = pair.old.program, pair.new.program
            if pair.costs and (ops := costs.changed_ops(*(each.ops for each in pair.costs))):
                yield [op.direction for op in ops]
            elif not pair.has_programs:
                yield ["no program to compare"]
            elif not pair.program_changed:
                yield ["the same program"]
            elif digests in read or len(read) < _MOST_READ:
                read.add(digests)
                yield self._diffs.of(pair).ops or [_UNSHOWN]
            else:
                yield [_UNSHOWN]

    def _group(self, title: str, pairs: Sequence[Pair], index: int) -> ChangeGroup:
        extent = causes.Cause([pair.new for pair in pairs], {}).where
        percents = [costs.cycles(*pair.costs).percent for pair in pairs if pair.costs]
        if self._with_cycles and any(percents):
            ends = dict.fromkeys(map(costs.signed, (min(percents), max(percents))))
            extent += f"; estimated cycles {' to '.join(ends)}"
        return ChangeGroup(
            title=title,
            extent=extent,
            cases=[Member(pair.new.id, "; ".join(self._effects(pair))) for pair in pairs],
            facts=[*self._effects(pairs[0]), *_counts(pairs[0])],
            diff=self._example_diff(pairs[0], index),
        )

    def _effects(self, pair: Pair) -> Iterator[str]:
        old, new = pair
        if self._with_cycles and pair.costs:
            yield from map(str, costs.differences(*pair.costs, "cycles"))
        if old.golden != new.golden and old.golden and new.golden:
            yield "its golden changed too"
        elif pair.outputs_moved:
            used = [each.tolerance_used for each in pair]
            shares = [f"{100 * each:.3g}%" for each in used if isinstance(each, float)]
            share = f", tolerance used {' → '.join(shares)}" if len(shares) == 2 else ""
            yield f"outputs moved within {new.tolerance or 'the tolerance'}{share}"

    def _example_diff(self, pair: Pair, index: int) -> ProgramDiff:
        if index >= _MOST_EXAMPLES:
            return ProgramDiff(note=f"Only the first {_MOST_EXAMPLES} groups have an IR diff.")
        diff = self._diffs.of(pair)
        if rest := len(diff.lines[_MOST_LINES:]):
            return replace(
                diff, lines=[*diff.lines[:_MOST_LINES], f"… {plural(rest, 'more line')}"]
            )
        return diff


def _smallness(pair: Pair) -> tuple[int, int, str]:
    return pair.old.cost.cycles if pair.old.cost else 0, size(pair.new), pair.new.id


def _counts(pair: Pair) -> list[str]:
    return [str(each) for each in costs.changed_counts(*pair.costs)] if pair.costs else []


def _was(old: Result | None, new: Result) -> str:
    change = f"{old.status} → {new.status}" if old else f"{new.status}, and not in the old run"
    return f"{change}: {new.reason}" if new.reason else change
