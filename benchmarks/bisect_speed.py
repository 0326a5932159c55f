"""`pto-harness bisect` on 16 simulated devices against `git bisect run pto-harness run`.

The history has 1,000 commits of TileOps. Each changes a template, so each must be compiled, one
brings the nd2nz fault, and the build waits 5 s. Both sides start with an empty cache.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from histories import Repo, files_in, git  # noqa: E402
from planted import FAULTS, copy_templates, plant  # noqa: E402

COMMITS, CULPRIT, BUILD = 1000, 613, "sleep 5"
_HARNESS = [sys.executable, "-P", "-m", "harness"]
_CASE = ["../project/cases/layouts.py::nd2nz_wide_tensor[col:0]", "--live"]


def _history(folder: Path) -> Repo:
    repo, templates = Repo(folder / "compiler"), copy_templates(folder / "templates")
    repo.commit(files_in(templates, "TileOps/"))
    plant("nd2nz", templates.parent)
    changed = f"a5/{FAULTS['nd2nz'][0]}"
    for number in range(1, COMMITS + 1):
        fault = {f"TileOps/{changed}": (templates / changed).read_bytes()}
        repo.commit(fault if number == CULPRIT else {"TileOps/a5/revision.py": f"N = {number}\n"})
    return repo.save()


def _seconds(command: list[str], repo: Repo, cache: Path) -> float:
    start, env = time.monotonic(), os.environ | {"PTO_HARNESS_CACHE": str(cache)}
    subprocess.run(command, cwd=repo.folder, env=env, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - start


def _ours(repo: Repo, folder: Path) -> tuple[float, int]:
    options = ["--repo=.", f"--good={repo[0]}", f"--build={BUILD}", f"--report={folder}"]
    seconds = _seconds([*_HARNESS, "bisect", *_CASE, *options, "--device=sim:16"], repo, folder)
    answer = json.loads((folder / "bisect.json").read_text())
    assert [culprit["commit"] for culprit in answer["culprits"]] == [repo[CULPRIT]]
    return seconds, answer["rounds"]


def _gits(repo: Repo, folder: Path) -> float:
    run = shlex.join([*_HARNESS, "run", *_CASE, "--toolchain=.", "--device=sim:1"])
    git(repo.folder, "bisect", "start", repo[COMMITS], repo[0])
    seconds = _seconds(["git", "bisect", "run", "sh", "-c", f"{BUILD} && {run}"], repo, folder)
    assert git(repo.folder, "rev-parse", "refs/bisect/bad") == repo[CULPRIT]
    return seconds


def measure() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in ("cases", "kernels"):
            shutil.copytree(ROOT / part, folder / "project" / part)
        repo = _history(folder)
        ours, rounds = _ours(repo, folder / "ours")
        gits = _gits(repo, folder / "git")
    return {
        "pto-harness bisect, s": ours,
        "rounds": rounds,
        "git bisect run, s": gits,
        "times as fast": gits / ours,
    }


if __name__ == "__main__":
    for title, figure in measure().items():
        print(f"{title}: {figure:.3g}")
