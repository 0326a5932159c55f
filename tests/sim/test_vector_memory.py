"""Micro-ops that move data between UB and registers."""

import numpy as np
import pytest
from registers import ALIGN, ROUNDS, Scope, mask, vreg
from tile_programs import records


@pytest.fixture
def k():
    return Scope()


def test_load_distributions(k):
    a = k.random("ui16", 512)
    base, held = k.source("ui16", a), vreg("ui16")
    for dist, offset, expected in [
        ("BRC_B16", 3, a[:, [3] * 128]),
        ("US_B16", 16, a[:, 16 + np.arange(128) // 2]),
        ("DS_B16", 16, a[:, 16:272:2]),
        ("UNPK_B16", 16, a[:, 16:80].astype(np.uint32)),
        ("BRC_BLK", 32, np.tile(a[:, 32:48], 8)),
        ("E2B_B16", 8, a[:, 8 + np.arange(128) // 16]),
    ]:
        k.expect(k.op("vlds", base, k.constant(offset), to=held, dist=dist), expected)
    raw = a.view(np.uint8)
    quarter = k.op("vlds", k.source("ui8", raw), k.constant(32), to=vreg("ui8"), dist="UNPK4")
    k.expect(quarter, raw[:, 32:96].astype(np.uint32))
    for dist, width in [("DINTLV_B16", 1), ("BDINTLV", 16)]:
        pair = k.op("vldsx2", base, k.constant(0), to=[held] * 2, dist=dist)
        for which, register in enumerate(pair):
            k.expect(register, a[:, :256][:, np.arange(256) // width % 2 == which])
    assert k.check().batched


def test_store_distributions_leave_inactive_lanes_alone(k):
    a, b, (flags, some), zero = k.random("ui32"), k.random("ui32"), k.some("ui32"), k.constant(0)
    x, y = k.load("ui32", a), k.load("ui32", b)
    for dist, t in [("NORM_B32", "ui32"), ("PK_B32", "ui16"), ("PK4_B32", "ui8")]:
        old = k.random(t, 64)
        target = k.target(t, np.where(flags, a.astype(old.dtype), old), old)
        k.op("vsts", x, target, zero, some, dist=dist)
    old = k.random("ui32", 8)
    target = k.target("ui32", np.where(np.arange(8) == 5, a[:, :1], old), old)
    k.op("vsts", x, target, k.constant(5), some, dist="1PT_B32")
    woven = np.stack([a, b], axis=2).reshape(ROUNDS, -1)
    k.op("vstsx2", x, y, k.target("ui32", woven), zero, some, dist="INTLV_B32")
    k.check()


def test_a_load_counts_its_offset_in_the_registers_elements(k):
    a = k.random("ui16", 512)
    base, raw = k.source("ui16", a), a.view(np.uint8)
    k.expect(k.op("vlds", base, k.constant(32), to=vreg("ui8")), raw[:, 32:288])
    low, _ = k.op("vldsx2", base, k.constant(64), to=[vreg("ui8")] * 2, dist="DINTLV_B8")
    k.expect(low, raw[:, 64:576:2])
    k.check()


def test_a_post_update_comes_after_the_access(k):
    a, every = k.random("i32", 128), k.first("i32")
    source, target, step = k.source("i32", a), k.target("i32", a), k.constant(64)
    for _ in range(2):
        x, source = k.op("vlds", source, step, to=[vreg("i32"), source.type])
        target = k.op("vsts", x, target, step, every, to=target.type)
    assert k.check().batched


def test_predicate_loads_and_stores(k):
    a, held = k.random("ui8", 128), mask("i8")
    base, bits = k.source("ui8", a), np.unpackbits(a, axis=1, bitorder="little")
    doubled = k.op("pldi", base, k.constant(3), to=held, dist="US")
    k.expect_bits(doubled, bits[:, 384:512].repeat(2, axis=1))
    k.expect_bits(k.op("plds", base, k.constant(32), to=held, dist="DS"), bits[:, 256:768:2])
    target = k.target("ui8", np.hstack([a[:, :16], a[:, 48:64]]), a[:, :32])
    k.op("psti", doubled, target, k.constant(1), dist="PK")
    assert k.check().batched


@pytest.mark.parametrize(("t", "index"), [("f32", "ui32"), ("i16", "ui16"), ("ui8", "ui16")])
def test_gather_and_scatter(k, t, index):
    a, (flags, some) = k.random(t, 256), k.some(index)
    places = np.array([k.rng.permutation(256)[: flags.shape[1]] for _ in a])
    wild = np.where(flags, places, -1).astype(k.random(index).dtype)
    indices, picked = k.load(index, wild), np.take_along_axis(a, places, axis=1)
    x = k.op("vgather2", k.source(t, a), indices, some, to=vreg(index if t == "ui8" else t))
    k.expect(x, np.where(flags, picked, 0).astype(np.uint16 if t == "ui8" else a.dtype))
    old = k.random(t, 256)
    new = old.copy()
    new[flags.nonzero()[0], places[flags]] = picked[flags]
    x = k.op("vbitcast", x, to=vreg(t)) if t == "ui8" else x
    k.op("vscatter", x, k.target(t, new, old), indices, some)
    k.check()


def test_strided_blocks(k):
    a, old, two, one = (
        k.random("i32", 256),
        k.random("i32", 256),
        *(k.constant(n, "i16") for n in (2, 1)),
    )
    x = k.op("vsldb", k.source("i32", a), two, one, k.first("i32", 20), to=vreg("i32"))
    places = 8 + np.arange(64) // 8 * 16 + np.arange(64) % 8
    k.expect(x, a[:, places] * (np.arange(64) < 24))
    new = old.copy()
    new[:, places[:20]] = a[:, places[:20]]
    k.op("vsstb", x, k.target("i32", new, old), two, one, k.first("i32", 20))
    assert k.check().batched


def copy_unaligned(k, *, flush):
    a, old = k.random("i32", 192), k.random("i32", 96)
    new = old.copy()
    new[:, 5:87] = a[:, 3:85]
    source, target = k.source("i32", a, skip=12), k.target("i32", new, old, skip=20)
    loading, storing = k.op("vldas", source, to=ALIGN), k.op("init_align", to=ALIGN)
    for count in (64, 1, 17):
        types = [vreg("i32"), ALIGN, source.type]
        x, loading, source = k.op("vldus", source, loading, k.constant(count), to=types)
        storing, target = k.op("vstus", storing, k.constant(count, "i32"), x, target, to=types[1:])
    k.op("vstas", storing, target, k.constant(flush, "i32"))


def test_unaligned_streams(k):
    copy_unaligned(k, flush=0)
    assert k.check().batched


def test_a_flush_must_be_where_its_stream_ended(k):
    copy_unaligned(k, flush=3)
    assert k.kinds() == ["misaligned"]


def test_squeezed_lanes_are_appended(k):
    a, old, (flags, some) = k.random("i32"), k.random("i32", 128), k.some("i32")
    new = old.copy()
    for row, kept in enumerate(flags):
        new[row, : 2 * kept.sum()] = np.tile(a[row, kept], 2)
    x, target, state = k.load("i32", a), k.target("i32", new, old), k.op("init_align", to=ALIGN)
    k.op("sprclr", spr="AR")
    for chosen in (some, k.predicate("i32", flags)):
        kept = k.op("vsqz", x, chosen, to=x.type)
        state = k.op("vstur", state, kept, target, to=ALIGN, mode="POST_UPDATE")
    k.op("vstar", state, target)
    stored = k.target("ui32", 8 * flags.sum(axis=1, keepdims=True, dtype=np.uint32))
    k.op("sprsts", stored, k.constant(0, "i32"), spr="AR")
    k.check()


def test_unaligned_predicate_stores(k):
    masks = [k.some("i32") for _ in range(5)]
    bits = np.packbits(np.hstack([flags for flags, _ in masks]), axis=1, bitorder="little")
    target, state = k.target("ui32", bits), k.op("init_align", to=ALIGN)
    for _, some in masks:
        state, target = k.op("pstu", state, some, target, to=[ALIGN, target.type])
    k.op("vstas", state, target, k.constant(0, "i32"))
    assert k.check().batched


def merge(k, lists, expected, config):
    k.scoped = False
    sources = [k.source("f32", np.tile(each, (ROUNDS, 1))) for each in lists]
    counts = sum(len(each) // 2 << 16 * n for n, each in enumerate(lists))
    target = k.target("f32", np.tile(expected, (ROUNDS, 1)))
    words = k.constant(counts, "i64"), k.constant(config, "i64")
    k.op("vmrgsort4", target, *sources, sources[0], *words)


def listed(*pairs):
    scores, indices = zip(*pairs, strict=True)
    return records(np.array(scores, np.float32), np.array(indices, np.uint32)).ravel()


LISTS = listed((9, 0), (5, 1), (1, 2)), listed((7, 3), (5, 4)), listed((8, 5), (5, 6), (4, 7))
UNTIL_THE_SECOND_ENDS = listed((9, 0), (8, 5), (7, 3), (5, 1), (5, 4))


def test_a_merge_can_stop_when_a_list_runs_out(k):
    merge(k, LISTS, UNTIL_THE_SECOND_ENDS, 0x1701)
    taken = k.op("get_vms4_sr", to=["i16"] * 4)
    for count, expected in zip(taken, (2, 2, 1, 0), strict=True):
        k.expect(k.op("vbr", count, to=vreg("i16")), np.full((ROUNDS, 1), expected, np.int16))
    k.check()


def test_a_merge_of_unsorted_lists_is_undefined(k):
    merge(k, [np.roll(LISTS[0], 2), *LISTS[1:]], UNTIL_THE_SECOND_ENDS, 0x701)
    [finding] = k.run()[0].findings
    assert "lists that are not sorted" in finding.message


@pytest.mark.parametrize(("config", "words"), [(0x501, "lists 0101"), (0x702, "repeats a merge")])
def test_a_merge_takes_only_the_documented_settings(k, config, words):
    merge(k, LISTS, UNTIL_THE_SECOND_ENDS, config)
    [finding] = k.run()[0].findings
    assert (finding.kind, words in finding.message) == ("bad-field", True)
