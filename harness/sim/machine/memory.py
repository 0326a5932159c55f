"""Memories: bytes, and for each byte whether it is defined.

Each byte of `data` has a byte in `undef`. That is 0 if the byte is defined. Any other number is its
origin, which `Findings` turns into words such as "UB bytes that nothing had written". An undefined
byte still has a value, so that the run can go on. On a card that value could be anything.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from harness.sim.machine.layout import extent, strided
from harness.sim.machine.values import Array, Data, Scalar
from harness.sim.types import UNSIGNED, DType

POISON = 0xCD  # what local memory holds at the start
UNWRITTEN = 1  # the origin of the bytes of an output that nothing has written yet
_ZEROS = memoryview(bytes(1 << 20))
_SHORT = 1 << 17  # bytes


@dataclass(eq=False)
class Buffer:
    """A tensor in GM. Results are written into `data`, which is C-contiguous."""

    name: str
    data: Array
    role: Literal["in", "out", "inout", "scratch"]
    undefined: Array | None = None  # marks bytes, at the start. Without it, the role decides.
    where: Array | None = None  # marks the only elements of an output that must be defined


@dataclass(frozen=True)
class Inside:
    """As an argument: a pointer to a place in a buffer."""

    buffer: Buffer
    offset: int  # in bytes


class Memory:
    """One local memory of one core, or one buffer in GM. Checks nothing: `MemoryAccess` does."""

    def __init__(self, name: str, space: str, data: Array, origin: int) -> None:
        self.name = name
        self.space = space
        self.data = data
        self.size = len(data)
        self.origin = origin  # of the bytes that were never written
        self.buffer: Buffer | None = None
        self.detached = False
        self.base = 0  # its address as an integer
        self._origins: bytearray | None = None  # while all is defined, as a large input is
        if origin:
            self._make_origins()

    def _make_origins(self) -> None:
        # A bytearray compares a short range some twenty times faster than NumPy does.
        self._origins = bytearray([self.origin]) * self.size
        self._undef = np.frombuffer(self._origins, np.uint8)

    @property
    def undef(self) -> Array:
        if self._origins is None:
            self._make_origins()
        return self._undef

    @staticmethod
    def local(name: str, space: str, size: int, origin: int) -> "Memory":
        return Memory(name, space, np.full(size, POISON, np.uint8), origin)

    @staticmethod
    def nowhere() -> "Memory":
        """Where a GM pointer that belongs to no buffer points."""
        return Memory("GM outside every buffer", "gm", np.empty(0, np.uint8), 0)

    @staticmethod
    def of(buffer: Buffer, base: int) -> "Memory":
        if not buffer.data.flags.c_contiguous:
            raise ValueError(f"{buffer.name} is not contiguous")
        data = buffer.data.reshape(-1).view(np.uint8)
        has_unwritten = buffer.role in ("out", "scratch") or buffer.undefined is not None
        memory = Memory(buffer.name, "gm", data, UNWRITTEN if has_unwritten else 0)
        if buffer.undefined is not None:
            memory.undef[~buffer.undefined] = 0
        memory.buffer, memory.base = buffer, base
        return memory

    def detach(self) -> None:
        """From now on, writes no longer reach the caller's array."""
        if not self.detached:
            self.data, self.detached = self.data.copy(), True

    def defined(self, low: int, high: int) -> bool:
        if self._origins is None:
            return True
        if high - low <= len(_ZEROS):
            return self._origins.startswith(_ZEROS[: high - low], low)
        return not self._undef[low:high].max()

    def _plainly_defined(self, address: int, bounds: tuple[int, int]) -> bool:
        """Of a strided access with its gaps, if they are so short that this is the quicker test."""
        low, high = bounds
        if high - low > _SHORT:
            return self._origins is None
        return self.defined(address + low, address + high)

    def load_run(self, address: int, size: int, dtype: DType) -> Data:
        values = self.data[address : address + size].copy().view(dtype)
        if self.defined(address, address + size):
            return Data(values)
        undef = self.undef[address : address + size].copy()
        return Data(values, undef.view(UNSIGNED[dtype.itemsize]))

    def store_run(self, address: int, data: Data) -> None:
        end = address + data.values.nbytes
        self.data[address:end].view(data.values.dtype)[...] = data.values
        if data.undef is not None:
            self.undef[address:end].view(data.undef.dtype)[...] = data.undef
        elif not self.defined(address, end):
            self.undef[address:end] = 0

    def load(
        self, address: int, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> Data:
        values: Array = np.ndarray(shape, dtype, self.data, address, strides).copy()
        if self._plainly_defined(address, extent(strided(shape, strides, dtype.itemsize))):
            return Data(values)
        undef: Array = np.ndarray(shape, UNSIGNED[dtype.itemsize], self.undef, address, strides)
        return Data(values, undef.copy() if undef.any() else None)

    def store(self, address: int, data: Data, strides: tuple[int, ...]) -> None:
        shape, bits = data.values.shape, UNSIGNED[data.values.itemsize]
        np.ndarray(shape, bits, self.data, address, strides)[...] = data.values.view(bits)
        if data.undef is not None:
            np.ndarray(shape, bits, self.undef, address, strides)[...] = data.undef
        elif not self._plainly_defined(address, extent(strided(shape, strides, bits.itemsize))):
            np.ndarray(shape, bits, self.undef, address, strides)[...] = 0

    def load_each(self, addresses: Array, dtype: DType) -> Data:
        bits = UNSIGNED[dtype.itemsize]
        values = at_every_byte(self.data, bits)[addresses].view(dtype)
        if self._origins is None:
            return Data(values)
        undef = at_every_byte(self.undef, bits)[addresses]
        return Data(values, undef if undef.any() else None)

    def store_each(self, addresses: Array, data: Data) -> None:
        bits = UNSIGNED[data.values.itemsize]
        at_every_byte(self.data, bits)[addresses] = data.values.view(bits)
        at_every_byte(self.undef, bits)[addresses] = 0 if data.undef is None else data.undef


class Pointer:
    __slots__ = ("address", "memory")

    def __init__(self, memory: Memory, address: Scalar) -> None:
        self.memory = memory
        self.address = address  # in bytes from the start of the memory, or of the GM buffer

    def __add__(self, size: Scalar) -> "Pointer":
        """So many bytes further."""
        return Pointer(self.memory, self.address + size)


def at_every_byte(raw: Array, dtype: DType) -> Array:
    """Item N is the element that starts at byte N of the last axis."""
    shape = (*raw.shape[:-1], raw.shape[-1] - dtype.itemsize + 1)
    return np.ndarray(shape, dtype, raw, 0, raw.strides)
