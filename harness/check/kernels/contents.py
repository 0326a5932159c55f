"""What a buffer holds at the start: as an array, as words for a report, and as code for a case."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from harness.catalog.arrays import Array, DType, is_float
from harness.catalog.data import seeded

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Seeded:
    seed: tuple[int, int]  # the user's, and the buffer's position
    signed: bool

    def array(self, shape: Shape, dtype: DType) -> Array:
        return seeded(self.seed, shape, dtype, signed=self.signed)

    def code(self, shape: Shape, dtype: DType) -> str:
        sign = "" if self.signed else ", signed=False"
        return f'seeded({self.seed}, {shape}, "{dtype}"{sign})'

    def words(self, dtype: DType) -> str:
        is_positive = not self.signed and (is_float(dtype) or dtype.kind == "i")
        return "seeded positive values" if is_positive else "seeded values"


@dataclass(frozen=True)
class Indexes:
    """`period` numbers from `first` on, again and again."""

    first: int
    period: int
    LONGEST: ClassVar[int] = 1 << 16

    def at(self, index: int) -> int:
        return self.first + index % self.period

    def array(self, shape: Shape, dtype: DType) -> Array:
        return np.resize(np.arange(self.first, self.first + self.period, dtype=dtype), shape)

    def code(self, shape: Shape, dtype: DType) -> str:
        numbers = f'np.arange({self.first}, {self.first + self.period}, dtype="{dtype}")'
        return f"np.resize({numbers}, {shape})"

    def words(self, dtype: DType) -> str:
        if self.period == 1:
            return f"all {self.first}"
        if self.period == self.LONGEST:
            return f"the indexes {self.first}, {self.first + 1}, ..."
        return f"the indexes {self.first} to {self.first + self.period - 1}, repeated"


@dataclass(frozen=True, eq=False)
class FromFile:
    path: Path
    data: Array

    def array(self, shape: Shape, dtype: DType) -> Array:
        return self.data.reshape(shape)

    def words(self, dtype: DType) -> str:
        return f"from {self.path.name}"


Contents = Seeded | Indexes | FromFile
