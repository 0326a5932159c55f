"""What left cases out of a pytest run, besides -k and -m."""

import shlex
from pathlib import Path

import pytest

from harness.plugin.engine import LocalEngine
from harness.reports.text import plural
from harness.session.narrowing import case_files, narrowing_paths

_LISTS = {"deselect": "--deselect", "ignore": "--ignore", "ignore_glob": "--ignore-glob"}
_SWITCHES = {"lf": "--lf", "stepwise": "--stepwise"}


def narrowed_by(config: pytest.Config, engine: LocalEngine, root: Path, skipped: int) -> list[str]:
    """`skipped` counts the cases that a mark or a fixture skipped."""
    files = case_files(root)
    left_out = len(engine.not_started) > skipped or not files <= engine.listed_files
    causes = []
    if left_out or not files:
        causes = [*narrowing_paths(config.args, root), *_options(config)]
    if left_out and not (causes or config.option.keyword or config.option.markexpr):
        causes.append("conftest.py or a pytest plugin")
    if skipped:
        causes.append(f"{plural(skipped, 'case')} skipped by pytest")
    return causes


def _options(config: pytest.Config) -> list[str]:
    words = [flag for name, flag in _SWITCHES.items() if config.getoption(name, False)]
    for name, flag in _LISTS.items():
        words += [f"{flag} {shlex.quote(str(value))}" for value in config.getoption(name) or ()]
    return words
