"""Kernels that are right or wrong by where their tiles lie."""

import numpy as np
import pytest
from support import run
from tile_level import module

from harness.sim import Buffer

COLUMN = "8x1xf32, blayout=col_major"
FAR, FURTHER = 65536, 131072


def kernel(*lines, arch="a3", kind="vector"):
    """A line is text, or an op's name and its tiles as (type, address), with the result last."""
    body = ["pto.barrier <PIPE_ALL>"]  # with sync of its own, a kernel gets none from ptoas
    for number, line in enumerate(lines):
        if isinstance(line, str):
            body.append(line)
            continue
        name, *tiles = line
        names = [f"%t{number}.{index}" for index in range(len(tiles))]
        types = [f"!pto.tile_buf<vec, {held}>" for held, _ in tiles]
        for value, held, (_, address) in zip(names, types, tiles, strict=True):
            body.append(f"{value}.at = arith.constant {address} : i64")
            body.append(f"{value} = pto.alloc_tile addr = {value}.at : {held}")
        sources = f"{', '.join(names[:-1])} : {', '.join(types[:-1])}"
        body.append(f"pto.{name} ins({sources}) outs({names[-1]} : {types[-1]})")
    return module(arch, "%x: !pto.ptr<f32, gm>", "\n".join(body), kind)


def findings(*lines, **options):
    source = Buffer("x", np.ones(1024, np.float32), "in")
    return run(kernel(*lines, **options), source, level="tile").findings


def f32(shape, address):
    return f"{shape}xf32", address


UNSAFE = [
    ("tabs", f32("8x64", 0), f32("8x64", 256)),
    ("tabs", f32("8x64", 32), f32("8x64", 0)),
    ("tmov", f32("64x64", 0), f32("64x64", 8192)),
    ("tcvt", ("32x128xf16", 0), f32("32x128", 0)),
    ("ttrans", f32("8x8", 0), f32("8x8", FAR), f32("8x8", 0)),
    ("ttrans", f32("64x64", 0), f32("64x64", 0), f32("64x64", FAR)),
    ("trowsum", f32("8x256", 0), f32("8x256", 256), (COLUMN, FAR)),
    ("tcolmax", f32("8x64", 0), f32("1x64", 768)),
    ("trowexpand", f32("8x8", 256), f32("8x64", 0)),
    ("tcolexpandsub", f32("32x64", 0), f32("1x64", 0), f32("32x64", 0)),
    ("tcolexpandexpdif", f32("32x64", 0), f32("1x64", 0), f32("32x64", 0)),
]
SAFE = [
    ("tadd", f32("8x64", 0), f32("8x64", 0), f32("8x64", 0)),
    ("tabs", f32("8x64", 256), f32("8x64", 0)),
    ("tabs", ("8x128xf32, valid=8x64", 0), ("8x128xf32, valid=8x64", 256)),
    ("tcvt", f32("32x128", 0), ("32x128xf16", 0)),
    ("ttrans", f32("64x64", 0), f32("64x64", FAR), f32("64x64", 0)),
    ("trowsum", f32("8x256", 0), f32("8x256", 0), (COLUMN, FAR)),
    ("trowmax", f32("8x64", 0), f32("8x64", FAR), (COLUMN, 0)),
    ("tcolmax", f32("8x64", 0), f32("1x64", 0)),
    ("tcolexpand", f32("1x64", 0), f32("8x64", 0)),
    ("tcolexpandsub", f32("32x64", 0), f32("1x64", FAR), f32("32x64", 0)),
    ("trowexpandmul", f32("8x64", FAR), (COLUMN, 0), f32("8x64", 0)),
    ("tpartadd", f32("8x64", FAR), ("8x64xf32, valid=4x64", 0), f32("8x64", 0)),
]


def apart(ops):
    return [line for op in ops for line in (op, "pto.barrier <PIPE_ALL>")]


def test_an_op_that_overwrites_a_source_before_it_reads_it_is_a_race():
    found = findings(*apart(UNSAFE))
    assert [each.message.split()[0] for each in found] == [f"pto.{op[0]}" for op in UNSAFE]
    assert all(each.kind == "race" and "has yet to read" in each.message for each in found)


def test_operands_may_overlap_where_the_reads_come_first():
    assert not findings(*apart(SAFE))


def test_a_long_write_needs_no_barrier_only_before_a_read_of_the_same_tile():
    writer = ("tabs", f32("32x64", FAR), f32("32x64", 0))
    assert not findings(writer, ("tabs", f32("32x64", 0), f32("32x64", FURTHER)))
    wide = "2x1024xf32, valid=2x64"
    (found,) = findings(writer, ("tabs", (wide, 0), (wide, FURTHER)))
    assert found.kind == "race"
    assert "barrier on PIPE_V" in found.hint


def test_a_tsync_with_no_operands_orders_nothing():
    first, second = (("tabs", f32("1x64", at), f32("1x64", at + 256)) for at in (0, 256))
    (found,) = findings(first, '"pto.tsync"() : () -> ()', second)
    assert found.kind == "race"


def load_into(held):
    view, tensor = "!pto.partition_tensor_view<32x32xf32>", "!pto.tensor_view<?x?xf32>"
    return f"""
    %at = arith.constant 0 : i64
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %n = arith.constant 32 : index
    %t = pto.alloc_tile addr = %at : !pto.tile_buf<{held}>
    %all = pto.make_tensor_view %x, shape = [%n, %n], strides = [%n, %c1] : {tensor}
    %v = pto.partition_view %all, offsets = [%c0, %c0], sizes = [%n, %n] : {tensor} -> {view}
    pto.tload ins(%v : {view}) outs(%t : !pto.tile_buf<{held}>)"""


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize(
    ("kind", "held", "memory"),
    [
        ("vector", "mat, 32x32xf32, blayout=col_major, slayout=row_major", "L1"),
        ("cube", "vec, 32x32xf32", "UB"),
    ],
)
def test_a_core_cannot_load_into_a_memory_of_the_other_kind(arch, kind, held, memory):
    (found,) = findings(load_into(held), arch=arch, kind=kind)
    assert found.kind == "illegal-op"
    assert f"uses {memory}, which PIPE_MTE2 of a {kind} core cannot reach" in found.message
