"""Loops of the scalar pipe, and the grid, in batches where that is sound."""

from collections import deque
from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from harness.sim.definitions import Run
from harness.sim.ir import Op
from harness.sim.machine import leftovers
from harness.sim.machine.accesses import Accessor
from harness.sim.machine.batch import commit, timing
from harness.sim.machine.batch.core import BatchCore
from harness.sim.machine.batch.plan import FEWEST, FEWEST_BLOCKS, BatchPlan
from harness.sim.machine.batch.recurrence import Prepare
from harness.sim.machine.core import Core
from harness.sim.machine.faults import CannotBatchError, DivergedError
from harness.sim.machine.layout import Footprint
from harness.sim.machine.memory import Memory, Pointer
from harness.sim.machine.pipes import Pipe
from harness.sim.machine.values import Scalar, signed

Values = tuple[Any, ...]
_LONGEST_PERIOD = 4
_OVERHEAD_OF_SUMS = 4  # measured on projections with 16 to 250 steps along k


class Loop:
    def __init__(self, op: Op, batch_body: Callable[[bool], Run]) -> None:
        """`batch_body` is told whether to record."""
        self.op = op
        self.batch_body = batch_body

    def run(
        self, core: Core, body: Run, steps: range, carried: Values, captures: Values
    ) -> Generator[Pipe, None, Values]:
        if len(steps) <= FEWEST or not core.launch.batching.enabled:
            for index in steps:
                carried = yield from body(core, index, *carried, *captures)
            return carried
        plan = core.launch.batching.plans.setdefault(self, BatchPlan(_LONGEST_PERIOD, FEWEST))
        history = deque([carried], _LONGEST_PERIOD + 1)  # the carried values, by iteration
        widest = inner = 0  # the widest batch of this loop, and of the loops inside it
        stamps = {pipe: pipe.stamp for pipe in core.pipes.values()}
        outer, core.widest_batch = core.widest_batch, 0
        while steps:
            # Where an inner loop runs in wider batches than this one could, that is quicker.
            ready = len(history) > plan.period and inner <= len(steps) and core.pipes.idle()
            if ready and plan.due(len(steps)):
                if plan.guessed is None:
                    plan.guess(core.launch.races.written_since(stamps))
                attempt = _Attempt(self, core, plan, steps, history, captures)
                done = attempt.run()
                steps, widest = steps[done:], max(widest, done // attempt.overhead)
                if done:
                    inner = 0
                    continue
            history.append((yield from body(core, steps[0], *history[-1], *captures)))
            steps, inner = steps[1:], core.widest_batch
        core.widest_batch = max(outer, inner, widest)
        return history[-1]


class _Attempt:
    """Guesses that each carried number goes on as it did, and checks the guess afterwards."""

    def __init__(
        self,
        loop: Loop,
        core: Core,
        plan: BatchPlan,
        steps: range,
        history: deque[Values],
        captures: Values,
    ) -> None:
        self.loop, self.core, self.plan = loop, core, plan
        self.steps, self.history, self.captures = steps, history, captures
        self.gm_is_clear = False  # no access to GM can add a finding, so none is replayed
        self.cached: list[tuple[Accessor, Memory, Footprint]] = []
        self.overhead = 1  # an outer loop is as quick in batches that are so many times narrower

    def run(self) -> int:
        """How many iterations are done."""
        core = self.core
        if core.work.touched:
            core.check_races()
        batch = self.plan.attempt(len(self.steps), self._try_batch)
        if batch is None:
            return 0
        for private in batch.memory.private.values():
            private.commit()
        if batch.memory.sums.memories:
            batch.memory.sums.commit(core)
            self.overhead = _OVERHEAD_OF_SUMS
        commit.replay_loop(batch, core, self.gm_is_clear)
        timing.set_times(core, timing.times_after(batch))
        core.counts.add(batch.counts, batch.batch)
        for each in self.cached:
            core.launch.races.caches.check(*each)
        # Only these two are known, and the next guess needs no others.
        before, last = self._guess(batch.batch - 1), self._guess(batch.batch)
        self.history.clear()
        self.history.extend([before] * self.plan.period + [last])
        return batch.batch * self.plan.period

    def _guess(self, items: Scalar) -> Values:
        pairs = zip(self.history[-1 - self.plan.period], self.history[-1], strict=True)
        types = self.loop.op.results
        return tuple(_extend(*pair, items, t.bits) for pair, t in zip(pairs, types, strict=True))

    def _try_batch(self, width: int) -> BatchCore:
        again = bool(self.core.launch.races.marked)
        batch = self.plan.independent(self._run_body, width, len(self.steps), again=again)
        cached = commit.cached_accesses(batch, self.core)
        self.gm_is_clear = commit.store(batch, self.core) and cached is not None
        self.cached = []
        if cached and self.gm_is_clear:
            self.cached = cached
        return batch

    def _run_body(self, width: int, prepare: Prepare | None) -> BatchCore:
        core, period, steps = self.core, self.plan.period, self.steps
        batch, items = BatchCore(core, width, self.plan.carried), np.arange(width)
        if prepare:
            prepare(batch)
        carried, body = self._guess(items), self.loop.batch_body(batch.memory.log is not None)
        batch.memory.sums.enabled = self.plan.recurrence is None and batch.memory.log is None
        for index in steps[:period]:
            carried = body(batch, index + items * (period * steps.step), *carried, *self.captures)
        if batch.work.touched:
            batch.check_races()
        for found, guessed in zip(carried, self._guess(items + 1), strict=True):
            _confirm(found, guessed)
        # Every item started from the core's state, so every item must also leave that state.
        same_sync = batch.sync_state.pending() == core.sync_state.pending()
        if batch.registers != core.registers or not same_sync:
            raise DivergedError(0)
        return batch


def _extend(before: Any, last: Any, items: Scalar, bits: int) -> Any:
    if type(last) is Pointer and before.memory is last.memory:
        return Pointer(last.memory, _extend(before.address, last.address, items, 64))
    if type(before) is type(last) is int and before != last:
        return signed(last + items * (last - before), bits)
    return last


def _confirm(found: Any, guessed: Any) -> None:
    if type(found) is Pointer and found.memory is guessed.memory:
        found, guessed = found.address, guessed.address
    if found is guessed:
        return
    if np.asarray(found).dtype != np.int64:
        raise CannotBatchError
    wrong = found != guessed
    if np.any(wrong):
        raise DivergedError(int(np.argmax(wrong)))


def run_blocks(
    start: Callable[[int], Core], body: Callable[[], Run], values: list[Any], blocks: range
) -> int:
    """Tries the first of `blocks` as one batch, and tells how many are done."""
    core = start(blocks[0])
    launch = core.launch
    plan: BatchPlan = launch.batching.plans.setdefault(
        "grid", BatchPlan(longest_period=1, fewest=FEWEST_BLOCKS)
    )
    gm_is_clear = False

    def try_batch(width: int) -> BatchCore:
        nonlocal gm_is_clear
        batch = BatchCore(core, width, {})  # each block starts with local memories of its own
        batch.id = core.id._replace(block=np.array(blocks[:width]))
        body()(batch, *values)
        batch.check_races()
        gm_is_clear = commit.store(batch, core) and not commit.meets_caches(batch)
        return batch

    if not plan.due(len(blocks)):
        return 0
    batch = plan.attempt(len(blocks), try_batch)
    if batch is None:
        return 0
    launch.counts.add(batch.counts, batch.batch)
    launch.schedule.add([batch], copies=batch.batch)
    cores = [start(block) for block in blocks[: batch.batch]]
    # In local memory all blocks do the same, so the first can stand for the others.
    replayed = cores[:1] if gm_is_clear else cores
    for index, each in enumerate(replayed):
        commit.replay(batch, each, index, with_gm=not gm_is_clear)
        each.registers = batch.registers
        leftovers.check_core(each)
        launch.races.forget(batch.memory.private)
        launch.races.caches.forget(each.pipes.scalar)
    if gm_is_clear:
        commit.mark(batch, np.arange(batch.batch), lambda p, _: [(c.pipes[p], 1) for c in cores])
    return batch.batch
