"""A seeded chaos run: real pytest-xdist, Ray and workers, on the tests' stand-in for the NPUs.

    python benchmarks/chaos.py [--devices 16] [--cases 10000] [--faults 240] [--seed 0]

The seed decides which faults strike, and after how many cases. Only descendants of the run are
killed. Exits 1 unless each case has one result, no sound case is blamed, no planted one passes,
no card is shared or changes its number, memory stays flat, and nothing outlives the run.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import psutil

TESTS = Path(__file__).parents[1] / "tests"
sys.path[:0] = [str(TESTS), str(TESTS / "npu")]

from box import Box  # noqa: E402
from projects import Project, wait_until  # noqa: E402

FAMILY = 50  # cases of one function
ALLOWED_GROWTH = 64 << 20  # of the largest process of each role, after the first fifth of the run
KILLS = {"worker": 12, "warm parent": 1, "actor": 2, "xdist worker": 1}  # by weight
PLANTED = {"hang": 6, "device_error": 2, "spoilt_context": 1, "segfault": 1, "hang_for_good": 1}
CARD_FAULTS = ("wrong", "errors", "dead", "hangs")

PRELUDE = """
def kernel(name, fault):
    def run(x, y, rows):
        from torch_npu import card

        card.log("start", case=name)
        time.sleep(0.03)  # so that a kill is likely to strike in mid-case
        y.copy_(x + 1)
        card.log("end", case=name)
        faults = {
            "": lambda: None,
            "hang": card.hang,
            "hang_for_good": card.hang_past_the_op_timeout,
            "device_error": lambda: card.fail(507035),
            "spoilt_context": card.spoil_context,
            "segfault": lambda: ctypes.string_at(0),
        }
        faults[fault]()

    return run
"""
FUNCTION = """
@case(params={{"n": range({count})}}, timeout={timeout})
def {name}(n):
    return adding(kernel=kernel(f"{name}[n:{{n}}]", {fault!r}))
"""


@dataclass(frozen=True)
class Size:
    devices: int = 16
    cases: int = 10_000
    faults: int = 240
    seed: int = 0


def spread(weights: dict[str, int], count: int) -> list[str]:
    """Every kind once, and the rest by weight."""
    rest = [kind for kind, weight in weights.items() for _ in range(weight)]
    return [*weights, *rest * count][:count]


class Chaos:
    def __init__(self, size: Size, folder: Path) -> None:
        self.size, self.rng = size, random.Random(size.seed)
        self.physical = [number + 16 for number in range(size.devices)]  # as in a container
        self.box, self.project = Box(folder / "box", self.physical), Project(folder / "project")
        self.project.env |= self.box.env | {"SPT_NOENV": "1"}
        self.planted = Counter(spread(PLANTED, size.faults // 4))
        self.names = self._write_cases()
        self.struck: Counter[str] = Counter()
        self.memory: dict[str, list[int]] = defaultdict(list)
        self.recent: deque[dict[str, Any]] = deque(maxlen=size.devices)
        self.begun: set[str] = set()

    def _write_cases(self) -> list[str]:
        sound = self.size.cases - self.planted.total()
        functions = [(f"sound_{n}", min(FAMILY, sound - n), "") for n in range(0, sound, FAMILY)]
        functions += [(f"{fault}_{n}", 1, fault) for n, fault in enumerate(self.planted.elements())]
        self.rng.shuffle(functions)
        texts = [
            FUNCTION.format(
                name=name, count=count, fault=fault, timeout=1 if "hang" in fault else 60
            )
            for name, count, fault in functions
        ]
        self.project.cases(PRELUDE + "".join(texts))
        return [f"{name}[n:{n}]" for name, count, _ in functions for n in range(count)]

    def _schedule(self) -> deque[tuple[int, str]]:
        bad_cards = [*CARD_FAULTS][: max(self.size.devices // 4, 1)]
        kills = spread(KILLS, self.size.faults - self.planted.total() - len(bad_cards))
        span = range(self.size.cases // 20, self.size.cases * 4 // 5)
        return deque(sorted((self.rng.choice(span), fault) for fault in bad_cards + kills))

    def run(self) -> tuple[dict[str, Any], str]:
        """Gives results.json, and what pytest printed."""
        options = ["-n2", "--max-worker-restart=1000", "--live", "-q", "--junitxml=pytest.xml"]
        process = self.project.start_pytest(*options, device="auto")
        self.root, schedule, sampled = psutil.Process(process.pid), self._schedule(), 0
        with ThreadPoolExecutor(1) as reader, (self.box.folder / "log").open() as log:
            printed = reader.submit(process.communicate)
            try:
                while not printed.done():
                    time.sleep(0.02)
                    for event in map(json.loads, log):
                        if event["event"] == "start":
                            self.recent.append(event)
                            self.begun.add(event["case"])
                    due = [each for each in schedule if each[0] <= len(self.begun)]
                    for each in due:
                        if self._strike(each[1]):
                            schedule.remove(each)
                    if len(self.begun) * 20 // self.size.cases > sampled:
                        sampled += 1
                        self._sample(settled=sampled >= 4)
            finally:
                process.kill()
        results = self.project.report / "results.json"
        assert results.exists() and (self.project.root / "pytest.xml").exists(), printed.result()[0]
        return json.loads(results.read_text()), printed.result()[0]

    def _strike(self, fault: str) -> bool:
        """False if there is no victim just now."""
        event = self.rng.choice(self.recent)
        if event["card"] in self.box.bad:
            return False
        if fault in CARD_FAULTS:
            self.box.spoil(event["card"], fault)
        else:
            try:
                victim = self._victim(fault, psutil.Process(event["pid"]))
                if victim is None or self.root not in victim.parents():
                    return False
                victim.kill()
            except psutil.Error:
                return False
            self.recent = deque(
                [each for each in self.recent if each["pid"] != event["pid"]] or [event],
                self.recent.maxlen,
            )
        self.struck[f"card: {fault}" if fault in CARD_FAULTS else f"{fault} killed"] += 1
        return True

    def _victim(self, role: str, worker: psutil.Process) -> psutil.Process | None:
        if role == "xdist worker":
            return self.rng.choice(self._xdist_workers() or [None])
        line = [worker, *worker.parents()]
        alive = worker.status() != psutil.STATUS_ZOMBIE and self.root in line[3:]
        # Until its worker has followed it, a killed process is still in the line.
        if not alive or "ray" not in " ".join(line[2].cmdline()):
            return None
        return line[("worker", "warm parent", "actor").index(role)]

    def _xdist_workers(self) -> list[psutil.Process]:
        commands = {child: child.as_dict(["cmdline"])["cmdline"] for child in self.root.children()}
        return [child for child, words in commands.items() if "exec(eval(" in "".join(words or ())]

    def _sample(self, *, settled: bool) -> None:
        with suppress(psutil.Error):
            roles = {"front end": [self.root], "xdist worker": self._xdist_workers()}
            workers = [psutil.Process(pid) for pid in self._living_workers()]
            roles |= {"worker": workers, "actor": [w.parents()[1] for w in workers]}
            below = self.root.children(recursive=True)
            roles["Ray's servers"] = [p for p in below if p.name() in ("gcs_server", "raylet")]
            for role, processes in roles.items():
                if settled and processes:
                    self.memory[role].append(max(p.memory_info().rss for p in processes))

    def _living_workers(self) -> set[int]:
        return {event["pid"] for event in self.recent if psutil.pid_exists(event["pid"])}

    def violations(self, run: dict[str, Any]) -> Iterator[str]:
        cases = {case["id"].partition("::")[2]: case for case in run["cases"]}
        if sorted(cases) != sorted(self.names) or len(run["cases"]) != len(self.names):
            yield f"{len(run['cases'])} results for {len(self.names)} cases"
        yield from self._wrong_verdicts(cases)
        yield from self._pytest_differs(cases)
        yield from self._card_misuse(cases)
        quarantined = {e["device"] for e in run["events"] if e["kind"] in ("quarantine", "lost")}
        if quarantined != {f"npu:{self.physical.index(card)}" for card in self.box.bad}:
            yield f"{sorted(quarantined)} were given up, but {self.box.bad} are bad"
        if (missed := self.size.faults - self.struck.total() - self.planted.total()) > 0:
            yield f"{missed} faults found no victim"
        if len(self.memory) < 5:
            yield f"memory was measured only for {list(self.memory)}"
        for role, sizes in self.memory.items():
            if max(sizes) - sizes[0] > ALLOWED_GROWTH:
                yield f"the {role} grew from {sizes[0] >> 20} to {max(sizes) >> 20} MiB"
        wait_until(lambda: not self.project.processes(), seconds=30)

    def _wrong_verdicts(self, cases: dict[str, Any]) -> Iterator[str]:
        for name, case in cases.items():
            expected = {"sound": "passed", "hang": "hang"}.get(name.partition("_")[0], "crash")
            if case["status"] != expected:
                yield f"{name} is {case['status']}, not {expected}: {case['findings']}"

    def _pytest_differs(self, cases: dict[str, Any]) -> Iterator[str]:
        # For a killed xdist worker, pytest writes an empty element with no name.
        tests = ElementTree.parse(self.project.root / "pytest.xml").findall(".//testcase[@name]")
        bad = {"failure", "error", "skipped"}
        told = Counter((t.get("name"), bad.isdisjoint(child.tag for child in t)) for t in tests)
        meant = Counter((name, case["status"] == "passed") for name, case in cases.items())
        if told != meant:
            yield f"pytest also reports {list(told - meant)}, and lacks {list(meant - told)}"

    def _card_misuse(self, cases: dict[str, Any]) -> Iterator[str]:
        yield from (f"a card had a {event}" for event in self.box.events("overlap", "fork"))
        latest, ran_on = {}, defaultdict(set)
        for event in self.box.events("start", "end"):
            if event["event"] == "start":
                latest[event["card"]] = event["pid"], event["case"]
                ran_on[event["case"]].add(f"npu:{self.physical.index(event['card'])}")
            elif latest[event["card"]] != (event["pid"], event["case"]):
                yield f"{event['case']} shared card {event['card']} with {latest[event['card']]}"
        for name, case in cases.items():
            if case["status"] == "passed" and case["device"] not in ran_on[name]:
                yield f"{name} is reported on {case['device']}, but ran on {ran_on[name]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in vars(Size()).items():
        parser.add_argument(f"--{name}", type=int, default=default)
    size = Size(**vars(parser.parse_args()))
    with tempfile.TemporaryDirectory(prefix="chaos-") as folder:
        chaos = Chaos(size, Path(folder))
        chaos.project.env["PTO_HARNESS_CACHE"] = f"{folder}/cache"
        run, printed = chaos.run()
        violations = list(chaos.violations(run))
    attempts = [attempt for case in run["cases"] for attempt in case["attempts"]]
    print(size, f"took {run['seconds']:.0f} s")
    print("faults:", dict(chaos.struck + chaos.planted))
    print("results:", dict(Counter(case["status"] for case in run["cases"])))
    print("attempts:", dict(Counter(attempt["status"] for attempt in attempts)))
    for role, sizes in chaos.memory.items():
        print(f"{role}: {sizes[0] >> 20} MiB after a fifth, at most {max(sizes) >> 20} MiB later")
    print("\n".join([printed[-3000:], *violations[:40]]) if violations else "every check holds")
    sys.exit(1 if violations else 0)


if __name__ == "__main__":
    main()
