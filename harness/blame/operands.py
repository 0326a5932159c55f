"""Where the operands of a step lie in memory."""

import numpy as np

from harness.blame.recording import TileStep
from harness.sim.machine.memory import Memory
from harness.sim.machine.values import Array
from harness.sim.ops.tile.tiles import Tile, View


def is_result(name: str) -> bool:
    return name.startswith(("dst", "cdst"))


def holds(operand: Tile | View, memory: Memory, addresses: Array) -> Array:
    """For each byte. `memory` may be of another run than `operand`."""
    if operand.memory.name != memory.name:
        return np.zeros(len(addresses), bool)
    if isinstance(operand, View):
        return np.ones(len(addresses), bool)
    return (addresses >= operand.address) & (addresses < operand.address + operand.nbytes)


def operand_at(step: TileStep, memory: Memory, address: int) -> tuple[str, Tile | View] | None:
    """A result, if several lie there."""
    operands = sorted(step.data_operands(), key=lambda pair: not is_result(pair[0]))
    return next((pair for pair in operands if holds(pair[1], memory, np.array([address]))[0]), None)


def overlap(first: Tile, second: Tile) -> bool:
    return (
        first.memory is second.memory
        and first.address < second.address + second.nbytes
        and second.address < first.address + first.nbytes
    )


def described(tile: Tile) -> str:
    """Such as "8x64 f32 at UB byte 4096"."""
    rows, cols = tile.shape
    return f"{rows}x{cols} {tile.type.element} at {tile.memory.name} byte {tile.address}"
