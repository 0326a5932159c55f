"""Build a kernel's library for an NPU, by way of the cache.

The steps and flags are PTODSL's own, from ptodsl/_runtime/native_build.py. Only ptoas is run
here instead: PTODSL would take whichever is on PATH, and its cache ignores the toolchain.
"""

import ctypes
import hashlib
import os
import platform
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from filelock import FileLock
from ptoas.mlir import ir

from harness.compiler import entry_points, internals
from harness.compiler.cache import cache_key, store, stored
from harness.compiler.process import Ptoas, RejectedError, templates_used
from harness.compiler.rejections import rejection
from harness.compiler.source import Source, is_ptodsl_kernel, parse, specialised
from harness.errors import CaseError
from harness.paths import cache_dir, write_atomically
from harness.results import Finding, Kind, Status

_RECIPE = 2  # raise it when this module builds the same source in another way
_SETTINGS = ("BISHENG_FLAGS", "ASCEND_DRIVER_PATH", "PTOAS_HOST_TARGET_CPU")
_HEADER_HOMES = ("PTO_ISA_PATH", "PTO_ISA_ROOT")


@dataclass(frozen=True)
class Library:
    """A kernel's shared library. The cache names its file, which is named after its contents."""

    source: Source
    kernel: Any
    cann: str  # its version

    def find(self) -> Path | None:
        digest = stored(self._key)
        if digest is None or not _path_of(digest).exists():
            return None
        return _path_of(digest)

    def build(self) -> Path:
        """Starts other processes. Raises `CaseError` if ptoas or bisheng refuses."""
        with FileLock(_path_of(self._key).with_suffix(".lock")):  # many cases share a kernel
            if (found := self.find()) is not None:
                return found
            with templates_used() as templates:
                contents = self._build()
            digest = hashlib.sha256(contents).hexdigest()
            write_atomically(_path_of(digest), contents)
            store(self._key, digest, templates)
            return _path_of(digest)

    def load(self, path: Path) -> Callable[..., None]:
        """Registers the kernel with the runtime. Takes the grid, the stream and the arguments."""
        function = ctypes.CDLL(str(path))[internals.launch_symbol_name(self.source.entry)]
        function.argtypes, function.restype = self._argument_types, None
        return function

    @cached_property
    def _key(self) -> str:
        extras = self._extras
        return cache_key(
            self.source,
            f"native {_RECIPE}",
            (self.cann, _bisheng_stamp(), platform.machine(), *map(os.environ.get, _SETTINGS)),
            (self._launcher, self._flags, self._kind, extras),
            [file.read_bytes() for file in extras.host_sources],
            [_folder_digest(folder) for folder in self._header_folders],
        )

    def _build(self) -> bytes:
        with tempfile.TemporaryDirectory(prefix="pto-harness-") as name:
            try:
                kind = self._compile_kernel(Path(name))
                return self._link(Path(name), kind).read_bytes()
            except RejectedError as error:
                raise rejection(self.source, str(error), error.given) from None
            except RuntimeError as error:  # the command on one line, then what it printed
                command, _, log = str(error).partition("\n")
                raise rejection(self.source, log.strip() or command, tool="bisheng") from None

    def _compile_kernel(self, folder: Path) -> str | None:
        """Makes kernel.o, and gives the kind of core that it is for."""
        ptoas, target, kind = Ptoas(), folder / "kernel.o", self._kind
        text = entry_points.launchable(self.source)
        (folder / "kernel.pto").write_text(text, encoding="utf-8")  # as in PTODSL's build folder
        try:
            output = ptoas.emit(text, self._flags)
        finally:
            ptoas.stop()  # a process for each kernel, as in every build that has run on a card
        if output.startswith(b"\x7fELF"):
            target.write_bytes(output)
        elif self.source.backend != "emitc":
            raise RejectedError("error: its output is no object file")
        else:
            kind = kind or entry_points.kind_to_build(self.source, output.decode())
            (folder / "kernel.cpp").write_bytes(output)
            internals.compile_emitc_kernel(
                folder / "kernel.cpp", target, kernel_kind=kind, target_arch=self.source.arch
            )
        return kind

    def _link(self, folder: Path, kind: str | None) -> Path:
        entry, launcher = self.source.entry, folder / "launch.cpp"
        launcher.write_text(self._launcher, encoding="utf-8")
        internals.compile_launch_cpp(
            launcher,
            folder / "launch.o",
            kernel_kind=kind,
            target_arch=self.source.arch,
            export_macro=f"{entry}_EXPORTS",
        )
        internals.link_shared_library(
            folder / "launch.o",
            folder / "kernel.o",
            library := folder / f"lib{entry}.so",
            kernel_kind=kind,
            host_objects=internals.compile_host_sources(self._extras, folder),
            link_flags=internals.extra_link_flags(self._extras),
        )
        return library

    @cached_property
    def _spec(self) -> Any:
        """None for a `PtoFile`."""
        if not is_ptodsl_kernel(self.kernel):
            return None
        return internals.module_spec(specialised(self.kernel))

    @property
    def _kind(self) -> str | None:
        return self._spec.kernel_kind if self._spec else None

    @property
    def _extras(self) -> Any:
        return internals.native_options_of(self._spec)

    @property
    def _flags(self) -> list[str]:
        traced = self._spec is not None and self._spec.jit_source is None
        backend = [] if traced else [f"--pto-backend={self.source.backend}"]
        return [*backend, *self.source.flags, "--enable-tile-op-expand"]

    @property
    def _header_folders(self) -> list[Path]:
        homes = [Path(home) for home in map(os.environ.get, _HEADER_HOMES) if home]
        return [*homes, *self._extras.include_dirs]

    @cached_property
    def _signature(self) -> Any:
        """From the IR, which a `PtoFile` has too. To C linkage, all pointers are alike."""
        context = parse("module {}").context
        parameters = [
            internals.device_parameter(f"p{index}", None)
            if each.pointer
            else internals.scalar_parameter(f"p{index}", ir.Type.parse(each.type, context))
            for index, each in enumerate(self.source.parameters)
        ]
        return SimpleNamespace(positional_parameters=parameters)

    @cached_property
    def _argument_types(self) -> Any:
        try:
            return internals.launch_argument_types(self._signature)
        except TypeError as error:  # a scalar of 16 or 64 float bits
            finding = Finding(kind=Kind.UNSUPPORTED, message=str(error), source=self.source.place)
            raise CaseError(Status.UNSUPPORTED, finding) from None

    @cached_property
    def _launcher(self) -> str:
        _ = self._argument_types  # refuse now what could be built but not called
        text: str = internals.generate_launch_cpp(
            ir_function_name=self.source.entry, kernel_signature=self._signature
        )
        return text


def _path_of(digest: str) -> Path:
    return cache_dir("native") / digest[:2] / f"{digest}.so"


def _bisheng_stamp() -> tuple[int, int]:
    status = Path(internals.resolve_bisheng()).stat()
    return status.st_size, status.st_mtime_ns


@cache
def _folder_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted(folder.rglob("*")):
        if file.suffix in (".h", ".hpp", ".inc", ".inl") and file.is_file():
            digest.update(os.fsencode(file) + b"\0" + file.read_bytes())
    return digest.hexdigest()
