"""Any one tile op, between a load and a store of its whole physical tiles.

The op finds known data beyond each valid shape, and whatever it writes there comes back.
On a3 most ops may write there, so a result can ask that only its valid part comes back.
"""

import inspect
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from ptodsl import pto

from kernels.bursts import in_ub
from kernels.tiles import ELEMENTS, Shape, gm, jit, ub_tile, whole, window

# A "shared" tile is a result that lies on a source. Scratch has no buffer in GM.
Role = Literal["source", "result", "shared", "scratch"]
Extents = tuple[int | None, ...]  # None: the kernel gets it at run time


@dataclass(frozen=True)
class Tile:
    name: str
    dtype: str
    shape: Shape
    valid: Extents
    address: int
    role: Role
    layout: str = "nd"
    pad: str = "Null"
    valid_part_only: bool = False  # what is read back
    unread: tuple[int, int] | None = None  # on a5: a range of elements, which ends with a block


@dataclass(frozen=True)
class View:
    """A window of a tensor in GM."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    at: tuple[int, ...]
    valid: Extents
    layout: str = "nd"


@dataclass(frozen=True)
class Scalar:
    name: str
    dtype: str


Operand = Tile | View | Scalar


@cache
def one_op(arch: str, op: str, args: tuple[Any, ...], options: tuple[tuple[str, Any], ...]) -> Any:
    """`pto.tile.<op>(*args, **options)`, where operands stand for the kernel's parameters.

    A function stands for a value that can only be made inside a kernel.
    """
    operands = list(_operands((args, options)))
    parameters = dict(pair for operand in operands for pair in _parameters(operand))

    def kernel(*values: Any) -> None:
        given = dict(zip(parameters, values, strict=True))
        tiles = [each for each in operands if isinstance(each, Tile)]
        for each in tiles:
            if each.role in ("source", "result"):
                _fill(arch, each, given[each.name])
        pto.pipe_barrier(pto.Pipe.ALL)
        getattr(pto.tile, op)(*_made(args, given), **dict(_made(options, given)))
        pto.pipe_barrier(pto.Pipe.ALL)
        for each in tiles:
            if each.role in ("result", "shared"):
                _read_back(arch, each, given)

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    listed = [inspect.Parameter(name, kind, annotation=of) for name, of in parameters.items()]
    kernel.__signature__ = inspect.Signature(listed)
    return jit(arch, name=f"tile_{op}", mode="explicit", ast_rewrite=False)(kernel)


def _operands(value: Any) -> Iterator[Operand]:
    if isinstance(value, Operand):
        yield value
    elif isinstance(value, tuple):
        for each in value:
            yield from _operands(each)


def _parameters(operand: Operand) -> Iterator[tuple[str, Any]]:
    if isinstance(operand, Scalar):
        yield operand.name, ELEMENTS[operand.dtype]
        return
    if isinstance(operand, View) or operand.role != "scratch":
        yield operand.name, gm(operand.dtype)
    for axis, extent in enumerate(operand.valid):
        if extent is None:
            yield f"{operand.name}_extent{axis}", pto.i32


def _fill(arch: str, operand: Tile, source: Any) -> None:
    # Raw bursts where there are any: they compile faster, and share no template with the op.
    if arch == "a5":
        target = in_ub(operand.dtype, operand.address)
        pto.mte_gm_ub(source, target, 0, _size(operand), nburst=(1, 0, 0))
    else:
        held = _physical(operand)
        pto.tile.load(whole(source, held.shape), held)


def _read_back(arch: str, operand: Tile, given: dict[str, Any]) -> None:
    target = given[operand.name]
    if arch == "a5":
        source = in_ub(operand.dtype, operand.address)
        size, width = _size(operand), pto.bytewidth(ELEMENTS[operand.dtype])
        if operand.unread:
            start, end = operand.unread
            pto.mte_ub_gm(source, target, start * width, nburst=(1, 0, 0))
            source, target = pto.addptr(source, end), pto.addptr(target, end)
            size -= end * width
        pto.mte_ub_gm(source, target, size, nburst=(1, 0, 0))
    else:
        order = -1 if operand.layout == "dn" else 1
        shape = operand.shape[::order]
        part = _valid(operand, given)[::order] if operand.valid_part_only else shape
        held = ub_tile(shape, operand.dtype, part, addr=operand.address)
        pto.tile.store(held, window(target, shape, (0, 0), part))


def _size(operand: Tile) -> int:
    return math.prod(operand.shape) * pto.bytewidth(ELEMENTS[operand.dtype])


def _physical(operand: Tile) -> Any:
    shape = operand.shape[::-1] if operand.layout == "dn" else operand.shape
    return ub_tile(shape, operand.dtype, addr=operand.address)


def _valid(operand: Tile | View, given: dict[str, Any]) -> list[Any]:
    return [given.get(f"{operand.name}_extent{axis}", n) for axis, n in enumerate(operand.valid)]


def _made(operand: Any, given: dict[str, Any]) -> Any:
    if isinstance(operand, tuple):
        return [_made(each, given) for each in operand]
    if not isinstance(operand, Operand):
        return operand() if inspect.isfunction(operand) else operand
    if isinstance(operand, Scalar):
        return given[operand.name]
    valid = _valid(operand, given)
    if isinstance(operand, Tile):
        options = {"addr": operand.address, "layout": operand.layout, "pad": operand.pad}
        return ub_tile(operand.shape, operand.dtype, valid, **options)
    tensor = {"shape": operand.shape, "strides": operand.strides, "layout": operand.layout}
    view = pto.make_tensor_view(given[operand.name], **tensor)
    return pto.partition_view(view, offsets=operand.at, sizes=valid)
