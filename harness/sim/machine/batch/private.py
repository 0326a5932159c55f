"""A local memory as each iteration of a batch sees it."""

from typing import Any, NamedTuple

import numpy as np

from harness.sim.machine.faults import DivergedError
from harness.sim.machine.findings import CARRIED
from harness.sim.machine.layout import grid
from harness.sim.machine.memory import Memory, at_every_byte
from harness.sim.machine.values import Array, Data
from harness.sim.types import UNSIGNED, DType

_SKEW = 64  # rows a power of two apart would all fall into the same cache sets


class Window(NamedTuple):
    """The elements of an access, in any array that has a byte for each byte of the memory."""

    address: int
    end: int
    bits: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    index: Any = ...  # or the addresses of scattered elements

    def starts(self) -> Array:
        """The address of each element."""
        starts: Array = self.index
        if self.index is ...:
            starts = self.address + grid(self.shape, self.strides)
        return starts

    def view(self, raw: Array) -> Array:
        if self.index is not ...:
            return at_every_byte(raw, self.bits)
        shape, strides = (*raw.shape[:-1], *self.shape), (*raw.strides[:-1], *self.strides)
        return np.ndarray(shape, self.bits, raw, self.address, strides)

    def get(self, raw: Array) -> Array:
        if self.index is ...:
            return self.view(raw)
        return self.view(raw)[..., self.index]

    def put(self, raw: Array, values: Any) -> None:
        if self.index is ...:
            self.view(raw)[...] = values
        else:
            self.view(raw)[..., self.index] = values


class PrivateMemory:
    """Bytes that are alike in all iterations are kept once, and the others in a row for each.

    `carried` marks the bytes that the loop is known to write. Read before it is written, such a
    byte holds what the previous iteration left, which is not at hand. It counts as undefined, and
    the batch stands as long as it reaches nothing.
    """

    def __init__(self, memory: Memory, batch: int, carried: Array | None, spare: Array) -> None:
        self.memory = memory
        self.alike = memory.data.copy()
        self.undef = memory.undef.copy()
        if carried is not None:
            self.undef[carried] = CARRIED
        self.carried = carried
        # These three are 0xFF in the bytes for which they hold.
        self.varies, self.written, self.inherited = np.zeros((3, memory.size), np.uint8)
        self.spare = spare
        self.rows = spare[:0].reshape(batch, 0)
        self._grow(_reach(memory))

    def _grow(self, end: int) -> None:
        batch, old = len(self.rows), self.rows
        width = -(-end // 128) * 128 + _SKEW
        if old.size or len(self.spare) < batch * width:
            self.spare = np.empty(batch * width, np.uint8)
        self.rows = self.spare[: batch * width].reshape(batch, width)
        self.rows[:, : old.shape[1]] = old

    def _reserve(self, end: int) -> None:
        if end > self.rows.shape[1]:
            self._grow(min(end + end // 2, self.memory.size))

    def load(self, window: Window, dtype: DType) -> Data:
        varies = window.get(self.varies)
        count = np.count_nonzero(varies)
        whole = count == varies.size and (window.bits.itemsize == 1 or not (~varies).any())
        if count:
            self._reserve(window.end)
        if whole:
            values = window.get(self.rows).copy()
        else:
            window.put(self.inherited, window.get(self.inherited) | ~window.get(self.written))
            values = window.get(self.alike).copy()
            if count:
                values = (window.get(self.rows) & varies) | (values & ~varies)
        undef = window.get(self.undef)
        if not np.count_nonzero(undef):
            return Data(values.view(dtype))
        return Data(values.view(dtype), np.broadcast_to(undef.copy(), values.shape))

    def store(self, window: Window, data: Data) -> None:
        values, ones = data.values.view(window.bits), ~window.bits.type(0)
        varies = values.ndim > len(window.shape)
        if varies:
            self._reserve(window.end)
            window.put(self.rows, values)
            window.put(self.varies, ones)
        else:
            window.put(self.alike, values)
            window.put(self.varies, 0)
        window.put(self.written, ones)
        if data.undef is None:
            window.put(self.undef, 0)
        else:
            window.put(self.undef, common(data.undef, len(window.shape)))

    def has_unmarked_carry(self) -> bool:
        """Whether an iteration read what an earlier one wrote, without that being marked."""
        both = (self.inherited & self.written) != 0
        if self.carried is not None:
            both &= ~self.carried
        return bool(both.any())

    def uses_carried(self) -> bool:
        return bool(((self.undef & self.written) == CARRIED).any())

    def passed_on(self) -> Array:
        """The bytes that each iteration takes from the one before, which made them by itself."""
        own: Array = (self.inherited & self.written != 0) & (self.undef == self.memory.undef)
        return own

    def follow(self, first_run: "PrivateMemory") -> None:
        """Starts each iteration with what the one before it left in an earlier run."""
        known = first_run.passed_on()
        if not known.any():
            return
        end = int(np.flatnonzero(known)[-1]) + 1
        self._reserve(end)
        first_run._reserve(end)
        self.rows[0, :end] = self.memory.data[:end]
        self.rows[1:, :end] = first_run.alike[:end]
        np.copyto(self.rows[1:, :end], first_run.rows[:-1, :end], where=first_run.varies[:end] != 0)
        self.varies[known] = 0xFF
        self.undef[known] = self.memory.undef[known]

    def start_with(self, place: Any, ends: Array | None) -> None:
        """Starts each iteration with the bytes at an index that the one before `ends` with.

        Without `ends`, all start as the first does.
        """
        self.undef[place] = self.memory.undef[place]
        if ends is not None:
            self.rows[0, place] = self.memory.data[place]
            self.rows[1:, place] = ends[:-1]
            self.varies[place] = 0xFF

    def ends(self, place: Any) -> Array:
        """The bytes at an index after each iteration."""
        ends: Array = self.rows[:, place].copy()
        alike = self.varies[place] == 0
        if alike.any():
            ends[:, alike] = self.alike[place][alike]
        return ends

    def ends_with(self, place: Any, ends: Array) -> bool:
        """Whether each iteration has left what `start_with` gave the next."""
        same_shadow = np.array_equal(self.undef[place], self.memory.undef[place])
        return same_shadow and np.array_equal(self.ends(place)[:-1], ends[:-1])

    def commit(self) -> None:
        """Leaves the memory as the last iteration left it."""
        last = self.rows[-1, : self.memory.size]
        np.copyto(self.alike[: len(last)], last, where=self.varies[: len(last)] != 0)
        written = self.written != 0
        np.copyto(self.memory.data, self.alike, where=written)
        np.copyto(self.memory.undef, self.undef, where=written)


def common(array: Array, axes: int) -> Array:
    """Drops the batch axis of an array that must be the same in every iteration."""
    if array.ndim == axes:
        return array
    if array.strides[0]:  # else it is broadcast
        differs = array != array[0]
        if differs.any():
            raise DivergedError(int(differs.reshape(len(array), -1).any(axis=1).argmax()))
    first: Array = array[0]
    return first


def _reach(memory: Memory) -> int:
    """Just past the last byte that was ever written."""
    untouched = int(np.uint64(memory.origin) * np.uint64(0x0101010101010101))
    used = memory.undef.view(UNSIGNED[8]) != untouched
    if used.any():
        return 8 * (len(used) - int(used[::-1].argmax()))
    return 0
