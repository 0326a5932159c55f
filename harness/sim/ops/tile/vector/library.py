"""What pto-isa, the library behind the tile ops, does besides computing their results.

Its a3 ops are sequences of instructions. They work in scratch memory, copy whole blocks, and have
barriers and flags inside. Its a5 ops work in registers, and mostly write just their result.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from harness.sim.definitions import Run, Step
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.values import Data, Scalar, as_lane, move
from harness.sim.ops.tile import regions
from harness.sim.ops.tile.regions import read, write
from harness.sim.ops.tile.steps import barrier, on, order, sync
from harness.sim.ops.tile.tiles import Pair, Tile
from harness.sim.types import DType, Type

BLOCK = 32  # bytes; the unit of copies inside UB
REPEAT = 256  # bytes; what a vector instruction takes at a time
_SCRATCH = "the scratch tile"
_SCRATCH_HINT = "pto-isa overwrites it; give the op a scratch tile of its own, and of enough size"


def uses_library(op: Op) -> bool:
    """The back end vpto has templates of its own, so only the manual holds for it."""
    return op.arch == "a3" or op.inherited("pto.backend") != "vpto"


def type_of(op: Op, name: str) -> Type:
    """Of an operand that the op always has."""
    held = op.operand(name)
    assert held is not None
    return held


def shape_of(held: Type) -> Pair:
    """The physical shape of a tile, which is always static."""
    return cast("Pair", held.shape)


def on_a3(core: Core) -> bool:
    return core.target.name == "a3"


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def per_block(tile: Tile) -> int:
    return BLOCK // tile.dtype.itemsize


def per_repeat(tile: Tile) -> int:
    return REPEAT // tile.dtype.itemsize


def write_blocks(core: Core, tile: Tile, data: Data) -> None:
    """As a copy does, which on a3 goes on to the end of each row's last block."""
    write(core, tile, data)
    if on_a3(core):
        regions.spoil_tail(core, tile, data.values.shape[-2:])


def read_column(core: Core, tile: Tile, rows: int) -> Data:
    """One element for each row. They lie end to end, whatever the layout of the tile."""
    return read(core, tile.seen_as(shape=(1, rows), layout="nd"), (1, rows)).reshape(2, rows, 1)


def as_bytes(tile: Tile) -> Tile:
    rows, cols = tile.shape
    return tile.seen_as(dtype=np.dtype(np.uint8), shape=(rows, cols * tile.dtype.itemsize))


def element(scalar: Scalar, dtype: DType) -> Data:
    """A scalar as [..., 1, 1], which broadcasts against a tile."""
    return as_lane(scalar, dtype)[..., None]


def read_operands(core: Core, sources: list[Any], dst: Tile) -> list[Data]:
    """Tiles over the valid shape of `dst`, and scalars in its type."""
    data = []
    for source in sources:
        if isinstance(source, Tile):
            data.append(read(core, source, dst.valid))
        else:
            data.append(element(source, dst.dtype))
    return data


def spread(data: Data, shape: Pair) -> Data:
    return move(lambda x: np.broadcast_to(x, (*x.shape[:-2], *shape)), data)


def joined(*parts: Data, axis: int = -1) -> Data:
    return move(lambda *arrays: np.concatenate(arrays, axis), *parts)


def transposed(data: Data) -> Data:
    return move(lambda x: x.swapaxes(-1, -2), data)


def spoil_scratch(core: Core, tmp: Tile | None, shape: Pair) -> None:
    """The rows and columns that the op needs, even if the tile is smaller."""
    regions.spoil(core, tmp, _SCRATCH, _SCRATCH_HINT, shape)


def spoil_scratch_bytes(core: Core, tmp: Tile | None, size: int, offset: int = 0) -> None:
    if tmp is not None and size > 0:
        regions.spoil_bytes(core, tmp.pointer + offset, size, _SCRATCH, _SCRATCH_HINT)


def a3_barrier(core: Core) -> None:
    if on_a3(core):
        barrier(core)


def on_scalar_pipe(run: Run) -> list[Step]:
    """For a loop over elements, which waits for the vector pipe and is waited for by it."""
    return [order("V", "S"), on("S", run), order("S", "V")]


def ending_on_scalar_pipe(run: Run, when: Callable[..., bool] | None = None) -> list[Step]:
    """For an op whose last part is such a loop: always, or if `when(*operands)` holds."""
    wait = order("V", "S")

    def wait_if_needed(core: Core, *operands: object) -> None:
        if when is None or when(*operands):
            wait.run(core)

    return [on("V", run), sync(wait_if_needed)]
