"""NumPy is the one form in which the harness holds data."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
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


def element_type(dtype: Any) -> DType:
    """Of any torch dtype."""
    try:
        return as_dtype(dtype)
    except TypeError:  # complex and packed types
        return np.dtype(f"V{dtype.itemsize}")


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


def read_array(
    path: str | os.PathLike[str], dtype: Any = None, shape: int | Sequence[int] = -1
) -> Array:
    """A `.npy` file, or with `dtype` any file of raw little-endian elements, as `tofile` writes.

    A relative path starts at the project's root.
    """
    file = Path(path)
    if file.suffix.lower() == ".npy":
        stored = np.load(file, allow_pickle=False)
        if stored.dtype.type is np.void and dtype is not None:  # how NumPy saves bfloat16 and fp8
            stored = stored.view(as_dtype(dtype))
        if stored.dtype.type is np.void or (dtype and as_dtype(dtype) != as_dtype(stored.dtype)):
            raise TypeError(f"{file} holds {stored.dtype}; give the dtype that it was saved with")
        array, shape = as_array(stored), stored.shape if shape == -1 else shape
    elif dtype is None:
        raise TypeError(f"{file} is raw data, so it needs a dtype")
    elif (size := file.stat().st_size) % as_dtype(dtype).itemsize:
        raise ValueError(f"{file} has {size:,} bytes, which is no whole number of {dtype}")
    else:
        array = np.fromfile(file, as_dtype(dtype))
    try:
        return array.reshape(shape)
    except ValueError:
        raise ValueError(f"{file} holds {describe(array)}, which is not of shape {shape}") from None


def bits(array: Array) -> Array:
    """The same elements, seen as unsigned integers."""
    return array.view(f"u{array.itemsize}")


def describe(array: Array) -> str:
    return f"{array.dtype.name}{list(array.shape)}"
