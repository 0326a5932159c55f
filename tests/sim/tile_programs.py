"""One small program for each vector tile op, with its expected result from NumPy.

A program is a function of its element types. It gives the op's inputs, the expected outputs
and a body that applies the op to their tiles.
"""

from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np
from ptodsl import pto

DTYPES = {
    **{f"{sign}{n}": f"{kind}{n}" for n in (8, 16, 32, 64) for sign, kind in [
        ("i", "int"), ("si", "int"), ("ui", "uint")
    ]},
    "f16": np.float16,
    "f32": np.float32,
    "bf16": ml_dtypes.bfloat16,
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
}  # fmt: skip
SIGNED, UNSIGNED, FLOATS = "i8 i16 i32 ", "ui8 ui16 ui32 ", "f16 f32 "
INTEGERS = SIGNED + UNSIGNED
EVERY = INTEGERS + FLOATS + "bf16 "
WIDE = EVERY.replace("ui8", "").replace("i8", "")
DIVISIBLE = "i16 i32 ui16 ui32 " + FLOATS

# A row takes more than one register of any type, and ends inside the last.
ROWS, COLUMNS = SHAPE = 3, 301
tile = pto.tile


@dataclass
class Program:
    body: Callable
    inputs: list
    expected: list
    types: list  # of the inputs, then the outputs; the last holds for the rest
    ulps: int = 0
    pad: str = "Null"


PROGRAMS = {}


def program(types, **variants):
    """Registers a function under its name, or under each variant's with that as its argument."""

    def register(function):
        for name, variant in (variants or {function.__name__: None}).items():
            for each in types.split():
                extra = [variant] if variants else []
                PROGRAMS[f"{name}-{each}"] = (function, [*each.split(">"), *extra])
        return function

    return register


def build(name):
    function, arguments = PROGRAMS[name]
    with np.errstate(all="ignore"):
        return function(np.random.RandomState(0), *arguments)


def values(rng, name, shape=SHAPE, low=None, high=None):
    dtype = np.dtype(DTYPES[name])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        low = limits.min if low is None else max(low, limits.min)
        return rng.randint(low, high or limits.max, shape, dtype)
    return rng.uniform(-8 if low is None else low, high or 8, shape).astype(dtype)


def divisors(rng, name, shape=SHAPE):
    sizes = values(rng, name, shape, 1, 100)
    return sizes if name[0] == "u" else np.where(rng.rand(*shape) < 0.5, sizes, -sizes)


def divide(a, b):
    return np.trunc(a / b.astype(np.float64)).astype(a.dtype) if a.dtype.kind in "iu" else a / b


def exactly(function, x):
    return function(x.astype(np.float64)).astype(x.dtype)


EXTREMES = {"max": np.maximum, "min": np.minimum}
ARITHMETIC = EXTREMES | {"add": np.add, "sub": np.subtract}
PRODUCT = {"mul": np.multiply}
BITWISE = {"bit_and": np.bitwise_and, "bit_or": np.bitwise_or}
SHIFTS = {"bit_shl": np.left_shift, "bit_shr": np.right_shift}


def named(table, pattern="{}"):
    return {pattern.format(name): (pattern.format(name), f) for name, f in table.items()}


@program(EVERY, **named(ARITHMETIC), **named(EXTREMES | {"add": np.add}, "part{}"))
@program(WIDE, mul=("mul", np.multiply), partmul=("partmul", np.multiply))
@program(INTEGERS, **named(BITWISE))
def binary(rng, t, op):
    a, b = values(rng, t), values(rng, t)
    return Program(getattr(tile, op[0]), [a, b], [op[1](a, b)], [t])


@program(EVERY, **named(ARITHMETIC | PRODUCT, "{}s"))
@program(INTEGERS, **named(BITWISE, "{}s"))
@program("i16", **named(SHIFTS, "{}s"))
@program(DIVISIBLE, divs=("divs", divide))
@program("i16 i32 ui16 ui32 bf16", fmods=("fmods", np.fmod))
@program("ui16 ui32", rems=("rems", np.remainder))
def with_scalar(rng, t, op):
    a = values(rng, t)
    expected = op[1](a, np.array(3, a.dtype))
    return Program(lambda x, y: getattr(tile, op[0])(x, 3, y), [a], [expected], [t])


@program(INTEGERS, **named(SHIFTS))
def shift(rng, t, op):
    a = values(rng, t)
    counts = values(rng, t, low=0, high=8 * a.itemsize)
    return Program(getattr(tile, op[0]), [a, counts], [op[1](a, counts)], [t])


@program(INTEGERS)
def xor(rng, t):
    a, b = values(rng, t), values(rng, t)
    return Program(tile.bit_xor, [a, b, a], [a ^ b], [t])


@program(DIVISIBLE, div=("div", divide))
@program("i16 i32 ui16 ui32", fmod=("fmod", np.fmod))
@program("ui16 ui32", rem=("rem", np.remainder))
def division(rng, t, op):
    a, b = values(rng, t), divisors(rng, t)
    return Program(getattr(tile, op[0]), [a, b], [op[1](a, b)], [t])


@program(FLOATS, float_fmod=("fmod", np.fmod), float_rem=("rem", np.remainder))
def float_remainder(rng, t, op):
    a = (values(rng, "i16", low=1, high=200) / 4).astype(DTYPES[t])
    b = rng.choice([2, 8, 0.5], SHAPE).astype(a.dtype)
    return Program(getattr(tile, op[0]), [a, b], [op[1](a, b)], [t])


@program("f32", div_compensated="DiffCompensation", div_0ulp="Precision0UlpFtzFalse")
@program(FLOATS, div_1ulp="Precision1UlpFtzFalse")
def precise_division(rng, t, precision):
    a, b = values(rng, t), divisors(rng, t)

    def body(x, y, z):
        tile.div(x, y, z, precision=getattr(pto.Precision, precision))

    return Program(body, [a, b], [a / b], [t], ulps=int("1Ulp" in precision))


@program(SIGNED + FLOATS, abs=("abs", np.abs))
@program(SIGNED + FLOATS + "bf16", neg=("neg", np.negative))
@program("i32 " + FLOATS, relu=("relu", lambda x: np.maximum(x, 0)))
@program(INTEGERS, bit_not=("bit_not", np.invert))
@program(FLOATS, exp=("exp", lambda x: exactly(np.exp, x)), recip=("recip", np.reciprocal))
def unary(rng, t, op):
    a = values(rng, t)
    return Program(getattr(tile, op[0]), [a], [op[1](a)], [t])


@program(FLOATS, **named({"log": np.log, "sqrt": np.sqrt, "rsqrt": lambda x: x**-0.5}))
def of_positive(rng, t, op):
    a = values(rng, t, low=0.01, high=1000)
    return Program(getattr(tile, op[0]), [a], [exactly(op[1], a)], [t], int(op[0] == "rsqrt"))


@program("f32")
def lrelu(rng, t):
    a = values(rng, t)
    return Program(lambda x, y: tile.lrelu(x, 0.25, y), [a], [np.where(a > 0, a, a / 4)], [t])


@program(FLOATS)
def prelu(rng, t):
    a, b = values(rng, t), values(rng, t)
    return Program(tile.prelu, [a, b], [np.where(a > 0, a, a * b)], [t])


@program(EVERY)
def expands(rng, t):
    return Program(lambda y: tile.expands(7, y), [], [np.full(SHAPE, 7, DTYPES[t])], [t])


EXPDIF = {"expdif": lambda a, b: exactly(np.exp, a - b)}


@program(INTEGERS + FLOATS, **named(ARITHMETIC | PRODUCT, "rowexpand{}"))
@program(EVERY, **named(ARITHMETIC | PRODUCT, "colexpand{}"))
@program(FLOATS, **named(EXPDIF, "rowexpand{}"), **named(EXPDIF, "colexpand{}"))
@program(UNSIGNED + FLOATS + "bf16", rowexpanddiv=("rowexpanddiv", divide))
@program(DIVISIBLE + "ui8 bf16", colexpanddiv=("colexpanddiv", divide))
def expanded_binary(rng, t, op):
    shape = (ROWS, 1) if op[0].startswith("row") else (1, COLUMNS)
    a, b = values(rng, t), values(rng, t, shape, low=1)
    if "expdif" in op[0]:  # differences that are exact in the type
        a, b = np.round(a * 8) / 16, np.round(b * 8) / 16
    block = np.repeat(b, 32 // b.itemsize, axis=1) if shape[1] == 1 else b
    return Program(getattr(tile, op[0]), [a, block], [op[1](a, b)], [t])


@program(EVERY, rowexpand=("rowexpand", (ROWS, 1)), colexpand=("colexpand", (1, COLUMNS)))
def expand(rng, t, op):
    a = values(rng, t, op[1])
    return Program(getattr(tile, op[0]), [a], [np.broadcast_to(a, SHAPE)], [t])


@program(EVERY, **named({"max": np.max, "min": np.min}, "col{}"))
@program(INTEGERS + FLOATS, **named({"max": np.max, "min": np.min}, "row{}"))
def extreme(rng, t, op):
    a = values(rng, t)
    expected = op[1](a, axis=int(op[0].startswith("row")), keepdims=True)
    return Program(getattr(tile, op[0]), [a], [expected], [t])


@program(SIGNED + FLOATS + "bf16", colsum=("colsum", np.sum))
@program(WIDE, colprod=("colprod", np.prod))
@program("i16 i32 " + FLOATS, **named({"sum": np.sum, "prod": np.prod}, "row{}"))
def total(rng, t, op):
    """The result is exact in every order of the terms."""
    a = rng.choice([1, 2, -1, -1, 1], SHAPE)
    if op[0] == "rowprod":
        a[:, 20:-5] = np.sign(a[:, 20:-5])
    expected = op[1](a, axis=int(op[0].startswith("row")), keepdims=True)
    return Program(getattr(tile, op[0]), [a.astype(DTYPES[t])], [expected.astype(DTYPES[t])], [t])


@program(WIDE, **named({"argmax": np.argmax, "argmin": np.argmin}, "row{}"))
@program(INTEGERS + FLOATS, **named({"argmax": np.argmax, "argmin": np.argmin}, "col{}"))
def position(rng, t, op):
    a = values(rng, t)
    expected = op[1](a, axis=int(op[0].startswith("row")), keepdims=True).astype(np.int32)
    return Program(getattr(tile, op[0]), [a], [expected], [t, "i32"])


def packed(bits, dtype=np.int8):
    return np.packbits(bits, axis=1, bitorder="little").view(dtype)


@program(EVERY, cmp_lt=("lt", np.less), cmp_ge=("ge", np.greater_equal))
@program("i8 f32", cmp_eq=("eq", np.equal), cmp_ne=("ne", np.not_equal))
def compare(rng, t, mode):
    a, b = values(rng, t), values(rng, t)
    b[:, ::5] = a[:, ::5]

    def body(x, y, bits):
        tile.cmp(x, y, bits, cmp_mode=mode[0])

    expected = np.zeros(SHAPE, np.int8)  # the bits, then zeros
    expected[:, : -(-COLUMNS // 8)] = packed(mode[1](a, b))
    return Program(body, [a, b], [expected], [t, t, "i8"])


@program(EVERY, cmps_gt=("gt", np.greater), cmps_le=("le", np.less_equal))
def compare_with_scalar(rng, t, mode):
    a = values(rng, t, low=-5, high=9)
    expected = packed(mode[1](a, 3), np.uint8)
    return Program(lambda x, y: tile.cmps(x, 3, y, cmp_mode=mode[0]), [a], [expected], [t, "ui8"])


@program(EVERY)
def sel(rng, t):
    a, b, bits = values(rng, t), values(rng, t), rng.rand(*SHAPE) < 0.5
    return Program(tile.sel, [packed(bits), a, b], [np.where(bits, a, b)], ["i8", t])


@program(EVERY)
def sels(rng, t):
    a, bits = values(rng, t), rng.rand(*SHAPE) < 0.5
    expected = np.where(bits, a, np.array(5, a.dtype))
    return Program(lambda m, x, y: tile.sels(m, x, 5, y), [packed(bits), a], [expected], ["i8", t])


@program(
    "f32>i32 f32>i16 f32>i64 f16>i32 f16>i16 f16>ui8 f16>si8 bf16>i32 f32>f32",
    rint=("RINT", np.rint),
    floor=("FLOOR", np.floor),
    ceil=("CEIL", np.ceil),
    trunc=("TRUNC", np.trunc),
    round=("ROUND", lambda x: np.trunc(x + np.copysign(0.5, x))),
)
def to_whole(rng, source, target, mode):
    a = (values(rng, "i16", low=0 if target == "ui8" else -400, high=400) / 4).astype(
        DTYPES[source]
    )
    expected = mode[1](a.astype(np.float64)).astype(DTYPES[target])

    def body(x, y):
        tile.cvt(x, y, rmode=getattr(pto.RoundMode, mode[0]))

    return Program(body, [a], [expected], [source, target])


@program(
    "i32>f32 i16>f16 bf16>f16 f32>f16 f32>bf16 f16>f32 bf16>f32 i16>f32 i16>i32 ui8>ui16 ui8>f16 "
    "si8>f16 si8>si16 i32>i16 si8>i32 f8e4m3>f32 f8e5m2>f32 i32>i64 i64>f32 i64>i32 f32>f8e4m3 "
    "f32>f8e5m2"
)
def cvt(rng, source, target):
    a = values(rng, source)
    return Program(tile.cvt, [a], [a.astype(DTYPES[target])], [source, target])


@program("i32>ui16 ui32>i16 ui32>ui16 i32>ui8 ui32>ui8 i16>ui8 i16>ui32 f32>i16")
def saturate(rng, source, target):
    a, limits = values(rng, source, low=-300, high=300), np.iinfo(DTYPES[target])
    a[0] *= 100 if source == "i16" else 400
    expected = np.rint(a.astype(np.float64)).clip(limits.min, limits.max).astype(limits.dtype)
    return Program(tile.cvt, [a], [expected], [source, target])


@program("i8 i16")
def dequant(rng, t):
    a, scale, offset = values(rng, t), *values(rng, "f32", (2, ROWS, 1))
    return Program(tile.dequant, [a, scale, offset], [(a - offset) * scale], [t, "f32"])


def index_type(t):
    return "i32" if t.endswith("32") else "i16"


@program(EVERY)
def gather(rng, t):
    a = values(rng, t, (ROWS, 320))
    indices = values(rng, index_type(t), (ROWS, 160), low=0, high=a.size)

    def body(x, i, y):
        tile.gather(x, y, indices=i)

    return Program(body, [a, indices], [a.ravel()[indices]], [t, index_type(t), t])


@program(EVERY, gather_odd=("P1010", 1, 2), gather_third=("P0100", 2, 4))
def gather_pattern(rng, t, pattern):
    a = values(rng, t, (ROWS, 640))

    def body(x, y):
        tile.gather(x, y, mask_pattern=pattern[0], axis="row")

    return Program(body, [a], [a[:, pattern[1] :: pattern[2]]], [t])


@program(EVERY)
def gatherb(rng, t):
    a = values(rng, t, (ROWS, 256))
    blocks = a.reshape(-1, 32 // a.itemsize)
    chosen = rng.randint(0, len(blocks), (ROWS, 8)).astype(np.uint32)
    expected = blocks[chosen].reshape(ROWS, -1)
    return Program(tile.gatherb, [a, chosen * 32], [expected], [t, "ui32", t])


@program(EVERY)
def scatter(rng, t):
    a = values(rng, t, (ROWS, 256))
    indices = rng.permutation(a.size).reshape(a.shape).astype(DTYPES[index_type(t)])
    expected = a.ravel()[np.argsort(indices, axis=None)].reshape(a.shape)

    def body(x, i, y):
        tile.scatter(x, y, indexes=i)

    return Program(body, [a, indices], [expected], [t, index_type(t), t])


@program(EVERY, transpose_wide=(32, 160), transpose_tall=(160, 32))
def transpose(rng, t, shape):
    a = values(rng, t, shape)
    return Program(tile.transpose, [a, a], [a.T], [t])


@program(EVERY)
def concat(rng, t):
    a, b = values(rng, t, (ROWS, 96)), values(rng, t)
    return Program(tile.concat, [a, b], [np.hstack([a, b])], [t])


@program(EVERY)
def tri(rng, t):
    expected = np.tri(*SHAPE, 70).astype(DTYPES[t])
    return Program(lambda y: tile.tri(70, y), [], [expected], [t])


@program(EVERY)
def fillpad(rng, t):
    a = values(rng, t, (ROWS, 45))
    return Program(tile.fillpad, [a], [np.pad(a, [(0, 0), (0, 19)])], [t], pad="Zero")


def records(scores, indices):
    """Scores in falling order, each in 4 bytes with its index in the next 4."""
    order = np.argsort(-scores.astype(np.float64), axis=-1, kind="stable")
    bits = scores.view(f"u{scores.itemsize}").astype(np.uint32)
    pairs = [np.take_along_axis(each, order, axis=-1) for each in (bits, indices)]
    return np.stack(pairs, axis=-1).view(scores.dtype)


def scored(rng, t, shape):
    scores = np.round(values(rng, t, shape)) + np.array(0.5, DTYPES[t])  # with ties
    return scores, np.arange(scores.size, dtype=np.uint32).reshape(shape)


@program(FLOATS)
def sort32(rng, t):
    scores, indices = scored(rng, t, (ROWS, 4, 32))
    inputs = [scores.reshape(ROWS, -1), indices.reshape(ROWS, -1)]
    return Program(
        tile.sort32, inputs, [records(scores, indices).reshape(ROWS, -1)], [t, "ui32", t]
    )


@program(FLOATS)
def mrgsort(rng, t):
    scores, indices = scored(rng, t, (8, 32))
    runs = records(scores, indices).reshape(1, -1)
    expected = records(scores.reshape(2, -1), indices.reshape(2, -1)).reshape(1, -1)

    def body(x, y):
        tile.mrgsort(x, y, pto.const(runs.size // 8, dtype=pto.i32))

    return Program(body, [runs], [expected], [t])


@program("f4e2m1x2")
def to_4_bits(rng, t):
    a = values(rng, "bf16", (ROWS, 320))
    codes = a.astype(ml_dtypes.float4_e2m1fn).view(np.uint8)
    return Program(tile.cvt, [a], [codes[:, ::2] | codes[:, 1::2] << 4], ["bf16", t])


@program("ui32")
def random(rng, t):
    """Philox 4x32 with ten rounds."""
    key, start, word = [1, 2], [5, 6, 7, 8], 2**32 - 1
    state = np.array(start, np.uint64)[:, None].repeat(128, axis=1)
    state[0] += np.arange(128, dtype=np.uint64)
    for turn in range(10):
        p, q = state[0] * 0xD2511F53, state[2] * 0xCD9E8D57
        k0, k1 = (key[0] + turn * 0x9E3779B9) & word, (key[1] + turn * 0xBB67AE85) & word
        state = np.array([q >> 32 ^ state[1] ^ k0, q & word, p >> 32 ^ state[3] ^ k1, p & word])

    def body(y):
        tile.random(*(pto.const(each, dtype=pto.i32) for each in key + start), y)

    return Program(body, [], [state.T.reshape(2, 256).astype(np.uint32)], [t])
