"""Ops that ptoas and pto-isa accept for a3, but that do not do there what the tile IR says."""

from collections.abc import Iterator

from harness.a3_conversions import empty_conversion
from harness.compiler.isa_rules.operands import BLOCK, TypedOp
from harness.compiler.lowering import lower
from harness.compiler.source import Source

_MOST_IN_A_BYTE = 255


def problems(op: TypedOp, source: Source) -> Iterator[tuple[str, str]]:
    """Each with a hint."""
    if op.name == "tcvt":
        yield from empty_conversion(op["src"].dtype, op["dst"].dtype)
    elif op.name == "tgather":
        yield from _lost_axis(op, source)
    elif op.name.startswith("tcolexpand") and op.has("src1"):
        yield from _wrapped_fields(op)
    elif op.name.startswith(("get_buf", "rls_buf")):
        yield "needs buffer ids, which only a5 has", "on a3, use set_flag and wait_flag"


def _wrapped_fields(op: TypedOp) -> Iterator[tuple[str, str]]:
    """If the type of dst says that all columns are valid, each row is one repeat."""
    dst, whole = op["dst"], op["src0"]
    rows, cols = dst.valid
    if cols != dst.cols or dst.rows == 1 or rows in (0, 1):
        return
    if whole.valid[0] == 1:
        whole = op["src1"]
    blocks = max(dst.cols, whole.cols) * dst.size // BLOCK
    if blocks > _MOST_IN_A_BYTE:
        yield (
            f"would use the wrong rows: they are {blocks} blocks apart, and pto-isa keeps that "
            "in 8 bits",
            f"this is a fault of pto-isa. Use rows of at most {_MOST_IN_A_BYTE * BLOCK} bytes",
        )
    if rows is not None and rows > _MOST_IN_A_BYTE:
        yield (
            f"would leave rows out: it has {rows}, and pto-isa keeps that number in 8 bits",
            f"this is a fault of pto-isa. Use at most {_MOST_IN_A_BYTE} rows",
        )


def _lost_axis(op: TypedOp, source: Source) -> Iterator[tuple[str, str]]:
    """A fault of ptoas 0.80. The C++ shows whether this release still has it."""
    by_columns = op.attribute("axis") == '"col"' and "P1111" not in op.attribute("maskPattern")
    if by_columns and "GATHER_COL" not in lower(source, "emitc").text:
        yield (
            'would gather along rows: ptoas leaves axis="col" out of the C++',
            "this is a fault of ptoas. Gather by indices instead",
        )
