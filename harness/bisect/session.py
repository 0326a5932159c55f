"""One bisect, from its options to its answer."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from harness.bisect.answer import Answer
from harness.bisect.build import Build
from harness.bisect.case_runner import CaseRunner
from harness.bisect.conclusion import Conclusion
from harness.bisect.cost_limit import CostLimit
from harness.bisect.followed import FollowedCases
from harness.bisect.progress import BisectProgress
from harness.bisect.rounds import Rounds
from harness.bisect.stop import StopSignal
from harness.bisect.target import BisectTarget
from harness.bisect.verdict_log import VerdictLog
from harness.bisect.workspaces import Workspaces
from harness.catalog.listing import CaseInfo, Selection
from harness.errors import CannotJudgeError, UsageError
from harness.execute.task import Workspace
from harness.fleet.fleet import Fleet
from harness.fleet.runner import Runner
from harness.identity.reads import changed
from harness.reports import wording
from harness.results import DeviceInfo
from harness.session.collector import Collector
from harness.session.options import Options
from harness.session.run_identity import software_reads
from harness.session.tasks import open_fleet


@dataclass(frozen=True, kw_only=True)
class Request:
    target: BisectTarget
    good: str
    bad: str
    first_parent: bool
    build: str
    build_timeout: float
    builds: int | None
    fresh: bool
    cost_limit: CostLimit | None
    selection: Selection
    wanted: Callable[[CaseInfo], bool]
    options: Options


def bisect(request: Request, progress: BisectProgress) -> Answer:
    """Leaves Ctrl-C ignored, so that a second one costs neither the clearing up nor the answer."""
    began, target, options = time.monotonic(), request.target, request.options
    repository = target.repository
    good, bad = repository.resolve("--good", request.good), repository.resolve("--bad", request.bad)
    history = repository.history(good, bad, first_parent=request.first_parent)
    if not request.build:
        target.check(bad)
    interrupted, problem = False, ""
    reads = [*target.reads(), *software_reads(target.fixed.toolchain)]
    copied = target.reads() if target.own_history else []  # so the user may go on editing these
    with ExitStack() as cleanup:
        fleet = cleanup.enter_context(open_fleet(options, target.fixed, progress))
        if request.cost_limit and not fleet.simulated:
            raise UsageError("--cost needs --device sim: only the simulator counts cost")
        width = len(fleet.specs)
        at_once = request.builds or width
        build = Build(request.build, request.build_timeout, at_once) if request.build else None
        setting = _setting(request, build, fleet)
        log = VerdictLog(
            setting,
            reads,
            bad=bad,
            fresh=request.fresh,
            on_cards=not fleet.simulated,
            cost_limit=request.cost_limit,
        )
        followed, stop = FollowedCases(history, good, log), StopSignal()
        workspaces = Workspaces(target, build, stop, fresh=request.fresh)
        runner = CaseRunner(options, target.fixed.root, fleet, log, stop)
        rounds = Rounds(followed, workspaces, runner, stop, progress, width, fresh=request.fresh)
        for step in (workspaces.close, rounds.close, fleet.close, runner.stop, _ignore_interrupts):
            cleanup.callback(step)  # the last goes first
        try:
            workspaces.open()
            if not log.runs:
                fleet.warm_up()
            rounds.run(partial(_cases, request, runner))
        except KeyboardInterrupt:
            interrupted = True
        except (CannotJudgeError, OSError) as error:
            problem = str(error).strip()
    if not interrupted:
        log.conclude()
    if stale := changed(read for read in log.read_log.reads() if read not in copied):
        followed.failures.clear()
        problem = (
            f"{stale[0]} was edited during the bisect, so its verdicts do not compare. Run "
            "the same command again: the builds are kept."
        )
    conclusion = Conclusion(followed, repository)
    planned = [
        DeviceInfo(name=s.name, simulated=s.simulated, arch=s.arch, host="") for s in fleet.specs
    ]
    return Answer(
        culprits=conclusion.culprits,
        ranges=conclusion.ranges,
        set_aside=conclusion.aside,
        rounds=rounds.count,
        repository=str(repository.top),
        good=good,
        bad=bad,
        commits=len(history.order),
        probed=len(rounds.probed),
        builds=workspaces.builds,
        launches=runner.launches,
        seconds=time.monotonic() - began,
        simulated=fleet.simulated,
        devices=wording.fleet(fleet.devices or planned),
        events=fleet.events,
        interrupted=interrupted,
        problem=problem,
    )


def _cases(request: Request, case_runner: CaseRunner, given: Workspace | None) -> list[CaseInfo]:
    def collect(runner: Runner) -> list[CaseInfo]:
        collector = Collector(given or request.target.fixed, request.options.deadlines(), runner)
        return collector.collect(request.selection, request.wanted)

    cases = case_runner.on_cpu(collect)
    if not cases:
        raise CannotJudgeError("no case was selected")
    return cases


def _setting(request: Request, build: Build | None, fleet: Fleet) -> object:
    """What the command chose that bears on a verdict."""
    target, device = request.target, fleet.specs[0]
    cann = os.path.realpath(os.environ.get("ASCEND_HOME_PATH", "/"))
    taken = (target.home, target.project, target.toolchain)
    built = build and (build.digest, build.timeout)
    return taken, built, cann, device.kind, device.arch, request.options.repeating()


def _ignore_interrupts() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
