"""Ops with no source tile: constants, counting, triangles and random numbers."""

from typing import Any

import numpy as np

from harness.sim.definitions import Run, Step, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.values import Array, Data, as_lane
from harness.sim.ops.tile import regions
from harness.sim.ops.tile.regions import write
from harness.sim.ops.tile.steps import barrier, on
from harness.sim.ops.tile.tiles import Tile, in_ub
from harness.sim.ops.tile.vector import library, numbers

_WORD = 2**32 - 1
# Of Philox 4x32 (Salmon and others, 2011).
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


@tile_op("pto.texpands", pipe="V", when=in_ub, varying="all")
def texpands(op: Op) -> Run:
    def run(core: Core, scalar: Any, dst: Tile) -> None:
        if op.arch == "a3" and _is_taken_for_one_line(dst):
            hint = "with static valid extents pto-isa ignores the padding; give them at run time"
            regions.spoil(core, dst, "the part of a tile that a fill misses", hint, dst.valid)
            line = 1, dst.valid[0] * dst.valid[1]
            dst = dst.seen_as(shape=line, layout="nd", valid=line)
        regions.fill(core, dst, as_lane(scalar, dst.dtype))
        if op.arch == "a3" and dst.dtype.itemsize == 1:
            regions.spoil_tail(core, dst, unit=2)

    return run


def _is_taken_for_one_line(dst: Tile) -> bool:
    """Whether a3 fills the valid rows as if they lay end to end, though they do not."""
    along = 1 if dst.layout == "nd" else 0
    padded = dst.valid[along] != dst.shape[along]
    return padded and dst.type.valid[along] is not None and dst.valid[1 - along] > 1


@tile_op("pto.tci", pipe="S", varying="all", variants="on V if it has a tmp")
def tci(op: Op) -> list[Step]:
    """Counts along the first row: with a tmp on the vector pipe, and else on the scalar pipe."""
    step = -1 if op.attributes.get("descending") else 1

    def run(core: Core, start: Any, tmp: Tile | None, dst: Tile) -> None:
        first, counts = library.element(start, dst.dtype), step * np.arange(dst.valid[1])
        data = numbers.computed(lambda x: x + counts, dst.dtype, first)
        if op.arch == "a3" and tmp is not None:
            library.spoil_scratch_bytes(core, tmp, 768 if dst.dtype.itemsize == 4 else 1792)
            barrier(core)
            if step < 0:
                hint = "with a tmp, pto-isa counts down from minus the start on a3"
                origin = core.reporter.origin("a count down from a start that is not 0", hint)
                data = numbers.also_undefined(data, (first.values != 0) * origin)
        write(core, dst, data)

    return [on("V" if op.operand("tmp") else "S", run)]


@tile_op("pto.ttri", pipe="V")
def ttri(op: Op) -> Run:
    upper = op.attributes.get("upperOrLower", 0)

    def run(core: Core, diagonal: int, dst: Tile) -> None:
        ones = np.ones(dst.valid, dst.dtype)
        write(core, dst, Data(np.triu(ones, diagonal) if upper else np.tril(ones, diagonal)))
        library.a3_barrier(core)

    return run


@tile_op("pto.trandom", pipe="V")
def trandom(op: Op) -> Run:
    """Each counter gives four words. A pass takes 64 counters, and so fills 256 columns."""
    rounds = op.attributes.get("rounds", 10)

    def run(core: Core, *operands: Any) -> None:
        *words, dst = operands
        key0, key1, *counter = (word & _WORD for word in words)
        rows, cols = dst.valid
        # After the last pass of a row, the counter moves on by the columns of its last repeat.
        per_row = (cols - 1) // 256 * 64 + (cols - 1) % 64 + 1
        carry = (np.arange(rows)[:, None] * per_row + np.arange(-(-cols // 4))).astype(np.uint64)
        state = []
        for word in counter:
            state.append((carry + word) & _WORD)
            carry = (carry + word) >> 32
        random = np.stack(_philox(state, key0, key1, rounds), axis=-1).astype(dst.dtype)
        write(core, dst, Data(random).reshape(2, library.round_up(cols, 4))[..., :cols])

    return run


def _philox(state: list[Array], key0: int, key1: int, rounds: int) -> list[Array]:
    for number in range(rounds):
        first, second = state[0] * _MULTIPLIERS[0], state[2] * _MULTIPLIERS[1]
        state = [
            (second >> 32) ^ state[1] ^ ((key0 + number * _KEY_STEPS[0]) & _WORD),
            second & _WORD,
            (first >> 32) ^ state[3] ^ ((key1 + number * _KEY_STEPS[1]) & _WORD),
            first & _WORD,
        ]
    return state
