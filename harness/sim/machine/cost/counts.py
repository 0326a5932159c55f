"""The exact counts of a launch."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from harness.results import Cost


@dataclass(frozen=True, kw_only=True, eq=False, slots=True)
class Tally:
    """What one run through a block of the IR adds. The regions inside it have their own."""

    ops: Mapping[str, int]
    instructions: Mapping[str, int]  # by pipe, without those that are issued to a pipe
    flags: int = 0
    barriers: int = 0


class Counts:
    __slots__ = ("blocks", "bytes", "issued")

    def __init__(self) -> None:
        self.blocks: dict[Tally, int] = defaultdict(int)  # how often each has run
        self.issued: dict[str, int] = defaultdict(int)  # by pipe
        self.bytes: dict[str, int] = defaultdict(int)  # by path

    def add(self, other: "Counts", times: int) -> None:
        for tally, runs in other.blocks.items():
            self.blocks[tally] += runs * times
        for pipe, count in other.issued.items():
            self.issued[pipe] += count * times
        for path, count in other.bytes.items():
            self.bytes[path] += count * times

    def cost(self, cycles: int) -> Cost:
        ops: Counter[str] = Counter()
        instructions = Counter(self.issued)
        for tally, runs in self.blocks.items():
            for name, count in tally.ops.items():
                ops[name] += count * runs
            for pipe, count in tally.instructions.items():
                instructions[pipe] += count * runs
        return Cost(
            cycles=cycles,
            instructions=_in_order(instructions),
            bytes=_in_order(self.bytes),
            flags=sum(tally.flags * runs for tally, runs in self.blocks.items()),
            barriers=sum(tally.barriers * runs for tally, runs in self.blocks.items()),
            ops=_in_order(ops),
        )


def _in_order(counts: Mapping[str, int]) -> dict[str, int]:
    return {name: count for name, count in sorted(counts.items()) if count}
