"""Reductions of each row or each column, to a value or to the position of one.

They cover the valid shape of the source, whatever the valid shape of the result.
"""

import numpy as np

from harness.sim.definitions import Run, Step, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.values import Array, Data, Origins
from harness.sim.ops.tile.regions import read, write
from harness.sim.ops.tile.steps import barrier
from harness.sim.ops.tile.tiles import Tile
from harness.sim.ops.tile.vector import library, numbers
from harness.sim.ops.tile.vector.library import a3_barrier, per_block, per_repeat, round_up, type_of
from harness.sim.ops.tile.vector.numbers import Function, rounded, widened

_KINDS = ("sum", "prod", "max", "min")
# a3 reduces f32 tiles of these static shapes block by block.
_A3_BY_BLOCKS = ((64, 128), (32, 256), (16, 512), (8, 1024))


def _extreme(kind: str, x: Array, axis: int) -> Array:
    wide = widened(x)
    found: Array = getattr(wide, kind)(axis, keepdims=True)
    if not numbers.is_integer(found) and not found.all():  # +0 counts as larger than -0
        zero = np.float32(0.0 if kind == "max" else -0.0)
        has_it = (numbers.bits(wide) == zero.view(np.uint32)).any(axis, keepdims=True)
        found = np.where(found == 0, np.where(has_it, zero, -zero), found)
    return rounded(found, x.dtype)


def _in_turn(function: np.ufunc, x: Array, axis: int) -> Array:
    """Each step rounds to the type of the tile."""
    return function.accumulate(x, axis, dtype=x.dtype).take([-1], axis)


def _sum_by_pairs(x: Array, axis: int) -> Array:
    """Neighbours are added, then neighbouring sums, and so on."""
    x = x.swapaxes(axis, -1)
    while x.shape[-1] > 1:
        sums = x[..., :-1:2] + x[..., 1::2]
        if x.shape[-1] % 2:
            sums = np.concatenate([sums, x[..., -1:]], axis=-1)
        x = sums
    return x.swapaxes(axis, -1)


def _sum_of_rows(x: Array, a3: bool) -> Array:
    """a3 adds the repeats of a row and then the lanes. a5 adds the lanes of each repeat first."""
    lanes, cols = library.REPEAT // x.itemsize, x.shape[-1]
    if cols <= lanes:
        return _sum_by_pairs(x, -1)
    if cols % lanes:
        x = np.concatenate([x, np.zeros((*x.shape[:-1], -cols % lanes), x.dtype)], axis=-1)
    repeats = x.reshape(*x.shape[:-1], -1, lanes)
    if a3:
        return _sum_by_pairs(_sum_by_pairs(repeats, -2)[..., 0, :], -1)
    return _in_turn(np.add, _sum_by_pairs(repeats, -1)[..., 0], -1)


def _reduced(kind: str, data: Data, axis: int, total: Function) -> Data:
    x = data.values
    if kind in ("max", "min"):
        values = _extreme(kind, x, axis)
    elif kind == "sum":
        values = rounded(widened(total(x)), x.dtype)
    else:
        values = rounded(widened(_in_turn(np.multiply, x, axis)), x.dtype)
    return Data.of(values, numbers.origins_along(data, axis))


@tile_op(*(f"pto.trow{kind}" for kind in _KINDS), pipe="V")
def reduce_rows(op: Op) -> Run | list[Step]:
    kind, held, a3 = op.name.removeprefix("pto.trow"), type_of(op, "src"), op.arch == "a3"
    numbers.require_numbers(held)
    in_one_block = a3 and (held.is_integer or kind == "prod")  # which the scalar pipe finishes

    def run(core: Core, src: Tile, tmp: Tile | None, dst: Tile) -> None:
        if not all(src.valid):
            return
        if in_one_block:
            library.spoil_scratch_bytes(core, tmp, library.BLOCK)
            barrier(core)
        result = _reduced(kind, read(core, src), -1, lambda x: _sum_of_rows(x, a3))
        if a3 and not in_one_block and tmp is not None:
            result = numbers.also_undefined(result, _use_row_scratch(core, kind, src, tmp, dst))
        write(core, dst, result)
        a3_barrier(core)

    if in_one_block:
        return library.ending_on_scalar_pipe(run)
    return run


def _use_row_scratch(core: Core, kind: str, src: Tile, tmp: Tile, dst: Tile) -> Origins:
    """Gives an origin for the result if the rows of the scratch tile are too short."""
    (rows, cols), lanes = src.valid, per_repeat(src)
    if cols <= lanes:
        return None
    static = src.type.valid == src.shape and dst.type.layout == "dn" and dst.type.valid[1] == 1
    if static and src.type.element == "f32" and src.shape in _A3_BY_BLOCKS:
        library.spoil_scratch_bytes(core, tmp, src.nbytes // 8)
        barrier(core)
        return None
    width = lanes
    if kind == "sum":
        width *= max(cols // lanes // 2, 1)
    library.spoil_scratch(core, tmp, (rows, width))
    barrier(core)
    if width <= tmp.shape[1] or (rows == 1 and cols >= 2 * lanes):
        return None
    hint = f"on a3 this op needs {width} columns in its scratch tile"
    return np.asarray(core.reporter.origin("a reduction whose scratch tile is too narrow", hint))


def _reduce_columns(core: Core, kind: str, src: Tile, dst: Tile) -> None:
    """On a3 the first row is copied to dst, and the others are combined with it there."""
    if not all(src.valid):
        return
    if library.on_a3(core):
        read(core, src, (1, src.valid[1]))
        barrier(core)
    result = _reduced(kind, read(core, src), -2, lambda x: _in_turn(np.add, x, -2))
    library.write_blocks(core, dst, result)
    a3_barrier(core)


@tile_op("pto.tcolprod", "pto.tcolmax", "pto.tcolmin", pipe="V")
def reduce_columns(op: Op) -> Run:
    numbers.require_numbers(type_of(op, "src"))
    kind = op.name.removeprefix("pto.tcol")
    return lambda core, src, dst: _reduce_columns(core, kind, src, dst)


@tile_op("pto.tcolsum", pipe="V")
def tcolsum(op: Op) -> Run:
    numbers.require_numbers(type_of(op, "src"))
    by_pairs = op.attributes.get("isBinary")

    def run(core: Core, src: Tile, tmp: Tile | None, dst: Tile) -> None:
        rows, cols = src.valid
        if not by_pairs or tmp is None or rows < 2 or not cols:
            _reduce_columns(core, "sum", src, dst)
            return
        result = _reduced("sum", read(core, src), -2, lambda x: _sum_by_pairs(x, -2))
        if op.arch == "a5":  # it takes a repeat of each row at a time
            cols = min(cols, per_repeat(src))
        library.spoil_scratch(core, library.as_bytes(tmp), (rows // 2, cols * src.dtype.itemsize))
        a3_barrier(core)
        library.write_blocks(core, dst, result)
        a3_barrier(core)

    return run


def _write_position(
    core: Core, kind: str, data: Data, axis: int, dst: Tile, dst_values: Tile | None
) -> None:
    """Of equal values, the first wins."""
    found = getattr(widened(data.values), f"arg{kind}")(axis, keepdims=True)
    origins = numbers.origins_along(data, axis)
    write(core, dst, Data.of(found.astype(dst.dtype), origins))
    if dst_values is not None:
        write(core, dst_values, Data.of(np.take_along_axis(data.values, found, axis), origins))
    a3_barrier(core)


@tile_op("pto.trowargmax", "pto.trowargmin", pipe="V")
def position_in_rows(op: Op) -> Run | list[Step]:
    numbers.require_numbers(type_of(op, "src"))

    def run(core: Core, src: Tile, tmp: Tile | None, dst: Tile, dst_values: Tile | None) -> None:
        if not all(src.valid):
            return
        data, (rows, cols) = read(core, src), src.valid
        repeats = -(-cols // per_repeat(src))
        if op.arch == "a3" and repeats > 1:  # a value and a position for each, then the values
            size = round_up(2 * repeats, per_block(src)) + repeats
            library.spoil_scratch(core, tmp, (rows, size))
        elif op.arch == "a3" and dst_values is not None:
            library.spoil_scratch_bytes(core, tmp, 2 * rows * src.dtype.itemsize)
        _write_position(core, op.name[-3:], data, -1, dst, dst_values)

    def finishes_in_a_loop(src: Tile, tmp: Tile | None, dst: Tile, dst_values: Tile | None) -> bool:
        strided = dst_values is not None and max(dst.shape[1], dst_values.shape[1]) > 1
        return strided or src.valid[1] > per_repeat(src)

    if op.arch == "a3":
        return library.ending_on_scalar_pipe(run, finishes_in_a_loop)
    return run


@tile_op("pto.tcolargmax", "pto.tcolargmin", pipe="V")
def position_in_columns(op: Op) -> Run:
    held = type_of(op, "src")
    numbers.require_numbers(held)
    seen = held.dtype
    if op.arch == "a3" and held.size > 1:  # it compares the bits of integers as floats
        seen = np.dtype(f"f{held.size}")

    def run(core: Core, src: Tile, tmp: Tile | None, dst: Tile, dst_values: Tile | None) -> None:
        if not all(src.valid):
            return
        if op.arch == "a3":  # a row number, the best value so far, and its position if 16-bit
            parts = 2 + (held.size == 2 and dst_values is None)
            size = min(round_up(src.valid[1] * held.size, library.BLOCK), library.REPEAT)
            read(core, src, (1, src.valid[1]))
            library.spoil_scratch_bytes(core, tmp, parts * size)
            barrier(core)
        _write_position(core, op.name[-3:], read(core, src).view(seen), -2, dst, dst_values)

    return run
