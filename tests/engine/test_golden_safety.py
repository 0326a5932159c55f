"""No command loses a golden, or pairs a case with one that is not its own."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from projects import has_namespaces

from harness.goldens import store

BY_ARCH = """
def shifted(value, step, referenced, arch):
    x = np.full((8, 64), value, "float32")
    reference = (lambda: x + step) if referenced else None
    kernel = add(float(step), target=arch, backend="emitc", kernel_kind="vector")
    return Launch(kernel, x, Out("y", x.shape, "float32"), 8, reference=reference)

@case(params={"referenced": [True, False]})
def inputs(arch, referenced): return shifted(int(arch[1]), 1, referenced, arch)

@case(params={"referenced": [True, False]})
def values(arch, referenced): return shifted(1, int(arch[1]), referenced, arch)

@case(params={"referenced": [True, False]})
def alike(arch, referenced): return shifted(1, 1, referenced, arch)
"""
BARE = """
@case
def bare():
    x = np.ones((8, 64), "float32")
    return Launch(add(), x, Out("y", x.shape, "float32"), 8{})
"""
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 2048\n"


def goldens(project, *words):
    return project.command("goldens", *words)


def record(project, *words):
    return goldens(project, "record", "--device=sim:1", "--repeat=2", *words)


def stored(project):
    return {path: path.read_bytes() for path in (project.root / "goldens").rglob("*.safetensors")}


@pytest.mark.parametrize("order", [("a5", "a3"), ("a3", "a5")])
def test_each_architecture_keeps_its_goldens(project, order):
    project.cases(BY_ARCH)
    for arch in order:
        assert goldens(project, "update", f"--arch={arch}").code == 0
        assert record(project, f"--arch={arch}").code == 0
    assert len(stored(project)) == 10
    assert sum("alike" in path.parts for path in stored(project)) == 2
    assert "nothing to show" in goldens(project, "prune").text
    for arch in order:
        assert list(project.run(f"--arch={arch}").statuses.values()) == ["passed"] * 6
        assert "3 current, 3 recorded" in goldens(project, "verify", f"--arch={arch}").text


def test_architectures_part_and_meet_again_around_a_shared_golden(project):
    def update(a5, a3, arch):
        steps = {"a5": a5, "a3": a3}
        project.cases(f"@case\ndef f(arch): return adding(expect={steps}[arch])")
        assert goldens(project, "update", f"--arch={arch}").code == 0
        return stored(project)

    first = update(1, 1, "a5")
    project.cases("@case\ndef f(arch): return adding(expect=1 + (arch == 'a3'))")
    assert "for a3 alone" in goldens(project, "update", "--arch=a3").text
    assert first.items() < stored(project).items()
    git = ["git", "-C", project.root, "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Goldens"]):
        subprocess.run([*git, *words], check=True)
    update(3, 4, "a5")
    update(3, 4, "a3")
    difference = goldens(project, "diff").text
    assert "changed   cases/a.py::f: 512 of 512" in difference
    assert "changed   cases/a.py::f (a3): 512 of 512" in difference
    assert update(3, 3, "a3").keys() == first.keys()


def test_recording_again_spares_the_architecture_that_shared_the_file(project):
    project.cases(BY_ARCH)
    for arch in ("a5", "a3"):
        record(project, "-k", "alike", f"--arch={arch}")
    project.cases(BY_ARCH.replace("shifted(1, 1,", "shifted(1, 1 + (arch == 'a5'),"))
    assert record(project, "-k", "alike").code == 0
    for arch in ("a5", "a3"):
        assert project.run("-k", "alike and False", f"--arch={arch}").code == 0


def test_a_recorded_golden_outlives_a_rename_and_a_new_reference(project):
    project.cases(BARE.format("") + "@case\ndef computed(): return adding()")
    record(project)
    [recorded] = stored(project)
    goldens(project, "update")
    [computed] = stored(project).keys() - {recorded}
    weights = project.root / "goldens/weights.20240131.safetensors"
    safetensors.numpy.save_file({"w": np.ones(3)}, weights)
    shutil.copy(computed, project.root / "goldens/backup.20240131.safetensors")
    project.write("goldens/a/large/case.0123abcd.safetensors", POINTER)
    project.write("goldens/a/cut/case.0123abcd.safetensors", "cut short")
    before = stored(project)
    (project.root / "cases/a.py").rename(project.root / "cases/b.py")

    pruned = goldens(project, "prune")
    assert (pruned.code, before.keys() - stored(project).keys()) == (0, {computed})
    assert "goldens move cases/a.py::bare NEW" in pruned.text
    assert goldens(project, "move", "cases/a.py", "cases/typo.py").code == 1
    assert goldens(project, "move", "cases/a.py", "cases/b.py").code == 0
    assert project.run("-k", "bare").statuses == {"bare": "passed"}

    project.cases(BARE.format(", reference=lambda: x + 5"), "b")
    before = stored(project)
    update = goldens(project, "update")
    assert (update.code, stored(project)) == (1, before)
    assert "was recorded from a device, so it stays" in update.text
    assert goldens(project, "status").code == 0  # the other files are no orphans


def test_a_pointer_is_to_be_fetched_and_never_overwritten(project):
    project.cases(BARE.format("") + "@case\ndef computed(): return adding()")
    for name in ("bare", "computed"):
        project.write(store.path_of(project.root, f"cases/a.py::{name}"), POINTER)
    for outcome in (goldens(project, "update"), record(project), project.run()):
        assert (outcome.code, "git lfs pull" in outcome.text) == (1, True)
        assert "goldens record" not in outcome.text
    assert set(stored(project).values()) == {POINTER.encode()}


def test_unseeded_inputs_are_named_and_get_no_golden(project):
    def write(draw):
        project.write("cases/_data.py", f"import numpy as np\nSHARED = {draw}")
        project.cases(
            f"""
            from cases._data import SHARED
            AT_IMPORT = {draw}

            @case(params={{"source": ["call", "file", "helper"], "referenced": [True, False]}})
            def f(source, referenced):
                x = {{"call": {draw}, "file": AT_IMPORT, "helper": SHARED}}[source].astype("f4")
                reference = (lambda: x + 1) if referenced else None
                return Launch(add(), x, Out("y", x.shape, "f4"), 8, reference=reference)
            """
        )

    write("np.ones((8, 64))")
    assert goldens(project, "update").code == 0
    before = stored(project)
    write("np.random.rand(8, 64)")
    for outcome, count in ((goldens(project, "update"), 6), (record(project), 3)):
        assert (outcome.code, outcome.text.count("argument `rng`")) == (1, count)
    outcome = project.run()
    assert all("inputs differ each time" in outcome.message(name) for name in outcome.cases)
    assert (len(outcome.cases), stored(project)) == (6, before)


def test_skipping_every_case_is_not_green(project):
    project.cases("@case\ndef absent(): skip('no such library')")
    outcomes = [goldens(project, action) for action in ("update", "status", "verify")]
    assert [outcome.code for outcome in (*outcomes, record(project))] == [125] * 4


@pytest.mark.skipif(not has_namespaces(), reason="it mounts a small disk")
def test_a_full_disk_is_named(project):
    project.cases(BARE.format("") + "@case\ndef computed(): return adding()")
    (project.root / "goldens").mkdir()
    script = """
        mount -t tmpfs -o size=4k none goldens && head -c 4096 /dev/zero > goldens/filler
        "$0" -m harness goldens update; echo "exit $?"
        "$0" -m harness goldens record --device=sim:1; echo "exit $?"
    """
    text = project.finish(project.spawn(["unshare", "-m", "sh", "-c", script, sys.executable])).text
    assert text.count("No space left on device") == 2, text
    assert ("exit 1\n" in text, "exit 125\n" in text, "Traceback" in text) == (True, True, False)
