"""`printf`. A print orders nothing and its reads are not checked, so it changes no verdict."""

import re
from collections.abc import Callable

import numpy as np

from harness.sim.definitions import Run, op
from harness.sim.ir import Op
from harness.sim.machine import printout
from harness.sim.machine.core import Core
from harness.sim.machine.peeking import peek
from harness.sim.machine.values import Scalar, Undefined, as_scalar
from harness.sim.ops.common.shape_checks import on_extent

_CONVERSION = re.compile(r"%([-+ #0]*)(\d*)(\.\d*)?([hlLzjt]*)([a-zA-Z%])")


def show(core: Core, text: Callable[[], str]) -> None:
    # The check of valid shapes, and the run that traces races, repeat the kernel.
    repeated = on_extent.get(None) or core.launch.races.marked
    target = printout.current.get()
    if target and not (repeated or target.full):
        target.write(core.id.name, text())


def formatted(pattern: str, value: Scalar | None) -> str:
    """As C's `printf`. An undefined value is a question mark."""

    def convert(found: re.Match[str]) -> str:
        flags, width, precision, length, letter = found.groups("")
        if letter == "%":
            return "%"
        if value is None:
            return found[0]
        if type(value) is Undefined:
            return f"%{flags}{width}s" % "?"
        if isinstance(value, int) and letter in "diouxX":
            number = value if letter in "di" else value % (1 << (64 if length else 32))
            return f"%{flags}{width}{precision}{letter}" % int(number)
        if letter in "eEfFgG":
            return f"%{flags}{width}{precision}{letter}" % float(value)
        return f"%{flags}{width}s" % str(value)

    return _CONVERSION.sub(convert, pattern)


@op("pto.print", varying="all", batch=False, variants="shown with the result")
def print_scalar(op: Op) -> Run:
    pattern = op.attributes["format"]
    unsigned = op.inputs and (op.operands[0].element[0] == "u" or op.attributes.get("unsigned"))

    def run(core: Core, value: Scalar | None = None) -> None:
        if unsigned and isinstance(value, int):
            value %= 1 << op.operands[0].bits
        show(core, lambda: formatted(pattern, value))

    return run


# ptoas makes PIPE_V wait for a tile that is printed.
@op("harness.print_element", pipe="V", batch=False)
def print_element(op: Op) -> Run:
    """Of a `tprint` that ptoas has made into loops."""
    pattern, dtype = op.attributes["format"], op.attributes["type"].dtype

    def run(core: Core, address: int, index: int) -> None:
        where = np.array([address + index * dtype.itemsize])
        element = peek(core.pointer("ub", 0).memory, where, dtype)
        show(core, lambda: formatted(pattern, as_scalar(element)))

    return run


@op("harness.print_line_end", pipe="V", batch=False)
def print_line_end(op: Op) -> Run:
    return lambda core: show(core, lambda: "\n")
