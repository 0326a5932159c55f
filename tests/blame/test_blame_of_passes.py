"""Faults in ptoas's sync and placement, and levels that differ with no reference at hand."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from blamed_kernels import F32, launch, through, tile, view, with_scalar
from ptodsl import pto

from harness import sim
from harness.blame import KernelLaunch, NotComparedError, second_opinion
from harness.blame.kernel_launch import copied
from harness.compiler import source
from harness.devices.simulated import SimulatedDevice
from harness.results import Finding, Kind

MISMATCH = Finding(kind=Kind.MISMATCH, message="y is wrong")


def kernel_launch(arch, body, rows=16, edit=lambda text: text, x=None, **options):
    return launched_with(arch, launch(arch, body, None, rows, **options).kernel, rows, edit, x)


def launched_with(arch, kernel, rows=16, edit=lambda text: text, x=None):
    program = SimulatedDevice(arch).build(source.trace(kernel), kernel)
    program = replace(program, lowered=replace(program.lowered, text=edit(program.lowered.text)))
    if x is None:
        x = np.random.default_rng(0).uniform(1, 2, (rows, 64)).astype("f4")
    args = [sim.Buffer("x", x, "in"), sim.Buffer("y", np.zeros_like(x), "out")]
    return KernelLaunch(program=program, kernel=kernel, args=args, grid=1, root=Path(), seconds=60)


def findings_of(launched):
    return launched.program.simulate(copied(launched.args), 1).findings


def without_line(number):
    return lambda text: "\n".join(
        line for index, line in enumerate(text.split("\n")) if index != number
    )


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_any_flag_or_barrier_that_ptoas_drops_is_its_fault(arch):
    body = through(with_scalar("adds", 1.0), with_scalar("muls", 2.0), trips=2)
    lines = kernel_launch(arch, body).program.lowered.text.split("\n")
    parties = []
    for number, line in enumerate(lines):
        if "_flag" in line or "pto.barrier" in line or "pto.mem_bar" in line:
            launched = kernel_launch(arch, body, edit=without_line(number))
            if findings := findings_of(launched):
                blame = second_opinion(launched, findings)
                parties.append(blame and blame.party)
    assert len(parties) >= 10
    assert set(parties) == {"compiler"}


def test_a_race_inside_a_template_names_its_op():
    def onto_one_row(text):
        """The store's rows get the stride 0."""
        store = next(line for line in text.split("\n") if "pto.copy_ubuf_to_gm" in line)
        return text.replace(store, store.replace("%c256_i64, %c256_i64 :", "%c0_i64, %c256_i64 :"))

    launched = kernel_launch("a5", through(pto.tile.abs), 8, onto_one_row)
    findings = findings_of(launched)
    blame = second_opinion(launched, findings)
    assert (findings[0].kind, blame.party, blame.tile_op) == ("race", "compiler", "pto.tstore")
    assert "writes rows 0 bytes apart; the view's pitch is 256" in blame.finding.message
    assert not blame.known_bug  # the view's strides are static


def test_a_tile_that_ptoas_lays_on_a_live_one_is_named():
    def body(x, y):
        a, b, c, total = (tile() for _ in range(4))
        pto.tile.load(view(x), a)
        pto.tile.muls(a, 2.0, b)
        pto.tile.adds(a, 5.0, c)
        pto.tile.add(b, c, total)
        pto.tile.store(total, view(y))

    def overlay(text):
        assert "addr = %c4096_i64" in text
        return text.replace("addr = %c4096_i64", "addr = %c2048_i64")

    blame = second_opinion(kernel_launch("a3", body, 8, overlay), [MISMATCH])
    assert (blame.party, blame.tile_op) == ("compiler", "pto.tadds")
    for words in ("UB bytes 2048 to 4095", "dst of pto.tadds", "dst of pto.tmuls"):
        assert words in blame.finding.message


def test_a_tile_that_the_next_iteration_overwrites_is_named():
    @pto.jit(target="a3", backend="emitc", kernel_kind="vector")
    def kernel(x: F32, y: F32):
        before = tile()
        pto.tile.load(view(x), before)
        for row in range(0, 16, 8):
            now = tile()
            pto.tile.load(view(x, row), now)
            pto.tile.store(before, view(y, row))
            before = now

    blame = second_opinion(launched_with("a3", kernel), [MISMATCH])
    assert (blame.party, blame.tile_op) == ("compiler", "pto.tload")
    assert "one address in all iterations" in blame.finding.hint


def test_atomic_mode_that_is_left_on_is_no_fault_of_sync():
    def body(x, y):
        pto.set_atomic_f32()
        pto.set_atomic_add()

    launched = kernel_launch("a5", body, mode="explicit")
    blame = second_opinion(launched, findings_of(launched))
    assert (blame.party, blame.finding.message) == ("kernel", "the kernel's own ops do this")


def test_a_reshaped_tile_is_no_other_tile():
    def body(x, y):
        a, b = tile(16), tile(16)
        pto.tile.load(view(x, rows=16), a)
        pto.tile.expands(0.0, pto.tile.reshape(a, shape=[8, 128]))
        pto.tile.adds(a, 1.0, b)
        pto.tile.store(b, view(y, rows=16))

    assert second_opinion(kernel_launch("a3", body), [MISMATCH]).party == "kernel"


def less_its_sum(a, b):
    """Each step loses the digits in which the levels agree."""
    sums, spread = tile(1), tile()
    pto.tile.colsum(a, sums)
    pto.tile.colexpand(sums, spread)
    pto.tile.muls(spread, 1 / 8, spread)
    pto.tile.sub(a, spread, b)


def test_rounding_that_builds_up_is_nobodys_fault():
    x = np.random.default_rng(0).uniform(1000, 1001, (8, 64)).astype("f4")
    body = through(pto.tile.rsqrt, less_its_sum, with_scalar("muls", 1e9))
    launched = kernel_launch("a5", body, 8, x=x)
    assert second_opinion(launched, ()) is None


def test_levels_that_differ_need_no_reference():
    body = through(pto.tile.exp, with_scalar("adds", 1.0), pto.tile.log, trips=2)
    launched = kernel_launch("a5", body, edit=lambda text: text.replace("pto.vadds", "pto.vmuls"))
    assert not findings_of(launched)
    blame = second_opinion(launched, ())
    assert (blame.party, blame.finding.kind) == ("compiler", "mismatch")
    assert blame.tile_op == "pto.tadds"


def test_one_level_is_not_compared():
    with pytest.raises(NotComparedError, match="only one level"):
        second_opinion(kernel_launch("a3", through(pto.tile.exp), 8), ())
