"""Kernels that ptoas accepts for a3 and pto-isa does not, each beside a twin that both accept.

The verdicts were checked against pto-isa 3186c381 with a C++ compiler.
"""

import dataclasses

import pytest

from harness.compiler import isa_rules
from harness.compiler.source import Source
from harness.errors import CaseError

SOURCE = Source(
    text="",
    entry="k",
    arch="a3",
    backend="emitc",
    explicit=True,
    insert_sync=False,
    parameters=(),
    place="k.py:1",
)
NZ = "blayout=col_major, slayout=row_major"
ZN = "slayout=col_major"
ZZ = "slayout=row_major"


def tile(text):
    return f"!pto.tile_buf<{text}>"


def module(op, sources, target, *, scalar=""):
    """One op, whose tiles are the function's arguments."""
    types = [*map(tile, sources), *filter(None, [scalar])]
    names = [f"%s{n}" for n in range(len(types))]
    arguments = ", ".join(map(": ".join, zip(names, types, strict=True)))
    return f"""func.func @k({arguments}, %d: {tile(target)}) {{
      pto.{op} ins({", ".join(names)} : {", ".join(types)}) outs(%d : {tile(target)})
      return
    }}"""


def load(shape, layout, target):
    view = f"!pto.partition_tensor_view<{shape}xf16>"
    return f"""func.func @k(%s: {view}, %d: {tile(target)}) {{
      pto.tload ins(%s : {view}) outs(%d : {tile(target)}) {{layout = #pto.layout<{layout}>}}
      return
    }}"""


def unary(op, source, target=None):
    return module(op, [f"vec, {source}"], f"vec, {target or source}")


def fmod(dtype):
    return module("tfmod", [f"vec, 4x64x{dtype}"] * 2, f"vec, 4x64x{dtype}")


def select(cols):
    sources = ["vec, 4x32xi8", "vec, 4x64xf32", f"vec, 4x{cols}xf32, valid=4x64", "vec, 4x64xi32"]
    return module("tsel", sources, "vec, 4x64xf32")


def into_left(shape, layout):
    return module("tmov", [f"mat, {shape}xf16{layout}"], f"left, {shape}xf16, {ZZ}")


def extract_bytes(cols):
    whole, part = tile("vec, 4x64xi8"), tile(f"vec, 4x64xi8, valid=2x{cols}")
    return f"""func.func @k(%s: {whole}, %at: index, %d: {part}) {{
      pto.textract ins(%s, %at, %at : {whole}, index, index) outs(%d : {part})
      return
    }}"""


def only(line):
    return f"func.func @k(%t: {tile('vec, 4x64xf32')}) {{\n{line}\nreturn\n}}"


def times_a_row(rows, cols, valid=""):
    whole = f"vec, {rows}x{cols}xf32{valid}"
    return module("tcolexpandmul", [whole, f"vec, 1x{cols}xf32"], whole)


L1 = f"mat, 32x32xf16, valid=?x?, {NZ}"
RULES = {
    "dst must hold one of f32, not f16": (fmod("f16"), fmod("f32")),
    "src must hold one of f32, f16, i32, i16, not ui16": (
        unary("tcolmax", "4x64xui16", "1x64xui16"),
        unary("tcolmax", "4x64xsi16", "1x64xsi16"),
    ),
    "src0, src1, dst must have one tile type": (select(72), select(64)),
    "not DN2NZ": (load("32x32", "dn", L1), load("32x32", "dn", f"mat, 32x32xf16, {ZN}")),
    "ND2NZ into mat needs a view of two axes": (load("?x?x?x?x?", "nd", L1), load("?x?", "nd", L1)),
    "a multiple of 16x16, not 1x256": (into_left("1x256", f", {NZ}"), into_left("1x256", "")),
    "a multiple of 1x256, not 1x64": (into_left("1x64", ""), into_left("16x64", f", {NZ}")),
    "an even count of valid columns": (extract_bytes(33), extract_bytes(34)),
    "a tile or a view is not an event": (
        only(f"pto.tsync ins(%t : {tile('vec, 4x64xf32')})"),
        only('"pto.tsync"() : () -> ()'),
    ),
}


@pytest.mark.parametrize("rule", RULES)
def test_a_broken_rule_is_a_compile_error_that_names_it(rule):
    broken, sound = RULES[rule]
    with pytest.raises(CaseError) as raised:
        isa_rules.check(SOURCE, broken)
    finding = raised.value.finding
    assert (raised.value.status, finding.kind) == ("compile-error", "compile-error")
    assert rule in finding.message
    assert "!pto.tile_buf" in finding.detail
    assert finding.source == "k.py:1"
    isa_rules.check(SOURCE, sound)
    isa_rules.check(dataclasses.replace(SOURCE, arch="a5"), broken)


def test_a_conversion_that_would_write_nothing_is_a_finding():
    with pytest.raises(CaseError) as raised:
        isa_rules.check(SOURCE, unary("tcvt", "4x64xbf16", "4x64xf16"))
    finding = raised.value.finding
    assert (raised.value.status, finding.kind) == ("failed", "illegal-op")
    assert "would write nothing: a3 has no conversion from bf16 to f16" in finding.message
    assert "bf16 converts to f32, i32" in finding.hint
    isa_rules.check(SOURCE, unary("tcvt", "4x64xbf16", "4x64xf32"))


WRONG_CODE = {
    "256 blocks apart": (times_a_row(8, 2048), times_a_row(8, 2040)),
    "512 blocks apart": (times_a_row(4, 4096), times_a_row(1, 4096)),
    "it has 256": (times_a_row(256, 64), times_a_row(255, 64)),
    "it has 304": (times_a_row(304, 16), times_a_row(304, 16, ", valid=?x?")),
    "pto.get_buf in k needs": (only("pto.get_buf [#pto.pipe_event_type<TVEC>, 0]"), only("")),
    "pto.rls_buf in k needs": (only("pto.rls_buf [#pto.pipe_event_type<TVEC>, 0]"), only("")),
}


@pytest.mark.parametrize("problem", WRONG_CODE)
def test_an_op_that_a3_would_get_wrong_is_a_finding(problem):
    broken, sound = WRONG_CODE[problem]
    with pytest.raises(CaseError) as raised:
        isa_rules.check(SOURCE, broken)
    assert raised.value.finding.kind == "illegal-op"
    assert problem in raised.value.finding.message
    isa_rules.check(SOURCE, sound)
    isa_rules.check(dataclasses.replace(SOURCE, arch="a5"), broken)


def test_the_rules_hold_when_a_run_only_compiles(project):
    project.cases("""
        from ptodsl import pto

        def launch(dtype, op):
            @pto.jit(target="a3", backend="emitc", kernel_kind="vector")
            def kernel(y: pto.ptr(pto.f32, "gm")):
                op(lambda *shape: pto.alloc_tile(shape=list(shape), dtype=getattr(pto, dtype)))

            return Launch(kernel, Out("y", 1, "float32"))

        @case(params={"dtype": ["f16", "f32"]})
        def remainder(dtype):
            return launch(dtype, lambda new: pto.tile.fmod(new(4, 64), new(4, 64), new(4, 64)))

        @case(params={"axis": ["row", "col"]})
        def gather(axis):
            shape = {"row": (4, 128), "col": (8, 64)}[axis]
            options = {"axis": axis, "mask_pattern": "P0101"}
            return launch("f32", lambda new: pto.tile.gather(new(*shape), new(4, 64), **options))
    """)
    outcome = project.run("--arch=a3", "--compile-only")
    assert outcome.code == 1
    assert outcome.statuses["remainder[dtype:f16]"] == "compile-error"
    assert "pto-isa for a3 rejects pto.tfmod in kernel" in outcome.message("remainder[dtype:f16]")
    assert "would gather along rows" in outcome.message("gather[axis:col]")
    assert outcome.kinds("remainder[dtype:f32]") == outcome.kinds("gather[axis:row]") == []
