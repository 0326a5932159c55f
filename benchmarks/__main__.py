"""`python benchmarks [NAME...]` prints the table of docs/speed.md. It wants a quiet machine."""

import compileall
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import bisect_speed
import catalog_speed
import check_speed
import edit_speed
import fleet_speed
import history_speed
import kernel_speed
import layer_speed
import pypto_speed
import small_speed
from rig import ROOT, Row, Scratch


def bisect(project: Scratch) -> Iterator[Row]:
    ours, rounds, gits, ratio = bisect_speed.measure().values()
    figures = (
        f"{ours:.0f} s in {rounds} rounds, {ratio:.1f}x as fast as `git bisect run`, {gits:.0f} s"
    )
    yield Row("Bisecting 1,000 commits with a 5 s build", figures, "2x", ratio >= 2)


BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        kernel_speed.small,
        kernel_speed.large,
        kernel_speed.loops,
        kernel_speed.small_a3,
        kernel_speed.large_a3,
        kernel_speed.loops_a3,
        small_speed.small_softmax,
        layer_speed.layer,
        pypto_speed.pypto,
        catalog_speed.catalog,
        catalog_speed.generated_programs,
        edit_speed.edits,
        catalog_speed.one_case,
        check_speed.check,
        check_speed.many_entries,
        fleet_speed.busy,
        fleet_speed.start,
        fleet_speed.hang,
        fleet_speed.many,
        bisect,
        edit_speed.bisect_catalog,
        history_speed.history,
        catalog_speed.commands,
    )
}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"no benchmark {', '.join(unknown)}; there are: {', '.join(BENCHMARKS)}")
compileall.compile_dir(ROOT / "harness", quiet=1)  # as pip does, but not for an editable install
print("| Work | Measured | Target |\n|---|---|---|")
for name in sys.argv[1:] or BENCHMARKS:
    with tempfile.TemporaryDirectory() as folder:
        for row in BENCHMARKS[name](Scratch(Path(folder))):
            verdict = "" if row.met else " (**missed**)"
            print(f"| {row.work} | {row.figures} | {row.target}{verdict} |", flush=True)
