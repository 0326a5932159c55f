"""PyPTO's kernels: catch their calls, compile them with PyPTO, and simulate what it produced.

Importing this imports neither torch nor PyPTO.
"""

from harness.devices.pypto.calls import ARCH, Call, Graph, TensorArgument
from harness.devices.pypto.hooks import (
    catching,
    has_state,
    is_installed,
    is_kernel,
    on_a_card,
    once_imported,
    redirect_its_logs,
    unwrapped,
)

__all__ = [
    "ARCH",
    "Call",
    "Graph",
    "TensorArgument",
    "catching",
    "has_state",
    "is_installed",
    "is_kernel",
    "on_a_card",
    "once_imported",
    "redirect_its_logs",
    "unwrapped",
]
