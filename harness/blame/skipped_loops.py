"""Recognises a known bug: ptoas counts on the sync inside a loop that runs zero times."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from msgspec import structs
from ptoas.mlir import ir
from ptoas.mlir.dialects import arith, scf

from harness import sim
from harness.blame.kernel_launch import copied
from harness.blame.recording import TimeLimit, recordable
from harness.blame.records import Blame
from harness.blame.tile_run import TileRun
from harness.compiler import toolchain
from harness.compiler.source import parse, walk

_CASE = "cases/pass_bugs.py::order_through_a_loop_of_zero_trips"
_SYNC = ("pto.set_flag", "pto.wait_flag", "pto.barrier")


def recognised(run: TileRun, blame: Blame) -> Blame | None:
    """For a race in inserted sync. The sign is that the sync of the skipped loops prevents it."""
    if not toolchain.is_installed_release("0.80"):  # a new fault of this kind has the same sign
        return None
    launch, arch = run.launch, run.launch.source.arch
    text = _with_sync_of_skipped_loops(launch.tile_ops.text, arch)
    if text is None:
        return None
    program = recordable(text, launch.tile_ops.entry, arch)
    outcome = sim.run(program, copied(launch.args), grid=launch.grid, listener=TimeLimit(run.end))
    if outcome.findings:
        return None
    finding = structs.replace(
        blame.finding,
        message="ptoas orders the two ops only through the sync in a loop, which runs zero times",
        hint="to work around it, put a barrier on all pipes after that loop",
    )
    return replace(blame, finding=finding, known_bug=_CASE, cause=f"the known bug of {_CASE}")


def _with_sync_of_skipped_loops(text: str, arch: str) -> str | None:
    """A loop of zero trips still runs the sync of one trip. None if no loop has sync."""
    module = parse(text, arch)
    loops = [(op, list(_sync_in(op))) for op in walk(module.operation) if op.name == "scf.for"]
    loops = [(loop, sync) for loop, sync in loops if sync]
    if not loops:
        return None
    for loop, sync in loops:
        with module.context, ir.Location.unknown(), ir.InsertionPoint(loop):
            is_skipped = arith.CmpIOp(arith.CmpIPredicate.sge, loop.operands[0], loop.operands[1])
            with ir.InsertionPoint(scf.IfOp(is_skipped.result).then_block):
                for op in sync:
                    op.clone()
                scf.YieldOp([])
    generic = '"builtin.module"' in text  # some ops can be read only in that form
    return str(module.operation.get_asm(print_generic_op_form=generic))


def _sync_in(parent: Any) -> Iterator[Any]:
    """Along one path: one trip of each loop, and the first part of each branch."""
    for child in parent.regions[0].blocks[0].operations:
        op = child.operation
        if op.name in _SYNC:
            yield op
        elif op.name in ("scf.for", "scf.if"):
            yield from _sync_in(op)
