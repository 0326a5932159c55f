"""Which elements that a torch op gives are undefined, when some that it reads are.

As in a kernel, to compute with undefined values is no fault. The fault is to read the result back.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from harness.catalog.arrays import Array

# Zero; NaN, -1 or true; a huge number in every type.
_FILLS = (0x00, 0xFF, 0x7B)
_COPYING = ("copy_", "_to_copy")
# torch calls these pointwise, but each element of the result comes from only one operand.
_SELECTING = ("where", "masked_fill", "masked_fill_")

Evaluate = Callable[[Mapping[int, Any]], Sequence[Any]]


def of_results(
    op: Any, inputs: Sequence[Any], origins: Mapping[int, Array], evaluate: Evaluate
) -> Callable[[int, tuple[int, ...]], Array]:
    """Gives the origins of each element, from the number and the shape of a result.

    `origins` are of those `inputs` that have an undefined element, by position. `evaluate` runs the
    op with other tensors at some positions, and changes nothing.
    """
    name = op.overloadpacket.__name__
    if torch.Tag.data_dependent_output in op.tags:  # a Python value, as of item() and equal()
        highest = max(each.max() for each in origins.values())
        return lambda _, shape: np.full(shape, highest)
    if name in _COPYING or (torch.Tag.pointwise in op.tags and name not in _SELECTING):
        merged = np.max(np.broadcast_arrays(*origins.values()), axis=0)
        return lambda _, shape: np.broadcast_to(merged, shape)
    # Of any other op, an element is undefined if it changes with the undefined inputs.
    numbers = sorted({int(n) for each in origins.values() for n in np.unique(each) if n})
    trials = {number: _trials(inputs, origins, number, evaluate) for number in numbers}

    def of_result(position: int, shape: tuple[int, ...]) -> Array:
        found = np.zeros(shape, np.int16)
        for number, results in trials.items():
            found[_varying([each[position] for each in results], shape)] = number
        return found

    return of_result


def _trials(
    inputs: Sequence[Any], origins: Mapping[int, Array], number: int, evaluate: Evaluate
) -> list[Sequence[Any]]:
    """The op's results with other values in the elements of one origin. Empty if it fails."""
    results = []
    for fill in _FILLS:
        altered = {}
        for position, each in origins.items():
            # The other origins are zero throughout, or their NaNs would hide this one.
            values = _filled(inputs[position], each != 0, 0)
            altered[position] = _filled(values, each == number, fill)
        try:
            results.append(evaluate(altered))
        except (RuntimeError, IndexError):  # such as for an undefined index
            return []
    return results


def _filled(tensor: Any, marked: Array, fill: int) -> Any:
    value = torch.full((tensor.element_size(),), fill, dtype=torch.uint8)
    if tensor.dtype == torch.bool:
        value = value != 0
    return torch.where(torch.tensor(marked), value.view(tensor.dtype).reshape(()), tensor)


def _varying(results: Sequence[Any], shape: tuple[int, ...]) -> Array:
    if not results or any(each.shape != shape for each in results):
        return np.ones(shape, bool)
    first, *others = (each.contiguous().reshape(-1).view(torch.uint8).numpy() for each in results)
    differing = np.any([first != other for other in others], axis=0)
    return np.asarray(differing.reshape(*shape, results[0].element_size()).any(axis=-1))
