"""The front end's side of `explain`."""

import shlex
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from msgspec import structs

from harness.devices.spec import DeviceSpec
from harness.errors import HarnessError, UsageError
from harness.execute.task import Task
from harness.explain.explanation import ExplainRequest, Explanation
from harness.explain.job import Explain, RunReproducer
from harness.explain.likeness import fail_alike
from harness.fleet.jobs import Job
from harness.fleet.runner import JobError, Runner

T = TypeVar("T")


def refuse_overwriting(request: ExplainRequest) -> None:
    save, folder = request.save, request.reduce
    if save and (save.exists() or save.is_symlink()):
        raise UsageError(f"{save} exists; name a new file")
    if folder and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not an empty folder; name a new one")


def explain(runner: Runner, task: Task, device: DeviceSpec, request: ExplainRequest) -> Explanation:
    """Also writes the files that were asked for."""
    with tempfile.TemporaryDirectory(prefix="pto-harness-") as name:
        draft = Path(name, "reproducer")
        asked = replace(request, reduce=request.reduce and draft)
        explanation = _call(runner, task, Explain(task, device, asked))
        if request.reduce and explanation.reduced:
            _check_and_keep(runner, task, device, explanation, draft, request.reduce)
    if request.trace and explanation.trace:
        request.trace.write_bytes(explanation.trace.json)
    return explanation


def _check_and_keep(
    runner: Runner,
    task: Task,
    device: DeviceSpec,
    explanation: Explanation,
    draft: Path,
    folder: Path,
) -> None:
    """The user gets only a project that was seen to fail."""
    task = structs.replace(task, workspace=structs.replace(task.workspace, root=draft))
    result = _call(runner, task, RunReproducer(task, device))
    if not fail_alike(explanation.result, result):
        instead = result.findings[0].message if result.findings else result.status
        explanation.problems.append(
            f"nothing was written to {folder}, as the kernel and its inputs alone do not fail in "
            f"the same way: {instead}"
        )
        return
    refuse_overwriting(ExplainRequest(reduce=folder))
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(draft, folder, ignore=ignored, dirs_exist_ok=True)
    words = ["pto-harness", "run", str(folder), f"--arch={device.arch}", "--device=sim:1"]
    if task.workspace.toolchain:
        words.append(f"--toolchain={task.workspace.toolchain}")
    explanation.notes += [
        f"Wrote a reproducer to {folder}. It holds {explanation.reduced}.",
        f"It was run, and fails in the same way: {shlex.join(words)}",
    ]


def _call(runner: Runner, task: Task, job: Job[T]) -> T:
    try:
        return runner.call(task.workspace, job, task.deadlines)
    except JobError as error:
        told = (runner.output, error.finding.message, error.finding.detail)
        raise HarnessError("\n".join(filter(None, map(str.strip, told)))) from None
