"""`--param` runs values that a file does not list."""

import enum
import shlex
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from harness.catalog.param_values import values_of
from harness.catalog.params import parse_params

CASES = """
@case(params={"rows": [8, 16], "amount": [1.0, 2.0]})
def product(rows, amount): return adding(rows, add(amount), amount)

@case(params=[{"rows": 8, "amount": 1.0}, {"rows": 16, "amount": 1.0}, {"amount": 2.0}])
def dicts(amount, rows=8): return adding(rows, add(amount), amount)

@case
def plain(): return adding(expect=2)

@case(params={"count": [8]})
def unreferenced(count):
    launch = adding(count)
    return Launch(launch.kernel, launch.args[0].data, *launch.args[1:])
"""


def repeated(project, case):
    return project.run(*shlex.split(case["command"])[2:])


def test_values_replace_the_listed_ones_and_a_failure_can_be_repeated(project):
    project.cases(CASES)
    outcome = project.run("--param", "rows=23..24", "--param=count= 16")
    assert outcome.statuses == {
        "product[rows:23-amount:1.0]": "failed",
        "product[rows:24-amount:1.0]": "passed",
        "product[rows:23-amount:2.0]": "failed",
        "product[rows:24-amount:2.0]": "passed",
        "dicts[rows:23-amount:1.0]": "failed",
        "dicts[rows:24-amount:1.0]": "passed",
        "dicts[amount:2.0]": "passed",
        "plain": "failed",
        "unreferenced[count:16]": "no-golden",
    }, outcome.text
    assert outcome.run["provenance"]["params"] == ["rows=23..24", "count=16"]
    assert not (project.root / "goldens").exists()
    for name in ("product[rows:23-amount:2.0]", "plain"):
        again = repeated(project, outcome.cases[name])
        assert (again.statuses, again.kinds(name)) == ({name: "failed"}, outcome.kinds(name))


def test_the_id_of_a_listed_case_keeps_its_other_values(project):
    project.cases(CASES)
    outcome = project.run("cases/a.py::product[rows:8-amount:2.0]", "--param=rows=8,24,8")
    assert outcome.statuses == {f"product[rows:{n}-amount:2.0]": "passed" for n in (8, 24)}
    results = (project.report / "results.json").rename(project.root / "param.json")
    gate = project.command("gate", results, "--allow-sim")
    assert (gate.code, "--param" in gate.text) == (1, True), gate.text


def test_pytest_takes_it_too(project):
    project.cases(CASES)
    outcome = project.pytest("-k", "product", "--param", "rows=24", "--param", "amount=3")
    assert (outcome.code, outcome.statuses) == (0, {"product[rows:24-amount:3.0]": "passed"})
    refused = project.pytest("-k", "plain", "--param", "rows=24")
    assert (refused.code, "no selected case has" in refused.text) == (2, True)


@pytest.mark.parametrize(
    ("param", "words"), [("row=8", "They have: amount, "), ("rows=1.5", "not a value like")]
)
def test_a_name_or_value_that_does_not_fit_is_wrong_usage(project, param, words):
    project.cases(CASES)
    outcome = project.run("--param", param)
    assert (outcome.code, words in outcome.text) == (2, True), outcome.text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("rows", "write NAME="),
        ("rows=1,,2", "empty"),
        ("rows=5..1", "ends before"),
        (f"rows=0..{10**30}", "more than 200,000"),
    ],
)
def test_text_that_makes_no_sense_says_why(text, words):
    with pytest.raises(ValueError, match=words):
        parse_params([text])


def test_a_range_has_both_ends_and_a_name_may_be_given_twice():
    [param] = parse_params(["n = -1..1, 7", "n=9"])
    assert param.words() == ["-1", "0", "1", "7", "9"]


class Mode(enum.IntEnum):
    UP = 1
    DOWN = 2


class Tile(NamedTuple):
    rows: int
    cols: int


@pytest.mark.parametrize(
    ("own", "word", "value"),
    [
        ([0.5], "2", 2.0),
        (["auto", 0.5, 1], "2", 2),
        (["8"], "16", "16"),
        ([True], "false", False),
        ([np.int8(1)], "3", np.int8(3)),
        ([(8, 64)], "2x3x4", (2, 3, 4)),
        ([Tile(8, 64)], "2x3", Tile(2, 3)),
        ([Mode.UP], "DOWN", Mode.DOWN),
        ([np.dtype("int8")], "bfloat16", np.dtype("bfloat16")),
        ([np.float32], "float16", np.float16),
        ([None, 4], "None", None),
        ([np.add, np.subtract], "subtract", np.subtract),
    ],
)
def test_a_value_takes_the_type_of_the_listed_ones(own, word, value):
    [found] = values_of([word], own, Path())
    assert (found, type(found)) == (value, type(value))
