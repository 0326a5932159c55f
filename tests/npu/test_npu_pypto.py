"""PyPTO's two traps. The tests that need PyPTO itself run where it is installed."""

import shutil
from importlib.util import find_spec

import pytest
from projects import REPOSITORY

needs_pypto = pytest.mark.skipif(not find_spec("pypto"), reason="PyPTO is not installed")


@pytest.fixture
def shipped(project):
    for name in ("cases/pypto_tail.py", "kernels/pypto_tail.py"):
        project.write(name, (REPOSITORY / name).read_text())
    shutil.copytree(REPOSITORY / "goldens/pypto_tail", project.root / "goldens/pypto_tail")
    return project


def test_without_an_npu_the_tail_case_is_skipped_and_the_compiler_is_private(shipped):
    shipped.cases(
        """
        @case
        def afterwards():
            assert not {"torch", "pypto"} & set(sys.modules)
            # PyPTO aborts if it can bind to what ptoas's library exports.
            assert "ptoas" in sys.modules
            assert not hasattr(ctypes.CDLL(None), "mlirContextCreate")
            return adding()
        """,
        name="z",
    )
    outcome = shipped.run("--live")
    assert (outcome.code, outcome.statuses.pop("afterwards")) == (0, "passed"), outcome.text
    assert outcome.cases["assemble_a_tail_tile[length:2]"]["reason"] == "it needs an NPU"


@needs_pypto
def test_sim_mode_never_passes_and_pypto_compiles_beside_ptoas(shipped, monkeypatch):
    monkeypatch.delenv("ASCEND_HOME_PATH", raising=False)
    shipped.cases("""
        from cases.pypto_tail import double

        def hiding_errors(x, y):
            try:
                double(x, y)
            except Exception:
                pass

        def unwatched(x, y):
            sys.setprofile(None)
            double(x, y)

        @case(params={"kernel": [double, hiding_errors, unwatched]})
        def zeros(kernel):  # doing nothing gives the right answer
            x = np.zeros((1, 128, 2, 64), "float16")
            return Launch(kernel, x, InOut("y", x), reference=lambda: x)
    """)
    statuses = shipped.run("--live", "-k", "zeros").statuses
    assert statuses["zeros[kernel:double]"] == "unsupported"
    assert statuses["zeros[kernel:hiding_errors]"] == "unsupported"
    assert statuses["zeros[kernel:unwatched]"] != "crash"
    assert (shipped.root / "output").is_dir()  # PyPTO's compiler did run
