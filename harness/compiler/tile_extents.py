"""Finds the places where a tile's valid shape may be larger than the tile.

The parser refuses such a shape in a type, but not as an operand. It counts where an op uses the
tile: a kernel may allocate with any shape, and set the real one later.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ptoas.mlir import ir
from ptoas.mlir.dialects import pto

from harness.compiler.source import functions, symbol, walk

# These describe a tile, and touch none of its elements.
DESCRIBING = (
    "pto.alloc_tile",
    "pto.alloc_multi_tile",
    "pto.declare_tile",
    "pto.multi_tile_get",
    "pto.subview",
    "pto.treshape",
    "pto.bitcast",
    "pto.tassign",
    "pto.set_validshape",
    "pto.get_validshape",
    "pto.tile_valid_rows",
    "pto.tile_valid_cols",
)
_PASSING_ON = ("scf.", "arith.select", "pto.select", "pto.yield", "func.return")
# No check can run inside these, so each counts as one use of the tiles that it takes.
_SCOPES = ("pto.vecscope", "pto.section.simt")

Number = Any  # an int, or a value of the IR


@dataclass(frozen=True, kw_only=True)
class Use:
    """One axis of a tile that an op uses."""

    op: Any
    tile: Any
    axis: int
    valid: Number | None  # None if only the running kernel knows which value it is
    shape: tuple[int, ...]  # of the tile, or of a tile that it is a subview of
    offsets: tuple[Number, ...] = ()  # of the subviews in between


def doubtful_uses(module: Any) -> Iterator[Use]:
    """Leaves out the uses that fit whatever the kernel's arguments are."""
    assigned: dict[Any, list[Any]] = defaultdict(list)  # the set_validshape ops of each tile
    assigning = set()  # functions that set the valid shape of a tile which they did not make
    for function in functions(module):
        for op in walk(function):
            if op.name == "pto.set_validshape":
                assigned[op.operands[0]].append(op)
                if maker(op.operands[0]) is None:
                    assigning.add(symbol(function))
    for function in functions(module):
        checked_by_caller = [] if symbol(function) in assigning else parameters(function)
        for op, tile in _tile_uses(function):
            is_call = op.name == "func.call"
            if tile in checked_by_caller or (
                is_call and op.attributes["callee"].value in assigning
            ):
                continue
            for axis in range(len(pto.TileBufType(tile.type).shape)):
                candidates = _valid_extents(tile, axis, assigned, aliased=bool(assigning))
                yield from _uses_on_axis(op, tile, axis, candidates)


def parameters(function: Any) -> list[Any]:
    return [ir.Value(each) for each in function.regions[0].blocks[0].arguments]


def maker(value: Any) -> Any:
    """The op whose result this is. None for the argument of a block."""
    return value.owner.operation if ir.OpResult.isinstance(value) else None


def uncast(number: Number) -> Number:
    """Sees through constants, and through casts that keep the value."""
    if isinstance(number, int) or (op := maker(number)) is None:
        return number
    if op.name in ("arith.constant", "pto.constant"):
        # An unsigned constant that reads as negative is left to the running kernel.
        value = op.attributes["value"].value
        return value if value >= 0 else number
    if _is_signed(op, "arith.index_cast", "pto.index_cast") and ir.IndexType.isinstance(
        number.type
    ):
        return uncast(op.operands[0])
    return number


def _is_signed(op: Any, arith_name: str, pto_name: str) -> bool:
    if op.name == pto_name:
        return "unsigned" not in str(op.attributes["signedness"])
    return bool(op.name == arith_name)


def _tile_uses(parent: Any) -> Iterator[tuple[Any, Any]]:
    for region in parent.regions:
        for block in region.blocks:
            for op in (each.operation for each in block.operations):
                if op.name in _SCOPES:
                    inner = list(walk(op))
                    taken = dict.fromkeys(tile for _, tile in _tile_uses(op))
                    yield from ((op, tile) for tile in taken if _holder(tile) not in inner)
                    continue
                if op.name not in DESCRIBING and not op.name.startswith(_PASSING_ON):
                    tiles = (each for each in op.operands if pto.TileBufType.isinstance(each.type))
                    yield from ((op, tile) for tile in dict.fromkeys(tiles))
                if len(op.regions):
                    yield from _tile_uses(op)


def _holder(value: Any) -> Any:
    return maker(value) or value.owner.owner.operation


def _valid_extents(
    tile: Any, axis: int, assigned: dict[Any, list[Any]], *, aliased: bool
) -> list[Number | None]:
    """All that the valid extent can be. None stands for one that cannot be followed."""
    if (static := pto.TileBufType(tile.type).valid_shape[axis]) >= 0:
        return [static]
    first = maker(tile)
    if first is not None and first.name == "pto.multi_tile_get":
        if any(maker(other) and maker(other).name == first.name for other in assigned):
            return [None]
        first = maker(first.operands[0])
    if first is None or aliased or not hasattr(first.opview, "valid_row"):
        return [None]
    views = [op.opview for op in (first, *assigned.get(tile, ()))]
    return [(view.valid_row, view.valid_col)[axis] for view in views]


def _uses_on_axis(op: Any, tile: Any, axis: int, candidates: list[Number | None]) -> Iterator[Use]:
    """Against the tile itself, and then against each tile that it is a subview of."""
    valid = candidates[0] if len(candidates) == 1 else None
    whole = tile
    offsets: tuple[Number, ...] = ()
    while True:
        shape = tuple(pto.TileBufType(whole.type).shape)
        starts = [uncast(offset) for offset in offsets]
        fixed = all(isinstance(start, int) for start in starts)
        if not (fixed and all(_at_most(each, shape[axis] - sum(starts)) for each in candidates)):
            yield Use(op=op, tile=tile, axis=axis, valid=valid, shape=shape, offsets=offsets)
        subview = maker(whole)
        if subview is None or subview.name != "pto.subview":
            return
        whole = subview.operands[0]
        offsets += (subview.opview.offsets[axis],)


def _at_most(number: Number | None, limit: int) -> bool:
    if number is None:
        return False
    number = uncast(number)
    if isinstance(number, int):
        return number <= limit
    op = maker(number)
    if op is not None and _is_signed(op, "arith.minsi", "pto.mini"):
        return any(_at_most(operand, limit) for operand in op.operands)
    return False
