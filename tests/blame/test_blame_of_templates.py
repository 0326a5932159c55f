"""Faults that are planted in templates are the compiler's, and name their op."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from planted import copy_templates
from projects import Project

HELPERS = """
def _at(address):
    return pto.castptr(pto.ui64(address), pto.ptr(pto.f32, "ub"))
"""
# By file: what it says today, and what it says with the fault.
FAULTS = {
    "elementwise/tadd.py": ("pto.vadd(", "pto.vmul("),
    "elementwise/tmaxs.py": ("=pto.vmaxs", "=lambda v, s, m: pto.vlds(_at(4), 0)"),
    "elementwise/tmins.py": ("=pto.vmins", "=lambda v, s, m: pto.vlds(_at(1 << 20), 0)"),
    "unary/tabs.py": ("=pto.vabs", "=lambda v, m: pto.vlds(_at(1 << 17), 0)"),
    "unary/tneg.py": ("return pto.vneg(", "pto.vsts(value, _at(0), 0, mask); return pto.vneg("),
    "expand/trowexpandsub.py": ("pto.vsub", "pto.vadd"),
}

CASES = """
from ptodsl import pto
from harness import Scratch
from kernels.blamed import launch, numbers, through, tile, view, with_scalar

plus_one, doubled = with_scalar("adds", 1.0), with_scalar("muls", 2.0)
def twice(a, b):
    pto.tile.add(a, a, b)

@case(params={"grid": [1, 3]})
def among_others(arch, grid):
    body = through(pto.tile.sqrt, plus_one, twice, doubled, trips=2)
    reference = lambda x: (np.sqrt(x) + 1) * 4
    return launch(arch, body, reference, rows=16 * grid, grid=grid, tolerance=Ulps(4))

@case()
def in_the_last_block(arch):
    def body(x, y):
        a, b = tile(), tile()
        row = pto.get_block_idx() * 8
        pto.tile.load(view(x, row), a)
        doubled(a, b)
        with pto.if_(row == 399 * 8) as branch, branch.then_:
            twice(a, b)
        pto.tile.store(b, view(y, row))
    return launch(arch, body, lambda x: 2 * x, rows=3200, grid=400)

@case()
def harmless_before(arch):
    def unused(a, b):
        twice(a, tile())
        pto.tile.abs(a, b)
    return launch(arch, through(unused), lambda x: x)

@case(params={"op": ["maxs", "mins"]})
def stopped(arch, op):
    scalar = 0.0 if op == "maxs" else 100.0
    return launch(arch, through(plus_one, with_scalar(op, scalar)), lambda x: x + 1)

@case()
def strays(arch):
    def body(x, y):
        a, b, c = tile(addr=0), tile(addr=4096), tile(addr=8192)
        pto.tile.load(view(x), a)
        plus_one(a, b)
        pto.tile.neg(b, c)
        doubled(a, c)
        pto.tile.store(c, view(y))
    return launch(arch, body, lambda x: 2 * x, mode="explicit", insert_sync=True)

@case(params={"op": ["sub", "mul"]})
def by_a_column(arch, op):
    def by_its_maximum(a, b):
        column = tile(8, 1, blayout="ColMajor")
        pto.tile.rowmax(a, column)
        getattr(pto.tile, "rowexpand" + op)(a, column, b)
    combine = np.subtract if op == "sub" else np.multiply
    return launch(arch, through(by_its_maximum), lambda x: combine(x, x.max(1, keepdims=True)))

@case()
def first_of_two_launches(arch):
    first = launch(arch, through(twice), None).kernel
    second = launch(arch, through(plus_one), None).kernel
    x, between = numbers(), Scratch("between", (8, 64), "float32")
    y = Out("y", x.shape, x.dtype)
    return [Launch(first, x, between), Launch(second, between, y, reference=lambda: 2 * x + 1)]

@case()
def only_rounding(arch):
    # The tile level rounds once, and the template twice.
    reference = lambda x: 1 / np.sqrt(x.astype("float64"))
    return launch(arch, through(pto.tile.rsqrt), reference)

@case()
def both_are_wrong(arch):
    return launch(arch, through(twice), lambda x: 3 * x)
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("templates") / "project")
    project.write("kernels/blamed.py", Path(__file__).with_name("blamed_kernels.py").read_text())
    project.cases(CASES)
    templates = copy_templates(project.root.with_name("toolchain")) / "a5"
    for name, (sound, faulty) in FAULTS.items():
        text = (templates / name).read_text(encoding="utf-8")
        assert sound in text, f"{name} has changed"
        (templates / name).write_text(text.replace(sound, faulty) + HELPERS, encoding="utf-8")
    return project


@pytest.fixture(scope="module")
def outcome(project):
    return project.run("--live", f"--toolchain={project.root.with_name('toolchain')}")


@pytest.mark.parametrize(
    ("name", "kind", "op"),
    [
        ("among_others[grid:1]", "mismatch", "tadd"),
        ("among_others[grid:3]", "mismatch", "tadd"),
        ("in_the_last_block", "mismatch", "tadd"),
        ("harmless_before", "uninitialised-read", "tabs"),
        ("stopped[op:maxs]", "misaligned", "tmaxs"),
        ("stopped[op:mins]", "out-of-bounds", "tmins"),
        ("first_of_two_launches", "mismatch", "tadd"),
        ("strays", "mismatch", "tneg"),
    ],
)
def test_the_op_and_its_template_are_named(outcome, name, kind, op):
    case = outcome.cases[name]
    assert outcome.kinds(name)[0] == kind
    assert (case["blame"], case["tile_op"]) == ("compiler", f"pto.{op}")
    assert case["template"].startswith(f"template_{op}")
    assert not case["known_bug"]


def test_the_line_the_operand_and_the_values_are_named(project, outcome):
    shown = outcome.cases["among_others[grid:1]"]["blame_finding"]
    file, _, line = shown["source"].partition(":")
    assert "pto.tile.add(" in (project.root / file).read_text().splitlines()[int(line) - 1]
    assert "first dst[0, 0] is 5.828428, and the tile level has 4.828427" in shown["message"]
    assert "on block 399" not in shown["message"]
    assert "block 399" in outcome.cases["in_the_last_block"]["blame_finding"]["message"]


def test_one_fault_is_one_cause_in_every_report(project, outcome):
    names = ["among_others[grid:1]", "among_others[grid:3]", "in_the_last_block"]
    names.append("first_of_two_launches")
    assert {outcome.cases[name]["cause"] for name in names} == {"pto.tadd (template_tadd_1d)"}
    assert "pto.tadd  4 cases in 3 families" in outcome.text
    title = "The compiler's fault: pto.tadd (template_tadd_1d)"
    assert "**The compiler's fault: pto.tadd" in (project.report / "summary.md").read_text()
    failures = ElementTree.parse(project.report / "junit.xml").iter("failure")
    assert sum(title in failure.text for failure in failures) == len(names)


def test_a_known_bug_is_recognised_only_in_a_released_template(outcome):
    known, edited = (outcome.cases[f"by_a_column[op:{op}]"] for op in ("mul", "sub"))
    assert known["status"] == "failed"
    assert known["known_bug"] == "cases/broadcasts.py::rows_by_a_column_tile"
    assert "expand the column with trowexpand" in known["blame_finding"]["hint"]
    assert (edited["tile_op"], edited["known_bug"]) == ("pto.trowexpandsub", "")


def test_where_both_are_wrong_nobody_is_blamed(outcome):
    assert outcome.statuses["both_are_wrong"] == "failed"
    assert "blame" not in outcome.cases["both_are_wrong"]
    shown = outcome.cases["both_are_wrong"]["blame_finding"]
    assert "the levels first differ here: pto.tadd gets" in shown["detail"]


def test_a_difference_of_rounding_is_nobodys_fault(outcome):
    case = outcome.cases["only_rounding"]
    assert "blame" not in case
    assert "only by rounding, first in pto.trsqrt" in case["blame_finding"]["message"]


def test_pytest_shows_the_blame(project):
    toolchain = f"--toolchain={project.root.with_name('toolchain')}"
    outcome = project.pytest("--live", toolchain, "-k", "strays")
    assert "The compiler's fault: pto.tneg" in outcome.text
    assert "pto.tneg changes UB bytes 2 to 255" in outcome.text
