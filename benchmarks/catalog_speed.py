"""The shipped catalog, through both front ends and under stock pytest; and the other commands."""

import shutil
import sys
from collections.abc import Iterator

from rig import HARNESS, PYTEST, ROOT, Row, Scratch

# The same cases, simulator and checks. Only the harness's warm compiler and its fleet are gone.
STOCK = """
import os, subprocess, sys
from pathlib import Path
import pytest
from harness.catalog import listing, loading
from harness.compiler import lowering
from harness.devices.spec import DeviceSpec
from harness.execute.attempt import CaseAttempt
from harness.execute.context import WorkerContext
from harness.execute.task import Task, Workspace
from harness.compiler.process import RejectedError

# A core for each worker: with two threads, ptoas 0.80 fails on a cube and a vector section.
cores = sorted(os.sched_getaffinity(0))
os.sched_setaffinity(0, {cores[int(os.environ["PYTEST_XDIST_WORKER"][2:]) % len(cores)]})

def one_subprocess(text, flags):
    command = [Path(sys.executable).with_name("ptoas"), *flags, "-", "-o", "-"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    if done.returncode:
        raise RejectedError(done.stderr)
    return done.stdout

# The cache keeps it to once for each distinct kernel.
lowering._ptoas.run = lowering._ptoas_for_flags.run = one_subprocess
workspace = Workspace(Path.cwd())
context = WorkerContext(workspace, lambda phase: None)
files = listing.select([]).files
cases = [case.info for file in files for case in loading.cases_in(workspace.root, file).values()]

@pytest.mark.parametrize("case", cases, ids=lambda case: case.name)
def test(case):
    task, device = Task(case=case, workspace=workspace), DeviceSpec(kind="sim", index=0, arch="a5")
    assert CaseAttempt(context, task, device).run().status.acceptable
"""


def with_catalog(project: Scratch) -> None:
    for name in ("cases", "kernels", "goldens"):
        shutil.copytree(ROOT / name, project.root / name)


def catalog(project: Scratch) -> Iterator[Row]:
    with_catalog(project)
    project.write("stock/test_stock.py", STOCK)
    stock = project.seconds(*PYTEST, "--noconftest", "-n", "logical", "stock")
    fronts = {"CLI": [*HARNESS, "run"], "pytest -n auto": [*PYTEST, "-n", "auto", "cases"]}
    rows = []
    for name, command in fronts.items():
        project.empty_cache()
        for cache, least in (("cold", 3), ("warm", 10)):
            seconds = project.seconds(*command, "--device=sim", "--report=.report")
            figures = f"{seconds:.1f} s, {stock / seconds:.1f}x"
            rows.append(Row(f"  {name}, {cache}", figures, f"{least}x", stock / seconds >= least))
    cases = project.results["cases"]
    kernels = len({case["program"] for case in cases})
    work = f"The catalog ({len(cases):,} cases, {kernels:,} programs), stock `pytest -n`"
    yield Row(work, f"{stock:.0f} s")
    yield from rows


def generated_programs(project: Scratch) -> Iterator[Row]:
    with_catalog(project)
    for arch in ("a5", "a3"):
        project.empty_cache()
        run = [*HARNESS, "run", "--device=sim", f"--arch={arch}", "--report=.report"]
        seconds = project.seconds(*run)
        cases = project.results["cases"]
        programs = sum(case["seconds"] for case in cases if "program" in case.get("tags", ()))
        share = programs / (sum(case["seconds"] for case in cases) - programs)
        figures = f"{seconds:.0f} s; the generated programs add {share:.0%} to the other cases"
        yield Row(f"The catalog on {arch}, cold", figures, "a third", share <= 1 / 3)


def one_case(project: Scratch) -> Iterator[Row]:
    with_catalog(project)
    project.seconds(*HARNESS, "list", "cases/tails.py")
    name = project.output.splitlines()[0].partition("::")[2]
    importing = project.median(sys.executable, "-c", "from ptodsl import pto")
    for front, command in (("CLI", [*HARNESS, "run"]), ("pytest", [*PYTEST, "cases"])):
        seconds = project.median(*command, "--device=sim", "-k", name)
        figures = f"{seconds:.2f} s, {seconds / importing:.1f}x importing ptodsl"
        yield Row(f"One case picked with `-k`, {front}", figures, "4x", seconds / importing <= 4)


def commands(project: Scratch) -> Iterator[Row]:
    with_catalog(project)
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    for words in (["init"], ["add", "goldens"], [*identity, "commit", "-m", "Goldens"]):
        project.seconds("git", *words)
    project.seconds(*HARNESS, "run", "--device=sim", "--report=.report")
    case = next(case["id"] for case in project.results["cases"] if case["status"] == "passed")
    others = {
        "--help": [],
        "list": [],
        "run --changed": ["--device=sim"],
        **{f"goldens {action}": [] for action in ("status", "update", "verify", "diff", "prune")},
        "explain": [case],
        "report": [".report"],
        "gate": [".report", "--baseline", ".report", "--allow-sim"],
        "doctor": [],
        "mutate": [],
        "mutate --seed=1": [],  # the survey of the cases is in the cache by now
    }
    for name, words in others.items():
        seconds = project.seconds(*HARNESS, *name.split(), *words)
        yield Row(f"`{name}` on the catalog", f"{seconds:.2f} s")
