import io
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from made_results import HOSTILE, case, hostile, run, tails
from rich.console import Console

from harness.reports.progress import Progress
from harness.reports.terminal import failure_text, print_summary
from harness.results import DeviceEvent


def console(terminal=False):
    return Console(file=io.StringIO(), width=60, force_terminal=terminal, _environ={})


def shown(screen):
    return re.sub(r"\x1b\[[\d;]*m", "", screen.file.getvalue())


def summary(made, terminal=False):
    print_summary(made, screen := console(terminal))
    return shown(screen)


def test_a_run_that_skips_every_case_says_why():
    skipped = case("a", "skipped", reason="PyPTO is not installed")
    assert "Skipped: PyPTO is not installed" in summary(run(skipped))
    assert "Skipped:" not in summary(run(skipped, case("b", "passed")))


def test_a_failure_explains_itself():
    assert failure_text(tails()[-2]).splitlines() == [
        "cases/a.py::tail[rows:3-dtype:float16] failed on npu:0",
        "mismatch: y[2, 1] is 0.0, expected 1.5",
        "hint    only the tail row is wrong",
        "at      kernels/tail.py:12",
        "detail  index expected actual",
        "map     3x4: █ wrong",
        "        0 ····",
        "        1 ····",
        "        2 ·███",
        "        5 elements written past the end",
        "repeat  pto-harness run 'cases/a.py::tail[rows:3-dtype:float16]'",
    ]


@pytest.mark.parametrize("terminal", [False, True])
def test_a_command_is_never_wrapped_or_cut(terminal):
    command = "pto-harness run" + "  -k 'a b'" * 400
    assert command in summary(run(case("x", "failed", command=command)), terminal)


@pytest.mark.parametrize(
    ("made", "words"),
    [
        (run(case("a")), ["On hardware: 1 a5 NPU of box", "Passed: 1 passed"]),
        (run(case("a"), simulated=True), ["Simulated, not a hardware result"]),
        (
            run(case("a", "skipped", program="p"), compile_only=True),
            ["no kernel ran", "1 compiled"],
        ),
        (run(case("a"), interrupted=True), ["Interrupted"]),
        (run(case("a", "skipped")), ["Nothing judged"]),
        (run(problem="no usable device"), ["no usable device", "Nothing judged: no case ran"]),
        (
            run(case("a", "skipped", unchanged=True, program="p")),
            ["left out 1 unchanged", "Nothing changed"],
        ),
        (run(case("a", golden_origin="recorded on npu:3")), ["recorded from a device"]),
        (
            run(case("a"), events=(DeviceEvent(device="npu:0", kind="lost", time=2, message="x"),)),
            ["npu:0 lost at 2.0 s: x"],
        ),
    ],
)
def test_the_summary_says_what_the_run_is_worth(made, words):
    text = summary(made)
    assert [word for word in words if word not in text] == []


def test_thousands_of_failures_stay_short():
    text = summary(run(*(case(f"f{n}", "failed", output="noise\n" * 99) for n in range(3000))))
    assert len(text.splitlines()) < 200
    assert "2,975 more cases" in text
    assert "3,000 failed" in text


@pytest.mark.parametrize("terminal", [False, True])
def test_users_text_is_neither_markup_nor_control_codes(terminal):
    text = summary(hostile(), terminal)
    assert "[/bold] [red]尾块[/red] :smile:" in text
    assert r"\x1b[2J\x00\x9b\u202e" in text
    assert not re.search("[\x1b\x00\x9b\u202e]", text)


def test_progress_in_a_log_is_a_few_plain_lines():
    made = run(*(case(f"f{n}", "failed") for n in range(500)), simulated=True)
    with Progress(screen := console()) as progress:
        progress.note("starting")
        progress.begin(500, made.devices)
        for result in made.cases:
            progress.started(result.device, result.id)
            progress.finished(result)
    lines = screen.file.getvalue().splitlines()
    assert lines[:3] == [
        "starting",
        "Running 500 cases on 1 simulated a5 device",
        "mismatch  cases/a.py::f0",
    ]
    assert len(lines) < 30


def test_progress_on_a_terminal_has_a_lane_per_device():
    def work(device):
        for _ in range(100):
            progress.started(device, "a")
            progress.finished(case("a", device=device))

    with Progress(screen := console(terminal=True)) as progress, ThreadPoolExecutor(2) as pool:
        progress.begin(201, ())
        list(pool.map(work, ["npu:0", "npu:1"]))
        progress.started("npu:0", f"[/b]{HOSTILE}")
        progress.event(DeviceEvent(device="npu:1", kind="quarantine", time=1, message="stuck"))
    assert "200/201" in shown(screen)
    assert re.search(r"npu:0 +100 done .* s +\[/b\]</script>", shown(screen))
    assert re.search("npu:1 +100 done +quarantine", shown(screen))
