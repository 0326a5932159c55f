"""One call of a torch op, as its schema describes it."""

from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

# These write all of their first argument, and read none of it.
_OVERWRITING_OPS = (
    *("copy_", "fill_", "zero_", "uniform_", "normal_", "random_", "bernoulli_"),
    *("exponential_", "geometric_", "cauchy_", "log_normal_"),
)


def is_on_device(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.device.type == "npu"


class OpCall:
    """The arguments of an op in one flat list, and which of them it reads and writes."""

    def __init__(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.op = op
        parameters = {each.name: each for each in op._schema.arguments}
        given = dict(zip(parameters, args, strict=False)) | dict(kwargs)
        self.leaves, self._shape = pytree.tree_flatten((args, kwargs))
        self.read: list[int] = []
        self._written: list[int] = []
        self.outs: list[int] = []
        owners = [parameters[name] for name in given for _ in pytree.tree_leaves(given[name])]
        overwrites = op.overloadpacket.__name__ in _OVERWRITING_OPS
        tensors = [leaf for leaf in self.leaves if is_on_device(leaf)]
        self.device = kwargs.get("device") or tensors[0].device
        takes_numbers = torch._C._should_allow_numbers_as_tensors(op.overloadpacket.__name__)
        for position, (leaf, parameter) in enumerate(zip(self.leaves, owners, strict=True)):
            # The 2 of `x % 2` comes as a number, where the CPU's op takes only a tensor.
            if isinstance(leaf, Number) and str(parameter.type) == "Tensor" and not takes_numbers:
                dtype = torch.result_type(tensors[0], leaf)
                self.leaves[position] = torch.from_numpy(np.asarray(leaf)).to(dtype)
            if not isinstance(leaf, torch.Tensor):
                continue
            if parameter.is_write:
                self._written.append(position)
            if parameter.is_out:
                self.outs.append(position)
            elif not (overwrites and parameter.is_write):
                self.read.append(position)

    def run(self, leaves: Sequence[Any]) -> Any:
        args, kwargs = pytree.tree_unflatten(leaves, self._shape)
        return self.op(*args, **kwargs)

    def results(
        self, leaves: Sequence[Any], returned: Sequence[Any]
    ) -> list[tuple[int | None, Any]]:
        """The arguments that the op wrote, each with its position, and then all else it gave."""
        written: list[tuple[int | None, Any]] = [(at, leaves[at]) for at in self._written]
        known = {id(None), *(id(tensor) for _, tensor in written)}
        return written + [(None, each) for each in returned if id(each) not in known]

    def trial(self, leaves: Sequence[Any], altered: Mapping[int, Any]) -> list[Any]:
        """The results with other tensors at some positions. No argument is changed."""
        leaves = [altered.get(position, leaf) for position, leaf in enumerate(leaves)]
        for position in self._written:
            leaves[position] = leaves[position].clone()
        with torch.random.fork_rng(devices=[]):
            returned = pytree.tree_leaves(self.run(leaves))
        return [result for _, result in self.results(leaves, returned)]
