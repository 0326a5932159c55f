"""List and select cases under `--param`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from harness.catalog.listing import CaseInfo, Selection
from harness.catalog.params import Param
from harness.errors import UsageError
from harness.reports.text import listed

if TYPE_CHECKING:
    from harness.execute.context import WorkerContext


@dataclass(frozen=True)
class ListCasesWith:
    file: str
    params: Sequence[Param]

    def __call__(self, context: "WorkerContext") -> list[CaseInfo]:
        from harness.catalog.replacing import cases_with

        return [case.info for case in cases_with(context.root, self.file, self.params).values()]


def following_ids(
    selection: Selection, own: Sequence[CaseInfo], cases: Sequence[CaseInfo]
) -> Selection:
    """The id of one of the files' `own` cases selects those of `cases` that replace it."""
    files = {file: set(names) for file, names in selection.files.items()}
    for old in own:
        if old.name and old.name in files[old.file]:
            files[old.file].remove(old.name)
            files[old.file].update(new.name for new in cases if _replaces(new, old))
    return replace(selection, files=files)


def _replaces(new: CaseInfo, old: CaseInfo) -> bool:
    names = [param.name for param in new.replaced]
    return new.family == old.family and new.apart_from(names) == old.apart_from(names)


def check_params(params: Sequence[Param], selected: Sequence[CaseInfo]) -> None:
    """A misspelt name must not run the listed values in silence."""
    for case in selected if params else ():
        if case.problem and case.replaced:
            raise UsageError(case.problem.message)
    if not params or not selected or any(case.problem for case in selected):
        return  # the run fails anyway, and a file that does not load may have the name
    names = sorted({name for case in selected for name in case.params})
    for param in params:
        if param.name not in names:
            raise UsageError(
                f"--param {param.name}: no selected case has this parameter. "
                f"They have: {listed(names, 20) or 'none'}"
            )
