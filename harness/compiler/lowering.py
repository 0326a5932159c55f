"""Lower a kernel through ptoas, by way of a content-addressed cache."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path

from harness.compiler import toolchain, units
from harness.compiler.process import Ptoas, RejectedError
from harness.compiler.source import Source
from harness.errors import CaseError
from harness.paths import cache_dir, write_atomically
from harness.results import Finding, Kind, Status

_RECIPE = 1  # raise it when this package turns the same source into another program
_LOG_LINES = 60
_TURN_SECONDS = 3.0
_NO_KIND = (
    "ptoas cannot tell which core runs the module: give the module itself a pto.kernel_kind, "
    "and a mixed kernel a nested module or a pto.section for each kind"
)
_ptoas = Ptoas()


@dataclass(frozen=True)
class Lowered:
    text: str  # VPTO micro-ops, or C++ for an architecture that VPTO does not cover
    entry: str

    @property
    def digest(self) -> str:
        return digest_of(self.text)


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def cache_key(source: Source, *more: object) -> str:
    """Covers everything that can change what ptoas makes of `source`."""
    # ptoas lowers for the CANN version that it finds, and a flag may name a file.
    cann = os.environ.get("ASCEND_HOME_PATH")
    values = [Path(flag.partition("=")[2]) for flag in source.extra_flags]
    files = [value.read_bytes() for value in values if value.is_file()]
    setting = (_RECIPE, toolchain.digest(), cann and Path(cann).resolve(), source.flags, files)
    return digest_of(repr((setting, more)) + source.text)


def lower(source: Source, backend: str = "vpto") -> Lowered:
    """The final IR, or with the backend "emitc" the C++. Raises `CaseError` if ptoas refuses."""
    text = cached(cache_key(source, backend), lambda: compile_with(_ptoas, source, backend))
    return Lowered(text, source.entry)


def cached(key: str, make: Callable[[], str]) -> str:
    """Any number of processes may do this at once. A damaged entry is made again."""
    path = cache_dir("lowered") / key[:2] / key
    if (text := _stored(path)) is not None:
        return text
    with _turn_at(path):
        if (text := _stored(path)) is None:
            text = make()
            if not toolchain.edited():
                with suppress(OSError):  # a full disk is no fault of the kernel's
                    write_atomically(path, f"{digest_of(text)}\n{text}".encode())
    return text


def _stored(path: Path) -> str | None:
    check, _, text = (path.read_bytes() if path.exists() else b"").partition(b"\n")
    return text.decode() if hashlib.sha256(text).hexdigest().encode() == check else None


@contextmanager
def _turn_at(path: Path) -> Iterator[None]:
    """Devices start on the same kernel at once, and one compile can serve them all.

    It only saves work, so nobody waits long for a process that may be stuck.
    """
    from filelock import FileLock

    lock = FileLock(path.with_suffix(".lock"))
    with suppress(OSError):  # a timeout too
        lock.acquire(timeout=_TURN_SECONDS, poll_interval=0.02)
    try:
        yield
    finally:
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()


def compile_with(ptoas: Ptoas, source: Source, backend: str) -> str:
    flags = [*source.flags, f"--pto-backend={backend}"]
    if backend == "vpto":
        flags.append("--emit-vpto")
    try:
        # An emitc kernel may call a unit of micro-ops, which has no C++ form.
        texts = units.split(source.text, source.arch, without="vpto" * (backend == "emitc"))
        parts = [ptoas.run(unit, flags) for unit in texts]
    except RejectedError as error:
        raise CaseError(Status.COMPILE_ERROR, rejection(source, str(error))) from None
    finally:
        if source.extra_flags:
            ptoas.stop()  # LLVM's options are global: they must not reach the next kernel
    return units.join(parts) if backend == "vpto" else "".join(parts)


def rejection(source: Source, log: str, tool: str = "ptoas") -> Finding:
    # MLIR's first line only announces the second, and one warning can repeat dozens of times.
    log = log.replace("Verification failed:\n", "Verification failed: ")
    lines = list(dict.fromkeys(log.splitlines()))
    # When a template raises, ptoas's own error line only says that a query failed.
    raised = (line for above, line in pairwise(lines) if above.endswith("Python exception:"))
    first = next(chain(raised, (line for line in lines if "error" in line.lower())), lines[0])
    return Finding(
        kind=Kind.COMPILE_ERROR,
        message=f"{tool} rejects {source.entry}: {first.strip()[:400]}",
        detail="\n".join(line[:1000] for line in lines[:_LOG_LINES]),
        hint=_NO_KIND if "only kernel submodules" in first else "",
        source=source.place,
    )
