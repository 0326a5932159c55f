"""What a worker needs of a device."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from harness.catalog.arrays import Array
from harness.devices.guarded import Guarded
from harness.program_texts import ProgramText
from harness.results import Cost, Finding

if TYPE_CHECKING:
    from harness.compiler.source import Source

DeviceArgument = Guarded | int | float
Compiling = Callable[[], AbstractContextManager[None]]  # to enter around a compile in a launch


@dataclass(frozen=True, kw_only=True)
class Execution:
    findings: tuple[Finding, ...] = ()
    completed: bool = True  # if not, the buffers are not worth comparing
    kernel_seconds: float | None = None  # hardware only
    tiles: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # by output name
    undefined: Mapping[str, Array] = field(default_factory=dict)  # simulated only: marks bytes
    # Of a store that ended the run: how many of its elements lie before its buffer, and after it.
    overrun: tuple[int, int] | None = None
    cost: Cost | None = None  # simulated only
    level: str = ""  # at which PyPTO's kernels were simulated
    program: str = ""  # a digest of those that a callable kernel has called
    texts: tuple[ProgramText, ...] = ()  # of those programs


class Program(Protocol):
    """A kernel that is ready for one kind of device."""

    @property
    def digest(self) -> str: ...

    def launch(self, args: Sequence[DeviceArgument], grid: int, timeout: float) -> Execution:
        """Run it on the open device, and leave what it wrote in each buffer's `image`."""


class Device(Protocol):
    def build(self, source: "Source", kernel: Any) -> Program:
        """Compile, on the CPU alone and by way of the cache. Raises `CaseError`."""

    def adopt(self, function: Callable[..., Any], compiling: Compiling) -> Program:
        """Wrap a callable kernel, which fills torch tensors in place."""

    def open(self) -> dict[str, str]:
        """Take the device into use, and give its software's versions. Raises if it cannot."""

    def probe(self) -> None:
        """Run the canary. Raises unless the open device computes rightly."""
