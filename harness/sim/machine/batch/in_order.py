"""Makes the calls that lead from carried bytes to their next values, iteration by iteration.

They work on one copy of UB, with no checks and no shadows. All else that they take comes from a
recorded run of the batch.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from harness.sim.machine.batch.carried import DetachedCore, Stage, is_simple
from harness.sim.machine.batch.core import BatchCore
from harness.sim.machine.batch.groups import Group, Span, grouped, index_of
from harness.sim.machine.batch.memory_access import sliding
from harness.sim.machine.batch.recording import RecordedCall
from harness.sim.machine.faults import CannotBatchError
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import Array, Data, Mask, uniform

ByIteration = Callable[[int], Any]


class Chain:
    def __init__(self, stage: Stage, calls: dict[int, RecordedCall], size: int) -> None:
        """`calls` are of the iteration that the stage was read from."""
        self._stage = stage
        self._groups = grouped({n: _inside(calls[n], stage) for n in stage.chain}, _spans, size)
        self.length = sum(not _only_moves(group.first) for group in self._groups)
        written = np.zeros(size, np.uint8)
        for access in (each for n in stage.chain for each in calls[n].accesses if each.writes):
            access.window.put(written, ~access.window.bits.type(0))
        self._columns = np.flatnonzero(written[stage.addresses])  # the carried bytes that it makes

    def run(self, batch: BatchCore, ends: Array) -> None:
        """Puts into `ends` what it makes of the stage's bytes in each iteration."""
        maker = _Steps(batch, self._stage)
        steps, ub = list(map(maker.of, self._groups)), maker.ub
        place = index_of_bytes(self._stage.addresses[self._columns])
        found = np.empty((len(ends), len(self._columns)), np.uint8)
        for iteration in range(len(ends)):
            for step in steps:
                step(iteration)
            found[iteration] = ub[place]
        ends[:, index_of_bytes(self._columns)] = found


def index_of_bytes(addresses: Array) -> Any:
    """Of rising ones. A slice is quicker."""
    if addresses[-1] - addresses[0] + 1 == len(addresses):
        return slice(int(addresses[0]), int(addresses[-1]) + 1)
    return addresses


def _inside(call: RecordedCall, stage: Stage) -> RecordedCall:
    """With None for each register that comes from outside the chain."""
    sources = {at: source for at, source in call.sources.items() if source[0] in stage.chain}
    outside = call.sources.keys() - sources.keys()
    operands = tuple(None if at in outside else each for at, each in enumerate(call.operands))
    return call._replace(operands=operands, sources=sources)


def _spans(call: RecordedCall) -> list[Span]:
    return [(each.window.address, each.window.end, each.writes) for each in call.accesses]


def _only_moves(call: RecordedCall) -> bool:
    """Whether it loads or stores a register as it is."""
    if len(call.accesses) != 1:
        return False
    [access] = call.accesses
    register = call.operands[0] if access.writes else call.results[0]
    return isinstance(register, Data) and register.values is access.data.values


class _Steps:
    """Turns groups into functions of the iteration."""

    def __init__(self, batch: BatchCore, stage: Stage) -> None:
        self.ub = batch.pointer("ub", 0).memory.data.copy()
        self._core, self._width, self._stage = DetachedCore(batch), batch.batch, stage
        self._recorded: dict[int, RecordedCall] = batch.launch.batching.recorder.calls
        self._results: dict[Group, tuple[Any, ...]] = {}

    def of(self, group: Group) -> ByIteration:
        calls = [self._recorded[member] for member in group.members]
        if any(call.op is not group.first.op or not is_simple(call) for call in calls):
            raise CannotBatchError
        first, core, results = calls[0], self._core, self._results
        reads = [at for at, access in enumerate(first.accesses) if not access.writes]
        loads = [self._load(group, calls, *each) for each in enumerate(reads)]
        targets = [self._place(calls, at) for at, each in enumerate(first.accesses) if each.writes]
        operands = list(map(_plain, first.operands))
        given = [
            (at, self._given([call.operands[at] for call in calls]))
            for at, operand in enumerate(operands)
            if at not in group.sources and (_varies(operand) or _is_outside(group, at, operand))
        ]

        def load(iteration: int) -> None:
            results[group] = (loads[0](iteration),)

        def store(iteration: int) -> None:
            group.fill(operands, results)
            table, index = targets[0]
            table[index] = operands[0].values

        def compute(iteration: int) -> None:
            group.fill(operands, results)
            for at, operand in given:
                operands[at] = operand(iteration)
            results[group], stored = core.call(first, operands, [f(iteration) for f in loads])
            for (table, index), data in zip(targets, stored, strict=True):
                table[index] = data.values

        if _only_moves(group.first):
            return load if loads else store
        return compute

    def _place(self, calls: list[RecordedCall], at: int) -> tuple[Array, Any]:
        """Of one access of each call: a view of UB, and an index into that."""
        window, data, _ = calls[0].accesses[at]
        table = sliding(self.ub, data.values.dtype, window.shape, window.strides)
        return table, index_of([call.accesses[at].window.address for call in calls])

    def _load(self, group: Group, calls: list[RecordedCall], number: int, at: int) -> ByIteration:
        """The load with this number is the access `at` of each call."""
        table, index = self._place(calls, at)
        own = _joined([self._stage.chain[member][number] for member in group.members], 0)
        if own.all():
            return lambda iteration: Data(table[index].copy())
        rows = self._by_iteration([call.accesses[at].data.values for call in calls], table.ndim - 1)
        if not own.any():
            return lambda iteration: Data(rows[iteration])
        return lambda iteration: Data(np.where(own, table[index], rows[iteration]))

    def _given(self, operands: list[Any]) -> ByIteration:
        """One operand of each call."""
        if isinstance(operands[0], Data):
            lanes = self._by_iteration([each.values for each in operands], 1)
            return lambda iteration: Data(lanes[iteration])
        if isinstance(operands[0], Mask):
            bits = self._by_iteration([each.bits.values for each in operands], 1)
            return lambda iteration: Mask(Data(bits[iteration]))
        return self._by_iteration(operands, 0).__getitem__

    def _by_iteration(self, arrays: list[Array], axes: int) -> Array:
        """From one for each call, with so many axes besides any batch axis."""
        shape = self._width, *arrays[0].shape[arrays[0].ndim - axes :]
        return _joined([np.broadcast_to(each, shape) for each in arrays], 1)


def _joined(arrays: list[Array], axis: int) -> Array:
    """A group of one call has no axis for its calls."""
    if len(arrays) == 1:
        return arrays[0]
    return np.stack(arrays, axis)


def _varies(operand: Any) -> bool:
    if isinstance(operand, Mask):
        return _varies(operand.bits)
    if isinstance(operand, Data):
        return operand.values.ndim > 1
    return isinstance(operand, np.ndarray)


def _is_outside(group: Group, at: int, operand: Any) -> bool:
    return operand is not None and group.first.operands[at] is None


def _plain(operand: Any) -> Any:
    if isinstance(operand, Data):
        return Data(operand.values)
    if isinstance(operand, Pointer):
        return Pointer(operand.memory, uniform(operand.address))
    return operand
