"""The conversions that a3 has. pto-isa compiles any other to no instruction."""

from collections.abc import Iterator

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


def empty_conversion(source: str, target: str) -> Iterator[tuple[str, str]]:
    """The problem and its hint, if a3 lacks this one."""
    targets = _CONVERSIONS.get(source, "").split()
    if target not in targets:
        yield (
            f"would write nothing: a3 has no conversion from {source} to {target}",
            f"pto-isa compiles it to no instruction. On a3, {source} converts to "
            f"{', '.join(targets) or 'no other type'}",
        )
