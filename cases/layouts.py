"""Strides and layouts on the way into L1 and out of the accumulator.

A load is read back by multiplying with an identity, so the output is the loaded data itself.
"""

import numpy as np

from cases._data import block, round_up
from cases._matrices import (
    around,
    check_types,
    needs_a3,
    needs_a5,
    placed,
    result_in,
    small,
    strips,
    times,
)
from harness import InOut, Launch, Out, case, positions, skip
from kernels.auto_sync import ones_times
from kernels.cube import fractal_product, padded_product, pitched, product, run_time_product
from kernels.cube_tiles import Tensor, accumulator_of
from kernels.fractals import copy_fractals

DTYPES = ["float16", "bfloat16", "float32", "int8"]
TILE = (32, 64)
WINDOWS = [(32, 64), (31, 63), (17, 33), (16, 32), (5, 49), (1, 1)]
LOADS = {"side": ["left", "right"], "dtype": DTYPES, "valid": WINDOWS}
STATIC_LOADS = [
    {"side": side, "dtype": dtype, "tile": tile, "valid": valid}
    for side in ("left", "right")
    for dtype, tile, valid in [
        ("float16", (16, 16), (16, 16)),
        ("float16", (48, 48), (48, 48)),
        ("float16", (64, 16), (64, 16)),
        ("bfloat16", (32, 80), (19, 70)),
        ("float32", (48, 32), (33, 31)),
        ("int8", (64, 32), (64, 32)),
        ("float8_e4m3fn", (32, 64), (32, 64)),
        ("float8_e5m2", (64, 64), (50, 57)),
    ]
]


def read_back(side, dtype, tile, valid, source):
    """The sizes, tensors and arguments of the product that copies a window of `source`."""
    data, result = positions(valid, dtype), accumulator_of(dtype)
    axis = 1 if side == "left" else 0
    square = Tensor((tile[axis], tile[axis]))
    # The tensor ends with the window's last row, so that a load of the whole tile runs over.
    major = int(source.order == "dn")
    tensor = placed(data, source)[: source.corner[major] + valid[major]]
    inputs = [(source, tensor), (square, np.eye(tile[axis]).astype(dtype))]
    (in_a, a), (in_b, b) = inputs if side == "left" else inputs[::-1]
    sizes, used = ((rows, (rows, cols)[axis], cols) for rows, cols in (tile, valid))
    out = Tensor(tile)
    arguments = (a, b, result_in(out, result))
    return sizes, used, (in_a, in_b, out), arguments, lambda: placed(data, out, result)


def fitted(arch, side, dtype, tile, valid):
    """On a3 the order of L0A depends on k, so k must end in the tile's last fractal."""
    if arch == "a5":
        return tile
    k = valid[1] if side == "left" else valid[0]
    depth = round_up(k, max(16, block(dtype)))
    if depth - k >= block(dtype):
        skip("on a3 this k needs a compact tile, which PTODSL cannot allocate")
    return (tile[0], depth) if side == "left" else (depth, tile[1])


def dynamic_load(arch, side, dtype, valid, source):
    tile = fitted(arch, side, dtype, TILE, valid)
    sizes, used, tensors, arguments, reference = read_back(side, dtype, tile, valid, source)
    kernel = padded_product(arch, (dtype, dtype, accumulator_of(dtype)), sizes, tensors)
    return Launch(kernel, *arguments, *used, reference=reference)


def static_load(arch, side, dtype, tile, valid, source):
    check_types(arch, dtype)
    tile = fitted(arch, side, dtype, tile, valid)
    sizes, used, tensors, arguments, reference = read_back(side, dtype, tile, valid, source)
    kernel = product(arch, (dtype, dtype, accumulator_of(dtype)), sizes, used, tensors)
    return Launch(kernel, *arguments, reference=reference)


@case(params=LOADS, tags=["layout", "nd2nz"])
def nd2nz_window(arch, side, dtype, valid):
    return dynamic_load(arch, side, dtype, valid, around(TILE, "nd"))


@case(params=LOADS, tags=["layout", "dn2nz"])
def dn2nz_window(arch, side, dtype, valid):
    return dynamic_load(arch, side, dtype, valid, around(TILE, "dn"))


@case(params=STATIC_LOADS, tags=["layout", "nd2nz"])
def nd2nz_static(arch, side, dtype, tile, valid):
    return static_load(arch, side, dtype, tile, valid, around(tile, "nd"))


@case(params=STATIC_LOADS, tags=["layout", "dn2nz"])
def dn2nz_static(arch, side, dtype, tile, valid):
    return static_load(arch, side, dtype, tile, valid, around(tile, "dn"))


@case(
    tags=["layout", "nd2nz", "founding"],
    known=("mismatch", "the load steps by the tile's 128 columns, where a row has 8192"),
)
def nd2nz_with_the_stride_of_the_tile(arch):
    shape, wide = (16, 128), Tensor((16, 8192))
    sizes, used, tensors, arguments, reference = read_back("left", "bfloat16", shape, shape, wide)
    dtypes = "bfloat16", "bfloat16", "float32"
    kernel = product(arch, dtypes, sizes, used, (Tensor(shape), *tensors[1:]))
    taken = arguments[0].ravel()[: 16 * 128].reshape(shape).astype("float32")
    return Launch(kernel, *arguments, reference=reference, known_output=lambda: taken)


@case(params={"col": [0, 8064]}, tags=["layout", "nd2nz", "founding"])
def nd2nz_wide_tensor(arch, col):
    source = Tensor((16, 8192), "nd", (0, col))
    return static_load(arch, "left", "bfloat16", (16, 128), (16, 128), source)


@case(params={"row": [0, 8064]}, tags=["layout", "dn2nz"])
def dn2nz_tall_tensor(arch, row):
    source = Tensor((8192, 16), "dn", (row, 0))
    return static_load(arch, "right", "bfloat16", (128, 16), (128, 16), source)


def of_a_run_time_shape(rng, arch, order, pitch):
    m, k = 19, 57
    a, b = small(rng, (m, k), "float16"), small(rng, (k, 16), "float16")
    source = pitched(m, k, order, pitch)
    arguments = placed(a, source), b, Out("c", (m, 16), "float32"), m, k
    kernel = run_time_product(arch, (32, 64, 16), order, pitch)
    return Launch(kernel, *arguments, reference=lambda: times(a, b))


@case(params={"order": ["nd", "dn"]}, tags=["layout", "nd2nz", "dn2nz"])
def load_of_a_run_time_shape(rng, arch, order):
    return of_a_run_time_shape(rng, arch, order, pitch=80)


@case(
    params={"order": ["nd", "dn"]},
    tags=["layout", "nd2nz", "dn2nz"],
    known=("compile-error", "without a static pitch, the nd2nz and dn2nz templates tie"),
    known_error="AmbiguousTemplate",
)
def load_with_a_run_time_pitch(rng, arch, order):
    needs_a5(arch, "TileOps templates")
    return of_a_run_time_shape(rng, arch, order, pitch=None)


def stored(rng, dtype, result, valid, tensors):
    """The arguments and the reference of a product of random data."""
    (m, k, n), (in_a, in_b, in_c) = valid, tensors
    a, b = small(rng, (m, k), dtype), small(rng, (k, n), dtype)
    arguments = (placed(a, in_a), placed(b, in_b), result_in(in_c, result))
    return arguments, lambda: placed(times(a, b), in_c, result)


@case(
    params={
        "order": ["nd", "dn"],
        "result": ["float32", "float16", "bfloat16", "int32"],
        "valid": [(48, 32), (33, 17), (16, 32), (1, 31), (47, 1)],
    },
    tags=["layout", "acc-store"],
)
def accumulator_store(rng, arch, order, result, valid):
    if order == "dn":
        needs_a5(arch, "nz2dn store")
    dtype = "int8" if result == "int32" else "float16"
    sizes, used = (48, 32, 32), (valid[0], 32, valid[1])
    tensors = Tensor((48, 32)), Tensor((32, 32)), around((48, 32), order, (1, 2), (2, 3))
    arguments, reference = stored(rng, dtype, result, used, tensors)
    kernel = padded_product(arch, (dtype, dtype, result), sizes, tensors)
    return Launch(kernel, *arguments, *used, reference=reference)


@case(
    params={"order": ["nd", "dn"], "shape": [(16, 16), (16, 128), (80, 32), (48, 48)]},
    tags=["layout", "acc-store"],
)
def accumulator_store_static(rng, arch, order, shape):
    if order == "dn":
        needs_a5(arch, "nz2dn store")
    m, n = shape
    sizes = (m, 16, n)
    tensors = Tensor((m, 16)), Tensor((16, n)), around(shape, order, (1, 2), (2, 3))
    arguments, reference = stored(rng, "float16", "float32", sizes, tensors)
    kernel = product(arch, ("float16", "float16", "float32"), sizes, sizes, tensors)
    return Launch(kernel, *arguments, reference=reference)


def fractal_store(rng, arch, result, shape, rows):
    (m, n), width = shape, 32 // np.dtype(result).itemsize
    a, b = small(rng, (m, 32), "float16"), small(rng, (32, n), "float16")
    kernel = fractal_product(arch, ("float16", result), (m, 32, n), rows, width)
    c = Out("c", (n // width, rows, width), result)
    return Launch(
        kernel, a, b, c, reference=lambda: strips(times(a[:rows], b), width).astype(result)
    )


@case(
    params={"shape": [(32, 32), (48, 32), (32, 80)], "rows": [16, 32]},
    tags=["layout", "acc-store", "nz"],
)
def accumulator_store_nz(rng, arch, shape, rows):
    return fractal_store(rng, arch, "float32", shape, rows)


@case(
    tags=["layout", "acc-store", "nz"],
    known=("compile-error", "tstore asks for the channel split, which only float32 has"),
    known_error="nz2nz requires destination element type to be f32",
)
def accumulator_store_nz_float16(rng, arch):
    needs_a5(arch, "TileOps templates")
    return fractal_store(rng, arch, "float16", (32, 32), 32)


@case(params={"dtype": DTYPES, "rows": [48, 32, 16], "groups": [1, 2]}, tags=["layout", "nz"])
def nz_through_ub(arch, dtype, rows, groups):
    width = 32 // np.dtype(dtype).itemsize
    x, before = positions((4, rows + 16, width), dtype), -positions((4, 64, width), dtype)
    kernel = copy_fractals(arch, dtype, (48, 4 * width), rows, groups)
    return Launch(
        kernel, x, InOut("y", before), reference=lambda: np.hstack([x[:, :rows], before[:, rows:]])
    )


@case(
    tags=["layout", "sim-only"],
    known=("illegal-op", "ptoas orders texpands into L1 on PIPE_V, which a cube core lacks"),
)
def fill_l1_with_a_scalar(arch):
    needs_a3(arch)
    b = positions((16, 16), "float16")
    c = Out("c", b.shape, "float32")
    return Launch(ones_times(arch), b, c, reference=lambda: np.ones(b.shape) @ b.astype("float64"))
