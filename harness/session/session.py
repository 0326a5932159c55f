"""One run: list the cases, hand them to the fleet, and keep every result."""

import getpass
import os
import shlex
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from datetime import UTC, datetime
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from harness.catalog.listing import CaseInfo
from harness.execute.task import LiveReference, StoredGolden, Task, Workspace
from harness.execute.verdict import not_run, result_of
from harness.fleet.fleet import Fleet, Site
from harness.fleet.jobs import DescribeToolchain
from harness.fleet.lane import Observer
from harness.fleet.runner import Runner
from harness.fleet.supervisor import Duty
from harness.paths import needing_cache
from harness.results import DeviceEvent, DeviceInfo, Provenance, Result, Run, Status
from harness.session.collector import Collector
from harness.session.history import History
from harness.session.journal import Journal
from harness.session.options import Options
from harness.session.run_identity import RunIdentity

_WORTH_RAY_SECONDS = 4.0  # less work than this is done before Ray has started
_UNKNOWN_CASE_SECONDS = 0.2


class Watcher(Observer, Protocol):
    def begin(self, total: int, devices: Sequence[DeviceInfo]) -> None: ...

    def finished(self, result: Result) -> None: ...


class Unwatched:
    def begin(self, total: int, devices: Sequence[DeviceInfo]) -> None: ...
    def started(self, device: str, case_id: str) -> None: ...
    def finished(self, result: Result) -> None: ...
    def event(self, event: DeviceEvent) -> None: ...
    def note(self, text: str) -> None: ...


def open_fleet(
    options: Options, workspace: Workspace, observer: Observer, runner: Runner | None = None
) -> Fleet:
    site = Site(
        request=options.device,
        arch=options.arch,
        ray_address=options.ray_address,
        wait=options.wait,
    )
    return Fleet(site, duty_for(options, workspace), observer, runner)


def duty_for(options: Options, workspace: Workspace) -> Duty:
    since = datetime.now().astimezone().strftime("%F %T")
    return Duty(
        workspace=workspace,
        deadlines=options.deadlines(),
        holder=f"{_user()}, pid {os.getpid()}, in {workspace.root}, since {since}",
        reset_command=options.reset_command,
    )


def task_for(
    case: CaseInfo, workspace: Workspace, options: Options, *, locate: bool = False
) -> Task:
    return Task(
        case=case,
        workspace=workspace,
        deadlines=options.deadlines(case.timeout),
        repeat=options.repeat,
        oracle=LiveReference() if options.live else StoredGolden(),
        include_sim_only=options.include_sim_only,
        locate=locate,
    )


class Session:
    """List cases with `collector`, `submit` them, and always `finish`.

    Make the collector before importing this module: its compiler then loads meanwhile.
    """

    def __init__(self, collector: Collector, options: Options) -> None:
        self.options = options
        self.collector = collector
        self._root = root = collector.workspace.root
        inside = root.is_relative_to(Path.cwd()) or Path.cwd().is_relative_to(root)
        self._typed_root = Path(os.path.relpath(root)) if inside else root
        self._watcher: Watcher = Unwatched()
        self._started = datetime.now(UTC).isoformat(timespec="seconds")
        self._cases: dict[str, CaseInfo] = {}
        self._futures: dict[str, Future[Result]] = {}
        self._lock = threading.RLock()
        self._fleet: Fleet | None = None
        self._history: History | None = None
        self._journal: Journal | None = None
        self._compiler = self._toolchain = ""
        self._identity = RunIdentity(collector.workspace, options)
        collector.workspace = replace(collector.workspace, read_log=self._identity.log.path)
        self._over = False

    def watch(self, watcher: Watcher) -> None:
        """Before anything is submitted."""
        self._watcher = watcher

    @property
    def fleet(self) -> Fleet:
        """Raises `CannotJudgeError` if the devices cannot be had."""
        if self._fleet is None:
            collector = self.collector
            self._fleet = open_fleet(
                self.options, collector.workspace, self._watcher, collector.runner
            )
        return self._fleet

    def expect_many(self) -> None:
        """Let Ray start while the cases are listed, if a whole project is likely to need it."""
        if not self.options.compile_only and not (
            self.options.device.auto and self.fleet.simulated
        ):
            self.fleet.warm_up()

    def submit(self, cases: Sequence[CaseInfo]) -> list[Future[Result]]:
        """Start those that have not been. The first call should have most of the run."""
        with self._lock:
            new = [case for case in cases if case.id not in self._cases]
            if new and self._journal is None:
                self._begin(new)
            self._cases.update((case.id, case) for case in new)
            self._futures.update((case.id, Future()) for case in new)
            if new:
                self._dispatch(new)
            return [self._futures[case.id] for case in cases]

    def finish(
        self,
        *,
        paths: Sequence[str],
        keyword: str,
        tags: str,
        narrowed: Sequence[str] = (),
        stopped: str = "",
        problem: str = "",
    ) -> Run:
        """End every process. Cases without a result are `not-run`, for the reason `stopped`."""
        with self._lock:
            self._over = True
        fleet = self._fleet
        if fleet is not None:
            fleet.close()
        self.collector.close()
        results = tuple(
            future.result() if future.done() else not_run(self._cases[id], stopped or problem)
            for id, future in self._futures.items()
        )
        devices = {device.name: device for device in fleet.devices} if fleet else {}
        git, edited = self._identity.conclude()
        finished = all(result.status is not Status.NOT_RUN for result in results)
        if finished or self._journal is None:
            self._identity.log.remove()
        if self._journal is not None and self._history is not None:
            devices |= {name: d for name, d in self._journal.devices.items() if name not in devices}
            self._journal.close(finished=finished)
            self._history.record(results)
        if fleet is not None:
            problem = problem or fleet.problem
        provenance = Provenance(
            harness=metadata.version("pto-harness"),
            started=self._started,
            commit=git.commit,
            dirty=git.dirty,
            compiler=self._compiler,
            toolchain=self._toolchain,
            arch=fleet.specs[0].arch if fleet else "",
            paths=tuple(paths),
            keyword=keyword,
            tags=tags,
            narrowed=tuple(narrowed),
            repeat=self.options.repeat,
            compile_only=self.options.compile_only,
        )
        return Run(
            format=1,
            simulated=fleet is None or fleet.simulated,
            provenance=provenance,
            seconds=fleet.clock() if fleet else 0.0,
            cases=results,
            devices=tuple(devices.values()),
            events=fleet.events if fleet else (),
            interrupted=bool(stopped),
            problem=problem or edited or _emptiness(results, stopped),
        )

    def _begin(self, cases: Sequence[CaseInfo]) -> None:
        options, fleet, workspace = self.options, self.fleet, self.collector.workspace
        kind = f"{fleet.specs[0].kind} {fleet.specs[0].arch}"
        job = DescribeToolchain()
        self._compiler, self._toolchain = self.collector.runner.call(
            workspace, job, options.deadlines()
        )
        ids = sorted(case.id for case in cases)
        command = (self._root, kind, options.repeating(), ids)
        identity = self._identity
        with needing_cache():
            self._history = history = History(self._root, kind)
            self._journal = Journal(command, identity.log, identity.git, resume=options.resume)
        identity.git = self._journal.git
        if fleet.simulated and not options.ray_address:
            work = sum(history.seconds(case.id, _UNKNOWN_CASE_SECONDS) for case in cases)
            brief = options.device.auto and work * options.repeat < _WORTH_RAY_SECONDS
            del fleet.specs[1 if brief else len(cases) * options.repeat :]
        planned = [
            DeviceInfo(name=spec.name, simulated=spec.simulated, arch=spec.arch, host=spec.host)
            for spec in fleet.specs
        ]
        self._watcher.begin(len(cases), [] if options.compile_only else planned)

    def _dispatch(self, cases: Sequence[CaseInfo]) -> None:
        assert self._journal is not None and self._history is not None
        tasks = []
        for case in cases:
            if earlier := self._journal.earlier.get(case.id):
                self._futures[case.id].set_result(earlier)
                self._watcher.finished(earlier)
            elif case.problem is not None:
                self._keep(case, result_of(case, Status.FAILED, case.problem))
            else:
                task = task_for(case, self.collector.workspace, self.options, locate=True)
                passed = self._history.passed(case.id) if self.options.changed else ""
                tasks.append(replace(task, passed_before=passed))
        if self.options.compile_only:
            futures = self.fleet.compile_only(tasks)
        else:
            futures = self.fleet.submit(tasks, self._history.seconds)
        for task, future in zip(tasks, futures, strict=True):
            future.add_done_callback(partial(self._arrived, task.case))

    def _arrived(self, case: CaseInfo, future: Future[Result]) -> None:
        self._keep(case, future.result())

    def _keep(self, case: CaseInfo, result: Result) -> None:
        assert self._journal is not None
        if not result.status.well:
            result = replace(result, command=self._command(case, result))
        with self._lock:
            if self._over:
                return
            try:
                known = result.device in self._journal.devices
                opened = () if known else self.fleet.devices
                self._journal.add(
                    result, next((d for d in opened if d.name == result.device), None)
                )
                self._watcher.finished(result)
            finally:  # or the front end would wait for ever
                self._futures[case.id].set_result(result)

    def _command(self, case: CaseInfo, result: Result) -> str:
        """Repeats the case, from the folder that this run was started in."""
        target = f"{self._typed_root / case.file}::{case.name}".removesuffix("::")
        spec = next((s for s in self.fleet.specs if s.name == result.device), self.fleet.specs[0])
        device = "sim:1" if spec.simulated else str(spec.index)
        words = ["pto-harness", "run", target, "--device", device, *self.options.repeating()]
        return shlex.join(words)


def _emptiness(results: Sequence[Result], stopped: str) -> str:
    if not results and not stopped:
        return "no case was selected"
    if results and all(r.status is Status.SKIPPED and not r.program for r in results):
        return "every case was skipped"
    return ""


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"
