"""Matrix products: types, tails, bias, gemv, K loops and the MX forms."""

import ml_dtypes
import numpy as np

from cases._matrices import check_types, needs_a5, placed, result_in, small, strips, times
from harness import Launch, Out, case
from kernels.cube import extracted_product, k_loop, product, tail_product, two_steps
from kernels.cube_explicit import microscaled, transposed_extract
from kernels.cube_tiles import Tensor, accumulator_of

DTYPES = ["float16", "bfloat16", "float32", "int8"]
FP8 = ["float8_e4m3fn", "float8_e5m2"]
FP4 = ["f4e1m2", "f4e2m1"]
PAIRS = [(dtype, dtype) for dtype in DTYPES] + [(a, b) for a in FP8 for b in FP8]
BIASES = [
    ("float16", "float32"),
    ("float16", "float16"),
    ("bfloat16", "bfloat16"),
    ("float32", "float32"),
    ("int8", "int32"),
]


def dense(m, k, n):
    return Tensor((m, k)), Tensor((k, n)), Tensor((m, n))


def whole_output(a, b, dtype):
    """The output and the reference of a @ b."""
    result = accumulator_of(dtype)
    return Out("c", (len(a), b.shape[1]), result), lambda: times(a, b).astype(result)


@case(params={"dtypes": PAIRS, "sizes": [(32, 32, 32), (48, 96, 64)]}, tags=["matmul"])
def matmul_types(rng, arch, dtypes, sizes):
    check_types(arch, *dtypes)
    m, k, n = sizes
    a, b = small(rng, (m, k), dtypes[0]), small(rng, (k, n), dtypes[1])
    c, reference = whole_output(a, b, dtypes[0])
    kernel = product(arch, (*dtypes, accumulator_of(dtypes[0])), sizes, sizes, dense(*sizes))
    return Launch(kernel, a, b, c, reference=reference)


@case(tags=["matmul"])
def matmul_hif8(rng, arch):
    needs_a5(arch, "8-bit floats")
    codes = np.array([0x00, 0x08, 0x10, 0x14, 0x20, 0x88, 0x18, 0xC0], np.uint8)
    values = np.array([0, 1, 2, 3, 4, -1, 0.5, -16])
    a, b = rng.randint(8, size=(32, 64)), rng.randint(8, size=(64, 32))
    c, reference = whole_output(values[a], values[b], "hif8")
    sizes = (32, 64, 32)
    kernel = product(arch, ("hif8", "hif8", "float32"), sizes, sizes, dense(*sizes))
    return Launch(kernel, codes[a], codes[b], c, reference=reference)


def tail(rng, arch, dtype, sizes, valid):
    (m, k, n), result, (in_a, in_b, in_c) = valid, accumulator_of(dtype), dense(*sizes)
    a, b = small(rng, (m, k), dtype), small(rng, (k, n), dtype)
    kernel = tail_product(arch, (dtype, dtype, result), sizes, dense(*sizes))
    arguments = (placed(a, in_a), placed(b, in_b), result_in(in_c, result), m, k, n)
    return Launch(kernel, *arguments, reference=lambda: placed(times(a, b), in_c, result))


@case(
    params={"dtype": DTYPES, "valid": [(17, 57, 49), (31, 63, 63), (32, 58, 64), (20, 64, 50)]},
    tags=["matmul", "tail"],
)
def matmul_tail(rng, arch, dtype, valid):
    return tail(rng, arch, dtype, (32, 64, 64), valid)


@case(params={"valid": [(1, 1, 1), (1, 16, 16), (15, 2, 7), (2, 15, 1)]}, tags=["matmul", "tail"])
def matmul_within_one_fractal(rng, arch, valid):
    return tail(rng, arch, "float16", (16, 16, 16), valid)


@case(
    params={"valid": [(16, 64, 16), (32, 32, 64)]},
    tags=["matmul", "tail", "sim-only"],
    known=(
        ("uninitialised-read", "mismatch"),
        "tmov steps through an L1 tile by its valid rows, tload by all",
    ),
)
def matmul_tail_short_of_a_fractal(rng, arch, valid):
    needs_a5(arch, "TileOps templates")
    return tail(rng, arch, "float16", (32, 64, 64), valid)


@case(
    tags=["matmul", "tail"],
    known=("mismatch", "tmov pads an 8-bit right tile to 32 columns, where mad steps by 16"),
)
def matmul_int8_odd_fractals(rng, arch):
    needs_a5(arch, "TileOps templates")
    return tail(rng, arch, "int8", (32, 64, 64), (32, 64, 48))


def accumulated(rng, arch, dtypes, sizes, valid, first):
    if dtypes[1] == "bfloat16":
        needs_a5(arch, "bias of bfloat16")
    (rows, depth, cols), (m, k, n), result = sizes, valid, accumulator_of(dtypes[0])
    in_a, in_b, in_c = dense(rows, 2 * depth, cols)
    a, b = small(rng, (m, 2 * k), dtypes[0]), small(rng, (2 * k, n), dtypes[0])
    bias = (np.arange(cols) * 3 - 40).astype(np.float32).astype(dtypes[1])
    start = bias[:n].astype(np.float64) if first.endswith("bias") else 0
    return Launch(
        two_steps(arch, *dtypes, sizes, first),
        *(placed(a, in_a), placed(b, in_b), bias, result_in(in_c, result), m, k, n),
        reference=lambda: placed(times(a, b) + start, in_c, result),
    )


@case(params={"dtype": DTYPES, "valid": [(48, 64, 32), (35, 59, 18)]}, tags=["matmul"])
def matmul_accumulate(rng, arch, dtype, valid):
    return accumulated(rng, arch, (dtype, "float32"), (48, 64, 32), valid, "matmul")


@case(params={"dtypes": BIASES, "valid": [(48, 64, 32), (35, 59, 18)]}, tags=["matmul", "bias"])
def matmul_bias(rng, arch, dtypes, valid):
    return accumulated(rng, arch, dtypes, (48, 64, 32), valid, "matmul_bias")


@case(params={"first": ["matmul", "matmul_bias"]}, tags=["matmul"])
def matmul_of_one_row(rng, arch, first):
    """The left tile stays in fractals, so the cube must not switch to its gemv mode."""
    return accumulated(rng, arch, ("float16", "float32"), (16, 64, 32), (1, 64, 32), first)


@case(params={"first": ["matmul", "matmul_bias", "gemv", "gemv_bias"]}, tags=["matmul", "tail"])
def product_of_few_columns(rng, arch, first):
    needs_a5(arch, "L0B layout that follows the valid columns")
    rows = 1 if first.startswith("gemv") else 32
    return accumulated(rng, arch, ("float16", "float32"), (rows, 256, 64), (rows, 256, 20), first)


@case(
    tags=["matmul", "bias", "sim-only"],
    known=("out-of-bounds", "tmov gives the bias's length in elements, where 32-byte blocks count"),
)
def matmul_wide_bias(rng, arch):
    needs_a5(arch, "TileOps templates")
    sizes = (16, 16, 256)
    return accumulated(rng, arch, ("float16", "float32"), sizes, sizes, "matmul_bias")


@case(params={"dtype": DTYPES, "valid": [(512, 32), (505, 19)]}, tags=["gemv"])
def gemv(rng, arch, dtype, valid):
    return accumulated(rng, arch, (dtype, "float32"), (1, 512, 32), (1, *valid), "gemv")


@case(params={"dtypes": BIASES, "valid": [(512, 32), (505, 19)]}, tags=["gemv", "bias"])
def gemv_bias(rng, arch, dtypes, valid):
    return accumulated(rng, arch, dtypes, (1, 512, 32), (1, *valid), "gemv_bias")


def looped(rng, arch, dtype, sizes, *, depth, steps, cores, buffers, order="nd"):
    m, k, n = sizes
    in_a, in_b = Tensor((m, depth)), Tensor((depth, cores * n), order)
    a, b = small(rng, (m, steps * k), dtype), small(rng, (steps * k, cores * n), dtype)
    c, reference = whole_output(a, b, dtype)
    kernel = k_loop(arch, dtype, sizes, (in_a, in_b, Tensor(c.data.shape)), buffers)
    arguments = (placed(a, in_a), placed(b, in_b), c, steps)
    return Launch(kernel, *arguments, grid=cores, reference=reference)


@case(
    params={"buffers": [1, 2], "trips": [0, 1, 2, 3, 4, 7], "cores": [1, 3]},
    tags=["matmul", "pipeline"],
)
def matmul_k_loop(rng, arch, buffers, trips, cores):
    """The first step comes before the loop, as it starts the accumulator."""
    options = {"depth": 256, "steps": trips + 1, "cores": cores, "buffers": buffers}
    return looped(rng, arch, "float16", (32, 32, 16), **options)


@case(params={"weights": ["nd", "dn"]}, tags=["matmul", "model", "nd2nz"])
def qwen3_decode_projection(rng, arch, weights):
    options = {"depth": 8192, "steps": 64, "cores": 2, "buffers": 2, "order": weights}
    return looped(rng, arch, "bfloat16", (16, 128, 64), **options)


def extracted(rng, arch, dtype, side, sizes, part, at, symmetric=False):
    (m, k, n), (rows, depth, cols), (row, step, col) = sizes, part, at
    a, b = small(rng, (m, k), dtype), small(rng, (k, n), dtype)
    b = np.maximum(b, b.T) if symmetric else b
    inner = slice(step, step + depth)
    c, reference = whole_output(a[row : row + rows, inner], b[inner, col : col + cols], dtype)
    kernel = extracted_product(arch, dtype, sizes, part, at, side)
    return Launch(kernel, a, b, c, reference=reference)


@case(params={"dtype": DTYPES, "depth": [96, 64]}, tags=["matmul", "extract"])
def extract_left(rng, arch, dtype, depth):
    return extracted(rng, arch, dtype, "left", (48, 96, 32), (48, depth, 32), (0, 0, 0))


@case(params={"dtype": DTYPES}, tags=["matmul", "extract"])
def extract_right_symmetric(rng, arch, dtype):
    sizes = (16, 64, 64)
    return extracted(rng, arch, dtype, "right", sizes, sizes, (0, 0, 0), symmetric=True)


@case(
    tags=["matmul", "extract"],
    known=("mismatch", "textract does not transpose an NZ tile into L0B, as tmov does"),
)
def extract_right(rng, arch):
    needs_a5(arch, "TileOps templates")
    return extracted(rng, arch, "float16", "right", (16, 64, 64), (16, 64, 64), (0, 0, 0))


@case(
    params={"at": [(16, 0, 0), (0, 32, 0)]},
    tags=["matmul", "extract", "sim-only"],
    known=(
        ("mismatch", "uninitialised-read", "race"),
        "textract gives offsets in elements, where fractals count",
    ),
)
def extract_left_at_offset(rng, arch, at):
    needs_a5(arch, "TileOps templates")
    return extracted(rng, arch, "float16", "left", (64, 256, 32), (32, 32, 32), at)


def transposed(rng, arch, side, dtype, sizes, symmetric=False):
    needs_a5(arch, "micro-ops")
    m, k, n = sizes
    a, b = small(rng, (m, k), dtype), small(rng, (k, n), dtype)
    b = np.maximum(b, b.T) if symmetric else b
    c, reference = whole_output(a, b, dtype)
    inputs, held = ((a.T, b), a.shape) if side == "left" else ((a, b.T), b.shape)
    kernel = transposed_extract(side, dtype, sizes, held, (0, 0))
    return Launch(kernel, *inputs, c, reference=reference)


@case(params={"dtype": DTYPES, "sizes": [(32, 96, 32), (64, 32, 32)]}, tags=["matmul", "extract"])
def extract_left_from_zn(rng, arch, dtype, sizes):
    return transposed(rng, arch, "left", dtype, sizes)


@case(params={"dtype": DTYPES}, tags=["matmul", "extract"])
def extract_right_symmetric_from_zn(rng, arch, dtype):
    return transposed(rng, arch, "right", dtype, (16, 64, 64), symmetric=True)


@case(
    tags=["matmul", "extract"],
    known=("mismatch", "textract transposes a ZN tile, which is in the order of L0B already"),
)
def extract_right_from_zn(rng, arch):
    return transposed(rng, arch, "right", "float16", (16, 64, 64))


def fractals_at(stored, shape, at):
    """What ptoas 0.80 takes from a float16 NZ tile: it counts `at` in fractals, and takes the tile
    to be as high as the part."""
    rows, cols = shape
    start = (at[1] * rows + at[0] * 16) * 16
    return np.hstack(strips(stored, 16).ravel()[start : start + rows * cols].reshape(-1, rows, 16))


@case(
    params={"side": ["left", "right"], "layout": ["nz", "zn"]},
    tags=["matmul", "extract"],
    known=("mismatch", "textract gives offsets in elements, where fractals count"),
)
def extract_near_the_corner(rng, arch, side, layout):
    needs_a5(arch, "TileOps templates")
    (m, k, n), held, (row, col) = (32, 48, 16), (96, 96), (1, 2)
    shape = (m, k) if side == "left" else (k, n)
    large, other = small(rng, (2, *held), "float16")
    if layout == "zn":
        kernel = transposed_extract(side, "float16", (m, k, n), held, (row, col))
        stored, other = large.T, other[:k, :n] if side == "left" else other[:m, :k]
        rest = other
    else:
        at = (row, col, 0) if side == "left" else (0, row, col)
        kernel = extracted_product(arch, "float16", (96, 96, 96), (m, k, n), at, side)
        stored, rest = large, other[col:, :n][:k] if side == "left" else other[:m, row:][:, :k]
    turned = (side == "left") == (layout == "zn")

    def product_with(part):
        return times(part, rest) if side == "left" else times(rest, part)

    def known_output():
        taken = fractals_at(stored, shape[:: -1 if turned else 1], (row, col))
        return product_with(taken.T if turned else taken)

    return Launch(
        kernel,
        *((stored, other) if side == "left" else (other, stored)),
        Out("c", (m, n), "float32"),
        reference=lambda: product_with(large[row:, col:][: shape[0], : shape[1]]),
        known_output=known_output,
    )


def mx_operand(rng, rows, k, dtype):
    """The values of a matrix, its data, and the exponents of its scales."""
    if dtype in FP4:
        codes = rng.randint(16, size=(rows, k)).astype(np.uint8)
        e1m2 = (codes & 7) * np.where(codes & 8, -0.25, 0.25)
        values = e1m2 if dtype == "f4e1m2" else codes.view(ml_dtypes.float4_e2m1fn)
        data = codes[:, ::2] | codes[:, 1::2] << 4
    else:
        values = data = small(rng, (rows, k), dtype)
    return values.astype(np.float64), data, rng.randint(-1, 2, (rows, k // 32))


def staged(values, data, exponents):
    """The scaled values, and the data and the scales in the order of L0."""
    scales = (exponents + 127).astype(np.uint8).view(data.dtype)
    if len(data) > 1:
        data = strips(data, 32)
        scales = scales.reshape(len(scales) // 16, 16, -1, 2).swapaxes(1, 2)
    return values * np.exp2(exponents).repeat(32, axis=1), data, scales


def mx_launch(rng, arch, op, form, dtypes, sizes, infinite=False):
    needs_a5(arch, "MX formats")
    m, k, n = sizes
    values, data, exponents = mx_operand(rng, 1 if op == "gemv_mx" else max(m, 16), k, dtypes[0])
    if infinite:
        values[0], data[0] = 0, 0
        values[0, 5], data[0, 5] = ml_dtypes.finfo(data.dtype).max, np.inf
    a, a_data, a_scales = staged(values, data, exponents)
    b, b_data, b_scales = staged(*mx_operand(rng, n, k, dtypes[1]))
    bias = np.arange(n + 32, dtype=np.float32) - 7
    expected = {"plain": lambda c: c, "acc": lambda c: 2 * c, "bias": lambda c: c + bias[:n]}[form]
    return Launch(
        microscaled(op, tuple(dtypes), sizes, form),
        *(a_data, b_data, a_scales, b_scales, bias, Out("c", (m, n), "float32")),
        reference=lambda: expected(a[:m] @ b.T).astype(np.float32),
    )


MX = {"form": ["plain", "acc", "bias"], "dtypes": [FP8, FP8[::-1], FP4, FP4[::-1]]}


@case(params=MX, tags=["matmul", "mx"])
def matmul_mx(rng, arch, form, dtypes):
    return mx_launch(rng, arch, "matmul_mx", form, dtypes, (32, 128, 48))


@case(params=MX, tags=["gemv", "mx"])
def gemv_mx(rng, arch, form, dtypes):
    return mx_launch(rng, arch, "gemv_mx", form, dtypes, (1, 512, 32))


@case(params={"form": MX["form"]}, tags=["matmul", "mx"])
def matmul_mx_of_one_row(rng, arch, form):
    return mx_launch(rng, arch, "matmul_mx", form, FP8, (1, 128, 32))


@case(params={"form": MX["form"]}, tags=["matmul", "mx"])
def matmul_mx_saturates(rng, arch, form):
    return mx_launch(rng, arch, "matmul_mx", form, FP8[::-1], (32, 128, 48), infinite=True)


@case(params={"form": ["plain", "bias"]}, tags=["gemv", "mx"])
def gemv_mx_saturates(rng, arch, form):
    return mx_launch(rng, arch, "gemv_mx", form, FP8[::-1], (1, 512, 32), infinite=True)
