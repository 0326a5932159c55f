"""Make users' text safe to show, and short enough to read."""

import json
import re
from collections.abc import Sequence

import msgspec

# Controls that steer a terminal, marks that reorder a line, and what XML 1.0 or UTF-8 cannot hold.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """The text, with each character that is not text spelt as its escape."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 500) -> str:
    return printable(cut(text.strip(), limit)).replace("\n", " ").replace("\t", " ")


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def excerpt(text: str, limit: int) -> list[str]:
    """At most `limit` lines. Both ends stay: a compiler's cause comes first and a stack's last."""
    lines = printable(text).rstrip().splitlines()
    if len(lines) > limit:
        head = limit // 2
        tail = limit - head - 1
        lines = [*lines[:head], f"… {len(lines) - head - tail:,} more lines …", *lines[-tail:]]
    return [cut(line, 500) for line in lines]


def to_json(records: object) -> bytes:
    """msgspec's own encoder refuses the lone surrogates of an undecodable file name."""
    builtins = msgspec.to_builtins(records)
    return json.dumps(builtins, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str], limit: int = 6) -> str:
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + rest


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
