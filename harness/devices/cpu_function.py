"""A callable kernel on a simulated device: torch's ops run on the CPU, and PyPTO's kernels on
the simulator."""

import operator
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from harness import sim
from harness.compiler.cache import digest_of
from harness.devices import pypto
from harness.devices.allocations import Allocation, LaunchBuffers
from harness.devices.guarded import Guarded
from harness.devices.host_memory import Block, HostMemory, pointers_to
from harness.devices.protocol import Compiling, DeviceArgument, Execution
from harness.devices.pypto.calls import level_on
from harness.devices.tensors import Tensors
from harness.errors import CaseError
from harness.results import Cost, Finding, Kind, Status


class _StoppedError(BaseException):
    """A kernel has not run to its end. Most `except` clauses of the function let this pass."""


@dataclass(frozen=True)
class CpuFunction:
    function: Callable[..., Any]
    arch: str
    compiling: Compiling
    digest: str = ""  # nothing tells what a function will do

    def launch(self, args: Sequence[DeviceArgument], grid: int, timeout: float) -> Execution:
        buffers = [arg for arg in dict.fromkeys(args) if isinstance(arg, Guarded)]
        tensors, memory = Tensors(args, "cpu").args, HostMemory(buffers)
        calls = _Calls(memory, self.arch, timeout)
        try:
            with pypto.catching(calls.run, self.compiling), memory:
                self.function(*tensors)
        except _StoppedError:
            pass
        except Exception:
            if not (calls.findings or calls.error):  # those come first, and may be its cause
                raise
            traceback.print_exc()
            calls.completed = False
        if calls.error is not None:  # even if the function caught it
            raise calls.error
        return calls.execution()


class _Calls:
    """Runs a function's calls of PyPTO kernels, and adds up what they find."""

    def __init__(self, memory: HostMemory, arch: str, timeout: float) -> None:
        self._memory, self._arch, self._timeout = memory, arch, timeout
        self._deadline = time.monotonic() + timeout
        self._names = {block.buffer.operand.name for block in memory.blocks if block.buffer}
        self._graphs: dict[str, pypto.Graph] = {}  # by digest
        self._costs: list[Cost] = []
        self._tiles: dict[str, tuple[int, int]] = {}
        self._overrun: tuple[int, int] | None = None
        self._one_at_a_time = threading.Lock()
        self.findings: list[Finding] = []
        self.completed = True
        self.error: CaseError | None = None

    def run(self, call: pypto.Call) -> None:
        with self._one_at_a_time:  # the function may have threads, but a compile forks
            self._run(call)

    def _run(self, call: pypto.Call) -> None:
        try:
            graph = self._compile(call)
        except CaseError as error:
            self.error = self.error or error
            raise
        launch = LaunchBuffers(pointers_to(call.tensors))
        parts = [_Part(self._memory, *each) for each in launch.buffers.items()]
        for part in parts:
            part.describe(call.name, self._names)
        outcome = graph.run(launch.args, self._arch)
        for part in parts:
            part.keep_undefined(outcome)
        self._graphs[graph.digest] = graph
        self._add(outcome)
        if not outcome.completed:
            raise _StoppedError

    def _compile(self, call: pypto.Call) -> pypto.Graph:
        # The supervisor's clock starts anew after each compile, so it misses a loop of compiles.
        left = self._deadline - time.monotonic()
        if left < 0:
            message = f"no end after {self._timeout:g} s in the run phase"
            raise CaseError(Status.HANG, Finding(kind=Kind.TIMEOUT, message=message))
        graph = call.compile()
        self._deadline = time.monotonic() + left
        return graph

    def _add(self, outcome: sim.Outcome) -> None:
        self._tiles.update(outcome.tiles)
        # A function may call one kernel in a loop.
        said = {(each.kind, each.source, each.buffer) for each in self.findings}
        self.findings += [f for f in outcome.findings if (f.kind, f.source, f.buffer) not in said]
        if outcome.cost is not None:
            self._costs.append(outcome.cost)
        if not outcome.completed:
            self.completed = False
            if all(each.buffer in self._names for each in self.findings if each.buffer):
                self._overrun = outcome.overrun  # only a buffer of the case can be drawn

    def execution(self) -> Execution:
        blocks = [block for block in self._memory.blocks if block.buffer]
        undefined = {
            block.buffer.operand.name: block.undefined() for block in blocks if block.buffer
        }
        execution = Execution(
            findings=tuple(self.findings),
            completed=self.completed,
            tiles=self._tiles,
            undefined={name: marks for name, marks in undefined.items() if marks.any()},
            overrun=self._overrun,
            cost=reduce(operator.add, self._costs) if self._costs else None,
        )
        if not self._graphs:
            return execution
        program = digest_of(" ".join(self._graphs))
        texts = tuple(graph.text for graph in self._graphs.values())
        return replace(execution, level=level_on(self._arch), program=program, texts=texts)


class _Part:
    """A buffer of one call, as a part of the block that it lies in."""

    def __init__(self, memory: HostMemory, allocation: Allocation, buffer: sim.Buffer) -> None:
        self._buffer = buffer
        self._block: Block | None = memory.block_of(allocation)
        self._bytes = self._block.bytes_of(allocation) if self._block else slice(0)

    def describe(self, kernel: str, taken: set[str]) -> None:
        """Give the buffer what is known of it. Only a whole buffer of the case takes its name."""
        buffer, block = self._buffer, self._block
        if buffer.name in taken:
            buffer.name = f"{buffer.name} of {kernel}"
        if block is None:
            return
        buffer.undefined = block.undefined()[self._bytes].copy()
        if block.buffer is None:
            return
        operand = block.buffer.operand
        buffer.role = operand.role
        if buffer.data.nbytes == operand.data.nbytes:
            buffer.name = operand.name
        if operand.where is not None:
            counted = np.repeat(operand.where.reshape(-1), operand.data.itemsize)[self._bytes]
            buffer.where = counted[:: buffer.data.itemsize]

    def keep_undefined(self, outcome: sim.Outcome) -> None:
        if self._block is not None:
            self._block.marked[self._bytes] = outcome.undefined.get(self._buffer.name, False)
            self._block.poison()
