"""PyPTO without an NPU only pretends to run a kernel. That must never reach a comparison."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from harness.errors import CaseError
from harness.results import Finding, Kind, Status

_PRETENCE = Finding(
    kind=Kind.UNSUPPORTED,
    message="PyPTO did not launch on an NPU: its SIM mode and its verifier compute no output",
    hint='run it on an NPU, with no run_mode=SIM; tags=["npu-only"] skips it elsewhere',
)


@contextmanager
def refusing_pretence(*, on_card: bool) -> Iterator[None]:
    """Watches calls, since a function may import PyPTO late, or wrap its kernels in any way."""
    # PyPTO's Python calls DeviceInit on its way into SIM mode or the verifier, and nowhere else.
    refused = ("DeviceInit",) if on_card else ("DeviceInit", "LaunchKernelTorch")
    seen = []

    def watch(frame: FrameType, event: str, called: Any) -> None:
        entered = event == "c_call" and called.__name__ in refused
        if entered and frame.f_globals.get("__name__", "").startswith("pypto."):
            seen.append(called)
            raise CaseError(Status.UNSUPPORTED, _PRETENCE)

    earlier = sys.getprofile()
    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(earlier)
        if seen:  # even if the function caught it
            raise CaseError(Status.UNSUPPORTED, _PRETENCE)
