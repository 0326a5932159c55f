"""One card's supervisor, with real workers and the real compiler, over the stand-in runtime."""

import shutil
from contextlib import closing

import psutil
import pytest
from box import Box
from projects import Project

from harness.compiler import toolchain
from harness.devices.discovery import Npu
from harness.devices.spec import DeviceSpec
from harness.execute.task import Compiled, Deadlines, LiveReference, Task, Workspace
from harness.fleet.jobs import ListCases
from harness.fleet.pool import Pool
from harness.fleet.supervisor import Supervisor, SupervisorConfig, UnusableError

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="the stand-in needs g++")

CARD = DeviceSpec.of(Npu(1, 7, "Ascend950PR", 7, 0), "a5")
RESET = "npu-smi set -t reset -i {card}"
CASES = """
from ptodsl import pto

def then(fault, *args):
    def kernel(x, y, rows):
        from torch_npu import card
        y.copy_(x + 1)
        getattr(card, fault)(*args)
    return adding(kernel=kernel)

@case
def sound(): return adding(kernel=lambda x, y, rows: y.copy_(x + 1))
@case
def wrong(): return adding(kernel=lambda x, y, rows: y.copy_(x))
@case
def raises(): return adding(kernel=lambda x, y, rows: x.view(3, 3))
@case
def faults(): return then("fail", 507035)
@case
def spoils(): return then("spoil_context")
@case
def hangs(): return then("hang")
@case
def hangs_for_good(): return then("hang_past_the_op_timeout")
@case
def wedges(): return then("go_bad")

@case(params={"rows": [16, 9]})
def compiled(rows): return adding(rows, grid=1)
@case
def from_a_file(): return adding(kernel=PtoFile("add.pto"))
@case
def for_a3():
    @pto.jit(target="a3", backend="emitc", kernel_kind="vector")
    def idle(x: pto.ptr(pto.f32, "gm"), y: pto.ptr(pto.f32, "gm"), n: pto.i32, scale: pto.f32):
        pto.alloc_tile(shape=[8, 64], dtype=pto.f32)
    x = np.ones(8, "float32")
    return Launch(idle, x, Out("y", 8, "float32"), -3, 0.5, grid=24, reference=lambda: x)
@case
def restless(): return adding(kernel=add(float(os.getpid())))
@case
def refused(): return adding(kernel=add(7.25))  # no other test puts this one in the cache
@case
def killed_once():
    if not Path("killed").exists():
        Path("killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return adding()
@case
def peeks():
    import torch_npu
    skip(f"sees {torch_npu.npu.device_count()} NPUs")
@case
def writes_the_file():
    Path("add.pto").write_text(add().compile().mlir_text())
    skip("written")
"""


class Rig:
    def __init__(self, folder, pool):
        self.box, self.project, self.pool = Box(folder / "box", [6, 7]), Project(folder / "p"), pool
        self.project.cases(CASES)
        self.workspace = Workspace(self.project.root)
        self.config = SupervisorConfig(
            workspace=self.workspace, deadlines=Deadlines(), reset_command=RESET
        )
        self.supervisor = Supervisor(CARD, self.config)

    def task(self, name, seconds=60, workspace=None, file="a"):
        cases = self.pool.submit(
            self.workspace, ListCases(f"cases/{file}.py"), Deadlines()
        ).result()
        [case] = [case for case in cases if case.name == name]
        deadlines = Deadlines(run=seconds)
        return Task(
            case=case,
            workspace=workspace or self.workspace,
            deadlines=deadlines,
            oracle=LiveReference(),
        )

    def compile(self, name, device=CARD, **options):
        [result] = self.pool.compile([self.task(name, **options)], device)
        return result

    def run(self, name, **options):
        return self.supervisor.run(self.task(name, **options))

    @property
    def worker(self):
        return self.box.events("open")[-1]["pid"]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, Pool(1) as pool:
        rig = Rig(tmp_path_factory.mktemp("rig"), pool)
        for name, value in rig.box.env.items():
            patch.setenv(name, value)
        with closing(rig.supervisor):
            yield rig


@pytest.fixture
def rig(shared):
    shared.supervisor.open()
    yield shared
    (shared.box.folder / "fault-7").unlink(missing_ok=True)
    assert {event["card"] for event in shared.box.events("open")} == {7}
    assert not shared.box.events("fork", "overlap")


def said(result):
    return [(finding.kind, finding.message) for finding in result.findings]


def test_an_open_card_names_its_software(rig):
    info, _ = rig.supervisor.open()
    assert (info.name, info.simulated) == ("npu:1", False)
    assert info.software.items() >= {"CANN": "9.0.0", "driver": "26.0.rc1"}.items()
    assert info.software["torch-npu"].endswith("stand.in")


def test_a_kernel_is_built_once_and_runs_between_guards(rig):
    assert isinstance(rig.compile("compiled[rows:16]"), Compiled)
    built = len(rig.box.events("compile"))
    assert rig.compile("compiled[rows:9]").program == rig.compile("compiled[rows:16]").program
    whole, tail = rig.run("compiled[rows:16]"), rig.run("compiled[rows:9]")
    assert (whole.result.status, tail.result.status) == ("passed", "failed")
    assert whole.kernel_seconds > 0
    [(kind, message)] = said(tail.result)
    assert kind == "out-of-bounds"
    assert "448 elements" in message
    assert len(rig.box.events("compile")) == built


def test_a_pto_file_runs(rig):
    rig.compile("writes_the_file")
    rig.compile("from_a_file")
    assert rig.run("from_a_file").result.status == "passed"


def test_a_kernel_for_another_architecture_is_not_run(rig):
    result = rig.compile("for_a3")
    assert said(result) == [("unsupported", "idle has target a3, but the NPUs are a5")]


def test_the_cards_worker_never_compiles(rig):
    rig.compile("restless")
    result = rig.run("restless").result
    assert result.status == "compile-error"
    assert "before the card was taken" in result.findings[0].message


def test_what_bisheng_refuses_is_a_compile_error_and_is_not_cached(rig):
    rig.box.write("bisheng-fails")
    result = rig.compile("refused")
    (rig.box.folder / "bisheng-fails").unlink()
    assert result.status == "compile-error"
    assert "Cannot select" in result.findings[0].detail
    assert isinstance(rig.compile("refused"), Compiled)


def test_a_kill_while_compiling_ahead_is_not_the_cases_fault(rig):
    assert isinstance(rig.compile("killed_once"), Compiled)


def test_a_worker_without_a_lock_sees_no_card(rig):
    assert rig.compile("peeks").reason == "sees 0 NPUs"


@pytest.mark.parametrize(
    ("name", "status", "kind", "words"),
    [
        ("faults", "crash", "device-error", "a vector core faulted (device error 507035)"),
        ("spoils", "crash", "device-error", "failed a simple sum right after the kernel"),
        ("hangs", "hang", "timeout", "did not finish (device error 507034)"),
        ("hangs_for_good", "hang", "timeout", "in the run phase"),
        ("raises", "crash", "crash", "shape '[3, 3]' is invalid"),
    ],
)
def test_a_bad_kernel_costs_its_worker_and_not_the_card(rig, name, status, kind, words):
    before = rig.worker
    # The runtime's own timeout ends "hangs", although it is rounded up from 1 s to 4.29 s.
    report = rig.run(name, seconds=1 if "hang" in name else 60)
    assert (report.result.status, report.card_failed, report.disturbed) == (status, False, False)
    assert said(report.result)[0][0] == kind
    assert words in said(report.result)[0][1]
    assert not psutil.pid_exists(before)
    assert rig.run("sound").result.status == "passed"


def test_wrong_values_keep_the_worker(rig):
    before = rig.worker
    assert rig.run("wrong").result.status == "failed"
    assert rig.worker == before


def test_a_card_is_reset_once_and_by_npu_smis_own_numbers(rig):
    assert not [event for event in rig.box.events("npu-smi") if "reset" in event["args"]]
    first = rig.run("wedges")
    assert (first.card_failed, first.unusable) == (True, "")
    assert rig.run("sound").result.status == "passed"
    assert "the canary failed" in rig.run("wedges").unusable
    assert [event["args"] for event in rig.box.events("npu-smi")] == ["set -t reset -i 7"]


@pytest.fixture
def spent(rig):
    """With its one reset used up."""
    rig.supervisor._may_reset = False
    return rig


@pytest.mark.parametrize(("fault", "cause"), [("wrong", "a sum is wrong"), ("errors", "507899")])
def test_a_bad_card_is_told_from_a_bad_kernel(spent, fault, cause):
    spent.box.spoil(7, fault)
    report = spent.run("sound")
    assert report.card_failed
    assert cause in report.unusable
    with pytest.raises(UnusableError, match=cause):
        spent.supervisor.open()


def test_a_card_that_no_longer_opens_fails_no_case(spent):
    worker = psutil.Process(spent.worker)
    spent.box.spoil(7, "dead")
    worker.kill()
    report = spent.run("sound")
    assert (report.disturbed, report.card_failed) == (True, False)
    assert "it does not open" in report.unusable


def test_a_suspect_does_not_run_on_a_card_that_is_bad_already(spent):
    spent.box.spoil(7, "wrong")
    task = spent.task("wedges")
    report = spent.supervisor.run(Task(case=task.case, workspace=task.workspace, canary_first=True))
    assert (report.launched, report.card_failed, report.disturbed) == (False, False, True)
    assert "a sum is wrong" in report.unusable


def test_the_toolchain_option_decides_what_is_built(rig, tmp_path):
    rig.compile("compiled[rows:16]")
    shutil.copytree(toolchain.package_dir("TileOps"), tmp_path / "TileOps")
    changed = 0
    for file in (tmp_path / "TileOps").rglob("*.py"):
        if "pto.vadds" in (text := file.read_text()):
            changed += file.write_text(text.replace("pto.vadds", "pto.vmuls"))
    assert changed
    usual = {event["llvm"] for event in rig.box.events("compile")}
    other = Workspace(rig.project.root, tmp_path)
    assert isinstance(rig.compile("compiled[rows:16]", workspace=other), Compiled)
    assert rig.box.events("compile")[-1]["llvm"] not in usual
