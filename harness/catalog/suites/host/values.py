"""The host program's types and memory. Numbers are Python's; a null pointer is 0."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from harness.catalog.arrays import Array, DType, is_float
from harness.catalog.launch import MAX_BYTES

_NUMBERS = {
    "bool": "bool",
    "int8": "char, signed char, int8_t",
    "uint8": "unsigned char, uint8_t",
    "int16": "short, short int, int16_t",
    "uint16": "unsigned short, uint16_t, aclFloat16",
    "int32": "int, int32_t, aclError",
    "uint32": "unsigned, unsigned int, uint32_t",
    "int64": "long, long int, long long, int64_t, ssize_t, ptrdiff_t, intptr_t",
    "uint64": "unsigned long, unsigned long long, uint64_t, size_t, uintptr_t",
    "float16": "half, __fp16, _Float16",
    "bfloat16": "bfloat16_t, __bf16",
    "float32": "float",
    "float64": "double",
}


class UnreadableError(Exception):
    """The host program does something that is not interpreted."""

    place = ""  # file:line


@dataclass(frozen=True)
class Type:
    """A number, a pointer, an array, a struct, or a type of which only the name is known."""

    name: str = ""
    dtype: DType | None = None
    target: "Type | None" = None
    count: int | None = None  # of an array
    members: tuple[tuple[str, "Type"], ...] = ()  # of a struct

    @property
    def size(self) -> int:
        if self.target is not None:
            return 8 if self.count is None else self.count * self.target.size
        if self.members:  # unpadded: a struct never leaves the program as bytes
            return sum(held.size for _, held in self.members)
        if self.dtype is None:
            raise UnreadableError(f"a value of type {self.name}")
        return self.dtype.itemsize

    def convert(self, value: Any) -> Any:
        if self.target is not None and isinstance(value, Pointer):
            return Pointer(value.block, value.offset, self.target)
        if self.dtype is None:
            return value
        if self.dtype.kind == "b":
            return int(bool(value))
        if is_float(self.dtype):
            return float(self.dtype.type(value))
        return np.uint64(int(value) % (1 << 64)).astype(self.dtype).item()


TYPES = {
    name: Type(name, np.dtype(dtype))
    for dtype, names in _NUMBERS.items()
    for name in names.split(", ")
} | {name: Type(target=Type("void")) for name in ("aclrtStream", "aclrtContext", "string")}
BYTE = TYPES["uint8_t"]


@dataclass(eq=False)
class Block:
    """A variable or an allocation."""

    data: Array
    name: str = ""  # of the file that filled it, or else of its place in a launch
    on_device: bool = False
    filled: bool = False  # something has been written to it
    pointers: dict[int, Any] = field(default_factory=dict)  # those stored in it, by offset


@dataclass(frozen=True)
class Pointer:
    block: Block
    offset: int
    target: Type

    def __add__(self, count: int) -> "Pointer":
        return Pointer(self.block, self.offset + count * self.target.size, self.target)

    def __sub__(self, count: int) -> "Pointer":
        return self + -count

    def members(self) -> dict[str, "Pointer"]:
        found, offset = {}, self.offset
        for name, held in self.target.members:
            found[name] = Pointer(self.block, offset, held)
            offset += held.size
        return found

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
            return Pointer(self.block, self.offset, held.target)
        if held.members:
            raise UnreadableError(f"a copy of a whole {held.name}")
        raw = self.span(held.size)
        if held.dtype is None:
            return held.convert(self.block.pointers.get(self.offset, 0))
        return raw.view(held.dtype).item()

    def store(self, value: Any) -> Any:
        if self.target.members or self.target.count is not None:
            raise UnreadableError("an assignment to a whole struct or array")
        value = self.target.convert(value)
        if self.target.dtype is not None:
            self.write(np.array(value, self.target.dtype).tobytes())
            return value
        self.span(self.target.size)
        self.block.pointers[self.offset] = value
        return value


def allocate(size: int, target: Type = BYTE, *, fill: int = 0) -> Pointer:
    if not 0 <= size <= MAX_BYTES:
        raise UnreadableError(f"an allocation of {size:,} bytes; the limit is {MAX_BYTES:,}")
    return Pointer(Block(np.full(size, fill, np.uint8)), 0, target)


def type_of(value: Any) -> Type:
    """For `auto`."""
    if isinstance(value, Pointer | str):
        return Type(target=value.target if isinstance(value, Pointer) else BYTE)
    return TYPES["double" if isinstance(value, float) else "int64_t"]


def text_of(value: Pointer | str) -> str:
    if isinstance(value, str):
        return value
    return value.block.data[value.offset :].tobytes().partition(b"\0")[0].decode(errors="replace")
