"""Step in where PyPTO would launch a kernel, or only pretend to.

A function may import PyPTO late, so the hooks wait for that.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from typing import Any, NoReturn

from harness.devices.protocol import Compiling
from harness.devices.pypto.calls import Call, traced_in_this_process
from harness.errors import CaseError
from harness.paths import cache_dir
from harness.results import Finding, Kind, Status

_PRETENCE = Finding(
    kind=Kind.UNSUPPORTED,
    message=(
        "PyPTO did not launch the kernel: its SIM mode computes no output, and its verifier "
        "evaluates the graph but does not run the compiled kernel"
    ),
    hint="call the kernel itself; on an NPU, with no run_mode=SIM",
)
# PyPTO's Python calls DeviceInit on its way into SIM mode or the verifier, and nowhere else.
_PRETENDING = ("DeviceInit", "CostModelRunOnceDataFromHost")
# Without a card these return at once. Only a call that has passed by the hooks reaches them.
_LAUNCHING = ("LaunchKernel", "LaunchKernelTorch", "DeviceRunOnceDataFromHost")


def redirect_its_logs() -> None:
    """Before PyPTO is imported. They would go to the home folder."""
    # Each process leaves a record of its run, and deletes the oldest, which are the user's.
    with suppress(OSError):  # the run itself reports a cache that it cannot write
        os.putenv("PYPTO_HOME", os.getenv("PYPTO_HOME") or cache_dir("pypto"))
    # Its passes say why they fail only in a log.
    if "ASCEND_HOME_PATH" not in os.environ:  # CANN reads it too, and its logs must stay in place
        os.putenv("ASCEND_SLOG_PRINT_TO_STDOUT", "1")


def has_state() -> bool:
    """Whether something that was done with PyPTO in this process would reach the next case."""
    library = sys.modules.get("pypto.pypto_impl")
    if library is None:
        return False
    options, defaults = library.CurrentScope().GetAllConfig(), library.GlobalScope().GetAllConfig()
    return traced_in_this_process.is_set() or repr(options) != repr(defaults)


def is_installed() -> bool:
    return find_spec("pypto") is not None


def is_kernel(kernel: object) -> bool:
    """Whether `@pypto.frontend.jit` has made it."""
    entry = sys.modules.get("pypto.frontend.parser.entry")
    return entry is not None and isinstance(kernel, entry.JitCallableWrapper)


def unwrapped(kernel: Any) -> Any:
    """The Python function, of a PyPTO kernel or of any other callable."""
    return kernel._original_func if is_kernel(kernel) else kernel


@contextmanager
def catching(handle: Callable[[Call], None], compiling: Compiling = nullcontext) -> Iterator[None]:
    """`handle` gets each call of a kernel, in place of a card."""

    def hook() -> AbstractContextManager[None]:
        from harness.devices.pypto.launches import Launches

        return Launches(handle, compiling).caught()

    with _refusing((*_PRETENDING, *_LAUNCHING)), once_imported(hook):
        yield


@contextmanager
def on_a_card(compiling: Compiling) -> Iterator[None]:
    """PyPTO compiles and launches by itself."""

    @contextmanager
    def hook() -> Iterator[None]:
        from unittest.mock import patch

        from pypto.frontend.parser.entry import JitCallableWrapper

        original = JitCallableWrapper.compile

        def compile(*args: Any, **kwargs: Any) -> None:
            with compiling():
                original(*args, **kwargs)

        # Its default is ./output, in the project.
        os.putenv("TILE_FWK_OUTPUT_DIR", os.getenv("TILE_FWK_OUTPUT_DIR") or tempfile.gettempdir())
        with patch.object(JitCallableWrapper, "compile", compile):
            yield

    with _refusing(_PRETENDING), once_imported(hook):
        yield


@contextmanager
def _refusing(names: tuple[str, ...]) -> Iterator[None]:
    """These functions of PyPTO's library must never lead to a comparison."""
    called = False

    def refuse(*_: object) -> NoReturn:
        nonlocal called
        called = True
        raise CaseError(Status.UNSUPPORTED, _PRETENCE)

    @contextmanager
    def hook() -> Iterator[None]:
        from unittest.mock import patch

        refusals: dict[str, Any] = dict.fromkeys(names, refuse)
        with patch.multiple("pypto.pypto_impl", **refusals):
            yield

    try:
        with once_imported(hook):
            yield
    finally:
        if called:  # even if the function caught it
            raise CaseError(Status.UNSUPPORTED, _PRETENCE)


@contextmanager
def once_imported(hook: Callable[[], AbstractContextManager[Any]]) -> Iterator[None]:
    """Enter `hook` now, or as soon as PyPTO has been imported."""
    with ExitStack() as hooks:
        if "pypto" in sys.modules:
            hooks.enter_context(hook())
        else:
            watcher = _ImportWatcher(lambda: hooks.enter_context(hook()))
            sys.meta_path.insert(0, watcher)
            hooks.callback(sys.meta_path.remove, watcher)
        yield


class _ImportWatcher:
    def __init__(self, imported: Callable[[], object]) -> None:
        self._imported = imported

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "pypto":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path) for finder in later)), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_tell(module: Any) -> None:
                execute(module)
                self._imported()

            spec.loader.exec_module = execute_and_tell  # type: ignore[method-assign]
        return spec
