"""Prints docs/ops.md."""

from collections import defaultdict

from harness.sim import registry
from harness.sim.translate import CONTROL_FLOW

_HEAD = """\
# Ops of the simulator

Made by `python -m harness.sim.table > docs/ops.md`. A case with any other op or variant is
`unsupported`. Names without a dialect are in `pto`.
"""


def _names(names: list[str]) -> str:
    return ", ".join(f"`{name.removeprefix('pto.')}`" for name in sorted(names))


def table() -> str:
    rows: dict[tuple[str, str, str, str], list[str]] = defaultdict(list)
    for name, each in registry.everything().items():
        family, _, module = each.build.__module__.partition(".ops.")[2].rpartition(".")
        rows[family, module.replace("_", " "), each.pipe, each.variants].append(name)
    lines, heading = [_HEAD, "## Control flow\n", _names(CONTROL_FLOW)], None
    for (family, module, pipe, variants), names in sorted(rows.items()):
        if family != heading:
            heading = family
            title = {"": "Scalar unit, DMA and sync", "simt": "SIMT"}.get(family, family.title())
            lines.append(f"\n## {title}\n\n| Group | Ops | Pipe | Variants |\n|---|---|---|---|")
        lines.append(f"| {module} | {_names(names)} | {pipe} | {variants} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(table(), end="")
