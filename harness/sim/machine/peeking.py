"""Looking at memory from outside the kernel: nothing is checked, and nothing is noted."""

import numpy as np

from harness.sim.machine.memory import UNWRITTEN, Memory
from harness.sim.machine.values import Array, Data, merge
from harness.sim.types import DType


def peek(memory: Memory, addresses: Array, dtype: DType) -> Data:
    """The elements at these byte addresses. Those outside the memory are undefined."""
    outside = (addresses < 0) | (addresses + dtype.itemsize > memory.size)
    origins = (outside * UNWRITTEN).astype(np.uint8)
    if outside.all():
        return Data.of(np.zeros(addresses.shape, dtype), origins)
    data = memory.load_each(np.where(outside, 0, addresses), dtype)
    return Data.of(data.values, merge(data.origins, origins))
