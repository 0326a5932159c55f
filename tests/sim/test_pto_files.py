"""Tile-level `.pto` files as people write them, through the real ptoas."""

import numpy as np
import pytest
from cube_programs import small
from support import kinds, out, program, run, run_clean

from harness.errors import CaseError

PTR = "!pto.ptr<f32>"
NZ = "blayout=col_major, slayout=row_major"
NUMBERS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 3, 5, 16, 32, 512, 1024))
STRIP = 16 * 8  # elements in a fractal of float32


def tile(space, rows=32, cols=32, more=""):
    return f"!pto.tile_buf<{space}, {rows}x{cols}xf32{more and ', '}{more}>"


def window(name, pointer, at="%c0, %c0", rows=32, cols=32):
    """Of a matrix with 32 columns. Gives its lines, and the operand with its type."""
    whole, part = (
        "!pto.tensor_view<?x?x?x?x?xf32>",
        f"!pto.partition_tensor_view<1x1x1x{rows}x{cols}xf32>",
    )
    return (
        f"""%{name}_all = pto.make_tensor_view {pointer}, shape = [%c1, %c1, %c1, %c1024, %c32],
          strides = [%c1024, %c1024, %c1024, %c32, %c1] : {whole}
        %{name} = pto.partition_view %{name}_all, offsets = [%c0, %c0, %c0, {at}],
          sizes = [%c1, %c1, %c1, %c{rows}, %c{cols}] : {whole} -> {part}""",
        f"%{name} : {part}",
    )


def load(name, pointer, held, *where):
    lines, part = window(f"{name}_from", pointer, *where)
    return (
        f"{lines}\n%{name} = pto.alloc_tile : {held}\npto.tload ins({part}) outs(%{name} : {held})"
    )


def store(name, pointer, held, *where):
    lines, part = window(f"{name}_to", pointer, *where)
    return f"{lines}\npto.tstore ins(%{name} : {held}) outs({part})"


def function(name, body, marks=""):
    return f"func.func @{name}(%x: {PTR}, %y: {PTR}) {marks} {{\n{NUMBERS}{body}\nreturn\n}}\n"


def negate(extra=""):
    vec = tile("vec")
    return f"""{load("t", "%x", vec)}
    pto.tneg ins(%t : {vec}) outs(%t : {vec})
    {extra}
    {store("t", "%y", vec)}"""


MAT, ACC = tile("mat", more=NZ), tile("acc", more=f"{NZ}, fractal=1024")
LEFT = tile("left", more="slayout=row_major")  # ptoas gives it the order that a5 needs
RIGHT = tile("right", more="slayout=col_major")


def square(of):
    return f"""%left = pto.alloc_tile : {LEFT}
    %right = pto.alloc_tile : {RIGHT}
    %acc = pto.alloc_tile : {ACC}
    pto.tmov ins(%{of} : {MAT}) outs(%left : {LEFT})
    pto.tmov ins(%{of} : {MAT}) outs(%right : {RIGHT})
    pto.tmatmul ins(%left, %right : {LEFT}, {RIGHT}) outs(%acc : {ACC})"""


def result(text, x):
    y = out(x.shape, "f4")
    run_clean(text, x, y)
    return y.data


X = small(0, (32, 32), "float32")
VECTOR = "attributes {pto.kernel_kind = #pto.kernel_kind<vector>}"
CALL = f"func.call @inner(%x, %y) : ({PTR}, {PTR}) -> ()"


@pytest.mark.parametrize(
    "text",
    [
        f"module {VECTOR} {{{function('inner', negate())}{function('outer', CALL)}}}",
        function("other", negate()) + function("k", negate(), "attributes {hacc.entry}"),
    ],
    ids=["calls-the-other", "hacc-entry"],
)
def test_the_entry_is_found(text):
    np.testing.assert_array_equal(result(text, X), -X)


@pytest.mark.parametrize("head", ["", 'attributes {pto.target_arch = "a5"}'])
def test_a_file_is_read_by_the_rules_of_its_architecture(head):
    body = f"{load('m', '%x', MAT)}\n{square('m')}\n{store('acc', '%y', ACC)}"
    np.testing.assert_array_equal(result(f"module {head} {{{function('k', body)}}}", X), X @ X)


def test_a_module_of_no_kind_is_told_what_it_lacks():
    with pytest.raises(CaseError) as caught:
        program(function("k", "", VECTOR))
    assert "pto.kernel_kind" in caught.value.finding.hint


def test_a_tile_of_several_slots_is_placed_by_ptoas():
    vec = tile("vec")
    slots = f"!pto.multi_tile_buf<{vec}, count=2>"
    made = f"""%slots = pto.alloc_multi_tile : {slots}
    %t = pto.multi_tile_get %slots[%c1] : {slots} -> {vec}"""
    body = negate().replace(f"%t = pto.alloc_tile : {vec}", made)
    np.testing.assert_array_equal(result(function("k", body), X), -X)


def mixed(cube, vector, direction):
    """Each core runs its part five times, around a ring of two slots."""

    def unit(kind, body):
        body = f"""%ring = arith.constant 65536 : i32
        %pipe = pto.initialize_l2l_pipe {{dir_mask = {direction}, slot_size = 4096, slot_num = 2,
          flag_base = 0, nosplit = false}}(%ring : i32) -> !pto.pipe
        %id = pto.get_subblock_idx
        %core = arith.index_cast %id : i64 to index
        %half = arith.muli %core, %c16 : index
        scf.for %i = %c0 to %c5 step %c1 {{
          %top = arith.muli %i, %c32 : index
          %lower = arith.addi %top, %half : index
          {body}
        }}"""
        mark = f"pto.kernel_kind = #pto.kernel_kind<{kind}>"
        kernel = function("k", body, f"attributes {{pto.entry, {mark}}}")
        return f"module attributes {{{mark}}} {{{kernel}}}"

    return f"module {{{unit('cube', cube)}{unit('vector', vector)}}}"


def pushed(name, held, split):
    return f"pto.tpush(%{name}, %pipe : {held}, !pto.pipe) {{split = {split}}}"


def popped(held, split, use):
    return f"""%got = pto.declare_tile -> {held}
    pto.tpop(%got, %pipe : {held}, !pto.pipe) {{split = {split}}}
    {use}
    pto.tfree(%pipe : !pto.pipe) {{split = {split}}}"""


HALVES = {1: ("%lower, %c0", 16, 32), 2: ("%top, %half", 32, 16)}
STACK = small(1, (5, 32, 32), "float32")


def squares(split):
    return f"{load('m', '%x', MAT, '%top, %c0')}\n{square('m')}\n{pushed('acc', ACC, split)}"


def cube_to_vector(split):
    half = tile("vec", *HALVES[split][1:])
    use = f"""%t = pto.alloc_tile : {half}
    pto.tneg ins(%got : {half}) outs(%t : {half})
    {store("t", "%y", half, *HALVES[split])}"""
    return mixed(squares(split), popped(half, split, use), 1)


@pytest.mark.parametrize("split", HALVES)
def test_the_cube_pushes_tiles_to_the_vector_cores(split):
    np.testing.assert_array_equal(result(cube_to_vector(split), STACK), -(STACK @ STACK))


@pytest.mark.parametrize(("guard", "expected"), [("eq", []), ("sge", ["deadlock"])])
def test_a_whole_tile_goes_to_the_first_vector_core_alone(guard, expected):
    vec = tile("vec")
    use = f"""%t = pto.alloc_tile : {vec}
    pto.tneg ins(%got : {vec}) outs(%t : {vec})
    {store("t", "%y", vec, "%top, %c0")}"""
    vector = (
        f"%mine = arith.cmpi {guard}, %core, %c0 : index\nscf.if %mine {{{popped(vec, 0, use)}}}"
    )
    y = out(STACK.shape, "f4")
    text = mixed(squares(0), vector, 1).replace("nosplit = false", "nosplit = true")
    assert kinds(run(text, STACK, y)) == expected
    np.testing.assert_array_equal(y.data, -(STACK @ STACK))


def test_a_pop_with_no_push_is_a_deadlock():
    text = cube_to_vector(1).replace("to %c5", "to %c3", 1)
    assert kinds(run(text, STACK, out(STACK.shape, "f4"))) == ["deadlock"]


def vector_to_cube(split):
    _, rows, cols = HALVES[split]
    half, (strips, high) = tile("vec", rows, cols, NZ), (cols // 8, rows // 16)
    shape = f"1x{strips}x{high}x16x8xf32"
    sizes = "[%c1, %strips, %high, %c16, %c8]"
    vector = f"""%c8 = arith.constant 8 : index
    %strips = arith.constant {strips} : index
    %high = arith.constant {high} : index
    %fractal = arith.constant {STRIP} : index
    %strip = arith.constant {STRIP * high} : index
    %first = arith.muli %lower, %c32 : index
    %from = pto.addptr %x, %first : {PTR}, index -> {PTR}
    %all = pto.make_tensor_view %from, shape = {sizes},
      strides = [%c512, %strip, %fractal, %c8, %c1] {{layout = #pto.layout<nz>}}
      : !pto.tensor_view<{shape}>
    %part = pto.partition_view %all, offsets = [%c0, %c0, %c0, %c0, %c0], sizes = {sizes}
      : !pto.tensor_view<{shape}> -> !pto.partition_tensor_view<{shape}>
    %t = pto.alloc_tile : {half}
    pto.tload ins(%part : !pto.partition_tensor_view<{shape}>) outs(%t : {half})
    {pushed("t", half, split)}"""
    cube = popped(MAT, split, f"{square('got')}\n{store('acc', '%y', ACC, '%top, %c0')}")
    return mixed(cube, vector, 2)


@pytest.mark.parametrize("split", HALVES)
def test_the_vector_cores_push_tiles_to_the_cube(split):
    halves = [half for matrix in STACK for half in np.split(matrix, 2, split - 1)]
    x = np.reshape([np.hsplit(half, half.shape[1] // 8) for half in halves], STACK.shape)
    np.testing.assert_array_equal(result(vector_to_cube(split), x), STACK @ STACK)
