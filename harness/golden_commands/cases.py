"""The commands that go through a project's cases."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from harness.catalog.listing import CaseInfo
from harness.errors import CannotJudgeError
from harness.execute.task import NONDETERMINISTIC, Recording, Workspace
from harness.fleet.pool import Pool
from harness.fleet.runner import JobError
from harness.golden_commands.jobs import Action, GoldenJob
from harness.golden_commands.status import GoldenStatus
from harness.results import DEFAULT_ARCH, Status
from harness.session.options import Options
from harness.session.tasks import open_fleet, task_for
from harness.session.watcher import Unwatched


def for_each_case(
    root: Path, cases: Sequence[CaseInfo], action: Action, options: Options
) -> Iterator[GoldenStatus]:
    workspace, arch = Workspace(root, options.toolchain), options.arch or DEFAULT_ARCH
    # A worker takes as long to start as a hundred references do.
    with Pool(1 if len(cases) < 100 else None) as pool:
        jobs = [
            pool.submit(workspace, GoldenJob(case, arch, action), options.deadlines(case.timeout))
            for case in cases
        ]
        for case, job in zip(cases, jobs, strict=True):
            try:
                yield job.result()
            except JobError as error:
                yield GoldenStatus(case.id, "failed", f"{case.place}: {error.finding.message}")


def record(root: Path, cases: Sequence[CaseInfo], options: Options) -> Iterator[GoldenStatus]:
    """Keep what a device computes, if every run of a case gives the same bytes and no finding."""
    workspace = Workspace(root, options.toolchain)
    with (
        tempfile.TemporaryDirectory() as drafts,
        open_fleet(options, workspace, Unwatched()) as fleet,
    ):
        strict = [replace(c, tags=tuple(t for t in c.tags if t != NONDETERMINISTIC)) for c in cases]
        oracle = Recording(Path(drafts))
        tasks = [replace(task_for(c, workspace, options), oracle=oracle) for c in strict]
        for case, future in zip(cases, fleet.submit(tasks), strict=True):
            result = future.result()
            if fleet.problem:
                raise CannotJudgeError(fleet.problem)
            if result.status is Status.PASSED:
                change = _keep(root, case, Path(drafts))
                devices = ", ".join(dict.fromkeys(attempt.device for attempt in result.attempts))
                agreed = f"{options.repeat} runs agreed, on {devices}"
                yield GoldenStatus(result.id, "recorded", "; ".join(filter(None, (agreed, change))))
            elif result.status.acceptable:
                yield GoldenStatus(result.id, "skipped", result.reason)
            else:
                finding = result.findings[-1]
                detail = "; ".join(filter(None, (finding.message, finding.hint)))
                yield GoldenStatus(result.id, "failed", f"{result.status}: {detail}")


def _keep(root: Path, case: CaseInfo, drafts: Path) -> str:
    """Tells how the golden has changed, if there was a sound one."""
    from harness.goldens import files, golden, placement, store

    new, change = files.read(store.path_of(drafts, case.id)), ""
    with suppress(files.DamagedGoldenError):
        old = files.read(store.path_in_use(root, case.id, new.archs[0]))
        change = golden.change(old, new)
    placement.put_recorded(root, new, takes_arch=case.takes_arch)
    return change
