"""C++ expressions and types, for the little that a test's host program needs."""

import ast
import re
from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import Any

from tree_sitter import Node

from harness.catalog.suites.host.arithmetic import binary, common, literal, truth, unary
from harness.catalog.suites.host.values import (
    INT,
    TYPES,
    ZERO,
    CPointer,
    CType,
    Number,
    UnreadableError,
    allocate,
    spelled,
    type_of,
)

_CASTS = ("static_cast", "reinterpret_cast", "const_cast")
_PLACES = ("identifier", "qualified_identifier", "subscript_expression", "field_expression")
_DEREFERENCE = ("pointer_expression", "*")
_ONE = Number(1, INT)


def text(node: Node) -> str:
    return (node.text or b"").decode()


def bare(node: Node) -> str:
    """A name without its namespace."""
    return " ".join(text(node).split()).rpartition("::")[2]


def part(node: Node, name: str) -> Node:
    if (child := node.child_by_field_name(name)) is None:
        raise unreadable(node)
    return child


def unreadable(node: Node) -> UnreadableError:
    return UnreadableError(f"`{' '.join(text(node).split())[:60]}`")


class Expressions:
    """A method for each kind of expression, named after its node in the grammar."""

    def __init__(self) -> None:
        self.names: ChainMap[str, CPointer] = ChainMap()  # where each variable lies
        self.types = dict(TYPES)
        self._evaluating = True  # not in the operand of sizeof, or in the branch that ?: leaves

    def call(self, name: str, arguments: Sequence[Node], owner: CPointer | None = None) -> Any:
        raise NotImplementedError

    def result_type(self, name: str, arguments: Sequence[Node]) -> CType:
        raise NotImplementedError

    def value(self, node: Node) -> Any:
        method = getattr(self, f"_{node.type}", None)
        return method(node) if method else self._load(self.place(node))

    def place(self, node: Node) -> CPointer:
        """Where the variable or element that `node` names lies."""
        found = None
        match node.type:
            case "identifier" | "qualified_identifier" | "type_identifier":
                found = self.names.get(bare(node))
            case "parenthesized_expression":
                found = self.place(node.named_children[0])
            case "subscript_expression":
                index = part(node, "indices").named_children[0]
                found = binary("+", self.value(part(node, "argument")), self.value(index))
            case "field_expression":
                found = self._owner(node).members().get(text(part(node, "field")))
            case "pointer_expression" if text(node)[0] == "*":
                found = self.value(part(node, "argument"))
        if not isinstance(found, CPointer):
            raise unreadable(node)
        return found

    def declared(
        self, specifier: Node, declarator: Node | None, given: int = 0
    ) -> tuple[str, CType]:
        """The name and type of a declarator. `given` is the length of an array that states none."""
        name = bare(specifier)
        if specifier.type == "sized_type_specifier":
            name = spelled(name)
        held = self.types.get(name) or CType(name)
        while declarator is not None and declarator.type.endswith("declarator"):
            kind = declarator.type.removeprefix("abstract_")
            if kind == "pointer_declarator":
                held = CType(target=held)
            elif kind == "array_declarator":
                size = declarator.child_by_field_name("size")
                held = CType(target=held, count=self.value(size).value if size else given)
            elif kind == "reference_declarator":
                return "&" + text(declarator).lstrip("& "), held
            else:
                raise unreadable(declarator)
            declarator = declarator.child_by_field_name("declarator")
        return text(declarator) if declarator else "", held

    def described(self, descriptor: Node) -> CType:
        declarator = descriptor.child_by_field_name("declarator")
        return self.declared(part(descriptor, "type"), declarator)[1]

    def _owner(self, member: Node) -> CPointer:
        get = self.value if part(member, "operator").type == "->" else self.place
        owner: CPointer = get(part(member, "argument"))
        return owner

    def _load(self, place: CPointer) -> Any:
        if self._evaluating or place.target.count is not None:
            return place.load()
        return _any_value(place.target)

    def _store(self, place: CPointer, value: Any) -> Any:
        return place.store(value) if self._evaluating else _any_value(place.target)

    def _unevaluated(self, get: Callable[[Node], Any], node: Node) -> Any:
        """Something of the type that `get(node)` has, with no effect on the program."""
        outer, self._evaluating = self._evaluating, False
        try:
            return get(node)
        finally:
            self._evaluating = outer

    def _identifier(self, node: Node) -> Any:
        # ACL_SUCCESS is 0, and nothing depends on the runtime's other constants.
        if re.fullmatch(r"ACL_(SUCCESS|ERROR_NONE|MEM\w+)|std(out|err)|EXIT_SUCCESS", text(node)):
            return ZERO
        return _ONE if text(node) == "EXIT_FAILURE" else self._load(self.place(node))

    def _number_literal(self, node: Node) -> Number:
        number = literal(text(node))
        return number if self._evaluating else Number(None, number.type)

    def _string_literal(self, node: Node) -> str:
        return str(ast.literal_eval(text(node)))

    def _concatenated_string(self, node: Node) -> str:
        return "".join(map(self.value, node.named_children))

    def _char_literal(self, node: Node) -> Number:
        if not (text(node).isascii() and text(node).startswith("'")):  # a wider type than char
            raise unreadable(node)
        return TYPES["char"].number(Number(ord(self._string_literal(node)), INT))

    def _true(self, node: Node) -> Number:
        return truth(True)

    def _false(self, node: Node) -> Number:
        return truth(False)

    def _null(self, node: Node) -> Number:
        return Number(0, TYPES["uintptr_t"])

    def _parenthesized_expression(self, node: Node) -> Any:
        return [self.value(child) for child in node.named_children][-1]

    _comma_expression = _parenthesized_expression

    def _conditional_expression(self, node: Node) -> Any:
        taken, left_out = part(node, "consequence"), part(node, "alternative")
        if not self.value(part(node, "condition")):
            taken, left_out = left_out, taken
        value = self.value(taken)
        if not isinstance(value, Number):
            return value
        other = self._unevaluated(self.value, left_out)
        if not isinstance(other, Number) or other.type.dtype == value.type.dtype:
            return value
        return common(value.type, other.type).number(value)

    def _unary_expression(self, node: Node) -> Number:
        return unary(part(node, "operator").type, self.value(part(node, "argument")))

    def _binary_expression(self, node: Node) -> Any:
        sign, left = part(node, "operator").type, self.value(part(node, "left"))
        if sign in ("&&", "||"):
            return truth(left if bool(left) == (sign == "||") else self.value(part(node, "right")))
        return binary(sign, left, self.value(part(node, "right")))

    def _assignment_expression(self, node: Node) -> Any:
        value, place = self.value(part(node, "right")), self.place(part(node, "left"))
        if sign := part(node, "operator").type[:-1]:
            value = binary(sign, self._load(place), value)
        return self._store(place, value)

    def _update_expression(self, node: Node) -> Any:
        place, sign = self.place(part(node, "argument")), part(node, "operator").type
        before = self._load(place)
        after = self._store(place, binary(sign[0], before, _ONE))
        return after if text(node).startswith(sign) else before

    def _pointer_expression(self, node: Node) -> Any:
        if text(node)[0] == "&":
            return self.place(part(node, "argument"))
        return self._load(self.place(node))

    def _cast_expression(self, node: Node) -> Any:
        if text(part(node, "type")) in self.names:  # the parser takes `(a) - b` for a cast
            raise unreadable(node)
        return self.described(part(node, "type")).convert(self.value(part(node, "value")))

    def _sizeof_expression(self, node: Node) -> Number:
        operand = node.named_children[0]
        while operand.type == "parenthesized_expression":
            operand = operand.named_children[0]
        # The parser cannot tell the name of a type from that of a variable.
        if text(operand) in self.types:
            size = self.types[text(operand)].size
        elif text(operand) in self.names:
            size = self.names[text(operand)].target.size
        elif operand.type == "type_descriptor":
            size = self.described(operand).size
        elif operand.type in _PLACES or (operand.type, text(operand)[0]) == _DEREFERENCE:
            size = self._unevaluated(self.place, operand).target.size
        elif isinstance(value := self._unevaluated(self.value, operand), str):
            raise unreadable(node)
        else:
            size = type_of(value).size
        return Number(size, TYPES["size_t"])

    def _call_expression(self, node: Node) -> Any:
        function, arguments = part(node, "function"), part(node, "arguments").named_children
        if function.type == "template_function" and text(part(function, "name")) in _CASTS:
            target = self.described(part(function, "arguments").named_children[0])
            return target.convert(self.value(arguments[0]))
        name, owner = bare(function), None
        if function.type == "field_expression":
            owner = self._owner(function)
            name = f"{owner.target.name}.{text(part(function, 'field'))}"
        elif name in self.types:
            return self.types[name].convert(self.value(arguments[0]))
        if not self._evaluating:
            return _any_value(self.result_type(name, arguments))
        return self.call(name, arguments, owner)


def _any_value(held: CType) -> Any:
    if held.target is not None:
        return allocate(0, held.target)
    return held.convert(Number(None, INT))


def completed(declared: CType, value: Any) -> CType:
    """With `auto` filled in from the initial value."""
    return type_of(value) if (declared.target or declared).name == "auto" else declared
