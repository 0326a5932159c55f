"""Guarded buffers as torch tensors, on the CPU or on an NPU."""

from collections.abc import Sequence
from typing import Any

import torch

from harness.devices.guarded import Guarded
from harness.devices.protocol import DeviceArgument


class Tensors:
    """`args` are views into whole images, so that a stray access lands in a guard band."""

    def __init__(self, args: Sequence[DeviceArgument], device: str) -> None:
        buffers = dict.fromkeys(arg for arg in args if isinstance(arg, Guarded))
        self._images = {buffer: torch.from_numpy(buffer.image).to(device) for buffer in buffers}
        self._args = args

    @property
    def args(self) -> list[Any]:
        return [self._view(arg) if isinstance(arg, Guarded) else arg for arg in self._args]

    @property
    def addresses(self) -> list[int | float]:
        """The same for a compiled kernel, whose element types torch need not know."""
        return [
            self._images[arg].data_ptr() + arg.offset if isinstance(arg, Guarded) else arg
            for arg in self._args
        ]

    def _view(self, buffer: Guarded) -> Any:
        data = buffer.initial
        inside = self._images[buffer][buffer.offset : buffer.offset + data.nbytes]
        return inside.view(getattr(torch, data.dtype.name)).view(data.shape)

    def download(self) -> None:
        for buffer, image in self._images.items():
            buffer.image[:] = image.cpu().numpy()
