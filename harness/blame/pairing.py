"""Which micro-ops ptoas made of which tile op."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from itertools import chain, groupby, pairwise
from typing import NamedTuple

from harness.compiler.locations import Origin
from harness.sim.ir import Op

_ADDRESSING = ("pto.castptr", "pto.addptr")
_SYNC = ("pto.set_flag", "pto.wait_flag", "pto.barrier", "pto.get_buf", "pto.rls_buf")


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
    has_pointer = bool(_spaces_pointed_to(op)) and not any(x.kind == "view" for x in op.results)
    is_instruction = op.name.startswith("pto.") or op.name == "func.call"
    return has_pointer and is_instruction and not op.regions and op.name not in _ADDRESSING


def _spaces_pointed_to(op: Op) -> set[str]:
    return {each.space for each in op.operands if each.kind == "ptr"}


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
    lines = defaultdict(list)
    for op in tile_ops:
        lines[tile_origins[op.line].site].append(op.line)
    groups = defaultdict(list)
    for key, group in groupby(filter(site, filter(touches_memory, micro.walk())), site):
        groups[key].append(list(group))
    pairs = {}
    for key, parts in groups.items():
        found = parts
        if len(lines[key]) == 1:  # ptoas may move a load of the next op in between
            found = [list(chain(*parts))]
        if len(found) != len(lines[key]):
            return None
        for line, accessors in zip(lines[key], found, strict=True):
            pairs[line] = Expansion(accessors, _outermost(accessors[-1], site))
    return pairs


def _outermost(op: Op, site: Callable[[Op], str]) -> Op:
    """Of the template's loops and branches around a micro-op."""
    found, outer = op, op.parent
    while outer is not None:
        if outer.name.startswith("scf.") and site(outer) == site(op):
            found = outer
        outer = outer.parent
    return found


def by_structure(micro: Op, tile: Op) -> Pairing | None:
    """It saves the compile for `by_origins`. None unless the two programs pair in one way only."""
    lowered = {_function_key(op): op for op in micro.walk() if op.name == "func.func"}
    pairs: Pairing = {}
    for function in (op for op in tile.walk() if op.name == "func.func"):
        twin = lowered.get(_function_key(function))
        if twin is None or not _pair_regions(twin, function, pairs):
            return None
    return pairs


def _function_key(function: Op) -> tuple[str, str]:
    return function.attributes["sym_name"], function.core_kind


def _pair_regions(micro: Op, tile: Op, pairs: Pairing) -> bool:
    """Adds to `pairs`, and tells whether it could."""
    blocks, twins = ([b for region in op.regions for b in region] for op in (tile, micro))
    if micro.name != tile.name or len(blocks) != len(twins):
        return False
    for block, twin in zip(blocks, twins, strict=True):
        ops = list(filter(_has_effect, block.ops))
        groups = _grouped(list(filter(_has_effect, twin.ops)), ops)
        if groups is None or not all(map(partial(_pair_op, pairs), groups, ops)):
            return False
    return True


def _grouped(micro: list[Op], tile: list[Op]) -> list[list[Op]] | None:
    """The micro-ops for each of `tile`. A lone tile op has made all that the others have not."""
    templated = [index for index, op in enumerate(tile) if template_of(op)]
    alone = [[op] for op in micro]
    if len(templated) == 1 and len(micro) >= len(tile) - 1:
        start, end = templated[0], len(micro) - len(tile) + templated[0] + 1
        return [*alone[:start], micro[start:end], *alone[end:]]
    may_share_a_scope = any(_is_in_ub(first) and _is_in_ub(then) for first, then in pairwise(tile))
    if len(micro) != len(tile) or may_share_a_scope:
        return None
    return alone


def _pair_op(pairs: Pairing, made: list[Op], op: Op) -> bool:
    if template_of(op):
        accessors = [each for top in made for each in (top, *top.walk()) if touches_memory(each)]
        if accessors:
            pairs[op.line] = Expansion(accessors, made[-1])
        return bool(accessors) or not made
    [twin] = made
    if op.regions:
        return _pair_regions(twin, op, pairs)
    if touches_memory(op):
        return not twin.regions and _spaces_pointed_to(twin) == _spaces_pointed_to(op)
    return (twin.name, twin.attributes) == (op.name, op.attributes)


def _has_effect(op: Op) -> bool:
    if op.regions:
        return any(map(_has_effect, op.children()))
    uses_a_tile = op.name.startswith("pto.t") and any(each.kind == "tile" for each in op.operands)
    only_describes = any(each.kind in ("tile", "ptr") for each in op.results)
    return touches_memory(op) or op.name.startswith(_SYNC) or (uses_a_tile and not only_describes)


def _is_in_ub(op: Op) -> bool:
    spaces = {each.space for each in op.operands if each.kind in ("tile", "view")}
    return spaces == {"ub"}
