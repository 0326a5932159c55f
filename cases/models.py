"""Whole kernels of a transformer layer, in which ptoas places the tiles and orders the pipes."""

import numpy as np

from cases._data import exact, round_up, values
from cases._matrices import needs_a5, placed, small, times
from harness import Close, Launch, Out, Scratch, case, skip
from kernels import layers, models
from kernels.cube_tiles import Tensor

TAGS = ["model"]
SIZES = [
    {"shape": (1, 1), "cores": 1},
    {"shape": (19, 77), "cores": 2},
    {"shape": (16, 1024), "cores": 3},
]
# Rounding a difference of up to 16 moves its exp by 8 ulps; the sums and the division add a few.
SOFTMAX_ERROR = 32 * 2.0**-23
ATTENTION_SIZES = [{"rows": m, "length": n} for m, n in [(1, 9), (19, 77), (32, 128)]]


def softmax_of(scores):
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


@case(params=[row | {"offset": offset} for row in SIZES for offset in (0, -1000)], tags=TAGS)
def softmax(rng, arch, shape, cores, offset):
    x = values(rng, shape, "float32") + np.float32(offset)
    mask = np.where(np.arange(shape[1]) % 5 == 4, -np.inf, 0).astype("float32")
    return Launch(
        models.softmax(arch, shape),
        x,
        mask,
        Out("y", shape, "float32"),
        grid=cores,
        reference=lambda: softmax_of(exact(x) + mask),
        tolerance=Close(rtol=SOFTMAX_ERROR),
    )


@case(params=SIZES, tags=TAGS)
def rms_norm(rng, arch, shape, cores):
    x, weight = values(rng, shape, "float32"), values(rng, shape[1:], "float32")
    x[-1] *= 2.0**-12  # so that epsilon counts
    return Launch(
        models.rms_norm(arch, shape, 1e-6),
        x,
        weight,
        Out("y", shape, "float32"),
        grid=cores,
        reference=lambda: x / np.sqrt((exact(x) ** 2).mean(1, keepdims=True) + 1e-6) * weight,
        tolerance=Close(rtol=8 * 2.0**-23),  # a sum of positive terms, then five roundings
    )


@case(params={"S": [2, 9, 16]}, tags=[*TAGS, "tail"])
def interleaved_rope(rng, arch, S):
    """In float32, step by step: that is exact."""
    x = values(rng, (4, S, 64), "float32")
    angles = np.arange(S)[:, None] * 10000 ** (-np.arange(32) / 32)
    cos, sin = (np.round(f(angles), 4).astype("float32") for f in (np.cos, np.sin))

    def reference():
        even, odd = x[..., ::2], x[..., 1::2]
        return np.stack([even * cos - odd * sin, odd * cos + even * sin], -1).reshape(x.shape)

    kernel, y = models.rope(arch, x.shape), Out("y", x.shape, x.dtype)
    return Launch(kernel, x, cos, sin, y, grid=len(x), reference=reference)


@case(params={"length": [1, 77, 256]}, tags=TAGS)
def attention_step(rng, arch, length):
    """The scores are exact, and the values positive, so that no sum cancels."""
    q, k = ((rng.randint(-8, 9, (4, 64, n)) / 4).astype("float32") for n in (1, length))
    v = values(rng, k.shape, "float32", "positive")

    def reference():
        return (softmax_of((exact(q) * k).sum(1, keepdims=True) / 8) * v).sum(2)

    kernel, y = models.attention_step(arch, 4, length, 64), Out("y", (4, 64), "float32")
    return Launch(
        kernel, q, k, v, y, grid=4, reference=reference, tolerance=Close(rtol=SOFTMAX_ERROR)
    )


def padded(matrix, unit=16):
    """In a tensor of whole fractals, as the cube takes it."""
    return placed(matrix, Tensor(tuple(round_up(size, unit) for size in matrix.shape)))


def attention_buffers(rng, rows, length):
    """Nothing writes the padding of the scores, the weights or y."""
    q, k = (small(rng, shape, "float16") / 2 for shape in ((rows, 64), (64, length)))
    v = values(rng, (length, 64), "float16", "positive")
    m, n = round_up(rows, 16), round_up(length, 16)
    scores, weights = Scratch("scores", (m, n), "float32"), Scratch("weights", (m, n), "float16")
    y = Out("y", (m, 64), "float32", where=np.arange(m)[:, None] < rows)
    checks = {
        "reference": lambda: padded(softmax_of(times(q, k) / 8) @ exact(v)),
        # The scores are exact, the weights are rounded to float16, and no sum cancels.
        "tolerance": Close(rtol=2.0**-11 + 2 * SOFTMAX_ERROR),
    }
    return (padded(q), padded(k), padded(v), scores, weights, y), checks


@case(params=ATTENTION_SIZES, tags=[*TAGS, "tail"])
def attention_in_three_launches(rng, arch, rows, length):
    (q, k, v, scores, weights, y), checks = attention_buffers(rng, rows, length)
    first, second = (rows, 64, length), (rows, length, 64)
    return [
        Launch(layers.product(arch, "float16", first), q, k, scores, *first),
        Launch(layers.attention_weights(arch, rows, length, 64), scores, weights, grid=2),
        Launch(layers.product(arch, "float16", second), weights, v, y, *second, **checks),
    ]


def mixed_attention(rng, arch, rows, length, **options):
    (q, k, v, *shared, y), checks = attention_buffers(rng, rows, length)
    kernel = layers.mixed_attention(arch, rows, length, 64, **options)
    return Launch(kernel, q, k, v, *shared, *shared, y, rows, length, **checks)


@case(params=ATTENTION_SIZES, tags=[*TAGS, "tail"])
def attention_in_a_mixed_kernel(rng, arch, rows, length):
    needs_a5(arch, "flags within a block")
    return mixed_attention(rng, arch, rows, length)


@case(params=ATTENTION_SIZES, tags=[*TAGS, "tail", "sim-only"])
def attention_in_a_mixed_kernel_of_a3(rng, arch, rows, length):
    """On a card its barriers need the address for `pto.set_ffts`, which no launch passes."""
    if arch != "a3":
        skip("a5 has flags within a block")
    return mixed_attention(rng, arch, rows, length)


@case(
    tags=[*TAGS, "sim-only"],
    known=("illegal-op", "ptoas orders two sections with flags on a pipe that the core lacks"),
)
def sections_that_share_a_pointer(rng, arch):
    needs_a5(arch, "flags within a block")
    return mixed_attention(rng, arch, 1, 9, own_pointers=False)


@case(params={"sizes": [(32, 64, 64), (19, 250, 121)]}, tags=[*TAGS, "tail"])
def quantised_matmul_and_norm(rng, arch, sizes):
    """int8 times int8, scaled for each column, and then RMSNorm."""
    m, k, n = sizes
    a, b = values(rng, (m, k), "int8"), values(rng, (k, n), "int8")
    scales, weight = values(rng, (n,), "float32", "positive") / 4096, values(rng, (n,), "float32")
    sums = Scratch("sums", (round_up(m, 32), round_up(n, 32)), "int32")

    def reference():
        x = times(a, b) * scales
        return x / np.sqrt((x**2).mean(1, keepdims=True) + 1e-6) * weight

    norm, y = layers.scaled_norm(arch, (m, n), 1e-6), Out("y", (m, n), "float32")
    error = Close(rtol=10 * 2.0**-23)  # as in rms_norm, after one more rounding
    return [
        Launch(layers.product(arch, "int8", sizes), padded(a, 32), padded(b, 32), sums, *sizes),
        Launch(norm, sums, scales, weight, y, grid=2, reference=reference, tolerance=error),
    ]
