"""Whose fault a failure is, the kernel's or the compiler's. docs/blame.md has the rules."""

from harness.blame.decision import (
    NotComparedError,
    can_blame,
    decide,
    of_a_valid_shape,
    second_opinion,
)
from harness.blame.kernel_launch import KernelLaunch
from harness.blame.recording import TileStep
from harness.blame.records import Blame
from harness.blame.tile_run import TileRun

__all__ = [
    "Blame",
    "KernelLaunch",
    "NotComparedError",
    "TileRun",
    "TileStep",
    "can_blame",
    "decide",
    "of_a_valid_shape",
    "second_opinion",
]
