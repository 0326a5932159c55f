"""Finds what each kind of core runs, and spells out what ptoas leaves to the C++ of a mixed kernel.

A mixed kernel comes in three forms: one name defined for each kind of core; PyPTO's pair `X_aic`
and `X_aiv`; or one function with sections, or with calls of functions that each have a kind.
"""

from collections.abc import Iterator
from dataclasses import replace

from harness.sim.ir import Block, Op, Value
from harness.sim.types import Type

_KIND = "pto.kernel_kind"
_SECTIONS = {"pto.section.cube": "cube", "pto.section.vector": "vector"}
_PIPES = ("pto.initialize_l2g2l_pipe", "pto.initialize_l2l_pipe")
_SUBBLOCK_OPS = ("pto.get_subblock_idx", "pto.get_subblock_num")


def entries(module: Op, name: str, *, of_tile_ops: bool) -> tuple[Op, ...]:
    """One function for each kind of core. Changes `module`."""
    if of_tile_ops:
        _complete_pipes(module)
    found = tuple({each.core_kind: each for each in module.functions(name)}.values())
    if not found:
        return _pair(module, name)
    if of_tile_ops and len(found) == 1 and not found[0].core_kind:
        return _by_sections(found[0])
    return found


def _pair(module: Op, name: str) -> tuple[Op, ...]:
    cube, vector = module.functions(f"{name}_aic"), module.functions(f"{name}_aiv")
    if not (cube and vector):
        return ()
    body = vector[0].regions[0][0]
    if len(body.arguments) == len(cube[0].regions[0][0].arguments) + 1:
        # PyPTO's runtime passes the number of the vector core.
        body.ops.insert(0, _subblock_index(vector[0], body.arguments.pop()))
    return cube[0], vector[0]


def _by_sections(entry: Op) -> tuple[Op, ...]:
    parts = dict(_parts_with_a_kind(entry, set()))
    if set(parts.values()) != {"cube", "vector"}:
        return (entry,)
    for part, kind in parts.items():
        if part.name not in _SECTIONS:  # on the other kind of core, the function is empty
            _nest(part, Op(f"pto.section.{kind}", part.line, {}, part))
    return tuple(
        replace(entry, attributes=entry.attributes | {_KIND: kind}) for kind in _SECTIONS.values()
    )


def _parts_with_a_kind(function: Op, seen: set[Op]) -> Iterator[tuple[Op, str]]:
    seen.add(function)
    for op in function.walk():
        if op.name in _SECTIONS:
            yield op, _SECTIONS[op.name]
        elif op.name == "func.call" and function.parent:
            for callee in function.parent.functions(op.attributes["callee"]):
                if callee.core_kind:
                    yield callee, callee.core_kind
                elif callee not in seen:
                    yield from _parts_with_a_kind(callee, seen)


def _complete_pipes(module: Op) -> None:
    declarations = [op for op in module.walk() if op.name in _PIPES]
    for declaration in declarations:
        _end_with_scope(declaration)
    if declarations:
        for op in list(filter(_is_for_first_vector_core, module.walk())):
            _guard_by_subblock(op, 1 + max(_numbers(module)))


def _numbers(module: Op) -> Iterator[int]:
    """Of all values."""
    for op in module.walk():
        arguments = [value for region in op.regions for b in region for value in b.arguments]
        yield from (value.number for value in op.outputs + arguments)


def _end_with_scope(declaration: Op) -> None:
    """Where the pipe's destructor runs."""
    parent = declaration.parent
    assert parent is not None
    block = next(b for region in parent.regions for b in region if declaration in b.ops)
    end = Op("pto.end_pipe", declaration.line, {}, parent, inputs=list(declaration.outputs))
    end.named = {"pipe": declaration.outputs[0]}
    block.ops.insert(_length(block), end)


def _is_for_first_vector_core(op: Op) -> bool:
    """On a5, ptoas keeps the second vector core out of code with a pipe that splits no tiles."""
    is_function = op.name == "func.func" and op.core_kind == "vector"
    if not (is_function or op.name == "pto.section.vector") or op.arch != "a5":
        return False
    if any(each.name in _SUBBLOCK_OPS for each in op.walk()):
        return False
    return any(
        each.attributes.get("nosplit") or each.attributes.get("split") == 0 for each in op.walk()
    )


def _guard_by_subblock(op: Op, free_number: int) -> None:
    index = Value(free_number, Type("int", "i64", "i64", 64))
    choice = Op("scf.if", op.line, {}, op, inputs=[index], regions=[[]])
    _nest(op, choice)  # as its else
    op.regions[0][0].ops.insert(0, _subblock_index(op, index))


def _subblock_index(parent: Op, value: Value) -> Op:
    value.source = Op("pto.get_subblock_idx", parent.line, {}, parent, outputs=[value])
    return value.source


def _nest(outer: Op, inner: Op) -> None:
    """Moves the body of `outer` into a last region of `inner`."""
    body = outer.regions[0][0]
    moved = body.ops[: _length(body)]
    inner.regions.append([Block([], moved)])
    body.ops[: len(moved)] = [inner]
    for op in moved:
        op.parent = inner


def _length(block: Block) -> int:
    """Without the op that ends it."""
    ended = bool(block.ops) and block.ops[-1].name in ("func.return", "scf.yield")
    return len(block.ops) - ended
