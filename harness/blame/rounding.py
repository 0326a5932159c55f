"""How far two right implementations of one tile op may be apart, on equal inputs."""

from collections.abc import Callable

import ml_dtypes
import numpy as np

from harness.blame.recording import TileStep
from harness.catalog.arrays import is_float
from harness.catalog.tolerance import Ulps
from harness.sim.machine.values import Array
from harness.sim.ops.tile.tiles import Tile

# Gives the valid elements of a tile as they were before the op.
ReadTile = Callable[[Tile], Array]

_ULPS = {
    **dict.fromkeys(("tdiv", "trowexpanddiv", "tcolexpanddiv", "trecip"), 1),
    **dict.fromkeys(("texp", "tlog", "tsqrt"), 1),
    **dict.fromkeys(("tdivs", "trsqrt", "tdequant", "taxpy", "tpow", "tpows"), 2),  # two steps
}
# Unless they ask for high precision, the core flushes their subnormal operands and results.
_FLUSHING = {*_ULPS, "trowexpandexpdif", "tcolexpandexpdif"} - {"tdequant", "taxpy"}
_VECTOR_LANES = 64  # the fewest that are summed as a tree
_TREE_DEPTH = 7


def may_round(name: str) -> bool:
    name = _stem(name)
    return name in _ULPS or name in _LARGEST_ERRORS


def agree(step: TileStep, got: Array, wanted: Array, read: ReadTile) -> Array:
    """For each element of a result."""
    name = _stem(step.op.name)
    if not is_float(got.dtype):
        return np.asarray(got == wanted)
    equal = Ulps(_ULPS.get(name, 0)).accepts(got, wanted)
    if name in _FLUSHING and not equal.all():
        equal |= _flushed(step, got, wanted, read)
    if name not in _LARGEST_ERRORS or equal.all():
        return equal
    limits, wanted = ml_dtypes.finfo(got.dtype), wanted.astype(np.float64)
    scale = _LARGEST_ERRORS[name](step, wanted, read)
    error = np.abs(got.astype(np.float64) - wanted)
    return np.asarray(
        equal | (error <= float(limits.eps) * scale + float(limits.smallest_subnormal))
    )


def _flushed(step: TileStep, got: Array, wanted: Array, read: ReadTile) -> Array:
    """The elements that a flush may have changed."""
    if "high_precision" in step.op.attributes.values():
        return np.zeros(got.shape, bool)
    tiny = float(ml_dtypes.finfo(got.dtype).tiny)
    flushed = (got == 0) & (np.abs(wanted.astype(np.float64)) <= tiny)
    for name, tile in step.data_operands():
        if name.startswith("src") and isinstance(tile, Tile):
            magnitudes = _magnitudes(read(tile)).reshape(-1)
            subnormal = (magnitudes > 0) & (magnitudes < tiny)
            flushed |= subnormal if subnormal.shape == got.shape else subnormal.any()
    return np.asarray(flushed)


def _stem(name: str) -> str:
    """Of "pto.tmatmul.acc", "tmatmul"."""
    return name.split(".")[1]


def _magnitudes(values: Array) -> Array:
    finite: Array = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
    return np.abs(finite)


def _roundings(step: TileStep) -> int:
    """On the longest way from an element to the result of a reduction."""
    rows, cols = step.operands["src"].valid
    if step.op.name.startswith("pto.tcol"):
        return int(rows)
    return int(_TREE_DEPTH + cols // _VECTOR_LANES)


# Each gives the largest error, in units of the type's epsilon.


def _of_a_sum(step: TileStep, wanted: Array, read: ReadTile) -> Array:
    axis = 0 if step.op.name == "pto.tcolsum" else 1
    sums: Array = _magnitudes(read(step.operands["src"])).sum(axis)
    if sums.shape != wanted.shape:
        sums = sums.max(initial=0)
    return np.asarray(sums * _roundings(step) / 2)


def _of_a_product(step: TileStep, wanted: Array, read: ReadTile) -> Array:
    return _magnitudes(wanted) * int(max(step.operands["src"].valid))


def _of_a_matrix_product(step: TileStep, wanted: Array, read: ReadTile) -> Array:
    """Both levels add in double precision, though in another order."""
    magnitudes = _magnitudes(wanted)
    return np.asarray(magnitudes + magnitudes.max(initial=0) / 1024)


def _of_an_exponential(step: TileStep, wanted: Array, read: ReadTile) -> Array:
    """exp multiplies the error of the difference that it gets."""
    magnitudes = _magnitudes(wanted)
    return np.asarray(magnitudes * (2 + _magnitudes(np.log(magnitudes))))


def _of_a_remainder(step: TileStep, wanted: Array, read: ReadTile) -> Array:
    """The dividend less a rounded product."""
    dividend = next(operand for _, operand in step.data_operands())
    assert isinstance(dividend, Tile)
    magnitudes = _magnitudes(read(dividend)).reshape(-1)
    if magnitudes.shape != wanted.shape:
        return np.asarray(2 * magnitudes.max(initial=0))
    return np.asarray(2 * (magnitudes + _magnitudes(wanted)))


_LARGEST_ERRORS = {
    **dict.fromkeys(("trowsum", "tcolsum"), _of_a_sum),
    **dict.fromkeys(("trowprod", "tcolprod"), _of_a_product),
    **dict.fromkeys(("tmatmul", "tgemv"), _of_a_matrix_product),
    **dict.fromkeys(("trowexpandexpdif", "tcolexpandexpdif"), _of_an_exponential),
    **dict.fromkeys(("tfmod", "tfmods", "trem", "trems"), _of_a_remainder),
}
