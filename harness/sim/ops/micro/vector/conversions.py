"""Conversions between element types, alone and fused with arithmetic."""

from collections.abc import Callable
from typing import Any

import numpy as np

from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.values import VECTOR_BYTES, Array, Data, Mask, as_lane
from harness.sim.ops.common import formats
from harness.sim.ops.micro.vector.arithmetic import exp
from harness.sim.ops.micro.vector.lanes import (
    Compute,
    active,
    computed,
    lanewise,
    masked,
    numbers,
    require_default_modes,
    spaced,
)
from harness.sim.types import UNSIGNED, Type
from harness.sim.unsupported import UnsupportedError

_PARTS = {"EVEN": 0, "ODD": 1, "P0": 0, "P1": 1, "P2": 2, "P3": 3}
# The docs say that these saturate; the values recorded in the compiler's own tests do not.
_DISPUTED_OVERFLOW = {("f8E4M3FN", "A"), ("f8E5M2", "A"), ("f8E5M2", "Z")}


def _format(held: Type) -> formats.Format:
    if held.element not in formats.BY_ELEMENT:
        raise UnsupportedError(f"on {held.element}")
    return formats.BY_ELEMENT[held.element]


def _rounding(op: Op, attribute: str = "rnd") -> str:
    rounding: str = op.attributes.get(attribute, "R").removeprefix("ROUND_")
    if rounding not in formats.ROUNDINGS:
        raise UnsupportedError(f"{attribute}={rounding}")
    return rounding


def _part(op: Op, ratio: int) -> int:
    part = op.attributes.get("part", "EVEN").removeprefix("PART_")
    if ratio > 1 and _PARTS.get(part, ratio) >= ratio:
        raise UnsupportedError(f"part={part}")
    if ratio > 1:
        return _PARTS[part]
    return 0


def _resizing(op: Op, compute: Compute, source: int, target: int) -> Run:
    """Runs an op from elements of `source` bytes to elements of `target` bytes.

    Each wide lane goes with one `part` of the narrow ones. The mask belongs to the source.
    """
    ratio, lanes = max(source, target) // min(source, target), VECTOR_BYTES // max(source, target)
    part, raw, dtype = _part(op, ratio), UNSIGNED[source], op.results[0].dtype
    scalar = op.operands[0].dtype

    def narrow(core: Core, data: Data, *operands: Any) -> Data:
        require_default_modes(core)
        scalars = [as_lane(each, scalar) for each in operands[:-1]]
        result = masked(compute, active(operands[-1], lanes), lanes, data.view(raw), *scalars)
        return spaced(result, ratio, part).view(dtype)

    def widen(core: Core, *operands: Any) -> Data:
        require_default_modes(core)
        chosen = active(operands[-1], lanes * ratio)
        if isinstance(chosen, Data):
            chosen = chosen[..., part::ratio]
        else:
            chosen = len(range(part, chosen, ratio))
        sources = [each.view(raw)[..., part::ratio] for each in operands[:-1]]
        return masked(compute, chosen, lanes, *sources).view(dtype)

    if source > target:
        return narrow
    return widen


def _conversion(op: Op) -> Callable[[Array], Array]:
    """From the bits of the source's elements to the result's elements, or their bits."""
    source, target, rounding = op.operands[0], op.results[0], _rounding(op)
    saturation = op.attributes.get("sat", "")
    if saturation not in ("", "SAT", "NOSAT"):
        raise UnsupportedError(f"sat={saturation}")
    if target.is_integer:
        # The pairs that take no `sat`, such as si16 to ui32, always saturate.
        saturate = saturation != "NOSAT"
        if source.is_integer:
            return lambda x: formats.narrow(x.view(source.dtype), target.dtype, saturate)
        form = _format(source)
        return lambda x: formats.to_integer(
            formats.decode(x, form), target.dtype, rounding, saturate
        )
    to, saturate = _format(target), saturation == "SAT"
    if to is formats.HIF8 and rounding != "A":
        raise UnsupportedError(f"rnd={rounding} to hif8")
    if source.is_integer:
        return lambda x: formats.encode(formats.from_integer(x.view(source.dtype)), to, rounding)
    form = _format(source)
    return lambda x: formats.encode(formats.decode(x, form), to, rounding, saturate)


@op(
    "pto.vcvt",
    variants="integers, f32, f16, bf16, fp8, hif8, fp4; rnd R, A, F, C, Z, O; SAT, NOSAT",
)
def vcvt(op: Op) -> Run:
    source, target, convert = op.operands[0], op.results[0], _conversion(op)

    def pack(pairs: Array) -> Array:
        codes = convert(np.ascontiguousarray(pairs).view(np.uint16))
        packed: Array = codes[..., ::2] | codes[..., 1::2] << 4
        return packed

    def unpack(packed: Array) -> Array:
        pairs: Array = convert(packed & 15) | convert(packed >> 4).astype(np.uint32) << 16
        return pairs

    # Two 4-bit floats share a byte, and are converted as one element.
    if target.element.startswith("f4"):
        return _resizing(op, computed(pack), 4, 1)
    if source.element.startswith("f4"):
        return _resizing(op, computed(unpack), 1, 4)
    run = _resizing(op, computed(convert), source.size, target.size)
    disputed = (target.element, _rounding(op)) in _DISPUTED_OVERFLOW
    if disputed:
        return _refusing_overflow(op, run)
    return run


def _refusing_overflow(op: Op, run: Run) -> Run:
    source, target, lanes = _format(op.operands[0]), _format(op.results[0]), op.operands[0].lanes
    limit = formats.values_of(target)[target.largest]
    beyond = computed(lambda x: np.abs(formats.decode(x, source)) > limit)

    def checked(core: Core, data: Data, mask: Mask) -> Any:
        found = masked(beyond, active(mask, lanes), lanes, data.view(source.storage))
        if np.any(found.values if found.origins is None else found.values & (found.origins == 0)):
            raise UnsupportedError(f"rnd={_rounding(op)} to {op.results[0].element}, on overflow")
        return run(core, data, mask)

    return checked


@op("pto.vtrc", variants="f16, bf16, f32")
def vtrc(op: Op) -> Run:
    load, store = numbers(op.results[0])
    whole = formats.ROUNDINGS[_rounding(op, "round_mode")]
    return lanewise(op, computed(lambda x: store(whole(load(x)))))


@op("pto.vexpdif", variants="f16 or f32 to f32")
def vexpdif(op: Op) -> Run:
    form, store = _format(op.operands[0]), numbers(op.results[0]).store
    if op.results[0].element != "f32":
        raise UnsupportedError(f"to {op.results[0].element}")

    def of_difference(a: Array, b: Array) -> Array:
        # The vendor defines it as vexp of vsub, so it has no subnormal results either.
        return formats.flushed(store(exp(formats.decode(a, form) - formats.decode(b, form))))

    return _resizing(op, computed(of_difference), op.operands[0].size, 4)


@op("pto.vmulscvt", varying=(1,), variants="f32 to f16")
def vmulscvt(op: Op) -> Run:
    pair = (op.operands[0].element, op.results[0].element)
    if pair != ("f32", "f16"):
        raise UnsupportedError("from {} to {}".format(*pair))
    rounding = _rounding(op)
    compute = computed(lambda x, by: formats.encode(x.view(np.float32) * by, formats.F16, rounding))
    return _resizing(op, compute, 4, 2)


@op("pto.vbitcast")
def vbitcast(op: Op) -> Run:
    dtype = op.results[0].dtype
    return lambda core, data: data.view(dtype)
