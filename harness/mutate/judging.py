"""One mutant against the cases that reach it."""

import json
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


class MutantOutcome(StrEnum):
    CAUGHT = "caught"
    SURVIVED = "survived"
    UNJUDGED = "unjudged"  # the simulator could not run the changed program
    COMPILE_ERROR = "compile-error"
    UNCHANGED = "ir-unchanged"
    NOT_REACHED = "not-reached"


class MutantVerdict(NamedTuple):
    outcome: MutantOutcome
    case: str = ""
    finding: Finding | None = None
    runs: int = 0  # cases that had another program
    blame: str = ""  # what that case says of the fault
    tile_op: str = ""
    template: str = ""
    named: bool = False  # it blames the compiler, and an op whose template the mutant changes
    # Only for mutants of passes:
    departure: str = ""  # how the meaning of a launch has changed, if it has
    example: str = ""  # a case, and the diff of its program


def templates_of(folder: Path | None) -> Path:
    replaced = folder and "TileOps" in toolchain.packages_in(folder)
    return folder / "TileOps" if folder and replaced else toolchain.package_dir("TileOps")


def judge(runner: Runner, mutant: Mutant, baseline: Baseline) -> MutantVerdict:
    if not (requests := baseline.requests_for(mutant)):
        return MutantVerdict(MutantOutcome.NOT_REACHED)
    cases = baseline.cases_for(requests)
    with _mutated(mutant, cases[0].task.workspace) as workspace:
        task = replace(cases[0].task, workspace=workspace)

        @cache
        def differs(request: str) -> bool:
            digest = runner.call(workspace, Replay(request), task.deadlines)
            return digest != baseline.answers[request].digest

        # All of a file's top level runs on import, so there only an effect shows that it is used.
        verdict = MutantVerdict(
            MutantOutcome.UNCHANGED if mutant.function else MutantOutcome.NOT_REACHED
        )
        for case in cases:
            verdict = _next(verdict, runner, workspace, case, requests, differs)
            if verdict.outcome in (MutantOutcome.CAUGHT, MutantOutcome.COMPILE_ERROR):
                break
        runner.replace_worker()
    return verdict


def _next(
    so_far: MutantVerdict,
    runner: Runner,
    workspace: Workspace,
    case: Surveyed,
    requests: set[str],
    differs: Callable[[str], bool],
) -> MutantVerdict:
    """The verdict after one more case."""
    task = replace(case.task, workspace=workspace, locate=True)
    result = None
    seconds = seconds_for(case)
    try:
        if not any(map(differs, sorted(case.requests & requests))):
            return so_far
        result = runner.call(workspace, Rerun(task, case.programs, seconds), task.deadlines)
    except JobError as error:
        outcome, finding = of_lost(error)
    else:
        if result is None:
            return so_far if so_far.runs else MutantVerdict(MutantOutcome.UNCHANGED)
        outcome, finding = of_result(result)
    verdict = after_a_run(so_far, outcome, task.case.id, finding, result)
    if outcome is MutantOutcome.SURVIVED or verdict.blame != "compiler":
        return verdict
    of_the_op = (each for each in case.requests & requests if _op_of(each) == verdict.tile_op)
    return verdict._replace(named=any(map(differs, sorted(of_the_op))))


def seconds_for(case: Surveyed) -> float:
    """Of CPU time, after which a launch counts as endless."""
    return _LEAST_SECONDS + _SLOWDOWN * case.seconds


def after_a_run(
    so_far: MutantVerdict,
    outcome: MutantOutcome,
    case: str,
    finding: Finding | None,
    result: Result | None,
) -> MutantVerdict:
    if outcome is MutantOutcome.SURVIVED:
        kept = so_far if so_far.outcome is MutantOutcome.UNJUDGED else MutantVerdict(outcome)
        return kept._replace(runs=so_far.runs + 1)
    verdict = MutantVerdict(outcome, case, finding, so_far.runs + 1)
    if result is None or not result.blame:
        return verdict
    return verdict._replace(blame=result.blame, tile_op=result.tile_op, template=result.template)


def _op_of(request: str) -> str:
    return str(json.loads(request)[2])


def of_result(result: Result) -> tuple[MutantOutcome, Finding | None]:
    if result.status.acceptable:
        return MutantOutcome.SURVIVED, None
    outcomes = {
        Status.FAILED: MutantOutcome.CAUGHT,
        Status.HANG: MutantOutcome.CAUGHT,
        Status.COMPILE_ERROR: MutantOutcome.COMPILE_ERROR,
    }
    broken = any(finding.kind == Kind.BAD_CASE for finding in result.findings)
    outcome = (
        MutantOutcome.UNJUDGED if broken else outcomes.get(result.status, MutantOutcome.UNJUDGED)
    )
    return outcome, result.findings[0]


def of_lost(error: JobError) -> tuple[MutantOutcome, Finding | None]:
    endless = "SIGPROF" in error.finding.message
    finding = error.finding
    if endless:
        finding = Finding(kind=Kind.TIMEOUT, message=f"no end in the {error.phase} phase")
    if error.phase is Phase.COMPILE and not error.killed:
        return MutantOutcome.COMPILE_ERROR, finding
    return MutantOutcome.CAUGHT if endless else MutantOutcome.UNJUDGED, finding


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
