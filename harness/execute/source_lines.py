"""Name the lines of the kernel and of the templates behind a finding."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from harness.compiler.lowering import Lowered
from harness.devices.simulated import LoweredProgram
from harness.execute.compiling import CompiledLaunch
from harness.execute.context import WorkerContext
from harness.execute.locating import to_trace, trying_to_locate
from harness.results import Finding

if TYPE_CHECKING:
    from harness.compiler.locations import Origin


def origins(
    context: WorkerContext, compiled: CompiledLaunch, lowered: Lowered | None = None
) -> dict[int, "Origin"]:
    """By line of `lowered`, or else of the program's IR, where known. It costs a second compile."""
    program, kernel = compiled.program, to_trace(compiled.launch.kernel)
    if compiled.source is None or not isinstance(program, LoweredProgram):
        return {}
    from harness.compiler.locations import locate

    with trying_to_locate(context):
        return locate(compiled.source, kernel, lowered or program.lowered)
    return {}


def source_lines(context: WorkerContext, compiled: CompiledLaunch) -> dict[int, str]:
    found = origins(context, compiled)
    return {line: origin.describe(context.root) for line, origin in found.items()}


def with_sources(
    findings: Sequence[Finding], lines: dict[int, str], default: str
) -> tuple[Finding, ...]:
    def placed(finding: Finding) -> Finding:
        places = dict.fromkeys(lines[line] for line in finding.ir_lines if line in lines)
        return replace(finding, source=" and ".join(places) or finding.source or default)

    return tuple(map(placed, findings))
