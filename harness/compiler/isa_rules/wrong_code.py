"""Ops whose C++ compiles for a3, but does not do what the tile IR says."""

from collections.abc import Iterator

from harness.compiler.isa_rules.operands import TypedOp
from harness.compiler.lowering import lower
from harness.compiler.source import Source

_CONVERSIONS = {
    "f32": "f32 f16 bf16 i64 i32 i16",
    "f16": "f32 i32 i16 i8 ui8 i4",
    "bf16": "f32 i32",
    "i64": "f32 i32",
    "i32": "f32 f16 i64 i16",
    "i16": "f32 f16",
    "i8": "f16",
    "ui8": "f16",
    "i4": "f16",
}


def problems(op: TypedOp, source: Source) -> Iterator[tuple[str, str]]:
    """Each with a hint."""
    if op.name == "tcvt":
        yield from _empty_conversion(op["src"].dtype, op["dst"].dtype)
    elif op.name == "tgather":
        yield from _lost_axis(op, source)


def _empty_conversion(source: str, target: str) -> Iterator[tuple[str, str]]:
    targets = _CONVERSIONS.get(source, "").split()
    if target not in targets:
        yield (
            f"would write nothing: a3 has no conversion from {source} to {target}",
            f"pto-isa compiles it to no instruction. On a3, {source} converts to "
            f"{', '.join(targets) or 'no other type'}",
        )


def _lost_axis(op: TypedOp, source: Source) -> Iterator[tuple[str, str]]:
    """A fault of ptoas 0.80. The C++ shows whether this release still has it."""
    by_columns = op.attribute("axis") == '"col"' and "P1111" not in op.attribute("maskPattern")
    if by_columns and "GATHER_COL" not in lower(source, "emitc").text:
        yield (
            'would gather along rows: ptoas leaves axis="col" out of the C++',
            "this is a fault of ptoas. Gather by indices instead",
        )
