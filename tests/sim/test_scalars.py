"""Scalar ops against NumPy's own types, one iteration at a time and in batches."""

import numpy as np
import pytest
from ptodsl import pto
from support import kinds, load, module, out, run, run_clean

COUNT = 64


def elementwise(body, source, result):
    """`body` makes %r of %a and %b."""
    pointers = [f"!pto.ptr<{held}, gm>" for held in (source, source, result)]
    text = f"""
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %n = arith.constant {COUNT} : index
    scf.for %i = %c0 to %n step %c1 {{
      %a = pto.load %x[%i] : {pointers[0]}, index -> {source}
      %b = pto.load %y[%i] : {pointers[1]}, index -> {source}
      {body}
      pto.store %r, %z[%i] : {pointers[2]}, index, {result}
    }}"""
    parameters = ", ".join(f"%{n}: {p}" for n, p in zip("xyz", pointers, strict=True))
    return load(module(parameters, text))


def check(program, a, b, expected):
    for fast in (False, True):
        z = out(COUNT, expected.dtype)
        outcome = run_clean(program, a, b, z, batching=fast)
        np.testing.assert_array_equal(z.data, expected)
        assert bool(outcome.batched) == fast


def integers(bits):
    dtype = np.dtype(f"i{bits // 8}")
    limits = np.iinfo(dtype)
    a, b = np.random.RandomState(bits).randint(limits.min, limits.max, (2, COUNT), dtype)
    b[::2] >>= bits - 4
    a[:4], b[:4] = (limits.min, limits.max, -6, 5), (2, -1, 3, 5)
    return a, np.where(b == 0, 7, b).astype(dtype)


def u(values):
    return values.view(f"u{values.itemsize}")


def exactly(function):
    return lambda a, b: np.array(
        [function(int(p), int(q)) for p, q in zip(a, b, strict=True)], a.dtype
    )


INTEGER_OPS = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "divsi": lambda a, b: (a - np.fmod(a, b)) // b,
    "remsi": np.fmod,
    "floordivsi": np.floor_divide,
    "ceildivsi": exactly(lambda a, b: -(-a // b)),
    "divui": lambda a, b: u(a) // u(b),
    "remui": lambda a, b: u(a) % u(b),
    "ceildivui": lambda a, b: exactly(lambda a, b: -(-a // b))(u(a), u(b)),
    "maxsi": np.maximum,
    "minsi": np.minimum,
    "maxui": lambda a, b: np.maximum(u(a), u(b)),
    "minui": lambda a, b: np.minimum(u(a), u(b)),
    "shli": np.left_shift,
    "shrsi": np.right_shift,
    "shrui": lambda a, b: u(a) >> u(b),
}
ORDERS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
RELATIONS = ORDERS | {"eq": np.equal, "ne": np.not_equal}


@pytest.mark.parametrize("bits", [8, 32, 64])
def test_integer_arithmetic(bits):
    for name, function in INTEGER_OPS.items():
        a, b = integers(bits)
        b = b & (bits - 1) if name.startswith("sh") else b
        program = elementwise(f"%r = arith.{name} %a, %b : i{bits}", f"i{bits}", f"i{bits}")
        check(program, a, b, function(a, b).view(a.dtype))


@pytest.mark.parametrize("bits", [16, 64])
def test_integer_comparisons(bits):
    a, b = integers(bits)
    expected = {"eq": a == b, "ne": a != b}
    for name, function in ORDERS.items():
        expected |= {f"s{name}": function(a, b), f"u{name}": function(u(a), u(b))}
    for name, holds in expected.items():
        body = f"%c = arith.cmpi {name}, %a, %b : i{bits}\n %r = arith.extsi %c : i1 to i8"
        check(elementwise(body, f"i{bits}", "i8"), a, b, -holds.astype("i1"))


def floats():
    a, b = np.random.RandomState(0).uniform(-100, 100, (2, COUNT)).astype("f4")
    a[:6], b[:6] = (np.nan, 1, np.inf, 2.5, -3.5, 0), (1, np.nan, 1, 2.5, 0, 0)
    return a, b


def test_float_comparisons():
    a, b = floats()
    nan = np.isnan(a + b)
    for name, function in RELATIONS.items():
        for order, holds in (("o", function(a, b) & ~nan), ("u", function(a, b) | nan)):
            body = (
                f"%c = arith.cmpf {order}{name}, %a, %b : f32\n %r = arith.select %c, %a, %b : f32"
            )
            check(elementwise(body, "f32", "f32"), a, b, np.where(holds, a, b))


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("arith.addf %a, %b", np.add),
        ("arith.divf %a, %b", np.divide),
        ("arith.remf %a, %b", np.fmod),
        ("arith.maximumf %a, %b", np.maximum),
        ("arith.minnumf %a, %b", np.fmin),
        ("math.sqrt %a", lambda a, b: np.sqrt(a)),
        ("math.roundeven %a", lambda a, b: np.rint(a)),
        ("math.fma %a, %b, %a", lambda a, b: (a.astype("f8") * b + a).astype("f4")),
    ],
)
def test_float_arithmetic(text, function):
    a, b = floats()
    with np.errstate(all="ignore"):
        check(elementwise(f"%r = {text} : f32", "f32", "f32"), a, b, function(a, b))


def test_casts():
    whole, real = integers(32)[0], np.linspace(-99.9, 99.9, COUNT, dtype="f4")
    nearest = real.astype("f2")
    towards_zero = np.where(abs(nearest) > abs(real), np.nextafter(nearest, np.float16(0)), nearest)
    for text, source, result, a, expected in [
        ("trunci %a", "i32", "i8", whole, whole.astype("i1")),
        ("extui %a", "i32", "i64", whole, u(whole).astype("i8")),
        ("extsi %a", "i32", "i64", whole, whole.astype("i8")),
        ("sitofp %a", "i32", "f32", whole, whole.astype("f4")),
        ("uitofp %a", "i32", "f32", whole, u(whole).astype("f4")),
        ("fptosi %a", "f32", "i16", real, real.astype("i2")),
        ("bitcast %a", "f32", "i32", real, real.view("i4")),
        ("truncf %a", "f32", "f16", real, nearest),
        ("truncf %a toward_zero", "f32", "f16", real, towards_zero),
    ]:
        check(
            elementwise(f"%r = arith.{text} : {source} to {result}", source, result), a, a, expected
        )


def test_division_by_zero_is_a_fault():
    a = np.arange(COUNT, dtype="i4")[::-1]
    outcome = run(
        elementwise("%r = arith.divsi %a, %b : i32", "i32", "i32"), a, a, out(COUNT, "i4")
    )
    assert (kinds(outcome), outcome.completed) == (["illegal-op"], False)


def test_the_scalars_that_ptodsl_writes():
    @pto.jit(target="a5", mode="explicit", kernel_kind="vector")
    def kernel(y: pto.ptr(pto.i32, "gm"), a: pto.f32, n: pto.i32, big: pto.ui32):
        pto.store(pto.cast(pto.max(pto.sqrt(a), 2.0), pto.i32), y, 0)
        pto.store(pto.cast(big // 7, pto.i32), y, 1)
        struct = pto.declare_struct(pto.struct_type(pto.i32, pto.i32))
        pto.struct_set(struct, 0, n // 3)
        pto.store(pto.struct_get(struct, 0), y, 2)
        left = -n
        while left > 0:
            left = left - 2
            if left == 5:
                break
        pto.store(left, y, 3)
        pto.store(pto.struct_get(struct, 1), y, 4)

    y = out(5, "i4")
    (finding,) = run(kernel, y, 81.0, -11, 4_000_000_000).findings
    assert y.data[:4].tolist() == [9, 4_000_000_000 // 7, -4, 5]
    assert "y[4], depends on a field that was never set" in finding.message
