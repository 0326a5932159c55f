"""From L1 to where the cube reads: L0A, L0B, their MX scales, the bias and the fixpipe's table."""

from collections.abc import Callable

import numpy as np

from harness.results import Kind
from harness.sim.definitions import Run, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import Data
from harness.sim.ops.tile.cube.fractals import (
    BLOCK_BYTES,
    FRACTAL_BYTES,
    ROWS,
    along_k,
    operand_as_the_cube_reads_it,
    per_block,
    refuse_fp4,
    round_up,
    rounded,
    uses_pto_isa,
)
from harness.sim.ops.tile.regions import read, write
from harness.sim.ops.tile.tiles import Pair, Tile, between, rebind
from harness.sim.types import Type
from harness.sim.unsupported import UnsupportedError

Copy = Callable[[Core, Tile, Tile, Pair], None]  # from, to, and the corner of the part
_SCALE_MEMORIES = {"zz": "l0a_mx", "nn": "l0b_mx"}


def positioned(op: Op, copy: Copy) -> Run:
    """`copy` as a `tmov`, which has no corner, or as a `textract` or `tinsert`."""
    if op.name == "pto.tmov":
        return lambda core, src, dst, *absent: copy(core, src, dst, (0, 0))

    def run(core: Core, src: Tile, row: int, col: int, dst: Tile, *absent: None) -> None:
        copy(core, src, dst, corner(core, row, col))

    return run


def corner(core: Core, row: int, col: int) -> Pair:
    return core.field("row index", row, 16), core.field("column index", col, 16)


def check_corner(at: Pair, units: Pair) -> None:
    if at[0] % units[0] or at[1] % units[1]:
        message = f"starts at row {at[0]} and column {at[1]}, inside a fractal"
        hint = f"here the row must be a multiple of {units[0]}, and the column of {units[1]}"
        raise FaultError(Kind.MISALIGNED, message, hint)


@tile_op(
    "pto.tmov",
    "pto.textract",
    pipe="MTE1",
    when=between("l1", "l0a", "l0b"),
    variants="L1 to L0A and L0B: from NZ, ZN or one row; compact or not",
)
def load_operand(op: Op) -> Run:
    refuse_fp4(op)
    source, target = op.operands[0], op.operand("dst")
    assert target is not None
    if source.shape[0] == 1 and target.space == "l0a":
        return positioned(op, _copy_vector(op))
    if source.layout not in ("nz", "zn"):
        raise UnsupportedError(f"from a {source.layout.upper()} tile in L1")
    return positioned(op, _copy_matrix(op, source, target))


def _copy_vector(op: Op) -> Copy:
    """A gemv's row is contiguous. pto-isa moves it a whole fractal at a time."""
    unit_bytes = FRACTAL_BYTES if uses_pto_isa(op) else BLOCK_BYTES

    def copy(core: Core, src: Tile, dst: Tile, at: Pair) -> None:
        unit = unit_bytes // src.dtype.itemsize
        check_corner(at, (1, unit))
        core.align(src.pointer)
        core.align(dst.pointer, FRACTAL_BYTES)
        row = read(core, src.seen_as(layout="nd"), (1, round_up(dst.valid[1], unit)), (0, at[1]))
        write(core, dst.seen_as(layout="nd"), row)

    return copy


def _copy_matrix(op: Op, source: Type, target: Type) -> Copy:
    """Moves the whole of `dst`, or if that is compact just the fractals of its valid part."""
    strict, left = uses_pto_isa(op), target.space == "l0a"
    block = BLOCK_BYTES // source.size
    units = (ROWS, block) if left else (block, ROWS)
    compact = target.compact == 1 or not strict
    transposes = (source.layout == "zn") == left
    arch, k_unit = op.arch, along_k(op)
    a3_left = left and arch == "a3"
    if transposes:  # in squares
        units = (max(ROWS, block),) * 2
        compact |= source.size == 1 and not (a3_left and op.name == "pto.textract")
    # On a3 these moves are made with the instruction of `timg2col`, and so change its register.
    borrowed = ""
    if arch == "a3" and (source.size > 1 if transposes else left):
        borrowed = "fmatrix a" if left else "fmatrix b"

    def copy(core: Core, src: Tile, dst: Tile, at: Pair) -> None:
        if borrowed in core.registers:
            core.registers[borrowed] = None
        if strict:
            check_corner(at, units)
        core.align(src.pointer)
        core.align(dst.pointer, FRACTAL_BYTES)
        shape = rounded(dst.valid, (1, k_unit)) if compact else dst.shape
        if transposes and a3_left:
            shape = rounded(shape, units)
        dst = operand_as_the_cube_reads_it(dst, shape, arch)
        write(core, dst, read(core, src, dst.shape, at))

    return copy


@tile_op("pto.tmov", pipe="MTE1", when=between("l1", "bt"), variants="L1 to the bias table")
def load_bias(op: Op) -> Run:
    """The table holds 32-bit numbers, so 16-bit floats are widened."""
    source, target = op.operands[:2]
    widens = source.element in ("f16", "bf16") and target.element == "f32"
    if source.shape[0] != 1 or not (widens or source.size == target.size == 4):
        raise UnsupportedError(f"of {source.text} into a bias of {target.element}")

    def copy(core: Core, src: Tile, dst: Tile, at: Pair) -> None:
        core.align(src.pointer)
        core.align(dst.pointer, 2 * BLOCK_BYTES)
        row = core.memory.read(src.pointer, src.dtype, src.shape[1])
        if widens:
            row = Data.of(row.values.astype(np.float32), row.origins)
        core.memory.write(dst.pointer, row)

    return positioned(op, copy)


def _into_scales(op: Op) -> bool:
    """ptoas tells MX scales from the fixpipe's table by their type and layout."""
    target = op.operand("dst")
    if target is None or not between("l1", "fb")(op):
        return False
    return target.element == "f8E8M0" and target.layout in _SCALE_MEMORIES


@tile_op("pto.tmov", "pto.textract", pipe="MTE1", when=_into_scales, variants="L1 to MX scales")
def load_scales(op: Op) -> Run:
    if op.arch != "a5":
        raise UnsupportedError(f"of MX scales on {op.arch}")

    def copy(core: Core, src: Tile, dst: Tile, at: Pair) -> None:
        memory = core.pointer(_SCALE_MEMORIES[dst.layout], 0).memory
        dst = dst._replace(memory=memory)
        core.align(src.pointer)
        if dst.shape[0] == 1:
            if any(at):
                raise UnsupportedError("of a part of one row of MX scales")
            size = round_up(dst.valid[1], per_block(dst))
            core.memory.write(dst.pointer, core.memory.read(src.pointer, src.dtype, size))
            return
        check_corner(at, dst.inner)
        if dst.type.compact == 1:
            dst = dst.seen_as(shape=rounded(dst.valid, dst.inner))
        write(core, dst, read(core, src, dst.shape, at))

    return positioned(op, copy)


@tile_op(
    "pto.tmov",
    pipe="FIX",
    when=lambda op: between("l1", "fb")(op) and not _into_scales(op),
    variants="L1 to the fixpipe's table",
)
def load_quantisation_table(op: Op) -> Run:
    if op.operands[0].shape[0] != 1:
        raise UnsupportedError("of more than one row into the fixpipe's table")

    def copy(core: Core, src: Tile, dst: Tile, at: Pair) -> None:
        core.align(src.pointer)
        core.memory.write(dst.pointer, core.memory.read(src.pointer, src.dtype, src.shape[1]))

    return positioned(op, copy)


def scales_of(core: Core, operand: Tile) -> Pointer:
    """The cube looks for them in a memory of their own, at a sixteenth of the data's address."""
    return core.pointer(f"{operand.type.space}_mx", operand.address // 16)


@tile_op("pto.tget_scale_addr")
def tget_scale_addr(op: Op) -> Run:
    if op.arch != "a5" or op.operands[0].space not in ("l0a", "l0b"):
        raise UnsupportedError("other than of a left or right tile on a5")

    def run(core: Core, src: Tile, dst: Tile) -> None:
        rebind(core, dst._replace(address=scales_of(core, src).address))

    return run
