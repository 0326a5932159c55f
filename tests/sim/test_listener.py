"""What a listener hears of a run."""

import numpy as np
from micro import Kernel
from support import EventLog, kinds, out, run

X = np.arange(64, dtype="i4")


def heard(ordered):
    k, log = Kernel("x", "y"), EventLog()
    k.copy_in("x", 0, 0, 64)
    if ordered:
        k.order("MTE2", "V")
    k.add(0, 0, 64)
    k.barrier()
    k.copy_out(64, "y", 0, 64)
    outcome = run(k.load(), X, out(64, "i4"), listener=log)
    addressing = ("arith.", "pto.castptr", "pto.addptr")
    events = [event[:2] for event in log.events if not event[1].startswith(addressing)]
    return kinds(outcome), events


def test_ops_accesses_and_sync_come_in_order():
    assert heard(ordered=True) == (
        [],
        [
            ("PIPE_MTE2", "pto.copy_gm_to_ubuf"),
            ("PIPE_MTE2", "reads"),
            ("PIPE_MTE2", "writes"),
            ("PIPE_S", "pto.set_flag"),
            ("PIPE_S", "pto.wait_flag"),
            ("PIPE_V", "pto.vecscope"),
            ("PIPE_V", "pto.plt_b32"),
            ("PIPE_V", "pto.vlds"),
            ("PIPE_V", "pto.vlds"),
            ("PIPE_V", "pto.vadd"),
            ("PIPE_V", "pto.vsts"),
            ("PIPE_V", "reads"),
            ("PIPE_V", "reads"),
            ("PIPE_V", "writes"),
            ("PIPE_S", "pto.barrier"),
            ("PIPE_MTE3", "pto.copy_ubuf_to_gm"),
            ("PIPE_MTE3", "reads"),
            ("PIPE_MTE3", "writes"),
        ],
    )


def test_the_second_run_for_a_suspected_race_is_not_heard():
    found, events = heard(ordered=False)
    assert found == ["race"]
    assert events.count(("PIPE_V", "pto.vadd")) == 1
