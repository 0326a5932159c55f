"""The instructions that pto-isa makes of an elementwise op on a3, as far as a kernel can tell."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.sim.definitions import Run, Step
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.ops.tile.regions import spoil, spoil_tail, write
from harness.sim.ops.tile.steps import barrier
from harness.sim.ops.tile.tiles import Tile
from harness.sim.ops.tile.vector import library
from harness.sim.ops.tile.vector.library import per_repeat, read_operands, round_up, type_of
from harness.sim.ops.tile.vector.numbers import computed

Compute = Callable[[Core, list[Any], Tile | None, Tile], None]  # the sources, tmp and dst


@dataclass(frozen=True, kw_only=True)
class _Sequence:
    """An op that takes several instructions on a3, with barriers between them."""

    reads_first: bool = True  # it reads its sources before its first barrier
    works_in_dst: bool = True  # it writes dst before it is done with its sources
    ends_with_barrier: bool = False


_FILLS_DST_FIRST = _Sequence(reads_first=False)
_SEQUENCES = {
    **dict.fromkeys(("pto.tands", "pto.tors", "pto.txors"), _FILLS_DST_FIRST),
    **dict.fromkeys(("pto.tdivs", "pto.trecip"), _FILLS_DST_FIRST),
    **dict.fromkeys(("pto.tfmod", "pto.trem"), _Sequence(ends_with_barrier=True)),
    **dict.fromkeys(
        ("pto.tfmods", "pto.trems"), _Sequence(reads_first=False, ends_with_barrier=True)
    ),
    **dict.fromkeys(("pto.tpow", "pto.tpows", "pto.tprelu"), _Sequence()),
    **dict.fromkeys(("pto.txor", "pto.trsqrt"), _Sequence(works_in_dst=False)),
}
_INTEGER_LOOPS = ("pto.tshl", "pto.tshr", "pto.tdivs", "pto.trecip", "pto.tpow", "pto.tpows")
_NEED_EQUAL_SHAPES = ("pto.tadds", "pto.tsubs", "pto.tmins", "pto.tdivs", "pto.trecip")
_IN_PAIRS_OF_BYTES = (
    "pto.tand",
    "pto.tor",
    "pto.txor",
    "pto.tands",
    "pto.tors",
    "pto.txors",
    "pto.tnot",
)


def on_its_pipes(op: Op, run: Run) -> Run | list[Step]:
    if _is_a_loop(op):
        return library.on_scalar_pipe(run)
    if op.name in ("pto.tpow", "pto.tpows"):  # the scalar pipe mends the special cases
        return library.ending_on_scalar_pipe(run)
    return run


def _is_a_loop(op: Op) -> bool:
    return type_of(op, "dst").is_integer and op.name in _INTEGER_LOOPS


def around(op: Op, compute: Compute) -> Compute:
    """`compute` stands for the last instruction."""
    sequence = _SEQUENCES.get(op.name)
    if _is_a_loop(op) or (op.name == "pto.trsqrt" and op.operand("tmp") is None):
        sequence = None

    def run(core: Core, sources: list[Any], tmp: Tile | None, dst: Tile) -> None:
        if op.name in _NEED_EQUAL_SHAPES and skipped(core, sources, dst):
            return
        if sequence and op.name == "pto.tdivs" and _is_at(sources[0], dst):
            _multiply_by_inverse(core, sources, dst)
            return
        if sequence:
            _begin(core, op, sequence, sources, tmp, dst)
        compute(core, sources, tmp, dst)
        if dst.dtype.itemsize == 1 and op.name in _IN_PAIRS_OF_BYTES:
            spoil_tail(core, dst, unit=2)
        if sequence and sequence.ends_with_barrier:
            barrier(core)

    return run


def _is_at(source: Any, dst: Tile) -> bool:
    return isinstance(source, Tile) and source.address == dst.address


def _multiply_by_inverse(core: Core, sources: list[Any], dst: Tile) -> None:
    """How a tile is divided by a scalar in place."""
    data, divisor = read_operands(core, sources, dst)
    inverse = computed(np.reciprocal, dst.dtype, divisor)
    write(core, dst, computed(np.multiply, dst.dtype, data, inverse))


def skipped(core: Core, sources: list[Any], dst: Tile) -> bool:
    """For the ops that do nothing unless all valid shapes are equal."""
    if all(source.valid == dst.valid for source in sources if isinstance(source, Tile)):
        return False
    hint = "pto-isa skips this op on a3 unless its source and result have equal valid shapes"
    spoil(core, dst, "a result that is never computed", hint, dst.valid)
    return True


def _begin(
    core: Core, op: Op, sequence: _Sequence, sources: list[Any], tmp: Tile | None, dst: Tile
) -> None:
    """All that comes before the last instruction."""
    if sequence.reads_first:
        read_operands(core, sources, dst)
    if sequence.works_in_dst:
        hint = "on a3 this op cannot work in place: give its result a tile of its own"
        spoil(core, dst, "a source that the result overwrites too early", hint, dst.valid)
    if tmp is not None and all(dst.valid):
        _use_scratch(core, op.name, tmp, dst)
    barrier(core)


def _use_scratch(core: Core, name: str, tmp: Tile, dst: Tile) -> None:
    (rows, cols), size = dst.valid, dst.dtype.itemsize
    if name == "pto.trsqrt":  # a block of ones
        library.spoil_scratch_bytes(core, tmp, library.BLOCK)
    elif name == "pto.tprelu":  # a mask, and the address of its row
        library.spoil_scratch(core, tmp, (rows, round_up(cols, per_repeat(dst)) // 8))
        library.spoil_scratch_bytes(core, tmp, 32 // size, tmp.offset(rows, 0))
    elif name in ("pto.trem", "pto.trems"):  # one row, and for trem a mask after it
        library.spoil_scratch_bytes(core, tmp, cols * size)
        if name == "pto.trem":
            library.spoil_scratch_bytes(core, tmp, round_up(cols, 64) // 8, dst.offset(1, 0))
    else:
        library.spoil_scratch(core, tmp, dst.valid)
