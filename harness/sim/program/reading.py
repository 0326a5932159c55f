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


def parse(text: str) -> Op:
    try:
        module = ir.Module.parse(text, _context())
    except ir.MLIRError as error:
        raise UnsupportedError(" ".join(str(error).split())[:400]) from None
    return _Reader().read(module.operation, None)


@cache
def _context() -> Any:
    context = ir.Context()
    context.enable_multithreading(False)  # its threads would not survive a fork
    context.allow_unregistered_dialects = True
    pto.register_dialect(context, load=True)
    return context


class _Reader:
    def __init__(self) -> None:
        self.values: dict[Any, Value] = {}

    def read(self, source: Any, parent: Op | None) -> Op:
        attributes = {named.name: _attribute(named.attr) for named in _items(source.attributes)}
        op = Op(source.name, _line(source.location), attributes, parent)
        op.inputs = [self.values[ir.Value(operand)] for operand in _items(source.operands)]
        op.outputs = [self._value(result, op) for result in _items(source.results)]
        op.regions = [[self._block(b, op) for b in r.blocks] for r in _items(source.regions)]
        return op

    def _block(self, source: Any, parent: Op) -> Block:
        arguments = [self._value(argument, None) for argument in _items(source.arguments)]
        return Block(arguments, [self.read(op.operation, parent) for op in source.operations])

    def _value(self, source: Any, op: Op | None) -> Value:
        value = self.values[ir.Value(source)] = Value(len(self.values), _type(source.type), op)
        return value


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
    # Most enums have no class in the bindings. They print as #pto.pipe<X> or #pto<pipe X>.
    text = str(attribute)
    if " = " in text:  # no enum, but a record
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
