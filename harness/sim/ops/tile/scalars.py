"""What the scalar unit does by itself: single elements of tiles, arrays, and fences."""

import numpy as np

from harness.results import Kind
from harness.sim.definitions import Run, Step, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.layout import Shape
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import Data, Scalar, as_scalar
from harness.sim.ops.common import system
from harness.sim.ops.tile.steps import order
from harness.sim.ops.tile.tiles import View, in_ub
from harness.sim.unsupported import UnsupportedError

LocalArray = dict[Shape, Scalar]


@tile_op("pto.tgetval", pipe="S", when=in_ub, role="load", varying="all", variants="in UB")
def tgetval(op: Op) -> Run:
    load = system.load.build(op)
    return lambda core, tile, offset: load(core, tile.pointer, offset)


@tile_op("pto.tsetval", pipe="S", when=in_ub, varying="all", variants="in UB")
def tsetval(op: Op) -> Run:
    store = system.store.build(op)
    return lambda core, tile, offset, value: store(core, tile.pointer, offset, value)


@tile_op("pto.declare_local_array", "pto.declare_eventid_array")
def declare_array(op: Op) -> Run:
    return lambda core: {}


def _index_check(op: Op) -> Run:
    """It gives the indices as a tuple."""
    # The bindings have no class for these types. They print as <4> and <4x8xi32>.
    parts = op.operands[0].text.partition("<")[2].removesuffix(">").split("x")
    shape = tuple(int(part) for part in parts if part.isdigit())

    def checked(indices: int | Shape) -> Shape:
        if isinstance(indices, int):
            indices = (indices,)
        if not all(0 <= index < extent for index, extent in zip(indices, shape, strict=True)):
            message = f"uses element {list(indices)} of an array of shape {list(shape)}"
            raise FaultError(Kind.OUT_OF_BOUNDS, message)
        return indices

    return checked


@tile_op("pto.local_array_set", "pto.eventid_array_set", varying=("value",), batch=False)
def array_set(op: Op) -> Run:
    checked = _index_check(op)
    return lambda core, array, indices, value: array.update({checked(indices): value})


@tile_op("pto.local_array_get", "pto.eventid_array_get", role="load")
def array_get(op: Op) -> Run:
    checked, dtype = _index_check(op), op.results[0].dtype

    def run(core: Core, array: LocalArray, indices: int | Shape) -> Scalar:
        key = checked(indices)
        if key in array:
            return array[key]
        origin = core.reporter.origin("an element that was never set")
        return as_scalar(Data.of(np.zeros(1, dtype), np.full(1, origin)))

    return run


@tile_op("pto.fence.barrier_all")
def fence(op: Op) -> list[Step]:
    """The barriers are not in the IR: ptoas adds them as it writes the C++."""
    if op.attributes["scope"] not in ("gm", "all"):
        raise UnsupportedError(f"of the scope {op.attributes['scope']}")
    if op.core_kind == "vector":
        return [order("ALL", "ALL")]
    return [order(pipe, pipe) for pipe in ("MTE2", "MTE3", "FIX", "S")]


@tile_op("pto.cmo.cacheinvalid", role="sync", batch=False)
def invalidate(op: Op) -> Run:
    """A `dcci` of one line, or of the whole data cache."""

    def run(core: Core, place: View | Pointer | None) -> None:
        line = None
        if place is not None:
            line = place.memory, place.address // core.target.cache_line_bytes
        core.launch.races.caches.flush(core.pipes.scalar, line)

    return run
