"""`explain --reduce` on a program of cases/programs.py."""

import re
import shutil

from projects import REPOSITORY


def test_a_failing_program_shrinks_to_its_cause(project, tmp_path):
    for folder in ("cases", "kernels"):
        shutil.copytree(REPOSITORY / folder, project.root / folder, dirs_exist_ok=True)
    reference = project.root / "cases/_program_reference.py"
    reference.write_text(reference.read_text().replace("np.subtract", "np.add"))
    found = project.run("cases/programs.py::nested_loops", "--arch=a3", "--param=seed=500..519")
    case = next(each for each in found.cases.values() if each["status"] == "failed")
    options = "--arch=a3", f"--param=seed={case['params']['seed']}", f"--reduce={tmp_path / 'bug'}"

    shown = project.command("explain", case["id"], *options)

    assert "the generated program, shrunk" in shown.text
    source = (tmp_path / "bug/kernels/program.py").read_text()
    assert re.findall(r"pto\.tile\.(\w+)", source) == ["load", "sub", "store"]
    assert not re.search(r"^    (for|if|with) ", source, re.MULTILINE)
    assert project.run(tmp_path / "bug", "--arch=a3").kinds("reproducer") == ["mismatch"]
