"""One run: list the cases, hand them to the fleet, and keep every result."""

import os
import shlex
import threading
from collections.abc import Container, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from harness.catalog.listing import CaseInfo
from harness.execute.task import Task
from harness.execute.verdict import not_run, result_of
from harness.fleet.fleet import Fleet
from harness.reports import causes
from harness.reports.text import plural
from harness.results import DeviceInfo, Result, Run, Status
from harness.session.collector import Collector
from harness.session.options import Options
from harness.session.records import RunRecords
from harness.session.run_identity import RunIdentity
from harness.session.simulating import failed_on_a_card, simulate
from harness.session.tasks import open_fleet, task_for
from harness.session.unchanged import may_keep_results
from harness.session.watcher import Unwatched, Watcher

_WORTH_RAY_SECONDS = 4.0  # less work than this is done before Ray has started
_UNKNOWN_CASE_SECONDS = 0.2


class _Submitted(NamedTuple):
    case: CaseInfo
    future: Future[Result]

    def result(self, why_not: str) -> Result:
        if self.future.done():
            return self.future.result()
        return not_run(self.case, why_not)


class Session:
    """List cases with `collector`, `submit` them, and always `finish`.

    Make the collector before importing this module: its compiler then loads meanwhile.
    """

    def __init__(self, collector: Collector, options: Options) -> None:
        self.options = options
        self.collector = collector
        self._identity = RunIdentity(collector.workspace, options)
        collector.workspace = replace(collector.workspace, read_log=self._identity.log.path)
        if collector.workspace.is_project and may_keep_results(options):
            collector.workspace = replace(collector.workspace, use_log=self._identity.uses.path)
        self._watcher: Watcher = Unwatched()
        self._fleet: Fleet | None = None
        self._records: RunRecords | None = None  # from the first `submit` on
        self._submitted: dict[str, _Submitted] = {}
        self._lock = threading.RLock()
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
        if self.options.compile_only or self.options.changed:
            return
        if not (self.options.device.auto and self.fleet.simulated):
            self.fleet.warm_up()

    def submit(self, cases: Sequence[CaseInfo]) -> list[Future[Result]]:
        """Start those that have not been. The first call should have most of the run."""
        with self._lock:
            new = [case for case in cases if case.id not in self._submitted]
            if new:
                first = self._records is None
                records = self._records or self._open_records(new)
                earlier = self._earlier_results(records, new)
                if first:
                    self._begin(records, new, earlier)
                self._submitted.update((case.id, _Submitted(case, Future())) for case in new)
                self._dispatch(records, new, earlier)
            return [self._submitted[case.id].future for case in cases]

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
        with ThreadPoolExecutor(1) as thread:  # git works while the processes end
            concluded = thread.submit(self._identity.conclude)
            if fleet is not None:
                fleet.close()
            self.collector.close()
        results = tuple(each.result(stopped or problem) for each in self._submitted.values())
        provenance, edited = concluded.result()
        if fleet is not None and not fleet.simulated and not stopped.endswith("interrupted"):
            results = self._with_simulations(results, fleet.specs[0].arch)
        if self._records is None:
            self._identity.log.remove()
        else:
            self._records.close(results)
            if not edited:
                self._records.keep([(self._submitted[r.id].case, r) for r in results if r.attempts])
        self._identity.uses.remove()
        provenance = replace(
            provenance, paths=tuple(paths), keyword=keyword, tags=tags, narrowed=tuple(narrowed)
        )
        run = Run(
            format=1,
            simulated=True,
            provenance=provenance,
            seconds=0.0,
            cases=causes.named(results),
            interrupted=bool(stopped),
        )
        if fleet is not None:
            problem = problem or fleet.problem
            run = self._with_devices(run, fleet)
        return replace(run, problem=problem or edited or _emptiness(results, stopped))

    def _with_simulations(self, results: Sequence[Result], arch: str) -> tuple[Result, ...]:
        """Only after the fleet has closed, so that no card is held meanwhile."""
        workspace = replace(self.collector.workspace, read_log=None, use_log=None)
        failed = [self._submitted[each.id].case for each in results if failed_on_a_card(each)]
        if not failed:
            return tuple(results)
        self._watcher.note(f"simulating {plural(len(failed), 'failed case')}; Ctrl-C skips this")
        tasks = [task_for(case, workspace, self.options, locate=True) for case in failed]
        found = simulate(tasks, arch)
        return tuple(replace(each, simulation=found.get(each.id)) for each in results)

    def _with_devices(self, run: Run, fleet: Fleet) -> Run:
        devices = {device.name: device for device in fleet.devices}
        if self._records is not None:  # a resumed run has had others
            for name, device in self._records.journal.devices.items():
                devices.setdefault(name, device)
        return replace(
            run,
            simulated=fleet.simulated,
            provenance=replace(run.provenance, arch=fleet.specs[0].arch),
            seconds=fleet.clock(),
            devices=tuple(devices.values()),
            events=fleet.events,
        )

    def _open_records(self, cases: Sequence[CaseInfo]) -> RunRecords:
        identity, collector = self._identity, self.collector
        device = self.fleet.specs[0]
        identity.compiler = collector.describe_toolchain()
        # On a card, the verdict also depends on software that only the open device tells.
        if collector.workspace.use_log and device.simulated:
            identity.setting = collector.recheck([]).setting
        self._records = RunRecords(identity, self.options, device, cases)
        return self._records

    def _earlier_results(self, records: RunRecords, cases: Sequence[CaseInfo]) -> dict[str, Result]:
        """Of the cases that need no device."""
        if not self.options.changed:
            return records.journal.earlier
        return records.unchanged(cases, self.collector.recheck) | records.journal.earlier

    def _begin(
        self, records: RunRecords, cases: Sequence[CaseInfo], earlier: Container[str]
    ) -> None:
        options, fleet = self.options, self.fleet
        if fleet.simulated and not options.ray_address:
            left = [case for case in cases if case.id not in earlier]
            work = sum(records.history.seconds(case.id, _UNKNOWN_CASE_SECONDS) for case in left)
            useful = max(len(left) * options.repeat, 1)
            if options.device.auto and work * options.repeat < _WORTH_RAY_SECONDS:
                useful = 1
            del fleet.specs[useful:]
        planned = [
            DeviceInfo(name=spec.name, simulated=spec.simulated, arch=spec.arch, host=spec.host)
            for spec in fleet.specs
        ]
        self._watcher.begin(len(cases), [] if options.compile_only else planned)

    def _dispatch(
        self, records: RunRecords, cases: Sequence[CaseInfo], earlier: Mapping[str, Result]
    ) -> None:
        tasks = []
        for case in cases:
            if case.id in earlier:
                self._submitted[case.id].future.set_result(earlier[case.id])
                self._watcher.finished(earlier[case.id])
            elif case.problem is not None:
                self._keep(case, result_of(case, Status.FAILED, case.problem))
            else:
                task = self._task(case)
                if self.options.changed:
                    task = replace(task, passed_before=records.history.passed(case.id))
                tasks.append(task)
        if self.options.compile_only:
            futures = self.fleet.compile_only(tasks)
        else:
            futures = self.fleet.submit(tasks, records.history.seconds)
        for task, future in zip(tasks, futures, strict=True):
            future.add_done_callback(partial(self._arrived, task.case))

    def _task(self, case: CaseInfo) -> Task:
        return task_for(case, self.collector.workspace, self.options, locate=True)

    def _arrived(self, case: CaseInfo, future: Future[Result]) -> None:
        self._keep(case, future.result())

    def _keep(self, case: CaseInfo, result: Result) -> None:
        assert self._records is not None
        journal = self._records.journal
        if not result.status.acceptable:
            result = replace(result, command=self._command(case, result))
        with self._lock:
            if self._over:
                return
            try:
                device = None
                if result.device not in journal.devices:
                    device = next((d for d in self.fleet.devices if d.name == result.device), None)
                journal.add(result, device)
                self._watcher.finished(result)
            finally:  # or the front end would wait for ever
                self._submitted[case.id].future.set_result(result)

    def _target(self, case: CaseInfo) -> str:
        """Names the case, from the folder that this run was started in."""
        root = self.collector.workspace.root
        if root.is_relative_to(self._identity.folder) or self._identity.folder.is_relative_to(root):
            root = Path(os.path.relpath(root, self._identity.folder))
        return f"{root / case.file}::{case.name}".removesuffix("::")

    def _command(self, case: CaseInfo, result: Result) -> str:
        """Repeats the case."""
        target = self._target(case)
        spec = next((s for s in self.fleet.specs if s.name == result.device), self.fleet.specs[0])
        device = "sim:1" if spec.simulated else str(spec.index)
        words = [
            "pto-harness",
            "run",
            target,
            "--device",
            device,
            *self.options.for_case(case).repeating(),
        ]
        return shlex.join(words)


def _emptiness(results: Sequence[Result], stopped: str) -> str:
    if not results and not stopped:
        return "no case was selected"
    skipped = [r for r in results if r.status is Status.SKIPPED and not (r.program or r.unchanged)]
    if results and len(skipped) == len(results):
        return "every case was skipped"
    return ""
