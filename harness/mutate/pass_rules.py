"""A mutant of a pass is a rule: one kind of edit, and the places of any program that get it."""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from harness.mutate.mutants import in_turns

Facts = tuple[tuple[str, str], ...]  # each is a name and a value


class Fault(StrEnum):
    DROPPED_FLAG = "dropped flag"
    DROPPED_BARRIER = "dropped barrier"
    WAIT_MOVED_IN = "wait moved in"
    WAIT_MOVED_OUT = "wait moved out"
    REUSED_EVENT = "reused event id"
    OVERLAID_TILE = "overlaid tile"


# The forms that an edit can take.
VARIANTS = {
    Fault.WAIT_MOVED_IN: ("to its start", "to its end"),
    Fault.WAIT_MOVED_OUT: ("to before it", "to behind it", "to before it, with its set"),
    Fault.OVERLAID_TILE: ("wholly", "by half", "by one block"),
}
OCCURRENCES = {
    "every": slice(None),
    "the first": slice(1),
    "the second": slice(1, 2),
    "the last": slice(-1, None),
}
_NESTINGS = (("depth", "0"), ("depth", "1"), ("depth", "2"), ("in", "loop"), ("in", "branch"))
_TRIES = 50  # for each rule, as a small selection has only few


class Site(NamedTuple):
    """A place in a program where an edit is possible."""

    fault: Fault
    subject: Facts  # its pipes or its memory, and the ops next to it
    nesting: Facts
    ops: tuple[int, ...]  # to edit, by their position in a walk of the module
    target: int = 0  # the position of a loop or branch, an event id, or a distance in bytes


@dataclass(frozen=True)
class Rule:
    fault: Fault
    variant: str
    conditions: Facts
    occurrence: str  # among the sites of one program that meet the conditions

    def chosen(self, sites: Iterable[Site]) -> list[Site]:
        return [site for site in sites if self._fits(site)][OCCURRENCES[self.occurrence]]

    def _fits(self, site: Site) -> bool:
        if site.fault != self.fault:
            return False
        if self.variant.endswith("with its set") and len(site.ops) < 2:
            return False
        return all(each in site.subject or each in site.nesting for each in self.conditions)

    def __str__(self) -> str:
        edit = ", ".join(filter(None, [self.fault, self.variant]))
        conditions = ", ".join(f"{name}={value}" for name, value in self.conditions)
        return f"{edit}: {self.occurrence} site with {conditions or 'no condition'}"


def sample(sites: Iterable[Site], count: int, seed: int) -> list[Rule]:
    """The kinds of fault take turns. A larger count extends a smaller one."""
    subjects = defaultdict(set)
    for site in sites:
        subjects[site.fault].add(site.subject)
    drawn = []
    for fault in filter(subjects.__contains__, Fault):
        rng, known = random.Random(f"{seed} {fault}"), sorted(subjects[fault])
        drawn.append(list(dict.fromkeys(_draw(rng, fault, known) for _ in range(count * _TRIES))))
    return in_turns(drawn)[:count]


def _draw(rng: random.Random, fault: Fault, subjects: Sequence[Facts]) -> Rule:
    """Pipes and ops are drawn together, as few of their combinations can exist.

    A rare subject is as likely as a common one. Nesting and occurrence ignore the cases.
    """
    conditions = [fact for fact in rng.choice(subjects) if rng.random() < 0.5]
    if rng.random() < 0.5:
        conditions.append(rng.choice(_NESTINGS))
    occurrence = "every"
    if rng.random() < 0.5:
        occurrence = rng.choice(list(OCCURRENCES)[1:])
    return Rule(fault, rng.choice(VARIANTS.get(fault, ("",))), tuple(conditions), occurrence)
