"""Finds the places where a tile's valid shape may be larger than the tile.

The parser refuses such a shape in a type, but not as an operand. It counts where an op uses the
tile: a kernel may allocate with any shape, and set the real one later.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from ptoas.mlir import ir
from ptoas.mlir.dialects import pto

from harness.compiler.source import symbol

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
    tiles, assignments = _tiles_and_assignments(module)
    assigned: dict[Any, list[Any]] = defaultdict(list)
    assigning = set()  # functions that set the valid shape of a tile which they did not make
    for op in assignments:
        assigned[op.operands[0]].append(op)
        if maker(op.operands[0]) is None:
            assigning.add(symbol(function_of(op)))
            tiles.append(op.operands[0])  # in other functions, the call counts as the use
    for tile in dict.fromkeys(tiles):
        for axis, candidates in enumerate(_valid_extents(tile, assigned, aliased=bool(assigning))):
            valid = candidates[0] if len(candidates) == 1 else None
            for shape, offsets in _doubtful_bounds(tile, axis, candidates):
                for op in _users(tile, assigning):
                    yield Use(
                        op=op, tile=tile, axis=axis, valid=valid, shape=shape, offsets=offsets
                    )


def ancestors(op: Any) -> Iterator[Any]:
    while (op := op.parent) is not None:
        yield op


def function_of(op: Any) -> Any:
    return next(each for each in ancestors(op) if each.name == "func.func")


def items(sequence: Any) -> list[Any]:
    # Iterating over these ends in a C++ exception, which costs more than the rest of the op.
    return [sequence[index] for index in range(len(sequence))]


def parameters(function: Any) -> list[Any]:
    return [ir.Value(each) for each in items(function.regions[0].blocks[0].arguments)]


def maker(value: Any) -> Any:
    """The op whose result this is. None for the argument of a block."""
    if ir.OpResult.isinstance(value):
        return value.owner.operation
    return None


def uncast(number: Number) -> Number:
    """Sees through constants, and through casts that keep the value."""
    if isinstance(number, int):
        return number
    op = maker(number)
    if op is None:
        return number
    if op.name in ("arith.constant", "pto.constant"):
        # An unsigned constant that reads as negative is left to the running kernel.
        value = op.attributes["value"].value
        if value >= 0:
            return value
        return number
    is_index = ir.IndexType.isinstance(number.type)
    if is_index and _is_signed(op, "arith.index_cast", "pto.index_cast"):
        return uncast(op.operands[0])
    return number


def _is_signed(op: Any, arith_name: str, pto_name: str) -> bool:
    if op.name == pto_name:
        return "unsigned" not in str(op.attributes["signedness"])
    return bool(op.name == arith_name)


def _tiles_and_assignments(module: Any) -> tuple[list[Any], list[Any]]:
    tiles: list[Any] = []
    assignments = []

    def visit(op: Any) -> Any:
        name = op.name
        if name == "pto.set_validshape":
            assignments.append(op)
        elif not name.endswith(".constant"):  # half of all ops
            values = items(op.results)
            if name == "scf.for":
                values += items(op.regions[0].blocks[0].arguments)
            tiles.extend(ir.Value(v) for v in values if pto.TileBufType.isinstance(v.type))
        return ir.WalkResult.ADVANCE

    module.walk(visit)
    return tiles, assignments


def _users(tile: Any, assigning: set[str]) -> list[Any]:
    users = []
    for op in (use.owner.operation for use in tile.uses):
        if op.name in DESCRIBING or op.name.startswith(_PASSING_ON):
            continue
        if op.name == "func.call" and op.attributes["callee"].value in assigning:
            continue
        scope = next((each for each in ancestors(op) if each.name in _SCOPES), None)
        if scope is None and op.name == "pto.tile_buf_addr":
            scope = _inferred_scope(op, tile)
        if scope is None:
            users.append(op)
        elif maker(tile) is None or scope not in ancestors(maker(tile)):
            users.append(scope)
    return list(dict.fromkeys(users))


def _inferred_scope(op: Any, tile: Any) -> Any:
    """The outermost loop or branch around it that has vector code before it, and not the tile.

    ptoas puts a vecscope around such code, and a check in the middle would cut that in two.
    """
    made = maker(tile)
    outside = set(ancestors(made)) if made is not None else set()
    scope = None
    while op.parent.name.startswith("scf.") and op.parent not in outside:
        if _follows_vector_code(op):
            scope = op.parent
        op = op.parent
    return scope


def _follows_vector_code(op: Any) -> bool:
    blocks = (block for region in op.parent.regions for block in region.blocks)
    siblings = (each.operation for block in blocks for each in block.operations)
    earlier = takewhile(lambda each: each != op, siblings)
    values = (*items(op.parent.results), *(v for each in earlier for v in items(each.results)))
    return any(str(value.type).startswith(("!pto.vreg", "!pto.mask")) for value in values)


def _valid_extents(
    tile: Any, assigned: dict[Any, list[Any]], *, aliased: bool
) -> Iterator[list[Number | None]]:
    """For each axis, all that it can be. None stands for a value that cannot be followed."""
    first = maker(tile)
    if first is not None and first.name == "pto.multi_tile_get":
        # Another handle may stand for the same slot.
        aliased |= any(maker(other) and maker(other).name == first.name for other in assigned)
        first = maker(first.operands[0])
    followed = first is not None and not aliased and hasattr(type(first.opview), "valid_row")
    for axis, static in enumerate(pto.TileBufType(tile.type).valid_shape):
        if static >= 0:
            yield [static]
        elif followed:
            operand = ("valid_row", "valid_col")[axis]
            yield [getattr(op.opview, operand) for op in (first, *assigned.get(tile, ()))]
        else:
            yield [None]


def _doubtful_bounds(
    tile: Any, axis: int, candidates: list[Number | None]
) -> Iterator[tuple[tuple[int, ...], tuple[Number, ...]]]:
    """The shape of the tile, and of each that it is a subview of, with the offsets into it."""
    offsets: tuple[Number, ...] = ()
    while True:
        shape = tuple(pto.TileBufType(tile.type).shape)
        starts = [uncast(offset) for offset in offsets]
        fixed = all(isinstance(start, int) for start in starts)
        if not (fixed and all(_at_most(each, shape[axis] - sum(starts)) for each in candidates)):
            yield shape, offsets
        subview = maker(tile)
        if subview is None or subview.name != "pto.subview":
            return
        tile = subview.operands[0]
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
