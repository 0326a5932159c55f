"""Expanding, transposing and padding in UB: vector/expand.h, trans.h, pad.h and fillpad.h."""

from harness.sim.machine.memory import Pointer
from harness.sim.program.pypto.issuer import Issuer
from harness.sim.program.pypto.tensors import ELEMENTS, Tensor, planes, scalar_type, tile
from harness.sim.program.pypto.tile_ops.registry import defines


@defines("TExpand")
def expand(isa: Issuer, dst: Tensor, src: Tensor) -> None:
    """Its axis counts the last four."""
    axis = isa.options[0] + 1
    if 0 in dst.valid_matrix:
        return
    if axis >= 3:
        for tiles in planes(dst, src):
            isa("tcolexpand" if axis == 3 else "trowexpand", *tiles)
        return
    if axis == 1:  # it copies every plane of the tile, valid or not
        dst = dst._replace(valid=(*dst.valid[:2], dst.shape[2], *dst.valid[3:]))
    for index in dst.indices(3):
        isa("tmov", dst.plane(index), src.plane((*index[:axis], 0, *index[axis + 1 :])))


@defines("Tbrcb")
def to_blocks(isa: Issuer, dst: Tensor, src: Tensor) -> None:
    column = src.matrix if src.shape[4] == 1 else src.matrix[::-1]
    for index in dst.indices(3):
        result = tile(dst.at(index), dst.element, dst.matrix)
        isa("trowexpand", result, tile(src.at(index), src.element, column, layout="dn"))


@defines("TTrans")
def transpose(isa: Issuer, dst: Tensor, src: Tensor, tmp: Tensor) -> None:
    if 0 in dst.valid:
        return
    scratch = tile(tmp.pointer, dst.element, (dst.shape[3], 32 if dst.dtype.itemsize == 1 else 16))
    for tiles in planes(dst, src):
        isa("ttrans", *tiles, tmp=scratch)


@defines("TPad", "TFillPad")
def pad(isa: Issuer, dst: Tensor, src: Tensor) -> None:
    value = isa.options[0].lower()
    for index in dst.indices(3):
        result = tile(dst.at(index), dst.element, dst.matrix, dst.valid_matrix, pad=value)
        isa("tfillpad", result, src.plane(index))


@defines("RUNTIME_TensorExtract")
def copy_one_element(isa: Issuer, dst: Pointer, src: Pointer) -> None:
    """A step on the way from an element of a tensor to a scalar of the kernel."""
    memory, dtype = isa.core.memory, scalar_type(ELEMENTS[isa.options[0]]).dtype
    isa.barrier("ALL")
    memory.write(dst, memory.read(src, dtype, 1))
    isa.barrier("ALL")
