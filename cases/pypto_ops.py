"""PyPTO's compiler: tails, views and assembles, reductions, products, branches and workspace.

The kernels work in views of 16 by 64. The data are small whole numbers, so sums are exact.
"""

import numpy as np

from cases._matrices import small, times
from cases._pypto import kernel
from harness import Close, InOut, Launch, Out, case

TAGS = ["pypto"]


def ours(arch, name):
    return kernel(arch, "pypto_ops", name)


def numbers(rng, *shape, dtype="float32"):
    return rng.randint(-999, 1000, shape).astype(dtype)


@case(params={"rows": [1, 9, 16, 33], "cols": [1, 33, 64, 135]}, tags=[*TAGS, "tail"])
def tails_on_two_axes(rng, arch, rows, cols):
    x, y = numbers(rng, rows, cols), numbers(rng, rows, cols)
    return Launch(ours(arch, "add"), x, y, Out("z", x.shape, x.dtype), reference=lambda: x + y)


@case(params={"planes": [4, 5], "rows": [8, 11], "cols": [32, 37]}, tags=[*TAGS, "tail"])
def tails_on_three_axes(rng, arch, planes, rows, cols):
    x = numbers(rng, planes, rows, cols, dtype="float16")
    y = Out("y", x.shape, "float32")
    return Launch(ours(arch, "widen"), x, y, reference=lambda: 2 * x.astype("float32"))


WINDOWS = {  # the corner in x, the corner in y, and the shape
    "whole": (0, 0, 0, 0, 16, 64),
    "one": (7, 9, 19, 69, 1, 1),
    "row": (23, 3, 0, 6, 1, 64),
    "column": (2, 79, 4, 0, 16, 1),
    "inside": (3, 5, 2, 11, 9, 33),
    "corner": (13, 41, 9, 31, 11, 39),
}


@case(params={"window": list(WINDOWS)}, tags=[*TAGS, "view"])
def view_and_assemble(rng, arch, window):
    x, y = numbers(rng, 24, 80), numbers(rng, 20, 70)
    from_row, from_col, row, col, rows, cols = WINDOWS[window]

    def reference():
        expected = y.copy()
        part = x[from_row : from_row + rows, from_col : from_col + cols]
        expected[row : row + rows, col : col + cols] = part + 1
        return expected

    given = np.array(WINDOWS[window], "int32")
    return Launch(ours(arch, "copy_window"), x, given, InOut("y", y), reference=reference)


@case(params={"rows": [1, 16, 35]}, tags=[*TAGS, "view"])
def swap_halves(rng, arch, rows):
    x = numbers(rng, rows, 64) + 0.5
    y = Out("y", x.shape, x.dtype)
    return Launch(
        ours(arch, "swap_halves"), x, y, reference=lambda: np.hstack([-x[:, 32:], x[:, :32]])
    )


@case(params={"rows": [1, 16, 27], "cols": [1, 37, 64]}, tags=[*TAGS, "reduction"])
def reduce_rows(rng, arch, rows, cols):
    x = numbers(rng, rows, cols)
    return Launch(
        ours(arch, "reduce_rows"),
        x,
        Out("sums", (rows, 1), x.dtype),
        Out("maxima", (rows, 1), x.dtype),
        reference=lambda: {"sums": x.sum(1, keepdims=True), "maxima": x.max(1, keepdims=True)},
    )


@case(params={"rows": [1, 11, 16], "cols": [64, 101]}, tags=[*TAGS, "reduction"])
def reduce_columns(rng, arch, rows, cols):
    x = numbers(rng, rows, cols)
    return Launch(
        ours(arch, "reduce_columns"),
        x,
        Out("sums", (1, cols), x.dtype),
        Out("minima", (1, cols), x.dtype),
        reference=lambda: {"sums": x.sum(0, keepdims=True), "minima": x.min(0, keepdims=True)},
    )


@case(params={"rows": [3, 20], "cols": [21, 64]}, tags=[*TAGS, "reduction"])
def softmax(rng, arch, rows, cols):
    x = small(rng, (rows, cols), "float32")

    def reference():
        powers = np.exp(x.astype("float64"))
        return powers / powers.sum(1, keepdims=True)

    # Each of at most 64 additions, the exp and the division may round by 2**-24.
    tolerance = Close(rtol=4e-6, atol=0)
    y = Out("y", x.shape, x.dtype)
    return Launch(ours(arch, "softmax"), x, y, reference=reference, tolerance=tolerance)


@case(params={"m": [1, 32, 45], "n": [16, 64, 83]}, tags=[*TAGS, "matmul"])
def matmul(rng, arch, m, n):
    a, b = small(rng, (m, 128), "float16"), small(rng, (128, n), "float16")
    c = Out("c", (m, n), "float32")
    return Launch(ours(arch, "matmul"), a, b, c, reference=lambda: times(a, b))


@case(params={"rows": [5, 32, 70]}, tags=[*TAGS, "matmul"])
def linear_relu(rng, arch, rows):
    x, weights = small(rng, (rows, 64), "float16"), small(rng, (48, 64), "float16")
    return Launch(
        ours(arch, "linear_relu"),
        x,
        weights,
        Out("y", (rows, 48), "float32"),
        reference=lambda: np.maximum(times(x, weights.T), 0),
    )


@case(params={"rows": [7, 32, 50]}, tags=[*TAGS, "branch"])
def first_and_last_step(rng, arch, rows):
    x = numbers(rng, rows, 64)
    step = np.arange(rows)[:, None] // 16
    added = np.select([step == 0, step == step.max()], [1, 2], 3)
    y = Out("y", x.shape, x.dtype)
    return Launch(ours(arch, "mark_ends"), x, y, reference=lambda: x + added)


@case(params={"blocks": [1, 2, 5]}, tags=[*TAGS, "branch"])
def carry_a_sum(rng, arch, blocks):
    x = numbers(rng, blocks * 16, 64)
    y = Out("y", (16, 64), x.dtype)
    return Launch(ours(arch, "sum_blocks"), x, y, reference=lambda: x.reshape(-1, 16, 64).sum(0))


@case(params={"rows": [5, 48, 53]}, tags=[*TAGS, "workspace"])
def two_passes(rng, arch, rows):
    x = numbers(rng, rows, 64)
    y = Out("y", x.shape, x.dtype)
    return Launch(ours(arch, "two_passes"), x, y, reference=lambda: 2 * (x + 1))
