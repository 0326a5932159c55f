"""PyPTO kernels with dynamic shapes: one compile serves every size. Importing this needs PyPTO."""

import pypto
from pypto import DT_FP16, DT_FP32, DT_INT32, DYNAMIC

ROWS, COLS = 16, 64  # of a view


def _steps(extent, size, name):
    return pypto.loop((extent + size - 1) // size, name=name, idx_name=f"{name}_step")


def _view(tensor, shape, offsets):
    """Valid only as far as the tensor goes."""
    parts = zip(tensor.shape, shape, offsets, strict=True)
    valid = [pypto.min(extent - offset, size) for extent, size, offset in parts]
    return pypto.view(tensor, shape, offsets, valid_shape=valid)


@pypto.frontend.jit
def add(
    x: pypto.Tensor([DYNAMIC, DYNAMIC], DT_FP32),
    y: pypto.Tensor([DYNAMIC, DYNAMIC], DT_FP32),
    z: pypto.Tensor([DYNAMIC, DYNAMIC], DT_FP32),
):
    pypto.set_vec_tile_shapes(8, 32)
    for row in _steps(x.shape[0], ROWS, "rows"):
        for col in _steps(x.shape[1], COLS, "cols"):
            at = [row * ROWS, col * COLS]
            pypto.assemble(_view(x, [ROWS, COLS], at) + _view(y, [ROWS, COLS], at), at, z)


@pypto.frontend.jit
def widen(
    x: pypto.Tensor([DYNAMIC, DYNAMIC, DYNAMIC], DT_FP16),
    y: pypto.Tensor([DYNAMIC, DYNAMIC, DYNAMIC], DT_FP32),
):
    """y = 2 * x, in float32."""
    pypto.set_vec_tile_shapes(2, 8, 32)
    for plane in _steps(x.shape[0], 4, "planes"):
        for row in _steps(x.shape[1], 8, "rows"):
            for col in _steps(x.shape[2], 32, "cols"):
                at = [plane * 4, row * 8, col * 32]
                pypto.assemble(pypto.cast(_view(x, [4, 8, 32], at), DT_FP32) * 2.0, at, y)


@pypto.frontend.jit
def copy_window(
    x: pypto.Tensor([DYNAMIC, DYNAMIC], DT_FP32),
    window: pypto.Tensor([6], DT_INT32),
    y: pypto.Tensor([DYNAMIC, DYNAMIC], DT_FP32),
):
    """`window` has the corner in x, the corner in y, and the shape. It adds 1 on the way."""
    pypto.set_vec_tile_shapes(8, 32)
    tile = pypto.view(x, [ROWS, COLS], [window[0], window[1]], valid_shape=[window[4], window[5]])
    pypto.assemble(tile + 1.0, [window[2], window[3]], y)


@pypto.frontend.jit
def swap_halves(
    x: pypto.Tensor([DYNAMIC, COLS], DT_FP32), y: pypto.Tensor([DYNAMIC, COLS], DT_FP32)
):
    """y = [-right, left], as in RoPE."""
    half = COLS // 2
    pypto.set_vec_tile_shapes(ROWS, half)
    for row in _steps(x.shape[0], ROWS, "rows"):
        left = _view(x, [ROWS, half], [row * ROWS, 0])
        right = _view(x, [ROWS, half], [row * ROWS, half])
        pypto.assemble(right * -1.0, [row * ROWS, 0], y)
        pypto.assemble(left * 1.0, [row * ROWS, half], y)


@pypto.frontend.jit
def reduce_rows(
    x: pypto.Tensor([DYNAMIC, DYNAMIC], DT_FP32),
    sums: pypto.Tensor([DYNAMIC, 1], DT_FP32),
    maxima: pypto.Tensor([DYNAMIC, 1], DT_FP32),
):
    """For at most COLS columns."""
    pypto.set_vec_tile_shapes(8, COLS)
    for row in _steps(x.shape[0], ROWS, "rows"):
        tile = _view(x, [ROWS, COLS], [row * ROWS, 0])
        pypto.assemble(pypto.sum(tile, 1, keepdim=True), [row * ROWS, 0], sums)
        pypto.assemble(pypto.amax(tile, 1, keepdim=True), [row * ROWS, 0], maxima)


@pypto.frontend.jit
def reduce_columns(
    x: pypto.Tensor([DYNAMIC, DYNAMIC], DT_FP32),
    sums: pypto.Tensor([1, DYNAMIC], DT_FP32),
    minima: pypto.Tensor([1, DYNAMIC], DT_FP32),
):
    """For at most ROWS rows."""
    pypto.set_vec_tile_shapes(ROWS, 32)
    for col in _steps(x.shape[1], COLS, "cols"):
        tile = _view(x, [ROWS, COLS], [0, col * COLS])
        pypto.assemble(pypto.sum(tile, 0, keepdim=True), [0, col * COLS], sums)
        pypto.assemble(pypto.amin(tile, 0, keepdim=True), [0, col * COLS], minima)


@pypto.frontend.jit
def softmax(
    x: pypto.Tensor([DYNAMIC, DYNAMIC], DT_FP32), y: pypto.Tensor([DYNAMIC, DYNAMIC], DT_FP32)
):
    """For at most COLS columns."""
    pypto.set_vec_tile_shapes(8, COLS)
    for row in _steps(x.shape[0], ROWS, "rows"):
        tile = _view(x, [ROWS, COLS], [row * ROWS, 0])
        powers = pypto.exp(tile - pypto.amax(tile, 1, keepdim=True))
        pypto.assemble(powers / pypto.sum(powers, 1, keepdim=True), [row * ROWS, 0], y)


@pypto.frontend.jit
def matmul(
    a: pypto.Tensor([DYNAMIC, 128], DT_FP16),
    b: pypto.Tensor([128, DYNAMIC], DT_FP16),
    c: pypto.Tensor([DYNAMIC, DYNAMIC], DT_FP32),
):
    """K takes two steps."""
    pypto.set_cube_tile_shapes([32, 32], [64, 64], [64, 64])
    for row in _steps(a.shape[0], 32, "rows"):
        for col in _steps(b.shape[1], 64, "cols"):
            left, right = _view(a, [32, 128], [row * 32, 0]), _view(b, [128, 64], [0, col * 64])
            pypto.assemble(pypto.matmul(left, right, DT_FP32), [row * 32, col * 64], c)


@pypto.frontend.jit
def linear_relu(
    x: pypto.Tensor([DYNAMIC, 64], DT_FP16),
    weights: pypto.Tensor([48, 64], DT_FP16),
    y: pypto.Tensor([DYNAMIC, 48], DT_FP32),
):
    """A cube core hands each product to a vector core, through the workspace."""
    pypto.set_cube_tile_shapes([32, 32], [64, 64], [48, 48])
    pypto.set_vec_tile_shapes(16, 48)
    for row in _steps(x.shape[0], 32, "rows"):
        product = pypto.matmul(_view(x, [32, 64], [row * 32, 0]), weights, DT_FP32, b_trans=True)
        pypto.assemble(pypto.maximum(product, 0.0), [row * 32, 0], y)


@pypto.frontend.jit
def mark_ends(x: pypto.Tensor([DYNAMIC, COLS], DT_FP32), y: pypto.Tensor([DYNAMIC, COLS], DT_FP32)):
    """It adds 1 in the first step, 2 in the last of several, and 3 in all others."""
    pypto.set_vec_tile_shapes(ROWS, COLS)
    for row in pypto.loop((x.shape[0] + ROWS - 1) // ROWS, name="rows", idx_name="row"):
        tile = _view(x, [ROWS, COLS], [row * ROWS, 0])
        if pypto.is_loop_begin(row):
            pypto.assemble(tile + 1.0, [row * ROWS, 0], y)
        elif pypto.is_loop_end(row):
            pypto.assemble(tile + 2.0, [row * ROWS, 0], y)
        else:
            pypto.assemble(tile + 3.0, [row * ROWS, 0], y)


@pypto.frontend.jit
def sum_blocks(x: pypto.Tensor([DYNAMIC, COLS], DT_FP32), y: pypto.Tensor([ROWS, COLS], DT_FP32)):
    """The sum of all blocks of ROWS rows, carried from step to step."""
    pypto.set_vec_tile_shapes(8, COLS)
    total = pypto.tensor([ROWS, COLS], DT_FP32, "total")
    for row in pypto.loop(x.shape[0] // ROWS, name="rows", idx_name="row"):
        tile = pypto.view(x, [ROWS, COLS], [row * ROWS, 0])
        if pypto.is_loop_begin(row):
            total[:] = tile * 1.0
        else:
            total[:] = total + tile
        if pypto.is_loop_end(row):
            y[:] = total * 1.0


@pypto.frontend.jit
def two_passes(
    x: pypto.Tensor([DYNAMIC, COLS], DT_FP32), y: pypto.Tensor([DYNAMIC, COLS], DT_FP32)
):
    """y = 2 * (x + 1). The second loop reads what the first has left, in steps of another size."""
    pypto.set_vec_tile_shapes(8, COLS)
    between = pypto.tensor([x.shape[0], COLS], DT_FP32, "between")
    for row in _steps(x.shape[0], ROWS, "first"):
        pypto.assemble(_view(x, [ROWS, COLS], [row * ROWS, 0]) + 1.0, [row * ROWS, 0], between)
    for row in _steps(x.shape[0], 24, "second"):
        pypto.assemble(_view(between, [24, COLS], [row * 24, 0]) * 2.0, [row * 24, 0], y)
