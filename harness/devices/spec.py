"""Which devices a run asks for. Naming a device touches none."""

import os
import re
from dataclasses import dataclass
from typing import Literal

from harness.devices import cann, discovery
from harness.errors import UsageError
from harness.results import DEFAULT_ARCH

MAX_DEVICES = 256
_FORMS = "auto, sim:N, or NPU numbers such as 0-7 or 0,2-4"


@dataclass(frozen=True, kw_only=True)
class DeviceSpec:
    kind: Literal["sim", "npu"]
    index: int  # of an NPU, the number that ASCEND_RT_VISIBLE_DEVICES takes
    arch: str
    host: str = ""  # only on a cluster
    npu: discovery.Npu | None = None  # its other numbers

    @classmethod
    def of(cls, npu: discovery.Npu, arch: str) -> "DeviceSpec":
        return cls(kind="npu", index=npu.logical, arch=arch, npu=npu)

    @property
    def name(self) -> str:
        return f"{self.host}/{self.kind}:{self.index}".removeprefix("/")

    @property
    def simulated(self) -> bool:
        return self.kind == "sim"


SIMULATOR = DeviceSpec(kind="sim", index=0, arch=DEFAULT_ARCH)


@dataclass(frozen=True)
class DeviceRequest:
    """A parsed `--device`. With neither `simulated` nor `npus`, it is `auto`."""

    simulated: int = 0
    npus: tuple[int, ...] = ()
    ignores_npus: bool = False  # `auto` means the simulator, also on a machine with NPUs

    @property
    def auto(self) -> bool:
        return not self.simulated and not self.npus

    def resolve(self, arch: str | None = None) -> list[DeviceSpec]:
        """This host's devices. NPUs that are present or asked for never give way to simulation."""
        npus = [] if self.simulated or self.ignores_npus else discovery.granted_npus(self.npus)
        if npus:
            found = discovery.architecture(npus, arch)
            cann.require_runtime()
            return [DeviceSpec.of(npu, found) for npu in npus]
        count = self.simulated or cores()
        return [
            DeviceSpec(kind="sim", index=index, arch=arch or DEFAULT_ARCH) for index in range(count)
        ]


def cores() -> int:
    return len(os.sched_getaffinity(0))


def parse_devices(text: str) -> DeviceRequest:
    plain = re.sub(r"\s*([-,:])\s*", r"\1", text.strip().lower())
    try:
        if plain == "auto":
            return DeviceRequest()
        if found := re.fullmatch(r"sim(?::([0-9]{1,9}))?", plain):
            count = int(found[1] or cores())
            if not 1 <= count <= MAX_DEVICES:
                raise ValueError(f"the count must be between 1 and {MAX_DEVICES}")
            return DeviceRequest(simulated=count)
        return DeviceRequest(npus=discovery.parse_numbers(plain.replace("npu:", "")))
    except ValueError as error:
        raise UsageError(f"--device {text!r}: {error}. It takes {_FORMS}") from None
