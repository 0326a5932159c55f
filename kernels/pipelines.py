"""Loops whose loads, arithmetic and stores overlap. Each makes 2 * x + 1, a tile at a time."""

from functools import cache
from typing import Any

from ptodsl import pto

from kernels.tiles import gm, jit, ub_tile, window

SHAPE = ROWS, COLS = 2, 72
MTE2, V, MTE3 = pto.Pipe.MTE2, pto.Pipe.V, pto.Pipe.MTE3
floats = gm("float32")


def nth(pointer: Any, trips: Any, index: Any) -> Any:
    return window(pointer, (trips * ROWS, COLS), (index * ROWS, 0), SHAPE)


def compute(source: Any, target: Any, barrier: bool = False) -> None:
    pto.tile.muls(source, 2, target)
    if barrier:
        pto.pipe_barrier(V)
    pto.tile.adds(target, 1, target)


def tiles(count: int) -> list[Any]:
    return [ub_tile(SHAPE, "float32") for _ in range(count)]


@cache
def shared_out(arch: str) -> Any:
    """The cores take turns at the tiles. ptoas inserts the synchronisation."""

    @jit(arch)
    def shared_out(x: floats, y: floats, trips: pto.i32):
        source, target = tiles(2)
        core, cores = pto.cast(pto.get_block_idx(), pto.i32), pto.cast(pto.get_block_num(), pto.i32)
        for index in range(core, trips, cores):
            pto.tile.load(nth(x, trips, index), source)
            compute(source, target)
            pto.tile.store(target, nth(y, trips, index))

    return shared_out


@cache
def prefetching(arch: str) -> Any:
    """Two slots: each is loaded while the other is at work. ptoas inserts the synchronisation."""

    @jit(arch)
    def prefetching(x: floats, y: floats, trips: pto.i32):
        even, odd, target = tiles(3)
        if trips > 0:
            pto.tile.load(nth(x, trips, 0), even)
        for index in range(0, trips, 2):
            if index + 1 < trips:
                pto.tile.load(nth(x, trips, index + 1), odd)
            compute(even, target)
            pto.tile.store(target, nth(y, trips, index))
            if index + 2 < trips:
                pto.tile.load(nth(x, trips, index + 2), even)
            if index + 1 < trips:
                compute(odd, target)
                pto.tile.store(target, nth(y, trips, index + 1))

    return prefetching


@cache
def double_buffered(arch: str, without: str = "") -> Any:
    """Two slots and flags of its own. It can go `without` one step, to show what that costs."""

    def hand_over(source: Any, target: Any, slot: int) -> None:
        pto.set_flag(source, target, event_id=slot)
        pto.wait_flag(source, target, event_id=slot)

    def step(x: Any, y: Any, trips: Any, index: Any, slot: int) -> None:
        source, target = (ub_tile(SHAPE, "float32", addr=4096 * (2 * slot + n)) for n in (0, 1))
        pto.wait_flag(V, MTE2, event_id=slot)
        pto.tile.load(nth(x, trips, index), source)
        if without != "wait-for-load":
            hand_over(MTE2, V, slot)
        pto.wait_flag(MTE3, V, event_id=slot)
        compute(source, target, barrier=arch == "a3")  # there a pipe does not order itself
        pto.set_flag(V, MTE2, event_id=slot)
        hand_over(V, MTE3, slot)
        pto.tile.store(target, nth(y, trips, index))
        pto.set_flag(MTE3, V, event_id=slot)

    def both_slots(flag: Any, slots: int = 2) -> None:
        for slot in range(slots):
            flag(V, MTE2, event_id=slot)
            flag(MTE3, V, event_id=slot)

    primed = 1 if without == "priming" else 2

    @jit(arch, mode="explicit")
    def double_buffered(x: floats, y: floats, trips: pto.i32):
        both_slots(pto.set_flag, primed)
        for index in range(0, trips, 2):
            step(x, y, trips, index, 0)
            if index + 1 < trips:
                step(x, y, trips, index + 1, 1)
        both_slots(pto.wait_flag)

    return double_buffered


@cache
def running_sum(arch: str) -> Any:
    """Adds tiles to one that was loaded before the loop, which may not run at all."""

    @jit(arch)
    def running_sum(x: floats, y: floats, trips: pto.i32):
        term, total = tiles(2)
        pto.tile.load(nth(y, 1, 0), total)
        for index in range(trips):
            pto.tile.load(nth(x, trips, index), term)
            pto.tile.add(total, term, total)
        pto.tile.store(total, nth(y, 1, 0))

    return running_sum


@cache
def through_gm(arch: str) -> Any:
    """Each trip loads what the trip before it stored."""

    @jit(arch)
    def through_gm(y: floats, trips: pto.i32):
        source, target = tiles(2)
        for _ in range(trips):
            pto.tile.load(nth(y, 1, 0), source)
            compute(source, target)
            pto.tile.store(target, nth(y, 1, 0))

    return through_gm
