"""The line of the kernel that a tile op comes from."""

import linecache
from functools import lru_cache
from typing import Any

from harness.blame.tile_run import TileRun
from harness.blame.written_kernel import as_written
from harness.compiler import internals, stamping
from harness.compiler.locations import Origin, origin_of
from harness.compiler.source import specialised
from harness.sim.ir import Op


def place_of(run: TileRun, op: Op) -> str:
    """As file:line. Empty if it is not known."""
    return _origin(run, op).describe(run.launch.root)


def text_of(run: TileRun, op: Op) -> str:
    file, _, number = _origin(run, op).kernel.rpartition(":")
    return linecache.getline(file, int(number)).strip() if file else ""


def _origin(run: TileRun, op: Op) -> Origin:
    """Mostly the order of the ops tells, which saves a compile."""
    launch = run.launch
    if launch.kernel is not None:
        alike = (each for each in run.module.walk() if each.name == op.name)
        for each, written in as_written(alike, _traced_with_lines(launch.kernel)):
            # Without a site, the place counts as that of a template.
            if each is op and (place := origin_of(written, {}).template):
                return Origin(place)
    return launch.tile_origins.get(op.line, Origin())


@lru_cache(maxsize=16)
def _traced_with_lines(kernel: Any) -> Any:
    with stamping.python_lines():
        return internals.trace_again(specialised(kernel))
