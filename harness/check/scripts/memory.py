"""The GM of the simulated NPUs.

Its addresses are made up. They lie above all of the host's, far apart, and none is used twice. So
an address tells whose it is, also if it is outside its tensor or the tensor is gone.
"""

import math
import os
from dataclasses import dataclass
from mmap import mmap
from typing import NamedTuple

import numpy as np

from harness.catalog.arrays import Array, DType, describe
from harness.catalog.launch import MAX_BYTES
from harness.check.scripts.findings import ScriptFindings, Unwritten
from harness.devices.allocations import Allocation

_FIRST_ADDRESS = 1 << 60
_SPACING = 4 * MAX_BYTES


class Freed(NamedTuple):
    what: str
    allocated: str
    freed: str


@dataclass
class _Live:
    allocation: Allocation
    allocated: str


class GlobalMemory:
    def __init__(self, findings: ScriptFindings) -> None:
        self._findings = findings
        self._slots: list[_Live | Freed] = []
        self._process = os.getpid()
        self._forked = mmap(-1, 1)  # shared with the script's child processes
        self.allocated_bytes = self.most_allocated_bytes = 0

    def allocate(self, shape: tuple[int, ...], dtype: DType) -> Allocation:
        self.refuse_child_process()
        size = math.prod(shape) * dtype.itemsize
        if size > MAX_BYTES:
            self._findings.unsupported(f"tensors of {size:,} bytes; the limit is {MAX_BYTES:,}")
        place = self._findings.places.current()
        data = _poison(size, dtype.itemsize, len(self._slots)).view(dtype).reshape(shape)
        address = _FIRST_ADDRESS + len(self._slots) * _SPACING
        allocation = Allocation(address, data, self._findings.number(Unwritten(place)))
        self._slots.append(_Live(allocation, place))
        self.allocated_bytes += size
        self.most_allocated_bytes = max(self.most_allocated_bytes, self.allocated_bytes)
        return allocation

    def free(self, address: int) -> None:
        live = self._slots[_slot(address)]
        assert isinstance(live, _Live)
        data, place = live.allocation.data, self._findings.places.current()
        self._slots[_slot(address)] = Freed(describe(data), live.allocated, place)
        self.allocated_bytes -= data.nbytes

    def find(self, address: int) -> Allocation | Freed | None:
        """None for an address that is not of a device."""
        self.refuse_child_process()
        if not 0 <= _slot(address) < len(self._slots):
            return None
        found = self._slots[_slot(address)]
        if isinstance(found, _Live):
            return found.allocation
        return found

    def refuse_child_process(self) -> None:
        """What is found in a child would never reach the report."""
        if os.getpid() != self._process:
            self._forked[0] = 1
            raise RuntimeError("pto-harness: a child process cannot use the simulated NPU")

    @property
    def used_by_child_process(self) -> bool:
        return bool(self._forked[0])


def _poison(size: int, itemsize: int, slot: int) -> Array:
    """NaNs, in any type of float. They differ by slot, so that a copy is seen as a store."""
    raw = np.full(size, 0xFF, np.uint8)
    if itemsize > 1:
        raw[::itemsize] = 0x81 + slot % 0x7F
    return raw


def _slot(address: int) -> int:
    return (address - _FIRST_ADDRESS + _SPACING // 2) // _SPACING
