"""Puts the modules `torch_npu` and `torch.npu` in place, over the simulated NPUs."""

import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

import torch

from harness.check.scripts.backend import Backend
from harness.check.scripts.capture import Capture
from harness.check.scripts.findings import ScriptFindings
from harness.check.scripts.memory import GlobalMemory
from harness.check.scripts.npu import SimulatedNpu

_ND = 2  # the format of plain rows, which is the only one here
_PLAIN_FORMATS = (0, _ND)  # NCHW has the same bytes


class MissingAttributeError(AttributeError):
    """The real module may have it. A script that only asks whether it is there can go on."""


def install(
    memory: GlobalMemory, findings: ScriptFindings, capture: Capture, arch: Callable[[], str]
) -> None:
    """For the rest of this process's life."""
    npu = SimulatedNpu(memory, capture, arch)
    npu_module = _module("torch_npu.npu", findings)
    for name in dir(npu):
        if not name.startswith("__"):
            setattr(npu_module, name, getattr(npu, name))
    backend = Backend(memory, findings, capture, npu_module._get_device_index)
    backend.register(npu_module)
    torch.accelerator.synchronize = npu.synchronize  # torch's own needs a backend in C++

    def npu_format_cast(tensor: Any, acl_format: int) -> Any:
        if acl_format not in _PLAIN_FORMATS:
            findings.unsupported(f"tensors in the internal format {acl_format}")
        return tensor

    vars(_module("torch_npu", findings)).update(
        __version__=f"{torch.__version__.partition('+')[0]}+simulated",
        _backend=backend,
        npu=npu_module,
        get_npu_format=lambda tensor: _ND,
        npu_format_cast=npu_format_cast,
    )


def _module(name: str, findings: ScriptFindings) -> ModuleType:
    def missing(attribute: str) -> Any:
        if attribute.startswith("npu_"):  # one of the vendor's own ops
            return partial(refuse, attribute)
        raise MissingAttributeError(f"{name}.{attribute}")

    def refuse(attribute: str, *args: Any, **kwargs: Any) -> None:
        findings.unsupported(f"{name}.{attribute}")

    module = sys.modules[name] = module_from_spec(ModuleSpec(name, None, is_package=True))
    vars(module)["__getattr__"] = missing
    return module


def lacking(error: BaseException) -> str:
    """The part of torch-npu whose absence raised this, if that is what it was."""
    if isinstance(error, MissingAttributeError):
        return str(error)
    if isinstance(error, ImportError) and (error.name or "").partition(".")[0] == "torch_npu":
        return f"a part of torch_npu: {error}"
    if isinstance(error, NotImplementedError) and "PrivateUse1Hooks" in str(error):
        return f"a part of torch's interface to devices: {error}"
    return ""
