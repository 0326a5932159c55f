"""What ptoas asks of the templates while it compiles, and what they answer.

The templates reach a program only through these answers. So a mutant that changes none of the
answers to a kernel's requests leaves its program as it was, and needs no compile.
"""

import json
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from types import FrameType
from typing import Any
from unittest.mock import patch

from harness.compiler import internals, template_files, toolchain
from harness.compiler.cache import cache_key, cached, digest_of, store
from harness.compiler.lowering import compile_with
from harness.compiler.process import Ptoas, templates_used
from harness.compiler.source import Source, parse


def requests_of(source: Source) -> list[str]:
    """Each is a line of JSON: the function of PTODSL that is called, and its arguments."""

    def listen() -> str:
        log, ptoas = _listener()
        log.write_text("")
        with templates_used() as templates:
            lowered = compile_with(ptoas, source, "vpto")
        store(cache_key(source, "vpto"), lowered, templates)  # the run needs no second compile
        return log.read_text()

    return cached(cache_key(source, "requests"), listen).splitlines()


def answer(request: str) -> str:
    """A digest of the template's IR, or of the candidates for an op."""
    toolchain.load_templates()
    function, *args = json.loads(request)
    metadata, materialize = internals.template_metadata.value, internals.materialize_template.value
    try:
        if function == "metadata":
            return digest_of(metadata(*args))
        module, entry = materialize(*args, parse("").context)
        return digest_of(entry + module.operation.get_asm(print_generic_op_form=True))
    except Exception as error:
        return type(error).__name__


def covered(request: str) -> tuple[str, dict[str, list[int]]]:
    """The answer, and by file the lines that ran for it."""

    def trace() -> str:
        _load(request)
        with _tracing() as lines:
            digest = answer(request)
        return json.dumps([digest, {file: sorted(ran) for file, ran in lines.items()}])

    digest, lines = json.loads(cached(digest_of(f"lines {toolchain.digest()} {request}"), trace))
    return digest, lines


def imported(request: str) -> list[str]:
    """The files that are loaded for the request's op."""
    return template_files.files_of(*json.loads(request)[1:3])


def _load(request: str) -> None:
    _, target, op, *_ = json.loads(request)
    internals.load_template(op, target)


@contextmanager
def _tracing() -> Iterator[dict[str, set[int]]]:
    lines: dict[str, set[int]] = defaultdict(set)
    home = template_files.home()
    templates = f"{home}TileOps/"

    def on_line(frame: FrameType, event: str, _: object) -> Any:
        if event == "line":
            lines[frame.f_code.co_filename.removeprefix(home)].add(frame.f_lineno)
        return on_line

    sys.settrace(
        lambda frame, *_: on_line if frame.f_code.co_filename.startswith(templates) else None
    )
    try:
        yield lines
    finally:
        sys.settrace(None)


@cache
def _listener() -> tuple[Path, Ptoas]:
    """A ptoas of its own, and the file to which it writes its requests."""
    # If one is missing, say so from this process.
    _ = internals.template_metadata.value, internals.materialize_template.value
    log = Path(tempfile.mkdtemp(), "requests")  # a worker's temporary files go with it
    return log, Ptoas(partial(_listening, log))


@contextmanager
def _listening(log: Path) -> Iterator[None]:
    with log.open("a") as file:

        def logged(function: Callable[..., Any], count: int) -> Callable[..., Any]:
            def call(*args: Any) -> Any:
                print(json.dumps([function.__name__, *args[:count]]), file=file)
                return function(*args)

            return call

        metadata = logged(internals.template_metadata.value, 4)
        materialize = logged(internals.materialize_template.value, 5)  # not the context
        runtime = internals.template_runtime.value
        with patch.multiple(runtime, metadata=metadata, materialize=materialize):
            yield
