"""Gives ops the locations that PTODSL and ptoas leave out.

PTODSL gives its ops none. ptoas makes one instance of a template for all tile ops of one type, and
its inliner keeps no trace of the caller. It names an instance after the candidate that PTODSL
offers. So each tile op is offered candidates with a number of its own, and the ops of its
instance carry that number in their location.
"""

import contextlib
import json
import sys
from collections.abc import Iterator
from functools import cache
from itertools import count
from types import FrameType
from typing import Any
from unittest.mock import patch
from urllib.parse import quote

from ptoas.mlir import ir

from harness.compiler import internals, toolchain
from harness.compiler.lowering import with_printer_options

CALL = "__call"  # between a candidate's name and its number
_TEMPLATES = ("TileOps", "SoftOps")
_calls = count(1)


@contextlib.contextmanager
def python_lines() -> Iterator[None]:
    """Gives each op that is built the place of the Python line that asked for it."""
    plain_build, plain_create = vars(ir.OpView)["build_generic"], ir.Operation.create
    tracer = tuple(f"{toolchain.package_dir(name)}/" for name in ("ptodsl", "ptoas"))
    tracer += (contextlib.__file__,)  # it stands between a `with` and the tracer
    homes = {f"{toolchain.package_dir(name)}/": f"{name}/" for name in _TEMPLATES}

    def author(default: Any) -> Any:
        for frame in _stack(sys._getframe(2)):
            file = frame.f_code.co_filename
            if not file.startswith(tracer):
                for home in filter(file.startswith, homes):
                    file = homes[home] + file.removeprefix(home)
                return ir.Location.file(quote(file), frame.f_lineno, 0)
        return default

    def build(cls: type, /, *args: Any, loc: Any = None, **kwargs: Any) -> Any:
        return plain_build.__get__(None, cls)(*args, loc=author(loc), **kwargs)

    def create(*args: Any, loc: Any = None, **kwargs: Any) -> Any:
        return plain_create(*args, loc=author(loc), **kwargs)

    with (
        patch.object(ir.OpView, "build_generic", classmethod(build)),
        patch.object(ir.Operation, "create", staticmethod(create)),
    ):
        yield


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    """Up to the harness's own frames."""
    while frame is not None and not frame.f_globals.get("__name__", "").startswith("harness."):
        yield frame
        frame = frame.f_back


@contextlib.contextmanager
def numbered_calls() -> Iterator[None]:
    """For one run of ptoas. A location in a template is "NUMBER|FILE":LINE."""
    plain_metadata = cache(internals.template_metadata.value)
    plain_materialize = internals.materialize_template.value

    def metadata(*request: Any) -> str:
        answer, number = json.loads(plain_metadata(*request)), next(_calls)
        for candidate in answer.get("candidates", ()):
            candidate["name"] += f"{CALL}{number}"
        return json.dumps(answer)

    @cache
    def instance(*request: Any) -> tuple[str, str]:
        module, entry = plain_materialize(*request)
        return with_locations(module, generic=True).replace("loc(unknown)", 'loc("":0:0)'), entry

    def materialize(*request: Any) -> tuple[Any, str]:
        *operation, candidate, context = request
        name, _, number = candidate.partition(CALL)
        text, entry = instance(*operation, name, context)
        return ir.Module.parse(text.replace('loc("', f'loc("{number}|'), context), entry

    runtime = internals.template_runtime.value
    with (
        with_printer_options(),
        python_lines(),
        patch.multiple(runtime, metadata=metadata, materialize=materialize),
    ):
        yield


def with_locations(module: Any, *, generic: bool = False) -> str:
    """Each location stands beside its op."""
    options = {"enable_debug_info": True, "use_local_scope": True}
    return str(module.operation.get_asm(print_generic_op_form=generic, **options))
