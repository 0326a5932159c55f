"""Whatever was meant as a case runs or fails, in both front ends."""

import shutil

import numpy as np
import pytest
import torch
from made_suites import write_folder, write_module
from projects import Project

from harness import InOut, Launch, Out

SOUND = "@case\ndef sound(): return adding()"
LISTED = "CASES = [simple_case('sound', add())]"


def by_file(outcome):
    return {case["id"].partition("::")[0]: case["status"] for case in outcome.run["cases"]}


@pytest.mark.parametrize("front", ["run", "pytest"])
def test_no_case_of_a_project_vanishes(project, front):
    cases = project.root / "cases"
    project.cases("def make():\n    @case\n    def made(): return adding()", "_factory")
    project.write("cases/made.py", "from cases._factory import make\nmake()")
    project.write("cases/build/made.py", "from cases import _factory\n_factory.make()")
    project.cases(SOUND, "upper").rename(cases / "UPPER.PY")
    project.cases("", "helper")
    project.cases(f"from cases import helper\n{SOUND}", "v1/user")
    write_folder(cases / "upstream/sound")
    (write_folder(cases / "upstream/misnamed") / "kernel.pto").rename(cases / "upstream/k.pto")
    project.write("cases/upstream/make_data.py", "import numpy\nraise SystemExit(1)")
    links = {"gone.py": "no.py", "unmounted": "no", "loop": "loop", "v1/up": "..", "x.bin": "no"}
    for name, target in links.items():
        (cases / name).symlink_to(target)

    outcome = getattr(project, front)("--live")
    passed = ["made.py", "build/made.py", "UPPER.PY", "v1/user.py", "upstream/sound/kernel.pto"]
    failed = ["upstream/misnamed/kernel.pto", "gone.py", "unmounted", "loop"]
    assert by_file(outcome) == {
        **{f"cases/{name}": "passed" for name in passed},
        **{f"cases/{name}": "failed" for name in failed},
    }
    assert outcome.code == 1
    assert "leads nowhere" in outcome.message("cases/unmounted")


@pytest.mark.parametrize("front", ["run", "pytest"])
def test_no_case_of_a_suite_vanishes(project, front):
    suite = project.root / "suite"
    for name in ("add_test.py", "test_add.py", "_shared.py", "dist/case.py"):
        write_module(suite, name, LISTED)
    write_module(suite, "typo/case.py", LISTED.lower())
    project.write("suite/starred.py", "from _shared import *")
    project.write("suite/wrapped.py", "from _shared import (\n    CASES,\n)")
    (suite / "gone.py").symlink_to("no.py")
    (suite / "unmounted").symlink_to("no")

    outcome = getattr(project, front)("suite")
    passed = ["add_test.py", "test_add.py", "dist/case.py", "starred.py", "wrapped.py"]
    failed = ["typo/case.py", "gone.py", "unmounted"]
    assert by_file(outcome) == dict.fromkeys(passed, "passed") | dict.fromkeys(failed, "failed")


OBJECTS = """
from dataclasses import dataclass
from functools import partial

@dataclass
class Config:
    step: int

def objects(n):
    return [
        Config(n), {"step": n}, np.full(3, n), {n, "a"}, partial(max, n), lambda: n, Ulps(n),
        Path(__file__).with_name(f"{n}.pto"), add(float(n)), add(float(n)).compile(), range(n),
    ]

LAMBDAS = [lambda x: x + 1, lambda x: x + 2, lambda: 1, lambda: 2]

@case(params={"value": VALUES})
def f(value): return adding()
"""


def test_the_id_of_an_object_depends_on_neither_its_place_nor_the_checkout(project, tmp_path):
    project.cases(OBJECTS.replace("VALUES", "objects(1) + LAMBDAS"))
    before = project.command("list")
    moved = Project(tmp_path / "moved")
    shutil.copytree(project.root, moved.root, dirs_exist_ok=True)
    moved.cases("\n\n" + OBJECTS.replace("VALUES", "objects(2) + objects(1) + LAMBDAS"))
    after = moved.command("list")
    assert (before.code, after.code) == (0, 0), after.text
    assert after.text.splitlines()[11:] == before.text.splitlines()
    assert len(set(after.text.splitlines())) == 26


def test_an_array_is_laid_out_in_the_order_that_it_shows():
    transposed = np.arange(4, dtype="uint8").reshape(2, 2).T
    assert InOut("y", transposed).data.data.tobytes("A") == bytes([0, 2, 1, 3])


@pytest.mark.parametrize(
    "view", [torch.ones(4, 4).t(), torch.ones(4, 4)[:, :2], torch.ones(1).expand(4)]
)
def test_a_strided_buffer_is_refused(view):
    with pytest.raises(ValueError, match="argument 1 is not contiguous"):
        Launch(print, view, Out("y", 4, "float32"))
    with pytest.raises(ValueError, match="InOut 'y' is not contiguous"):
        InOut("y", view)
