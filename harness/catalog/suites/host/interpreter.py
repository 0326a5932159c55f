"""C++ statements and functions. Whatever is not understood raises `UnreadableError`."""

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tree_sitter import Node

from harness.catalog.suites.host.expressions import (
    Expressions,
    bare,
    completed,
    part,
    text,
    unreadable,
)
from harness.catalog.suites.host.library import Library
from harness.catalog.suites.host.values import Pointer, Type, UnreadableError, allocate

MAX_ITERATIONS = 200_000  # of all loops together
# These do nothing by themselves. A use of what they declare is refused where it happens.
_INERT = ("using_declaration", "struct_specifier", "static_assert_declaration")


class _JumpError(Exception):
    """`kind` is break, continue, goto or return; `value` is the label or the result."""

    def __init__(self, kind: str, value: Any = None) -> None:
        self.kind, self.value = kind, value


class Interpreter(Expressions):
    def __init__(self, library: Library) -> None:
        super().__init__()
        self._library = library
        self._functions: dict[str, tuple[str, ChainMap[str, Pointer], Node]] = {}
        self._file, self._iterations = "", 0

    def load(self, file: str, unit: Node) -> None:
        self._file, self.names = file, ChainMap()
        self._define_all(unit)

    def call(self, name: str, arguments: Sequence[Node]) -> Any:
        if name not in self._functions:
            function = self._library.function(name)
            by_reference = 1 if name == "ReadFile" else None
            getters = (self.place if i == by_reference else self.value for i in range(1 << 16))
            return function(*(get(node) for get, node in zip(getters, arguments, strict=False)))
        file, names, definition = self._functions[name]
        parameters = part(_signature(definition), "parameters").named_children
        frame = dict(map(self._parameter, parameters, arguments))
        outer = self._file, self.names
        self._file, self.names = file, names.new_child(frame)
        try:
            self.run(part(definition, "body"))
        except _JumpError as jump:
            if jump.kind != "return":
                raise UnreadableError(f"a {jump.kind} that leaves {name}") from None
            return jump.value
        finally:
            self._file, self.names = outer
        return None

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
                name = bare(part(_signature(node), "declarator"))
                if name in self._functions and self._functions[name][0] == self._file:
                    raise UnreadableError(f"two functions called {name}")
                self._functions[name] = self._file, self.names, node
            elif node.type in ("namespace_definition", "linkage_specification", "declaration_list"):
                self._define_all(node)
            elif node.type not in ("namespace_identifier", "string_literal"):
                self.run(node)

    def _parameter(self, parameter: Node, argument: Node) -> tuple[str, Pointer]:
        declarator = parameter.child_by_field_name("declarator")
        name, held = self.declared(part(parameter, "type"), declarator)
        if name.startswith("&") and not text(parameter).startswith("const"):
            return name[1:], self.place(argument)
        held = Type(target=held.target) if held.target else held  # an array comes as a pointer
        return name.lstrip("&"), _variable(held, self.value(argument))

    @contextmanager
    def _scope(self) -> Iterator[None]:
        outer, self.names = self.names, self.names.new_child()
        try:
            yield
        finally:
            self.names = outer

    def _run_declaration(self, node: Node) -> None:
        for declarator in node.children_by_field_name("declarator"):
            if declarator.type == "init_declarator":
                self._declare(node, part(declarator, "declarator"), part(declarator, "value"))
            elif "(" not in text(declarator).partition("[")[0]:  # else a prototype
                self._declare(node, declarator, node.child_by_field_name("value"))

    def _declare(self, declaration: Node, declarator: Node, initial: Node | None) -> Pointer:
        listed = initial is not None and initial.type in ("initializer_list", "argument_list")
        given = initial.named_children if initial and listed else [initial] if initial else []
        name, held = self.declared(part(declaration, "type"), declarator, len(given))
        if name.startswith("&"):
            place = self.place(given[0])
        elif held.count is None:
            place = _variable(held, self.value(given[0]) if given else 0)
        elif given and not listed:
            raise unreadable(declaration)
        else:
            place = allocate(held.size, held)
            for index, element in enumerate(given):
                (place.load() + index).store(self.value(element))
            place.block.filled = listed
        self.names[name.lstrip("&")] = place
        return place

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
        values = [label and self.value(label) for label in labels]
        start = next((values.index(v) for v in (value, None) if v in values), len(cases))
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
                    _variable(held, element.load()) if by_value else element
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


def _variable(declared: Type, value: Any) -> Pointer:
    held = completed(declared, value)
    place = allocate(held.size, held)
    place.store(value)
    return place


def _signature(definition: Node) -> Node:
    declarator = part(definition, "declarator")
    while declarator.type != "function_declarator":
        declarator = part(declarator, "declarator")
    return declarator


def _label(statement: Node) -> str | None:
    return text(part(statement, "label")) if statement.type == "labeled_statement" else None
