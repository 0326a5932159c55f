"""The timeline of a case for Perfetto, in Chrome's trace event format, and its costliest waits."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from harness.explain.critical_path import CriticalPath
from harness.explain.waits import CostlyWait, PipeTrace
from harness.sim.ir import Op
from harness.sim.machine.cost.schedule import Task
from harness.sim.machine.cost.timeline import Timeline
from harness.sim.machine.pipes import Pipe, Pipes, Stalled, Worked

TraceEvent = dict[str, Any]
_MOST_WAITS = 5
# The format has no unit but microseconds.
_UNIT = "estimated cycles, not a card's time: 1 us stands for 1 cycle"


@dataclass(frozen=True)
class TimedLaunch:
    """One that ran to its end, with `timeline` as its listener."""

    timeline: Timeline
    origins: Mapping[int, str]  # by line of the IR


def trace_of(launches: Sequence[TimedLaunch]) -> PipeTrace:
    """The launches run one after the other."""
    writer, start = _EventWriter(), 0
    waits: list[CostlyWait] = []
    for number, launch in enumerate(launches, 1):
        path = CriticalPath(launch.timeline)
        label = f"launch {number}, " if len(launches) > 1 else ""
        writer.add(launch, path, label, start)
        waits += _waits_on(path, launch.origins, label)
        start += max((task.end for task in launch.timeline.tasks), default=0)
    waits.sort(key=lambda wait: -wait.cycles)
    text = msgspec.json.encode({"traceEvents": writer.events, "otherData": {"unit": _UNIT}})
    return PipeTrace(text, start, tuple(waits[:_MOST_WAITS]))


def _waits_on(path: CriticalPath, origins: Mapping[int, str], label: str) -> Iterator[CostlyWait]:
    """The copies of a wait in an unrolled loop count as one."""
    groups: dict[tuple[str, str, str | int], list[tuple[Op, int]]] = defaultdict(list)
    for pipe, stall, cycles in path.stalls():
        op, what = stall.op, f"PIPE_{pipe.name} waits for {_awaited(stall)}"
        groups[what, op.name, origins.get(op.line, op.line)].append((op, cycles))
    for (what, *_), waits in groups.items():
        first, *copies = sorted({op for op, _ in waits}, key=lambda op: op.line)
        text = f"{label}{what} at {first}"
        if copies:
            text += f" and {len(copies)} more like it"
        total = sum(cycles for _, cycles in waits)
        yield CostlyWait(text, origins.get(first.line, ""), total, len(waits))


def _awaited(stall: Stalled) -> str:
    return stall.signal.name if stall.signal else "its own work"


class _EventWriter:
    """A core of the card is a process. Its pipes are threads, whose slices must not overlap."""

    def __init__(self) -> None:
        self.events: list[TraceEvent] = []
        self._processes: dict[str, int] = {}
        self._threads: dict[tuple[str, str], int] = {}

    def add(self, launch: TimedLaunch, path: CriticalPath, label: str, start: int) -> None:
        critical = {id(link.event) for chain in path.chains for link in chain}
        for task in launch.timeline.tasks:
            if task.start == task.end:
                continue
            begin = start + task.start
            for core, pipes in _on_the_card(task):
                name = label + (pipes.scalar.core or "the kernel")
                self._slice(core, "blocks", name, begin, pipes.end(), {})
                for pipe in pipes.values():
                    for event in launch.timeline.events[pipe]:
                        if isinstance(event, Worked | Stalled):
                            facts = _facts(event, launch.origins, id(event) in critical)
                            self._event(core, pipe, event, begin, facts)

    def _event(
        self, core: str, pipe: Pipe, event: Worked | Stalled, begin: int, facts: dict[str, Any]
    ) -> None:
        name = event.op.name
        if isinstance(event, Stalled):
            name = f"wait for {_awaited(event)}"
        cycles = event.end - event.start
        self._slice(core, f"PIPE_{pipe.name}", name, begin + event.start, cycles, facts)

    def _slice(
        self, core: str, track: str, name: str, start: int, cycles: int, facts: dict[str, Any]
    ) -> None:
        ids = self._ids(core, track)
        self.events.append(
            {"ph": "X", "name": name, "ts": start, "dur": cycles, "args": facts} | ids
        )

    def _ids(self, core: str, track: str) -> dict[str, int]:
        if core not in self._processes:
            self._processes[core] = len(self._processes) + 1
            self._name("process_name", f"{core} ({_UNIT})", {"pid": self._processes[core]})
        is_new = (core, track) not in self._threads
        thread = self._threads.setdefault((core, track), len(self._threads) + 1)
        ids = {"pid": self._processes[core], "tid": thread}
        if is_new:
            self._name("thread_name", track, ids)
        return ids

    def _name(self, what: str, name: str, ids: dict[str, int]) -> None:
        self.events.append({"ph": "M", "name": what, "args": {"name": name}} | ids)


def _on_the_card(task: Task) -> Iterator[tuple[str, Pipes]]:
    """Each core of a task, with its name."""
    vector = [core for core in task.cores if core.kind == "vector"]
    for core in task.cores:
        if core.kind != "vector":
            yield f"{core.kind} core {task.place}".strip(), core
    for index, core in enumerate(vector):
        yield f"vector core {task.place * len(vector) + index}", core


def _facts(event: Worked | Stalled, origins: Mapping[int, str], critical: bool) -> dict[str, Any]:
    facts: dict[str, Any] = {"op": str(event.op), "on the critical path": critical}
    if event.op.line in origins:
        facts["source"] = origins[event.op.line]
    if isinstance(event, Worked):
        facts["latency"] = event.done - event.end
    return facts
