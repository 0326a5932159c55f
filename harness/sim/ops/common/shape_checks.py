"""The ops of the program that checks valid shapes. ptoas never emits them."""

from collections.abc import Callable
from contextvars import ContextVar

from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.values import Scalar, Undefined

# Gets the core, the number of the check, and the valid extent followed by any offsets.
on_extent: ContextVar[Callable[[Core, int, tuple[Scalar, ...]], None]] = ContextVar("on_extent")
_INTERNAL = "only in the check of valid shapes"


@op("harness.report_extent", varying="all", variants=_INTERNAL)
def report_extent(op: Op) -> Run:
    check = op.attributes["check"]

    def run(core: Core, *numbers: Scalar) -> None:
        if Undefined not in map(type, numbers):  # the kernel's own run reports those
            on_extent.get()(core, check, numbers)

    return run


@op("harness.new_shape", batch=False, variants=_INTERNAL)
def new_shape(op: Op) -> Run:
    return lambda core, rows, cols: [rows, cols]


@op("harness.set_shape", batch=False, variants=_INTERNAL)
def set_shape(op: Op) -> Run:
    def run(core: Core, shape: list[int], rows: int, cols: int) -> None:
        shape[:] = rows, cols

    return run


@op("harness.get_shape", batch=False, variants=_INTERNAL)
def get_shape(op: Op) -> Run:
    return lambda core, shape: tuple(shape)
