"""A PyPTO `assemble` once stored its whole tile, not the valid rows: at length 2, six rows of
each head landed in the next heads, and 384 elements past the buffer. Length 16 hid it."""

from importlib.util import find_spec

from harness import Launch, Out, case, skip


def double(x, y):
    # Here and not in the case, so that goldens can be made on any machine.
    if find_spec("pypto") is None:
        skip("it needs PyPTO, which is not installed")
    from kernels import pypto_tail

    pypto_tail.double(x, y)


# PyPTO compiles within the call, so the timeout has to cover that too.
@case(params={"length": [2, 9, 16]}, tags=["tail", "npu-only"], timeout=300)
def assemble_a_tail_tile(rng, length):
    x = rng.uniform(-1, 1, (1, 128, length, 64)).astype("float16")
    return Launch(double, x, Out("y", x.shape, x.dtype), reference=lambda: x + x)
