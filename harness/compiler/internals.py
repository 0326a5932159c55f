"""Every private part of ptoas and PTODSL that the harness uses.

Users run compilers that are newer than the harness, and any of these may move. A part is looked
up when it is needed, and a missing one is named. `doctor` checks them all.
"""

import ctypes
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from ptoas.mlir import ir

from harness.errors import CannotJudgeError
from harness.results import DEFAULT_ARCH

_KERNEL_OPTIONS = ("target_arch", "backend", "mode", "insert_sync", "ptoas_flags", "source_file")
_PARSER_ARCHS = {"a2": 1, "a3": 1, "a5": 2}  # mlir::pto::PTOParserTargetArch; 0 is none


class MissingPartError(CannotJudgeError):
    def __init__(self, what: str, purpose: str) -> None:
        super().__init__(what, purpose)

    def __str__(self) -> str:
        return (
            f"this ptoas has no {self.args[0]}, which pto-harness needs to {self.args[1]}: "
            "upgrade pto-harness, or use a ptoas that has it, such as 0.80"
        )


@dataclass(frozen=True)
class Part:
    name: str  # module:attribute
    purpose: str  # follows the words "needs to"

    @cached_property
    def value(self) -> Any:
        try:
            return self._find()
        except (ImportError, AttributeError, OSError):
            raise MissingPartError(self.name, self.purpose) from None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.value(*args, **kwargs)

    def _find(self) -> Any:
        return resolve_name(self.name)


class Symbol(Part):
    """A C++ function that the Python bindings leave out."""

    def _find(self) -> Any:
        bindings = resolve_name("ptoas.mlir._mlir_libs._mlir")  # it links to the compiler
        return getattr(ctypes.CDLL(bindings.__file__), self.name)


_TRACE = "trace kernels"
_BUILD = "build for an NPU"
_LOCATE = "name source lines"
_MUTATE = "follow the templates in `mutate`"
_REUSE = "trace and compile at full speed"
_TEMPLATES = f"{_LOCATE}, and to {_MUTATE}"

launch = Part("ptoas._cli:launch", "run the compiler")
make_context = Part("ptodsl._context:make_context", "read IR")
set_parser_arch = Symbol(
    "_ZN4mlir3pto22setPTOParserTargetArchEPNS_11MLIRContextENS0_19PTOParserTargetArchE",
    "read a .pto file that names no pto.target_arch",
)
register_printer_options = Symbol("_ZN4mlir27registerAsmPrinterCLOptionsEv", _LOCATE)

kernel_class = Part("ptodsl._jit:KernelHandle", _TRACE)
compiled_kernel_class = Part("ptodsl._kernel_compilation:CompiledKernelHandle", _TRACE)

device_parameter = Part("ptodsl._kernel_signature:DeviceParameterSpec", _BUILD)
scalar_parameter = Part("ptodsl._kernel_signature:RuntimeScalarParameterSpec", _BUILD)
launch_symbol_name = Part("ptodsl._runtime.codegen:launch_symbol_name", _BUILD)
generate_launch_cpp = Part("ptodsl._runtime.codegen:generate_launch_cpp", _BUILD)
launch_argument_types = Part("ptodsl._runtime.launch:_launch_argtypes", _BUILD)
compile_emitc_kernel = Part("ptodsl._runtime.native_build:_compile_emitc_kernel", _BUILD)
compile_launch_cpp = Part("ptodsl._runtime.native_build:_compile_launch_cpp", _BUILD)
compile_host_sources = Part("ptodsl._runtime.native_build:compile_host_sources", _BUILD)
link_shared_library = Part("ptodsl._runtime.native_build:link_shared_library", _BUILD)
extra_link_flags = Part("ptodsl._runtime.native_build:extra_link_flags", _BUILD)
native_options_of = Part("ptodsl._runtime.native_build:native_options_of", _BUILD)
resolve_bisheng = Part("ptodsl._runtime.native_build:resolve_bisheng", _BUILD)

template_runtime = Part("ptodsl.tilelib._compiler_runtime", _TEMPLATES)
template_metadata = Part("ptodsl.tilelib._compiler_runtime:metadata", _TEMPLATES)
materialize_template = Part("ptodsl.tilelib._compiler_runtime:materialize", _TEMPLATES)
kernel_tracer = Part("ptodsl._tracing.runtime", _REUSE)
dtypes = Part("ptodsl._types", _REUSE)
template_tracer = Part("ptodsl.tilelib._render_runtime", _REUSE)
rewrite_template = Part("ptodsl.tilelib._render_runtime:rewrite_jit_function", _REUSE)
template_registry = Part("ptodsl.tilelib.registry:default_registry", "cache by template")
load_template = Part("ptodsl.tilelib._template_package:load_template", _MUTATE)


def module_spec(compiled: Any) -> Any:
    """The options that a traced kernel was declared with."""
    return _attribute(compiled, "_module_spec", _TRACE)


def trace_again(compiled: Any) -> Any:
    module, _ = _attribute(compiled, "_module_factory", _LOCATE)()
    return module


def kernel_definition(kernel: Any) -> list[Any]:
    """What tells one kernel from another, without the caches that change as it is used."""

    def private(owner: object, name: str) -> Any:
        return _attribute(owner, name, "name a kernel that is a parameter of a case")

    def options(owner: object) -> list[Any]:
        return [getattr(module_spec(owner), name, None) for name in _KERNEL_OPTIONS]

    if isinstance(kernel, kernel_class.value):
        compiler = private(kernel, "_compiler")
        return [private(compiler, "_callback"), options(compiler)]
    identity = private(kernel, "_specialization_key").kernel_identity
    captured = identity[1:] if isinstance(identity, tuple) else ()  # after an address
    bindings = private(kernel, "_constexpr_bindings")
    return [private(kernel, "_py_name"), captured, bindings, options(kernel)]


def run_ptoas(arguments: Sequence[str]) -> int:
    return int(launch(arguments, wrapper=Path(sys.executable).with_name("ptoas")))


def compile_on_one_thread() -> None:
    """With threads, ptoas expands the templates of a cube and a vector unit at once.

    PTODSL's tracer is not safe for that: the same kernel then compiles or fails by chance. ptoas
    has no flag for it, but it makes its MLIR context through this class.
    """

    class SingleThreaded(ir.Context):  # type: ignore[misc]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            self.enable_multithreading(False)

    ir.Context = SingleThreaded


def choose_parser_arch(context: Any, arch: str) -> None:
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    pointer_of = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))
    pointer = pointer_of(context._CAPIPtr, b"ptoas.mlir.ir.Context._CAPIPtr")
    set_parser_arch(ctypes.c_void_p(pointer), _PARSER_ARCHS.get(arch, 0))


def missing_parts() -> Iterator[MissingPartError]:
    from ptodsl import pto

    def empty() -> None:
        pass

    for part in globals().values():
        if isinstance(part, Part):
            try:
                _ = part.value
            except MissingPartError as error:
                yield error
    kernel = pto.jit(target=DEFAULT_ARCH)(empty)
    uses = [(use, kernel.compile()) for use in (module_spec, trace_again, kernel_definition)]
    for use, owner in (*uses, (kernel_definition, kernel)):
        try:
            use(owner)
        except MissingPartError as error:
            yield error


def _attribute(owner: object, name: str, purpose: str) -> Any:
    if not hasattr(owner, name):
        raise MissingPartError(f"{type(owner).__name__}.{name}", purpose)
    return getattr(owner, name)
