"""Chooses the scalars, the grid and the indexes that the user has not given.

It starts from usual values. It then changes one at a time, while that lets more of the kernel run,
or lets more of its numbers agree.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import prod

from harness.catalog.arrays import Array
from harness.check.kernels.contents import Indexes
from harness.check.kernels.dependence import GRID, GRID_OPS, Dependence
from harness.check.kernels.reading import Kernel
from harness.check.kernels.survey import AXIS, GIVEN_SIZE, VALID_SHAPE, KernelSurvey
from harness.check.kernels.surveying import Surveyor
from harness.check.settings import Settings
from harness.sim.ir import Op
from harness.sim.types import Type

# PyPTO's runtime passes these. One block stands for all.
BLOCK_OF_PYPTO = {"__pypto_spmd_block_idx": 0, "__pypto_spmd_block_num": 1}
_USUAL_AMOUNT = 64
_USUAL_FLOAT = 0.75
_USUAL_GRID = 2  # the fewest blocks that can race
_OTHER_NUMBERS = (16, 32, 8, 4, 2, 1, 0, 128, 256, 1024, 4096, 67)
_OTHER_GRIDS = (1, 4, 8)
_FEW_BYTES = 1 << 24
_MOST_STEPS = 2_000_000  # of all surveys together: a count, so that every machine chooses alike


@dataclass(frozen=True)
class Choice:
    scalars: dict[str, int | float]
    grid: int
    indexes: dict[str, Indexes] = field(default_factory=dict)  # the contents of these buffers
    is_trimmed_tail: bool = False  # it has a tail only in sizes to which the kernel trims its tiles


class Chooser:
    def __init__(self, kernel: Kernel, settings: Settings, inputs: dict[str, Array]) -> None:
        self._kernel, self._inputs = kernel, inputs
        self._dependence = Dependence(kernel)
        counts = {name: prod(shape) for name, shape in settings.shapes.items()}
        counts |= {name: data.size for name, data in inputs.items()}
        self._surveyor = Surveyor(kernel, self._load, counts)
        self._steps = 0
        self._tried = self._start = self._usual(settings)
        used = {value for op in kernel.ops for value in op.inputs}
        self.used = {name for value, name in kernel.arguments.items() if value in used}
        integers = [name for name, held in kernel.types.items() if held.kind == "int"]
        # What is assumed, and can change what the kernel does:
        self.free = [name for name in integers if name in self.used - settings.scalars.keys()]
        self.free += self._start.indexes
        if settings.grid is None and kernel.uses(*GRID_OPS):
            self.free.append(GRID)

    def choices(self) -> Iterator[tuple[Choice, KernelSurvey]]:
        """The best one. Then tails: in the sizes that the kernel trims to, and in all."""
        choice, survey = self._start, self._survey(self._start)
        while better := self._better(choice, survey):
            choice, survey = better
        yield choice, self._completed(choice, survey)
        trimmed = self._dependence.trimmed()
        for is_trimmed in (True, False):
            names = [name for name in self.free if (name in trimmed) == is_trimmed]
            # To trim a tile and not its view is the very fault that the first tail looks for.
            allowed = (AXIS, VALID_SHAPE) if is_trimmed else (AXIS,)
            tail, survey = self._with_tail(choice, survey, names, allowed)
            if tail != choice:
                choice = replace(tail, is_trimmed_tail=is_trimmed)
                yield choice, self._completed(choice, survey)

    def unreached(self, survey: KernelSurvey) -> list[Op]:
        """The ops on data that do not run, though they might with other scalars or indexes."""
        return list(filter(self.deciding, self._missed(survey)))

    def deciding(self, op: Op) -> set[str]:
        return self._dependence.deciding(op)

    def _completed(self, choice: Choice, survey: KernelSurvey) -> KernelSurvey:
        if survey.sampled and self.unreached(survey):
            return self._survey(choice, sample=False)
        return survey

    def _with_tail(
        self, choice: Choice, survey: KernelSurvey, names: list[str], allowed: tuple[str, ...]
    ) -> tuple[Choice, KernelSurvey]:
        """Each size is one less, unless that gives a new misfit that is not `allowed`."""
        offsets = self._dependence.offsets()
        for name in names:
            size = choice.scalars.get(name, 0)
            if name in offsets or size < 2 or size % 2:
                continue
            other = replace(choice, scalars=choice.scalars | {name: size - 1})
            found = self._survey(other)
            new = found.misfits.keys() - survey.misfits.keys()
            if found.may_store and all(what.startswith(allowed) for _, what in new):
                choice, survey = other, found
        return choice, survey

    def _usual(self, settings: Settings) -> Choice:
        kernel, offsets = self._kernel, self._dependence.offsets()
        scalars: dict[str, int | float] = {}
        for name, held in kernel.types.items():
            if held.kind == "float":
                scalars[name] = float(settings.scalars.get(name, _USUAL_FLOAT))
            elif held.kind == "int":
                usual = 0 if name in offsets else min(_USUAL_AMOUNT, _largest(held))
                scalars[name] = settings.scalars.get(name, BLOCK_OF_PYPTO.get(name, usual))
        grid = settings.grid or (_USUAL_GRID if kernel.uses(*GRID_OPS) else 1)
        named = self._dependence.index_buffers() - self._inputs.keys() - set(settings.scratch)
        indexes = {
            name: Indexes(0, min(Indexes.LONGEST, _largest(held)))
            for name, held in kernel.types.items()
            if name in named and held.is_integer
        }
        return Choice(scalars, grid, indexes)

    def _load(self, buffer: str, index: int) -> int | None:
        if buffer in self._tried.indexes:
            return self._tried.indexes[buffer].at(index)
        given = self._inputs.get(buffer)
        if given is None or given.dtype.kind not in "iu" or not 0 <= index < given.size:
            return None
        return int(given.reshape(-1).view(f"i{given.itemsize}")[index])

    def _survey(self, choice: Choice, *, sample: bool = True) -> KernelSurvey:
        self._tried = choice
        survey = self._surveyor.survey(choice.scalars, choice.grid, sample=sample)
        self._steps += survey.steps
        return survey

    def _missed(self, survey: KernelSurvey) -> list[Op]:
        return [op for op in self._dependence.data_ops if op not in survey.reached]

    def _faults(self, survey: KernelSurvey) -> tuple[int, ...]:
        """The worst kind first. No loop or tile may be left empty to make the numbers agree."""
        missed, around = self._missed(survey), self._dependence.around
        empty = sum(not survey.empty.isdisjoint([op, *around(op)]) for op in missed)
        distance = sum(misfit.distance for misfit in survey.misfits.values())
        sizes = sum(what == GIVEN_SIZE for _, what in survey.misfits)
        return sizes, not survey.may_store, empty, len(survey.misfits), len(missed), distance

    def _better(self, choice: Choice, survey: KernelSurvey) -> tuple[Choice, KernelSurvey] | None:
        """One that needs much larger buffers is the last resort."""
        best, now = None, self._faults(survey)
        least: tuple[int, ...] = ()
        if not any(now) or self._steps > _MOST_STEPS:
            return None
        for other in self._others(choice, survey):
            found = self._survey(other)
            faults = self._faults(found)
            rank = (found.declared > survey.declared + _FEW_BYTES, *faults)
            if faults < now and (best is None or rank < least):
                best, least = (other, found), rank
            if self._steps > _MOST_STEPS or not any(rank):
                break
        return best

    def _others(self, choice: Choice, survey: KernelSurvey) -> Iterator[Choice]:
        """Each differs in one thing that bears on a fault."""
        wanted: dict[str, list[int]] = {}
        for (op, _), misfit in survey.misfits.items():
            for name in self._dependence.behind(misfit.values) | self.deciding(op):
                wanted.setdefault(name, []).extend(misfit.wanted)
        missed = self._missed(survey)
        extents = self._dependence.behind(value for op in missed for value in op.inputs)
        for name in extents.union(*map(self.deciding, missed)):
            wanted.setdefault(name, [])
        for name in (name for name in self.free if name in wanted):
            if name == GRID:
                yield from (replace(choice, grid=grid) for grid in _OTHER_GRIDS)
                continue
            numbers = [*list(dict.fromkeys(wanted[name]))[:4], *_OTHER_NUMBERS]
            largest = _largest(self._kernel.types[name])
            for number in (each for each in dict.fromkeys(numbers) if 0 <= each <= largest):
                if name in choice.scalars:
                    yield replace(choice, scalars=choice.scalars | {name: number})
                    continue
                now = choice.indexes[name]
                for other in (Indexes(number, now.period), Indexes(now.first, max(number, 1))):
                    if other.first + other.period <= largest:
                        yield replace(choice, indexes=choice.indexes | {name: other})


def _largest(held: Type) -> int:
    return max((1 << held.bits - 1) - 1, 1)
