"""The memory of a kernel's tensors, and which tasks have written which part of it."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import Array


class Boxes(NamedTuple):
    """Parts of one tensor, each with the task that uses it."""

    tasks: list[int]
    starts: Array  # [box, axis]
    ends: Array

    def meeting(self, others: "Boxes") -> Iterator[tuple[int, int]]:
        """The pairs of tasks whose boxes overlap."""
        overlap: Array = np.ones((len(self.tasks), len(others.tasks)), bool)
        if self.starts.shape[1] == others.starts.shape[1]:  # else a reshape is between them
            apart = (self.ends[:, None] <= others.starts) | (others.ends <= self.starts[:, None])
            overlap = np.asarray(~apart.any(axis=-1))
        for own, other in np.argwhere(overlap).tolist():
            yield self.tasks[own], others.tasks[other]


@dataclass
class Slot:
    pointer: Pointer | None = None
    is_argument: bool = False
    needs_memory: bool = False
    writers: deque[Boxes] = field(default_factory=deque)  # of each root, the latest last
