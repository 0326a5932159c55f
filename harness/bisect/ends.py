"""Which cases can be followed: those that fail at the bad end and pass at the good end."""

from collections.abc import Callable, Sequence

from harness.bisect.build import SkipCommitError
from harness.bisect.case_runner import CaseRunner
from harness.bisect.cost_limit import CostLimit
from harness.bisect.evidence import Failure, RunCounts, runs_for_rate
from harness.bisect.followed import FollowedCases
from harness.bisect.search import Mark
from harness.bisect.verdict_log import SkippedCommit
from harness.catalog.listing import CaseInfo
from harness.errors import CannotJudgeError
from harness.execute.task import Workspace
from harness.reports.text import plural
from harness.results import Status

_DOUBT_RUNS = 20  # before "bad is good" is said of a case that could be flaky, or a card is blamed
_DOUBT_BUDGET = 400  # runs, for all such cases together
_NO_GOLDEN = (Status.NO_GOLDEN, Status.STALE_GOLDEN)


def judge_bad_end(
    followed: FollowedCases, runner: CaseRunner, workspace: Workspace, cases: Sequence[CaseInfo]
) -> None:
    """The cases must have been identified there."""

    def run(lacking: Callable[[RunCounts], int]) -> dict[str, RunCounts]:
        runner.run(followed.bad, workspace, cases, lambda _, counts: lacking(counts))
        log = followed.log
        return {case.id: log.counts(log.identified[case.id][followed.bad]) for case in cases}

    by_case = run(lambda counts: counts.lacking(runner.options.repeat))
    if not any(map(_can_follow, by_case.values())):
        run(lambda counts: counts.lacking(min(_DOUBT_RUNS, _DOUBT_BUDGET // len(cases))))
    run(lambda counts: counts.lacking(_DOUBT_RUNS) if counts.lone_card else 0)
    by_case = run(lambda counts: runs_for_rate(counts) if _can_follow(counts) else 0)
    for id, counts in by_case.items():
        if _can_follow(counts):
            followed.failures[id] = Failure.of(counts)
        elif counts.lone_card:
            message = f"At --bad these fail on {counts.lone_card} alone: suspect that card."
            followed.set_aside("bad-card", message, id, counts.failures[0])
        elif counts.failures and counts.failures[0].status in _NO_GOLDEN:
            message = "These have no golden to be judged by. --live uses their references."
            followed.set_aside("unjudged", message, id, counts.failures[0])
    if not followed.failures:
        _nothing_fails(followed, by_case)


def measure_good_end(
    followed: FollowedCases,
    runner: CaseRunner,
    workspace: Workspace,
    cases: Sequence[CaseInfo],
    limit: CostLimit,
) -> None:
    """Give the limit the costs to compare with. The cases must have been identified there."""
    log, good = followed.log, followed.good
    runner.run(good, workspace, cases, lambda _, counts: counts.lacking(1))
    for case in cases:
        results = log.runs[log.identified[case.id][good].sample]
        if results and results[0].cost and results[0].status.acceptable:
            limit.at_good[case.id] = results[0]
    if not limit.at_good:
        raise CannotJudgeError(f"no case passes at --good {good[:12]} with a cost to compare with")


def check_good_end(followed: FollowedCases) -> None:
    good = followed.good
    if good in followed.log.skipped:
        followed.failures = {}
        raise cannot_judge_end("--good", good, followed.log.skipped[good])
    for id, failure in list(followed.failures.items()):
        counts = followed.counts(id, good)
        assert counts is not None
        mark = failure.mark(counts)
        if mark is Mark.BAD:
            message = f"--good is bad: these fail at {good[:12]} as they do at --bad."
            followed.set_aside("good-is-bad", message, id, failure.match(counts))
        elif mark is Mark.SKIP:
            message = f"--good is not good: these fail at {good[:12]} too, in another way."
            followed.set_aside("unjudged", message, id, counts.failures[0])


def cannot_judge_end(
    option: str, commit: str, skipped: SkippedCommit | SkipCommitError
) -> CannotJudgeError:
    return CannotJudgeError(
        f"{option} {commit[:12]} cannot be judged: {skipped.why}\n{skipped.log}"
    )


def _can_follow(counts: RunCounts) -> bool:
    return counts.fails and counts.failures[0].status not in (Status.SKIPPED, *_NO_GOLDEN)


def _nothing_fails(followed: FollowedCases, by_case: dict[str, RunCounts]) -> None:
    passed = {id: counts for id, counts in by_case.items() if not counts.failures}
    if not passed and not followed.aside:
        raise CannotJudgeError("every case was skipped at --bad")
    message = f"--bad is good: these pass at {followed.bad[:12]}."
    limit = followed.log.cost_limit
    if limit:
        message += f" None has over {limit}."
        for id in sorted(passed.keys() - limit.at_good.keys()):
            del passed[id]
            followed.set_aside("unjudged", "These have no cost at --good.", id, None)
    runs = [counts.runs for counts in passed.values() if not counts.exact]
    if runs:
        message += f" Each ran {plural(min(runs), 'time')}; --repeat N finds rarer failures."
    for id in passed:
        followed.set_aside("bad-is-good", message, id, None)
