"""NumPy is the one form in which the harness holds data."""

import sys
from typing import Any

import ml_dtypes  # noqa: F401 (teaches NumPy the names "bfloat16", "float8_e4m3fn", ...)
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DType = np.dtype[Any]


def as_dtype(dtype: Any) -> DType:
    """From a name, a NumPy type or a torch dtype."""
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    found: DType = np.dtype(dtype)
    if dtype is None or not (found.kind in "biu" or is_float(found)):
        raise TypeError(f"a device holds no elements of type {dtype}")
    return found.newbyteorder("=")


def is_float(dtype: DType) -> bool:
    return "float" in dtype.name


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def as_array(value: Any) -> Array:
    """A C-contiguous copy of an array or a tensor."""
    if is_tensor(value):
        flat = value.detach().cpu().contiguous().reshape(-1).view(sys.modules["torch"].uint8)
        value = flat.numpy().view(as_dtype(value.dtype)).reshape(tuple(value.shape))
    array = np.asarray(value)
    return np.array(array, dtype=as_dtype(array.dtype), order="C")


def bits(array: Array) -> Array:
    """The same elements, seen as unsigned integers."""
    return array.view(f"u{array.itemsize}")


def describe(array: Array) -> str:
    return f"{array.dtype.name}{list(array.shape)}"
