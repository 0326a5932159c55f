"""Runs a kernel as PyPTO's scheduler on the card does.

A task waits for the tasks before it in its root, and for those of earlier roots that wrote a part
of a tensor which it reads. Nothing else orders two tasks: a write waits for no earlier root.
"""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from math import prod

import numpy as np

from harness.results import Kind
from harness.sim.machine.core import Core, CoreId
from harness.sim.machine.cost import schedule
from harness.sim.machine.deadlocks import deadlock
from harness.sim.machine.faults import FaultError
from harness.sim.machine.findings import Origin
from harness.sim.machine.layout import Shape
from harness.sim.machine.memory import POISON, Buffer, Memory, Pointer
from harness.sim.machine.pipes import Pipe
from harness.sim.machine.runtime import steps
from harness.sim.machine.state import Cluster, LaunchState
from harness.sim.machine.turns import RunningCore, StoppedError, take_turns
from harness.sim.program.pypto.control_flow import Branch, Loop, RenewSlot, StartRoot, Statement
from harness.sim.program.pypto.device_program import Port, Root, Task
from harness.sim.program.pypto.expressions import TaskArguments, evaluate, names_of_launch
from harness.sim.program.pypto.issuer import Issuer, StalledError
from harness.sim.program.pypto.loading import Graph
from harness.sim.program.pypto.slots import Boxes, Slot

_INT32 = np.dtype(np.int32)
_UNWRITTEN = Origin(
    "a part of an intermediate tensor that nothing had written",
    "a tensor that the kernel creates starts undefined: fill it, or keep that part out with the "
    "valid shape",
)
Numbers = dict[int, list[int]]  # of each task of a root


class Scheduler:
    def __init__(
        self, graph: Graph, launch: LaunchState, arguments: Sequence[tuple[Pointer, Shape]]
    ) -> None:
        self._graph = graph
        self._launch = launch
        self._order = launch.races.tasks
        self._control = self._core = self._new_core("vector", "the control flow")
        self._order.start(self._control.pipes.values(), [])
        self._arguments = TaskArguments(self._read_int32)
        self._names = names_of_launch(arguments, self._read_int32) | graph.control_flow.symbols
        self._leaf_names = self._arguments.names()
        self._indices: dict[str, int] = {}  # of the loops that run now
        self._root_ends: deque[int] = deque()  # the number of tasks after each recent root
        self._slots: dict[int, Slot] = {}
        for number, (pointer, _) in zip(graph.device.argument_slots, arguments, strict=True):
            self._slots[number] = Slot(pointer, is_argument=True)
        self._temporaries: list[Memory] = []
        # For the cost
        self._idle = self._new_core("vector", "")
        self._timed: dict[int, schedule.Task] = {}  # the tasks since the last barrier
        self._last_barrier: list[schedule.Task] = []

    def run(self) -> bool:
        """Tells whether the kernel ran to its end."""
        try:
            self._run_on(self._control, lambda: self._block(self._graph.control_flow.body))
        except StoppedError:
            return False
        finally:
            self._release([])
        return True

    def _new_core(self, kind: str, name: str) -> Core:
        cluster = Cluster(self._launch, vector_cores=1)
        return Core(cluster, CoreId(0, kind, 0, name), self._graph.control_op)

    def _run_on(self, core: Core, work: Callable[[], None]) -> None:
        def code() -> Generator[Pipe, None, None]:
            try:
                work()
            except StalledError:
                yield core.pipes.scalar

        if take_turns(self._launch, [RunningCore(core, code())]):
            self._launch.findings.fatal = deadlock([core])
            raise StoppedError

    def _read_int32(self, pointer: Pointer) -> int:
        core = self._core
        data = core.memory.read(pointer, _INT32, 1)
        core.reporter.require_defined(data.origins, "a bound, an offset or a shape")
        core.check_races()
        return int(data.values[0])

    # Control flow

    def _block(self, body: list[Statement]) -> None:
        for statement in body:
            if isinstance(statement, Loop):
                self._loop(statement)
            elif isinstance(statement, Branch):
                if evaluate(statement.condition, self._names):
                    self._block(statement.then)
                else:
                    self._block(statement.otherwise)
            elif isinstance(statement, StartRoot):
                self._root(statement.number)
            elif isinstance(statement, RenewSlot):
                self._slot(statement.number).needs_memory = True
            else:
                self._barrier()

    def _barrier(self) -> None:
        self._order.settle(self._order.count)
        awaited = [*self._timed.values(), *self._last_barrier]
        self._last_barrier = [self._launch.schedule.add([self._idle], awaited)]
        self._timed = {}

    def _loop(self, loop: Loop) -> None:
        indices = steps(*evaluate(loop.bounds, self._names))
        for index in indices:
            self._names[f"VALUE_{loop.variable}"] = index
            if len(indices) > 1:
                self._indices[loop.variable] = index
            self._block(loop.body)
        self._indices.pop(loop.variable, None)

    # Roots

    def _root(self, number: int) -> None:
        root, window = self._graph.device.roots[number], self._graph.device.window
        if window and len(self._root_ends) == window:
            self._order.settle(self._root_ends.popleft())
        numbers, whole_tiles = self._numbers(root, number)
        inputs = [self._input(port) for port in root.inputs]
        outputs = [self._output(port, inputs, numbers) for port in root.outputs]
        workspace, ports = self._allocate("the workspace", root.workspace), inputs + outputs
        self._arguments.pointers = [
            workspace + tensor.number if tensor.place == "off" else ports[tensor.number]
            for tensor in root.tensors
        ]
        earlier = self._writers_of_inputs(root, numbers)
        started: dict[int, int] = {}  # the number of each task in the launch
        for task in root.tasks:
            after = earlier[task.number] + [started[each] for each in task.after]
            started[task.number] = self._order.count
            self._task(task, numbers[task.number], after, whole_tiles)
        self._order.resume_control()
        self._root_ends.append(self._order.count)
        for port, pointer in zip(root.outputs, outputs, strict=True):
            self._fill_slots(port, pointer, self._boxes(port, numbers, started))
        self._release([slot.pointer.memory for slot in self._slots.values() if slot.pointer])

    def _numbers(self, root: Root, number: int) -> tuple[Numbers, bool]:
        """Also tells whether all tiles are whole, which is a root's first expression."""
        expressions = self._graph.control_flow.expressions[number]
        values = {index: int(evaluate(code, self._names)) for index, code in expressions.items()}
        numbers = {}
        for task in root.tasks:
            numbers[task.number] = own = task.numbers.copy()
            for place, index in task.computed:
                own[place] = values[index]
        return numbers, bool(values.get(0))

    def _boxes(self, port: Port, numbers: Numbers, renamed: dict[int, int] | None = None) -> Boxes:
        tasks = [renamed[use.task] if renamed else use.task for use in port.uses]
        rows = [numbers[task][base + 1 : base + 1 + 2 * rank] for task, base, rank in port.uses]
        starts, shapes = np.hsplit(np.array(rows, np.int64, ndmin=2), 2)
        return Boxes(tasks, starts, np.where(shapes < 0, 1 << 62, starts + shapes))

    def _writers_of_inputs(self, root: Root, numbers: Numbers) -> dict[int, list[int]]:
        writers: dict[int, list[int]] = {task.number: [] for task in root.tasks}
        for port in root.inputs:
            written = [each for slot in port.slots for each in self._slot(slot).writers]
            if written and port.uses:
                read = self._boxes(port, numbers)
                for boxes in written:
                    for reader, writer in read.meeting(boxes):
                        writers[reader].append(writer)
        return writers

    # Memory

    def _slot(self, number: int) -> Slot:
        if number not in self._slots:
            self._slots[number] = Slot()
        return self._slots[number]

    def _input(self, port: Port) -> Pointer:
        pointer = self._slot(port.slots[0]).pointer
        if pointer is None:
            raise FaultError(
                Kind.UNINITIALISED_READ,
                "reads a tensor that no earlier loop or branch has written",
                "give the tensor a value on every path, also where a loop runs no time",
            )
        return pointer

    def _output(self, port: Port, inputs: list[Pointer], numbers: Numbers) -> Pointer:
        slots = [self._slot(number) for number in port.slots]
        for slot in reversed(slots):
            if slot.is_argument and slot.pointer:
                return slot.pointer
        assembled = [each for each in port.slots if each in self._graph.device.assembled_slots]
        if assembled:
            slot = self._slot(assembled[-1])
            if slot.needs_memory or slot.pointer is None:
                slot.pointer, slot.needs_memory = self._allocate_for(port, numbers), False
            return slot.pointer
        if port.tensor.alias >= 0:
            return inputs[port.tensor.alias]
        return self._allocate_for(port, numbers)

    def _fill_slots(self, port: Port, pointer: Pointer, boxes: Boxes) -> None:
        device = self._graph.device
        for number in port.slots:
            slot = self._slot(number)
            slot.pointer = pointer
            if number not in device.partial_slots:
                slot.writers.clear()
            if boxes.tasks:
                slot.writers.append(boxes)
            if 0 < device.window < len(slot.writers):
                slot.writers.popleft()

    def _allocate_for(self, port: Port, numbers: Numbers) -> Pointer:
        sizes = [port.tensor.size]
        for task, base, rank in port.uses:
            shape = numbers[task][base + 1 + 2 * rank : base + 1 + 3 * rank]
            sizes.append(prod(shape) * port.tensor.element_size)
        return self._allocate("an intermediate tensor", max(sizes))

    def _allocate(self, name: str, size: int) -> Pointer:
        data = np.full(size, POISON, np.uint8)
        memory = Memory(name, "gm", data, self._launch.findings.number(_UNWRITTEN))
        memory.buffer = Buffer(name, data, "scratch")
        self._temporaries.append(memory)
        return Pointer(memory, 0)

    def _release(self, kept: list[Memory]) -> None:
        self._launch.races.forget(each for each in self._temporaries if each not in kept)
        for memory, layout in list(self._launch.stores):
            if memory in self._temporaries:
                del self._launch.stores[memory, layout]
        self._temporaries = [each for each in self._temporaries if each in kept]

    # Tasks

    def _start(self, core: Core, after: list[int]) -> None:
        awaited = [self._timed[task] for task in after if task in self._timed]
        timed = self._launch.schedule.add([core], awaited + self._last_barrier)
        self._timed[self._order.count] = timed
        self._order.start(core.pipes.values(), after)

    def _task(self, task: Task, numbers: list[int], after: list[int], whole_tiles: bool) -> None:
        if not task.leaf:
            self._start(self._idle, after)
            return
        graph = self._graph
        leaf = graph.leaves.get((task.leaf, whole_tiles)) or graph.leaves[task.leaf, False]
        name = f"task {self._order.count}"
        if self._indices:
            name += f" ({', '.join(f'{key}={index}' for key, index in self._indices.items())})"
        core = self._core = self._new_core(task.core_kind, name)
        core.work.op = leaf.op
        self._start(core, after)
        self._arguments.numbers = numbers
        names = self._names | self._leaf_names
        if leaf.stack:
            names["GMStackBase"] = self._allocate("the stack", leaf.stack)
        isa = Issuer(core, graph.code, graph.built, leaf.op)
        self._run_on(core, lambda: leaf.run(isa, names))
        self._core = self._control
