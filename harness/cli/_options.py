"""Click's form of the options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from harness.session.options import OPTIONS

F = TypeVar("F", bound=Callable[..., Any])


def selection_options(command: F) -> F:
    """Gives the command `paths`, `keyword` and `tags`."""
    command = click.option(
        "-m", "tags", metavar="EXPR", default="", help="Only cases whose tags match, as in pytest."
    )(command)
    command = click.option(
        "-k", "keyword", metavar="EXPR", default="", help="Only cases that match, as in pytest."
    )(command)
    return click.argument("paths", nargs=-1, metavar="[PATH]...")(command)


def run_options(*names: str) -> Callable[[F], F]:
    """These options of a run, or all. The command gets them as text, for `Options.parse`."""

    def decorate(command: F) -> F:
        for option in reversed(OPTIONS):
            if option.name in names or not names:
                form: Any = {"metavar": option.metavar} if option.metavar else {"is_flag": True}
                command = click.option(option.flag, default=None, help=option.help, **form)(command)
        return command

    return decorate
