"""tpush, tpop and tfree: a ring of tiles between the cube core and the vector cores of a block.

ptoas lowers them to calls of pto-isa's TPipe. The ring lies in the consumer's memory. One
semaphore counts the slots that were filled, and the next those that were freed.
"""

import re
from dataclasses import dataclass

from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.ops.common.cross_core import peer_ids, post_in_block, wait_in_block
from harness.sim.ops.common.sync import drain_all
from harness.sim.ops.micro.cube.fixpipe import shares
from harness.sim.ops.micro.cube.fractals import ACC_BYTES, ROWS, ceil_div, read_strips, write_strips
from harness.sim.ops.micro.units import BLOCK_BYTES
from harness.sim.types import UNSIGNED
from harness.sim.unsupported import UnsupportedError

_BY_ROWS, _BY_COLUMNS = 1, 2
_PRODUCER = re.compile(
    r"producer = <<(acc|vec), (\d+)x(\d+)x[a-z]+(\d+)\w*, blayout=col_major, slayout=row_major"
    r"(?:, fractal=\d+)?>>"
)


@dataclass
class Ring:
    """One core's end."""

    address: int
    taken: int = 0  # tiles pushed, or popped
    freed: int = 0


class _Spec:
    def __init__(self, op: Op) -> None:
        # The bindings give this attribute only as text.
        fields = {k: int(v) for k, v in re.findall(r"(\w+) = (\d+)", op.attributes["spec"])}
        self.op = op
        self.slots, self.slot_bytes = fields["slotNum"], fields["slotSize"]
        self.filled, self.freed = fields["flagBase"], fields["flagBase"] + 1
        self.split = fields.get("split", 0)
        self.producer, self.consumer = ("FIX", "V") if fields["dirMask"] == 1 else ("MTE3", "MTE1")
        if self.split > _BY_COLUMNS:
            raise UnsupportedError("with a split into uneven halves")

    def take(self, ring: Ring) -> int:
        ring.taken += 1
        return ring.address + (ring.taken - 1) % self.slots * self.slot_bytes

    def post(self, core: Core, pipe: str, number: int) -> None:
        for each in peer_ids(core, number, both=bool(self.split)):
            # TPipe's destructor takes the signals for free slots that no push has needed.
            post_in_block(core, core.pipes[pipe], each, must_be_taken=number == self.filled)

    def wait(self, core: Core, pipe: str, number: int) -> None:
        for each in peer_ids(core, number, both=bool(self.split)):
            wait_in_block(self.op, core, core.pipes[pipe], each)


@op("pto.bridge.pipe_init", batch=False)
def initialise(op: Op) -> Run:
    return lambda core, address: Ring(address)


@op(
    "pto.bridge.pipe_push",
    role="sync",
    batch=False,
    variants="`tpush` of an accumulator or an NZ tile, valid throughout; whole or in even halves",
)
def push(op: Op) -> Run:
    spec = _Spec(op)
    tile = _PRODUCER.search(op.attributes["spec"])
    if tile is None:
        raise UnsupportedError("of a tile that is not in NZ order, or is only partly valid")
    rows, cols, size = int(tile[2]), int(tile[3]), int(tile[4]) // 8
    copy = (_to_vector if tile[1] == "acc" else _to_cube)(rows, cols, size, spec.split)

    def run(core: Core, ring: Ring, address: int) -> None:
        if ring.taken >= spec.slots:
            spec.wait(core, spec.producer, spec.freed)
        core.issue(spec.producer, op, copy, address, spec.take(ring))
        core.work.op = op
        spec.post(core, spec.producer, spec.filled)

    return run


def _to_vector(rows: int, cols: int, size: int, split: int) -> Run:
    stride = ceil_div(rows, ROWS) * ROWS * ACC_BYTES

    def copy(core: Core, address: int, slot: int) -> None:
        source = core.pointer("l0c", address)
        raw = read_strips(core, source, rows, ceil_div(cols, 16), stride, width=ACC_BYTES)
        data = raw.view(UNSIGNED[size])[..., :cols]
        for target, part in shares(core, core.pointer("ub", slot), data, split):
            core.align(target)
            core.memory.write(target, part.reshape(2, -1))

    return copy


def _to_cube(rows: int, cols: int, size: int, split: int) -> Run:
    strips, height = cols * size // BLOCK_BYTES, rows * BLOCK_BYTES
    stride = 2 * height if split == _BY_ROWS else height
    second_half = (0, height, strips * height)[split]

    def copy(core: Core, address: int, slot: int) -> None:
        target = core.pointer("l1", slot + core.id.subblock * second_half)
        core.align(target)
        tile = read_strips(core, core.pointer("ub", address), rows, strips, height)
        write_strips(core, target, tile, stride)

    return copy


@op("pto.bridge.pipe_pop", role="sync", batch=False, variants="`tpop`")
def pop(op: Op) -> Run:
    spec = _Spec(op)

    def run(core: Core, ring: Ring) -> int:
        spec.wait(core, spec.consumer, spec.filled)
        drain_all(core, op)  # ptoas's wrapper ends with a barrier on all pipes
        return spec.take(ring)

    return run


@op("pto.bridge.pipe_free", role="sync", batch=False, variants="`tfree`")
def free(op: Op) -> Run:
    spec = _Spec(op)

    def run(core: Core, ring: Ring) -> None:
        if ring.freed < ring.taken:
            ring.freed += 1
            spec.post(core, spec.consumer, spec.freed)

    return run
