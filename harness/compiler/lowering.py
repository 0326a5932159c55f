"""Lower a kernel through ptoas, by way of a content-addressed cache."""

from dataclasses import dataclass
from itertools import chain, pairwise

from harness.compiler import units
from harness.compiler.cache import cache_key, cached, digest_of
from harness.compiler.process import Ptoas, RejectedError
from harness.compiler.source import Source
from harness.errors import CaseError
from harness.results import Finding, Kind, Status

_LOG_LINES = 60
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


def lower(source: Source, backend: str = "vpto") -> Lowered:
    """The final IR, or with the backend "emitc" the C++. Raises `CaseError` if ptoas refuses."""
    text = cached(cache_key(source, backend), lambda: compile_with(_ptoas, source, backend))
    return Lowered(text, source.entry)


def compile_with(ptoas: Ptoas, source: Source, backend: str) -> str:
    flags = [*source.flags, f"--pto-backend={backend}"]
    left_out = ""
    if backend == "vpto":
        flags.append("--emit-vpto")
    else:
        left_out = "vpto"  # an emitc kernel may call a unit of micro-ops, which has no C++ form
    try:
        texts = units.split(source.text, source.arch, without=left_out)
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
