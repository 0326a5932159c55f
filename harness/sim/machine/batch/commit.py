"""Proves the iterations of a batch independent in GM, and then makes the batch happen."""

from collections.abc import Callable, Iterator

import numpy as np

from harness.sim.machine.accesses import Accessor, Touched
from harness.sim.machine.batch.core import AccessStep, BatchCore, OpStep, SyncStep
from harness.sim.machine.batch.memory_access import GlobalAccess, sliding
from harness.sim.machine.caches import is_cached
from harness.sim.machine.core import Core
from harness.sim.machine.faults import CannotBatchError
from harness.sim.machine.layout import Footprint, Layout, as_layout, extent
from harness.sim.machine.memory import Memory
from harness.sim.machine.pipes import Pipe
from harness.sim.machine.values import Array
from harness.sim.types import UNSIGNED

Stamps = list[int]  # for each step of the trace, the stamp that a replay gave it


def store(batch: BatchCore, core: Core) -> bool:
    """Writes the results to GM. Tells whether no access in GM can add to the findings."""
    apart = [_are_independent(*each) for each in batch.memory.in_gm.items()]
    for memory, accesses in batch.memory.in_gm.items():
        if accesses[0].atomic:
            _update(memory, accesses)
            continue
        for addresses, layout, strides, data, *_ in accesses:
            if data is not None and layout.listed:
                memory.store_each(_starts(addresses, layout), data)
            elif data is not None:
                bits, shape = UNSIGNED[data.values.itemsize], data.values.shape[-len(strides) :]
                starts = addresses + extent(layout)[0]
                sliding(memory.data, bits, shape, strides)[starts] = data.values.view(bits)
                undef = 0 if data.undef is None else data.undef
                sliding(memory.undef, bits, shape, strides)[starts] = undef
    if not all(apart) or batch.launch.listener:  # a listener hears every iteration
        return False
    return not any(
        _finds_more(core, memory, access)
        for memory, accesses in batch.memory.in_gm.items()
        for access in accesses
    )


def _are_independent(memory: Memory, accesses: list[GlobalAccess]) -> bool:
    """Whether they cannot race with each other. Raises if their values depend on their order."""
    if not any(access.atomic for access in accesses):
        return _apart(accesses) or _apart(_distinct(accesses))
    places = {}
    for access in accesses:
        addresses, (low, high) = np.unique(access.addresses), extent(access.layout)
        if not (access.atomic and access.stored and access.stored.undef is None):
            raise CannotBatchError
        if not memory.defined(int(addresses[0]) + low, int(addresses[-1]) + high):
            raise CannotBatchError
        key = access.addresses.tobytes(), access.layout
        places[key] = access._replace(addresses=addresses, stored=None)
    # Updates never race. But `mark` can tell the last of them only at equal places.
    return _apart(list(places.values()))


def _update(memory: Memory, accesses: list[GlobalAccess]) -> None:
    """Applies atomic stores in the order of the iterations, as sums of floats depend on it."""
    updates = []
    for access in accesses:
        assert access.stored is not None
        assert access.atomic is not None
        values, starts = access.stored.values, access.addresses + extent(access.layout)[0]
        shape = values.shape[-len(access.strides) :]
        targets = sliding(memory.data, values.dtype, shape, access.strides)
        rows = np.broadcast_to(values, (len(starts), *shape))
        updates.append((access.atomic, targets, starts.tolist(), rows))
    for iteration in range(len(accesses[0].addresses)):
        for atomic, targets, addresses, rows in updates:
            target = targets[addresses[iteration]]
            target[...] = atomic(target, rows[iteration])


def meets_caches(batch: BatchCore) -> bool:
    """Whether it touches a buffer that may be in a scalar unit's cache."""
    copies = batch.launch.races.caches.copies
    return any(
        memory in copies or any(is_cached(access.accessor) for access in accesses)
        for memory, accesses in batch.memory.in_gm.items()
    )


def cached_accesses(
    batch: BatchCore, core: Core
) -> list[tuple[Accessor, Memory, Footprint]] | None:
    """A loop's accesses through the data cache. None if only a replay can tell what they find."""
    caches, found = core.launch.races.caches, []
    for memory, accesses in batch.memory.in_gm.items():
        cached = [access for access in accesses if is_cached(access.accessor)]
        if len(cached) < len(accesses) and (cached or memory in caches.copies):
            return None
        for access in cached:
            footprint = Footprint(access.layout, tuple(access.addresses.tolist()))
            found.append((access.accessor._replace(pipe=core.pipes.scalar), memory, footprint))
    if all(caches.are_current(*each) for each in found):
        return found
    return None


def _distinct(accesses: list[GlobalAccess]) -> list[GlobalAccess]:
    """Leaves out the overlaps that are known to be no race.

    A read that is the same in all iterations counts once. In an update in place, a write that
    waits for a read of the very same bytes stands for both.
    """
    reads: dict[tuple[bytes, Layout], int] = {}
    kept = dict(enumerate(accesses))
    for order, access in enumerate(accesses):
        key = access.addresses.tobytes(), access.layout
        if access.stored is None:
            reads[key] = order
            if (access.addresses == access.addresses[0]).all():
                kept[order] = access._replace(addresses=access.addresses[:1])
        elif key in reads:
            read = accesses[reads[key]]
            if read.stamp <= access.clock.get(read.accessor.pipe, 0):
                del kept[reads.pop(key)]
    return list(kept.values())


def _starts(addresses: Array, layout: Layout) -> Array:
    """Of every run, [iterations, runs]."""
    starts: Array = np.add.outer(addresses, layout.offsets())
    return starts


def _apart(accesses: list[GlobalAccess]) -> bool:
    """Whether no two runs overlap. Where a write overlaps, one iteration must read, then write."""
    columns = []
    for order, access in enumerate(accesses):
        starts = _starts(access.addresses, access.layout)
        iterations = np.arange(len(starts))[:, None]
        facts = (starts, starts + access.layout.size, iterations, order, access.stored is not None)
        columns.append(np.array(np.broadcast_arrays(*facts)).reshape(len(facts), -1))
    table = np.concatenate(columns, axis=1)
    starts, ends, iterations, orders, writes = table[:, table[0].argsort(kind="stable")]
    # Sorted by start, a run that begins after all earlier ones have ended opens a new group.
    alone = np.r_[True, starts[1:] >= np.maximum.accumulate(ends)[:-1]]
    if alone.all():
        return True
    groups = np.flatnonzero(alone)
    first_write = np.minimum.reduceat(np.where(writes, orders, len(accesses)), groups)
    last_read = np.maximum.reduceat(np.where(writes, -1, orders), groups)
    several = np.minimum.reduceat(iterations, groups) != np.maximum.reduceat(iterations, groups)
    if ((first_write < len(accesses)) & (several | (last_read > first_write))).any():
        raise CannotBatchError
    return False


def _finds_more(core: Core, memory: Memory, access: GlobalAccess) -> bool:
    """Against what came before the batch. Clocks only gain, so what is ordered now stays so."""
    races = core.launch.races
    accessor = access.accessor._replace(pipe=core.pipes[access.accessor.pipe.name])
    starts = _starts(access.addresses, access.layout).reshape(-1)
    cells = races.shadow(memory).cells(starts, access.layout.size)
    return any(map(races.findings.is_new, races.against(accessor, memory, *cells)))


def replay(batch: BatchCore, core: Core, iteration: int, *, with_gm: bool = True) -> Stamps:
    """Puts the syncs and accesses of one iteration through the checks of a plain core."""
    stamps = []
    for step in batch.trace:
        if isinstance(step, SyncStep):
            core.sync(step.op, step.run, *step.operands)
            continue
        if isinstance(step, OpStep):
            core.announce(core.pipes[step.pipe], step.op)
            continue
        touched: Touched = {}
        for key, addresses in step.touched.items():
            if key[1].buffer is None:
                touched[key] = addresses
            elif with_gm:
                touched[key] = [int(each[iteration]) for each in addresses]
        core.check_accesses(core.pipes[step.pipe], touched)
        stamps.append(core.pipes[step.pipe].stamp)
    return stamps


def replay_loop(batch: BatchCore, core: Core, gm_is_clear: bool) -> None:
    """With nothing to find in GM, it ends once an iteration leaves the pipes as it found them."""
    if not gm_is_clear:
        for iteration in range(batch.batch):
            replay(batch, core, iteration)
        return
    start = {pipe: pipe.stamp for pipe in core.pipes.values()}
    rounds: list[Stamps] = []
    before = None
    while len(rounds) < batch.batch:
        rounds.append(replay(batch, core, 0, with_gm=False))
        after = list(_lags(core, start))
        if after == before:
            break
        before = after
    # The rounds stand for the last iterations. No clock tells those before from the first round.
    which = np.maximum(np.arange(batch.batch) - (batch.batch - len(rounds)), 0)
    mark(batch, which, lambda name, step: [(core.pipes[name], each[step]) for each in rounds])


def _lags(core: Core, start: dict[Pipe, int]) -> Iterator[object]:
    """Every clock of a core, with what it knows of this batch counted back from the present."""
    clocks = [pipe.clock for pipe in core.pipes.values()]
    clocks += [signal.posts[0] for signal in core.sync_state.posted()]
    for clock in clocks:
        lags: dict[Pipe, tuple[str, int]] = {}
        for pipe, stamp in clock.items():
            if stamp > start.get(pipe, stamp):
                lags[pipe] = "behind by", pipe.stamp - stamp
            else:
                lags[pipe] = "still at", stamp
        yield lags


def mark(
    batch: BatchCore, which: Array, actors: Callable[[str, int], list[tuple[Pipe, int]]]
) -> None:
    """Records the accesses to GM unchecked. Iteration N is by `actors(pipe, step)[which[N]]`."""
    launch = batch.launch
    for index, step in enumerate(each for each in batch.trace if isinstance(each, AccessStep)):
        for (op, memory, mode, key), addresses in step.touched.items():
            if memory not in batch.memory.in_gm:
                continue
            layout = as_layout(key)
            entries = len(launch.races.log) + 1 + which[:, None, None]
            launch.races.log += [(Accessor(p, op, mode), s) for p, s in actors(step.pipe, index)]
            shadow, accessor = launch.races.shadow(memory), launch.races.log[-1][0]
            for each in addresses:
                cells, width = shadow.cells(_starts(each, layout), layout.size)
                # Where iterations share a cell, the first of them is kept too.
                earliest = slice(None, None, -1) if mode == "updates" else slice(1)
                shadow.mark(accessor, cells[earliest], width, entries[earliest])
                shadow.mark(accessor, cells, width, entries)
            launch.count_stores(step.pipe, memory, mode, layout, batch.batch)
