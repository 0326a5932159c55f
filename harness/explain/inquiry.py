"""The worker's side of `explain`."""

from collections.abc import Iterator, Sequence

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
from harness.explain.job import Explanation, Move
from harness.goldens import compare
from harness.results import Result, Status
from harness.sim import Transfer

_LEAD_UP = 8  # transfers shown before each that wrote the element
_WRITERS = 4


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
    transfers = program.simulate(buffers, launch.grid, record=True).transfers
    for buffer in buffers:
        if isinstance(buffer, Guarded) and buffer.operand.role != "in":
            name = buffer.operand.name
            wrong = ~launch.tolerances[name].accepts(buffer.data, expected[name])
            if wrong.any():
                element = compare.element(name, compare.first_places(wrong)[0])
                byte = int(np.argmax(wrong)) * buffer.data.itemsize
                return Explanation(
                    result, text, origins, element, tuple(_moves(transfers, name, byte))
                )
    return Explanation(result, text, origins)


def _moves(transfers: Sequence[Transfer], buffer: str, byte: int) -> Iterator[Move]:
    def stores(transfer: Transfer) -> bool:
        return any(region.memory == buffer for region in transfer.destinations)

    writers = [
        index
        for index, transfer in enumerate(transfers)
        if any(r.memory == buffer and r.covers(byte) for r in transfer.destinations)
    ]
    for index in writers[-_WRITERS:]:
        first = index
        while first > max(index - _LEAD_UP, 0) and not stores(transfers[first - 1]):
            first -= 1
        for each in transfers[first : index + 1]:
            sources, targets = (
                " and ".join(map(str, r)) for r in (each.sources, each.destinations)
            )
            core = f" on {each.core}" if each.core else ""
            text = f"{each.op}{core}: {sources or 'a fill'} -> {targets}"
            yield Move(each.line, text, wrote_it=each is transfers[index])
