"""The figures from which cycles are estimated. ops/latencies.py has the values.

An op keeps its pipe busy for some cycles, and then the pipe starts the next. Its results are
complete `latency` cycles later. Only a signal or a barrier waits for that.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


class Path(NamedTuple):
    """From one memory to another."""

    bytes_per_cycle: int
    latency: int


class TileRate(NamedTuple):
    """Of an op that works through a whole tile on the vector unit."""

    per_repeat: float
    latency: int
    per_row: int = 0


class MicroRate(NamedTuple):
    """Of an op on vector registers. Different units work at the same time."""

    unit: str
    cycles: float
    latency: int
    by_lane: bool = False  # `cycles` is for lanes of 32 bits, and narrower ones take longer


@dataclass(frozen=True, kw_only=True, eq=False)
class Latencies:
    # Transfers
    paths: Mapping[str, Path]  # by name, such as "GM>UB"
    other_path: Path
    transfer_start: int  # cycles for which even the smallest transfer keeps its pipe busy

    # The vector unit and the cube, outside a vector scope
    repeat_bytes: int
    tile_ops: Mapping[str, TileRate]
    other_tile_op: TileRate
    product_latency: int

    # Inside a vector scope
    micro_ops: Mapping[str, MicroRate]
    other_micro_ops: Mapping[str, MicroRate]  # by unit: "load", "store", "mask" and "compute"
    micro_ops_per_cycle: int
    forwarding: int  # cycles before its latency is over at which the next op can use a result
    scope_start: int
    loop_start: int
    scope_barrier: int

    # The scalar pipe, and sync. A scalar op takes one cycle.
    scalar_access: int
    flag: int  # from a post to the end of the wait for it
    cross_core: int
