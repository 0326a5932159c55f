"""Sound kernels for which PyPTO 0.2.0 makes wrong code. Importing this needs PyPTO."""

import pypto
from pypto import DT_FP32, DYNAMIC


@pypto.frontend.jit
def sigmoid(x: pypto.Tensor([DYNAMIC, 64], DT_FP32), y: pypto.Tensor([DYNAMIC, 64], DT_FP32)):
    """For at most 8 rows."""
    pypto.set_vec_tile_shapes(8, 64)
    tile = pypto.view(x, [8, 64], [0, 0], valid_shape=[x.shape[0], 64])
    pypto.assemble(pypto.sigmoid(tile), [0, 0], y)


@pypto.frontend.jit
def sign_plus_input(x: pypto.Tensor([8, 64], DT_FP32), y: pypto.Tensor([8, 64], DT_FP32)):
    pypto.set_vec_tile_shapes(8, 64)
    twice = x + x
    y[:] = pypto.sign(twice) + twice


@pypto.frontend.jit
def round_plus_input(x: pypto.Tensor([8, 64], DT_FP32), y: pypto.Tensor([8, 64], DT_FP32)):
    pypto.set_vec_tile_shapes(8, 64)
    twice = x + x
    y[:] = pypto.round(twice, 0) + twice


@pypto.frontend.jit
def hypot_plus_input(x: pypto.Tensor([8, 64], DT_FP32), y: pypto.Tensor([8, 64], DT_FP32)):
    pypto.set_vec_tile_shapes(8, 64)
    twice = x + x
    y[:] = pypto.hypot(twice, x) + twice


@pypto.frontend.jit
def is_finite(x: pypto.Tensor([], DT_FP32), y: pypto.Tensor([], pypto.DT_BOOL)):
    pypto.set_vec_tile_shapes(2, 8, 8)
    y[:] = pypto.isfinite(x)


@pypto.frontend.jit
def matmul_with_bias(
    a: pypto.Tensor([], DT_FP32),
    b: pypto.Tensor([], DT_FP32),
    bias: pypto.Tensor([], DT_FP32),
    c: pypto.Tensor([], DT_FP32),
):
    pypto.set_cube_tile_shapes([32, 32], [32, 32], [16, 16])
    c[:] = pypto.matmul(a, b, DT_FP32, extend_params={"bias_tensor": bias})
