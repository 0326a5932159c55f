"""Holds what the user has given against the parameters of one kernel."""

from math import prod

from harness.catalog.arrays import Array, describe, read_array
from harness.catalog.launch import MAX_BYTES, MAX_GRID
from harness.check.kernels.choosing import BLOCK_OF_PYPTO
from harness.check.kernels.reading import Kernel
from harness.check.settings import Settings
from harness.errors import CaseError
from harness.execute.signature import fits_integer, holds
from harness.results import Finding, Kind, Status


def refusal(kernel: Kernel, message: str, hint: str = "") -> CaseError:
    finding = Finding(kind=Kind.BAD_CASE, message=message, hint=hint, source=kernel.place)
    return CaseError(Status.FAILED, finding)


def check_scalars(kernel: Kernel, settings: Settings) -> None:
    for name, held in kernel.types.items():
        value = settings.scalars.get(name, 0)
        if held.kind == "int" and not fits_integer(value, held.bits):
            raise refusal(kernel, f"--scalar {name}={value}: it does not fit an {held.text}")
    if (settings.grid or 1) > MAX_GRID:
        raise refusal(kernel, f"--grid {settings.grid}: the limit is {MAX_GRID}")
    index = next(iter(BLOCK_OF_PYPTO))
    if (settings.grid or 1) > 1 and index in kernel.names:
        message = f"--grid {settings.grid}: all blocks would get the same %{index}"
        raise refusal(kernel, message, f"check one block at a time, with --scalar {index}=N")


def read_inputs(kernel: Kernel, settings: Settings) -> dict[str, Array]:
    inputs = {}
    for name, held in kernel.types.items():
        if held.kind != "ptr" or (path := settings.inputs.get(name)) is None:
            continue
        try:
            if path.stat().st_size > MAX_BYTES:
                raise ValueError(f"the limit is {MAX_BYTES:,} bytes")
            # NumPy saves the types that it lacks without their names.
            is_named = path.suffix.lower() == ".npy" and held.dtype.isbuiltin == 1
            data = read_array(path, None if is_named else held.dtype)
            if not data.size or not holds(held.element, data.dtype):
                raise TypeError(f"{path} holds {describe(data)}, but %{name} is a {held.text}")
            if prod(settings.shapes.get(name, data.shape)) != data.size:
                raise ValueError(f"{path} holds {describe(data)}, which --shape does not fit")
        except (OSError, TypeError, ValueError, EOFError) as error:
            raise refusal(kernel, f"--input {name}: {error}") from None
        inputs[name] = data.reshape(data.shape or 1).view(held.dtype)
    return inputs
