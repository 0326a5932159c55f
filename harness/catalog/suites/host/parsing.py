"""From the text of a host program to its syntax tree, with macros expanded and lines kept."""

import re
from functools import lru_cache
from pathlib import Path

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

from harness.catalog.suites.host.values import UnreadableError

LAUNCH = "__launch__"  # `k<<<grid, ...>>>(args)` becomes `__launch__("k", grid, ..., args)`

_BUILT_IN = 'test_common.h"'  # `HostLibrary` has its functions
_parser = Parser(Language(tree_sitter_cpp.language()))
_STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'"""
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?\*/", re.DOTALL)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+)((?:\\\n|.)*)", re.MULTILINE)
_WORD = re.compile(rf"{_STRING}|#?\w+")
_BRACKET = re.compile(rf"{_STRING}|[(),]")
_DEFINITION = re.compile(r"(\w+)(?:\(([^)]*)\))?(.*)")

Macros = dict[str, tuple[list[str] | None, str]]  # parameters and body
_QUALIFIERS = dict.fromkeys(("__global__", "__gm__", "__aicore__", "AICORE"), "")
_PREDEFINED = _QUALIFIERS | {"__FILE__": '""', "__LINE__": "0", "NULL": "0"}


@lru_cache(maxsize=4)  # a program is run several times for one case
def parse(path: Path) -> Node:
    macros: Macros = {name: (None, body) for name, body in _PREDEFINED.items()}
    text = _preprocess(path, macros, {path}).replace("[aicore]", " ")
    text = re.sub(r"(\w+)(\s*)<<<([^;]*?)>>>(\s*)\(", rf'{LAUNCH}("\1", \2\3\4, ', text)
    return _parser.parse(text.encode()).root_node


def _preprocess(path: Path, macros: Macros, included: set[Path]) -> str:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    text = _COMMENT.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)
    branches: list[list[bool]] = []  # for each open #if, the truth of its branches so far
    first, *rest = _DIRECTIVE.split(text)
    parts = [_expand(first, macros)]
    for name, argument, code in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        line = argument.replace("\\\n", " ").strip()
        if name in ("if", "ifdef", "ifndef"):
            branches.append([])
        if name in ("if", "ifdef", "ifndef", "elif", "else", "endif") and not branches:
            raise UnreadableError(f"#{name} without #if")
        if name in ("if", "ifdef", "ifndef", "elif", "else"):
            branches[-1].append(not any(branches[-1]) and _holds(name, line, macros))
        elif name == "endif":
            branches.pop()
        active = all(branch[-1] for branch in branches)
        brought = _obey(name, line, path, macros, included) if active else ""
        parts.append(brought + "\n" * argument.count("\n"))
        parts.append(_expand(code, macros) if active else "\n" * code.count("\n"))
    return "".join(parts)


def _obey(directive: str, line: str, path: Path, macros: Macros, included: set[Path]) -> str:
    """Gives the code that the directive brings in, on one line."""
    if directive == "define" and (found := _DEFINITION.match(line)):
        parameters = None if found[2] is None else re.findall(r"\w+", found[2])
        macros[found[1]] = parameters, found[3].strip()
    elif directive == "pragma" and line.startswith("pack"):
        raise UnreadableError(f"#pragma {line}")
    elif directive == "undef":
        macros.pop(line, None)
    elif directive == "include" and line.startswith('"') and not line.endswith(_BUILT_IN):
        header = (path.parent / line.strip('"')).resolve()
        if header.is_file() and header not in included:
            included.add(header)
            return _preprocess(header, macros, included).replace("\n", " ")
    return ""


def _holds(directive: str, line: str, macros: Macros) -> bool:
    if directive in ("ifdef", "ifndef", "else"):
        return directive == "else" or (line in macros) == (directive == "ifdef")

    def term(text: str) -> bool:
        if found := re.fullmatch(r"\s*(!?)\s*defined\b\s*\(?\s*(\w+)\s*\)?\s*", text):
            return (found[2] in macros) != bool(found[1])
        if (value := _expand(text, macros).strip()).isdecimal() or value.isidentifier():
            return value.isdecimal() and int(value) != 0
        raise UnreadableError(f"#{directive} {line}")

    return any(all(map(term, option.split("&&"))) for option in line.split("||"))


def _expand(text: str, macros: Macros) -> str:
    parts, done = [], 0
    for word in _WORD.finditer(text):
        if word.start() < done or word[0] not in macros:
            continue
        (parameters, body), end = macros[word[0]], word.end()
        if parameters is not None:
            if not text[end : end + 200].lstrip().startswith("("):
                continue
            arguments, end = _arguments(text, end)
            expanded = [_expand(argument, macros) for argument in arguments]
            body = _substitute(body, dict(zip(parameters, expanded, strict=False)))
        others = {name: macro for name, macro in macros.items() if name != word[0]}
        lines = "\n" * text.count("\n", word.start(), end)
        parts += [text[done : word.start()], _expand(body, others), lines]
        done = end
    return "".join(parts) + text[done:]


def _substitute(body: str, arguments: dict[str, str]) -> str:
    quoted = {
        f"#{name}": '"' + re.sub(r'["\\]', "", text) + '"' for name, text in arguments.items()
    }
    words = arguments | quoted
    body = re.sub(
        r"(?<!\w)(\(\w+\))(?=\s*[-+*&])", r"(\1)", body
    )  # `(a) - b` would parse as a cast
    return re.sub(r"\s*##\s*", "", _WORD.sub(lambda word: words.get(word[0], word[0]), body))


def _arguments(text: str, start: int) -> tuple[list[str], int]:
    """Of the macro call whose bracket opens at or after `start`, and where it ends."""
    arguments, depth = [], 0
    for mark in _BRACKET.finditer(text, start):
        if depth == 1 and mark[0] in (",", ")"):
            arguments.append(" ".join(text[start : mark.start()].split("\n")).strip())
        depth += (mark[0] == "(") - (mark[0] == ")")
        if depth == 0:
            return arguments, mark.end()
        if depth == 1 and mark[0] in (",", "("):
            start = mark.end()
    raise UnreadableError("a macro call that is never closed")
