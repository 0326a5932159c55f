"""Sorts, merges and histograms. A record is a score in 4 bytes, and then its index in 4."""

from typing import Any

import numpy as np

from harness.results import Kind
from harness.sim.definitions import Run, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.values import Array, Data, merge, move
from harness.sim.ops.tile.regions import read, write
from harness.sim.ops.tile.tiles import Tile
from harness.sim.ops.tile.vector import library, numbers
from harness.sim.ops.tile.vector.library import a3_barrier, joined, round_up, type_of
from harness.sim.types import UNSIGNED, DType
from harness.sim.unsupported import UnsupportedError

_GROUP = 32
_RECORD, _WORD = UNSIGNED[8], UNSIGNED[4]


def _scores(records: Data, dtype: DType) -> Data:
    scores = records.view(dtype)[..., :: 8 // dtype.itemsize]
    return Data.of(numbers.widened(scores.values), scores.origins)


def _sorted(records: Data, dtype: DType) -> Data:
    """Along the last axis, by falling score. Of equal scores, the earlier stays first."""
    scores = _scores(records, dtype)
    order = np.argsort(-scores.values, axis=-1, kind="stable")
    records = move(lambda x: np.take_along_axis(x, order, -1), records)
    return numbers.also_undefined(records, numbers.origins_along(scores, -1))


@tile_op("pto.tsort32", pipe="V")
def tsort32(op: Op) -> Run:
    """With a tmp, a short last group is filled up with -inf. With none, it is left out."""

    def run(core: Core, src: Tile, index: Tile, tmp: Tile | None, dst: Tile) -> None:
        rows, cols = dst.valid[0], src.valid[1]
        if tmp is None:
            cols -= cols % _GROUP
        scores, width = read(core, src, (rows, cols)), round_up(cols, _GROUP)
        if width != cols:
            scores = joined(scores, Data(np.full((rows, width - cols), -np.inf, src.dtype)))
            library.spoil_scratch_bytes(core, tmp, _scratch_size(op, src) * src.dtype.itemsize)
        indices = read(core, index, (1 if index.valid[0] == 1 else rows, width)).view(_WORD)
        words = move(lambda x: numbers.bits(x).astype(_WORD), scores)
        pairs = joined(words[..., None], library.spread(indices, (rows, width))[..., None])
        groups = pairs.view(_RECORD).reshape(2, width // _GROUP, _GROUP)
        write(core, dst, _sorted(groups, src.dtype).reshape(2, width).view(dst.dtype))
        a3_barrier(core)

    return run


def _scratch_size(op: Op, src: Tile) -> int:
    """In elements: the whole row if it is short, and else its last group."""
    length = src.valid[1]
    if op.arch == "a5":
        length *= src.dtype.itemsize
    if length > 255 * _GROUP:
        return _GROUP
    return round_up(src.valid[1], _GROUP)


def _read_records(core: Core, src: Tile, cols: int) -> Data:
    return read(core, src, (1, cols - cols % (8 // src.dtype.itemsize))).view(_RECORD)


def _merged(core: Core, lists: list[Data], dtype: DType) -> Data:
    """A merge equals a sort only if each list is sorted."""
    merged = _sorted(joined(*lists), dtype)
    for records in lists:
        scores = _scores(records, dtype).values
        rising = (scores[..., 1:] > scores[..., :-1]).any(-1, keepdims=True)
        if rising.any() and records.undef is None:
            origin = core.reporter.origin("a merge of lists that are not sorted")
            merged = numbers.also_undefined(merged, np.asarray(rising * origin))
    return merged


@tile_op(
    "pto.tmrgsort",
    pipe="V",
    when=lambda op: op.operand("blockLen") is not None,
    variants="runs of one tile",
)
def merge_by_fours(op: Op) -> Run:
    def run(
        core: Core, sources: tuple[Tile], length: int, results: tuple[Tile], *absent: None
    ) -> None:
        (src,), (dst,) = sources, results
        if length <= 0 or length % 64:
            hint = "the length of each list must be a multiple of 64"
            raise FaultError(Kind.BAD_FIELD, f"has blockLen = {length}", hint)
        merges = core.field("count of merges", src.valid[1] // (4 * length), 8)
        records = _read_records(core, src, merges * 4 * length)
        size = length * src.dtype.itemsize // 8
        lists = records.reshape(1, merges, 4, size)
        merged = _merged(core, [lists[..., n, :] for n in range(4)], src.dtype)
        write(core, dst, merged.reshape(2, merges * 4 * size).view(dst.dtype))

    return run


@tile_op(
    "pto.tmrgsort",
    pipe="V",
    when=lambda op: op.operand("blockLen") is None,
    batch=False,
    variants="two to four tiles",
)
def merge_lists(op: Op) -> Run:
    """It merges into tmp, and copies from there. With `exhausted`, it ends when one list does."""
    exhausted = op.attributes.get("exhausted")
    if exhausted and _counts_are_used(op):
        raise UnsupportedError("whose counts of the records taken are used")

    def run(
        core: Core, sources: tuple[Tile, ...], _: None, results: tuple[Tile], tmp: Tile, counts: Any
    ) -> None:
        (dst,), lists = results, [_read_records(core, src, src.valid[1]) for src in sources]
        merged = _merged(core, lists, dst.dtype)
        if exhausted:
            merged = merged[..., : _taken(lists, dst.dtype)]
        write(core, tmp, merged.view(tmp.dtype))
        a3_barrier(core)
        library.write_blocks(core, dst, read(core, tmp, (1, dst.valid[1])))
        if op.arch == "a3" and tmp.address != dst.address:
            library.spoil_scratch_bytes(core, tmp, merged.values.nbytes)

    return run


def _taken(lists: list[Data], dtype: DType) -> int:
    """How many records a merge has taken when its first list runs out."""
    sizes = [records.values.size for records in lists]
    if not all(sizes):
        return 0
    order = np.argsort(-_scores(joined(*lists), dtype).values.ravel(), kind="stable")
    return int(np.isin(order, np.cumsum(sizes) - 1).argmax()) + 1


def _counts_are_used(op: Op) -> bool:
    """The op writes them into one of its operands, which a value of the IR cannot show."""
    root, counts = op, op.named["excuted"]
    while root.parent is not None:
        root = root.parent
    return any(counts in other.inputs for other in root.walk() if other.name != op.name)


@tile_op("pto.thistogram", pipe="V", batch=False)
def thistogram(op: Op) -> Run:
    """Running counts of one byte, over the elements whose higher bytes equal those given."""
    byte, size = op.attributes.get("byte", 1), type_of(op, "src").size

    def run(core: Core, src: Tile, given: Tile, dst: Tile) -> None:
        data, rows = read(core, src), src.valid[0]
        origins, counted = numbers.origins_along(data, -1), np.ones(src.valid, bool)
        for place, higher in enumerate(range(size - 1, byte, -1)):
            if size == 2:
                wanted = library.read_column(core, given, rows)
            else:
                wanted = read(core, given, (1, 1), (place, 0))
            counted &= _byte(data.values, higher) == wanted.values
            origins = merge(origins, wanted.origins)
        bins = _byte(data.values, byte) + 256 * np.arange(rows)[:, None]
        counts = np.bincount(bins[counted], minlength=256 * rows).reshape(rows, 256)
        write(core, dst, Data.of(counts.cumsum(-1).astype(dst.dtype), origins))

    return run


def _byte(x: Array, number: int) -> Array:
    return (x >> 8 * number).astype(np.uint8)
