"""Kernels that load tiles, apply a body to them and store the results.

They do so ROUNDS times, on copies of the data, so that batches take part too.
"""

import numpy as np
from ptodsl import pto
from support import out, run

ROUNDS = 10


def tile_kernel(program):
    """It takes the program's inputs, then its outputs, then unused pointers up to five."""
    shapes = [list(each.shape) for each in (*program.inputs, *program.expected)]
    t = [getattr(pto, name) for name in program.types + program.types[-1:] * 5]
    inputs = len(program.inputs)

    def tile(n):
        rows, columns = shapes[n]
        padded, pad = [rows, columns + -columns % 32], "Null" if n < inputs else program.pad
        return pto.alloc_tile(shape=padded, dtype=t[n], valid_shape=shapes[n], pad=pad)

    def view(pointer, shape, turn):
        rows, columns = shape
        whole = pto.make_tensor_view(pointer, shape=[ROUNDS * rows, columns], strides=[columns, 1])
        return pto.partition_view(whole, offsets=[turn * rows, 0], sizes=shape)

    @pto.jit(target="a5", ast_rewrite=False)
    def kernel(
        p0: pto.ptr(t[0], "gm"),
        p1: pto.ptr(t[1], "gm"),
        p2: pto.ptr(t[2], "gm"),
        p3: pto.ptr(t[3], "gm"),
        p4: pto.ptr(t[4], "gm"),
    ):
        pointers, tiles = [p0, p1, p2, p3, p4], [tile(n) for n in range(len(shapes))]
        with pto.for_(0, ROUNDS, step=1) as turn:
            for n in range(inputs):
                pto.tile.load(view(pointers[n], shapes[n], turn), tiles[n])
            program.body(*tiles)
            for n in range(inputs, len(shapes)):
                pto.tile.store(tiles[n], view(pointers[n], shapes[n], turn))

    return kernel


def copies(array):
    return np.stack([array] * ROUNDS)


def run_tiles(program):
    """The outcome, and the arrays that the kernel wrote."""
    outputs = [out((ROUNDS, *y.shape), y.dtype, f"y{n}") for n, y in enumerate(program.expected)]
    arguments = [*map(copies, program.inputs), *outputs]
    spare = [program.expected[-1]] * (5 - len(arguments))
    return run(tile_kernel(program), *arguments, *spare), [output.data for output in outputs]


def assert_same(actual, expected, ulps=0):
    """Bit for bit, or so many representable values apart."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    a, b = (np.ascontiguousarray(x).view(f"u{x.itemsize}") for x in (actual, expected))
    wrong = np.maximum(a, b) - np.minimum(a, b) > ulps
    assert not wrong.any(), f"{actual[wrong]} for {expected[wrong]} at {np.argwhere(wrong)[0]}"


def check_tiles(program):
    outcome, results = run_tiles(program)
    assert outcome.findings == ()
    for actual, expected in zip(results, program.expected, strict=True):
        assert_same(actual, copies(expected), program.ulps)
    return outcome
