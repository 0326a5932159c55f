"""Prints docs/ops.md."""

from collections import defaultdict
from collections.abc import Iterator
from types import ModuleType

from harness.sim.definitions import defined_in
from harness.sim.program.pypto import tile_ops
from harness.sim.program.translate import CONTROL_FLOW
from harness.sim.targets import A3, A5, A5_TILES

_HEAD = """\
# Ops of the simulator

Made by `python -m harness.sim.table > docs/ops.md`. A case with any other op or variant is
`unsupported`. Names without a dialect are in `pto`. "On V" names the pipe."""
_PYPTO = "The calls in the C++ that PyPTO generates. Each runs as the tile ops that it is made of."
_TITLES = {
    "common": "Scalar unit and sync",
    "micro": "Micro level: DMA",
    "micro.vector": "Micro level: vector",
    "micro.cube": "Micro level: cube",
    "micro.simt": "Micro level: SIMT",
    "tile": "Tile level: tiles, views and transfers",
    "tile.vector": "Tile level: vector",
    "tile.cube": "Tile level: cube",
}


def _names(names: list[str]) -> str:
    return ", ".join(f"`{name.removeprefix('pto.')}`" for name in sorted(names))


def _is_internal(name: str) -> bool:
    """The harness makes these ops itself, so no kernel has them."""
    return name.startswith("harness.") or name == "pto.end_pipe"


def _items(names_by_variants: dict[str, list[str]]) -> Iterator[str]:
    for variants, names in sorted(names_by_variants.items(), key=lambda item: sorted(item[1])):
        if variants:
            yield f"- {_names(names)}: {variants}"
        else:
            yield f"- {_names(names)}"


def _section(package: ModuleType, targets: set[str]) -> Iterator[str]:
    pipes: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, definitions in defined_in(package).items():
        if not _is_internal(name):
            for definition in definitions:
                pipes[definition.pipe][definition.variants].append(name)
    title = _TITLES[package.__name__.removeprefix("harness.sim.ops.")]
    yield f"## {title} ({', '.join(sorted(targets))})"
    for pipe in sorted(pipes):
        if pipe:
            yield f"On {pipe}:"
        yield "\n".join(_items(pipes[pipe]))


def table() -> str:
    users: dict[ModuleType, set[str]] = defaultdict(set)
    for target in (A5, A5_TILES, A3):
        for package in target.ops.packages:
            users[package].add(target.name)
    blocks = [_HEAD, "## Control flow", _names(CONTROL_FLOW)]
    for package, targets in users.items():
        blocks += _section(package, targets)
    blocks += ["## PyPTO (a3)", _PYPTO, _names(tile_ops.names())]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    print(table(), end="")
