"""Follows the scalars, pointers and views of a kernel through its source, and moves no data.

That needs neither ptoas nor buffers, so many sets of scalars can be tried. None stands for a value
that depends on data. If a branch depends on one, both sides are followed.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from math import prod
from typing import Any, ClassVar

from harness.check.kernels.integers import integer_function
from harness.check.kernels.reading import Kernel
from harness.check.kernels.survey import (
    AXIS,
    GIVEN_SIZE,
    VALID_SHAPE,
    Address,
    KernelSurvey,
    Misfit,
    Overflow,
    SurveyedView,
)
from harness.sim.ir import Block, Op, Value
from harness.sim.machine.faults import FaultError
from harness.sim.unsupported import UnsupportedError

Load = Callable[[str, int], int | None]  # from a buffer's name and an index, the integer there
Handler = Callable[[Any, Op, list[Any]], list[Any] | None]  # it gives the op's results
_ENDS = 2  # of a long loop, a sample has so many iterations at each end
_MOST_STEPS = 300_000  # after these, the rest is sampled
_MOST_CALLS = 50  # in each other
_TERMINATORS = ("scf.yield", "scf.condition", "func.return", "pto.yield")


class Surveyor:
    def __init__(self, kernel: Kernel, load: Load, counts: Mapping[str, int]) -> None:
        """`counts` has the elements of each buffer whose size the user gave."""
        self._kernel, self._load, self._counts = kernel, load, counts
        self._integer_ops = {op: run for op in kernel.ops if (run := integer_function(op))}
        self._is_mixed = len(kernel.functions) > 1 or kernel.uses("pto.section.cube")
        self._is_atomic = kernel.uses("set_atomic", "set_ctrl", "atomic_cfg")

    def survey(self, scalars: Mapping[str, Any], grid: int, *, sample: bool) -> KernelSurvey:
        self._found = KernelSurvey()
        self._most_steps = 0 if sample else _MOST_STEPS
        self._guesses = self._calls = 0  # how many branches on data, and calls, we are inside
        self._values: dict[Value, Any] = {}
        for value, name in self._kernel.arguments.items():
            self._values[value] = Address(name, 0) if value.type.kind == "ptr" else scalars[name]
            if value.type.kind == "ptr" and value.type.shape and None not in value.type.shape:
                self._declare(Address(name, 0), value.type.shape, (), value.type.size)
        subblocks = 2 if self._is_mixed and self._kernel.uses("get_subblock") else 1
        for block in self._some_of(range(grid)):
            for subblock in range(subblocks):
                self._place = {
                    "pto.get_block_idx": block,
                    "pto.get_block_num": grid,
                    "pto.get_subblock_idx": subblock,
                    "pto.get_subblock_num": subblocks,
                }
                for function in self._kernel.functions:
                    self._run(function.regions[0][0])
        return self._found

    def _some_of(self, steps: range) -> Any:
        """All while there is time, and then only both ends."""
        for position, step in enumerate(steps):
            rest = steps[position:]
            if position >= _ENDS and rest[_ENDS:] and self._found.steps >= self._most_steps:
                self._found.sampled = True
                yield from rest[-_ENDS:]
                return
            yield step

    def _run(self, block: Block, arguments: Sequence[Any] | None = None) -> list[Any]:
        """Gives the values that the block ends with."""
        values = self._values
        if arguments is not None:
            values.update(dict.fromkeys(block.arguments))
            values.update(zip(block.arguments, arguments, strict=False))
        self._found.steps += len(block.ops)
        for op in block.ops:
            inputs = [values.get(value) for value in op.inputs]
            if op in self._integer_ops:
                values[op.outputs[0]] = self._compute(op, inputs)
            elif op.name in _TERMINATORS:
                return inputs
            else:
                handler: Handler = self._HANDLERS.get(op.name, Surveyor._other)
                results = handler(self, op, inputs) or ()
                for value in op.outputs:
                    values[value] = list(value.type.valid) or None
                values.update(zip(op.outputs, results, strict=False))
        return []

    def _compute(self, op: Op, inputs: list[Any]) -> int | None:
        if None in inputs:
            return None
        try:
            return int(self._integer_ops[op](None, *inputs))
        except FaultError:  # it divides by zero
            self._misfit(op, "divisor", op.inputs[1:], 1)
            return None

    def _misfit(
        self, op: Op, what: str, values: Sequence[Value], distance: int, *wanted: int
    ) -> None:
        worst = self._found.misfits.get((op, what))
        if distance > (worst.distance if worst else 0) and not self._guesses:
            self._found.misfits[op, what] = Misfit(tuple(values), distance, wanted)

    def _named(self, op: Op, name: str) -> Any:
        operand = op.named.get(name)
        if isinstance(operand, tuple):
            return tuple(map(self._values.get, operand))
        return operand and self._values.get(operand)

    def _guess(self, op: Op, arguments: Sequence[Any]) -> list[Any]:
        """Each region once, where data decides what runs."""
        self._guesses += 1
        ends = [self._run(region[0], arguments) for region in op.regions if region]
        self._guesses -= 1
        # Either side of a branch may give a pointer.
        for value in (*arguments, *(value for end in ends for value in end)):
            self._escape(value)
        return []

    def _escape(self, value: Any) -> None:
        if isinstance(value, Address | SurveyedView):
            use = self._found.buffers[value.buffer]
            use.raw = True
            use.unknown |= isinstance(value, Address)

    def _loop(self, op: Op, inputs: list[Any]) -> list[Any]:
        start, end, step, *carried = inputs
        if step is not None and step < 1:
            self._misfit(op, "step", op.inputs[2:3], 1 - step)
            return carried
        if None in (start, end, step):
            return self._guess(op, [None, *map(_forgotten, carried)])
        if start >= end:
            self._found.empty.add(op)
        expected = start
        for index in self._some_of(range(start, end, step)):
            if index != expected:
                carried = list(map(_forgotten, carried))
            carried, expected = self._run(op.regions[0][0], [index, *carried]), index + step
        return carried

    def _branch(self, op: Op, inputs: list[Any]) -> list[Any]:
        if inputs[0] is None:
            return self._guess(op, [])
        if op.name == "scf.if":
            region = op.regions[0 if inputs[0] else 1]
        else:  # the default of a switch comes first
            cases = dict(zip(op.attributes["cases"], op.regions[1:], strict=True))
            region = cases.get(inputs[0], op.regions[0])
        return self._run(region[0]) if region else []

    def _while(self, op: Op, inputs: list[Any]) -> list[Any]:
        return self._guess(op, list(map(_forgotten, inputs)))

    def _call(self, op: Op, inputs: list[Any]) -> list[Any]:
        with suppress(UnsupportedError):  # it has no body
            body = op.callee.regions[0][0]
            if self._calls < _MOST_CALLS:
                self._calls += 1
                results = self._run(body, inputs)
                self._calls -= 1
                return results
        return self._other(op, inputs)

    def _select(self, op: Op, inputs: list[Any]) -> list[Any]:
        if inputs[0] is None:
            self._escape(inputs[1])
            self._escape(inputs[2])
            return []
        return [inputs[1] if inputs[0] else inputs[2]]

    def _assert(self, op: Op, inputs: list[Any]) -> None:
        self._misfit(op, "condition", op.inputs, int(inputs[0] == 0))

    def _place_in_grid(self, op: Op, inputs: list[Any]) -> list[Any]:
        return [self._place[op.name]]

    def _add_to_pointer(self, op: Op, inputs: list[Any]) -> list[Any]:
        address, count = inputs
        if address is None or None in (address.offset, count):
            return [_forgotten(address)]
        return [Address(address.buffer, address.offset + count * op.operands[0].size)]

    def _cast_pointer(self, op: Op, inputs: list[Any]) -> list[Any]:
        if op.results[0].kind == "ptr" and isinstance(inputs[0], Address):
            return inputs
        self._escape(inputs[0])
        return []

    def _make_view(self, op: Op, inputs: list[Any]) -> list[Any]:
        address, shape, strides = inputs[0], self._named(op, "shape"), self._named(op, "strides")
        if not isinstance(address, Address):
            return []
        if None in (address.offset, *shape, *strides):
            self._found.buffers[address.buffer].unknown = True
        else:
            self._declare(address, shape, strides, op.results[0].size)
            self._misfit(op, "extent", op.inputs[1:], 1 - min(shape))
            if address.offset == 0 and (count := self._counts.get(address.buffer)):
                wanted = (count * extent // max(prod(shape), 1) for extent in shape)
                self._misfit(op, GIVEN_SIZE, op.inputs[1:], abs(prod(shape) - count), *wanted)
            reach = 1
            for stride, extent in sorted(zip(strides, shape, strict=True)):
                if extent > 1:
                    self._misfit(op, "overlap", op.inputs[1:], reach - stride, reach, stride)
                    reach = stride * extent
        return [SurveyedView(address.buffer, shape, strides)]

    def _declare(self, address: Any, shape: Any, strides: Sequence[int], size: int) -> None:
        span = prod(shape)
        if strides:
            span = 1 + sum((n - 1) * max(step, 0) for n, step in zip(shape, strides, strict=True))
        if min(shape) > 0:
            self._found.buffers[address.buffer].declare(address.offset, shape, span, size)

    def _partition(self, op: Op, inputs: list[Any]) -> list[Any]:
        view, start, sizes = inputs[0], self._named(op, "offsets"), self._named(op, "sizes")
        return [view and SurveyedView(view.buffer, sizes, view.strides, start, view.shape)]

    def _view_axis(self, op: Op, inputs: list[Any]) -> list[Any]:
        view, axis = inputs
        if view is None or axis is None:
            return []
        return [(view.shape if op.name.endswith("dim") else view.strides)[axis]]

    def _valid_shape(self, op: Op, inputs: list[Any]) -> list[Any]:
        """A tile is the list of its valid extents."""
        is_new = op.name == "pto.alloc_tile"
        held = op.results[0] if is_new else op.operands[0]
        tile: Any = list(held.valid) if is_new else inputs[0]
        for axis, name in enumerate(("valid_row", "valid_col") if tile else ()):
            operand, room = op.named.get(name), held.shape[axis]
            if isinstance(operand, Value):
                tile[axis] = self._values.get(operand)
                if tile[axis] is not None and room is not None:
                    self._misfit(op, name, [operand], max(tile[axis] - room, -tile[axis]), room)
        return [tile] if is_new else []

    def _transfer(self, op: Op, inputs: list[Any]) -> list[Any]:
        is_load = op.name == "pto.tload"
        view, tile = inputs[:2] if is_load else inputs[1::-1]
        if not isinstance(view, SurveyedView):
            return self._other(op, inputs)
        valid: Any = tile or [None, None]
        if 0 in (*view.shape, *valid):
            self._found.empty.add(op)
            return []
        self._found.reached.add(op)
        use = self._found.buffers[view.buffer]
        is_atomic = self._is_atomic or op.attributes.get("atomicType", "none")[-4:] != "none"
        use.read |= is_load or is_atomic
        use.written |= not is_load
        if None not in (*view.shape, *valid):
            shape: Any = view.shape
            distance = abs(prod(shape) - prod(valid))
            self._misfit(op, VALID_SHAPE, op.inputs[:2], distance, *valid, *shape[-2:])
        self._check_inside(op, view, valid)
        return []

    def _check_inside(self, op: Op, view: Any, valid: Sequence[int | None]) -> None:
        # A transfer may stop at the tile's valid shape.
        limits = [*view.shape[:-2], *valid[-len(view.shape) :]]
        axes = zip(view.start, view.shape, view.whole, limits, strict=False)
        for axis, (start, size, extent, limit) in enumerate(axes):
            if None in (start, size, extent):
                continue
            distance = max(start + size - extent, -start)
            self._misfit(op, f"{AXIS} {axis}", op.inputs[:2], distance, start + size)
            count = min(size, limit or 0)
            if count > 0 and not 0 <= start <= extent - count and not self._guesses:
                overflow = Overflow(view.buffer, axis, start, count, extent)
                self._found.overflows.setdefault(op, overflow)

    def _scalar_load(self, op: Op, inputs: list[Any]) -> list[Any]:
        address, index = inputs[:2]
        self._found.reached.add(op)
        if not isinstance(address, Address):
            return []
        use, size = self._found.buffers[address.buffer], op.results[0].size
        use.read, use.raw = True, use.raw or not use.declared
        if op.results[0].kind != "int":
            return []
        use.indexes = True
        if address.offset is None or index is None or size != self._size_in(address.buffer):
            return []
        index += address.offset // size
        beyond = index + 1 - use.declared // size if use.declared else 0
        self._misfit(op, "index", op.inputs, max(beyond, -index), index + 1)
        return [self._load(address.buffer, index)]

    def _size_in(self, buffer: str) -> int:
        return self._kernel.types[buffer].size

    def _other(self, op: Op, inputs: list[Any]) -> list[Any]:
        self._found.reached.add(op)
        for value in inputs:
            if isinstance(value, Address | SurveyedView):
                use = self._found.buffers[value.buffer]
                use.raw = True
                use.ring |= "initialize" in op.name
        ends = [self._run(region[0], inputs) for region in op.regions if region]
        return ends[0] if ends else []

    _HANDLERS: ClassVar[dict[str, Handler]] = {
        "scf.for": _loop,
        "scf.while": _while,
        "func.call": _call,
        "pto.assert": _assert,
        "pto.addptr": _add_to_pointer,
        "pto.castptr": _cast_pointer,
        "pto.make_tensor_view": _make_view,
        "pto.partition_view": _partition,
        **dict.fromkeys(("scf.if", "scf.index_switch"), _branch),
        **dict.fromkeys(("arith.select", "pto.select"), _select),
        **dict.fromkeys(("pto.get_block_idx", "pto.get_block_num"), _place_in_grid),
        **dict.fromkeys(("pto.get_subblock_idx", "pto.get_subblock_num"), _place_in_grid),
        **dict.fromkeys(("pto.get_tensor_view_dim", "pto.get_tensor_view_stride"), _view_axis),
        **dict.fromkeys(("pto.alloc_tile", "pto.set_validshape"), _valid_shape),
        **dict.fromkeys(("pto.tload", "pto.tstore"), _transfer),
        **dict.fromkeys(("pto.load", "pto.ld_dev"), _scalar_load),
    }


def _forgotten(value: Any) -> Any:
    """What is still known of a value after an unknown number of iterations."""
    if isinstance(value, Address):
        return Address(value.buffer, None)
    if isinstance(value, SurveyedView):
        return value._replace(start=(), whole=())
    return None
