"""The accumulator on its way to GM, L1 or UB."""

from typing import Any

from harness.results import Kind
from harness.sim.definitions import tile_op
from harness.sim.ir import Op
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.values import Data, move
from harness.sim.ops.tile.cube.conversion import Conversion, Parameters
from harness.sim.ops.tile.cube.fractals import (
    ROWS,
    per_block,
    refuse_convolution_view,
    round_up,
    uses_pto_isa,
    with_height,
)
from harness.sim.ops.tile.cube.operands import check_corner, corner
from harness.sim.ops.tile.cube.phases import issue_in_phase
from harness.sim.ops.tile.regions import read, write
from harness.sim.ops.tile.steps import barrier
from harness.sim.ops.tile.tiles import Pair, Tile, View, between
from harness.sim.ops.tile.transfers import ATOMICS
from harness.sim.unsupported import UnsupportedError

_ONE_CORE = {"single_mode_vec0": 0, "single_mode_vec1": 1}
_SPLIT_AXES = {"dual_mode_split_m": 0, "dual_mode_split_n": 1}
_PARAMETER_BYTES = 8


def _conversion(op: Op) -> Conversion:
    result = op.operand("dst")
    assert result is not None
    return Conversion(
        arch=op.arch,
        source=op.operands[0].element,
        result=result.element,
        scaled=bool(op.operand("fp") or op.operand("preQuantScalar")),
        relu=op.attributes.get("reluPreMode", "no_relu"),
    )


def as_stored(accumulator: Tile, strict: bool) -> Tile:
    """A store steps from strip to strip by the tile's rows, or if it is compact by the valid."""
    if strict and accumulator.type.compact == 1:
        return with_height(accumulator, accumulator.valid[0])
    if strict and accumulator.shape[0] % ROWS and accumulator.valid[1] > ROWS:
        raise UnsupportedError("of an accumulator whose rows are no multiple of 16")
    return with_height(accumulator, accumulator.shape[0])


@tile_op(
    "pto.tstore",
    pipe="FIX",
    when=between("l0c", "gm"),
    variants="from L0C: ND, NZ; conversion, quantisation, ReLU, atomic add, unit flags",
)
def tstore(op: Op) -> Any:
    refuse_convolution_view(op)
    conversion, strict = _conversion(op), uses_pto_isa(op)
    mode = op.attributes.get("atomicType", "atomic_none")
    if mode not in ATOMICS:
        raise UnsupportedError(f"with {mode}")

    def run(core: Core, src: Tile, dst: View, fp: Tile | None, scalar: int | None) -> None:
        if 0 in src.valid:
            return
        if fp and op.arch == "a3":
            barrier(core)
        view, layout = dst.five_axes(), op.attributes.get("layout", dst.layout)
        if layout != "nz" and view.shape[:3] != (1, 1, 1):
            raise UnsupportedError("from L0C through a view with more than two axes")
        data = read_converted(
            core, as_stored(src, strict), conversion, fp.pointer if fp else scalar
        )
        data = data.view(view.dtype)
        size = view.dtype.itemsize
        if layout == "nz":
            data, strides = _strips(data, view, strict)
        elif layout == "nd":
            if strict:
                _check_columns(src, view)
            strides = (view.byte_strides[3], size)
        elif layout == "dn" and not strict:
            strides = (size, view.byte_strides[4])
        else:
            raise UnsupportedError(f"from L0C into {layout.upper()}")
        core.memory.write(view.pointer, data, strides, atomic=ATOMICS[mode])

    def part(src: Tile, *others: Any) -> tuple[Tile, Pair, Pair]:
        return as_stored(src, strict), src.valid, (0, 0)

    return issue_in_phase(op, "FIX", "stPhase", run, part)


def read_converted(core: Core, tile: Tile, conversion: Conversion, parameters: Parameters) -> Data:
    core.align(tile.pointer)
    core.field("number of columns", tile.valid[1], 12)
    return conversion.apply(core, read(core, tile), parameters)


def _check_columns(tile: Tile, view: View) -> None:
    """pto-isa stores as many matrices as the view's columns go into the tile's valid columns."""
    valid, columns = tile.valid[1], view.shape[4]
    if not columns <= valid < 2 * columns:
        message = f"stores {valid} valid columns of an accumulator through a view of {columns}"
        hint = "give the view the tile's valid columns: through a wider one, nothing is stored"
        raise FaultError(Kind.BAD_FIELD, message, hint)


def _strips(data: Data, view: View, strict: bool) -> tuple[Data, tuple[int, ...]]:
    width, size = view.shape[4], view.dtype.itemsize
    widths = {1: (32,), 2: (16,), 4: (8, 16) if view.type.is_float else (16,)}[size]
    if width not in widths or data.values.shape[-1] % width:
        raise UnsupportedError(f"of {data.values.shape[-1]} columns into NZ strips of {width}")
    stride = view.byte_strides[1]
    if strict:  # pto-isa goes by the view's shape, and ignores its strides
        stride = view.shape[2] * view.shape[3] * width * size
    strips = move(lambda array: array.swapaxes(-3, -2), data.reshape(1, -1, width))
    return strips, (stride, width * size, size)


@tile_op(
    "pto.tmov",
    "pto.textract",
    "pto.tinsert",
    pipe="FIX",
    when=between("l0c", "l1", "ub"),
    variants="from L0C to L1, and on a5 to one UB or both; conversion, quantisation, ReLU",
)
def move_out(op: Op) -> Any:
    mover = _Mover(op)
    if op.name != "pto.tmov":
        return mover.run

    def run(core: Core, src: Tile, dst: Tile, fp: Tile | None, scalar: int | None) -> None:
        mover.run(core, src, 0, 0, dst, fp, scalar)

    def part(src: Tile, dst: Tile, *others: Any) -> tuple[Tile, Pair, Pair]:
        shape = mover.shape(src, dst)
        return mover.source(src, shape[0]), shape, (0, 0)

    return issue_in_phase(op, "FIX", "stPhase", run, part)


class _Mover:
    def __init__(self, op: Op) -> None:
        self.name = op.name.removeprefix("pto.t")
        self.arch, self.strict = op.arch, uses_pto_isa(op)
        self.conversion = _conversion(op)
        self.mode = op.attributes.get("accToVecMode", "single_mode_vec0")
        target = op.operand("dst")
        assert target is not None
        self.into_ub = target.space == "ub"
        if self.mode not in _ONE_CORE | _SPLIT_AXES:
            raise UnsupportedError(f"accToVecMode={self.mode}")
        if target.layout not in self._layouts() or (self.into_ub and op.arch == "a3"):
            where = target.space.upper()
            raise UnsupportedError(f"from L0C into a {target.layout.upper()} tile in {where}")
        if self.strict and self.conversion.scaled and target.element == "f32":
            raise UnsupportedError("with quantisation into f32")  # pto-isa drops the scale
        narrow_strips = target.layout == "nz" and target.size == 4 and target.fractal == 512
        if self.strict and narrow_strips and (self.name == "extract" or not target.is_float):
            raise UnsupportedError("into strips of 8 columns")

    def _layouts(self) -> tuple[str, ...]:
        if self.strict and self.name == "extract" and self.into_ub:
            return ("nd",)
        if self.strict and not self.into_ub and (self.arch == "a3" or self.name != "mov"):
            return ("nz",)
        return ("nd", "dn", "nz")

    def shape(self, src: Tile, dst: Tile) -> Pair:
        """Of what is moved. Into NZ that is whole strips, and mostly all the rows of `src`."""
        rows, cols = src.valid
        if self.name == "extract" and self.mode in _ONE_CORE:
            rows, cols = dst.valid
        if dst.layout == "nz":
            if self.strict and self.name != "extract":
                rows = src.shape[0]
            cores = 2 if self.mode == "dual_mode_split_n" else 1
            return rows, round_up(cols, dst.inner[1] * cores)
        if self.strict and self.name == "extract":
            return rows, round_up(cols, per_block(dst))
        return rows, cols

    def source(self, src: Tile, rows: int) -> Tile:
        """With the distance between its strips that pto-isa takes."""
        static_rows = src.type.valid[0]
        partly_valid = static_rows is not None and static_rows < src.shape[0]
        by_moved_rows = {
            "mov": not partly_valid,
            "insert": self.into_ub,
            "extract": False,
        }[self.name]
        if self.strict and self.arch == "a5" and by_moved_rows:
            return with_height(src, rows)
        if self.name == "extract" and self.into_ub:
            return as_stored(src, self.strict)
        return with_height(src, src.shape[0])

    def run(
        self, core: Core, src: Tile, row: int, col: int, dst: Tile, fp: Tile | None, scalar: Any
    ) -> None:
        at, shape = corner(core, row, col), self.shape(src, dst)
        if 0 in shape:
            return
        source_at, target_at = (at, (0, 0)) if self.name == "extract" else ((0, 0), at)
        if self.strict:
            check_corner(source_at, (1, ROWS))
            check_corner(target_at, (1, dst.inner[1]))
            core.align(dst.pointer + dst.offset(*target_at))
        parameters = scalar
        if fp:
            step = fp.dtype.itemsize if self.strict else _PARAMETER_BYTES
            parameters = fp.pointer + source_at[1] * step
        data = read(core, self.source(src, shape[0]), shape, source_at)
        data = self.conversion.apply(core, data, parameters)
        if self.into_ub:
            write_to_vector_cores(core, dst, data, self.mode, target_at)
        else:
            write(core, dst, data, target_at)


def write_to_vector_cores(core: Core, tile: Tile, data: Data, mode: str, at: Pair = (0, 0)) -> None:
    """All of it to one core's UB, or a half to the same place in each."""
    if mode in _ONE_CORE:
        shares = {_ONE_CORE[mode]: data}
    else:
        half, odd = divmod(data.values.shape[_SPLIT_AXES[mode] - 2], 2)
        if odd:
            raise UnsupportedError("with a split into uneven halves")
        if _SPLIT_AXES[mode]:
            shares = {0: data[..., :half], 1: data[..., half:]}
        else:
            shares = {0: data[..., :half, :], 1: data[..., half:, :]}
    for subblock, share in shares.items():
        write(core, tile._replace(memory=core.pointer("ub", 0, subblock).memory), share, at)
