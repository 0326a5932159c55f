"""The types of IR values, and how their elements are stored."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import ml_dtypes
import numpy as np

from harness.sim.unsupported import UnsupportedError

DType = np.dtype[Any]

FLOATS: dict[str, DType] = {
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "f8E4M3FN": np.dtype(ml_dtypes.float8_e4m3fn),
    "f8E4M3": np.dtype(ml_dtypes.float8_e4m3fn),
    "f8E5M2": np.dtype(ml_dtypes.float8_e5m2),
    "f8E8M0": np.dtype(ml_dtypes.float8_e8m0fnu),
}
# NumPy has no such formats, so an element is its bits. "x2" packs two numbers, the first low.
ENCODED: dict[str, DType] = {
    "hif8": np.dtype(np.uint8),
    "f4E1M2x2": np.dtype(np.uint8),
    "f4E2M1x2": np.dtype(np.uint8),
    "hif8x2": np.dtype(np.uint16),
    "bf16x2": np.dtype(np.uint32),
}
SPACES = ("gm", "ub", "l1", "l0a", "l0b", "l0c", "bt", "fb")  # that a pointer can name
UNSIGNED: dict[int, DType] = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


@dataclass(frozen=True)
class Type:
    kind: Literal[
        "int", "float", "encoded", "vreg", "vector", "mask", "ptr", "tile", "conv", "view", "other"
    ]
    text: str  # as the IR prints it
    element: str = ""  # of a scalar, register or pointer: "f32", "i8", "ui16", "index", "hif8"
    bits: int = 0  # of one element; of a mask, its granularity
    lanes: int = 0  # of a vreg, a mask or a builtin vector
    space: str = ""  # of a pointer, a tile or a view
    shape: tuple[int | None, ...] = ()  # of a tile or a view; None where it is given at run time

    # Of a tile
    valid: tuple[int | None, ...] = ()
    layout: str = (
        ""  # "nd" is row by row, "dn" column by column; "nz", "zn", "zz", "nn" are fractal
    )
    fractal: int = 0  # bytes
    pad: str = ""  # "null", "zero", "max" or "min"
    compact: int = 0

    @cached_property
    def dtype(self) -> DType:
        """How one element is stored. Signless integers count as signed."""
        stored = FLOATS.get(self.element) or ENCODED.get(self.element)
        if stored:
            return stored
        if self.is_integer and self.size in UNSIGNED:
            return np.dtype(f"{'u' if self.element[0] == 'u' else 'i'}{self.size}")
        raise UnsupportedError(f"type {self.text}")

    @property
    def size(self) -> int:
        """Bytes in one element."""
        if not self.bits:
            raise UnsupportedError(f"type {self.text}")
        return (self.bits + 7) // 8

    @property
    def is_float(self) -> bool:
        return self.element in FLOATS

    @property
    def is_integer(self) -> bool:
        return self.element.startswith(("i", "si", "ui"))
