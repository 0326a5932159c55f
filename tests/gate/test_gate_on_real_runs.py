"""The real engine's results through the schema and the gate."""

import json
import re

import jsonschema
from projects import REPOSITORY

CASES = """
@case(params={{"rows": [8, 16]}})
def adds(rows):
    return adding(rows, expect={expect}, tolerance=Ulps({ulps}))
"""


def test_a_regression_is_no_go_however_it_is_hidden(project, tmp_path):
    schema = json.loads((REPOSITORY / "docs/results.schema.json").read_bytes())
    baseline = tmp_path / "baseline.json"
    project.cases(CASES.format(expect=1, ulps=1))
    baseline.write_text(json.dumps(project.run("--live").run))
    assert project.command("gate", baseline).code == 1
    assert project.command("gate", baseline, "--allow-sim").code == 0

    project.cases(CASES.format(expect="1 + (rows > 8)", ulps=2))
    broken = project.run("--live")
    jsonschema.validate(broken.run, schema)
    now = project.report.rename(tmp_path / "now")
    verdict = project.command("gate", now, "--baseline", baseline, "--allow-sim")
    assert verdict.code == 1
    assert "1 new failure, 1 weakened" in verdict.text
    assert "Ulps(1) → Ulps(2)" in verdict.text
    assert "Goldens changed since the baseline: 1" in verdict.text


SOUND = """
@case
def excused(): return adding()
@case
def loosened(): return adding()
@case
def followed(): return adding()
@case
def untouched(): return adding()
"""
HIDDEN = """
@case(known=("mismatch", "tracked"))
def excused(): return adding(kernel=add(2.0))
@case
def loosened(): return adding(kernel=add(2.0), tolerance=Close(atol=100))
@case
def followed(): return adding(kernel=add(2.0), expect=2)
@case
def untouched(): return adding()
"""


def test_regressions_that_the_run_accepts_are_no_go_until_waived(project, tmp_path):
    project.cases(SOUND)
    baseline = project.write(tmp_path / "old.json", json.dumps(project.run("--live").run))
    project.cases(HIDDEN)
    assert project.run("--live").code == 0
    gate = ["gate", project.report.rename(tmp_path / "now"), "--baseline", baseline, "--allow-sim"]
    verdict = project.command(*gate)
    assert (verdict.code, "3 weakened, 1 passed" in verdict.text) == (1, True)
    [kinds] = re.findall(r"kinds = .*", verdict.text)
    waiver = f'[[waiver]]\ncase = "cases/a.py"\nreason = "meant"\nexpires = 2999-01-01\n{kinds}'
    assert project.command(*gate, "--policy", project.write("gate.toml", waiver)).code == 0
