"""Conversions between element types, and quantisation to 8-bit integers."""

import numpy as np

from harness.sim.definitions import Run, Step, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.values import Array, Data, merge
from harness.sim.ops.common import formats
from harness.sim.ops.tile import regions
from harness.sim.ops.tile.regions import read, write
from harness.sim.ops.tile.steps import barrier, on, order
from harness.sim.ops.tile.tiles import Tile
from harness.sim.ops.tile.vector import library, numbers
from harness.sim.ops.tile.vector.library import round_up, type_of
from harness.sim.ops.tile.vector.numbers import computed
from harness.sim.types import Type
from harness.sim.unsupported import UnsupportedError

_INT32 = np.dtype(np.int32)
_KEEPS_INFINITY = 1 << 48  # in CTRL
_ROUNDINGS = {"RINT": "R", "CAST_RINT": "R", "ROUND": "A", "FLOOR": "F", "CEIL": "C", "TRUNC": "Z"}
_A3_THROUGH_INT32 = {("f32", "i16"), ("f16", "i16"), ("f16", "i8")}  # in tmp, when they wrap
# With no tmp, all other pairs saturate, whatever the op asks for.
_A3_MAY_WRAP = _A3_THROUGH_INT32 | {("f16", "ui8"), ("i64", "i32"), ("i32", "i16")}


@tile_op("pto.tcvt", pipe="V")
def tcvt(op: Op) -> Run:
    """The rules of the build refuse the pairs of types that a3 lacks."""
    source, target = type_of(op, "src"), type_of(op, "dst")
    pair = source.element.removeprefix("s"), target.element.removeprefix("s")
    for held in (source, target):
        if not held.is_integer and held.element not in formats.BY_ELEMENT:
            raise UnsupportedError(f"on {held.element}")
    rounding, saturate = _rounding(op, source, target), op.attributes.get("sat_mode") != "OFF"
    if op.arch == "a3" and op.operand("tmp") is None and pair not in _A3_MAY_WRAP:
        saturate = True
    # pto-isa leaves CTRL's bit for floats alone, except between the two 16-bit formats.
    by_ctrl = library.uses_library(op) and not target.is_integer and set(pair) != {"f16", "bf16"}
    in_scratch = op.arch == "a3" and not saturate and pair in _A3_THROUGH_INT32

    def run(core: Core, src: Tile, tmp: Tile | None, dst: Tile) -> None:
        rows, cols = dst.valid
        count = cols * _packing(target)
        data = read(core, src, (rows, -(-count // _packing(source))))
        if in_scratch and tmp is not None and rows:
            library.spoil_scratch_bytes(core, tmp, _scratch_bytes(src, dst))
            barrier(core)
        clamp = saturate
        if by_ctrl:
            clamp = not core.registers["ctrl"] & _KEEPS_INFINITY
        if _packing(source) == 2:
            data = _unpacked(data)[..., :count]
        values = _converted(data.values, source, target, rounding, clamp)
        result = Data.of(values, data.origins)
        if _packing(target) == 2:
            result = packed_in_pairs(result)
        write(core, dst, result)

    return run


def _rounding(op: Op, source: Type, target: Type) -> str:
    mode = op.attributes.get("rmode", "RINT")
    pair = source.element, target.element
    if target.element.startswith("f8") or pair in (("i32", "f16"), ("si32", "f16")):
        return "R"  # their instructions have no other
    if mode == "ODD" and pair == ("f32", "f16"):
        return "O"
    if mode in _ROUNDINGS:
        return _ROUNDINGS[mode]
    if target.is_integer:
        return "Z"
    return "R"


def _converted(x: Array, source: Type, target: Type, rounding: str, saturate: bool) -> Array:
    if source.is_integer and target.is_integer:
        return formats.narrow(x, target.dtype, saturate)
    if source.is_integer:
        x = formats.from_integer(x)
    else:
        x = formats.decode(numbers.bits(x), formats.BY_ELEMENT[source.element])
    if target.is_integer and target.size < 4:
        return formats.narrow(formats.to_integer(x, _INT32, rounding, True), target.dtype, saturate)
    if target.is_integer:
        return formats.to_integer(x, target.dtype, rounding, saturate)
    if source.element == target.element:  # this rounds to whole numbers
        x = formats.ROUNDINGS[rounding](x)
    form = formats.BY_ELEMENT[target.element]
    return formats.encode(x, form, rounding, saturate and form is not formats.F32).view(
        target.dtype
    )


def _packing(held: Type) -> int:
    """How many numbers one element holds."""
    if held.element.endswith("x2"):
        return 2
    return 1


def _unpacked(data: Data) -> Data:
    twice = data[..., np.arange(2 * data.values.shape[-1]) // 2]
    shifts = (np.arange(twice.values.shape[-1]) % 2 * 4).astype(np.uint8)
    return Data(twice.values >> shifts & 15, twice.undef)


def packed_in_pairs(codes: Data) -> Data:
    """Two 4-bit codes to a byte, the first low."""
    low, high = codes[..., ::2], codes[..., 1::2]
    return Data.of(low.values | high.values << 4, merge(low.origins, high.origins))


def _scratch_bytes(src: Tile, dst: Tile) -> int:
    """As the manual's page on TCVT gives them."""
    rows, cols = dst.valid
    if src.dtype.itemsize == 4:
        whole, rest = divmod(cols, 64)
        tail = 0
        if rest:
            tail = src.offset(min(rows, 255) - 1, 0) + 4 * rest
        return max(256 * min(whole, 255), tail)
    chunk = min(cols, 64)
    if dst.dtype.itemsize == 1:
        return max(4 * chunk, 128 + 2 * chunk)
    return 4 * chunk


@tile_op("pto.tquant", pipe="V", variants="INT8_SYM, INT8_ASYM")
def tquant(op: Op) -> Run:
    """The scale multiplies. There is one scale and one offset for each row."""
    kind = op.attributes["quant_type"]
    if kind not in ("INT8_SYM", "INT8_ASYM"):
        raise UnsupportedError(f"quant_type={kind}")
    dtype = np.dtype(np.int8 if kind == "INT8_SYM" else np.uint8)

    def run(
        core: Core, src: Tile, scale: Tile, offset: Tile | None, tmp: Tile | None, dst: Tile
    ) -> None:
        rows = src.valid[0]
        factor = library.read_column(core, scale, rows)
        library.a3_barrier(core)
        data = computed(np.multiply, src.dtype, read(core, src), factor)
        if offset is not None:
            data = computed(np.add, src.dtype, data, library.read_column(core, offset, rows))
        if op.arch == "a3":
            hint = "on a3 tquant works in its source; quantise a copy"
            regions.spoil(core, src, "the source of a quantisation", hint, src.valid)
            library.spoil_scratch_bytes(core, tmp, round_up(rows, 8) * library.BLOCK)
            library.spoil_scratch(core, tmp and tmp.seen_as(src.dtype, src.shape), src.valid)
        write(core, dst, Data.of(formats.to_integer(data.values, dtype, "R", True), data.origins))
        library.a3_barrier(core)

    return run


@tile_op("pto.tdequant", pipe="V")
def tdequant(op: Op) -> Run | list[Step]:
    def run(core: Core, src: Tile, scale: Tile, offset: Tile, dst: Tile) -> None:
        data = read(core, src, dst.valid)
        library.a3_barrier(core)
        column = dst.valid[0], 1
        data = computed(np.subtract, dst.dtype, data, read(core, offset, column))
        write(core, dst, computed(np.multiply, dst.dtype, data, read(core, scale, column)))
        library.a3_barrier(core)

    if op.arch == "a3":  # the scalar pipe fetches each scale
        return [order("V", "S"), on("V", run)]
    return run
