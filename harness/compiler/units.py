"""Split a PTODSL container into the units that a hardware build compiles.

PTODSL emits modules inside a module. For a real build the ptoas driver unwraps each child, but
for `--emit-vpto` it does not, and `--enable-insert-sync` then inserts nothing, silently. Without
this step the simulator would run another program than the hardware does.
"""

from functools import lru_cache
from typing import Any, NamedTuple

from ptoas.mlir import ir

from harness.compiler.source import functions, parse, symbol, walk


class Unit(NamedTuple):
    text: str
    backend: str | None  # None if it names none


def split(text: str, arch: str = "", *, locations: bool = False, without: str = "") -> list[str]:
    """Children that name the backend `without` are left out."""
    made = with_backends(text, arch, locations=locations)
    return [unit.text for unit in made if unit.backend != without]


@lru_cache(maxsize=1)  # the tile level compiles each kernel twice
def with_backends(text: str, arch: str, *, locations: bool = False) -> list[Unit]:
    outer = parse(text, arch)
    children = [op.operation for op in outer.body.operations]
    if not children or any(child.name != "builtin.module" for child in children):
        return [Unit(text, None)]
    siblings = {symbol(op): op for op in functions(outer.operation)}
    with outer.context, ir.Location.unknown():
        made = [_unit(outer.operation, child, siblings) for child in children]
    return [
        Unit(unit.operation.get_asm(enable_debug_info=locations), _backend(child))
        for unit, child in zip(made, children, strict=True)
    ]


def join(lowered: list[str]) -> str:
    """Lowered units as one module."""
    return lowered[0] if len(lowered) == 1 else f"module {{\n{''.join(lowered)}}}\n"


def _backend(module: Any) -> str | None:
    return module.attributes["pto.backend"].value if "pto.backend" in module.attributes else None


def _unit(outer: Any, child: Any, siblings: dict[str, Any]) -> Any:
    unit = ir.Module.create()
    for source in (outer, child):
        for attribute in source.attributes:
            if attribute.name not in ("sym_name", "pto.backend"):
                unit.operation.attributes[attribute.name] = attribute.attr
    with ir.InsertionPoint(unit.body):
        own = [op.operation.clone() for op in child.regions[0].blocks[0].operations]
        present = {symbol(op) for op in own if "sym_name" in op.attributes}
        for op in walk(child):
            for key in ("callee", "peer_func"):
                name = op.attributes[key].value if key in op.attributes else None
                if name in siblings and name not in present:
                    present.add(name)
                    _borrow(siblings[name], with_body=key == "peer_func")
    return unit


def _borrow(function: Any, *, with_body: bool) -> None:
    """A callee in another unit is declared; a peer is copied, for its reserved buffers."""
    if with_body:
        copy = function.clone()
    else:
        attributes = {attribute.name: attribute.attr for attribute in function.attributes}
        copy = ir.Operation.create("func.func", attributes=attributes, regions=1)
    copy.attributes["sym_visibility"] = ir.StringAttr.get("private")
