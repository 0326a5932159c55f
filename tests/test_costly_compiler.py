"""A compiler that issues every load ten times, each behind a full barrier, through each command."""

import json
import shutil

import pytest
from histories import Repo, files_in
from planted import FAULTS, copy_templates, plant
from projects import Project

CASES = """
@case(params={"rows": [16, 8]})
def adds(rows):
    return adding(rows)

@case
def twice():
    x = np.ones((8, 64), "float32")
    between, y = Scratch("between", x.shape, "float32"), Out("y", x.shape, "float32")
    return [Launch(add(), x, between, 8), Launch(add(2.0), between, y, 8, reference=lambda: x + 3)]
"""
LOAD, BARRIER = "pto.copy_gm_to_ubuf", "pto.barrier"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """With the report folders `old` and `new`, and the cache of neither."""
    project = Project(tmp_path_factory.mktemp("costly") / "project")
    project.cases(f"from harness import Scratch\n{CASES}")
    plant("ten-loads", project.root.parent / "costly")
    for name, options in {"old": [], "new": ["--toolchain=../costly"]}.items():
        project.env["PTO_HARNESS_CACHE"] = str(project.root.parent / f"{name}-cache")
        outcome = project.run("--live", *options)
        assert outcome.code == 0, outcome.text
        project.report.rename(project.root / name)
        shutil.rmtree(project.env.pop("PTO_HARNESS_CACHE"))
    return project


def test_compare_names_the_op_and_the_sync(project):
    outcome = project.command("compare", "old", "new", "--report=out")
    assert outcome.code == 1, outcome.text
    files = [(project.root / "out" / name).read_text() for name in ("summary.md", "report.html")]
    for text in (outcome.text, *files):
        assert "3 programs changed, 3 costlier" in text
        assert "estimated cycles" in text and "Simulated" in text
        assert LOAD in text and "PIPE_ALL" in text
    [section] = json.loads((project.root / "out/compare.json").read_text())["sections"]
    [group] = section["groups"]
    assert group["title"] == f"more {BARRIER}, more {LOAD}"
    assert group["cases"][0]["id"] == "cases/a.py::adds[rows:8]"
    assert "bytes GM>UB 2,048 → 20,480 (+900%)" in group["facts"]
    assert sum(line.startswith("+") and LOAD in line for line in group["diff"]["lines"]) == 9


def test_the_diff_covers_every_launch_even_where_a_run_has_no_cost(project):
    for name in ("old", "new"):
        results = shutil.copytree(project.root / name, project.root / f"{name}2") / "results.json"
        run = json.loads(results.read_text())
        run["cases"] = [each for each in run["cases"] if each["id"].endswith("twice")]
        del run["cases"][0]["cost"]
        results.write_text(json.dumps(run))
    outcome = project.command("compare", "old2", "new2/results.json", "--report=out2")
    assert outcome.code == 0 and "cost could not be compared" in outcome.text
    [group] = json.loads((project.root / "out2/compare.json").read_text())["sections"][0]["groups"]
    assert group["title"] == f"more {BARRIER}, more {LOAD}"
    assert sum(line.startswith("+") and LOAD in line for line in group["diff"]["lines"]) == 18


def test_the_gate_counts_the_programs_and_a_policy_refuses_them(project):
    gate = ["gate", "new", "--baseline=old", "--allow-sim"]
    outcome = project.command(*gate)
    assert outcome.code == 0 and "3 programs changed since the baseline" in outcome.text
    outcome = project.command(*gate, "--policy", project.write("p", "[cost]\ncycles_percent = 5"))
    assert outcome.code == 1 and "3 costlier" in outcome.text and "No-go" in outcome.text


def test_bisect_finds_the_commit(project, tmp_path):
    compiler, changed = Repo(tmp_path / "compiler"), f"TileOps/a5/{FAULTS['ten-loads'][0]}"
    compiler.commit(files_in(copy_templates(tmp_path / "sound"), "TileOps/"))
    compiler.pad(1)
    culprit = compiler.commit({changed: (project.root.parent / "costly" / changed).read_bytes()})
    compiler.pad(1)
    compiler.save()
    words = ["bisect", "cases/a.py::twice", "--live", "--device=sim:1", "--report=found"]
    words += [f"--repo={compiler.folder}", f"--good={compiler[0]}"]

    outcome = project.command(*words, "--cost=cycles")
    assert outcome.code == 0, outcome.text
    [found] = json.loads((project.root / "found/bisect.json").read_text())["culprits"]
    assert found["commit"] == compiler[culprit]
    assert "estimated cycles" in outcome.text and f"{LOAD} 2 → 20" in outcome.text
    assert sum(line.startswith("+") and LOAD in line for line in found["ir_diff"]) == 18

    # The verdicts that it kept must not carry the old limit with them.
    outcome = project.command(*words, "--cost=bytes", "--percent=900")
    assert outcome.code == 1 and "None has over 900% more bytes" in outcome.text, outcome.text
