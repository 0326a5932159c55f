"""Prints docs/ops.md."""

from collections import defaultdict
from collections.abc import Iterator
from types import ModuleType

from harness.sim.definitions import defined_in
from harness.sim.program.translate import CONTROL_FLOW
from harness.sim.targets import TARGETS

_HEAD = """\
# Ops of the simulator

Made by `python -m harness.sim.table > docs/ops.md`. A case with any other op or variant is
`unsupported`. Names without a dialect are in `pto`.
"""
_TITLES = {"common": "Scalar unit and sync", "micro": "DMA", "simt": "SIMT"}


def _names(names: list[str]) -> str:
    return ", ".join(f"`{name.removeprefix('pto.')}`" for name in sorted(names))


def _last_part(module: str) -> str:
    return module.rpartition(".")[2]


def _section(package: ModuleType, targets: list[str]) -> Iterator[str]:
    rows: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for name, definition in defined_in(package).items():
        group = _last_part(definition.build.__module__).replace("_", " ")
        rows[group, definition.pipe, definition.variants].append(name)
    title = _last_part(package.__name__)
    yield f"\n## {_TITLES.get(title, title.title())} ({', '.join(targets)})\n"
    yield "| Group | Ops | Pipe | Variants |\n|---|---|---|---|"
    for (group, pipe, variants), names in sorted(rows.items()):
        yield f"| {group} | {_names(names)} | {pipe} | {variants} |"


def table() -> str:
    users: dict[ModuleType, list[str]] = defaultdict(list)
    for target in TARGETS.values():
        if target.backends:  # or no case can run on it
            for package in target.ops.packages:
                users[package].append(target.name)
    lines = [_HEAD, "## Control flow\n", _names(CONTROL_FLOW)]
    for package, targets in users.items():
        lines += _section(package, targets)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(table(), end="")
