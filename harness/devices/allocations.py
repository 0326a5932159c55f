"""The memory of torch tensors as the simulator's buffers, for kernels that get bare addresses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness import sim
from harness.catalog.arrays import Array

DEFINED = 0


@dataclass(eq=False)
class Allocation:
    """The bytes that a tensor and its views share."""

    address: int
    data: Array  # contiguous. Findings count in its shape and dtype.
    # Why bytes are undefined, by a number that the owner chooses: one for all, or one for each.
    origins: int | Array = DEFINED

    @property
    def raw(self) -> Array:
        return self.data.reshape(-1).view(np.uint8)

    @property
    def defined(self) -> bool:
        return isinstance(self.origins, int) and self.origins == DEFINED

    def origin_of_each_byte(self) -> Array:
        """It may be changed in place."""
        if isinstance(self.origins, int):
            self.origins = np.full(self.data.nbytes, self.origins, np.int16)
        return self.origins

    def keep_undefined(self, undefined: Array | None) -> None:
        """After a launch: only these of the undefined bytes still are."""
        if undefined is None:
            self.origins = DEFINED
        else:
            self.origin_of_each_byte()[~undefined] = DEFINED


class Pointer(NamedTuple):
    """An argument of a kernel."""

    name: str
    allocation: Allocation
    address: int


class LaunchBuffers:
    """One buffer for each allocation, named after the first argument that points into it."""

    def __init__(self, args: Sequence[Pointer | int | float]) -> None:
        self.buffers: dict[Allocation, sim.Buffer] = {}
        self.args: list[sim.Buffer | sim.Inside | int | float] = []
        for arg in args:
            if not isinstance(arg, Pointer):
                self.args.append(arg)
                continue
            if arg.allocation not in self.buffers:
                self.buffers[arg.allocation] = _buffer(arg.name, arg.allocation)
            buffer, offset = self.buffers[arg.allocation], arg.address - arg.allocation.address
            self.args.append(sim.Inside(buffer, offset) if offset else buffer)


def _buffer(name: str, allocation: Allocation) -> sim.Buffer:
    undefined = None
    if not allocation.defined:
        undefined = np.broadcast_to(allocation.origins != DEFINED, allocation.data.nbytes)
    return sim.Buffer(name, allocation.data, "inout", undefined)
