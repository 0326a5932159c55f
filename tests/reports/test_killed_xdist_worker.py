"""Whenever its xdist worker dies, pytest counts a case once."""

from xml.etree import ElementTree

import pytest

CASES = """
@case(params={"n": range(6)})
def step(n):
    return adding(expect=1 + (n == 3))
"""
CONFTEST = """
import os, signal
from pathlib import Path
pytest_plugins = ["harness.plugin"]

def die_once(name, n):
    marker = Path(f"died-{n}")
    if os.environ["PYTEST_XDIST_WORKER"] and f"n:{n}" in name and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)

def pytest_runtest_call(item):
    die_once(item.name, 0)

def pytest_runtest_teardown(item):
    die_once(item.name, 1)
    die_once(item.name, 3)

def pytest_runtest_logfinish(nodeid):
    die_once(nodeid, 5)
"""


@pytest.mark.parametrize("policy", ["load", "loadfile", "worksteal"])
def test_each_case_is_counted_once(project, policy):
    project.cases(CASES)
    project.write("conftest.py", CONFTEST)
    project.env["PYTEST_XDIST_WORKER"] = ""  # the controller would inherit this test's, and die too
    outcome = project.pytest("--live", "-n1", f"--dist={policy}", "--junitxml=pytest.xml")
    assert len(list(project.root.glob("died-*"))) == 4, outcome.text
    assert (project.root / "pytest.xml").exists(), outcome.text
    tests = ElementTree.parse(project.root / "pytest.xml").findall(".//testcase[@name]")
    assert sorted(test.get("name") for test in tests) == [f"step[n:{n}]" for n in range(6)]
    assert (outcome.code, "1 failed, 5 passed" in outcome.text) == (1, True), outcome.text
