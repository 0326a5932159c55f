"""Translation: control flow, calls, and what the simulator lacks."""

from pathlib import Path

import numpy as np
import pytest
from micro import GM, Kernel
from support import kinds, load, module, out, run, run_clean

from harness.sim import Buffer
from harness.sim.table import table


def result_of(body, n):
    """`body` makes the i32 %r of the i32 %n."""
    store = f"\n%at = arith.constant 0 : index\npto.store %r, %y[%at] : {GM}, index, i32"
    constants = "".join(f"%c{i} = arith.constant {i} : i32\n" for i in range(3))
    y = out(1, "i4")
    run_clean(load(module(f"%y: {GM}, %n: i32", constants + body + store)), y, n)
    return y.data[0]


FIBONACCI = """
%r, %_ = scf.for %i = %c0 to %n step %c1 iter_args(%a = %c0, %b = %c1) -> (i32, i32) : i32 {
  %sum = arith.addi %a, %b : i32
  scf.yield %b, %sum : i32, i32
}"""
SWITCH = """
%which = arith.index_cast %n : i32 to index
%r = scf.index_switch %which -> i32
case 5 { scf.yield %c1 : i32 }
case 7 { scf.yield %c2 : i32 }
default { scf.yield %c0 : i32 }"""


@pytest.mark.parametrize(
    ("body", "results"),
    [
        (FIBONACCI, {-1: 0, 3: 2, 40: 102334155}),
        (SWITCH, {5: 1, 6: 0, 7: 2}),
    ],
    ids=["for", "switch"],
)
def test_control_flow(body, results):
    assert {n: result_of(body, n) for n in results} == results


def test_a_call_into_another_unit():
    text = f"""
    module {{
      module {{
        func.func private @put({GM}, i32)
        func.func @kernel(%y: {GM}, %n: i32) {{
          func.call @put(%y, %n) : ({GM}, i32) -> ()
          return
        }}
      }}
      module {{
        func.func @put(%y: {GM}, %n: i32) {{
          %at = arith.constant 0 : index
          pto.barrier <PIPE_ALL>
          pto.store %n, %y[%at] : {GM}, index, i32
          return
        }}
      }}
    }}"""
    y = out(1, "i4")
    run_clean(load(text), y, 7)
    assert y.data[0] == 7
    (finding,) = run(load(text.replace("func @put", "func @other")), y, 7).findings
    assert "@put, which has no body" in finding.message


def test_a_pointer_keeps_its_buffer_through_an_integer():
    k = Kernel("x", "y")
    address = k.arith("addi", k.value(f"pto.castptr %y : {GM} -> i64"), 8)
    k.put(k.value(f"pto.castptr {address} : i64 -> {GM}")[1:], 0, 5)
    y = out(3, "i4")
    run_clean(k.load(), np.zeros(8, "i4"), y)
    assert y.data[2] == 5
    assert run(k.load(), np.zeros(8, "i4"), out(2, "i4")).findings[0].buffer == "y"


def test_every_op_that_is_lacking_is_named():
    k = Kernel("y")
    k.put("y", 0, 1)
    for _ in range(2):
        k.line('"other.op"() : () -> ()')
    with k.when("eq", 0, 1):
        k.value("pto.alloc_tile : !pto.tile_buf<vec, 8x64xf32>")
    outcome = run(k.load(), out(1, "i4"))
    assert (kinds(outcome), outcome.completed) == (["unsupported"], False)
    assert [(each.op, len(each.ir_lines)) for each in outcome.findings] == [
        ("other.op", 2),
        ("pto.alloc_tile", 1),
    ]
    assert "left unlowered" in outcome.findings[1].message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("#include <pto/pto-inst.hpp>", "cannot read"),
        ("module {}", "no function @kernel"),
        (module("", "").replace("a5", "a3"), "is for a3"),
        (module("%x: !pto.ptr<f32, ub>", ""), "only buffers in GM"),
    ],
)
def test_programs_that_cannot_run(text, words):
    (finding,) = run(load(text)).findings
    assert (finding.kind, words in finding.message) == ("unsupported", True)


def test_atomic_stores_of_many_blocks_do_not_race():
    k = Kernel("x", "y")
    k.copy_in("x", 0, 0, 8)
    k.barrier()
    k.line("pto.set_atomic_s32")
    k.line("pto.set_atomic_add")
    k.copy_out(0, "y", 0, 8)
    k.line("pto.set_atomic_none")
    y = Buffer("y", np.ones(8, "i4"), "inout")
    run_clean(k.text(), np.arange(8, dtype="i4"), y, grid=12)
    assert y.data.tolist() == [1 + 12 * i for i in range(8)]
    assert kinds(run(k.text(), y.data, out(8, "i4"))) == ["uninitialised-read"]


def test_the_table_of_ops_is_current():
    assert Path(__file__).parents[2].joinpath("docs/ops.md").read_text() == table()
