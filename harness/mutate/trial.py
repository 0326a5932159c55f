"""One mutant against the cases that reach it."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from harness.compiler import toolchain
from harness.execute.task import Phase, Workspace
from harness.fleet.runner import JobError, Runner
from harness.mutate.baseline import Baseline
from harness.mutate.jobs import Replay, Rerun, Surveyed
from harness.mutate.mutants import Mutant
from harness.results import Finding, Kind, Result, Status

_LEAST_SECONDS = 3.0
_SLOWDOWN = 20


class Outcome(StrEnum):
    CAUGHT = "caught"
    SURVIVED = "survived"
    UNJUDGED = "unjudged"  # the simulator could not run the changed program
    COMPILE_ERROR = "compile-error"
    UNCHANGED = "ir-unchanged"
    NOT_REACHED = "not-reached"


class Verdict(NamedTuple):
    outcome: Outcome
    case: str = ""
    finding: Finding | None = None
    runs: int = 0  # cases that had another program


def templates_of(folder: Path | None) -> Path:
    replaced = folder and "TileOps" in toolchain.packages_in(folder)
    return folder / "TileOps" if folder and replaced else toolchain.package_dir("TileOps")


def judge(runner: Runner, mutant: Mutant, baseline: Baseline) -> Verdict:
    if not (requests := baseline.requests_for(mutant)):
        return Verdict(Outcome.NOT_REACHED)
    cases = baseline.cases_for(requests)
    with _mutated(mutant, cases[0].task.workspace) as workspace:
        task = replace(cases[0].task, workspace=workspace)

        @cache
        def differs(request: str) -> bool:
            digest = runner.call(workspace, Replay(request), task.deadlines)
            return digest != baseline.answers[request].digest

        # All of a file's top level runs on import, so there only an effect shows that it is used.
        verdict = Verdict(Outcome.UNCHANGED if mutant.function else Outcome.NOT_REACHED)
        for case in cases:
            verdict = _next(verdict, runner, workspace, case, requests, differs)
            if verdict.outcome in (Outcome.CAUGHT, Outcome.COMPILE_ERROR):
                break
        runner.replace_worker()
    return verdict


def _next(
    so_far: Verdict,
    runner: Runner,
    workspace: Workspace,
    case: Surveyed,
    requests: set[str],
    differs: Callable[[str], bool],
) -> Verdict:
    """The verdict after one more case."""
    task = replace(case.task, workspace=workspace)
    seconds = _LEAST_SECONDS + _SLOWDOWN * case.seconds
    try:
        if not any(map(differs, sorted(case.requests & requests))):
            return so_far
        result = runner.call(workspace, Rerun(task, case.programs, seconds), task.deadlines)
    except JobError as error:
        outcome, finding = _of_lost(error)
    else:
        if result is None:
            return so_far if so_far.runs else Verdict(Outcome.UNCHANGED)
        outcome, finding = _of_result(result)
    if outcome is Outcome.SURVIVED:
        kept = so_far if so_far.outcome is Outcome.UNJUDGED else Verdict(outcome)
        return kept._replace(runs=so_far.runs + 1)
    return Verdict(outcome, task.case.id, finding, so_far.runs + 1)


def _of_result(result: Result) -> tuple[Outcome, Finding | None]:
    if result.status.well:
        return Outcome.SURVIVED, None
    outcomes = {
        Status.FAILED: Outcome.CAUGHT,
        Status.HANG: Outcome.CAUGHT,
        Status.COMPILE_ERROR: Outcome.COMPILE_ERROR,
    }
    broken = any(finding.kind == Kind.BAD_CASE for finding in result.findings)
    outcome = Outcome.UNJUDGED if broken else outcomes.get(result.status, Outcome.UNJUDGED)
    return outcome, result.findings[0]


def _of_lost(error: JobError) -> tuple[Outcome, Finding | None]:
    endless = "SIGPROF" in error.finding.message
    finding = error.finding
    if endless:
        finding = Finding(kind=Kind.TIMEOUT, message=f"no end in the {error.phase} phase")
    if error.phase is Phase.COMPILE and not error.killed:
        return Outcome.COMPILE_ERROR, finding
    return Outcome.CAUGHT if endless else Outcome.UNJUDGED, finding


@contextmanager
def _mutated(mutant: Mutant, workspace: Workspace) -> Iterator[Workspace]:
    """The same project and compiler, with a copy of the templates that has the fault."""
    given = workspace.toolchain
    with tempfile.TemporaryDirectory(prefix="pto-harness-") as name:
        folder = Path(name).resolve()
        shutil.copytree(
            templates_of(given),
            folder / "TileOps",
            ignore=shutil.ignore_patterns("__pycache__"),
            copy_function=shutil.copyfile,  # the originals may be read-only
        )
        (folder / mutant.file).write_text(mutant.text, encoding="utf-8")
        for other in given.iterdir() if given else ():
            if other.name != "TileOps":
                (folder / other.name).symlink_to(other)
        yield Workspace(workspace.root, folder)
