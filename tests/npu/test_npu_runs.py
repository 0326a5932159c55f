"""Whole runs on the stand-in box, through the command line and pytest."""

import sys

from projects import REPOSITORY, wait_until

sys.path.append(str(REPOSITORY / "benchmarks"))

from chaos import Chaos, Size

WAITING = """
def until_released(x, y, rows):
    Path("running").touch()
    while not Path("released").exists():
        time.sleep(0.05)
    y.copy_(x + 1)

@case(timeout=300)
def holds(): return adding(kernel=until_released)
@case
def compiled(): return adding(kernel=add(3.0), expect=3)
"""


def test_two_runs_never_share_a_card(project, make_box, tmp_path):
    box = make_box([0, 1])
    project.env["PTO_HARNESS_CACHE"] = str(tmp_path / "cache")
    project.cases(WAITING)
    holder = project.start("run", "--live", "--device=1", "-k", "holds")
    try:
        wait_until((project.root / "running").exists)
        refused = project.run("--live", "-k", "compiled", device="1")
        assert (refused.code, refused.statuses) == (125, {"compiled": "not-run"})
        assert f"pid {holder.pid}, in {project.root}" in refused.run["problem"]
        assert len(box.events("compile")) == 1  # it needed no card for that
        patient = project.start_run("--live", "-k", "compiled", "--wait=300", device="1")
        assert any("held by" in line for line in patient.stdout)
    finally:
        holder.kill()
        holder.communicate()
    outcome = project.finish(patient)
    assert (outcome.code, outcome.run["simulated"]) == (0, False)
    assert outcome.cases["compiled"]["attempts"][0]["kernel_seconds"] > 0
    assert [event["card"] for event in box.events("open")] == [1, 1]
    assert not box.events("overlap", "fork")
    wait_until(lambda: not project.processes())


def test_a_run_keeps_to_its_grant_and_tells_bad_cards_from_bad_kernels(project, make_box):
    box = make_box(range(8))
    box.spoil(6, "wrong")
    project.env["TASK_DEVICE"] = "2,5,6"
    project.cases("""
        def on_card_five(x, y, rows):
            y.copy_(x + (os.environ["ASCEND_RT_VISIBLE_DEVICES"] == "5"))

        @case
        def sound(): return adding()
        @case
        def wrong(): return adding(expect=2)
        @case
        def moody(): return adding(kernel=on_card_five)
        @case(tags=["sim-only"])
        def dangerous(): return adding()
    """)
    outcome = project.run("--live", "--repeat=4", device="auto")
    expected = {"sound": "passed", "wrong": "failed", "moody": "flaky", "dangerous": "skipped"}
    assert (outcome.code, outcome.statuses) == (1, expected)
    assert "failed in 2 of 4 runs (npu:2 2/2)" in outcome.message("moody")
    assert [(e["device"], e["kind"]) for e in outcome.run["events"]] == [("npu:6", "quarantine")]
    assert {event["card"] for event in box.events("open")} == {2, 5, 6}
    assert {event["args"] for event in box.events("npu-smi")} == {"info -m"}  # no reset unasked


def test_an_a3_kernel_is_built_through_cpp_and_gets_its_arguments(project, make_box):
    box = make_box([0], "a3")
    project.cases("""
        from ptodsl import pto

        @case
        def idle(arch):
            @pto.jit(target=arch, backend="emitc", kernel_kind="vector")
            def idle(y: pto.ptr(pto.f32, "gm"), count: pto.i32, scale: pto.f32):
                pto.alloc_tile(shape=[8, 64], dtype=pto.f32)

            y = Out("y", 8, "float32")
            return Launch(idle, y, -3, 0.5, grid=24, reference=lambda: np.ones(8, "float32"))
    """)
    assert project.run("--arch=a5", device="auto").code == 125
    outcome = project.pytest("--live", device="auto")
    assert (outcome.code, outcome.kinds("idle")) == (1, ["unwritten-output"])
    [compiled], [launch] = box.events("compile"), box.events("launch")
    assert "--cce-aicore-arch=dav-c220-vec" in compiled["cpp"]
    assert (launch["grid"], launch["stream"], launch["args"][1:]) == (24, 0x5EED00001000, [-3, 0.5])


def test_the_doctor_tests_each_granted_card(project, make_box):
    box = make_box([4, 5, 6])
    box.spoil(6, "dead")
    project.env["PTO_HARNESS_LOCKS"] = str(project.root / "locks\a")
    outcome = project.command("doctor", "--device=1-2", "--sample=0")
    assert r"locks\x07" in outcome.text
    lines = {" ".join(line.split()[:2]): line for line in outcome.text.splitlines()}
    assert outcome.code == 1
    assert {"ok compiler", "ok simulator", "ok Ray", "ok CANN", "ok torch-npu"} <= set(lines)
    assert "canary and self-test passed (/dev/davinci5)" in lines["ok npu:1"]
    assert "507033" in lines["fault npu:2"]
    assert "-t health -i 6`" in lines["fix see"]
    assert {event["card"] for event in box.events("open", "launch")} == {5}


def test_a_small_chaos_run(make_box, tmp_path):
    chaos = Chaos(Size(devices=3, cases=300, faults=16), tmp_path / "chaos")
    run, printed = chaos.run()
    assert list(chaos.violations(run)) == [], printed
    assert {"actor killed", "xdist worker killed", "card: wrong"} <= set(chaos.struck)
