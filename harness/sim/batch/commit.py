"""Proves the iterations of a batch independent in GM, and then makes the batch happen."""

from collections.abc import Callable, Iterator

import numpy as np

from harness.sim.batch.core import BatchCore, Sync, Visit, Work, sliding
from harness.sim.caches import is_cached
from harness.sim.core import Core
from harness.sim.faults import CannotBatchError
from harness.sim.layout import Footprint, Layout, as_layout, extent
from harness.sim.memory import Memory
from harness.sim.pipes import Pipe
from harness.sim.sides import Side, Touched
from harness.sim.types import UNSIGNED
from harness.sim.values import Array

Stamps = list[int]  # for each step of the trace, the stamp that a replay gave it


def store(batch: BatchCore, core: Core) -> bool:
    """Writes the results to GM. Tells whether no access in GM can add to the findings."""
    apart = [_apart(each) or _apart(_distinct(each)) for each in batch.visits.values()]
    for memory, visits in batch.visits.items():
        for addresses, layout, strides, data, *_ in visits:
            if data is not None:
                bits, shape = UNSIGNED[data.values.itemsize], data.values.shape[-len(strides) :]
                starts = addresses + extent(layout)[0]
                sliding(memory.data, bits, shape, strides)[starts] = data.values.view(bits)
                undef = 0 if data.undef is None else data.undef
                sliding(memory.undef, bits, shape, strides)[starts] = undef
    news = (_finds_more(core, memory, v) for memory, visits in batch.visits.items() for v in visits)
    return all(apart) and batch.launch.transfers is None and not any(news)


def meets_caches(batch: BatchCore) -> bool:
    """Whether it touches a buffer that may be in a scalar unit's cache."""
    copies = batch.launch.races.caches.copies
    return any(
        memory in copies or any(is_cached(visit.side) for visit in visits)
        for memory, visits in batch.visits.items()
    )


def cached_accesses(batch: BatchCore, core: Core) -> list[tuple[Side, Memory, Footprint]] | None:
    """A loop's accesses through the data cache. None if only a replay can tell what they find."""
    caches, accesses = core.launch.races.caches, []
    for memory, visits in batch.visits.items():
        cached = [visit for visit in visits if is_cached(visit.side)]
        if len(cached) < len(visits) and (cached or memory in caches.copies):
            return None
        for visit in cached:
            footprint = Footprint(visit.layout, tuple(visit.addresses.tolist()))
            accesses.append((visit.side._replace(pipe=core.scalar), memory, footprint))
    return accesses if all(caches.are_current(*each) for each in accesses) else None


def _distinct(visits: list[Visit]) -> list[Visit]:
    """Leaves out the overlaps that are known to be no race.

    A read that is the same in all iterations counts once. In an update in place, a write that
    waits for a read of the very same bytes stands for both.
    """
    reads: dict[tuple[bytes, Layout], int] = {}
    kept = dict(enumerate(visits))
    for order, visit in enumerate(visits):
        key = visit.addresses.tobytes(), visit.layout
        if visit.stored is None:
            reads[key] = order
            if (visit.addresses == visit.addresses[0]).all():
                kept[order] = visit._replace(addresses=visit.addresses[:1])
        elif key in reads:
            read = visits[reads[key]]
            if read.stamp <= visit.clock.get(read.side.pipe, 0):
                del kept[reads.pop(key)]
    return list(kept.values())


def _starts(addresses: Array, layout: Layout) -> Array:
    """Of every run, [iterations, runs]."""
    starts: Array = np.add.outer(addresses, layout.offsets())
    return starts


def _apart(visits: list[Visit]) -> bool:
    """Whether no two runs overlap. Where a write overlaps, one iteration must read, then write."""
    columns = []
    for order, visit in enumerate(visits):
        starts = _starts(visit.addresses, visit.layout)
        iterations = np.arange(len(starts))[:, None]
        facts = (starts, starts + visit.layout.size, iterations, order, visit.stored is not None)
        columns.append(np.array(np.broadcast_arrays(*facts)).reshape(len(facts), -1))
    table = np.concatenate(columns, axis=1)
    starts, ends, iterations, orders, writes = table[:, table[0].argsort(kind="stable")]
    alone = np.r_[True, starts[1:] >= np.maximum.accumulate(ends)[:-1]]
    if alone.all():
        return True
    groups = np.flatnonzero(alone)
    first_write = np.minimum.reduceat(np.where(writes, orders, len(visits)), groups)
    last_read = np.maximum.reduceat(np.where(writes, -1, orders), groups)
    several = np.minimum.reduceat(iterations, groups) != np.maximum.reduceat(iterations, groups)
    if ((first_write < len(visits)) & (several | (last_read > first_write))).any():
        raise CannotBatchError
    return False


def _finds_more(core: Core, memory: Memory, visit: Visit) -> bool:
    """Against what came before the batch. Clocks only gain, so what is ordered now stays so."""
    races, side = core.launch.races, visit.side._replace(pipe=core.pipes[visit.side.pipe.name])
    starts = _starts(visit.addresses, visit.layout).reshape(-1)
    cells = races.shadow(memory).cells(starts, visit.layout.size)
    return any(map(races.findings.is_new, races.against(side, memory, *cells)))


def replay(batch: BatchCore, core: Core, iteration: int, *, with_gm: bool = True) -> Stamps:
    """Puts the syncs and accesses of one iteration through the checks of a plain core."""
    stamps = []
    for step in batch.trace:
        if isinstance(step, Sync):
            core.sync(step.op, step.run, *step.operands)
            continue
        touched: Touched = {}
        for key, addresses in step.touched.items():
            if key[1].buffer is None:
                touched[key] = addresses
            elif with_gm:
                touched[key] = [int(each[iteration]) for each in addresses]
        core.hand_in(core.pipes[step.pipe], touched)
        stamps.append(core.pipes[step.pipe].stamp)
    return stamps


def replay_loop(batch: BatchCore, core: Core, quiet: bool) -> None:
    """With nothing to find in GM, it ends once an iteration leaves the pipes as it found them."""
    if not quiet:
        for iteration in range(batch.batch):
            replay(batch, core, iteration)
        return
    start = {pipe: pipe.stamp for pipe in core.pipes.values()}
    rounds: list[Stamps] = []
    before = None
    while len(rounds) < batch.batch:
        rounds.append(replay(batch, core, 0, with_gm=False))
        if (after := list(_lags(core, start))) == before:
            break
        before = after
    # The rounds stand for the last iterations. No clock tells those before from the first round.
    which = np.maximum(np.arange(batch.batch) - (batch.batch - len(rounds)), 0)
    mark(batch, which, lambda name, step: [(core.pipes[name], each[step]) for each in rounds])


def _lags(core: Core, start: dict[Pipe, int]) -> Iterator[object]:
    """Every clock of a core, with what it knows of this batch counted back from the present."""
    releases = [signal for by_pipe in core.releases.values() for signal in by_pipe.values()]
    posts = [post for signal in (*core.flags.values(), *releases) for post in signal.posts]
    for clock in (*(pipe.clock for pipe in core.pipes.values()), *posts):
        yield {p: s - p.stamp if s > start.get(p, s) else (s,) for p, s in clock.items()}


def mark(
    batch: BatchCore, which: Array, actors: Callable[[str, int], list[tuple[Pipe, int]]]
) -> None:
    """Records the accesses to GM unchecked. Iteration N is by `actors(pipe, step)[which[N]]`."""
    launch = batch.launch
    for index, step in enumerate(each for each in batch.trace if isinstance(each, Work)):
        for (op, memory, mode, key), addresses in step.touched.items():
            if memory not in batch.visits:
                continue
            layout, entries = as_layout(key), len(launch.races.log) + 1 + which[:, None, None]
            launch.races.log += [(Side(p, op, mode), s) for p, s in actors(step.pipe, index)]
            shadow, side = launch.races.shadow(memory), launch.races.log[-1][0]
            for each in addresses:
                cells, width = shadow.cells(_starts(each, layout), layout.size)
                shadow.mark(side, cells[:1], width, entries[:1])  # the first of repeated reads
                shadow.mark(side, cells, width, entries)
            launch.count_stores(step.pipe, memory, mode, layout, batch.batch)
