"""Run git."""

import os
import subprocess
from functools import cache
from pathlib import Path

from harness.errors import CannotJudgeError

SUBMODULE_MODE = "160000"  # of its entry in the index


class GitError(CannotJudgeError):
    """The argument is what git printed."""


@cache
def environment() -> dict[str, str]:
    """Ours, less what a hook or an alias sets to point git at the user's index and tree."""
    local = _run(["rev-parse", "--local-env-vars"], None).decode().split()
    return {k: v for k, v in os.environ.items() if k not in local or k.startswith("GIT_CONFIG_")}


def git_bytes(folder: Path, *words: str) -> bytes:
    return _run(["-C", str(folder), *words], environment())


def git(folder: Path, *words: str) -> str:
    return os.fsdecode(git_bytes(folder, *words)).removesuffix("\n")


def _run(words: list[str], env: dict[str, str] | None) -> bytes:
    try:
        done = subprocess.run(
            ["git", *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=env,
            start_new_session=True,  # Ctrl-C is for us, and must not look like a failure of git
        )
    except OSError as error:
        raise CannotJudgeError(f"cannot run git: {error.strerror}") from None
    if done.returncode:
        raise GitError(f"git: {os.fsdecode(done.stderr).strip().removeprefix('fatal: ')}")
    return done.stdout
