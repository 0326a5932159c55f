"""Reads the C++ of a leaf, and runs it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType
from typing import NamedTuple

from harness.sim.machine.layout import Shape
from harness.sim.program.pypto import tile_ops
from harness.sim.program.pypto.expressions import Names, compiled, evaluate
from harness.sim.program.pypto.issuer import Issuer, Options
from harness.sim.program.pypto.source_lines import SourceOp
from harness.sim.program.pypto.tensors import ELEMENTS, global_tensor, local_tensor, size_of
from harness.sim.unsupported import UnsupportedError

_NO_EFFECT = re.compile(r"$|//|/\*|union |SUBKERNEL_PHASE|\}$")
_ADDRESS = re.compile(r".*\*(\w+) = .*get_imm\((\w+)\);")
_SCALAR = re.compile(r"uint64_t (\w+) = (.*?);")
_TYPE = re.compile(
    r"using (\w+) = TileTensor<(?:__gm__ )?(\w+), (\w+?)Layout(\d)Dim(?:<(.*)>)?, Hardware::(\w+)>;"
)
_TENSOR = re.compile(r"(\w+TileTensor\w+) (\w+)\((.*)\);")
_CALL = re.compile(r"([\w:]+)(?:<([^()]*)>)?\((.*)\);")
_COMMENT = re.compile(r"/\*.*?\*/")
_TYPE_OPERANDS = re.compile(r"\((\w+), __ubuf__, ")  # of a macro
_SYNC = ("set_flag", "wait_flag", "pipe_barrier")
_SPACES = {"BIAS": "bt", "FIXBUF": "fb"}


class _TensorType(NamedTuple):
    cpp_type: str
    space: str
    shape: Shape  # empty in GM
    valid: Shape  # empty unless it is static


class _Declaration(NamedTuple):
    name: str
    value: CodeType
    type: _TensorType | None = None  # None for a scalar


class _Call(NamedTuple):
    op: SourceOp
    function: Callable[..., None]
    options: Options
    arguments: CodeType


@dataclass
class Leaf:
    op: SourceOp  # stands for the leaf as a whole
    addresses: dict[str, int] = field(default_factory=dict)
    ub_pointers: dict[str, int] = field(default_factory=dict)  # for calls that take no tensors
    declarations: list[_Declaration] = field(default_factory=list)
    calls: list[_Call] = field(default_factory=list)
    stack: int = 0  # bytes of GM, for the tiles that do not fit the core

    def run(self, isa: Issuer, names: Names) -> None:
        names |= self.addresses
        names |= {name: isa.core.pointer("ub", at) for name, at in self.ub_pointers.items()}
        for name, code, held in self.declarations:
            value = evaluate(code, names)
            if held is None:
                names[name] = value
            elif held.space == "gm":
                pointer, (shape, strides) = value
                names[name] = global_tensor(held.cpp_type, pointer, shape, strides)
            else:
                pointer, valid = isa.core.pointer(held.space, value[0]), held.valid or value[1]
                names[name] = local_tensor(held.cpp_type, pointer, held.shape, valid)
        for call in self.calls:
            isa.start(call.op, call.options)
            call.function(isa, *evaluate(call.arguments, names))


class LeafReader:
    """`op_at(name, source)` makes an op. What the simulator lacks goes into `lacking`."""

    def __init__(
        self, op_at: Callable[[str, str], SourceOp], lacking: dict[str, list[SourceOp]]
    ) -> None:
        self._op_at = op_at
        self._lacking = lacking
        self._types: dict[str, _TensorType] = {}

    def read(self, text: str, sources: list[str]) -> Leaf:
        """`sources` has one for each call that is no sync."""
        leaf = Leaf(self._op_at("a task", next(filter(None, sources), "")))
        lines = [line.strip() for line in text.partition(") {\n")[2].splitlines()]
        statements = []
        for line in lines:
            try:
                if not _NO_EFFECT.match(line) and not self._declare(leaf, line):
                    statements.append(line)
            except UnsupportedError as error:
                self._lacking.setdefault(str(error), []).append(leaf.op)
        if sum(not line.startswith(_SYNC) for line in statements) != len(sources):
            sources = []  # no line is better than a wrong one
        remaining, source = iter(sources), ""
        for line in statements:
            if not line.startswith(_SYNC):
                source = next(remaining, "")
            op = self._op_at(re.split(r"[<(]", line)[0], source)
            try:
                leaf.calls.append(_call(op, line))
            except UnsupportedError as error:
                self._lacking.setdefault(str(error), []).append(op)
        return leaf

    def _declare(self, leaf: Leaf, line: str) -> bool:
        if found := _SCALAR.match(line):
            leaf.declarations.append(_Declaration(found[1], compiled(found[2])))
        elif found := _TENSOR.match(line):
            if found[1] in self._types:
                held = self._types[found[1]]
                leaf.declarations.append(_Declaration(found[2], compiled(f"{found[3]},"), held))
                leaf.stack = max(leaf.stack, _stack_end(line, held))
        elif found := _TYPE.match(line):
            self._types[found[1]] = _tensor_type(*found.groups("")[1:])
        elif found := _ADDRESS.match(line):
            places = leaf.ub_pointers if "__ubuf__" in line else leaf.addresses
            places[found[1]] = int(found[2], 0)
        return found is not None


def _tensor_type(cpp_type: str, layout: str, rank: str, extents: str, space: str) -> _TensorType:
    if cpp_type not in ELEMENTS:
        raise UnsupportedError(f"PyPTO's tensors of {cpp_type}")
    if int(rank) > 5:
        raise UnsupportedError(f"PyPTO's tensors of {rank} axes")
    numbers = tuple(int(each) for each in re.findall(r"\d+", extents))
    valid, shape = numbers[: -int(rank)], numbers[-int(rank) :]
    return _TensorType(cpp_type, _SPACES.get(space, space.lower()), shape, valid)


def _stack_end(line: str, held: _TensorType) -> int:
    found = re.search(r"GMStackBase(?: \+ (\d+))?.*?Shape\dDim\((\d+).*Stride\dDim\((\d+)", line)
    if found is None:
        return 0
    offset, extent, stride = map(int, found.groups("0"))
    return offset + extent * stride * size_of(held.cpp_type)


def _call(op: SourceOp, line: str) -> _Call:
    found = _CALL.fullmatch(_TYPE_OPERANDS.sub(r"<\1>(", _COMMENT.sub("", line)))
    if found is None or not tile_ops.has(found[1]):
        raise UnsupportedError(f"PyPTO's {op.name}")
    name, template, arguments = found.groups("")
    if name in _SYNC:
        template, arguments = arguments, ""
    # C++ deduces one more option from a cast of the last operand.
    template = " ".join([template, *re.findall(r", \((\w+)\)[-\w.+]+$", arguments)])
    template = re.sub(r"LastUse\dDim<.*?>|TStoreConfig|\w+::", "", template)
    options = tuple(_option(word) for word in re.findall(r"-?\w+", template))
    count = _count(arguments)
    function = tile_ops.find(name, count)
    if function is None:
        raise UnsupportedError(f"PyPTO's {name} with {count} operands")
    return _Call(op, function, options, compiled(f"[{arguments}]"))


def _option(word: str) -> int | str:
    if word.lstrip("-").isdigit():
        return int(word)
    return {"true": 1, "false": 0}.get(word, word)


def _count(arguments: str) -> int:
    depth, count = 0, int(bool(arguments))
    for mark in re.findall(r"[(),]", arguments):
        depth += (mark == "(") - (mark == ")")
        count += mark == "," and not depth
    return count
