"""`-v` shows what the scheduler, the workers and ptoas do, whichever process they are in."""

import pytest


@pytest.mark.parametrize(
    ("front", "flag", "device"), [("run", "-v", "sim:2"), ("pytest", "--harness-verbose", "sim:1")]
)
def test_the_log_has_every_process(project, tmp_path, front, flag, device):
    project.env["PTO_HARNESS_CACHE"] = str(tmp_path / "cache")
    project.cases("@case(params={'n': [1, 2]})\ndef one(n): return adding(expect=n)")
    outcome = getattr(project, front)("--live", flag, device=device)
    for line in (
        "takes cases/a.py::one[n:1]",
        "cases/a.py::one[n:2] is failed after",
        "harness.fleet.runner: started worker",
        "harness.execute.context: compile phase",
        "harness.compiler.process: ptoas --pto-arch=a5",
    ):
        assert line in outcome.text
    assert not outcome.cases["one[n:2]"]["output"]
    assert "started worker" not in getattr(project, front)("--live").text
