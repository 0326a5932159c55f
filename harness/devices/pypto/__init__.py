"""PyPTO's kernels: catch their calls, compile them with PyPTO, and simulate what it produced.

Importing this imports neither torch nor PyPTO.
"""

from harness.devices.pypto.calls import ARCH, Call, Graph, TensorArgument, traced_in_this_process
from harness.devices.pypto.hooks import (
    catching,
    is_installed,
    is_kernel,
    on_a_card,
    print_its_errors,
    unwrapped,
)

__all__ = [
    "ARCH",
    "Call",
    "Graph",
    "TensorArgument",
    "catching",
    "is_installed",
    "is_kernel",
    "on_a_card",
    "print_its_errors",
    "traced_in_this_process",
    "unwrapped",
]
