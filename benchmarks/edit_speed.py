"""From an edit to a verdict, on the shipped catalog: `run --changed`, a plain run, and bisect."""

import json
import random
import re
import statistics
from collections.abc import Iterator
from pathlib import Path

from bisect_speed import FAULTS, Repo, copy_templates, files_in, plant
from catalog_speed import with_catalog
from rig import HARNESS, Row, Scratch

_RUN = [*HARNESS, "run", "--device=sim", "--toolchain=.tools"]
_DRAWN = 9  # of the ops' templates, and of the kernel files
_COMMITS, _CULPRIT = 1000, 613


def edits(project: Scratch) -> Iterator[Row]:
    """Each edit stays, so that no earlier compile serves the next run."""
    with_catalog(project)
    templates = copy_templates(project.root / ".tools")
    choose = random.Random(20)
    cold, warm = project.seconds(*_RUN), project.seconds(*_RUN)
    yield Row("The catalog on a5", f"{cold:.0f} s cold, {warm:.0f} s warm")
    seconds = project.median(*_RUN, "--changed")
    figures = f"{seconds:.1f} s, 1/{cold / seconds:.0f} of cold"
    yield Row("`run --changed`, nothing edited", figures, "1/25", cold / seconds >= 25)

    ops = choose.sample(_files_of_ops(templates), _DRAWN + 3)
    kernels = choose.sample(sorted(project.root.glob("kernels/*.py")), _DRAWN)
    load = [templates / "a5/memory/tload.py"]
    for name, files in (("a template", ops[3:]), ("tload", load), ("a kernel file", kernels)):
        times = {file.name: _after_editing(project, file, "--changed") for file in files}
        middle, slowest = statistics.median(times.values()), max(times, key=times.__getitem__)
        figures = f"{middle:.1f} s, 1/{cold / middle:.0f} of cold"
        if len(times) > 1:
            figures += f"; at most {times[slowest]:.1f} s ({slowest})"
        yield Row(f"`run --changed` after an edit to {name}", figures, "1/10", cold / middle >= 10)
    seconds = statistics.median(_after_editing(project, file) for file in ops[:3])
    figures = f"{seconds:.0f} s, {seconds / warm:.2f}x warm"
    yield Row("A plain run after an edit to a template", figures, "1.2x", seconds / warm <= 1.2)


def bisect_catalog(project: Scratch) -> Iterator[Row]:
    """Each commit edits one template. The figures to compare with come from an older release."""
    with_catalog(project)
    repo = _history(project.root / ".compiler")
    options = f"--repo={repo.folder}", f"--good={repo[0]}", "--report=.report"
    for name in ("cold", "after a run at the bad commit"):
        project.empty_cache()
        if name != "cold":
            project.seconds(*HARNESS, "run", "--device=sim", f"--toolchain={repo.folder}", code=1)
        seconds = project.seconds(*HARNESS, "bisect", *options, "--device=sim")
        [culprit] = json.loads((project.root / ".report/bisect.json").read_text())["culprits"]
        assert culprit["commit"] == repo[_CULPRIT]
        work = f"Bisecting {_COMMITS:,} commits of TileOps with the whole catalog, {name}"
        yield Row(work, f"{seconds:.1f} s, following {len(culprit['cases'])} cases")


def _files_of_ops(templates: Path) -> list[Path]:
    modules = set(re.findall(r'"\.(a5\.[\w.]+)"', (templates / "__init__.py").read_text()))
    return [templates / f"{module.replace('.', '/')}.py" for module in sorted(modules)]


def _edit(file: Path) -> None:
    """The template's programs stay the same, but they must be compiled to show that."""
    with file.open("a") as text:
        text.write("_EDITED = True\n")


def _after_editing(project: Scratch, file: Path, *options: str) -> float:
    _edit(file)
    return project.seconds(*_RUN, *options)


def _history(folder: Path) -> Repo:
    repo, templates = Repo(folder / "repository"), copy_templates(folder / "templates")
    repo.commit(files_in(templates, "TileOps/"))
    choose, files = random.Random(20), sorted(templates.glob("a5/**/*.py"))
    for number in range(1, _COMMITS + 1):
        if number == _CULPRIT:
            plant("nd2nz", templates.parent)
            file = templates / "a5" / FAULTS["nd2nz"][0]
        else:
            file = choose.choice(files)
            _edit(file)
        repo.commit({str(file.relative_to(templates.parent)): file.read_bytes()})
    return repo.save()
