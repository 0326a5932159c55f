"""What happens to an accumulator's values on their way out: scale, ReLU, conversion and clip."""

import numpy as np

from harness.sim.machine.core import Core
from harness.sim.machine.values import Array, Data, merge
from harness.sim.ops.common import formats
from harness.sim.ops.micro.cube.fractals import bits
from harness.sim.ops.micro.cube.product import NO_SATURATION
from harness.sim.ops.micro.cube.staging import setting
from harness.sim.types import UNSIGNED, Type
from harness.sim.unsupported import UnsupportedError

_KEEP_NAN = 50  # a bit of CTRL
_FORMATS = {
    "f32": formats.F32,
    "f16": formats.F16,
    "bf16": formats.BF16,
    "fp8": formats.E4M3,
    "hif8": formats.HIF8,
}
_CASTS = {1: "f16", 16: "bf16"}
# The modes with parameters for each channel. The next number takes one set for all channels.
_SCALED = {
    2: "hif8",
    8: "b8",
    10: "f16",
    12: "fp8",
    14: "f32",
    23: "b8",
    31: "f16",
    33: "bf16",
    35: "bf16",
}
_RELU, _ONE_SLOPE, _SLOPES = 1, 2, 3


def convert(core: Core, acc: Data, target: Type, packed: int) -> Data:
    """`acc` has the channels along its last axis. The result holds the target's bits."""
    mode, relu = bits(packed, 29) << 5 | bits(packed, 34, 5), bits(packed, 39, 3)
    result = _result(mode, acc, target)
    values, origins, words = acc.values, acc.origins, np.zeros(1, np.uint64)
    if mode and mode not in _CASTS:
        parameters = _parameters(core, mode in _SCALED, values.shape[-1])
        words, origins = parameters.values, merge(origins, parameters.origins)
        # The hardware keeps 10 bits of the scale's mantissa.
        values = values.astype(np.float32) * (words & 0xFFFFE000).astype(np.uint32).view(np.float32)
    if relu:
        if result in ("b8", "i32") and (relu != _RELU or (words >> 37 & 0x1FF).any()):
            raise UnsupportedError("with a ReLU slope or an offset into an integer type")
        slopes = _slopes(core, relu, values.shape[-1])
        values = np.where(values < 0, 0 if relu == _RELU else values * slopes.values, values)
        origins = merge(origins, slopes.origins)
    if result == "b8":
        values = _integers(values, words)
    if bits(packed, 30, 2):
        values = _clipped(values, result, setting(core, "fix_clip_relu"))
    return Data.of(_encoded(values, result, core.registers["ctrl"]), origins)


def _result(mode: int, acc: Data, target: Type) -> str:
    if not mode:
        # ptoas then picks the instruction by the target's type.
        result = target.element.removeprefix("s")
        allowed = ("i32",) if acc.values.dtype.kind == "i" else ("f32", "f16", "bf16")
        if result not in allowed:
            raise UnsupportedError(f"from {acc.values.dtype} to {target.element} with no pre_quant")
        return result
    result = _CASTS.get(mode) or _SCALED.get(mode) or _SCALED.get(mode - 1, "")
    if not result:
        raise UnsupportedError(f"pre_quant mode {mode}")
    if target.bits != (_FORMATS[result].bits if result in _FORMATS else 8):
        raise UnsupportedError(f"pre_quant mode {mode} into {target.element}")
    return result


def _parameters(core: Core, per_channel: bool, channels: int) -> Data:
    """64 bits each: the scale in 31:13, an offset in 45:37, and in 46 whether bytes are signed."""
    if per_channel:
        table = core.pointer("fb", bits(setting(core, "fpc"), 8, 8) << 7)
        words = core.memory.read(table, UNSIGNED[8], (1, channels))
    else:
        words = Data(np.array([setting(core, "quant_pre")], np.uint64))
    if ((words.values >> 36 & 1 == 1) & (words.shadow == 0)).any():
        raise UnsupportedError("with a shift among its quantisation parameters")
    return words


def _slopes(core: Core, relu: int, channels: int) -> Data:
    if relu == _SLOPES:
        table = core.pointer("fb_relu", bits(setting(core, "fpc"), 0, 8) << 6)
        return core.memory.read(table, np.dtype(np.float32), (1, channels))
    if relu not in (_RELU, _ONE_SLOPE):
        raise UnsupportedError(f"pre_relu mode {relu}")
    slope = bits(setting(core, "relu_alpha"), 0, 32) if relu == _ONE_SLOPE else 0
    return Data(np.array([slope], np.uint32).view(np.float32))


def _integers(values: Array, words: Array) -> Array:
    """Rounded into 9 bits, offset, and saturated."""
    offsets = ((words >> 37 & 0x1FF).astype(np.int32) ^ 256) - 256
    lowest = np.where(words >> 46 & 1, -128, 0)
    whole = np.rint(np.nan_to_num(values)).clip(-256, 255).astype(np.int32)
    saturated: Array = np.clip(whole + offsets, lowest, lowest + 255)
    return saturated


def _clipped(values: Array, result: str, limit: int) -> Array:
    if result not in ("f16", "b8"):
        raise UnsupportedError(f"with a clip into {result}")
    top = np.array(bits(limit, 0, 16), np.uint16).view(np.float16 if result == "f16" else np.int16)
    clipped: Array = np.minimum(values, top)
    return clipped


def _encoded(values: Array, result: str, ctrl: int) -> Array:
    if result == "b8":
        return values.astype(np.uint8)
    if result in ("f32", "i32"):
        return values.view(np.uint32)
    form = _FORMATS[result]
    codes = formats.encode(values, form, saturate=not bits(ctrl, NO_SATURATION))
    if bits(ctrl, _KEEP_NAN):
        return np.where(np.isnan(values), form.nan, codes)
    return codes
