"""Comparisons into masks, and selections by them. A mask has one bit for each element."""

from typing import Any

import numpy as np

from harness.results import Kind
from harness.sim.definitions import Run, Step, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.values import Data, merge, select
from harness.sim.ops.tile.regions import read, spoil, write
from harness.sim.ops.tile.steps import barrier, on, order
from harness.sim.ops.tile.tiles import Tile
from harness.sim.ops.tile.vector import library, numbers
from harness.sim.ops.tile.vector.library import as_bytes, element, round_up
from harness.sim.ops.tile.vector.numbers import Function
from harness.sim.unsupported import UnsupportedError

_SPARE_BITS = "the bits of a mask past the valid columns"
COMPARISONS: dict[str, Function] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


@tile_op("pto.tcmp", "pto.tcmps", pipe="V", varying="all")
def compare(op: Op) -> Run:
    held, mode, a3 = op.operands[0], op.attributes.get("cmpMode", "eq"), op.arch == "a3"
    numbers.require_numbers(held)
    seen = held.dtype
    if a3 and held.size == 2:  # also integers
        seen = np.dtype(np.float16)

    def run(core: Core, src0: Tile, src1: Any, dst: Tile) -> None:
        if a3 and held.is_integer and held.size == 4 and mode not in ("eq", "ne"):
            hint = "pto-isa tests for equality instead; convert to f32 first"
            raise FaultError(Kind.ILLEGAL_OP, f"has no mode {mode} for {held.element} on a3", hint)
        rows, cols = src0.valid
        shape = rows, round_up(cols, 8)
        a = read(core, src0, shape)
        if op.name == "pto.tcmp":
            b = read(core, src1, shape)
        elif isinstance(src1, Tile):
            b = read(core, src1, (1, 1))
        else:
            b = element(src1, src0.dtype)
        found = COMPARISONS[mode](*[numbers.widened(x.values.view(seen)) for x in (a, b)])
        # A byte counts as defined if its valid bits are, or no selection could use the last one.
        valid = Data(np.arange(shape[1]) < cols)
        bits = select(
            valid, Data.of(found, merge(a.origins, b.origins)), Data(np.zeros(shape, bool))
        )
        if not a3:
            found = bits.values
        origins = numbers.origins_along(bits.reshape(1, shape[1] // 8, 8), -1)
        packed = np.packbits(found, axis=-1, bitorder="little")
        mask = Data.of(packed[..., None], origins)[..., 0]
        _write_mask(core, as_bytes(dst), mask, src0, inverted=mode == "ne")

    return run


def _write_mask(core: Core, dst: Tile, mask: Data, src: Tile, *, inverted: bool) -> None:
    """With the bits for the rest of each row's last repeat. On a5 they are zeros."""
    rows, cols = src.valid
    if not library.on_a3(core):
        spare = round_up(cols, max(library.per_repeat(src), 128)) // 8 - mask.values.shape[-1]
        write(core, dst, library.joined(mask, Data(np.zeros((rows, spare), np.uint8))))
        return
    size = round_up(cols, library.per_repeat(src)) // 8
    if inverted:  # it tests for equality, and then inverts whole rows
        size = max(size, dst.shape[1])
        barrier(core)
    spoil(core, dst, _SPARE_BITS, shape=(rows, size))
    write(core, dst, mask)


def _read_mask(core: Core, mask: Tile, shape: tuple[int, int]) -> Data:
    rows, cols = shape
    packed = read(core, as_bytes(mask), (rows, round_up(cols, 8) // 8))
    bits = np.unpackbits(packed.values, axis=-1, count=cols, bitorder="little").view(bool)
    if packed.undef is None:
        return Data(bits)
    return Data.of(bits, packed.undef.repeat(8, axis=-1)[..., :cols])


def _select(core: Core, mask: Tile, chosen: Data, other: Data, dst: Tile) -> None:
    condition = _read_mask(core, mask, dst.valid)
    write(core, dst, select(condition, chosen, library.spread(other, dst.valid)))


@tile_op("pto.tsel", "pto.tpartsel", pipe="V", variants="tpartsel: on a5, of equal valid shapes")
def tsel(op: Op) -> Run:
    partial = op.name == "pto.tpartsel"  # neither pto-isa nor its manual has it

    def run(core: Core, mask: Tile, src0: Tile, src1: Tile, tmp: Tile | None, dst: Tile) -> None:
        if partial and (op.arch == "a3" or not src0.valid == src1.valid == dst.valid):
            raise UnsupportedError("on a3, or with unequal valid shapes")
        if op.arch == "a3":  # tmp holds the address of the mask
            library.spoil_scratch_bytes(core, tmp, 32 // dst.dtype.itemsize)
            barrier(core)
        _select(core, mask, read(core, src0, dst.valid), read(core, src1, dst.valid), dst)

    return run


@tile_op("pto.tsels", pipe="V", varying="all")
def tsels(op: Op) -> Run | list[Step]:
    def store_scalar(
        core: Core, mask: Tile, src: Tile, tmp: Tile | None, scalar: Any, dst: Tile
    ) -> None:
        library.spoil_scratch_bytes(core, tmp, dst.dtype.itemsize)

    def run(core: Core, mask: Tile, src: Tile, tmp: Tile | None, scalar: Any, dst: Tile) -> None:
        library.a3_barrier(core)
        _select(core, mask, read(core, src, dst.valid), element(scalar, dst.dtype), dst)

    if op.arch == "a3":
        return [on("S", store_scalar), order("S", "V"), on("V", run)]
    return run
