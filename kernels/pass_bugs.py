"""Sound kernels that a pass of ptoas gets wrong. Most are generated programs, shrunk."""

from functools import cache
from typing import Any

from ptodsl import pto

from kernels.programs.extra_ops import alloc_slots, getval, jit_from_ir, setval, slot
from kernels.tiles import gm, jit, ub_tile, window

SHAPE, PARTS = (8, 8), 4
floats = gm("float32")


def part(pointer: Any, number: Any) -> Any:
    return window(pointer, (PARTS * 8, 8), (number * 8, 0), SHAPE)


def loaded(pointer: Any, number: Any, tile: Any = None) -> Any:
    if tile is None:
        tile = ub_tile(SHAPE, "float32")
    pto.tile.load(part(pointer, number), tile)
    return tile


def as_cpp(arch: str) -> Any:
    return jit_from_ir(target=arch, backend="emitc", kernel_kind="vector")


def with_sync_pass(arch: str, flag: str) -> Any:
    return jit(arch, ptoas_flags=(flag,), insert_sync=False)


@cache
def prefetch(arch: str) -> Any:
    """y = |x| for n parts. Each iteration loads the part of the next one."""

    @as_cpp(arch)
    def prefetch(x: floats, y: floats, n: pto.i32):
        ring, result = alloc_slots(2, shape=SHAPE, dtype=pto.f32), ub_tile(SHAPE, "float32")
        pto.tile.load(part(x, 0), slot(ring, 0))
        for i in range(n):
            pto.tile.abs(slot(ring, i % 2), result)
            pto.tile.load(part(x, i + 1), slot(ring, (i + 1) % 2))
            pto.tile.store(result, part(y, i))

    return prefetch


@cache
def slots_in_an_inner_loop(arch: str) -> Any:
    """y = x for n parts, twice over."""

    @as_cpp(arch)
    def slots_in_an_inner_loop(x: floats, y: floats, n: pto.i32):
        ring = alloc_slots(2, shape=SHAPE, dtype=pto.f32)
        for _ in range(2):
            pto.tile.load(part(x, 0), slot(ring, 0))
            for i in range(n):
                pto.tile.load(part(x, i), slot(ring, i % 2))
                pto.tile.store(slot(ring, i % 2), part(y, i))

    return slots_in_an_inner_loop


@cache
def ping_pong(arch: str, backend: str) -> Any:
    """y = x for n parts, through two tiles that change places."""

    @pto.jit(target=arch, backend=backend, kernel_kind="vector")
    def ping_pong(x: floats, y: floats, n: pto.i32):
        now, following = loaded(x, 0), ub_tile(SHAPE, "float32")
        for i in range(n):
            pto.tile.store(now, part(y, i))
            pto.tile.load(part(x, i + 1), following)
            now, following = following, now

    return ping_pong


@cache
def copy_an_element(arch: str) -> Any:
    """y = x for one part, but y[0, 0] = x[1, 1]."""

    @jit(arch)
    def copy_an_element(x: floats, y: floats, n: pto.i32):
        tile = loaded(x, 0)
        pto.store(pto.load(tile[1, 1]), tile[0, 0])
        pto.tile.store(tile, part(y, 0))

    return copy_an_element


@cache
def loop_in_an_else_branch(arch: str) -> Any:
    """y = x for n parts, if n is at least 2."""

    @with_sync_pass(arch, "--enable-unified-sync")
    def loop_in_an_else_branch(x: floats, y: floats, n: pto.i32):
        if n < 2:
            pto.tile.store(loaded(x, 0), part(y, 0))
        else:
            for i in range(n):
                pto.tile.store(loaded(x, i), part(y, i))

    return loop_in_an_else_branch


@cache
def store_twice() -> Any:
    """y = x for one part, which first gets another."""

    @with_sync_pass("a5", "--enable-bufid_sync")
    def store_twice(x: floats, y: floats, n: pto.i32):
        first, second = loaded(x, 1), loaded(x, 0)
        pto.tile.store(first, part(y, 0))
        pto.tile.store(second, part(y, 0))

    return store_twice


@cache
def order_through_a_loop(arch: str) -> Any:
    """With n = 0, y = 2 x for one part, but y[0, 0] = x[0, 0] + x[0, 1]."""

    @as_cpp(arch)
    def order_through_a_loop(x: floats, y: floats, n: pto.i32):
        edited = loaded(x, 0)
        setval(edited, 0, getval(edited, 1))
        result = loaded(x, 0)
        for _ in range(n):
            pto.tile.load(part(x, 0), edited)
            pto.tile.abs(edited, result)
        pto.tile.add(result, edited, result)
        pto.tile.store(result, part(y, 0))

    return order_through_a_loop


@cache
def barrier_after_a_loop(arch: str) -> Any:
    """With n = 0, y = |x| for one part. `result` is written twice, so a3 needs a barrier."""

    @jit(arch)
    def barrier_after_a_loop(x: floats, y: floats, n: pto.i32):
        source, result = loaded(x, 0), ub_tile(SHAPE, "float32")
        for _ in range(2):
            for _ in range(n):
                pto.tile.load(part(x, 0), source)
                pto.tile.abs(source, ub_tile(SHAPE, "float32"))
            pto.tile.abs(source, result)
            pto.tile.abs(loaded(x, 1), ub_tile(SHAPE, "float32"))
        pto.tile.store(result, part(y, 0))

    return barrier_after_a_loop


@cache
def share_parts_among_blocks(arch: str) -> Any:
    """y = x for the first n parts. All three bounds of the loop have 64 bits."""

    @jit(arch)
    def share_parts_among_blocks(x: floats, y: floats, n: pto.i64):
        for number in range(pto.get_block_idx(), n, pto.get_block_num()):
            pto.tile.store(loaded(x, number), part(y, number))

    return share_parts_among_blocks


@cache
def wait_inside_a_loop() -> Any:
    """With n = 0, y = x for one part. The second loop adds a part and takes it away again."""

    @with_sync_pass("a5", "--enable-unified-sync")
    def wait_inside_a_loop(x: floats, y: floats, n: pto.i32):
        tile, ring = loaded(x, 0), alloc_slots(4, shape=SHAPE, dtype=pto.f32)
        pto.tile.load(part(x, 1), slot(ring, 2))
        for _ in range(n):
            pto.tile.sub(tile, slot(ring, 2), tile)
        pto.tile.max(tile, tile, tile)
        for i in range(2):
            now = slot(ring, (i + 1) % 4)
            pto.tile.load(part(x, i), now)
            pto.tile.add(now, tile, tile)
            pto.tile.sub(tile, now, tile)
        pto.tile.store(tile, part(y, 0))

    return wait_inside_a_loop
