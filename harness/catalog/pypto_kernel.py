"""A PyPTO kernel by its name, for a case file that must load where PyPTO is not installed."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class PyptoKernel:
    """The module is imported only to compile the kernel. Without PyPTO the case is skipped."""

    module: str  # as for `import`: "kernels.pypto_tail"
    name: str

    def load(self) -> Any:
        return getattr(import_module(self.module), self.name)
