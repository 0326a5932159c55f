"""Prints docs/ops.md."""

from collections import defaultdict
from collections.abc import Iterator
from types import ModuleType

from harness.sim.definitions import defined_in
from harness.sim.program.translate import CONTROL_FLOW
from harness.sim.targets import A3, A5, A5_TILES

_HEAD = """\
# Ops of the simulator

Made by `python -m harness.sim.table > docs/ops.md`. A case with any other op or variant is
`unsupported`. Names without a dialect are in `pto`.
"""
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


def _last_part(module: str) -> str:
    return module.rpartition(".")[2]


def _section(package: ModuleType, targets: set[str]) -> Iterator[str]:
    rows: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for name, definitions in defined_in(package).items():
        for definition in definitions:
            group = _last_part(definition.build.__module__).replace("_", " ")
            rows[group, definition.pipe, definition.variants].append(name)
    title = _TITLES[package.__name__.removeprefix("harness.sim.ops.")]
    yield f"\n## {title} ({', '.join(sorted(targets))})\n"
    yield "| Group | Ops | Pipe | Variants |\n|---|---|---|---|"
    for (group, pipe, variants), names in sorted(rows.items()):
        yield f"| {group} | {_names(names)} | {pipe} | {variants} |"


def table() -> str:
    users: dict[ModuleType, set[str]] = defaultdict(set)
    for target in (A5, A5_TILES, A3):
        for package in target.ops.packages:
            users[package].add(target.name)
    lines = [_HEAD, "## Control flow\n", _names(CONTROL_FLOW)]
    for package, targets in users.items():
        lines += _section(package, targets)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(table(), end="")
