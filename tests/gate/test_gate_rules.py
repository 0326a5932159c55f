from datetime import date

import pytest
from made_results import TAIL_ROW, case, run

from harness.gate.policy import Policy, Require, Slowdown, Waiver
from harness.gate.rules import judge
from harness.gate.tolerances import may_be_looser
from harness.reports.verdict import ResultsFile, WeakeningKind
from harness.results import Finding

TODAY = date(2030, 6, 15)
OK = case("ok")
MISMATCH = Finding(kind="mismatch", message="y is wrong")


def gate(*runs, baseline=None, allow_sim=False, **policy):
    sources = [ResultsFile(f"run{index}", each) for index, each in enumerate(runs)]
    before = [ResultsFile("old", baseline)] if baseline else []
    return judge(sources, before, Policy(**policy), allow_sim=allow_sim, today=TODAY)


def categories(verdict):
    return {e.result.id.removeprefix("cases/a.py::"): e.category for e in verdict.entries}


def said(points):
    return "\n".join(f"{point.text}: {', '.join(point.items)}" for point in points)


def waiver(name, expires=TODAY, **fields):
    return (Waiver(f"cases/a.py::{name}", "tracked", expires, **fields),)


def test_a_passing_hardware_run_is_go():
    verdict = gate(run(OK, case("k", "known"), case("s", "skipped")), baseline=run(OK))
    assert verdict.headline == "Go"


def test_cases_are_sorted_against_the_baseline():
    before = run(
        *(case(name) for name in ("ok", "broke", "gone", "skips", "flaky", "left")),
        *(case(name, "failed") for name in ("same", "other", "mended", "excused")),
        case("never", "skipped"),
    )
    now = run(
        OK,
        case("broke", "crash"),
        case("skips", "skipped"),
        case("flaky", "flaky"),
        case("left", "skipped", unchanged=True),
        case("same", "failed", findings=(Finding(kind="mismatch", message="other words"),)),
        case("other", "failed", kind="race"),
        case("mended"),
        case("excused", "known"),
        case("added"),
        case("added_broken", "failed"),
    )
    verdict = gate(now, baseline=before)
    assert categories(verdict) == {
        "ok": "passed",
        "broke": "new failure",
        "added_broken": "new failure",
        "other": "changed failure",
        "same": "still failing",
        "mended": "fixed",
        "excused": "weakened",
        "flaky": "flaky",
        "added": "new",
        "gone": "missing",
        "skips": "missing",
        "left": "not run",
    }
    assert "the baseline did not have: cases/a.py::excused" in said(verdict.reasons)


@pytest.mark.parametrize(
    ("runs", "reason"),
    [
        ([run(OK, case("x", "failed"))], "Failures with no waiver"),
        ([run(OK, case("x", "no-golden"))], "Failures with no waiver"),
        ([run(OK, case("x", "flaky"))], "Flaky"),
        ([run(OK), run(case("ok", "hang"))], "Flaky"),
        ([run(OK, case("x", "not-run"))], "did not run"),
        ([run(OK, case("x", "skipped", unchanged=True))], "left out by --changed"),
        ([run(OK, case("x", unchanged=True))], "left out by --changed"),
        ([run(OK, interrupted=True)], "Interrupted"),
        ([run(OK, problem="lost the fleet")], "lost the fleet"),
        ([run()], "no case ran: run0"),
        ([run(OK), run(case("x", "skipped"))], "no case ran: run1"),
        ([run(OK, compile_only=True)], "Compile-only"),
        ([run(OK), run(case("x", "skipped", program="p"), compile_only=True)], "x — compiled only"),
        ([run(OK), run(case("x"), commit="d")], "different commits"),
        ([run(OK), run(case("x"), toolchain="u")], "different toolchains"),
    ],
)
@pytest.mark.parametrize("allow_sim", [False, True])
def test_no_go(runs, reason, allow_sim):
    assert reason in said(gate(*runs, allow_sim=allow_sim).reasons)


def test_an_old_failure_still_blocks():
    broken = run(OK, case("x", "failed"))
    assert "baseline had too" in said(gate(broken, baseline=broken).reasons)


def test_an_empty_baseline_cannot_vouch_that_nothing_is_missing():
    assert "no case to compare" in said(gate(run(OK), baseline=run()).reasons)


def test_simulated_evidence_needs_leave_and_is_named():
    simulated = run(OK, simulated=True)
    assert "--allow-sim" in said(gate(simulated).reasons)
    assert gate(simulated, allow_sim=True).headline == "Go, on simulated evidence"


def test_one_hardware_case_does_not_vouch_for_simulated_ones():
    verdict = gate(run(OK), run(OK, case("x"), simulated=True))
    assert [point.items for point in verdict.reasons] == [("cases/a.py::x",)]


def test_a_fault_that_only_the_simulator_sees_is_a_failure_not_a_flake():
    verdict = gate(run(OK), run(case("ok", "failed", kind="race"), simulated=True))
    assert categories(verdict) == {"ok": "failing"}


def test_the_simulator_cannot_fix_a_hardware_failure():
    verdict = gate(run(OK, simulated=True), baseline=run(case("ok", "hang")), allow_sim=True)
    assert categories(verdict) == {"ok": "passed"}


def test_shards_complete_each_other():
    shards = run(OK, case("x", "not-run")), run(case("x"))
    assert gate(*shards, baseline=run(OK, case("x"))).go


def test_architectures_are_judged_apart():
    verdict = gate(run(OK), run(case("ok", "failed"), arch="a3"))
    assert said(verdict.reasons) == "Failures with no waiver: cases/a.py::ok on a3"
    assert "ok on a3" in said(gate(run(OK), baseline=run(OK, arch="a3")).reasons)


def test_a_case_file_that_loads_again_is_not_missing():
    assert gate(run(OK), baseline=run(case("", "failed", id="cases/a.py"))).go


@pytest.mark.parametrize(
    ("pattern", "fields", "go"),
    [
        ("x[n:1]", {}, True),
        ("x", {}, True),
        ("x[n:*]", {"kinds": ("mismatch",), "arch": "a5"}, True),
        ("x[n:2]", {}, False),
        ("x", {"kinds": ("hang",)}, False),
        ("x", {"arch": "a3"}, False),
    ],
)
def test_what_a_waiver_covers(pattern, fields, go):
    broken = run(OK, case("x", "failed", params={"n": 1}))
    verdict = gate(broken, waiver=waiver(pattern, **fields))
    assert verdict.go is go
    assert ("Unused waivers" in said(verdict.notes)) is not go


def test_a_waiver_for_one_kind_does_not_hide_a_second():
    findings = (Finding(kind="mismatch", message=""), Finding(kind="race", message=""))
    broken = run(OK, case("x", "failed", findings=findings))
    assert not gate(broken, waiver=waiver("x", kinds=("mismatch",))).go


@pytest.mark.parametrize(("kind", "cases"), [("flaky", [case("x", "flaky")]), ("missing", [])])
def test_flaky_and_missing_cases_are_waived_only_by_name(kind, cases):
    now, before = run(OK, *cases), run(OK, case("x"))
    assert not gate(now, baseline=before, waiver=waiver("*")).go
    assert gate(now, baseline=before, waiver=waiver("x", kinds=(kind,))).go


def test_an_expired_waiver_is_no_go_even_if_unused():
    expired = waiver("x", expires=date(2030, 6, 14))
    assert "Expired" in said(gate(run(OK), waiver=expired).reasons)
    assert len(gate(run(OK, case("x", "failed")), waiver=expired).reasons) == 2


def test_a_known_failure_is_no_evidence():
    known = case("k", "known", tags=("tail",), device="npu:1")
    assert said(gate(run(known)).reasons) == "No case passed: "
    reasons = said(gate(run(OK, known), require=Require(tags=("tail",), devices=2)).reasons)
    assert "of which no case passed: tail" in reasons
    assert "1 device of the 2 required" in reasons


def test_waiving_everything_is_not_go():
    assert said(gate(run(case("x", "failed")), waiver=waiver("*")).reasons) == "No case passed: "


@pytest.mark.parametrize(
    ("require", "reason"),
    [
        (Require(archs=("a5",), tags=("tail",), devices=2, clean=True), ""),
        (Require(archs=("a5", "a3")), "architectures on which no case passed: a3"),
        (Require(tags=("cube",)), "tags of which no case passed: cube"),
        (Require(devices=3), "a5: 2 devices of the 3 required"),
        (Require(devices={"a3": 1}), "a3: 0 devices of the 1 required"),
    ],
)
def test_requirements_count_only_what_ran(require, reason):
    skipped = case("y", "skipped", tags=("cube",), device="npu:2")
    cases = OK, case("x", tags=("tail",), device="npu:1"), skipped
    verdict = gate(run(*cases), run(*cases, paths=("again",)), require=require)
    assert reason in said(verdict.reasons)
    assert verdict.go is (not reason)


def test_uncommitted_changes_are_noted_or_refused():
    assert "uncommitted" in said(gate(run(OK, dirty=True)).notes)
    assert not gate(run(OK, dirty=True), require=Require(clean=True)).go


@pytest.mark.parametrize(
    ("times", "reason"),
    [
        ((1.0, 1.05, 1.09), ""),
        ((1.0, 3.0, 9.0), ""),
        ((1.2, 1.25, 1.3), "25% slower"),
        ((2.0, 2.0), "--repeat 3"),
    ],
)
def test_slowdown(times, reason):
    before = run(case("ok", times=(5.0, 1.0, 1.0)))
    verdict = gate(run(case("ok", times=times)), baseline=before, slowdown=Slowdown(10))
    assert reason in said(verdict.reasons)
    assert verdict.go is (not reason)


def test_a_file_given_three_times_is_not_three_runs():
    once, before = run(case("ok", times=(1.0,))), run(case("ok", times=(1.0,) * 3))
    assert "Too few" in said(gate(once, once, once, baseline=before, slowdown=Slowdown(10)).reasons)


def test_simulated_time_is_never_judged():
    slow, before = (
        run(case("ok", times=(9.0,) * 3), simulated=True),
        run(case("ok", times=(1,) * 3)),
    )
    verdict = gate(slow, baseline=before, allow_sim=True, slowdown=Slowdown(10))
    assert verdict.go
    assert "Slowdown was not judged" in said(verdict.notes)


def known(*findings, **fields):
    return case("x", "known", findings=findings or (MISMATCH,), **fields)


def refused(message):
    return known(Finding(kind="compile-error", message=message))


@pytest.mark.parametrize(
    ("kind", "before", "now"),
    [
        ("known", case("x"), known()),
        ("known", case("x", "failed"), known()),
        ("known", case("x", "not-run"), known()),
        ("known", case("x", "skipped", unchanged=True, program="p"), known()),
        ("known", known(), known(MISMATCH, Finding(kind="out-of-bounds", message=""))),
        ("known", known(), known(Finding(kind="mismatch", message="", map=TAIL_ROW))),
        ("known", known(outputs="1"), known(outputs="2")),
        ("known", refused("no template"), refused("name 'tiel' is not defined")),
        ("tolerance", case("x", tolerance="exact"), case("x", tolerance="Ulps(2)")),
        ("tolerance", case("x", "failed", tolerance="exact"), case("x", tolerance="Ulps(2)")),
        ("tolerance", known(tolerance="exact"), known(tolerance="Ulps(2)")),
        (
            "tolerance",
            case("x", "skipped", unchanged=True, tolerance="y: Ulps(4); z: exact"),
            case("x", tolerance="y: Ulps(1); z: Ulps(2)"),
        ),
        ("tolerance", case("x", tolerance="exact"), case("x", tolerance="the suite's own check")),
        ("golden", case("x", golden="a", outputs="1"), case("x", golden="b", outputs="2")),
        (
            "golden",
            case("x", "failed", golden="a", outputs="1"),
            case("x", golden="b", outputs="1"),
        ),
        ("golden", known(golden="a", outputs="1"), case("x", golden="b", outputs="1")),
        ("nondeterministic", case("x", "flaky"), case("x", tags=("nondeterministic",))),
    ],
)
def test_a_weakened_case_blocks_until_it_is_waived_by_kind(kind, before, now):
    def verdict(**policy):
        old = run(OK, before, simulated=True)
        return gate(run(OK, now, simulated=True), baseline=old, allow_sim=True, **policy)

    assert categories(verdict())["x"] == "weakened"
    assert f'kinds = ["{kind}"]' in said(verdict().reasons)
    assert not verdict(waiver=waiver("x")).go
    others = tuple({"failed", "mismatch", "flaky", "missing", *WeakeningKind} - {kind})
    assert not verdict(waiver=waiver("x", kinds=others)).go
    waived = verdict(waiver=waiver("x", kinds=(kind,)))
    assert waived.go
    assert "(waived): cases/a.py::x" in said(waived.notes)


@pytest.mark.parametrize(
    ("before", "now", "note"),
    [
        (known(outputs="1"), known(outputs="2"), ""),  # on a card
        (refused("no template at line 7"), refused("no template at line 9"), ""),
        (known(), case("x"), "Fixed"),
        (case("x", "skipped"), known(), "New cases that are known"),
        (case("x", tolerance="Ulps(2)"), case("x", tolerance="Ulps(1)"), ""),
        (case("x", golden="a", outputs="1"), case("x", golden="b", outputs="1"), "a → b"),
        (case("x", golden="a", outputs="1"), case("x", golden="a", outputs="2"), ""),
    ],
)
def test_a_change_that_hides_nothing_is_go(before, now, note):
    verdict = gate(run(OK, now), baseline=run(OK, before))
    assert verdict.go
    assert note in said(verdict.notes)


def test_a_loose_tolerance_in_any_file_counts():
    strict, loose = (run(case("ok", tolerance=text)) for text in ("exact", "Ulps(9)"))
    assert not gate(strict, loose, baseline=strict).go


def test_a_waived_failure_does_not_carry_a_loosened_tolerance_into_the_next_baseline():
    before, now = (run(OK, case("x", "failed", tolerance=t)) for t in ("exact", "Ulps(9)"))
    loosened = waiver("x", kinds=("tolerance",))
    assert not gate(now, baseline=before, waiver=waiver("x")).go
    assert not gate(now, baseline=before, waiver=loosened).go
    assert gate(now, baseline=before, waiver=waiver("x") + loosened).go


def test_a_waiver_with_no_kinds_does_not_follow_a_failure_that_changes():
    before, now = run(OK, case("x", "failed")), run(OK, case("x", "failed", kind="race"))
    assert not gate(now, baseline=before, waiver=waiver("x")).go
    assert gate(now, baseline=before, waiver=waiver("x", kinds=("race",))).go


@pytest.mark.parametrize("simulated", [False, True])
def test_a_case_that_leaves_one_sort_of_device_is_missing(simulated):
    other = ResultsFile("other", run(OK, case("x"), simulated=not simulated))
    before = ResultsFile("old", run(OK, case("x"), simulated=simulated))
    now = ResultsFile("now", run(OK, case("x", "skipped"), simulated=simulated))
    verdict = judge([now, other], [before, other], Policy(), allow_sim=True, today=TODAY)
    assert categories(verdict) == {"ok": "passed", "x": "missing"}


@pytest.mark.parametrize(("runs", "category"), [(1, "flaky"), (3, "fixed")])
def test_fewer_runs_do_not_fix_a_flaky_case(runs, category):
    before, now = case("x", "flaky", times=[None] * 3), case("x", times=[None] * runs)
    assert categories(gate(run(now), baseline=run(before))) == {"x": category}


def test_narrowed_runs_and_baselines_are_noted():
    verdict = gate(run(OK, keyword="ok", narrowed=("--lf",)), baseline=run(OK, narrowed=("a.py",)))
    assert "Runs of selected cases only: run0: -k ok, --lf" in said(verdict.notes)
    assert "Baselines of selected cases only: old: a.py" in said(verdict.notes)


@pytest.mark.parametrize(
    ("new", "old", "looser"),
    [
        ("Ulps(10)", "Ulps(9)", True),
        ("Ulps(1)", "Ulps(2)", False),
        ("Ulps(0)", "exact", False),
        ("exact", "Close(rtol=0.1, atol=0.0)", False),
        ("Close(rtol=1e-05, atol=0.0)", "Close(rtol=0.001, atol=0.0)", False),
        ("Close(rtol=1e-05, atol=0.5)", "Close(rtol=0.001, atol=0.0)", True),
        ("Close(rtol=0.001, atol=0.0)", "Ulps(4)", True),
        ("y: Ulps(1); z: exact", "Ulps(1)", False),
        ("Ulps(1)", "y: Ulps(1); z: exact", True),
        ("Later(3)", "Ulps(1)", True),
    ],
)
def test_looser(new, old, looser):
    assert may_be_looser(new, old) is looser


def test_runs_whose_commits_cannot_be_compared_are_named():
    verdict = gate(run(OK, commit=""), run(case("x"), commit=""))
    assert "no known commit: run0, run1" in said(verdict.notes)
