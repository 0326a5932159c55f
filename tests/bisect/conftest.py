import pytest
from bisect_runs import ADDING, amounts
from histories import Repo
from projects import KERNELS


@pytest.fixture
def repo(project):
    """The project's own history, begun with sound kernels. Its cases are not committed."""
    project.cases(ADDING)
    history = Repo(project.root)
    history.commit({"kernels/rows.py": KERNELS, **amounts()})
    return history
