"""Structs on the scalar unit's stack, and values that start undefined."""

from typing import Any

import numpy as np

from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.values import Data, Mask, Scalar, as_scalar
from harness.sim.unsupported import UnsupportedError

Struct = dict[tuple[int, ...], Scalar]  # by the path of the field


def _undefined(core: Core, what: str, lanes: int, dtype: Any) -> Data:
    return Data.of(np.zeros(lanes, dtype), np.full(lanes, core.reporter.origin(what)))


@op("pto.declare_struct")
def declare_struct(op: Op) -> Run:
    return lambda core: {}


@op("pto.struct_set", varying=(1,), batch=False)
def struct_set(op: Op) -> Run:
    path = op.attributes["path"]
    return lambda core, struct, value: struct.update({path: value})


@op("pto.struct_get", role="load")
def struct_get(op: Op) -> Run:
    path, dtype = op.attributes["path"], op.results[0].dtype

    def run(core: Core, struct: Struct) -> Scalar:
        if path in struct:
            return struct[path]
        return as_scalar(_undefined(core, "a field that was never set", 1, dtype))

    return run


@op("pto.unspecified_value")
def unspecified_value(op: Op) -> Run:
    held, what = op.results[0], "an unspecified value"
    if held.kind == "mask":
        return lambda core: Mask(_undefined(core, what, 256, bool))
    if held.kind != "vreg":
        raise UnsupportedError(f"of {held.text}")
    dtype = held.dtype
    return lambda core: _undefined(core, what, held.lanes, dtype)
