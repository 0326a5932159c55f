"""The policy's limits on cost, and the count of changed programs."""

from datetime import date

import pytest
from made_results import case, run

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
    ],
)
def test_a_limit_that_cannot_be_checked_is_not_met(baseline, reason):
    assert reason in said(gate([simulated()], baseline, cost=CYCLES).reasons)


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
