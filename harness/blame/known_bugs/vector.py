"""The known bugs in the a5 templates of vector ops, and of transfers between GM and UB."""

from typing import Any

import ml_dtypes
import numpy as np

from harness.blame.known_bugs.signs import TemplateBugs, TemplateFault, inside_a_block
from harness.results import Kind

BUGS = TemplateBugs()


def _is_finite_for_infinite(fault: TemplateFault) -> bool:
    got, wanted = fault.values()
    if not np.isinf(wanted).all():
        return False
    return bool((got == np.sign(wanted) * float(ml_dtypes.finfo(fault.dst.dtype).max)).all())


# Transfers between GM and UB


@BUGS.add(
    "tload tstore",
    "tails.py::walk_with_a_run_time_stride",
    "a row stride that is not static is taken for 0",
    "give the view's strides as constants",
)
def _(fault: TemplateFault) -> bool:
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
BUGS.add("tload", "tails.py::load_with_an_infinite_pad", _FINITE_PAD, _FILL_FIRST)(
    lambda fault: fault.dst.type.pad in ("max", "min") and _is_finite_for_infinite(fault)
)

# Vector ops

BUGS.add("tfillpad", "movement.py::pad_with_infinity", _FINITE_PAD, _FILL_FIRST)(
    _is_finite_for_infinite
)


@BUGS.add(
    "tfillpad",
    "movement.py::pad_beside_wide_rows",
    "every register of a wide row gets the masks of the first",
    "pad at most 256 bytes of a row at a time",
)
def _(fault: TemplateFault) -> bool:
    return fault.difference is not None and fault.dst.valid[1] * fault.dst.dtype.itemsize > 256


BUGS.add(
    "trowmax trowmin",
    "reductions.py::row_of_infinities",
    "a row of infinities gives the largest finite value",
    "use a large finite value in place of infinity",
)(_is_finite_for_infinite)


@BUGS.add(
    "tcvt",
    "conversions.py::saturate_to_hif8",
    "a conversion to hif8 ignores saturation",
    "clamp with tmins and tmaxs first",
)
def _(fault: TemplateFault) -> bool:
    return _saturates(fault) and fault.dst.type.element == "hif8"


@BUGS.add(
    "tcvt",
    "conversions.py::saturate_to_integers",
    "this conversion wraps round, although saturation is on",
    "clamp with tmins and tmaxs first",
)
def _(fault: TemplateFault) -> bool:
    source, result = fault.src.type, fault.dst.type
    if not (_saturates(fault) and result.is_integer and fault.difference):
        return False
    wraps = result.size <= 2 if source.element == "f16" else source.is_integer
    limits = np.iinfo(result.dtype)
    wanted = fault.difference.wanted.view(result.dtype)
    return bool(wraps and np.isin(wanted, (limits.min, limits.max)).all())


def _saturates(fault: TemplateFault) -> bool:
    is_on = "ON" in (str(value).upper() for value in fault.step.op.attributes.values())
    return is_on and fault.difference is not None and not fault.strays


@BUGS.add(
    "tcvt tdequant",
    "conversions.py::widen_a_few_bytes",
    "a widening of bytes writes 64 lanes too many",
    "keep nothing that is needed after the valid columns of the result",
)
def _(fault: TemplateFault) -> bool:
    sizes = fault.src.dtype.itemsize, fault.dst.dtype.itemsize
    return fault.strays and sizes == (1, 4) and 0 < fault.dst.valid[1] % 128 < 64


@BUGS.add(
    "tlog",
    "elementwise.py::precise_log_of_the_largest_subnormal",
    "with high precision, the largest subnormal gives -inf",
    "raise the source to the smallest normal value with tmaxs",
)
def _(fault: TemplateFault) -> bool:
    got, wanted = fault.values()
    smallest_normal = np.log(float(ml_dtypes.finfo(fault.dst.dtype).tiny))
    return bool(np.isneginf(got).all() and np.allclose(wanted, smallest_normal, rtol=1e-2))


@BUGS.add(
    "trsqrt",
    "elementwise.py::rsqrt_of_infinity",
    "infinity gives NaN, and not 0",
    "clamp the source with tmins",
)
def _(fault: TemplateFault) -> bool:
    got, wanted = fault.values()
    return bool(np.isnan(got).all() and (wanted == 0).all())


@BUGS.add(
    "ttri",
    "generators.py::triangle_of_a_tall_tile",
    "it follows the diagonal past the last valid column",
    "give the tile as many valid columns as the diagonal reaches",
)
def _(fault: TemplateFault) -> bool:
    rows, cols = fault.dst.valid
    return fault.strays and rows + fault.step.operands["diagonal"] > cols


@BUGS.add(
    "tgatherb",
    "movement.py::gather_blocks_of_halves_with_a_tail",
    "it writes past the valid columns of elements under 32 bits",
    "make the valid columns a multiple of 256 bytes",
)
def _(fault: TemplateFault) -> bool:
    return fault.strays and fault.dst.dtype.itemsize < 4


@BUGS.add(
    "tscatter",
    "movement.py::scatter_along_rows_clears_the_tile",
    "by a pattern along rows, it clears only the valid part of the result",
    "clear the whole result with texpands first",
)
def _(fault: TemplateFault) -> bool:
    found = fault.difference
    return bool(found and found.unwritten and not found.wanted.any() and "row" in fault.template)


@BUGS.add(
    "trowexpandadd trowexpandsub trowexpandmul trowexpanddiv "
    "trowexpandmax trowexpandmin trowexpandexpdif",
    "broadcasts.py::rows_by_a_column_tile",
    "it loads a whole register from each row's value of a column-major operand",
    "expand the column with trowexpand, and then use the elementwise op",
)
def _(fault: TemplateFault) -> bool:
    layouts = (each.layout for _, each in fault.step.data_operands())
    return fault.kind == Kind.MISALIGNED and "dn" in layouts


@BUGS.add(
    "textract tinsert",
    "movement.py::part_that_starts_inside_a_block",
    "it moves whole registers, at whatever column the part starts",
    "start the part at a multiple of 32 bytes",
)
def _(fault: TemplateFault) -> bool:
    stopped = fault.kind == Kind.MISALIGNED and fault.spaces == ("ub", "ub")
    return stopped and inside_a_block(fault.src, fault.offset[1])


@BUGS.add(
    "tconcat",
    "movement.py::concatenate_inside_a_block",
    "it stores whole registers from wherever the first tile ends",
    "make the first tile's valid columns a multiple of 32 bytes",
)
def _(fault: TemplateFault) -> bool:
    return fault.kind == Kind.MISALIGNED and inside_a_block(fault.src, fault.src.valid[1])


@BUGS.add(
    "tsort32",
    "sorting.py::sort_tail",
    "a short group is padded at its start, with a large number",
    "pad each row to a multiple of 32 yourself",
)
def _(fault: TemplateFault) -> bool:
    return fault.difference is not None and fault.src.valid[1] % 32 != 0


@BUGS.add(
    "tsort32",
    "sorting.py::sort_twice_255_groups",
    "a last chunk of 255 groups is not sorted",
    "sort a number of groups that is no multiple of 255",
)
def _(fault: TemplateFault) -> bool:
    return bool(fault.difference and fault.difference.unwritten) and not fault.src.valid[1] % 8160


@BUGS.add(
    "tmrgsort",
    "sorting.py::merge_until_a_list_runs_out",
    "it ignores `exhausted`",
    "merge whole lists",
)
def _(fault: TemplateFault) -> bool:
    return fault.difference is not None and bool(fault.step.op.attributes.get("exhausted"))


@BUGS.add(
    "tmrgsort",
    "sorting.py::merge_into_a_shorter_tile",
    "it takes dst for tmp, so the whole merge goes into dst",
    "make dst as long as all the lists together",
)
def _(fault: TemplateFault) -> bool:
    length = sum(each.valid[1] for each in fault.step.operands["srcs"])
    return fault.strays and "multi_list" in fault.template and fault.dst.valid[1] < length
