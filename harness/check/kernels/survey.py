"""What a kernel will do with given scalars, as far as its source tells without any data."""

from collections import defaultdict
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from harness.sim.ir import Op, Value

Numbers = tuple[int | None, ...]  # None where it depends on data
GIVEN_SIZE = "given size"  # the misfit of a view that is not as large as the user says
AXIS = "axis"  # with its number: the misfit of a partition that leaves its view
VALID_SHAPE = "valid shape"  # the name of a misfit between a transfer's tile and its view


class Address(NamedTuple):
    buffer: str
    offset: int | None  # in bytes


class SurveyedView(NamedTuple):
    buffer: str
    shape: Numbers
    strides: Numbers
    start: Numbers = ()  # of a partition: where it lies in the view that it is a part of,
    whole: Numbers = ()  # and that view's shape


class Misfit(NamedTuple):
    """Numbers that do not agree, such as a valid shape that is larger than its tile."""

    values: tuple[Value, ...]  # that they were computed from
    distance: int
    wanted: tuple[int, ...] = ()  # numbers that would agree


class Overflow(NamedTuple):
    """An access that leaves the view which it goes through."""

    buffer: str
    axis: int
    start: int
    size: int
    extent: int


@dataclass
class BufferUse:
    declared: int = 0  # bytes, up to the end of the furthest view
    shape: tuple[int, ...] = ()  # of that view
    moves: bool = False  # a view does not begin at the buffer's start
    unknown: bool = False  # the end of a view depends on data
    raw: bool = False  # an op other than a load or a store of tiles gets it
    read: bool = False
    written: bool = False
    indexes: bool = False  # the kernel reads integers from it into scalars
    ring: bool = False  # it holds the slots of a pipe between cores

    def declare(self, offset: int, shape: tuple[int, ...], span: int, size: int) -> None:
        """`span` is in elements, from the view's first to its last."""
        self.moves |= offset != 0
        if offset + span * size > self.declared:
            self.declared = offset + span * size
            self.shape = shape if prod(shape) * size == self.declared else ()


@dataclass
class KernelSurvey:
    buffers: dict[str, BufferUse] = field(default_factory=lambda: defaultdict(BufferUse))
    reached: set[Op] = field(default_factory=set)
    # Loops that have had no iteration at some time, and transfers that have had no element.
    empty: set[Op] = field(default_factory=set)
    misfits: dict[tuple[Op, str], Misfit] = field(default_factory=dict)
    overflows: dict[Op, Overflow] = field(default_factory=dict)
    sampled: bool = False  # some iterations or blocks were left out
    steps: int = 0

    @property
    def may_store(self) -> bool:
        uses = self.buffers.values()
        return any(use.written or (use.raw and not use.indexes and not use.ring) for use in uses)

    @property
    def declared(self) -> int:
        return sum(use.declared for use in self.buffers.values())
