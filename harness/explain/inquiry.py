"""The worker's side of `explain`."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from harness.devices.guarded import Guarded
from harness.devices.simulated import LoweredProgram
from harness.devices.spec import DeviceSpec
from harness.execute.attempt import CaseAttempt, guard_all
from harness.execute.bench import Bench
from harness.execute.task import Phase, Task
from harness.explain.job import Explanation, Move
from harness.goldens import compare, store
from harness.results import Status
from harness.sim import Transfer

_LEAD_UP = 8  # transfers shown before each that wrote the element
_WRITERS = 4


def inquire(bench: Bench, task: Task, device: DeviceSpec) -> Explanation:
    result = CaseAttempt(bench, task, device).result()
    if result.status in (Status.NO_GOLDEN, Status.STALE_GOLDEN):
        task = replace(task, live=True)
        result = CaseAttempt(bench, task, device).result()
    if not result.program:
        return Explanation(result)
    launch = bench.launch(task.case, device.arch)
    program, args = bench.build(task.case, launch, device)
    if not isinstance(program, LoweredProgram):
        return Explanation(result)
    text, origins = program.lowered.text, bench.origins(task.case, launch, program)
    if not (result.golden and result.outputs):
        return Explanation(result, text, origins)
    stored = store.look_up(bench.root, task.case.id, launch, "a5").golden
    live = result.golden_origin == "live"
    expected = (stored if stored and not live else bench.reference(task.case, launch)).outputs
    buffers = guard_all(launch, args, expected)
    bench.enter(Phase.RUN)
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
