"""The policy's limits on cost, and the count of changed programs."""

from datetime import date

import pytest
from made_results import case, run
from msgspec.structs import replace

from harness.errors import UsageError
from harness.gate.policy import CostLimits, Policy, Slowdown, Waiver, read_policy
from harness.gate.rules import judge
from harness.reports.verdict import ResultsFile
from harness.results import Cost

TODAY = date(2030, 6, 15)
CYCLES = CostLimits(cycles_percent=5)


def simulated(program="p1", simulator="s1", **counts):
    cost = Cost(**{"cycles": 100, "bytes": {"GM>UB": 10, "UB>GM": 1000}, **counts})
    return run(case("a", cost=cost, program=program), simulated=True, simulator=simulator)


def gate(now, before, **policy):
    sources, baseline = ([ResultsFile("f", each) for each in runs] for runs in (now, before))
    return judge(sources, baseline, Policy(**policy), allow_sim=True, today=TODAY)


def said(statements):
    return "\n".join(f"{each.text}: {', '.join(each.items)}" for each in statements)


@pytest.mark.parametrize(
    ("limits", "counts", "reason"),
    [
        (CYCLES, {"cycles": 105, "barriers": 9}, ""),
        (CYCLES, {"cycles": 106}, "estimated cycles 100 → 106 (+6%)"),
        (CostLimits(barriers_percent=50), {"barriers": 1}, "barriers 0 → 1"),
        (CostLimits(flags_percent=0), {"flags": 1}, "flags 0 → 1"),
        (CostLimits(instructions_percent=0), {"instructions": {"V": 1}}, "instructions V 0 → 1"),
        (CostLimits(bytes_percent=5), {"bytes": {"GM>UB": 20}}, "bytes GM>UB 10 → 20 (+100%)"),
    ],
)
def test_each_measure_has_its_limit(limits, counts, reason):
    verdict = gate([simulated(**counts)], [simulated()], cost=limits)
    assert verdict.go == (not reason) and reason in said(verdict.reasons)


@pytest.mark.parametrize(
    ("baseline", "reason"),
    [
        ([], "needs --baseline"),
        ([run(case("a"), simulated=True)], "whose cost the baseline lacks"),
        ([run(case("a"))], "whose cost the baseline lacks"),
        ([simulated("p2", simulator="s0")], "Another version of pto-harness"),
        ([run(case("a", "skipped", unchanged=True), simulated=True)], "left out by --changed"),
        ([run(case("a", "skipped", program="p"), simulated=True, compile_only=True)], "lacks"),
        ([run(case("a", "not-run"), simulated=True, interrupted=True)], "baseline lacks"),
        ([run(replace(case("a", "failed"), id="cases/a.py"), simulated=True)], "did not load"),
    ],
)
def test_a_limit_that_cannot_be_checked_is_not_met(baseline, reason):
    assert reason in said(gate([simulated()], baseline, cost=CYCLES).reasons)


@pytest.mark.parametrize("on_cards", [False, True])
def test_a_case_is_new_only_if_the_baseline_would_have_run_it(on_cards):
    fields = {"times": (1.0,) * 3} if on_cards else {"cost": Cost(cycles=100)}

    def reasons(now, before):
        runs = (
            [run(*(case(n, **fields) for n in names), simulated=not on_cards, **f) for f in side]
            for names, side in (("ab", now), ("a", before))
        )
        return said(gate(*runs, cost=CYCLES, slowdown=Slowdown(5)).reasons)

    assert not reasons([{}], [{}]) and not reasons([{"keyword": "k"}], [{"keyword": "k"}])
    assert "b — not selected" in reasons([{}], [{"keyword": "k"}])
    assert "b on a3 — no run for a3" in reasons([{}, {"arch": "a3"}], [{}])


def test_a_cost_that_is_gone_meets_no_limit():
    a, b = (case(name, cost=Cost(cycles=100)) for name in "ab")
    now, before = (run(a, each, simulated=True) for each in (case("b"), b))
    assert "only in the baseline: cases/a.py::b" in said(gate([now], [before], cost=CYCLES).reasons)
    on_cards = run(case("a"), case("b"))
    assert gate([on_cards], [on_cards], cost=CYCLES).go
    assert "only the baseline" in said(gate([on_cards], [on_cards, before], cost=CYCLES).reasons)


def test_time_and_cost_are_waived_apart():
    now = [run(case("a", times=(2.0,) * 3)), simulated(cycles=200)]
    before = [run(case("a", times=(1.0,) * 3)), simulated()]

    def reasons(*kinds):
        waivers = (Waiver("cases/a.py", "meant", TODAY, kinds),)
        return said(gate(now, before, cost=CYCLES, slowdown=Slowdown(5), waiver=waivers).reasons)

    assert "cost more" in reasons() and "slower than" in reasons()
    assert "cost more" in reasons("slower")
    assert "slower than" in reasons("costlier") and "cost more" not in reasons("costlier")
    assert not reasons("slower", "costlier")


def test_the_gate_always_speaks_of_programs():
    for baseline, text in [
        ([simulated("p2")], "1 program changed since the baseline, of 1 compared"),
        ([simulated()], "0 programs changed"),
        ([], "not known how many programs changed"),
    ]:
        assert text in said(gate([simulated()], baseline).notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [("[cost]", "limits nothing"), ("[cost]\ncycles = 5", "did you mean 'cycles_percent'")],
)
def test_mistakes_in_the_table_are_named(tmp_path, text, message):
    (tmp_path / "policy.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_policy(tmp_path / "policy.toml")
