"""How the fleet deals out the cases of several commits."""

from pathlib import Path

from harness.catalog.listing import CaseInfo
from harness.execute.task import Task, Workspace
from harness.fleet.backlog import Backlog
from harness.fleet.queued_task import QueuedTask


def test_each_device_stays_with_one_commit():
    backlog, devices = Backlog(on_cards=False), ["sim:0", "sim:1", "sim:2"]
    cases = [CaseInfo(file="cases/a.py", name=name) for name in ("x", "y", "z")]
    for commit in "abc":
        workspace = Workspace(Path(commit))
        backlog.add([QueuedTask(Task(case=c, workspace=workspace)) for c in cases], lambda id: 0.0)
    taken = [backlog.take(device, devices).task.workspace.root.name for device in devices * 3]
    assert "".join(taken) == "abcabcabc"
