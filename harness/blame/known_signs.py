"""The known bugs of ptoas 0.80, each with the signs by which it shows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from harness.blame.comparison import Difference
from harness.blame.recording import Step
from harness.results import Finding, Kind
from harness.sim.ir import Op
from harness.sim.machine.values import Array
from harness.sim.ops.tile.tiles import Tile, View


class KnownBug(NamedTuple):
    ops: tuple[str, ...]
    case: str  # in the catalog's folder `cases`
    what: str
    workaround: str = ""


class Fault(NamedTuple):
    step: Step
    template: str
    kind: str
    difference: Difference | None  # None if the sanitizer has stopped the op

    @property
    def src(self) -> Any:
        return next(operand for _, operand in self.step.data_operands())

    @property
    def dst(self) -> Any:
        return next(each for name, each in self.step.data_operands() if name.startswith("dst"))

    @property
    def spaces(self) -> tuple[str, str]:
        return self.src.type.space, self.dst.type.space

    @property
    def offset(self) -> tuple[int, int]:
        return self.step.operands.get("indexRow", 0), self.step.operands.get("indexCol", 0)

    @property
    def strays(self) -> bool:
        return self.difference is not None and self.difference.stray

    def values(self) -> tuple[Array, Array]:
        """The wrong elements of a float result and the right ones. NaN if there are none."""
        found, held = self.difference, self.dst.type
        if found is None or found.stray or not held.is_float or len(found.got) % held.size:
            return np.full(1, np.nan), np.full(1, np.nan)
        got, wanted = (each.view(held.dtype).astype(float) for each in (found.got, found.wanted))
        return got, wanted


Signs = Callable[[Fault], Any]
OF_TEMPLATES: list[tuple[KnownBug, Signs]] = []  # the first that fits counts
OF_SYNC: list[tuple[KnownBug, Callable[[Finding, Sequence[Op]], bool]]] = []


def _bug(ops: str, case: str, what: str, workaround: str = "") -> KnownBug:
    return KnownBug(tuple(f"pto.{name}" for name in ops.split()), case, what, workaround)


def _known(ops: str, case: str, what: str, workaround: str = "") -> Callable[[Signs], None]:
    return lambda signs: OF_TEMPLATES.append((_bug(ops, case, what, workaround), signs))


def _is_finite_for_infinite(fault: Fault) -> bool:
    got, wanted = fault.values()
    if not np.isinf(wanted).all():
        return False
    return bool((got == np.sign(wanted) * float(ml_dtypes.finfo(fault.dst.dtype).max)).all())


def _inside_a_block(tile: Tile, col: int) -> bool:
    return bool(col * tile.dtype.itemsize % 32)


# Transfers between GM and UB


@_known(
    "tload tstore",
    "tails.py::walk_with_a_run_time_stride",
    "a row stride that is not static is taken for 0",
    "give the view's strides as constants",
)
def _(fault: Fault) -> bool:
    if fault.difference is None or "ub" not in fault.spaces:
        return False
    view = next(each for each in fault.step.op.inputs if each.type.kind == "view")
    while view.source is not None and view.source.name == "pto.partition_view":
        view = view.source.inputs[0]
    strides: Any = view.source.named.get("strides", ()) if view.source else ()
    is_static = all(each.source and each.source.name == "arith.constant" for each in strides)
    in_gm = (each.footprint for each in fault.difference.accesses if each.memory.space == "gm")
    return not is_static and any(0 in each.layout.strides for each in in_gm)


_FINITE_PAD = "the pads Max and Min of floats are the largest finite values, and not infinities"
_FILL_FIRST = "fill the padding yourself, or do not rely on its being infinite"
_known("tload", "tails.py::load_with_an_infinite_pad", _FINITE_PAD, _FILL_FIRST)(
    lambda fault: fault.dst.type.pad in ("max", "min") and _is_finite_for_infinite(fault)
)

# Vector ops

_known("tfillpad", "movement.py::pad_with_infinity", _FINITE_PAD, _FILL_FIRST)(
    _is_finite_for_infinite
)


@_known(
    "tfillpad",
    "movement.py::pad_beside_wide_rows",
    "every register of a wide row gets the masks of the first",
    "pad at most 256 bytes of a row at a time",
)
def _(fault: Fault) -> bool:
    return fault.difference is not None and fault.dst.valid[1] * fault.dst.dtype.itemsize > 256


_known(
    "trowmax trowmin",
    "reductions.py::row_of_infinities",
    "a row of infinities gives the largest finite value",
    "use a large finite value in place of infinity",
)(_is_finite_for_infinite)


@_known(
    "tcvt",
    "conversions.py::saturate_to_hif8",
    "a conversion to hif8 ignores saturation",
    "clamp with tmins and tmaxs first",
)
def _(fault: Fault) -> bool:
    return _saturates(fault) and fault.dst.type.element == "hif8"


@_known(
    "tcvt",
    "conversions.py::saturate_to_integers",
    "this conversion wraps round, although saturation is on",
    "clamp with tmins and tmaxs first",
)
def _(fault: Fault) -> bool:
    source, result = fault.src.type, fault.dst.type
    if not (_saturates(fault) and result.is_integer and fault.difference):
        return False
    wraps = result.size <= 2 if source.element == "f16" else source.is_integer
    limits = np.iinfo(result.dtype)
    wanted = fault.difference.wanted.view(result.dtype)
    return bool(wraps and np.isin(wanted, (limits.min, limits.max)).all())


def _saturates(fault: Fault) -> bool:
    is_on = "ON" in (str(value).upper() for value in fault.step.op.attributes.values())
    return is_on and fault.difference is not None and not fault.strays


@_known(
    "tcvt tdequant",
    "conversions.py::widen_a_few_bytes",
    "a widening of bytes writes 64 lanes too many",
    "keep nothing that is needed after the valid columns of the result",
)
def _(fault: Fault) -> bool:
    sizes = fault.src.dtype.itemsize, fault.dst.dtype.itemsize
    return fault.strays and sizes == (1, 4) and 0 < fault.dst.valid[1] % 128 < 64


@_known(
    "tlog",
    "elementwise.py::precise_log_of_the_largest_subnormal",
    "with high precision, the largest subnormal gives -inf",
    "raise the source to the smallest normal value with tmaxs",
)
def _(fault: Fault) -> bool:
    got, wanted = fault.values()
    smallest_normal = np.log(float(ml_dtypes.finfo(fault.dst.dtype).tiny))
    return bool(np.isneginf(got).all() and np.allclose(wanted, smallest_normal, rtol=1e-2))


@_known(
    "trsqrt",
    "elementwise.py::rsqrt_of_infinity",
    "infinity gives NaN, and not 0",
    "clamp the source with tmins",
)
def _(fault: Fault) -> bool:
    got, wanted = fault.values()
    return bool(np.isnan(got).all() and (wanted == 0).all())


@_known(
    "ttri",
    "generators.py::triangle_of_a_tall_tile",
    "it follows the diagonal past the last valid column",
    "give the tile as many valid columns as the diagonal reaches",
)
def _(fault: Fault) -> bool:
    rows, cols = fault.dst.valid
    return fault.strays and rows + fault.step.operands["diagonal"] > cols


@_known(
    "tgatherb",
    "movement.py::gather_blocks_of_halves_with_a_tail",
    "it writes past the valid columns of elements under 32 bits",
    "make the valid columns a multiple of 256 bytes",
)
def _(fault: Fault) -> bool:
    return fault.strays and fault.dst.dtype.itemsize < 4


@_known(
    "tscatter",
    "movement.py::scatter_along_rows_clears_the_tile",
    "by a pattern along rows, it clears only the valid part of the result",
    "clear the whole result with texpands first",
)
def _(fault: Fault) -> bool:
    found = fault.difference
    return bool(found and found.unwritten and not found.wanted.any() and "row" in fault.template)


@_known(
    "trowexpandadd trowexpandsub trowexpandmul trowexpanddiv "
    "trowexpandmax trowexpandmin trowexpandexpdif",
    "broadcasts.py::rows_by_a_column_tile",
    "it loads a whole register from each row's value of a column-major operand",
    "expand the column with trowexpand, and then use the elementwise op",
)
def _(fault: Fault) -> bool:
    layouts = (each.layout for _, each in fault.step.data_operands())
    return fault.kind == Kind.MISALIGNED and "dn" in layouts


@_known(
    "textract tinsert",
    "movement.py::part_that_starts_inside_a_block",
    "it moves whole registers, at whatever column the part starts",
    "start the part at a multiple of 32 bytes",
)
def _(fault: Fault) -> bool:
    stopped = fault.kind == Kind.MISALIGNED and fault.spaces == ("ub", "ub")
    return stopped and _inside_a_block(fault.src, fault.offset[1])


@_known(
    "tconcat",
    "movement.py::concatenate_inside_a_block",
    "it stores whole registers from wherever the first tile ends",
    "make the first tile's valid columns a multiple of 32 bytes",
)
def _(fault: Fault) -> bool:
    return fault.kind == Kind.MISALIGNED and _inside_a_block(fault.src, fault.src.valid[1])


@_known(
    "tsort32",
    "sorting.py::sort_tail",
    "a short group is padded at its start, with a large number",
    "pad each row to a multiple of 32 yourself",
)
def _(fault: Fault) -> bool:
    return fault.difference is not None and fault.src.valid[1] % 32 != 0


@_known(
    "tsort32",
    "sorting.py::sort_twice_255_groups",
    "a last chunk of 255 groups is not sorted",
    "sort a number of groups that is no multiple of 255",
)
def _(fault: Fault) -> bool:
    return bool(fault.difference and fault.difference.unwritten) and not fault.src.valid[1] % 8160


@_known(
    "tmrgsort",
    "sorting.py::merge_until_a_list_runs_out",
    "it ignores `exhausted`",
    "merge whole lists",
)
def _(fault: Fault) -> bool:
    return fault.difference is not None and bool(fault.step.op.attributes.get("exhausted"))


@_known(
    "tmrgsort",
    "sorting.py::merge_into_a_shorter_tile",
    "it takes dst for tmp, so the whole merge goes into dst",
    "make dst as long as all the lists together",
)
def _(fault: Fault) -> bool:
    length = sum(each.valid[1] for each in fault.step.operands["srcs"])
    return fault.strays and "multi_list" in fault.template and fault.dst.valid[1] < length


# The cube


@_known(
    "tmov",
    "matmul.py::matmul_tail_short_of_a_fractal",
    "it steps through an L1 tile by its valid rows, and not by all",
    "give the L1 tile no more fractals of rows than are valid",
)
def _(fault: Fault) -> bool:
    into_l0 = fault.spaces in (("l1", "l0a"), ("l1", "l0b"))
    return into_l0 and -(-fault.src.valid[0] // 16) * 16 < fault.src.shape[0]


@_known(
    "tmov",
    "matmul.py::matmul_int8_odd_fractals",
    "it pads an 8-bit right tile to 32 columns, where the cube steps by 16",
    "make the valid columns a multiple of 32",
)
def _(fault: Fault) -> bool:
    is_odd = -(-fault.dst.valid[1] // 16) % 2 == 1
    return fault.spaces == ("l1", "l0b") and fault.dst.dtype.itemsize == 1 and is_odd


_IN_ELEMENTS = "it gives the length in elements, where blocks count, and so moves far too much"
_known("tmov", "matmul.py::matmul_wide_bias", _IN_ELEMENTS, "work on fewer columns at a time")(
    lambda fault: fault.spaces == ("l1", "bt") and _moves_too_much(fault)
)
_known(
    "tmov",
    "fixpipe.py::quantised_move_of_many_channels",
    _IN_ELEMENTS,
    "work on fewer columns at a time",
)(lambda fault: fault.spaces == ("l1", "fb") and _moves_too_much(fault))


def _moves_too_much(fault: Fault) -> bool:
    return fault.strays or fault.kind in (Kind.OUT_OF_BOUNDS, Kind.RACE)


_WHOLE_TILES = "load each part into an NZ tile of its own in L1, and use tmov"


@_known(
    "textract",
    "matmul.py::extract_left_at_offset",
    "it gives the offsets in elements, where fractals count",
    _WHOLE_TILES,
)
def _(fault: Fault) -> bool:
    return fault.spaces in (("l1", "l0a"), ("l1", "l0b")) and any(fault.offset)


_known(
    "textract",
    "matmul.py::extract_right",
    "it does not transpose an NZ tile into L0B",
    _WHOLE_TILES,
)(lambda fault: fault.spaces == ("l1", "l0b") and fault.src.layout == "nz")
_known(
    "textract",
    "matmul.py::extract_right_from_zn",
    "it transposes a ZN tile, which is in the order of L0B already",
    _WHOLE_TILES,
)(lambda fault: fault.spaces == ("l1", "l0b") and fault.src.layout == "zn")


def _into_nz(fault: Fault, space: str) -> bool:
    is_tile = not isinstance(fault.dst, View)
    return is_tile and fault.spaces == ("l0c", space) and fault.dst.layout == "nz"


_ROWS_INTO_NZ = "it writes rows into an NZ tile"
_THROUGH_GM = "store the accumulator in GM, and load it from there"
_known("tmov textract", "fixpipe.py::quantised_move_to_nz_tile", _ROWS_INTO_NZ, _THROUGH_GM)(
    lambda fault: _into_nz(fault, "l1") and fault.step.operands["fp"]
)
_known("tinsert", "fixpipe.py::insert_float16_into_l1", _ROWS_INTO_NZ, _THROUGH_GM)(
    lambda fault: _into_nz(fault, "l1") and fault.dst.type.element != "f32"
)
_known(
    "tinsert",
    "fixpipe.py::insert_into_nz_ub",
    "into an NZ tile in UB, its strides and row offsets have the wrong unit",
    "insert into a row-major tile",
)(lambda fault: _into_nz(fault, "ub"))


@_known(
    "tinsert",
    "fixpipe.py::insert_part_of_a_block_into_ub",
    "from the accumulator, it writes past the valid columns, to the end of a 32-byte block",
    "make the valid columns a multiple of 32 bytes",
)
def _(fault: Fault) -> bool:
    ends_inside = _inside_a_block(fault.dst, fault.src.valid[1])
    return fault.strays and fault.spaces == ("l0c", "ub") and ends_inside


# The sync that ptoas inserts for a3


def _is_a_fill_of_l1(finding: Finding, ops: Sequence[Op]) -> bool:
    function = ops[0]
    while function.parent is not None and function.name != "func.func":
        function = function.parent
    fills = (op.operand("dst") for op in function.walk() if op.name == "pto.texpands")
    on_pipe_v = finding.kind == Kind.ILLEGAL_OP and "PIPE_V" in finding.message
    return on_pipe_v and any(tile and tile.space == "l1" for tile in fills)


def _is_a_tmp_of_tsels(finding: Finding, ops: Sequence[Op]) -> bool:
    on_pipe_s = finding.kind == Kind.RACE and "PIPE_S" in finding.message
    return on_pipe_s and ops[0].name == "pto.tsels" and "writes" in finding.message


OF_SYNC += [
    (
        _bug(
            "texpands",
            "layouts.py::fill_l1_with_a_scalar",
            "a fill of L1 gets flags on PIPE_V, which a cube core lacks",
            "load the values from GM",
        ),
        _is_a_fill_of_l1,
    ),
    (
        _bug(
            "tsels",
            "selection.py::select_with_a_tmp_in_use",
            "tsels writes its tmp from the scalar pipe, and ptoas does not order that",
            "put a barrier on all pipes before it",
        ),
        _is_a_tmp_of_tsels,
    ),
]

# Kernels that do not compile, each with the words of its error
REFUSALS: list[tuple[KnownBug, tuple[str, ...]]] = [
    *(
        (
            _bug(
                f"t{move}",
                "tails.py::dynamic_rows_under_outer_axes",
                "under an outer axis, the number of rows must be static",
                "loop over the outer axes yourself",
            ),
            (f"mte_{move}(...) nburst[0] expects an integer-like scalar",),
        )
        for move in ("load", "store")
    ),
    (
        _bug(
            "tload",
            "layouts.py::load_with_a_run_time_pitch",
            "without a static pitch, two templates for a load into L1 tie",
            "give the view's strides as constants",
        ),
        ("AmbiguousTemplate", "template_tload_gm_to_mat_dn2nz, template_tload_gm_to_mat_nd2nz"),
    ),
    (
        _bug(
            "tstore",
            "layouts.py::accumulator_store_nz_float16",
            "a store as NZ asks for the channel split, which only float32 has",
            "store as float32, or row by row",
        ),
        (
            "mte_l0c_gm' op nz2nz requires destination element type to be f32",
            "MLIRError",
            "rejects",
        ),
    ),
    (
        _bug(
            "tcvt",
            "conversions.py::directed_rounding_to_float16",
            "tcvt takes this rounding mode, but the vcvt that its template makes does not",
            "round to nearest",
        ),
        ("rnd attr is not valid for this vcvt type pair", "MLIRError", "rejects"),
    ),
    (
        _bug(
            "tlrelu",
            "elementwise.py::leaky_relu_of_float16",
            "PTODSL gives the slope the tile's type, but the op takes only float32",
            "convert the tile to float32 first",
        ),
        ("'pto.tlrelu' op operand #1 must be 32-bit float, but got 'f16'", "does not trace"),
    ),
    (
        _bug(
            "tgather",
            "movement.py::gather_halves_by_wide_index",
            "the template for 16-bit data and 32-bit indices fails its own verifier",
            "use 16-bit indices",
        ),
        ("vgather2_bc' op offset and result vectors must have the same", "MLIRError", "rejects"),
    ),
    (
        _bug(
            "tgather",
            "movement.py::gather_down_the_columns",
            'ptoas leaves axis="col" out of the C++',
            "gather by indices",
        ),
        ('ptoas leaves axis="col" out of the C++',),
    ),
]
