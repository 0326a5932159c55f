"""What translated code calls besides ops."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from harness.results import Kind
from harness.sim.definitions import Run
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import CannotBatchError, FaultError
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import Scalar, Undefined, uniform

__all__ = ["batch_steps", "cannot_batch", "defined", "on_undefined", "steps", "uniform"]


def steps(low: int, high: int, step: int) -> range:
    if step <= 0 and low < high:
        raise FaultError(Kind.BAD_FIELD, f"has the step {step}, so it never ends")
    return range(low, high, max(step, 1))


def batch_steps(low: Scalar, high: Scalar, step: Scalar) -> Iterable[Scalar]:
    """Only the number of steps has to be the same in the whole batch."""
    step = uniform(step)
    if step <= 0:
        raise CannotBatchError
    trips = uniform(np.maximum(np.atleast_1d(-((low - high) // step)), 0))
    return (low + offset for offset in range(0, trips * step, step))


def defined(core: Core, op: Op, use: str, value: Scalar) -> Scalar:
    if type(value) is not Undefined:
        return value
    core.work.op = op
    core.reporter.require_defined(np.array(value.origin, np.uint8), use)
    return value.value


def on_undefined(run: Run, core: Core, *operands: Scalar) -> Any:
    """Runs a scalar op, whose results are undefined if an operand is."""
    origin = max((each.origin for each in operands if type(each) is Undefined), default=0)
    if not origin:
        return run(core, *operands)
    results = run(core, *(each.value if type(each) is Undefined else each for each in operands))
    if type(results) is Pointer:
        return defined(core, core.work.op, "the address", Undefined(results, origin))
    if type(results) is tuple:
        return tuple(Undefined(result, origin) for result in results)
    return Undefined(results, origin)


def cannot_batch(*_: Any) -> None:
    raise CannotBatchError
