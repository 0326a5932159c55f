"""A lowered kernel, translated once and run many times."""

from dataclasses import dataclass

from harness.results import Finding, Kind
from harness.sim import ir, printing
from harness.sim.faults import UnsupportedError
from harness.sim.findings import finding
from harness.sim.registry import Run
from harness.sim.translate import Mode, Translation

_HINT = "run this case on hardware, or add the op: docs/simulator-internals.md"


@dataclass(frozen=True)
class Program:
    entries: tuple[ir.Op, ...] = ()  # a mixed kernel has one for each kind of core
    code: Translation | None = None
    unsupported: tuple[Finding, ...] = ()

    def body(self, entry: ir.Op, mode: Mode) -> Run:
        assert self.code is not None
        return self.code.compiled(entry, mode)


def load(text: str, entry: str) -> Program:
    """What the simulator lacks is no error here: `run` returns it as findings."""
    try:
        module = ir.parse(text)
    except UnsupportedError as error:
        return _refusal(f"the simulator cannot read the lowered program: {error}")
    printing.remove(module)
    entries = tuple({each.core_kind: each for each in module.functions(entry)}.values())
    if not entries:
        return _refusal(f"the lowered program has no function @{entry}")
    if (arch := entries[0].inherited("pto.target_arch") or "a5") != "a5":
        return _refusal(f"the simulator models a5, and this program is for {arch}")
    for held in (argument.type for argument in entries[0].regions[0][0].arguments):
        if held.kind == "ptr" and held.space != "gm":
            return _refusal(f"@{entry} takes a {held.text}, but a launch passes only buffers in GM")
    code = Translation(module)
    try:
        for each in entries:
            code.compiled(each, Mode())
    except SyntaxError:  # Python nests 20 loops at most
        return _refusal("the program nests its loops too deeply for the simulator")
    return Program(entries, code, tuple(lacks(what, *ops) for what, ops in code.lacking.items()))


def lacks(what: str, *ops: ir.Op) -> Finding:
    return finding(Kind.UNSUPPORTED, f"the simulator lacks {what}", _HINT, "", *ops[:8])


def _refusal(message: str) -> Program:
    return Program(unsupported=(Finding(kind=Kind.UNSUPPORTED, message=message),))
