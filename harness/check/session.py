"""A session whose cases are the entries of .pto files, and scripts."""

import shlex
from typing import Any

from msgspec.structs import replace

from harness.catalog.listing import CaseInfo, Selection, matcher
from harness.check.jobs import CheckKernel, CheckScript, Entry, ListEntries
from harness.check.paths import is_script
from harness.check.settings import Settings
from harness.errors import UsageError
from harness.execute.task import Task
from harness.fleet.runner import JobError
from harness.reports.text import listed
from harness.results import ARCHS, Result, Run
from harness.session.collector import Collector
from harness.session.options import Options
from harness.session.session import Session


class CheckSession(Session):
    def __init__(self, collector: Collector, options: Options, settings: Settings) -> None:
        super().__init__(collector, options)
        self._settings = settings
        self._entries: dict[str, Entry] = {}

    def collect(self, selection: Selection, keyword: str) -> list[CaseInfo]:
        """Raises `UsageError` if an entry or a parameter is named that no file has."""
        wanted = matcher(keyword, "")
        found = [entry for file in selection.files for entry in self._entries_in(file, selection)]
        selection.check_names(entry.case for entry in found)
        self._entries = {entry.case.id: entry for entry in found if wanted(entry.case)}
        self._check_parameter_names()
        return [entry.case for entry in self._entries.values()]

    def finish(self, **given: Any) -> Run:
        """Each kernel has run on its own architecture, so the run names all that there were."""
        run = super().finish(**given)
        used = {entry.arch for entry in self._entries.values()}
        used.update(arch for case in run.cases for arch in case.params.get("arch", "").split("+"))
        arch = self.options.arch or "+".join(each for each in ARCHS if each in used)
        if not arch:
            return run
        devices = tuple(replace(device, arch=arch) for device in run.devices)
        return replace(run, devices=devices, provenance=replace(run.provenance, arch=arch))

    def _entries_in(self, file: str, selection: Selection) -> list[Entry]:
        if is_script(file):
            return [Entry(CaseInfo(file=file, name=""))]
        job = ListEntries(file, self._settings, frozenset(selection.files[file]))
        collector = self.collector
        try:
            return collector.runner.call(collector.workspace, job, self.options.deadlines())
        except JobError as error:
            message = f"{file} cannot be read: {error.finding.message}"
            problem = replace(error.finding, message=message, source=file)
            return [Entry(CaseInfo(file=file, name="", problem=problem))]

    def _check_parameter_names(self) -> None:
        """A misspelt name must not leave an assumed value in its place."""
        entries = [entry for entry in self._entries.values() if entry.case.name]
        scalars = dict.fromkeys(name for entry in entries for name in entry.scalars)
        buffers = dict.fromkeys(name for entry in entries for name in entry.buffers)
        for option, name in self._settings.names() if entries else ():
            what, names = ("scalar", scalars) if option == "--scalar" else ("buffer", buffers)
            if name not in names:
                known = listed(list(names), 20) or "none"
                raise UsageError(f"{option} {name}: no kernel has this {what}. There are: {known}")

    def _task(self, case: CaseInfo) -> Task:
        task = super()._task(case)
        if is_script(case.file):
            return replace(task, procedure=CheckScript(self._settings), is_script=True)
        return replace(task, procedure=CheckKernel(self._settings))

    def _command(self, case: CaseInfo, result: Result) -> str:
        words = ["pto-harness", "check", self._target(case), *self.options.repeating()]
        entry = self._entries[case.id]
        if not is_script(case.file):
            words += self._settings.words([*entry.scalars, *entry.buffers])
        elif self._settings.arguments:
            words += ["--", *self._settings.arguments]
        return shlex.join(words)
