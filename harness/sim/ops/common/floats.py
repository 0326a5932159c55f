"""Scalar floating-point ops, on NumPy scalars and on arrays of them."""

from collections.abc import Callable

import numpy as np

from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.values import Scalar, as_lane, as_scalar, signed
from harness.sim.ops.common import formats
from harness.sim.ops.common.integers import reader, scalar_bits
from harness.sim.types import DType
from harness.sim.unsupported import UnsupportedError


def _signed_zeros(function: Callable[..., Scalar], sign: float) -> Callable[..., Scalar]:
    """NumPy leaves open which of two zeros is larger."""

    def run(left: Scalar, right: Scalar) -> Scalar:
        zero = np.copysign(0.0, sign * np.maximum(sign / left, sign / right))
        return np.where((left == 0) & (right == 0), zero, function(left, right))

    return run


_FUNCTIONS: dict[str, Callable[..., Scalar]] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.negf": np.negative,
    "arith.maximumf": _signed_zeros(np.maximum, 1),
    "arith.minimumf": _signed_zeros(np.minimum, -1),
    "arith.maxnumf": _signed_zeros(np.fmax, 1),
    "arith.minnumf": _signed_zeros(np.fmin, -1),
    "arith.extf": np.positive,
    "math.absf": np.abs,
    "math.ceil": np.ceil,
    "math.copysign": np.copysign,
    "math.cos": np.cos,
    "math.exp": np.exp,
    "math.exp2": np.exp2,
    "math.floor": np.floor,
    "math.log": np.log,
    "math.log2": np.log2,
    "math.powf": np.power,
    "math.round": lambda value: np.trunc(value + np.copysign(0.5, value)),
    "math.roundeven": np.rint,
    "math.rsqrt": lambda value: 1 / np.sqrt(value),
    "math.sin": np.sin,
    "math.sqrt": np.sqrt,
    "math.tanh": np.tanh,
    "math.trunc": np.trunc,
}
_FUNCTIONS |= {
    f"llvm.intr.{name}": _FUNCTIONS[f"arith.{name}f"]
    for name in ("maxnum", "minnum", "maximum", "minimum")
}
_ROUNDED = {"f16": formats.F16, "bf16": formats.BF16, "f32": formats.F32}
# For each predicate of arith.cmpf, in its order: whether less, equal, greater and unordered hold.
_HOLDS = (
    "",
    "e",
    "g",
    "ge",
    "l",
    "le",
    "lg",
    "leg",
    "eu",
    "gu",
    "geu",
    "lu",
    "leu",
    "lgu",
    "u",
    "legu",
)


def _dtype(op: Op) -> DType:
    if op.results[0].kind != "float":
        raise UnsupportedError(f"on {op.results[0].text}")
    return op.results[0].dtype


def _wide(value: Scalar) -> Scalar:
    return value.astype(np.float64)


@op(*_FUNCTIONS, role="scalar", varying="all")
def arithmetic(op: Op) -> Run:
    """Works in double precision, and rounds the result to its type."""
    function, dtype = _FUNCTIONS[op.name], _dtype(op)
    return lambda core, *operands: function(*map(_wide, operands)).astype(dtype)[()]


@op("arith.truncf", role="scalar", varying="all")
def narrow(op: Op) -> Run:
    dtype, mode = _dtype(op), op.attributes.get("roundingmode", 0)
    if not mode:
        return lambda core, value: value.astype(dtype)
    form = _ROUNDED.get(op.results[0].element)
    if form is None:
        raise UnsupportedError(f"to {op.results[0].text} with a rounding mode")

    def run(core: Core, value: Scalar) -> Scalar:
        codes = formats.encode(np.atleast_1d(_wide(value)), form, "RFCZA"[mode])
        return codes.view(dtype).reshape(value.shape)[()]

    return run


@op("math.fma", role="scalar", varying="all")
def fused_multiply_add(op: Op) -> Run:
    dtype = _dtype(op)
    if dtype.itemsize > 4:
        raise UnsupportedError("on f64")

    def run(core: Core, *operands: Scalar) -> Scalar:
        a, b, c = (np.asarray(each, np.float32)[..., None] for each in operands)
        return formats.fused_multiply_add(a, b, c).astype(dtype)[..., 0][()]

    return run


@op("arith.cmpf", role="scalar", varying="all")
def compare(op: Op) -> Run:
    scalar_bits(op)
    holds = _HOLDS[op.attributes["predicate"]]
    table = np.array([relation in holds for relation in "uleg"], np.int64)

    def run(core: Core, left: Scalar, right: Scalar) -> Scalar:
        result = table[(left < right) + (left == right) * 2 + (left > right) * 3]
        if result.ndim:
            return result
        return int(result)

    return run


@op("arith.sitofp", "arith.uitofp", role="scalar", varying="all")
def to_float(op: Op) -> Run:
    dtype, read = _dtype(op), reader(op.operands[0].bits, op.name == "arith.sitofp")
    return lambda core, value: np.asarray(read(value)).astype(dtype)[()]


@op("arith.fptosi", "arith.fptoui", role="scalar", varying="all")
def to_integer(op: Op) -> Run:
    """Out of range, the IR promises nothing; this saturates."""
    bits = scalar_bits(op)
    is_signed = op.name == "arith.fptosi"
    low, end = (-(2.0 ** (bits - 1)), 2.0 ** (bits - 1)) if is_signed else (0.0, 2.0**bits)

    def run(core: Core, value: Scalar) -> Scalar:
        clamped = np.clip(np.nan_to_num(_wide(value)), low, np.nextafter(end, 0))
        whole = clamped.astype(np.int64 if is_signed else np.uint64).astype(np.int64)
        return signed(whole if whole.ndim else int(whole), bits)

    return run


@op(
    "arith.bitcast",
    "llvm.bitcast",
    "builtin.unrealized_conversion_cast",
    role="scalar",
    varying="all",
)
def bitcast(op: Op) -> Run:
    if len(op.operands) != 1 or len(op.results) != 1:
        raise UnsupportedError("of several values")
    source, target = op.operands[0], op.results[0]
    if source.kind == target.kind == "ptr" and source.space == target.space:
        return lambda core, pointer: pointer
    if source.bits != target.bits or not {source.kind, target.kind} <= {"int", "float", "encoded"}:
        raise UnsupportedError(f"from {source.text} to {target.text}")
    if source.kind == target.kind == "int":
        return lambda core, value: value
    stored, wanted = source.dtype, target.dtype
    return lambda core, value: as_scalar(as_lane(value, stored).view(wanted))
