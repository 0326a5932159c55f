"""A large golden holds only a summary, and a renamed case keeps its inputs."""

import numpy as np
import pytest

from harness.catalog.arrays import as_dtype
from harness.goldens import files, store
from harness.goldens.summary import summarise

LARGE = """
def large(rng, tolerance=None, referenced=True):
    x = rng.uniform(1, 2, (4096, 64)).astype("float32")
    kernel_gives, expected = x + 1, x + 1
    fault = os.environ.get("FAULT")
    if fault == "one element":
        expected[1234, 5] += 1e-3  # well within the tolerance
    if fault == "last bit":
        expected = np.nextafter(expected, np.float32(9))
    if fault == "kernel":
        kernel_gives[4000, 63] += 1
    kernel = add() if fault != "kernel" else lambda x, y, rows: np.copyto(y.numpy(), kernel_gives)
    reference = (lambda: expected) if referenced and fault != "no reference" else None
    y = Out("y", x.shape, x.dtype)
    return Launch(kernel, x, y, 4096, reference=reference, tolerance=tolerance)

@case
def exact(rng): return large(rng)
@case(tags=os.environ.get("TAGS", "").split())
def close(rng): return large(rng, Close(rtol=1e-2))
"""


def size_of(project, name):
    return store.path_of(project.root, f"cases/a.py::{name}").stat().st_size


def test_a_summary_loses_no_check(project):
    project.cases(LARGE)
    assert project.command("goldens", "update").code == 0
    assert size_of(project, "exact") < 70_000
    before = project.run()
    assert before.statuses == {"exact": "passed", "close": "passed"}, before.text

    def run_with(fault):
        project.env["FAULT"] = fault
        return project.run()

    assert "first y[4000, 63]" in run_with("kernel").message("close")
    assert set(run_with("no reference").statuses.values()) == {"stale-golden"}
    assert set(run_with("one element").statuses.values()) == {"stale-golden"}
    rounded = run_with("last bit")
    assert rounded.statuses == {"exact": "stale-golden", "close": "passed"}
    assert rounded.cases["close"]["golden"] == before.cases["close"]["golden"]  # for the gate
    verified = project.command("goldens", "verify")
    assert (verified.code, "y differs by rounding" in verified.text) == (1, True)


def test_values_stay_where_they_are_asked_for_or_cannot_be_made_again(project):
    project.cases(LARGE + "@case\ndef bare(rng): return large(rng, referenced=False)")
    project.command("goldens", "update")
    project.env["TAGS"] = "whole-golden"
    assert "now with its values" in project.command("goldens", "update").text
    assert project.command("goldens", "record", "--device=sim:1", "--repeat=2").code == 0
    assert min(size_of(project, "close"), size_of(project, "bare")) > 1 << 20

    path = store.path_of(project.root, "cases/a.py::exact")
    path.write_bytes(path.read_bytes()[:-1] + b"\x55")
    with pytest.raises(files.DamagedGoldenError, match="checksum"):
        files.read(path)


RENAMED = """
@case(params={{"rows": [8, 16]}})
def {}(rng, rows):
    x = rng.uniform(1, 2, (rows, 64)).astype("float32")
    return Launch(add(), x, Out("y", x.shape, x.dtype), rows, reference=lambda: x + 1)
"""


def test_a_renamed_case_keeps_its_inputs_and_goldens(project):
    project.cases(RENAMED.format("first"))
    project.command("goldens", "update")
    project.cases(RENAMED.format("second"))
    assert project.command("goldens", "move", "cases/a.py::first", "cases/a.py::second").code == 0
    (project.root / "cases/a.py").rename(project.root / "cases/b.py")
    assert project.command("goldens", "move", "cases/a.py", "cases/b.py").code == 0
    outcome = project.run()
    assert list(outcome.statuses.values()) == ["passed"] * 2, outcome.text
    project.cases("@case\ndef other(): return adding()", "b")
    project.command("goldens", "prune")
    assert not list((project.root / "goldens").iterdir())


@pytest.fixture(scope="module")
def products():
    """One product in float32, summed in two orders, as two BLAS builds may."""
    a, b = np.random.RandomState(0).normal(size=(2, 512, 1024)).astype("float32")
    parts = (a[:, k : k + 16] @ b[:, k : k + 16].T for k in range(0, 1024, 16))
    return a @ b.T, sum(parts)


@pytest.mark.parametrize(
    ("dtype", "change"),
    [("float64", 0.3), ("float32", 0.3), ("float16", 8), ("bfloat16", 32), ("int16", 16)],
)
def test_sums_tell_rounding_from_a_change(products, dtype, change):
    here, there = (each.astype(as_dtype(dtype)) for each in products)
    summary = summarise(here)
    assert summary.is_nearly(there)
    assert dtype == "int16" or not summary.is_exactly(there)

    place = np.unravel_index(np.abs(here.astype(float) - 10).argmin(), here.shape)
    one_element, nan, row = there.copy(), there.astype(float), there.astype(float)
    one_element[place] += change
    nan[place] = np.nan
    row[7] *= 1.1
    changed = [one_element, there.T, np.roll(there, 8191), -there, row.astype(here.dtype)]
    if dtype != "int16":
        changed.append(nan.astype(here.dtype))
    assert [summary.is_nearly(each) for each in changed] == [False] * len(changed)
