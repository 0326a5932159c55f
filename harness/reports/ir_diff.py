"""How two listings of a program differ, down to the word."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from rich.text import Text

from harness.reports.terminal import Line, say

_CONTEXT = 2
_MOST_ALIGNED = 5000  # lines; aligning takes quadratic time
# As in a listing's %addptr.3, and in sym_118 and ubTensor_2 of PyPTO's C++.
_VALUE_NUMBER = re.compile(r"((?<=%)\w+(?=\.)|\bsym|\b[a-z0-9]+Tensor)[._]\d+")

Block = tuple[Sequence[str], Sequence[str], bool]  # old lines, new lines, and whether they differ


def compare(old: Sequence[str], new: Sequence[str]) -> tuple[list[str], list[str]]:
    """The changed operands, as in "pto.op: stride=16384 → 128", and a diff with context."""
    keys = [[_VALUE_NUMBER.sub(r"\1", line) for line in lines] for lines in (old, new)]
    # Numbers of values count only if nothing else differs: one new op shifts all that follow.
    blocks = list(_blocks(old, new, *([old, new] if keys[0] == keys[1] else keys)))
    changes = Counter(
        change
        for before, after, differs in blocks
        if differs and len(before) == len(after)
        for pair in zip(before, after, strict=True)
        for change in _changes(*pair)
    )
    told = [
        change if count == 1 else f"{change} ({count} times)" for change, count in changes.items()
    ]
    return told, list(_diff(blocks)) if any(differs for _, _, differs in blocks) else []


def changed_words(diff: Sequence[str]) -> dict[int, set[str]]:
    """By line of a diff, the words that its counterpart lacks."""
    found, removed = {}, []
    for index, line in enumerate(diff):
        if line[0] == "-":
            removed.append(index)
        elif line[0] == "+" and removed:
            other = removed.pop(0)
            before, after = set(diff[other][1:].split()), set(line[1:].split())
            found[other], found[index] = before - after, after - before
        elif line[0] != "+":
            removed.clear()
    return found


def ops_in(diff: Sequence[str], sign: str) -> Counter[str]:
    """The ops of the lines that a diff removes ("-") or adds ("+")."""
    lines = (line[1:].split() for line in diff if line[0] == sign)
    return Counter(words[_op_index(words)] for words in lines if words and words[0] != "^")


def change_lines(changes: Sequence[str]) -> Iterator[Line]:
    for index, change in enumerate(changes):
        yield say(change, "bold magenta", 2, " " if index else "changed")


def terminal_lines(diff: Sequence[str]) -> Iterator[Line]:
    words = changed_words(diff)
    for index, line in enumerate(diff):
        text = Text(line, {"-": "red", "+": "green"}.get(line[0], "dim"))
        if words.get(index):
            text.highlight_words(words[index], "bold reverse")
        yield Line(text, 2, prose=False)


def _blocks(
    old: Sequence[str], new: Sequence[str], old_keys: Sequence[str], new_keys: Sequence[str]
) -> Iterator[Block]:
    head = _shared(old_keys, new_keys)
    tail = _shared(old_keys[head:][::-1], new_keys[head:][::-1])
    old_end, new_end = len(old) - tail, len(new) - tail
    yield old[:head], new[:head], False
    a, b = old_keys[head:old_end], new_keys[head:new_end]
    old, new, rest = old[head:old_end], new[head:new_end], new[new_end:]
    if max(len(a), len(b)) > _MOST_ALIGNED:
        yield old, new, True
    else:
        for tag, i, j, k, m in SequenceMatcher(None, a, b, len(a) > 1000).get_opcodes():
            yield old[i:j], new[k:m], tag != "equal"
    yield rest, rest, False


def _shared(old: Sequence[str], new: Sequence[str]) -> int:
    unlike = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(unlike, min(len(old), len(new)))


def _diff(blocks: Sequence[Block]) -> Iterator[str]:
    for index, (old, new, differs) in enumerate(blocks):
        if differs:
            yield from (f"-{line}" for line in old)
            yield from (f"+{line}" for line in new)
            continue
        after = _CONTEXT if index else 0
        before = _CONTEXT if index < len(blocks) - 1 else 0
        lines = [f" {line}" for line in new]
        if len(lines) > after + before:
            lines[after : len(lines) - before] = ["@@"] if after and before else []
        yield from lines


def _op_index(words: Sequence[str]) -> int:
    return words.index("=") + 1 if "=" in words[:-1] else 0


def _changes(old: str, new: str) -> Iterator[str]:
    before, after = old.split(), new.split()
    at = _op_index(before)
    if len(before) != len(after) or not before:
        return
    op = before[at]
    if op != after[at]:
        yield f"{op} → {after[at]}"
        return
    for was, now in zip(before, after, strict=True):
        if _VALUE_NUMBER.sub(r"\1", was) != _VALUE_NUMBER.sub(r"\1", now):
            name, _, value = now.partition("=")
            yield f"{op}: {was} → {value if was.startswith(f'{name}=') else now}"
