"""Kernels that load tiles, apply a body to them and store the results."""

import numpy as np
from ptodsl import pto
from support import out, run


def tile_kernel(program):
    """It takes the program's inputs, then its outputs, then unused pointers up to six."""
    arrays = [*program.inputs, *program.expected]
    names = program.types + program.types[-1:] * 6
    t = [getattr(pto, name) for name in names]

    @pto.jit(target="a5", ast_rewrite=False)
    def kernel(
        p0: pto.ptr(t[0], "gm"),
        p1: pto.ptr(t[1], "gm"),
        p2: pto.ptr(t[2], "gm"),
        p3: pto.ptr(t[3], "gm"),
        p4: pto.ptr(t[4], "gm"),
        p5: pto.ptr(t[5], "gm"),
    ):
        views, tiles = [], []
        for n, (pointer, array) in enumerate(zip([p0, p1, p2, p3, p4, p5], arrays, strict=False)):
            rows, columns = shape = list(array.shape)
            view = pto.make_tensor_view(pointer, shape=shape, strides=[columns, 1])
            views.append(pto.partition_view(view, offsets=[0, 0], sizes=shape))
            width = columns + -columns % 32
            pad = program.pad if n >= len(program.inputs) else "Null"
            tiles.append(
                pto.alloc_tile(shape=[rows, width], dtype=t[n], valid_shape=shape, pad=pad)
            )
        for n in range(len(program.inputs)):
            pto.tile.load(views[n], tiles[n])
        program.body(*tiles)
        for n in range(len(program.inputs), len(arrays)):
            pto.tile.store(tiles[n], views[n])

    return kernel


def run_tiles(program, **options):
    """The outcome, and the arrays that the kernel wrote."""
    outputs = [out(each.shape, each.dtype, f"y{n}") for n, each in enumerate(program.expected)]
    arguments = [*program.inputs, *outputs]
    spare = [program.expected[-1]] * (6 - len(arguments))
    outcome = run(tile_kernel(program), *arguments, *spare, **options)
    return outcome, [output.data for output in outputs]


def assert_same(actual, expected, ulps=0):
    """Bit for bit, but any NaN matches any other."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    a, b = (
        np.ascontiguousarray(x).view(f"i{x.itemsize}").astype(object) for x in (actual, expected)
    )
    wrong = (abs(a - b) > ulps) & ~((actual != actual) & (expected != expected))
    assert not wrong.any(), (
        f"at {np.argwhere(wrong)[:4].tolist()}: {actual[wrong][:4]} for {expected[wrong][:4]}"
    )


def check_tiles(program):
    outcome, results = run_tiles(program)
    assert outcome.findings == ()
    for actual, expected in zip(results, program.expected, strict=True):
        assert_same(actual, expected, program.ulps)
