"""Recognises the bugs of ptoas 0.80 that the catalog has a case for.

A fault is taken for one only if it has its signs, and the op's templates are the released ones.
"""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from harness.blame.comparison import Difference
from harness.blame.known_bugs import cube, refusals, sync, vector
from harness.blame.known_bugs.signs import KnownBug, TemplateFault
from harness.blame.records import Blame
from harness.compiler.template_files import are_as_released
from harness.results import Finding
from harness.sim.ir import Op


def of_a_template(blame: Blame, difference: Difference | None) -> Blame:
    assert blame.step is not None
    fault = TemplateFault(blame.step, blame.template, blame.finding.kind, difference)
    for bug, shows in (*vector.BUGS, *cube.BUGS):
        if blame.tile_op in bug.ops and shows(fault) and are_as_released("a5", blame.tile_op):
            return _recognised(blame, bug)
    return blame


def of_sync(blame: Blame, finding: Finding, ops: Sequence[Op]) -> Blame:
    """`ops` are those that the finding names."""
    for bug, shows in sync.BUGS:
        if shows(finding, ops):
            return _recognised(replace(blame, tile_op=bug.ops[0]), bug)
    return blame


def of_a_refusal(finding: Finding) -> Blame | None:
    """Of a kernel that was not even run."""
    for bug, words in refusals.BUGS:
        has_words = all(each in f"{finding.message}\n{finding.detail}" for each in words)
        if has_words and all(are_as_released("a5", op) for op in bug.ops):
            shown = Finding(kind=finding.kind, message="")
            return _recognised(Blame(party="compiler", finding=shown, tile_op=bug.ops[0]), bug)
    return None


def _recognised(blame: Blame, bug: KnownBug) -> Blame:
    seen = blame.finding.message
    finding = structs.replace(
        blame.finding,
        message=f"{bug.what}. Here: {seen}" if seen else bug.what,
        hint=bug.workaround and f"to work around it, {bug.workaround}",
    )
    case = f"cases/{bug.case}"
    return replace(blame, finding=finding, known_bug=case, cause=f"the known bug of {case}")
