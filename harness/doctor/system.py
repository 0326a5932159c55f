"""Recognise a system that is too old for ptoas's wheel.

Only a ptoas that fails to load is judged: one that was built on an old system works there.
"""

import platform
import re

_GLIBC = (2, 34)  # the wheels of ptoas 0.80 are manylinux_2_34
_CONTAINER = (
    "run pto-harness in a container with a newer system, such as Ascend's CANN image for "
    'openEuler 24.03 or Ubuntu 22.04; see "Older systems" in docs/npu.md'
)
_LIBSTDCXX = "put the libstdc++ of GCC 11 or newer first in LD_LIBRARY_PATH"


def outdated_library(load_error: str) -> tuple[str, str] | None:
    """The fault and its remedy, if an old library is why ptoas does not load."""
    name, version = platform.libc_ver()
    is_old = name == "glibc" and tuple(map(int, version.split(".")[:2])) < _GLIBC
    # On such a system pip finds no wheel, so ptoas may also be missing.
    if is_old and re.search(r"GLIBC|No module named 'pto", load_error):
        needed = ".".join(map(str, _GLIBC))
        return f"ptoas needs glibc {needed}, and this system has {version}", _CONTAINER
    if found := re.search(r"version `GLIBC_([\d.]+)' not found", load_error):
        return f"ptoas needs glibc {found[1]}, which this system does not have", _CONTAINER
    if found := re.search(r"(\S+): version `((?:GLIBCXX|CXXABI)_[\d.]+)' not found", load_error):
        return f"ptoas needs {found[2]}, which {found[1]} does not have", _LIBSTDCXX
    return None
