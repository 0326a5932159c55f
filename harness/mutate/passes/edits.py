"""Applies a rule to a program, through the MLIR bindings."""

from collections.abc import Sequence
from difflib import unified_diff
from typing import Any

from ptoas.mlir import ir

from harness.compiler.source import parse, walk
from harness.mutate.pass_rules import Fault, Rule, Site

_BLOCK_BYTES = {"ub": 32, "l0c": 1024}  # a tile starts at a multiple of it
_FRACTAL_BYTES = 512  # the same in the other memories


def edited(text: str, arch: str, rule: Rule, sites: Sequence[Site]) -> tuple[str, str]:
    """The new text, and its diff."""
    module = parse(text, arch)
    generic = '"builtin.module"' in text  # some ops can be read only in that form
    before = module.operation.get_asm(print_generic_op_form=generic)
    ops = walk(module.operation)
    with module.context, ir.Location.unknown():
        for site in sites:
            _edit(rule, site, ops)
    after = module.operation.get_asm(print_generic_op_form=generic)
    old, new = (each.splitlines(keepends=True) for each in (before, after))
    return after, "".join(unified_diff(old, new, "from ptoas", "mutant", n=2))


def _edit(rule: Rule, site: Site, ops: list[Any]) -> None:
    own = [ops[position] for position in site.ops]
    match rule.fault:
        case Fault.DROPPED_FLAG | Fault.DROPPED_BARRIER:
            for op in own:
                op.erase()
        case Fault.REUSED_EVENT:
            for op in own:
                op.attributes["event_id"] = ir.Attribute.parse(f"#pto.event<EVENT_ID{site.target}>")
        case Fault.WAIT_MOVED_IN:
            body = list(ops[site.target].regions[0].blocks[0].operations)
            own[0].move_before(body[0] if rule.variant == "to its start" else body[-1])
        case Fault.WAIT_MOVED_OUT:
            _move_out(rule.variant, own, ops[site.target])
        case Fault.OVERLAID_TILE:
            for op in own:
                _move_down(op, _distance(rule.variant, site))


def _move_out(variant: str, wait_and_set: list[Any], parent: Any) -> None:
    if variant == "to behind it":
        wait_and_set[0].move_after(parent)
        return
    if variant.endswith("with its set"):
        wait_and_set[1].move_before(parent)
    wait_and_set[0].move_before(parent)


def _distance(variant: str, site: Site) -> int:
    block = _BLOCK_BYTES.get(dict(site.subject)["memory"], _FRACTAL_BYTES)
    half = max(site.target // 2 // block, 1) * block
    return min(
        site.target, {"wholly": site.target, "by half": half, "by one block": block}[variant]
    )


def _move_down(tile: Any, distance: int) -> None:
    old = tile.operands[0]
    value = ir.IntegerAttr.get(old.type, old.owner.attributes["value"].value - distance)
    with ir.InsertionPoint(tile):
        new = ir.Operation.create("arith.constant", [old.type], attributes={"value": value})
    tile.operands[0] = new.result
