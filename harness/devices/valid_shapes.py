"""Checks, beside a simulated launch, that no op uses a valid shape larger than its tile."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import count

import numpy as np

from harness import sim
from harness.compiler.shape_checks import Argument, ExtentCheck, ShapePlan
from harness.compiler.source import Source
from harness.results import Finding, Kind
from harness.sim.machine.core import Core
from harness.sim.machine.faults import CannotBatchError
from harness.sim.machine.values import Scalar, signed
from harness.sim.ops.common.shape_checks import on_extent

# A kernel that was stopped may have been in a loop that is far too long to follow to its end.
_REPORTS_AFTER_A_STOP = 100_000
_translated = lru_cache(maxsize=64)(sim.load)


class _FinishedError(Exception):
    """Ends the checking program early. The arguments are its findings."""


class ShapeCheck:
    """Make it before the launch, while the buffers hold what the kernel starts with."""

    def __init__(
        self,
        plan: ShapePlan,
        source: Source,
        target: sim.Target,
        args: Sequence[sim.Buffer | sim.Inside | int | float],
        *,
        batching: bool,
    ) -> None:
        self._plan = plan
        self._source = source
        self._target = target
        self._batching = batching
        self._args = list(args)
        if plan.program:
            copy_of = cache(self._copy)  # a buffer that is passed twice stays one
            for position, arg in enumerate(args):
                if isinstance(arg, sim.Buffer):
                    self._args[position] = copy_of(arg)
                elif isinstance(arg, sim.Inside):
                    self._args[position] = replace(arg, buffer=copy_of(arg.buffer))

    def findings(self, grid: int, launched: sim.Outcome) -> tuple[Finding, ...]:
        """Those of the launch, after the first shape that is too large, which may cause them."""
        if any(each.kind == Kind.DEVICE_ERROR for each in launched.findings):
            return launched.findings  # such as the kernel's own assertion that the shape fits
        found = self._first_fault(grid, launched.completed)
        if not found:
            return launched.findings
        # The kernel is at fault even if the simulator lacks one of its ops.
        return found + tuple(each for each in launched.findings if each.kind != Kind.UNSUPPORTED)

    def _first_fault(self, grid: int, completed: bool) -> tuple[Finding, ...]:
        for check in self._plan.checks:
            numbers = [self._value(number) for number in check.numbers]
            if numbers and _exceeds(check, numbers):
                return (self._finding(check, numbers),)
        if self._plan.problem and completed:
            return (self._unchecked(self._plan.problem),)
        if self._plan.program:
            return self._run(grid, completed)
        return ()

    def _copy(self, buffer: sim.Buffer) -> sim.Buffer:
        if self._plan.uses_memory:
            return replace(buffer, data=buffer.data.copy())
        return replace(buffer, data=np.empty(0, buffer.data.dtype), undefined=None, where=None)

    def _value(self, number: int | Argument) -> int:
        if isinstance(number, int):
            return number
        given = self._args[number.position]
        assert not isinstance(given, sim.Buffer | sim.Inside)
        return int(signed(int(given), number.bits))

    def _run(self, grid: int, completed: bool) -> tuple[Finding, ...]:
        reports = count()

        def on_report(core: Core, number: int, numbers: Sequence[Scalar]) -> None:
            check = self._plan.checks[number]
            if _exceeds(check, numbers):
                if core.batch:  # its values are guesses until it has ended
                    raise CannotBatchError
                raise _FinishedError(self._finding(check, numbers, core.id.name))
            if not completed and next(reports) > _REPORTS_AFTER_A_STOP:
                raise _FinishedError

        token = on_extent.set(on_report)
        try:
            program = _translated(self._plan.program, self._source.entry, self._target)
            outcome = sim.run(program, self._args, grid=grid, batching=self._batching)
        except _FinishedError as finished:
            return finished.args
        finally:
            on_extent.reset(token)
        if completed and not outcome.completed:
            return (self._unchecked(outcome.findings[0].message),)
        return ()

    def _finding(self, check: ExtentCheck, numbers: Sequence[int], core: str = "") -> Finding:
        from harness.compiler import locations  # only a failure needs it

        valid, *offsets = numbers
        extent = check.shape[check.axis]
        tile = f"a tile of {'x'.join(map(str, check.shape))}"
        start = ""
        hint = f"make the tile larger, or work in steps of at most {extent} on that axis"
        if offsets:
            tile = f"a subview of {tile}"
            start = f" from index {sum(offsets)}"
            hint = "check the subview's offset, and trim its valid shape at the end of the tile"
        message = (
            f"{check.op} uses {tile}: on axis {check.axis} the valid extent is {valid}{start}, "
            f"but the tile's extent is {extent}"
        )
        if core:
            message += f", on {core}"
        place = locations.place_of(self._source, check.line, check.op)
        return Finding(
            kind=Kind.OUT_OF_BOUNDS, message=message, hint=hint, op=check.op, source=place
        )

    def _unchecked(self, why: str) -> Finding:
        return Finding(
            kind=Kind.UNSUPPORTED,
            message="the simulator cannot check this kernel's valid shapes against their tiles",
            detail=f"A copy of the kernel that reports its valid shapes fails: {why}",
            source=self._source.place,
        )


def _exceeds(check: ExtentCheck, numbers: Sequence[Scalar]) -> bool:
    valid, *offsets = numbers
    start = sum(offsets)
    outside = (start < 0) | (start + valid > check.shape[check.axis])
    # An empty extent touches nothing, and a negative one is a bad field of the op that takes it.
    return bool(np.count_nonzero((valid > 0) & outside))
