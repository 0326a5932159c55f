"""Follows docs/tutorial.md as a reader does: saves its files, types its commands, compares."""

import doctest
import os
import re
import sysconfig

from projects import REPOSITORY

PAGE = (REPOSITORY / "docs/tutorial.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"^```(\w*)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def save(project, code):
    name = code.splitlines()[0].removeprefix("# ")
    (project.root / name).write_text(code)


def apply(project, diff):
    old, new = (line[1:] for line in diff.splitlines())
    kernel = project.root / "kernels/add_one.py"
    assert kernel.read_text().count(old) == 1
    kernel.write_text(kernel.read_text().replace(old, new))


def type_in(project, session):
    """Returns the exit codes."""
    codes = []
    for step in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
        command, _, shown = step.partition("\n")
        outcome = project.finish(project.spawn(["sh", "-c", command]))
        matches = doctest.OutputChecker().check_output(shown, outcome.text, doctest.ELLIPSIS)
        assert matches, f"$ {command}\n{outcome.text}\nbut the page shows:\n{shown}"
        codes.append(outcome.code)
    return codes


def test_the_tutorial_does_what_it_shows(project, tmp_path):
    project.root = tmp_path / "empty"
    project.root.mkdir()
    project.env["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    codes = []
    for language, text in BLOCKS:
        if language == "console":
            codes += type_in(project, text)
        else:
            {"python": save, "diff": apply}[language](project, text)
    assert codes == [0, 1, 1, 0, 0, 0]  # only the run and the explanation of the bug fail
    assert len(list(project.root.glob("goldens/first/adds_one/*.safetensors"))) == 4
    assert (project.root / "out/report.html").is_file()
