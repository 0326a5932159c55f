"""Compile a `@pypto.frontend.jit` kernel in a copy of this process.

PyPTO keeps the function that it traces in global state, which a failure leaves half made. It may
also abort. The copy takes both with it.
"""

import gc
import os
import pickle
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import pypto

from harness.devices.pypto import compiling
from harness.devices.pypto.calls import CompiledFunction, in_project
from harness.devices.pypto.errors import compile_error, with_log
from harness.errors import CaseError
from harness.results import Finding, Kind, Status


def place_of(kernel: Any) -> str:
    code = kernel._original_func.__code__
    return in_project(f"{code.co_filename}:{code.co_firstlineno}")


def compile_kernel(kernel: Any, tensors: Sequence[Any], values: dict[str, Any]) -> CompiledFunction:
    """`values` are those of its other parameters. Raises `CaseError`."""
    compiling.setting()  # once, and not in each copy
    compiling.stop_threads()
    sys.stdout.flush()
    with tempfile.TemporaryDirectory(prefix="pto-harness-") as name:
        answer_file, log = Path(name, "answer"), Path(name, "log")
        log.touch()
        if (pid := os.fork()) == 0:
            _compile_and_exit(kernel, tensors, values, answer_file, log)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        answer = pickle.loads(answer_file.read_bytes()) if code == 0 else _died(kernel, code)
        printed = log.read_text(errors="replace")
    if isinstance(answer, CompiledFunction):
        print(printed, end="")
        return answer
    raise CaseError(answer.status, with_log(answer.finding, printed))


def _compile_and_exit(
    kernel: Any, tensors: Sequence[Any], values: dict[str, Any], answer_file: Path, log: Path
) -> NoReturn:
    def answer(value: CompiledFunction | CaseError) -> NoReturn:
        answer_file.write_bytes(pickle.dumps(value))
        sys.stdout.flush()
        os._exit(0)

    @contextmanager
    def function(name: str, *declared: Any) -> Iterator[None]:
        with compiling.traced(name, list(declared), place_of(kernel)) as (_, compile):
            # Answer from in here: to end the function would take time, or abort after a failure.
            try:
                yield
                answer(compile())
            except Exception as error:
                answer(compile_error(kernel.__name__, place_of(kernel), error))

    try:
        gc.disable()  # it would copy every page, and end tensors at times that vary
        tempfile.tempdir = str(log.parent)
        with log.open("wb") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        pypto.function = function
        kernel._setup_verify_data = lambda _: None  # it would build the verifier, for a minute
        kernel.kwargs = values
        with pypto.options("jit_scope"):  # these are the steps of a launch on a card
            pypto.pypto_impl.Reset()
            kernel.compile(list(tensors), kernel._cached_signature[0])
    except Exception as error:
        answer(compile_error(kernel.__name__, place_of(kernel), error))
    finally:
        os._exit(1)


def _died(kernel: Any, code: int) -> CaseError:
    how = f"died with {signal.Signals(-code).name}" if code < 0 else f"ended with code {code}"
    finding = Finding(
        kind=Kind.COMPILE_ERROR,
        message=f"{kernel.__name__} does not compile: PyPTO {how}",
        source=place_of(kernel),
    )
    return CaseError(Status.COMPILE_ERROR, finding)
