"""Issues the ops of pto-isa that a call in a leaf is made of, as ops of the tile level."""

from typing import Any

import numpy as np

from harness.results import Kind
from harness.sim.definitions import Definition, Step
from harness.sim.ir import Op, Value
from harness.sim.machine.core import Core
from harness.sim.machine.cost.counts import Tally
from harness.sim.machine.faults import FaultError
from harness.sim.machine.layout import Shape
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import Array, Data
from harness.sim.ops.tile.tiles import Tile, View
from harness.sim.program.block_costs import tally_of
from harness.sim.program.pypto.source_lines import SourceOp
from harness.sim.program.pypto.tensors import Tensor, scalar_type
from harness.sim.program.reading import operand_names
from harness.sim.program.translate import Translation
from harness.sim.types import DType, Type

Options = tuple[Any, ...]  # the template arguments of a call: numbers and names
Built = dict[tuple[object, ...], tuple[Op, Tally, Definition, list[Step]]]


class StalledError(Exception):
    """The scalar pipe waits for a flag. No other core could set it."""


class Issuer:
    def __init__(self, core: Core, code: Translation, built: Built, call: SourceOp) -> None:
        self.core = core
        self.call = call
        self.options: Options = ()
        self._code = code
        self._built = built

    def start(self, call: SourceOp, options: Options) -> None:
        self.core.work.op = self.call = call
        self.options = options
        # As with an op of pto-isa, the order among a call's own vector instructions is trusted.
        vector = self.core.pipes.get("V")
        if vector:
            self.core.launch.races.op_starts = {vector: vector.stamp + 1}

    def __call__(self, name: str, dst: Any, *sources: Any, **others: Any) -> None:
        """The operands are in the order of pto-isa. `tmp` and attributes go by name."""
        name = f"pto.{name}"
        named = dict.fromkeys(operand_names(name))
        free = [each for each in named if each not in ("dst", "dsts", "tmp")]
        named.update(zip(free, sources, strict=False))
        named["dst" if "dst" in named else "dsts"] = dst
        for key in named.keys() & others.keys():
            named[key] = others.pop(key)
        self._issue(name, named, others)

    def barrier(self, pipe: str = "V") -> None:
        self._issue("pto.barrier", {}, {"pipe": pipe})

    def flag(self, name: str, source: str, target: str, event: str) -> None:
        self._issue(f"pto.{name}", {}, {"src_pipe": source, "dst_pipe": target, "event_id": event})

    def order(self, source: str, target: str, event: int = 7) -> None:
        """A flag that is set and waited for at once."""
        for name in ("set_flag", "wait_flag"):
            self.flag(name, source, target, f"EVENT_ID{event}")

    def then(self, name: str, dst: Any, *sources: Any, **others: Any) -> None:
        """An op with a barrier on PIPE_V before it."""
        self.barrier()
        self(name, dst, *sources, **others)

    def _issue(self, name: str, named: dict[str, Any], attributes: dict[str, Any]) -> None:
        core, operands = self.core, list(named.values())
        key = self.call, name, *map(_identity, operands), *attributes.items()
        if key not in self._built:
            self._built[key] = self._build(name, named, attributes)
        op, tally, definition, steps = self._built[key]
        core.counts.blocks[tally] += 1
        core.spend(1)
        for operand in operands:
            if isinstance(operand, Tile | View):
                operand.checked(core, op, definition.pipe != "S")
        for step in steps:
            if step.orders:
                core.sync(op, step.run, *operands)
                if core.pipes.scalar.queue:
                    raise StalledError
            else:
                core.issue(step.pipe or "S", op, step.run, *operands)
        core.work.op = self.call

    def _build(
        self, name: str, named: dict[str, Any], attributes: dict[str, Any]
    ) -> tuple[Op, Tally, Definition, list[Step]]:
        op = self.call.part(name)
        op.attributes = attributes
        for key, operand in named.items():
            if operand is None:
                op.named[key] = None
            elif type(operand) is tuple:
                values = op.named[key] = tuple(Value(0, _type(each)) for each in operand)
                op.inputs += values
            else:
                value = op.named[key] = Value(0, _type(operand))
                op.inputs.append(value)
        built = self._code.build(op, name)
        assert built is not None
        return op, tally_of([name], {"S": 1}), *built

    # PyPTO's own loops over elements, which run on the scalar pipe

    def read(self, tensor: Tensor, shape: Shape | None = None) -> Data:
        """By default the valid elements."""
        strides = tuple(stride * tensor.dtype.itemsize for stride in tensor.strides)
        return self.core.memory.read(tensor.pointer, tensor.dtype, shape or tensor.valid, strides)

    def write(self, tensor: Tensor, data: Data) -> None:
        strides = tuple(stride * tensor.dtype.itemsize for stride in tensor.strides)
        self.core.memory.write(tensor.pointer, data, strides)

    def indices(self, pointer: Pointer, dtype: DType, count: int) -> list[int]:
        found: list[int] = self.defined(self.core.memory.read(pointer, dtype, count)).tolist()
        return found

    def defined(self, indices: Data) -> Array:
        """An undefined index is reported, and then counts as 0."""
        self.core.reporter.require_defined(indices.origins, "the address")
        return np.where(indices.shadow, 0, indices.values).astype(np.int64)


def check_indices(indices: Array | int, tensor: Tensor, axis: int) -> None:
    wrong = np.extract((indices < 0) | (indices >= tensor.shape[axis]), indices)
    if wrong.size:
        message = (
            f"has the index {wrong[0]} on axis {axis - len(tensor.shape) + tensor.rank} of a "
            f"tensor of {tensor.text(tensor.shape)}"
        )
        hint = "PyPTO does not check an index, and a negative one does not count from the end"
        raise FaultError(Kind.OUT_OF_BOUNDS, message, hint, tensor.pointer.memory.name)


def _type(operand: Any) -> Type:
    if isinstance(operand, Tile | View):
        return operand.type
    return scalar_type("i64")  # an op takes the type of a scalar from its tiles


def _identity(operand: Any) -> object:
    """Each type is made once, so its address is a quick key."""
    if operand is None:
        return None
    if type(operand) is tuple:
        return tuple(map(_identity, operand))
    return id(_type(operand))
