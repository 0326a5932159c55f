"""Which state of a project a run saw."""

from pathlib import Path

from harness.errors import CannotJudgeError
from harness.git import git


def git_state(root: Path, report: Path | None) -> tuple[str, bool]:
    """The commit, or "" outside git, and whether the project differs from it."""
    # The run's own report is no change to the project.
    inside = report is not None and report != root and report.is_relative_to(root)
    spared = [f":(exclude,literal){report}"] if inside else []
    status = ["--no-optional-locks", "status", "--porcelain=v2", "--branch", "--", "."]
    try:
        lines = git(root, *status, *spared, ":(exclude)*__pycache__*").split("\n")
    except CannotJudgeError:
        return "", False
    commit = lines[0].removeprefix("# branch.oid ")
    return "" if commit == "(initial)" else commit, any(line[0] != "#" for line in lines)
