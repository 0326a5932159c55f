"""One call of a PyPTO kernel, and the compiled graph that it runs."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import json, structs

from harness import sim
from harness.catalog.arrays import DType
from harness.program_texts import ProgramText
from harness.results import Finding, Kind

ARCH = "a3"  # PyPTO compiles for the card that it finds, and for this one if it finds none
traced_in_this_process = threading.Event()  # PyPTO then keeps options, and perhaps half a function


class TensorArgument(NamedTuple):
    name: str  # of the kernel's parameter
    address: int
    dtype: DType
    shape: tuple[int, ...]


class CompiledFunction(NamedTuple):
    name: str
    parameters: tuple[str, ...]  # the tensors alone. All others are compiled in.
    place: str  # where the kernel is written
    digest: str
    text: str  # what PyPTO produced, for the simulator


@dataclass(frozen=True)
class Graph:
    """A compiled function, for tensors of these shapes."""

    function: CompiledFunction
    shapes: tuple[tuple[int, ...], ...]

    @property
    def digest(self) -> str:
        return self.function.digest

    @property
    def text(self) -> ProgramText:
        """The C++ of its leaves and loops, without the comments, which name paths and hashes."""
        from harness.sim.program.pypto.output import Output

        output = json.decode(self.function.text, type=Output)
        parts = [*(text for _, text in sorted(output.leaves.items())), output.control_flow]
        lines = [line for part in parts for line in part.splitlines()]
        code = [line for line in lines if not line.lstrip().startswith(("//", "/*"))]
        return ProgramText("c++", "\n".join(code))

    def run(
        self, args: Sequence[Any], arch: str, listener: sim.Listener | None = None
    ) -> sim.Outcome:
        """`args` has a `sim.Buffer` or a `sim.Inside` for each tensor. `arch` is the device's."""
        if arch != ARCH:
            return sim.Outcome(findings=(self._other_architecture(arch),), completed=False)
        from harness.sim.graphs import run_graph

        outcome = run_graph(
            _loaded(self.function.text), args, shapes=self.shapes, listener=listener
        )
        return replace(outcome, findings=tuple(map(self._placed, outcome.findings)))

    def _placed(self, finding: Finding) -> Finding:
        return structs.replace(finding, source=in_project(finding.source) or self.function.place)

    def _other_architecture(self, arch: str) -> Finding:
        return Finding(
            kind=Kind.UNSUPPORTED,
            message=(
                f"{self.function.name} is a PyPTO kernel, and those are simulated only for {ARCH}, "
                f"but the run simulates {arch}"
            ),
            hint=f"pass --arch {ARCH}",
            source=self.function.place,
        )


@dataclass(frozen=True, kw_only=True)
class Call:
    name: str
    tensors: tuple[TensorArgument, ...]
    on_host: bool  # it has CPU tensors, and PyPTO would take them
    compile: Callable[[], Graph]  # raises `CaseError`


def level_on(arch: str) -> str:
    """At which level a simulated device runs PyPTO's kernels. Empty if it cannot run them."""
    return "tile" if arch == ARCH else ""


def in_project(places: str) -> str:
    """A worker's working folder is the project's root."""
    return places.replace(f"{Path.cwd()}/", "")


@lru_cache(maxsize=16)
def _loaded(text: str) -> Any:
    from harness.sim.graphs import load_graph

    return load_graph(text)
