"""A card and the simulator check each other: after a failure, and in the doctor's sample."""

import json
import re
import signal
from pathlib import Path

from projects import REPOSITORY, wait_until

from harness.devices import locks
from harness.devices.discovery import Npu
from harness.devices.spec import DeviceSpec

CASES = """
def kernel(arch, amount=1.0):
    return add(amount, target=arch, backend="emitc", kernel_kind="vector")

@case
def sound(arch): return adding(kernel=kernel(arch))
@case
def overruns(arch): return adding(9, kernel(arch))
@case(known=("out-of-bounds", "no care for the tail"))
def known(arch): return adding(9, kernel(arch))
@case(known=("out-of-bounds", "no care for the tail"))
def miscompiled(arch): return adding(8, kernel(arch, 3.0), expect=3)
@case
def function(): return adding(kernel=lambda x, y, rows: y.copy_(x))
"""


def test_what_fails_on_a_card_is_also_simulated(project, make_box):
    box = make_box([0], "a3")
    project.env["BISHENG_FLAGS"] = "--miscompile=s/3.000000e/4.000000e/"
    project.cases(CASES)
    outcome = project.pytest("--live", device="0")
    failed = dict.fromkeys(["overruns", "miscompiled", "function"], "failed")
    assert outcome.statuses == {"sound": "passed", "known": "known", **failed}, outcome.text
    assert (outcome.code, outcome.run["simulated"]) == (1, False)
    assert not box.events("fork")

    simulations = {name: case["simulation"] for name, case in outcome.cases.items()}
    outcomes = {name: each["outcome"] for name, each in simulations.items() if each}
    assert outcomes == {"overruns": "failed", "miscompiled": "passed", "function": "not-run"}
    # Only the simulator knows the op, and the card's own findings are left as they are.
    [seen] = outcome.cases["overruns"]["findings"]
    simulated = simulations["overruns"]["findings"][0]
    assert (seen["kind"], simulated["kind"]) == ("out-of-bounds", "out-of-bounds")
    assert "op" not in seen
    assert simulated["op"].startswith("pto.")

    views = [(project.report / name).read_text() for name in ("junit.xml", "summary.md")]
    for text in (outcome.text, *views):
        assert "at the tile level. These findings are simulated" in text
        assert "The simulator passes this case" in text
        assert "the kernel is a Python function" in text


def test_the_card_is_free_meanwhile_and_ctrl_c_skips_only_the_simulations(
    project, make_box, enter_box
):
    make_box([0])
    enter_box([0])
    project.cases("""
        @case
        def wrong():
            if os.environ["ASCEND_RT_VISIBLE_DEVICES"]:
                Path("ran").touch()
            elif Path("ran").exists():
                Path("simulating").touch()
                time.sleep(600)
            return adding(expect=2)
    """)
    run = project.start_run("--live", device="0")
    wait_until((project.root / "simulating").exists)
    locks.claim(DeviceSpec.of(Npu(0, 0), "a5"), "another run").release()
    run.send_signal(signal.SIGINT)
    outcome = project.finish(run)
    assert (outcome.code, outcome.kinds("wrong")) == (1, ["mismatch"])
    assert outcome.cases["wrong"]["simulation"] is None
    wait_until(lambda: not project.processes())


def test_the_doctor_lists_where_a_card_and_the_simulator_disagree(project, make_box):
    make_box([0], "a3")
    # Of the kernels after the self-test's, none stores anything.
    project.env["BISHENG_FLAGS"] = "--miscompile=/@add_one/,$!{/pto.tstore/d;/pto.mte_ub_gm/d}"
    outcome = project.command("doctor", "--sample=2")
    assert outcome.code == 0, outcome.text
    count = re.search(r"warn +sample +npu:0 and the simulator disagree on (\d) of 2", outcome.text)
    text = Path(re.search(r"send (\S+) to", outcome.text)[1]).read_text()
    record = json.loads(text)
    assert len(record["disagree"]) == int(count[1])
    for each in record["disagree"]:
        assert f"{each['id']}: simulator {each['simulator']['status']}" in outcome.text
        assert (each["npu"]["status"], bool(each["npu"]["findings"])) == ("failed", True)
    assert record["software"]["CANN"] == "9.0.0"
    assert str(REPOSITORY) not in text
