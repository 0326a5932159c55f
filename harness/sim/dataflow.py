"""Which ops a value is computed from, through loops, branches and calls."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from harness.sim.ir import Op, Value


class Dataflow:
    """Of the ops inside `root`, and of the functions that they call."""

    def __init__(self, root: Op) -> None:
        self.ops: list[Op] = []
        self._feeds: dict[Value, list[Value]] = defaultdict(list)
        functions = [root]
        for function in functions:
            for op in function.walk():
                self.ops.append(op)
                if op.name == "func.call" and op.callee not in functions:
                    functions.append(op.callee)
                for targets, sources in _handed_on(op):
                    for target, source in zip(targets, sources, strict=False):
                        self._feeds[target].append(source)
                if not op.regions and op.name != "func.call":
                    for output in op.outputs:
                        self._feeds[output] += op.inputs

    def sources(self, values: Iterable[Value]) -> set[Op]:
        return {value.source for value in self.feeding(values) if value.source}

    def feeding(self, values: Iterable[Value]) -> set[Value]:
        """These values, and all that they are computed from."""
        seen = set(values)
        waiting = list(seen)
        while waiting:
            new = set(self._feeds.get(waiting.pop(), ())) - seen
            seen |= new
            waiting += new
        return seen


def _handed_on(op: Op) -> Iterator[tuple[Sequence[Value], Sequence[Value]]]:
    """Pairs of lists: each value of the first is a copy of its partner in the second."""
    regions = op.callee.regions if op.name == "func.call" else op.regions
    blocks = [region[0] for region in regions if region and region[0].ops]
    if op.name == "scf.for":
        for targets in (blocks[0].arguments[1:], op.outputs):
            yield targets, op.inputs[3:]
            yield targets, blocks[0].ops[-1].inputs
    elif op.name == "scf.while":
        test, body = blocks
        yield test.arguments, op.inputs
        yield test.arguments, body.ops[-1].inputs
        for targets in (body.arguments, op.outputs):
            yield targets, test.ops[-1].inputs[1:]
    else:
        for block in blocks:
            yield block.arguments, op.inputs
            yield op.outputs, block.ops[-1].inputs
