"""Operands on which the tile level is right, although no template need be."""

from itertools import product

from harness.blame.operands import is_result, overlap
from harness.blame.recording import TileStep
from harness.sim.ops.tile.cube.fractals import ROWS, round_up
from harness.sim.ops.tile.tiles import Tile

# They do not take each element from its own place, so they cannot work in place.
_REORDERING = (
    *("pto.ttrans", "pto.tgather", "pto.tgatherb", "pto.tscatter", "pto.tsort32", "pto.tmrgsort"),
    *("pto.tconcat", "pto.textract", "pto.tinsert"),
)


def unsuitable_operands(step: TileStep) -> str:
    """What the kernel should change. Empty if the op must work on them."""
    tiles = [(name, each) for name, each in step.data_operands() if isinstance(each, Tile)]
    if names := _overlapping(step.op.name, tiles):
        return f"{names} share memory, which the op need not allow: give each its own"
    if step.op.name.startswith(("pto.tmatmul", "pto.tgemv")):
        return _of_a_product(step.op.name, {tile.type.space: tile for _, tile in tiles})
    return ""


def _overlapping(op: str, tiles: list[tuple[str, Tile]]) -> str:
    """Two operands that overlap, other than for an elementwise op in place."""
    for (name, result), (other, tile) in product(tiles, tiles):
        written = is_result(name) or name == "tmp"
        if not written or name == other or not overlap(result, tile):
            continue
        same_places = (result.address, result.axes) == (tile.address, tile.axes)
        # A broadcast or a reduction comes back to the elements of its smaller operand.
        repeats = op.startswith(("pto.trow", "pto.tcol")) and result.valid != tile.valid
        if not same_places or repeats or op in _REORDERING or "tmp" in (name, other):
            return f"{name} and {other}"
    return ""


def _of_a_product(op: str, by_space: dict[str, Tile]) -> str:
    """pto-isa fails on these too, as the cube takes no strides."""
    left, accumulator = by_space["l0a"], by_space["l0c"]
    if op.startswith("pto.tgemv") and left.shape[0] > 1:
        return "the cube reads the vector of a gemv with no gaps: give the left tile one row"
    has_gaps = round_up(left.valid[0], ROWS) < accumulator.shape[0] and accumulator.valid[1] > ROWS
    if has_gaps and not accumulator.type.compact:
        return "the cube writes no gaps: give the accumulator only the rows that it uses"
    return ""
