"""Takes one kernel out of a module with many, so that a case pays only for its own."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from ptoas.mlir import ir


class Symbols:
    """The functions and globals of a module, and of the modules nested in it."""

    def __init__(self, module: Any, *, has_peers: bool) -> None:
        self._module = module
        self._order = {op: number for number, op in enumerate(_members(module.operation))}
        self.by_name: dict[str, list[Any]] = defaultdict(list)  # "" has the ops with no name
        for op in self._order:
            self.by_name[_name_of(op)].append(op)
        # The two ends of a pipe need each other, though only one of them names the other.
        self._peers: dict[str, set[str]] = defaultdict(set)
        for op in self._order if has_peers else ():
            for peer in _references(op, only="peer_func"):
                self._peers[peer].add(_name_of(op))

    def module_of(self, names: Iterable[str]) -> Any:
        """A copy with only these symbols, and all that they need."""
        needed = ["", *names]
        for name in needed:  # it grows
            used = {each for op in self.by_name.get(name, ()) for each in _references(op)}
            needed += (used | self._peers[name]).difference(needed)
        kept = [op for name in needed for op in self.by_name.get(name, ())]
        with self._module.context, self._module.operation.location:
            copy = ir.Module.create()
            copies = {self._module.operation: _with_attributes(copy, self._module.operation)}
            for op in sorted(kept, key=self._order.__getitem__):
                op.clone(ip=_end_of(op.parent, copies))
        return copy


def _members(module: Any) -> Iterator[Any]:
    for child in module.regions[0].blocks[0].operations:
        if child.operation.name == "builtin.module":
            yield from _members(child.operation)
        else:
            yield child.operation


def _name_of(op: Any) -> str:
    if "sym_name" in op.attributes:
        return str(op.attributes["sym_name"].value)
    return ""


def _references(root: Any, only: str = "") -> set[str]:
    found = set()

    def visit(op: Any) -> Any:
        attributes = op.attributes
        for named in (attributes[index] for index in range(len(attributes))):
            if only in ("", named.name) and isinstance(named.attr, _REFERENCES):
                found.add(ir.SymbolRefAttr(named.attr).value[-1])
        return ir.WalkResult.ADVANCE

    root.walk(visit)
    return found


_REFERENCES = (ir.FlatSymbolRefAttr, ir.SymbolRefAttr)


def _end_of(module: Any, copies: dict[Any, Any]) -> Any:
    """Of the copy of a module, which is made when it is first needed."""
    if module not in copies:
        place = _end_of(module.parent, copies)
        nested = ir.Operation.create("builtin.module", regions=1, ip=place)
        nested.regions[0].blocks.append()
        copies[module] = _with_attributes(nested, module)
    return ir.InsertionPoint(copies[module].regions[0].blocks[0])


def _with_attributes(copy: Any, original: Any) -> Any:
    for attribute in original.attributes:
        copy.operation.attributes[attribute.name] = attribute.attr
    return copy.operation
