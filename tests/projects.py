"""Small projects on disk, and the real commands run in them."""

import json
import os
import subprocess
import sys
import textwrap
import time
import uuid
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).parents[1]
_NAMESPACE = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]

KERNELS = '''
from functools import cache

from ptodsl import pto


@cache
def add(amount=1.0, cols=64, target="a5", **options):
    """y = x + amount, eight rows at a time, with no care for a tail."""

    @pto.jit(target=target, **options)
    def add(x: pto.ptr(pto.f32, "gm"), y: pto.ptr(pto.f32, "gm"), rows: pto.i32):
        source = pto.make_tensor_view(x, shape=[rows, cols], strides=[cols, 1])
        target = pto.make_tensor_view(y, shape=[rows, cols], strides=[cols, 1])
        a = pto.alloc_tile(shape=[8, cols], dtype=pto.f32)
        b = pto.alloc_tile(shape=[8, cols], dtype=pto.f32)
        for row in range(0, rows, 8):
            pto.tile.load(pto.partition_view(source, offsets=[row, 0], sizes=[8, cols]), a)
            pto.tile.adds(a, amount, b)
            pto.tile.store(b, pto.partition_view(target, offsets=[row, 0], sizes=[8, cols]))

    return add
'''

# Starts every case file that `Project.cases` writes.
PRELUDE = """\
import ctypes, os, signal, subprocess, sys, time
from pathlib import Path
import numpy as np
from harness import Close, InOut, Launch, Out, PtoFile, Ulps, case, skip
from kernels.rows import add

def adding(rows=8, kernel=None, expect=1, **options):
    x = np.arange(rows * 64, dtype="float32").reshape(rows, 64)
    y = Out("y", x.shape, "float32")
    return Launch(kernel or add(), x, y, rows, reference=lambda: x + expect, **options)

"""


@cache
def has_namespaces():
    return subprocess.run([*_NAMESPACE, "true"], capture_output=True).returncode == 0


def isolated(command):
    """In a network namespace with nothing but loopback, where the system allows one."""
    return [*_NAMESPACE, *map(str, command)] if has_namespaces() else list(map(str, command))


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


@dataclass
class Outcome:
    code: int
    text: str
    run: dict | None  # results.json

    @property
    def cases(self):
        """By name, without the file."""
        assert self.run is not None, self.text
        return {case["id"].partition("::")[2] or case["id"]: case for case in self.run["cases"]}

    @property
    def statuses(self):
        return {name: case["status"] for name, case in self.cases.items()}

    def kinds(self, name):
        return [finding["kind"] for finding in self.cases[name]["findings"]]

    def message(self, name):
        return "\n".join(finding["message"] for finding in self.cases[name]["findings"])


class Project:
    def __init__(self, root):
        self.root = Path(root)
        self.report = self.root.with_name(f"{self.root.name}-report")
        self.env = {"PTO_HARNESS_TEST": uuid.uuid4().hex, "COLUMNS": "200"}
        self.write("conftest.py", 'pytest_plugins = ["harness.plugin"]\n')
        self.write("kernels/rows.py", KERNELS)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def cases(self, text, name="a"):
        return self.write(f"cases/{name}.py", PRELUDE + textwrap.dedent(text))

    def start(self, *args, module="harness"):
        (self.report / "results.json").unlink(missing_ok=True)
        return self.spawn([sys.executable, "-P", "-m", module, *args])

    def spawn(self, command):
        return subprocess.Popen(
            isolated(command),
            cwd=self.root,
            env=os.environ | self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def finish(self, process):
        try:
            text, _ = process.communicate(timeout=400)
        finally:
            process.kill()
        results = self.report / "results.json"
        run = json.loads(results.read_text()) if results.exists() else None
        return Outcome(process.returncode, text, run)

    def command(self, *args):
        return self.finish(self.start(*args))

    def start_run(self, *args, device="sim:1"):
        return self.start("run", f"--device={device}", f"--report={self.report}", *args)

    def run(self, *args, device="sim:1"):
        return self.finish(self.start_run(*args, device=device))

    def start_pytest(self, *args, device="sim:1"):
        return self.start(f"--device={device}", f"--report={self.report}", *args, module="pytest")

    def pytest(self, *args, device="sim:1"):
        return self.finish(self.start_pytest(*args, device=device))

    def processes(self):
        """All that this project's commands started and that still live."""
        found = []
        for process in psutil.process_iter(["environ"]):
            if (process.info["environ"] or {}).get("PTO_HARNESS_TEST") == self.env[
                "PTO_HARNESS_TEST"
            ]:
                found.append(process)
        return found
