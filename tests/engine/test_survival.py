"""One bad case costs one case, and nothing outlives a run."""

import os
import signal
import subprocess
import sys

import pytest
from projects import Project, wait_until

MISDEEDS = """
def doing(action):
    x = np.ones(4, "float32")
    return Launch(lambda x, y: action(), x, Out("y", 4, "float32"), reference=lambda: x)

def hold_the_gil():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    ctypes.PyDLL(None).pause()
    ctypes.PyDLL(None).sleep(1000)

def flood():
    while True:
        os.write(1, b"[bold]\\xff" * 10000)

def detach():
    subprocess.Popen(["sleep", "1000"], start_new_session=True)
    if os.fork() == 0:
        time.sleep(1000)
    os._exit(0)

def eat_memory():
    import resource
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 34, -1))
    bytearray(1 << 36)

def killed_once():
    if not Path("killed").exists():
        Path("killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)

DEEDS = {
    "gil": hold_the_gil,
    "stop": lambda: (os.kill(os.getpid(), signal.SIGSTOP), time.sleep(1000)),
    "flood": flood,
    "segfault": lambda: ctypes.string_at(0),
    "exit": detach,
    "sys_exit": sys.exit,
    "memory": eat_memory,
    "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
}

@case(params={"deed": list(DEEDS), "good": [False, True]}, timeout=2)
def does(deed, good):
    return adding() if good else doing(DEEDS[deed])

@case
def killed_from_outside():
    killed_once()
    return adding()

@case
def parent_killed():
    if not Path("orphaned").exists():
        Path("orphaned").touch()
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(1000)
    return adding()

@case(timeout=1, known=("timeout", "it sleeps"))
def known_hang():
    return doing(lambda: time.sleep(1000))
"""

SLOW = """
@case(params={"n": range(6)})
def step(n):
    with open("ran", "a") as log:
        print(n, file=log)
    while n == 3 and not Path("go").exists():
        Path("waiting").write_text(str(os.getpid()))
        time.sleep(0.05)
    return adding()
"""


@pytest.fixture(scope="module")
def misdeeds(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("misdeeds") / "project")
    project.cases(MISDEEDS)
    outcome = project.run("--live")
    assert not project.processes()
    return outcome


@pytest.mark.parametrize(
    ("deed", "status", "words"),
    [
        ("gil", "hang", "2 s in the run phase"),
        ("stop", "hang", "run phase"),
        ("flood", "hang", "run phase"),
        ("segfault", "crash", "SIGSEGV"),
        ("exit", "crash", "exited with code 0"),
        ("sys_exit", "crash", "SystemExit"),
        ("memory", "crash", "MemoryError"),
        ("killed", "crash", "SIGKILL"),
    ],
)
def test_a_misdeed_costs_that_case_alone(misdeeds, deed, status, words):
    name = f"does[deed:{deed}-good:False]"
    assert misdeeds.statuses[name] == status
    assert words in misdeeds.message(name)
    assert misdeeds.statuses[f"does[deed:{deed}-good:True]"] == "passed"


def test_a_hang_shows_its_stack_even_with_the_gil_held(misdeeds):
    assert "hold_the_gil" in misdeeds.cases["does[deed:gil-good:False]"]["findings"][0]["detail"]


def test_only_the_end_of_a_flood_is_kept(misdeeds):
    assert 0 < len(misdeeds.cases["does[deed:flood-good:False]"]["output"]) <= 8192


@pytest.mark.parametrize("name", ["killed_from_outside", "parent_killed"])
def test_a_kill_from_outside_blames_no_case(misdeeds, name):
    assert [attempt["status"] for attempt in misdeeds.cases[name]["attempts"]] == [
        "not-run",
        "passed",
    ]
    assert misdeeds.statuses[name] == "passed"


def test_a_hang_can_be_known(misdeeds):
    assert misdeeds.statuses["known_hang"] == "known"


def test_each_phase_has_its_own_deadline(project):
    project.cases("time.sleep(3)\n@case(timeout=2)\ndef slow_start():\n    return adding()", "slow")
    project.cases(
        """
        from ptodsl import pto

        @pto.jit(target="a5")
        def endless(x: pto.ptr(pto.f32, "gm"), y: pto.ptr(pto.f32, "gm"), rows: pto.i32):
            time.sleep(1000)

        @case
        def slow_compile():
            return adding(kernel=endless)
        """
    )
    assert project.run("--live", "cases/slow.py").statuses == {"slow_start": "passed"}
    outcome = project.run("--live", "cases/a.py", "--compile-timeout=1")
    assert outcome.statuses == {"slow_compile": "compile-error"}
    assert "1 s in the compile phase" in outcome.message("slow_compile")


@pytest.mark.parametrize(
    ("front", "number"),
    [("run", signal.SIGINT), ("run", signal.SIGTERM), ("pytest", signal.SIGTERM)],
)
def test_an_interrupted_run_reports_the_rest_as_not_run(project, front, number):
    project.cases(SLOW)
    process = getattr(project, f"start_{front}")("--live")
    wait_until((project.root / "waiting").exists)
    process.send_signal(number)
    outcome = project.finish(process)
    assert list(outcome.statuses.values()) == ["passed"] * 3 + ["not-run"] * 3
    assert outcome.run["interrupted"]
    assert outcome.code == 130
    assert not project.processes()


def test_resume_finishes_a_killed_run(project):
    project.cases(SLOW)
    assert "no unfinished run" in project.run("--live", "--resume").text
    process = project.start_run("--live")
    wait_until((project.root / "waiting").exists)
    process.kill()
    project.finish(process)
    wait_until(lambda: not project.processes())
    (project.root / "go").touch()
    outcome = project.run("--live", "--resume")
    assert list(outcome.statuses.values()) == ["passed"] * 6
    assert (project.root / "ran").read_text().split() == list("0123345")


def test_resume_refuses_results_of_other_code(project):
    project.cases(SLOW)
    process = project.start_run("--live")
    wait_until((project.root / "waiting").exists)
    process.kill()
    project.finish(process)
    project.write("kernels/rows.py", (project.root / "kernels/rows.py").read_text() + "# edited\n")
    outcome = project.run("--live", "--resume")
    assert outcome.code == 2
    assert "has changed" in outcome.text


def test_a_worker_that_cannot_be_killed_costs_its_device_and_not_the_run(project):
    project.cases(SLOW.replace("@case(", "@case(timeout=3, "))
    process = project.start_run("--live", device="sim:2")
    waiting = project.root / "waiting"
    worker = int(wait_until(lambda: waiting.exists() and waiting.read_text()))
    # A traced process that its tracer never waits for cannot be reaped, like one stuck in a driver.
    seize = f"ctypes.CDLL(None).ptrace(0x4206, {worker}, 0, 0)"
    hold = f"import ctypes, sys; print({seize}, flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", hold], stdin=-1, stdout=-1, text=True) as tracer:
        if tracer.stdout.readline().strip() != "0":
            process.kill()
            pytest.skip("this system does not allow ptrace")
        os.kill(worker, signal.SIGSTOP)
        (project.root / "go").touch()
        wait_until(lambda: (project.root / "ran").read_text().split().count("3") == 2)
    outcome = project.finish(process)
    assert set(outcome.statuses.values()) == {"passed"}
    [quarantine] = [event for event in outcome.run["events"] if event["kind"] == "quarantine"]
    assert "cannot be killed" in quarantine["message"]


def test_repeats_tell_a_flaky_case(project):
    project.cases(
        """
        def count(name):
            with open(name, "a") as log:
                log.write(".")
                return log.tell()

        @case
        def sometimes():
            return adding(kernel=add(2.0 if count("a") == 3 else 1.0))

        @case
        def drifts():
            return adding(kernel=add(1.0 + count("b") % 2 / 8), tolerance=Close(atol=0.5))

        @case
        def steady():
            return adding()
        """
    )
    outcome = project.run("--live", "--repeat=4")
    assert outcome.statuses == {"sometimes": "flaky", "drifts": "flaky", "steady": "passed"}
    assert "failed in 1 of 4 runs" in outcome.message("sometimes")
    assert "2 different outputs" in outcome.message("drifts")
    assert len(outcome.cases["steady"]["attempts"]) == 4
    assert outcome.code == 1
