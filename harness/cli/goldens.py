"""`pto-harness goldens`"""

import sys
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import Any

import click

from harness.catalog.listing import select
from harness.cli._options import case_path_type, run_options, selection_options
from harness.errors import CannotJudgeError, UsageError
from harness.golden_commands.status import GoldenStatus
from harness.session.options import Options

_GOOD = {
    *("current", "unchanged", "skipped", "recorded", "new", "changed"),
    *("added", "removed", "kept", "moved"),
}
_UNREMARKABLE = {"current", "unchanged", "skipped"}
_case_options = run_options("toolchain", "timeout", "arch")
_project = click.argument("project", metavar="[DIR]", required=False, type=case_path_type)
_dry_run = click.option("--dry-run", is_flag=True, help="Show what would happen, and do nothing.")


@click.group("goldens")
def command() -> None:
    """Make and review goldens."""


@command.command()
@selection_options
@_dry_run
@_case_options
def update(paths: tuple[str, ...], keyword: str, tags: str, dry_run: bool, **given: Any) -> None:
    """Write goldens from the references, and show what changes."""
    from harness.golden_commands.cases import for_each_case
    from harness.session.collector import listed

    options, selection = Options.parse(given), select(paths)
    cases = listed(selection, keyword, tags, options)
    _show(
        for_each_case(selection.root, cases, "preview" if dry_run else "update", options), dry_run
    )


@command.command()
@selection_options
@_case_options
def status(paths: tuple[str, ...], keyword: str, tags: str, **given: Any) -> None:
    """List missing, stale, damaged and orphaned goldens."""
    from harness.golden_commands import orphans
    from harness.golden_commands.cases import for_each_case
    from harness.session.collector import listed

    options, selection = Options.parse(given), select(paths)
    root, cases = selection.root, listed(selection, keyword, tags, options)
    whole = not (keyword or tags) and (root / "cases").is_dir() and selection == select([str(root)])
    strays = orphans.status(root, cases) if whole else ()
    _show(chain(for_each_case(root, cases, "status", options), strays))


@command.command()
@selection_options
@_case_options
def verify(paths: tuple[str, ...], keyword: str, tags: str, **given: Any) -> None:
    """Check that the references still give exactly the goldens."""
    from harness.golden_commands.cases import for_each_case
    from harness.session.collector import listed

    options, selection = Options.parse(given), select(paths)
    _show(
        for_each_case(selection.root, listed(selection, keyword, tags, options), "verify", options)
    )


@command.command()
@click.argument("revision", metavar="[REV]", default="HEAD")
@_project
def diff(revision: str, project: str | None) -> None:
    """Show how the goldens differ from those of a git revision."""
    from harness.golden_commands.diff import diff

    _show(diff(select([project] if project else []).root, revision))


@command.command()
@_project
@_dry_run
@run_options("toolchain")
def prune(project: str | None, dry_run: bool, **given: Any) -> None:
    """Remove goldens whose case is gone. Recorded goldens and other files stay."""
    from harness.golden_commands import orphans
    from harness.session.collector import listed

    root = select([project] if project else []).root
    cases = listed(select([str(root)]), "", "", Options.parse(given))
    _show(orphans.prune(root, cases, dry_run=dry_run), dry_run)


@command.command()
@click.argument("old")
@click.argument("new")
@_project
@run_options("toolchain")
def move(old: str, new: str, project: str | None, **given: Any) -> None:
    """Give the goldens of a renamed file, function or case to its new id."""
    from harness.golden_commands import orphans
    from harness.session.collector import listed

    root = select([project] if project else []).root
    cases = listed(select([str(root)]), "", "", Options.parse(given))
    _show(orphans.move(root, cases, old, new))


@command.command()
@selection_options
@click.option("--repeat", metavar="N", default="3", help="Runs that must agree. Default: 3.")
@run_options("device", "toolchain", "timeout", "arch", "wait")
def record(paths: tuple[str, ...], keyword: str, tags: str, **given: Any) -> None:
    """Take goldens from a device, for cases with no reference.

    Such a golden shows that a kernel has changed, not that it is right. Every report marks it.
    """
    from harness.golden_commands import cases
    from harness.session.collector import listed

    options, selection = Options.parse(given), select(paths)
    if options.repeat < 2:
        raise UsageError("--repeat must be 2 or more: one run agrees with anything")
    _show(cases.record(selection.root, listed(selection, keyword, tags, options), options))


def _show(outcomes: Iterable[GoldenStatus], dry_run: bool = False) -> None:
    counts: Counter[str] = Counter()
    try:
        for outcome in outcomes:  # the work happens as they are asked for
            counts[outcome.state] += 1
            # A reason to skip is said once: it is usually the same for many.
            first_skip = outcome.state == "skipped" and counts["skipped"] == 1
            if outcome.state not in _UNREMARKABLE or first_skip:
                _print(outcome)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CannotJudgeError(f"a file cannot be written or read: {error}") from None
    tally = ", ".join(f"{count:,} {state}" for state, count in counts.items()) or "nothing to show"
    if dry_run:
        tally += " (dry run: no file was touched)"
    click.echo(f"Goldens: {tally}")
    if set(counts) == {"skipped"}:
        raise CannotJudgeError("every case was skipped")
    sys.exit(0 if set(counts) <= _GOOD else 1)


def _print(outcome: GoldenStatus) -> None:
    from harness.reports.text import one_line

    name, state, detail = outcome
    label = click.style(f"{state:<9}", fg="yellow" if state in _GOOD else "red")
    click.echo(f"{label} {one_line(f'{name}: {detail}' if detail else name, 2000)}")
