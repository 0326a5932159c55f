"""Comparisons, selections and logic: vector/compare.h, where.h, logicalnot.h and logicaland.h.

They go through each row in pieces, with masks and constants at fixed places in `tmp`.
"""

from collections.abc import Iterator
from typing import Any

from harness.sim.machine.layout import Shape
from harness.sim.machine.memory import Pointer
from harness.sim.ops.tile.tiles import Tile
from harness.sim.ops.tile.vector.library import round_up
from harness.sim.program.pypto.issuer import Issuer
from harness.sim.program.pypto.tensors import AXES, Tensor, line, scalar_type
from harness.sim.program.pypto.tile_ops.elementwise import convert, typed
from harness.sim.program.pypto.tile_ops.registry import defines
from harness.sim.unsupported import UnsupportedError

_MODES = ("eq", "ne", "lt", "le", "gt", "ge")


def _pieces(tensor: Tensor, most: int) -> Iterator[tuple[Shape, int]]:
    """The index and the length of each."""
    for index in tensor.indices(4):
        for start in range(0, tensor.valid[4], most):
            yield (*index, start), min(most, tensor.valid[4] - start)


def _places(tmp: Tensor, *sizes: int) -> list[Pointer]:
    """Parts of so many bytes, each on a block, and the place after them."""
    places = [tmp.pointer]
    for size in sizes:
        places.append(places[-1] + round_up(size, 32))
    return places


def _piece(tensor: Tensor, index: Shape, length: int) -> Tile:
    return line(tensor.at(index), tensor.element, length)


def _to_bytes(isa: Issuer, dst: Tile, src: Tile, halves: Pointer) -> None:
    """a3 makes bytes only of f16."""
    if src.type.element == "f32":
        narrow = line(halves, "f16", src.valid[1])
        convert(isa, narrow, src)
        isa.barrier()
        src = narrow
    convert(isa, dst, src)


@defines("TCompare")
def compare(isa: Issuer, dst: Tensor, src: Tensor, third: Tensor, fourth: Any) -> None:
    mode, as_bits = _MODES[isa.options[0]], isa.options[1]
    with_tile, most = isinstance(fourth, Tensor), min(4096 // src.dtype.itemsize, 1024)
    tmp = fourth if with_tile else third
    bits, address, *constants = _places(tmp, 512 // src.dtype.itemsize, 32, 4096, 4096)
    for index, length in _pieces(src, most):
        mask = line(bits, "ui8", most // 8)
        if as_bits:
            mask = line(dst.at((*index[:4], index[4] // 8)), "ui8", round_up(length, 8) // 8)
        first = _piece(src, index, length)
        if with_tile:
            second = _piece(src._replace(pointer=third.pointer), index, length)
            isa("tcmp", mask, first, second, cmpMode=mode)
        else:
            isa("tcmps", mask, first, typed(isa, fourth), cmpMode=mode)
        if not as_bits:
            zeros, ones, chosen = (line(each, src.element, length) for each in constants)
            isa("texpands", zeros, 0)
            isa("texpands", ones, 1)
            isa.then("tsel", chosen, mask, ones, zeros, tmp=line(address, "ui8", 32))
            isa.barrier()
            _to_bytes(isa, _piece(dst, index, length), chosen, zeros.pointer)


@defines("TWhereTT", "TWhereTS", "TWhereST", "TWhereSS")
def where(isa: Issuer, dst: Tensor, tmp: Tensor, condition: Tensor, src0: Any, src1: Any) -> None:
    most, sources = 1024, [src0, src1]
    scalars = [side for side in (0, 1) if not isinstance(sources[side], Tensor)]
    sizes = [most * dst.dtype.itemsize] * len(scalars)
    halves, ones, bits, *filled, address = _places(tmp, 2 * most, 2 * most, most // 8, *sizes)
    for side, pointer in zip(scalars, filled, strict=True):
        isa("texpands", line(pointer, dst.element, most), sources[side])
        sources[side] = dst._replace(pointer=pointer, strides=(0,) * AXES)
    for side in {0, 1} - set(scalars):
        sources[side] = dst._replace(pointer=sources[side].pointer)
    in_one_piece = condition.cpp_type != "bool" and not scalars
    for index, length in _pieces(dst, dst.shape[4] if in_one_piece else most):
        mask = line(condition.at(index), "ui8", round_up(length, 8) // 8)
        if condition.cpp_type == "bool":
            mask = line(bits, "ui8", most // 8)
            wide, one = line(halves, "f16", length), line(ones, "f16", length)
            convert(isa, wide, _piece(condition, index, length))
            isa("texpands", one, 1)
            isa.then("tcmp", mask, wide, one, cmpMode="eq")
        if not in_one_piece:
            isa.barrier()
        result, first, second = (_piece(each, index, length) for each in (dst, *sources))
        isa("tsel", result, mask, first, second, tmp=line(address, "ui8", 32))


@defines("TLogicalNot")
def logical_not(isa: Issuer, dst: Tensor, src: Tensor, tmp: Tensor) -> None:
    if src.element not in ("f32", "f16", "i8", "ui8"):
        raise UnsupportedError(f"on {src.element}")
    most, element = 2048, "f32" if src.element == "f32" else "f16"
    size = most * scalar_type(element).size
    bits, *constants, halves, address = _places(tmp, most // 8, size, size, 2 * most)
    mask = line(bits, "ui8", most // 8)
    for index, length in _pieces(dst, most):
        zeros, ones = (line(each, element, length) for each in constants)
        source = _piece(src, index, length)
        if src.element != element:
            convert(isa, line(halves, "f16", length), source)
            source = line(halves, "f16", length)
        isa("texpands", ones, 1)
        isa("texpands", zeros, 0)
        isa.then("tcmp", mask, source, zeros, cmpMode="eq")
        isa.then("tsel", ones, mask, ones, zeros, tmp=line(address, "ui8", 32))
        isa.barrier()
        _to_bytes(isa, _piece(dst, index, length), ones, halves)


@defines("TLogicalAnd")
def logical_and(isa: Issuer, dst: Tensor, src0: Tensor, src1: Tensor, tmp: Tensor) -> None:
    most, element = 64, "f32" if "f32" in (src0.element, src1.element) else "f16"
    places = _places(tmp, 8, 8, *[most * scalar_type(element).size] * 4, 32)
    masks, (address, halves) = [line(each, "ui8", 32) for each in places[:2]], places[6:]
    for pointer, value in ((places[3], 1), (places[2], 0)):
        isa("texpands", line(pointer, element, min(most, dst.valid[4])), value)
    for index, length in _pieces(dst, most):
        zeros, ones, *truths = (line(each, element, length) for each in places[2:6])
        for src, truth, mask in zip((src0, src1), truths, masks, strict=True):
            source = _piece(src, index, length)
            if src.dtype.itemsize == 1 and element == "f32":
                convert(isa, line(halves, "f16", length), source)
                isa.barrier()
                source = line(halves, "f16", length)
            if source.type.element != element:
                convert(isa, truth, source)
                source = truth
            isa.then("tcmp", mask, source, zeros, cmpMode="eq")
            isa.then("tsel", truth, mask, zeros, ones, tmp=line(address, "ui8", 32))
            isa.barrier()
        isa("tmin", truths[0], *truths)
        isa.barrier()
        _to_bytes(isa, _piece(dst, index, length), truths[0], halves)
