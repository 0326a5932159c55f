"""The real engine's results through the schema and the gate."""

import json

import jsonschema
from projects import REPOSITORY

CASES = """
@case(params={{"rows": [8, 16]}})
def adds(rows):
    return adding(rows, expect={expect}, tolerance=Ulps({ulps}))
"""


def test_a_regression_is_no_go_and_a_loosened_tolerance_is_listed(project, tmp_path):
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
    assert "1 new failure, 1 passed" in verdict.text
    assert "Ulps(1) → Ulps(2)" in verdict.text
    assert "Goldens changed since the baseline: 1" in verdict.text
