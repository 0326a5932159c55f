"""A PyPTO `assemble` once stored its whole tile, not the valid rows: at length 2, six rows of
each head landed in the next heads, and 384 elements past the buffer. Length 16 hid it."""

from cases._pypto import kernel
from harness import Launch, Out, case

TAGS = ["pypto", "tail"]


def doubling(rng, arch, name, length):
    x = rng.uniform(-1, 1, (1, 128, length, 64)).astype("float16")
    y = Out("y", x.shape, x.dtype)
    return Launch(kernel(arch, "pypto_tail", name), x, y, reference=lambda: x + x)


@case(params={"length": [2, 9, 16]}, tags=TAGS)
def assemble_a_tail_tile(rng, arch, length):
    return doubling(rng, arch, "double", length)


@case(
    params={"length": [2, 9]},
    tags=[*TAGS, "sim-only"],
    known=("out-of-bounds", "pypto.full(...) + tile loses the tile's valid shape"),
)
def assemble_past_the_tail(rng, arch, length):
    return doubling(rng, arch, "double_into_zeros", length)


@case(tags=TAGS)
def whole_tiles_hide_the_overflow(rng, arch):
    return doubling(rng, arch, "double_into_zeros", 16)
