"""The frozen records that everything else passes around, and that results.json stores."""

from collections import Counter
from enum import StrEnum
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

ARCHS = ("a3", "a5")
DEFAULT_ARCH = "a5"  # where neither the user nor a card says which


class Status(StrEnum):
    PASSED = "passed"
    CLEAN = "clean"  # from `check`: no finding, but no golden either
    KNOWN = "known"
    SKIPPED = "skipped"
    FAILED = "failed"
    HANG = "hang"
    CRASH = "crash"
    COMPILE_ERROR = "compile-error"
    FLAKY = "flaky"
    NO_GOLDEN = "no-golden"
    STALE_GOLDEN = "stale-golden"
    UNSUPPORTED = "unsupported"
    NOT_RUN = "not-run"

    @property
    def acceptable(self) -> bool:
        return self in (Status.PASSED, Status.CLEAN, Status.KNOWN, Status.SKIPPED)


class Kind(StrEnum):
    """What a finding is about. Stored as plain text, so later releases can add kinds."""

    MISMATCH = "mismatch"
    OUT_OF_BOUNDS = "out-of-bounds"
    UNWRITTEN_OUTPUT = "unwritten-output"
    INPUT_MODIFIED = "input-modified"
    UNINITIALISED_READ = "uninitialised-read"
    MISALIGNED = "misaligned"
    BAD_FIELD = "bad-field"
    ILLEGAL_OP = "illegal-op"
    RACE = "race"
    DEADLOCK = "deadlock"
    LEFTOVER_STATE = "leftover-state"
    TIMEOUT = "timeout"
    DEVICE_ERROR = "device-error"
    CRASH = "crash"
    COMPILE_ERROR = "compile-error"
    UNSUPPORTED = "unsupported"
    SCRIPT_FAILED = "script-failed"
    BAD_CASE = "bad-case"
    BAD_GOLDEN = "bad-golden"
    NOT_AS_KNOWN = "not-as-known"
    NONDETERMINISTIC = "nondeterministic"
    NOT_RUN = "not-run"


class ErrorMap(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where an output is wrong, seen as rows of its last axis and pooled into a small grid."""

    shape: tuple[int, ...]
    cell: tuple[int, int]  # rows and columns of elements pooled into one cell
    wrong: tuple[tuple[int, ...], ...]  # wrong elements in each cell
    tile: tuple[int, int] | None = None  # the kernel's tile, in rows and columns
    before: int = 0  # elements written into the guard band before the buffer
    after: int = 0


class Finding(Struct, frozen=True, kw_only=True, omit_defaults=True):
    kind: str
    message: str  # one line: what, where, expected and actual
    hint: str = ""  # what to do about it, or a diagnosis that explains the data
    detail: str = ""  # many lines: a stack, compiler output, a table of wrong elements
    buffer: str = ""
    op: str = ""
    ir_lines: tuple[int, ...] = ()  # in the lowered IR; a race names two
    source: str = ""  # file:line of the kernel or case
    map: ErrorMap | None = None
    launch: int = 0  # in a case with several launches: which one, counted from 1


class Attempt(Struct, frozen=True, kw_only=True):
    """One stay of a case on a device."""

    device: str
    status: Status
    start: float  # seconds since the run began
    seconds: float
    kernel_seconds: float | None = None  # hardware only: launch to end of synchronisation


class Simulation(Struct, frozen=True, kw_only=True):
    """What the simulator makes of a case that failed on a card. It decides nothing."""

    outcome: Literal["passed", "failed", "not-run"]
    findings: tuple[Finding, ...] = ()  # why it failed, or why it was not run
    level: str = ""  # "micro" or "tile"; empty if it was not run


class Cost(Struct, frozen=True, kw_only=True):
    """What simulated launches did. The counts are exact, and `cycles` is an estimate."""

    cycles: int
    instructions: dict[str, int] = {}  # by pipe
    bytes: dict[str, int] = {}  # by path, such as "GM>UB"
    flags: int = 0
    barriers: int = 0
    ops: dict[str, int] = {}  # how often each ran, by name

    def __add__(self, later: "Cost") -> "Cost":
        return Cost(
            cycles=self.cycles + later.cycles,
            instructions=_summed(self.instructions, later.instructions),
            bytes=_summed(self.bytes, later.bytes),
            flags=self.flags + later.flags,
            barriers=self.barriers + later.barriers,
            ops=_summed(self.ops, later.ops),
        )


def _summed(first: dict[str, int], second: dict[str, int]) -> dict[str, int]:
    return dict(Counter(first) + Counter(second))


class Result(Struct, frozen=True, kw_only=True):
    id: str
    status: Status
    device: str = ""
    seconds: float = 0.0
    findings: tuple[Finding, ...] = ()
    reason: str = ""  # why it is known or skipped
    params: dict[str, str] = {}
    tags: tuple[str, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    output: str = ""  # the tail of what a failing case printed
    command: str = ""  # repeats a failing case
    tolerance: str = ""  # "exact", "Ulps(1)", "Close(rtol=0.001, atol=0.0)"
    golden: str = ""  # digest of the expected outputs
    golden_origin: str = ""  # "reference", "live", or "recorded on npu:3"
    program: str = ""  # digest of the compiled program
    outputs: str = ""  # digest of what the kernel wrote
    fingerprint: str = ""  # digest of everything that decides the verdict
    unchanged: bool = False  # left out by --changed: skipped, and never counted as run
    simulation: Simulation | None = None  # only of a failure on a card
    level: str = ""  # at which the simulator ran its kernel: "micro" or "tile"
    blame: Literal["compiler", "kernel"] | UnsetType = UNSET  # only where it was shown
    tile_op: str = ""  # the tile op at fault, such as "pto.tload"
    template: str = ""  # the compiler's template for that op
    blame_finding: Finding | None = None  # what shows whose fault it is; it decides no status
    known_bug: str = ""  # the catalog's case of the compiler bug that was recognised
    cause: str = ""  # equal for all cases that fail for one reason
    cost: Cost | UnsetType = UNSET  # only of a simulated case that ran to its end
    tolerance_used: float | UnsetType = UNSET  # by a pass: from 0 (exact) to 1 (all of it)
    assumed: tuple[str, ...] = ()  # by `check`: the scalars, sizes and inputs that it chose

    @property
    def family(self) -> str:
        """The id without its parameters."""
        file, separator, name = self.id.partition("::")
        return file + separator + name.partition("[")[0]


class DeviceInfo(Struct, frozen=True, kw_only=True):
    name: str  # "sim:3", "npu:3"; "host/npu:3" on a cluster
    simulated: bool
    arch: str
    host: str
    software: dict[str, str] = {}  # versions of CANN, driver, torch-npu


class DeviceEvent(Struct, frozen=True, kw_only=True):
    device: str
    kind: Literal["restart", "quarantine", "reset", "lost", "waiting"]
    time: float  # seconds since the run began
    message: str


class Provenance(Struct, frozen=True, kw_only=True):
    harness: str  # version
    started: str  # ISO 8601, UTC
    commit: str = ""  # of the project; empty outside git
    dirty: bool = False  # the commit does not hold all that the run used
    compiler: str = ""  # version of ptoas
    toolchain: str = ""  # digest of the contents of ptoas, ptodsl, TileOps and SoftOps
    simulator: str = ""  # digest of the harness's simulator, which counts and estimates cost
    arch: str = ""
    paths: tuple[str, ...] = ()
    keyword: str = ""  # -k
    tags: str = ""  # -m
    narrowed: tuple[str, ...] = ()  # what else left cases out: a PATH, --deselect, --lf
    params: tuple[str, ...] = ()  # each --param, as NAME=VALUES
    repeat: int = 1
    compile_only: bool = False  # no kernel ran


class Run(Struct, frozen=True, kw_only=True):
    """The whole of results.json."""

    format: Literal[1]
    simulated: bool
    provenance: Provenance
    seconds: float
    cases: tuple[Result, ...]
    devices: tuple[DeviceInfo, ...] = ()
    events: tuple[DeviceEvent, ...] = ()
    interrupted: bool = False
    problem: str = ""  # why nothing, or not everything, could be judged

    @property
    def exit_code(self) -> int:
        """0 no case failed, 1 a case failed, 125 nothing could be judged."""
        # A skipped case that has a program was only to be compiled, or passed with it before.
        unjudged = (Status.SKIPPED, Status.NOT_RUN)
        if all(case.status in unjudged and not case.program for case in self.cases):
            return 125
        return 0 if all(case.status.acceptable for case in self.cases) and not self.problem else 1
