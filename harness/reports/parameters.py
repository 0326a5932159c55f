"""What a family's parameters say about its failures."""

import itertools
import math
import re
from collections.abc import Sequence

from harness.reports.text import listed
from harness.results import Result

_SHAPE = re.compile(r"[\d\s,x_()\[\]]+")  # "7", "8x64", "(8, 64)"; not "float16"
_INTEGER = re.compile(r"-?\d{1,18}")
_MOST_VALUES = 8  # a longer list that follows no rule explains nothing
_MOST_PARAMETERS = 12  # bounds the search over their combinations


def size(result: Result) -> int:
    """The product of the parameters that are counts or shapes."""
    return math.prod(
        max(int(number), 1)
        for value in result.params.values()
        if _SHAPE.fullmatch(value)
        for number in _INTEGER.findall(value)
    )


def natural(text: str) -> list[str]:
    """A sort key that puts 9 before 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", text)]


def separation(failing: Sequence[Result], passing: Sequence[Result]) -> str:
    """A condition that every failing case meets and no passing one does, or "" if there is none."""
    cases = [*failing, *passing]
    if not failing or not passing:
        return ""
    names = [
        name
        for name in failing[0].params
        if all(name in case.params for case in cases) and len(_values(cases, name)) > 1
    ][:_MOST_PARAMETERS]
    values = {name: _values(failing, name) for name in names}
    # For each parameter, the passing cases that it fails to tell from the failing ones.
    alike = {
        name: {index for index, case in enumerate(passing) if case.params[name] in values[name]}
        for name in names
    }
    terms = {name: _term(name, values[name], _values(passing, name)) for name in names}
    usable = [name for name in names if terms[name] and len(alike[name]) < len(passing)]
    # All the parameters of a single case only repeat its id.
    for count in range(1, min(3, len(names) - (len(failing) == 1)) + 1):
        found = [
            " and ".join(terms[name] for name in chosen)
            for chosen in itertools.combinations(usable, count)
            if not set.intersection(*(alike[name] for name in chosen))
        ]
        if found:
            return "; equally, ".join(sorted(found, key=len)[:2])
    return ""


def _values(cases: Sequence[Result], name: str) -> set[str]:
    return {case.params[name] for case in cases}


def _term(name: str, failing: set[str], passing: set[str]) -> str:
    others = passing - failing
    rule = _rule(failing, others)
    if not rule and 0 < len(others) <= min(3, len(failing) // 3):
        return f"{name} other than {listed(sorted(others, key=natural))}"
    if not rule and len(failing) > _MOST_VALUES:
        return ""
    term = f"{name} = {listed(sorted(failing, key=natural), _MOST_VALUES)}"
    return f"{term} ({rule})" if rule else term


def _rule(failing: set[str], others: set[str]) -> str:
    """What the failing numbers have in common, given at least two on each side."""
    if min(len(failing), len(others)) < 2 or not all(map(_INTEGER.fullmatch, failing | others)):
        return ""
    bad, good = [int(value) for value in failing], [int(value) for value in others]
    if min(bad) > max(good):
        return f"above {max(good)}"
    if max(bad) < min(good):
        return f"below {min(good)}"
    if (step := math.gcd(*good)) > 1 and all(value % step for value in bad):
        return "odd" if step == 2 else f"not a multiple of {step}"
    if (step := math.gcd(*bad)) > 1 and all(value % step for value in good):
        return "even" if step == 2 else f"a multiple of {step}"
    return ""
