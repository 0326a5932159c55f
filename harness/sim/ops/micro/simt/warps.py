"""Where a thread is, and what the 32 threads of a warp exchange."""

from collections.abc import Callable

import numpy as np

from harness.sim.ir import Op
from harness.sim.machine.values import Array, merge, signed, unsigned
from harness.sim.ops.micro.simt.flow import steering
from harness.sim.ops.micro.simt.handovers import WARP
from harness.sim.ops.micro.simt.threads import PerThread, Step, Threads, threaded
from harness.sim.unsupported import UnsupportedError

_MASKS: dict[str, Callable[[Array], Array]] = {
    "eq": lambda bit: bit,
    "lt": lambda bit: bit - 1,
    "le": lambda bit: 2 * bit - 1,
    "ge": lambda bit: -bit,
    "gt": lambda bit: -2 * bit,
}
_REDUCTIONS = {"add": np.add, "max": np.maximum, "min": np.minimum}
_SOURCES: dict[str, Callable[[Array, Array, int], Array]] = {
    "idx": lambda lane, operand, width: operand % width,
    "up": lambda lane, operand, width: lane - operand,
    "down": lambda lane, operand, width: lane + operand,
    "bfly": lambda lane, operand, width: lane ^ operand,
}


@threaded(*(f"pto.get_tid_{axis}" for axis in "xyz"))
def thread_index(op: Op) -> Step:
    axis = "xyz".index(op.name[-1])
    return lambda threads: PerThread(np.unravel_index(threads.ids, threads.dims, order="F")[axis])


@threaded(*(f"pto.get_block_dim_{axis}" for axis in "xyz"))
def block_size(op: Op) -> Step:
    axis = "xyz".index(op.name[-1])
    return lambda threads: PerThread.same(threads.dims[axis], len(threads))


@threaded(*(f"pto.get_{what}_{axis}" for what in ("block_idx", "grid_dim") for axis in "xyz"))
def grid_register(op: Op) -> Step:
    """A kernel of one block finds 0 in all of these. Nothing says what they hold otherwise."""

    def step(threads: Threads) -> PerThread:
        if threads.core.launch.grid > 1:
            raise UnsupportedError("on a grid of several blocks")
        return PerThread.same(0, len(threads))

    return step


@threaded("pto.get_laneid")
def lane_index(op: Op) -> Step:
    return lambda threads: PerThread(threads.lanes)


@threaded(*(f"pto.get_lanemask_{name}" for name in _MASKS))
def lane_mask(op: Op) -> Step:
    mask = _MASKS[op.name[-2:]]
    return lambda threads: PerThread(signed(mask(1 << threads.lanes), 32))


def _over_warps(threads: Threads, function: np.ufunc, values: Array) -> Array:
    """For each thread, the reduction over the running threads of its warp."""
    _, starts, warps = np.unique(threads.ids // WARP, return_index=True, return_inverse=True)
    reduced: Array = function.reduceat(values, starts)[warps]
    return reduced


def _shared(threads: Threads, values: Array, source: PerThread) -> PerThread:
    origins = None if source.origins is None else _over_warps(threads, np.maximum, source.origins)
    return PerThread(values, origins)


@threaded("pto.vote_all", "pto.vote_any", "pto.vote_uni", "pto.vote_ballot")
def vote(op: Op) -> Step:
    def step(threads: Threads, votes: PerThread) -> PerThread:
        ballot = _over_warps(threads, np.add, votes.values << threads.lanes)
        everyone = ballot == _over_warps(threads, np.add, 1 << threads.lanes)
        results = {"all": everyone, "any": ballot != 0, "uni": everyone | (ballot == 0)}
        result = (results | {"ballot": signed(ballot, 32)})[op.name.removeprefix("pto.vote_")]
        return _shared(threads, result.astype(np.int64), votes)

    return step


@threaded(*(f"pto.redux_{name}{kind}" for name in _REDUCTIONS for kind in "if"))
def reduce(op: Op) -> Step:
    held, function = op.results[0], _REDUCTIONS[op.name[-4:-1]]
    is_unsigned = op.attributes.get("signedness") == "unsigned"

    def step(threads: Threads, value: PerThread) -> PerThread:
        if held.is_float:
            total = _over_warps(threads, function, value.values.astype(np.float64))
            return _shared(threads, total.astype(held.dtype), value)
        numbers = unsigned(value.values, held.bits) if is_unsigned else value.values
        return _shared(threads, signed(_over_warps(threads, function, numbers), held.bits), value)

    return step


@threaded(*(f"pto.shuffle_{name}" for name in _SOURCES))
def shuffle(op: Op) -> Step:
    """A thread whose source lies outside its group's window keeps its own value."""
    name, width = op.name.removeprefix("pto.shuffle_"), op.attributes.get("width", WARP)
    low, high = 0, op.attributes.get("bound", width - 1)
    if name == "up":
        low, high = op.attributes.get("bound", 0), width - 1

    def step(threads: Threads, value: PerThread, operand: PerThread) -> PerThread:
        lane = threads.ids % width
        source = _SOURCES[name](lane, steering(threads, operand, "the lane"), width)
        wanted = threads.ids + np.where((low <= source) & (source <= high), source - lane, 0)
        places = np.searchsorted(threads.ids, wanted).clip(max=len(threads) - 1)
        taken, absent = value[places], threads.ids[places] != wanted
        if not absent.any():
            return taken
        origins = np.zeros(taken.values.shape, np.uint8)
        origins[absent] = threads.core.reporter.origin(
            "a shuffle from a thread that is not running"
        )
        return PerThread(taken.values, merge(taken.origins, origins))

    return step
