"""Generated programs, which test how ptoas places tiles and inserts sync.

`--param seed=1000..5000` tries other programs, and `explain --reduce` shrinks one that fails.
"""

from contextlib import suppress

from cases._program_reference import InvalidProgramError, outputs_of
from harness import Generated, InOut, Launch, Scratch, case
from kernels.programs import generate, has_features

generated = case(params={"seed": list(range(27))}, tags=["program"])


def launches(recipe, arrays, resume=0):
    """Raises `InvalidProgramError`. Shrinking goes on at `resume`, where it last succeeded."""
    expected, kernel = outputs_of(recipe, arrays), recipe.kernel()
    buffers = arrays | {name: InOut(name, arrays[name]) for name in expected}
    for each in recipe.tensors:
        if each.role == "scratch":
            buffers[each.name] = Scratch(each.name, each.shape, each.dtype)
    args = buffers.values()

    def smaller():
        candidates = list(enumerate(recipe.smaller()))
        for number, candidate in candidates[resume:] + candidates[:resume]:
            with suppress(Exception):  # also PTODSL's, for a name that has lost its statement
                yield launches(candidate, arrays, number)

    *earlier, last = [scalars.values() for scalars in recipe.launches]
    judged = {"reference": lambda: expected, "generated": Generated(recipe.source, smaller)}
    return [
        *(Launch(kernel, *args, *each) for each in earlier),
        Launch(kernel, *args, *last, **judged),
    ]


def program(rng, arch, seed, *features):
    """The first program of this seed that has the features, and whose numbers stay small."""
    for attempt in range(1000):
        recipe = generate(arch, features, f"{features} {seed} {attempt}")
        if not has_features(recipe, features):
            continue
        arrays = {t.name: rng.randint(-3, 4, t.shape).astype(t.dtype) for t in recipe.tensors}
        with suppress(InvalidProgramError):
            return launches(recipe, arrays)
    raise ValueError("the generator made no valid program")


@generated
def nested_loops(rng, arch, seed):
    return program(rng, arch, seed, "loops", "branches")


@generated
def branches_that_carry_tiles(rng, arch, seed):
    return program(rng, arch, seed, "branches", "carried")


@generated
def memory_pressure(rng, arch, seed):
    return program(rng, arch, seed, "pressure", "reuse")


@generated
def multi_slot_buffers(rng, arch, seed):
    return program(rng, arch, seed, "slots")


@generated
def subviews_and_aliases(rng, arch, seed):
    return program(rng, arch, seed, "aliases")


@generated
def tails(rng, arch, seed):
    return program(rng, arch, seed, "tails", "temporaries")


@generated
def scalar_accesses(rng, arch, seed):
    return program(rng, arch, seed, "scalars")


@generated
def stored_and_loaded_again(rng, arch, seed):
    return program(rng, arch, seed, "reloads")


@generated
def k_loops(rng, arch, seed):
    return program(rng, arch, seed, "cube")


@generated
def cube_and_vector(rng, arch, seed):
    return program(rng, arch, seed, "mixed")


@generated
def optional_passes(rng, arch, seed):
    return program(rng, arch, seed, "optional passes")
