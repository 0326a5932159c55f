"""Real Ray: private by default, gone with the run, and at home on the user's cluster."""

import itertools
import os
import re
import shutil
import stat
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import psutil
import pytest
from projects import has_namespaces, wait_until

from harness.fleet import warm_copies

needs_namespace = pytest.mark.skipif(not has_namespaces(), reason="needs a network namespace")

HELD = """
@case(params={"n": range(12)})
def step(n):
    if WHEN and not Path(GO).exists():
        Path(WAITING).write_text(str(os.getpid()))
        while not Path(GO).exists():
            time.sleep(0.05)
    time.sleep(0.1)
    return adding()
"""


def held(project, when="n == 0"):
    """A case waits for a file. The paths are absolute, as a cluster runs a copy of the project."""
    go, waiting = project.root.parent / "go", project.root.parent / "waiting"
    project.cases(f"GO, WAITING = {str(go)!r}, {str(waiting)!r}\n" + HELD.replace("WHEN", when))
    return go, lambda: psutil.Process(
        int(wait_until(lambda: waiting.exists() and waiting.read_text()))
    )


def below(process, name):
    children = psutil.Process(process.pid).children(recursive=True)
    return [child for child in children if (child.as_dict(["name"])["name"] or "").startswith(name)]


def files_of(process):
    descriptors = Path(f"/proc/{process.pid}/fd").iterdir()
    return {Path(os.path.realpath(descriptor)).name for descriptor in descriptors}


def actor_of(worker, process):
    """It reads what the worker prints."""
    output = Path(f"/proc/{worker.pid}/fd/1").readlink().name
    [actor] = (each for each in below(process, "ray::") if output in files_of(each))
    return actor


def assert_one_case_at_a_time(run):
    stays = defaultdict(list)
    for attempt in (attempt for case in run["cases"] for attempt in case["attempts"]):
        stays[attempt["device"]].append((attempt["start"], attempt["start"] + attempt["seconds"]))
    for spans in stays.values():
        assert all(a[1] <= b[0] for a, b in itertools.pairwise(sorted(spans)))


def test_a_killed_actor_comes_back_on_its_device_and_blames_no_case(project):
    go, worker = held(project)
    process = project.start_run("--live", "--repeat=3", device="sim:3")
    actor_of(worker(), process).kill()
    go.touch()
    outcome = project.finish(process)
    assert set(outcome.statuses.values()) == {"passed"}
    assert [device["name"] for device in outcome.run["devices"]] == ["sim:0", "sim:1", "sim:2"]
    assert [event["kind"] for event in outcome.run["events"]] == ["restart"]
    for case in outcome.run["cases"]:
        assert len({attempt["device"] for attempt in case["attempts"]}) >= 2
    assert_one_case_at_a_time(outcome.run)
    assert not project.processes()


def test_devices_share_their_imports_privately_and_do_without_when_those_die(project):
    go, worker = held(project)
    process = project.start_run("--live", device="sim:2")
    first = worker()
    actor = actor_of(first, process)
    shared_parent, warm_ray = first.parent().parent(), actor.parent()
    assert "shared" in shared_parent.cmdline()
    assert "harness.fleet.ray_head" in warm_ray.cmdline()
    sockets = Path(f"/proc/{first.pid}/net/unix").read_text().splitlines()
    [listener] = (name for name in files_of(shared_parent) if name.startswith("socket:"))
    [address] = (line.split()[7] for line in sockets if f"[{line.split()[6]}]" in listener)
    assert stat.S_IMODE(Path(address).parent.stat().st_mode) == 0o700
    for victim in (shared_parent, warm_ray, actor):
        victim.kill()
    # Only an actor and a warm parent that started by themselves can give this device a worker.
    wait_until(lambda: any("own" in each.cmdline() for each in project.processes()))
    go.touch()
    outcome = project.finish(process)
    assert set(outcome.statuses.values()) == {"passed"}
    assert [event["kind"] for event in outcome.run["events"]] == ["restart"]
    assert not project.processes()


def test_nobody_waits_for_ever_for_a_copy_of_a_stuck_process(tmp_path, monkeypatch):
    monkeypatch.setattr(warm_copies, "_PATIENCE", 0.05)
    monkeypatch.chdir(tmp_path)
    with warm_copies.listen("socket"):
        assert warm_copies.connect("socket") is None


def test_the_death_of_ray_ends_the_run_with_its_report(project):
    _, worker = held(project)
    process = project.start_run("--live", device="sim:2")
    worker()
    [raylet] = below(process, "raylet")
    raylet.kill()
    outcome = project.finish(process)
    assert outcome.code in (1, 125)
    assert outcome.statuses["step[n:0]"] == "not-run"
    assert "Ray has died" in outcome.run["problem"]
    assert not project.processes()


def test_a_killed_head_takes_the_warm_processes_along_and_leaves_a_report(project):
    _, worker = held(project)
    process = project.start_run("--live", device="sim:2")
    head = worker().parents()[2]
    [raylet] = below(process, "raylet")
    folder = re.search(r"/tmp/pto-harness-ray-\w+", " ".join(raylet.cmdline()))[0]
    assert "harness.fleet.ray_head" in head.cmdline()
    head.kill()
    outcome = project.finish(process)
    shutil.rmtree(folder)  # that was the head's job
    assert "Ray has died" in outcome.run["problem"]
    wait_until(lambda: not project.processes(), 30)


@pytest.mark.parametrize("policy", ["load", "loadfile"])
def test_a_killed_xdist_worker_blames_no_case(project, policy):
    go, worker = held(project)
    process = project.start_pytest("--live", "-n2", f"--dist={policy}")
    worker()
    for child in psutil.Process(process.pid).children():
        if "harness.fleet.parent" not in child.cmdline():
            child.kill()
    go.touch()
    outcome = project.finish(process)
    assert outcome.code == 0, outcome.text
    assert "12 passed" in outcome.text


@needs_namespace
def test_ray_listens_on_loopback_wants_a_token_and_dies_with_a_killed_run(project):
    _, worker = held(project)
    process = project.start_run("--live", device="sim:2")
    assert "RAY_AUTH_TOKEN" not in worker().environ()
    enter = ["nsenter", "-t", str(process.pid), "-U", "-n", "--preserve-credentials"]
    sockets = subprocess.check_output([*enter, "ss", "-Hltunp"], text=True).splitlines()
    addresses = {line.split()[4].rpartition(":")[0] for line in sockets}
    assert addresses <= {"127.0.0.1", "[::1]", "[::ffff:127.0.0.1]"}
    [port] = {line.split()[4].rpartition(":")[2] for line in sockets if "gcs_server" in line}
    ask = (
        "from ray._raylet import GcsClient; "
        f"print('got', GcsClient('127.0.0.1:{port}').internal_kv_keys(b'', None, timeout=5))"
    )
    stranger = subprocess.run([*enter, sys.executable, "-c", ask], capture_output=True, text=True)
    answer = stranger.stdout + stranger.stderr
    process.kill()
    project.finish(process)
    assert "got [" not in answer
    assert re.search("(?i)auth", answer), answer
    wait_until(lambda: not project.processes(), 30)


@needs_namespace
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_ray_contacts_no_outside_address(project, tmp_path):
    project.cases(
        "@case(params={'n': [1, 2]})\ndef slow(n):\n    time.sleep(3)\n    return adding()"
    )
    log = tmp_path / "calls"
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,sendto,bind", "-o", log]
    run = [sys.executable, "-P", "-m", "harness", "run", "--live", "--device=sim:2"]
    outcome = project.finish(project.spawn([*trace, *run]))
    assert outcome.code == 0, outcome.text
    calls = [line for line in log.read_text().splitlines() if "AF_INET" in line]
    assert calls
    assert [line for line in calls if not re.search(r'"(::1|(::ffff:)?127\.0\.0\.1)"', line)] == []


# Two nodes, the run, and the loss of the node that has the waiting case.
CLUSTER = """
import os, subprocess, sys, time
from pathlib import Path
from harness.fleet import processes, ray_head
os.environ.update(ray_head.private_environment())
# Ray takes a minute to miss a node otherwise.
os.environ.update(RAY_health_check_period_ms="500", RAY_health_check_failure_threshold="6")
processes.adopt_orphans()
import psutil
from ray._private.node import Node
from ray.cluster_utils import Cluster

Node.start_api_server = lambda *args, **kwargs: None
report, waiting, go = map(Path, sys.argv[1:])
try:
    small = dict(num_cpus=1, object_store_memory=80 << 20, include_dashboard=False)
    cluster = Cluster()
    cluster.add_node(**small)
    cluster.add_node(**small, env_vars={"DOOMED": "1"})
    options = ["--live", "--device=sim:1", f"--ray-address={cluster.address}", f"--report={report}"]
    run = subprocess.Popen([sys.executable, "-P", "-m", "harness", "run", *options])
    while run.poll() is None and not (waiting.exists() and waiting.read_text()):
        time.sleep(0.05)
    worker = psutil.Process(int(waiting.read_text()))
    print("worked in", worker.cwd())
    next(parent for parent in worker.parents() if parent.name() == "raylet").kill()
    worker.wait()
    go.touch()
    print("run ended with", run.wait(), flush=True)
finally:
    processes.kill_descendants(15)
    os._exit(0)
"""


@needs_namespace
def test_a_cluster_of_two_nodes_survives_the_loss_of_one(project, tmp_path):
    # Not the head node: the run itself is attached to that one.
    go, _ = held(project, when="os.environ.get('DOOMED')")
    script = [sys.executable, "-uP", "-c", CLUSTER, project.report, tmp_path / "waiting", go]
    outcome = project.finish(project.spawn(script))
    assert "run ended with 0" in outcome.text
    assert re.search(r"worked in \S+/shipped/", outcome.text)
    assert list(outcome.statuses.values()) == ["passed"] * 12
    [(first, second)] = [c["attempts"] for c in outcome.cases.values() if len(c["attempts"]) > 1]
    assert first["device"] != second["device"]
    assert len(outcome.run["devices"]) == 2
