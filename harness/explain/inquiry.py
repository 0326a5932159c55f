"""The worker's side of `explain`."""

import numpy as np
from msgspec.structs import replace

from harness.devices.guarded import Guarded
from harness.devices.simulated import LoweredProgram
from harness.devices.spec import DeviceSpec
from harness.execute.attempt import CaseAttempt
from harness.execute.context import WorkerContext
from harness.execute.launching import guard_all
from harness.execute.oracles import Comparison, oracle_for
from harness.execute.source_lines import source_lines
from harness.execute.task import LiveReference, Phase, Task
from harness.explain.explanation import Explanation
from harness.explain.transfers import TransferLog
from harness.goldens import compare
from harness.results import Result, Status


def inquire(context: WorkerContext, task: Task, device: DeviceSpec) -> Explanation:
    result = CaseAttempt(context, task, device).run()
    if result.status in (Status.NO_GOLDEN, Status.STALE_GOLDEN):
        task = replace(task, oracle=LiveReference())
        result = CaseAttempt(context, task, device).run()
    if not result.program:
        return Explanation(result)
    compiled = CaseAttempt(context, task, device).compile()
    if isinstance(compiled, Result) or not isinstance(compiled.program, LoweredProgram):
        return Explanation(result)
    launch, program = compiled.launch, compiled.program
    text, origins = program.lowered.text, source_lines(context, compiled)
    oracle = oracle_for(context, task, launch, device) if result.outputs else None
    if not isinstance(oracle, Comparison):
        return Explanation(result, text, origins)
    expected = oracle.golden.outputs
    buffers = guard_all(launch, compiled.args, expected)
    context.enter(Phase.RUN)
    log = TransferLog()
    program.simulate(buffers, launch.grid, log)
    for buffer in buffers:
        if isinstance(buffer, Guarded) and buffer.operand.is_output:
            name = buffer.operand.name
            wrong = ~launch.tolerances[name].accepts(buffer.data, expected[name])
            if wrong.any():
                element = compare.element(name, compare.first_places(wrong)[0])
                byte = int(np.argmax(wrong)) * buffer.data.itemsize
                return Explanation(result, text, origins, element, tuple(log.moves_to(name, byte)))
    return Explanation(result, text, origins)
