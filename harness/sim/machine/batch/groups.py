"""Joins recorded calls of one op that do not depend on each other. They become a batch axis."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from harness.sim.machine.batch.recording import RecordedCall, Source, rows_of
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import Data, Mask

Span = tuple[int, int, bool]  # of an access: its first byte, its end, and whether it writes


@dataclass(eq=False)
class Group:
    level: int  # it comes after all groups of lower levels
    first: RecordedCall
    members: list[int] = field(default_factory=list)  # the numbers of its calls
    # For operands by position: the group that makes it, which result that is, and which rows.
    sources: dict[int, tuple["Group", int, Any]] = field(default_factory=dict)
    repeats: dict[int, int] = field(default_factory=dict)  # and the earlier one that it repeats

    def fill(self, operands: list[Any], results: dict["Group", tuple[Any, ...]]) -> None:
        """Puts in the operands that earlier groups have made."""
        for at, (group, result, rows) in self.sources.items():
            register = results[group][result]
            operands[at] = register if rows is None else rows_of(register, rows)
        for at, earlier in self.repeats.items():
            operands[at] = operands[earlier]


def grouped(
    calls: dict[int, RecordedCall], spans: Callable[[RecordedCall], Iterable[Span]], size: int
) -> list[Group]:
    """In an order in which they can run. The calls touch one memory, of `size` bytes."""
    groups: dict[Hashable, Group] = {}
    places: dict[int, tuple[Group, int]] = {}  # of each call: its group and row
    written, touched = np.zeros((2, size), np.int32)  # the highest level to do so
    for number, call in calls.items():
        level = 1 + max([places[each][0].level for each, _ in call.sources.values()], default=0)
        alike: list[Hashable] = []
        for at, operand in enumerate(call.operands):
            if at in call.sources:
                alike.append((places[call.sources[at][0]][0], call.sources[at][1]))
            elif not (call.accesses and isinstance(operand, Pointer | int)):  # else its address
                alike.append(identity(operand))
        accesses = [(slice(low, end), writes) for low, end, writes in spans(call)]
        for run, writes in accesses:
            level = max(level, 1 + int((touched if writes else written)[run].max()))
        for run, writes in accesses:
            np.maximum(touched[run], level, out=touched[run])
            if writes:
                written[run] = level
        repeats = _repeats(call)
        key = call.op, level, *alike, *repeats.items()
        group = groups.setdefault(key, Group(level, call, repeats=repeats))
        places[number] = group, len(group.members)
        group.members.append(number)
    for group in groups.values():
        for at, (source, result) in group.first.sources.items():
            rows = [places[calls[member].sources[at][0]][1] for member in group.members]
            maker = places[source][0]
            takes_all = rows == list(range(len(maker.members)))
            group.sources[at] = maker, result, None if takes_all else index_of(rows)
    return sorted(groups.values(), key=lambda group: group.level)


def _repeats(call: RecordedCall) -> dict[int, int]:
    """`vcmp` can tell one register that it gets twice from two with the same bytes."""
    first: dict[Source, int] = {}
    for at, source in call.sources.items():
        first.setdefault(source, at)
    return {at: first[source] for at, source in call.sources.items() if first[source] != at}


def identity(value: Any) -> Hashable:
    """Equal only for values that no op can tell apart. `==` takes -0.0 for 0.0."""
    if value is None or type(value) is int:
        return value
    if type(value) is Pointer and type(value.address) is int:
        return value.memory.space, value.address
    if type(value) is Mask:
        return identity(value.bits)
    if type(value) is Data:
        return value.values.tobytes(), value.undef is None or value.undef.tobytes()
    if isinstance(value, np.generic):
        return value.tobytes()
    return object()


def index_of(rows: list[int]) -> Any:
    """The quickest index for these. If all are the same, it gives that one with no axis."""
    if len(set(rows)) == 1:
        return rows[0]
    step = rows[1] - rows[0]
    if step > 0 and rows == list(range(rows[0], rows[-1] + 1, step)):
        return slice(rows[0], rows[-1] + 1, step)
    return np.array(rows)
