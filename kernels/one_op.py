"""Any one tile op, between a load and a store of its whole physical tiles.

Each operand is two tiles at one address: the op sees the one with a valid shape, and GM sees the
other. So the op finds known data beyond the valid shape, and whatever it writes there comes back.
"""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from ptodsl import pto

from kernels.tiles import ELEMENTS, Shape, gm, jit, ub_tile, whole

Extents = tuple[int | None, ...]  # None: the kernel gets it at run time


@dataclass(frozen=True)
class Tile:
    name: str
    dtype: str
    shape: Shape
    valid: Extents
    address: int
    written: bool
    layout: str = "nd"
    pad: str = "Null"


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
    """`pto.tile.<op>(*args, **options)`, where operands stand for the kernel's parameters."""
    operands = list(
        dict.fromkeys(a for a in (*args, *dict(options).values()) if isinstance(a, Operand))
    )
    parameters = dict(pair for operand in operands for pair in _parameters(operand))

    def kernel(*values: Any) -> None:
        given = dict(zip(parameters, values, strict=True))
        physical = {each: _physical(each) for each in operands if isinstance(each, Tile)}
        for operand, held in physical.items():
            pto.tile.load(whole(given[operand.name], held.shape), held)
        made = {operand: _made(operand, given) for operand in operands}
        named = {name: made.get(value, value) for name, value in options}
        getattr(pto.tile, op)(*(made.get(arg, arg) for arg in args), **named)
        for operand, held in physical.items():
            if operand.written:
                pto.tile.store(held, whole(given[operand.name], held.shape))

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    listed = [inspect.Parameter(name, kind, annotation=of) for name, of in parameters.items()]
    kernel.__signature__ = inspect.Signature(listed)
    return jit(arch, name=f"tile_{op}", mode="explicit", insert_sync=True, ast_rewrite=False)(
        kernel
    )


def _parameters(operand: Operand) -> Iterator[tuple[str, Any]]:
    if isinstance(operand, Scalar):
        yield operand.name, ELEMENTS[operand.dtype]
        return
    yield operand.name, gm(operand.dtype)
    for axis, extent in enumerate(operand.valid):
        if extent is None:
            yield f"{operand.name}_extent{axis}", pto.i32


def _physical(operand: Tile) -> Any:
    shape = operand.shape[::-1] if operand.layout == "dn" else operand.shape
    return ub_tile(shape, operand.dtype, addr=operand.address)


def _made(operand: Operand, given: dict[str, Any]) -> Any:
    if isinstance(operand, Scalar):
        return given[operand.name]
    valid = [given.get(f"{operand.name}_extent{axis}", n) for axis, n in enumerate(operand.valid)]
    if isinstance(operand, Tile):
        options = {"addr": operand.address, "layout": operand.layout, "pad": operand.pad}
        return ub_tile(operand.shape, operand.dtype, valid, **options)
    tensor = {"shape": operand.shape, "strides": operand.strides, "layout": operand.layout}
    view = pto.make_tensor_view(given[operand.name], **tensor)
    return pto.partition_view(view, offsets=operand.at, sizes=valid)
