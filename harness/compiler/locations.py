"""Which op of a kernel, and which line of a tile template, each line of lowered IR comes from.

For a case that failed, the kernel is traced and lowered once more with locations, and the two
programs are laid side by side.
"""

import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from ptoas.mlir import ir

from harness.compiler import internals, stamping
from harness.compiler.cache import cache_key, cached
from harness.compiler.lowering import Lowered, compile_units
from harness.compiler.process import Ptoas, RejectedError
from harness.compiler.rejections import RefusedOpError
from harness.compiler.source import Source, functions, parse, specialised, symbol, walk

# The bindings have no accessor for the parts of a location.
_LOCATION = re.compile(r'"([^"]*)":(\d+):(\d+)')
_NUMBERED = re.compile(rf"{stamping.CALL}(\d+)")
_UNNAMED_FILES = ("-", "kernel.pto")  # of an op that had no location when its text was parsed


class Origin(NamedTuple):
    kernel: str = ""  # file:line
    site: str = ""  # tells apart the kernel's ops, also on one line; the same in every form
    tile_op: str = ""  # the op at the site, if this line is from its template
    template: str = ""  # file:line, from the toolchain's folder

    def describe(self, root: Path) -> str:
        return " via ".join(filter(None, (self.kernel.removeprefix(f"{root}/"), self.template)))


def locate(source: Source, kernel: Any, lowered: Lowered) -> dict[int, Origin]:
    """By line of `lowered.text`. `kernel` is None for a `.pto` file."""
    # If one is missing, say so from this process.
    _ = internals.register_printer_options.value, internals.materialize_template.value
    text = located_text(source, kernel)

    def compile() -> str:
        _ptoas.callers.clear()
        parts = compile_units(_ptoas, source, text, lowered.form, locations=True)
        located = [parse(part) for part in parts]
        return json.dumps(list(_side_by_side(parse(lowered.text), located, _ptoas.callers)))

    rows = json.loads(cached(cache_key(source, "origins", lowered.digest, text), compile))
    return {line: Origin(*origin) for line, origin in rows}


def refused_origin(error: RefusedOpError, kernel: Any) -> Origin:
    source, position, lowered, form = error.place
    module = parse(lowered or located_text(source, kernel), source.arch)
    op = walk(module.operation)[position]
    if lowered:
        origins = locate(source, kernel, Lowered(lowered, source.entry, form))
        return origins.get(line_of(op), Origin())
    return origin_of(op, {})


def place_of(source: Source, line: int, name: str) -> str:
    """Of the op of this name on a line of `source.text`; or else of the kernel."""
    with suppress(internals.MissingPartError):
        plain = parse(source.text, source.arch)
        located = parse(located_text(source, source.traced), source.arch)
        for op, twin in zip(walk(plain.operation), walk(located.operation), strict=False):
            if (line_of(op), op.name, twin.name) == (line, name, name):
                return origin_of(twin, {}).kernel or source.place
    return source.place


def unverified_origin(kernel: Any) -> Origin:
    """Of the op for which MLIR's verifier refuses a kernel as it is traced."""
    try:
        with stamping.python_lines():
            specialised(kernel)
    except ir.MLIRError as error:
        if found := _LOCATION.search(str(error.error_diagnostics[0].location)):
            return Origin(f"{unquote(found[1])}:{found[2]}")
    return Origin()


def located_text(source: Source, kernel: Any) -> str:
    """The kernel's IR with locations. In place of a column, each has a number of its own."""
    if kernel is None:
        text = stamping.with_locations(parse(source.text, source.arch))
        text = text.replace('loc("-":', f'loc("{quote(source.place)}":')
    else:
        with stamping.python_lines():
            text = stamping.with_locations(internals.trace_again(specialised(kernel)))
    sites = count(1)
    text = text.replace("loc(unknown)", 'loc("":0:0)')
    return _LOCATION.sub(lambda found: f'"{found[1]}":{found[2]}:{next(sites)}', text)


def line_of(op: Any) -> int:
    """In the text that it was parsed from."""
    found = _LOCATION.search(str(op.location))
    return int(found[2]) if found else 0


def origin_of(op: Any, callers: dict[str, Origin]) -> Origin:
    found = _LOCATION.search(str(op.location))
    if found is None or found[1] in _UNNAMED_FILES:
        return Origin()
    call, _, file = found[1].rpartition("|")
    place = f"{unquote(file)}:{found[2]}" if file else ""
    if call or found[3] == "0":  # only the kernel's own ops have a site
        return callers.get(call, Origin())._replace(template=place)
    return Origin(place, found[3])


class _LocatingPtoas(Ptoas):
    """Also notes which tile op has which number, from the IR just before the templates."""

    def __init__(self) -> None:
        super().__init__(stamping.numbered_calls)
        self.callers: dict[str, Origin] = {}

    def run(self, text: str, flags: Sequence[str]) -> str:
        flags = list(dict.fromkeys([*flags, "--mlir-print-op-generic"]))
        if "--emit-pto-ir" in flags:
            return super().run(text, flags)
        with tempfile.NamedTemporaryFile(suffix=".pto") as file:
            try:
                lowered = super().run(text, [*flags, f"--pto-seam-ir-file={file.name}"])
            except RejectedError:  # a unit with no tile op has no such stage
                lowered = super().run(text, [*flags, "--pto-seam-ir-file="])
            before = parse(Path(file.name).read_text(encoding="utf-8"))
        for op in walk(before.operation):
            if "candidates" in op.attributes:
                for call in _NUMBERED.findall(str(op.attributes["candidates"])):
                    self.callers[call] = origin_of(op, {})._replace(tile_op=op.name)
        return lowered


_ptoas = _LocatingPtoas()


def _side_by_side(
    plain: Any, located: list[Any], callers: dict[str, Origin]
) -> Iterator[tuple[int, Origin]]:
    """Function by function, as a function of a template is there once for each call."""
    copies = defaultdict(list)
    for unit in located:
        for function in functions(unit.operation):
            ops = walk(function)
            by_name = sorted(zip(ops, _origins(ops, callers), strict=True), key=lambda x: x[0].name)
            copies[_outline(function, ops)].append([origin for _, origin in by_name])
    for function in functions(plain.operation):
        # Two compiles may hoist ops with no effect in another order, so only namesakes keep theirs.
        ops = sorted(walk(function), key=lambda op: op.name)
        alike = copies[_outline(function, ops)]
        for op, origins in zip(ops, zip(*alike, strict=True), strict=bool(alike)):
            origin = origins[0]
            if len(set(origins)) > 1:  # it serves several tile ops
                origin = origin._replace(kernel="", site="")
            if any(origin):
                yield line_of(op), origin


def _outline(function: Any, ops: list[Any]) -> tuple[str, ...]:
    unit = function.parent.attributes
    core = str(unit["pto.kernel_kind"]) if "pto.kernel_kind" in unit else ""
    return core, _NUMBERED.sub("", symbol(function)), *sorted(op.name for op in ops)


def _origins(ops: list[Any], callers: dict[str, Origin]) -> list[Origin]:
    """A routine of SoftOps stands for one op that gives a value. It belongs to what uses that."""
    origins, used_by = [], dict[Any, Origin]()
    for op in reversed(ops):
        origin = origin_of(op, callers)
        if origin.template and not origin.site:
            users = (used_by[each] for each in map(ir.Value, op.results) if each in used_by)
            origin = next(users, origin)._replace(template=origin.template)
        for index in range(len(op.operands)):
            used_by[ir.Value(op.operands[index])] = origin
        origins.append(origin)
    return origins[::-1]
