"""A PyPTO kernel by its name, for a case file that must load where PyPTO is not installed."""

import importlib
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class PyptoKernel:
    """The module is imported only to compile the kernel. Without PyPTO the case is skipped."""

    module: str  # as for `import`: "kernels.pypto_tail"
    name: str

    def load(self) -> Any:
        # Looked up now, as a worker's recorder replaces this function.
        return getattr(importlib.import_module(self.module), self.name)
