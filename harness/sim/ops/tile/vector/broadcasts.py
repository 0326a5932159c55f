"""One value for each row, or one for each column, spread over a tile or combined with one."""

import numpy as np

from harness.sim.definitions import Run, Step, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.values import Data
from harness.sim.ops.tile import regions
from harness.sim.ops.tile.regions import read, write
from harness.sim.ops.tile.steps import barrier, on, order
from harness.sim.ops.tile.tiles import Tile
from harness.sim.ops.tile.vector import library, numbers
from harness.sim.ops.tile.vector.library import per_block, spread, type_of
from harness.sim.ops.tile.vector.numbers import BINARY, computed

_KINDS = (*BINARY, "expdif")
_A3_SCRATCH = 184 * 1024  # in UB; pto-isa keeps the 8 KiB from here for itself


@tile_op("pto.trowexpand", pipe="V")
def trowexpand(op: Op) -> Run | list[Step]:
    source, target = type_of(op, "src"), type_of(op, "dst")
    rows, cols = library.shape_of(target)
    static = source.valid == source.shape and target.valid == library.shape_of(target)
    line = (1, rows) if source.layout == "nd" else (rows, 1)
    # On a3, one instruction makes a block of each element of a line.
    by_blocks = static and source.shape == line and cols * target.size == 32 and target.size > 1
    by_blocks = by_blocks and op.arch == "a3"

    def run(core: Core, src: Tile, dst: Tile) -> None:
        if by_blocks:
            column = library.read_column(core, src, rows)
        else:
            column = read(core, src, (dst.valid[0], 1))
            library.a3_barrier(core)
        write(core, dst, spread(column, dst.valid))
        if op.arch == "a3" and target.size == 1:
            regions.spoil_tail(core, dst, unit=2)

    if op.arch == "a3" and not by_blocks:  # the scalar pipe fetches each element
        return [order("V", "S"), on("V", run)]
    return run


@tile_op("pto.tcolexpand", pipe="V")
def tcolexpand(op: Op) -> Run:
    def run(core: Core, src: Tile, dst: Tile) -> None:
        if all(src.valid):
            library.write_blocks(core, dst, spread(read(core, src, (1, dst.valid[1])), dst.valid))

    return run


def _combine(core: Core, kind: str, first: Data, second: Data, dst: Tile) -> None:
    if kind == "expdif":
        difference = computed(np.subtract, dst.dtype, first, second)
        library.a3_barrier(core)
        result = computed(numbers.exp, dst.dtype, difference)
    else:
        result = computed(BINARY[kind], dst.dtype, first, second)
    if kind == "div" and dst.type.is_integer:
        result = numbers.undefined_by_zero(core, result, second)
    write(core, dst, result)


@tile_op(*(f"pto.tcolexpand{kind}" for kind in _KINDS), pipe="V")
def combine_with_a_row(op: Op) -> Run:
    """Either operand may be the row. The other has the valid shape of the result."""
    numbers.require_numbers(type_of(op, "dst"))
    kind = op.name.removeprefix("pto.tcolexpand")

    def run(core: Core, src0: Tile, src1: Tile, dst: Tile) -> None:
        shapes = [dst.valid, (1, dst.valid[1])]
        if src0.valid != dst.valid:
            shapes.reverse()
        _combine(core, kind, read(core, src0, shapes[0]), read(core, src1, shapes[1]), dst)

    return run


@tile_op(*(f"pto.trowexpand{kind}" for kind in _KINDS), pipe="V")
def combine_with_a_column(op: Op) -> Run:
    """Either operand may be the column. A row-major one has a block for each row, not a value."""
    numbers.require_numbers(type_of(op, "dst"))
    kind, packed = op.name.removeprefix("pto.trowexpand"), library.uses_library(op)

    def read_small(core: Core, small: Tile, tmp: Tile | None, dst: Tile) -> Data:
        (rows, cols), block = dst.valid, per_block(small)
        if small.type.layout == "nd" and (tmp is None or op.arch == "a5"):
            if packed:  # pto-isa takes the blocks to lie end to end
                small = small.seen_as(shape=(small.shape[0], block))
            return read(core, small, (rows, block))[..., np.arange(cols) % block]
        column = library.read_column(core, small, rows)
        if op.arch == "a3":
            _spoil_blocks(core, tmp, rows)
            barrier(core)
        return column

    def run(core: Core, src0: Tile, src1: Tile, tmp: Tile | None, dst: Tile) -> None:
        first_is_whole = src0.valid == dst.valid
        if first_is_whole and src1.valid == dst.valid and tmp is None:
            first_is_whole = src0.offset(1, 0) >= src1.offset(1, 0)
        if first_is_whole:
            second = read_small(core, src1, tmp, dst)
            first = read(core, src0, dst.valid)
        else:
            first = read_small(core, src0, tmp, dst)
            second = read(core, src1, dst.valid)
        _combine(core, kind, first, second, dst)

    return run


def _spoil_blocks(core: Core, tmp: Tile | None, rows: int) -> None:
    """a3 first makes a block of each value, by eights. A tall tile goes 240 rows at a time."""
    if rows >= 256:
        rows = 240
    size = library.round_up(rows, 8) * library.BLOCK
    if tmp is not None:
        library.spoil_scratch_bytes(core, tmp, size)
    elif size:
        hint = "a3 uses the last 8 KiB of UB for this op: put no tile there, or give the op a tmp"
        regions.spoil_bytes(core, core.pointer("ub", _A3_SCRATCH), size, "pto-isa's scratch", hint)
