"""The latencies of each architecture, in cycles. docs/cost.md tells how good they are.

The sources are the cost model of pto-isa, the manual of ptoas's micro-ops, and the descriptions of
the cards that come with PyPTO. A figure that none of them gives is marked as assumed or fitted.
"""

import math
from dataclasses import replace
from types import MappingProxyType
from typing import TypeVar

from harness.sim.machine.latencies import Latencies, MicroRate, Path, TileRate

Rate = TypeVar("Rate")


def _by_op(*groups: tuple[str, Rate]) -> MappingProxyType[str, Rate]:
    return MappingProxyType(
        {f"pto.{name}": rate for names, rate in groups for name in names.split()}
    )


def _with_broadcasts(*names: str) -> str:
    """The op of two tiles, and those that repeat a row or a column of the second."""
    return " ".join(f"t{name} trowexpand{name} tcolexpand{name}" for name in names)


_ROW_REDUCTIONS = "trowsum trowmax trowmin trowprod trowargmax trowargmin"
_COLUMN_REDUCTIONS = "tcolsum tcolmax tcolmin tcolprod tcolargmax tcolargmin"
_FROM_GM, _TO_GM = 214, 107  # pto-isa's fit to a card, for UB; assumed for the other memories
_LOCAL = 20  # assumed

A5 = Latencies(
    paths=MappingProxyType(
        {
            "GM>UB": Path(100, _FROM_GM),
            "GM>L1": Path(100, _FROM_GM),
            "UB>GM": Path(100, _TO_GM),
            "L0C>GM": Path(100, _TO_GM),
            "L1>L0A": Path(256, _LOCAL),
            "L1>L0B": Path(256, _LOCAL),
        }
    ),
    other_path=Path(128, _LOCAL),
    transfer_start=8,  # assumed
    repeat_bytes=256,
    tile_ops=_by_op(
        (_with_broadcasts("add", "sub", "mul", "max", "min"), TileRate(1.25, 55)),
        (f"{_with_broadcasts('div')} tdivs trecip texp tlog tsqrt", TileRate(2, 64)),
        ("trsqrt tsel", TileRate(4, 70)),
        (_ROW_REDUCTIONS, TileRate(2, 70, per_row=4)),  # assumed
        ("tmrgsort vmrgsort4", TileRate(20, 20)),  # as on a3
    ),
    other_tile_op=TileRate(1, 54),
    product_latency=6,  # as on a3
    micro_ops=_by_op(
        ("vexp vln vsqrt vdiv vexpdif", MicroRate("compute", 2, 17, by_lane=True)),
        ("vcadd", MicroRate("compute", 1, 22)),
        ("vcmax vcmin vcgadd vcgmax vcgmin", MicroRate("compute", 1, 15)),
        ("vdup", MicroRate("compute", 1, 6)),
        ("vbitcast pbitcast init_align", MicroRate("", 0, 0)),
        ("vgather2 vgather2_bc vgatherb", MicroRate("load", 10, 27)),
        ("vscatter", MicroRate("store", 10, 17)),  # assumed to be as slow as a gather
        ("vldsx2", MicroRate("load", 1, 9)),
        ("vstsx2", MicroRate("store", 2, 12)),
    ),
    other_micro_ops=MappingProxyType(
        {
            "load": MicroRate("load", 0.5, 9),
            "store": MicroRate("store", 1, 9),
            "mask": MicroRate("mask", 0.5, 2),
            "compute": MicroRate("compute", 0.5, 7),
        }
    ),
    micro_ops_per_cycle=4,  # fitted
    forwarding=4,
    scope_start=28,  # fitted
    loop_start=3,
    scope_barrier=20,
    scalar_access=4,  # assumed
    flag=10,  # assumed
    cross_core=200,  # assumed to be like a read of GM
)

A3 = replace(
    A5,
    paths=MappingProxyType(
        {
            "GM>UB": Path(143, _FROM_GM),
            "GM>L1": Path(78, _FROM_GM),
            "UB>GM": Path(109, _TO_GM),
            "L1>GM": Path(19, _TO_GM),
            "L0C>GM": Path(41, _TO_GM),
            "L0C>L1": Path(74, _LOCAL),
            "L1>L0A": Path(256, _LOCAL),
            "L1>L0B": Path(128, _LOCAL),
        }
    ),
    other_path=Path(19, _LOCAL),
    tile_ops=_by_op(
        (_with_broadcasts("add", "sub", "mul", "max", "min"), TileRate(2, 24)),
        ("tand tor tnot tshl tshr tcmp tcmps tsel tsels", TileRate(2, 22)),
        ("texp tlog tsqrt tcvt", TileRate(2, 33)),
        (f"{_with_broadcasts('div')} tdivs trecip", TileRate(4, 30)),
        (_ROW_REDUCTIONS, TileRate(2, 46, per_row=5)),
        (_COLUMN_REDUCTIONS, TileRate(2, 24, per_row=18)),
        ("trowexpand", TileRate(1, 37, per_row=13)),
        ("tgather", TileRate(2, 24, per_row=44)),
        ("tmrgsort", TileRate(20, 20)),
    ),
    other_tile_op=TileRate(1, 26),
)


def product_cycles(m: int, k: int, n: int, bits: int) -> int:
    """The cube multiplies one pair of fractals in a cycle, and in two if they hold float32."""
    pairs = math.ceil(m / 16) * math.ceil(k * bits / 256) * math.ceil(n / 16)
    if bits == 32:
        return 2 * pairs
    return pairs
