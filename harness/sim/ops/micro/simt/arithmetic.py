"""Scalar arithmetic that ptoas emits for SIMT functions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.values import Array, Scalar, signed
from harness.sim.ops.common import floats, formats
from harness.sim.ops.common.integers import reader
from harness.sim.ops.micro.simt.flow import for_threads, shared
from harness.sim.ops.micro.simt.threads import PerThread, Step, Threads, threaded
from harness.sim.types import UNSIGNED, Type
from harness.sim.unsupported import UnsupportedError

_ALIASES = {
    "pto.round": "math.round",
    "pto.rint": "math.roundeven",
    "pto.floor": "math.floor",
    "pto.ceil": "math.ceil",
}
_ROUNDINGS = "RFCZAO"  # as the IR numbers them
# The types in which a thread's op has no subnormals, as operands or as results, by Ascend C's
# SIMT reference for the 950. It says nothing of the kind for exp of f16, or for the scalar unit.
_FLUSHING = {
    "arith.divf": ("f32", "f16", "bf16"),
    "math.exp": ("f32", "bf16"),
    "math.exp2": ("f32", "f16", "bf16"),
    "math.log": ("f32", "f16", "bf16"),
    "math.log2": ("f32", "f16", "bf16"),
    "math.powf": ("f32",),
    "math.rsqrt": ("f32", "f16", "bf16"),
    "math.sqrt": ("f32", "f16", "bf16"),
}


@threaded(*_FLUSHING)
def without_subnormals(op: Op) -> Step:
    exact = shared(op)
    if op.results[0].element not in _FLUSHING[op.name]:
        return exact

    def flushed(each: PerThread) -> PerThread:
        return replace(each, values=formats.flushed(each.values))

    def step(threads: Threads, *operands: PerThread) -> PerThread:
        return flushed(exact(threads, *map(flushed, operands)))

    return step


@op(*_ALIASES, role="scalar", varying="all")
def alias(op: Op) -> Run:
    run: Run = floats.arithmetic.build(replace(op, name=_ALIASES[op.name]))
    return run


def _on_arrays(function: Callable[..., Array]) -> Run:
    """Lets a function of arrays take plain scalars too."""

    def run(core: Core, *operands: Scalar) -> Scalar:
        result = function(*map(np.atleast_1d, operands))
        if any(type(each) is np.ndarray for each in operands):
            return result
        if result.dtype.kind == "i":
            return int(result[0])
        return result[0]

    return run


@op("pto.mulhi", "pto.mul_i32toi64", role="scalar", varying="all")
def wide_product(op: Op) -> Run:
    bits, result = op.operands[0].bits, op.results[0].bits
    read = reader(bits, op.attributes["signedness"] == "signed")

    def multiply(left: Array, right: Array) -> Array:
        product = read(left).astype(object) * read(right).astype(object)
        high = product >> bits if op.name == "pto.mulhi" else product
        wrapped: Array = signed((high % 2**64).astype(np.uint64).view(np.int64), result)
        return wrapped

    return _on_arrays(multiply)


@op("pto.prmt", role="scalar", varying="all")
def permute_bytes(op: Op) -> Run:
    """Three bits of each nibble pick a byte; those of the second operand are 0 to 3."""

    def permute(high: Array, low: Array, selector: Array) -> Array:
        source = high << 32 | low & 0xFFFFFFFF
        picked = [(source >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i for i in range(4)]
        word: Array = signed(sum(picked), 32)
        return word

    return _on_arrays(permute)


def _format(held: Type) -> formats.Format:
    if held.element not in formats.BY_ELEMENT or not held.is_float:
        raise UnsupportedError(f"with {held.text}")
    return formats.BY_ELEMENT[held.element]


@op("pto.ftof", "pto.ftoi", "pto.itof", role="scalar", varying="all", variants="no hybrid rounding")
def convert(op: Op) -> Run:
    source, target = op.operands[0], op.results[0]
    # As arith.fptosi does, a conversion to an integer cuts towards zero unless told otherwise.
    number = op.attributes.get("roundingmode", 3 if op.name == "pto.ftoi" else 0)
    if number >= len(_ROUNDINGS):
        raise UnsupportedError("with hybrid rounding")
    rounding, saturate = _ROUNDINGS[number], op.attributes.get("saturation") == "sat"
    is_signed = op.attributes.get("signedness") == "signed"
    if op.name == "pto.ftoi":
        _format(source)
        dtype = target.dtype if is_signed else UNSIGNED[target.size]
        return _on_arrays(
            lambda x: signed(
                formats.to_integer(x.astype(np.float32), dtype, rounding, saturate).astype(
                    np.int64
                ),
                target.bits,
            )
        )
    form, read = _format(target), reader(source.bits, is_signed)
    if op.name == "pto.ftof":
        _format(source)

    def to_float(x: Array) -> Array:
        exact = x.astype(np.float32) if source.is_float else formats.from_integer(read(x))
        return formats.encode(exact, form, rounding, saturate).view(target.dtype)

    return _on_arrays(to_float)


# The scalar pipe runs these, and so do threads.
for _definition in (alias, wide_product, permute_bytes, convert):
    threaded(*_definition.names)(partial(for_threads, _definition))
