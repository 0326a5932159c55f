"""Cases with several launches, and outputs of which only a part counts."""

import numpy as np
import pytest
from projects import Project

from harness import InOut, Launch, Out, Scratch, Ulps
from harness.catalog.sequence import last_launch

CASES = """
from harness import Scratch

X = np.arange(16 * 64, dtype="float32").reshape(16, 64)
TOP = np.arange(16)[:, None] < 8

def out(name="y", **options): return Out(name, X.shape, X.dtype, **options)
def scratch(rows=16): return Scratch("work", (rows, 64), "float32")

def two_steps(first_rows=16, work=None, y=None, second=2.0):
    work = work or scratch()
    last = Launch(add(second), work, y or out(), 16, reference=lambda: X + 3)
    return [Launch(add(), X, work, first_rows), last]

@case
def sound(): return two_steps()
@case
def wrong(): return two_steps(second=1.0)
@case
def half_written(): return two_steps(8)
@case
def half_written_and_masked(): return two_steps(8, y=out(where=TOP))
@case
def masked_on_the_wrong_side(): return two_steps(8, y=out(where=~TOP))
@case
def too_small(): return two_steps(work=scratch(15))

@case
def in_place():
    y = InOut("y", X)
    step = Launch(add(), y, y, 16)
    return [step, step, Launch(add(), y, y, 16, reference=lambda: X + 3)]

@case(params={"fault": [0, 1]})
def earlier_output(fault):
    reference = lambda: {"first": X + 1 + fault, "y": X + 2}
    last = Launch(add(2.0), X, out(), 16, reference=reference, tolerance={"first": Ulps(1)})
    return [Launch(add(), X, out("first"), 16), last]

@case(params={"rows": [8, 16], "kind": ["Out", "InOut"]})
def undefined_then_replaced(rows, kind):
    y = out() if kind == "Out" else InOut("y", X)
    return [Launch(add(), scratch(), y, 16), Launch(add(), X, y, rows, reference=lambda: X + 1)]

@case(params={"rows": [8, 9]})
def masked(rows):
    y = out(where=np.arange(16)[:, None] < rows)
    return Launch(add(), X, y, 8, reference=lambda: X + 1)

@case
def masked_in_out():
    y = InOut("y", X, where=TOP)
    return Launch(add(), X, y, 16, reference=lambda: np.where(TOP, X + 1, np.nan))

@case
def first_does_not_fit():
    return [Launch(add(), X, scratch()), Launch(add(), X, out(), 16, reference=lambda: X + 1)]
"""


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("launches") / "project")
    project.cases(CASES)
    return project.run("--live")


def found(outcome, name):
    return [(each["kind"], each.get("launch", 0)) for each in outcome.cases[name]["findings"]]


@pytest.mark.parametrize(
    "name",
    [
        *("sound", "in_place", "earlier_output[fault:0]"),
        *("masked[rows:8]", "masked_in_out", "half_written_and_masked"),
        *(f"undefined_then_replaced[rows:16-kind:{kind}]" for kind in ("Out", "InOut")),
    ],
)
def test_sound_cases_pass(outcome, name):
    assert outcome.statuses[name] == "passed", outcome.message(name)


def test_a_finding_says_which_launch_it_is_in(outcome):
    assert found(outcome, "wrong") == [("mismatch", 2)]
    assert outcome.message("wrong").startswith("launch 2 of 2 (add): 1,024 of 1,024 elements of y")
    assert found(outcome, "too_small") == [("out-of-bounds", 1)]
    assert found(outcome, "earlier_output[fault:1]") == [("mismatch", 1)]
    assert found(outcome, "first_does_not_fit") == [("bad-case", 1)]


def test_undefined_bytes_stay_undefined_in_the_next_launch(outcome):
    for name in ("half_written", "masked_on_the_wrong_side"):
        assert found(outcome, name)[0] == ("uninitialised-read", 2)
    for kind in ("Out", "InOut"):
        name = f"undefined_then_replaced[rows:8-kind:{kind}]"
        assert found(outcome, name)[0] == ("uninitialised-read", 1)


def test_a_marked_element_must_be_written(outcome):
    assert found(outcome, "masked[rows:9]") == [("unwritten-output", 0)]
    assert "within [8:9, 0:64]" in outcome.message("masked[rows:9]")


EDITED = """
from harness import Scratch
X = np.zeros((16, 64), "float32")

def steps(first=1.0, x=X, rows=16, shared=True, grid=1):
    work, other = (Scratch("work", X.shape, X.dtype) for _ in range(2))
    y = Out("y", X.shape, X.dtype, where=np.arange(16)[:, None] < rows)
    last = Launch(add(-1.0), work if shared else other, y, 16, reference=lambda: X)
    return [Launch(add(first), x, work, 16, grid=grid), last]

CHANGES = {
    "nothing": {}, "kernel": {"first": 2.0}, "input": {"x": X + 1}, "mask": {"rows": 8},
    "sharing": {"shared": False}, "grid": {"grid": 2},
}

@case(params={"change": list(CHANGES)})
def one(change): return steps(**CHANGES[change]) if os.environ.get("EDITED") else steps()
"""


def test_a_change_in_any_launch_is_noticed(project):
    project.cases(EDITED)
    assert project.command("goldens", "update").code == 0
    before = project.run()
    assert before.code == 0, before.text
    project.env["EDITED"] = "1"
    after = project.run("--changed")
    assert {name[11:-1]: status for name, status in after.statuses.items()} == {
        "nothing": "skipped",
        "kernel": "failed",
        "input": "stale-golden",
        "mask": "stale-golden",
        "sharing": "failed",
        "grid": "failed",
    }
    kernel, mask = "one[change:kernel]", "one[change:mask]"
    assert after.cases[kernel]["program"] != before.cases[kernel]["program"]
    # The gate goes by these two, and here the mask leaves out nothing but zeros.
    live = project.run("--live", "-k", "mask").cases[mask]
    assert live["golden"] != before.cases[mask]["golden"]
    assert live["outputs"] != before.cases[mask]["outputs"]


def test_compile_only_compiles_every_launch(project):
    project.cases("""
        from ptodsl import pto

        @pto.jit(target="a5")
        def broken(): raise ValueError("a slip")

        @case
        def one(): return [Launch(broken), adding()]
    """)
    outcome = project.run("--compile-only")
    assert outcome.statuses == {"one": "compile-error"}
    assert outcome.message("one").startswith("launch 1 of 2: ")


def launch(*args, **options):
    return Launch(print, *(args or [Out("y", 2, "int8")]), **options)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: [], "1 to 1,000 launches"),
        (lambda: [launch(), None], "not NoneType"),
        (lambda: [launch(Scratch("a", 1, "int8"))] * 2, "nothing is compared"),
        (lambda: [launch(), launch()], "two outputs are named 'y'"),
        (lambda: [launch(1, reference=list), launch()], "launch 1 of 2 has reference="),
        (lambda: [launch(1, tolerance=Ulps(1)), launch()], "launch 1 of 2 has tolerance="),
        (lambda: launch(tolerance={"z": Ulps(1)}), "given for 'z'"),
        (lambda: launch(Out("y", 2, "int8", where=[False, False])), "marks no element"),
        (lambda: launch(Out("y", 2, "int8", where=[0, 1])), "must hold booleans"),
        (lambda: launch(InOut("y", np.zeros(2), where=[True] * 3)), "does not broadcast"),
    ],
)
def test_a_case_that_makes_no_sense_says_why(make, words):
    with pytest.raises((TypeError, ValueError), match=words):
        last_launch(make())
