"""The stride faults of a Qwen3 projection, put back into TileOps, against the shipped catalog."""

import pytest
from planted import copy_templates, plant
from projects import REPOSITORY

ND2NZ = "nd2nz_wide_tensor[col:8064]"
DN2NZ = "dn2nz_tall_tensor[row:8064]"
STORE = "accumulator_store_static[order:nd-shape:16x128]"
SQUARE_STORE = "accumulator_store_static[order:nd-shape:48x48]"
PROJECTION = "qwen3_decode_projection[weights:nd]"
WINDOW = "nd2nz_window[side:left-dtype:float32-valid:5x49]"  # its accumulator has undefined rows
CHOSEN = [ND2NZ, WINDOW, DN2NZ, STORE, SQUARE_STORE, PROJECTION]


def run_with(project, toolchain):
    files = [REPOSITORY / "cases" / name for name in ("layouts.py", "matmul.py")]
    outcome = project.run(*files, "-k", " or ".join(CHOSEN), f"--toolchain={toolchain}")
    assert sorted(outcome.statuses) == sorted(CHOSEN), outcome.text
    return outcome


def test_an_unchanged_copy_passes(project, tmp_path):
    copy_templates(tmp_path / "toolchain")
    outcome = run_with(project, tmp_path / "toolchain")
    assert outcome.code == 0
    assert set(outcome.statuses.values()) == {"passed"}


@pytest.mark.parametrize(
    ("fault", "kind", "caught", "spared"),
    [
        ("nd2nz", "mismatch", [ND2NZ, WINDOW, PROJECTION], []),
        ("dn2nz", "mismatch", [DN2NZ], [ND2NZ, STORE, PROJECTION]),
        ("acc-store", "uninitialised-read", [STORE, PROJECTION], [SQUARE_STORE]),
    ],
)
def test_the_fault_is_caught(project, tmp_path, fault, kind, caught, spared):
    plant(fault, tmp_path / "toolchain")
    outcome = run_with(project, tmp_path / "toolchain")
    assert outcome.code == 1
    for name in caught:
        assert outcome.statuses[name] == "failed"
        assert kind in outcome.kinds(name)
    assert [outcome.statuses[name] for name in spared] == ["passed"] * len(spared)
    blamed = {(outcome.cases[name]["blame"], outcome.cases[name]["tile_op"]) for name in caught}
    assert blamed == {("compiler", "pto.tstore" if fault == "acc-store" else "pto.tload")}
    assert len({outcome.cases[name]["cause"] for name in caught}) == 1
    if fault == "nd2nz":
        assert "reads rows 128 bytes apart; the view's pitch is 16,384" in outcome.text
    if fault == "acc-store":
        assert "L0C bytes that nothing had written" in outcome.message(STORE)
