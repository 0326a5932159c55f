"""Runs cases of the shipped catalog in this process."""

import random
import sys
from contextlib import contextmanager
from pathlib import Path

from harness.catalog.loading import cases_in
from harness.devices.spec import DeviceSpec
from harness.execute.attempt import CaseAttempt
from harness.execute.context import WorkerContext
from harness.execute.task import Task, Workspace

ROOT = Path(__file__).parents[2]


@contextmanager
def sampled(monkeypatch, wanted):
    """Each of `wanted` is a file, the start of a case's name, and how many to take."""
    monkeypatch.syspath_prepend(ROOT)
    rng, chosen = random.Random(0), []
    for file, start, count in wanted:
        infos = [case.info for case in cases_in(ROOT, f"cases/{file}.py").values()]
        chosen += rng.sample([info for info in infos if info.name.startswith(start)], count)
    yield chosen
    for name in list(sys.modules):  # other tests have projects with these packages
        if name.partition(".")[0] in ("cases", "kernels"):
            del sys.modules[name]


def runner(arch):
    """A function from a case to its result."""
    workspace, device = Workspace(ROOT), DeviceSpec(kind="sim", index=0, arch=arch)
    context = WorkerContext(workspace, lambda phase: None)
    return lambda case: CaseAttempt(context, Task(case=case, workspace=workspace), device).run()
