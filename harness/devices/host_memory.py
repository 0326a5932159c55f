"""Which bytes of CPU tensors are undefined, from one simulated launch to the next.

Torch's ops are not followed. Undefined bytes hold poison, and count as written once it is gone.
"""

import ctypes
import math
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from harness.catalog.arrays import Array
from harness.devices.allocations import Allocation, Pointer
from harness.devices.guarded import Guarded
from harness.devices.pypto import TensorArgument

# A NaN in float16, bfloat16 and float32, and unlikely as integers.
_POISON = np.frombuffer(b"\xd3\xff\xb7\x7f", np.uint8)
_EMPTY = (torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty)


def pointers_to(tensors: Sequence[TensorArgument]) -> list[Pointer]:
    """Each tensor is a buffer, so that it cannot overflow into the rest of its storage unseen.
    Only tensors that overlap share one."""
    allocations: dict[TensorArgument, Allocation] = {}
    group: list[TensorArgument] = []
    end = 0
    for tensor in sorted(tensors, key=lambda each: each.address):
        if tensor.address >= end:
            group = []
        group.append(tensor)
        end = max(end, tensor.address + _size_of(tensor))
        whole = group[0]
        if _size_of(whole) != end - whole.address:
            whole = whole._replace(dtype=np.dtype("u1"), shape=(end - whole.address,))
        allocations.update(dict.fromkeys(group, _allocation_of(whole)))
    return [Pointer(each.name, allocations[each], each.address) for each in tensors]


def _size_of(tensor: TensorArgument) -> int:
    return math.prod(tensor.shape) * tensor.dtype.itemsize


def _allocation_of(tensor: TensorArgument) -> Allocation:
    """Over the tensor's own bytes, which must lie in this process."""
    data = _bytes_at(tensor.address, _size_of(tensor))
    return Allocation(tensor.address, data.view(tensor.dtype).reshape(tensor.shape))


def _bytes_at(address: int, size: int) -> Array:
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


@dataclass(eq=False)
class Block:
    """A case's buffer, or memory that `torch.empty` has given."""

    address: int
    raw: Array
    marked: Array  # the bytes that were undefined when `seen` was taken
    seen: Array
    buffer: Guarded | None
    storage: "weakref.ref[Any] | None" = None  # torch's, if it is no buffer
    allocated: str = ""  # where

    @property
    def freed(self) -> bool:
        if self.storage is None:
            return False
        storage = self.storage()
        return storage is None or storage.data_ptr() != self.address  # a resize moves it

    def bytes_of(self, part: Allocation) -> slice:
        start = part.address - self.address
        return slice(start, start + part.data.nbytes)

    def undefined(self) -> Array:
        if self.marked.any():
            # An op may store by chance the very byte that was there, but hardly four in a row.
            starts = np.arange(0, len(self.raw), len(_POISON))
            written = np.logical_or.reduceat(self.raw != self.seen, starts)
            self.marked &= ~np.repeat(written, len(_POISON))[: len(self.raw)]
        return self.marked

    def poison(self) -> None:
        """Call it when `marked` has changed."""
        if self.buffer is None or not self.buffer.operand.is_output:  # those have their own
            np.copyto(self.raw, np.resize(_POISON, len(self.raw)), where=self.marked)
        self.seen = self.raw.copy()


class HostMemory(torch.overrides.TorchFunctionMode):  # type: ignore[misc,unused-ignore]
    """While it is entered, it learns of each `torch.empty`. `place` tells where that is."""

    def __init__(self, buffers: Sequence[Guarded], place: Callable[[], str] = str) -> None:
        super().__init__()
        self._place = place
        self.blocks: list[Block] = []
        for buffer in buffers:
            undefined = buffer.undefined
            if undefined is None:
                undefined = np.full(buffer.data.nbytes, not buffer.operand.has_contents)
            self._add(buffer.data.ctypes.data, undefined.copy(), buffer)

    def block_of(self, part: Allocation) -> Block | None:
        self._forget_freed()
        address, size = part.address, part.data.nbytes
        for block in self.blocks:
            if block.address <= address and address + size <= block.address + len(block.raw):
                return block
        return None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        is_new = func in _EMPTY and (kwargs or {}).get("out") is None
        if is_new and result.device.type == "cpu" and result.layout == torch.strided:
            self._forget_freed()
            storage = result.untyped_storage()
            block = self._add(storage.data_ptr(), np.ones(storage.nbytes(), bool), None)
            block.storage, block.allocated = weakref.ref(storage), self._place()
        return result

    def _forget_freed(self) -> None:
        self.blocks = [block for block in self.blocks if not block.freed]

    def _add(self, address: int, undefined: Array, buffer: Guarded | None) -> Block:
        raw = _bytes_at(address, len(undefined))
        block = Block(address, raw, undefined, raw, buffer)
        if buffer is None or buffer.undefined is not None:
            block.poison()
        elif undefined.any():  # it holds the poison that it was made with
            block.seen = raw.copy()
        self.blocks.append(block)
        return block
