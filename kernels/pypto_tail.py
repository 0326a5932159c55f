"""The tail tile in PyPTO. Importing this needs PyPTO, so cases name it with `PyptoKernel`."""

import pypto

HEADS, ROWS, WIDTH = 128, 8, 64


def _tile(x, batch, step):
    """ROWS along the length, of which the last step has fewer."""
    offsets = [batch, 0, step * ROWS, 0]
    valid = [1, HEADS, (x.shape[2] - step * ROWS).min(ROWS), WIDTH]
    return pypto.view(x, [1, HEADS, ROWS, WIDTH], offsets, valid_shape=valid), offsets


@pypto.frontend.jit
def double(
    x: pypto.Tensor([1, HEADS, pypto.DYNAMIC, WIDTH], pypto.DT_FP16),
    y: pypto.Tensor([1, HEADS, pypto.DYNAMIC, WIDTH], pypto.DT_FP16),
):
    """y = x + x over [batch, HEADS, length, WIDTH]."""
    pypto.set_vec_tile_shapes(1, 16, ROWS, WIDTH)
    for batch in pypto.loop(x.shape[0], name="batches", idx_name="batch"):
        for step in pypto.loop((x.shape[2] + ROWS - 1) // ROWS, name="steps", idx_name="step"):
            tile, offsets = _tile(x, batch, step)
            pypto.assemble(tile + tile, offsets, y)


@pypto.frontend.jit
def double_into_zeros(
    x: pypto.Tensor([1, HEADS, pypto.DYNAMIC, WIDTH], pypto.DT_FP16),
    y: pypto.Tensor([1, HEADS, pypto.DYNAMIC, WIDTH], pypto.DT_FP16),
):
    """The same by way of a sum that starts at zero. That sum has all ROWS as its valid shape."""
    pypto.set_vec_tile_shapes(1, 16, ROWS, WIDTH)
    for batch in pypto.loop(x.shape[0], name="batches", idx_name="batch"):
        for step in pypto.loop((x.shape[2] + ROWS - 1) // ROWS, name="steps", idx_name="step"):
            tile, offsets = _tile(x, batch, step)
            total = pypto.full([1, HEADS, ROWS, WIDTH], 0.0, pypto.DT_FP16) + tile + tile
            pypto.assemble(total, offsets, y)
