"""From the options of a command to the tasks and the fleet that carry it out."""

import getpass
import os
from datetime import datetime

from harness.catalog.listing import CaseInfo
from harness.execute.task import LiveReference, StoredGolden, Task, Workspace
from harness.fleet.device_handle import Observer
from harness.fleet.fleet import Fleet, FleetConfig
from harness.fleet.runner import Runner
from harness.fleet.supervisor import SupervisorConfig
from harness.session.options import Options


def open_fleet(
    options: Options, workspace: Workspace, observer: Observer, runner: Runner | None = None
) -> Fleet:
    site = FleetConfig(
        request=options.device,
        arch=options.arch,
        ray_address=options.ray_address,
        wait=options.wait,
    )
    return Fleet(site, supervisor_config(options, workspace), observer, runner)


def supervisor_config(options: Options, workspace: Workspace) -> SupervisorConfig:
    since = datetime.now().astimezone().strftime("%F %T")
    return SupervisorConfig(
        workspace=workspace,
        deadlines=options.deadlines(),
        holder=f"{_user()}, pid {os.getpid()}, in {workspace.root}, since {since}",
        reset_command=options.reset_command,
    )


def task_for(
    case: CaseInfo, workspace: Workspace, options: Options, *, locate: bool = False
) -> Task:
    return Task(
        case=case,
        workspace=workspace,
        deadlines=options.deadlines(case.timeout),
        repeat=options.repeat,
        oracle=LiveReference() if options.live or options.param else StoredGolden(),
        include_sim_only=options.include_sim_only,
        locate=locate,
        keep_program=locate and options.report is not None,
    )


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"
