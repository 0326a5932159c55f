"""Every call into torch-npu. Importing this loads CANN, so only a pinned worker does."""

import ctypes
import math
import time
from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch_npu

from harness.catalog.arrays import Array
from harness.devices import error_codes
from harness.devices.protocol import DeviceArgument, Execution
from harness.devices.tensors import Tensors
from harness.results import Finding, Kind

_PINNED = "npu:0"  # the only one that this process sees
_CANARY_SECONDS = 20.0  # within the supervisor's deadline for it
_LONGEST_MS = 2**31 - 1


class Card:
    def __init__(self) -> None:
        if (count := torch_npu.npu.device_count()) != 1:
            raise RuntimeError(f"torch-npu sees {count} NPUs where it should see this one alone")
        try:
            torch_npu.npu.set_device(0)
        except RuntimeError as error:
            raise RuntimeError(error_codes.decode(str(error)).message) from None
        self.name: str = torch_npu.npu.get_device_name(0)
        self.software = {"torch-npu": str(torch_npu.__version__), "torch": str(torch.__version__)}
        self._rng = np.random.default_rng()  # so that what an earlier canary left cannot pass

    def stream(self) -> int:
        """Ask just before each raw launch: it sends off the ops that torch-npu has queued."""
        return int(torch_npu.npu.current_stream().npu_stream)

    def run(
        self, args: Sequence[DeviceArgument], timeout: float, call: Callable[[Tensors], object]
    ) -> Execution:
        calling = False
        try:
            held = Tensors(args, _PINNED)
            self._limit(timeout)
            start, calling = time.perf_counter(), True
            call(held)
            calling = False
            torch_npu.npu.synchronize()
            seconds = time.perf_counter() - start
            held.download()
        except RuntimeError as error:
            if calling and error_codes.code_in(str(error)) is None:
                raise  # the function's own
            return Execution(findings=(error_codes.decode(str(error)),), completed=False)
        return Execution(findings=self._aftermath(), kernel_seconds=seconds)

    def probe(self) -> None:
        """Copies, the vector cores and the cube cores, by the vendor's own ops: a broken
        toolchain must not get a card quarantined."""
        try:
            self._limit(_CANARY_SECONDS)
            self._add(1 << 18)
            a, b = self._rng.integers(-2, 3, (2, 128, 128)).astype("float32")  # exact in float16
            _expect("a matrix product", _up(a.astype("float16")) @ _up(b.astype("float16")), a @ b)
        except RuntimeError as error:
            raise RuntimeError(error_codes.decode(str(error)).message) from None

    def _aftermath(self) -> tuple[Finding, ...]:
        """A sync can succeed in a broken context. Found now, that is not the next case's fault."""
        try:
            self._add(64)
        except RuntimeError as error:
            cause = error_codes.decode(str(error))
            message = f"the card failed a simple sum right after the kernel: {cause.message}"
            return (Finding(kind=Kind.DEVICE_ERROR, message=message, detail=cause.detail),)
        return ()

    def _add(self, count: int) -> None:
        a, b = self._rng.integers(0, 1 << 20, (2, count)).astype("float32")
        _expect("a sum", _up(a) + _up(b), a + b)

    def _limit(self, seconds: float) -> None:
        milliseconds = min(max(round(seconds * 1000), 1), _LONGEST_MS)  # 0 would be no limit
        if hasattr(torch_npu.npu, "set_op_timeout_ms"):
            torch_npu.npu.set_op_timeout_ms(milliseconds)
            return
        # torch-npu 2.7.1 and 2.8.0 lack it. They have loaded CANN's library, which takes seconds.
        set_timeout = ctypes.CDLL("libascendcl.so").aclrtSetOpExecuteTimeOut
        if code := set_timeout(math.ceil(milliseconds / 1000)):
            raise RuntimeError(f"aclrtSetOpExecuteTimeOut failed, error code is {code}")


def _up(array: Array) -> torch.Tensor:
    return torch.from_numpy(array).to(_PINNED)


def _expect(what: str, computed: torch.Tensor, expected: Array) -> None:
    if wrong := np.count_nonzero(computed.cpu().numpy() != expected):
        raise RuntimeError(f"{what} is wrong in {wrong:,} of {expected.size:,} elements")
