"""The `pto-harness` command. Each subcommand is the `command` of the module with its name."""

import atexit
import gc
import pkgutil
import signal
import sys
from importlib import import_module
from typing import Any

import click

from harness.errors import CannotJudgeError, HarnessError
from harness.reports.text import printable


class _Commands(click.Group):
    """Imports only the subcommand that is used."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        names = (module.name for module in pkgutil.iter_modules(__path__))
        return sorted(name for name in names if not name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        names = self.list_commands(ctx)
        if cmd_name not in names:
            from difflib import get_close_matches

            # Click would suggest only commands that are already imported.
            if close := get_close_matches(cmd_name, names, n=1):
                ctx.fail(f"No such command '{cmd_name}'. Did you mean '{close[0]}'?")
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        atexit.register(gc.freeze)  # Python's last collection would take 25 ms, for nothing
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        try:
            return super().invoke(ctx)
        except HarnessError as error:
            click.echo(printable(f"Error: {error}"), err=True)
            sys.exit(error.exit_code)
        except OSError as error:
            if error.filename is None:
                raise
            click.echo(printable(f"Error: {error.filename}: {error.strerror}"), err=True)
            sys.exit(CannotJudgeError.exit_code)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            sys.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pto-harness")
def main() -> None:
    """Run PTO kernels against stored goldens, on Ascend NPUs or on a checking simulator."""
