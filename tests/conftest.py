"""Being here, this file also puts the modules that tests share on sys.path."""

import os

import pytest
from projects import Project


@pytest.fixture(scope="session", autouse=True)
def _private_state(tmp_path_factory):
    """No test sees the user's cache, locks or cards."""
    os.environ["PTO_HARNESS_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["PTO_HARNESS_LOCKS"] = str(tmp_path_factory.mktemp("locks"))
    os.environ["SPT_NOENV"] = "1"  # Ray's process titles would overwrite what `processes` reads
    for name in ("TASK_DEVICE", "ASCEND_RT_VISIBLE_DEVICES", "TILE_FWK_DEVICE_ID", "RAY_ADDRESS"):
        os.environ.pop(name, None)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")
