"""One Qwen3-8B decode layer in NumPy. As a script, it prints its times in float32."""

import json
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

TOKENS, HIDDEN, INTERMEDIATE = 16, 4096, 12288
HEADS, KV_HEADS, WIDTH = 32, 8, 128
LENGTH = 256  # each token has a KV cache of its own, which holds that token too
GROUP = HEADS // KV_HEADS
CACHE = (TOKENS, KV_HEADS, LENGTH, WIDTH)
WEIGHTS = {
    "q": (HIDDEN, HEADS * WIDTH),
    "k": (HIDDEN, KV_HEADS * WIDTH),
    "v": (HIDDEN, KV_HEADS * WIDTH),
    "output": (HEADS * WIDTH, HIDDEN),
    "gate": (HIDDEN, INTERMEDIATE),
    "up": (HIDDEN, INTERMEDIATE),
    "down": (INTERMEDIATE, HIDDEN),
}


def rms_norm(x: Array, weight: Array) -> Array:
    normalised: Array = x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weight
    return normalised


def rope(x: Array, cos: Array, sin: Array) -> Array:
    (low, high), cos, sin = np.split(x, 2, axis=-1), cos[:, None], sin[:, None]
    return np.concatenate([low * cos - high * sin, high * cos + low * sin], axis=-1)


def attention(q: Array, keys: Array, values: Array) -> Array:
    scores = q.reshape(TOKENS, KV_HEADS, GROUP, WIDTH) @ keys.mT * WIDTH**-0.5
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    weighted: Array = powers / powers.sum(-1, keepdims=True) @ values
    return weighted.reshape(TOKENS, HEADS * WIDTH)


def swiglu(gate: Array, up: Array) -> Array:
    gated: Array = gate * up / (1 + np.exp(-gate))
    return gated


def layer(x: Array, given: dict[str, Array]) -> Array:
    def turned(heads: Array) -> Array:
        normalised = rms_norm(heads.reshape(TOKENS, -1, WIDTH), given["head norm"])
        return rope(normalised, given["cos"], given["sin"])

    normalised = rms_norm(x, given["norm"])
    given["keys"][:, :, -1] = turned(normalised @ given["k"])
    given["values"][:, :, -1] = (normalised @ given["v"]).reshape(TOKENS, KV_HEADS, WIDTH)
    attended = attention(turned(normalised @ given["q"]), given["keys"], given["values"])
    x = x + attended @ given["output"]
    normalised = rms_norm(x, given["norm"])
    y: Array = x + swiglu(normalised @ given["gate"], normalised @ given["up"]) @ given["down"]
    return y


def _median_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(9):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def _main() -> None:
    angles = (TOKENS, WIDTH // 2)
    shapes = WEIGHTS | {"keys": CACHE, "values": CACHE, "cos": angles, "sin": angles}
    shapes |= {"norm": (HIDDEN,), "head norm": (WIDTH,), "x": (TOKENS, HIDDEN)}
    rng = np.random.default_rng(0)
    given = {name: (rng.random(shape, np.float32) - 0.5) / 16 for name, shape in shapes.items()}
    seconds = {
        "layer": _median_seconds(lambda: layer(given["x"], given)),
        "projection": _median_seconds(lambda: given["x"] @ given["q"]),
    }
    print(json.dumps(seconds))


if __name__ == "__main__":
    _main()
