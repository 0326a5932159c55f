"""On a5, the tile level and the micro level agree on a sample of the shipped catalog."""

import pytest
from shipped import runner, sampled

SAMPLE = [
    ("elementwise", "", 12),
    ("broadcasts", "", 5),
    ("conversions", "", 5),
    ("reductions", "", 5),
    ("selection", "select", 4),
    ("movement", "gather", 4),
    ("sorting", "", 2),
    ("tails", "", 4),
    ("pipelines", "", 3),
    ("models", "", 2),
    ("layouts", "nd2nz_static", 2),
    ("matmul", "matmul_k_loop", 2),
    ("movement", "pad_in", 2),
    ("movement", "scatter_by_pattern", 2),
    ("conversions", "past_the_range", 2),
    ("selection", "compare", 2),
    ("reductions", "partial_extreme", 1),
]


@pytest.fixture
def sample(monkeypatch):
    with sampled(monkeypatch, SAMPLE) as cases:
        yield cases


def test_what_passes_at_the_micro_level_passes_at_the_tile_level(sample, monkeypatch):
    run, compared = runner("a5"), 0
    for case in sample:
        monkeypatch.delenv("PTO_HARNESS_LEVEL", raising=False)
        micro = run(case)
        if micro.status != "passed":  # a known fault of the compiler, or a case for a3
            continue
        monkeypatch.setenv("PTO_HARNESS_LEVEL", "tile")
        tile = run(case)
        assert (micro.level, tile.level) == ("micro", "tile")
        assert (tile.status, list(tile.findings)) == ("passed", []), case.id
        compared += 1
    assert compared >= 40
