"""Convolutions on the cube: `timg2col`, and weights in FRACTAL_Z order."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from pto_text import Function, Value, module
from support import kinds, out, run, run_clean

from harness.results import Kind

IMAGE, WEIGHTS = (1, 2, 7, 6, 16), (12, 2, 16, 16)
CONFIG = (
    "fmap_h=7, fmap_w=6, pad_list=1x0x2x1, filter_h=3, filter_w=2, dilation_h=1, dilation_w=2, "
    "stride_h=2, stride_w=1, pad_value=3 : i32, channel_size=32, repeat_stride=0, repeat_time=1, "
    "repeat_mode=0, dst_stride=2, dst_mposition=0, transpose=false"
)
X, W = (np.random.RandomState(0).randint(-3, 4, each).astype("f2") for each in (IMAGE, WEIGHTS))


def loaded(f, pointer, shape, layout, config=""):
    mark = f"#pto.conv_layout<{layout}>"
    plain = f.tensor(pointer, shape, np.empty(shape, np.uint8).strides)
    tensor = Value(plain.name, f"{plain.type[:-1]}, {mark}>")
    f.lines[-1] = (
        f.lines[-1].replace("{layout = #pto.layout<nd>}", "").replace(plain.type, tensor.type)
    )
    held = f"!pto.conv_tile_buf<mat, {'x'.join(map(str, shape))}xf16, layout={mark}>"
    view = f.part(tensor, shape)
    return f.load(view, f.value(f"pto.alloc_tile {config} : {held}", held))


def convolution(arch, mode, move_between=False):
    """In two steps along k."""
    f = Function(arch, "cube", x="f16", w="f16", y="f32")
    config = CONFIG if arch == "a5" else CONFIG.replace("dst_stride=2", "dst_stride=0")
    image = loaded(f, "x", IMAGE, "nc1hwc0", f"{{config = #pto.conv_tile_config<{config}>}}")
    weights = loaded(f, "w", WEIGHTS, "fractal_z")
    left, right = f.tile("left", (32, 96), "f16", valid=(20, 96)), f.tile("right", (96, 32), "f16")
    acc = f.tile("acc", (32, 32), "f32", valid=(20, 32))
    options = {"fmatrixMode": f"#pto.fmatrix_mode<{mode}>"}
    if mode.endswith("manual"):
        for name in ("set_fmatrix", "set_img2col_rpt", "set_img2col_padding"):
            f.op(name, image, **options)
    if move_between:
        f.operand("w", "left", (16, 16))
    for k in (0, 96):
        f.op("timg2col", left, image, 0, k, operandSegmentSizes="array<i32: 1, 1, 1, 1>", **options)
        f.op("textract", weights, k, 0, right, None, None)
        if k:
            f.op("tmatmul.acc", acc, left, right, acc)
        else:
            f.op("tmatmul", left, right, acc)
    f.store(acc, f.view("y", (20, 32)))
    return module(f)


@pytest.mark.parametrize(("arch", "mode"), [("a3", "a_manual"), ("a3", "b_auto"), ("a5", "a_auto")])
def test_a_padded_strided_and_dilated_convolution(arch, mode):
    y = out((20, 32), np.float32)
    run_clean(convolution(arch, mode), X, W, y, level="tile")
    image = np.pad(X[0].astype(float), ((0, 0), (2, 1), (1, 0), (0, 0)), constant_values=3)
    windows = sliding_window_view(image, (3, 3), axis=(1, 2))[:, ::2, ..., ::2]
    expected = np.einsum("cyxlij,cijnl->yxn", windows, W.reshape(2, 3, 2, 32, 16))
    assert np.array_equal(y.data, expected.reshape(20, 32))


@pytest.mark.parametrize(
    ("mode", "expected"), [("a_manual", [Kind.UNINITIALISED_READ]), ("b_manual", [])]
)
def test_on_a3_a_move_into_l0a_overwrites_the_first_fmatrix(mode, expected):
    outcome = run(convolution("a3", mode, move_between=True), X, W, out((20, 32), np.float32))
    assert kinds(outcome) == expected
