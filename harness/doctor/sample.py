"""Run a sample of the shipped catalog on the simulator and on a card, to check one by the other."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from harness.catalog.listing import CaseInfo, select
from harness.catalog.shipped import catalog_root
from harness.devices.spec import DeviceSpec
from harness.execute.task import NPU_ONLY, SIM_ONLY, Task, Workspace
from harness.fleet.jobs import ListCases
from harness.fleet.pool import Pool
from harness.fleet.retries import is_harmful
from harness.fleet.supervisor import Supervisor
from harness.results import DeviceInfo, Kind, Result, Status
from harness.session.options import Options
from harness.session.tasks import supervisor_config, task_for

# Known bugs that any device shows, and that do a card no harm.
_WRONG_VALUES = {Kind.MISMATCH, Kind.UNWRITTEN_OUTPUT}
_MOST_HARMFUL = 3  # each hang costs a whole timeout, and may leave the card stuck


class SampledCase(NamedTuple):
    simulator: Result
    card: Result

    @property
    def agrees(self) -> bool:
        return self.simulator.status is self.card.status

    @property
    def same_bits(self) -> bool:
        return self.simulator.outputs == self.card.outputs


@dataclass(frozen=True)
class Sample:
    device: DeviceInfo
    pairs: Sequence[SampledCase]
    stopped: str = ""  # why the card did not get every case


def run_sample(size: int, card: DeviceSpec, options: Options) -> Sample:
    """Raises `BusyError` or `UnusableError` if the card cannot be had."""
    workspace = Workspace(catalog_root(), options.toolchain)
    with Pool() as pool:
        cases = _varied(_listed(pool, workspace, options))
        tasks = (task_for(case, workspace, options) for case in cases)
        simulated = _simulated(pool, tasks, size, card.arch)
        builds = list(pool.compile([task for task, _ in simulated], card))
    pairs, harmful = [], 0
    with closing(Supervisor(card, supervisor_config(options, workspace))) as supervisor:
        device, _ = supervisor.open()
        for (task, expected), build in zip(simulated, builds, strict=True):
            if isinstance(build, Result):
                pairs.append(SampledCase(expected, build))
                continue
            report = supervisor.run(task)
            pairs.append(SampledCase(expected, report.result))
            harmful += is_harmful(report)
            if report.unusable:
                return Sample(device, pairs, report.unusable)
            if harmful == _MOST_HARMFUL:
                return Sample(device, pairs, f"{harmful} cases hung or crashed")
    return Sample(device, pairs)


def _listed(pool: Pool, workspace: Workspace, options: Options) -> list[CaseInfo]:
    files = select([str(workspace.root / "cases")]).files
    jobs = [pool.submit(workspace, ListCases(file), options.deadlines()) for file in files]
    cases = (case for job in jobs for case in job.result())
    return [case for case in cases if {SIM_ONLY, NPU_ONLY}.isdisjoint(case.tags)]


def _varied(cases: Sequence[CaseInfo]) -> list[CaseInfo]:
    """The files take turns, and so do the functions of each. The order is the same on any host."""
    shuffled = random.Random(0).sample(cases, len(cases))
    files: dict[str, dict[str, list[CaseInfo]]] = defaultdict(lambda: defaultdict(list))
    for case in shuffled:
        files[case.file][case.family].append(case)
    return _in_turns([_in_turns(list(families.values())) for families in files.values()])


def _in_turns(groups: Sequence[Sequence[CaseInfo]]) -> list[CaseInfo]:
    return [case for case in chain(*zip_longest(*groups)) if case is not None]


def _simulated(
    pool: Pool, tasks: Iterator[Task], size: int, arch: str
) -> list[tuple[Task, Result]]:
    """The first `size` tasks on which a card should agree with the simulator."""
    chosen: list[tuple[Task, Result]] = []
    while batch := list(islice(tasks, size - len(chosen))):
        futures = [pool.simulate(task, arch) for task in batch]
        for task, future in zip(batch, futures, strict=True):
            result = future.result()
            kinds = {finding.kind for finding in result.findings}
            if result.status in (Status.PASSED, Status.KNOWN) and kinds <= _WRONG_VALUES:
                chosen.append((task, result))
    return chosen
