"""Aligned loads and stores of vectors and predicates, in every distribution."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import VECTOR_BYTES, Array, Data, Mask, move
from harness.sim.ops.micro.units import BLOCK_BYTES
from harness.sim.ops.micro.vector.lanes import interleaved, repeated, spaced
from harness.sim.types import UNSIGNED
from harness.sim.unsupported import UnsupportedError


class Load(NamedTuple):
    """Reads `length` elements of `size` bytes, and arranges them into a register."""

    size: int
    length: int
    arrange: Callable[[Data], Any]

    @property
    def alignment(self) -> int:
        return min(self.size * self.length, BLOCK_BYTES)


def _tiled(data: Data) -> Data:
    return move(lambda block: np.concatenate([block] * 8, axis=-1), data)


def _loads_of(size: int) -> dict[str, Load]:
    lanes = VECTOR_BYTES // size
    loads = {
        "BRC": Load(size, 1, lambda data: repeated(data, lanes)),
        "US": Load(size, lanes // 2, lambda data: repeated(data, 2)),
        "DS": Load(size, lanes * 2, lambda data: data[..., ::2]),
        "UNPK": Load(size, lanes // 2, lambda data: spaced(data, 2)),
        "E2B": Load(size, 8, lambda data: repeated(data, lanes // 8)),
        "DINTLV": Load(size, lanes * 2, lambda data: (data[..., ::2], data[..., 1::2])),
    }
    return {f"{name}_B{8 * size}": load for name, load in loads.items()}


def _alternate_blocks(data: Data) -> tuple[Data, ...]:
    blocks = data.reshape(1, 8, 2, BLOCK_BYTES)
    return tuple(blocks[..., which, :].reshape(2, VECTOR_BYTES) for which in (0, 1))


_LOADS = {
    **_loads_of(1),
    **_loads_of(2),
    **_loads_of(4),
    "BRC_BLK": Load(4, 8, _tiled),
    "UNPK4": Load(1, VECTOR_BYTES // 4, lambda data: spaced(data, 4)),
    "BDINTLV": Load(1, 2 * VECTOR_BYTES, _alternate_blocks),
}


class Store(NamedTuple):
    """Writes the low `size` bytes of each of `lanes` lanes."""

    size: int
    lanes: int


_STORES = {
    **{f"NORM_B{8 * size}": Store(size, VECTOR_BYTES // size) for size in (1, 2, 4)},
    **{f"PK_B{16 * size}": Store(size, VECTOR_BYTES // size // 2) for size in (1, 2, 4)},
    "PK4_B32": Store(1, VECTOR_BYTES // 4),
}


def addressing(op: Op, unit: int, alignment: int) -> Callable[..., tuple[Pointer, Pointer]]:
    """Gives the address to use and the base plus the offset, which counts `unit` bytes.

    The post-update form of an op uses the base as it is, and returns the sum. Where pointer and
    register differ in type, ptoas scales the offsets of vsts and vstas by the pointer's elements,
    and those of the other vector loads and stores by the register's.
    """
    post_update = updates(op)

    def address(core: Core, base: Pointer, offset: int) -> tuple[Pointer, Pointer]:
        moved = base + offset * unit
        used = base if post_update else moved
        core.align(used, alignment)
        return used, moved

    return address


def updates(op: Op) -> bool:
    return bool(op.results) and op.results[-1].kind == "ptr"


def _choose(op: Op, table: dict[str, Any], default: str = "") -> Any:
    dist = op.attributes.get("dist", default)
    if dist not in table:
        raise UnsupportedError(f"dist={dist}")
    return table[dist]


@op("pto.vlds", pipe="V", variants="NORM, BRC, BRC_BLK, US, DS, UNPK, UNPK4, E2B")
def vlds(op: Op) -> Run:
    dtype, lanes, post_update = op.results[0].dtype, op.results[0].lanes, updates(op)
    load = _choose(op, _LOADS | {"NORM": None}, "NORM")
    address = addressing(op, op.results[0].size, load.alignment if load else BLOCK_BYTES)

    def run(core: Core, base: Pointer, offset: int) -> Data | tuple[Data, Pointer]:
        source, moved = address(core, base, offset)
        if load:
            raw = core.memory.read(source, UNSIGNED[load.size], load.length)
            data: Data = load.arrange(raw).view(dtype)
        else:
            data = core.memory.read(source, dtype, lanes)
        if post_update:
            return data, moved
        return data

    return run


@op("pto.vldsx2", pipe="V", variants="DINTLV, BDINTLV")
def vldsx2(op: Op) -> Run:
    dtype, load, count = op.results[0].dtype, _choose(op, _LOADS), len(op.results)
    address = addressing(op, op.results[0].size, BLOCK_BYTES)

    def run(core: Core, base: Pointer, offset: int) -> tuple[Data | Pointer, ...]:
        source, moved = address(core, base, offset)
        low, high = load.arrange(core.memory.read(source, UNSIGNED[load.size], load.length))
        return (low.view(dtype), high.view(dtype), moved)[:count]

    return run


@op("pto.vsts", pipe="V", variants="NORM, 1PT, PK, PK4")
def vsts(op: Op) -> Run:
    if op.attributes.get("dist", "").startswith("1PT_B"):
        return _store_first(op)
    size, lanes = _choose(op, _STORES, f"NORM_B{min(op.operands[0].bits, 32)}")
    raw, step = UNSIGNED[size], VECTOR_BYTES // lanes // size
    as_it_is = step == 1 and size == op.operands[0].size
    address = addressing(op, op.operands[1].size, BLOCK_BYTES)

    def run(core: Core, data: Data, base: Pointer, offset: int, mask: Mask) -> Pointer:
        target, moved = address(core, base, offset)
        if not as_it_is:
            data = data.view(raw)[..., ::step]
        count = mask.prefix(lanes)
        if count is None:
            core.memory.write(target, data, where=mask.lanes(lanes))
        else:
            core.memory.write(target, data if count == lanes else data[..., :count])
        return moved

    return run


def _store_first(op: Op) -> Run:
    """This form ignores its mask."""
    raw = UNSIGNED[int(op.attributes["dist"].removeprefix("1PT_B")) // 8]
    address = addressing(op, op.operands[1].size, raw.itemsize)

    def run(core: Core, data: Data, base: Pointer, offset: int, mask: Mask) -> Pointer:
        target, moved = address(core, base, offset)
        core.memory.write(target, data.view(raw)[..., :1])
        return moved

    return run


@op("pto.vstsx2", pipe="V", variants="INTLV")
def vstsx2(op: Op) -> Run:
    """It ignores its mask."""
    raw = _choose(op, {f"INTLV_B{8 * size}": UNSIGNED[size] for size in (1, 2, 4)})
    address = addressing(op, op.operands[0].size, BLOCK_BYTES)

    def run(core: Core, low: Data, high: Data, base: Pointer, offset: int, mask: Mask) -> None:
        core.memory.write(
            address(core, base, offset)[0], interleaved(low.view(raw), high.view(raw))
        )

    return run


def _unpacked(data: Data) -> Data:
    values = np.unpackbits(data.values, axis=-1, bitorder="little").view(bool)
    return Data(values, None if data.undef is None else data.undef.repeat(8, axis=-1))


def packed(flags: Data) -> Data:
    """Eight bools to a byte, the first lowest."""
    values: Array = np.packbits(flags.values, axis=-1, bitorder="little")
    return Data.of(values, flags.view(UNSIGNED[8]).origins)


_PREDICATE_LOADS = {
    "NORM": Load(1, 32, _unpacked),
    "US": Load(1, 16, lambda data: repeated(_unpacked(data), 2)),
    "DS": Load(1, 64, lambda data: _unpacked(data)[..., ::2]),
}


def _predicate_addressing(op: Op, alignment: int) -> Callable[..., tuple[Pointer, Pointer]]:
    """An immediate offset counts units of the alignment, and a scalar one counts bytes."""
    return addressing(op, alignment if op.name.endswith("i") else 1, alignment)


@op("pto.plds", "pto.pldi", pipe="V", variants="NORM, US, DS")
def load_predicate(op: Op) -> Run:
    load, post_update = _choose(op, _PREDICATE_LOADS), updates(op)
    address = _predicate_addressing(op, load.alignment)

    def run(core: Core, base: Pointer, offset: int) -> Mask | tuple[Mask, Pointer]:
        source, moved = address(core, base, offset)
        mask = Mask(load.arrange(core.memory.read(source, UNSIGNED[1], load.length)))
        if post_update:
            return mask, moved
        return mask

    return run


@op("pto.psts", "pto.psti", pipe="V", variants="NORM, PK")
def store_predicate(op: Op) -> Run:
    count = _choose(op, {"NORM": VECTOR_BYTES, "PK": VECTOR_BYTES // 2})
    address = _predicate_addressing(op, count // 8)

    def run(core: Core, mask: Mask, base: Pointer, offset: int) -> Pointer:
        target, moved = address(core, base, offset)
        core.memory.write(target, packed(mask.lanes(count)))
        return moved

    return run
