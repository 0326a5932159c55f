"""The vendor's software on this host, looked at from outside: CANN, the driver and torch-npu."""

import hashlib
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from harness.errors import CannotJudgeError
from harness.paths import cache_dir

# The environment of every worker, until it is pinned to a card that its run has locked.
NO_CARD = {
    "ASCEND_RT_VISIBLE_DEVICES": "",
    "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",  # or `import torch` loads CANN, and fails without it
}
_IMPORT_SECONDS = 300
_SET_ENV = "source CANN's set_env.sh, usually /usr/local/Ascend/ascend-toolkit/set_env.sh"


class SetupError(CannotJudgeError):
    def __init__(self, fault: str, remedy: str) -> None:
        super().__init__(fault, remedy)
        self.fault, self.remedy = fault, remedy

    def __str__(self) -> str:
        return f"{self.fault}: {self.remedy}"


def home() -> Path:
    """Of a CANN that can build kernels for a real card."""
    if not (text := os.environ.get("ASCEND_HOME_PATH")):
        raise SetupError("the NPUs need CANN, but ASCEND_HOME_PATH is not set", _SET_ENV)
    if not Path(text, "bin/bisheng").is_file():
        raise SetupError(f"there is no bin/bisheng in {text}", f"install the toolkit; {_SET_ENV}")
    if os.environ.get("MSPROF_SIMULATOR_MODE"):
        raise SetupError(
            "MSPROF_SIMULATOR_MODE would run kernels on CANN's model, not on the cards", "unset it"
        )
    return Path(text).resolve()


def version() -> str:
    places = ("compiler/version.info", "*/ascend_*_install.info", "opp/version.info")
    return _version_in([file for place in places for file in sorted(home().glob(place))])


def driver_version() -> str:
    driver = os.environ.get("ASCEND_DRIVER_PATH", "/usr/local/Ascend/driver")
    return _version_in([Path(driver, "version.info")])


def require_runtime() -> None:
    """Raise now what each card would raise after all the compiling. A success is remembered."""
    setting = (home(), version(), sys.executable, os.environ.get("LD_LIBRARY_PATH"))
    stamps = [_stamp(package) for package in ("torch_npu", "torch")]
    memo = cache_dir("runtime") / hashlib.sha256(repr((setting, stamps)).encode()).hexdigest()
    if not memo.exists():
        import_runtime()
        memo.touch()


def import_runtime() -> str:
    """In a process of its own, which sees no card. Gives the versions of torch-npu and torch."""
    _stamp("torch_npu")
    code = "import torch, torch_npu; print(f'{torch_npu.__version__} on torch {torch.__version__}')"
    remedy = f"install the torch-npu and torch that fit this CANN, and {_SET_ENV}"
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", f"{code}; import os; os._exit(0)"],
            env=os.environ | NO_CARD | {"PYTHONUNBUFFERED": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_IMPORT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise SetupError(f"torch_npu does not import in {_IMPORT_SECONDS} s", remedy) from None
    if done.returncode:
        errors = re.findall(r"^\w*Error: .*", done.stderr, re.MULTILINE)
        cause = errors[0] if errors else f"exit code {done.returncode} {done.stderr[-300:]}"
        raise SetupError(f"torch_npu does not import ({cause.strip()})", remedy)
    return done.stdout.splitlines()[-1]


def _stamp(package: str) -> tuple[str, int]:
    if (spec := find_spec(package)) is None or spec.origin is None:
        raise SetupError(
            f"the NPUs need {package}, which is not installed",
            "install the torch-npu that fits this CANN, or pass --device sim",
        )
    return spec.origin, Path(spec.origin).stat().st_ctime_ns


def _version_in(files: list[Path]) -> str:
    texts = (file.read_text(errors="replace") for file in files if os.access(file, os.R_OK))
    found = re.search(r"^version=(\S+)", "\n".join(texts), re.IGNORECASE | re.MULTILINE)
    return found[1] if found else "unknown"
