"""Kernels for a cube core and two vector cores at the tile level: their pipes and their sync."""

import numpy as np
import pytest
from pto_text import Function, module, without
from support import kinds, out, run, run_clean
from test_pto_files import STACK, vector_to_cube

from harness.results import Kind

TILE = {"level": "tile"}
WHOLE, BY_ROWS, BY_COLUMNS, BY_ODD_ROWS = range(4)
SIZE, SLOT = 32, 32 * 32 * 4
HALVES = {WHOLE: (32, 32), BY_ROWS: (16, 32), BY_COLUMNS: (32, 16)}


def small(shape, dtype=np.float16, seed=0):
    return np.random.RandomState(seed).randint(-2, 3, shape).astype(dtype)


def ring(slots=8):
    return out(slots * SLOT // 4, np.float32, "ring")


def pair(arch, directions, slots=2, options="", element="f16", result="f32"):
    """PyPTO's form: the vector function has one more parameter, the number of its core."""
    pointers = {"a": element, "b": element, "c": result, "ring": "f32"}
    cube = Function(arch, "cube", "kernel_aic", **pointers)
    vector = Function(arch, "vector", "kernel_aiv", **pointers)
    vector.parameters.append("%subblock: i32")
    for f, peer, side in [(cube, vector, "aic"), (vector, cube, "aiv")]:
        buffers = ["gm_slot_buffer = %ring : !pto.ptr<f32>"] if arch == "a3" else []
        for bit, name, owner, space in [(1, "c2v", vector, "vec"), (2, "v2c", cube, "mat")]:
            text = (
                f'pto.import_reserved_buffer {{name = "{name}", peer_func = @{peer.name}}} -> i32'
            )
            if f is owner:
                place = (
                    f"size = {slots * SLOT}, location = #pto.address_space<{space}>, auto = true"
                )
                text = f'pto.reserve_buffer {{name = "{name}", {place}}} -> i32'
            address = f.value(text, "i32") if directions & bit else f.number(0, "i32")
            buffers.append(f"{name}_consumer_buf = {address}")
        fields = f"id = 0, dir_mask = {directions}, slot_size = {SLOT}, slot_num = {slots}{options}"
        f.lines.append(f"pto.{side}_initialize_pipe {{{fields}}} ({', '.join(buffers)})")
    return cube, vector


def own_part(vector, pointer, step, steps, split):
    """A vector core's part of the rows of one step."""
    which = vector.value("arith.index_cast %subblock : i32 to index", "index")
    row, col = vector.times(step, SIZE), 0
    if split == BY_ROWS:
        row = vector.value(f"arith.addi {row.name}, {vector.times(which, 16)}", "index")
    if split == BY_COLUMNS:
        col = vector.times(which, 16)
    return vector.view(pointer, (steps * SIZE, SIZE), HALVES[split], (row, col))


def pop(f, held, split):
    peer = "aiv" if f.kind == "cube" else "aic"
    return f.value(f"pto.tpop_from_{peer} {{id = 0, split = {split}}} -> {held}", held)


def push(f, tile, split):
    peer = "aiv" if f.kind == "cube" else "aic"
    f.lines.append(f"pto.tpush_to_{peer}({tile}) {{id = 0, split = {split}}}")


def free(f, split):
    peer = "aiv" if f.kind == "cube" else "aic"
    f.lines.append(f"pto.tfree_from_{peer} {{id = 0, split = {split}}}")


def times_b(cube, staged):
    acc, left = cube.tile("acc", (SIZE, SIZE), "f32"), cube.tile("left", (SIZE, SIZE), "f16")
    cube.op("tmatmul", cube.move(staged, left), cube.operand("b", "right", (SIZE, SIZE)), acc)
    return acc


def doubled_product(arch, split, pushes, pops, slots=2):
    """c = 2 * a @ b, 32 rows at a time."""
    cube, vector = pair(arch, 1, slots)
    rows = cube.view(
        "a", (pushes * SIZE, SIZE), (SIZE, SIZE), (cube.times(cube.repeat(pushes), SIZE), 0)
    )
    push(cube, times_b(cube, cube.load(rows, cube.tile("mat", (SIZE, SIZE), "f16"))), split)
    cube.end()
    step = vector.repeat(pops)
    tile, twice = (
        pop(vector, vector.tile_type("vec", HALVES[split], "f32"), split),
        vector.tile("vec", HALVES[split], "f32"),
    )
    vector.op("tadd", tile, tile, twice)
    free(vector, split)
    vector.store(twice, own_part(vector, "c", step, pops, split))
    vector.end()
    return module(cube, vector)


def operands(steps, dtype=np.float32):
    return (
        small((steps * SIZE, SIZE)),
        small((SIZE, SIZE), seed=1),
        out((steps * SIZE, SIZE), dtype, "c"),
    )


@pytest.mark.parametrize(
    ("arch", "split", "slots"),
    [
        ("a3", BY_ROWS, 8),
        ("a3", BY_COLUMNS, 2),
        ("a3", BY_ROWS, 1),
        ("a5", BY_ROWS, 4),
        ("a5", BY_COLUMNS, 2),
        ("a5", WHOLE, 2),
    ],
)
def test_tiles_go_round_the_ring_to_the_vector_cores(arch, split, slots):
    a, b, c = operands(21)
    run_clean(doubled_product(arch, split, 21, 21, slots), a, b, c, ring(), **TILE)
    assert np.array_equal(c.data, 2 * a @ b)


def test_on_a3_both_vector_cores_pop_a_whole_tile():
    [race] = run(doubled_product("a3", WHOLE, 1, 1), *operands(1), ring()).findings
    assert race.kind == Kind.RACE
    assert "vector core 0" in race.message
    assert "vector core 1" in race.message


@pytest.mark.parametrize(
    ("pushes", "pops", "kind", "words"),
    [
        (3, 4, Kind.DEADLOCK, "waits at pto.tpop"),
        (5, 2, Kind.DEADLOCK, "waits at pto.tpush"),
        (4, 3, Kind.DEADLOCK, "waits at pto.end_pipe"),
        (3, 2, Kind.LEFTOVER_STATE, "pto.tpush"),
    ],
)
def test_pushes_and_pops_must_match(pushes, pops, kind, words):
    outcome = run(doubled_product("a3", BY_ROWS, pushes, pops), *operands(5), ring())
    assert kinds(outcome) == [kind]
    assert words in outcome.findings[0].message


def test_the_ring_in_gm_must_hold_every_slot():
    outcome = run(doubled_product("a3", BY_ROWS, 21, 21, 8), *operands(21), ring(7))
    assert kinds(outcome) == [Kind.OUT_OF_BOUNDS]
    assert outcome.findings[0].buffer == "ring"


def test_blocks_cannot_share_a_ring():
    outcome = run(doubled_product("a3", BY_ROWS, 3, 2), *operands(5), ring(), grid=2)
    assert any(each.kind == Kind.RACE and each.buffer == "ring" for each in outcome.findings)


@pytest.mark.parametrize(
    "flag", ["<PIPE_M>, <PIPE_FIX>", "<PIPE_MTE2>, <PIPE_V>", "<PIPE_V>, <PIPE_MTE2>"]
)
def test_a_push_or_pop_without_its_flags_races(flag):
    program = without(doubled_product("a3", BY_ROWS, 21, 21, 1), flag)
    assert Kind.RACE in kinds(run(program, *operands(21), ring()))


def test_on_a5_a_slot_that_is_never_freed_stops_the_producer():
    program = without(doubled_product("a5", BY_ROWS, 21, 21, 4), "pto.tfree")
    assert kinds(run(program, *operands(21), ring())) == [Kind.DEADLOCK]


@pytest.mark.parametrize("split", [BY_ROWS, BY_COLUMNS])
def test_a3_tiles_go_to_the_cube_and_back(split):
    cube, vector = pair("a3", 3)
    cube.repeat(5)
    acc = times_b(cube, pop(cube, cube.tile_type("mat", (SIZE, SIZE), "f16"), split))
    free(cube, split)
    push(cube, acc, split)
    cube.end()
    step = vector.repeat(5)
    push(
        vector,
        vector.load(
            own_part(vector, "a", step, 5, split), vector.tile("vec", HALVES[split], "f16")
        ),
        split,
    )
    tile = pop(vector, vector.tile_type("vec", HALVES[split], "f32"), split)
    vector.store(tile, own_part(vector, "c", step, 5, split))
    free(vector, split)
    vector.end()
    a, b, c = operands(5)
    run_clean(module(cube, vector), a, b, c, ring(4))
    assert np.array_equal(c.data, a @ b)


def test_a5_vector_cores_push_nz_halves_into_l1():
    cube, vector = pair("a5", 2)
    step = cube.repeat(5)
    acc = times_b(cube, pop(cube, cube.tile_type("mat", (SIZE, SIZE), "f16"), BY_ROWS))
    free(cube, BY_ROWS)
    cube.store(acc, cube.view("c", (5 * SIZE, SIZE), (SIZE, SIZE), (cube.times(step, SIZE), 0)))
    cube.end()
    first = vector.times(vector.repeat(5), 2)
    which = vector.value("arith.index_cast %subblock : i32 to index", "index")
    at = (vector.value(f"arith.addi {first.name}, {which}", "index"), 0, 0, 0, 0)
    half = vector.view(
        "a", (10, 2, 1, 16, 16), (1, 2, 1, 16, 16), at, strides=(512, 256, 256, 16, 1), layout="nz"
    )
    push(vector, vector.load(half, vector.tile("vec", (16, SIZE), "f16", "nz")), BY_ROWS)
    vector.end()
    a, b, c = operands(5)
    run_clean(module(cube, vector), a.reshape(10, 16, 2, 16).swapaxes(1, 2), b, c, ring(), **TILE)
    assert np.array_equal(c.data, a @ b)


@pytest.mark.parametrize("level", ["micro", "tile"])
def test_both_levels_run_a_pipe_of_the_vpto_back_end(level):
    fractals = np.reshape([np.hsplit(half, 4) for half in STACK.reshape(10, 16, 32)], STACK.shape)
    y = out(STACK.shape, np.float32)
    run_clean(vector_to_cube(BY_ROWS), fractals, y, level=level)
    assert np.array_equal(y.data, STACK @ STACK)


def test_a_push_scales_and_rectifies_on_the_way():
    epilogue = "#pto.acc_push_epilogue<layout = nz2nd, quant = deqf16_scalar, relu = normal_relu>"
    cube, vector = pair(
        "a5", 1, 2, f", nosplit = true, acc_push_epilogue = {epilogue}", "i8", "f16"
    )
    acc = cube.product("a", "b", (SIZE, SIZE, SIZE), "i8")
    cube.lines.append(f"pto.set_quant_scalar({cube.number(0.5, 'f32')}) {{id = 0}}")
    push(cube, acc, WHOLE)
    tile = pop(vector, vector.tile_type("vec", (SIZE, SIZE), "f16"), WHOLE)
    twice = vector.tile("vec", (SIZE, SIZE), "f16")
    vector.op("tadd", tile, tile, twice)
    free(vector, WHOLE)
    vector.store(twice, vector.view("c", (SIZE, SIZE)))
    a, b, c = operands(1, np.float16)
    run_clean(module(cube, vector), a.astype(np.int8), b.astype(np.int8), c, ring(), **TILE)
    assert np.array_equal(c.data, np.maximum(a @ b, 0))


def through_views(arch):
    pointers = {"a": "f16", "b": "f16", "c": "f32", "ring": "f32"}
    cube = Function(arch, "cube", "kernel_aic", **pointers)
    vector = Function(arch, "vector", "kernel_aiv", **pointers)
    vector.parameters.append("%subblock: i32")
    marks = f"{{id = 0, split = {BY_ROWS}}}"
    entries = {}
    for f, side, shape in [(cube, "aic", (SIZE, SIZE)), (vector, "aiv", HALVES[BY_ROWS])]:
        entries[side] = f.tensor("ring", shape, static=True)
        fields = f"id = 0, dir_mask = 1, slot_size = {SLOT}, slot_num = 2"
        f.lines.append(
            f"pto.{side}_initialize_pipe {{{fields}}} (gm_slot_tensor = {entries[side]})"
        )
    rows = cube.view("a", (5 * SIZE, SIZE), (SIZE, SIZE), (cube.times(cube.repeat(5), SIZE), 0))
    acc = times_b(cube, cube.load(rows, cube.tile("mat", (SIZE, SIZE), "f16")))
    slot = cube.value(f"pto.talloc_to_aiv {marks} -> {entries['aic'].type}", entries["aic"].type)
    cube.store(acc, cube.part(slot, (SIZE, SIZE)))
    push(cube, slot, BY_ROWS)
    cube.end()
    step = vector.repeat(5)
    slot = pop(vector, entries["aiv"].type, BY_ROWS)
    tile = vector.load(
        vector.part(slot, HALVES[BY_ROWS]), vector.tile("vec", HALVES[BY_ROWS], "f32")
    )
    vector.lines.append(f"pto.tfree_from_aic({slot}) {marks}")
    vector.store(tile, own_part(vector, "c", step, 5, BY_ROWS))
    vector.end()
    return module(cube, vector)


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_slots_are_handed_out_as_views(arch):
    a, b, c = operands(5)
    run_clean(through_views(arch), a, b, c, ring(2), **TILE)
    assert np.array_equal(c.data, a @ b)
    program = without(through_views(arch), "pto.tfree")
    assert kinds(run(program, *operands(5), ring(2))) == [Kind.DEADLOCK]


def in_sections(signal, wait):
    """The cube stores a product in GM, and each vector core copies a half of it.

    With one pointer for both, ptoas would set a flag in one section and wait for it in the other.
    """
    f = Function("a3", "", a="f16", b="f16", c="f32", sent="f32", received="f32", ffts="i64")
    f.lines += ["pto.set_ffts %ffts : !pto.ptr<i64>", "pto.section.cube {"]
    f.store(f.product("a", "b", (SIZE, SIZE, SIZE)), f.view("sent", (SIZE, SIZE)))
    f.lines += [signal, "}", "pto.section.vector {", wait]
    place = (SIZE, SIZE), HALVES[BY_ROWS], (f.times(f.subblock(), 16), 0)
    tile = f.load(f.view("received", *place), f.tile("vec", HALVES[BY_ROWS], "f32"))
    f.store(tile, f.view("c", *place))
    f.end()
    return module(f)


SYNCALL = "pto.syncall() mode = #pto.sync_all_mode<hard>, core_type = #pto.sync_core_type<mix>"


@pytest.mark.parametrize(
    ("signal", "wait", "expected"),
    [
        ("pto.sync.set <PIPE_FIX>, 3", "pto.sync.wait <PIPE_MTE2>, 3", []),
        (SYNCALL, SYNCALL, []),
        ("pto.sync.set <PIPE_MTE2>, 3", "pto.sync.wait <PIPE_MTE2>, 3", [Kind.RACE]),
        ("pto.sync.set <PIPE_FIX>, 3", "pto.sync.wait <PIPE_MTE2>, 4", [Kind.DEADLOCK]),
        ("", "", [Kind.RACE]),
    ],
)
def test_sections_run_on_their_own_cores(signal, wait, expected):
    a, b, c = operands(1)
    shared, ffts = ring(1), np.zeros(1, np.int64)
    assert kinds(run(in_sections(signal, wait), a, b, c, shared, shared, ffts)) == expected
    assert expected or np.array_equal(c.data, a @ b)


def test_uneven_halves_give_the_first_vector_core_one_more_row():
    cube, vector = pair("a3", 1)
    left = cube.operand("a", "left", (SIZE, SIZE), valid=(31, SIZE))
    acc = cube.tile("acc", (SIZE, SIZE), "f32", valid=(31, SIZE))
    cube.op("tmatmul", left, cube.operand("b", "right", (SIZE, SIZE)), acc)
    push(cube, acc, BY_ODD_ROWS)
    which = vector.value("arith.index_cast %subblock : i32 to index", "index")
    rows = vector.value(f"arith.subi {vector.number(16).name}, {which}", "index")
    held = vector.tile_type("vec", (16, SIZE), "f32", valid=("?", "?"))
    sizes = f"({rows.name}, {vector.number(SIZE).name})"
    tile = vector.value(f"pto.tpop_from_aic{sizes} {{id = 0, split = 3}} -> {held}", held)
    vector.store(tile, vector.view("c", (31, SIZE), (rows, SIZE), (vector.times(which, 16), 0)))
    free(vector, BY_ODD_ROWS)
    a, b, _ = operands(1)
    c = out((31, SIZE), np.float32)
    run_clean(module(cube, vector), a, b, c, ring())
    assert np.array_equal(c.data, a[:31] @ b)


def placed(f, space, shape, element, layout=None, address=0):
    held = f.tile_type(space, shape, element, layout)
    return f.value(f"pto.alloc_tile addr = {f.number(address, 'i64').name} : {held}", held)


@pytest.mark.parametrize(("split", "mode"), [(BY_ROWS, "m"), (BY_COLUMNS, "n")])
def test_a5_moves_tiles_between_the_cores_without_a_pipe(split, mode):
    """Each vector core inserts a strip of a into L1, and gets a half of the product."""
    f = Function("a5", "", a="f16", b="f16", c="f32")
    staged, half = placed(f, "mat", (SIZE, SIZE), "f16"), placed(f, "vec", HALVES[split], "f32")
    f.lines += ["pto.section.cube {", *(f"pto.wait_intra_block <PIPE_MTE1>, {n}" for n in (0, 16))]
    left, right = (placed(f, side, (SIZE, SIZE), "f16") for side in ("left", "right"))
    acc = placed(f, "acc", (SIZE, SIZE), "f32")
    b = f.load(f.view("b", (SIZE, SIZE)), placed(f, "mat", (SIZE, SIZE), "f16", address=SLOT))
    f.barrier()
    f.move(staged, left)
    f.move(b, right)
    f.barrier()
    f.op("tmatmul", left, right, acc)
    f.barrier()
    f.move(acc, half, accToVecMode=f"#pto.acc_to_vec_mode<dual_mode_split_{mode}>")
    f.lines += [*(f"pto.set_intra_block <PIPE_FIX>, {n}" for n in (1, 17)), "}"]
    f.lines.append("pto.section.vector {")
    which, strides = f.subblock(), (1024, 512, 256, 16, 1)
    source = f.tensor("a", (1, 2, 2, 16, 16), strides, "nz")
    strip = placed(f, "vec", (SIZE, 16), "f16", "nz", SLOT)
    f.load(f.part(source, (1, 1, 2, 16, 16), (0, which, 0, 0, 0)), strip)
    f.barrier()
    f.op("tinsert", strip, 0, f.times(which, 16), staged, None, None)
    f.lines += ["pto.set_intra_block <PIPE_MTE3>, 0", "pto.wait_intra_block <PIPE_MTE3>, 1"]
    corner = (f.times(which, 16), 0)[:: 1 if split == BY_ROWS else -1]
    f.store(half, f.view("c", (SIZE, SIZE), HALVES[split], corner))
    f.end()
    a, b, c = operands(1)
    run_clean(module(f), np.stack(np.hsplit(a, 2)), b, c, **TILE)
    assert np.array_equal(c.data, a @ b)


def test_an_entry_calls_a_function_for_each_kind_of_core():
    text = doubled_product("a3", BY_ROWS, 3, 3).replace("func.func @", "func.func private @")
    text = text.replace(", %subblock: i32", "").replace("%subblock : i32", "%subblock : i64")
    text = text.replace("<vector>} {", "<vector>} {\n%subblock = pto.get_subblock_idx")
    parameters = Function("a3", "", a="f16", b="f16", c="f32", ring="f32").parameters
    names, types = map(", ".join, zip(*(each.split(": ") for each in parameters), strict=True))
    entry = f"""func.func @main({", ".join(parameters)}) attributes {{pto.entry}} {{
      func.call @kernel_aic({names}) : ({types}) -> ()
      func.call @kernel_aiv({names}) : ({types}) -> ()
      return
    }}"""
    a, b, c = operands(3)
    run_clean(f"{text.removesuffix('}')}{entry}}}", a, b, c, ring())
    assert np.array_equal(c.data, 2 * a @ b)
