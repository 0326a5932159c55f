"""Judge a case by the check that its suite brings, in place of a golden.

Such a case does not say which buffers are outputs, nor which bytes count. Both are learnt by
asking the check again about altered results.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from harness.catalog.arrays import Array, bits
from harness.catalog.launch import CheckResult, Launch, Operand, PtoFile, Results
from harness.devices.guarded import Guarded
from harness.devices.protocol import DeviceArgument, Execution
from harness.execute import judge
from harness.results import Finding, Kind

# Every bit flipped; a huge number in every type; NaN or -1; zero.
_ALTERATIONS: tuple[Callable[[Array], Array | int], ...] = (
    np.invert,
    lambda _: 0x7B,
    lambda _: 0xFF,
    lambda _: 0,
)
_NO_EFFECT = Finding(
    kind=Kind.UNWRITTEN_OUTPUT,
    message="the kernel changed no buffer: the suite's check passes on what they held before",
    hint="if the kernel is right, fill its output with other values than the expected ones",
)
Place = tuple[int, int]  # the number of a launch, and of one of its arguments


@dataclass(frozen=True)
class FinishedLaunch:
    """One launch that has run."""

    args: list[DeviceArgument]
    execution: Execution

    @property
    def buffers(self) -> dict[int, Guarded]:
        firsts = {self.args.index(arg): arg for arg in self.args}
        return {place: arg for place, arg in firsts.items() if isinstance(arg, Guarded)}


class SuiteRun:
    """The launches of one case, and what its check makes of them."""

    def __init__(self, check: Callable[[Results], Launch | CheckResult]) -> None:
        self._check = check
        self._steps: list[FinishedLaunch] = []
        self._buffers: dict[Place, Guarded] = {}
        self._verdict: CheckResult | None = None  # stays None if a launch does not complete

    def advance(self, step: FinishedLaunch) -> Launch | None:
        """Take in a launch, and give the next one if there is any."""
        self._buffers |= {(len(self._steps), i): buffer for i, buffer in step.buffers.items()}
        self._steps.append(step)
        answer = self._ask({}) if step.execution.completed else None
        if isinstance(answer, Launch):
            return answer
        self._verdict = answer
        return None

    def outputs(self) -> dict[str, Array]:
        """What the check has read, if none of it may differ from run to run."""
        if any(step.execution.undefined for step in self._steps):
            return {}
        return {str(place): self._buffers[place].data for place in self._read()}

    def findings(self) -> list[Finding]:
        found = [f for number in range(len(self._steps)) for f in self._of_launch(number)]
        if self._verdict is None:
            return found
        if self._verdict.failure is not None:
            return [*found, self._rejection(self._verdict.failure)]
        everything = {place: np.ones(b.data.nbytes, bool) for place, b in self._buffers.items()}
        if not self._matters(everything):
            return [*found, _proves_nothing(self._verdict)]
        if not found and not any(buffer.changed().any() for buffer in self._buffers.values()):
            return [_NO_EFFECT]
        return found

    def _of_launch(self, number: int) -> Iterator[Finding]:
        execution = self._steps[number].execution
        buffers = {place: b for place, b in self._buffers.items() if place[0] == number}
        harmless = {
            buffer.operand.name
            for place, buffer in buffers.items()
            if (undefined := execution.undefined.get(buffer.operand.name)) is not None
            and self._ignored(place, undefined)
        }
        for finding in execution.findings:
            if finding.kind != Kind.UNINITIALISED_READ or finding.buffer not in harmless:
                yield finding
        said = {(finding.kind, finding.buffer) for finding in execution.findings}
        for place, buffer in buffers.items() if execution.completed else ():
            yield from (f for f in self._of_buffer(place, buffer) if (f.kind, f.buffer) not in said)

    def _of_buffer(self, place: Place, buffer: Guarded) -> Iterator[Finding]:
        name, changed = buffer.operand.name, buffer.changed()
        yield from judge.overrun(buffer, np.zeros(changed.shape, bool))
        if self._verdict is None or self._used_again(place):
            return
        if buffer.operand.role == "out":
            # A written element may equal the poison, but only the simulator can tell which.
            undefined = self._steps[place[0]].execution.undefined.get(name)
            unwritten = ~changed & (not changed.any())
            if undefined is not None:
                unwritten = ~changed & undefined[:: buffer.data.itemsize]
            if unwritten.any() and not self._ignored(place, unwritten.repeat(buffer.data.itemsize)):
                yield judge.flagged(Kind.UNWRITTEN_OUTPUT, name, unwritten, "were never written")
        elif changed.any() and not self._verdict.failure and self._is_input(place):
            what = "were changed, but it holds input and is never read back"
            yield judge.flagged(Kind.INPUT_MODIFIED, name, changed, what)

    def _is_input(self, place: Place) -> bool:
        """A buffer that starts out as one value throughout is taken for a workspace."""
        initial = bits(self._buffers[place].initial)
        return place not in self._read() and bool(initial.min() != initial.max())

    def _ignored(self, place: Place, undefined: Array) -> bool:
        """Whether the verdict is the same whatever these bytes hold."""
        if self._verdict is None or self._used_again(place):
            return False
        if place not in self._read():
            return True
        return self._verdict.failure is None and not self._matters({place: undefined})

    def _used_again(self, place: Place) -> bool:
        name = self._buffers[place].operand.name
        return any(at[0] > place[0] and b.operand.name == name for at, b in self._buffers.items())

    def _read(self) -> frozenset[Place]:
        return self._verdict.read & set(self._buffers) if self._verdict else frozenset()

    def _matters(self, marked: Mapping[Place, Array]) -> bool:
        """Whether a check that passes stops doing so when the marked bytes hold something else."""
        for alter in _ALTERATIONS:
            altered = {
                place: np.where(mask, alter(raw := _raw(self._buffers[place])), raw)
                for place, mask in marked.items()
            }
            try:
                with np.errstate(all="ignore"):
                    answer = self._ask(altered)
            except BaseException:  # however a check says no
                return True
            if not isinstance(answer, CheckResult) or answer.failure is not None:
                return True
        return False

    def _ask(self, altered: Mapping[Place, Array]) -> Launch | CheckResult:
        results: list[dict[int, Array]] = [{} for _ in self._steps]
        for place, buffer in self._buffers.items():
            results[place[0]][place[1]] = altered.get(place, _raw(buffer))
        return self._check(results)

    def _rejection(self, failure: str) -> Finding:
        lines = [line.strip() for line in failure.splitlines() if line.strip()]
        names = {self._buffers[place].operand.name for place in self._read()}
        assert self._verdict is not None
        return Finding(
            kind=Kind.MISMATCH,
            message=f"the suite's check fails: {'; '.join(lines[:3])}"[:400],
            detail=f"{failure}\n{self._verdict.output}".strip()[:8000],
            buffer=names.pop() if len(names) == 1 else "",
        )


def later_launches(launch: Launch) -> Iterator[Launch]:
    """Those that follow if no kernel changes anything. A card needs them built beforehand."""
    results: list[dict[int, Array]] = []
    while launch.check is not None and isinstance(launch.kernel, PtoFile):
        buffers = {i: arg.data for i, arg in enumerate(launch.args) if isinstance(arg, Operand)}
        results.append(buffers)
        try:
            following = launch.check(results)
        except Exception:  # the real run will say
            return
        if not isinstance(following, Launch):
            return
        yield (launch := following)


def _raw(buffer: Guarded) -> Array:
    return buffer.data.reshape(-1).view(np.uint8)


def _proves_nothing(verdict: CheckResult) -> Finding:
    return Finding(
        kind=Kind.BAD_CASE,
        message="the suite's check also passes when every output is garbage, so it proves nothing",
        hint="make it raise, or exit with a code other than 0, when an output is wrong",
        detail=verdict.output[:8000],
    )
