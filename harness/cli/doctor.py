"""`pto-harness doctor`"""

import sys
from typing import Any

import click

from harness.cli._options import run_options
from harness.session.options import Options

_COLOURS = {"ok": "green", "fault": "red", "warn": "yellow", "busy": "yellow", "none": None}


@click.command("doctor")
@click.option(
    "--sample",
    type=click.IntRange(min=0),
    default=40,
    metavar="N",
    help="Run N shipped cases on an NPU and on the simulator, and compare. Default: 40.",
)
@run_options("device", "arch", "toolchain", "start_timeout")
def command(sample: int, **given: Any) -> None:
    """Check the compiler, Ray, CANN, torch-npu and each granted NPU.

    Each free NPU is locked for a short self-test, and none is reset. Exit codes: 0 no fault
    was found, 1 there is a fault, 2 wrong usage.
    """
    from harness.doctor.checks import run_checks
    from harness.reports.text import one_line, printable

    faults = 0
    for check in run_checks(Options.parse(given | {"live": True}), sample):
        state = click.style(f"{check.state:5}", fg=_COLOURS[check.state])
        click.echo(f"{state}  {check.subject:9}  {printable(' '.join(check.text.split()))}")
        for item in check.items:
            click.echo(f"{'':18}{one_line(item)}")
        if check.remedy:
            click.echo(f"{'fix':>16}  {check.remedy}")
        faults += check.state == "fault"
    click.echo(f"\n{faults} to fix." if faults else "\nNo fault found.")
    sys.exit(1 if faults else 0)
