"""The shipped catalog reproduces the tail store and the unpadded burst, beside sound twins."""

import msgspec
import pytest
from projects import REPOSITORY, Project

from harness.reports import error_map
from harness.results import ErrorMap


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("founding") / "project")
    files = [REPOSITORY / "cases" / name for name in ("bursts.py", "tails.py")]
    return project.run(*files, "-m", "founding")


def message(outcome, name, kind):
    (finding,) = (found for found in outcome.cases[name]["findings"] if found["kind"] == kind)
    return finding["message"]


@pytest.mark.parametrize("batch", [1, 2])
def test_the_tail_store_names_its_axis_and_both_extents(outcome, batch):
    name = f"whole_tile_store[B:{batch}-S:2]"
    assert outcome.statuses[name] == "known"
    text = message(outcome, name, "out-of-bounds")
    assert "copy_ubuf_to_gm" in text
    assert f"384 elements past the end of y (float16[{batch}, 128, 2, 64])" in text
    assert "on axis 2 the transfer's extent is 8" in text
    assert "the buffer's extent is 2" in text


def test_the_tail_store_claims_nothing_about_values_that_were_never_compared(outcome):
    (finding,) = outcome.cases["whole_tile_store[B:1-S:2]"]["findings"]
    assert "the buffer has room for 2 on axis 2" in finding["hint"]
    assert "valid extent" not in finding["hint"]
    drawn = msgspec.convert(finding["map"], ErrorMap)
    assert (drawn.shape, drawn.wrong) == ((1, 128, 2, 64), ())
    assert error_map.draw(drawn) == ["384 elements would be written past the end"]


@pytest.mark.parametrize("count", [18, 19])
def test_an_unpadded_burst_changes_24_lanes(outcome, count):
    name = f"unpadded_burst[count:{count}]"
    assert outcome.statuses[name] == "known"
    wrong = message(outcome, name, "mismatch")
    assert f"{24 - count} of 64 elements" in wrong
    assert f"[{count}:24]" in wrong
    assert "expected 0, got 1" in wrong
    cause = message(outcome, name, "uninitialised-read")
    assert f"ub[{count}] to ub[23]" in cause
    assert "the rounded tail of a burst" in cause


def test_the_sound_twins_pass(outcome):
    passed = {name for name, status in outcome.statuses.items() if status == "passed"}
    assert passed >= {
        "whole_tile_store_that_fits[B:1-S:16]",
        "valid_shape_store[B:2-S:2]",
        "unpadded_burst_of_whole_blocks[count:24]",
        *(f"burst_padded_with_zeros[count:{count}]" for count in (18, 19, 24)),
    }
    assert outcome.code == 0
