"""Reads the program that PyPTO hands to the card's scheduler: slots, roots and tasks.

A slot holds the current memory of one of the kernel's tensors. A root reads some slots and writes
others. Its own tensors lie in a workspace, at offsets that may overlap.
"""

import re
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import NamedTuple

from harness.sim.unsupported import UnsupportedError

_TENSOR = re.compile(
    r"<.*DT_\D+(\d*)\w*> @\d+&(-?\d+) = .*#mem\{(\d+)\} #off\{\d+\} #(\w+)\{(\d+)\}$", re.M
)
_PORT = re.compile(r"#(in|out)cast:\d+ = %\d+@(\d+)(.*)\n((?: +\|.*\n)*)")
_USE = re.compile(r"#(?:consumer|producer)Idx:!(\d+).*#offsetAttrIdx:(\d+) \| #shapeAttrIdx:(\d+)")
_TASK = re.compile(r" = !(\d+) .*#coa\{\[(.*)\]\} #pred\{\d+\} #succ\{\[(.*?)\]\}")
_LEAF = re.compile(r"#cce-(\d+) #CoreType:(\d+) #FuncHash:(\d+)")
_CORES = {"0": "vector", "1": "cube"}
_HUB = "4"  # a task that only orders others


class RootTensor(NamedTuple):
    place: str  # "off" in the workspace, or "incast" or "outcast"
    number: int  # the offset, or the index among the inputs and then the outputs
    size: int  # in bytes; 0 if its shape is dynamic
    element_size: int
    alias: int  # the input whose memory this output shares, or -1


class Use(NamedTuple):
    """A task reads or writes a box of a tensor."""

    task: int
    base: int  # where the tensor's numbers start, among the task's
    rank: int


class Port(NamedTuple):
    """An input or an output of a root."""

    tensor: RootTensor
    slots: list[int]
    uses: list[Use]


class Task(NamedTuple):
    number: int
    leaf: str  # its hash; empty if the task only orders others
    core_kind: str
    numbers: list[int]
    computed: list[tuple[int, int]]  # which numbers come from which expression of the root
    after: list[int]


@dataclass(frozen=True, kw_only=True)
class Root:
    workspace: int  # bytes
    tensors: list[RootTensor]
    inputs: list[Port]
    outputs: list[Port]
    tasks: list[Task]  # each after those that it waits for


@dataclass(frozen=True, kw_only=True)
class DeviceProgram:
    roots: list[Root]
    argument_slots: list[int]
    assembled_slots: set[int]  # they keep their memory when a root writes them
    partial_slots: set[int]  # several roots write a part each
    window: int  # roots that are so far apart never run at once; 0 if there is no such bound


def read_device_program(text: str, *, two_forms: bool) -> DeviceProgram:
    """`two_forms` tells that each leaf has a second form, for whole tiles."""
    head, *roots = text.split("DevFunction ")

    def numbers(pattern: str) -> list[int]:
        return [int(each) for each in re.findall(pattern, head)]

    if not text:
        raise UnsupportedError("a way to run a PyPTO compile that left no device program")
    if any(slot >= 0 for slot in numbers(r"#outputInplaceSlot:\d+ -> #slot:(-?\d+)")):
        raise UnsupportedError("PyPTO's outputs that are declared in place")
    leaves = {int(number): (core, leaf) for number, core, leaf in _LEAF.findall(text)}
    if two_forms:
        leaves = {2 * number - 1: leaf for number, leaf in leaves.items()}
    [window] = numbers(r"#stitchFunctionNumInitial:(\d+)")
    if any(numbers(r"#stitchFunctionNumStep:(\d+)")):  # the window grows
        window = 0
    return DeviceProgram(
        roots=[_root(each, leaves) for each in roots],
        argument_slots=numbers(r"#(?:in|out)put:\d+ -> #slot:(\d+)"),
        assembled_slots=set(numbers(r"#assembleSlot:\d+ -> #slot:(\d+)")),
        partial_slots=set(numbers(r"#slot-partial-update-(\d+):1")),
        window=window,
    )


def _root(text: str, leaves: dict[int, tuple[str, str]]) -> Root:
    tensors = [
        RootTensor(place, int(number), int(size), max(int(bits or 8) // 8, 1), int(alias))
        for bits, alias, size, place, number in _TENSOR.findall(text)
    ]
    ports: dict[str, list[Port]] = {"in": [], "out": []}
    for side, tensor, slots, details in _PORT.findall(text):
        uses = [
            Use(int(task), int(offsets) - 1, int(shape) - int(offsets))
            for task, offsets, shape in _USE.findall(details)
        ]
        numbers = [int(slot) for slot in re.findall(r"#slot:(\d+)", slots)]
        ports[side].append(Port(tensors[int(tensor)], numbers, uses))
    found = _TASK.findall(text)
    tasks = [_task(int(number), items, leaves) for number, items, _ in found]
    for task, (_, _, successors) in zip(tasks, found, strict=True):
        for successor in re.findall(r"\d+", successors):
            tasks[int(successor)].after.append(task.number)
    order = TopologicalSorter({task.number: task.after for task in tasks}).static_order()
    return Root(
        workspace=int(re.findall(r"#mem\{(\d+)\}", text)[0]),
        tensors=tensors,
        inputs=ports["in"],
        outputs=ports["out"],
        tasks=[tasks[number] for number in order],
    )


def _task(number: int, text: str, leaves: dict[int, tuple[str, str]]) -> Task:
    items = re.findall(r"\*/(\??)(-?\d+)", text)
    numbers = [int(value) for _, value in items]
    computed = [(index, numbers[index]) for index, (mark, _) in enumerate(items) if mark]
    core, leaf = leaves[numbers[0]] if numbers[0] else (_HUB, "")
    if core == _HUB:
        return Task(number, "", "", numbers, computed, [])
    if core not in _CORES:
        raise UnsupportedError("PyPTO's tasks on the AI CPU, such as waits for other cards")
    return Task(number, leaf, _CORES[core], numbers, computed, [])
