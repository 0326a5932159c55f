"""The cases that `--param` makes of those that a file lists."""

import itertools
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.catalog.case import Case, broken
from harness.catalog.loading import cases_in
from harness.catalog.param_values import values_of
from harness.catalog.params import MAX_CASES, Param
from harness.results import Finding, Kind


def cases_with(root: Path, file: str, params: Sequence[Param], family: str = "") -> dict[str, Case]:
    """By id: those of the file, or of one function. A case that has none of `params` stays."""
    families: dict[str, list[Case]] = {}
    for case in cases_in(root, file).values():
        if family in ("", case.info.family):
            families.setdefault(case.info.family, []).append(case)
    return {
        case.info.id: case
        for listed in families.values()
        for case in _replaced_or_broken(root, listed, params)
    }


def _replaced_or_broken(
    root: Path, listed: Sequence[Case], params: Sequence[Param]
) -> Iterable[Case]:
    if any(case.info.problem for case in listed):
        return listed
    try:
        return _replaced(root, listed, params)
    except ValueError as error:
        info = listed[0].info
        problem = Finding(kind=Kind.BAD_CASE, message=f"{info.family}: {error}", source=info.place)
        return [broken(replace(c.info, problem=problem, replaced=tuple(params))) for c in listed]


def _replaced(root: Path, listed: Sequence[Case], params: Sequence[Param]) -> list[Case]:
    values = {}
    for param in params:
        if own := [case.row[param.name] for case in listed if param.name in case.row]:
            words = param.words()
            try:
                values[param.name] = dict(zip(words, values_of(words, own, root), strict=True))
            except ValueError as error:
                raise ValueError(f"--param {param.name}: {error}") from None
    # Cases that differ only in what is replaced would give the same ones.
    distinct = {case.info.apart_from(values): case for case in listed}.values()
    counts = (math.prod(len(values[n]) for n in values if n in case.row) for case in distinct)
    if sum(counts) > MAX_CASES:
        raise ValueError(f"--param gives it more than {MAX_CASES:,} cases")
    cases = []
    for case in distinct:
        names = [name for name in values if name in case.row]
        if not names or case.function is None:
            cases.append(case)
            continue
        for chosen in itertools.product(*(values[name] for name in names)):
            replaced = tuple(map(Param, names, chosen))
            row = {**case.row, **{each.name: values[each.name][each.text] for each in replaced}}
            cases.append(case.function.case_of(replace(case.info, replaced=replaced), row, root))
    return cases
