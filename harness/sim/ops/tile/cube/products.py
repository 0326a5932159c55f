"""tmatmul and tgemv, in all their forms.

The cube is told m, k and n, and takes all three matrices to lie in that many fractals with no
gaps. So a tile whose valid shape is whole fractals short of its shape must be compact.

Each sum is made in float64 and rounded once. No manual gives the order of summation.
"""

from typing import Any, NamedTuple

import numpy as np

from harness.sim.definitions import tile_op
from harness.sim.ir import Op
from harness.sim.machine.batch.sums import Accumulator
from harness.sim.machine.core import Core
from harness.sim.machine.findings import CARRIED
from harness.sim.machine.values import Array, Data, Origins, merge, move
from harness.sim.ops.common import formats
from harness.sim.ops.common.accumulation import accumulate
from harness.sim.ops.latencies import product_cycles
from harness.sim.ops.tile.cube.fractals import (
    FRACTAL_BYTES,
    ROWS,
    SCALE_GROUP,
    along_k,
    operand_as_the_cube_reads_it,
    padded,
    refuse_fp4,
    round_up,
    rounded,
    transposed,
    uses_pto_isa,
    with_height,
)
from harness.sim.ops.tile.cube.operands import scales_of
from harness.sim.ops.tile.cube.phases import issue_in_phase
from harness.sim.ops.tile.regions import read, write
from harness.sim.ops.tile.steps import barrier
from harness.sim.ops.tile.tiles import Pair, Tile
from harness.sim.types import UNSIGNED, DType
from harness.sim.unsupported import UnsupportedError

_NAMES = [
    f"pto.{name}{scaled}{start}"
    for name in ("tmatmul", "tgemv")
    for scaled in ("", ".mx")
    for start in ("", ".acc", ".bias")
]
_SIZE_BITS = 12
# After a product of so many fractals, the next needs no barrier on PIPE_M (Ascend C's Mmad).
# ptoas also puts none after a gemv.
_FRACTALS_IN_ORDER = 10
_TF32_BITS = 11
_TF32_ROUNDINGS = {"round_even": "R", "round_away": "A"}
_SCALES = np.append(np.ldexp(1.0, np.arange(255) - 127), np.nan)  # of each E8M0 code


class _Tiles(NamedTuple):
    left: Tile
    right: Tile
    start: Tile | None  # the accumulator or the bias to add to
    result: Tile


class _Matrix(NamedTuple):
    values: Array  # of float64
    origins: Origins


@tile_op(
    *_NAMES,
    pipe="M",
    variants="i8, f16, bf16, f32, tf32, fp8, hif8; MX of fp8; unit flags",
)
def product(op: Op) -> Any:
    multiplier = _Multiplier(op)
    return issue_in_phase(op, "M", "accPhase", multiplier.run, multiplier.filled)


class _Multiplier:
    def __init__(self, op: Op) -> None:
        self.arch, self.strict = op.arch, uses_pto_isa(op)
        self.gemv, self.scaled = "gemv" in op.name, ".mx" in op.name
        self.k_unit = along_k(op)
        spaces = [each.space for each in op.operands]
        self.left, self.right = spaces.index("l0a"), spaces.index("l0b")
        self.start = {"acc": 0, "bias": -2}.get(op.name.rpartition(".")[2])
        self.tf32 = _TF32_ROUNDINGS.get(op.attributes.get("tf32_mode", ""))
        if "tf32_mode" in op.attributes and not self.tf32:
            raise UnsupportedError(f"tf32_mode={op.attributes['tf32_mode']}")
        left, right, result = op.operands[self.left], op.operands[self.right], op.operands[-1]
        elements = {left.element, right.element}
        floats = result.element == "f32" and elements <= formats.BY_ELEMENT.keys()
        self.integers = result.element in ("i32", "si32") and elements <= {"i8", "si8"}
        if not (floats or self.integers):
            raise UnsupportedError(f"of {left.element} and {right.element} into {result.element}")
        refuse_fp4(op)
        if self.scaled and op.arch != "a5":
            raise UnsupportedError(f"on {op.arch}")

    def _tiles(self, operands: tuple[Tile, ...]) -> _Tiles:
        start = None if self.start is None else operands[self.start]
        return _Tiles(operands[self.left], operands[self.right], start, operands[-1])

    def _sizes(self, tiles: _Tiles) -> tuple[int, int, int]:
        (m, k), n = tiles.left.valid, tiles.right.valid[1]
        if self.gemv:
            m = 1
            if not self.scaled:
                k = tiles.right.valid[0]
        elif m == 1 and self.arch == "a3":
            m = ROWS  # one row would make it a gemv
        if self.scaled and self.strict:
            k = round_up(k, 2 * SCALE_GROUP)  # as ptoas writes the tiles' types in C++
        return m, k, n

    def _accumulator(self, tile: Tile, m: int) -> Tile:
        return with_height(tile, m if self.strict else tile.shape[0])

    def filled(self, *operands: Tile) -> tuple[Tile, Pair, Pair]:
        tiles = self._tiles(operands)
        m, _, n = self._sizes(tiles)
        return self._accumulator(tiles.result, m), (m, n), (0, 0)

    def run(self, core: Core, *operands: Tile) -> None:
        tiles = self._tiles(operands)
        m, k, n = self._sizes(tiles)
        for name, size in zip("mkn", (m, k, n), strict=True):
            core.field(name, size, _SIZE_BITS)
        if 0 in (m, k, n):
            return  # the cube skips it (Ascend C's Mmad)
        core.work.busy += product_cycles(m, k, n, tiles.left.type.bits)
        left, right = (
            self._factor(core, tiles.left, (m, k)),
            self._factor(core, tiles.right, (k, n)),
        )
        total = left.values @ right.values
        origins = _reach(left, right, self.integers)
        result = self._accumulator(tiles.result, m)
        core.align(result.pointer, FRACTAL_BYTES)
        accumulator = Accumulator(
            result.memory,
            place=(result, m, n),
            load=lambda core: read(core, result, (m, n)),
            store=lambda core, data: _write_fractals(core, result, data),
            rounded=lambda sums: _narrowed(sums, result.dtype),
        )
        if tiles.start is None:
            accumulator.store(core, Data.of(accumulator.rounded(total), origins))
        elif self._adds_in_place(tiles.start, tiles.result):
            accumulate(core, accumulator, total, origins)
        else:
            start = self._start(core, tiles.start, result, (m, n))
            accumulator.store(core, accumulator.sum_of(start, total, origins))
        large = -(-m // ROWS) * -(-n // ROWS) >= _FRACTALS_IN_ORDER
        if self.arch == "a3" and (large or self.gemv):
            barrier(core)

    def _adds_in_place(self, start: Tile, result: Tile) -> bool:
        """The cube always does, and pto-isa ignores which tile is named."""
        return start.type.space != "bt" and (self.strict or start == result)

    def _start(self, core: Core, start: Tile, result: Tile, shape: Pair) -> Data:
        if start.type.space == "bt":
            return core.memory.read(start.pointer, result.dtype, (1, shape[1]))
        return read(core, self._accumulator(start, shape[0]), shape)

    def _factor(self, core: Core, tile: Tile, shape: Pair) -> _Matrix:
        core.align(tile.pointer, FRACTAL_BYTES)
        one_row = self.gemv if self.strict else tile.shape[0] == 1
        contiguous = one_row and tile.type.space == "l0a"
        if contiguous:
            data = core.memory.read(tile.pointer, tile.dtype, shape)
        else:
            stored = rounded(shape, (1, self.k_unit)) if tile.type.space == "l0a" else shape
            gapless = operand_as_the_cube_reads_it(tile, stored, self.arch)
            data = read(core, gapless, shape)
            if self.strict and data.undef is not None and _has_gaps(tile, gapless):
                data = _blame_gaps(core, data)
        if self.integers:
            values = data.values.astype(np.float64)
        else:
            form = formats.BY_ELEMENT[tile.type.element]
            values = formats.decode_wide(data.values.view(form.storage), form)
        if self.tf32:
            fraction, exponent = np.frexp(values)
            whole = formats.ROUNDINGS[self.tf32](np.ldexp(fraction, _TF32_BITS))
            values = np.ldexp(whole, exponent - _TF32_BITS)
        if not self.scaled:
            return _Matrix(values, data.origins)
        if not self.strict and not np.isfinite(np.where(data.shadow, 0, values)).all():
            raise UnsupportedError("of infinities or NaN, which the manual leaves open")
        if tile.type.space == "l0a":
            scales = _scales(core, tile, shape, 1 if contiguous else ROWS)
        else:
            scales = transposed(_scales(core, tile, shape[::-1], ROWS))
        return _Matrix(values * _SCALES[scales.values], merge(data.origins, scales.origins))


def _has_gaps(tile: Tile, gapless: Tile) -> bool:
    """Whether a move into the tile puts its last valid fractal elsewhere than the cube looks."""
    last = gapless.shape[0] - 1, gapless.shape[1] - 1
    return not tile.type.compact and tile.offset(*last) != gapless.offset(*last)


def _blame_gaps(core: Core, data: Data) -> Data:
    origin = core.reporter.origin(
        "the gaps in a tile whose valid shape is whole fractals short of its shape",
        "the cube expects no gaps: make the left, right and accumulator tiles compact",
    )
    origins = np.where(data.shadow, origin, np.uint8(0))
    origins[data.origins == CARRIED] = CARRIED  # or a batch would go on with stale values
    return Data.of(data.values, origins)


def _scales(core: Core, operand: Tile, shape: Pair, height: int) -> Data:
    """Of each element, with k along the rows. A fractal has two scales of `height` rows."""
    rows, k = shape
    fractals = -(-rows // height), -(-k // (2 * SCALE_GROUP))
    codes = core.memory.read(scales_of(core, operand), UNSIGNED[1], (*fractals, height, 2))
    by_row = move(lambda array: array.swapaxes(-3, -2), codes).reshape(4, fractals[0] * height, -1)
    return move(lambda array: array.repeat(SCALE_GROUP, axis=-1)[..., :rows, :k], by_row)


def _reach(left: _Matrix, right: _Matrix, integers: bool) -> Origins:
    """The origins of the sums. A defined zero hides an integer, but no float, which may be NaN."""
    by_row = by_column = None
    if left.origins is not None:
        by_row = left.origins.max(axis=-1, keepdims=True)
        if integers:
            by_row = by_row * _meet(left.origins != 0, _may_count(right))
    if right.origins is not None:
        by_column = right.origins.max(axis=-2, keepdims=True)
        if integers:
            by_column = by_column * _meet(_may_count(left), right.origins != 0)
    return merge(by_row, by_column)


def _may_count(factor: _Matrix) -> Array:
    nonzero: Array = factor.values != 0
    if factor.origins is None:
        return nonzero
    return np.logical_or(nonzero, factor.origins)


def _meet(rows: Array, columns: Array) -> Array:
    return rows.astype(np.float32) @ columns.astype(np.float32) > 0


def _narrowed(total: Array, dtype: DType) -> Array:
    if dtype.kind == "i":
        return total.astype(np.int64).astype(dtype)
    return formats.one_nan((total + 0.0).astype(dtype))  # BLAS libraries differ in a zero's sign


def _write_fractals(core: Core, result: Tile, data: Data) -> None:
    shape = rounded(data.values.shape[-2:], (ROWS, ROWS))
    if shape != data.values.shape[-2:]:
        hint = "the cube writes whole fractals; use only the rows and columns of the product"
        origin = core.reporter.origin(
            "the accumulator outside the product's rows and columns", hint
        )
        data = padded(data, shape, Data.of(np.zeros(1, result.dtype), np.array([origin])))
    write(core, result, data)
