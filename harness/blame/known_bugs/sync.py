"""The known bugs in the sync that ptoas inserts for a3."""

from collections.abc import Callable, Sequence

from harness.blame.known_bugs.signs import KnownBug, bug
from harness.results import Finding, Kind
from harness.sim.ir import Op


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


BUGS: list[tuple[KnownBug, Callable[[Finding, Sequence[Op]], bool]]] = [
    (
        bug(
            "texpands",
            "layouts.py::fill_l1_with_a_scalar",
            "a fill of L1 gets flags on PIPE_V, which a cube core lacks",
            "load the values from GM",
        ),
        _is_a_fill_of_l1,
    ),
    (
        bug(
            "tsels",
            "selection.py::select_with_a_tmp_in_use",
            "tsels writes its tmp from the scalar pipe, and ptoas does not order that",
            "put a barrier on all pipes before it",
        ),
        _is_a_tmp_of_tsels,
    ),
]
