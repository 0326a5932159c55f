"""Bugs in the passes of ptoas. The generator of cases/programs.py avoids these shapes."""

import numpy as np

from cases._data import pasted
from harness import InOut, Launch, case, positions, skip
from kernels import fusion_bugs, pass_bugs
from kernels.pass_bugs import PARTS

TAGS = ["program", "sim-only"]


def launch(kernel, trips, function=np.asarray, wrong=None):
    """The kernel writes `function` of the first `trips` parts, or of one if `trips` is 0.

    `wrong` gives what the bug makes of all of x.
    """
    x = positions((PARTS * 8, 8), "float32") - 9
    y = np.zeros_like(x)
    return Launch(
        kernel,
        x,
        InOut("y", y),
        trips,
        reference=lambda: pasted(y, function(x[: max(trips, 1) * 8])),
        known_output=wrong and (lambda: pasted(y, wrong(x))),
    )


def only_on_a5(arch):
    if arch != "a5":
        skip("only a5 has this pass")


@case(tags=TAGS, known=("deadlock", "a slot's flag is set again, as each one starts set"))
def prefetch_into_next_slot(arch):
    return launch(pass_bugs.prefetch(arch), 3, np.abs)


@case(
    tags=TAGS,
    known=("compile-error", "a slot's flag is moved out of the loop that picks the slot"),
    known_error="does not dominate this use",
)
def slots_in_an_inner_loop(arch):
    return launch(pass_bugs.slots_in_an_inner_loop(arch), 3)


@case(tags=TAGS, known=("race", "sync takes a loop's tile for the one that it starts with"))
def swap_tiles_in_a_loop(arch):
    return launch(pass_bugs.ping_pong(arch, "emitc"), 3)


@case(
    tags=TAGS,
    known=("compile-error", "the backend vpto does not lower a tile that a loop hands on"),
    known_error="leaves scf.yield",
)
def swap_tiles_as_micro_ops(arch):
    only_on_a5(arch)
    return launch(pass_bugs.ping_pong(arch, "vpto"), 3)


@case(tags=TAGS, known=("race", "a scalar load or store of a tile's element gets no sync"))
def scalar_access_to_an_element(arch):
    def copied(x):
        return pasted(x, x[1:2, 1:2])

    return launch(pass_bugs.copy_an_element(arch), 1, copied)


@case(tags=TAGS, known=("deadlock", "unified sync sets the loop's first flag in the other branch"))
def loop_in_an_else_branch(arch):
    return launch(pass_bugs.loop_in_an_else_branch(arch), 3)


@case(tags=TAGS, known=("race", "sync by buffer ids does not order two stores to one place"))
def store_twice_with_buffer_ids(arch):
    only_on_a5(arch)
    return launch(pass_bugs.store_twice(), 1)


def moved_down(x):
    return 2 * x + np.pad(3 * x, ((4, 0), (0, 0)))[:8]


FUSED = {  # what each kernel makes of one part
    "fuse_into_a_subview": moved_down,
    "fuse_a_reduction": lambda x: np.abs(x) @ np.ones((8, 8)),
    "fuse_across_a_load": np.asarray,
    "fuse_across_a_store": lambda x: 2 * x,
    "fuse_across_another_op": lambda x: -4 * np.abs(x),
    "fuse_in_a_loop_of_one_trip": lambda x: 4 * x,
    "fuse_in_a_repeated_branch": lambda x: 4 * x,
}


def fusion(arch, name, wrong=None, *, fused=True):
    only_on_a5(arch)
    return launch(getattr(fusion_bugs, name)(fused), 1, FUSED[name], wrong)


@case(params={"kernel": list(FUSED)}, tags=["program"])
def without_fusion(arch, kernel):
    """So each failure below is fusion's, also where it leaves undefined bytes to compare."""
    return fusion(arch, kernel, fused=False)


@case(tags=TAGS, known=("mismatch", "fusion drops a result that is read only through an alias"))
def fuse_into_a_subview(arch):
    return fusion(arch, "fuse_into_a_subview", wrong=lambda x: 2 * x[:8])


@case(
    tags=TAGS, known=(("uninitialised-read", "mismatch"), "fusion drops a reduction that is used")
)
def fuse_a_reduction(arch):
    return fusion(arch, "fuse_a_reduction")


@case(tags=TAGS, known=("mismatch", "fusion moves an op behind a load into the same tile"))
def fuse_across_a_load(arch):
    return fusion(arch, "fuse_across_a_load", wrong=lambda x: 2 * x[8:16])


@case(tags=TAGS, known=("mismatch", "fusion moves an op behind the store of its result"))
def fuse_across_a_store(arch):
    return fusion(arch, "fuse_across_a_store", wrong=lambda x: x[:8])


@case(tags=TAGS, known=(("uninitialised-read", "mismatch"), "fusion loses what a tabs reads"))
def fuse_across_another_op(arch):
    return fusion(arch, "fuse_across_another_op")


@case(tags=TAGS, known=("mismatch", "fusion drops the result of a loop that has one trip"))
def fuse_in_a_loop_of_one_trip(arch):
    return fusion(arch, "fuse_in_a_loop_of_one_trip", wrong=lambda x: x[:8])


@case(tags=TAGS, known=("mismatch", "fusion drops the result of a branch that is always taken"))
def fuse_in_a_repeated_branch(arch):
    return fusion(arch, "fuse_in_a_repeated_branch", wrong=lambda x: x[:8])


@case(tags=TAGS, known=("race", "two ops are ordered only through a loop, which runs zero times"))
def order_through_a_loop_of_zero_trips(arch):
    def result(x):
        return x + pasted(x, x[:1, 1:2])

    return launch(pass_bugs.order_through_a_loop(arch), 0, result)


@case(tags=TAGS, known=("race", "a barrier is left out for a loop's flags, and it runs zero times"))
def barrier_after_a_loop_of_zero_trips(arch):
    if arch != "a3":
        skip("only a3 needs barriers between vector ops")
    return launch(pass_bugs.barrier_after_a_loop(arch), 0, np.abs)


@case(
    tags=TAGS,
    known=("compile-error", "emitc gives the bounds of a loop over blocks different types"),
    known_error="{lowerBound, upperBound, step} have same type",
)
def loop_over_blocks_with_64_bits(arch):
    if arch != "a3":
        skip("a5 uses the backend vpto")
    return launch(pass_bugs.share_parts_among_blocks(arch), 3)


@case(tags=TAGS, known=("race", "unified sync waits for a load only in a loop of zero trips"))
def unified_sync_and_a_loop_of_zero_trips(arch):
    only_on_a5(arch)
    return launch(pass_bugs.wait_inside_a_loop(), 0)
