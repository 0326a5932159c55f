import shutil

import pytest
from box import Box


@pytest.fixture
def make_box(tmp_path, project):
    """Gives the project's commands a box with these physical NPUs."""
    if shutil.which("g++") is None:
        pytest.skip("the stand-in for bisheng needs g++")

    def make(physical, arch="a5"):
        box = Box(tmp_path / "box", physical, arch)
        project.env |= box.env
        return box

    return make


@pytest.fixture
def enter_box(tmp_path, monkeypatch):
    """The same for this process."""

    def enter(physical, arch="a5"):
        box = Box(tmp_path / "box", physical, arch)
        for name, value in box.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.syspath_prepend(box.env["PYTHONPATH"].partition(":")[0])
        return box

    return enter
