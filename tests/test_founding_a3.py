"""The three founding bugs have forms for a3, which are caught, beside sound twins."""

import pytest
from projects import REPOSITORY, Project


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("founding") / "project")
    files = [REPOSITORY / "cases" / name for name in ("bursts.py", "tails.py", "layouts.py")]
    return project.run(*files, "-m", "founding", "--arch=a3")


@pytest.mark.parametrize("batch", [1, 2])
def test_the_tail_store_names_its_axis_and_both_extents(outcome, batch):
    name = f"whole_tile_store[B:{batch}-S:2]"
    assert outcome.statuses[name] == "known"
    text = outcome.message(name)
    assert f"384 elements past the end of y (float16[{batch}, 128, 2, 64])" in text
    assert "on axis 2 the transfer's extent is 8" in text
    assert "the buffer's extent is 2" in text


@pytest.mark.parametrize("count", [18, 19])
def test_an_unpadded_load_changes_24_lanes(outcome, count):
    name = f"unpadded_burst[count:{count}]"
    assert outcome.statuses[name] == "known"
    assert f"dst[0, {count}] to dst[0, 23]" in outcome.message(name)
    assert "the rounded tail of a burst" in outcome.message(name)


def test_a_load_with_the_stride_of_the_tile_gets_only_its_first_row_right(outcome):
    name = "nd2nz_with_the_stride_of_the_tile"
    assert outcome.statuses[name] == "known"
    assert "1,920 of 2,048 elements" in outcome.message(name)


def test_the_sound_twins_pass(outcome):
    passed = {name for name, status in outcome.statuses.items() if status == "passed"}
    assert passed >= {
        "whole_tile_store_that_fits[B:1-S:16]",
        "valid_shape_store[B:2-S:2]",
        "unpadded_burst_of_whole_blocks[count:24]",
        *(f"burst_padded_with_zeros[count:{count}]" for count in (18, 19, 24)),
        "nd2nz_wide_tensor[col:8064]",
    }
    assert outcome.code == 0
