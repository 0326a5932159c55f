"""The size, direction and contents of each buffer of a kernel."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Literal

from harness import sim
from harness.catalog.arrays import Array, DType
from harness.catalog.launch import MAX_BYTES, Operand, Out, Scratch
from harness.check.kernels.choosing import Choice
from harness.check.kernels.contents import Contents, FromFile, Indexes, Seeded, Shape
from harness.check.kernels.given import refusal
from harness.check.kernels.reading import Kernel
from harness.check.kernels.survey import BufferUse, KernelSurvey
from harness.check.settings import Settings
from harness.devices.simulated import LoweredProgram
from harness.results import Kind
from harness.sim.machine.layout import extent

Role = Literal["in", "out", "inout", "scratch"]
_TRIAL_BYTES = (1 << 20, 1 << 24, 1 << 28)  # of a buffer whose size only a run can tell
_UNUSED_SHAPE = (64,)
_GATHERED = 8  # indexes that fit the smallest tile
# Half of all signed values would give these NaN, or no defined result.
_NEED_POSITIVE = ("sqrt", "log", "vln", "pow", "tshl", "tshr", "vshl", "vshr")
_DIRECTIONS = {"in": "input", "out": "output", "inout": "input and output", "scratch": "scratch"}
_SIZED_BY = {
    "user": "as given",
    "views": "as its views declare",
    "accesses": "as far as the kernel reaches",
    "nothing": "as a guess",
}


@dataclass(frozen=True)
class BufferPlan:
    name: str
    dtype: DType
    shape: Shape
    sized_by: Literal["user", "views", "accesses", "nothing"]
    role: Role
    contents: Contents

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def has_contents(self) -> bool:
        return self.role in ("in", "inout")

    def operand(self) -> Operand:
        if self.has_contents:
            return Operand(self.name, self.contents.array(self.shape, self.dtype), self.role)
        kind = Out if self.role == "out" else Scratch
        return kind(self.name, self.shape, self.dtype)

    def __str__(self) -> str:
        size = f"{self.dtype}{list(self.shape)} {_SIZED_BY[self.sized_by]}"
        contents = f", {self.contents.words(self.dtype)}" if self.has_contents else ""
        return f"{self.name}: {_DIRECTIONS[self.role]}, {size}{contents}"


class _BufferAccesses(sim.Listener):
    """By the name of the buffer."""

    def __init__(self) -> None:
        self.ends: dict[str, int] = defaultdict(int)
        self.modes: dict[str, set[str]] = defaultdict(set)

    def on_accesses(self, pipe: sim.Pipe, regions: Sequence[sim.Region]) -> None:
        for region in regions:
            if region.space == "gm":
                end = region.address + extent(region.layout)[1]
                self.ends[region.memory] = max(self.ends[region.memory], end)
                self.modes[region.memory].add(region.mode)


class BufferPlanner:
    """A view decides its buffer's size, so an access past the view's end is still a fault."""

    def __init__(
        self, kernel: Kernel, settings: Settings, inputs: dict[str, Array], choice: Choice
    ) -> None:
        self._kernel, self._settings, self._inputs, self._choice = kernel, settings, inputs, choice

    def plan(
        self, survey: KernelSurvey, program: LoweredProgram, *, trust: bool
    ) -> list[BufferPlan]:
        """Where the survey does not tell all, or has no `trust`, the kernel runs once for that."""
        names = [name for name, held in self._kernel.types.items() if held.kind == "ptr"]
        plans = [self._surveyed(name, survey) for name in names]
        for plan in plans:
            if plan.nbytes > MAX_BYTES:
                size = f"{plan.name} has {plan.nbytes:,} bytes; the limit is {MAX_BYTES:,}"
                raise refusal(self._kernel, size, f"pass --shape {plan.name}=N, or other --scalar")
        uses = survey.buffers.values()
        if trust and not any(map(_needs_trial, uses)):
            return plans
        return self._after_trial(plans, survey, program)

    def _surveyed(self, name: str, survey: KernelSurvey) -> BufferPlan:
        use, dtype = survey.buffers[name], self._kernel.types[name].dtype
        plan = BufferPlan(
            name=name,
            dtype=dtype,
            shape=use.shape or (-(-use.declared // dtype.itemsize),),
            sized_by="views",
            role=self._role(name, use),
            contents=self._contents(name, dtype),
        )
        if name in self._settings.shapes:
            return replace(plan, shape=self._settings.shapes[name], sized_by="user")
        if name in self._inputs:
            given = self._inputs[name]
            if given.ndim == 1 and given.nbytes == plan.nbytes:
                return replace(plan, sized_by="user")
            return replace(plan, shape=given.shape, sized_by="user")
        if not use.declared:
            return replace(plan, shape=_UNUSED_SHAPE, sized_by="nothing")
        return plan

    def _role(self, name: str, use: BufferUse) -> Role:
        if use.ring or name in self._settings.scratch:
            return "scratch"
        if not use.written:
            return "in"
        return "inout" if use.read or name in self._inputs else "out"

    def _contents(self, name: str, dtype: DType) -> Contents:
        kernel = self._kernel
        if name in self._inputs:
            return FromFile(self._settings.inputs[name], self._inputs[name])
        if name in self._choice.indexes:
            return self._choice.indexes[name]
        if (
            kernel.types[name].is_integer
            and dtype.itemsize > 1
            and kernel.uses("gather", "scatter")
        ):
            # A scatter must not get one index twice.
            most = min(Indexes.LONGEST, (1 << 8 * dtype.itemsize - 1) - 1)
            return Indexes(0, most if kernel.uses("scatter") else _GATHERED)
        seed = (self._settings.seed, kernel.names.index(name))
        return Seeded(seed, signed=not kernel.uses(*_NEED_POSITIVE))

    def _after_trial(
        self, plans: list[BufferPlan], survey: KernelSurvey, program: LoweredProgram
    ) -> list[BufferPlan]:
        open_sizes = {plan.name for plan in plans if _has_open_size(plan, survey)}
        for room in _TRIAL_BYTES:
            roomy = [_at_least(plan, room) if plan.name in open_sizes else plan for plan in plans]
            accesses, outcome = self._trial(roomy, program)
            fault = outcome.findings[0] if not outcome.completed else None
            too_small = fault and fault.kind == Kind.OUT_OF_BOUNDS and fault.buffer in open_sizes
            if not (too_small and fault and "past the end" in fault.message):
                break
        settled = []
        for plan, tried in zip(plans, roomy, strict=True):
            modes, use = accesses.modes[plan.name], survey.buffers[plan.name]
            use = replace(use, read=bool(modes - {"writes"}), written=bool(modes - {"reads"}))
            if not outcome.completed:  # the same fault must end the real run
                plan, use = tried, replace(use, read=True, written=True)
            elif plan.name in open_sizes and accesses.ends[plan.name] > use.declared:
                plan = replace(plan, shape=(0,))
                plan = replace(_at_least(plan, accesses.ends[plan.name]), sized_by="accesses")
            settled.append(replace(plan, role=self._role(plan.name, use)))
        return settled

    def _trial(
        self, plans: list[BufferPlan], program: LoweredProgram
    ) -> tuple[_BufferAccesses, sim.Outcome]:
        values: dict[str, sim.Buffer | int | float] = dict(self._choice.scalars)
        for plan in plans:
            data = plan.contents.array(plan.shape, plan.dtype)
            if isinstance(plan.contents, FromFile):
                data = data.copy()
            # An input costs the least. A store to one is heard all the same, and goes to a copy.
            values[plan.name] = sim.Buffer(plan.name, data, "in" if plan.role == "in" else "inout")
        accesses, args = _BufferAccesses(), [values[name] for name in self._kernel.names]
        return accesses, program.simulate(args, self._choice.grid, accesses)


def _needs_trial(use: BufferUse) -> bool:
    # The survey takes indexes for constant.
    return use.raw or use.unknown or use.moves or (use.indexes and use.written)


def _has_open_size(plan: BufferPlan, survey: KernelSurvey) -> bool:
    use = survey.buffers[plan.name]
    if plan.sized_by == "views":  # a sample may have missed the furthest view
        return use.unknown or (use.moves and survey.sampled)
    return plan.sized_by == "nothing"


def _at_least(plan: BufferPlan, nbytes: int) -> BufferPlan:
    if plan.nbytes >= nbytes:
        return plan
    return replace(plan, shape=(-(-nbytes // plan.dtype.itemsize),), sized_by="nothing")
