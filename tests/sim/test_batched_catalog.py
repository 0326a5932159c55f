"""Batched and plain execution agree on the kernels of the shipped catalog."""

import pytest
from shipped import runner, sampled

from harness import sim
from harness.sim import execution
from harness.sim.machine.batch import loops, plan, vector_scopes

# Where the kernels have loops or grids: the file, the start of a case's name, how many to take.
SAMPLE = [
    ("pipelines", "", 24),
    ("models", "", 5),
    ("matmul", "matmul_k_loop", 4),
    ("tails", "", 6),
]


@pytest.fixture
def sample(monkeypatch):
    with sampled(monkeypatch, SAMPLE) as cases:
        yield cases


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_the_switch_turns_batching_off_and_changes_nothing(sample, monkeypatch, arch):
    # The catalog's loops are short, and nearly all would be left to plain execution.
    monkeypatch.setattr(loops, "FEWEST", 2)
    monkeypatch.setattr(loops, "FEWEST_BLOCKS", 2)
    monkeypatch.setattr(execution, "FEWEST_BLOCKS", 2)
    monkeypatch.setattr(plan, "FEWEST_ACCUMULATING", 2)
    monkeypatch.setattr(vector_scopes, "PLAIN_RUNS", 0)
    runs = []

    def noting_run(program, args, **options):
        outcome = execution.run(program, args, **options)
        buffers = [arg.data.tobytes() for arg in args if isinstance(arg, sim.Buffer)]
        runs.append((outcome.batched, buffers))
        return outcome

    monkeypatch.setattr(sim, "run", noting_run)
    run = runner(arch)

    def observe(case, switch):
        monkeypatch.setenv("PTO_HARNESS_NO_BATCH", switch)
        runs.clear()
        result = run(case)
        if result.status == "skipped" and (arch == "a3" or "_of_a3" in case.id):
            return 0, None
        assert result.status in ("passed", "known"), result
        batched, buffers = zip(*runs, strict=True)
        return sum(batched), (result.status, result.findings, result.cost, buffers)

    batched_functions = []
    for case in sample:
        batched, seen = observe(case, "")
        assert observe(case, "1") == (0, seen), case.id
        if batched:
            batched_functions.append(case.family)
    assert len(batched_functions) >= 10
    assert len(set(batched_functions)) >= 3
