"""`pto-harness doctor`"""

import sys
from typing import Any

import click

from harness.cli._options import run_options
from harness.session.options import Options

_COLOURS = {"ok": "green", "fault": "red", "busy": "yellow", "none": None}


@click.command("doctor")
@run_options("device", "arch", "toolchain", "start_timeout")
def command(**given: Any) -> None:
    """Check the compiler, Ray, CANN, torch-npu and each granted NPU.

    Each free NPU is locked for a short self-test, and none is reset. Exit codes: 0 no fault
    was found, 1 there is a fault, 2 wrong usage.
    """
    from harness.doctor.checks import run_checks
    from harness.reports.text import printable

    faults = 0
    for check in run_checks(Options.parse(given | {"live": True})):
        state = click.style(f"{check.state:5}", fg=_COLOURS[check.state])
        click.echo(f"{state}  {check.subject:9}  {printable(' '.join(check.text.split()))}")
        if check.remedy:
            click.echo(f"{'fix':>16}  {check.remedy}")
        faults += check.state == "fault"
    click.echo(f"\n{faults} to fix." if faults else "\nNo fault found.")
    sys.exit(1 if faults else 0)
