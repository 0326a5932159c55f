"""From UB to L1, which only a5 can do. The bytes keep their order: no layout is converted."""

from harness.sim.definitions import Run, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.ops.tile.cube.fractals import (
    ROWS,
    per_block,
    refuse_fp4,
    round_up,
    rounded,
    uses_pto_isa,
)
from harness.sim.ops.tile.cube.operands import check_corner, positioned
from harness.sim.ops.tile.regions import read, write
from harness.sim.ops.tile.tiles import Pair, Tile, between
from harness.sim.unsupported import UnsupportedError


def _check(op: Op, layouts: tuple[str, ...]) -> None:
    refuse_fp4(op)
    source, target = op.operands[0], op.operand("dst")
    assert target is not None
    if op.arch != "a5":
        raise UnsupportedError(f"from UB to L1 on {op.arch}")
    if source.layout not in layouts or not (uses_pto_isa(op) or source.layout == target.layout):
        raise UnsupportedError(f"from {source.layout.upper()} in UB to {target.layout.upper()}")


@tile_op("pto.tinsert", pipe="MTE3", when=between("ub", "l1"), variants="UB to L1: ND, NZ, ZN")
def tinsert(op: Op) -> Run:
    _check(op, ("nd", "nz", "zn"))
    in_parts = "tinsertMode" in op.attributes

    def copy(core: Core, src: Tile, dst: Tile, at: Pair) -> None:
        if in_parts:
            src = src._replace(valid=(round_up(src.valid[0], ROWS), src.valid[1]))
        insert_into_l1(core, src, dst, at)

    return positioned(op, copy)


def insert_into_l1(core: Core, src: Tile, dst: Tile, at: Pair) -> None:
    """The valid part of `src`, in whole blocks."""
    layout = src.layout
    units = (per_block(src), 1) if layout == "zn" else (1, per_block(src))
    if layout == "nd" and src.valid[1] % per_block(src):
        raise UnsupportedError("of rows that end inside a block, from UB to L1")
    if src.type.compact and layout == "zn":
        raise UnsupportedError("of a compact ZN tile from UB to L1")
    check_corner(at, units)
    core.align(src.pointer)
    core.align(dst.pointer)
    write(core, dst.seen_as(layout=layout), read(core, src, rounded(src.valid, units)), at)


@tile_op(
    "pto.tmov", "pto.textract", pipe="MTE3", when=between("ub", "l1"), variants="UB to L1: ND, NZ"
)
def textract(op: Op) -> Run:
    _check(op, ("nd", "nz"))
    strict = uses_pto_isa(op)

    def copy(core: Core, src: Tile, dst: Tile, at: Pair) -> None:
        (rows, cols), block = dst.valid, per_block(src)
        check_corner(at, (1, block))
        core.align(src.pointer)
        core.align(dst.pointer)
        if not strict:
            write(core, dst, read(core, src, (rows, round_up(cols, block)), at))
        elif src.layout == "nd":  # one burst, as if neither tile had gaps
            start = src.pointer + (at[0] * src.valid[1] + at[1]) * src.dtype.itemsize
            data = core.memory.read(start, src.dtype, rows * cols // block * block)
            core.memory.write(dst.pointer, data)
        else:  # the strips arrive with no gaps, and leave with the difference of the tiles' rows
            shape = rounded(dst.valid, (ROWS, block))
            height = shape[0] + core.field("gap between strips", src.shape[0] - dst.shape[0], 16)
            src = src._replace(address=src.address + src.offset(*at))
            data = read(core, src.seen_as(shape=(height, shape[1])), shape)
            write(core, dst.seen_as(shape=shape, layout="nz"), data)

    return positioned(op, copy)
