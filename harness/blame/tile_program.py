"""Whose fault it is that the tile ops fail, as ptoas has placed and synchronised them."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from harness.blame import known_bugs, skipped_loops
from harness.blame.accesses import bytes_in, memory_of
from harness.blame.kernel_lines import place_of, text_of
from harness.blame.live_tiles import Overwrite, TileUse, first_overwrite
from harness.blame.operands import described, holds
from harness.blame.records import Blame, Party
from harness.blame.tile_run import TileRun
from harness.blame.written_kernel import FLAG_OPS, written_kernel
from harness.results import Finding, Kind
from harness.sim.ir import Op
from harness.sim.machine.places import place

_SYNC_CAUSE = "the sync that ptoas inserted"
_PLACEMENT_CAUSE = "the addresses that ptoas gave to tiles"


def overwritten_tile(run: TileRun, finding: Finding) -> Blame | None:
    if finding.kind not in (Kind.MISMATCH, Kind.UNINITIALISED_READ, Kind.RACE):
        return None
    found = first_overwrite(run)
    if found is None and not run.recording.whole and _has_unrecorded_ops(run):
        run.record_more()
        found = first_overwrite(run)
    if found is None:
        return None
    if not all(use.identity.allocation.placed for use in (found.reader, found.intruder)):
        return _of_an_overwrite(run, found, "compiler" if found.is_sure else "")
    if finding.kind == Kind.RACE:  # it may be meant, and then only lacks sync
        return None
    return _of_an_overwrite(run, found, "kernel")


def blame_for(run: TileRun, finding: Finding) -> Blame | None:
    """`finding` is of the tile level."""
    ops = [run.ops[line] for line in finding.ir_lines if line in run.ops]
    party = _party(run, finding, ops)
    if not party:
        return None
    launch = run.launch
    tile_op = next((op.name for op in ops if _is_tile_op(op)), "")
    places = dict.fromkeys(filter(None, (place_of(run, op) for op in ops)))
    shown = Finding(kind=finding.kind, message="", source=" and ".join(places))
    if party == "compiler":
        message = "ptoas inserted this kernel's sync, and that sync is at fault"
        hint = "write the flags by hand, or try the ptoas flag --enable-inject-barrier-all-sync"
        shown = replace(shown, message=message, hint=hint)
        blame = Blame(party=party, finding=shown, tile_op=tile_op, cause=_SYNC_CAUSE, launch=launch)
        if finding.kind == Kind.RACE and (known := skipped_loops.recognised(run, blame)):
            return known
        return known_bugs.of_sync(blame, finding, ops)
    message, hint = _why_the_kernel(run, finding, ops)
    shown = replace(shown, message=message, hint=hint)
    return Blame(party=party, finding=shown, tile_op=tile_op, launch=launch)


def _why_the_kernel(run: TileRun, finding: Finding, ops: list[Op]) -> tuple[str, str]:
    if finding.kind == Kind.MISMATCH:
        hint = "check the kernel, then the reference, the golden and the tolerance"
        return "the kernel's tile ops, run as the ISA manual defines them, give this result", hint
    if _names_a_flag(ops) or (finding.kind == Kind.RACE and not _is_a_race_in_one_op(finding)):
        return "this sync is the kernel's own: ptoas does not insert it", ""
    if run.launch.has_two_levels and any(map(_is_tile_op, run.ops.values())):
        return "it also fails in this way at the tile level, where no template takes part", ""
    return "the kernel's own ops do this", ""


def _party(run: TileRun, finding: Finding, ops: list[Op]) -> Party:
    kernel = written_kernel(run.launch.source)
    if kernel.has_virtual_ops or "pto-isa" in finding.hint or "mem_bar" in finding.hint:
        return ""  # ptoas or pto-isa has a part in these
    if run.launch.fuses and not run.launch.has_two_levels:
        return ""
    if finding.kind == Kind.RACE:
        return _of_a_race(run, finding, ops)
    if _names_a_flag(ops):
        return _of_a_flag(run, finding, ops[0])
    if finding.kind == Kind.MISMATCH and not any(map(_is_tile_op, run.ops.values())):
        return ""  # ptoas lowers a kernel of micro-ops in one way only
    of_values = finding.kind in (Kind.MISMATCH, Kind.UNINITIALISED_READ)
    if of_values and kernel.has_parts_of_tiles and not kernel.places_tiles:
        return ""  # nothing checks that ptoas has kept a subview or a slot within its tile
    is_local = finding.buffer and all(each.name != finding.buffer for each in run.buffers)
    if finding.kind in (Kind.OUT_OF_BOUNDS, Kind.MISALIGNED) and is_local:
        return "kernel" if kernel.places_tiles else ""
    return "kernel"


def _names_a_flag(ops: list[Op]) -> bool:
    return any(op.name.startswith((*FLAG_OPS, "pto.barrier")) for op in ops)


def _of_a_flag(run: TileRun, finding: Finding, first: Op) -> Party:
    """In a deadlock, the first op that is named holds up the others."""
    if not written_kernel(run.launch.source).leaves_sync:
        return _of_own_sync(run)
    if first.name.startswith(FLAG_OPS) and "stuck too" not in finding.message:
        return "compiler"
    return ""


def _of_own_sync(run: TileRun) -> Party:
    kernel = written_kernel(run.launch.source)
    flags = sum(op.name.startswith(FLAG_OPS) for op in run.ops.values())
    # Without inserted sync, more flags can only come from an unrolled loop.
    kept = flags == kernel.flags or (flags > kernel.flags and not kernel.asks_for_sync)
    return "kernel" if kept else ""


def _of_a_race(run: TileRun, finding: Finding, ops: list[Op]) -> Party:
    kernel = written_kernel(run.launch.source)
    in_gm = any(each.name == finding.buffer for each in run.buffers)
    if "each core" in finding.hint:  # ptoas orders two cores only through the ring of a pipe
        return "" if any(op.name in ("pto.tpush", "pto.tpop") for op in ops) else "kernel"
    if _is_a_race_in_one_op(finding):
        return "kernel" if in_gm or kernel.places_tiles else ""
    if not kernel.leaves_sync:
        return _of_own_sync(run)
    # ptoas sees only tile ops, and only their operands. In GM, it cannot see every alias.
    if in_gm or not all(map(_is_tile_op, ops)) or any(_beyond_operands(run, ops)):
        return ""
    return "compiler" if _has_fixed_addresses(run) else ""


def _is_a_race_in_one_op(finding: Finding) -> bool:
    """It overwrites its own source, or its own rows."""
    return finding.kind == Kind.RACE and "nothing orders the two" not in finding.message


def _beyond_operands(run: TileRun, ops: list[Op]) -> Iterator[bool]:
    """For each access that these ops made in their first executions."""
    for step, core, accesses in run.recording.history:
        if step is None or step.op not in ops or step.count > 1:
            continue
        for access in accesses:
            memory, addresses = memory_of(core, access.memory), bytes_in([access.footprint])
            held = [holds(each, memory, addresses) for _, each in step.data_operands()]
            yield not np.any(held, axis=0).all()


def _has_fixed_addresses(run: TileRun) -> bool:
    """Or those of ptoas's own choice."""
    if not written_kernel(run.launch.source).places_tiles:
        return True
    placing = (op for op in run.ops.values() if op.name in ("pto.alloc_tile", "pto.tassign"))
    addresses = (op.inputs[op.name == "pto.tassign"].source for op in placing if op.inputs)
    return all(each is not None and each.name == "arith.constant" for each in addresses)


def _is_tile_op(op: Op) -> bool:
    return any(each.kind == "tile" for each in op.operands) and op.name.startswith("pto.")


def _has_unrecorded_ops(run: TileRun) -> bool:
    recorded = run.recording.pipes
    return any(op.operand("dst") and line not in recorded for line, op in run.ops.items())


def _of_an_overwrite(run: TileRun, found: Overwrite, party: Party) -> Blame:
    launch, intruder, reader = run.launch, found.intruder, found.reader

    def use(each: TileUse) -> str:
        line = place_of(run, each.step.op).rpartition(":")[2]
        return f"{each.name} of {each.step.op.name}" + (f" on line {line}" if line else "")

    where = place(reader.tile.memory, int(found.addresses[0]), int(found.addresses[-1]) + 1)
    message = (
        f"a live tile is overwritten, in {where}: {use(intruder)} ({described(intruder.tile)}) "
        f"lies on {use(found.writer)} ({described(found.writer.tile)}), "
        f"which is read later as {use(reader)}"
    )
    at = place_of(run, intruder.step.op)
    cause = _PLACEMENT_CAUSE
    if party != "compiler":
        cause = f"a live tile is overwritten at {at or launch.source.entry}"
    hint = _against_an_overwrite(found, party)
    roles = {"writes it": found.writer, "overwrites it": intruder, "reads it": reader}
    texts = {role: text_of(run, each.step.op) for role, each in roles.items()}
    shown = Finding(
        kind="overwritten-tile",
        message=message,
        hint=hint,
        detail="\n".join(f"{role + ':':<15}{text}" for role, text in texts.items() if text),
        source=at,
    )
    return Blame(
        party=party,
        finding=shown,
        tile_op=intruder.step.op.name,
        cause=cause,
        step=intruder.step,
        launch=launch,
    )


def _against_an_overwrite(found: Overwrite, party: Party) -> str:
    if not party:
        return "the tile is made in a loop: check that each iteration writes it before reading it"
    if found.intruder.identity.allocation == found.reader.identity.allocation:
        return (
            "a tile that is made in a loop has one address in all iterations; "
            "to hand on its values, copy them to a tile that is made before the loop"
        )
    if party == "kernel":
        return "unless the two tiles are meant to share memory, give one of them another address"
    return "ptoas gave both tiles these addresses; place the tiles by hand"
