"""a5's MX formats: 8-bit or 4-bit floats, with one exponent for each group of 32."""

import numpy as np

from harness.sim.definitions import Run, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.values import Array, Data, move
from harness.sim.ops.common import formats
from harness.sim.ops.tile.regions import read, write
from harness.sim.ops.tile.tiles import Tile, in_ub
from harness.sim.ops.tile.vector import library, numbers
from harness.sim.ops.tile.vector.conversions import packed_in_pairs
from harness.sim.ops.tile.vector.library import as_bytes, transposed
from harness.sim.types import UNSIGNED
from harness.sim.unsupported import UnsupportedError

_GROUP = 32
_FORMATS = {"MXFP8": formats.E4M3, "MXFP4_E2M1": formats.E2M1}


def _exponents(largest: Array, form: formats.Format, algorithm: str) -> Array:
    """Biased, from the largest magnitude of each group. "ocp" rounds down, and "nv" up."""
    top = formats.values_of(form)[form.largest : form.largest + 1]
    if algorithm == "ocp":
        found = (largest.view(np.int32) >> 23) - ((top.view(np.int32) >> 23) - 127)
    else:
        bits = (largest * (1 / top)).view(np.int32)
        found = np.where(bits > 1 << 22, (bits.astype(np.int64) + (1 << 23) - 1) >> 23, 0)
    return np.asarray(np.clip(found, 0, 254))


def _quantised(data: Data, form: formats.Format, algorithm: str) -> tuple[Data, Data]:
    """The codes and the exponents, for groups along the last axis."""
    cols = data.values.shape[-1]
    groups = data.reshape(1, cols // _GROUP, _GROUP)
    x, origins = numbers.widened(groups.values), numbers.origins_along(groups, -1)
    exponents = _exponents(np.abs(x).max(-1, keepdims=True), form, algorithm)
    codes = Data.of(formats.encode(np.ldexp(x, 127 - exponents), form, saturate=True), origins)
    return codes.reshape(2, cols), Data.of(exponents.astype(np.uint8), origins)[..., 0]


@tile_op("pto.tquant.mx", pipe="V", variants="whole groups of finite values; no ZZ exponents")
def tquant_mx(op: Op) -> Run:
    form = _FORMATS.get(op.attributes["quant_type"])
    if form is None or op.operand("exp_zz") is not None:
        raise UnsupportedError("with exp_zz, or of this quant_type")
    algorithm = op.attributes.get("quantScaleAlg", "ocp")
    down_columns = op.attributes.get("grpAxis") == "axis0"

    def run(
        core: Core, src: Tile, dst: Tile, exp: Tile, largest: Tile, scales: Tile, absent: None
    ) -> None:
        rows, cols = src.valid
        if cols != src.shape[1] or (rows if down_columns else cols) % _GROUP:
            raise UnsupportedError("with padded rows or a short group")
        data = read(core, src)
        if not (np.isfinite(data.values) | (data.shadow != 0)).all():
            raise UnsupportedError("of values that are not finite")
        if down_columns:
            codes, exponents = map(transposed, _quantised(transposed(data), form, algorithm))
        else:
            codes, exponents = _quantised(data, form, algorithm)
        for tmp in (largest, scales):
            library.spoil_scratch_bytes(core, tmp, rows * cols // _GROUP * src.dtype.itemsize)
        if op.attributes.get("interleave"):  # two rows of exponents become one
            exponents = transposed(exponents.reshape(2, rows // 64, 2, cols)).reshape(2, 2 * cols)
        elif exp.shape[0] == 1:
            exponents = exponents.reshape(2, 1, rows * cols // _GROUP)
        write(core, as_bytes(exp), exponents)
        write(core, as_bytes(dst), packed_in_pairs(codes) if form.bits == 4 else codes)

    return run


@tile_op(
    "pto.tmov",
    pipe="V",
    when=lambda op: in_ub(op) and op.operand("fp") is not None,
    variants="MX exponents into ZZ, in UB",
)
def exponents_into_fractals(op: Op) -> Run:
    """The third tile is scratch. A fractal has two exponents for each of 16 lines."""
    down_columns = op.attributes.get("grpAxis") == "axis0"

    def run(core: Core, src: Tile, dst: Tile, tmp: Tile, absent: None) -> None:
        shape = src.valid if down_columns else dst.valid
        src = src.seen_as(UNSIGNED[1], shape, "nd", shape)
        data = read(core, src)
        if down_columns:
            data = transposed(data)
        lines, groups = data.values.shape[-2:]
        if groups % 2 or (down_columns and lines % 16):
            raise UnsupportedError("of exponents that do not fill their fractals")
        if not down_columns:  # pto-isa fills the source up to whole fractals
            zeros = Data(np.zeros((-lines % 16, groups), np.uint8))
            write(core, src, zeros, (lines, 0))
            data, lines = library.joined(data, zeros, axis=-2), library.round_up(lines, 16)
            library.spoil_scratch_bytes(core, tmp, 64 + lines // 16 * groups)
        fractals = move(
            lambda x: x.swapaxes(-2, -3), data.reshape(2, lines // 16, 16, groups // 2, 2)
        )
        core.memory.write(dst.pointer, fractals.reshape(4, lines * groups))

    return run
