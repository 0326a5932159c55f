"""Sixteen devices: how soon they start, how busy they stay, and what a hang or a case costs."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator

import psutil
from rig import HARNESS, PYTEST, TINY_CASE, Row, Scratch, memory

_HOLD, _HELD_CASES, _DEADLINE = 0.2, 1600, 2
_RUN = [*HARNESS, "run", "--live", "--report=.report"]

# Both sides log when a hang begins and when the next case does.
_STAMP = """
import ctypes, time
import torch

def stamp(hang):
    with open("stamps", "a") as log:
        print(time.monotonic(), file=log)
    if hang:
        ctypes.PyDLL(None).sleep(1000)
"""


def _many(project: Scratch, count: int, body: str = "pass") -> None:
    case = f'@case(params={{"n": range({count})}})\ndef one(n):\n    {body}\n    return tiny()'
    project.write("cases/many.py", TINY_CASE, case)


def start(project: Scratch) -> Iterator[Row]:
    _many(project, 16)
    project.write("stock/conftest.py", "import torch")
    project.write("stock/test_it.py", *(f"def test_{n}(): assert True" for n in range(16)))
    pairs = []
    for _ in range(3):
        project.empty_cache()
        stock = project.seconds(*PYTEST, "--confcutdir=stock", "-n16", "stock")
        pairs.append((stock, project.seconds(*_RUN, "--device=sim:16")))
    stock, ours = map(statistics.median, zip(*pairs, strict=True))
    assert len(project.results["devices"]) == 16
    figures = f"{ours:.1f} s, {ours / stock:.2f} of stock's {stock:.1f} s"
    yield Row("Starting 16 devices, whole command", figures, "0.25", ours / stock <= 0.25)


def busy(project: Scratch) -> Iterator[Row]:
    _many(project, _HELD_CASES, f"time.sleep({_HOLD})")
    project.seconds(*_RUN, "--device=sim:1", "-k", "[n:0]")
    fronts = {"CLI": _RUN, "pytest -n 16": [*PYTEST, "-n16", "--live", "--report=.report"]}
    for name, command in fronts.items():
        project.seconds(*command, "--device=sim:16")
        share = _busy_share(project)
        yield Row(f"16 devices on 200 ms cases, {name}", f"{share:.1%} busy", "95%", share >= 0.95)
    _many(project, 320, f"time.sleep({_HOLD})")
    peak = max(_memory_over(project, *_RUN, "--device=sim:16")) / 16
    yield Row("Memory (PSS) a device, of 16", f"{peak:.0f} MB", "150 MB", peak <= 150)


def _busy_share(project: Scratch) -> float:
    """From when every device has ended its first case to when the first has no more. Only the
    sleep counts as busy: the real kernel in each case counts as idle."""
    ends = defaultdict(list)
    for case in project.results["cases"]:
        ends[case["device"]].append(case["attempts"][0]["start"] + case["seconds"])
    first, last = max(map(min, ends.values())), min(map(max, ends.values()))
    inside = [sorted(end for end in each if first <= end <= last) for each in ends.values()]
    return statistics.mean((len(each) - 1) * _HOLD / (each[-1] - each[0]) for each in inside)


def hang(project: Scratch) -> Iterator[Row]:
    project.write("stamping.py", _STAMP)
    case = f"""
        from stamping import stamp

        @case(params={{"n": range(6)}}, timeout={_DEADLINE})
        def one(n):
            y = Out("y", 1, "int8")
            return Launch(lambda y: (stamp(n % 2 == 0), y.zero_()), y, reference=lambda: [0])
    """
    project.write("cases/hangs.py", TINY_CASE, case)
    tests = (f"def test_{n}(): stamp({n % 2 == 0})" for n in range(6))
    project.write("test_stock.py", "from stamping import stamp", *tests)
    exits = ["-o", f"faulthandler_timeout={_DEADLINE}", "-o", "faulthandler_exit_on_timeout=true"]
    stock = _recovery(project, *PYTEST, "--noconftest", "-n1", *exits, "test_stock.py")
    ours = _recovery(project, *_RUN, "--device=sim:1")
    figures = f"{ours * 1000:.0f} ms, {stock / ours:.0f}x sooner than stock's {stock:.1f} s"
    yield Row("From a hang's deadline to the next case", figures, "10x", stock / ours >= 10)


def _recovery(project: Scratch, *command: object) -> float:
    project.write("stamps")
    project.seconds(*command, code=1)
    stamps = [float(line) for line in (project.root / "stamps").read_text().split()]
    pairs = zip(stamps[::2], stamps[1::2], strict=True)
    return statistics.median(after - began - _DEADLINE for began, after in pairs)


def many(project: Scratch) -> Iterator[Row]:
    each = {}
    for count in (5_000, 50_000):
        _many(project, count)
        gate = [*HARNESS, "gate", ".report", "--baseline", ".report", "--allow-sim"]
        each[count] = (project.seconds(*_RUN, "--device=sim:2") + project.seconds(*gate)) / count
    figures = f"{each[50_000] * 1000:.1f} ms a case ({each[5_000] * 1000:.1f} at 5,000)"
    work = "50,000 tiny cases on 2 devices: listing, running, reports, gate"
    yield Row(work, figures, "5 ms, linear", each[50_000] <= min(0.005, 1.1 * each[5_000]))
    _many(project, 10_000)
    samples = _memory_over(project, *_RUN, "--device=sim:1", below=True)
    early, late = (samples[len(samples) * tenths // 10] for tenths in (2, 9))
    figures = f"{early:.0f} MB early, {late:.0f} MB late"
    yield Row("A device's memory over 10,000 cases", figures, "flat", late <= 1.05 * early)


def _memory_over(project: Scratch, *command: object, below: bool = False) -> list[float]:
    """With `below`, without the front end, which keeps every result."""
    samples = []

    def sample(process: psutil.Process) -> None:
        samples.append(sum(map(memory, process.children())) if below else memory(process))
        time.sleep(0.5)

    project.seconds(*command, watch=sample)
    return list(filter(None, samples))
