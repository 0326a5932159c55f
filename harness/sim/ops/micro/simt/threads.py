"""Threads, their values, and the table of the ops that only they run."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.memory import Memory, Pointer
from harness.sim.machine.values import Array, Data, Origins, Undefined
from harness.sim.ops.micro.simt.handovers import WARP
from harness.sim.ops.micro.simt.hazards import Hazards
from harness.sim.types import Type


@dataclass(frozen=True, slots=True)
class PerThread:
    """A value in each running thread: [threads], or [threads, lanes] for a short vector.

    Integers and addresses are int64, as scalars are in a batch.
    """

    values: Array
    origins: Origins = None  # of the same shape
    memory: Memory | None = None  # of a pointer

    @staticmethod
    def same(value: Any, count: int) -> "PerThread":
        if type(value) is Undefined:
            return replace(
                PerThread.same(value.value, count), origins=np.full(count, value.origin, "u1")
            )
        if type(value) is Pointer:
            return PerThread(
                np.full((count, *np.shape(value.address)), value.address), None, value.memory
            )
        return PerThread(widened(np.full((count, *np.shape(value)), value)))

    @staticmethod
    def of(data: Data, held: Type) -> "PerThread":
        """From the bytes of a `held` for each thread."""
        data = data.view(held.dtype)
        if held.kind == "vector" or data.values.ndim > 1:
            data = data.reshape(data.values.ndim, -1, *lanes_of(held))
        return PerThread(widened(data.values), data.origins)

    def data(self, held: Type) -> Data:
        """As it lies in memory, [threads, lanes]."""
        data = Data.of(self.values.astype(held.dtype), self.origins)
        if held.kind == "vector":
            return data
        return data[:, None]

    @property
    def shadow(self) -> Array:
        if self.origins is None:
            return np.zeros(self.values.shape, np.uint8)
        return self.origins

    def __getitem__(self, index: Any) -> "PerThread":
        origins = None if self.origins is None else self.origins[index]
        return PerThread(self.values[index], origins, self.memory)


def lanes_of(held: Type) -> tuple[int, ...]:
    if held.kind == "vector":
        return (held.lanes,)
    return ()


def widened(values: Array) -> Array:
    if values.dtype.kind in "iub":
        return values.view(f"i{values.itemsize}").astype(np.int64, copy=False)
    return values


Slots = dict[int, tuple[str, bytes, bytes]]  # the type, values and origins that `pto.keep` left


@dataclass(frozen=True)
class Threads:
    """The threads of a launch that take the same path."""

    core: Core
    dims: tuple[int, int, int]  # x, y, z
    ids: Array
    hazards: Hazards
    kept: Slots = field(default_factory=dict)
    shifts: dict[Memory, Array] = field(default_factory=dict)  # in a batch: see batches.py

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, chosen: Array) -> "Threads":
        return replace(self, ids=self.ids[chosen])

    @property
    def total(self) -> int:
        return self.dims[0] * self.dims[1] * self.dims[2]

    @property
    def lanes(self) -> Array:
        return self.ids % WARP

    def undefined(self, held: Type, what: str) -> PerThread:
        zeros = widened(np.zeros((len(self), *lanes_of(held)), held.dtype))
        return PerThread(zeros, np.full(zeros.shape, self.core.reporter.origin(what)))


# From the threads and a `PerThread` for each operand, to those of the results.
Step = Callable[..., Any]
BUILDERS: dict[str, Callable[[Op], Step]] = {}


def threaded(*names: str) -> Callable[[Callable[[Op], Step]], Callable[[Op], Step]]:
    """As `definitions.op`, for an op inside a SIMT function."""

    def register(build: Callable[[Op], Step]) -> Callable[[Op], Step]:
        BUILDERS.update(dict.fromkeys(names, build))
        return build

    return register
