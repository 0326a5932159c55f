"""The commands that go through a project's cases."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from harness.catalog.listing import CaseInfo
from harness.errors import CannotJudgeError
from harness.execute.task import NONDETERMINISTIC, Workspace
from harness.fleet.pool import Pool
from harness.fleet.runner import JobError
from harness.paths import write_atomically
from harness.results import Status
from harness.review.entry import Entry
from harness.review.jobs import Action, Review
from harness.session.options import Options
from harness.session.session import Unwatched, open_fleet, task_for


def review(
    root: Path, cases: Sequence[CaseInfo], action: Action, options: Options
) -> Iterator[Entry]:
    workspace, arch = Workspace(root, options.toolchain), options.arch or "a5"
    # A worker takes as long to start as a hundred references do.
    with Pool(1 if len(cases) < 100 else None) as pool:
        jobs = [
            pool.submit(workspace, Review(case, arch, action), options.deadlines(case.timeout))
            for case in cases
        ]
        for case, job in zip(cases, jobs, strict=True):
            try:
                yield job.result()
            except JobError as error:
                yield Entry(case.id, "failed", f"{case.place}: {error.finding.message}")


def record(root: Path, cases: Sequence[CaseInfo], options: Options) -> Iterator[Entry]:
    """Keep what a device computes, if every run of a case gives the same bytes and no finding."""
    from harness.goldens import store

    workspace = Workspace(root, options.toolchain)
    with (
        tempfile.TemporaryDirectory() as drafts,
        open_fleet(options, workspace, Unwatched()) as fleet,
    ):
        strict = [replace(c, tags=tuple(t for t in c.tags if t != NONDETERMINISTIC)) for c in cases]
        tasks = [replace(task_for(c, workspace, options), record_to=Path(drafts)) for c in strict]
        for future in fleet.submit(tasks):
            result = future.result()
            if fleet.problem:
                raise CannotJudgeError(fleet.problem)
            if result.status is Status.PASSED:
                draft = store.path_of(Path(drafts), result.id)
                change = _replace(store.path_of(root, result.id), draft)
                devices = ", ".join(dict.fromkeys(attempt.device for attempt in result.attempts))
                agreed = f"{options.repeat} runs agreed, on {devices}"
                yield Entry(result.id, "recorded", "; ".join(filter(None, (agreed, change))))
            elif result.status.well:
                yield Entry(result.id, "skipped", result.reason)
            else:
                yield Entry(result.id, "failed", f"{result.status}: {result.findings[-1].message}")


def _replace(path: Path, draft: Path) -> str:
    """Tells how the golden has changed, if there was a sound one."""
    from harness.goldens import compare, store

    change = ""
    with suppress(store.DamagedGoldenError):
        change = compare.change(store.read(path).outputs, store.read(draft).outputs)
    write_atomically(path, draft.read_bytes())
    return change
