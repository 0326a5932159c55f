"""The host program's types and memory. A null pointer is the number 0."""

import math
import platform
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from harness.catalog.arrays import Array, DType, is_float
from harness.catalog.launch import MAX_BYTES

_NUMBERS = {
    "bool": "bool",
    "int8": "signed char, int8_t",
    "uint8": "unsigned char, uint8_t",
    "int16": "short, int16_t",
    "uint16": "unsigned short, uint16_t, aclFloat16",
    "int32": "int, int32_t, aclError",
    "uint32": "unsigned, uint32_t",
    "int64": "long, int64_t, ssize_t, ptrdiff_t, intptr_t",
    "uint64": "unsigned long, uint64_t, size_t, uintptr_t",
    "float16": "half, __fp16, _Float16",
    "bfloat16": "bfloat16_t, __bf16",
    "float32": "float",
    "float64": "double",
}


class UnreadableError(Exception):
    """The host program does something that is not interpreted."""

    place = ""  # file:line


@dataclass(frozen=True)
class CType:
    """A number, a pointer, an array, a struct, or a type of which only the name is known."""

    name: str = ""
    dtype: DType | None = None
    target: "CType | None" = None
    count: int | None = None  # of an array
    members: tuple[tuple[str, "CType"], ...] = ()  # of a struct

    @cached_property
    def size(self) -> int:
        if self.target is not None:
            return 8 if self.count is None else self.count * self.target.size
        if self.members:
            return _round_up(self.offsets[-1] + self.members[-1][1].size, self.alignment)
        if self.dtype is None:
            raise UnreadableError(f"a value of type {self.name}")
        return self.dtype.itemsize

    @cached_property
    def alignment(self) -> int:
        if self.target is not None and self.count is not None:
            return self.target.alignment
        if self.members:
            return max(held.alignment for _, held in self.members)
        return self.size

    @cached_property
    def offsets(self) -> list[int]:
        """Of a struct's members."""
        offsets, end = [], 0
        for _, held in self.members:
            offsets.append(_round_up(end, held.alignment))
            end = offsets[-1] + held.size
        return offsets

    @cached_property
    def is_float(self) -> bool:
        return self.dtype is not None and is_float(self.dtype)

    @cached_property
    def range(self) -> range:
        """Of an integer type."""
        limits = np.iinfo(str(self.dtype))
        return range(int(limits.min), int(limits.max) + 1)

    def wrapped(self, value: int) -> int:
        return (value - self.range.start) % (1 << 8 * self.size) + self.range.start

    def convert(self, value: Any) -> Any:
        if self.dtype is not None:
            return self.number(value)
        if self.target is not None and isinstance(value, CPointer):
            return CPointer(value.block, value.offset, self.target)
        if self.target is None and self.name not in ("void", "auto"):
            raise UnreadableError(f"a value of type {self.name}")
        return value

    def number(self, given: "Number") -> "Number":
        """`given` converted to this type."""
        assert self.dtype is not None
        if self.dtype.kind == "b":
            return Number(int(bool(given)), self)
        value = given.value
        if value is None or given.type.dtype == self.dtype:
            return Number(value, self)
        if self.is_float:
            # From its own type: a wide integer would be rounded twice by way of Python's float.
            with np.errstate(all="ignore"):
                return Number(float(np.array(value, given.type.dtype).astype(self.dtype)), self)
        if given.type.is_float and not (math.isfinite(value) and int(value) in self.range):
            raise UnreadableError(f"{value} as {self.name}, which C++ leaves undefined")
        return Number(self.wrapped(int(value)), self)


@dataclass(frozen=True, slots=True)
class Number:
    value: Any  # an int or a float; None in an operand of which only the type counts
    type: CType

    def __bool__(self) -> bool:
        return bool(self.value)


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


TYPES = {
    name: CType(name, np.dtype(dtype))
    for dtype, names in _NUMBERS.items()
    for name in names.split(", ")
} | {name: CType(target=CType("void")) for name in ("aclrtStream", "aclrtContext", "string")}
# As a compiler on this host has it.
TYPES["char"] = CType("char", np.dtype("uint8" if platform.machine() == "aarch64" else "int8"))
BOOL, BYTE, INT = TYPES["bool"], TYPES["uint8_t"], TYPES["int"]
ZERO = Number(0, INT)


def spelled(words: str) -> str:
    """The name under which `TYPES` has a type such as `long unsigned int`."""
    given = set(words.split())
    if "double" in given:
        return words
    size = next((word for word in ("char", "short", "long") if word in given), "")
    if "unsigned" in given:
        return f"unsigned {size}".strip()
    return "signed char" if size == "char" else size or "int"


@dataclass(eq=False)
class Allocation:
    """A variable or an allocation."""

    data: Array
    name: str = ""  # of the file that filled it, or else of its place in a launch
    on_device: bool = False
    filled: bool = False  # something has been written to it
    pointers: dict[int, Any] = field(default_factory=dict)  # those stored in it, by offset


@dataclass(frozen=True)
class CPointer:
    block: Allocation
    offset: int
    target: CType

    def __add__(self, count: int) -> "CPointer":
        return CPointer(self.block, self.offset + count * self.target.size, self.target)

    def __sub__(self, count: int) -> "CPointer":
        return self + -count

    def members(self) -> dict[str, "CPointer"]:
        placed = zip(self.target.members, self.target.offsets, strict=True)
        return {name: CPointer(self.block, self.offset + at, held) for (name, held), at in placed}

    def span(self, size: int) -> Array:
        if not 0 <= self.offset <= self.offset + size <= len(self.block.data):
            whole = f"{self.block.name or 'a block'} of {len(self.block.data):,} bytes"
            raise UnreadableError(f"an access to {size:,} bytes at {self.offset:,} in {whole}")
        return self.block.data[self.offset : self.offset + size]

    def write(self, data: bytes | Array) -> None:
        self.span(len(data))[:] = np.frombuffer(data, np.uint8)
        self.block.filled = True

    def load(self) -> Any:
        held = self.target
        if held.count is not None and held.target is not None:
            return CPointer(self.block, self.offset, held.target)
        if held.members:
            raise UnreadableError(f"a copy of a whole {held.name}")
        raw = self.span(held.size)
        if held.dtype is None:
            return held.convert(self.block.pointers.get(self.offset, ZERO))
        if held.is_float:
            return Number(float(raw.view(held.dtype)[0]), held)
        return Number(int(raw.view(held.dtype)[0]), held)

    def store(self, value: Any) -> Any:
        if self.target.members or self.target.count is not None:
            raise UnreadableError("an assignment to a whole struct or array")
        value = self.target.convert(value)
        if self.target.dtype is not None:
            self.write(np.array(value.value, self.target.dtype).tobytes())
            return value
        self.span(self.target.size)
        self.block.pointers[self.offset] = value
        return value


def allocate(size: int, target: CType = BYTE, *, fill: int = 0) -> CPointer:
    if not 0 <= size <= MAX_BYTES:
        raise UnreadableError(f"an allocation of {size:,} bytes; the limit is {MAX_BYTES:,}")
    return CPointer(Allocation(np.full(size, fill, np.uint8)), 0, target)


def type_of(value: Any) -> CType:
    """For `auto`."""
    if isinstance(value, CPointer | str):
        return CType(target=value.target if isinstance(value, CPointer) else BYTE)
    held: CType = value.type
    return held


def text_of(value: CPointer | str) -> str:
    if isinstance(value, str):
        return value
    return value.block.data[value.offset :].tobytes().partition(b"\0")[0].decode(errors="replace")
