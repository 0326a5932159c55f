"""Without their `known=`, the catalog's cases are blamed as its documentation says."""

import pytest
from msgspec.structs import replace
from shipped import ROOT, sampled

from harness.blame.known_bugs import cube, refusals, sync, vector
from harness.catalog.loading import cases_in
from harness.devices.spec import DeviceSpec
from harness.execute.attempt import CaseAttempt
from harness.execute.context import WorkerContext
from harness.execute.task import Task, Workspace

LISTS = (vector.BUGS, cube.BUGS, sync.BUGS, refusals.BUGS)
CASES = sorted({bug.case for bugs in LISTS for bug, _ in bugs})
ON_A3 = (
    "barrier_after_a_loop_of_zero_trips",
    "fill_l1_with_a_scalar",
    "select_with_a_tmp_in_use",
    "gather_down_the_columns",
)
OF_THE_KERNEL = [
    "broadcasts.py::rows_by_one_valid_column",
    "layouts.py::nd2nz_with_the_stride_of_the_tile",
    "pipelines.py::double_buffered_without_a_wait",
    "tails.py::whole_tile_store",
]


@pytest.fixture(scope="module")
def blamed():
    workspace = Workspace(ROOT)
    context = WorkerContext(workspace, lambda phase: None)

    def run(family):
        infos = (case.info for case in cases_in(ROOT, f"cases/{family.split('::')[0]}").values())
        case = next(info for info in infos if info.family == f"cases/{family}")
        assert case.known
        device = DeviceSpec(kind="sim", index=0, arch="a3" if family.endswith(ON_A3) else "a5")
        task = Task(case=replace(case, known=None), workspace=workspace, locate=True)
        return CaseAttempt(context, task, device).run()

    with pytest.MonkeyPatch.context() as monkeypatch, sampled(monkeypatch, []):
        yield run


@pytest.mark.parametrize("family", CASES)
def test_a_known_bug_is_recognised_in_its_own_case(blamed, family):
    result = blamed(family)
    assert not result.status.acceptable
    assert (result.blame, result.known_bug) == ("compiler", f"cases/{family}")


@pytest.mark.parametrize("name", ["swap_tiles_in_a_loop", "fuse_across_a_load"])
def test_a_bug_of_a_pass_is_the_compilers(blamed, name):
    result = blamed(f"pass_bugs.py::{name}")
    assert (result.blame, result.known_bug) == ("compiler", "")


@pytest.mark.parametrize("name", ["order_through", "barrier_after"])
def test_sync_that_needs_a_skipped_loop_is_recognised(blamed, name):
    result = blamed(f"pass_bugs.py::{name}_a_loop_of_zero_trips")
    assert result.known_bug == "cases/pass_bugs.py::order_through_a_loop_of_zero_trips"


@pytest.mark.parametrize("family", OF_THE_KERNEL)
def test_a_deliberate_bug_is_the_kernels(blamed, family):
    result = blamed(family)
    assert (result.blame, result.known_bug) == ("kernel", "")
