"""The element types that a3 has for each tile op. Cases in other types are skipped there."""

from cases._data import FLOATS, NUMBERS
from harness import skip

_SIGNED = [*FLOATS, "int32", "int16"]
_ALL = [*NUMBERS, "int64", "si8", "si16"]
_TYPES = {
    op: dtypes
    for ops, dtypes in [
        ("load store mov dequant transpose extract insert concat fillpad", _ALL),
        ("gatherb scatter rowexpand colexpand", _ALL),
        ("bit_and bit_or bit_xor bit_shl bit_shr", _ALL),
        ("abs div rowexpanddiv colexpanddiv", FLOATS),
        ("fmod fmods", ["float32"]),
        ("rem rems", ["float32", "int32"]),
        ("bit_ands bit_ors bit_xors", ["int16", "uint16", "int8", "uint8"]),
        ("bit_not", ["int16", "uint16"]),
        ("colargmax colargmin", [*FLOATS, "uint32", "uint16"]),
        ("tri gather", [*_SIGNED, "uint32", "uint16"]),
        ("expands sel sels", [*_SIGNED, "uint32", "uint16", "bfloat16"]),
    ]
    for op in ops.split()
}
_CONVERSIONS = {
    "float32": "float32 float16 bfloat16 int64 int32 int16",
    "float16": "float32 int32 int16 si8 uint8",
    "bfloat16": "float32 int32",
    "int64": "float32 int32",
    "int32": "float32 int64 int16",
    "int16": "float32 float16",
    "si8": "float16",
    "uint8": "float16",
}


def check_types(op, dtypes):
    """`dtypes` are those of the op's tiles, in order."""
    dtype = dtypes[1] if op in ("sel", "sels") else dtypes[0]  # after the mask
    if op == "cvt":
        if dtypes[1] not in _CONVERSIONS.get(dtype, "").split():
            skip(f"a3 has no cvt from {dtype} to {dtypes[1]}")
    elif dtype not in _TYPES.get(op, _SIGNED):
        skip(f"a3 has no {op} of {dtype}")
