"""The product as a newcomer gets it: from a wheel, and from the manual."""

import re
import subprocess
import sys
import zipfile

from projects import REPOSITORY


def test_the_wheel_brings_a_catalog_that_passes_without_torch(project, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=REPOSITORY, check=True)
    [wheel] = tmp_path.glob("*.whl")
    site = tmp_path / "site-packages"
    zipfile.ZipFile(wheel).extractall(site)
    assert {path.name for path in site.iterdir() if "dist-info" not in path.name} == {"harness"}
    (site / "torch.py").write_text("raise SystemExit('the main job imported torch')")
    project.env["PYTHONPATH"] = str(site)
    (site / "harness/shipped/cases/_from_the_wheel.py").touch()

    fresh = tmp_path / "fresh"
    assert project.command("init", fresh).code == 0
    assert (fresh / "cases/_from_the_wheel.py").exists()
    assert project.command("init", fresh).code == 2
    outcome = project.run(fresh, device="sim:2")
    assert outcome.code == 0, outcome.text
    assert list(outcome.statuses.values()).count("passed") >= 1000
    assert {case["device"] for case in outcome.run["cases"]} == {"sim:0", "sim:1"}
    assert project.command("goldens", "status", fresh).code == 0
    assert sum(path.stat().st_size for path in (fresh / "goldens").rglob("*.*")) < 20_000_000


def test_the_catalog_passes_on_a3(project):
    outcome = project.run(REPOSITORY, "--arch=a3")
    assert outcome.code == 0, outcome.text
    ends = [(case["status"], case["level"]) for case in outcome.run["cases"]]
    assert ends.count(("passed", "tile")) >= 1300


def test_the_example_in_the_manual_passes(project):
    text = (REPOSITORY / "docs/cases.md").read_text()
    for name, code in re.findall(r"```python\n# (\S+)\n(.*?)```", text, re.DOTALL):
        project.write(name, code)
    assert project.command("goldens", "update").code == 0
    assert list(project.run().statuses.values()) == ["passed"] * 8
