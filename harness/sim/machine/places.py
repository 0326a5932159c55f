"""Byte ranges in the words of the kernel's author: tensors, coordinates and axes."""

import math

import numpy as np

from harness.sim.machine.layout import Layout, extent, packed
from harness.sim.machine.memory import Memory

Spill = tuple[int, int]  # the elements of a store that lie before its buffer, and after it
_MOST_COUNTED = 1 << 22


def place(memory: Memory, low: int, high: int) -> str:
    """Such as "y[3, 0] to y[3, 63]" or "UB bytes 0 to 255"."""
    if memory.buffer is None or low < 0 or not memory.size:
        return f"{memory.name} bytes {low} to {high - 1}"
    first, last = (f"{memory.name}{coordinates(memory, byte)}" for byte in (low, high - 1))
    if first == last:
        return first
    return f"{first} to {last}"


def elements(count: int) -> str:
    if count > 1:
        return f"{count} elements"
    return "1 element"


def coordinates(memory: Memory, byte: int) -> list[int]:
    """Past the end of the buffer, the first axis counts on."""
    index = []
    for stride in _axes(memory)[1]:
        position, byte = divmod(byte, stride)
        index.append(position)
    return index


def overrun(memory: Memory, address: int, layout: Layout, verb: str) -> tuple[str, str]:
    """The message and the hint for an access that leaves its memory."""
    low, high = (address + bound for bound in extent(layout))
    beyond, side = (-low, "before the start") if low < 0 else (high - memory.size, "past the end")
    if memory.buffer is None and memory.space == "gm":
        return f"{verb} GM address {address:#x}, which is in no buffer", "check the pointer"
    if memory.buffer is None:
        return (
            f"{verb} {place(memory, low, high)}, {beyond} bytes {side} "
            f"of its {memory.size // 1024} KiB",
            "check the address, the sizes and the strides; tiles must fit the memory together",
        )
    data = memory.buffer.data
    message = (
        f"{verb} up to {elements(-(-beyond // data.itemsize))} {side} of {memory.name} "
        f"({data.dtype}{list(data.shape)})"
    )
    if low < 0 or not memory.size:
        return message, "check the offset that is added to the pointer"
    message += f", starting at {memory.name}{coordinates(memory, address)}"
    usual = message, "check the offset, the extents and the unit of the strides"
    return _past_an_axis(memory, address, layout, message) or usual


def spill(memory: Memory, address: int, layout: Layout) -> Spill | None:
    """None for a store too wild to count."""
    assert memory.buffer is not None
    data = memory.buffer.data
    width = -(-layout.size // data.itemsize)
    if not data.size or math.prod(layout.counts) * width > _MOST_COUNTED or abs(address) >> 62:
        return None
    hit = np.unique(np.add.outer((address + layout.offsets()) // data.itemsize, np.arange(width)))
    return int(np.count_nonzero(hit < 0)), int(np.count_nonzero(hit >= data.size))


def overlap(memory: Memory, address: int, layout: Layout) -> tuple[str, str]:
    """The message and the hint for a store to GM that writes some bytes twice."""
    message = f"writes rows that overlap, from {memory.name}{coordinates(memory, address)} on"
    usual = f"{message}: {layout}", "a stride is smaller than what it steps over"
    return _past_an_axis(memory, address, layout, message) or usual


def _past_an_axis(
    memory: Memory, address: int, layout: Layout, message: str
) -> tuple[str, str] | None:
    start, shape = coordinates(memory, address), _axes(memory)[0]
    for axis, count in sorted(_extents(memory, layout).items(), reverse=True):
        if start[axis] < shape[axis] < start[axis] + count:
            return (
                f"{message}: on axis {axis} the transfer's extent is {count} from index "
                f"{start[axis]}, but the buffer's extent is {shape[axis]}",
                f"from there the buffer has room for {shape[axis] - start[axis]} on axis {axis}; "
                "if this is a tail tile, move only its valid shape, and else check the offset",
            )
    return None


def _axes(memory: Memory) -> tuple[tuple[int, ...], tuple[int, ...]]:
    assert memory.buffer is not None
    shape = memory.buffer.data.shape or (1,)
    return shape, packed(shape, memory.buffer.data.itemsize)


def _extents(memory: Memory, layout: Layout) -> dict[int, int]:
    """How far a transfer reaches along each axis whose stride it steps by."""
    shape, strides = _axes(memory)
    extents: dict[int, int] = {}
    for count, stride in zip(layout.counts, layout.strides, strict=True):
        free = [a for a in range(len(shape)) if strides[a] == stride and a not in extents]
        if free:
            extents[free[0]] = count
    # The run itself lies on the outermost of the remaining axes that it covers in whole steps.
    for axis in range(max(extents, default=-1) + 1, len(shape)):
        whole = layout.size % strides[axis] == 0
        if whole and (layout.size > strides[axis] or axis == len(shape) - 1):
            extents[axis] = layout.size // strides[axis]
            break
    return extents


def tile_shape(memory: Memory, layout: Layout) -> tuple[int, int]:
    """The rows and columns of a store, with the buffer seen as rows of its last axis."""
    shape, strides = _axes(memory)
    run = max(layout.size // strides[-1], 1)
    runs = math.prod(layout.counts)
    if run > shape[-1] and run % shape[-1] == 0:
        return runs * run // shape[-1], shape[-1]
    return runs, run
