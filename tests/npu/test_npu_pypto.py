"""PyPTO on a card. Its launch needs CANN, so only what comes before it is tested."""

from importlib.util import find_spec

import pytest

KERNELS = """
import os

cann = os.environ.pop("ASCEND_HOME_PATH")  # PyPTO would load the real one's libraries
import pypto
os.environ["ASCEND_HOME_PATH"] = cann

@pypto.frontend.jit(runtime_options={"run_mode": pypto.RunMode.SIM})
def pretending(x: pypto.Tensor([], pypto.DT_FP32), y: pypto.Tensor([], pypto.DT_FP32)):
    pypto.set_vec_tile_shapes(8, 64)
    y[:] = x + x

@pypto.frontend.jit
def misspelt(x: pypto.Tensor([], pypto.DT_FP32), y: pypto.Tensor([], pypto.DT_FP32)):
    y[:] = pypto.no_such_op(x)
"""


@pytest.mark.skipif(not find_spec("pypto"), reason="PyPTO is not installed")
def test_an_error_is_found_with_no_card_and_sim_mode_never_passes(project, make_box):
    make_box([0], "a3")
    project.write("kernels/theirs.py", KERNELS)
    project.cases("""
        from harness import PyptoKernel

        @case(params={"name": ["misspelt", "pretending"]})
        def zeros(name):  # doing nothing gives the right answer
            x = np.zeros((8, 64), "float32")
            kernel = PyptoKernel("kernels.theirs", name)
            return Launch(kernel, x, InOut("y", x), reference=lambda: x)
    """)
    outcome = project.run("--live", device="0")
    assert list(outcome.statuses.values()) == ["compile-error", "unsupported"], outcome.text
    assert not outcome.cases["zeros[name:misspelt]"].get("attempts")
    assert "SIM mode computes no output" in outcome.message("zeros[name:pretending]")
    assert not (project.root / "output").exists()
