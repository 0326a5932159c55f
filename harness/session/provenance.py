"""Which state of a project a run saw."""

import subprocess
from pathlib import Path


def git_state(root: Path, report: Path | None) -> tuple[str, bool]:
    """The commit, or "" outside git, and whether the project differs from it."""
    # The run's own report is no change to the project.
    inside = report is not None and report != root and report.is_relative_to(root)
    spared = [f":(exclude,literal){report}"] if inside else []
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--", "."]
    try:
        done = subprocess.run(
            [*command, *spared, ":(exclude)*__pycache__*"],
            cwd=root,
            capture_output=True,
            check=True,
        )
    except (OSError, subprocess.CalledProcessError):
        return "", False
    lines = done.stdout.decode(errors="replace").splitlines()
    commit = lines[0].removeprefix("# branch.oid ")
    return "" if commit == "(initial)" else commit, any(line[0] != "#" for line in lines)
