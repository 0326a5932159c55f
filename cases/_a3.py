"""The element types that a3 has for each tile op. Cases in other types are skipped there."""

from cases._data import FLOATS, NUMBERS
from harness import skip

_WIDE = [*FLOATS, "int32", "uint32", "int16", "uint16"]
_ALL = [*NUMBERS, "int64", "si8", "si16"]
_TYPES = {
    op: dtypes
    for ops, dtypes in [
        ("load store mov cvt dequant transpose extract insert concat fillpad", _ALL),
        ("gatherb scatter rowexpand colexpand colargmax colargmin", _ALL),
        ("bit_and bit_or bit_xor bit_shl bit_shr", _ALL),
        ("abs div rowexpanddiv colexpanddiv", FLOATS),
        ("rem rems", ["float32", "int32", "uint32"]),
        ("bit_ands bit_ors bit_xors", ["int16", "uint16", "int8", "uint8"]),
        ("bit_not", ["int16", "uint16"]),
        ("expands sel sels", [*_WIDE, "bfloat16"]),
    ]
    for op in ops.split()
}


def check_types(op, dtypes):
    """`dtypes` are those of the op's tiles, in order."""
    if op in ("sel", "sels"):
        dtypes = dtypes[1:]  # after the mask
    for dtype in dtypes if op == "cvt" else dtypes[:1]:
        if dtype not in _TYPES.get(op, _WIDE):
            skip(f"a3 has no {op} of {dtype}")
