"""Reads IR text into the objects of ir.py, once, through the MLIR bindings."""

from dataclasses import replace
from functools import cache
from typing import Any

from ptoas.mlir import ir
from ptoas.mlir.dialects import pto

from harness.sim.ir import Block, Op, Value
from harness.sim.types import ENCODED, FLOATS, Type
from harness.sim.unsupported import UnsupportedError

_SPACES = {
    "vec": "ub",
    "mat": "l1",
    "left": "l0a",
    "right": "l0b",
    "acc": "l0c",
    "bias": "bt",
    "scaling": "fb",
}


# By the order of the fractals, then the order inside one.
_LAYOUTS = {(0, 0): "nd", (1, 0): "dn", (0, 1): "zz", (1, 1): "nz", (0, 2): "zn", (1, 2): "nn"}
_PADS = ("null", "zero", "max", "min")


def parse(text: str, *, names: bool = False) -> Op:
    """`names` also reads the names of operands, which takes time."""
    try:
        module = ir.Module.parse(text, _context())
    except ir.MLIRError as error:
        raise UnsupportedError(" ".join(str(error).split())[:400]) from None
    return read(module.operation, names=names)


def read(operation: Any, *, names: bool = False) -> Op:
    """From an op of the MLIR bindings."""
    return _Reader(names).read(operation, None)


@cache
def operand_names(name: str) -> list[str]:
    """Of each operand that an op of the dialect can have, in order."""
    kinds = (each for each in vars(pto).values() if getattr(each, "OPERATION_NAME", "") == name)
    return _operand_names(next(kinds))


@cache
def _context() -> Any:
    context = ir.Context()
    context.enable_multithreading(False)  # its threads would not survive a fork
    context.allow_unregistered_dialects = True
    pto.register_dialect(context, load=True)
    return context


class _Reader:
    def __init__(self, names: bool) -> None:
        self.names = names
        self.values: dict[Any, Value] = {}

    def read(self, source: Any, parent: Op | None) -> Op:
        attributes = {named.name: _attribute(named.attr) for named in _items(source.attributes)}
        op = Op(source.name, _line(source.location), attributes, parent)
        op.inputs = [self.values[ir.Value(operand)] for operand in _items(source.operands)]
        if self.names and op.name.startswith("pto."):
            op.named = self._named(source, op)
        op.outputs = [self._value(result, op) for result in _items(source.results)]
        op.regions = [[self._block(b, op) for b in r.blocks] for r in _items(source.regions)]
        return op

    def _named(self, source: Any, op: Op) -> dict[str, Value | tuple[Value, ...] | None]:
        named: dict[str, Value | tuple[Value, ...] | None] = {}
        view = source.opview
        for name in _operand_names(view.__class__):
            operand = getattr(view, name)
            if operand is None:
                named[name] = None
            elif isinstance(operand, ir.Value):
                named[name] = self.values[ir.Value(operand)]
            else:
                named[name] = tuple(self.values[ir.Value(each)] for each in _items(operand))
        return named

    def _block(self, source: Any, parent: Op) -> Block:
        arguments = [self._value(argument, None) for argument in _items(source.arguments)]
        return Block(arguments, [self.read(op.operation, parent) for op in source.operations])

    def _value(self, source: Any, op: Op | None) -> Value:
        value = self.values[ir.Value(source)] = Value(len(self.values), _type(source.type), op)
        return value


@cache
def _operand_names(kind: type) -> list[str]:
    """The class of an op has a property for each operand, attribute, result and region."""
    getters = {name: each.fget for name, each in vars(kind).items() if isinstance(each, property)}
    return [name for name, get in getters.items() if get and "operands" in get.__code__.co_names]


def _items(sequence: Any) -> list[Any]:
    # Iterating over these ends in a C++ exception, which costs more than the rest of the op.
    return [sequence[index] for index in range(len(sequence))]


def _line(location: Any) -> int:
    """The bindings give a location only as text: loc("-":LINE:COLUMN)."""
    line = str(location).rpartition(":")[0].rpartition(":")[2]
    if line.isdigit():
        return int(line)
    return 0


def _attribute(attribute: Any) -> Any:
    if isinstance(attribute, ir.UnitAttr):
        return True
    if isinstance(attribute, ir.ArrayAttr | ir.DenseI32ArrayAttr | ir.DenseI64ArrayAttr):
        return tuple(item if type(item) is int else _attribute(item) for item in attribute)
    if isinstance(attribute, ir.DenseIntElementsAttr | ir.DenseFPElementsAttr):
        return _dense(attribute)
    if hasattr(attribute, "value"):
        return attribute.value
    return _keyword(attribute)


def _keyword(attribute: Any) -> str:
    """Most enums have no class in the bindings. They print as #pto.pipe<X> or #pto<pipe X>."""
    text = str(attribute)
    if "=" in text:  # no enum, but a record
        return text
    return text.partition("<")[2].removesuffix(">").rpartition(" ")[2] or text


def _dense(attribute: Any) -> Any:
    if attribute.is_splat:
        return (attribute.get_splat_value().value,) * len(attribute)
    try:
        return tuple(_items(attribute))
    except TypeError:  # the bindings read no 16-bit floats
        items = str(attribute).partition("[")[2].partition("]")[0].split(", ")
        # Those that print as bits, such as NaN, stay text and are unsupported.
        if all("." in item for item in items):
            return tuple(map(float, items))
        return str(attribute)


@cache
def _type(source: Any) -> Type:
    text = str(source)
    name = text.removeprefix("!pto.")
    if name in FLOATS:
        return Type("float", text, name, FLOATS[name].itemsize * 8)
    if name in ENCODED:
        return Type("encoded", text, name, ENCODED[name].itemsize * 8)
    if ir.IndexType.isinstance(source):
        return Type("int", text, name, 64)
    if ir.IntegerType.isinstance(source):
        return Type("int", text, name, ir.IntegerType(source).width)
    if pto.MaskType.isinstance(source):
        bits = int(pto.MaskType(source).granularity[1:])
        return Type("mask", text, bits=bits, lanes=2048 // bits)
    return _container(source, text)


def _container(source: Any, text: str) -> Type:
    if pto.VRegType.isinstance(source):
        vreg = pto.VRegType(source)
        return replace(_type(vreg.element_type), kind="vreg", text=text, lanes=vreg.element_count)
    if ir.VectorType.isinstance(source):
        vector = ir.VectorType(source)
        return replace(_type(vector.element_type), kind="vector", text=text, lanes=vector.shape[0])
    if pto.TileBufType.isinstance(source):
        return _tile(pto.TileBufType(source), text)
    if pto.ConvTileBufType.isinstance(source):
        conv = pto.ConvTileBufType(source)
        return replace(
            _type(conv.element_type),
            kind="conv",
            text=text,
            space="l1",
            shape=_extents(conv.shape),
            valid=_extents(conv.valid_shape or conv.shape),
            layout=_keyword(conv.layout),
        )
    for kind in (pto.TensorViewType, pto.PartitionTensorViewType):
        if kind.isinstance(source):
            view = kind(source)
            element, shape = _type(view.element_type), _extents(view.shape)
            return replace(element, kind="view", text=text, space="gm", shape=shape)
    if pto.PtrType.isinstance(source):
        pointer = pto.PtrType(source)
    elif ir.MemRefType.isinstance(source):
        pointer = ir.MemRefType(source)
    else:
        return Type("other", text)
    space = str(_attribute(pointer.memory_space)) if pointer.memory_space else "gm"
    element = _type(pointer.element_type)
    bits = element.bits * (element.lanes or 1)
    return replace(element, kind="ptr", text=text, bits=bits, space=_SPACES.get(space, space))


def _tile(tile: Any, text: str) -> Type:
    if tile.rank != 2:
        return Type("other", text)
    space = _keyword(tile.memory_space)
    return replace(
        _type(tile.element_type),
        kind="tile",
        text=text,
        space=_SPACES.get(space, space),
        shape=_extents(tile.shape),
        valid=_extents(tile.valid_shape),
        layout=_LAYOUTS[tile.blayout_value, tile.slayout_value],
        fractal=tile.s_fractal_size,
        pad=_PADS[tile.pad_value],
        compact=tile.compact_mode,
    )


def _extents(shape: list[int]) -> tuple[int | None, ...]:
    return tuple(None if extent < 0 else extent for extent in shape)
