"""Compile cases at a commit, on a CPU, to learn whether a device must see them at all."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from harness.bisect.notebook import Sighting
from harness.devices.spec import DeviceSpec
from harness.errors import CaseError
from harness.execute.task import Phase, Task
from harness.execute.verdict import result_of
from harness.fleet.jobs import ListCases
from harness.fleet.pool import undisturbed
from harness.fleet.runner import JobError, Runner
from harness.paths import cache_dir, write_atomically
from harness.results import Result, Status

if TYPE_CHECKING:
    from harness.execute.bench import Bench


def examine(runner: Runner, commit: str, task: Task, device: DeviceSpec) -> Sighting:
    """Raises `CannotJudgeError` if the commit's compiler does not load."""
    case = task.case
    alone = Sighting(commit=commit, case=case.id, sample=f"{case.id} {commit}", exact=False)
    if not case.name:
        return replace(alone, exact=True, early=_importing(runner, task))
    result = undisturbed(runner, replace(task, compile_only=True), device)
    if result.status is not Status.SKIPPED or not result.tolerance:  # it made no launch
        return replace(alone, exact=True, early=result)
    if result.program:
        with suppress(JobError):
            launch, listing = runner.call(task.workspace, _Describe(task, device), task.deadlines)
            shared = f"{case.id} {result.program} {result.tolerance} {launch}"
            sample = shared if launch else alone.sample
            return replace(alone, sample=sample, exact=device.simulated, listing=listing)
    return alone


def read_listing(name: str) -> list[str]:
    path = _listing_path(name)
    return path.read_text(encoding="utf-8").splitlines() if path.is_file() else []


def _listing_path(name: str) -> Path:
    return cache_dir("bisect/listings") / name


def _importing(runner: Runner, task: Task) -> Result:
    """A case file that fails to import at the bad end is followed as one case."""
    try:
        listed = runner.call(task.workspace, ListCases(task.case.file), task.deadlines)
        problems = [case.problem for case in listed if case.problem and not case.name]
    except JobError as error:
        problems = [error.finding]
    return result_of(task.case, Status.FAILED if problems else Status.PASSED, *problems)


@dataclass(frozen=True)
class _Describe:
    """Gives what besides the program decides a verdict, and the name of the program's listing.

    The first is empty for a case with a check of its own, which may launch further programs.
    """

    task: Task
    device: DeviceSpec

    def __call__(self, bench: "Bench") -> tuple[str, str]:
        from harness.bisect.listing import normalised
        from harness.compiler.lowering import lower
        from harness.goldens.store import inputs_digest

        launch = bench.launch(self.task.case, self.device.arch)
        given = f"{inputs_digest(launch)} {launch.grid} {self.task.case.known}"
        if self.task.live and launch.reference is not None:  # it may follow the history too
            with suppress(CaseError):  # the run will say so
                given += bench.reference(self.task.case, launch).digest
        bench.enter(Phase.COMPILE)
        source, name = bench.traced(self.task.case, launch, self.device.arch), ""
        with suppress(CaseError):  # a card's build takes another way through the compiler
            lowered = lower(source, source.backend)
            if not _listing_path(name := lowered.digest).exists():
                vpto = source.backend == "vpto"
                text = "\n".join(normalised(lowered.text)) if vpto else lowered.text
                write_atomically(_listing_path(name), text.encode())
        return "" if launch.check else hashlib.sha256(given.encode()).hexdigest(), name
