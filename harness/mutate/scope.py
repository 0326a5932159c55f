"""Which template code may get a fault: what emits IR, or computes values for it."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

Definition = ast.FunctionDef | ast.Assign


class Spot(NamedTuple):
    node: ast.AST
    parent: ast.AST
    statement: ast.stmt
    function: ast.FunctionDef | None  # None for code that runs on import
    names: frozenset[str]  # the variables that are bound by then

    @property
    def lines(self) -> range:
        """If one of these runs, so does the statement."""
        body = getattr(self.statement, "body", None)
        last = body[0].lineno - 1 if body else self.statement.end_lineno or 0
        return range(self.statement.lineno, max(last, self.statement.lineno) + 1)


def spots(trees: Mapping[str, ast.Module]) -> Iterator[tuple[str, Spot]]:
    """With the name of their file."""
    emitting = _emitting(trees)
    for file, tree in trees.items():
        for statement in tree.body:
            if statement in emitting and isinstance(statement, ast.Assign):
                yield from ((file, spot) for spot in _in_statement(statement, None, frozenset()))
            elif isinstance(statement, ast.Assign | ast.Expr):
                yield from ((file, spot) for spot in _ops_handed_over(statement))
        for function in ast.walk(tree):
            if isinstance(function, ast.FunctionDef) and function in emitting:
                yield from ((file, spot) for spot in _in_function(function))


def is_pto(node: ast.AST) -> bool:
    """As in `pto.vadd` and `pto.CmpMode.EQ`."""
    match node:
        case ast.Attribute(ast.Name("pto")) | ast.Attribute(ast.Attribute(ast.Name("pto"))):
            return True
    return False


def _emitting(trees: Mapping[str, ast.Module]) -> set[Definition]:
    """The templates, the functions that use `pto`, and all that these name."""
    defined = {file: _definitions(tree) for file, tree in trees.items()}
    imported = {
        file: {n.name for n in ast.walk(tree) if isinstance(n, ast.alias)}
        for file, tree in trees.items()
    }
    waiting = [(file, each) for file in trees for _, each in defined[file] if _emits(each)]
    found: set[Definition] = set()
    while waiting:
        file, definition = waiting.pop()
        if definition in found or _selects(definition):
            continue
        found.add(definition)
        used = {node.id for node in _own_nodes(definition) if isinstance(node, ast.Name)}
        for home in trees:
            wanted = used if home == file else used & imported[file]
            waiting += [(home, each) for name, each in defined[home] if name in wanted]
    return found


def _definitions(tree: ast.Module) -> list[tuple[str, Definition]]:
    functions = [(node.name, node) for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    assignments = [node for node in tree.body if isinstance(node, ast.Assign)]
    return [*functions, *((ast.unparse(node.targets[0]), node) for node in assignments)]


def _emits(definition: Definition) -> bool:
    if not isinstance(definition, ast.FunctionDef):
        return False
    return any(map(is_pto, (*ast.walk(definition.args), *_own_nodes(definition))))


def _selects(definition: Definition) -> bool:
    """A selection predicate takes the facts that it needs by name, and ignores the rest."""
    rest = definition.args.kwarg if isinstance(definition, ast.FunctionDef) else None
    return rest is not None and rest.arg in ("_", "context")


def _own_nodes(definition: Definition) -> Iterator[ast.AST]:
    body = definition.body if isinstance(definition, ast.FunctionDef) else [definition]
    return (node for statement in _statements(body) for node, _ in _expressions(statement))


def _statements(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """In order, without nested functions, errors and the tests that guard an error."""
    for statement in body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef | ast.Raise | ast.Assert):
            continue
        if not (isinstance(statement, ast.If) and isinstance(statement.body[0], ast.Raise)):
            yield statement
        yield from _statements(getattr(statement, "body", []) + getattr(statement, "orelse", []))


def _expressions(parent: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    for node in ast.iter_child_nodes(parent):
        if not isinstance(node, ast.stmt | ast.JoinedStr):
            yield node, parent
            yield from _expressions(node)


def _in_function(function: ast.FunctionDef) -> Iterator[Spot]:
    names = frozenset(node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg))
    for statement in _statements(function.body):
        yield Spot(statement, function, statement, function, names)
        yield from _in_statement(statement, function, names)
        names |= {
            node.id
            for node, _ in _expressions(statement)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }


def _in_statement(
    statement: ast.stmt, function: ast.FunctionDef | None, names: frozenset[str]
) -> Iterator[Spot]:
    for node, parent in _expressions(statement):
        yield Spot(node, parent, statement, function, names)


def _ops_handed_over(statement: ast.stmt) -> Iterator[Spot]:
    """As in `register_binary(vector_op=pto.vadd)`."""
    return (spot for spot in _in_statement(statement, None, frozenset()) if is_pto(spot.node))
