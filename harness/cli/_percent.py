"""The option `--percent` of `compare` and `bisect`."""

import math
from collections.abc import Callable

import click

from harness.cli._options import F

_DEFAULT = "5"


def percent_option(help: str) -> Callable[[F], F]:
    help = f"{help} Default: {_DEFAULT}."
    return click.option("--percent", metavar="P", type=_percent, default=_DEFAULT, help=help)


def _percent(text: str) -> float:
    """Not click's `FloatRange`: it lets "nan" through, which no cost would exceed."""
    percent = float(text.strip().removesuffix("%"))
    if not 0 <= percent < math.inf:
        raise click.BadParameter(f"{text!r} is not a percentage of 0 or more")
    return percent
