"""Prepares the check that no valid shape is larger than its tile.

Lowered code no longer knows its tiles, so this starts from the tile-level source. An extent that
is an argument or a constant is compared directly. For any other, a second program is compiled,
which reports the extent before each use. The kernel's own program stays as it is.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import itemgetter
from typing import Any

import msgspec
from msgspec import Struct
from ptoas.mlir import ir

from harness.compiler.cache import cache_key
from harness.compiler.internals import make_context
from harness.compiler.lowering import TILE_OPS, lower
from harness.compiler.source import Source, functions, parse, symbol, walk
from harness.compiler.tile_extents import (
    DESCRIBING,
    Number,
    Use,
    ancestors,
    doubtful_uses,
    function_of,
    maker,
    parameters,
    uncast,
)
from harness.errors import CaseError
from harness.paths import cache_dir, write_atomically

_RECIPE = 4  # raise it when the same source gets another analysis
_REPORT = "harness_report_extent_"  # with the number of a check: a function without a body
# Without one of these words, a valid shape can only stand in a type. The last is of generic IR.
_WORDS = ("valid_row", "valid_col", "set_validshape", "subview", "tpop", "operandSegmentSizes")
_READ_AT_RUN_TIME = "__pto.tileop_valid_shape_abi"  # as ptoas marks the reads of its templates
_SAME_IN_A_SLICE = (*DESCRIBING, "pto.get_block_idx", "pto.get_block_num")
_KIND = "pto.kernel_kind"
_CONTROL = ("scf.", "func.", "builtin.module", "pto.section.")


class Argument(Struct, frozen=True):
    position: int
    bits: int


class ExtentCheck(Struct, frozen=True, kw_only=True):
    op: str
    line: int  # in the source's text
    axis: int
    shape: tuple[int, ...]
    # The valid extent, then the offset of each subview. Empty if the plan's program reports them.
    numbers: tuple[int | Argument, ...] = ()


class _Variant(Struct, frozen=True, kw_only=True):
    """The kernel at tile level, with a report before each use."""

    text: str
    uses_memory: bool  # it is the whole kernel, not only the scalar ops that decide shapes


class _Analysis(Struct, frozen=True, kw_only=True):
    checks: tuple[ExtentCheck, ...]
    variants: tuple[_Variant, ...] = ()  # the quickest first


@dataclass(frozen=True, kw_only=True)
class ShapePlan:
    checks: tuple[ExtentCheck, ...] = ()
    program: str = ""  # a lowered variant, with the ops of sim/ops/common/shape_checks.py
    uses_memory: bool = False
    problem: str = ""  # why there is no program, though a check needs one


@lru_cache(maxsize=64)
def plan_for(source: Source, form: str = "vpto") -> ShapePlan:
    """`form` is that of the kernel's own program."""
    # Tile ops check their own tiles. But ptoas has turned each subview into a tile by itself.
    words = ("subview",) if form == TILE_OPS else _WORDS
    if not any(word in source.text for word in words):
        return ShapePlan()
    analysis, problem = _stored_analysis(source), ""
    for variant in analysis.variants:
        try:
            program = _with_own_ops(lower(replace(source, text=variant.text), form).text, form)
            return ShapePlan(
                checks=analysis.checks, program=program, uses_memory=variant.uses_memory
            )
        except CaseError as error:  # ptoas may refuse a part of a kernel that it takes whole
            problem = error.finding.message
    return ShapePlan(checks=analysis.checks, problem=problem)


def _stored_analysis(source: Source) -> _Analysis:
    """The lock and the look at the templates in `cached` cost more than an analysis."""
    key = cache_key(source, "shape checks", source.entry, _RECIPE)
    path = cache_dir("lowered") / key[:2] / key
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=_Analysis)
    analysis = _analyse(source)
    with suppress(OSError):  # a full disk is no fault of the kernel's
        write_atomically(path, msgspec.json.encode(analysis))
    return analysis


def _analyse(source: Source) -> _Analysis:
    module = parse(source.text, source.arch)
    checks: list[ExtentCheck] = []
    reports = []
    uses = [(_line(use.op), use) for use in doubtful_uses(module.operation)]
    for line, use in sorted(uses, key=itemgetter(0)):
        numbers = _known_at_launch(use, source.entry)
        if not numbers:
            reports.append(_insert_report(use, len(checks)))
        checks.append(
            ExtentCheck(op=use.op.name, line=line, axis=use.axis, shape=use.shape, numbers=numbers)
        )
    if not reports:
        return _Analysis(checks=tuple(checks))
    variants = [_Variant(text=str(module), uses_memory=True)]
    if _cut_to_scalars(module.operation, reports):
        _name_a_core(module.operation)
        variants.insert(0, _Variant(text=str(module), uses_memory=False))
    return _Analysis(checks=tuple(checks), variants=tuple(variants))


def _line(op: Any) -> int:
    """The bindings give a location only as text. Zero unless it is in the parsed text."""
    file, _, place = str(op.location).partition(":")
    if file == 'loc("-"':
        return int(place.partition(":")[0])
    return 0


def _known_at_launch(use: Use, entry: str) -> tuple[int | Argument, ...]:
    """Empty unless the op always runs, and with numbers that the launch gives."""
    function = use.op.parent
    if use.valid is None or function.name != "func.func" or symbol(function) != entry:
        return ()
    arguments = parameters(function)
    numbers: list[int | Argument] = []
    for number in map(uncast, (use.valid, *use.offsets)):
        if isinstance(number, int):
            numbers.append(number)
        elif number in arguments:
            is_index = ir.IndexType.isinstance(number.type)
            bits = 64 if is_index else ir.IntegerType(number.type).width
            numbers.append(Argument(arguments.index(number), bits))
        else:
            return ()
    return tuple(numbers)


def _insert_report(use: Use, number: int) -> Any:
    """A call survives ptoas in its place, and keeps its operands."""
    name = f"{_REPORT}{number}"
    with use.op.context, use.op.location:
        index = ir.IndexType.get()
        with ir.InsertionPoint(use.op):
            operands = [_valid_extent(use, index), *use.offsets]
            callee = {"callee": ir.FlatSymbolRefAttr.get(name)}
            call = ir.Operation.create("func.call", operands=operands, attributes=callee)
        function = function_of(use.op)
        signature = ir.FunctionType.get([operand.type for operand in operands], [])
        declared = {
            "sym_name": ir.StringAttr.get(name),
            "sym_visibility": ir.StringAttr.get("private"),
            "function_type": ir.TypeAttr.get(signature),
        }
        with ir.InsertionPoint(function):
            ir.Operation.create("func.func", attributes=declared, regions=1)
    return call.operation


def _valid_extent(use: Use, index: Any) -> Number:
    if use.valid is None:
        asking = ir.Operation.create("pto.get_validshape", [index, index], [use.tile])
        if any(each.owner.name == "pto.set_validshape" for each in use.tile.uses):
            asking.attributes[_READ_AT_RUN_TIME] = ir.UnitAttr.get()
        return asking.results[use.axis]
    if isinstance(use.valid, int):
        value = {"value": ir.IntegerAttr.get(index, use.valid)}
        return ir.Operation.create("arith.constant", [index], attributes=value).result
    return use.valid


def _cut_to_scalars(module: Any, reports: list[Any]) -> bool:
    """Erases all that the reports do not depend on. False if they depend on more than scalars."""
    ops = walk(module)
    waiting = reports + [op for op in ops if op.name in ("func.call", "pto.set_validshape")]
    waiting += functions(module)
    needed = set()
    while waiting:
        op = waiting.pop()
        if op is None or op in needed:
            continue
        if not _is_scalar(op):
            return False
        needed.add(op)
        waiting += [op.parent, *map(maker, op.operands)]
        if op.name.startswith(("scf.", "func.")):
            blocks = [block for region in op.regions for block in region.blocks]
            waiting += [block.operations[len(block.operations) - 1].operation for block in blocks]
    spare = [op for op in ops if op not in needed and op.parent in needed]
    for op in reversed(spare):
        if op.name != "func.func":
            op.erase()
    return True


def _name_a_core(module: Any) -> None:
    """ptoas would tell the kind of core from the ops that are now gone."""
    if any(op.name.startswith("pto.section.") for op in walk(module)):
        return
    for function in functions(module):
        if not any(_KIND in op.attributes for op in (function, *ancestors(function))):
            vector = ir.Attribute.parse("#pto.kernel_kind<vector>", module.context)
            function.parent.attributes[_KIND] = vector


def _is_scalar(op: Any) -> bool:
    """Whether it does the same when the kernel's other ops are gone."""
    if op.name in _SAME_IN_A_SLICE or op.name.startswith(_CONTROL):
        return True
    if op.name.startswith("pto.get_") or len(op.regions):  # a register of the core
        return False
    numbers = (ir.IntegerType, ir.IndexType, ir.FloatType)
    values = [*op.operands, *op.results]
    return all(any(kind.isinstance(value.type) for kind in numbers) for value in values)


def _with_own_ops(lowered: str, form: str) -> str:
    """Puts in the ops of sim/ops/common/shape_checks.py."""
    # They belong to no dialect, which only a context of its own may allow.
    with make_context() as context:
        context.enable_multithreading(False)
        context.allow_unregistered_dialects = True
        module = ir.Module.parse(lowered)
        for op in walk(module.operation):
            if op.name == "func.call" and op.attributes["callee"].value.startswith(_REPORT):
                number = int(op.attributes["callee"].value.removeprefix(_REPORT))
                check = ir.IntegerAttr.get(ir.IndexType.get(), number)
                _substitute(op, "harness.report_extent", list(op.operands), check=check)
            elif form == TILE_OPS:
                continue  # its tiles keep their own valid shapes
            elif op.name == "pto.alloc_tile" and op.opview.valid_row and op.opview.valid_col:
                _substitute(op, "harness.new_shape", [op.opview.valid_row, op.opview.valid_col])
            elif op.name == "pto.set_validshape":
                _substitute(op, "harness.set_shape", list(op.operands))
            elif op.name == "pto.get_validshape":
                _substitute(op, "harness.get_shape", list(op.operands))
        return str(module)


def _substitute(op: Any, name: str, operands: list[Any], **attributes: Any) -> None:
    with op.location, ir.InsertionPoint(op):
        new = ir.Operation.create(name, [each.type for each in op.results], operands, attributes)
    for old_result, new_result in zip(op.results, new.results, strict=True):
        old_result.replace_all_uses_with(new_result)
    op.erase()
