"""The known bugs in the a5 templates that feed the cube, or move its results."""

from harness.blame.known_bugs.signs import TemplateBugs, TemplateFault, inside_a_block
from harness.results import Kind
from harness.sim.ops.tile.tiles import View

BUGS = TemplateBugs()


@BUGS.add(
    "tmov",
    "matmul.py::matmul_tail_short_of_a_fractal",
    "it steps through an L1 tile by its valid rows, and not by all",
    "give the L1 tile no more fractals of rows than are valid",
)
def _(fault: TemplateFault) -> bool:
    into_l0 = fault.spaces in (("l1", "l0a"), ("l1", "l0b"))
    return into_l0 and -(-fault.src.valid[0] // 16) * 16 < fault.src.shape[0]


@BUGS.add(
    "tmov",
    "matmul.py::matmul_int8_odd_fractals",
    "it pads an 8-bit right tile to 32 columns, where the cube steps by 16",
    "make the valid columns a multiple of 32",
)
def _(fault: TemplateFault) -> bool:
    is_odd = -(-fault.dst.valid[1] // 16) % 2 == 1
    return fault.spaces == ("l1", "l0b") and fault.dst.dtype.itemsize == 1 and is_odd


_IN_ELEMENTS = "it gives the length in elements, where blocks count, and so moves far too much"
BUGS.add("tmov", "matmul.py::matmul_wide_bias", _IN_ELEMENTS, "work on fewer columns at a time")(
    lambda fault: fault.spaces == ("l1", "bt") and _moves_too_much(fault)
)
BUGS.add(
    "tmov",
    "fixpipe.py::quantised_move_of_many_channels",
    _IN_ELEMENTS,
    "work on fewer columns at a time",
)(lambda fault: fault.spaces == ("l1", "fb") and _moves_too_much(fault))


def _moves_too_much(fault: TemplateFault) -> bool:
    return fault.strays or fault.kind in (Kind.OUT_OF_BOUNDS, Kind.RACE)


_WHOLE_TILES = "load each part into an NZ tile of its own in L1, and use tmov"


@BUGS.add(
    "textract",
    "matmul.py::extract_left_at_offset",
    "it gives the offsets in elements, where fractals count",
    _WHOLE_TILES,
)
def _(fault: TemplateFault) -> bool:
    return fault.spaces in (("l1", "l0a"), ("l1", "l0b")) and any(fault.offset)


BUGS.add(
    "textract",
    "matmul.py::extract_right",
    "it does not transpose an NZ tile into L0B",
    _WHOLE_TILES,
)(lambda fault: fault.spaces == ("l1", "l0b") and fault.src.layout == "nz")
BUGS.add(
    "textract",
    "matmul.py::extract_right_from_zn",
    "it transposes a ZN tile, which is in the order of L0B already",
    _WHOLE_TILES,
)(lambda fault: fault.spaces == ("l1", "l0b") and fault.src.layout == "zn")


def _into_nz(fault: TemplateFault, space: str) -> bool:
    is_tile = not isinstance(fault.dst, View)
    return is_tile and fault.spaces == ("l0c", space) and fault.dst.layout == "nz"


_ROWS_INTO_NZ = "it writes rows into an NZ tile"
_THROUGH_GM = "store the accumulator in GM, and load it from there"
BUGS.add("tmov textract", "fixpipe.py::quantised_move_to_nz_tile", _ROWS_INTO_NZ, _THROUGH_GM)(
    lambda fault: _into_nz(fault, "l1") and fault.step.operands["fp"]
)
BUGS.add("tinsert", "fixpipe.py::insert_float16_into_l1", _ROWS_INTO_NZ, _THROUGH_GM)(
    lambda fault: _into_nz(fault, "l1") and fault.dst.type.element != "f32"
)
BUGS.add(
    "tinsert",
    "fixpipe.py::insert_into_nz_ub",
    "into an NZ tile in UB, its strides and row offsets have the wrong unit",
    "insert into a row-major tile",
)(lambda fault: _into_nz(fault, "ub"))


@BUGS.add(
    "tinsert",
    "fixpipe.py::insert_part_of_a_block_into_ub",
    "from the accumulator, it writes past the valid columns, to the end of a 32-byte block",
    "make the valid columns a multiple of 32 bytes",
)
def _(fault: TemplateFault) -> bool:
    ends_inside = inside_a_block(fault.dst, fault.src.valid[1])
    return fault.strays and fault.spaces == ("l0c", "ub") and ends_inside
