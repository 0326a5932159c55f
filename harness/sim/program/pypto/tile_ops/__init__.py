"""PyPTO's tile ops, each as the ops of pto-isa that its header in `tileop/` calls.

A function gets the `Issuer` and the operands of the call. Only a loop over single elements, which
is PyPTO's own code on the scalar pipe, computes anything here.
"""

from harness.sim.program.pypto.tile_ops import (
    composed,
    cube,
    elementwise,
    indexed,
    movement,
    reductions,
    selection,
    sorting,
    sync,
    transfers,
)
from harness.sim.program.pypto.tile_ops.registry import find, has, names

__all__ = [
    "composed",
    "cube",
    "elementwise",
    "find",
    "has",
    "indexed",
    "movement",
    "names",
    "reductions",
    "selection",
    "sorting",
    "sync",
    "transfers",
]
