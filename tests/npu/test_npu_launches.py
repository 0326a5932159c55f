"""Several launches and `where=` on the stand-in box, where only guards and poison see a fault."""

CASES = """
from harness import Scratch

X = np.arange(16 * 64, dtype="float32").reshape(16, 64)

def changing_its_input(x, work, rows):
    work.copy_(x + 1)
    x.zero_()

@case(params={"fault": ["none", "half written", "half masked", "too small", "input"]})
def one(fault):
    work = Scratch("work", (15 if fault == "too small" else 16, 64), "float32")
    first = changing_its_input if fault == "input" else add()
    where = np.arange(16)[:, None] < (8 if fault in ("half masked", "too small") else 16)
    y = Out("y", X.shape, X.dtype, where=where)
    return [
        Launch(first, X, work, 8 if "half" in fault else 16),
        Launch(add(2.0), work, y, 16, reference=lambda: X + 3),
    ]
"""


def test_buffers_pass_from_launch_to_launch_and_each_launch_is_checked(project, make_box):
    box = make_box([0])
    project.cases(CASES)
    outcome = project.run("--live", device="0")
    found = {
        name[10:-1]: [(each["kind"], each["launch"]) for each in case["findings"]]
        for name, case in outcome.cases.items()
    }
    [(kind, launch)] = found.pop("half_written")
    assert (kind in ("mismatch", "unwritten-output"), launch) == (True, 2)  # a NaN keeps its mark
    assert found == {
        "none": [],
        "half_masked": [],
        "too_small": [("out-of-bounds", 1)],
        "input": [("input-modified", 1)],
    }, outcome.text
    assert not outcome.run["simulated"]
    assert not box.events("fork")  # both kernels were built before the card was opened
