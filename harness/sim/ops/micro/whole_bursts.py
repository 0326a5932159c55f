"""Bursts as a kernel writes them beside its tile ops. Only the tile level meets them.

For the micro level, ptoas has turned each into the instructions of dma.py or cube/staging.py.
"""

from typing import Any

from harness.sim.definitions import Run, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import as_lane
from harness.sim.ops.micro import dma
from harness.sim.ops.micro.cube import staging

_VARIANTS = "at the tile level; no loops"


def _without_loops(op: Op) -> bool:
    return op.named.get("loop_counts") == ()


@tile_op("pto.mte_gm_ub", pipe="MTE2", when=_without_loops, variants=_VARIANTS)
def mte_gm_ub(op: Op) -> Run:
    size, padded = op.operands[1].size, op.operand("pad_value")

    def run(core: Core, source: Pointer, target: Pointer, *fields: Any) -> None:
        _, length, count, gm_stride, ub_stride, *_, pad, left, right = fields
        if padded:
            core.registers["pad"] = as_lane(pad, padded.dtype).values.tobytes()
        bursts = count, length, gm_stride, ub_stride
        padding = left or 0, right or 0, bool(padded)
        dma.load_bursts(core, "outtoub", size, source, target, bursts, padding)

    return run


@tile_op("pto.mte_ub_gm", pipe="MTE3", when=_without_loops, variants=_VARIANTS)
def mte_ub_gm(op: Op) -> Run:
    copy = dma.copy_ubuf_to_gm.build(op)

    def run(core: Core, source: Pointer, target: Pointer, *fields: Any) -> None:
        length, count, ub_stride, gm_stride, *_ = fields
        copy(core, source, target, 0, count, length, 0, gm_stride, ub_stride)

    return run


@tile_op("pto.mte_gm_l1", pipe="MTE2", when=_without_loops, variants=_VARIANTS)
def mte_gm_l1(op: Op) -> Run:
    copy = staging.copy_gm_to_cbuf.build(op)

    def run(core: Core, source: Pointer, target: Pointer, *fields: Any) -> None:
        length, count, gm_stride, l1_stride, *_ = fields
        copy(core, source, target, count, length, gm_stride, l1_stride)

    return run


@tile_op("pto.mte_l1_ub", pipe="MTE1", when=_without_loops, variants=_VARIANTS)
def mte_l1_ub(op: Op) -> Run:
    copy = staging.copy_cbuf_to_ubuf.build(op)

    def run(core: Core, source: Pointer, target: Pointer, *fields: Any) -> None:
        length, count, l1_gap, ub_gap, *_ = fields
        copy(core, source, target, 0, count, length, l1_gap, ub_gap)

    return run
