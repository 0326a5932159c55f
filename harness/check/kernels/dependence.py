"""Which parameters of a kernel a value, or the execution of an op, depends on."""

from collections.abc import Iterable
from functools import cache

from harness.check.kernels.reading import Kernel
from harness.sim.ir import Op, Value

GRID = "the grid"  # no parameter can have this name
GRID_OPS = ("pto.get_block_idx", "pto.get_block_num")
# These only describe data, so it does not matter whether they run.
_DESCRIBING = ("view", "ptr", "alloc_", "validshape", "select", "yield", "return", "assert")
_DATA = ("tile", "conv", "view", "ptr", "vreg")
_LEAST = ("arith.minsi", "arith.minui")


class Dependence:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._loops = {op.regions[0][0].arguments[0]: op for op in _named(kernel, "scf.for")}
        self.data_ops = [op for op in kernel.ops if _moves_data(op)]
        self._deciding, self._around = cache(self._deciding_inside), cache(self._around_inside)

    def behind(self, values: Iterable[Value]) -> set[str]:
        """The names of parameters, and `GRID`. A loop's index depends on its bounds."""
        seen: set[Value] = set()
        new = set(values)
        while new:
            new = self._feeding(new) - seen
            seen |= new
            loops = (self._loops[value] for value in new if value in self._loops)
            new = {bound for loop in loops for bound in loop.inputs[:3]}
        names = self._parameters(seen)
        if any(value.source and value.source.name in GRID_OPS for value in seen):
            names.add(GRID)
        return names

    def deciding(self, op: Op) -> set[str]:
        """Whether it runs."""
        return self._deciding(op.parent)

    def around(self, op: Op) -> list[Op]:
        """The ops that it lies in, and the calls of its function."""
        return self._around(op.parent)

    def _deciding_inside(self, parent: Op) -> set[str]:
        return self.behind(value for each in self._around(parent) for value in _conditions(each))

    def _around_inside(self, parent: Op) -> list[Op]:
        found = [parent]
        for inner in found:  # it grows
            outer = [inner.parent] if inner.parent else []
            if inner.name == "func.func":
                name = inner.attributes["sym_name"]
                outer = [each for each in self._kernel.ops if each.attributes.get("callee") == name]
            found += [each for each in outer if each not in found]
        return found

    def offsets(self) -> set[str]:
        """Scalars that say where to work. Others say how much: extents, strides and counts."""
        places: list[Value] = []
        amounts: list[Value] = []
        for op in self._kernel.ops:
            if op.name in ("pto.partition_view", "pto.subview"):
                places += _operands(op, "offsets")
                amounts += _operands(op, "sizes")
            elif op.name in ("pto.addptr", "pto.load", "pto.store"):
                places += _operands(op, "offset")
            elif op.name == "pto.make_tensor_view":
                amounts += op.inputs[1:]
            elif op.name == "scf.for":
                places.append(op.inputs[0])
            elif op.name.endswith(".muli") and not any(map(self._is_constant, op.inputs)):
                amounts += op.inputs
        return self._parameters(self._feeding(places)) - self._parameters(self._feeding(amounts))

    def trimmed(self) -> set[str]:
        """The sizes whose tail the kernel means to take: it cuts a tile to the least of two."""
        extents: list[Value] = []
        for op in self._kernel.ops:
            for name in ("sizes", "valid_row", "valid_col"):
                extents += _operands(op, name)
        feeding = (value.source for value in self._feeding(extents))
        least = (op for op in feeding if op and op.name in _LEAST)
        return self._parameters(self._feeding(value for op in least for value in op.inputs))

    def index_buffers(self) -> set[str]:
        """Those from which the kernel reads integers into scalars."""
        loads = _named(self._kernel, "pto.load", "pto.ld_dev", "pto.ldg")
        pointers = self._feeding(op.inputs[0] for op in loads if op.results[0].kind == "int")
        return self._parameters(value for value in pointers if value.type.kind == "ptr")

    def _is_constant(self, value: Value) -> bool:
        feeding = self._feeding([value])
        return all(each.source and each.source.name not in GRID_OPS for each in feeding)

    def _feeding(self, values: Iterable[Value]) -> set[Value]:
        given = list(values)
        return {value for each in self._kernel.dataflows for value in each.feeding(given)}

    def _parameters(self, values: Iterable[Value]) -> set[str]:
        arguments = self._kernel.arguments
        return {arguments[value] for value in values if value in arguments}


def _named(kernel: Kernel, *names: str) -> list[Op]:
    return [op for op in kernel.ops if op.name in names]


def _operands(op: Op, name: str) -> tuple[Value, ...]:
    operand = op.named.get(name) or ()
    return operand if isinstance(operand, tuple) else (operand,)


def _conditions(op: Op) -> list[Value]:
    if op.name == "scf.for":
        return op.inputs[:3]
    return op.inputs if op.name.startswith("scf.") else []


def _moves_data(op: Op) -> bool:
    if op.regions or op.name == "func.call" or any(word in op.name for word in _DESCRIBING):
        return False
    return any(each.kind in _DATA for each in op.operands)
