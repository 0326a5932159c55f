"""Micro-ops on registers, with masks that change from lane to lane and from round to round."""

from fractions import Fraction

import numpy as np
import pytest
from registers import ROUNDS, Scope, mask, size, vreg


@pytest.fixture
def k():
    return Scope()


def zeroed(flags, array):
    return np.where(flags, array, np.zeros((), array.dtype))


def leading(array, lanes):
    return np.pad(array, [(0, 0), (0, lanes - array.shape[1])])


def every_round(row, dtype):
    return np.tile(np.array(row).astype(dtype), (ROUNDS, 1))


@pytest.mark.parametrize("t", ["f32", "f16", "bf16", "i16", "ui32"])
def test_inactive_lanes_become_zero(k, t):
    a, b, (flags, some) = k.random(t), k.random(t), k.some(t)
    x, y = k.load(t, a), k.load(t, b)
    for name, function in [("vsub", np.subtract), ("vmul", np.multiply), ("vmin", np.minimum)]:
        k.expect(k.op(name, x, y, some, to=x.type), zeroed(flags, function(a, b)))
    k.expect(k.op("vadd", x, y, k.first(t, 5), to=x.type), leading((a + b)[:, :5], a.shape[1]))
    k.expect(k.op("vsel", x, y, some, to=x.type), np.where(flags, a, b))
    k.expect_bits(k.op("vcmp", x, y, some, to=some.type, cmp_mode="le"), flags & (a <= b))
    assert k.check().batched


@pytest.mark.parametrize(("t", "dtype"), [("f32", np.float32), ("f16", np.float16)])
def test_zeros_and_nans_have_the_bits_of_the_hardware(k, t, dtype):
    a = every_round([0.0, -0.0, np.nan, 1, np.inf, -0.0], dtype)
    b = every_round([-0.0, 0.0, 1, -np.nan, np.inf, -0.0], dtype)
    x, y, six = k.load(t, a), k.load(t, b), k.first(t, 6)
    sign, infinity = (int(np.array(v, dtype).view(f"u{size(t)}")) for v in (-0.0, np.inf))
    nan = sign - 1
    for name, bits in [
        ("vmax", [0, 0, nan, nan, infinity, sign]),
        ("vmin", [sign, sign, nan, nan, infinity, sign]),
        ("vsub", [0, sign, nan, nan, nan, 0]),
    ]:
        k.expect(k.op(name, x, y, six, to=x.type), every_round(bits, f"u{size(t)}"))
    two = k.first(t, 2)
    k.expect(k.op("vcmax", y, two, to=x.type), every_round([0], f"u{size(t)}"))
    k.expect(k.op("vcmin", x, two, to=x.type), every_round([sign], f"u{size(t)}"))
    k.expect(k.op("vcmax", y, six, to=x.type), every_round([nan, 3], f"u{size(t)}"))
    k.check()


def fused(a, b, c):
    """In exact arithmetic: the nearest of the float next to it and that float's neighbours."""

    def one(x, y, z):
        exact = Fraction(float(x)) * Fraction(float(y)) + Fraction(float(z))
        near = a.dtype.type(float(exact))
        around = [near, *np.nextafter(near, np.array([-np.inf, np.inf], a.dtype))]
        return min(around, key=lambda each: abs(Fraction(float(each)) - exact))

    triples = zip(*(each.ravel() for each in np.broadcast_arrays(a, b, c)), strict=True)
    return np.array([one(*triple) for triple in triples]).reshape(a.shape)


@pytest.mark.parametrize("t", ["f32", "f16"])
def test_fused_ops_round_once(k, t):
    a, b, c = k.random(t), k.random(t), k.random(t)
    if t == "f32":  # a tie that only the addend breaks, and float64 would lose it
        a[:, 0], b[:, 0], c[:, 0] = 1 + 2.0**-12, 1 + 2.0**-12, 2.0**-80
    x, y, z, every = k.load(t, a), k.load(t, b), k.load(t, c), k.first(t)
    expected = fused(a, b, c)
    k.expect(k.op("vmula", z, x, y, every, to=x.type), expected)
    k.expect(k.op("vmadd", x, y, z, every, to=x.type), expected)
    k.expect(k.op("vaxpy", x, z, k.constant(1.5, t), every, to=x.type), fused(a, 1.5, c))
    k.check()


def test_carries_and_wide_products(k):
    a, b, (flags, some), (ins, carry) = (
        k.random("ui32"),
        k.random("ui32"),
        *map(k.some, ["i32"] * 2),
    )
    b[:, ::3] = a[:, ::3]
    x, y, wide_a, wide_b = k.load("ui32", a), k.load("ui32", b), a.astype(int), b.astype(int)
    for name, operands, exact in [
        ("vaddc", [], wide_a + wide_b),
        ("vaddcs", [carry], wide_a + wide_b + ins),
        ("vsubc", [], wide_a - wide_b),
        ("vsubcs", [carry], wide_a - wide_b - 1 + ins),
    ]:
        low, carried = k.op(name, x, y, *operands, some, to=[x.type, some.type])
        k.expect(low, zeroed(flags, exact.astype(np.uint32)))
        k.expect_bits(carried, flags & (exact >= (0 if "sub" in name else 2**32)))
    for t, dtype in [("ui32", np.uint32), ("i32", np.int32)]:
        exact = a.view(dtype).astype(object) * b.view(dtype).astype(object)
        halves = k.op("vmull", k.load(t, a), k.load(t, b), some, to=[vreg(t)] * 2)
        for half, part in zip(halves, (exact, exact >> 32), strict=True):
            k.expect(half, zeroed(flags, (part % 2**32).astype(np.uint32)))
    assert k.check().batched


def test_shifts_past_the_width(k):
    a, counts = k.random("i16"), k.random("i16", low=0, high=300)
    x, by, every = k.load("i16", a), k.load("si16", counts), k.first("i16")
    exact, shifts = a.astype(object), counts.astype(object)
    k.expect(k.op("vshr", x, by, every, to=x.type), (exact >> shifts).astype(np.int16))
    k.expect(k.op("vshl", x, by, every, to=x.type), ((exact << shifts) % 65536).astype(np.uint16))
    k.check()


def tree_sum(terms):
    half = terms.shape[-1] // 2
    return tree_sum(terms[..., :half]) + tree_sum(terms[..., half:]) if half else terms[..., 0]


@pytest.mark.parametrize("t", ["f32", "f16", "i32"])
def test_reductions(k, t):
    a, (flags, some) = k.random(t), k.some(t)
    x, lanes, terms = k.load(t, a), a.shape[1], zeroed(flags, a)
    for name, groups in [("vcadd", 1), ("vcgadd", 8), ("vcpadd", lanes // 2)][: 2 + (t != "i32")]:
        sums = tree_sum(terms.reshape(ROUNDS, groups, -1))
        k.expect(k.op(name, x, some, to=x.type), leading(sums, lanes))
    limits = (-(2**31), 2**31 - 1) if t == "i32" else (-np.inf, np.inf)
    for name, neutral in zip(("max", "min"), limits, strict=True):
        candidates = np.where(flags, a, neutral).astype(a.dtype)
        best = getattr(candidates, name)(axis=1, keepdims=True)
        index = (candidates == best).argmax(axis=1, keepdims=True).astype(f"u{a.itemsize}")
        pair = np.hstack([best.view(index.dtype), index])
        k.expect(k.op(f"vc{name}", x, some, to=x.type), leading(pair, lanes))
        blocks = getattr(candidates.reshape(ROUNDS, 8, -1), name)(axis=2)
        k.expect(k.op(f"vcg{name}", x, some, to=x.type), leading(blocks, lanes))
        value, matches = k.op(f"vcb{name}", x, some, to=[x.type, some.type])
        k.expect(value, leading(best, lanes))
        k.expect_bits(matches, flags & (a == best))
    assert k.check().batched


def test_narrow_sums_widen_and_histograms_count(k):
    a, samples, bins = k.random("i16"), k.random("ui8"), k.random("ui16", high=1000)
    total = k.op("vcadd", k.load("i16", a), k.first("i16"), to=vreg("i32"))
    k.expect(total, leading(a.sum(axis=1, keepdims=True, dtype=np.int32), 64))
    flags, some = k.some("ui8")
    x, start = k.load("ui8", samples), k.load("ui16", bins)
    for name, test in [("dhistv2", np.equal), ("chistv2", np.less_equal)]:
        counts = (test(samples[..., None], np.arange(256)) & flags[..., None]).sum(1, np.uint16)
        for half, part in enumerate(np.hsplit(counts, 2)):
            k.expect(
                k.op(name, start, x, some, k.constant(half, "i32"), to=start.type), bins + part
            )
    assert k.check().batched


@pytest.mark.parametrize("t", ["i8", "i16", "i32"])
def test_rearrangement(k, t):
    a, b, (flags, some) = k.random(t), k.random(t), k.some(t)
    x, y, lanes = k.load(t, a), k.load(t, b), a.shape[1]
    woven, both = np.stack([a, b], axis=2).reshape(ROUNDS, -1), np.hstack([a, b])
    for name, halves in [
        ("vintlv", np.hsplit(woven, 2)),
        ("vdintlv", [both[:, ::2], both[:, 1::2]]),
    ]:
        for result, expected in zip(k.op(name, x, y, to=[x.type] * 2), halves, strict=True):
            k.expect(result, expected)
    k.expect(k.op("vselr", x, y, to=x.type), np.take_along_axis(a, b.astype(int) % lanes, axis=1))
    kept = [leading(row[None, chosen], lanes) for row, chosen in zip(a, flags, strict=True)]
    k.expect(k.op("vsqz", x, some, to=x.type), np.vstack(kept))
    k.expect(k.op("vusqz", x, some, to=x.type), (flags.cumsum(axis=1) - flags).astype(a.dtype))
    k.expect(k.op("vdup", x, some, to=x.type, position="HIGHEST"), zeroed(flags, a[:, -1:]))
    k.expect(k.op("vci", k.constant(-3, t), to=x.type), every_round(np.arange(lanes) - 3, a.dtype))
    assert k.check().batched


def test_packing_and_unpacking(k):
    a = k.random("i16")
    x, upper = k.load("i16", a), k.constant(1)
    k.expect(k.op("vsunpack", x, upper, to=vreg("i32")), a[:, 64:].astype(np.int32))
    k.expect(k.op("vzunpack", x, upper, to=vreg("i32")), a[:, 64:].astype(np.int32) & 0xFFFF)
    packed = k.op("vpack", x, to=vreg("ui8"), part="HIGHER")
    k.expect(packed, np.hstack([np.zeros_like(a), a]).astype(np.uint8))
    k.check()


def test_predicate_patterns(k):
    lane = np.arange(128)
    patterns = {"ALLF": lane < 0, "H": lane < 64, "Q": lane < 32, "VL3": lane < 3}
    for name, flags in (patterns | {"M3": lane % 3 == 0, "M4": lane % 4 == 0}).items():
        k.expect_bits(k.op("pge_b16", to=mask("i16"), pattern=f"PAT_{name}"), flags)
    tail = k.op("pltm_b16", k.constant(2, "i16"), k.constant(300, "i32"), to=mask("i16"))
    k.expect_bits(tail, lane < 44)
    k.expect_bits(k.first("i16", -5), lane >= 0)
    k.check()


def test_predicate_logic_and_rearrangement(k):
    (a, x), (b, y), (c, z) = (k.some("i8") for _ in range(3))
    for name, flags in [("pand", a & b & c), ("por", (a | b) & c), ("pxor", (a ^ b) & c)]:
        k.expect_bits(k.op(name, x, y, z, to=x.type), flags)
    k.expect_bits(k.op("psel", x, y, z, to=x.type), np.where(c, a, b))
    k.expect_bits(k.op("pnot", x, z, to=x.type), ~a & c)
    k.expect_bits(k.op("ppack", x, to=x.type, part="LOWER"), leading(a[:, ::2], 256))
    k.expect_bits(k.op("punpack", x, to=x.type, part="HIGHER"), a[:, 128:])
    wide = [k.op("pbitcast", each, to=mask("i32")) for each in (x, y)]
    groups = [each.reshape(ROUNDS, 64, 4) for each in (a, b)]
    k.expect_bits(
        k.op("pintlv_b32", *wide, to=[mask("i32")] * 2)[1],
        np.stack(groups, axis=2)[:, 32:].reshape(ROUNDS, 256),
    )
    k.expect_bits(
        k.op("pdintlv_b32", *wide, to=[mask("i32")] * 2)[1],
        np.hstack(groups)[:, 1::2].reshape(ROUNDS, 256),
    )
    assert k.check().batched


def placed(array, ratio, part):
    lanes = np.zeros((ROUNDS, array.shape[1] * ratio), array.dtype)
    lanes[:, part::ratio] = array
    return lanes


def test_conversions_use_their_part_and_the_mask_of_the_source(k):
    wide, narrow = k.random("f32"), k.random("f16")
    (flags, some), (narrow_flags, narrow_some) = k.some("f32"), k.some("f16")
    x, y, modes = k.load("f32", wide), k.load("f16", narrow), {"rnd": "R", "sat": "SAT"}
    halves = k.op("vcvt", x, some, to=y.type, part="ODD", **modes)
    k.expect(halves, placed(zeroed(flags, wide.astype(np.float16)), 2, 1))
    odd = zeroed(narrow_flags, narrow)[:, 1::2].astype(np.float32)
    k.expect(k.op("vcvt", y, narrow_some, to=x.type, part="ODD"), odd)
    k.expect(
        k.op("vcvt", y, k.first("f16", 7), to=x.type, part="ODD"),
        leading(narrow[:, 1:7:2].astype(np.float32), 64),
    )
    whole = k.random("i32", low=-100, high=400)
    small = k.op("vcvt", k.load("i32", whole), some, to=vreg("ui8"), sat="SAT", part="P2")
    k.expect(small, placed(zeroed(flags, whole.clip(0, 255).astype(np.uint8)), 4, 2))
    other = k.random("f16")
    difference = (narrow.astype(np.float32) - other)[:, ::2].astype(np.float64)
    power = k.op("vexpdif", y, k.load("f16", other), k.first("f16"), to=x.type, part="EVEN")
    k.expect(power, np.exp(difference).astype(np.float32))
    ties = k.load("f32", every_round([1024.5, -1024.5], np.float32))
    two = k.constant(2.0, "f32")
    scaled = k.op("vmulscvt", ties, two, k.first("f32", 2), to=y.type, rnd="A", part="EVEN")
    k.expect(scaled, every_round([2050, 0, -2050, 0], np.float16))
    assert k.check().batched


def test_4_bit_floats_go_in_pairs(k):
    codes = k.random("ui8")
    sizes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    pairs = np.stack([codes[:, 1::4] % 16, codes[:, 1::4] // 16], axis=2).reshape(ROUNDS, 128)
    t = "!pto.f4E2M1x2"
    wide = k.op("vcvt", k.load(t, codes), k.first(t), to=vreg("bf16"), part="P1")
    k.expect(wide, np.r_[sizes, -sizes][pairs].astype(k.random("bf16").dtype))
    back = k.op("vcvt", wide, k.first("bf16"), to=vreg(t), rnd="R", part="P3")
    k.expect(back, placed(codes[:, 1::4], 4, 3))
    assert k.check().batched
