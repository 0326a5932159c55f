"""Where the culprit can be, and which commits to try next. Pure: no git, no devices."""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

MAX_COMMITS = 100_000


class Mark(StrEnum):
    GOOD = "good"
    BAD = "bad"
    SKIP = "skip"


@dataclass(frozen=True)
class SearchState:
    """What is left of one case's search. It is over when nothing is `wanted`."""

    suspects: tuple[str, ...]  # oldest first; none if the failure is older than the range
    wanted: frozenset[str] = frozenset()  # commits whose mark would tell more
    borders: frozenset[str] = frozenset()  # untried parents of suspects, taken to be good


class CommitGraph:
    """The commits that lead to `tip` and not to a good end. Their parents may lie outside."""

    def __init__(self, parents: Mapping[str, Sequence[str]], tip: str) -> None:
        self.parents, self.tip = parents, tip
        self.order = list(self._tree(tip, parents))
        self._place = {commit: place for place, commit in enumerate(self.order)}

    def search_state(self, marks: Mapping[str, Mark]) -> SearchState:
        """The tip must be marked bad."""
        good = [commit for commit, mark in marks.items() if mark is Mark.GOOD]
        older = self._ancestors(
            parent for commit in good for parent in self.parents.get(commit, ())
        )
        # A failure that a later good commit is rid of is not the one at the tip.
        search_state = self._narrow(marks, self.parents.keys() - older - set(good))
        before = {marks.get(parent) for parent in self.parents[search_state.suspects[0]]}
        if search_state.wanted or Mark.BAD not in before or Mark.GOOD in before:
            return search_state
        # This line of work had the failure from its start, so look for where it met a good one.
        return self._narrow(marks, self._descendants(set(good) - older))

    def choose(self, search_states: Collection[SearchState], width: int) -> list[str]:
        """Up to `width` commits that leave the fewest suspects, the most telling first."""
        settling = [
            search_state.wanted.difference(search_state.suspects) for search_state in search_states
        ]
        chosen = sorted(frozenset().union(*settling))[:width]
        while len(chosen) < width and (
            more := self._spread(search_states, set(chosen), width - len(chosen))
        ):
            chosen += more
        # A culprit's parents must be tried too, and a spare device saves a round for that.
        borders = {
            commit
            for search_state in search_states
            if search_state.wanted
            for commit in search_state.borders
        }
        return (chosen + sorted(borders - set(chosen)))[:width]

    def _narrow(self, marks: Mapping[str, Mark], possible: set[str]) -> SearchState:
        bad = [commit for commit in possible if marks.get(commit) is Mark.BAD]
        if not bad:
            return SearchState(())
        inside = self._ancestors([min(bad, key=self._place.__getitem__)]) & possible
        borders = {parent for commit in inside for parent in self.parents[commit]} - inside
        untried = frozenset(borders - marks.keys())
        wanted = frozenset(inside - marks.keys())
        if not wanted:
            wanted = untried if len(inside) == 1 else self._next_after_skips(inside, marks)
        return SearchState(tuple(sorted(inside, key=self._place.__getitem__)), wanted, untried)

    def _next_after_skips(self, suspects: set[str], marks: Mapping[str, Mark]) -> frozenset[str]:
        """The next commits, on other branches, after skipped suspects. A good one clears them."""
        hidden = {commit for commit in suspects if marks[commit] is Mark.SKIP}
        following: set[str] = set()
        for commit in self.order:
            if not hidden.isdisjoint(self.parents[commit]):
                (hidden if marks.get(commit) is Mark.SKIP else following).add(commit)
        return frozenset(following - marks.keys())

    def _spread(
        self, search_states: Collection[SearchState], chosen: set[str], room: int
    ) -> list[str]:
        """Skipped commits part the suspects too, which keeps probes off a stretch of them."""
        pieces = [
            piece
            for search_state in search_states
            for piece in _pieces(
                self._tree(search_state.suspects[-1], set(search_state.suspects)),
                search_state.wanted - chosen,
            )
        ]
        shares = _apportion([len(piece) for piece in pieces], room)
        cuts = {
            commit
            for piece, share in zip(pieces, shares, strict=True)
            if share
            for commit in _even_cuts(piece, share)
        }
        return _middle_first(sorted(cuts, key=self._place.__getitem__))

    def _tree(self, top: str, among: Collection[str]) -> dict[str, str]:
        """Each commit with the child through which it is first reached. Parents come first."""
        tree, seen = {}, {top}
        stack = [(top, "", iter(self.parents[top]))]
        while stack:
            commit, child, parents = stack[-1]
            if parent := next((p for p in parents if p in among and p not in seen), None):
                seen.add(parent)
                stack.append((parent, commit, iter(self.parents[parent])))
            else:
                tree[commit] = child
                stack.pop()
        return tree

    def _ancestors(self, commits: Iterable[str]) -> set[str]:
        """With the commits themselves."""
        found, stack = set(), list(commits)
        while stack:
            if (commit := stack.pop()) not in found:
                found.add(commit)
                stack.extend(self.parents.get(commit, ()))
        return found

    def _descendants(self, commits: set[str]) -> set[str]:
        found = set(commits)
        for commit in self.order:
            if not found.isdisjoint(self.parents[commit]):
                found.add(commit)
        return found - commits


def _pieces(tree: Mapping[str, str], untried: Collection[str]) -> list[dict[str, str]]:
    """The subtrees in which only the top commit has been tried."""
    tops: dict[str, str] = {}
    for commit in reversed(list(tree)):
        tops[commit] = tops[tree[commit]] if commit in untried else commit
    pieces: dict[str, dict[str, str]] = defaultdict(dict)
    for commit, child in tree.items():
        pieces[tops[commit]][commit] = child
    return [piece for piece in pieces.values() if len(piece) > 1]


def _apportion(sizes: Sequence[int], probes: int) -> list[int]:
    """Each probe goes where the parts are largest."""
    shares = [0] * len(sizes)
    heap = sorted((-float(size), index) for index, size in enumerate(sizes))
    for _ in range(min(probes, sum(sizes) - len(sizes))):
        index = heap[0][1]
        shares[index] += 1
        heapq.heapreplace(heap, (-sizes[index] / (shares[index] + 1), index))
    return shares


def _even_cuts(tree: Mapping[str, str], count: int) -> list[str]:
    """At most `count` commits that make the largest part of a tree as small as can be."""
    limits = range(1, len(tree) + 1)
    least = bisect_left(limits, True, key=lambda limit: len(_cuts(tree, limit)) <= count)
    return _cuts(tree, limits[least])


def _cuts(tree: Mapping[str, str], limit: int) -> list[str]:
    """The fewest cuts that leave no part above `limit`: cut off the heaviest branch first."""
    below: dict[str, list[tuple[int, str]]] = defaultdict(list)
    cuts = []
    for commit, child in tree.items():
        branches = sorted(below.pop(commit, ()))
        size = 1 + sum(weight for weight, _ in branches)
        while size > limit:
            weight, top = branches.pop()
            cuts.append(top)
            size -= weight
        below[child].append((size, commit))
    return cuts


def _middle_first(commits: Sequence[str]) -> list[str]:
    """When builds must queue, the early ones then make many of the later ones needless."""
    ordered, spans = [], [commits]
    for span in spans:
        if span:
            middle = len(span) // 2
            ordered.append(span[middle])
            spans += [span[:middle], span[middle + 1 :]]
    return ordered
