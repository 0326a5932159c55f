"""An Ascend NPU as a device. `card.py` holds all that only an NPU can run."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.compiler.native import Library
from harness.compiler.source import Source, canonical_arch
from harness.devices import cann
from harness.devices.discovery import architecture_of
from harness.devices.protocol import Compiling, DeviceArgument, Execution, Program
from harness.devices.pypto import on_a_card
from harness.devices.spec import DeviceSpec
from harness.errors import CaseError
from harness.results import Finding, Kind, Status

if TYPE_CHECKING:
    from harness.devices.card import Card


class NpuDevice:
    def __init__(self, spec: DeviceSpec) -> None:
        self._spec = spec
        self._cann = cann.version()
        self._card: Card | None = None

    @property
    def card(self) -> "Card":
        assert self._card is not None, "the device is not open"
        return self._card

    def build(self, source: Source, kernel: Any) -> Program:
        if canonical_arch(source.arch) != self._spec.arch:
            raise CaseError(Status.UNSUPPORTED, _other_architecture(source, self._spec.arch))
        library = Library(source, kernel, self._cann)
        if (path := library.find()) is None:
            if self._card is not None:  # the runtime does not survive a fork
                raise CaseError(Status.COMPILE_ERROR, _not_built(source))
            path = library.build()
        return _Compiled(self, library, path)

    def adopt(self, function: Callable[..., Any], compiling: Compiling) -> Program:
        return _Function(self, function, compiling)

    def open(self) -> dict[str, str]:
        from harness.devices.card import Card

        card = self._card = Card()
        if architecture_of(card.name) not in (self._spec.arch, None):
            raise RuntimeError(f"it is an {card.name}, which is not {self._spec.arch}")
        return {"CANN": self._cann, "driver": cann.driver_version(), **card.software}

    def probe(self) -> None:
        self.card.probe()


@dataclass(frozen=True)
class _Compiled:
    device: NpuDevice
    library: Library
    path: Path

    @property
    def digest(self) -> str:
        return self.path.stem

    def launch(self, args: Sequence[DeviceArgument], grid: int, timeout: float) -> Execution:
        card, function = self.device.card, self.library.load(self.path)
        return card.run(args, timeout, lambda held: function(grid, card.stream(), *held.addresses))


@dataclass(frozen=True)
class _Function:
    device: NpuDevice
    function: Callable[..., Any]
    compiling: Compiling
    digest: str = ""  # nothing tells what a function will do

    def launch(self, args: Sequence[DeviceArgument], grid: int, timeout: float) -> Execution:
        compiles = []  # the seconds of each

        @contextmanager
        def compiling() -> Iterator[None]:
            start = time.perf_counter()
            with self.compiling():
                yield
            compiles.append(time.perf_counter() - start)

        with on_a_card(compiling):
            execution = self.device.card.run(args, timeout, lambda held: self.function(*held.args))
        if execution.kernel_seconds is None:
            return execution
        return replace(execution, kernel_seconds=execution.kernel_seconds - sum(compiles))


def _other_architecture(source: Source, arch: str) -> Finding:
    return Finding(
        kind=Kind.UNSUPPORTED,
        message=f"{source.entry} has target {source.arch}, but the NPUs are {arch}",
        hint="give the case an `arch` parameter and trace the kernel for it, or skip() there",
        source=source.place,
    )


def _not_built(source: Source) -> Finding:
    return Finding(
        kind=Kind.COMPILE_ERROR,
        message=f"{source.entry} is not the kernel that was compiled before the card was taken",
        hint="a case must trace the same IR each time; was a file edited or the cache emptied?",
        source=source.place,
    )
