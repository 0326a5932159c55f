"""Raw bursts between GM and UB. Micro-ops exist only on a5; a3 has tile ops in their place.

Each kernel fills a stretch of UB first, so that what a burst does beside its data shows.
"""

from functools import cache
from typing import Any

from ptodsl import pto

from kernels.tiles import ELEMENTS, gm, jit, ub_tile, window

Loops = tuple[tuple[int, int, int], ...]  # count, source step and target step, innermost first

explicit = jit("a5", mode="explicit")


def in_ub(dtype: str, address: int = 0) -> Any:
    return pto.castptr(pto.ui64(address), pto.ptr(ELEMENTS[dtype], "ub"))


def fill(source: Any, target: Any, size: Any) -> None:
    pto.mte_gm_ub(source, target, 0, size, nburst=(1, 0, 0))
    pto.pipe_barrier(pto.Pipe.ALL)


def read_back(source: Any, target: Any, size: Any) -> None:
    pto.pipe_barrier(pto.Pipe.ALL)
    pto.mte_ub_gm(source, target, size, nburst=(1, 0, 0))


@cache
def load(dtype: str, pad: tuple[int, int, int] | None = None, loops: Loops = ()) -> Any:
    """`pad` is a value, and how often it stands left and right of each row. Sizes are in bytes."""

    @explicit
    def load_bursts(
        x: gm(dtype),
        ub: gm(dtype),
        ub_size: pto.i32,
        start: pto.i32,
        length: pto.i32,
        rows: pto.i32,
        gm_step: pto.i32,
        ub_step: pto.i32,
    ):
        padding = (ELEMENTS[dtype](pad[0]), *pad[1:]) if pto.const_expr(pad is not None) else None
        fill(ub, in_ub(dtype), ub_size)
        options = {"nburst": (rows, gm_step, ub_step), "loops": loops, "pad": padding}
        pto.mte_gm_ub(pto.addptr(x, start), in_ub(dtype), 0, length, **options)
        read_back(in_ub(dtype), ub, ub_size)

    return load_bursts


@cache
def store(dtype: str, loops: Loops = ()) -> Any:
    @explicit
    def store_bursts(
        y: gm(dtype),
        ub: gm(dtype),
        ub_size: pto.i32,
        start: pto.i32,
        length: pto.i32,
        rows: pto.i32,
        gm_step: pto.i32,
        ub_step: pto.i32,
    ):
        fill(ub, in_ub(dtype), ub_size)
        bursts = (rows, ub_step, gm_step)
        pto.mte_ub_gm(in_ub(dtype), pto.addptr(y, start), length, nburst=bursts, loops=loops)

    return store_bursts


@cache
def round_trip(dtype: str, address: int = 0) -> Any:
    @explicit
    def round_trip(x: gm(dtype), y: gm(dtype), length: pto.i32):
        fill(x, in_ub(dtype, address), length)
        read_back(in_ub(dtype, address), y, length)

    return round_trip


@cache
def tile_round_trip(dtype: str, cols: int, address: int) -> Any:
    @jit("a3", mode="explicit")
    def tile_round_trip(x: gm(dtype), y: gm(dtype), length: pto.i32):
        held = ub_tile((1, cols), dtype, (1, length), addr=address)
        pto.tile.load(window(x, (1, cols), (0, 0), (1, length)), held)
        pto.pipe_barrier(pto.Pipe.ALL)
        pto.tile.store(held, window(y, (1, cols), (0, 0), (1, length)))

    return tile_round_trip


@explicit
def copy_within_ub(
    x: gm("uint8"),
    y: gm("uint8"),
    size: pto.i32,
    blocks: pto.i32,
    rows: pto.i32,
    source_gap: pto.i32,
    target_gap: pto.i32,
):
    source, target = in_ub("uint8"), in_ub("uint8", 1 << 16)
    fill(x, source, size)
    fill(y, target, size)
    pto.mte_ub_ub(source, target, blocks, nburst=(rows, source_gap, target_gap))
    read_back(target, y, size)
