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
from harness.bisect.conclusion import Conclusion
from harness.bisect.hunt import Hunt
from harness.bisect.lab import Lab
from harness.bisect.notebook import Notebook
from harness.bisect.progress import Progress
from harness.bisect.subject import Subject
from harness.catalog.listing import CaseInfo, Selection
from harness.errors import CannotJudgeError
from harness.execute.task import Workspace
from harness.fleet.fleet import Fleet
from harness.identity.reads import changed
from harness.reports import wording
from harness.results import DeviceInfo
from harness.session.collector import Collector
from harness.session.options import Options
from harness.session.run_identity import software_reads
from harness.session.session import open_fleet


@dataclass(frozen=True, kw_only=True)
class Request:
    subject: Subject
    good: str
    bad: str
    first_parent: bool
    build: str
    build_timeout: float
    builds: int | None
    fresh: bool
    selection: Selection
    wanted: Callable[[CaseInfo], bool]
    options: Options


def bisect(request: Request, progress: Progress) -> Answer:
    """Leaves Ctrl-C ignored, so that a second one costs neither the clearing up nor the answer."""
    began, subject, options = time.monotonic(), request.subject, request.options
    repository = subject.repository
    good, bad = repository.resolve("--good", request.good), repository.resolve("--bad", request.bad)
    history = repository.history(good, bad, first_parent=request.first_parent)
    if not request.build:
        subject.check(bad)
    interrupted, problem = False, ""
    reads = [*subject.reads(), *software_reads(subject.fixed.toolchain)]
    copied = subject.reads() if subject.own_history else []  # so the user may go on editing these
    with ExitStack() as cleanup:
        fleet = cleanup.enter_context(open_fleet(options, subject.fixed, progress))
        width = len(fleet.specs)
        at_once = request.builds or width
        build = Build(request.build, request.build_timeout, at_once) if request.build else None
        notebook = Notebook(_setting(request, build, fleet), reads, fresh=request.fresh)
        lab = Lab(subject, build, options, fleet, notebook, fresh=request.fresh)
        hunt = Hunt(history, good, lab, notebook, progress, width=width, repeat=options.repeat)
        for step in (lab.close, hunt.close, fleet.close, lab.stop, _ignore_interrupts):
            cleanup.callback(step)  # the last goes first
        try:
            lab.open()
            if not notebook.runs:
                fleet.warm_up()
            hunt.run(partial(_cases, request, lab))
        except KeyboardInterrupt:
            interrupted = True
        except (CannotJudgeError, OSError) as error:
            problem = str(error).strip()
    if not interrupted:
        notebook.conclude()
    if stale := changed(read for read in notebook.read_log.reads() if read not in copied):
        hunt.failures.clear()
        problem = (
            f"{stale[0]} was edited during the bisect, so its verdicts do not compare. Run "
            "the same command again: the builds are kept."
        )
    conclusion = Conclusion(hunt, notebook, repository)
    planned = [
        DeviceInfo(name=s.name, simulated=s.simulated, arch=s.arch, host="") for s in fleet.specs
    ]
    return Answer(
        culprits=conclusion.culprits,
        ranges=conclusion.ranges,
        set_aside=conclusion.aside,
        rounds=hunt.rounds,
        repository=str(repository.top),
        good=good,
        bad=bad,
        commits=len(history.order),
        probed=len(hunt.probed),
        builds=lab.builds,
        launches=lab.launches,
        seconds=time.monotonic() - began,
        simulated=fleet.simulated,
        devices=wording.fleet(fleet.devices or planned),
        events=fleet.events,
        interrupted=interrupted,
        problem=problem,
    )


def _cases(request: Request, lab: Lab, workspace: Workspace | None) -> list[CaseInfo]:
    collector = partial(Collector, workspace or request.subject.fixed, request.options.deadlines())
    cases = lab.on_cpu(lambda runner: collector(runner).collect(request.selection, request.wanted))
    if not cases:
        raise CannotJudgeError("no case was selected")
    return cases


def _setting(request: Request, build: Build | None, fleet: Fleet) -> object:
    """What the command chose that bears on a verdict."""
    subject, device = request.subject, fleet.specs[0]
    cann = os.path.realpath(os.environ.get("ASCEND_HOME_PATH", "/"))
    taken = (subject.home, subject.project, subject.toolchain)
    built = build and (build.digest, build.timeout)
    return taken, built, cann, device.kind, device.arch, request.options.repeating()


def _ignore_interrupts() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
