"""Threads, their values, and the table of the ops that only they run."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from harness.sim.core import Core
from harness.sim.ir import Op
from harness.sim.memory import Memory
from harness.sim.ops.simt.handovers import WARP
from harness.sim.ops.simt.hazards import Hazards
from harness.sim.types import Type
from harness.sim.values import Array, Data, Origins, Pointer, Undefined


@dataclass(frozen=True, slots=True)
class Each:
    """A value in each running thread: [threads], or [threads, lanes] for a short vector.

    Integers and addresses are int64, as scalars are in a batch.
    """

    values: Array
    origins: Origins = None  # of the same shape
    memory: Memory | None = None  # of a pointer

    @staticmethod
    def same(value: Any, count: int) -> "Each":
        if type(value) is Undefined:
            return replace(
                Each.same(value.value, count), origins=np.full(count, value.origin, "u1")
            )
        if type(value) is Pointer:
            return Each(np.full(count, value.address), None, value.memory)
        return Each(widened(np.full((count, *np.shape(value)), value)))

    @staticmethod
    def of(data: Data, held: Type) -> "Each":
        """From the bytes of a `held` for each thread."""
        data = data.view(held.dtype)
        data = data.reshape(data.values.ndim, -1, *lanes_of(held))
        return Each(widened(data.values), data.origins)

    def data(self, held: Type) -> Data:
        """As it lies in memory, [threads, lanes]."""
        data = Data.of(self.values.astype(held.dtype), self.origins)
        return data.reshape(data.values.ndim, len(self.values), -1)

    @property
    def shadow(self) -> Array:
        return np.zeros(self.values.shape, np.uint8) if self.origins is None else self.origins

    def __getitem__(self, index: Any) -> "Each":
        origins = None if self.origins is None else self.origins[index]
        return Each(self.values[index], origins, self.memory)


def lanes_of(held: Type) -> tuple[int, ...]:
    return (held.lanes,) if held.kind == "vector" else ()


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

    def undefined(self, held: Type, what: str) -> Each:
        zeros = widened(np.zeros((len(self), *lanes_of(held)), held.dtype))
        return Each(zeros, np.full(zeros.shape, self.core.origin(what)))


Step = Callable[
    ..., Any
]  # from the threads and an `Each` for each operand, to those of the results
BUILDERS: dict[str, Callable[[Op], Step]] = {}


def threaded(*names: str) -> Callable[[Callable[[Op], Step]], Callable[[Op], Step]]:
    """As `registry.op`, for an op inside a SIMT function."""

    def register(build: Callable[[Op], Step]) -> Callable[[Op], Step]:
        BUILDERS.update(dict.fromkeys(names, build))
        return build

    return register
