"""Sorts, merges and histograms. A sorted record is a score in 4 bytes, then its index in 4."""

from dataclasses import replace

import numpy as np
from ptodsl import pto

from cases._data import FLOATS, block, lanes, pasted, round_up, values
from cases._matrices import needs_a5
from cases._ops import Source, apply, result
from harness import case

TAGS = ["sort"]


def records(scores, indices, group):
    """Each `group` of a row, by falling score. Of equal scores the earlier stays first."""
    rows, pairs = len(scores), (scores.view(f"u{scores.itemsize}"), indices)
    order = np.argsort(-scores.reshape(rows, -1, group).astype(np.float64), kind="stable")
    fields = [np.broadcast_to(field, scores.shape).reshape(order.shape) for field in pairs]
    both = np.stack([np.take_along_axis(field, order, -1) for field in fields], -1)
    return both.astype("uint32").reshape(rows, -1).view(scores.dtype)


def scored(rng, shape, dtype, index_rows=None):
    """Both halves of an index are small, so that records compare as ordinary floats."""
    indices = rng.randint(1, 0x3FFF, (index_rows or shape[0], shape[1], 2)).astype("uint16")
    return values(rng, shape, dtype), indices.view("uint32")[..., 0]


def sort(arch, scores, indices, cols, **options):
    """`scores` fill whole groups of 32, and `cols` of them are valid."""
    expected, dtype = records(scores, indices, 32), scores.dtype.name
    tight = {"shape": expected.shape} if cols > 4096 else {}  # to fit into UB
    # A template may copy a row's last block whole, but no more.
    around = np.where(np.arange(scores.shape[1] + 32) < round_up(cols, block(dtype)), -np.inf, 99)
    source = Source(scores[:, :cols], around=around, shape=(len(scores), around.size))
    y = result(expected.shape, dtype, **tight)
    index = Source(indices, shape=(len(indices), indices.shape[1] + 8))
    return apply(arch, "sort32", source, index, y, reference=lambda: expected, **options)


@case(params={"dtype": FLOATS, "cols": [32, 96], "index_rows": [1, 3]}, tags=TAGS)
def sort_groups(rng, arch, dtype, cols, index_rows):
    return sort(arch, *scored(rng, (3, cols), dtype, index_rows), cols)


@case(params=[{"rows": 1 + (n == 257), "groups": n} for n in (255, 256, 257, 509, 511)], tags=TAGS)
def sort_more_than_255_groups(rng, arch, rows, groups):
    needs_a5(arch, "room for these tiles")
    dtype = "float32" if groups == 256 else "float16"
    return sort(arch, *scored(rng, (rows, 32 * groups), dtype), 32 * groups)


@case(tags=TAGS, known=("mismatch", "tsort32 takes a last chunk of 255 groups for one of none"))
def sort_twice_255_groups(rng, arch):
    needs_a5(arch, "TileOps templates")
    return sort(arch, *scored(rng, (1, 32 * 510), "float16"), 32 * 510)


def sort_with_tail(rng, arch, dtype, rows, groups, spared, index_rows=None, tail=17):
    """The last group has `tail` scores. Unless `spared`, it starts with what ptoas puts there."""
    needs_a5(arch, "TileOps templates")
    scores, indices = scored(rng, (rows, 32 * groups), dtype, index_rows)
    scores[:, tail - 32 :] = -np.inf
    padded = scores.copy()
    padded[:, -32:-tail] = 0xFF800000 if dtype == "float32" else 0xFC00
    options = {"known_output": lambda: records(padded, indices, 32)} if spared else {}
    tmp = Source(np.full((1, 32 * min(groups, 3)), -np.inf, dtype))
    cols = 32 * (groups - 1) + tail
    return sort(arch, scores if spared else padded, indices, cols, tmp=tmp, **options)


@case(
    params=[
        {"dtype": dtype, "rows": rows, "groups": groups, "index_rows": index_rows}
        for dtype, rows, groups, index_rows in [
            ("float32", 3, 3, 3),
            ("float16", 3, 3, 1),
            ("float16", 2, 130, 2),
            ("float32", 2, 66, 1),
            ("float32", 1, 258, 1),
            ("float16", 2, 257, 2),
            ("float16", 1, 511, 1),
        ]
    ],
    tags=[*TAGS, "tail"],
)
def sort_tail_that_padding_leaves_alone(rng, arch, dtype, rows, groups, index_rows):
    return sort_with_tail(rng, arch, dtype, rows, groups, False, index_rows)


@case(
    params={"groups": [2, 66, 254], "tail": [16, 17, 31]},
    tags=[*TAGS, "tail"],
    known=(
        "mismatch",
        "tsort32 pads the start of a short group, with the bits of -inf as a number",
    ),
)
def sort_tail(rng, arch, groups, tail):
    return sort_with_tail(rng, arch, "float32", 1, groups, spared=True, tail=tail)


@case(params={"dtype": FLOATS, "merges": [1, 3]}, tags=TAGS)
def merge_runs_by_fours(rng, arch, dtype, merges):
    scores, indices = scored(rng, (1, 128 * merges), dtype)
    runs = records(scores, indices, 32)
    room = {"shape": (1, runs.size + 256)}
    tiles = Source(runs, **room), result(runs.shape, dtype, **room)
    length = runs.size // merges // 4
    return apply(arch, "mrgsort", *tiles, length, reference=lambda: records(scores, indices, 128))


def counts_taken():
    return pto.Vec(pto.i16, 4, init=0)


def merge(rng, arch, dtype, lists, exhausted, kept=None):
    """With `exhausted` the merge ends with the first list to run out. `tmp` gets it too."""
    parts = [scored(rng, (1, length), dtype) for length in (21, 12, 28, 8)[:lists]]
    scores, indices = (np.hstack(field) for field in zip(*parts, strict=True))
    merged = records(scores, indices, scores.size)
    if exhausted:
        taken = np.count_nonzero(scores >= max(part[0].min() for part in parts))
        merged = pasted(np.zeros_like(merged), merged[:, : taken * block(dtype) // 4])
    runs = [records(*part, part[0].size) for part in parts]
    sources = [Source(run, shape=(1, round_up(run.size, 32) + 32)) for run in runs]
    room = {"shape": (1, round_up(merged.size, 32) + 32), "role": "result"}
    y = Source(np.zeros_like(merged[:, :kept]), **room)
    tmp = Source(np.zeros_like(merged), around=-1, **room)
    options = {"tmp": tmp, "excuted": counts_taken, "exhausted": exhausted}
    options["known_output"] = kept and (lambda: (merged, merged))
    expected = merged[:, :kept], merged
    if arch == "a3":  # it promises nothing about tmp
        options["tmp"], expected = replace(tmp, role="scratch"), merged
    return apply(arch, "mrgsort", sources, y, reference=lambda: expected, **options)


@case(params={"dtype": FLOATS, "lists": [2, 3, 4]}, tags=TAGS)
def merge_lists(rng, arch, dtype, lists):
    return merge(rng, arch, dtype, lists, exhausted=False)


@case(
    params={"dtype": FLOATS},
    tags=[*TAGS, "tail"],
    known=("mismatch", "the template gets dst for tmp, so the whole merge goes there"),
)
def merge_into_a_shorter_tile(rng, arch, dtype):
    needs_a5(arch, "TileOps templates")
    return merge(rng, arch, dtype, 4, exhausted=False, kept=lanes(dtype) + block(dtype))


@case(tags=TAGS, known=("mismatch", "the attribute `exhausted` never reaches the template"))
def merge_until_a_list_runs_out(rng, arch):
    needs_a5(arch, "TileOps templates")
    return merge(rng, arch, "float32", 4, exhausted=True)


@case(
    params=[{"dtype": f"uint{8 * size}", "byte": byte} for size in (2, 4) for byte in range(size)],
    tags=["histogram"],
)
def histogram(rng, arch, dtype, byte):
    """Running counts of one byte, over the elements whose higher bytes equal those given."""
    needs_a5(arch, "thistogram")
    size, rows = np.dtype(dtype).itemsize, 3
    wanted = rng.randint(0, 256, (rows if size == 2 else 1, 1, size))
    digits = np.where(
        rng.rand(rows, 513, size) < 0.7, wanted, rng.randint(0, 256, (rows, 513, size))
    )
    counted = (digits == wanted)[..., byte + 1 :].all(-1)
    below = (digits[..., byte, None] <= np.arange(256)) & counted[..., None]
    if size == 2:
        given = Source(wanted[..., 1].astype("uint8"), shape=(32, 1), layout="dn")
    else:
        given = wanted[0, 0, :0:-1, None][: max(3 - byte, 1)].astype("uint8")
        given = Source(np.tile(given, 513), shape=(len(given), 544))
    height = 32 if size == 2 else 4  # a column of bytes takes a whole block
    x = Source(digits.astype("uint8").view(dtype)[..., 0], shape=(height, 544))
    y = result((rows, 256), "uint32", shape=(height, 256))
    return apply(arch, "histogram", x, given, y, byte=byte, reference=lambda: below.sum(1))
