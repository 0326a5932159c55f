"""What can be told of the cost of a block of the IR before it runs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from harness.sim.ir import Block, Op, Value
from harness.sim.machine.cost.counts import Tally
from harness.sim.machine.latencies import Latencies, MicroRate

_FLAGS = (
    *("pto.set_flag", "pto.set_flag_dyn", "pto.rls_buf", "pto.rls_buf_dyn"),
    *("pto.set_intra_block", "pto.set_cross_block", "pto.sync.set"),
)
_BARRIERS = ("pto.barrier", "pto.mem_bar", "pto.dsb", "pto.syncall")
_REGISTERS = frozenset({"vreg", "mask"})
_LANES = 64  # of 32 bits


def tally_of(names: Iterable[str], instructions: Mapping[str, int] | None = None) -> Tally:
    ops = Counter(names)
    return Tally(
        ops=ops,
        instructions=instructions or {},
        flags=sum(count for name, count in ops.items() if name in _FLAGS),
        barriers=sum(count for name, count in ops.items() if name in _BARRIERS),
    )


def uses_registers(op: Op) -> bool:
    return any(value.type.kind in _REGISTERS for value in (*op.outputs, *op.inputs))


class ScopeCycles:
    """The time of a vector scope: the cycles of each block that runs, and `overhead` once.

    The vector unit works on many iterations of a loop at once. So an iteration takes as long as
    its busiest unit, unless it has to wait for a value from the iteration before.
    """

    def __init__(self, latencies: Latencies) -> None:
        self._latencies = latencies
        self._rates: dict[Op, MicroRate | None] = {}

    def of_block(self, block: Block) -> float:
        latencies = self._latencies
        units: dict[str, float] = defaultdict(float)
        issued = pauses = 0
        for op in block.ops:
            rate = self._rate(op)
            if rate and rate.unit:
                units[rate.unit] += rate.cycles
                issued += 1
            elif op.name == "scf.for":
                pauses += latencies.loop_start
            elif op.name == "pto.mem_bar":
                pauses += latencies.scope_barrier
        working = max([issued / latencies.micro_ops_per_cycle, *units.values()])
        return pauses + max(working, self._carried(block))

    def overhead(self, scope: Op) -> int:
        """Its start, and the latency of its longest chain of ops."""
        ready: dict[Value, int] = {}
        return self._latencies.scope_start + self._longest_chain(scope.regions[0][0], ready)

    def _longest_chain(self, block: Block, ready: dict[Value, int]) -> int:
        longest = 0
        for op in block.ops:
            end = max([ready.get(value, 0) for value in op.inputs], default=0)
            rate = self._rate(op)
            if rate:
                end += rate.latency
            for region in filter(None, op.regions):
                ready.update(dict.fromkeys(region[0].arguments, end))
                end = max(end, self._longest_chain(region[0], ready))
            if end:
                ready.update(dict.fromkeys(op.outputs, end))
                longest = max(longest, end)
        return longest

    def _carried(self, block: Block) -> int:
        """The longest chain from a register that a loop carries to its next value."""
        longest = 0
        for argument, following in zip(block.arguments[1:], block.ops[-1].inputs, strict=False):
            if argument.type.kind not in _REGISTERS:
                continue
            ready = {argument: 0}
            for op in block.ops:
                starts = [ready[value] for value in op.inputs if value in ready]
                rate = self._rate(op)
                if starts and rate:
                    end = max(starts) + max(rate.latency - self._latencies.forwarding, 0)
                    ready.update(dict.fromkeys(op.outputs, end))
            longest = max(longest, ready.get(following, 0))
        return longest

    def _rate(self, op: Op) -> MicroRate | None:
        """None unless it is an op of the vector unit."""
        if op not in self._rates:
            self._rates[op] = None
            if op.name.startswith("pto.") and not op.regions and uses_registers(op):
                self._rates[op] = _rate_of(op, self._latencies)
        return self._rates[op]


def _rate_of(op: Op, latencies: Latencies) -> MicroRate:
    rate = latencies.micro_ops.get(op.name) or latencies.other_micro_ops[_unit(op)]
    if rate.by_lane:
        return rate._replace(cycles=rate.cycles * op.operands[0].lanes / _LANES)
    return rate


def _unit(op: Op) -> str:
    results = {held.kind for held in op.results}
    if any(held.kind == "ptr" for held in op.operands):
        return "load" if results & _REGISTERS else "store"
    if "vreg" in results or any(held.kind == "vreg" for held in op.operands):
        return "compute"
    return "mask"
