"""What the cube's ops share: packed operands, and matrices in NZ order.

An NZ matrix is a row of strips. A strip holds 32 bytes of each row (64 in L0C), one row after
another, and 16 rows of a strip are a fractal.
"""

from harness.results import Kind
from harness.sim.machine.core import Core
from harness.sim.machine.faults import FaultError
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import Array, Data, move
from harness.sim.ops.micro.units import BLOCK_BYTES
from harness.sim.types import UNSIGNED

ROWS = 16
FRACTAL_BYTES = ROWS * BLOCK_BYTES
ACC_BYTES = 2 * BLOCK_BYTES  # one row of a strip in L0C
BYTE = UNSIGNED[1]
WORD = UNSIGNED[8]  # NumPy copies short runs quickest in its widest type


def bits(packed: int, low: int, width: int = 1) -> int:
    return packed >> low & (1 << width) - 1


def ceil_div(value: int, unit: int) -> int:
    return -(-value // unit)


def check_unused(packed: int, low: int, width: int, fields: str) -> None:
    """ptoas packs fields without masking them, so one that does not fit spills over."""
    if bits(packed, low, width):
        message = f"has a negative or too large {fields}: it spills over in {packed % 2**64:#x}"
        raise FaultError(Kind.BAD_FIELD, message, "clamp the extent, or split the matrix")


def positive(name: str, value: int) -> int:
    if not value:
        hint = "skip the op when its tile is empty; a size too large for its field also wraps to 0"
        raise FaultError(Kind.BAD_FIELD, f"has {name} = 0", hint)
    return value


def read_strips(
    core: Core,
    source: Pointer,
    rows: int,
    strips: int,
    stride: int,
    *,
    width: int = BLOCK_BYTES,
    row_stride: int = 0,
) -> Data:
    """The bytes of a matrix, [rows, strips * width], from strips that start `stride` apart."""
    words = width // WORD.itemsize
    if row_stride in (0, width):
        data = core.memory.read(source, WORD, (strips, rows * words), (stride, WORD.itemsize))
    else:
        data = core.memory.read(
            source, WORD, (strips, rows, words), (stride, row_stride, WORD.itemsize)
        )
        data = data.reshape(2, -1)
    return regrouped(data, width).view(BYTE)


def write_strips(
    core: Core, target: Pointer, matrix: Data, stride: int, width: int = BLOCK_BYTES
) -> None:
    core.memory.write(target, regrouped(matrix.view(WORD), width), (stride, WORD.itemsize))


def regrouped(data: Data, width: int = BLOCK_BYTES) -> Data:
    """Rows as strips, or strips as rows: the transpose of a matrix of runs of `width` bytes."""

    def turn(array: Array) -> Array:
        return array.view(f"V{width}").mT.copy().view(array.dtype)

    return move(turn, data)


def swap(data: Data, first: int = -2, second: int = -1) -> Data:
    return move(lambda a: a.swapaxes(first, second), data)
