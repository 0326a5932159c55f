"""Turn PyPTO's two ways to launch a kernel into a `Call`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
import pypto
import torch
from pypto.converter import _torch_dtype_from
from pypto.frontend.parser.entry import JitCallableWrapper

from harness.catalog.arrays import DType, element_type
from harness.devices.protocol import Compiling
from harness.devices.pypto import compiling
from harness.devices.pypto.calls import (
    Call,
    CompiledFunction,
    Graph,
    TensorArgument,
    in_project,
    traced_in_this_process,
)
from harness.devices.pypto.errors import compile_error
from harness.devices.pypto.kernels import compile_kernel


class Launches:
    def __init__(self, handle: Callable[[Call], None], compiling: Compiling) -> None:
        self._handle, self._compiling = handle, compiling
        self._compiled: dict[object, CompiledFunction] = {}  # a card too compiles a kernel once
        self._last: CompiledFunction | None = None  # of `with pypto.function(...)`
        self._compile_errors: dict[Exception, Exception] = {}  # of those, by what was raised

    @contextmanager
    def caught(self) -> Iterator[None]:
        def call(kernel: Any, /, *args: Any, **kwargs: Any) -> None:
            self._handle(call_of(kernel, args, kwargs, self._compile_once))

        with (
            patch.object(JitCallableWrapper, "__call__", call),
            patch.object(pypto, "function", self._function),
            patch.object(pypto.runtime, "_device_run_once_data_from_host", self._run_last),
        ):
            try:
                yield
            except Exception as error:
                # Only now, as the caller may expect the exception that PyPTO raises.
                if error in self._compile_errors:
                    raise self._compile_errors[error] from None
                raise

    def _compile_once(
        self, kernel: Any, tensors: list[Any], values: dict[str, Any]
    ) -> CompiledFunction:
        types = tuple((each.dtype, each.shape) for each in tensors)
        key = kernel, types, kernel._make_hashable(values)
        if key not in self._compiled or not kernel._use_cache:
            with self._compiling():
                self._compiled[key] = compile_kernel(kernel, tensors, values)
        return self._compiled[key]

    @contextmanager
    def _function(self, name: str, *args: Any) -> Iterator[Any]:
        """The caller's own code is the kernel, so this one is compiled in this process."""
        self._last = None
        caller = sys._getframe(2)  # past contextlib's
        place = in_project(f"{caller.f_code.co_filename}:{caller.f_lineno}")
        tensors = [each for each in args if isinstance(each, pypto.Tensor)]
        traced_in_this_process.set()
        try:
            with self._compiling(), compiling.traced(name, tensors, place) as (recorder, compile):
                yield recorder
                self._last = compile()
        except Exception as error:
            self._compile_errors[error] = compile_error(name, place, error)
            raise

    def _run_last(self, *tensors: Any) -> None:
        function = self._last
        if function is None:
            raise RuntimeError("no `with pypto.function(...)` has been compiled in this launch")
        if len(tensors) != len(function.parameters):
            count = len(function.parameters)
            raise TypeError(f"{function.name} takes {count} tensors, but got {len(tensors)}")
        arguments = tuple(
            TensorArgument(
                name or tensor.name,
                tensor.data_ptr,
                _element_type_of(tensor),
                tuple(tensor.ori_shape),
            )
            for name, tensor in zip(function.parameters, tensors, strict=True)
        )
        graph = Graph(function, tuple(each.shape for each in arguments))
        on_host = all(each.device.type == "cpu" for each in tensors)
        self._handle(
            Call(name=function.name, tensors=arguments, on_host=on_host, compile=lambda: graph)
        )


def call_of(
    kernel: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    compile: Callable[..., CompiledFunction] = compile_kernel,
) -> Call:
    """Of a `@pypto.frontend.jit` kernel."""
    tensors, values, declared = kernel._parse_call_args(args, kwargs)
    arguments = tuple(map(_argument, (each.name for each in declared), tensors))
    shapes = tuple(each.shape for each in arguments)
    needs_a_card = kernel._runtime_options["run_mode"] == pypto.RunMode.NPU
    return Call(
        name=kernel.__name__,
        tensors=arguments,
        on_host=kernel._resolve_device(tensors).type == "cpu" and not needs_a_card,
        compile=lambda: Graph(compile(kernel, tensors, values), shapes),
    )


def _element_type_of(tensor: Any) -> DType:
    try:
        return element_type(_torch_dtype_from(tensor.dtype))
    except ValueError:  # the narrow floats
        return np.dtype(f"u{pypto.bytes_of(tensor.dtype)}")


def _argument(name: str, tensor: Any) -> TensorArgument:
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"{name} must be a tensor, but got {tensor!r}")
    if not tensor.is_contiguous():
        raise RuntimeError(f"{name} is not contiguous, and PyPTO takes only its address and shape")
    shape = tuple(tensor.shape) or (1,)
    return TensorArgument(name, tensor.data_ptr(), element_type(tensor.dtype), shape)
