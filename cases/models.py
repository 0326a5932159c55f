"""Whole kernels of a transformer layer, in which ptoas places the tiles and orders the pipes."""

import numpy as np

from cases._data import exact, values
from harness import Close, Launch, Out, case
from kernels import models

TAGS = ["model"]
SIZES = [
    {"shape": (1, 1), "cores": 1},
    {"shape": (19, 77), "cores": 2},
    {"shape": (16, 1024), "cores": 3},
]
# Rounding a difference of up to 16 moves its exp by 8 ulps; the sums and the division add a few.
SOFTMAX_ERROR = 32 * 2.0**-23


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
