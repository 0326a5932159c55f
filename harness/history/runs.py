"""Finds many results, and keeps of each only what a history needs."""

import codecs
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from harness.catalog.walking import files_below
from harness.errors import UsageError
from harness.reports import causes, wording
from harness.reports.files import read_run
from harness.reports.folder import RESULTS
from harness.reports.text import plural
from harness.results import DeviceInfo, Provenance, Result, Run, Status

NOT_JUDGED, ACCEPTABLE, RED = 0, 1, 2
_STATES = {status: ACCEPTABLE if status.acceptable else RED for status in Status}
_STATES[Status.SKIPPED] = _STATES[Status.NOT_RUN] = _STATES[Status.CLEAN] = NOT_JUDGED


# A year of runs has a million cases. These records leave out most of each.
class _BriefCost(Struct, gc=False):
    cycles: int


class _BriefAttempt(Struct, gc=False):
    device: str
    status: Status
    kernel_seconds: float | None = None


class _BriefCase(Struct, gc=False):
    id: str
    status: Status
    attempts: tuple[_BriefAttempt, ...] = ()
    cost: _BriefCost | None = None


class _BriefRun(Struct):
    format: Literal[1]
    simulated: bool
    provenance: Provenance
    seconds: float
    cases: list[_BriefCase]
    devices: tuple[DeviceInfo, ...] = ()
    interrupted: bool = False
    problem: str = ""


class _RawCases(Struct):
    cases: list[msgspec.Raw]


@dataclass(frozen=True)
class PastRun:
    path: Path
    run: Run  # with only its red cases, each with its cause
    cases: NDArray[np.intp]  # all of them, by their numbers in the series
    states: NDArray[np.int8]
    costs: NDArray[np.float64]  # 0 where there is none
    unsteady: frozenset[int]  # cases that both passed and failed within this run
    incomplete: str  # why it did not judge all that it should; empty if it did


@dataclass
class Series:
    """The runs of one architecture, on cards or simulated. No other run is evidence for them."""

    arch: str
    on_cards: bool
    runs: list[PastRun] = field(default_factory=list)
    numbers: dict[str, int] = field(default_factory=dict)  # by case id
    attempts: Counter[tuple[int, str]] = field(default_factory=Counter)  # by case and card
    failures: Counter[tuple[int, str]] = field(default_factory=Counter)

    def add(self, path: Path, run: Run, cases: Sequence[_BriefCase]) -> None:
        numbers = [self.numbers.setdefault(case.id, len(self.numbers)) for case in cases]
        if self.on_cards:
            self._count_attempts(run, numbers, cases)
            costs = [_best_time(case) for case in cases]
        else:
            costs = [case.cost.cycles if case.cost else 0 for case in cases]
        states = np.array([_STATES[case.status] for case in cases], np.int8)
        unsteady = frozenset(
            number
            for number, case in zip(numbers, cases, strict=True)
            if case.status is Status.FLAKY or (len(case.attempts) > 1 and _is_mixed(case))
        )
        statuses = [case.status for case in cases]
        # A kernel that fails, even as known, may have done less than its work.
        measured = np.array(costs, np.float64) * [each is Status.PASSED for each in statuses]
        incomplete = _why_incomplete(run, statuses.count(Status.NOT_RUN))
        past = PastRun(
            path, run, np.array(numbers, np.intp), states, measured, unsteady, incomplete
        )
        self.runs.append(past)

    def _count_attempts(self, run: Run, numbers: list[int], cases: Sequence[_BriefCase]) -> None:
        # On a cluster, a device's name starts with its host already.
        cards = {d.name: f"{d.host}/{d.name.rpartition('/')[2]}" for d in run.devices}
        for number, case in zip(numbers, cases, strict=True):
            for attempt in case.attempts:
                key, state = (number, cards.get(attempt.device, "")), _STATES[attempt.status]
                if state != NOT_JUDGED:
                    self.attempts[key] += 1
                if state == RED:
                    self.failures[key] += 1


def _why_incomplete(run: Run, not_run: int) -> str:
    if run.interrupted:
        return "interrupted"
    if not_run and not run.problem:
        return f"{plural(not_run, 'case')} did not run"
    return run.problem


def _best_time(case: _BriefCase) -> float:
    return min((each.kernel_seconds or 0 for each in case.attempts), default=0)


def _is_mixed(case: _BriefCase) -> bool:
    return {ACCEPTABLE, RED} <= {_STATES[each.status] for each in case.attempts}


def read_series(paths: Sequence[Path]) -> tuple[list[Series], list[str], list[PastRun]]:
    """Each series, oldest run first; why results were left out; the runs that judged nothing."""
    series: dict[tuple[str, bool], Series] = {}
    left_out, seen, unjudged = [], set(), Series("", on_cards=False)
    for path, was_named in _results_files(paths):
        try:
            run, cases = _read(path)
        except UsageError as error:
            if was_named:
                raise
            left_out.append(str(error))
            continue
        about = run.provenance
        if about.params or about.compile_only:
            option = "--param" if about.params else "--compile-only"
            left_out.append(f"{path} is of a run with {option}")
        elif not any(_STATES[case.status] for case in cases):
            left_out.append(f"{path} is of a run that judged no case")
            unjudged.add(path, run, cases)
        elif (identity := (about, run.seconds, len(cases))) not in seen:  # not a copy or a link
            seen.add(identity)
            # Not `is_hardware`: no card starts if no case loads or compiles.
            key = about.arch, not wording.is_simulated(run)
            series.setdefault(key, Series(*key)).add(path, run, cases)
    if not series:
        why = left_out[0] if left_out else f"there is no {RESULTS.name} in {paths[0]}, or below it"
        raise UsageError(f"no run to show: {why}")
    for each in series.values():
        each.runs.sort(key=lambda past: past.run.provenance.started)
    return [series[key] for key in sorted(series)], left_out, unjudged.runs


def _results_files(paths: Sequence[Path]) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether the user named it. In a named folder, any NAME.json may be one."""
    for path in paths:
        if not path.is_dir():
            yield path, True
        elif (path / RESULTS.name).exists():
            yield path / RESULTS.name, True
        else:
            found = [
                file
                for folder, files in files_below(path)
                for file in files
                if file.name == RESULTS.name or (folder == path and _is_results(file))
            ]
            # A run is shown under its own path, not under a link such as `latest`.
            found.sort(key=lambda file: file.resolve() != path.resolve() / file.relative_to(path))
            yield from ((file, False) for file in found)


def _is_results(file: Path) -> bool:
    return file.suffix.lower() == ".json" and RESULTS.is_ours(file)


def _read(path: Path) -> tuple[Run, list[_BriefCase]]:
    try:
        data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        brief = msgspec.json.decode(data, type=_BriefRun)
        red = [place for place, case in enumerate(brief.cases) if _STATES[case.status] == RED]
        records = msgspec.json.decode(data, type=_RawCases).cases if red else []
        failures = [msgspec.json.decode(records[place], type=Result) for place in red]
    except (OSError, ValueError, RecursionError):
        read_run(path)  # it says what is wrong
        raise
    header: dict[str, Any] = msgspec.structs.asdict(brief) | {"cases": causes.named(failures)}
    return Run(**header), brief.cases
