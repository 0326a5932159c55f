"""Ops that move rectangles of elements inside UB, and the one that pads them."""

import numpy as np

from harness.results import Kind
from harness.sim.definitions import Run, Step, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.values import Data
from harness.sim.ops.tile import regions
from harness.sim.ops.tile.regions import read, write
from harness.sim.ops.tile.steps import barrier
from harness.sim.ops.tile.tiles import Tile, in_ub
from harness.sim.ops.tile.vector import library
from harness.sim.ops.tile.vector.library import joined, per_block, round_up, type_of
from harness.sim.ops.tile.vector.numbers import also_undefined
from harness.sim.types import Type
from harness.sim.unsupported import UnsupportedError


def _require_plain(op: Op) -> None:
    if op.operand("fp") or op.operand("preQuantScalar"):
        raise UnsupportedError("inside UB with a third operand")


@tile_op(
    "pto.tmov",
    pipe="V",
    when=lambda op: in_ub(op) and op.operand("fp") is None,
    variants="UB to UB; on a5 also ND to NZ and ZN",
)
def tmov(op: Op) -> Run:
    _require_plain(op)
    layouts = type_of(op, "src").layout, type_of(op, "dst").layout
    if op.arch == "a5" and layouts in (("nd", "nz"), ("nd", "zn")):
        return _into_fractals
    if layouts[0] != layouts[1]:
        raise UnsupportedError(f"inside UB from layout {layouts[0]} to {layouts[1]}")

    def run(core: Core, src: Tile, dst: Tile, *absent: None) -> None:
        shape = min(src.valid[0], dst.valid[0]), min(src.valid[1], dst.valid[1])
        # pto-isa takes every tile for row-major, which is right for a column or a whole tile.
        whole = shape == src.shape == dst.shape
        if layouts[0] != "nd" and not whole and (layouts[0] != "dn" or dst.shape[1] > 1):
            raise UnsupportedError(f"inside UB of a part of a tile with layout {layouts[0]}")
        if src.address != dst.address or src.shape != dst.shape:
            library.write_blocks(core, dst, read(core, src, shape))

    return run


def _into_fractals(core: Core, src: Tile, dst: Tile, *absent: None) -> None:
    data = read(core, src, dst.valid)
    if dst.type.layout == "nz":  # the valid rows set the distance between columns of fractals
        rows = round_up(dst.valid[0], 16) + (dst.type.compact == 2)
        dst = dst.seen_as(shape=(rows, dst.shape[1]))
    write(core, dst, data)


def _require_inside(tile: Tile, at: tuple[int, int], shape: tuple[int, int]) -> None:
    for axis, start, size, extent in zip(("rows", "columns"), at, shape, tile.shape, strict=True):
        if start < 0 or start + size > extent:
            message = f"uses {size} {axis} from {start} on, in a tile that has {extent}"
            hint = "the part must lie inside the physical tile"
            raise FaultError(Kind.OUT_OF_BOUNDS, message, hint, tile.memory.name)


def _move_part(op: Op, small: Type, run: Run) -> Run | list[Step]:
    _require_plain(op)
    layouts = type_of(op, "src").layout, type_of(op, "dst").layout
    if layouts not in (("nd", "nd"), ("nz", "nz")):
        raise UnsupportedError(f"inside UB from layout {layouts[0]} to {layouts[1]}")
    if small.valid == (1, 1) and library.uses_library(op):
        return library.on_scalar_pipe(run)
    return run


def _check_part(core: Core, large: Tile, at: tuple[int, int], small: Tile) -> None:
    _require_inside(large, at, small.valid)
    if library.on_a3(core) and small.type.valid != (1, 1):
        core.align(large.pointer + large.offset(*at))


def _in_pairs_of_bytes(core: Core, part: Data, small: Tile) -> Data:
    """a3 does not move the last byte of a row of odd length."""
    size = small.valid[1] * small.dtype.itemsize
    if size % 2 == 0 or not library.on_a3(core) or small.type.valid == (1, 1):
        return part
    origin = core.reporter.origin("the last byte of a row of odd length", "a3 moves pairs of bytes")
    return also_undefined(part, np.asarray((np.arange(size) == size - 1) * origin))


@tile_op("pto.textract", pipe="V", when=in_ub, variants="UB to UB")
def textract(op: Op) -> Run | list[Step]:
    def run(core: Core, src: Tile, row: int, col: int, dst: Tile, *absent: None) -> None:
        _check_part(core, src, (row, col), dst)
        write(core, dst, _in_pairs_of_bytes(core, read(core, src, dst.valid, (row, col)), dst))

    return _move_part(op, type_of(op, "dst"), run)


@tile_op("pto.tinsert", pipe="V", when=in_ub, variants="UB to UB")
def tinsert(op: Op) -> Run | list[Step]:
    def run(core: Core, src: Tile, row: int, col: int, dst: Tile, *absent: None) -> None:
        _check_part(core, dst, (row, col), src)
        write(core, dst, _in_pairs_of_bytes(core, read(core, src), src), (row, col))

    return _move_part(op, type_of(op, "src"), run)


@tile_op("pto.tconcat", pipe="V")
def tconcat(op: Op) -> Run | list[Step]:
    def inside_a_block(src0: Tile, src1: Tile, dst: Tile) -> bool:
        """Then a3 moves the second tile element by element."""
        return src0.valid[1] % per_block(src0) != 0

    def run(core: Core, src0: Tile, src1: Tile, dst: Tile) -> None:
        rows, cols = dst.valid[0], src0.valid[1]
        _require_inside(dst, (0, cols), (rows, src1.valid[1]))
        first, second = read(core, src0, (rows, cols)), read(core, src1, (rows, src1.valid[1]))
        if op.arch == "a3" and inside_a_block(src0, src1, dst):
            library.write_blocks(core, dst, first)
            write(core, dst, second, (0, cols))
            barrier(core)
        else:
            library.write_blocks(core, dst, joined(first, second))

    if op.arch == "a3":
        return library.ending_on_scalar_pipe(run, inside_a_block)
    return run


@tile_op("pto.tconcatidx", pipe="V", batch=False)
def tconcatidx(op: Op) -> Run | list[Step]:
    """Each row has its own two lengths. pto-isa divides them by the size of their own type."""

    def lengths(core: Core, tile: Tile, rows: int) -> list[int]:
        data = read(core, tile, (rows, 1))
        core.reporter.require_defined(data.origins, "the length")
        return [length // tile.dtype.itemsize for length in data.values.ravel().tolist()]

    def run(core: Core, src0: Tile, src1: Tile, index0: Tile, index1: Tile, dst: Tile) -> None:
        rows, cols = dst.valid
        sources = (src0, lengths(core, index0, rows)), (src1, lengths(core, index1, rows))
        for row in range(rows):
            start = 0
            for src, wanted in sources:
                size = min(core.field("length", wanted[row], 32), cols - start)
                write(core, dst, read(core, src, (1, size), (row, 0)), (row, start))
                start += size

    return run


@tile_op("pto.ttrans", pipe="V")
def ttrans(op: Op) -> Run | list[Step]:
    target = type_of(op, "dst")
    height = 32 if target.size == 1 else 16  # of the pieces that a3 transposes

    def run(core: Core, src: Tile, tmp: Tile | None, dst: Tile) -> None:
        write(core, dst, library.transposed(read(core, src)))

    def through_scratch(core: Core, src: Tile, tmp: Tile | None, dst: Tile) -> None:
        data, (rows, cols) = read(core, src), src.valid
        size = round_up(rows, height) * round_up(cols, per_block(src)) * target.size
        library.spoil_scratch_bytes(core, tmp, size)
        barrier(core)
        library.write_blocks(core, dst, library.transposed(data))

    if op.arch != "a3":
        return run
    if library.shape_of(target)[1] % height:
        return library.on_scalar_pipe(run)
    return through_scratch


@tile_op("pto.tinterleave", pipe="V")
def tinterleave(op: Op) -> Run:
    def run(core: Core, src0: Tile, src1: Tile, dst0: Tile, dst1: Tile) -> None:
        cols = dst0.valid[1]
        pairs = joined(*[read(core, src, dst0.valid)[..., None] for src in (src0, src1)])
        both = pairs.reshape(2, 2 * cols)
        write(core, dst0, both[..., :cols])
        write(core, dst1, both[..., cols:])

    return run


@tile_op("pto.tdeinterleave", pipe="V")
def tdeinterleave(op: Op) -> Run:
    def run(core: Core, sources: tuple[Tile, ...], results: tuple[Tile, ...]) -> None:
        both = joined(*[read(core, src) for src in sources])
        for start, dst in enumerate(results):
            write(core, dst, both[..., start::2])

    return run


@tile_op("pto.tfillpad", pipe="V", when=in_ub)
def tfillpad(op: Op) -> Run:
    """pto-isa pads each valid row of the result to its physical end."""
    source, target = type_of(op, "src"), type_of(op, "dst")
    if {source.layout, target.layout} != {"nd"}:
        raise UnsupportedError("inside UB on a tile that is not row-major")
    to_the_end = library.uses_library(op)

    def run(core: Core, src: Tile, dst: Tile) -> None:
        if not all(dst.valid):
            return
        (rows, cols), (height, width) = src.valid, dst.valid
        if to_the_end:
            width = dst.shape[1]
        if op.arch == "a3" and source.pad == target.pad:  # it trusts the last block's padding
            cols = round_up(cols, per_block(src))
        if src.address != dst.address or src.shape != dst.shape:
            write(core, dst, read(core, src, (rows, cols)))
        library.a3_barrier(core)
        filler = regions.pad_value(target)
        regions.fill(core, dst, filler, (rows, max(width - cols, 0)), (0, cols))
        regions.fill(core, dst, filler, (max(height - rows, 0), width), (rows, 0))

    return run
