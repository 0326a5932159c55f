"""One tile load or store, between a window of a tensor and a larger tile."""

import math

import numpy as np

from cases._data import block, finite_pad_value, numpy_type, pad_value, pasted, round_up
from cases._ops import Source, Window, apply, result
from harness import positions


def window_and_tile(dtype, layout, size, room, written=False):
    """A window of a tensor that is larger on every axis, and a tile for windows up to `room`."""
    at = tuple(axis % 2 for axis in range(1, len(size) + 1))
    tensor = positions([n + 1 for n in room], numpy_type(dtype))
    window = Window(tensor, at, size, dtype, layout, tuple(range(len(size))[-2:]), written)
    along = room[-1] if layout == "nd" else room[-2]
    shape = math.prod(room) // along + 1, round_up(along, block(dtype)) + block(dtype)
    return window, {"shape": shape if layout == "nd" else shape[::-1], "layout": layout}


def lines(data, layout):
    """The rows, or for "dn" the columns, of all the outer axes."""
    data = data if layout == "nd" else data.swapaxes(-1, -2)
    return data.reshape(-1, data.shape[-1])


def load(arch, dtype, layout, size, room, form, pad="Zero", known_finite=False):
    window, tile = window_and_tile(dtype, layout, size, room)
    data, turn = lines(window.data, layout), np.transpose if layout == "dn" else np.asarray

    def padded(filler):
        """A load fills the last block of each line with the pad value."""
        shape = len(data), round_up(data.shape[1], block(dtype))
        return turn(pasted(np.full(shape, filler(dtype, pad), data.dtype), data))

    models = {"reference": lambda: padded(pad_value)}
    if known_finite:
        models["known_output"] = lambda: padded(finite_pad_value)
    target = result(turn(data).shape, dtype, pad=pad, defined=True, **tile)
    return apply(arch, "load", window, target, form=form, **models)


def store(arch, dtype, layout, size, room, form):
    window, tile = window_and_tile(dtype, layout, size, room, written=True)
    data = -positions(size, numpy_type(dtype))
    held = lines(data, layout) if layout == "nd" else lines(data, layout).T
    return apply(
        arch, "store", Source(held, dtype, **tile), window, form=form, reference=lambda: data
    )
