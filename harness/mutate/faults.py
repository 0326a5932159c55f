"""The slips that a template's author might make. Each gives new text for a node, or nothing."""

import ast
import re
from collections.abc import Callable, Iterator
from copy import copy
from difflib import get_close_matches

from harness.mutate.scope import Spot, is_pto

Edits = Iterator[tuple[ast.AST, str]]

_UNIT = re.compile(r"byte|size|width|lanes|block|bits|c0|^\d+$", re.IGNORECASE)
_PITCH = re.compile(r"stride|pitch|^s\d$|^(src|dst|tmp|idx|ub|tile)\d?_(cols|rows)$")
_MASK = re.compile(r"(^|_)(mask|pred)(?!_?(ptr|stride|offset|dtype|pattern))")
_LIKE = [
    "vadd vsub", "vmul vadd", "vdiv vmul", "vmax vmin", "vadds vmuls", "vmaxs vmins",
    "vcmax vcmin", "vcadd vcmax", "vand vor", "vxor vor", "vshl vshr", "vshls vshrs",
    "vabs vneg", "vrelu vabs", "vnot vneg", "vexp vln", "vsqrt vexp", "vrsqrt vsqrt",
    "vintlv vdintlv", "pand por", "pxor por", "mad mad_acc", "mad_mx mad_mx_acc", "add mul",
    "EVEN ODD", "P0 P1", "LOWER HIGHER", "SAT NOSAT", "EQ NE", "LT LE", "GT GE",
    "R Z", "A R", "F C", "O R", "US NORM",
]  # fmt: skip
_OTHER_OP = {b: a for a, b in map(str.split, _LIKE)} | dict(map(str.split, _LIKE))
_ORDERED = {"vsub", "vdiv", "vsel", "vshl", "vshr", "vexpdif", "vprelu", "vintlv", "vdintlv"}
_LANE_BY_LANE = {"vadd", "vadds", "vsub", "vmul", "vmuls", "vdup", "vcvt"}
_OTHER_TEST: dict[type, type] = {
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
}


def units(spot: Spot) -> Edits:
    match node := spot.node:
        case ast.BinOp(left, ast.Mult() | ast.FloorDiv(), right) if _is_unit(right):
            yield node, ast.unparse(left)
        case ast.BinOp(left, ast.Mult(), right) if _is_unit(left):
            yield node, ast.unparse(right)
        case ast.Call() if _pto_name(node) in ("bytewidth", "elements_per_vreg"):
            yield node, f"{ast.unparse(node)} * 2"
        case ast.Constant(int(size)) if size > 1 and isinstance(spot.parent, ast.Assign):
            yield node, str(size * 2)


def strides(spot: Spot) -> Edits:
    match node := spot.node:
        case ast.Name(name, ast.Load()) if _PITCH.search(name) and _is_number(spot):
            yield node, f"{name} * 2"
            yield from _siblings(spot, name, _PITCH)
        case ast.Subscript(ast.Attribute(attr="strides"), ast.Constant(int(axis)) as index):
            yield index, str(abs(axis - 1))
        case ast.Subscript(slice=ast.Tuple([row, ast.Slice(column)])):
            moving = [at for at in (row, column) if at and not isinstance(at, ast.Constant)]
            yield from ((at, "0") for at in moving)


def shapes(spot: Spot) -> Edits:
    match node := spot.node:
        case ast.Attribute(tile, "valid_shape"):
            yield node, f"{ast.unparse(tile)}.shape"
        case ast.Attribute(tile, "shape") if not _is_view(spot, ast.unparse(tile)):
            yield node, f"{ast.unparse(tile)}.valid_shape"
        case ast.Subscript(ast.Attribute(attr="shape" | "valid_shape"), ast.Constant(0 | 1) as at):
            yield at, "1" if at.value == 0 else "0"


def bounds(spot: Spot) -> Edits:
    match node := spot.node:
        case ast.Call(loop, [start, stop, *_]) if ast.unparse(loop) in ("range", "pto.for_"):
            yield start, _plus(start, "+ 1")
            yield stop, _plus(stop, "- 1")
            if not _is_masked(spot, node):  # or the extra turn would have no lane to work on
                yield stop, _plus(stop, "+ 1")
        case ast.BinOp(left, ast.Add() | ast.Sub(), ast.Constant(1)):
            yield node, ast.unparse(left)
        case ast.Compare(left, [test], right) if type(test) in _OTHER_TEST:
            yield node, ast.unparse(ast.Compare(left, [_OTHER_TEST[type(test)]()], right))


def masks(spot: Spot) -> Edits:
    match node := spot.node:
        case ast.Call(args=[dtype, count]) if _pto_name(node) == "make_mask" and not is_pto(count):
            yield count, _plus(count, "+ 1")
            whole = f"pto.make_mask({ast.unparse(dtype)}, pto.PAT.ALL)"
            yield node, f"({whole}, {ast.unparse(count)})"
        case ast.Assign([ast.Tuple([_, ast.Name(rest) as kept])], ast.Call() as call):
            if _pto_name(call) == "make_mask" and rest == ast.unparse(call.args[-1]):
                yield kept, "_"
        case ast.Attribute(patterns, "ALL") if is_pto(node):
            yield node, f"{ast.unparse(patterns)}.VL16"
        case ast.Name(name, ast.Load()) if _MASK.search(name) and _pto_name(spot.parent):
            # Lanes that are computed and never stored are no fault.
            idle = _pto_name(spot.parent) in _LANE_BY_LANE
            edits = _siblings(spot, name, _MASK)
            yield from (edit for edit in edits if not (idle and edit[1].startswith("full")))


def ops(spot: Spot) -> Edits:
    match node := spot.node:
        case ast.Attribute(home, name) if name in _OTHER_OP and is_pto(node):
            yield node, f"{ast.unparse(home)}.{_OTHER_OP[name]}"
        case ast.Call(args=[first, second, *rest]) if _pto_name(node) in _ORDERED:
            swapped = copy(node)
            swapped.args = [second, first, *rest]
            yield node, ast.unparse(swapped)
        case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
            other = ast.Sub() if isinstance(sign, ast.Add) else ast.Add()
            yield node, ast.unparse(ast.BinOp(left, other, right))


def statements(spot: Spot) -> Edits:
    match node := spot.node:
        case ast.Expr(ast.Call()) | ast.AugAssign():
            yield node, "pass"
        case ast.Assign([ast.Name(name)], value):  # of a new name, the loss would not compile
            if any(isinstance(used, ast.Name) and used.id == name for used in ast.walk(value)):
                yield node, "pass"


FAULTS: dict[str, Callable[[Spot], Edits]] = {
    "unit": units,
    "stride": strides,
    "shape": shapes,
    "bound": bounds,
    "mask": masks,
    "wrong op": ops,
    "dropped statement": statements,
}


def _pto_name(node: ast.AST) -> str:
    """Of the op that is called."""
    return ast.unparse(node.func)[4:] if isinstance(node, ast.Call) and is_pto(node.func) else ""


def _is_unit(node: ast.expr) -> bool:
    return not isinstance(node, ast.BinOp) and bool(_UNIT.search(ast.unparse(node)))


def _is_number(spot: Spot) -> bool:
    """As opposed to a function, a tuple of strides, or a test for None."""
    called = isinstance(spot.parent, ast.Call) and spot.parent.func is spot.node
    several = "strides" in ast.unparse(spot.node)
    return not (called or several or isinstance(spot.parent, ast.Compare))


def _is_masked(spot: Spot, loop: ast.Call) -> bool:
    """The loop goes a register at a time, in a function that makes masks."""
    step = [*loop.args[2:], *(keyword.value for keyword in loop.keywords)]
    wide = bool(step) and ast.unparse(step[0]) != "1"
    return wide and "make_mask" in ast.unparse(spot.function or spot.statement)


def _is_view(spot: Spot, name: str) -> bool:
    """A view of global memory has strides and no valid shape."""
    text = ast.unparse(spot.function or spot.statement)
    return f"{name}.strides" in text or f"{name}: pto.PartitionTensorView" in text


def _plus(node: ast.expr, change: str) -> str:
    return ast.unparse(ast.parse(f"({ast.unparse(node)}) {change}"))


def _siblings(spot: Spot, name: str, kind: re.Pattern[str]) -> Edits:
    """The variable of the same kind that is most easily mistaken for this one."""
    others = sorted(other for other in spot.names - {name} if kind.search(other))
    return ((spot.node, other) for other in get_close_matches(name, others, 1, 0))
