"""A run says what left cases out of it."""

from xml.etree import ElementTree

import pytest

from harness.session.narrowing import narrowing_paths

CASES = """
@case(params={"n": range(4)})
def sound(n):
    return adding()
"""
SKIPPING = """
import pytest
pytest_plugins = ["harness.plugin"]

def pytest_collection_modifyitems(items):
    for item in items:
        if {test}:
            item.add_marker(pytest.mark.skip("not today"))
"""


@pytest.fixture
def project(project):
    project.cases(CASES, "a")
    project.cases(CASES, "b")
    return project


def narrowed(outcome):
    return outcome.run["provenance"]["narrowed"]


def test_paths_that_name_the_whole_project_narrow_nothing(project, monkeypatch):
    monkeypatch.chdir(project.root)
    for paths in ([], ["."], ["cases/"], [str(project.root)], ["cases/a.py", "cases/b.py"]):
        assert narrowing_paths(paths, project.root) == []
    for paths in (["cases/a.py"], ["cases/a.py", "cases/b.py::sound"]):
        assert narrowing_paths(paths, project.root) == paths


@pytest.mark.parametrize("front", ["run", "pytest"])
def test_a_path_is_noted(project, front):
    outcome = getattr(project, front)("--live", "cases/a.py")
    assert narrowed(outcome) == ["cases/a.py"]
    assert "Selected cases only: cases/a.py" in outcome.text


def test_options_of_pytest_are_noted_if_they_left_a_case_out(project):
    assert narrowed(project.pytest("--live", "--lf", "--ignore=kernels")) == []
    outcome = project.pytest("--live", "--ignore=cases/b.py", "--deselect=cases/a.py::sound[n:1]")
    assert narrowed(outcome) == ["--deselect 'cases/a.py::sound[n:1]'", "--ignore cases/b.py"]


def test_what_conftest_leaves_out_is_noted(project):
    skipping = SKIPPING.format(test="'n:1' in item.name")
    project.write("conftest.py", f"{skipping}\ncollect_ignore = ['cases/b.py']")
    outcome = project.pytest("--live", "-n1")
    assert narrowed(outcome) == ["conftest.py or a pytest plugin", "1 case skipped by pytest"]


def test_a_run_whose_cases_are_all_marked_skip_is_not_green(project):
    project.write("conftest.py", SKIPPING.format(test="True"))
    outcome = project.pytest("--live")
    assert (outcome.code, outcome.run["problem"]) == (125, "every case was skipped")
    assert ElementTree.parse(project.report / "junit.xml").find(".//error") is not None
