"""Generates tile programs from a seed. ptoas has to place their tiles and insert their sync."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

from kernels.programs import cube, vector
from kernels.programs.control import MOST_TRIPS, Choices
from kernels.programs.recipe import Recipe, Tensor

# A program has only some of these. With all of them, each would get few statements.
_FEATURES = (
    *("loops", "branches", "carried", "pressure", "temporaries"),
    *("slots", "aliases", "tails", "scalars", "reloads"),
)
_SHARE = 0.25  # of the programs, that have a feature which they were not asked for
# The backend vpto lowers neither tgetval nor a tile that a branch hands on.
_NOT_IN_VPTO = frozenset({"carried", "scalars", "mixed"})


class OptionalPass(NamedTuple):
    flags: tuple[str, ...]
    inserts_sync: bool = False
    without: frozenset[str] = frozenset()  # features that it refuses
    features: frozenset[str] = frozenset()


# For the shapes that an optional pass does not get, see cases/pass_bugs.py.
_FUSION = OptionalPass(
    ("--enable-op-fusion=true",),
    without=_NOT_IN_VPTO | {"slots", "aliases", "temporaries", "pressure"},
    features=frozenset({"fusable", "one store"}),
)
_ON_BOTH = [
    OptionalPass(("--plan-memory-order-by-size",), features=frozenset({"pressure"})),
    OptionalPass(("--enable-unified-sync",), inserts_sync=True, without=frozenset({"branches"})),
]
_OPTIONAL_PASSES = {
    "a3": [*_ON_BOTH, OptionalPass(("--enable-inject-barrier-all-sync",), inserts_sync=True)],
    "a5": [
        *_ON_BOTH,
        *[_FUSION] * 2,
        OptionalPass(
            ("--enable-bufid_sync",), True, frozenset({"scalars"}), frozenset({"one store"})
        ),
    ],
}


# A feature only makes its statements likely. These show that a program has got one.
_SIGNS = {
    # One loop directly or deeper inside another, and one whose count is given at run time
    "loops": r"\A(?=(?s:.*)in range\([nm]\))(?s:.*)^( +)for .*\n(\1 .*\n)*\1 +for ",
    "branches": r"^ +if ",
    "carried": r" else \w+$|\w+, \w+ = ",
    "slots": r"alloc_slots",
    "aliases": r"subview\(",
    "temporaries": r"tmp=",
    "scalars": r"getval\(",
    "reloads": r"(?s)store\(.*load\(pto\.partition_view\(ys.*total = ",
    "cube": r"== 0:\n +pto\.tile\.matmul\(.*\n +else:\n +pto\.tile\.matmul_acc",
}


def has_features(recipe: Recipe, features: tuple[str, ...]) -> bool:
    text = recipe.functions(native=True)
    return all(re.search(_SIGNS.get(each, ""), text, re.MULTILINE) for each in features)


def generate(arch: str, wanted: tuple[str, ...], seed: str) -> Recipe:
    """A vector kernel, unless `wanted` has the feature "cube" or "mixed"."""
    choose = Choices(seed)
    features = frozenset([*wanted, *(each for each in _FEATURES if choose.chance(_SHARE))])
    options: dict[str, Any] = {"target": arch, "backend": "emitc"}
    if "optional passes" in features:
        chosen = choose.one_of(_OPTIONAL_PASSES[arch])
        features = features - chosen.without | chosen.features
        options |= {"ptoas_flags": chosen.flags, "insert_sync": not chosen.inserts_sync}
    if arch == "a5" and features.isdisjoint(_NOT_IN_VPTO):
        options["backend"] = "vpto"
    if "mixed" in features:
        recipe = _mixed(choose, features - {"pressure"}, options)
    elif "cube" in features:
        recipe = _cube(choose, features, options | {"kernel_kind": "cube"})
    else:
        recipe = _vector(choose, features, options | {"kernel_kind": "vector"})
    return replace(recipe, native=has_features(recipe, ("carried",)))  # `pto.if_` hands on no tile


def _vector(choose: Choices, features: frozenset[str], options: dict[str, Any]) -> Recipe:
    tiles, launches = vector.choose_tiles(choose, features), _trip_counts(choose)
    if tiles.rows_at_run_time:
        launches = tuple(each | {"rows": tiles.valid[0]} for each in launches)
    budget = 5 + choose.below(8)
    if "pressure" in features:
        budget += 6
    body = vector.VectorGenerator(choose, features, tiles).program(budget)
    return Recipe(options, _vector_tensors(tiles), launches, {"program": body})


def _cube(choose: Choices, features: frozenset[str], options: dict[str, Any]) -> Recipe:
    depth = cube.choose_depth(choose, features)
    generator = cube.CubeGenerator(choose, features, options["target"], depth)
    body = generator.program(3 + choose.below(6))
    return Recipe(options, _cube_tensors(depth), _trip_counts(choose), {"program": body})


def _mixed(choose: Choices, features: frozenset[str], options: dict[str, Any]) -> Recipe:
    """The cube core pushes its products through a pipe, and each vector core pops half of each."""
    arch, depth = options["target"], cube.choose_depth(choose, features)
    half = cube.SIZE // 2, cube.SIZE
    tiles = vector.Tiles(half, half)
    pipe = f"id=0, slot_size={4 * cube.SIZE**2}, consumer_buf=fifo"
    if arch == "a3":
        pipe += ", gm_slot_buffer=in_transit"
    bodies = {
        "on_cube": cube.CubeGenerator(choose, features, arch, depth).producer(pipe),
        "on_vector": vector.VectorGenerator(choose, features, tiles).consumer(pipe),
        "program": (),
    }
    x, y = _vector_tensors(tiles)
    y = replace(y, shape=(2 * y.shape[0], y.shape[1]))
    ring = Tensor("in_transit", (8 * cube.SIZE, cube.SIZE), "float32", "scratch")
    return Recipe(options, (*_cube_tensors(depth), x, y, ring), _trip_counts(choose), bodies)


def _trip_counts(choose: Choices) -> tuple[dict[str, int], ...]:
    """Four launches, in which each count is 0, 1, even and odd."""
    counts = {}
    for name in "nm":
        values = [0, 1, choose.one_of([2, 4]), choose.one_of([3, MOST_TRIPS])]
        counts[name] = [values.pop(choose.below(len(values))) for _ in range(4)]
    return tuple({"n": n, "m": m} for n, m in zip(*counts.values(), strict=True))


def _vector_tensors(tiles: vector.Tiles) -> tuple[Tensor, ...]:
    rows, cols = tiles.valid
    return (
        Tensor("x", (vector.X_PARTS * rows, cols), "float32"),
        Tensor("y", (vector.Y_PARTS * rows, cols), "float32", "inout"),
    )


def _cube_tensors(depth: int) -> tuple[Tensor, ...]:
    return (
        Tensor("a", (cube.SIZE, cube.K_PARTS * depth), "float16"),
        Tensor("b", (cube.K_PARTS * depth, cube.SIZE), "float16"),
        Tensor("c", (cube.C_PARTS * cube.SIZE, cube.SIZE), "float32", "inout"),
    )
