"""Batched and plain execution agree on the kernels of the shipped catalog."""

import random
import sys
from pathlib import Path

import pytest

from harness import sim
from harness.catalog.loading import cases_in
from harness.devices.spec import SIMULATOR
from harness.execute.attempt import CaseAttempt
from harness.execute.context import WorkerContext
from harness.execute.task import Task, Workspace
from harness.sim import execution
from harness.sim.machine.batch import loops

ROOT = Path(__file__).parents[2]
# Where the kernels have loops or grids: the file, the start of a case's name, how many to take.
SAMPLE = [
    ("pipelines", "", 24),
    ("models", "", 5),
    ("matmul", "matmul_k_loop", 4),
    ("tails", "", 6),
]


@pytest.fixture
def sample(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    rng, chosen = random.Random(0), []
    for file, start, count in SAMPLE:
        infos = [case.info for case in cases_in(ROOT, f"cases/{file}.py").values()]
        chosen += rng.sample([info for info in infos if info.name.startswith(start)], count)
    yield chosen
    for name in list(sys.modules):  # other tests have projects with these packages
        if name.partition(".")[0] in ("cases", "kernels"):
            del sys.modules[name]


def test_the_switch_turns_batching_off_and_changes_nothing(sample, monkeypatch):
    # The catalog's loops are short, and nearly all would be left to plain execution.
    monkeypatch.setattr(loops, "FEWEST", 2)
    monkeypatch.setattr(loops, "FEWEST_BLOCKS", 2)
    monkeypatch.setattr(execution, "FEWEST_BLOCKS", 2)
    runs = []

    def noting_run(program, args, **options):
        outcome = execution.run(program, args, **options)
        buffers = [arg.data.tobytes() for arg in args if isinstance(arg, sim.Buffer)]
        runs.append((outcome.batched, buffers))
        return outcome

    monkeypatch.setattr(sim, "run", noting_run)
    workspace = Workspace(ROOT)
    context = WorkerContext(workspace, lambda phase: None)

    def observe(case, switch):
        monkeypatch.setenv("PTO_HARNESS_NO_BATCH", switch)
        runs.clear()
        result = CaseAttempt(context, Task(case=case, workspace=workspace), SIMULATOR).run()
        assert result.status in ("passed", "known"), result
        batched, buffers = zip(*runs, strict=True)
        return sum(batched), (result.status, result.findings, buffers)

    batched_functions = []
    for case in sample:
        batched, seen = observe(case, "")
        assert observe(case, "1") == (0, seen), case.id
        if batched:
            batched_functions.append(case.family)
    assert len(batched_functions) >= 10
    assert len(set(batched_functions)) >= 3
