"""Compile with PyPTO's own compiler, with no CANN, by way of the cache."""

import ctypes
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pypto
from pypto import pypto_impl as library
from pypto._controller import function as begin_function
from pypto._utils import source_location

from harness.compiler.cache import cached, digest_of
from harness.devices.pypto.calls import CompiledFunction
from harness.devices.pypto.trace import Trace
from harness.errors import CaseError
from harness.identity import case_recorder
from harness.identity.contents import file_digest
from harness.identity.reads import Read, What
from harness.results import Finding, Kind, Status
from harness.sim import graphs

_RECIPE = 1  # raise it when this module turns the same trace into another program
# What PyPTO's C++ reads of the environment, apart from where its files go.
_VARIABLES = ("TILEFWK_CONFIG_PATH", "ENABLE_CTRLFLOW_COMPILE", "PTO_DATADUMP_ENABLE")
_NO_VERIFIER: dict[str, object] = {"verify.enable_pass_verify": False}
# These ops do not note the line that calls them, as all others do.
_WITHOUT_A_LINE = ("assemble", "sin", "cos", "sigmoid", "softmax", "rms_norm")
_HOST_MACHINE = "_ZN3npu8tile_fwk11HostMachine"


def setting() -> str:
    """A digest of PyPTO's files, and of the variables that it reads."""
    case_recorder.note(*_setting_reads())
    return digest_of(repr((_RECIPE, [read.value for read in _setting_reads()])))


@cache
def _setting_reads() -> list[Read]:
    variables = [Read.now(What.VARIABLE, name) for name in _VARIABLES]
    return [Read.now(What.TREE, Path(pypto.__file__).parent), *variables]


@contextmanager
def traced(
    name: str, tensors: list[Any], place: str
) -> Iterator[tuple[Any, Callable[[], CompiledFunction]]]:
    """In place of `pypto.function`. Gives what that gives, and what to call after the body."""
    trace = Trace()
    with _scratch_folder() as folder, _options(_NO_VERIFIER), ExitStack() as function:
        _refuse_an_early_stop(name, place)

        def end(stage: Any) -> None:
            with _ending_at(stage, folder):
                function.close()

        def compile_whole() -> str:
            end(pypto.CompStage.CODEGEN_INSTRUCTION)
            return graphs.collect(Path(library.LogTopFolder()))

        def compile() -> CompiledFunction:
            recording.close()
            digest = digest_of(repr((setting(), trace.calls)))
            text = cached(digest_of(repr((digest, trace.places, _reader()))), compile_whole)
            return CompiledFunction(name, tuple(each.name for each in tensors), place, digest, text)

        try:
            with ExitStack() as recording:
                recording.enter_context(trace.recording())
                located = {op: source_location(getattr(pypto, op)) for op in _WITHOUT_A_LINE}
                recording.enter_context(patch.multiple(pypto, **located))
                yield function.enter_context(begin_function(name, *tensors)), compile
        finally:
            # After a hit in the cache, or a failure, PyPTO must still end it. This is quickest.
            end(pypto.CompStage.TENSOR_GRAPH)


def stop_threads() -> None:
    """Before a fork: the copy would wait for threads that it lacks. A compile starts new ones."""
    process = ctypes.CDLL(None)
    instance = process[f"{_HOST_MACHINE}11GetInstanceEv"]
    instance.restype = ctypes.c_void_p
    process[f"{_HOST_MACHINE}13DestroyThreadEv"](ctypes.c_void_p(instance()))


def _reader() -> str:
    """The cache holds what this code has picked from PyPTO's output."""
    return file_digest(str(sys.modules[graphs.collect.__module__].__file__))


def _refuse_an_early_stop(name: str, place: str) -> None:
    stage = pypto.CompStage(pypto.get_host_options()["compile_stage"])
    if stage != pypto.CompStage.ALL_COMPLETE:
        finding = Finding(
            kind=Kind.UNSUPPORTED,
            message=f"{name} has compile_stage={stage.name}, so PyPTO would not launch it",
            hint="remove compile_stage from its host_options",
            source=place,
        )
        raise CaseError(Status.UNSUPPORTED, finding)


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    with (
        tempfile.TemporaryDirectory(prefix="pto-harness-") as name,
        _variables(TILE_FWK_OUTPUT_DIR=name),
    ):
        yield Path(name)


@contextmanager
def _ending_at(stage: Any, folder: Path) -> Iterator[None]:
    """The options under which PyPTO writes its C++ and the device's program, and builds neither."""
    options = {"host.compile_stage": stage.value, "runtime.run_mode": pypto.RunMode.SIM.value}
    library.SetPassDefaultConfig("print_program", True)
    # It writes no C++ unless CANN seems to have pto-isa's headers.
    (folder / "include/pto").mkdir(parents=True, exist_ok=True)
    with _options(options), _variables(ASCEND_HOME_PATH=str(folder), PTO_TILE_LIB_CODE_PATH=None):
        yield


@contextmanager
def _options(values: dict[str, object]) -> Iterator[None]:
    before = {name: library.CurrentScope().GetAnyConfig(name) for name in values}
    library.SetScope(values)
    try:
        yield
    finally:
        library.SetScope(before)


@contextmanager
def _variables(**values: str | None) -> Iterator[None]:
    """For PyPTO's C++ alone: `os.environ` stays as it is."""

    def put(name: str, value: str | None) -> None:
        if value is None:
            os.unsetenv(name)
        else:
            os.putenv(name, value)

    for name, value in values.items():
        put(name, value)
    try:
        yield
    finally:
        for name in values:
            put(name, os.environ.get(name))
