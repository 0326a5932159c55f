"""Whether a reproducer shows the failure that it was made from."""

import re

from harness.results import Kind, Result

# These change as a program shrinks.
_PLACE = re.compile(r"^launch \d+ of \d+[^:]*: |loc\(.*?\): ")


def fail_alike(original: Result, other: Result) -> bool:
    """A template's fault may show as another kind of finding once its op is alone."""
    if not other.findings:
        return False
    # A generated kernel is not blamed, but its reproducer is a plain case.
    gains_blame = not original.blame and other.blame == "kernel"
    if not gains_blame and _blame(original) != _blame(other):
        return False
    if original.blame == "compiler" and original.template:
        return True
    return _first_symptom(original) == _first_symptom(other)


def _blame(result: Result) -> tuple[object, ...]:
    return result.blame, result.tile_op, result.template, result.known_bug


def _first_symptom(result: Result) -> object:
    """The rest of a message names buffers, which a `.pto` file calls by other names."""
    first = result.findings[0]
    if first.kind == Kind.COMPILE_ERROR:
        return _PLACE.sub("", first.message)
    return first.kind, first.op
