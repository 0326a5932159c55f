"""Click's form of the options that several commands share."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import click

from harness.reports import folder
from harness.session import verbose
from harness.session.options import OPTIONS, path_of

F = TypeVar("F", bound=Callable[..., Any])


def path_type(text: str) -> Path:
    """The type of a file or folder."""
    try:
        return path_of(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def case_path_type(text: str) -> str:
    """The type of a PATH, which may end in the name of a case."""
    path_type(text.partition("::")[0])
    return text


class ReportingCommand(click.Command):
    """A command with `--report DIR`. However it ends, DIR keeps no earlier verdict."""

    def __init__(self, *args: Any, writes: Sequence[folder.ReportFile], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._writes = writes

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words = list(args)
        # Any word may name an input, also as in --baseline=FILE.
        inputs = [*words, *(word.partition("=")[2] for word in words)]
        try:
            rest = super().parse_args(ctx, args)
        except click.UsageError:
            with suppress(ValueError, OSError):  # the wrong usage is the error to show
                folder.discard(path_of(folder.named_in(words)), self._writes, inputs)
            raise
        given = str(ctx.params["report"] or "")
        if given.strip() and not ctx.resilient_parsing:  # not for the shell's completion
            place = path_of(given)
            folder.discard(place, self._writes, inputs)
            folder.make_room(place, self._writes, inputs)
        return rest


def selection_options(command: F) -> F:
    """Gives the command `paths`, `keyword` and `tags`."""
    command = click.option(
        "-m", "tags", metavar="EXPR", default="", help="Only cases whose tags match, as in pytest."
    )(command)
    command = click.option(
        "-k", "keyword", metavar="EXPR", default="", help="Only cases that match, as in pytest."
    )(command)
    return click.argument("paths", nargs=-1, metavar="[PATH]...", type=case_path_type)(command)


def _verbose_option(command: F) -> F:
    def show(ctx: click.Context, option: click.Parameter, wanted: bool) -> None:
        if wanted:
            verbose.show_log()

    form: Any = {"is_flag": True, "expose_value": False, "callback": show}
    return click.option("-v", "--verbose", help=verbose.HELP, **form)(command)


def run_options(*names: str) -> Callable[[F], F]:
    """These options of a run, or all. The command gets them as text, for `Options.parse`."""

    def decorate(command: F) -> F:
        for option in reversed(OPTIONS):
            if option.name in names or not names:
                form: Any = {"metavar": option.metavar} if option.metavar else {"is_flag": True}
                form["multiple"] = option.repeatable
                command = click.option(option.flag, default=None, help=option.help, **form)(command)
        return _verbose_option(command)

    return decorate
