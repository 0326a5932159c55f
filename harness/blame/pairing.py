"""Which micro-ops ptoas made of which tile op."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

from harness.compiler.locations import Origin
from harness.sim.ir import Op

_ADDRESSING = ("pto.castptr", "pto.addptr")


class Expansion(NamedTuple):
    """What a template made of one tile op."""

    accessors: list[Op]  # the micro-ops that touch memory
    last: Op  # when it has run, the tile op is complete


Pairing = dict[int, Expansion]  # by the line of the tile op; absent if it touches no memory


def template_of(op: Op) -> str:
    """Empty unless a template lowers the op. ptoas takes the first candidate."""
    candidates = op.attributes.get("candidates")
    if not candidates:
        return ""
    return str(candidates[0]).partition('name = "')[2].partition('"')[0]


def touches_memory(op: Op) -> bool:
    has_pointer = any(each.kind == "ptr" for each in op.operands)
    is_instruction = op.name.startswith("pto.") or op.name == "func.call"
    return has_pointer and is_instruction and not op.regions and op.name not in _ADDRESSING


def by_origins(
    micro: Op,
    tile_ops: list[Op],
    micro_origins: Mapping[int, Origin],
    tile_origins: Mapping[int, Origin],
) -> Pairing | None:
    """None if the origins do not tell. `tile_ops` are those with a template, in order."""

    def site(op: Op) -> str:
        origin = micro_origins.get(op.line, Origin())
        return origin.site if origin.tile_op else ""

    if not micro_origins or not all(tile_origins.get(op.line, Origin()).site for op in tile_ops):
        return None
    # A site has several tile ops where ptoas has unrolled a loop, or inlined a function.
    lines, expansions = defaultdict(list), defaultdict(list)
    for op in tile_ops:
        lines[tile_origins[op.line].site].append(op.line)
    for key, group in groupby(filter(site, filter(touches_memory, micro.walk())), site):
        accessors = list(group)
        last, outer = accessors[-1], accessors[-1].parent
        while outer is not None:
            if outer.name.startswith("scf.") and site(outer) == key:
                last = outer
            outer = outer.parent
        expansions[key].append(Expansion(accessors, last))
    if any(len(found) != len(lines[key]) for key, found in expansions.items()):
        return None
    return {
        line: expansion
        for key, found in expansions.items()
        for line, expansion in zip(lines[key], found, strict=True)
    }
