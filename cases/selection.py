"""Comparisons into masks of packed bits, and selections by them."""

import numpy as np

from cases._data import EACH_SIZE, NUMBERS, block, is_float, lanes, pasted, round_up, values
from cases._matrices import needs_a3, needs_a5
from cases._ops import Source, apply, result, scratch
from harness import Launch, Out, case, positions, skip
from kernels.auto_sync import select_after_using_tmp

TAGS = ["selection"]
MODES = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
ROOM = (2, 768)
# 32-bit types go by pairs of registers: rows end in a pair's first half, and in its second.
SHAPES = [("dynamic", (2, cols)) for cols in (1, 192, 255, 256, 257, 577)] + [("static", (1, 321))]
VARIANTS = [
    *(
        {"dtype": dtype, "form": form, "valid": valid}
        for dtype in NUMBERS
        for form, valid in SHAPES
    ),
    *({"dtype": dtype, "form": "static", "valid": (1, 257)} for dtype in EACH_SIZE),
]
COMPARISONS = [
    row | {"mode": list(MODES)[(NUMBERS.index(row["dtype"]) + (row["form"] == "static")) % 6]}
    for row in VARIANTS
]


def packed(bits):
    return np.packbits(bits, axis=1, bitorder="little")


def stored_bytes(cols, dtype):
    """A comparison writes 16 bytes at a time, or 32 for 8-bit types."""
    return round_up(cols, max(lanes(dtype), 128)) // 8


def stored(bits, dtype):
    """Spare bits are zeros."""
    return pasted(np.zeros((len(bits), stored_bytes(bits.shape[1], dtype)), "uint8"), packed(bits))


def mask_with_spare_zeros(valid, dtype, room):
    """`tcmp` may clear the rest of the mask's valid bytes, or leave them. So they start as 0."""
    rows, cols = valid
    shape = (room[0] + 1, round_up(room[1], 32) + 32)
    before = -positions(shape, "int8")
    before[:rows, stored_bytes(cols, dtype) : round_up(cols, 16)] = 0
    return Source(before[:rows, :cols], shape=shape, around=before, role="result")


def near_three(rng, shape, dtype):
    """Often equal to one another, and for floats sometimes NaN."""
    wild = values(rng, shape, dtype, "hostile")
    return np.where(rng.rand(*shape) < 0.5, wild, rng.randint(2, 5, shape).astype(dtype))


def whole_bytes_on_a3(op, a, b, mode, form):
    """a3 does not define the spare bits of a mask, so only its whole bytes are compared."""
    rows, size = len(a), a.shape[1] // 8
    if not size:
        skip("a3 does not define the spare bits of a mask")
    if not is_float(a.dtype) and (a.dtype, mode) != ("int32", "eq"):
        skip(f"a3 has no exact {op} of {a.dtype} by {mode}")
    mask = result((rows, size), "uint8", shape=(rows + 1, 128))
    options = {"cmp_mode": mode, "form": form, "room": ROOM, "alike": True}
    return apply("a3", op, a, b, mask, reference=lambda: packed(MODES[mode](a, b)), **options)


@case(params=COMPARISONS, tags=TAGS)
def compare(rng, arch, dtype, form, valid, mode):
    a, b = near_three(rng, valid, dtype), near_three(rng, valid, dtype)
    if arch == "a3":
        return whole_bytes_on_a3("cmp", a, b, mode, form)
    mask = result(valid, "int8")
    if form == "dynamic":
        mask = mask_with_spare_zeros(valid, dtype, ROOM)
    options = {"cmp_mode": mode, "form": form, "room": ROOM, "alike": True}
    return apply(
        arch, "cmp", a, b, mask, reference=lambda: stored(MODES[mode](a, b), dtype), **options
    )


@case(params=COMPARISONS, tags=TAGS)
def compare_with_scalar(rng, arch, dtype, form, valid, mode):
    x = near_three(rng, valid, dtype)
    if arch == "a3":
        return whole_bytes_on_a3("cmps", x, 3, mode, form)
    mask = result((valid[0], -(-valid[1] // 8)), "uint8", shape=(3, 128))
    options = {"cmp_mode": mode, "form": form, "room": ROOM}
    return apply(
        arch, "cmps", x, 3, mask, reference=lambda: stored(MODES[mode](x, 3), dtype), **options
    )


@case(params={"dtype": EACH_SIZE, "form": ["flat", "static"]}, tags=TAGS)
def compare_whole_rows(rng, arch, dtype, form):
    x, mask = near_three(rng, (3, 256), dtype), result((3, 32), "uint8")
    return apply(
        arch, "cmps", x, 3, mask, cmp_mode="gt", form=form, reference=lambda: packed(x > 3)
    )


@case(params={"dtype": EACH_SIZE, "cols": [16, 17, 32, 33, 129]}, tags=TAGS)
def compare_with_a_static_tail(rng, arch, dtype, cols):
    a, b = near_three(rng, (2, cols), dtype), near_three(rng, (2, cols), dtype)
    if arch == "a3":
        return whole_bytes_on_a3("cmp", a, b, "eq", "static")
    mask = mask_with_spare_zeros(a.shape, dtype, room=a.shape)
    return apply(arch, "cmp", a, b, mask, alike=True, reference=lambda: stored(a == b, dtype))


@case(params={"dtype": EACH_SIZE, "cols": [129, 200]}, tags=[*TAGS, "tail"])
def compare_one_row_with_room_to_spare(rng, arch, dtype, cols):
    """Such a row runs as a flat tile does, and what lies beyond it would compare as true."""
    needs_a5(arch, "promise about the spare bits of a mask")
    x = near_three(rng, (1, cols), dtype)
    source, mask = Source(x, shape=(1, 256), around=9), result((1, 32), "uint8", shape=(1, 64))
    return apply(
        arch, "cmps", source, 3, mask, cmp_mode="gt", reference=lambda: stored(x > 3, dtype)
    )


@case(params={"dtype": EACH_SIZE}, tags=[*TAGS, "tail"])
def compare_empty_rows(arch, dtype):
    needs_a5(arch, "promise about the spare bits of a mask")
    x, mask = np.zeros((2, 0), dtype), result((2, 0), "int8")
    options = {"form": "dynamic", "room": ROOM, "alike": True}
    return apply(arch, "cmp", x, x, mask, reference=lambda: mask.data, **options)


def select(rng, arch, op, dtype, form, valid, mask_type="int8", last=False):
    a, b, bits = values(rng, valid, dtype), values(rng, valid, dtype), rng.rand(*valid) < 0.5
    first = Source(a, shape=valid, last=True) if last else a
    other = b if op == "sel" else 5
    chosen = np.where(bits, a, other)
    words = packed(np.pad(bits, ((0, 0), (0, -valid[1] % 32)))).view(mask_type)
    mask = words if form == "flat" else Source(words, shape=(3, 4 * block(mask_type)))
    options = {"form": form, "room": {"dynamic": (2, 581), "static": (1, 512)}.get(form)}
    y, options["tmp"] = result(valid, dtype), scratch(valid, dtype)
    if (arch, op) == ("a3", "sel"):  # the three tiles need one type
        options |= {"tmp": scratch(valid, "int32"), "alike": True}
        if last:
            other, y = Source(b, shape=valid), result(valid, dtype, shape=valid)
    return apply(arch, op, mask, first, other, y, reference=lambda: chosen, **options)


@case(params=VARIANTS, tags=TAGS)
def select_from_two_tiles(rng, arch, dtype, form, valid):
    return select(rng, arch, "sel", dtype, form, valid)


@case(params=VARIANTS, tags=TAGS)
def select_from_tile_and_scalar(rng, arch, dtype, form, valid):
    mask_type = ["int16", "int32", "uint8", "int8"][NUMBERS.index(dtype) % 4]
    return select(rng, arch, "sels", dtype, form, valid, mask_type)


@case(params={"op": ["sel", "sels"], "dtype": EACH_SIZE}, tags=TAGS)
def select_in_whole_rows(rng, arch, op, dtype):
    return select(rng, arch, op, dtype, "flat", (3, 256))


@case(params={"op": ["sel", "sels"], "registers": [1, 2, 3]}, tags=[*TAGS, "tail"])
def select_from_the_end_of_ub(rng, arch, op, registers):
    """Registers go in pairs, and there is nothing to load after the last."""
    return select(rng, arch, op, "float32", "static", (2, 64 * registers), last=True)


@case(
    tags=[*TAGS, "sim-only"],
    known=("race", "tsels writes its tmp from the scalar pipe, and ptoas does not order that"),
)
def select_with_a_tmp_in_use(rng, arch):
    needs_a3(arch)
    x, bits = values(rng, (1, 256), "float32"), rng.rand(1, 256) < 0.5
    operands = packed(bits), x, Out("y", x.shape, x.dtype)
    return Launch(
        select_after_using_tmp(arch), *operands, reference=lambda: np.where(bits, abs(x) + x, 5)
    )
