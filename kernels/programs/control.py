"""The loops, branches and names of a generated program. Subclasses write the ops."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from kernels.programs.recipe import Block, Statement

T = TypeVar("T")
Maker = Callable[[], Block]  # it gives no statement where it does not apply

MOST_TRIPS = 5
PUSHES = "3 * n"  # more than the 8 slots of a pipe, so that freed slots are used again
_COUNTERS = "ijk"


class Choices:
    """Python promises only that `random()` stays the same in later versions."""

    def __init__(self, seed: str) -> None:
        self._random = random.Random(seed)

    def below(self, count: int) -> int:
        return int(self._random.random() * count)

    def chance(self, share: float) -> bool:
        return self._random.random() < share

    def one_of(self, items: Sequence[T]) -> T:
        return items[self.below(len(items))]

    def recent(self, items: Sequence[T]) -> T:
        """Prefers the last, so that ops depend on each other."""
        return items[-1 - min(self.below(len(items)), self.below(len(items)))]


@dataclass(frozen=True)
class Local:
    """A tile or a multi-slot buffer in scope. All of its valid elements are defined."""

    name: str
    kind: str
    slots: int = 0
    size: int = 1  # in tiles of its kind


def lines(*texts: str, needed: bool = False) -> Block:
    return tuple(Statement(text, needed=needed) for text in texts)


class Generator:
    """A program's scalars `n` and `m` are the trip counts that it is given at run time."""

    def __init__(self, choices: Choices, features: frozenset[str]) -> None:
        self.choose, self.features = choices, features
        self.scope: list[Local] = []
        self.ended: list[Local] = []  # in this top-level statement; ptoas may still hold them
        self.unread: set[str] = set()  # tiles whose last value no op has read
        self.carried: set[str] = set()  # tiles that may live on under another name
        self.counters: list[str] = []  # of the loops around the next statement
        self._conditions: list[str] = []  # of the branches around it
        self.depth = 0
        self.budget = 0  # of statements
        self.names: Counter[str] = Counter()

    def makers(self) -> list[tuple[int, Maker]]:
        """Each kind of statement, with its weight."""
        found: list[tuple[int, Maker]] = []
        if self.depth < len(_COUNTERS) and self.budget > 2:
            found.append((4 if "loops" in self.features else 2, self.loop))
            if "branches" in self.features:
                found.append((3, self.branch))
        return found

    def use_up(self, local: Local) -> Block:
        """Ops that take its value towards an output, so that a wrong value shows."""
        raise NotImplementedError

    def statement(self) -> Block:
        makers = [maker for weight, maker in self.makers() for _ in range(weight)]
        self.budget -= 1
        if not self.depth:
            self.ended = []
        while True:
            made = self.choose.one_of(makers)()
            if made:
                return made

    def statements(self, budget: int) -> Block:
        self.budget, made = budget, ()
        while self.budget > 0:
            made += self.statement()
        return made

    def nested(self, *makers: Maker) -> Block:
        """What these write. Its names end with it."""
        outer = list(self.scope)
        self.depth += 1
        made = tuple(each for maker in makers for each in maker())
        while len(self.scope) > len(outer):
            self.ended.append(self.scope.pop())
            if self.ended[-1].name in self.unread:
                made += self.use_up(self.ended[-1])
        self.depth -= 1
        self.scope = outer
        return made

    def loop(self, *makers: Maker, trips: str = "", needed: bool = False) -> Block:
        counter = _COUNTERS[len(self.counters)]
        usual = ["n", "n", "m", "m", "1, n", "0, m, 2", "1", "2", "3", *self.counters]
        if "fusable" in self.features:
            usual.remove("1")  # see `fuse_in_a_loop_of_one_trip`
        header = f"for {counter} in range({trips or self.choose.one_of(usual)}):"
        self.counters.append(counter)
        body = self.nested(self._pick_slots, *makers or self._few_statements())
        self.counters.pop()
        return (Statement(header, body, needed=needed),)

    def _pick_slots(self) -> Block:
        """An iteration uses one slot of each buffer. With two, see `prefetch_into_next_slot`."""
        picked = []
        for place, each in enumerate(self.scope):
            if each.slots:
                name = self.name("now")
                picked.append(f"{name} = slot({each.name}, {self.number_below(each.slots)})")
                self.scope[place] = Local(name, each.kind, size=each.size)
        return lines(*picked)

    def branch(self) -> Block:
        condition, otherwise = self.condition(), ()
        if "fusable" in self.features and condition in self._conditions:
            return ()  # see `fuse_in_a_repeated_branch`
        self._conditions.append(condition)
        body = self.nested(*self._few_statements())
        if self.choose.chance(0.6):
            otherwise = self.nested(*self._few_statements())
        self._conditions.pop()
        return (Statement(f"if {condition}:", body, otherwise),)

    def _few_statements(self) -> list[Maker]:
        return [self.statement] * (1 + self.choose.below(4))

    def condition(self) -> str:
        forms = ["n > 1", "m % 2 == 1", "n < m"]
        for counter in self.counters:
            forms += [f"{counter} == 0", f"{counter} % 2 == 1", f"{counter} + 1 < n"] * 2
        return self.choose.one_of(forms)

    def number_below(self, count: int) -> str:
        """Fixed, or known only at run time."""
        forms = [str(self.choose.below(count))] * 3 + [f"n % {count}"]
        for counter in self.counters:
            forms += [f"{counter} % {count}", f"({counter} + 1) % {count}"] * 2
        return self.choose.one_of(forms)

    def name(self, prefix: str) -> str:
        self.names[prefix] += 1
        return f"{prefix}{self.names[prefix]}"

    def retirable(self, kind: str) -> list[Local]:
        """Those whose memory is free after their last use."""
        owners = [each for each in self.locals_of(kind) if each.size]
        return [each for each in owners if each.name not in self.carried]

    def locals_of(self, kind: str) -> list[Local]:
        return [each for each in self.scope if each.kind == kind]

    def count_of(self, kind: str) -> int:
        return sum(each.size for each in self.locals_of(kind))

    def source(self, kind: str) -> str:
        """A tile that an op reads."""
        local = self.choose.recent(self.locals_of(kind))
        self.unread.discard(local.name)
        return self._tile_of(local)

    def target(self, kind: str, *, keeps_value: bool = False) -> str:
        """A tile that an op writes. If it can, it spares those that no op has read."""
        candidates = self.locals_of(kind)
        if not keeps_value:
            candidates = [each for each in candidates if each.name not in self.unread] or candidates
        local = self.choose.recent(candidates)
        self.unread.add(local.name)
        return self._tile_of(local)

    def all_unread(self, kind: str) -> bool:
        return all(each.name in self.unread for each in self.locals_of(kind))

    def declare(self, local: Local) -> str:
        self.scope.append(local)
        self.unread.add(local.name)
        return local.name

    def any_tile(self, kind: str) -> str:
        """For a use after which its value must still be read: a later store may hide a store."""
        return self._tile_of(self.choose.recent(self.locals_of(kind)))

    def _tile_of(self, local: Local) -> str:
        if local.slots:
            return f"slot({local.name}, {self.number_below(local.slots)})"
        return local.name

    def carry(self, kind: str) -> Block:
        """A branch that hands tiles on. For a loop that does, see `swap_tiles_in_a_loop`."""
        names = [each.name for each in self.locals_of(kind) if not each.slots]
        if len(names) < 2:
            return ()
        first = names.pop(self.choose.below(len(names)))
        second = self.choose.recent(names)
        self.carried |= {first, second}
        if self.depth and not self.counters and self.choose.chance(0.6):
            self.unread |= {first, second}
            return lines(f"{first}, {second} = {second}, {first}")
        chosen = self.declare(Local(self.name("either"), kind, size=0))
        self.unread -= {first, second}
        return lines(f"{chosen} = {first} if {self.condition()} else {second}")
