"""The life of goldens, through the commands."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from harness import read_array
from harness.catalog.arrays import as_dtype, bits
from harness.goldens import files, store

CASES = """
@case(params={"rows": ROWS})
def sound(rng, rows):
    x = rng.uniform(-1, 1, (rows, 64)).astype("float32") * SCALE
    return Launch(add(), x, Out("y", x.shape, "float32"), rows, reference=lambda: x + EXPECT)
"""


def write_cases(project, rows=(8, 16), scale=1, expect=1, name="a"):
    project.cases(f"ROWS, SCALE, EXPECT = {rows}, {scale}, {expect}\n{CASES}", name)


def golden_files(project):
    return sorted((project.root / "goldens").rglob("*.safetensors"))


def test_missing_then_passed_then_stale_then_damaged(project):
    write_cases(project)
    assert set(project.run().statuses.values()) == {"no-golden"}
    assert golden_files(project) == []
    assert "2 new" in project.command("goldens", "update").text
    assert project.run().code == 0

    write_cases(project, scale=2)
    assert set(project.run().statuses.values()) == {"stale-golden"}
    write_cases(project)
    first = golden_files(project)[0]
    first.write_bytes(first.read_bytes()[:-1] + b"\x00")
    assert sorted(project.run().statuses.values()) == ["no-golden", "passed"]
    status = project.command("goldens", "status")
    assert status.code == 1
    assert "does not match its digest" in status.text


def test_update_shows_changes_and_touches_nothing_else(project):
    write_cases(project)
    project.command("goldens", "update")
    git = ["git", "-C", project.root, "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Goldens"]):
        subprocess.run([*git, *words], check=True)
    before = {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in golden_files(project)}

    write_cases(project, rows=(8, 16, 24))
    text = (project.root / "cases/a.py").read_text()
    project.write("cases/a.py", text.replace("x + EXPECT", "x + (1.5 if rows == 8 else 1)"))
    verified = project.command("goldens", "verify")
    assert verified.code == 1
    assert "1 different, 1 current, 1 missing" in verified.text
    assert "is missing" not in verified.text  # the label has said so
    preview = project.command("goldens", "update", "--dry-run").text
    assert "512 of 512 elements of y, by up to 0.5" in preview
    assert {
        path: (path.stat().st_mtime_ns, path.read_bytes()) for path in golden_files(project)
    } == before

    assert "1 changed, 1 unchanged, 1 new" in project.command("goldens", "update").text
    assert sum(path.stat().st_mtime_ns == was[0] for path, was in before.items()) == 1
    difference = project.command("goldens", "diff").text
    assert "changed   cases/a.py::sound[rows:8]: 512 of 512" in difference
    assert "added     cases/a.py::sound[rows:24]" in difference
    assert project.command("goldens", "diff", "no-such-revision").code == 2


def test_prune_spares_what_failed_to_load_and_what_is_not_ours(project):
    for name in ("shrinks", "breaks[1]", "skips", "linked/a"):
        write_cases(project, name=name)
    project.command("goldens", "update")
    foreign = project.write("goldens/weights.safetensors", "someone's own")
    write_cases(project, rows=(8,), name="shrinks")
    project.write("cases/breaks[1].py", "import not_installed_here")
    (project.root / "cases/linked").rename(project.root / "elsewhere")
    (project.root / "cases/linked").symlink_to("not-mounted")
    project.write("cases/skips.py", "import pytest\npytest.importorskip('not_installed_here')")
    assert "1 orphaned" in project.command("goldens", "status").text
    assert "orphaned" not in project.command("goldens", "status", "-k", "skips").text
    assert "1 removed, 2 failed" in project.command("goldens", "prune").text
    assert len(golden_files(project)) == 8
    assert foreign.exists()
    assert project.run("cases/skips.py").statuses == {"cases/skips.py": "skipped"}


def test_recording_needs_agreement_and_is_marked(project):
    project.cases(
        """
        def bare(kernel, rows=8):
            x = np.ones((rows, 64), "float32")
            return Launch(kernel, x, Out("y", x.shape, "float32"), rows)

        @case
        def steady(): return bare(add())

        @case(tags=["nondeterministic"])
        def drifting():
            with open("count", "a") as log:
                return bare(add(float(log.write(".") + log.tell() % 2)))

        @case
        def faulty(): return bare(add(), 9)

        @case
        def referenced(): return adding()

        @case
        def future(): return bare(add())
        """
    )
    future = store.path_of(project.root, "cases/a.py::future")
    future.parent.mkdir(parents=True)
    safetensors.numpy.save_file({}, future, {"pto-harness": '{"format": 3}'})
    recorded = project.command("goldens", "record", "--device=sim:1")
    assert "1 recorded, 3 failed, 1 skipped" in recorded.text
    assert len(golden_files(project)) == 2
    outcome = project.run("-k", "steady")
    assert outcome.code == 0
    assert outcome.cases["steady"]["golden_origin"] == "recorded on sim:0"
    assert "recorded from a device" in outcome.text


def sample():
    names = ["float32", "bfloat16", "float8_e4m3fn", "int8", "bool", "uint64"]
    outputs = {name: np.arange(6).reshape(2, 3).astype(as_dtype(name)) for name in names}
    return store.Golden(
        case="cases/a.py::f[n:1]", outputs=outputs, inputs="0" * 64, origin="reference"
    )


def test_the_signs_of_nan_and_zero_do_not_reach_a_golden(project):
    stored = []
    for sign in "+-":
        project.cases(
            "@case\ndef odd(): return Launch(add(), Out('y', 2, 'float32'),"
            f" reference=lambda: {sign}np.array([np.nan, 0.0]))"
        )
        assert "1 new" in project.command("goldens", "update").text
        [path] = golden_files(project)
        stored.append(path.read_bytes())
        path.unlink()
    assert stored[0] == stored[1]


def test_a_recorded_golden_goes_stale_and_its_change_is_shown(project):
    def write(value):
        x = f"np.full((8, 64), {value}, 'float32')"
        project.cases(f"@case\ndef bare(): return Launch(add(), {x}, Out('y', (8, 64), 'f4'), 8)")

    write(1)
    assert project.command("goldens", "record", "--device=sim:1").code == 0
    write(2)
    update = project.command("goldens", "update")
    assert (update.code, "record it again" in update.text) == (1, True)
    assert "2.0 -> 3.0" in project.command("goldens", "record", "--device=sim:1").text


def test_format_1_opens_whole_and_is_written_byte_for_byte(tmp_path):
    released = Path(__file__).with_name("golden-format-1.safetensors")
    assert files.read(released).digest == sample().digest
    files.write(tmp_path / "again", sample())
    assert (tmp_path / "again").read_bytes() == released.read_bytes()


def test_a_newer_format_is_named(tmp_path):
    path = tmp_path / "future"
    safetensors.numpy.save_file({}, path, {"pto-harness": '{"format": 3}'})
    with pytest.raises(files.NewerGoldenError, match="format 3"):
        files.read(path)


def test_ids_that_differ_only_in_case_or_punctuation_get_different_files():
    names = ["f[x:a]", "f[x:A]", "f[x:汉]", "f[x:字]", f"f[x:{'y' * 300}]", f"f[x:{'y' * 301}]"]
    paths = [store.path_of(Path(), f"cases/a.py::{name}") for name in names]
    assert len({str(path).lower() for path in paths}) == len(names)
    assert all(len(path.name) < 120 and store.has_golden_name(path) for path in paths)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8"])
def test_existing_data_files_are_read(tmp_path, dtype):
    data = np.arange(6).reshape(2, 3).astype(as_dtype(dtype))
    np.save(tmp_path / "x.npy", np.asfortranarray(data))
    data.tofile(tmp_path / "x.bin")
    for found in (
        read_array(tmp_path / "x.npy", dtype),
        read_array(tmp_path / "x.bin", dtype, (2, 3)),
    ):
        assert found.dtype == data.dtype
        assert np.array_equal(bits(found), bits(data))
    with pytest.raises(ValueError, match="not of shape"):
        read_array(tmp_path / "x.bin", dtype, (2, 4))
    with pytest.raises(TypeError, match="needs a dtype"):
        read_array(tmp_path / "x.bin")
