"""Sound kernels that ptoas synchronises or fuses wrongly. Each is a generated program, shrunk."""

from functools import cache
from typing import Any

from ptodsl import pto

from kernels.programs.extra_ops import alloc_slots, getval, jit_from_ir, setval, slot, subview
from kernels.tiles import gm, jit, ub_tile, window

SHAPE, WIDE, PARTS = (8, 8), (8, 128), 4
floats = gm("float32")


def part(pointer: Any, number: Any) -> Any:
    return window(pointer, (PARTS * 8, 8), (number * 8, 0), SHAPE)


def narrow() -> Any:
    """Its rows have gaps, so each op becomes a loop that fusion can join."""
    return ub_tile(WIDE, "float32", SHAPE)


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
def fuse_into_a_subview() -> Any:
    """y += 2 x for one part, and 3 x moved down four rows by subviews that overlap."""

    @jit("a5", ptoas_flags=("--enable-op-fusion=true",))
    def fuse_into_a_subview(x: floats, y: floats, n: pto.i32):
        parent = ub_tile((16, 128), "float32")
        source, twice = narrow(), narrow()
        pto.tile.expands(0.0, parent)
        pto.tile.load(part(x, 0), source)
        pto.tile.add(source, source, twice)
        pto.tile.add(twice, source, subview(parent, 8, WIDE, SHAPE))
        total = loaded(y, 0, narrow())
        pto.tile.add(total, subview(parent, 4, WIDE, SHAPE), total)
        pto.tile.add(total, twice, total)
        pto.tile.store(total, part(y, 0))

    return fuse_into_a_subview


@cache
def fuse_a_reduction() -> Any:
    """Each element of one part of y gains the sum of |x| over its row."""

    @jit("a5", ptoas_flags=("--enable-op-fusion=true",))
    def fuse_a_reduction(x: floats, y: floats, n: pto.i32):
        source, size = loaded(x, 0), ub_tile(SHAPE, "float32")
        pto.tile.abs(source, size)
        tmp, sums = ub_tile(SHAPE, "float32"), ub_tile(SHAPE, "float32", (8, 1))
        pto.tile.rowsum(size, sums, tmp=tmp)
        pto.tile.rowexpand(sums, size)
        pto.tile.max(size, size, size)
        total = loaded(y, 0)
        pto.tile.add(total, size, total)
        pto.tile.store(total, part(y, 0))

    return fuse_a_reduction


@cache
def fuse_across_a_load() -> Any:
    """y += x for one part. The load replaces a sum that nothing reads."""

    @jit("a5", ptoas_flags=("--enable-op-fusion=true",))
    def fuse_across_a_load(x: floats, y: floats, n: pto.i32):
        first, replaced = loaded(x, 1, narrow()), narrow()
        pto.tile.add(first, first, replaced)
        pto.tile.load(part(x, 0), replaced)
        second, zero = loaded(x, 2, narrow()), narrow()
        pto.tile.sub(second, second, zero)
        total = loaded(y, 0, narrow())
        pto.tile.add(total, replaced, total)
        pto.tile.add(total, zero, total)
        pto.tile.store(total, part(y, 0))

    return fuse_across_a_load


@cache
def fuse_across_a_store() -> Any:
    """y = 2 x for one part. The tile is used again after its store."""

    @jit("a5", ptoas_flags=("--enable-op-fusion=true",))
    def fuse_across_a_store(x: floats, y: floats, n: pto.i32):
        tile = loaded(x, 0, narrow())
        pto.tile.muls(tile, 2.0, tile)
        pto.tile.store(tile, part(y, 0))
        pto.tile.sub(tile, tile, tile)
        pto.tile.max(tile, tile, narrow())

    return fuse_across_a_store


@cache
def fuse_across_another_op() -> Any:
    """y += -4 |x| for one part. The first and the last op are fused, and tabs is not."""

    @jit("a5", ptoas_flags=("--enable-op-fusion=true",))
    def fuse_across_another_op(x: floats, y: floats, n: pto.i32):
        tile, twice = loaded(x, 0), ub_tile(SHAPE, "float32")
        pto.tile.muls(tile, -2.0, twice)
        pto.tile.abs(twice, tile)
        pto.tile.muls(tile, -2.0, tile)
        total = loaded(y, 0)
        pto.tile.add(total, tile, total)
        pto.tile.store(total, part(y, 0))

    return fuse_across_another_op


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
