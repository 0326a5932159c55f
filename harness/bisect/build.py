"""The user's --build command."""

import hashlib
import os
import re
import select
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.devices.spec import cores
from harness.git import environment

_LOG_BYTES = 8192
_POLL_SECONDS = 0.1


@dataclass
class SkipCommitError(Exception):
    """No case can be tried at this commit."""

    why: str
    log: str = ""


@dataclass(frozen=True)
class Build:
    command: str
    timeout: float
    at_once: int

    @cached_property
    def digest(self) -> str:
        """Of the command, and of the scripts outside the checkout that it names."""
        words = re.findall(r"""[^\s'";&|()<>]+""", os.path.expandvars(self.command))
        paths = [Path(os.path.expanduser(word)) for word in words if word[0] in "/~"]  # noqa: PTH111
        scripts = [
            path.read_bytes()
            for path in paths
            if os.access(path, os.R_OK) and path.is_file()
            if path.suffix in (".sh", ".py") or os.access(path, os.X_OK)
        ]
        digest = hashlib.sha256(os.fsencode(self.command))
        digest.update(b"".join(scripts))
        return digest.hexdigest()

    def run(self, folder: Path, heard: Callable[[str], None]) -> None:
        """`heard` gets the last line printed, several times a second, and may raise to stop."""
        share = str(max(1, cores() // self.at_once))
        jobs = dict.fromkeys(("CMAKE_BUILD_PARALLEL_LEVEL", "MAX_JOBS"), share)
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "harness.bisect.build_process", self.command],
            cwd=folder,
            env=jobs | environment() | {"PWD": str(folder)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process:
            assert process.stdout is not None
            log = self._listen(process.stdout.fileno(), heard)
        if process.returncode:
            raise SkipCommitError(f"the build failed with exit code {process.returncode}", log)

    def _listen(self, pipe: int, heard: Callable[[str], None]) -> str:
        deadline, tail, log = time.monotonic() + self.timeout, b"", ""
        while time.monotonic() < deadline:
            if select.select([pipe], [], [], _POLL_SECONDS)[0]:
                if not (chunk := os.read(pipe, 1 << 16)):
                    return log
                tail = (tail + chunk)[-_LOG_BYTES:]
                log = tail.decode(errors="replace").rstrip()
            heard(log.rpartition("\n")[2])
        why = f"the build did not end within {self.timeout:g} s (--build-timeout) and was killed"
        raise SkipCommitError(why, log)
