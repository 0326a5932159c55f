"""The programs of cases/programs.py: that they force reuse, and that they shrink."""

import re
import shutil
from itertools import islice

import pytest
from projects import REPOSITORY

from harness.compiler.lowering import TILE_OPS, lower
from harness.compiler.source import parse, trace, walk
from kernels.programs import generate


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_ptoas_reuses_memory_in_programs_under_pressure(arch):
    recipes = (generate(arch, ("pressure", "reuse"), str(seed)) for seed in range(100))
    # Each use of a slot or a subview would count as one more tile.
    plain = (each for each in recipes if not re.search(r"slot|subview", each.source))
    for recipe in islice(plain, 3):
        module = parse(lower(trace(recipe.kernel()), TILE_OPS).text, arch)
        ops = walk(module.operation)
        addresses = [op.opview.addr for op in ops if op.name == "pto.alloc_tile"]
        # On a5 a `tmp` gets no address.
        places = [each.owner.attributes["value"].value for each in addresses if each is not None]
        assert len(set(places)) < len(places)


def test_a_failing_program_shrinks_to_its_cause(project, tmp_path):
    for folder in ("cases", "kernels"):
        shutil.copytree(REPOSITORY / folder, project.root / folder, dirs_exist_ok=True)
    reference = project.root / "cases/_program_reference.py"
    reference.write_text(reference.read_text().replace("np.subtract", "np.add"))
    found = project.run("cases/programs.py::nested_loops", "--arch=a3", "--param=seed=500..519")
    case = next(each for each in found.cases.values() if each["status"] == "failed")
    assert "blame" not in case
    options = "--arch=a3", f"--param=seed={case['params']['seed']}", f"--reduce={tmp_path / 'bug'}"

    shown = project.command("explain", case["id"], *options)

    assert "the generated program, shrunk" in shown.text
    source = (tmp_path / "bug/kernels/program.py").read_text()
    assert re.findall(r"pto\.tile\.(\w+)", source) == ["load", "sub", "store"]
    assert not re.search(r"^    (for|if|with) ", source, re.MULTILINE)
    assert project.run(tmp_path / "bug", "--arch=a3").kinds("reproducer") == ["mismatch"]
