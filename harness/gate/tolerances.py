"""Compare tolerances as results.json spells them."""

import re

_NUMBER = r"(inf|\d+(?:\.\d*)?(?:e[-+]?\d+)?)"
_FORMS = {
    "ulps": re.compile(rf"Ulps\((?:n=)?{_NUMBER}\)"),
    "close": re.compile(rf"Close\(rtol={_NUMBER}, atol={_NUMBER}\)"),
}


def may_be_looser(new: str, old: str) -> bool:
    """False only if `new` surely accepts nothing that `old` refused."""
    if new == old or not new or not old:
        return False
    news, olds = _by_output(new), _by_output(old)
    names = (news.keys() | olds.keys()) - {""} or {""}
    return any(
        _looser(news.get(name, news.get("", "exact")), olds.get(name, olds.get("", "exact")))
        for name in names
    )


def _by_output(text: str) -> dict[str, str]:
    """The name "" stands for every output."""
    return {name: limit for name, _, limit in (p.rpartition(": ") for p in text.split("; "))}


def _looser(new: str, old: str) -> bool:
    if new in (old, "exact"):
        return False
    for form in _FORMS.values():
        if found := form.fullmatch(new):
            was = form.fullmatch(old)
            bounds = map(float, was.groups()) if was else [0.0] * form.groups
            return any(float(a) > b for a, b in zip(found.groups(), bounds, strict=True))
    return True
