"""Gives a script's launches a second opinion, at the tile level.

That waits until the script has ended, so that it takes none of the script's time.
"""

import hashlib
import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from harness import sim
from harness.blame import Blame, KernelLaunch, NotComparedError, second_opinion
from harness.blame.kernel_launch import buffers_of
from harness.check.scripts.findings import ScriptFindings
from harness.check.scripts.launches import LaunchSite
from harness.execute.context import WorkerContext
from harness.execute.task import Phase
from harness.results import Finding

_KEPT_BYTES = 1 << 29  # of the arguments of all launches together
_log = logging.getLogger(__name__)


class _KeptLaunch(NamedTuple):
    site: LaunchSite
    launch: KernelLaunch
    findings: Sequence[Finding]  # as the simulator gave them


class Levels:
    def __init__(self, context: WorkerContext, findings: ScriptFindings, seconds: float) -> None:
        self._context, self._findings, self._seconds = context, findings, seconds
        self._kept: dict[str, _KeptLaunch] = {}
        self._bytes = 0
        self.blames: dict[int, Blame] = {}  # by the number of the launch
        self.shortfall = ""  # why the first launch that was not compared was not

    def keep(self, site: LaunchSite, launch: KernelLaunch, findings: Sequence[Finding]) -> None:
        if not (launch.has_two_levels or findings):
            return
        key = _digest(launch)
        if key in self._kept:  # as in a loop that measures time
            return
        size = sum(buffer.data.nbytes for buffer in buffers_of(launch.args))
        if self._bytes + size > _KEPT_BYTES:
            self._not_compared(site, f"the launches have over {_KEPT_BYTES >> 20} MiB of tensors")
            return
        self._bytes += size
        self._kept[key] = _KeptLaunch(site, launch, findings)

    def compare(self) -> None:
        """Adds a finding for each launch whose levels differ."""
        failed = {finding.launch for finding in self._findings.all()}
        end = time.monotonic() + self._seconds
        for site, launch, findings in self._kept.values():
            if site.number not in failed:
                findings = ()  # undefined values that the script never read
            if not (launch.has_two_levels or findings):
                continue
            left = end - time.monotonic()
            if left <= 0:
                self._not_compared(site, "that takes longer than --timeout")
                return
            self._context.enter(Phase.COMPILE)
            try:
                blame = second_opinion(replace(launch, seconds=left), findings)
            except NotComparedError as error:
                self._not_compared(site, str(error))
                continue
            except Exception:
                if not findings:
                    raise
                _log.info("no blame", exc_info=True)  # no verdict depends on it
                continue
            if blame is not None:
                self.blames[site.number] = blame
                if not findings:
                    self._findings.add(site.claim(blame.finding))

    def _not_compared(self, site: LaunchSite, why: str) -> None:
        self.shortfall = self.shortfall or (
            f"the two levels were not compared for launch {site.number} ({site.kernel}): {why}"
        )


def _digest(launch: KernelLaunch) -> str:
    digest = hashlib.sha256(f"{launch.program.digest} {launch.grid}".encode())
    for arg in launch.args:
        if isinstance(arg, sim.Inside):
            digest.update(f" +{arg.offset}".encode())
        elif not isinstance(arg, sim.Buffer):
            digest.update(f" {arg}".encode())
    for buffer in buffers_of(launch.args):
        digest.update(buffer.data.tobytes())
    return digest.hexdigest()
