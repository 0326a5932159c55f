"""A launch of one execution of a tile op, on the operands that it had in a failing kernel.

The tile level gives the expected outputs. It follows the ISA manual and uses no template.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import ml_dtypes
import numpy as np
from ptoas.mlir.dialects import pto

from harness.blame import KernelLaunch, TileStep, rounding
from harness.blame.operands import is_result
from harness.catalog.arrays import Array, is_float
from harness.catalog.launch import Argument, InOut, Launch, Operand, PtoFile
from harness.catalog.tolerance import Close, Tolerance
from harness.compiler import source
from harness.compiler.locations import line_of
from harness.devices.simulated import at_tile_level
from harness.execute.buffers import buffers_among, undefined_bytes
from harness.execute.launching import guard_all
from harness.execute.task import Phase
from harness.explain import tile_transport
from harness.explain.case_run import CaseRun
from harness.explain.kernel_text import KernelText, TextValue
from harness.explain.snapshots import OpExecution, Snapshot, Watch
from harness.explain.tile_transport import CannotSetUpError
from harness.results import Kind
from harness.sim.ops.tile.printing import addresses_of
from harness.sim.ops.tile.tiles import Tile, View

_FRACTAL_BYTES = 512
_ROUNDINGS = 8  # units of the last place that an inexact op may be off, so that a sound one passes


def launches(run: CaseRun, launch: KernelLaunch, step: TileStep) -> Iterator[Launch]:
    """First one that checks the valid region of the result, and then one that checks all tiles.

    Raises `CannotSetUpError` or `CaseError`.
    """

    def is_blamed(each: OpExecution) -> bool:
        return (each.core, each.count) == (step.core, step.count)

    run.context.enter(Phase.RUN)
    before = Watch(launch, [step.op.line], is_blamed, before=True).snapshot()
    if before is None or step.op.outputs:
        raise CannotSetUpError("it gives a scalar")
    for whole in (False, True):
        path = Path(mkdtemp(), "kernel.pto")  # a worker's temporary files go with it
        text, args = _kernel(launch, step, before, whole=whole)
        path.write_text(text, encoding="utf-8")
        yield _with_reference(run, path, args, inexact=rounding.may_round(step.op.name))


def _kernel(
    launch: KernelLaunch, step: TileStep, before: Snapshot, *, whole: bool
) -> tuple[str, list[Argument]]:
    operands = dict(before.execution.data_operands())
    tiles = {name: each for name, each in operands.items() if isinstance(each, Tile)}
    in_ub = {tile.type.space == "ub" for tile in tiles.values()}
    if len(in_ub) != 1:
        raise CannotSetUpError("it needs both kinds of core")
    ends = [tile.address + tile.nbytes for tile in tiles.values() if tile.type.space == "l1"]
    text = KernelText(staging=-(-max(ends, default=0) // _FRACTAL_BYTES) * _FRACTAL_BYTES)
    module = source.parse(launch.tile_ops.text, launch.source.arch)
    op = next(each for each in source.walk(module.operation) if line_of(each) == step.op.line)

    text.comment("The operands, as they were in the kernel that failed")
    declared: dict[str, TextValue] = {}
    renamed: dict[str, str] = {}
    for name, value, operand in _operands(step, before, op):
        declared[name] = _declare(text, name, value, operand, before)
        renamed[value.get_name()] = declared[name].name
    distinct = {(tile.type, tile.address): name for name, tile in tiles.items()}.values()
    needed = [name for name in distinct if whole or _is_read(tiles[name], step)]
    for space in tile_transport.FILLING_ORDER:
        for name in needed:
            data = before.contents[name]
            if tiles[name].type.space == space and not data.shadow.all():
                tile_transport.fill(text, tiles[name], declared[name], data.values)

    text.comment("The op at fault")
    if "candidates" in op.attributes:  # ptoas chooses its template again
        del op.attributes["candidates"]
    text.op(re.sub(r"%[\w#-]+", lambda found: renamed[found[0]], str(op).strip()))

    text.comment("Its results, brought to GM")
    for name, tile in tiles.items():
        if is_result(name) or (whole and tile.type.space == "ub" and name != "tmp"):
            tile_transport.show(text, tile, declared[name], name, whole=whole)
    return text.module("vector" if in_ub == {True} else "cube"), text.args


def _operands(step: TileStep, before: Snapshot, op: Any) -> Iterator[tuple[str, Any, Any]]:
    """Of each: its name, its value in MLIR, and what that was at run time."""
    values = dict(zip(step.op.inputs, op.operands, strict=True))
    for name, held in step.op.named.items():
        given = before.execution.operands[name]
        if isinstance(held, tuple):
            for index, each in enumerate(held):
                yield f"{name}{index}", values[each], given[index]
        elif held is not None:
            yield name, values[held], given


def _declare(text: KernelText, name: str, value: Any, operand: Any, before: Snapshot) -> TextValue:
    held = str(value.type)
    if isinstance(operand, Tile):
        fixed = operand.type.valid
        valid = tuple(
            n if each is None else None for n, each in zip(operand.valid, fixed, strict=True)
        )
        return text.tile(held, operand.address, valid)
    if isinstance(operand, View) and pto.PartitionTensorViewType.isinstance(value.type):
        element = str(pto.PartitionTensorViewType(value.type).element_type)
        buffer = _buffer(name, operand, before.contents[name].values)
        return text.view(buffer, element, operand.shape, operand.strides, operand.layout, held)
    if getattr(value.owner, "name", "") == "arith.constant":
        return TextValue(text.define(str(value.owner).partition(" = ")[2]), held)
    if isinstance(operand, int) and re.fullmatch(r"index|i\d+", held):
        return TextValue(text.constant(operand, held), held)
    if isinstance(operand, int):
        return TextValue(text.parameter(operand, held), held)
    if isinstance(operand, np.generic):
        return TextValue(text.parameter(float(operand), held), held)
    raise CannotSetUpError(f"it takes a {held}")


def _buffer(name: str, view: View, values: Array) -> Operand:
    """From the first element of the view to its last, with zeros between its rows."""
    places = (addresses_of(view) - view.address) // view.dtype.itemsize
    if not places.size or places.min() < 0:
        raise CannotSetUpError("its view is empty, or runs backwards")
    data = np.zeros(places.max() + 1, view.dtype)
    data[places] = values
    return InOut(name, data) if is_result(name) else Operand(name, data, "in")


def _is_read(tile: Tile, step: TileStep) -> bool:
    for access in step.accesses:
        low, high = access.footprint.hull()
        overlaps = low < tile.address + tile.nbytes and tile.address < high
        if overlaps and not access.writes and access.memory.space == tile.type.space:
            return True
    return False


def _with_reference(run: CaseRun, path: Path, args: list[Argument], *, inexact: bool) -> Launch:
    """Only what the tile level defines is compared."""
    kernel = PtoFile(path, mode="explicit")
    run.context.enter(Phase.COMPILE)
    program = at_tile_level(source.read(path, None, "explicit", run.device.arch))
    run.context.enter(Phase.RUN)
    guarded = guard_all(Launch(kernel, *args), args, {})
    execution = program.launch(guarded, 1, run.task.deadlines.run)
    if any(each.kind != Kind.UNINITIALISED_READ for each in execution.findings):
        raise CannotSetUpError(execution.findings[0].message)
    narrowed: dict[Argument, Argument] = {}
    expected, tolerances = {}, {}
    for buffer in buffers_among(guarded):
        output = buffer.operand
        if output.is_output:
            undefined = undefined_bytes(buffer, execution).reshape(*buffer.data.shape, -1)
            where = np.asarray(~undefined.any(axis=-1))
            if output.where is not None:
                where &= output.where
            output = Operand(output.name, output.data, output.role, None if where.all() else where)
            narrowed[buffer.operand], expected[output.name] = output, output.masked(buffer.data)
            if inexact and is_float(buffer.data.dtype):
                tolerances[output.name] = _for_rounding(expected[output.name])
    args = [narrowed.get(arg, arg) for arg in args]
    return Launch(kernel, *args, reference=lambda: expected, tolerance=tolerances)


def _for_rounding(expected: Array) -> Tolerance:
    """A sum may be much smaller than its terms, which the other results tell the size of."""
    rtol = _ROUNDINGS * float(ml_dtypes.finfo(expected.dtype).eps)
    sizes = np.abs(expected.astype(np.float64))
    return Close(rtol=rtol, atol=rtol * float(sizes.max(where=np.isfinite(sizes), initial=0)))
