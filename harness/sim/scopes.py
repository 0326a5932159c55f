"""Inside a vector scope, a load may overtake an earlier store unless a `mem_bar` is between."""

import numpy as np

from harness.results import Kind
from harness.sim.findings import finding
from harness.sim.ir import Op
from harness.sim.layout import Footprint, Layout
from harness.sim.memory import Memory
from harness.sim.places import place
from harness.sim.races import Races

_SCALAR_OPS = ("pto.load", "pto.store")
_HINT = "put a pto.mem_bar VST_VLD between them; ptoas does unless its flags say otherwise"


class Unfenced:
    """The bytes of UB that the running vector scope has stored since its last barrier."""

    def __init__(self, races: Races) -> None:
        self.races = races
        self.stores: dict[Op, bytes] = {}  # the byte that stands for each in `marks`
        self.marks = bytearray()  # grows to the highest byte that was stored

    def clear(self) -> None:
        self.stores.clear()
        self.marks.clear()

    def store(self, op: Op, layout: Layout | int, address: int, low: int, high: int) -> None:
        marks = self.marks
        if op not in self.stores:
            if op.name in _SCALAR_OPS or len(self.stores) == 255:
                return
            self.stores[op] = bytes([len(self.stores) + 1])
        if high > len(marks):
            marks += bytes(high + 4096 - len(marks))
        if isinstance(layout, int) or layout.size == high - low:
            marks[low:high] = self.stores[op] * (high - low)
        else:
            touched = Footprint(layout, (address,)).covered(low, high)
            np.frombuffer(marks, np.uint8)[low:high][touched] = self.stores[op][0]

    def any(self, low: int, high: int) -> bool:
        found = self.marks[low:high]
        return found != bytes(len(found))

    def load(
        self, op: Op, memory: Memory, layout: Layout, address: int, low: int, high: int
    ) -> None:
        """The load may never use those bytes, so it is a suspect as in any race."""
        marks = np.frombuffer(self.marks[low:high].ljust(high - low, b"\0"), np.uint8)
        marks = marks * Footprint(layout, (address,)).covered(low, high)
        for store, mark in self.stores.items():
            racy = marks == mark[0]
            if racy.any() and op.name not in _SCALAR_OPS:
                first, last = low + np.flatnonzero(racy)[[0, -1]]
                message = (
                    f"{op} reads {place(memory, first, last + 1)}, which {store} writes in the "
                    "same vector scope, with no barrier between the two"
                )
                race = finding(Kind.RACE, message, _HINT, memory.name, op, store)
                self.races.suspect(race, (op, address, layout), racy)
