"""Name the lines of the kernel and of the templates behind a finding of the simulator."""

import logging
from collections.abc import Sequence

from msgspec.structs import replace

from harness.catalog.launch import PtoFile
from harness.compiler.internals import MissingPartError
from harness.devices.simulated import LoweredProgram
from harness.execute.compiling import CompiledLaunch
from harness.execute.context import WorkerContext
from harness.execute.task import Phase
from harness.results import Finding

_LOCATED_BYTES = 1 << 19  # a program beyond this took long to compile once
_log = logging.getLogger(__name__)


def source_lines(context: WorkerContext, compiled: CompiledLaunch) -> dict[int, str]:
    """By line of the lowered IR, where known. It costs a second compile."""
    program, kernel = compiled.program, compiled.launch.kernel
    if compiled.source is None or not isinstance(program, LoweredProgram):
        return {}
    if len(program.lowered.text) > _LOCATED_BYTES:
        return {}
    from harness.compiler.locations import locate

    context.enter(Phase.COMPILE)
    if isinstance(kernel, PtoFile):
        kernel = None
    try:
        found = locate(compiled.source, kernel, program.lowered)
    except MissingPartError as error:
        print(f"no source lines: {error}")  # it is shown with the failure
        return {}
    except Exception:  # no verdict depends on it
        _log.info("no source lines", exc_info=True)
        return {}
    return {line: origin.describe(context.root) for line, origin in found.items()}


def with_sources(
    findings: Sequence[Finding], lines: dict[int, str], default: str
) -> tuple[Finding, ...]:
    def placed(finding: Finding) -> Finding:
        places = dict.fromkeys(lines[line] for line in finding.ir_lines if line in lines)
        return replace(finding, source=" and ".join(places) or finding.source or default)

    return tuple(map(placed, findings))
