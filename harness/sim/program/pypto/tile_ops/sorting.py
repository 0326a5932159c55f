"""Sorting and top-k: vector/sort.h and extract.h. A record is a score and an index."""

from collections.abc import Iterator

from harness.sim.machine.memory import Pointer
from harness.sim.ops.tile.tiles import Tile
from harness.sim.ops.tile.vector.library import round_up
from harness.sim.program.pypto.issuer import Issuer
from harness.sim.program.pypto.tensors import Tensor, line, planes, retyped, tile
from harness.sim.program.pypto.tile_ops.registry import defines

_SIGN = -(1 << 31)  # added to the bits of a score, it turns the order round
_PATTERNS = ("P1111", "P0101", "P1010", "P0001", "P0010", "P0100", "P1000", "P1111")


def _negate(isa: Issuer, scores: Tile) -> None:
    bits = retyped(scores, "i32")
    isa("tadds", bits, bits, _SIGN)
    isa.barrier()


def _merge(isa: Issuer, dst: Tile, tmp: Tile, *lists: Tile) -> None:
    isa("tmrgsort", (dst,), lists, tmp=tmp)
    isa.barrier()


@defines("TBitSort")
def sort_groups(isa: Issuer, dst: Tensor, src: Tensor, tmp: Tensor) -> None:
    _, first, largest = isa.options
    if 0 in dst.valid:
        return
    width = dst.shape[4] // 2
    positions = tile(tmp.pointer, "ui32", (1, width), (1, src.valid[4]))
    scratch = line(tmp.pointer + width * src.dtype.itemsize, src.element, width)
    for index in dst.indices(4):
        if index[3] == 0:
            isa.order("V", "S", event=6)
            isa("tci", positions, first)
            isa.order("S", "V")
        if not largest:
            _negate(isa, src.row(index))
        isa("tsort32", dst.row(index), src.row(index), positions, tmp=scratch)
        isa.barrier()


@defines("TMrgSort")
def merge_groups(isa: Issuer, dst: Tensor, src: Tensor, tmp: Tensor) -> None:
    """Merges sorted runs by fours while it can, and then what is left one by one."""
    _, k, shortest = isa.options
    if 0 in dst.valid or not src.valid[4]:
        return
    count = src.valid[4] // 2

    def records(pointer: Pointer, length: int, start: int = 0) -> Tile:
        return line(pointer + 2 * start * src.dtype.itemsize, src.element, 2 * length)

    for index in dst.indices(4):
        row, run = src.at(index), shortest
        while 4 * run <= count:
            isa("tmrgsort", (records(tmp.pointer, count),), (records(row, count),), 2 * run)
            merged = count - count % (4 * run)
            isa.then("tmov", records(row, merged), records(tmp.pointer, merged))
            isa.barrier()
            run *= 4
        done, *others = _runs(count, run, shortest)
        for length in others:
            first, second = min(done, k), min(length, k)
            result, scratch = (records(each, first + second) for each in (row, tmp.pointer))
            _merge(isa, result, scratch, records(row, first), records(row, second, done))
            done += length
        isa("tmov", records(dst.at(index), round_up(k, 8)), records(row, round_up(k, 8)))
        isa.barrier()


def _runs(count: int, longest: int, shortest: int) -> Iterator[int]:
    while longest >= shortest:
        yield from [longest] * (count // longest)
        count, longest = count % longest, longest // 4
    if count:
        yield count


@defines("TTiledMrgSort")
def merge_tiles(
    isa: Issuer, dst: Tensor, a: Tensor, b: Tensor, c: Tensor, d: Tensor, tmp: Tensor
) -> None:
    k, count = isa.options
    if not a.valid[4] or not b.valid[4]:
        return
    last = d
    if not c.valid[4]:
        count, last = 2, b
    elif not d.valid[4]:
        count, last = 3, c
    lengths = [2 * k] * (count - 1) + [min(2 * k, last.valid[4])]
    for index in dst.indices(4):
        lists = [each.row(index, n) for each, n in zip((a, b, c, d), lengths, strict=False)]
        _merge(isa, dst.row(index), tmp.row((), tmp.shape[4]), *lists)


@defines("TTwoTileMrgSort")
def merge_halves(isa: Issuer, dst: Tensor, src: Tensor) -> None:
    [first], length = isa.options, src.valid[4]
    if 0 in dst.valid or not length:
        return
    for index in dst.indices(4):
        result = dst.row(index)
        if length <= first:
            isa("tmov", result, src.row(index))
            isa.barrier()
        else:
            rest = src.row((*index, first), length - first)
            _merge(isa, result, result, src.row(index, first), rest)


def _take(isa: Issuer, dst: Tile, src: Tile, pattern: int) -> None:
    isa("tgather", dst, src, maskPattern=_PATTERNS[pattern])
    isa.barrier()


@defines("TExtract")
def scores_or_indices(isa: Issuer, dst: Tensor, src: Tensor) -> None:
    _, indices, largest = isa.options
    if 0 in dst.valid_matrix:
        return
    for result, source in planes(dst, src):
        _take(isa, result, source.seen_as(valid=(source.valid[0], src.shape[4])), 1 + indices)
        if not indices and not largest:
            _negate(isa, result.seen_as(valid=(result.valid[0], dst.shape[4])))


@defines("TExtractSingle")
def scores_or_indices_by_rows(isa: Issuer, dst: Tensor, src: Tensor) -> None:
    indices, largest = isa.options
    if 0 in dst.valid or not src.valid[4]:
        return
    for index in dst.indices(4):
        _take(isa, dst.row(index), src.row(index), 1 + indices)
        if not indices and not largest:
            _negate(isa, dst.row(index))


@defines("TGatherMask")
def gather_by_pattern(isa: Issuer, dst: Tensor, src: Tensor) -> None:
    if dst.valid[4]:
        for index in dst.indices(4):
            _take(isa, dst.row(index), src.row(index, src.shape[4]), isa.options[0])
