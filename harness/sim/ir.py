"""The lowered IR as plain Python objects, read once through the MLIR bindings."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

from ptoas.mlir import ir
from ptoas.mlir.dialects import pto

from harness.sim.faults import UnsupportedError
from harness.sim.types import ENCODED, FLOATS, Type

_SPACES = {
    "vec": "ub",
    "mat": "l1",
    "left": "l0a",
    "right": "l0b",
    "acc": "l0c",
    "bias": "bt",
    "scaling": "fb",
}


@dataclass(eq=False, slots=True)
class Value:
    number: int
    type: Type
    source: "Op | None" = None  # None for the argument of a block


@dataclass(eq=False, slots=True)
class Block:
    arguments: list[Value]
    ops: list["Op"] = field(default_factory=list)


@dataclass(eq=False, repr=False)
class Op:
    name: str
    line: int
    attributes: dict[str, Any]  # numbers, text, tuples; an enum is its keyword, a unit is True
    parent: "Op | None"
    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    regions: list[list[Block]] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"{self.name} (IR line {self.line})"

    @cached_property
    def operands(self) -> list[Type]:
        return [value.type for value in self.inputs]

    @cached_property
    def results(self) -> list[Type]:
        return [value.type for value in self.outputs]

    @cached_property
    def captures(self) -> list[Value]:
        """The values from outside that this op's regions use."""
        inner = list(self.walk())
        blocks = [block for op in (self, *inner) for region in op.regions for block in region]
        own = {value for block in blocks for value in block.arguments}
        own.update(value for op in inner for value in op.outputs)
        return list(dict.fromkeys(value for op in inner for value in op.inputs if value not in own))

    @cached_property
    def callee(self) -> "Op":
        """The function that this op calls: from its own unit if it is there, else from another."""
        name, scope = self.attributes["callee"], self.parent
        while scope is not None:
            if scope.name == "builtin.module" and (found := scope.functions(name)):
                return next((each for each in found if each.core_kind == self.core_kind), found[0])
            scope = scope.parent
        raise UnsupportedError(f"of @{name}, which has no body in this program")

    @property
    def core_kind(self) -> str:
        """Either "vector" or "cube"; empty where the IR does not say."""
        return self.inherited("pto.kernel_kind")

    def inherited(self, attribute: str) -> str:
        own = self.attributes.get(attribute, "")
        return str(own or (self.parent.inherited(attribute) if self.parent else ""))

    def children(self) -> Iterator["Op"]:
        return (op for region in self.regions for block in region for op in block.ops)

    def walk(self) -> Iterator["Op"]:
        for child in self.children():
            yield child
            if child.regions:
                yield from child.walk()

    def functions(self, name: str) -> list["Op"]:
        """The definitions of a function in this module and in those nested in it."""
        found = []
        for child in self.children():
            if child.name == "builtin.module":
                found += child.functions(name)
            elif child.attributes.get("sym_name") == name and any(child.regions):
                found.append(child)
        return found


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
    return int(line) if line.isdigit() else 0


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
        return tuple(map(float, items)) if all("." in item for item in items) else str(attribute)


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
