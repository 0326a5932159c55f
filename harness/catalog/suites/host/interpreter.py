"""C++ statements and functions. Whatever is not understood raises `UnreadableError`."""

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any

from tree_sitter import Node

from harness.catalog.suites.host.arithmetic import promoted
from harness.catalog.suites.host.expressions import (
    Expressions,
    bare,
    completed,
    part,
    text,
    unreadable,
)
from harness.catalog.suites.host.library import HostLibrary
from harness.catalog.suites.host.values import ZERO, CPointer, CType, UnreadableError, allocate

MAX_ITERATIONS = 200_000  # of all loops together
_LISTS = ("initializer_list", "argument_list")
# These do nothing by themselves. A use of what they declare is refused where it happens.
_INERT = ("using_declaration", "static_assert_declaration")
_CHANGING_LAYOUT = (
    "bitfield_clause",
    "attribute_specifier",
    "alignas_qualifier",
    "base_class_clause",
)


class _JumpError(Exception):
    """`kind` is break, continue, goto or return; `value` is the label or the result."""

    def __init__(self, kind: str, value: Any = None) -> None:
        self.kind, self.value = kind, value


class Interpreter(Expressions):
    def __init__(self, library: HostLibrary) -> None:
        super().__init__()
        self._library = library
        self._functions: dict[str, tuple[str, ChainMap[str, CPointer], Node]] = {}
        self._file, self._iterations = "", 0

    def load(self, file: str, unit: Node) -> None:
        self._file, self.names = file, ChainMap()
        self._define_all(unit)

    def call(self, name: str, arguments: Sequence[Node], owner: CPointer | None = None) -> Any:
        """A method is named `Struct.method`, and `owner` is its object."""
        if name not in self._functions:
            function = self._library.function(name)
            by_reference = 1 if name == "ReadFile" else None
            getters = (self.place if i == by_reference else self.value for i in range(1 << 16))
            return function(*(get(node) for get, node in zip(getters, arguments, strict=False)))
        file, names, definition = self._functions[name]
        parameters = part(_signature(definition), "parameters").named_children
        if name != "main" and len(arguments) < sum(text(each) != "void" for each in parameters):
            raise UnreadableError(f"a call of {name} that leaves out an argument")
        frame = dict(map(self._parameter, parameters, arguments))
        outer = self._file, self.names
        members = owner.members() if owner else {}
        self._file, self.names = file, names.new_child(members).new_child(frame)
        try:
            for listed in (c for c in definition.children if c.type == "field_initializer_list"):
                for field, value in (each.named_children for each in listed.named_children):
                    self._initialise(members[text(field)], value)
            self.run(part(definition, "body"))
        except _JumpError as jump:
            if jump.kind != "return":
                raise UnreadableError(f"a {jump.kind} that leaves {name}") from None
            return self.result_type(name, arguments).convert(jump.value)
        finally:
            self._file, self.names = outer
        return None

    def result_type(self, name: str, arguments: Sequence[Node]) -> CType:
        if name not in self._functions:
            return self._library.result_type(name, map(self.value, arguments))
        definition = self._functions[name][2]
        specifier = definition.child_by_field_name("type")
        if specifier is None:  # a constructor
            return CType("void")
        trailing = [c for c in _signature(definition).children if c.type == "trailing_return_type"]
        if trailing:
            return self.described(trailing[0].named_children[0])
        held, declarator = self.declared(specifier, None)[1], part(definition, "declarator")
        while declarator.type == "pointer_declarator":
            held, declarator = CType(target=held), part(declarator, "declarator")
        return held

    def run(self, node: Node) -> None:
        try:
            if node.type in _INERT:
                return
            method = getattr(self, f"_run_{node.type.removesuffix('_statement')}", None)
            if method is None or (node.has_error and node.type != "compound_statement"):
                raise unreadable(node)
            try:
                method(node)
            except (TypeError, ValueError, AttributeError, LookupError, ArithmeticError):
                raise unreadable(node) from None  # such as a null pointer where one is needed
            except RecursionError:
                raise UnreadableError("calls that nest too deeply") from None
        except UnreadableError as error:
            error.place = error.place or f"{self._file}:{node.start_point.row + 1}"
            raise

    def _define_all(self, unit: Node) -> None:
        for node in unit.named_children:
            if node.type == "function_definition":
                self._define(node)
            elif node.type in ("namespace_definition", "linkage_specification", "declaration_list"):
                self._define_all(node)
            elif node.type not in ("namespace_identifier", "string_literal"):
                self.run(node)

    def _define(self, function: Node, prefix: str = "") -> None:
        name = prefix + bare(part(_signature(function), "declarator"))
        if name in self._functions and self._functions[name][0] == self._file:
            raise UnreadableError(f"two functions called {name}")
        self._functions[name] = self._file, self.names, function

    def _run_struct_specifier(self, node: Node) -> None:
        name, members = text(part(node, "name")), []
        for member in part(node, "body").named_children:
            if member.type == "function_definition":
                self._define(member, f"{name}.")
                continue
            # Every variable starts as zero here, so no other default can be honoured.
            defaults = member.children_by_field_name("default_value")
            if any(child.type in _CHANGING_LAYOUT for child in (*node.children, *member.children)):
                raise unreadable(member)
            if any(text(each) != "{}" and self.value(each) for each in defaults):
                raise unreadable(member)
            for declarator in member.children_by_field_name("declarator"):
                members.append(self.declared(part(member, "type"), declarator))
        self.types[name] = CType(name, members=tuple(members))

    def _parameter(self, parameter: Node, argument: Node) -> tuple[str, CPointer]:
        declarator = parameter.child_by_field_name("declarator")
        name, held = self.declared(part(parameter, "type"), declarator)
        if name.startswith("&") and (held.members or not text(parameter).startswith("const")):
            return name[1:], self.place(argument)
        held = CType(target=held.target) if held.target else held  # an array comes as a pointer
        return name.lstrip("&"), _variable(held, self.value(argument))

    @contextmanager
    def _scope(self) -> Iterator[None]:
        outer, self.names = self.names, self.names.new_child()
        try:
            yield
        finally:
            self.names = outer

    def _run_declaration(self, node: Node) -> None:
        words = {text(child) for child in node.children}
        if len(self.names.maps) > 1 and "static" in words and not words & {"const", "constexpr"}:
            raise UnreadableError("a static variable inside a function")
        for declarator in node.children_by_field_name("declarator"):
            if declarator.type == "init_declarator":
                self._declare(node, part(declarator, "declarator"), part(declarator, "value"))
            elif "(" not in text(declarator).partition("[")[0]:  # else a prototype
                self._declare(node, declarator, node.child_by_field_name("value"))

    def _declare(self, declaration: Node, declarator: Node, initial: Node | None) -> CPointer:
        given = _elements(initial)
        name, held = self.declared(part(declaration, "type"), declarator, len(given))
        if name.startswith("&"):
            place = _referred(held, self.place(given[0]))
        elif held.count is None and not held.members:
            place = _variable(held, self.value(given[0]) if given else ZERO)
        else:
            self._initialise(place := allocate(held.size, held), initial)
            place.block.filled |= initial is not None
        self.names[name.lstrip("&")] = place
        return place

    def _initialise(self, place: CPointer, initial: Node | None) -> None:
        held, given = place.target, _elements(initial)
        if held.count is None and not held.members:
            if given:
                place.store(self.value(given[0]))
        elif initial is not None and initial.type not in _LISTS:
            raise unreadable(initial)
        elif (constructor := f"{held.name}.{held.name}") in self._functions:
            self.call(constructor, given, place)
        elif held.members:
            for member, element in zip_longest(place.members().values(), given):
                self._initialise(member, element)
        else:
            structs = held.target is not None and held.target.members
            indices = range((held.count or 0) if structs else len(given))
            for index, element in zip_longest(indices, given):
                self._initialise(place.load() + index, element)

    def _run_type_definition(self, node: Node) -> None:
        name, held = self.declared(part(node, "type"), part(node, "declarator"))
        self.types[name] = held

    def _run_alias_declaration(self, node: Node) -> None:
        self.types[text(part(node, "name"))] = self.described(part(node, "type"))

    def _run_expression(self, node: Node) -> None:
        for child in node.named_children:
            self.value(child)

    def _run_compound(self, node: Node) -> None:
        statements = rest = node.named_children
        with self._scope():
            while rest:
                try:
                    for statement in rest:
                        self.run(statement)
                    return
                except _JumpError as jump:
                    labels = [_label(statement) for statement in statements]
                    if jump.kind != "goto" or jump.value not in labels:
                        raise
                    self._count_iteration()
                    rest = statements[labels.index(jump.value) :]

    def _run_labeled(self, node: Node) -> None:
        self.run(node.named_children[-1])

    def _run_if(self, node: Node) -> None:
        with self._scope():
            if self._condition(part(node, "condition")):
                self.run(part(node, "consequence"))
            elif otherwise := node.child_by_field_name("alternative"):
                self.run(otherwise.named_children[0])

    def _condition(self, clause: Node) -> Any:
        [test] = clause.named_children
        if test.type == "declaration":
            return self._declare(test, part(test, "declarator"), part(test, "value")).load()
        return self.value(test)

    def _run_switch(self, node: Node) -> None:
        value, cases = self._condition(part(node, "condition")), part(node, "body").named_children
        labels = [case.child_by_field_name("value") for case in cases]
        values = [
            label and promoted(value.type).number(self.value(label)).value for label in labels
        ]
        start = next((values.index(v) for v in (value.value, None) if v in values), len(cases))
        try:
            for case, label in zip(cases[start:], labels[start:], strict=True):
                for statement in case.named_children[bool(label) :]:
                    self.run(statement)
        except _JumpError as jump:
            if jump.kind != "break":
                raise

    def _run_do(self, node: Node) -> None:
        while self._iterate(node) and self.value(part(node, "condition")):
            pass

    def _run_while(self, node: Node) -> None:
        while self._condition(part(node, "condition")) and self._iterate(node):
            pass

    def _run_for(self, node: Node) -> None:
        first, test, step = map(node.child_by_field_name, ("initializer", "condition", "update"))
        with self._scope():
            if first:
                (self.run if first.type == "declaration" else self.value)(first)
            while (not test or self.value(test)) and self._iterate(node):
                if step:
                    self.value(step)

    def _run_for_range_loop(self, node: Node) -> None:
        array = self.place(part(node, "right"))
        name, held = self.declared(part(node, "type"), part(node, "declarator"))
        if array.target.count is None:
            raise unreadable(node)
        with self._scope():
            for index in range(array.target.count):
                element = array.load() + index
                by_value = not name.startswith("&")
                self.names[name.lstrip("&")] = (
                    _variable(held, element.load()) if by_value else _referred(held, element)
                )
                if not self._iterate(node):
                    break

    def _iterate(self, loop: Node) -> bool:
        """Runs the body once, and says whether the loop goes on."""
        self._count_iteration()
        try:
            self.run(part(loop, "body"))
        except _JumpError as jump:
            if jump.kind not in ("break", "continue"):
                raise
            return jump.kind == "continue"
        return True

    def _count_iteration(self) -> None:
        self._iterations += 1
        if self._iterations > MAX_ITERATIONS:
            raise UnreadableError(f"more than {MAX_ITERATIONS:,} loop iterations")

    def _run_break(self, node: Node) -> None:
        raise _JumpError("break")

    def _run_continue(self, node: Node) -> None:
        raise _JumpError("continue")

    def _run_goto(self, node: Node) -> None:
        raise _JumpError("goto", text(part(node, "label")))

    def _run_return(self, node: Node) -> None:
        raise _JumpError("return", *map(self.value, node.named_children))


def _elements(initial: Node | None) -> list[Node]:
    if initial is None:
        return []
    return initial.named_children if initial.type in _LISTS else [initial]


def _variable(declared: CType, value: Any) -> CPointer:
    held = completed(declared, value)
    place = allocate(held.size, held)
    place.store(value)
    return place


def _referred(declared: CType, place: CPointer) -> CPointer:
    """A reference to a number of another type refers to a converted copy."""
    if declared.dtype is not None and declared.dtype != place.target.dtype:
        return _variable(declared, place.load())
    return place


def _signature(definition: Node) -> Node:
    declarator = part(definition, "declarator")
    while declarator.type != "function_declarator":
        declarator = part(declarator, "declarator")
    return declarator


def _label(statement: Node) -> str | None:
    return text(part(statement, "label")) if statement.type == "labeled_statement" else None
