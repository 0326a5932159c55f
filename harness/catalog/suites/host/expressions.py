"""C++ expressions and types, for the little that a test's host program needs."""

import ast
import operator
import re
from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import Any

from tree_sitter import Node

from harness.catalog.suites.host.values import TYPES, Pointer, Type, UnreadableError, type_of

_CASTS = ("static_cast", "reinterpret_cast", "const_cast")


def _divide(a: Any, b: Any) -> Any:
    if isinstance(a, float) or isinstance(b, float):
        return a / b
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": lambda a, b: a - _divide(a, b) * b,
    "<<": lambda a, b: a << b % 64,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_UNARY: dict[str, Callable[[Any], Any]] = {
    "!": operator.not_,
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
}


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
        self.names: ChainMap[str, Pointer] = ChainMap()  # where each variable lies
        self.types = dict(TYPES)

    def call(self, name: str, arguments: Sequence[Node], owner: Pointer | None = None) -> Any:
        raise NotImplementedError

    def value(self, node: Node) -> Any:
        method = getattr(self, f"_{node.type}", None)
        return method(node) if method else self.place(node).load()

    def place(self, node: Node) -> Pointer:
        """Where the variable or element that `node` names lies."""
        found = None
        match node.type:
            case "identifier" | "qualified_identifier" | "type_identifier":
                found = self.names.get(bare(node))
            case "parenthesized_expression":
                found = self.place(node.named_children[0])
            case "subscript_expression":
                index = part(node, "indices").named_children[0]
                found = self.value(part(node, "argument")) + self.value(index)
            case "field_expression":
                found = self._owner(node).members().get(text(part(node, "field")))
            case "pointer_expression" if text(node)[0] == "*":
                found = self.value(part(node, "argument"))
        if not isinstance(found, Pointer):
            raise unreadable(node)
        return found

    def declared(
        self, specifier: Node, declarator: Node | None, given: int = 0
    ) -> tuple[str, Type]:
        """The name and type of a declarator. `given` is the length of an array that states none."""
        held = self.types.get(bare(specifier)) or Type(bare(specifier))
        while declarator is not None and declarator.type.endswith("declarator"):
            kind = declarator.type.removeprefix("abstract_")
            if kind == "pointer_declarator":
                held = Type(target=held)
            elif kind == "array_declarator":
                size = declarator.child_by_field_name("size")
                held = Type(target=held, count=self.value(size) if size else given)
            elif kind == "reference_declarator":
                return "&" + text(declarator).lstrip("& "), held
            else:
                raise unreadable(declarator)
            declarator = declarator.child_by_field_name("declarator")
        return text(declarator) if declarator else "", held

    def described(self, descriptor: Node) -> Type:
        declarator = descriptor.child_by_field_name("declarator")
        return self.declared(part(descriptor, "type"), declarator)[1]

    def _owner(self, member: Node) -> Pointer:
        get = self.value if part(member, "operator").type == "->" else self.place
        owner: Pointer = get(part(member, "argument"))
        return owner

    def _identifier(self, node: Node) -> Any:
        # ACL_SUCCESS is 0, and nothing depends on the runtime's other constants.
        if re.fullmatch(r"ACL_(SUCCESS|ERROR_NONE|MEM\w+)|std(out|err)|EXIT_SUCCESS", text(node)):
            return 0
        return 1 if text(node) == "EXIT_FAILURE" else self.place(node).load()

    def _number_literal(self, node: Node) -> float:
        digits = text(node).lower().replace("'", "")
        if "x" not in digits and re.search("[.e]", digits):
            number = float(digits.rstrip("fl"))
            return float(TYPES["float"].convert(number)) if digits[-1] == "f" else number
        return int(re.sub(r"^(-?)0(?=\d)", r"\g<1>0o", digits.rstrip("ulz")), 0)

    def _string_literal(self, node: Node) -> str:
        return str(ast.literal_eval(text(node)))

    def _concatenated_string(self, node: Node) -> str:
        return "".join(map(self.value, node.named_children))

    def _char_literal(self, node: Node) -> int:
        return ord(self._string_literal(node))

    def _true(self, node: Node) -> int:
        return 1

    def _false(self, node: Node) -> int:
        return 0

    _null = _false

    def _parenthesized_expression(self, node: Node) -> Any:
        return [self.value(child) for child in node.named_children][-1]

    _comma_expression = _parenthesized_expression

    def _conditional_expression(self, node: Node) -> Any:
        holds = self.value(part(node, "condition"))
        return self.value(part(node, "consequence" if holds else "alternative"))

    def _unary_expression(self, node: Node) -> Any:
        return _UNARY[part(node, "operator").type](self.value(part(node, "argument")))

    def _binary_expression(self, node: Node) -> Any:
        sign, left = part(node, "operator").type, self.value(part(node, "left"))
        if sign in ("&&", "||"):
            return bool(left if bool(left) == (sign == "||") else self.value(part(node, "right")))
        return _BINARY[sign](left, self.value(part(node, "right")))

    def _assignment_expression(self, node: Node) -> Any:
        value, place = self.value(part(node, "right")), self.place(part(node, "left"))
        sign = part(node, "operator").type[:-1]
        return place.store(_BINARY[sign](place.load(), value) if sign else value)

    def _update_expression(self, node: Node) -> Any:
        place, sign = self.place(part(node, "argument")), part(node, "operator").type
        before = place.load()
        after = place.store(_BINARY[sign[0]](before, 1))
        return after if text(node).startswith(sign) else before

    def _pointer_expression(self, node: Node) -> Any:
        if text(node)[0] == "&":
            return self.place(part(node, "argument"))
        return self.place(node).load()

    def _cast_expression(self, node: Node) -> Any:
        if text(part(node, "type")) in self.names:  # the parser takes `(a) - b` for a cast
            raise unreadable(node)
        return self.described(part(node, "type")).convert(self.value(part(node, "value")))

    def _sizeof_expression(self, node: Node) -> int:
        operand = node.named_children[0]
        if (name := text(operand).strip("() ")) in self.types:
            return self.types[name].size
        if name in self.names:
            return self.names[name].target.size
        if operand.type == "type_descriptor":
            return self.described(operand).size
        return self.place(operand).target.size

    def _call_expression(self, node: Node) -> Any:
        function, arguments = part(node, "function"), part(node, "arguments").named_children
        if function.type == "template_function" and text(part(function, "name")) in _CASTS:
            target = self.described(part(function, "arguments").named_children[0])
            return target.convert(self.value(arguments[0]))
        if function.type == "field_expression":
            owner = self._owner(function)
            return self.call(
                f"{owner.target.name}.{text(part(function, 'field'))}", arguments, owner
            )
        if bare(function) in self.types:
            return self.types[bare(function)].convert(self.value(arguments[0]))
        return self.call(bare(function), arguments)


def completed(declared: Type, value: Any) -> Type:
    """With `auto` filled in from the initial value."""
    return type_of(value) if (declared.target or declared).name == "auto" else declared
