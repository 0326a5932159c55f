"""Make a golden from a case's reference."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from harness.catalog.arrays import Array, as_array, describe, is_float
from harness.catalog.launch import Launch, Operand
from harness.goldens.digests import inputs_digest
from harness.goldens.golden import Golden


def compute(case_id: str, launch: Launch, inputs: str = "") -> Golden:
    """`inputs` is the digest of the launch's inputs, if that is known already."""
    if launch.reference is None:
        raise ValueError("the launch has no reference=")
    outputs = outputs_of(launch.reference, launch)
    inputs = inputs or inputs_digest(launch)
    return Golden(case=case_id, outputs=outputs, inputs=inputs, origin="reference")


def outputs_of(reference: Callable[[], Any], launch: Launch) -> dict[str, Array]:
    with np.errstate(all="ignore"):  # hostile inputs overflow on purpose
        given = reference()
        names = list(launch.outputs)
        if not isinstance(given, Mapping):
            if len(names) > 1:
                raise TypeError(f"the reference must return a dict with the keys {names}")
            given = {names[0]: given}
        if set(given) != set(names):
            raise ValueError(f"the reference gives {list(given)}, but the outputs are {names}")
        return {name: _fitted(given[name], launch.outputs[name]) for name in names}


def _fitted(value: Any, output: Operand) -> Array:
    """Floats are rounded to the output's type; integers must fit it as they are."""
    if value is None:
        raise TypeError(f"the reference returns None for {output.name!r}")
    array, declared = as_array(value), output.data
    if array.shape != declared.shape:
        raise ValueError(
            f"the reference gives shape {array.shape} for {output.name!r}, "
            f"but that output has shape {declared.shape}"
        )
    array = output.masked(array)
    fitted = array.astype(declared.dtype)
    if not is_float(declared.dtype) and not np.array_equal(fitted, array):
        raise ValueError(
            f"the reference gives {describe(array)} for {output.name!r}, "
            f"with values that {declared.dtype.name} does not hold"
        )
    if is_float(declared.dtype):
        # One NaN and one zero: comparisons see no other, and their signs depend on the processor.
        fitted[np.isnan(fitted)] = np.nan
        fitted[fitted == 0] = 0
    return fitted
