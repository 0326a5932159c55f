"""A program as plain Python objects. program/reading.py makes them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from harness.sim.types import Type
from harness.sim.unsupported import UnsupportedError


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
    # Each operand that the op can have, by name. Only for programs of tile ops.
    named: dict[str, "Value | tuple[Value, ...] | None"] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"{self.name} (IR line {self.line})"

    @cached_property
    def operands(self) -> list[Type]:
        return [value.type for value in self.inputs]

    @cached_property
    def results(self) -> list[Type]:
        return [value.type for value in self.outputs]

    def operand(self, name: str) -> Type | None:
        """None if the op does not have it."""
        value = self.named.get(name)
        return value.type if isinstance(value, Value) else None

    @property
    def arch(self) -> str:
        return self.inherited("pto.target_arch")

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
            found = scope.functions(name) if scope.name == "builtin.module" else []
            if found:
                return next((each for each in found if each.core_kind == self.core_kind), found[0])
            scope = scope.parent
        raise UnsupportedError(f"of @{name}, which has no body in this program")

    @property
    def core_kind(self) -> str:
        """Either "vector" or "cube"; empty where the IR does not say."""
        return self.inherited("pto.kernel_kind")

    def inherited(self, attribute: str) -> str:
        own = self.attributes.get(attribute, "")
        if not own and self.parent:
            return self.parent.inherited(attribute)
        return str(own or "")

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
