"""What the headers of pto-isa refuse for a3, although ptoas accepts it.

For a3, ptoas only writes C++ that calls pto-isa. Its templates have rules of their own, which
would show only in a build for a card. Rules that ptoas itself checks need not be here.
"""

from collections.abc import Iterator
from functools import lru_cache

from harness.compiler.isa_rules import transfers, vector, wrong_code
from harness.compiler.isa_rules.operands import BLOCK, TypedOp
from harness.compiler.lowering import TILE_OPS
from harness.compiler.rejections import OpPlace, RefusedOpError
from harness.compiler.source import Source, parse, walk
from harness.results import Finding, Kind, Status

_ARCHS = ("a2", "a3", "a2a3")  # they share one set of headers
_CHECKED = ("pto.t", "pto.mgather", "pto.mscatter", "pto.get_buf", "pto.rls_buf")


def check(source: Source, tile_ir_text: str) -> None:
    """Raises `CaseError` for the first op that breaks a rule. Other architectures pass."""
    if source.arch not in _ARCHS:
        return
    refusal = _refusal(source, tile_ir_text)
    if refusal is not None:
        status, finding, index = refusal
        raise RefusedOpError(status, finding, OpPlace(source, index, tile_ir_text, TILE_OPS))


@lru_cache(maxsize=64)  # many cases share a kernel
def _refusal(source: Source, text: str) -> tuple[Status, Finding, int] | None:
    """The last is the index of the op."""
    ops = list(_tile_ops(text))
    for index, op in ops:
        for rule in _broken_rules(op):
            finding = Finding(
                kind=Kind.COMPILE_ERROR,
                message=f"pto-isa for a3 rejects pto.{op.name} in {op.function}: {rule}",
                detail=op.text,
                hint="ptoas accepts this op, but the C++ that it writes would not compile",
                source=source.place,
            )
            return Status.COMPILE_ERROR, finding, index
    for index, op in ops:
        for problem, hint in wrong_code.problems(op, source):
            finding = Finding(
                kind=Kind.ILLEGAL_OP,
                message=f"pto.{op.name} in {op.function} {problem}",
                detail=op.text,
                hint=hint,
                source=source.place,
            )
            return Status.FAILED, finding, index
    return None


def _tile_ops(text: str) -> Iterator[tuple[int, TypedOp]]:
    module = parse(text, "a3")
    seen = set()
    for index, each in enumerate(walk(module.operation)):
        if not each.name.startswith(_CHECKED):
            continue
        # An unrolled loop repeats the same op many times.
        types = tuple(operand.type for operand in each.operands)
        key = each.name, types, tuple(attribute.attr for attribute in each.attributes)
        if key not in seen:
            seen.add(key)
            yield index, TypedOp(each, module)


def _broken_rules(op: TypedOp) -> Iterator[str]:
    for tile in op.tiles:
        line = {"ND": tile.cols, "DN": tile.rows}.get(tile.layout, 0) * tile.size
        if line % BLOCK:
            yield f"each line of a tile must be a multiple of {BLOCK} bytes, not {line}"
    if op.name == "tsync" and op.has_operands:
        yield "TSYNC waits for events, and a tile or a view is not an event"
    yield from transfers.broken_rules(op)
    yield from vector.broken_rules(op)
