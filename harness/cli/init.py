"""`pto-harness init`"""

import shlex
import shutil
from pathlib import Path

import click

from harness.catalog.shipped import catalog_root
from harness.cli._options import path_type
from harness.errors import UsageError

_FOLDERS = ("cases", "kernels", "goldens")
_FILES = {
    "conftest.py": 'pytest_plugins = ["harness.plugin"]\n',
    # With -p, pytest knows our options before it takes `--report DIR` for a path to collect.
    "pytest.ini": "[pytest]\naddopts = -p harness.plugin\ntestpaths = cases\n",
}


@click.command("init")
@click.argument("folder", metavar="DIR", type=path_type)
def command(folder: Path) -> None:
    """Write the shipped catalog out as a project. Nothing in DIR is overwritten."""
    if taken := [name for name in (*_FOLDERS, *_FILES) if (folder / name).exists()]:
        raise UsageError(f"{folder} already has {', '.join(taken)}; name a new folder")
    shipped = catalog_root()
    try:
        for name in _FOLDERS:
            shutil.copytree(
                shipped / name, folder / name, ignore=shutil.ignore_patterns("__pycache__")
            )
        for name, text in _FILES.items():
            (folder / name).write_text(text)
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error}") from None
    click.echo(f"Wrote the catalog to {folder}. Next: pto-harness run {shlex.quote(str(folder))}")
