"""The kernels of test_graphs.py. As a script it compiles them, which needs a process of its own."""

import json
import sys
from pathlib import Path

import pypto
import torch
from pypto import DT_FP16, DT_FP32, DT_INT32, DYNAMIC, Tensor
from pypto.frontend import jit

from harness.devices.pypto.launches import call_of


def _number(truth):
    return pypto.where(truth, 1.0, 0.0)


def _from_index(a):
    return pypto.cast(a, DT_FP32)


OPS = {
    "exp2": lambda a, b: pypto.exp2(a),
    "expm1": lambda a, b: pypto.expm1(a),
    "round": lambda a, b: pypto.round(a, 1),
    "sign": lambda a, b: pypto.sign(a),
    "hypot": pypto.hypot,
    "copysign": pypto.copysign,
    "power": lambda a, b: pypto.pow(pypto.abs(a), b),
    "fmod": pypto.fmod,
    "tril": lambda a, b: pypto.tril(a, 2),
    "signbit": lambda a, b: _number(pypto.signbit(a)),
    "where": lambda a, b: pypto.where(pypto.logical_not(pypto.gt(a, b)), a, b),
    "and": lambda a, b: _number(pypto.logical_and(pypto.gt(a, 0.0), pypto.lt(b, 0.0))),
    "sum of rows": lambda a, b: a - pypto.sum(b, 1, True),
    "max of columns": lambda a, b: a - pypto.amax(b, 0, True),
    "cumsum of rows": lambda a, b: pypto.cumsum(a, 1),
    "cumsum of columns": lambda a, b: pypto.cumsum(a, 0),
    "transpose": lambda a, b: pypto.transpose(a + b, 0, 1),
    "arange": lambda a, b: a + pypto.unsqueeze(pypto.arange(0.0, 20.0, 1.0), 0),
    "argsort": lambda a, b: _from_index(pypto.argsort(a, -1, False)),
    "and bits": pypto.bitwise_and,
    "xor bits": pypto.bitwise_xor,
    "shift left": pypto.bitwise_left_shift,
    "shift right by 3": lambda a, b: pypto.bitwise_right_shift(a, 3),
    "gcd": pypto.gcd,
}


def _stacked(a, b, y, names):
    for number, name in enumerate(names):
        pypto.assemble(OPS[name](a, b), [20 * number, 0], y)


@jit
def many_ops(a: Tensor(), b: Tensor(), y: Tensor(), names):
    pypto.set_vec_tile_shapes(16, 32)
    _stacked(a, b, y, names)


@jit
def indexed(x: Tensor(), index: Tensor(), gathered: Tensor(), scattered: Tensor()):
    pypto.set_vec_tile_shapes(8, 16)
    gathered[:] = pypto.gather(x, 1, index)
    scattered[:] = pypto.scatter(x + x, 1, index, 9.0)


@jit
def softmax_by_columns(x: Tensor(), y: Tensor()):
    pypto.experimental.set_operation_options(combine_axis=True)
    pypto.set_vec_tile_shapes(16, 64)
    powers = pypto.exp(x - pypto.amax(x, -1, True))
    y[:] = powers / pypto.sum(powers, -1, True)


@jit
def transposed_product(a: Tensor(), b: Tensor(), y: Tensor()):
    pypto.set_cube_tile_shapes([32, 32], [32, 32], [32, 32])
    y[:] = pypto.matmul(a, b, DT_FP32, a_trans=True)


@jit
def two_products(a: Tensor(), b: Tensor(), y: Tensor()):
    pypto.set_vec_tile_shapes(16, 32)
    pypto.set_cube_tile_shapes([32, 32], [32, 32], [32, 32])
    y[:] = pypto.matmul(pypto.matmul(a, b, DT_FP16) * 0.5, b, DT_FP32)


@jit(runtime_options={"valid_shape_optimize": 1})
def tail(x: Tensor([2, DYNAMIC, 16]), y: Tensor([3, DYNAMIC, 16])):
    pypto.set_vec_tile_shapes(2, 8, 16)
    for step in pypto.loop((x.shape[1] + 7) // 8):
        tile = pypto.view(x, [2, 8, 16], [0, step * 8, 0])
        pypto.assemble(pypto.full([2, 8, 16], 1.0, DT_FP32) + tile, [0, step * 8, 0], y)  # spills


@jit
def too_wide(x: Tensor([8, DYNAMIC]), y: Tensor([4, 16])):
    pypto.set_vec_tile_shapes(4, 16)
    y[:] = pypto.view(x, [4, 16], [0, 0], valid_shape=[4, 16]) + 1.0


@jit
def through_a_tensor(x: Tensor([16, 16]), counts: Tensor([2], DT_INT32), y: Tensor([16, 16])):
    pypto.set_vec_tile_shapes(4, 16)
    between = pypto.tensor([16, 16], DT_FP32)
    for step in pypto.loop(counts[0]):
        pypto.assemble(pypto.view(x, [4, 16], [step * 4, 0]) * 2.0, [step * 4, 0], between)
    for step in pypto.loop(counts[1]):
        part = pypto.view(between, [8, 16], [step * 8, 0])
        if pypto.is_loop_begin(step):
            pypto.assemble(part + 1.0, [step * 8, 0], y)
        else:
            pypto.assemble(part - 1.0, [step * 8, 0], y)  # later rows


@jit
def written_twice(x: Tensor(), y: Tensor(), submit):
    pypto.set_vec_tile_shapes(8, 16)
    for _ in pypto.loop(1):
        pypto.assemble(x + 1.0, [0, 0], y)  # first write
    for _ in pypto.loop(1, submit_before_loop=submit):
        pypto.assemble(x + 2.0, [0, 0], y)  # second write


@jit
def computed_offsets(x: Tensor([16, 2, 16]), rows: Tensor([3], DT_INT32), y: Tensor([4, 32])):
    for _ in pypto.loop(1):
        pypto.set_vec_tile_shapes(8)
        numbers = rows + 1
    for _ in pypto.loop(1):
        pypto.set_vec_tile_shapes(4, 2, 16)
        width = rows[1]
        part = pypto.view(x, [4, 2, 16], [numbers[0], 0, 0], valid_shape=[4, 2, width]) * 2.0
        joined = pypto.reshape(part, [4, 32], valid_shape=[4, 2 * width])
        pypto.set_vec_tile_shapes(4, 32)
        pypto.assemble(joined + 1.0, [0, 0], y)


@jit
def old_style(x: Tensor(), y: Tensor()):
    pypto.experimental.set_operation_options(force_combine_axis=True)
    pypto.set_vec_tile_shapes(8, 64)
    y[:] = x - pypto.amax(x, -1, True)  # not modelled


def _compiled(name, tensors, values):
    tensors = [torch.empty(shape, dtype=getattr(torch, dtype)) for shape, dtype in tensors]
    return call_of(globals()[name], (*tensors, *values), {}).compile().function.text


if __name__ == "__main__":
    texts = {key: _compiled(*call) for key, call in json.load(sys.stdin).items()}
    Path(sys.argv[1]).write_text(json.dumps(texts))
