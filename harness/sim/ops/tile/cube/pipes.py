"""tpush, tpop, talloc and tfree: tiles between the cube core and the vector cores of a block.

On a3 a tile goes through a ring in GM: `tpush` stores it, and `tpop` loads it and frees its slot.
On a5 the ring usually lies in the consumer's own memory: `tpop` only says where, and `tfree` frees
the slot. A slot in GM may also be handed out as a view, which the kernel stores to or loads from.
"""

import re
from typing import Any, NamedTuple

import numpy as np

from harness.sim.definitions import Run, tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import Scalar
from harness.sim.ops.common.sync import drain_all
from harness.sim.ops.tile.cube.accumulators import (
    as_stored,
    read_converted,
    write_to_vector_cores,
)
from harness.sim.ops.tile.cube.conversion import SIGNED_BIT, Conversion, Parameters
from harness.sim.ops.tile.cube.fractals import per_block, refuse_fp4, uses_pto_isa, with_height
from harness.sim.ops.tile.cube.from_ub import insert_into_l1
from harness.sim.ops.tile.cube.loads import load_into_l1
from harness.sim.ops.tile.cube.rings import RingEnd
from harness.sim.ops.tile.regions import fill, pad_value, read, spoil_tail, write
from harness.sim.ops.tile.steps import sync
from harness.sim.ops.tile.tiles import Tile, View, rebind
from harness.sim.unsupported import UnsupportedError

_TO_VECTOR, _TO_CUBE = 1, 2  # bits of dir_mask
_WHOLE, _BY_ROWS, _BY_COLUMNS, _BY_ODD_ROWS, _BY_ODD_COLUMNS = range(5)  # values of split
_MODES = {
    _WHOLE: "single_mode_vec0",
    _BY_ROWS: "dual_mode_split_m",
    _BY_COLUMNS: "dual_mode_split_n",
}


class PipeEnds(NamedTuple):
    """The value of a `!pto.pipe` on one core."""

    outgoing: RingEnd | None
    incoming: RingEnd | None


def _ring(ring: RingEnd | None) -> RingEnd:
    if ring is None:
        raise UnsupportedError("against the direction of its pipe")
    return ring


@tile_op("pto.initialize_l2g2l_pipe", "pto.initialize_l2l_pipe", batch=False)
def initialise(op: Op) -> Run:
    attributes, directions = op.attributes, op.attributes["dir_mask"]
    slots, slot_bytes = attributes["slot_num"], attributes["slot_size"]
    both = directions == _TO_VECTOR | _TO_CUBE
    through_gm = op.name == "pto.initialize_l2g2l_pipe"
    if op.arch == "a3" and not through_gm:
        raise UnsupportedError("on a3")
    if op.arch == "a5" and through_gm and both:
        raise UnsupportedError("in both directions on a5")

    def run(core: Core, *operands: Any) -> PipeEnds:
        if core.cluster.vector_cores == 1:
            raise UnsupportedError("in a kernel that does not have both kinds of core")
        gm, local, peer_local = operands if through_gm else (None, *operands)
        rings = {}
        for to_cube in (False, True):
            second = both and to_cube
            if directions & (_TO_CUBE if to_cube else _TO_VECTOR):
                rings[to_cube] = RingEnd(
                    declaration=op,
                    to_cube=to_cube,
                    slots=slots,
                    slot_bytes=slot_bytes,
                    filled_flag=attributes["flag_base"] + (2 if second else 0),
                    in_gm=gm.pointer if isinstance(gm, View) else gm,
                    tile_offset=slots * slot_bytes if second else 0,
                    local_address=peer_local if second else local,
                    local_slots=attributes.get("local_slot_num", slots),
                )
        on_cube = core.id.kind == "cube"
        return PipeEnds(outgoing=rings.get(not on_cube), incoming=rings.get(on_cube))

    return run


@tile_op("pto.end_pipe", role="sync", batch=False, variants="implied by the end of a pipe's scope")
def end_pipe(op: Op) -> Run:
    """On a3 the producer waits for the signals for free slots that no push has needed."""

    def run(core: Core, pipe: PipeEnds) -> None:
        ring = pipe.outgoing
        while ring and op.arch == "a3" and ring.awaited < ring.taken // ring.period:
            ring.wait_for_free_signal(core, _WHOLE)

    return run


def _split(op: Op, *, odd: bool = False) -> int:
    split: int = op.attributes["split"]
    if split > _BY_COLUMNS and not odd:
        raise UnsupportedError("with a split into uneven halves")
    return split


def _of_view(op: Op) -> bool:
    return op.operands[0].kind == "view"


def _not_of_view(op: Op) -> bool:
    return not _of_view(op)


def _half(core: Core, split: int, shape: tuple[int, ...], subblock: int | None) -> tuple[int, int]:
    """Where a vector core's part of a slot starts, and its row stride, both in elements.

    Of uneven halves, the first is the larger.
    """
    rows, cols = shape[-2:]
    if core.id.kind == "cube" or split == _WHOLE:
        return 0, cols
    which = core.id.subblock if subblock is None else subblock
    return {
        _BY_ROWS: (which * rows * cols, cols),
        _BY_COLUMNS: (which * cols, 2 * cols),
        _BY_ODD_ROWS: (which * (rows + 1) * cols, cols),
        _BY_ODD_COLUMNS: (which * (cols + 1), 2 * cols + 2 * which - 1),
    }[split]


# Slots as views


def _bind_view(core: Core, ring: RingEnd, view: View, split: int) -> None:
    if ring.in_gm is None:
        raise UnsupportedError("of a view, on a pipe that is not in GM")
    start, _ = _half(core, split, view.shape, None)
    slot = ring.gm_slot(ring.take()) + start * view.dtype.itemsize
    rebind(core, view._replace(memory=slot.memory, address=slot.address))


@tile_op("pto.talloc", role="sync", batch=False)
def talloc(op: Op) -> Run:
    split = _split(op)

    def run(core: Core, entry: View, pipe: PipeEnds) -> None:
        ring = _ring(pipe.outgoing)
        ring.wait_for_room(core, split)
        _bind_view(core, ring, entry, split)

    return run


@tile_op("pto.tpush", role="sync", batch=False, when=_of_view, variants="of a view")
def push_view(op: Op) -> Run:
    split = _split(op)
    return lambda core, entry, pipe, subblock: _ring(pipe.outgoing).mark_filled(core, split)


@tile_op("pto.tpop", role="sync", batch=False, when=_of_view, variants="of a view")
def pop_view(op: Op) -> Run:
    split = _split(op)

    def run(core: Core, entry: View, pipe: PipeEnds, subblock: None) -> None:
        ring = _ring(pipe.incoming)
        ring.wait_until_filled(core, split)
        _bind_view(core, ring, entry, split)

    return run


@tile_op("pto.tfree", role="sync", batch=False)
def tfree(op: Op) -> Run:
    split = op.attributes["split"]

    def run(core: Core, entry: View | None, pipe: PipeEnds) -> None:
        ring = _ring(pipe.incoming)
        if entry is not None or ring.in_gm is None:
            ring.free(core, split)

    return run


# Slots that hold tiles


@tile_op(
    "pto.tpush",
    pipe="FIX, MTE3",
    batch=False,
    when=_not_of_view,
    variants="of an accumulator or a UB tile; whole or in halves; conversion on the way, into ND",
)
def push_tile(op: Op) -> Any:
    refuse_fp4(op)
    from_cube = op.operands[0].space == "l0c"
    split = _split(op, odd=from_cube)

    def wait(core: Core, tile: Tile, pipe: PipeEnds, subblock: int | None) -> None:
        _ring(pipe.outgoing).wait_for_room(core, split)

    def send(core: Core, tile: Tile, pipe: PipeEnds, subblock: int | None) -> None:
        ring = _ring(pipe.outgoing)
        number = ring.take()
        if 0 not in tile.valid and from_cube:
            fixpipe = _fixpipe(core, ring.declaration, tile)
            core.issue("FIX", op, _send_accumulator, tile, ring, number, split, *fixpipe)
        elif 0 not in tile.valid:
            core.issue("MTE3", op, _send_from_ub, tile, ring, number, split, subblock)
        core.work.op = op
        ring.mark_filled(core, split)

    return [sync(wait), sync(send)]


def _local_slot(core: Core, ring: RingEnd, space: str, number: int, size: int) -> Pointer:
    if ring.local_address is None:
        raise UnsupportedError("of a tile, on a pipe with no buffer at its consumer")
    return core.pointer(space, ring.local_address + number % ring.local_slots * size)


def _send_accumulator(
    core: Core,
    tile: Tile,
    ring: RingEnd,
    number: int,
    split: int,
    conversion: Conversion,
    parameters: Parameters,
) -> None:
    strict = uses_pto_isa(core.work.op)
    if ring.in_gm:
        data = read_converted(core, as_stored(tile, strict), conversion, parameters)
        core.memory.write(ring.gm_slot(number) + ring.tile_offset, data.reshape(2, -1))
        return
    if split not in _MODES:
        raise UnsupportedError("with a split into uneven halves, on a pipe that is not in GM")
    rows, cols = tile.shape
    shape = {_WHOLE: (rows, cols), _BY_ROWS: (rows // 2, cols), _BY_COLUMNS: (rows, cols // 2)}
    if tile.type.valid[0] is None:  # as for a tmov into UB
        tile = with_height(tile, tile.valid[0])
    data = read_converted(core, tile, conversion, parameters)
    slot = _local_slot(core, ring, "ub", number, ring.slot_bytes)
    core.align(slot)
    target = tile._replace(address=slot.address)
    target = target.seen_as(dtype=data.values.dtype, shape=shape[split], layout="nd")
    write_to_vector_cores(core, target, data, _MODES[split])


def _send_from_ub(
    core: Core, tile: Tile, ring: RingEnd, number: int, split: int, subblock: int | None
) -> None:
    if tile.layout != ("nd" if ring.in_gm else "nz"):
        raise UnsupportedError(f"of a {tile.layout.upper()} tile on this kind of pipe")
    if ring.in_gm:
        core.align(tile.pointer)
        (start, stride), size = _half(core, split, tile.valid, subblock), tile.dtype.itemsize
        target = ring.gm_slot(number) + ring.tile_offset + start * size
        core.memory.write(target, read(core, tile), (stride * size, size))
        return
    which = core.id.subblock if subblock is None else subblock
    (rows, cols), at = tile.shape, (0, 0)
    if split == _BY_ROWS:
        rows, at = 2 * rows, (which * tile.valid[0], 0)
    elif split == _BY_COLUMNS:
        cols, at = 2 * cols, (0, which * tile.valid[1])
    slot = _local_slot(core, ring, "l1", number, ring.slot_bytes)
    whole = tile._replace(memory=slot.memory, address=slot.address).seen_as(shape=(rows, cols))
    insert_into_l1(core, tile, whole, at)


@tile_op(
    "pto.tpop",
    pipe="MTE2",
    batch=False,
    when=_not_of_view,
    variants="into UB or L1; whole or in halves",
)
def pop_tile(op: Op) -> Any:
    refuse_fp4(op)
    split, space, strict = _split(op, odd=True), op.operands[0].space, uses_pto_isa(op)

    def wait(core: Core, tile: Tile, pipe: PipeEnds, subblock: int | None) -> None:
        _ring(pipe.incoming).wait_until_filled(core, split)
        if not strict:
            drain_all(core, op)  # ptoas's wrapper ends with a barrier on all pipes

    def receive(core: Core, tile: Tile, pipe: PipeEnds, subblock: int | None) -> None:
        ring = _ring(pipe.incoming)
        number = ring.take()
        step = tile.nbytes if ring.in_gm and op.arch == "a5" else ring.slot_bytes
        slot = _local_slot(core, ring, space, number, step)
        tile = tile._replace(memory=slot.memory, address=slot.address)
        rebind(core, tile)
        if ring.in_gm:
            start, stride = _half(core, split, tile.valid, subblock)
            source = ring.gm_slot(number) + ring.tile_offset + start * tile.dtype.itemsize
            core.issue("MTE2", op, _load, source, stride, tile)
            core.work.op = op
            ring.free(core, split)

    return [sync(wait), sync(receive)]


def _load(core: Core, source: Pointer, stride: int, tile: Tile) -> None:
    view = View(tile.type, source.memory, source.address, tile.valid, (stride, 1))
    if tile.type.space == "l1":
        load_into_l1(core, view, "nd", tile)
        return
    if tile.layout != "nd":
        raise UnsupportedError(f"into a {tile.layout.upper()} tile in UB")
    core.align(tile.pointer)
    write(core, tile, core.memory.read(source, tile.dtype, view.shape, view.byte_strides))
    rows, cols = tile.valid
    if tile.type.pad == "null":
        spoil_tail(core, tile)
    else:
        fill(core, tile, pad_value(tile.type), (rows, -cols % per_block(tile)), (0, cols))


# Conversion on the way


def _fixpipe(core: Core, declaration: Op, tile: Tile) -> tuple[Conversion, Parameters]:
    source = tile.type.element
    # The bindings give this attribute only as text.
    fields = dict(re.findall(r"(\w+) = (\w+)", declaration.attributes.get("acc_push_epilogue", "")))
    if not fields:
        return Conversion(arch=declaration.arch, source=source, result=source), None
    if fields["layout"] != "nz2nd":
        raise UnsupportedError(f"with layout={fields['layout']}")
    result, kind = _popped_element(declaration), fields["quant"].rpartition("_")[2]
    scaled = kind in ("scalar", "vec")
    conversion = Conversion(
        arch=declaration.arch, source=source, result=result, scaled=scaled, relu=fields["relu"]
    )
    if not scaled:
        return conversion, None
    setting = core.registers.get(f"quant_{kind}_{declaration.attributes.get('__pto.frontend_id')}")
    if setting is None:
        raise UnsupportedError("with no quantisation parameters set")
    if kind == "vec":
        return conversion, core.pointer("fb", setting)
    return conversion, setting | (result != "ui8") << SIGNED_BIT


def _popped_element(declaration: Op) -> str:
    """Only the consumer's tile says whether bytes are signed."""
    module = declaration
    while module.parent:
        module = module.parent
    for pop in (each for each in module.walk() if each.name == "pto.tpop"):
        peer = pop.inputs[1].source
        keys = ("flag_base", "acc_push_epilogue")
        if peer and all(peer.attributes.get(key) == declaration.attributes[key] for key in keys):
            return pop.operands[0].element
    raise UnsupportedError("with a conversion, on a pipe that nothing pops from")


@tile_op("pto.set_quant_scalar", batch=False)
def set_quant_scalar(op: Op) -> Run:
    def run(core: Core, scale: Scalar) -> None:
        if scale < 0:  # pto-isa extends its sign into the other fields
            raise UnsupportedError("with a negative scale")
        core.registers[f"quant_scalar_{op.attributes['id']}"] = int(np.float32(scale).view("u4"))

    return run


@tile_op("pto.set_quant_vector", batch=False)
def set_quant_vector(op: Op) -> Run:
    def run(core: Core, table: Tile) -> None:
        core.registers[f"quant_vec_{op.attributes['id']}"] = table.address

    return run
