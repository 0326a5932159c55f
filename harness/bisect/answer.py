"""The records of bisect.json."""

from typing import Literal

from msgspec import Struct

from harness.bisect.repository import Commit
from harness.results import DeviceEvent, Result


class Odds(Struct, frozen=True, kw_only=True):
    """For a failure that need not show in every run."""

    case: str
    failed: int  # at all bad commits that were tried
    runs: int
    passes: int  # at the culprit's parent


class Culprit(Commit, frozen=True, kw_only=True):
    cases: list[str]
    parent: str  # what the files and the IR are compared with
    files: list[str]
    causes: dict[str, list[str]]  # the cases, by the cause that they have at this commit
    result: Result  # of the smallest case, whose IR is compared
    changes: list[str]
    ir_diff: list[str]
    ir_note: str = ""  # why there is no diff
    confidence: float = 1.0  # for the least certain case
    odds: Odds | None = None


class Suspect(Commit, frozen=True, kw_only=True):
    skipped: str = ""  # why it could not be judged


class Range(Struct, frozen=True, kw_only=True):
    """The culprit is one of these commits, of which the last is bad."""

    cases: list[str]
    commits: list[Suspect]
    result: Result


Reason = Literal["bad-is-good", "good-is-bad", "older", "bad-card", "unjudged"]


class Aside(Struct, frozen=True, kw_only=True):
    """Cases that could not be followed."""

    reason: Reason
    message: str
    cases: list[str]
    result: Result | None = None


class Answer(Struct, frozen=True, kw_only=True):
    format: Literal[1] = 1
    culprits: list[Culprit]
    ranges: list[Range]
    set_aside: list[Aside]
    rounds: int
    repository: str
    good: str
    bad: str
    commits: int  # in the range
    probed: int
    builds: int
    launches: int
    seconds: float
    simulated: bool
    devices: str
    events: tuple[DeviceEvent, ...] = ()
    interrupted: bool = False
    problem: str = ""  # why it stopped early

    @property
    def exit_code(self) -> int:
        if self.interrupted:
            return 130
        reasons = {aside.reason for aside in self.set_aside}
        if self.problem or (reasons == {"unjudged"} and not (self.culprits or self.ranges)):
            return 125
        # A case that fails at both ends is no regression of this range.
        return 0 if self.culprits and not self.ranges and reasons <= {"good-is-bad"} else 1
