"""Who is blamed, and which card gets what: the real scheduler over scripted cards."""

from collections import Counter
from pathlib import Path

import pytest
from projects import wait_until

from harness.catalog.listing import CaseInfo
from harness.devices.spec import DeviceSpec
from harness.execute.task import Task, Workspace
from harness.execute.verdict import not_run, result_of
from harness.fleet.backlog import Backlog
from harness.fleet.queued_task import QueuedTask
from harness.fleet.scheduler import Scheduler
from harness.fleet.supervisor import AttemptReport, UnusableError
from harness.results import DeviceInfo, Finding, Status
from harness.session.watcher import Unwatched


class Card:
    """A case's function name says what it does. A bad card fails all, and then its canary."""

    def __init__(self, index):
        self.device = DeviceSpec(kind="npu", index=index, arch="a5")
        self.bad = self.bad_once_open = self.kills_first_tries = False
        self.wedged_by = "wedge"
        self.ran = []

    def open(self):
        if self.bad:
            raise UnusableError("the canary failed")
        self.bad = self.bad_once_open
        return DeviceInfo(name=self.device.name, simulated=False, arch="a5", host=""), ()

    def run(self, task):
        case = task.case
        if task.canary_first and self.bad:
            return AttemptReport(not_run(case, ""), disturbed=True, unusable="the canary failed")
        self.ran.append(case.name)
        if self.kills_first_tries and self.ran.count(case.name) == 1:
            return AttemptReport(result_of(case, Status.CRASH), disturbed=True)
        self.bad |= case.name.startswith(self.wedged_by)
        hang = result_of(case, Status.HANG, Finding(kind="timeout", message=""))
        if self.bad:
            return AttemptReport(
                hang, launched=True, card_failed=True, unusable="the canary failed"
            )
        wrong = result_of(case, Status.FAILED, Finding(kind="mismatch", message=""))
        odd = self.device.index % 2
        results = {
            "hang": hang,
            "wrong": wrong,
            "wrong_on_odd": wrong if odd else None,
            "varies": result_of(case, Status.PASSED, outputs=str(odd)),
        }
        result = results.get(case.name.partition("[")[0]) or result_of(case, Status.PASSED)
        return AttemptReport(result, launched=True)

    def close(self):
        pass


def queued_tasks(repeat=1, **counts):
    cases = (
        CaseInfo(file="f", name=f"{name}[{n}]") for name in counts for n in range(counts[name])
    )
    return [
        QueuedTask(Task(case=case, workspace=Workspace(Path()), repeat=repeat)) for case in cases
    ]


def run(cards, work, in_turn=False):
    """`in_turn` lets each case reach its card before the next is handed in."""
    scheduler = Scheduler(cards, Unwatched(), lambda: 0.0, wait=0)
    try:
        for batch in [[queued] for queued in work] if in_turn else [work]:
            scheduler.add(batch, lambda id: 0.0)
            wait_until(lambda first=batch[0]: first.attempts or first.future.done())
        return [queued.future.result(timeout=60) for queued in work], scheduler
    finally:
        scheduler.close()


def box(count):
    return [Card(index) for index in range(count)]


def statuses(results):
    return Counter((result.family[3:], result.status) for result in results)


def test_a_card_that_fails_its_first_canary_gets_no_case():
    cards = box(3)
    cards[1].bad = True
    results, scheduler = run(cards, queued_tasks(sound=30))
    assert statuses(results) == {("sound", "passed"): 30}
    assert not cards[1].ran
    assert [(e.device, e.kind) for e in scheduler.events] == [("npu:1", "quarantine")]


@pytest.mark.parametrize("bad", range(4))
def test_a_case_is_not_blamed_for_cards_that_went_bad_while_idle(bad):
    cards = box(4)
    for card in cards:
        card.bad_once_open = card.device.index in (bad, (bad + 1) % 4)
    results, _ = run(cards, queued_tasks(repeat=4, sound=1))
    assert statuses(results) == {("sound", "passed"): 1}


@pytest.mark.parametrize("killed_first", [False, True])
def test_a_failure_is_confirmed_on_another_card(killed_first):
    cards = box(2)
    cards[0].kills_first_tries = killed_first
    results, _ = run(cards, queued_tasks(wrong=200))
    assert statuses(results) == {("wrong", "failed"): 200}
    for result in results:
        assert {a.device for a in result.attempts if a.status == "failed"} == {"npu:0", "npu:1"}


def test_only_three_hangs_of_a_function_are_confirmed():
    results, _ = run(box(4), queued_tasks(hang=10))
    assert statuses(results) == {("hang", "hang"): 10}
    assert Counter(len(result.attempts) for result in results) == {2: 3, 1: 7}


@pytest.mark.parametrize("count", [2, 3, 16])
def test_a_kernel_that_wedges_cards_does_not_cost_the_other_cases(count):
    cards = box(count)
    results, _ = run(cards, queued_tasks(wedge=40, sound=200))
    counted = statuses(results)
    assert counted["sound", "passed"] == 200
    assert counted["wedge", "hang"] + counted["wedge", "not-run"] == 40
    assert sum(card.bad for card in cards) <= 3
    if count == 16:
        assert counted["wedge", "hang"] == 1
        assert any("so its function was stopped" in r.findings[0].message for r in results[:40])


def test_after_two_card_killers_no_suspect_gets_a_second_card():
    cards = box(16)
    results, _ = run(cards, queued_tasks(**{f"wedge{n}": 1 for n in range(5)}, sound=50))
    assert statuses(results)["sound", "passed"] == 50
    assert Counter(result.status for result in results[:5]) == {"hang": 2, "not-run": 3}
    assert sum(card.bad for card in cards) == 7


def test_a_run_stops_when_half_of_the_cards_have_failed_under_it():
    cards = box(16)
    results, scheduler = run(
        cards, queued_tasks(**{f"wedge{n}": 1 for n in range(40)}), in_turn=True
    )
    assert {result.status for result in results} <= {"hang", "not-run"}
    assert scheduler.problem.startswith("8 of 16 cards failed under cases")
    assert sum(card.bad for card in cards) <= 9


def test_a_kernel_that_wedges_now_and_then_is_not_green_under_repeat():
    cards = box(16)
    for card in cards[::2]:
        card.wedged_by = "sometimes[0]"
    [result], _ = run(cards, queued_tasks(repeat=1000, sometimes=1))
    assert not result.status.acceptable
    assert any("failed their canaries" in finding.message for finding in result.findings)


def test_a_function_that_has_earned_trust_still_leaves_a_quarter_of_the_cards():
    backlog, names = Backlog(on_cards=True), [f"npu:{n}" for n in range(16)]
    backlog.add(queued_tasks(late_wedge=100), lambda id: 0.0)
    for _ in range(30):
        backlog.returned(backlog.take("npu:0", names), harmful=False)
    assert sum(backlog.take(name, names) is not None for name in names) == 12


def test_repeats_spread_evenly_and_report_their_rate():
    results, _ = run(box(4), queued_tasks(repeat=8, wrong_on_odd=1, varies=1, sound=1))
    assert [result.status for result in results] == ["flaky", "flaky", "passed"]
    assert set(Counter(attempt.device for attempt in results[2].attempts).values()) == {2}
    assert "failed in 4 of 8 runs" in results[0].findings[-1].message
    assert "npu:3 2/2" in results[0].findings[-1].message
    assert "2 different outputs" in results[1].findings[-1].message


def test_with_every_card_gone_the_rest_is_not_run():
    cards = box(2)
    for card in cards:
        card.bad_once_open = True
    results, scheduler = run(cards, queued_tasks(a=5, b=5))
    assert {result.status for result in results} == {"not-run"}
    assert scheduler.problem.startswith("no usable device: ")
