"""The rounds of a bisect: first both ends, then whatever narrows the search for each case."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import lru_cache, partial

from harness.bisect.answer import Aside, Reason
from harness.bisect.build import UnfitError
from harness.bisect.evidence import Failure, Tally, runs_for_rate
from harness.bisect.lab import Lab, NeedlessError
from harness.bisect.notebook import Notebook, Unfit
from harness.bisect.progress import Progress
from harness.bisect.search import History, Lead, Mark
from harness.bisect.subject import packages
from harness.catalog.listing import CaseInfo
from harness.errors import CannotJudgeError
from harness.execute.task import Workspace
from harness.reports import causes
from harness.reports.text import plural
from harness.results import Result, Status

_DOUBT_RUNS = 20  # before "bad is good" is said of a case that could be flaky, or a card is blamed
_DOUBT_BUDGET = 400  # runs, for all such cases together
_NO_YARDSTICK = (Status.NO_GOLDEN, Status.STALE_GOLDEN)

_Round = list[Future[None]]
Lister = Callable[[Workspace | None], list[CaseInfo]]


class Hunt:
    def __init__(
        self,
        history: History,
        good: str,
        lab: Lab,
        notebook: Notebook,
        progress: Progress,
        *,
        width: int,
        repeat: int,
    ) -> None:
        self.history, self.good, self.bad = history, good, history.tip
        self._lab, self._notebook, self._progress = lab, notebook, progress
        self._width, self._repeat = width, repeat
        self._threads = ThreadPoolExecutor(max(width, 2), "probe")
        self._cases: dict[str, CaseInfo] = {}
        self._bad_end: Future[None] = Future()
        self._packages: set[str] = set()
        self._lead = lru_cache(256)(lambda marks: history.lead(dict(marks)))  # cases share them
        self.failures: dict[str, Failure] = {}  # of the cases that are followed
        self.aside: list[Aside] = []
        self._doubted: dict[str, set[str]] = defaultdict(set)  # by case: parents of its culprit
        self.rounds = 0
        self.probed: set[str] = set()

    def run(self, cases: Lister) -> None:
        """`cases` lists those selected, in the working tree or in a workspace."""
        self._notebook.unfit.pop(self.good, None)  # the user may have mended the cause
        known = any(self.bad in seen for seen in self._notebook.sightings.values())
        whole = self.history.lead({self.bad: Mark.BAD, self.good: Mark.GOOD})
        early = [] if known else self.history.choose([whole], max(self._width - 2, 0))
        early = [commit for commit in early if commit in self.history.parents]
        listed: Future[list[CaseInfo]] = Future()  # while the first builds run
        self._announce([self.bad, self.good, *early], len(whole.suspects))
        self._bad_end = self._threads.submit(self._try_bad_end, listed, cases)
        good_end = self._threads.submit(self._probe, self.good)
        probes: _Round | None = [self._threads.submit(self._probe, commit) for commit in early]
        listed.set_result(cases(None))
        self._bad_end.result()
        if self.failures:
            good_end.result()
            self._check_good_end()
        while self.failures and probes is not None:
            for probe in as_completed(probes):
                probe.result()
            probes = self._next_round()

    def close(self) -> None:
        """After the lab has stopped."""
        self._threads.shutdown(cancel_futures=True)

    def leads(self) -> dict[str, Lead]:
        return {id: self._lead(frozenset(self.marks(id).items())) for id in list(self.failures)}

    def marks(self, id: str) -> dict[str, Mark]:
        marks = dict.fromkeys(list(self._notebook.unfit), Mark.SKIP)
        if failure := self.failures.get(id):
            for commit, sighting in list(self._notebook.sightings[id].items()):
                if mark := failure.mark(self._lab.tally(sighting), self._passes(id, commit)):
                    marks[commit] = mark
        return marks | {self.bad: Mark.BAD}

    def tally(self, id: str, commit: str) -> Tally | None:
        sighting = self._notebook.sightings[id].get(commit)
        return self._lab.tally(sighting) if sighting else None

    def why_skipped(self, id: str, commit: str) -> str:
        if (tally := self.tally(id, commit)) and tally.failures:
            result = tally.failures[0]
            return f"{causes.label(result)}: {causes.message(result)}"
        unfit = self._notebook.unfit.get(commit)
        return unfit.why if unfit else ""

    def _next_round(self) -> _Round | None:
        self._check_good_end()
        for id, lead in self.leads().items():
            if self.failures[id].flaky and lead.suspects and not lead.wanted:
                self._doubted[id].update(self.history.parents[lead.suspects[0]])
        leads = [lead for lead in dict.fromkeys(self.leads().values()) if lead.wanted]
        if not leads:
            return None
        commits = self.history.choose(leads, self._width)
        self._announce(commits, len({commit for lead in leads for commit in lead.suspects}))
        return [self._threads.submit(self._probe, commit) for commit in commits]

    def _passes(self, id: str, commit: str) -> int:
        """If any bad commit passed by luck, the search ends just after it. So look twice there."""
        failure = self.failures.get(id)
        return failure.passes_needed * (1 + (commit in self._doubted[id])) if failure else 0

    def _announce(self, commits: Sequence[str], suspects: int) -> None:
        self.rounds += 1
        self._progress.round(self.rounds, commits, suspects)

    def _try_bad_end(self, listed: Future[list[CaseInfo]], lister: Lister) -> None:
        try:
            with self._workspace(self.bad, lambda: True) as workspace:
                self._packages = packages(workspace.toolchain)
                cases = self._lab.wait_for(listed)
                if not all(case.name for case in cases):
                    cases = lister(workspace)  # a file that the working tree cannot import
                self._cases = {case.id: case for case in cases}
                self._judge_bad_end(workspace, cases)
        except UnfitError as error:
            raise _unjudged("--bad", Unfit(self.bad, error.why, error.log)) from None
        self.probed.add(self.bad)
        failing = f"bad in {plural(len(self.failures), 'case')}"
        self._progress.finished(self.bad, failing if self.failures else "nothing to follow")

    def _judge_bad_end(self, workspace: Workspace, cases: Sequence[CaseInfo]) -> None:
        def run(lacking: Callable[[Tally], int]) -> list[Tally]:
            self._lab.run(self.bad, workspace, cases, lambda _, tally: lacking(tally))
            return [tally for case in cases if (tally := self.tally(case.id, self.bad))]

        self._lab.examine(self.bad, workspace, cases, lambda: True)
        self._progress.doing(self.bad, "running")
        tallies = run(lambda tally: tally.lacking(self._repeat))
        if not any(_followable(tally) for tally in tallies):
            run(lambda tally: tally.lacking(min(_DOUBT_RUNS, _DOUBT_BUDGET // len(cases))))
        run(lambda tally: tally.lacking(_DOUBT_RUNS) if tally.lone_card else 0)
        tallies = run(lambda tally: runs_for_rate(tally) if _followable(tally) else 0)
        for case, tally in zip(cases, tallies, strict=True):
            if _followable(tally):
                self.failures[case.id] = Failure.of(tally)
            elif tally.lone_card:
                message = f"At --bad these fail on {tally.lone_card} alone: suspect that card."
                self._set_aside("bad-card", message, case.id, tally.failures[0])
            elif tally.failures and tally.failures[0].status in _NO_YARDSTICK:
                message = "These have no golden to be judged by. --live uses their references."
                self._set_aside("unjudged", message, case.id, tally.failures[0])
        if not self.failures:
            self._nothing_fails(dict(zip(self._cases, tallies, strict=True)))

    def _nothing_fails(self, tallies: dict[str, Tally]) -> None:
        passed = {id: tally for id, tally in tallies.items() if not tally.failures}
        if not passed and not self.aside:
            raise CannotJudgeError("every case was skipped at --bad")
        message = f"--bad is good: these pass at {self.bad[:12]}."
        if runs := [tally.runs for tally in passed.values() if not tally.exact]:
            message += f" Each ran {plural(min(runs), 'time')}; --repeat N finds rarer failures."
        for id in passed:
            self._set_aside("bad-is-good", message, id, None)

    def _check_good_end(self) -> None:
        if unfit := self._notebook.unfit.get(self.good):
            self.failures = {}
            raise _unjudged("--good", unfit)
        for id, failure in list(self.failures.items()):
            tally = self.tally(id, self.good)
            assert tally is not None
            if (mark := failure.mark(tally)) is Mark.BAD:
                message = f"--good is bad: these fail at {self.good[:12]} as they do at --bad."
                self._set_aside("good-is-bad", message, id, failure.match(tally))
            elif mark is Mark.SKIP:
                message = f"--good is not good: these fail at {self.good[:12]} too, in another way."
                self._set_aside("unjudged", message, id, tally.failures[0])

    def _set_aside(self, reason: Reason, message: str, id: str, result: Result | None) -> None:
        self.failures.pop(id, None)
        if same := next((aside for aside in self.aside if aside.message == message), None):
            same.cases.append(id)
        else:
            self.aside.append(Aside(reason=reason, message=message, cases=[id], result=result))

    def _probe(self, commit: str) -> None:
        def needed() -> bool:
            return not self._bad_end.done() or bool(self._questions(commit))

        try:
            with self._workspace(commit, needed) as workspace:
                self._progress.doing(commit, "waiting for the bad end")
                self._lab.wait_for(self._bad_end)
                self._judge(commit, workspace)
        except NeedlessError:
            self._progress.finished(commit, "not needed")
        except UnfitError as error:
            self._notebook.add(Unfit(commit, error.why, error.log))
            self._progress.finished(commit, f"skipped: {error.why}")

    def _judge(self, commit: str, workspace: Workspace) -> None:
        # The installed package would stand in for a missing one, and the commit would look good.
        if missing := self._packages - packages(workspace.toolchain) - {"SoftOps"}:
            raise UnfitError(f"its toolchain lacks {' and '.join(sorted(missing))}")
        if not (failures := self._questions(commit)):
            raise NeedlessError
        cases = [self._cases[id] for id in failures]
        self._progress.doing(commit, "compiling")
        self._lab.examine(commit, workspace, cases, lambda: bool(self._questions(commit)))
        self._progress.doing(commit, "running")
        lacking = partial(self._lacking, commit)
        self._lab.run(commit, workspace, cases, lacking)
        tallies = {id: tally for id in failures if (tally := self.tally(id, commit))}
        marks = {id: failures[id].mark(tally) for id, tally in tallies.items()}
        skipped = [self.why_skipped(id, commit) for id, mark in marks.items() if mark is Mark.SKIP]
        self.probed.add(commit)
        self._progress.marked(commit, [mark for mark in marks.values() if mark], skipped)

    def _lacking(self, commit: str, case: CaseInfo, tally: Tally) -> int:
        """Runs come in growing batches, so that a commit which soon fails costs few."""
        lacking = tally.lacking(self._passes(case.id, commit))
        return lacking and max(min(lacking, max(1, 3 * tally.runs)), self._repeat)

    def _questions(self, commit: str) -> dict[str, Failure]:
        """The cases for which this commit still matters."""
        return {
            id: failure
            for id, lead in self.leads().items()
            if (failure := self.failures.get(id)) and commit not in self.marks(id)
            if commit == self.good or commit in lead.wanted or commit in lead.borders
        }

    @contextmanager
    def _workspace(self, commit: str, needed: Callable[[], bool]) -> Iterator[Workspace]:
        with self._lab.workspace(commit, partial(self._progress.doing, commit), needed) as found:
            self._progress.doing(commit, "compiling")
            yield found


def _followable(tally: Tally) -> bool:
    return tally.fails and tally.failures[0].status not in (Status.SKIPPED, *_NO_YARDSTICK)


def _unjudged(option: str, unfit: Unfit) -> CannotJudgeError:
    return CannotJudgeError(
        f"{option} {unfit.commit[:12]} cannot be judged: {unfit.why}\n{unfit.log}"
    )
