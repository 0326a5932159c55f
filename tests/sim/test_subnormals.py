"""Which ops flush subnormals to zero, as the vendor documents it for the 950."""

import numpy as np
import pytest
from ptodsl import pto
from registers import ROUNDS, Scope
from support import out, run_clean

TYPES = {"f32": np.float32, "f16": np.float16}


def rows(values, dtype):
    return np.tile(np.array(values, dtype), (ROUNDS, 1))


@pytest.mark.parametrize("t", TYPES)
def test_the_vector_unit_flushes_in_exp_ln_sqrt_and_div_only(t):
    k, dtype = Scope(), TYPES[t]
    tiny = float(np.finfo(dtype).tiny)
    small, root, log = tiny / 4, np.sqrt(tiny), np.log(tiny)
    for name, operands, expected in [
        ("vsqrt", [[small, -small, tiny]], [0.0, -0.0, root]),
        ("vln", [[small, -small, tiny]], [-np.inf, -np.inf, log]),
        ("vexp", [[log - 1, small]], [0, 1]),
        ("vdiv", [[1, small, -tiny, 2 * tiny], [-small, root, 2, 2]], [-np.inf, 0, -0.0, tiny]),
        ("vadd", [[small], [small]], [2 * small]),
        ("vmul", [[small, tiny], [2, 0.25]], [2 * small, small]),
    ]:
        registers = [k.load(t, rows(each, dtype)) for each in operands]
        result = k.op(name, *registers, k.first(t, len(expected)), to=registers[0].type)
        k.expect(result, rows(expected, dtype).view(f"u{dtype().itemsize}"))
    assert k.check().batched


def test_the_exponential_of_a_difference_flushes():
    k = Scope()
    a, b = (k.load("f32", rows(each, np.float32)) for each in ([-40, 3], [50, 3]))
    result = k.op("vexpdif", a, b, k.first("f32", 2), to=a.type, part="EVEN")
    k.expect(result, rows([0, 1], np.float32))
    k.check()


@pytest.mark.parametrize("t", TYPES)
def test_threads_flush_but_the_scalar_unit_does_not(t):
    pointer, dtype = pto.ptr(getattr(pto, t), "gm"), TYPES[t]

    @pto.jit(target="a5", mode="explicit", kernel_kind="vector")
    def kernel(x: pointer, y: pointer, z: pointer):
        pto.store(pto.load(x, 0) / pto.load(x, 1), z, 0)
        with pto.simt(1, 1, 1):
            small, half, low = pto.load(x, 0), pto.load(x, 1), pto.load(x, 2)
            pto.store(small / half, y, 0)
            pto.store(pto.sqrt(small), y, 1)
            pto.store(pto.log(small), y, 2)
            pto.store(pto.exp(low), y, 3)
            pto.store(small * half, y, 4)

    tiny = float(np.finfo(dtype).tiny)
    x = np.array([tiny / 4, 0.5, np.log(tiny) - 1], dtype)
    y, z = out(5, dtype), out(1, dtype, "z")
    run_clean(kernel, x, y, z)
    kept = np.exp(float(x[2])) if t == "f16" else 0
    np.testing.assert_array_equal(y.data, np.array([0, 0, -np.inf, kept, tiny / 8], dtype))
    assert z.data[0] == tiny / 2
