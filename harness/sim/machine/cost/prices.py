"""How long an op takes and what it moves, worked out from the bytes that it has touched."""

import math
from collections import Counter
from typing import NamedTuple

from harness.sim.ir import Op
from harness.sim.machine.accesses import Touched
from harness.sim.machine.layout import Layout, as_layout
from harness.sim.machine.target import Target

_MOST_KEPT = 4096  # a gather has another layout each time
_WORD_BYTES = 4


class Price(NamedTuple):
    busy: int  # cycles until its pipe can start the next op
    latency: int  # cycles from then until it is complete
    moved: tuple[tuple[str, int], ...] = ()  # bytes, by path


class Prices:
    """Of one launch. A loop asks for the same few again and again."""

    def __init__(self, target: Target) -> None:
        self._latencies = target.latencies
        self._block_bytes = target.block_bytes
        self._known: dict[object, Price] = {}

    def of(self, pipe: str, op: Op, touched: Touched) -> Price:
        key = pipe, op, *touched, *map(len, touched.values())
        price = self._known.get(key)
        if price is None:
            if len(self._known) > _MOST_KEPT:
                self._known.clear()
            price = self._known[key] = self._work_out(pipe, op, touched)
        return price

    def of_scalar_accesses(self, touched: Touched) -> int:
        """A tile op that runs on the scalar pipe goes through its tiles word by word."""
        words = 0
        for (_, _, _, layout), addresses in touched.items():
            size = layout if isinstance(layout, int) else _run_count(layout) * layout.size
            words += math.ceil(size / _WORD_BYTES) * len(addresses)
        return words * self._latencies.scalar_access

    def _work_out(self, pipe: str, op: Op, touched: Touched) -> Price:
        if pipe == "M":  # a product states its own cycles
            return Price(0, self._latencies.product_latency)
        if pipe == "V":
            return self._on_vector_unit(op, touched)
        return self._transfer(touched)

    def _on_vector_unit(self, op: Op, touched: Touched) -> Price:
        """The largest operand decides. Sources are read side by side; results one by one."""
        latencies = self._latencies
        rate = latencies.tile_ops.get(op.name, latencies.other_tile_op)
        busy = 1.0
        for (_, _, mode, key), addresses in touched.items():
            layout = as_layout(key)
            runs, size = _longest_runs(layout)
            if layout.listed:
                runs, size = 1, runs * size
            repeats = runs * math.ceil(size / latencies.repeat_bytes)
            cycles = repeats * rate.per_repeat + math.prod(layout.counts) * rate.per_row
            if mode != "reads":
                cycles *= len(addresses)
            busy = max(busy, cycles)
        read, written = _bytes_by_space(touched)
        moved = ("GM>V", read["gm"]), ("V>GM", written["gm"])
        return Price(math.ceil(busy), rate.latency, tuple(each for each in moved if each[1]))

    def _transfer(self, touched: Touched) -> Price:
        """Bytes are counted in GM, or else where they arrive. Small operands do not count."""
        latencies = self._latencies
        read, written = _bytes_by_space(touched)
        if not written:
            return Price(latencies.transfer_start, 0)
        [(destination, size)] = written.most_common(1)
        source = max(read, key=lambda space: (space != destination, read[space]), default="")
        side = destination, False
        if source == "gm":
            side, size = (source, True), read[source]
        name = f"{source}>{destination}".upper()
        path = latencies.paths.get(name, latencies.other_path)
        blocks = 0  # a run takes whole blocks, however short it is
        for (_, memory, mode, layout), addresses in touched.items():
            if (memory.space, mode == "reads") == side:
                runs, run_size = _longest_runs(as_layout(layout))
                blocks += len(addresses) * runs * math.ceil(run_size / self._block_bytes)
        cycles = math.ceil(blocks * self._block_bytes / path.bytes_per_cycle)
        moved = ((name, size),) if source else ()  # a fill has no source
        return Price(latencies.transfer_start + cycles, path.latency, moved)


def _bytes_by_space(touched: Touched) -> tuple[Counter[str], Counter[str]]:
    """Those that are read, and those that are written."""
    read: Counter[str] = Counter()
    written: Counter[str] = Counter()
    for (_, memory, mode, key), addresses in touched.items():
        layout = as_layout(key)
        side = read if mode == "reads" else written
        side[memory.space] += len(addresses) * _run_count(layout) * layout.size
    return read, written


def _run_count(layout: Layout) -> int:
    if layout.listed:
        return len(layout.offsets())
    return math.prod(layout.counts)


def _longest_runs(layout: Layout) -> tuple[int, int]:
    """How many there are and their size, once runs that follow each other are joined."""
    runs, size = _run_count(layout), layout.size
    for stride, count in sorted(zip(layout.strides, layout.counts, strict=True)):
        if stride == size:
            runs, size = runs // count, size * count
    return runs, size
