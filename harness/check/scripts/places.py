"""Which line of the user's code is running."""

import re
import sys
import sysconfig
from pathlib import Path
from traceback import walk_stack

import harness

_LIBRARIES = (
    "<",  # frozen or generated code
    f"{Path(harness.__file__).parent}/",
    *(f"{sysconfig.get_path(name)}/" for name in ("stdlib", "purelib", "platlib")),
)


class Places:
    def __init__(self, root: Path, script: Path) -> None:
        self._root, self._script = root, str(script)

    def current(self) -> str:
        """Such as "repro.py:40", or "common.py:12 from repro.py:40"."""
        innermost = ""
        for frame, line in walk_stack(sys._getframe()):
            file = frame.f_code.co_filename
            if file == self._script:
                return " from ".join(filter(None, (innermost, self.short(f"{file}:{line}"))))
            if not innermost and not file.startswith(_LIBRARIES) and "/ptodsl/_" not in file:
                innermost = self.short(f"{file}:{line}")
        return innermost or self.short(self._script)

    def short(self, place: str) -> str:
        return re.sub(rf"(^| and ){re.escape(str(self._root))}/", r"\1", place)
