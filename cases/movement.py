"""Tile ops that move elements within UB, and those that pad."""

import numpy as np

from cases._data import (
    EACH_SIZE,
    INFINITE_PADS,
    NUMBERS,
    block,
    finite_pad_value,
    is_float,
    lanes,
    pad_value,
    pasted,
    round_up,
    values,
)
from cases._matrices import needs_a3, needs_a5
from cases._ops import Source, apply, result, scratch, usual_shape
from harness import case, positions, skip

TAGS = ["movement"]
DTYPES = [*EACH_SIZE, "uint8"]
# The first place that a pattern takes, and the step to the next.
PATTERNS = {
    "P1111": (0, 1),
    "P0101": (0, 2),
    "P1010": (1, 2),
    "P0001": (0, 4),
    "P0010": (1, 4),
    "P0100": (2, 4),
    "P1000": (3, 4),
}
PATTERNED = [
    {"axis": axis, "pattern": pattern, "dtype": EACH_SIZE[n % 3]}
    for axis in ("row", "col")
    for n, pattern in enumerate(PATTERNS)
]


@case(params={"dtype": DTYPES, "shape": ["wide", "tall", "square"]}, tags=TAGS)
def transpose(rng, arch, dtype, shape):
    long = min(lanes(dtype), 128)
    valid = {"wide": (5, long + block(dtype)), "tall": (long + 1, block(dtype))}
    x = values(rng, valid.get(shape, (block(dtype), block(dtype))), dtype)
    operands = x, scratch(x.shape, dtype), result(x.T.shape, dtype)
    return apply(arch, "transpose", *operands, reference=lambda: x.T)


@case(params={"valid": [(224, 320), (320, 224)]}, tags=TAGS)
def transpose_more_bytes_than_16_bits_count(arch, valid):
    needs_a5(arch, "room for these tiles")
    x = positions(valid, "uint8")
    operands = x, scratch(x.shape, "uint8"), result(x.T.shape, "uint8")
    return apply(arch, "transpose", *operands, form="flat", reference=lambda: x.T)


def part(arch, op, dtype, at):
    extra = 2 if (arch, dtype) == ("a3", "int8") else 1  # a3 moves bytes in pairs
    small = positions((3, lanes(dtype) + extra), dtype)
    large = -positions((5, 2 * lanes(dtype)), dtype)
    corner = [np.int32(start) for start in at]
    if op == "insert":
        target = Source(large, role="result")
        return apply(arch, op, small, target, *corner, reference=lambda: pasted(large, small, at))
    taken = large[at[0] :, at[1] :][: len(small), : small.shape[1]]
    return apply(arch, op, large, result(small.shape, dtype), *corner, reference=lambda: taken)


@case(
    params={"op": ["extract", "insert"], "dtype": EACH_SIZE, "at": [(0, 0), (2, 1), (1, 3)]},
    tags=TAGS,
)
def part_of_a_tile(arch, op, dtype, at):
    return part(arch, op, dtype, (at[0], at[1] * block(dtype)))


@case(
    params={"op": ["extract", "insert"]},
    tags=[*TAGS, "sim-only"],
    known=("misaligned", "the template moves whole registers, whatever column the part starts at"),
)
def part_that_starts_inside_a_block(arch, op):
    needs_a5(arch, "TileOps templates")
    return part(arch, op, "float32", (1, 3))


@case(params={"dtype": EACH_SIZE}, tags=TAGS)
def insert_one_element(arch, dtype):
    one, large = np.full((1, 1), 99, dtype), -positions((4, 20), dtype)
    target = Source(large, role="result")
    return apply(arch, "insert", one, target, 2, 13, reference=lambda: pasted(large, one, (2, 13)))


def joined(rng, arch, dtype, cols, more):
    a, b = values(rng, (3, cols), dtype), values(rng, (3, more), dtype)
    y = result((3, cols + more), dtype)
    form = "dynamic" if arch == "a3" and not more else "static"  # a3 has no static extent of 0
    return apply(arch, "concat", a, b, y, form=form, reference=lambda: np.hstack([a, b]))


@case(params={"dtype": EACH_SIZE}, tags=TAGS)
def concatenate(rng, arch, dtype):
    return joined(rng, arch, dtype, lanes(dtype) + block(dtype), lanes(dtype) + 1)


@case(params={"dtype": EACH_SIZE}, tags=[*TAGS, "tail"])
def concatenate_one_column(rng, arch, dtype):
    """The second tile is too narrow to cover what the first may write past its end."""
    return joined(rng, arch, dtype, lanes(dtype) + block(dtype), more=1)


@case(params={"dtype": EACH_SIZE}, tags=[*TAGS, "tail"])
def concatenate_nothing(rng, arch, dtype):
    return joined(rng, arch, dtype, lanes(dtype) + 1, more=0)


@case(
    tags=[*TAGS, "sim-only"],
    known=("misaligned", "tconcat stores whole registers from wherever the first tile ends"),
)
def concatenate_inside_a_block(rng, arch):
    needs_a5(arch, "TileOps templates")
    return joined(rng, arch, "float32", 5, 65)


def index_type(dtype):
    return "int32" if block(dtype) == 8 else "int16"


def gathered(rng, arch, dtype, indexed_by):
    x = values(rng, (2, lanes(dtype)), dtype)
    index = rng.randint(0, x.size, (3, lanes(indexed_by) + block(dtype))).astype(indexed_by)
    options = {"indices": Source(index, shape=index.shape)}
    if indexed_by == "int16":
        needs_a5(arch, "gather by 16-bit indices")
    if arch == "a3":
        options["tmp"] = Source(index, shape=index.shape, role="scratch")
    tiles = Source(x, shape=x.shape), result(index.shape, dtype, shape=(4, index.shape[1]))
    return apply(arch, "gather", *tiles, reference=lambda: x.ravel()[index], **options)


@case(params={"dtype": [*DTYPES, "uint32", "bfloat16"]}, tags=TAGS)
def gather_by_index(rng, arch, dtype):
    return gathered(rng, arch, dtype, index_type(dtype))


@case(
    tags=TAGS,
    known=("compile-error", "the template for 32-bit indices fails its own verifier"),
    known_error="must have the same element count",
)
def gather_halves_by_wide_index(rng, arch):
    needs_a5(arch, "TileOps templates")
    return gathered(rng, arch, "float16", "int32")


def gathered_blocks(rng, arch, dtype, count):
    if count % 8:
        needs_a5(arch, "gather of blocks but by eights")
    x = values(rng, (2, lanes(dtype)), dtype)
    chosen = rng.randint(0, 16, (3, count)).astype("uint32")
    blocks = x.reshape(16, -1)[chosen].reshape(3, -1)[:, :-3]
    # a3 reads a single group of offsets for each row end to end.
    offsets = Source(32 * chosen, around=0, shape=chosen.shape if arch == "a3" else None)
    tiles = Source(x, shape=x.shape), offsets, result(blocks.shape, dtype)
    return apply(arch, "gatherb", *tiles, reference=lambda: blocks)


@case(
    params=[{"dtype": "float32", "count": 17}, *({"dtype": d, "count": 8} for d in EACH_SIZE)],
    tags=TAGS,
)
def gather_blocks(rng, arch, dtype, count):
    return gathered_blocks(rng, arch, dtype, count)


@case(
    tags=[*TAGS, "tail"],
    known=("mismatch", "tgatherb counts off 64 lanes for each register, whatever their size"),
)
def gather_blocks_of_halves_with_a_tail(rng, arch):
    needs_a5(arch, "TileOps templates")
    return gathered_blocks(rng, arch, "float16", 11)


@case(params={"dtype": [*DTYPES, "uint32", "bfloat16"]}, tags=TAGS)
def scatter_by_index(rng, arch, dtype):
    """It clears the whole physical result first."""
    x = values(rng, usual_shape(index_type(dtype)), dtype)
    shape = (4, round_up(x.shape[1], lanes(dtype)))
    index = rng.permutation(np.prod(shape))[: x.size].reshape(x.shape).astype(index_type(dtype))

    def reference():
        y = np.zeros(shape, dtype)
        y.flat[index] = x
        return y

    y = result(x.shape, dtype, shape=shape, defined=True)
    return apply(arch, "scatter", x, y, indexes=index, reference=reference)


def spaced(axis, pattern, shape):
    """A shape with room for `shape` at the pattern's places, and those places."""
    start, step = PATTERNS[pattern]
    if axis == "row":
        return (shape[0], shape[1] * step), np.s_[:, start::step]
    return (shape[0] * step, shape[1]), np.s_[start::step]


def gathered_by_pattern(rng, arch, axis, pattern, dtype, end):
    valid, physical = (3, 2 * lanes(dtype) + end), None
    if arch == "a3":  # it writes the rows end to end
        valid = (3, 2 * lanes(dtype) + end * block(dtype))
        physical = (4, valid[1])
    shape, places = spaced(axis, pattern, valid)
    x, options = values(rng, shape, dtype), {"axis": axis, "mask_pattern": pattern}
    options["form"] = "dynamic"  # a static result may have no columns to spare
    y = result(valid, dtype, shape=physical)
    return apply(arch, "gather", x, y, reference=lambda: x[places], **options)


@case(params=[row | {"end": end} for row in PATTERNED for end in (1, -1)], tags=TAGS)
def gather_by_pattern(rng, arch, axis, pattern, dtype, end):
    if (arch, axis) == ("a3", "col") and pattern != "P1111":
        skip("a known bug on a3: see gather_down_the_columns")
    return gathered_by_pattern(rng, arch, axis, pattern, dtype, end)


@case(tags=TAGS, known=("illegal-op", 'ptoas leaves axis="col" out of the C++'))
def gather_down_the_columns(rng, arch):
    needs_a3(arch)
    return gathered_by_pattern(rng, arch, "col", "P0101", "float32", end=1)


# Columns past one register, with which a row ends in, and right after, each that a scatter stores.
ENDS = {"P1010": [33], "P0001": [17], "P0010": [33], "P0100": [49], "P1000": [16, 32, 48]}
SCATTERED = [row | {"extra": 1} for row in PATTERNED] + [
    {"axis": "row", "pattern": pattern, "dtype": "int32", "extra": extra}
    for pattern, extras in ENDS.items()
    for extra in extras
]


def scattered(rng, arch, axis, pattern, dtype, extra, around=None, known_uncleared=False):
    """The rest of the physical result gets zeros, unless the pattern takes every place."""
    x = values(rng, (2, lanes(dtype) + extra), dtype)
    valid, places = spaced(axis, pattern, x.shape)
    shape = (valid[0] + 1, round_up(valid[1] + 1, lanes(dtype)))

    def among_zeros(cleared):
        y = np.zeros(cleared, dtype)
        y[: valid[0], : valid[1]][places] = x
        return y

    models = {"reference": lambda: among_zeros(valid if pattern == "P1111" else shape)}
    if known_uncleared:
        models["known_output"] = lambda: among_zeros(valid)
    y = result(valid, dtype, shape=shape, around=around)
    # On a3, P1111 is a move between tiles of one shape.
    source = Source(x, shape=shape) if (arch, pattern) == ("a3", "P1111") else x
    return apply(arch, "scatter", source, y, axis=axis, mask_pattern=pattern, **models)


def spreads_rows(axis, pattern):
    return axis == "row" and pattern != "P1111"


@case(params=SCATTERED, tags=TAGS)
def scatter_by_pattern(rng, arch, axis, pattern, dtype, extra):
    around = None
    if arch == "a5" and spreads_rows(axis, pattern):
        around = 0  # clear of the bug in scatter_along_rows_clears_the_tile
    return scattered(rng, arch, axis, pattern, dtype, extra, around)


@case(
    params=[row for row in SCATTERED if spreads_rows(row["axis"], row["pattern"])],
    tags=TAGS,
    known=("mismatch", "along rows, tscatter clears only the valid part of its result"),
)
def scatter_along_rows_clears_the_tile(rng, arch, axis, pattern, dtype, extra):
    needs_a5(arch, "TileOps templates")
    return scattered(rng, arch, axis, pattern, dtype, extra, known_uncleared=True)


def padding(rng, arch, dtype, pad, kept, valid, shapes, role="result", known_finite=False):
    """`kept` of the source becomes `valid` of the result."""
    if arch == "a5" and is_float(dtype) and not known_finite:
        pad = "Zero"  # clear of the bug in pad_with_infinity
    x = values(rng, kept, dtype)
    y = result(valid, dtype, shape=shapes[1], pad=pad, role=role)

    def padded(filler):
        return pasted(np.full(valid, filler(dtype, pad), dtype), x)

    models = {"reference": lambda: padded(pad_value)}
    if known_finite:
        models["known_output"] = lambda: padded(finite_pad_value)
    return apply(arch, "fillpad", Source(x, shape=shapes[0]), y, **models)


@case(params={"dtype": NUMBERS, "pad": ["Zero", "Max", "Min"]}, tags=[*TAGS, "tail"])
def pad_narrow_rows(rng, arch, dtype, pad):
    if arch == "a5" and is_float(dtype) and pad != "Zero":
        skip("a known bug on a5: see pad_with_infinity")
    shape = (4, 2 * block(dtype))
    return padding(rng, arch, dtype, pad, (2, block(dtype) - 1), shape, (shape, shape))


@case(
    params=INFINITE_PADS,
    tags=[*TAGS, "tail"],
    known=("mismatch", "tfillpad pads floats with the largest finite value, not with infinity"),
)
def pad_with_infinity(rng, arch, dtype, pad):
    needs_a5(arch, "TileOps templates")
    kept, shape = (2, block(dtype) - 1), (4, 2 * block(dtype))
    return padding(rng, arch, dtype, pad, kept, shape, (shape, shape), known_finite=True)


@case(params={"dtype": EACH_SIZE, "kept": [(3, 7), (1, 32), (4, 1)]}, tags=[*TAGS, "tail"])
def pad_in_place(rng, arch, dtype, kept):
    return padding(rng, arch, dtype, "Max", kept, (4, 32), [(4, 32)] * 2, role="shared")


@case(
    params={"dtype": EACH_SIZE, "into": ["same", "larger"], "blocks": [16, 18]},
    tags=[*TAGS, "tail"],
)
def pad_below_wide_rows(rng, arch, dtype, into, blocks):
    shape = (4, blocks * block(dtype))
    kept = (2, shape[1] if into == "same" else 2 * lanes(dtype))
    return padding(rng, arch, dtype, "Min", kept, shape, (shape if into == "same" else kept, shape))


@case(params={"dtype": EACH_SIZE, "registers": [0, 1], "extra": [0, 2]}, tags=[*TAGS, "tail"])
def pad_into_a_larger_tile(rng, arch, dtype, registers, extra):
    kept = (2, registers * lanes(dtype) + 1)
    shape = (4, (registers + 1) * lanes(dtype) + extra * block(dtype))
    return padding(
        rng, arch, dtype, "Max", kept, shape, ((3, round_up(kept[1], block(dtype))), shape)
    )


@case(params={"dtype": EACH_SIZE, "source": ["same", "smaller"]}, tags=[*TAGS, "tail"])
def pad_up_to_the_valid_shape(rng, arch, dtype, source):
    shape = (6, 3 * block(dtype))
    shapes = shape if source == "same" else (3, block(dtype)), shape
    return padding(rng, arch, dtype, "Max", (2, 3), (4, block(dtype) + 1), shapes)


@case(
    params=[
        {"kept": (2, 1), "valid": (4, 1), "source": (6, 24), "target": (6, 24)},
        {"kept": (2, 3), "valid": (2, 9), "source": (6, 24), "target": (6, 24)},
        {"kept": (2, 65), "valid": (2, 70), "source": (3, 72), "target": (4, 128)},
    ],
    tags=[*TAGS, "tail"],
)
def pad_on_one_side(rng, arch, kept, valid, source, target):
    return padding(rng, arch, "float32", "Max", kept, valid, (source, target))


@case(
    params=[{"kept": 3, "valid": 65}, {"kept": 3, "valid": 128}, {"kept": 70, "valid": 128}],
    tags=[*TAGS, "tail"],
    known=("mismatch", "tfillpad counts no lanes off from one register of a row to the next"),
)
def pad_beside_wide_rows(rng, arch, kept, valid):
    needs_a5(arch, "TileOps templates")
    x, shape = values(rng, (2, kept), "float32"), (3, 128)
    y = Source(np.full((2, valid), 7, x.dtype), shape=shape, around=7, pad="Zero", role="result")

    def known_output():
        # Every register gets the masks of the first.
        after = np.where(np.arange(128) % 64 < kept, 7, 0) * np.ones((2, 1))
        return pasted(after, x if kept < 64 else pasted(np.full((2, 128), 9.0), x))

    models = {"reference": lambda: pasted(np.zeros((2, valid)), x), "known_output": known_output}
    return apply(arch, "fillpad", Source(x, shape=shape, around=9), y, **models)
