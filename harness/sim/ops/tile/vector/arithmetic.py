"""Arithmetic on the elements of tiles."""

from harness.sim.definitions import Run, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.values import Data, Scalar, as_lane, merge
from harness.sim.ops.tile.regions import read, write
from harness.sim.ops.tile.tiles import Tile


@tile_op("pto.tadd", pipe="V")
def tadd(op: Op) -> Run:
    def run(core: Core, src0: Tile, src1: Tile, dst: Tile) -> None:
        a, b = read(core, src0, dst.valid), read(core, src1, dst.valid)
        write(core, dst, Data.of(a.values + b.values, merge(a.origins, b.origins)))

    return run


@tile_op("pto.tadds", pipe="V", varying=("scalar",))
def tadds(op: Op) -> Run:
    def run(core: Core, src: Tile, scalar: Scalar, dst: Tile) -> None:
        a, b = read(core, src, dst.valid), as_lane(scalar, dst.dtype)[..., None]
        write(core, dst, Data.of(a.values + b.values, merge(a.origins, b.origins)))

    return run
