"""What the cube's tile ops share."""

import numpy as np

from harness.sim.ir import Op
from harness.sim.machine.values import Array, Data, move
from harness.sim.ops.tile.tiles import Pair, Tile
from harness.sim.unsupported import UnsupportedError

ROWS = 16  # of a fractal
BLOCK_BYTES = 32  # in one row of a fractal, except in L0C
FRACTAL_BYTES = ROWS * BLOCK_BYTES
SCALE_GROUP = 32  # elements that share an MX scale


def uses_pto_isa(op: Op) -> bool:
    """Whether a card runs this op through pto-isa, whose strides and limits then hold.

    Otherwise ptoas expands its own templates, which owe only what the ISA manual says.
    """
    return op.arch == "a3" or op.inherited("pto.backend") == "emitc"


def round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit


def rounded(shape: Pair, units: Pair) -> Pair:
    return round_up(shape[0], units[0]), round_up(shape[1], units[1])


def per_block(tile: Tile) -> int:
    return BLOCK_BYTES // tile.dtype.itemsize


def refuse_fp4(op: Op) -> None:
    if any(each.element.startswith("f4") for each in op.operands):
        raise UnsupportedError("of fp4 tiles outside UB")


def refuse_convolution_view(op: Op) -> None:
    """Only its type tells it from an ND view."""
    if any("conv_layout" in each.text for each in op.operands):
        raise UnsupportedError("with a view in a convolution layout")


def transposed(data: Data) -> Data:
    return move(lambda array: array.swapaxes(-1, -2), data)


def padded(data: Data, shape: Pair, lane: Data | None = None) -> Data:
    """Grown at its lower and right edges, with `lane` or else with zeros."""
    rows, cols = data.values.shape[-2:]
    if (rows, cols) == shape:
        return data
    if lane is None:
        lane = Data(np.zeros(1, data.values.dtype))

    def grow(array: Array, filler: Array) -> Array:
        grown = np.full((*array.shape[:-2], *shape), filler[0], array.dtype)
        grown[..., :rows, :cols] = array
        return grown

    values = grow(data.values, lane.values)
    if data.undef is None and lane.undef is None:
        return Data(values)
    return Data(values, grow(data.shadow, lane.shadow))


def operand_as_the_cube_reads_it(tile: Tile, shape: Pair, arch: str) -> Tile:
    """An L0A or L0B tile with no gaps between the fractals that hold `shape`."""
    if tile.type.space == "l0b":
        return tile.seen_as(shape=rounded(shape, (per_block(tile), ROWS)), layout="zn")
    layout = "zz" if arch == "a3" else "nz"
    return tile.seen_as(shape=rounded(shape, (ROWS, per_block(tile))), layout=layout)


def along_k(op: Op) -> int:
    """What the columns of a left tile are rounded up to, besides whole fractals.

    pto-isa has SetKAligned for f32. PyPTO calls it, and ptoas does not.
    """
    return ROWS if op.attributes.get("k_aligned") else 1


def with_height(accumulator: Tile, rows: int) -> Tile:
    """Its strips lie `rows` apart, in whole fractals."""
    return accumulator.seen_as(shape=(round_up(rows, ROWS), accumulator.shape[1]))
