"""A regression harness for PTO kernels. These names are all that a case file needs."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness.catalog.arrays import read_array
    from harness.catalog.case import case, skip
    from harness.catalog.data import edge_sizes, hostile, positions, seeded
    from harness.catalog.launch import Generated, InOut, Launch, Out, PtoFile, Scratch
    from harness.catalog.pypto_kernel import PyptoKernel
    from harness.catalog.tolerance import Close, Ulps

__all__ = [
    "Close",
    "Generated",
    "InOut",
    "Launch",
    "Out",
    "PtoFile",
    "PyptoKernel",
    "Scratch",
    "Ulps",
    "case",
    "edge_sizes",
    "hostile",
    "positions",
    "read_array",
    "seeded",
    "skip",
]


def __getattr__(name: str) -> object:
    # On demand, so that the front ends and the Ray actors start without NumPy.
    if name in __all__:
        for module in ("case", "launch", "tolerance", "data", "arrays", "pypto_kernel"):
            if found := getattr(import_module(f"harness.catalog.{module}"), name, None):
                return found
    raise AttributeError(f"module 'harness' has no attribute {name!r}")
