"""What travels to a worker. Cases go by id; their tensors never leave it."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path

from msgspec import Struct

from harness.catalog.listing import CaseInfo
from harness.results import Result

SIM_ONLY = "sim-only"  # the tag of a case that would fault a card, or whose fault no card shows
NPU_ONLY = "npu-only"  # the tag of a case that a simulated device skips
NONDETERMINISTIC = "nondeterministic"  # the tag of a case whose outputs may vary within tolerance


class Phase(StrEnum):
    START = "start-up"  # the worker, imports, opening the device
    SETUP = "set-up"  # the case function and its reference
    COMPILE = "compile"
    RUN = "run"
    CHECK = "check"


class Workspace(Struct, frozen=True):
    """A project and the toolchain for it. A worker serves only one."""

    root: Path
    toolchain: Path | None = None
    read_log: Path | None = None  # where workers list what they read
    use_log: Path | None = None  # where they list what each case depends on
    is_project: bool = True  # if not, nothing is imported from `root`, and it is not searched


class Deadlines(Struct, frozen=True, kw_only=True):
    """In seconds. They are separate, so that a slow start is not a hang."""

    start: float = 300
    compile: float = 300
    setup: float = 60
    run: float = 60

    def of(self, phase: Phase) -> float:
        own = {Phase.COMPILE: self.compile, Phase.SETUP: self.setup, Phase.RUN: self.run}
        return own.get(phase, self.start)


class StoredGolden(Struct, frozen=True):
    """Compare with the golden in the project."""


class LiveReference(Struct, frozen=True):
    """Compare with the case's reference, where it has one."""


class Recording(Struct, frozen=True):
    """Compare nothing, and write the outputs to a folder as the draft of a golden."""

    folder: Path


class Task(Struct, frozen=True, kw_only=True):
    case: CaseInfo
    workspace: Workspace
    deadlines: Deadlines = Deadlines()
    oracle: StoredGolden | LiveReference | Recording = StoredGolden()  # unless it brings a check
    repeat: int = 1
    include_sim_only: bool = False
    canary_first: bool = False  # so that a card which is bad already is not blamed on it
    locate: bool = False  # name the source lines of a failure, at the cost of a second compile
    keep_program: bool = False  # put its text in the cache, for the report folder
    passed_before: str = ""  # a fingerprint: if the case still has it, it need not run
    # Judges a case that has no case function: `(context, task, device)`. It is pickled.
    procedure: Callable[..., Result] | None = None
    is_script: bool = False  # it gets a worker of its own, and its result has what it printed


class Compiled(Struct, frozen=True, kw_only=True):
    """The state of a case whose programs are in the cache, and that has not run."""

    program: str  # its digest; empty for a callable kernel
    tolerance: str
