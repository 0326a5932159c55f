"""What a kernel that goes through C++ needs before a card can launch it: an entry and a core."""

import re
from typing import Any

from ptoas.mlir import ir
from ptoas.mlir.dialects import func, pto

from harness.compiler.source import (
    ENTRY_MARKS,
    MixedPair,
    Source,
    functions,
    mixed_pair,
    parse,
    symbol,
    walk,
)
from harness.errors import CaseError
from harness.results import Finding, Kind, Status

_KIND = "pto.kernel_kind"
_MACROS = {"cube": "__DAV_CUBE__", "vector": "__DAV_VEC__"}
_CURE = (
    'pass kernel_kind="vector" or "cube" to @pto.jit; in a .pto file, give the function '
    "`attributes {pto.kernel_kind = #pto.kernel_kind<vector>}`; in a mixed kernel, put each part "
    "in a pto.section"
)
_TILE_OP = re.compile(r"^\s*(?!TASSIGN)[TM][A-Z_0-9]+[(<]", re.MULTILINE)


def kind_to_build(source: Source, cpp: str) -> str | None:
    """The core for the C++ of a kernel whose `@pto.jit` names none. None is both cores.

    Raises `CaseError` if tile ops are guarded for no core: bisheng would build vector ops for the
    cube core too, and nothing would reset the vector mask.
    """
    module = parse(source.text, source.arch)
    stated = {_kind_of(op) for op in functions(module.operation) if symbol(op) == source.entry}
    if stated in ({"cube"}, {"vector"}):
        return stated.pop()
    # ptoas guards each section, and each function that has a kind. It infers some of both.
    guarded = [kind for kind, macro in _MACROS.items() if f"defined({macro})" in cpp]
    if not guarded and _TILE_OP.search(cpp):
        finding = Finding(
            kind=Kind.COMPILE_ERROR,
            message=f"{source.entry} has no kernel_kind, so it would be built for the wrong core",
            hint=_CURE,
            source=source.place,
        )
        raise CaseError(Status.COMPILE_ERROR, finding)
    has_sections = any(op.name.startswith("pto.section.") for op in walk(module.operation))
    if len(guarded) == 1 and not has_sections:
        return guarded[0]  # built for both, its vector code would run twice in each block
    return None


def launchable(source: Source) -> str:
    """The IR, with an entry that the host can call. PyPTO's files mark none."""
    if source.backend != "emitc":
        return source.text
    module = parse(source.text, source.arch)
    named = [op for op in functions(module.operation) if symbol(op) == source.entry]
    if any(mark in op.attributes for op in named for mark in ENTRY_MARKS):
        return source.text
    with module.context, ir.Location.unknown():
        if pair := mixed_pair(module, source.entry):
            named = [_caller_of(pair)]
        for op in named:
            op.attributes["pto.entry"] = ir.UnitAttr.get()
    return str(module)


def _caller_of(pair: MixedPair) -> Any:
    cube, vector = pair.cube.opview, pair.vector.opview
    with ir.InsertionPoint(pair.cube.parent.regions[0].blocks[0]):
        caller = func.FuncOp(pair.name, cube.type)
    with ir.InsertionPoint(caller.add_entry_block()):
        arguments = list(caller.arguments)
        with _section("cube"):
            func.CallOp(cube, arguments)
        with _section("vector"):
            if len(vector.arguments) > len(arguments):
                arguments.append(_subblock_index(vector.arguments[-1].type))
            func.CallOp(vector, arguments)
        func.ReturnOp([])
    return caller.operation


def _section(kind: str) -> Any:
    section = ir.Operation.create(f"pto.section.{kind}", regions=1)
    return ir.InsertionPoint(section.regions[0].blocks.append())


def _subblock_index(wanted: Any) -> Any:
    index = pto.GetSubBlockIdxOp().result
    return ir.Operation.create("arith.trunci", results=[wanted], operands=[index]).result


def _kind_of(op: Any) -> str | None:
    while op is not None:
        if _KIND in op.attributes:
            return "cube" if "cube" in str(op.attributes[_KIND]) else "vector"
        op = op.parent
    return None
