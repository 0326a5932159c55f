"""The guarded buffers of one case, as they pass from launch to launch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from harness.catalog.arrays import Array
from harness.catalog.launch import Argument, Launch, Operand
from harness.catalog.tolerance import Exact
from harness.devices.guarded import Guarded, guard
from harness.devices.protocol import DeviceArgument, Execution


class CaseBuffers:
    """An object that is passed twice, to one launch or to several, is one buffer."""

    def __init__(self, last: Launch, expected: Mapping[str, Array]) -> None:
        """`expected` only chooses a poison for each output that cannot pass for it."""
        self._tolerances, self._expected = last.tolerances, expected
        self._written: dict[Operand, Guarded] = {}  # no launch may change an input
        self._made = 0

    def arguments(self, args: Sequence[Argument]) -> list[DeviceArgument]:
        """For the next launch."""
        operands = dict.fromkeys(arg for arg in args if isinstance(arg, Operand))
        buffers = {each: self._written.get(each) or self._guard(each) for each in operands}
        return [buffers[arg] if isinstance(arg, Operand) else arg for arg in args]

    def keep(self, args: Sequence[DeviceArgument], execution: Execution) -> None:
        """Take in what a launch has left."""
        for buffer in buffers_among(args):
            if buffer.operand.role == "in":
                continue
            buffer.restore_bands()  # or the next launch would be blamed for this one's overrun
            undefined = undefined_bytes(buffer, execution)
            self._written[buffer.operand] = replace(buffer, undefined=undefined)

    def _guard(self, operand: Operand) -> Guarded:
        tolerance = self._tolerances.get(operand.name, Exact())
        expected = self._expected.get(operand.name) if operand.is_output else None
        self._made += 1
        return guard(operand, self._made - 1, expected, tolerance)


def buffers_among(args: Sequence[DeviceArgument]) -> list[Guarded]:
    return [arg for arg in dict.fromkeys(args) if isinstance(arg, Guarded)]


def undefined_bytes(buffer: Guarded, execution: Execution) -> Array:
    """None are marked on a device that cannot tell. There the poison stays in them."""
    return execution.undefined.get(buffer.operand.name, np.zeros(buffer.data.nbytes, bool))
