"""Loops that keep several pipes and cores busy, at the trip counts where flags go wrong."""

import numpy as np

from cases._data import exact, pasted, values
from harness import InOut, Launch, case, positions
from kernels import pipelines
from kernels.pipelines import COLS, ROWS, SHAPE

TAGS = ["pipeline"]
TRIPS = [0, 1, 2, 3, 4, 7]


def launch(rng, kernel, trips, grid=1):
    """With a tile more than the loop may touch."""
    x = values(rng, ((trips + 1) * ROWS, COLS), "float32")
    y, used = positions(x.shape, x.dtype), exact(x[: trips * ROWS])
    return Launch(
        kernel, x, InOut("y", y), trips, grid=grid, reference=lambda: pasted(y, 2 * used + 1)
    )


@case(params={"trips": TRIPS, "cores": [1, 2, 3, 8]}, tags=TAGS)
def shared_out(rng, arch, trips, cores):
    return launch(rng, pipelines.shared_out(arch), trips, cores)


@case(params={"trips": TRIPS}, tags=TAGS)
def prefetching(rng, arch, trips):
    return launch(rng, pipelines.prefetching(arch), trips)


@case(params={"trips": TRIPS}, tags=TAGS)
def double_buffered(rng, arch, trips):
    return launch(rng, pipelines.double_buffered(arch), trips)


@case(tags=[*TAGS, "sim-only"], known=("race", "the arithmetic does not wait for its load"))
def double_buffered_without_a_wait(rng, arch):
    return launch(rng, pipelines.double_buffered(arch, without="wait-for-load"), trips=3)


@case(tags=[*TAGS, "sim-only"], known=("deadlock", "nothing sets the second slot's first flags"))
def double_buffered_without_priming(rng, arch):
    return launch(rng, pipelines.double_buffered(arch, without="priming"), trips=3)


@case(params={"trips": TRIPS}, tags=TAGS)
def running_sum(rng, arch, trips):
    terms = rng.randint(-99, 99, (trips + 1, *SHAPE)).astype("float32")
    kernel, total = pipelines.running_sum(arch), InOut("y", terms[-1])
    return Launch(kernel, terms, total, trips, reference=lambda: terms.sum(0))


@case(params={"trips": [0, 1, 2, 3]}, tags=TAGS)
def through_gm(arch, trips):
    y, kernel = positions(SHAPE, "float32"), pipelines.through_gm(arch)
    return Launch(kernel, InOut("y", y), trips, reference=lambda: np.ldexp(y + 1, trips) - 1)
