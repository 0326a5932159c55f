"""However pytest ends, the folder of `--report` keeps no earlier verdict."""

from contextlib import suppress
from pathlib import Path

import pytest

from harness.reports import folder
from harness.session.options import path_of

_PREPARED = pytest.StashKey[bool]()


def prepare(config: pytest.Config) -> None:
    """When the session starts, before the other options are checked."""
    config.stash[_PREPARED] = True
    given = config.getoption("report") or ""
    if not given.strip():
        return
    place = path_of(given)
    folder.discard(place, folder.OF_RUN)
    junit = config.getoption("xmlpath", None)
    if junit and Path(junit).resolve() == (place / folder.JUNIT.name).resolve():
        Path(junit).unlink(missing_ok=True)  # pytest has been told to write over it
    folder.make_room(place, folder.OF_RUN)


def discard_if_unprepared(config: pytest.Config) -> None:
    """When pytest ends, as it does with no session for an unknown option or a bad conftest.py."""
    words = [str(word) for word in config.invocation_params.args]
    asked = not {"-h", "--help", "-V", "--version", "--markers"}.isdisjoint(words)
    if _PREPARED in config.stash or hasattr(config, "workerinput") or asked:
        return
    given = getattr(config.known_args_namespace, "report", None) or folder.named_in(words)
    with suppress(ValueError, OSError):  # pytest's own error is the one to show
        folder.discard(path_of(given), folder.OF_RUN)
