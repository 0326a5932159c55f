"""Faults of PyPTO 0.2.0. The simulator shows them, and no NPU has confirmed them."""

import numpy as np

from cases._matrices import small, times
from cases._pypto import kernel
from harness import Close, Launch, Out, case

TAGS = ["pypto"]


def ours(arch, name):
    return kernel(arch, "pypto_bugs", name)


def sigmoid(rng, arch, rows):
    x = rng.uniform(-4, 4, (rows, 64)).astype("float32")
    return Launch(
        ours(arch, "sigmoid"),
        x,
        Out("y", x.shape, x.dtype),
        reference=lambda: 1 / (1 + np.exp(-x.astype("float64"))),
        tolerance=Close(rtol=1e-5),
    )


@case(tags=TAGS)
def sigmoid_of_a_whole_tile(rng, arch):
    return sigmoid(rng, arch, 8)


@case(tags=[*TAGS, "tail", "sim-only"], known=("out-of-bounds", "sigmoid loses the valid shape"))
def sigmoid_of_a_tail_tile(rng, arch):
    return sigmoid(rng, arch, 5)


OPS = {"sign": np.sign, "round": np.rint, "hypot": lambda twice: np.hypot(twice, twice / 2)}


@case(params={"op": list(OPS)}, tags=TAGS, known=("mismatch", "the op overwrites its input"))
def input_used_again(rng, arch, op):
    x = rng.uniform(-4, 4, (8, 64)).astype("float32")
    twice = 2 * x.astype("float64")
    return Launch(
        ours(arch, f"{op}_plus_input"),
        x,
        Out("y", x.shape, x.dtype),
        reference=lambda: OPS[op](twice) + twice,
        tolerance=Close(atol=1e-5),
    )


def is_finite(rng, arch, planes):
    x = rng.choice([1, np.inf, np.nan], (planes, 8, 8)).astype("float32")
    y = Out("y", x.shape, "bool")
    return Launch(ours(arch, "is_finite"), x, y, reference=lambda: np.isfinite(x))


@case(tags=TAGS)
def isfinite_of_one_plane(rng, arch):
    return is_finite(rng, arch, 1)


@case(tags=TAGS, known=("mismatch", "isfinite steps through float32 by the wrong stride"))
def isfinite_of_two_planes(rng, arch):
    return is_finite(rng, arch, 2)


def matmul_with_bias(rng, arch, k):
    a, b, bias = (small(rng, shape, "float32") for shape in [(32, k), (k, 16), (1, 16)])
    c = Out("c", (32, 16), "float32")
    return Launch(
        ours(arch, "matmul_with_bias"), a, b, bias, c, reference=lambda: times(a, b) + bias
    )


@case(tags=TAGS)
def bias_with_whole_blocks_of_k(rng, arch):
    return matmul_with_bias(rng, arch, 32)


@case(
    tags=TAGS,
    known=(("mismatch", "uninitialised-read"), "a product with a bias lacks SetKAligned"),
)
def bias_with_half_a_block_of_k(rng, arch):
    return matmul_with_bias(rng, arch, 24)
