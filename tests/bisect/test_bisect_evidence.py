"""How runs become marks, and how listings are compared."""

import random
from types import SimpleNamespace

import pytest

from harness.bisect.evidence import Failure, RunCounts, runs_for_rate
from harness.bisect.search import Mark
from harness.reports.ir_diff import changed_words, compare
from harness.results import Attempt, Finding, Result, Status


def ran(kind="", message="", device="npu:0"):
    status = Status.FAILED if kind else Status.PASSED
    return Result(
        id="a",
        status=status,
        findings=(Finding(kind=kind, message=message),) if kind else (),
        attempts=(Attempt(device=device, status=status, start=0, seconds=0),),
    )


def counts(*results, exact=False):
    return RunCounts(results, exact=exact, on_cards=True)


@pytest.mark.parametrize(
    ("at_bad", "here", "mark"),
    [
        (ran("mismatch", "3 differ"), ran("mismatch", "all differ"), Mark.BAD),
        (ran("mismatch"), ran("compile-error"), Mark.SKIP),
        (ran("mismatch"), Result(id="a", status=Status.SKIPPED), Mark.SKIP),
        (ran("mismatch"), ran(), Mark.GOOD),
        (ran("timeout"), ran("deadlock"), Mark.BAD),
        (ran("compile-error", "k:12: no tile"), ran("compile-error", "k:7: no tile"), Mark.BAD),
        (ran("compile-error", "no tile"), ran("compile-error", "bad name"), Mark.SKIP),
    ],
)
def test_only_the_failure_of_the_bad_end_is_bad(at_bad, here, mark):
    assert Failure.of(counts(at_bad, exact=True)).mark(counts(here, exact=True)) is mark


def test_a_failure_on_one_card_alone_is_no_bad_commit():
    failure = Failure.of(counts(*[ran("mismatch")] * 8))
    doubtful = [ran("mismatch", device="npu:3"), ran()]
    assert failure.mark(counts(*doubtful)) is None
    assert failure.mark(counts(*doubtful * failure.passes_needed)) is Mark.GOOD
    assert failure.mark(counts(*doubtful, ran("mismatch", device="npu:1"))) is Mark.BAD


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_a_flaky_bad_commit_seldom_passes_for_good(rate):
    rng, needed = random.Random(0), []
    for _ in range(2000):
        seen = SimpleNamespace(exact=False, fails=True, failures=[], failed=1, runs=1)
        while more := runs_for_rate(seen):
            seen.failed += sum(rng.random() < rate for _ in range(more))
            seen.runs += more
        failure = Failure(ran("mismatch"), frozenset(), seen.failed, seen.runs, exact=False)
        needed.append(failure.passes_needed)
    assert sum((1 - rate) ** passes for passes in needed) / len(needed) < 0.0025
    assert sum(needed) / len(needed) < 12 / rate


def test_a_new_op_does_not_make_every_later_line_differ():
    old = [line for n in range(9) for line in (f"%p.{n} = p at={n}", f"use it=%p.{n}")]
    new = [line for n in range(9) for line in (f"%p.{n + 1} = p at={n}", f"use it=%p.{n + 1}")]
    new = ["%p.0 = p at=99", *new[:-2], "%p.9 = p at=80", new[-1]]
    changes, diff = compare(old, new)
    assert changes == ["p: at=8 → 80"]
    assert [line for line in diff if line[0] in "+-@"] == [
        "+%p.0 = p at=99",
        "@@",
        "-%p.8 = p at=8",
        "+%p.9 = p at=80",
    ]
    assert "at=80" in changed_words(diff)[diff.index("+%p.9 = p at=80")]


def test_swapped_operands_show():
    _, diff = compare(["sub a=%v.0 b=%v.1"], ["sub a=%v.1 b=%v.0"])
    assert diff == ["-sub a=%v.0 b=%v.1", "+sub a=%v.1 b=%v.0"]
    assert compare(["same"], ["same"]) == ([], [])
