"""Where the catalog that comes with the package lies."""

from pathlib import Path


def catalog_root() -> Path:
    package = Path(__file__).parents[1]
    in_wheel = package / "shipped"
    return in_wheel if in_wheel.is_dir() else package.parent  # an editable install
