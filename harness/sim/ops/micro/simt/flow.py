"""Control flow. Where threads part, each path runs with only the threads that take it."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from harness.sim.definitions import Definition, defined_in
from harness.sim.ir import Block, Op, Value
from harness.sim.machine.batch.private import common as common_to_all
from harness.sim.machine.cost.counts import Tally
from harness.sim.machine.faults import DivergedError
from harness.sim.machine.memory import Pointer
from harness.sim.machine.runtime import steps
from harness.sim.machine.values import Array, merge
from harness.sim.ops import common
from harness.sim.ops.micro.simt.batches import with_axis
from harness.sim.ops.micro.simt.handovers import WARP
from harness.sim.ops.micro.simt.threads import BUILDERS, PerThread, Step, Threads, threaded, widened
from harness.sim.types import FLOATS, Type
from harness.sim.unsupported import UnsupportedError

Values = Sequence[PerThread]
Body = Callable[[Threads, Values], list[PerThread]]  # from arguments and captures to what it yields
_UNIFORM = (
    "arith.constant",
    "pto.get_block_idx",
    "pto.get_block_num",
    "pto.get_subblock_idx",
    "pto.get_subblock_num",
)


class LackingError(UnsupportedError):
    """Its text names the op inside the SIMT function."""


def body(region: list[Block], captures: Sequence[Value] = ()) -> Body:
    if len(region) != 1:
        raise UnsupportedError("with unstructured branches")
    (block,) = region
    names, end = [*block.arguments, *captures], block.ops[-1].inputs
    code = [(op, op.inputs + op.captures, _step(op)) for op in block.ops[:-1]]
    working = [op.name for op, _, _ in code if op.name != "arith.constant" and not op.regions]
    named = Counter(name for name in working if name.startswith("pto."))
    tally = Tally(ops=named, instructions={"V": len(working)})

    def run(threads: Threads, given: Values) -> list[PerThread]:
        warps = math.ceil(len(threads) / WARP)  # each is taken to run one op in a cycle
        threads.core.counts.blocks[tally] += warps
        threads.core.work.busy += warps * len(working)
        known = dict(zip(names, given, strict=True))
        for op, inputs, step in code:
            threads.core.work.op = op
            results = step(threads, *map(known.__getitem__, inputs))
            if op.outputs:
                results = [results] if type(results) is PerThread else results
                if threads.core.batch:
                    results = map(with_axis, results)
                known.update(zip(op.outputs, results, strict=True))
        return [known[value] for value in end]

    return run


def _step(op: Op) -> Step:
    try:
        return BUILDERS.get(op.name, shared)(op)
    except LackingError:
        raise
    except UnsupportedError as error:
        raise LackingError(f"of a SIMT function with {op.name} {error}") from None


def shared(op: Op) -> Step:
    """An op that the threads share with the scalar pipe."""
    definitions = defined_in(common).get(op.name)
    if not definitions:
        raise UnsupportedError
    return for_threads(definitions[0], op)


def for_threads(definition: Definition, op: Op) -> Step:
    """A scalar op takes threads as it takes the iterations of a batch."""
    if op.name in _UNIFORM:
        make = definition.build(op)
        return lambda threads: PerThread.same(make(threads.core), len(threads))
    if (definition.role, definition.varying) != ("scalar", "all"):
        raise UnsupportedError
    inputs, outputs = ([Value(0, _element(v.type)) for v in vs] for vs in (op.inputs, op.outputs))
    run = definition.build(replace(op, inputs=inputs, outputs=outputs))

    def step(threads: Threads, *operands: PerThread) -> PerThread:
        origins = merge(*(each.origins for each in operands))
        plain = (Pointer(e.memory, e.values) if e.memory else e.values for e in operands)
        try:
            result = run(threads.core, *plain)
        except DivergedError:
            raise UnsupportedError("whose threads point into different buffers") from None
        if type(result) is Pointer:
            return PerThread(result.address, origins, result.memory)
        return PerThread(widened(result), origins)

    return step


def _element(held: Type) -> Type:
    if held.kind != "vector":
        return held
    return replace(held, kind="float" if held.element in FLOATS else "int", lanes=0)


def steering(threads: Threads, value: PerThread, use: str) -> Array:
    threads.core.reporter.require_defined(value.origins, use)
    if threads.core.batch and use != "the address":
        return common_to_all(value.values.T, 1)
    return value.values


def joined(parts: list[tuple[Array, PerThread]]) -> PerThread:
    """One value from those of several groups of threads, each given with its threads' places."""
    if len(parts) == 1:
        return parts[0][1]
    values = [value for _, value in parts]
    if len({value.memory for value in values}) > 1:
        raise UnsupportedError("whose threads point into different buffers")
    origins = None
    if any(value.origins is not None for value in values):
        origins = np.concatenate([value.shadow for value in values])
    arrays = [value.values for value in values]
    if arrays[0].ndim > 1:  # in a batch, some may have one column for all items
        width = max(array.shape[1] for array in arrays)
        arrays = [np.broadcast_to(array, (len(array), width)) for array in arrays]
    whole = PerThread(np.concatenate(arrays), origins, values[0].memory)
    return whole[np.argsort(np.concatenate([places for places, _ in parts]))]


def _rejoined(groups: list[tuple[Array, Values]]) -> list[PerThread]:
    count = len(groups[0][1])
    return [joined([(places, values[i]) for places, values in groups]) for i in range(count)]


def _only(chosen: Array, values: Values) -> list[PerThread]:
    return [value[chosen] for value in values]


@threaded("scf.if")
def choose(op: Op) -> Step:
    paths = [body(region, op.captures) if region else None for region in op.regions]

    def step(threads: Threads, condition: PerThread, *captures: PerThread) -> Values:
        taken = steering(threads, condition, "the condition") != 0
        groups: list[tuple[Array, Values]] = [
            (np.flatnonzero(chosen), path(threads[chosen], _only(chosen, captures)))
            for path, chosen in zip(paths, (taken, ~taken), strict=True)
            if path and chosen.any()
        ]
        if op.outputs:
            return _rejoined(groups)
        return []

    return step


def _loop(
    threads: Threads, state: Values, captures: Values, test: Body, advance: Body, op: Op
) -> Values:
    """`test` gives the condition and then the next state, with which a thread leaves or goes on."""
    places, left = np.arange(len(threads)), []
    while True:
        condition, *state = test(threads, [*state, *captures])
        threads.core.work.op = op
        stays = steering(threads, condition, "the condition") != 0
        if np.count_nonzero(stays) < len(stays):
            left.append((places[~stays], _only(~stays, state)))
            if not stays.any():
                return _rejoined(list(left))
            threads, places = threads[stays], places[stays]
            state, captures = _only(stays, state), _only(stays, captures)
        state = advance(threads, [*state, *captures])


@threaded("scf.while")
def repeat(op: Op) -> Step:
    test, advance = (body(region, op.captures) for region in op.regions)
    count = len(op.inputs)
    return lambda threads, *given: _loop(threads, given[:count], given[count:], test, advance, op)


@threaded("scf.for")
def count(op: Op) -> Step:
    inner, size = body(op.regions[0], op.captures), len(op.inputs)

    def test(threads: Threads, given: Values) -> list[PerThread]:
        index, end, stride = given[:3]
        more = index.values < end.values
        for at in (more & (stride.values <= 0)).nonzero()[0][:1]:
            steps(index.values[at], end.values[at], stride.values[at])
        return [PerThread(more, merge(index.origins, end.origins, stride.origins)), *given[:size]]

    def advance(threads: Threads, given: Values) -> list[PerThread]:
        index, end, stride = given[:3]
        carried = inner(threads, [index, *given[3:]])
        return [PerThread(index.values + stride.values, index.origins), end, stride, *carried]

    return lambda threads, *given: _loop(threads, given[:size], given[size:], test, advance, op)[3:]


@threaded("func.call")
def call(op: Op) -> Step:
    callee = body(op.callee.regions[0])
    return lambda threads, *arguments: callee(threads, arguments)


@threaded("arith.select")
def select(op: Op) -> Step:
    """Only the chosen operand has to be defined."""

    def step(
        threads: Threads, condition: PerThread, chosen: PerThread, other: PerThread
    ) -> PerThread:
        if chosen.memory is not other.memory:
            taken = steering(threads, condition, "the condition") != 0
            sides = [(np.flatnonzero(c), v[c]) for c, v in ((taken, chosen), (~taken, other))]
            return joined([side for side in sides if len(side[0])])
        condition = condition[:, None] if condition.values.ndim < chosen.values.ndim else condition
        origins = np.where(condition.values, chosen.shadow, other.shadow)
        values = np.where(condition.values, chosen.values, other.values)
        return PerThread(values, merge(origins, condition.origins), chosen.memory)

    return step
