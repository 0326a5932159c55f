"""Batches of a loop that accumulates in UB: a sum, a running maximum, an online softmax.

A batch needs the carried bytes as each iteration finds them. Few calls lead from these bytes to
their next values. So one run of the batch gathers all else that these calls take, and they alone
are then made iteration by iteration. Where one carried value depends on another, that is repeated.

The outcome is only a guess. A last run starts from it, with all checks, and stands only if each
iteration leaves exactly the bytes that the next one started from.
"""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import zip_longest

from harness.sim.machine.batch.carried import DetachedCore, Stage, is_simple, stages_of
from harness.sim.machine.batch.core import BatchCore
from harness.sim.machine.batch.in_order import Chain, index_of_bytes
from harness.sim.machine.batch.private import PrivateMemory
from harness.sim.machine.batch.recording import CallRecorder
from harness.sim.machine.faults import CannotBatchError
from harness.sim.machine.values import Array

Prepare = Callable[[BatchCore], None]
RunBatch = Callable[[int, Prepare | None], BatchCore]  # of this width
Ends = list[Array]  # of each stage: its bytes after each iteration
_MOST_STAGES = 4
_MOST_KEPT = 8 << 20  # bytes
_MOST_BYTES = 8192  # in a chain; with more, an iteration's overhead no longer matters
_LONGEST_CHAIN = 12  # ops that compute, and a quarter of all calls on top


class Recurrence:
    def __init__(self, run: RunBatch, failed: BatchCore) -> None:
        """After a batch that used carried bytes. Raises if it is unlikely to pay."""
        size = _ub(failed).memory.size
        batch = run(2, _start_recording)
        calls = batch.launch.batching.recorder.calls
        self._stages = stages_of(calls, size, DetachedCore(batch))
        chains = [stage for stage in self._stages if stage.chain]
        if not (
            0 < len(self._stages) <= _MOST_STAGES
            and all(is_simple(calls[number]) for stage in chains for number in stage.chain)
            and all(len(stage.addresses) <= _MOST_BYTES for stage in chains)
        ):
            raise CannotBatchError
        self._chains = [Chain(stage, calls, size) for stage in self._stages]
        if sum(chain.length for chain in self._chains) > _LONGEST_CHAIN + len(calls) // 4:
            raise CannotBatchError
        self._places = [index_of_bytes(stage.addresses) for stage in self._stages]
        self._kept: deque[Ends] = deque()  # a second run of the launch has the same values
        self._room = _MOST_KEPT

    def solve(self, run: RunBatch, width: int, *, again: bool) -> BatchCore:
        """Gives the last run, in which the carried bytes are proved."""
        if again and self._kept and len(self._kept[0][0]) == width:
            with suppress(CannotBatchError):
                return self._prove(run, width, self._kept.popleft())
        ends: Ends = []
        for stage, place, chain in zip(self._stages, self._places, self._chains, strict=True):
            batch = run(width, partial(self._prepare, ends, stage))
            # That is right already for bytes that do not depend on themselves.
            ends.append(_ub(batch).ends(place))
            if stage.chain:
                chain.run(batch, ends[-1])
                batch.launch.batching.recorder = None
            batch.launch.batching.spare["ub"] = _ub(batch).spare
        self._room -= sum(each.nbytes for each in ends)
        if self._room > 0 and not again:
            self._kept.append(ends)
        return self._prove(run, width, ends)

    def _prepare(self, ends: Ends, stage: Stage | None, batch: BatchCore) -> None:
        private = batch.memory.private_of(batch.pointer("ub", 0).memory)
        for place, known in zip_longest(self._places, ends):
            private.start_with(place, known)
        if stage and stage.chain:
            _start_recording(batch, stage)

    def _prove(self, run: RunBatch, width: int, ends: Ends) -> BatchCore:
        batch = run(width, partial(self._prepare, ends, None))
        if not all(map(_ub(batch).ends_with, self._places, ends)):
            raise CannotBatchError
        return batch


def _start_recording(batch: BatchCore, stage: Stage | None = None) -> None:
    batch.memory.log = []
    batch.launch.batching.recorder = CallRecorder(batch.memory.take_log, stage and stage.chain)


def _ub(batch: BatchCore) -> PrivateMemory:
    found = [each for memory, each in batch.memory.private.items() if memory.space == "ub"]
    if len(found) != 1:
        raise CannotBatchError
    return found[0]
