"""What the fixpipe does to an accumulator's values on their way out: ReLU, scale, conversion.

The parameters of a column are 64 bits (Ascend C's Fixpipe): a float32 scale whose low 13 bits do
not count, a shift that bit 36 turns on, an offset in bits 45:37, and in bit 46 whether bytes are
signed.
"""

from dataclasses import dataclass

import numpy as np

from harness.sim.machine.core import Core
from harness.sim.machine.memory import Pointer
from harness.sim.machine.values import Array, Data, merge, unsigned
from harness.sim.ops.common import formats
from harness.sim.types import UNSIGNED
from harness.sim.unsupported import UnsupportedError

Parameters = int | Pointer | None  # one set for all columns, or a table with a set for each
SIGNED_BIT = 46
_SHIFT_BIT, _OFFSET_BIT = 36, 37
_SCALE_MASK = 0xFFFFE000
_BYTES = ("i8", "si8", "ui8")
_INTEGERS = ("i32", "si32")
# From an accumulator of floats, and from one of integers.
_PLAIN = (("f32", "f16", "bf16"), _INTEGERS)
_SCALED = {
    "a3": (_BYTES, (*_BYTES, "f16")),
    "a5": ((*_BYTES, "f32", "f16", "bf16", "f8E4M3FN", "hif8"), (*_BYTES, "f16", "bf16")),
}


@dataclass(frozen=True, kw_only=True)
class Conversion:
    arch: str
    source: str  # elements, as in `Type`
    result: str
    scaled: bool = False
    relu: str = "no_relu"

    def __post_init__(self) -> None:
        results = _SCALED[self.arch] if self.scaled else _PLAIN
        if self.result not in results[self.source in _INTEGERS]:
            how = "with" if self.scaled else "without"
            raise UnsupportedError(f"from {self.source} to {self.result} {how} quantisation")
        if self.relu not in ("no_relu", "normal_relu"):
            raise UnsupportedError(f"with {self.relu}")

    def apply(self, core: Core, data: Data, parameters: Parameters) -> Data:
        """Gives the result's bits."""
        values, origins = data.values, data.origins
        if self.relu != "no_relu":
            values = np.where(values < 0, 0, values)
        if parameters is not None:
            words = _words(core, parameters, values.shape[-1])
            values, origins = self._scaled(values, words), merge(origins, words.origins)
        if self.result in formats.BY_ELEMENT:
            values = formats.encode(values, formats.BY_ELEMENT[self.result])
        return Data.of(values, origins)

    def _scaled(self, values: Array, words: Data) -> Array:
        known = np.where(words.shadow == 0, words.values, 0)
        if (known >> _SHIFT_BIT & 1).any():
            raise UnsupportedError("with a shift among its quantisation parameters")
        scales = (known & _SCALE_MASK).astype(np.uint32).view(np.float32)
        offsets = ((known >> _OFFSET_BIT & 0x1FF).astype(np.int32) ^ 256) - 256
        if self.relu != "no_relu" and ((scales < 0).any() or offsets.any()):
            # Only then would it matter whether ReLU comes first or last.
            raise UnsupportedError("with ReLU and a negative scale or an offset")
        scaled: Array = values.astype(np.float32) * scales
        if self.result not in _BYTES:
            return scaled
        lowest = np.where(known >> SIGNED_BIT & 1, -128, 0)
        nine_bits = np.rint(np.nan_to_num(scaled)).clip(-256, 255).astype(np.int32)
        saturated: Array = np.clip(nine_bits + offsets, lowest, lowest + 255)
        return saturated.astype(np.uint8)


def _words(core: Core, parameters: int | Pointer, columns: int) -> Data:
    if isinstance(parameters, Pointer):
        core.align(parameters, 128)
        return core.memory.read(parameters, UNSIGNED[8], (1, columns))
    return Data(np.array([unsigned(parameters, 64)], np.uint64))
