"""Compile cases at a commit, on a CPU, to learn whether a device must see them at all."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec.structs import replace

from harness.bisect.verdict_log import CaseAtCommit
from harness.devices.spec import DeviceSpec
from harness.errors import CaseError
from harness.execute.task import Phase, Task
from harness.execute.verdict import result_of
from harness.fleet.jobs import ListCases
from harness.fleet.pool import call_for_case
from harness.fleet.runner import JobError, Runner
from harness.identity import case_recorder
from harness.identity.reads import Read
from harness.paths import cache_dir, write_atomically
from harness.program_texts import ProgramText
from harness.results import Result, Status

if TYPE_CHECKING:
    from harness.execute.compiling import CompiledLaunch
    from harness.execute.context import WorkerContext


class Identity(NamedTuple):
    found: CaseAtCommit
    reads: frozenset[Read] | None = None  # all that decides it, besides the project; if known


def identify(runner: Runner, commit: str, task: Task, device: DeviceSpec) -> Identity:
    """Raises `CannotJudgeError` if the commit's compiler does not load."""
    case = task.case
    alone = CaseAtCommit(commit=commit, case=case.id, sample=f"{case.id} {commit}", exact=False)
    if not case.name:
        return Identity(replace(alone, exact=True, early=_importing(runner, task)))
    answer = call_for_case(_Identify(task, device), task, runner)
    if isinstance(answer, Result):  # its worker was lost
        return Identity(replace(alone, exact=True, early=answer))
    if answer.early is not None:
        return Identity(replace(alone, exact=True, early=answer.early), answer.reads)
    if not answer.program:
        return Identity(alone)
    found = replace(alone, exact=device.simulated, listing=answer.listing)
    if not answer.fingerprint:
        return Identity(found)
    return Identity(replace(found, sample=answer.fingerprint), answer.reads)


def read_listing(name: str) -> list[str]:
    path = _listing_path(name)
    return path.read_text(encoding="utf-8").splitlines() if path.is_file() else []


def _listing_path(name: str) -> Path:
    return cache_dir("bisect/listings") / name


def _importing(runner: Runner, task: Task) -> Result:
    """A case file that fails to import at the bad end is followed as one case."""
    try:
        listed = runner.call(task.workspace, ListCases(task.case.file), task.deadlines)
        problems = [case.problem for case in listed if case.problem and not case.name]
    except JobError as error:
        problems = [error.finding]
    return result_of(task.case, Status.FAILED if problems else Status.PASSED, *problems)


class _Identified(NamedTuple):
    program: str = ""
    fingerprint: str = ""  # empty if nothing tells that another commit must end the same
    listing: str = ""
    early: Result | None = None  # if it makes no launch
    reads: frozenset[Read] | None = None


@dataclass(frozen=True)
class _Identify:
    task: Task
    device: DeviceSpec

    def __call__(self, context: "WorkerContext") -> _Identified:
        case = self.task.case
        with context.serving(case):
            identified = self._identify(context)
            reads = case_recorder.toolchain_reads(case.id)
        return identified._replace(reads=reads)

    def _identify(self, context: "WorkerContext") -> _Identified:
        from harness.catalog.case import SkipError
        from harness.execute.attempt import CaseAttempt
        from harness.execute.fingerprint import fingerprint
        from harness.execute.oracles import oracle_for

        task, device = self.task, self.device
        compiled = CaseAttempt(context, task, device).compile_all()
        if isinstance(compiled, Result):
            return _Identified(early=compiled)
        digest = listing = ""
        with suppress(CaseError, SkipError):  # the run will say so
            oracle = oracle_for(context, task, compiled.launch, device)
            digest = fingerprint(task.case, compiled, oracle, device, software={})
        if compiled.digest:
            context.enter(Phase.COMPILE)
            with suppress(CaseError):  # a card's build takes another way through the compiler
                listing = _write_listing(compiled)
        return _Identified(compiled.digest, digest, listing)


def _write_listing(compiled: "CompiledLaunch") -> str:
    from harness.compiler.cache import digest_of
    from harness.compiler.listing import normalised

    texts = [text for each in compiled.sequence if (text := _last_form(each))]
    name = digest_of("".join(each.text for each in texts))
    if not _listing_path(name).exists():
        write_atomically(_listing_path(name), "\n".join(normalised(texts)).encode())
    return name


def _last_form(compiled: "CompiledLaunch") -> ProgramText | None:
    """The text that is nearest to what a card runs."""
    from harness.compiler.lowering import lower
    from harness.execute.attempt import text_of

    source = compiled.source
    if source is None:
        return text_of(compiled.program)
    language: Literal["mlir", "c++"] = "mlir" if source.backend == "vpto" else "c++"
    return ProgramText(language, lower(source, source.backend).text)
