"""A case for each step of the layer. Its reference is that step of layer_numpy.py, in float64."""

from collections.abc import Callable
from typing import Any

import layer_kernels as kernels
import layer_numpy as model
import numpy as np
from layer_numpy import CACHE, GROUP, HEADS, HIDDEN, KV_HEADS, LENGTH, TOKENS, WEIGHTS, WIDTH, Array

from harness import Close, Launch, Out, Scratch, case, seeded

CUBE_CORES, VECTOR_CORES = 24, 48
ONE_STEP = 2**-7  # of bfloat16


def drawn(rng: np.random.RandomState, *shape: int) -> Array:
    return seeded(rng.randint(2**31), shape, "bfloat16")


def compared(function: Callable[..., Array], *inputs: Array, atol: float) -> dict[str, Any]:
    """`atol` is for results near zero, in which float32 sums have cancelled."""
    return {
        "reference": lambda: function(*(each.astype("float64") for each in inputs)),
        "tolerance": Close(rtol=ONE_STEP, atol=atol),
    }


@case(params={"before": ["attention", "mlp"]})
def rms_norm(rng, arch, before):
    x, weight = drawn(rng, TOKENS, HIDDEN), drawn(rng, HIDDEN)
    kernel, y = kernels.rms_norm(arch, x.shape), Out("y", x.shape, x.dtype)
    return Launch(kernel, x, weight, y, grid=2, **compared(model.rms_norm, x, weight, atol=0))


@case(params={"name": ["q", "k", "v", "gate", "up"]})
def projection(rng, arch, name):
    depth, cols = WEIGHTS[name]
    x, w = drawn(rng, TOKENS, depth), drawn(rng, depth, cols)
    kernel, y = kernels.projection(arch, (TOKENS, depth, cols)), Out("y", (TOKENS, cols), x.dtype)
    return Launch(kernel, x, w, y, grid=CUBE_CORES, **compared(np.matmul, x, w, atol=1e-4))


@case(params={"heads": [HEADS, KV_HEADS]})
def norm_and_rope(rng, arch, heads):
    x, weight = drawn(rng, TOKENS, heads, WIDTH), drawn(rng, WIDTH)
    angles = rng.uniform(0, 2 * np.pi, (TOKENS, WIDTH // 2))
    inputs = x, weight, np.cos(angles).astype("float32"), np.sin(angles).astype("float32")

    def reference(x, weight, cos, sin):
        return model.rope(model.rms_norm(x, weight), cos, sin)

    kernel, y = kernels.norm_and_rope(arch, TOKENS, heads, WIDTH), Out("y", x.shape, x.dtype)
    return Launch(kernel, *inputs, y, grid=VECTOR_CORES, **compared(reference, *inputs, atol=1e-6))


@case
def attention(rng, arch):
    q, keys, values = drawn(rng, TOKENS, HEADS * WIDTH), drawn(rng, *CACHE), drawn(rng, *CACHE)
    sizes, shape = (TOKENS * KV_HEADS, GROUP, LENGTH, WIDTH), (TOKENS * HEADS, LENGTH)
    scores, weights = Scratch("scores", shape, "float32"), Scratch("weights", shape, q.dtype)
    y = Out("y", q.shape, q.dtype)
    # The kernels round each weight to bfloat16, and the reference does not.
    check = compared(model.attention, q, keys, values, atol=1e-3)
    return [
        Launch(kernels.scores(arch, *sizes), q, keys, scores, grid=CUBE_CORES),
        Launch(kernels.softmax(arch, shape, WIDTH**-0.5), scores, weights, grid=VECTOR_CORES),
        Launch(kernels.weighted_values(arch, *sizes), weights, values, y, grid=CUBE_CORES, **check),
    ]


@case(params={"name": ["output", "down"]})
def projection_and_residual(rng, arch, name):
    depth, cols = WEIGHTS[name]
    x, w, residual = drawn(rng, TOKENS, depth), drawn(rng, depth, cols), drawn(rng, TOKENS, cols)
    sums, y = Scratch("sums", residual.shape, "float32"), Out("y", residual.shape, x.dtype)
    kernel = kernels.projection(arch, (TOKENS, depth, cols), "float32")
    check = compared(lambda x, w, residual: x @ w + residual, x, w, residual, atol=1e-4)
    return [
        Launch(kernel, x, w, sums, grid=CUBE_CORES),
        Launch(kernels.add_residual(arch, residual.shape), sums, residual, y, grid=8, **check),
    ]


@case
def swiglu(rng, arch):
    gate, up = (drawn(rng, TOKENS, model.INTERMEDIATE) for _ in range(2))
    kernel, y = kernels.swiglu(arch, gate.shape), Out("y", gate.shape, gate.dtype)
    return Launch(kernel, gate, up, y, grid=24, **compared(model.swiglu, gate, up, atol=0))
