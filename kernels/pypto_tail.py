"""The tail tile in PyPTO. Importing this needs PyPTO, so its case does that only on a card."""

import pypto

HEADS, ROWS, WIDTH = 128, 8, 64


@pypto.frontend.jit
def double(x: pypto.Tensor([], pypto.DT_FP16), y: pypto.Tensor([], pypto.DT_FP16)):
    """y = x + x over [batch, HEADS, length, WIDTH], in tiles of ROWS along the length."""
    pypto.set_vec_tile_shapes(1, 16, ROWS, WIDTH)
    batch, _, length, _ = x.shape
    for b in pypto.loop(batch, name="batches", idx_name="b"):
        for step in pypto.loop((length + ROWS - 1) // ROWS, name="steps", idx_name="step"):
            offsets = [b, 0, step * ROWS, 0]
            valid = [1, HEADS, (length - step * ROWS).min(ROWS), WIDTH]
            tile = pypto.view(x, [1, HEADS, ROWS, WIDTH], offsets, valid_shape=valid)
            pypto.assemble(tile + tile, offsets, y)
