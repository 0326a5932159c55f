"""Looking for a source line, which may fail, and giving one to a compile error."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from harness.catalog.launch import PtoFile
from harness.catalog.listing import CaseInfo
from harness.compiler.internals import MissingPartError
from harness.compiler.rejections import RefusedOpError
from harness.errors import RaisedError
from harness.execute.context import WorkerContext
from harness.execute.task import Phase

_log = logging.getLogger(__name__)


@contextmanager
def trying_to_locate(context: WorkerContext) -> Iterator[None]:
    context.enter(Phase.COMPILE)
    try:
        yield
    except MissingPartError as error:
        print(f"no source lines: {error}")  # it is shown with the failure
    except Exception:  # no verdict depends on it
        _log.info("no source lines", exc_info=True)


def to_trace(kernel: object) -> object | None:
    return None if isinstance(kernel, PtoFile) else kernel


@contextmanager
def naming_refused_line(context: WorkerContext, case: CaseInfo, kernel: object) -> Iterator[None]:
    """Gives a compile error the line of its op. One that is expected is not worth the time."""
    try:
        yield
    except (RefusedOpError, RaisedError) as error:
        unverified = "MLIRError" in error.finding.message and to_trace(kernel)
        if case.known is None and (unverified or isinstance(error, RefusedOpError)):
            from harness.compiler import locations

            with trying_to_locate(context):
                if isinstance(error, RefusedOpError):
                    origin = locations.refused_origin(error, to_trace(kernel))
                else:
                    origin = locations.unverified_origin(kernel)
                place = origin.describe(context.root) or error.finding.source
                error.finding = replace(error.finding, source=place)
        raise
