"""A vector scope that runs again and again with the same operands, outside any batch.

Unless data decides an address or a store's mask, each such run makes the same calls, and touches
the same bytes. So one run is recorded, and has all the checks inside the scope. Later runs take its
accesses and counts as they are, and only compute. They make all calls of one op that do not depend
on each other as a single call, with a batch axis.
"""

from collections import Counter
from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from harness.sim.definitions import Run
from harness.sim.ir import Op
from harness.sim.machine.accesses import Site
from harness.sim.machine.batch.groups import Group, Span, grouped, identity, index_of
from harness.sim.machine.batch.plan import ERRORS_IN_A_BATCH
from harness.sim.machine.batch.recording import CallRecorder, RecordedCall, as_tuple
from harness.sim.machine.core import Core
from harness.sim.machine.cost.counts import Tally
from harness.sim.machine.faults import CannotBatchError
from harness.sim.machine.layout import as_layout, windows
from harness.sim.machine.memory import Memory, Pointer
from harness.sim.machine.races import Suspects
from harness.sim.machine.values import Array, Data, Mask, merge
from harness.sim.types import UNSIGNED, DType

PLAIN_RUNS = 2  # before one is recorded, which takes about as long as three
FEWEST_ACCESSES = 12  # that make it worth recording


class VectorScope:
    def __init__(self, op: Op, recorded_body: Callable[[], Run]) -> None:
        self.op = op
        self.recorded_body = recorded_body

    def run(self, core: Core, body: Run, *operands: Any) -> None:
        batching = core.launch.batching
        if not batching.enabled:
            body(core, *operands)
            return
        key = self, core.registers["ctrl"], *map(identity, operands)
        known = batching.plans.get(key, 0)  # its plain runs so far, its replay, or None
        if isinstance(known, _ScopeReplay) and known.run(core):
            return
        if known == PLAIN_RUNS:
            batching.plans[key] = self._record(core, operands)
            return
        body(core, *operands)
        assert core.work.scope is not None
        if isinstance(known, int) and len(core.work.scope.steps) >= FEWEST_ACCESSES:
            batching.plans[key] = known + 1

    def _record(self, core: Core, operands: tuple[Any, ...]) -> "_ScopeReplay | None":
        assert core.work.scope is not None
        steps, seen = core.work.scope.steps, 0

        def new_steps() -> list[tuple[Site, int]]:
            nonlocal seen
            new, seen = steps[seen:], len(steps)
            return new

        recorder = core.launch.batching.recorder = CallRecorder(new_steps)
        before = Counter(core.counts.blocks)
        self.recorded_body()(core, *operands)
        calls = recorder.calls
        if not all(map(_is_repeatable, calls.values())):
            return None
        return _ScopeReplay(core, calls, Counter(core.counts.blocks) - before)


def _is_repeatable(call: RecordedCall) -> bool:
    """Whether it does the same with any data: it computes registers, or moves one run of UB."""
    if not any(type(each) is Pointer for each in call.operands):
        return all(isinstance(each, Data | Mask) for each in call.results)
    if len(call.accesses) != 1 or any(type(call.operands[at]) is Mask for at in call.sources):
        return False
    (_, memory, _, layout), _ = call.accesses[0]
    return isinstance(layout, int) and memory.space == "ub"


def _spans(call: RecordedCall) -> list[Span]:
    return [(at, at + size, mode != "reads") for (_, _, mode, size), at in call.accesses]


class _Runs:
    """Stands in for `MemoryAccess`. An op reads or writes at the addresses of its whole group."""

    def __init__(self, accesses: list[tuple[Site, int]]) -> None:
        self.memory: Memory
        self.site, self.addresses = accesses[0][0], [address for _, address in accesses]
        self.low, self.high = min(self.addresses), max(self.addresses)
        self.starts = index_of(self.addresses)
        self.racy: Array | None = None  # in the second run: the origin of each byte that may race

    def mark(self, suspects: Suspects) -> None:
        op, _, mode, key = self.site
        layout = as_layout(key)
        clear = np.zeros(layout.size, np.uint8)
        racy = np.stack([suspects.get((op, at, layout), clear) for at in self.addresses])
        if racy.any():
            if mode != "reads":
                raise CannotBatchError
            self.racy = racy[0] if self.low == self.high else racy

    def read(self, pointer: Pointer, dtype: DType, length: int) -> Data:
        memory, size = self.memory, length * dtype.itemsize
        values = windows(memory.data, size)[self.starts].copy().view(dtype)
        undef = self.racy
        if not memory.defined(self.low, self.high + size):
            undef = merge(undef, windows(memory.undef, size)[self.starts].copy())
        if undef is None or not undef.any():
            return Data(values)
        return Data(values, undef.view(UNSIGNED[dtype.itemsize]))

    def write(self, pointer: Pointer, data: Data) -> None:
        memory, raw = self.memory, data.view(UNSIGNED[1])
        size = raw.values.shape[-1]
        windows(memory.data, size)[self.starts] = raw.values
        if raw.undef is not None:
            windows(memory.undef, size)[self.starts] = raw.undef
        elif not memory.defined(self.low, self.high + size):
            windows(memory.undef, size)[self.starts] = 0


class _ScopeReplay:
    def __init__(
        self, core: Core, calls: dict[int, RecordedCall], blocks: dict[Tally, int]
    ) -> None:
        self.blocks, self.busy = blocks, core.work.busy
        self.touched = [(site, list(at)) for site, at in core.work.touched.items()]
        stores = [(min(at), max(at) + site[3]) for site, at in self.touched if site[2] != "reads"]
        self.changed = slice(
            min((low for low, _ in stores), default=0), max((end for _, end in stores), default=0)
        )
        self.steps: list[tuple[Group, _Runs | None]] = []
        for group in grouped(calls, _spans, core.pointer("ub", 0).memory.size):
            accesses = [each for member in group.members for each in calls[member].accesses]
            self.steps.append((group, _Runs(accesses) if accesses else None))
        self.is_marked = False

    def run(self, core: Core) -> bool:
        """Tells whether it worked. If not, nothing has changed."""
        memory = core.pointer("ub", 0).memory
        before = memory.data[self.changed].copy(), memory.undef[self.changed].copy()
        try:
            self._mark(core.launch.races.marked)
            self._compute(copy(core), memory)
        except (CannotBatchError, *ERRORS_IN_A_BATCH):
            memory.data[self.changed], memory.undef[self.changed] = before
            return False
        for (op, _, mode, size), addresses in self.touched:
            core.work.touched[op, memory, mode, size] = addresses
        for tally, runs in self.blocks.items():
            core.counts.blocks[tally] += runs
        core.work.busy = self.busy
        core.launch.batching.scopes += 1
        return True

    def _mark(self, suspects: Suspects) -> None:
        """Only the second run of a launch has suspects. It replays what the first recorded."""
        if suspects and not self.is_marked:
            for _, runs in self.steps:
                if runs:
                    runs.mark(suspects)
            self.is_marked = True

    def _compute(self, core: Any, memory: Memory) -> None:
        results: dict[Group, tuple[Any, ...]] = {}
        for group, runs in self.steps:
            operands = list(group.first.operands)
            group.fill(operands, results)
            if runs:
                core.memory, runs.memory = runs, memory
            core.work.op = group.first.op
            results[group] = as_tuple(group.first.run(core, *operands))
