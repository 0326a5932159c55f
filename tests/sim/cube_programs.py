"""Small cube kernels in micro-ops. Barriers keep the pipes in order unless a test is about that."""

import numpy as np
from ptodsl import pto

from kernels.cube_explicit import barrier, pointer
from kernels.tiles import gm

L1_A, L1_B, L1_SPARE = 0, 1 << 17, 1 << 18


def cube(body, a="float16", b=None, c="float32", d="float32"):
    """A kernel (a, b, c, d, m, k, n) that runs `body` on the same names."""
    types = [gm(dtype) for dtype in (a, b or a, c, d)]

    @pto.jit(target="a5", mode="explicit", kernel_kind="cube")
    def kernel(
        a: types[0], b: types[1], c: types[2], d: types[3], m: pto.i64, k: pto.i64, n: pto.i64
    ):
        body(a, b, c, d, m, k, n)
        barrier()

    return kernel


def aligned(size, unit=16):
    return (size + unit - 1) // unit * unit


def to_l1(source, address, dtype, rows, cols, *, pitch=None, height=None, mode="nd2nz"):
    target = pointer(address, dtype)
    stride = (cols if pitch is None else pitch) * np.dtype(dtype).itemsize
    group = (1, 1, aligned(rows) if height is None else height, 0)
    pto.mte_gm_l1_frac(
        source,
        target,
        mode,
        shape=(rows, cols),
        src_layout=(stride,),
        dst_group=group,
        ctrl=(0, False),
    )
    return target


def feed(a, b, dtype, m, k, n):
    """Loads a [m, k] and the transpose of b, [n, k], and gives the operands of a product."""
    left, right = pointer(0, dtype, "left"), pointer(0, dtype, "right")
    staged = to_l1(a, L1_A, dtype, m, k), to_l1(b, L1_B, dtype, n, k)
    barrier()
    pto.mte_l1_l0a(staged[0], left, m, k)
    pto.mte_l1_l0b(staged[1], right, k, n)
    barrier()
    return left, right, pointer(0, "int32" if dtype == "int8" else "float32", "acc")


def multiply(a, b, dtype, m, k, n, **options):
    left, right, acc = feed(a, b, dtype, m, k, n)
    pto.mad(left, right, acc, m, n, k, disable_gemv=True, **options)
    barrier()
    return acc


def to_gm(acc, c, m, n, **options):
    pto.mte_l0c_gm(acc, c, m, n, aligned(m), n, 0, 0, **{"layout": "nz2nd", **options})


def small(seed, shape, dtype="float16"):
    return np.random.RandomState(seed).randint(-4, 5, shape).astype(np.float32).astype(dtype)


def times(a, b_turned):
    return a.astype(np.float64) @ b_turned.astype(np.float64).T


NOTHING = np.zeros(8, np.float32)
