"""A lowered kernel, translated once and run many times."""

from collections.abc import Callable
from dataclasses import dataclass

from harness.results import Finding, Kind
from harness.sim.definitions import Run
from harness.sim.ir import Op
from harness.sim.machine.findings import lacks
from harness.sim.machine.target import Target
from harness.sim.program import mixed_kernels, printing, reading
from harness.sim.program.translate import CodeMode, Translation
from harness.sim.unsupported import UnsupportedError


@dataclass(frozen=True)
class LoadedProgram:
    target: Target
    entries: tuple[Op, ...] = ()  # a mixed kernel has one for each kind of core
    code: Translation | None = None
    unsupported: tuple[Finding, ...] = ()

    def body(self, entry: Op, mode: CodeMode) -> Run:
        assert self.code is not None
        return self.code.compiled(entry, mode)


def load(
    text: str, entry: str, target: Target, edit: Callable[[Op], None] | None = None
) -> LoadedProgram:
    """What the simulator lacks is no error here: `run` returns it as findings.

    `edit` may change the module before it is translated.
    """

    def refusal(message: str) -> LoadedProgram:
        return LoadedProgram(target, unsupported=(Finding(kind=Kind.UNSUPPORTED, message=message),))

    try:
        module = reading.parse(text, names=target.level == "tile")
    except UnsupportedError as error:
        return refusal(f"the simulator cannot read the lowered program: {error}")
    printing.restore(module)
    entries = mixed_kernels.entries(module, entry, of_tile_ops=target.level == "tile")
    if not entries:
        return refusal(f"the lowered program has no function @{entry}")
    arch = entries[0].inherited("pto.target_arch")
    if arch and arch != target.name:
        return refusal(f"the simulator models {target.name}, and this program is for {arch}")
    for held in (argument.type for argument in entries[0].regions[0][0].arguments):
        if held.kind == "ptr" and held.space != "gm":
            return refusal(f"@{entry} takes a {held.text}, but a launch passes only buffers in GM")
    if edit:
        edit(module)
    code = Translation(module, target)
    try:
        for each in entries:
            code.compiled(each, CodeMode())
    except SyntaxError:  # Python nests 20 loops at most
        return refusal("the program nests its loops too deeply for the simulator")
    unsupported = tuple(lacks(what, *ops) for what, ops in code.lacking.items())
    return LoadedProgram(target, entries, code, unsupported)
