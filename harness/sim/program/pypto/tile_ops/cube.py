"""Matrix products, and their operands' way from GM and back: cube/cube_pto.h."""

from typing import Any

from harness.sim.machine.core import Core
from harness.sim.machine.layout import Shape
from harness.sim.ops.tile.regions import spoil, spoil_tail
from harness.sim.ops.tile.tiles import Pair, Tile, View
from harness.sim.ops.tile.vector.library import round_up
from harness.sim.program.pypto.issuer import Issuer
from harness.sim.program.pypto.tensors import Tensor, five, tile, view
from harness.sim.program.pypto.tile_ops.indexed import paged_rows
from harness.sim.program.pypto.tile_ops.registry import defines
from harness.sim.program.pypto.tile_ops.transfers import check_store, matrix_view
from harness.sim.unsupported import UnsupportedError

_ROWS = 16  # of a fractal
_TF32 = {"CAST_NONE": {}, "CAST_RINT": {"tf32_mode": "round_even"}}
_TF32["CAST_ROUND"] = {"tf32_mode": "round_away"}
_RELU = ("no_relu", "normal_relu")


def _is_empty(*tensors: Tensor) -> bool:
    return any(0 in each.valid_matrix for each in tensors)


def _fractal_view(tensor: Tensor, start: Shape, whole: Pair, shape: Pair, width: int) -> View:
    """Of a tensor that GM holds as NZ. `whole` is the shape of each of its matrices."""
    (row, col), (height, length) = start, whole
    matrix = (row * length + col) // (height * length)
    offset = matrix * height * length + col * height + (row - matrix * height) * width
    extents = 1, shape[1] // width, shape[0] // _ROWS, _ROWS, width
    strides = height * length, height * width, _ROWS * width, width, 1
    pointer = tensor.pointer + offset * tensor.dtype.itemsize
    return view(pointer, tensor.element, extents, strides, "nz")


@defines("TLoad")
def load(isa: Issuer, dst: Tensor, src: Tensor, start: Shape, height: int, width: int) -> None:
    mode, padding = isa.options
    if _is_empty(dst, src):
        return
    part = matrix_view(src, src.at(five(start, 0)), dst.valid_matrix)
    if mode == "ND2ND":
        isa("tload", dst.plane(), part)
        return
    if mode == "NZ2NZ":
        block = 32 // src.dtype.itemsize
        part = _fractal_view(src, start, (height, width), dst.valid_matrix, block)
    elif mode != "ND2NZ":
        raise UnsupportedError(f"with {mode}")
    result = dst.plane(layout="nz")
    # For ND, PyPTO loads the whole tile, even past the end of the tensor. As with a vector load,
    # that is no fault unless those elements reach a result.
    over_reads = mode == "ND2NZ" and dst.valid_matrix != dst.matrix
    if over_reads:
        isa.core.issue("MTE2", isa.call, _spoil, result)
    isa("tload", result, part)
    if over_reads:
        isa.core.issue("MTE2", isa.call, spoil_tail, result)
    if padding != "NO_PADDING":
        isa("tfillpad", result, result)


def _spoil(core: Core, result: Tile) -> None:
    spoil(core, result, "elements outside the valid shape", "check the operand's valid shape")


@defines("TGatherInL1")
def gather_pages(
    isa: Issuer,
    dst: Tensor,
    src: Tensor,
    table: Tensor,
    index: Tensor,
    start: Shape,
    index_start: Shape,
    table_start: Shape,
) -> None:
    if _is_empty(dst, src):
        return
    rows = paged_rows(isa, dst.valid[3], index, index_start, table, table_start)
    for number, row in enumerate(rows):
        part = matrix_view(src, src.at((0, 0, 0, row, start[0])), (1, dst.valid[4]))
        isa("tload", dst._replace(pointer=dst.pointer + 32 * number).plane(layout="nz"), part)


@defines("TExtract")
def to_cube(isa: Issuer, dst: Tensor, src: Tensor, start: Shape) -> None:
    if src.space != "l1":
        raise UnsupportedError(f"from {src.space.upper()} to {dst.space.upper()}")
    if _is_empty(dst, src):
        return
    if dst.space in ("bt", "fb"):
        isa("tmov", dst.row(()), src.row(()))
        return
    source = src.plane(layout="nz")
    if isa.options[0]:
        # The valid shape of a transposed tile plays no part.
        source, start = tile(src.pointer, src.element, src.matrix[::-1], layout="zn"), start[::-1]
    k_aligned = (dst.space, dst.element) == ("l0a", "f32")
    isa("textract", _operand(dst, dst.valid_matrix), source, *start, k_aligned=k_aligned)


def _operand(tensor: Tensor, valid: Pair) -> Tile:
    layout = {"l0a": "zz", "l0b": "zn", "l0c": "nz"}[tensor.space]
    return tile(tensor.pointer, tensor.element, tensor.matrix, valid, layout, compact=True)


@defines("TMatmul")
def product(isa: Issuer, dst: Tensor, a: Tensor, b: Tensor, bias: Tensor | None = None) -> None:
    (m, k), n, mode = a.valid_matrix, b.valid[4], _TF32[isa.options[-1]]
    if 0 in (m, k, n):
        return
    m = round_up(m, _ROWS)
    result, factors = _operand(dst, (m, n)), (_operand(a, (m, k)), _operand(b, (k, n)))
    if bias:  # PyPTO leaves out SetKAligned here, though it has moved `a` with it
        isa("tmatmul.bias", result, *factors, bias.row((), n), **mode)
    elif isa.options[0]:
        isa("tmatmul.acc", result, result, *factors, k_aligned=a.element == "f32", **mode)
    else:
        isa("tmatmul", result, *factors, k_aligned=a.element == "f32", **mode)


def _quantisation(dst: Tensor, src: Tensor, table: Tensor, scale: int) -> dict[str, Any]:
    if (src.element, dst.element) != ("i32", "f16"):
        return {}
    if scale:
        return {"preQuantScalar": scale}
    return {"fp": tile(table.pointer, "ui64", table.matrix, table.valid_matrix)}


@defines("TStore")
def store(
    isa: Issuer,
    dst: Tensor,
    src: Tensor,
    table: Tensor,
    start: Shape,
    height: int,
    width: int,
    scale: int = 0,
) -> None:
    mode, accumulate, relu = isa.options
    if _is_empty(dst, src):
        return
    check_store(dst, five(start, 0), src.valid)
    if mode == "NZ2ND":
        part = matrix_view(dst, dst.at(five(start, 0)), src.valid_matrix)
    else:
        strip = _ROWS if src.element == "i32" else 32 // dst.dtype.itemsize
        part = _fractal_view(dst, start, (height, width), (height, width), strip)
    others = _quantisation(dst, src, table, scale)
    others |= {"atomicType": "atomic_add" if accumulate else "atomic_none"}
    isa("tstore", part, _operand(src, src.valid_matrix), reluPreMode=_RELU[relu], **others)


@defines("TExtract")
def to_l1(
    isa: Issuer,
    dst: Tensor,
    src: Tensor,
    table: Tensor,
    dst_start: Shape,
    src_start: Shape,
    scale: int = 0,
) -> None:
    mode, _, relu = isa.options
    if _is_empty(dst, src, table):
        return
    name, start = "tinsert", dst_start
    if dst.valid[3] < src.valid[3] or dst.valid[4] < src.valid[4]:
        name, start = "textract", src_start
    result = dst.plane(layout="nd" if mode == "NZ2ND" else "nz")
    others = _quantisation(dst, src, table, scale)
    isa(name, result, src.plane(layout="nz"), *start, reluPreMode=_RELU[relu], **others)
