"""Pointers, scalar access to memory, the place in the grid, and control registers."""

from typing import NoReturn

from harness.results import Kind
from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine.accesses import Accessor, Mode
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.memory import Pointer
from harness.sim.machine.runtime import defined
from harness.sim.machine.values import Scalar, as_lane, as_scalar, signed
from harness.sim.types import SPACES, DType, Type
from harness.sim.unsupported import UnsupportedError


@op("pto.castptr", role="scalar", varying="all")
def castptr(op: Op) -> Run:
    source, target = op.operands[0], op.results[0]
    if target.kind == "int":
        return lambda core, pointer: signed(pointer.memory.base + pointer.address, target.bits)
    if source.kind == "ptr":
        return lambda core, pointer: pointer
    if source.kind != "int" or target.space not in SPACES:
        raise UnsupportedError(f"from {source.text} to {target.text}")
    if target.space == "gm":
        return lambda core, address: core.launch.pointer(address)
    return lambda core, address: core.pointer(target.space, address)


@op("pto.addptr", role="scalar", varying="all")
def addptr(op: Op) -> Run:
    size = op.operands[0].size
    return lambda core, pointer, offset: Pointer(pointer.memory, pointer.address + offset * size)


def _element(core: Core, base: Pointer, offset: Scalar, size: int) -> Pointer:
    pointer: Pointer = base + defined(core, core.work.op, "the address", offset) * size
    core.align(pointer, size)
    return pointer


def check_scalar_access(core: Core, pointer: Pointer, mode: Mode) -> None:
    """Accesses are checked many at a time, in no order. In GM, the order of scalar ones counts."""
    memory = pointer.memory
    if memory.buffer is None or memory.buffer.role == "in" or core.work.scope:
        return
    accessor, caches = Accessor(core.pipes.scalar, core.work.op, mode), core.launch.races.caches
    # Those that can find nothing may wait, unless the next finding could name the wrong op.
    alike = sum(site[1:3] == (memory, mode) for site in core.work.touched)
    if core.batch or alike > 1 or not caches.is_private(accessor, memory, pointer.address):
        core.check_races()


def _scalar_type(held: Type) -> DType:
    if held.kind not in ("int", "float", "encoded"):
        raise UnsupportedError(f"of {held.text}")
    return held.dtype


@op("pto.load", "pto.ld_dev", pipe="S", role="load", varying="all")
def load(op: Op) -> Run:
    dtype = _scalar_type(op.results[0])

    def run(core: Core, base: Pointer, offset: Scalar) -> Scalar:
        source = _element(core, base, offset, dtype.itemsize)
        data = core.memory.read(source, dtype, 1)
        check_scalar_access(core, source, "reads")
        return as_scalar(data)

    return run


@op("pto.store", "pto.st_dev", pipe="S", varying="all")
def store(op: Op) -> Run:
    value_first = op.name == "pto.st_dev"
    dtype = _scalar_type(op.operands[0 if value_first else 2])

    def run(core: Core, base: Pointer, offset: Scalar, value: Scalar) -> None:
        target = _element(core, base, offset, dtype.itemsize)
        core.memory.write(target, as_lane(value, dtype))
        check_scalar_access(core, target, "writes")

    if value_first:
        return lambda core, value, base, offset: run(core, base, offset, value)
    return run


@op("pto.get_block_idx")
def get_block_idx(op: Op) -> Run:
    return lambda core: core.id.block


@op("pto.get_block_num")
def get_block_num(op: Op) -> Run:
    return lambda core: core.launch.grid


@op("pto.get_subblock_idx")
def get_subblock_idx(op: Op) -> Run:
    return lambda core: core.id.subblock


@op("pto.get_subblock_num")
def get_subblock_num(op: Op) -> Run:
    return lambda core: core.cluster.vector_cores if core.id.kind == "vector" else 1


@op("pto.get_ctrl")
def get_ctrl(op: Op) -> Run:
    return lambda core: core.registers.get("ctrl", 0)


@op("pto.set_ctrl")
def set_ctrl(op: Op) -> Run:
    def run(core: Core, value: int) -> None:
        core.registers["ctrl"] = value
        # CTRL[8:6] stays set until it is cleared (Ascend C's DisableDmaAtomic).
        hint = "end with set_atomic_none: the next kernel's stores would be atomic too"
        core.note_mode("atomic mode", hint, on=bool(value >> 6 & 7))

    return run


@op("pto.sbitset0", "pto.sbitset1", role="scalar")
def set_bit(op: Op) -> Run:
    bit = int(op.name[-1])
    return lambda core, value, index: signed(value & ~(1 << index % 64) | bit << index % 64, 64)


@op("pto.trap")
def trap(op: Op) -> Run:
    return lambda core: _fail("stops the kernel")


@op("pto.assert")
def check(op: Op) -> Run:
    message = op.attributes.get("message", "its condition is false")
    return lambda core, holds: holds or _fail(f"fails: {message}")


def _fail(message: str) -> NoReturn:
    raise FaultError(Kind.DEVICE_ERROR, message)
