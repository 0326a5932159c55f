"""What each thread finds and leaves when many update memory in one atomic op."""

import numpy as np

from harness.sim.machine.values import Array
from harness.sim.types import UNSIGNED

_FOLDS: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
NAMES = ["exch", *_FOLDS, "cas"]
_SPREAD = 16  # between the fewest and the most threads at the addresses of one table


def in_turns(name: str, addresses: Array, found: Array, given: list[Array]) -> tuple[Array, Array]:
    """The value before each thread's turn, and after it. All arrays are [threads, lanes]."""
    count = len(addresses)
    # By address, then by thread. With the thread in the key, no slower stable sort is needed.
    places, order = np.divmod(np.sort(addresses * count + np.arange(count)), count)
    starts = np.flatnonzero(np.concatenate(([True], places[1:] != places[:-1])))
    lengths = np.append(starts[1:], count) - starts
    old, new = np.empty_like(found), np.empty_like(found)
    while len(starts):
        # A table with a row for each address, and a column for each turn.
        now = lengths <= _SPREAD * lengths.min()
        turns = np.arange(lengths[now].max())
        threads = order.take(starts[now, None] + turns, mode="clip")
        values = _fold(name, found[threads[:, :1]], [each[threads] for each in given])
        real = turns < lengths[now, None]
        threads = threads[real]
        old[threads], new[threads] = values[:, :-1][real], values[:, 1:][real]
        starts, lengths = starts[~now], lengths[~now]
    return old, new


def _fold(name: str, first: Array, given: list[Array]) -> Array:
    """`first`, and then the value after each turn."""
    values: Array = np.concatenate([first, given[-1]], axis=1)
    if name in _FOLDS:
        values = _FOLDS[name].accumulate(values, axis=1, dtype=values.dtype)
    elif name == "cas":
        bits = UNSIGNED[values.itemsize]
        for turn in range(values.shape[1] - 1):
            fails = (values[:, turn].view(bits) != given[0][:, turn].view(bits)).any(axis=1)
            values[fails, turn + 1] = values[fails, turn]
    return values
