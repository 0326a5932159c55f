"""Between GM and UB: vector/mte.h, and arch32/dynamic/mte_dyn.h."""

from collections.abc import Iterator

from harness.results import Kind
from harness.sim.machine.faults import FaultError
from harness.sim.machine.layout import Shape, packed
from harness.sim.machine.memory import Pointer
from harness.sim.ops.tile.tiles import Pair, Tile, View
from harness.sim.program.pypto.issuer import Issuer
from harness.sim.program.pypto.tensors import AXES, Tensor, five, global_tensor, local_tensor, view
from harness.sim.program.pypto.tile_ops.registry import defines
from harness.sim.unsupported import UnsupportedError


def check_store(dst: Tensor, start: Shape, extents: Shape) -> None:
    """A store past the end of an axis lands in other rows, even if it stays in the buffer."""
    _check_axes("stores", dst, start, extents)


def _check_axes(verb: str, tensor: Tensor, start: Shape, extents: Shape) -> None:
    if 0 in extents:
        return
    for axis in reversed(range(AXES)):
        room = tensor.shape[axis] - start[axis]
        if start[axis] >= 0 and extents[axis] <= room:
            continue
        name, number = tensor.pointer.memory.name, axis - AXES + tensor.rank
        message = (
            f"{verb} a tile of {tensor.text(extents)} at {list(start[-tensor.rank :])} of {name} "
            f"({tensor.text(tensor.shape)}): on axis {number} "
        )
        if start[axis] < 0:
            raise FaultError(Kind.OUT_OF_BOUNDS, f"{message}the offset is negative", "", name)
        message += f"the tile's extent is {extents[axis]}, but the valid extent is {max(room, 0)}"
        hint = (
            "if this is a tail tile, it has lost its valid shape: give one to each view and each "
            "pypto.full that it is computed from. Else check the offset"
        )
        raise FaultError(Kind.OUT_OF_BOUNDS, message, hint, name)


def matrix_view(tensor: Tensor, pointer: Pointer, shape: Pair) -> View:
    return view(pointer, tensor.element, shape, tensor.strides[3:])


def _pairs(local: Tensor, far: Tensor, start: Shape) -> Iterator[tuple[Tile, View]]:
    part = far._replace(pointer=far.at(five(start, 0)))
    for index in local.indices(3):
        yield local.plane(index), matrix_view(far, part.at(index), local.valid_matrix)


@defines("TLoad")
def load(isa: Issuer, dst: Tensor, src: Tensor, start: Shape) -> None:
    rows, cols = dst.valid_matrix
    if rows > 1 and cols > src.strides[3]:  # the rows would overlap, which no load can do
        _check_axes("loads", src, five(start, 0), dst.valid)
    for plane, part in _pairs(dst, src, start):
        isa("tload", plane, part)


@defines("TStore")
def store(isa: Issuer, dst: Tensor, src: Tensor, start: Shape) -> None:
    if src.space != "ub":
        _spill_from_l1(isa, dst, src)
        return
    src.check_valid()
    extents = src.valid
    if dst.shape[4] == src.shape[3] == 1:  # with combine_axis, a column goes as one row
        extents = (*extents[:3], extents[4], extents[3])
    check_store(dst, five(start, 0), extents)
    for plane, part in _pairs(src, dst, start):
        isa("tstore", part, plane)


def _spill_from_l1(isa: Issuer, dst: Tensor, src: Tensor) -> None:
    if isa.options[0] != "ND2ND":
        raise UnsupportedError(f"from L1 with {isa.options[0]}")
    isa("tstore", matrix_view(dst, dst.pointer, src.valid_matrix), src.plane())


def _swapped(isa: Issuer, axes: Shape) -> Shape:
    first, second = isa.options
    swapped = list(axes)
    swapped[first], swapped[second] = axes[second], axes[first]
    return tuple(swapped)


def _transposed_rows(
    isa: Issuer, local: Tensor, far: Tensor, start: Shape
) -> Iterator[tuple[Tile, View]]:
    part = far._replace(pointer=far.at(five(start, 0)), strides=_swapped(isa, far.strides))
    for index in local.indices(4):
        yield local.row(index), view(part.at(index), far.element, (far.shape[4],), (1,))


@defines("TTransMoveIn")
def load_transposed(isa: Issuer, dst: Tensor, src: Tensor, start: Shape) -> None:
    for row, part in _transposed_rows(isa, dst, src, start):
        isa("tload", row, part)


@defines("TTransMoveOut")
def store_transposed(isa: Issuer, dst: Tensor, src: Tensor, start: Shape) -> None:
    check_store(dst, five(start, 0), _swapped(isa, src.valid))
    for row, part in _transposed_rows(isa, src, dst, start):
        isa("tstore", part, row)


@defines("TileOp::DynReshapeCopyIn", "TileOp::DynReshapeCopyOut")
def reshape_through_gm(isa: Issuer, dst: Pointer, src: Pointer, *numbers: int) -> None:
    """In GM the valid elements lie end to end, whatever shape and offsets the call names."""
    (cpp_type, *shape), valid = isa.options[:AXES], numbers[:AXES]
    loads = dst.memory.space == "ub"
    local = local_tensor(cpp_type, dst if loads else src, (valid[0], *shape), valid)
    far = global_tensor(cpp_type, src if loads else dst, valid, packed(valid, 1))
    if loads:
        load(isa, local, far, ())
    else:
        store(isa, far, local, ())
