"""What was found out about a failure."""

from dataclasses import dataclass
from typing import Literal

from msgspec import UNSET
from msgspec.structs import replace

from harness.blame.kernel_launch import KernelLaunch
from harness.blame.recording import TileStep
from harness.results import Finding, Result

Party = Literal["compiler", "kernel", ""]  # empty where it is not shown


@dataclass(frozen=True, kw_only=True)
class Blame:
    party: Party
    finding: Finding  # what shows it
    tile_op: str = ""
    template: str = ""
    cause: str = ""  # empty if the finding and the case's function tell it best
    known_bug: str = ""
    step: TileStep | None = None  # the execution of `tile_op` that went wrong
    launch: KernelLaunch | None = None

    def applied(self, result: Result) -> Result:
        return replace(
            result,
            blame=self.party or UNSET,
            blame_finding=self.finding,
            tile_op=self.tile_op,
            template=self.template,
            cause=self.cause,
            known_bug=self.known_bug,
        )
