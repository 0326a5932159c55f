"""Inside a vector scope, accesses to the same bytes of UB may overtake each other.

A `mem_bar` of the right kind orders them (ptoas's 01-pipeline-sync.md). So does a register: a store
waits for the loads that its operands come from, and for earlier stores of the same register (Ascend
C's LocalMemBar). Scalar accesses keep their order among themselves.
"""

from collections import defaultdict
from functools import lru_cache
from itertools import permutations
from typing import Any

import numpy as np

from harness.results import Kind
from harness.sim.dataflow import Dataflow
from harness.sim.ir import Op
from harness.sim.machine.accesses import Mode, Site, Touched
from harness.sim.machine.findings import finding
from harness.sim.machine.layout import Footprint, Layout, as_layout, extent
from harness.sim.machine.places import place
from harness.sim.machine.races import Races
from harness.sim.machine.values import Array

Pair = tuple[str, str]  # the sorts of an earlier and a later access, as a `mem_bar` names them
Bytes = tuple[int, int, Any]  # the range of an access, and an index for those that it touches
_VECTOR, _SCALAR = ("VLD", "VST"), ("LD", "ST")
_WIDE_BARRIERS = {
    "VV_ALL": (_VECTOR, _VECTOR),
    "VS_ALL": (_VECTOR, _SCALAR),
    "SV_ALL": (_SCALAR, _VECTOR),
}


def pairs_ordered_by(kind: str) -> tuple[Pair, ...]:
    earlier, _, later = kind.partition("_")
    firsts, seconds = _WIDE_BARRIERS.get(kind, ((earlier,), (later,)))
    return tuple((first, second) for first in firsts for second in seconds)


class _Accesses:
    """Those of one op in one run of a scope."""

    def __init__(self, op: Op, mode: Mode, low: int, high: int) -> None:
        self.op, self.mode, self.low, self.high = op, mode, low, high
        sorts = _SCALAR if op.name in ("pto.load", "pto.store") else _VECTOR
        self.sort = sorts[mode != "reads"]
        self.conflicts: list[_Accesses] = []  # whose accesses it may overtake
        self.last = 0  # the number of its last step; they count from 1
        self.steps: Array | None = (
            None  # if it may be overtaken: for each byte, the last step to touch it
        )


class _Order:
    """What barriers and registers have put before the last step of each op."""

    def __init__(self, scope: Op, ops: dict[Op, _Accesses]) -> None:
        self.index = {op: index for index, op in enumerate(ops)}
        # Row N: for each op, its last step that is complete once that of op N is.
        self.clocks = np.zeros((len(ops), len(ops)), np.int32)
        self.rows: dict[str, list[int]] = defaultdict(list)  # by sort
        self.fenced = {sort: np.zeros(len(ops), np.int32) for sort in (*_VECTOR, *_SCALAR)}
        self.loads: dict[Op, list[int]] = {}  # those that the operands of a store come from
        for op, each in ops.items():
            self.rows[each.sort].append(self.index[op])
            if each.mode != "reads":
                self.loads[op] = [self.index[load] for load in _sources(scope, op) if load in ops]

    def barrier(self, pairs: tuple[Pair, ...]) -> None:
        for earlier, later in pairs:
            if self.rows[earlier] and later in self.fenced:
                complete = self.clocks[self.rows[earlier]].max(axis=0)
                self.fenced[later] = np.maximum(self.fenced[later], complete)

    def step(self, new: _Accesses) -> Array:
        index = self.index[new.op]
        clock: Array = self.clocks[index]
        clock[:] = self.fenced[new.sort]
        for load in self.loads.get(new.op, ()):
            np.maximum(clock, self.clocks[load], out=clock)
        clock[index] = new.last
        return clock


class Scope:
    """What one run of a vector scope does to UB, in order. It is checked when the scope ends."""

    def __init__(self, op: Op, races: Races) -> None:
        self.op, self.races = op, races
        self.steps: list[tuple[Site, int]] = []  # with the address
        self.barriers: list[tuple[int, tuple[Pair, ...]]] = []  # each after so many steps

    def barrier(self, pairs: tuple[Pair, ...]) -> None:
        self.barriers.append((len(self.steps), pairs))

    def check(self, touched: Touched) -> None:
        if not self.steps:  # as in a replay, whose recording had the check
            return
        ops = _by_op(touched)
        if not self._find_conflicts(ops):
            return
        run = hash((*self.steps, *self.barriers))  # a loop repeats its scopes
        if run not in self.races.checked_scopes:
            self.races.checked_scopes.add(run)
            self._replay(ops)

    def _find_conflicts(self, ops: dict[Op, _Accesses]) -> bool:
        found = False
        for new, old in permutations(ops.values(), 2):
            if new.low < old.high and old.low < new.high and self._may_overtake(new, old):
                new.conflicts.append(old)
                found = True
        return found

    def _may_overtake(self, new: _Accesses, old: _Accesses) -> bool:
        if new.sort in _SCALAR and old.sort in _SCALAR:
            return False
        if new.mode == "reads":
            return old.mode != "reads"
        if old.mode == "reads":
            return old.op not in _sources(self.op, new.op)
        return not any(each.type.kind == "vreg" and each in old.op.inputs for each in new.op.inputs)

    def _replay(self, ops: dict[Op, _Accesses]) -> None:
        for old in {old for each in ops.values() for old in each.conflicts}:
            old.steps = np.zeros(old.high - old.low, np.int32)
        order, barriers = _Order(self.op, ops), self.barriers[::-1]
        for number, ((op, _, _, layout), address) in enumerate(self.steps, 1):
            while barriers and barriers[-1][0] < number:
                order.barrier(barriers.pop()[1])
            new = ops[op]
            new.last = number
            clock = order.step(new)
            if not new.conflicts and new.steps is None:
                continue
            low, high, where = _bytes(layout, address)
            for old in new.conflicts:
                complete = clock[order.index[old.op]]
                if old.last > complete and old.low < high and low < old.high:
                    self._compare(new, old, complete, (low, high, where))
            if new.steps is not None:
                new.steps[low - new.low : high - new.low][where] = number

    def _compare(self, new: _Accesses, old: _Accesses, complete: int, touched: Bytes) -> None:
        """`complete` is the last step of `old` that is sure to be complete."""
        assert old.steps is not None
        low, high, where = touched
        first, end = max(low, old.low), min(high, old.high)
        steps = old.steps[first - old.low : end - old.low]
        if steps.max() <= complete:
            return
        if where is not ...:
            steps = steps * where[first - low : end - low]
        for number in np.unique(steps[steps > complete]).tolist():
            self._suspect(new, old, number, first + np.flatnonzero(steps == number))

    def _suspect(self, new: _Accesses, old: _Accesses, number: int, both: Array) -> None:
        """It counts if something uses what the load read, or what the later store left."""
        suspected = number if old.mode == "reads" else new.last
        (op, memory, _, layout), address = self.steps[suspected - 1]
        message = (
            f"{new.op} {new.mode} {place(memory, both[0], both[-1] + 1)}, which {old.op} "
            f"{old.mode} in the same vector scope, with no barrier between the two"
        )
        hint = (
            f"put a pto.mem_bar {old.sort}_{new.sort} between them; "
            "ptoas does unless its flags say otherwise"
        )
        low, high, _ = _bytes(layout, address)
        racy = np.zeros(high - low, bool)
        racy[both - low] = True
        race = finding(Kind.RACE, message, hint, memory.name, new.op, old.op)
        self.races.suspect(race, (op, address, as_layout(layout)), racy)


def _by_op(touched: Touched) -> dict[Op, _Accesses]:
    ops: dict[Op, _Accesses] = {}
    for (op, memory, mode, layout), addresses in touched.items():
        if memory.buffer is None:
            if isinstance(layout, int):
                low, high = 0, layout
            else:
                low, high = extent(layout)
            low, high = low + min(addresses), high + max(addresses)
            if op in ops:
                low, high = min(low, ops[op].low), max(high, ops[op].high)
            ops[op] = _Accesses(op, mode, low, high)
    return ops


def _bytes(layout: Layout | int, address: int) -> Bytes:
    if isinstance(layout, int):
        return address, address + layout, ...
    footprint = Footprint(layout, (address,))
    low, high = footprint.hull()
    if layout.size == high - low:
        return low, high, ...
    return low, high, footprint.covered(low, high)


@lru_cache(maxsize=64)
def _dataflow(scope: Op) -> Dataflow:
    return Dataflow(scope)


@lru_cache(maxsize=4096)
def _sources(scope: Op, store: Op) -> set[Op]:
    return _dataflow(scope).sources(store.inputs)
