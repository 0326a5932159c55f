"""Which line of a kernel, and of a tile template, each line of lowered IR comes from.

PTODSL gives its ops no location and ptoas prints none. So for a case that failed, the kernel is
traced and lowered once more with both put right, and the two programs are laid side by side.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from ptoas.mlir import ir

from harness.compiler import internals, toolchain, units
from harness.compiler.cache import cache_key, cached
from harness.compiler.lowering import Lowered, compile_units, with_printer_options
from harness.compiler.process import Ptoas
from harness.compiler.source import Source, parse, specialised, walk

_TEMPLATES = ("TileOps", "SoftOps")


class SourceLines(NamedTuple):
    kernel: tuple[str, ...]  # file:line; several where the same tile op stands in several places
    template: str  # file:line, from the toolchain's folder

    def describe(self, root: Path) -> str:
        lines = " or ".join(place.removeprefix(f"{root}/") for place in self.kernel)
        return " via ".join(filter(None, (lines, self.template)))


def locate(source: Source, kernel: Any, lowered: Lowered) -> dict[int, SourceLines]:
    """By line of `lowered.text`. `kernel` is None for a `.pto` file."""
    _ = internals.register_printer_options.value  # if it is missing, say so from this process
    if kernel is None:
        text = parse(source.text, source.arch).operation.get_asm(enable_debug_info=True)
        text = text.replace('loc("-":', f'loc("{quote(source.place)}":')
    else:
        with _locating():
            module = internals.trace_again(specialised(kernel))
        text = module.operation.get_asm(enable_debug_info=True)

    def compile() -> str:
        parts = compile_units(_ptoas, source, text, lowered.form, locations=True)
        options = {
            "enable_debug_info": True,
            "use_local_scope": True,
            "print_generic_op_form": True,
        }
        return units.join([parse(part).operation.get_asm(**options) for part in parts])

    traced = parse(text, source.arch)
    located = parse(cached(cache_key(source, "locations", lowered.form, text), compile))
    plain = parse(lowered.text)
    ours, theirs = list(walk(plain.operation)), list(walk(located.operation))
    if [op.name for op in ours] != [op.name for op in theirs]:
        return {}
    origins = _origins(theirs, list(walk(traced.operation)))
    lines = [place and place.line for place in map(_place, ours)]
    return {line: origin for line, origin in zip(lines, origins, strict=True) if line and origin}


class _Place(NamedTuple):
    tile_op: str  # whose template this is; empty for the kernel's own ops
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def _place(op: Any) -> _Place | None:
    # The bindings have no accessor for the parts of a location.
    if (found := re.search(r'"([^"]*)":(\d+):\d+', str(op.location))) is None:
        return None
    tile_op, _, file = found[1].rpartition("|")
    return _Place(tile_op, unquote(file), int(found[2]))


def _origins(lowered: list[Any], traced: list[Any]) -> Iterator[SourceLines | None]:
    def authored(op: Any) -> _Place | None:
        place = _place(op)  # an op without a location gets that of the text it was parsed from
        return place if place and place.file not in ("-", "kernel.pto") else None

    calls: dict[str, list[str]] = defaultdict(list)
    for op in traced:
        if place := authored(op):
            calls[op.name].append(str(place))
    places = [authored(op) for op in lowered]
    # A template's ops keep no trace of their caller. Where each call left one op of a kind, the
    # order tells; otherwise every call is a candidate.
    alike: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, (op, place) in enumerate(zip(lowered, places, strict=True)):
        if place and place.tile_op:
            alike[place.tile_op, op.name].append(index)
    for index, (op, place) in enumerate(zip(lowered, places, strict=True)):
        if place is None or not place.tile_op:
            yield place and SourceLines((str(place),), "")
            continue
        callers, peers = calls[place.tile_op], alike[place.tile_op, op.name]
        if len(callers) == len(peers):
            callers = [callers[peers.index(index)]]
        yield SourceLines(tuple(dict.fromkeys(callers))[:4], str(place))


@contextmanager
def _locating() -> Iterator[None]:
    """Gives each op that is built the place of the Python line that asked for it."""
    plain = vars(ir.OpView)["build_generic"]
    tracer = tuple(f"{toolchain.package_dir(name)}/" for name in ("ptodsl", "ptoas"))
    homes = {f"{toolchain.package_dir(name)}/": f"{name}/" for name in _TEMPLATES}

    def build(cls: type, /, *args: Any, loc: Any = None, **kwargs: Any) -> Any:
        frames = list(_stack(sys._getframe(1)))
        author = next((f for f in frames if not f.f_code.co_filename.startswith(tracer)), None)
        if author is not None:
            file, tile_op = author.f_code.co_filename, ""
            for home in filter(file.startswith, homes):
                file = homes[home] + file.removeprefix(home)
                asked = (f.f_locals.get("op") for f in frames if f.f_code.co_name == "materialize")
                tile_op = f"{next(asked, '?')}|"
            loc = ir.Location.file(tile_op + quote(file), author.f_lineno, 0)
        return plain.__get__(None, cls)(*args, loc=loc, **kwargs)

    ir.OpView.build_generic = classmethod(build)
    try:
        yield
    finally:
        ir.OpView.build_generic = plain


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    """Up to the harness's own frames."""
    while frame is not None and not frame.f_globals.get("__name__", "").startswith("harness."):
        yield frame
        frame = frame.f_back


@contextmanager
def _printing_locations() -> Iterator[None]:
    with with_printer_options(), _locating():
        yield


_ptoas = Ptoas(_printing_locations)
