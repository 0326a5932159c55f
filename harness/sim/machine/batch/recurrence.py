"""Batches of a loop that accumulates in UB: a sum, a running maximum, an online softmax.

A batch needs the carried bytes as each iteration finds them. Few calls lead from these bytes to
their next values. So one run of the batch gathers all else that these calls take, and they alone
are then made iteration by iteration. Where one carried value depends on another, that is repeated.

The outcome is only a guess. A last run starts from it, with all checks, and stands only if each
iteration leaves exactly the bytes that the next one started from.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from harness.sim.machine.batch.carried import DetachedCore, Stage, is_simple, stages_of
from harness.sim.machine.batch.core import BatchCore
from harness.sim.machine.batch.memory_access import LoggedAccess
from harness.sim.machine.batch.private import PrivateMemory
from harness.sim.machine.batch.recording import Call, Recorder, rows_of
from harness.sim.machine.faults import CannotBatchError
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import Array, Data, Mask, uniform

Prepare = Callable[[BatchCore], None]
RunBatch = Callable[[int, Prepare | None], BatchCore]  # of this width
_MOST_STAGES = 4
_MOST_BYTES = 8192  # in a chain; with more, an iteration's overhead no longer matters
_LONGEST_CHAIN = 12  # calls, and a quarter of all calls on top


class Recurrence:
    def __init__(self, run: RunBatch, failed: BatchCore) -> None:
        """After a batch that used carried bytes. Raises if it is unlikely to pay."""
        size = _ub(failed).memory.size
        batch = run(2, _start_recording)
        calls = batch.launch.batching.recorder.calls
        self._stages = stages_of(calls, size, DetachedCore(batch))
        chains = [stage for stage in self._stages if stage.chain]
        self._calls = {number: calls[number] for stage in chains for number in stage.chain}
        computing = sum(not _only_moves(call) for call in self._calls.values())
        if not (
            0 < len(self._stages) <= _MOST_STAGES
            and all(map(is_simple, self._calls.values()))
            and all(len(stage.addresses) <= _MOST_BYTES for stage in chains)
            and computing <= _LONGEST_CHAIN + len(calls) // 4
        ):
            raise CannotBatchError

    def solve(self, run: RunBatch, width: int) -> BatchCore:
        """Gives the last run, in which the carried bytes are proved."""
        places = [_place(stage.addresses) for stage in self._stages]
        ends: list[Array] = []  # of each stage so far: its bytes after each iteration

        def prepare(stage: Stage | None, batch: BatchCore) -> None:
            private = batch.memory.private_of(batch.pointer("ub", 0).memory)
            for number, place in enumerate(places):
                private.start_with(place, ends[number] if number < len(ends) else None)
            if stage and stage.chain:
                _start_recording(batch, stage)

        for stage, place in zip(self._stages, places, strict=True):
            batch = run(width, partial(prepare, stage))
            # That is right already for bytes that do not depend on themselves.
            ends.append(_ub(batch).ends(place))
            if stage.chain:
                _Chain(batch, stage, self._calls).run(ends[-1])
                batch.launch.batching.recorder = None
            batch.launch.batching.spare["ub"] = _ub(batch).spare
        batch = run(width, partial(prepare, None))
        if not all(map(_ub(batch).ends_with, places, ends)):
            raise CannotBatchError
        return batch


def _start_recording(batch: BatchCore, stage: Stage | None = None) -> None:
    batch.memory.log = []
    batch.launch.batching.recorder = Recorder(batch.memory.take_log, stage and stage.chain)


def _ub(batch: BatchCore) -> PrivateMemory:
    found = [each for memory, each in batch.memory.private.items() if memory.space == "ub"]
    if len(found) != 1:
        raise CannotBatchError
    return found[0]


def _place(addresses: Array) -> Any:
    """A slice is quicker."""
    if addresses[-1] - addresses[0] + 1 == len(addresses):
        return slice(int(addresses[0]), int(addresses[-1]) + 1)
    return addresses


def _only_moves(call: Call) -> bool:
    """Whether it loads or stores a register as it is."""
    if len(call.accesses) != 1:
        return False
    [access] = call.accesses
    register = call.operands[0] if access.writes else call.results[0]
    return isinstance(register, Data) and register.values is access.data.values


class _Chain:
    """The calls of a stage, on one copy of UB. All else comes from a recorded run of the batch."""

    def __init__(self, batch: BatchCore, stage: Stage, calls: dict[int, Call]) -> None:
        self.core, self.width = DetachedCore(batch), batch.batch
        self.ub = _ub(batch).memory.data.copy()
        self.results: dict[int, tuple[Any, ...]] = {}
        recorded = batch.launch.batching.recorder.calls
        self.steps = [self._step(n, calls[n], recorded[n], stage) for n in stage.chain]
        written = np.zeros(len(self.ub), np.uint8)
        for access in (each for n in stage.chain for each in recorded[n].accesses if each.writes):
            access.window.put(written, ~access.window.bits.type(0))
        self.columns = np.flatnonzero(written[stage.addresses])  # the carried bytes that it makes
        self.place = _place(stage.addresses[self.columns])

    def run(self, ends: Array) -> None:
        found = np.empty((len(ends), len(self.columns)), np.uint8)
        steps, ub, place = self.steps, self.ub, self.place
        for iteration in range(len(ends)):
            for step in steps:
                step(iteration)
            found[iteration] = ub[place]
        ends[:, _place(self.columns)] = found

    def _step(self, number: int, model: Call, call: Call, stage: Stage) -> Callable[[int], None]:
        """`model` is the same call in the iteration that the stage was read from."""
        if call.op is not model.op or not is_simple(call):
            raise CannotBatchError
        results, core = self.results, self.core
        reads = [each for each in call.accesses if not each.writes]
        loads = list(map(self._load, reads, stage.chain[number]))
        targets = [self._view(each) for each in call.accesses if each.writes]
        inner = [(at, *source) for at, source in model.sources.items() if source[0] in stage.chain]
        operands = [_plain(operand) for operand in call.operands]
        outer = [
            (at, operand)
            for at, operand in enumerate(operands)
            if isinstance(operand, Data | Mask | np.ndarray) and all(at != i[0] for i in inner)
            if _varies(operand)
        ]

        def load(iteration: int) -> None:
            results[number] = (loads[0](iteration),)

        def store(iteration: int) -> None:
            targets[0][...] = results[inner[0][1]][inner[0][2]].values

        def compute(iteration: int) -> None:
            for at, source, result in inner:
                operands[at] = results[source][result]
            for at, operand in outer:
                operands[at] = _row(operand, iteration)
            results[number], stored = core.call(call, operands, [f(iteration) for f in loads])
            for target, data in zip(targets, stored, strict=True):
                target[...] = data.values

        if _only_moves(model):
            return load if loads else store
        return compute

    def _view(self, access: LoggedAccess) -> Array:
        assert access.window is not None
        return access.window.view(self.ub).view(access.data.values.dtype)

    def _load(self, access: LoggedAccess, own: Array) -> Callable[[int], Data]:
        view = self._view(access)
        if own.all():
            return lambda iteration: Data(view.copy())
        rows = access.data.values
        if rows.ndim == view.ndim:
            rows = np.broadcast_to(rows, (self.width, *view.shape))
        if not own.any():
            return lambda iteration: Data(rows[iteration])
        return lambda iteration: Data(np.where(own, view, rows[iteration]))


def _plain(operand: Any) -> Any:
    """A guess needs no shadows."""
    if isinstance(operand, Data):
        return Data(operand.values)
    if isinstance(operand, Pointer):
        return Pointer(operand.memory, uniform(operand.address))
    return operand


def _varies(operand: Data | Mask | Array) -> bool:
    return isinstance(operand, np.ndarray) or rows_of(operand, 0) is not operand


def _row(operand: Any, iteration: int) -> Any:
    if type(operand) is Data:
        return Data(operand.values[iteration])
    if type(operand) is Mask:
        return rows_of(operand, iteration)
    return operand[iteration]
