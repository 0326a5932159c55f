"""What a core is doing now."""

from collections import defaultdict

from harness.sim.ir import Op
from harness.sim.machine.accesses import Touched
from harness.sim.machine.pipes import Pipe
from harness.sim.machine.scopes import Scope


class CurrentWork:
    """The parts of a core share it, so that none of them has to know the core."""

    __slots__ = ("before_barrier", "busy", "op", "pipe", "scope", "stages", "touched")

    def __init__(self, op: Op, pipe: Pipe) -> None:
        self.op = op
        self.pipe = pipe
        self.scope: Scope | None = None  # the vector scope that the op is in
        self.busy = 0.0  # cycles, of an op whose accesses do not tell how long it takes
        self.touched: Touched = defaultdict(list)  # not yet checked for races
        self.before_barrier: Touched | None = None  # what the op touched before its own barriers
        self.stages: list[Touched] | None = None  # if a list, it keeps all that is taken

    def take_touched(self) -> Touched:
        touched = self.touched
        self.touched = defaultdict(list)
        if self.stages is not None:
            self.stages.append(touched)
        return touched

    def note_barrier(self) -> None:
        self.before_barrier = self.all_touched()

    def all_touched(self) -> Touched:
        """By the running op, on both sides of the barriers inside it."""
        if self.before_barrier is None:
            return self.touched
        both, self.before_barrier = dict(self.before_barrier), None
        for site, addresses in self.touched.items():
            both[site] = both.get(site, []) + addresses
        return both
