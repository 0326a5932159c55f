"""`pto-harness goldens`"""

import sys
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import click

from harness.catalog.listing import select
from harness.cli._options import run_options, selection_options
from harness.errors import UsageError
from harness.review.entry import Entry
from harness.session.options import Options

_BAD = {"failed", "missing", "stale", "damaged", "newer", "unfetched", "orphaned", "different"}
_UNREMARKABLE = {"current", "unchanged", "skipped"}
_case_options = run_options("toolchain", "timeout", "arch")
_project = click.argument("project", metavar="[DIR]", required=False)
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
    from harness.review.cases import review
    from harness.session.collector import listed

    options, selection = Options.parse(given), select(paths)
    cases = listed(selection, keyword, tags, options)
    _show(review(selection.root, cases, "preview" if dry_run else "update", options), dry_run)


@command.command()
@selection_options
@_case_options
def status(paths: tuple[str, ...], keyword: str, tags: str, **given: Any) -> None:
    """List missing, stale, damaged and orphaned goldens."""
    from harness.review.cases import review
    from harness.review.files import orphans
    from harness.session.collector import listed

    options, selection = Options.parse(given), select(paths)
    root, cases = selection.root, listed(selection, keyword, tags, options)
    whole = not (keyword or tags) and (root / "cases").is_dir() and selection == select([str(root)])
    strays = [_stray(path, root, "orphaned") for path in orphans(root, cases)] if whole else []
    _show(chain(review(root, cases, "status", options), strays))


@command.command()
@selection_options
@_case_options
def verify(paths: tuple[str, ...], keyword: str, tags: str, **given: Any) -> None:
    """Check that the references still give exactly the goldens."""
    from harness.review.cases import review
    from harness.session.collector import listed

    options, selection = Options.parse(given), select(paths)
    _show(review(selection.root, listed(selection, keyword, tags, options), "verify", options))


@command.command()
@click.argument("revision", metavar="[REV]", default="HEAD")
@_project
def diff(revision: str, project: str | None) -> None:
    """Show how the goldens differ from those of a git revision."""
    from harness.review import files

    _show(files.diff(select([project] if project else []).root, revision))


@command.command()
@_project
@_dry_run
@run_options("toolchain")
def prune(project: str | None, dry_run: bool, **given: Any) -> None:
    """Remove goldens whose case is gone."""
    from harness.review.files import orphans, remove
    from harness.session.collector import listed

    root = select([project] if project else []).root
    cases = listed(select([str(root)]), "", "", Options.parse(given))
    strays = orphans(root, cases)
    for path in [] if dry_run else strays:
        remove(path, root)
    kept = [
        Entry(c.id, "failed", f"{c.problem.message}; its goldens stay") for c in cases if c.problem
    ]
    _show([*(_stray(path, root, "removed") for path in strays), *kept], dry_run)


@command.command()
@selection_options
@click.option("--repeat", metavar="N", default="3", help="Runs that must agree. Default: 3.")
@run_options("device", "toolchain", "timeout", "arch", "wait")
def record(paths: tuple[str, ...], keyword: str, tags: str, **given: Any) -> None:
    """Take goldens from a device, for cases with no reference.

    Such a golden shows that a kernel has changed, not that it is right. Every report marks it.
    """
    from harness.review import cases
    from harness.session.collector import listed

    options, selection = Options.parse(given), select(paths)
    if options.repeat < 2:
        raise UsageError("--repeat must be 2 or more: one run agrees with anything")
    _show(cases.record(selection.root, listed(selection, keyword, tags, options), options))


def _stray(path: Path, root: Path, state: str) -> Entry:
    return Entry(str(path.relative_to(root)), state)


def _show(entries: Iterable[Entry], dry_run: bool = False) -> None:
    from harness.reports.text import one_line

    counts: Counter[str] = Counter()
    for name, state, detail in entries:
        counts[state] += 1
        # A reason to skip is said once: it is usually the same for many.
        if state not in _UNREMARKABLE or (state == "skipped" and counts[state] == 1):
            label = click.style(f"{state:<9}", fg="red" if state in _BAD else "yellow")
            click.echo(f"{label} {one_line(f'{name}: {detail}' if detail else name, 2000)}")
    tally = ", ".join(f"{count:,} {state}" for state, count in counts.items()) or "nothing to show"
    click.echo(f"Goldens: {tally}{' (dry run: no file was touched)' * dry_run}")
    sys.exit(1 if _BAD & set(counts) else 0)
